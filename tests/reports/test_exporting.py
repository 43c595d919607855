"""``edgequad export``: the same predictions, and nothing of any one subject."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from edgequad_lib import InputError, cli, load_model
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.exporting import export_model
from tests.people import People, cohort_of, fit

N = 40
IDS = [f"Person-{7 * row + 90210}" for row in range(N)]
AGES = (20 + np.random.default_rng(0).uniform(0, 40, N)).round(5)


def cohort(seed=0, ids=IDS, settings=None, **columns):
    people = People(seed)
    scans = [people.scan(effect=0.3 * (row % 2)) for row in range(N)]
    usual = {"age": AGES, "site": np.repeat(["Leeds", "York"], N // 2)}
    usual["note"] = np.resize([f"seen with {one}" for one in ids[:3]], N)  # a category of ids
    return cohort_of(scans, ids=ids, columns=usual | columns, **settings or {})


def traces(folder):
    """Return the ids and ages that some file's name or bytes hold, in any case and encoding."""
    content = b"".join(p.name.encode() + p.read_bytes() for p in folder.rglob("*") if p.is_file())
    texts = [*IDS, *map(str, AGES)]
    forms = {text.lower().encode(code) for text in texts for code in ("utf-8", "utf-16-le")}
    return [form for form in forms if form in content.lower()]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    known = cohort(settings={"include": f"subject!={IDS[0]}"})
    reads = {"harmonize": "combat", "deconfound": "age", "options": "with_covariates=true"}
    fit(known, out, connectivity="tangent", folds=3, **reads)
    return out


def test_an_export_predicts_as_its_run_and_holds_no_subject(run, tmp_path):
    assert cli.main(["export", str(run), "--out", str(tmp_path)]) == 0
    assert len(traces(run)) > N and traces(tmp_path) == []
    for path in tmp_path.glob("*.safetensors"):
        shapes = [array.shape for array in safetensors.numpy.load(path.read_bytes()).values()]
        assert not {N - 1, *Run(run).fits["n_train"]} & {size for one in shapes for size in one}
    new = cohort(1, [f"new{row}" for row in range(N)])
    for centre in (False, True):
        theirs, ours = (
            load_model(one).predict(new, centre_scores=centre) for one in (tmp_path, run)
        )
        pd.testing.assert_frame_equal(*(one.drop(columns="in_training") for one in (theirs, ours)))
    card = (tmp_path / "MODEL_CARD.md").read_text()
    assert all(fact in card for fact in ("39 subjects at 2 sites", "cannot recognise", "age"))


def test_an_export_says_that_it_recognises_nobody_and_still_checks_the_order(run, tmp_path):
    export_model(run, tmp_path)
    model, known = load_model(tmp_path), cohort()
    table = model.predict(known)
    assert table["in_training"].isna().all()
    with pytest.warns(UserWarning, match="cannot recognise"):
        assert set(model.score(table)["n"]) == {N}
    reversed_ = replace(known.scans, series=tuple(one[:, ::-1] for one in known.series))
    with pytest.raises(InputError, match="another order"):
        model.predict(replace(known, views=(reversed_,)))


def test_an_export_replaces_only_itself(run, tmp_path):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        export_model(run, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
    with pytest.raises(InputError, match="for the export alone"):
        export_model(run, run)

    folder = tmp_path / "model"
    export_model(run, folder)
    card = export_model(run, folder, fold=1)
    assert [path.name for path in folder.glob("fit-*.json")] == ["fit-0.json"]
    assert json.loads((folder / "model.json").read_text())["fits"] == [{"seed": 42, "fold": 1}]
    card.write_text("Our own words.")
    with pytest.raises(InputError, match="has been changed"):
        export_model(run, folder)
    assert card.read_text() == "Our own words." and len(load_model(folder).predictors) == 1
    (folder / "fit-0.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match=r"fit-0\.safetensors is missing or damaged"):
        load_model(folder)


@pytest.mark.parametrize(
    ("columns", "settings", "cause"),
    [
        (
            {"site": ["Hull"] * 2 + ["Leeds", "Leeds", "York"] * 12 + ["York"] * 2},
            {"harmonize": "combat"},
            "site that only",
        ),
        (
            {"hand": ["both"] + ["left", "right", "right"] * 13},
            {"deconfound": "hand"},
            "hand that only",
        ),
        (
            {"kin": [f"K{row // 4}" for row in range(N)]},
            {"model": "confounds", "covariates": "kin"},
            "values of kin",
        ),
        ({}, {"deconfound": "note"}, "note that hold ids"),
        ({}, {"folds": 20}, "all but one or two"),
        ({}, {"model": "contrastpool", "epochs": 1, "folds": 2}, "groups="),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_weights_that_describe_one_or_two_persons_are_refused(columns, settings, cause, tmp_path):
    fit(cohort(**columns), tmp_path / "run", **settings)
    with pytest.raises(InputError, match=cause):
        export_model(tmp_path / "run", tmp_path / "model")
    assert not (tmp_path / "model").exists()
