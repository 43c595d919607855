"""The committed configs and logs."""

import re
import runpy
import shutil
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import jupytext
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn import metrics

from edgequad_book.claims import edgequad_parts
from edgequad_book.logs import described, gap, over_cohorts, read_logs
from edgequad_book.logs import show as original_show
from edgequad_book.pooled import confusion_counts, of_patients, over_both_classes
from edgequad_lib import benchmark, train
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import Run
from tests.quoted import assert_quoted

RESULTS = Path(__file__).parents[1] / "results"
#: The cohorts that need an agreement or a download: their subjects by class, and their sites.
ABSENT = {
    "adni": {"control": 819, "patient": 65, "SMC": 73, "EMCI": 89, "MCI": 179, "LMCI": 102},
    "ppmi": {"control": 15, "patient": 113, "swedd": 14, "prodromal": 53},
    "abide-xu": {"control": 537, "patient": 488},
}
STOPPED = "patience=20,select=accuracy"


def test_linear_fits_give_their_logged_scores_again(abide_folder, tmp_path):
    logged = Run(RESULTS / "abide-atlases").scores.set_index(["fit_id", "part"])
    settings = {"splits": RESULTS / "abide_splits.csv", "seeds": 42, "out": tmp_path}
    train("abide", group_column="none", model=["logistic", "svm"], workers=1, **settings)
    again = Run(tmp_path).scores.set_index(["fit_id", "part"])
    assert len(again) == 8
    np.testing.assert_allclose(again["auc"], logged.loc[again.index, "auc"], atol=0.001)


def test_an_unusual_fit_does_too(neurocon_folder, tmp_path):
    config = RESULTS / "neurocon-atlases" / "config.yml"
    again = benchmark(config, model="svm", atlas="ward100", seeds=1042, out=tmp_path)
    both = again.merge(Run(config.parent).scores, on=["fit_id", "part"])
    assert len(both) == 2
    np.testing.assert_allclose(both["brier_x"], both["brier_y"], atol=0.001)


@pytest.fixture(scope="module")
def simulated_release(tmp_path_factory):
    """Simulated cohorts in the layout of Xu et al., with the real class counts and short scans."""
    root = tmp_path_factory.mktemp("release")
    scans = Simulation(1327, n_volumes=30).cohort("schaefer100").series
    for dataset, counts in ABSENT.items():
        groups = np.random.default_rng(0).permutation(np.repeat(*zip(*counts.items(), strict=True)))
        for row, (group, series) in enumerate(zip(groups, scans, strict=False)):
            folder = root / dataset / f"sub-{group}{row:04}"
            folder.mkdir(parents=True)
            savemat(folder / f"{folder.name}_schaefer100_features_timeseries.mat", {"data": series})
        sites = [f"site{row % 4}" for row in range(len(groups))]
        table = {"Subject": range(len(groups)), "Group": groups, "Site": sites}
        pd.DataFrame(table).to_csv(root / dataset / f"{dataset}_metadata.csv", index=False)
    return root


@pytest.mark.parametrize(
    ("grid", "n_classes"),
    [
        ("adni-atlases", {2}),
        ("adni-sites", {5, 6}),
        ("ppmi-atlases", {4}),
        ("abide-schaefer100", {2}),
    ],
)
def test_the_configs_without_data_run_on_simulated_cohorts(
    grid, n_classes, simulated_release, tmp_path, monkeypatch
):
    """Every model of a config is checked against the cohort, and a quick one is fitted."""
    monkeypatch.setenv("EDGEQUAD_DATA", str(simulated_release))
    config, quiet = RESULTS / grid / "config.yml", {"out": tmp_path, "progress": False}
    planned = benchmark(config, atlas="schaefer100", seeds=42, dry_run=True, **quiet)
    assert {"edgequad", "gcn", "svm"} <= set(planned["model"])
    quick = {"model": "readout", "epochs": 1, "atlas": "schaefer100", "seeds": 42}
    benchmark(config, grids=[quick], baselines=False, workers=1, **quiet)
    assert set(Run(tmp_path).fits["n_classes"]) == n_classes


@pytest.fixture(scope="module")
def logs():
    return read_logs()


def logged_aucs(grid, **settings):
    """The test AUCs of one configuration, read with nothing but pandas."""
    files = [RESULTS / grid / f"{name}.csv" for name in ("scores", "baselines")]
    rows = pd.concat(pd.read_csv(path, keep_default_na=False) for path in files if path.exists())
    for column, value in {"part": "test", "options": "", **settings}.items():
        rows = rows[rows[column] == value]
    return 100 * rows["auc"].astype(float)


@pytest.fixture(scope="module")
def scorecard():
    return SimpleNamespace(**runpy.run_path(RESULTS / "scorecard.py"))


def test_the_readme_and_the_front_page_have_the_scorecard_of_the_logs(logs, scorecard):
    texts = scorecard.blocks(logs)
    for path in scorecard.PAGES:
        page = path.read_text(encoding="utf-8")
        assert page == scorecard.renewed(page, texts), "Run python results/scorecard.py"


def test_the_scorecards_figures_are_those_of_the_files():
    def mean(grid, model, connectivity="pearson"):
        return f"{logged_aucs(grid, model=model, connectivity=connectivity).mean():.1f}"

    readme = " ".join((RESULTS.parent / "README.md").read_text(encoding="utf-8").split())
    for phrase in (
        f"it scores {mean('abide-xu-recommended', 'ridge', 'tangent')} (",
        f"It scores {mean('abide-xu-models', 'edgequad')} on ABIDE-Xu",
        f"same input ({mean('abide-xu-models', 'ridge')})",
        f"alone score {mean('abide-xu-models', 'confounds', 'none')} on",
        f"it scores {mean('adhd200-models', 'edgequad')} against 84.7",
    ):
        assert phrase in readme


@pytest.mark.parametrize(
    ("part", "rows", "change"),
    [
        ("advice", "method == 'whitened-root ridge'", +1),
        ("edgequad", "method == 'EdgeQuad' and cohort == 'ABIDE-Xu'", -5),
        ("edgequad", "options == 'alpha_start=1.0'", +10),
        ("brainood", "method == 'BrainOOD as released'", +20),
    ],
)
def test_the_scorecard_stops_where_other_logs_contradict_it(logs, scorecard, part, rows, change):
    other, changed = logs.copy(), logs.query(rows).index
    other.loc[changed, ["auc", "accuracy"]] += change
    other.loc[changed, "resamples"] = None
    with pytest.raises(AssertionError):
        getattr(scorecard, part)(other)


def test_the_recommendations_average_weighs_cohorts_by_their_people():
    rows = pd.DataFrame(
        [
            ("ABIDE-Xu", "aal116", 200, 60),
            ("ABIDE-PCP", "aal116", 200, 70),
            ("ABIDE-PCP", "cc200", 200, 90),
            ("Neurocon", "aal116", 50, 20),
        ],
        columns=["cohort", "atlas", "n_subjects", "auc"],
    )
    average = over_cohorts(rows.assign(method="ridge"))["Average"].item()
    assert average == pytest.approx((100 * 60 + 100 * 80 + 50 * 20) / 250)


def test_parts_are_judged_only_where_the_whole_beats_confounds(logs):
    gate = "The content gate helps"
    assert edgequad_parts(logs).loc[gate, "Verdict"] != "untested"
    stronger = logs.assign(auc=logs["auc"].mask(logs["model"] == "confounds", 80), resamples=None)
    assert edgequad_parts(stronger).loc[gate, "Verdict"] == "untested"


def test_the_guide_gives_the_figures_of_the_logs():
    rates = pd.read_csv(RESULTS / "paired_test_subjects.csv")
    false = rates.loc[~rates["second"].str.startswith("worse"), "subjects"]
    rates = rates.query("design == 'random'").set_index("second")
    similar, unrelated, large = (row for _, row in rates.filter(like="worse", axis=0).iterrows())
    assert_quoted(
        "statistics",
        f"stay at or below {np.ceil(false.max()):.0f}% in every row",
        f"{similar['subjects']:.0f}% of cohorts if the models err on the same subjects",
        f"in only {unrelated['subjects']:.0f}% if",
        f"finds under {10 * np.ceil(unrelated['ideal'] / 10):.0f}% of those",
        f"in {large['subjects at 0.005']:.0f}% of cohorts, for {large['splits at 0.005']:.0f}%",
    )


@pytest.mark.parametrize(
    ("grid", "place", "prefix"),
    [
        ("abide-xu-models", "cohort == 'ABIDE-Xu' and protocol == 'random'", "resampled_"),
        ("adhd200-models", "cohort == 'ADHD-200' and atlas == 'custom190' and fold == 0", ""),
    ],
)
def test_a_gap_is_the_one_that_the_report_gives(logs, grid, place, prefix):
    rows = logs.query(f"{place} and subjects == 'test' and options == '' and protocol != 'kfold'")
    ours = gap(rows.query("method == 'EdgeQuad'"), rows.query("method == 'tangent logistic'"))
    theirs = pd.read_csv(RESULTS / grid / "comparisons.csv")
    theirs = theirs.query("family == 'baseline' and metric == 'auc' and first == 'edgequad'")
    expected = 100 * theirs[[prefix + name for name in ("difference", "low", "high")]].squeeze()
    np.testing.assert_allclose(ours[["gap", "low", "high"]], expected, atol=0.001)


def test_a_caption_names_the_methods_that_have_fewer_fits(logs):
    rows = logs.query("grid == 'abide-sites' and method in ['DIR', 'GSAT', 'GCN']")
    assert described(rows).endswith("over 10 held-out sites.")
    interrupted = rows.query("not (method == 'DIR' and fold > 6 or method == 'GSAT' and fold > 2)")
    assert described(interrupted).endswith(
        "over 10 held-out sites, but only 7 for DIR, 3 for GSAT."
    )


def run_page(name, results, monkeypatch):
    """Run a page, and return its tables by caption and by their section's label, and its quotes."""
    shown, label = SimpleNamespace(tables={}, sections={}, quoted={}), None

    def show(*arguments):
        styled = original_show(*arguments)
        shown.tables[styled.caption] = styled.data
        shown.sections[label] = shown.sections.get(label, "") + styled.to_string(delimiter=" | ")
        return styled

    monkeypatch.setattr("edgequad_book.logs.show", show)
    monkeypatch.setattr("edgequad_book.logs.glue", lambda n, v, **_: shown.quoted.update({n: v}))
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: plt.close("all"))
    page = jupytext.read(RESULTS.parent / f"notebooks/{name}.py")
    variables = {"results": results}
    with plt.rc_context():
        for cell in page.cells:
            if cell.cell_type == "markdown":
                headings = re.findall(r"^(?:\((.*)\)=\n)?#+ ", cell.source, re.MULTILINE)
                label = headings[-1] if headings else label
            elif "remove-cell" not in cell.metadata.get("tags", []):
                exec(cell.source, variables)
    return shown


@cache
def published(page):
    with pytest.MonkeyPatch.context() as monkeypatch:
        return run_page(f"results_{page}", None, monkeypatch)


def published_table(page, caption):
    """The one table of a results page whose caption has these words, from the repository's logs."""
    (table,) = [table for text, table in published(page).tables.items() if caption in text]
    return table


def test_each_evidence_link_lands_on_the_tables_that_hold_its_numbers():
    sections = {}
    for page in "atlases", "ablations", "sites", "choices":
        sections |= published(page).sections
    text = (RESULTS.parent / "notebooks/results_questions.py").read_text(encoding="utf-8")
    questions = text.split("\n# ## ")[1:]
    assert len(questions) == 7
    for question in questions:
        answer = re.sub(r"```\{caption\}.*?```", "", question, flags=re.DOTALL)
        links = re.findall(r"<([\w-]+)>`", answer.partition("# Evidence:")[2])
        assert links
        evidence = " ".join(sections.get(label, "") for label in links)
        for name in re.findall(r"\{glue:text\}`(\w+)`", answer):
            assert published("questions").quoted[name] in evidence, name


@pytest.mark.parametrize(
    ("page", "caption", "row", "grid", "settings"),
    [
        ("atlases", "Table 2: ABIDE on AAL116", "BQN", "abide-xu-models", {"model": "bqn"}),
        ("ablations", "Figure 2", "rank 16", "abide-xu-ablations", {"options": "rank=16"}),
        ("ablations", "Table 5", "reverse", "abide-xu-ablations", {"options": "ordering=reverse"}),
        ("ablations", "Table 6", "RMSNorm", "abide-xu-ablations", {"options": "norm=rms"}),
        ("ablations", "on CC200", "RMSNorm", "adhd200-components", {"options": "norm=rms"}),
        ("sites", "Table 3.", "GAT", "abide-xu-sites-rest", {"model": "gat", "options": STOPPED}),
        ("sites", "Table 3, on", "DIR", "abide-sites", {"model": "dir", "options": "patience=20"}),
        (
            "sites",
            "Table 3.",
            "BrainOOD",
            "abide-xu-sites",
            {"model": "brainood", "options": "select=accuracy"},
        ),
    ],
)
def test_a_tables_cell_equals_the_log(page, caption, row, grid, settings):
    table = published_table(page, caption)
    aucs = logged_aucs(grid, **settings)
    assert table.loc[row, "AUC, ours"] == f"{np.mean(aucs):.1f} ± {np.std(aucs, ddof=1):.1f}"


@pytest.mark.parametrize(
    ("page", "caption", "prefix", "column"),
    [
        ("atlases", "with a search", "", "AUC at the defaults"),
        ("choices", "interval for the difference", "ABIDE-Xu, ", "Stopped early"),
    ],
)
def test_a_models_row_leaves_out_its_fits_at_rank_0(page, caption, prefix, column):
    table = published_table(page, caption)
    for row, model in {"EdgeQuad": "edgequad", "EdgeQuad as released": "edgequad-released"}.items():
        aucs = logged_aucs("abide-xu-models", model=model)
        assert table.loc[prefix + row, column] == f"{aucs.mean():.1f} ± {aucs.std():.1f}"


@pytest.mark.parametrize("seed", range(10))
def test_scores_over_both_classes_are_scikit_learns_macro_averages(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(211) < rng.uniform(0.2, 0.8)
    predicted = labels ^ (rng.random(211) < 0.3)
    tn, fp, fn, tp = metrics.confusion_matrix(labels, predicted).ravel()
    ours = over_both_classes(pd.DataFrame([{"tp": tp, "fn": fn, "tn": tn, "fp": fp}])).squeeze()
    expected = metrics.precision_recall_fscore_support(labels, predicted, average="macro")[:3]
    np.testing.assert_allclose(ours[["precision", "sensitivity", "f1"]] / 100, expected)


@pytest.mark.parametrize("grid", ["abide-xu-sites", "abide-sites"])
def test_counts_from_the_folds_give_the_scores_of_the_pooled_predictions(logs, grid):
    rows = logs.query("grid == @grid")
    rows = rows.assign(method=rows[list(CONFIGURATION)].agg(" ".join, axis=1))
    assert rows.query("subjects == 'ood'").eval("sensitivity == specificity").any()
    counts = confusion_counts(rows)
    pooled = Run(RESULTS / grid).pooled.query("checkpoint == 'mixed'")
    pooled = pooled.set_index(pooled[list(CONFIGURATION)].agg(" ".join, axis=1))
    ours = of_patients(counts)
    assert len(ours) >= 10
    assert (counts.sum(axis=1) == pooled.loc[counts.index, "n"]).all()
    np.testing.assert_allclose(ours / 100, pooled.loc[ours.index, ours.columns].astype(float))


def test_table_3_averages_both_classes_only_where_the_papers_code_does():
    table = published_table("sites", "Table 3, continued")
    pooled = pd.read_csv(RESULTS / "abide-xu-sites/pooled.csv").query("checkpoint == 'mixed'")
    pooled = pooled.set_index("model")
    expected = [pooled.loc["brainood", "balanced_accuracy"], pooled.loc["gcn", "sensitivity"]]
    np.testing.assert_allclose(table.loc[["BrainOOD", "GCN"], "Recall, ours"] / 100, expected)


@pytest.mark.parametrize(
    "page", sorted(RESULTS.parent.glob("notebooks/results_*.py")), ids=lambda p: p.stem
)
def test_a_page_renders_other_logs(page, tmp_path, monkeypatch):
    """Somebody who has run one grid sees its rows, and none of the repository's."""
    shutil.copytree(RESULTS / "adhd200-models", tmp_path / "mine")
    read, open_run = [], Run.__init__
    monkeypatch.setattr(Run, "__init__", lambda run, out: read.append(out) or open_run(run, out))
    tables = run_page(page.stem, str(tmp_path), monkeypatch).tables
    assert set(read) == {tmp_path / "mine"}
    assert [caption for caption in tables if "ABIDE-PCP, n =" in caption] == []
    if page.stem == "results_atlases":
        (table,) = [table for caption, table in tables.items() if "Table 4." in caption]
        assert table["AUC, ours"].count() == 12
