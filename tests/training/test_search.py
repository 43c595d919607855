"""``tune`` over the atlas, the connectivity and the model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from nilearn.connectome import sym_matrix_to_vec
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from edgequad_lib import InputError, benchmark, load_cohort, load_model, notebook, train
from edgequad_lib.cli import main
from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.evaluation.task import task_of
from edgequad_lib.experiments.choices import with_commonest_input
from edgequad_lib.experiments.planning import make_plan
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.configurations import studies
from edgequad_lib.reports.methods_text import methods_paragraph
from edgequad_lib.reports.specification import specification_curve
from edgequad_lib.reports.summary import summary_text
from edgequad_lib.training.predictor import inner_cohorts
from edgequad_lib.training.search import Searcher

ATLASES = "atlas=custom12+custom16"
SMALL = "n_subjects=48,n_volumes=40,n_sites=1,effect=0"
QUIET = {"baselines": False, "progress": False, "workers": 1}


def cohort_of(effect, seed=0):
    """Patients differ on the second atlas alone."""
    cohort = load_cohort(atlas="custom12+custom16", data_options=f"{SMALL},seed={seed}")
    series = [one.copy() for one in cohort.views[1].series]
    for one, label in zip(series, cohort.labels, strict=True):
        one[:, 1:8:2] += effect * label * one[:, 0:8:2]
    return replace(cohort, views=(cohort.views[0], replace(cohort.views[1], series=tuple(series))))


PLANTED, NULL = cohort_of(2), cohort_of(0)


def search_of(tune, cohort=NULL, **settings):
    plan = make_plan({"dataset": cohort, "tune": tune, "baselines": False, "seeds": 1, **settings})
    (job,) = plan.jobs.values()
    return job.configuration


def parts(cohort):
    ids = cohort.subjects.index
    return cohort.select(ids[:28]), cohort.select(ids[28:40]), cohort.select(ids[40:])


def edges(cohort, view, kind):
    matrices = replace(cohort, views=(cohort.views[view],)).matrices(kind)
    return sym_matrix_to_vec(matrices.astype(float), discard_diagonal=True)


@pytest.mark.parametrize("validates", [True, False])
def test_candidates_are_scored_as_by_scikit_learn_and_the_best_is_kept(validates):
    training, validation, test = parts(NULL)
    search = search_of(f"{ATLASES},connectivity=pearson+partial,C=0.1+10", model="logistic")
    searcher = Searcher(search, training, {"best": validation} if validates else {})
    predictor = searcher.fit()

    def predicted(choice, fitted_on, scored):
        which = ["custom12", "custom16"].index(choice["atlas"]), choice["connectivity"]
        model = LogisticRegression(C=choice["C"], tol=1e-9, max_iter=5000)
        model.fit(edges(fitted_on, *which), fitted_on.labels)
        return model.predict_proba(edges(scored, *which))[:, 1]

    folds = [(training, validation)] if validates else list(inner_cohorts(training, 0))
    expected = [
        np.mean([roc_auc_score(b.labels, predicted(choice, a, b)) for a, b in folds])
        for choice in search.candidates
    ]
    np.testing.assert_allclose(searcher.scores, expected)
    best = search.candidates[np.argmax(np.round(expected, 9))]
    assert searcher.record(predictor)["details"]["candidate"] == best
    np.testing.assert_allclose(
        predictor.predict(test)[:, 1], predicted(best, training, test), atol=1e-3
    )


def test_each_input_is_computed_once_a_fold_on_whole_training_families(monkeypatch):
    family = np.arange(len(NULL)) // 4
    cohort = replace(NULL, subjects=NULL.subjects.assign(family=family), group_column="family")
    search = search_of(f"{ATLASES},connectivity=pearson+tangent,model=ridge+logistic")
    seen, original = [], Representation.fit_transform

    def spy(self, scans, subjects):
        seen.append((scans.atlas, self.connectivity, tuple(subjects["family"])))
        return original(self, scans, subjects)

    monkeypatch.setattr(Representation, "fit_transform", spy)
    Searcher(search, cohort, {}).fit()
    assert len(seen) == len(set(seen)) == 4 * 5 + 1
    assert all(set(pd.Series(families).value_counts()) == {4} for *_, families in seen)


@pytest.mark.parametrize("axes", ["alpha=1+100", "model=ridge+logistic"])
def test_each_permutation_repeats_the_choice(axes):
    training, validation, test = parts(NULL)
    search, task = search_of(f"{ATLASES},{axes}", model="ridge"), task_of(NULL)
    rng, validated = np.random.default_rng(0), {"best": validation}
    targets = pd.DataFrame({n: rng.permutation(NULL.labels) for n in range(6)}, NULL.subjects.index)
    together, winners = Searcher(search, training, validated).refit_many(test, targets), set()
    for outputs, (_, column) in zip(together, targets.items(), strict=True):
        training, validation, test = parts(task.with_targets(NULL, column.to_numpy()))
        searcher = Searcher(search, training, {"best": validation})
        alone = searcher.fit().predict(test)
        assert list(outputs[:, 1].argsort()) == list(alone[:, 1].argsort())
        winners.add(searcher.winner)
    assert len(winners) > 1


def test_the_test_subjects_have_no_say(tmp_path):
    ids = NULL.subjects.index
    splits = pd.DataFrame({"seed": 1, "subject_id": ids})
    splits["part"] = ["train"] * 28 + ["validation"] * 12 + ["test"] * 8
    splits.to_csv(tmp_path / "splits.csv", index=False)
    series = NULL.views[1].series[:40] + PLANTED.views[1].series[40:]
    other = replace(NULL, views=(NULL.views[0], replace(NULL.views[1], series=series)))
    other = task_of(NULL).with_targets(other, np.r_[NULL.labels[:40], 1 - NULL.labels[40:]])
    stored = []
    for name, cohort in {"one": NULL, "other": other}.items():
        settings = {"splits": tmp_path / "splits.csv", "out": tmp_path / name, **QUIET}
        fit_id = train(cohort, tune=f"{ATLASES},model=ridge+svm", **settings)["fit_id"][0]
        run = Run(tmp_path / name)
        stored.append(
            [run.record(fit_id)["candidates"], run.files(fit_id, "predictor.safetensors")]
        )
    assert stored[0] == stored[1]


def test_the_planted_atlas_is_chosen_stored_counted_and_described(tmp_path):
    tune = {"atlas": ["custom12", "custom16"], "model": ["ridge", "logistic"]}
    settings = {"protocol": "kfold", "folds": 3, "permutations": 3, "out": tmp_path, **QUIET}
    scores = train(PLANTED, tune=tune, **settings)
    run, model = Run(tmp_path), load_model(tmp_path)
    counts = pd.read_csv(tmp_path / "choices.csv").set_index("value")["times_chosen"]
    assert counts[["custom12", "custom16"]].tolist() == [0, 3]
    assert counts["ridge"] + counts["logistic"] == 3
    assert run.permutations["observed"][0] == pytest.approx(scores["auc"].mean())
    for fit_id, predictor in model.predictors.items():
        stored = run.predictions(fit_id)
        again = predictor.predict(PLANTED.select(stored["subject_id"]))
        np.testing.assert_allclose(again[:, 1], stored["p_patient"], atol=1e-6)
    assert model.predict(PLANTED)["in_training"].all()
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "export")]) == 0
    exported = load_model(tmp_path / "export")
    np.testing.assert_allclose(exported.predict_proba(PLANTED), model.predict_proba(PLANTED))
    assert "the atlas custom16 in 3" in " ".join(summary_text(run).split())
    methods = methods_paragraph(run)
    assert "the atlas custom16 in 3 and custom12 in none" in methods
    assert "chose among 4 pipelines" in methods and "repeated its choice" in methods
    figure, _ = specification_curve(run, next(studies(run)))
    marks = dict(
        zip(
            (t.get_text() for t in figure.axes[1].get_yticklabels()),
            figure.axes[1].lines[1::2],
            strict=True,
        )
    )
    assert list(marks["atlas: custom16"].get_xdata()) == [3, 4]


def test_the_curve_of_a_grid_has_its_test_scores(tmp_path):
    grid = {"model": "ridge", "connectivity": ["pearson", "partial"], "options": {"alpha": [1, 99]}}
    scores = benchmark(grid, atlas="custom12", data_options=SMALL, seeds=1, out=tmp_path, **QUIET)
    figure, caption = specification_curve(Run(tmp_path), next(studies(Run(tmp_path))))
    expected = sorted(100 * scores.loc[scores["part"] == "test", "auc"])
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), expected)
    assert "optimistic" in caption


def test_a_network_among_the_models_gives_all_a_validation_part(tmp_path):
    settings = {"protocol": "kfold", "folds": 3, "epochs": 2, "out": tmp_path, **QUIET}
    train(PLANTED, tune=f"{ATLASES},model=ridge+readout", **settings)
    fits = Run(tmp_path).fits
    assert (fits["n_validation"] > 0).all()
    assert list(fits["epochs"] > 0) == list(fits["chosen"].str.contains("readout"))
    assert load_model(tmp_path).predict_proba(PLANTED).shape == (48, 2)


def test_a_regression_chooses_by_its_error():
    cohort = replace(
        PLANTED,
        classes=(),
        target_column="y",
        subjects=PLANTED.subjects.assign(y=9.0 * PLANTED.labels + np.arange(48) / 48),
    )
    searcher = Searcher(search_of(ATLASES, cohort, model="ridge"), cohort, {})
    assert searcher.fit().layouts[0].atlas == "custom16"
    assert searcher.scores[1] < searcher.scores[0]


def test_the_shell_yaml_python_and_the_notebooks_plan_the_same_fits(tmp_path):
    text, common = f"{ATLASES},model=ridge+svm", {"data_options": SMALL, "seeds": 1}
    dry = {"dry_run": True, **QUIET}
    (tmp_path / "grid.yml").write_text("tune: {model: [ridge, svm], atlas: [custom12, custom16]}")
    settings = {"tune": text, "model": "edgequad", "connectivity": "pearson", **common}
    cohort = notebook.take_cohort(settings)
    ids = {
        benchmark(tune=text, **common, **dry)["fit_id"][0],
        benchmark(tmp_path / "grid.yml", **common, **dry)["fit_id"][0],
        benchmark(dataset=cohort, **settings, **dry)["fit_id"][0],
    }
    flags = ["--data-options", SMALL, "--seeds", "1", "--baselines", "false"]
    assert main(["train", "--tune", text, *flags, "--out", str(tmp_path / "run")]) == 0
    assert ids == set(Run(tmp_path / "run").fits["fit_id"])


def test_patterns_are_averaged_over_one_input():
    chosen = ["atlas=a,model=svm", "atlas=b,model=svm", "atlas=b,model=ridge"]
    fits = pd.DataFrame({"chosen": chosen, "options": "tune.atlas=a+b,tune.model=ridge+svm"})
    kept = with_commonest_input(fits.assign(atlas="a+b", connectivity="pearson", model="ridge+svm"))
    assert list(kept.index) == [1, 2] and set(kept["atlas"]) == {"b"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tune": "model=ridge+svm", "model": "logistic"}, "also set to logistic"),
        ({"tune": ATLASES, "atlas": "custom20"}, "also set to custom20"),
        ({"tune": "model=ridge+ridge"}, "ridge twice"),
        ({"tune": "connectivity=partial+partial"}, "partial twice"),
        ({"tune": "model=ridge+confounds"}, "confounds reads none"),
        ({"tune": "connectivity=pearson+tangnet"}, "tangent"),
        ({"tune": "atlass=custom12+custom16"}, "'atlas'"),
        ({"tune": {"atlas": ["custom12+custom16", "custom20"]}}, "is several"),
        ({"tune": "atlas=custom12+custom20", "dataset": NULL}, "loaded on custom12"),
    ],
)
def test_a_search_that_cannot_be_meant_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        benchmark(settings, dry_run=True, **QUIET)
