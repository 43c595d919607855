import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

from edgequad_lib import InputError, benchmark
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.aggregates import aggregate
from edgequad_lib.reports.configurations import fit_scores
from edgequad_lib.reports.publishing import publish_tables
from edgequad_lib.reports.resamples import difference
from edgequad_lib.reports.summary import summary_text
from tests.reports.fitted import fit, random_run, site_run, weak_cohort
from tests.reports.logged import fits_of, write_logs

RESULTS = Path(__file__).parents[2] / "results"
TWO_SEEDS = {"seeds": "1,2", "baselines": False}


def contents(folder):
    return {path.name: path.read_text("utf-8") for path in folder.iterdir()}


def test_with_public_labels_a_run_reads_the_same_and_has_subjects_only_in_its_splits(tmp_path):
    run = site_run()
    publish_tables(run, tmp_path, public_labels=True)
    lines = [sorted(summary_text(one).splitlines()) for one in (run, Run(tmp_path))]
    assert lines[0] == lines[1]
    first = contents(tmp_path)
    assert [name for name, text in first.items() if "s007" in text] == ["splits.csv"]
    splits = pd.read_csv(tmp_path / "splits.csv", dtype=str).set_index(["split", "part"])
    for one in run.fits.itertuples():
        ids = splits.loc[(one.split, "test-ood"), "subject_ids"].split()
        tested = run.split(one.fit_id).query("part == 'test-ood'")["subject_id"]
        assert list(map(unquote, ids)) == list(tested)
    publish_tables(run, tmp_path, public_labels=True)
    assert contents(tmp_path) == first


def test_a_grid_can_be_filled_in_parts(tmp_path):
    cohort, published = weak_cohort(), tmp_path / "published"
    publish_tables(random_run(), published)
    publish_tables(fit(tmp_path / "later", cohort, model="svm", seeds="1,2"), published)
    counts = Run(published).fits.groupby("model").size().to_dict()
    assert counts == {"confounds": 3, "logistic": 6, "readout": 3, "svm": 2}
    compared = pd.read_csv(published / "comparisons.csv")
    assert ((compared["first"].str[:7] == "readout") & (compared["second"] == "svm")).any()
    bins = pd.read_csv(published / "calibration.csv").query("connectivity == 'tangent'")
    assert bins["n"].sum() == 3 * 12  # the later run's two fits do not displace these three


def test_a_grid_that_goes_on_from_its_published_part_equals_one_run(tmp_path):
    cohort, parts, whole = weak_cohort(), tmp_path / "parts", tmp_path / "whole"
    parts.mkdir()
    grid = {"dataset": cohort, "model": ["logistic", "svm"], "seeds": "1,2,3", "workers": 1}
    begun = [{"model": "logistic"}, {"model": "svm", "seeds": "1,2"}]
    benchmark(grid, grids=begun, skip=parts, out=tmp_path / "first")
    publish_tables(Run(tmp_path / "first"), parts)

    benchmark(grid, skip=parts, out=tmp_path / "second")
    assert list(Run(tmp_path / "second").fits["model"]) == ["svm"] * 3
    publish_tables(Run(tmp_path / "second"), parts)
    assert benchmark(grid, skip=parts, out=tmp_path / "third", dry_run=True)["done"].all()

    benchmark(grid, out=tmp_path / "once")
    publish_tables(Run(tmp_path / "once"), whole)
    timeless = [contents(folder) | {"fits.csv": ""} for folder in (parts, whole)]
    assert timeless[0] == timeless[1]


def test_skipped_fits_do_not_make_a_run_partial(tmp_path):
    grid = {"dataset": weak_cohort(), "seeds": "1,2", "workers": 1}
    benchmark(grid, model="logistic", out=tmp_path / "first")
    benchmark(grid, model=["logistic", "svm"], skip=tmp_path / "first", out=tmp_path / "second")
    run = Run(tmp_path / "second")
    assert list(run.fits["model"]) == ["svm"] * 2
    assert run.remaining.empty and "partial" not in summary_text(run)


def test_skip_keeps_the_fits_that_the_out_already_has(tmp_path):
    grid = {"dataset": weak_cohort(), "workers": 1, **TWO_SEEDS}
    benchmark(grid, model="logistic", out=tmp_path)
    benchmark(grid, model=["logistic", "svm"], skip=tmp_path, out=tmp_path)
    assert sorted(Run(tmp_path).fits["model"]) == ["logistic"] * 2 + ["svm"] * 2


def test_a_skipped_fit_still_displaces_its_outdated_namesake(tmp_path):
    """Otherwise, publishing this run would put the outdated fit back in place of the new one."""
    grid = {"model": "svm", "atlas": "custom6", "seeds": 1, "baselines": False}
    benchmark(grid, data_options="n_subjects=20", out=tmp_path / "here")
    grid["data_options"] = "n_subjects=20,effect=0"
    benchmark(grid, out=tmp_path / "elsewhere")
    benchmark(grid, skip=tmp_path / "elsewhere", out=tmp_path / "here")
    with pytest.raises(InputError, match="holds no finished fit"):
        Run(tmp_path / "here")


def test_published_fits_of_other_data_are_not_skipped(tmp_path):
    grid = {"model": "svm", "atlas": "custom6", "seeds": 1, "baselines": False}
    benchmark(grid, data_options="n_subjects=20", out=tmp_path / "first")
    again = {"skip": tmp_path / "first", "out": tmp_path / "second", "dry_run": True}
    assert benchmark(grid, data_options="n_subjects=20", **again)["done"].all()
    assert not benchmark(grid, data_options="n_subjects=20,effect=0", **again)["done"].any()
    with pytest.raises(InputError, match=r"skip=.*nowhere is no folder"):
        benchmark(grid, skip=tmp_path / "nowhere")


def test_a_new_fit_replaces_the_one_of_the_same_identity(tmp_path):
    published = tmp_path / "published"
    publish_tables(write_logs(tmp_path / "old", fits_of([0.1, 0.2])), published)
    publish_tables(write_logs(tmp_path / "new", fits_of([0.9], baseline=True)), published)
    scores = Run(published).scores.query("part == 'test'")
    assert scores[["fit_id", "auc", "baseline"]].to_numpy().tolist() == [
        ["new-0", 0.9, False],
        ["old-1", 0.2, False],
    ]


def test_a_runs_own_folder_is_refused():
    with pytest.raises(InputError, match="own folder"):
        publish_tables(site_run(), random_run().out)


def test_runs_without_their_weights_that_are_published_apart_are_paired_as_in_one_run(tmp_path):
    together = fit(tmp_path / "both", weak_cohort(), model=["svm", "logistic"], **TWO_SEEDS)
    for model in ("svm", "logistic"):
        alone = fit(tmp_path / model, weak_cohort(), model=model, **TWO_SEEDS)
        for path in alone.out.glob("fits/*/predictor.*"):
            path.unlink()
        publish_tables(Run(alone.out), tmp_path / "published", public_labels=True)
    estimates = []
    for run in (together, Run(tmp_path / "published")):
        rows = aggregate(run, "resamples").query("metric == 'auc'").set_index("model")
        estimates.append(difference(rows.loc["svm"], rows.loc["logistic"]))
    assert estimates[0] == estimates[1] and np.isfinite(estimates[0].low)


def test_the_resampled_scores_are_the_logged_ones_for_each_kind_of_subject():
    run = site_run()
    rows = aggregate(run, "resamples").query("model == 'readout'")
    assert set(rows["subjects"]) == {"test", "id", "ood", "mixed"}
    for row in rows.query("subjects != 'mixed' or metric == 'accuracy'").itertuples():
        logged = fit_scores(run, row.subjects).query("model == 'readout'")[row.metric]
        assert row.score == pytest.approx(logged.mean(), abs=1e-6)


@pytest.mark.parametrize("name", ["sites", "splits", "cohorts", "scores", "pooled", "fits"])
def test_a_users_own_file_is_named_and_nothing_is_written(name, tmp_path):
    (tmp_path / f"{name}.csv").write_text("my own\n")
    with pytest.raises(InputError, match=f"{name}.csv, which EdgeQuad did not write"):
        publish_tables(random_run(), tmp_path)
    assert contents(tmp_path) == {f"{name}.csv": "my own\n"}


def test_a_folder_that_the_first_release_published_takes_more_fits(tmp_path):
    folder = shutil.copytree(RESULTS / "abide-leave-site-out", tmp_path / "published")
    (folder / ".edgequad").unlink(missing_ok=True)
    before = len(Run(folder).fits)
    publish_tables(random_run(), folder)
    assert len(Run(folder).fits) == before + len(random_run().fits)
