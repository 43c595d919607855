from dataclasses import replace
from functools import partial

import pytest

from edgequad_lib import InputError, benchmark, train
from edgequad_lib.experiments.planning import make_plan
from edgequad_lib.experiments.settings import SETTINGS, Splitting, read_config
from edgequad_lib.models import linear
from edgequad_lib.models.gin import GIN
from edgequad_lib.models.registry import MODELS
from edgequad_lib.training.revisions import REVISIONS
from tests.small import SMALL, planted_cohort

COHORT = planted_cohort()


def planned(**settings):
    settings = {"dataset": COHORT, "seeds": 1, "baselines": False, **settings}
    return list(make_plan(settings).jobs.values())


@pytest.mark.parametrize("typed", ["42,1042", " [42, 1042] ", [42, "1042"], "42 1042"])
def test_seeds_however_they_are_typed(typed):
    assert Splitting(seeds=typed).seeds == (42, 1042)
    assert Splitting(seeds=42).seeds == Splitting(seeds="42").seeds == (42,)


def test_each_model_takes_what_applies_to_it():
    jobs = planned(
        model=["edgequad", "logistic", "confounds"],
        objective=["erm", "vrex"],
        connectivity=["pearson", "tangent"],
        options={"rank": [0, 2], "C": "1e-1"},
        epochs=3,
    )
    names = ("model", "connectivity", "objective", "options")
    rows = [tuple(job.labels[name] for name in names) for job in jobs]
    assert len(rows) == 8 + 2 + 1
    assert ("edgequad", "tangent", "vrex", "epochs=3,rank=2") in rows
    assert ("logistic", "tangent", "erm", "C=0.1") in rows
    assert ("confounds", "none", "erm", "C=0.1") in rows
    assert len({job.split.digest for job in jobs}) == 1


def test_baselines_join_unless_they_were_asked_for():
    jobs = planned(model="logistic", connectivity=["tangent", "pearson"], baselines=True)
    assert [(job.labels["model"], job.baseline) for job in jobs] == [
        ("logistic", False),
        ("logistic", False),
        ("confounds", True),
    ]


def test_the_papers_grid_gives_every_model_sixty_candidates():
    jobs = planned(model=[name for name in MODELS if name not in ("cpm", "mean")], tune="paper")
    assert {len({repr(c) for c in job.configuration.candidates}) for job in jobs} == {60}
    assert set(jobs[0].configuration.candidates[0]) == {"activation", "depth", "dropout"}


def test_the_key_covers_settings_data_and_revisions(monkeypatch):
    def key(**settings):
        return planned(**{"model": "logistic", **settings})[0].fit_id

    usual, other = key(), planted_cohort()
    other.series[3][0, 0] += 0.001
    changes = [{"seeds": 2}, {"options": "C=2"}, {"connectivity": "partial"}, {"dataset": other}]
    assert len({usual, *(key(**change) for change in changes)}) == 5
    assert key(dataset=planted_cohort(), workers=2, epochs=7) == usual
    monkeypatch.setitem(REVISIONS, "loop", 99)
    assert key() == usual
    monkeypatch.setattr(linear, "LinearModel", partial(linear.LinearModel, revision=99))
    assert key() != usual


@pytest.mark.parametrize(
    ("part", "settings"),
    [("tune", {"tune": "C=1+2"}), ("standardize", {"options": "standardize=1"})],
)
def test_a_raised_revision_redoes_the_fits_that_use_that_part(part, settings, monkeypatch):
    def keys():
        return [planned(model="logistic", **one)[0].fit_id for one in ({}, settings)]

    plain, using = keys()
    monkeypatch.setitem(REVISIONS, part, REVISIONS[part] + 1)
    assert keys()[0] == plain and keys()[1] != using


@pytest.mark.parametrize("recipe", ["standard", "unified", "own"])
def test_a_change_to_the_standard_recipe_redoes_only_its_fits(recipe, monkeypatch):
    before = planned(model="gin", recipe=recipe)[0].fit_id
    monkeypatch.setitem(REVISIONS, "standard recipe", 99)
    assert (planned(model="gin", recipe=recipe)[0].fit_id != before) == (recipe == "standard")


def test_a_change_to_one_model_s_standard_options_redoes_only_the_fits_that_take_them(monkeypatch):
    unaffected = [{"recipe": "unified"}, {"options": "density=0.3"}, {"model": "bqn"}]

    def ids():
        return [planned(**{"model": "gin"} | one)[0].fit_id for one in [{}, *unaffected]]

    before = ids()
    monkeypatch.setattr(GIN, "standard_options", {**GIN.standard_options, "density": 0.4})
    assert ids()[0] != before[0] and ids()[1:] == before[1:]


def test_columns_under_options_keep_the_label_that_stored_fits_have():
    jobs = planned(model="confounds", options="covariates=age,site")
    assert jobs[0].labels["options"] == "covariates=age,site"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"atlsa": "x"}, "Did you mean 'atlas'"),
        ({"model": "edgqaud"}, "Did you mean 'edgequad'"),
        ({"connectivity": "tangnet"}, "Did you mean 'tangent'"),
        ({"protocol": "site_holdout"}, "Did you mean 'site-holdout'"),
        ({"options": "rnak=2"}, "Did you mean 'rank'"),
        ({"options": "affinity=signd"}, "Did you mean 'signed'"),
        ({"options": "dropout=2"}, "from 0 to 0.99"),
        ({"options": "neighbours=2"}, "add affinity=feature"),
        ({"options": "penalty=2"}, "erm has none"),
        ({"model": "logistic", "options": "lr=0.1"}, "option of logistic"),
        ({"model": "logistic", "objective": "irm"}, "trains networks"),
        ({"epochs": 0}, "at least 1"),
        ({"seeds": "1,1"}, "different numbers"),
        ({"seeds": "1;2"}, "whole number"),
        ({"device": "gpu"}, "Unknown device"),
        ({"workers": 0}, "at least 1"),
        ({"tune": "papre"}, "Did you mean 'paper'"),
        ({"tune": "rank=1+2", "model": ["edgequad", "svm"]}, "not a fair comparison"),
        ({"tune": "rank=1+2", "options": "rank=3"}, "also set"),
        ({"protocol": "site-holdout", "splits": "x.csv"}, "Set only one"),
    ],
)
def test_a_wrong_setting_fails_before_anything_is_written(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(**SMALL | settings, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("value", [2024, 0.5, True])
def test_a_number_for_any_setting_is_taken_or_refused_by_name(value, tmp_path, monkeypatch):
    """papermill and YAML give numbers where the shell gives text."""
    monkeypatch.chdir(tmp_path)
    for name in SETTINGS:
        settings = {**SMALL, "model": "logistic", "seeds": 1, name: value}
        try:
            assert len(benchmark(dry_run=True, **settings))
        except InputError as error:
            assert name in str(error) or str(value) in str(error)


def test_biobgt_refuses_a_cohort_of_matrices():
    scans = replace(COHORT.scans, series=None, matrices=COHORT.matrices())
    with pytest.raises(InputError, match="matrices only"):
        planned(dataset=replace(COHORT, views=(scans,)), model=["bqn", "biobgt"])


def test_a_job_too_large_for_memory_is_refused_with_its_estimate(monkeypatch):
    monkeypatch.setattr("edgequad_lib.memory.memory_limit", lambda: 1e8)
    with pytest.raises(InputError, match=r"needs about \d\.\d+ GB.*has 0\.10 GB"):
        planned()


def test_a_config_runs_and_its_dry_run_tells_what_remains(tmp_path):
    config = tmp_path / "study.yml"
    config.write_text(
        "atlas: custom6\nseeds: 1,2\nbaselines: no\nmodel: logistic\n"
        "data_options: {n_subjects: 20, effect: [0, 3]}\n"
        "grids:\n  - {}\n  - {model: svm, options: {C: 1e-2}}\n"
    )
    assert not benchmark(config, dry_run=True)["done"].any()
    scores = benchmark(config, seeds=1)
    assert scores.attrs["out"].endswith("study")
    assert set(scores["dataset"]) == {f"simulated [effect={e},n_subjects=20]" for e in (0, 3)}
    status = benchmark(config, dry_run=True)
    assert status.groupby("seed")["done"].sum().to_dict() == {1: 4, 2: 0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: a\nmodel: b", "line 2 sets 'model' again"),
        ("model: [a", "not valid YAML"),
        ("", "must hold settings"),
        ("models: [a]", "Did you mean 'model'"),
        ("name: &a [*a]", "nested more deeply"),
        ("name: " + "[" * 3000 + "]" * 3000, "not valid YAML"),
        ("grids: {model: a}", "must be a list"),
        ("grids: [{out: a}]", "setting within grids"),
    ],
)
def test_a_bad_config_is_named(text, message, tmp_path):
    (tmp_path / "bad.yml").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.yml.*{message}"):
        read_config(tmp_path / "bad.yml")
