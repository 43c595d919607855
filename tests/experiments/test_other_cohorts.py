"""Another cohort must be another cohort, and its table must mean what training's did."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from edgequad_lib import InputError, load_cohort, load_model, train
from edgequad_lib.cli import main
from tests.cohorts.test_ties import without_global_signal
from tests.people import People, cohort_of, fit
from tests.small import planted_cohort


def new(scans, labels=None, **settings):
    ids = [f"z{row}" for row in range(len(scans))]
    return cohort_of(scans, labels, ids, labelled=False, **settings)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    people, out = People(n_regions=40), tmp_path_factory.mktemp("stored")
    scans, _ = people.families([2] * 10 + [1] * 40, apart=0)
    fit(cohort_of(scans), out)
    return load_model(out), scans, people.strangers(40)


@pytest.mark.parametrize(
    "process",
    [
        lambda series: series[5:],
        without_global_signal,
        lambda series: series[1:] + series[:-1],
        lambda series: series[:70],
    ],
)
@pytest.mark.parametrize("n", [1, 30])
def test_training_scans_are_recognised_after_another_pipeline(stored, process, n):
    model, scans, strangers = stored
    marks = model.in_training(new([process(one) for one in scans[:n] + strangers[:n]]))
    assert list(marks) == [True] * n + [False] * n


@pytest.mark.parametrize(
    "order",
    [
        np.random.default_rng(0).permutation(40),
        np.r_[0:40:2, 1:40:2],
        np.argsort([str(number) for number in range(1, 41)]),
        np.r_[5:8, 3:5, 0:3, 8:40],
    ],
)
def test_regions_in_another_order_are_refused(stored, order):
    model, _, strangers = stored
    moved = new([one[:, order] for one in strangers])
    with pytest.raises(InputError, match=r"another order.*check_order"):
        model.predict(moved)
    assert len(model.predict(moved, check_order=False)) == 40


def test_regions_in_the_same_order_pass_in_a_cohort_of_any_size(stored):
    model, _, strangers = stored
    for scans in [*([one] for one in strangers[:10]), strangers[:4], strangers]:
        assert len(model.predict(new(scans))) == len(scans)


def test_settings_for_loading_are_not_ignored_on_a_loaded_cohort(stored):
    model, _, strangers = stored
    with pytest.raises(InputError, match="Pass include to load"):
        model.predict(new(strangers), include="age>20")


def test_a_run_of_format_2_finds_copies_and_says_that_it_finds_no_more(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "stored/format-2", tmp_path / "run")
    model = load_model(run, "ridge")
    assert "processed differently is missed" in model.looked_for()
    assert model.in_training(planted_cohort(16, 4), match_ids=False).sum() == 12


def scanned(seed, names):
    people, site = People(seed), np.arange(40) % 2
    scans = [people.scan(effect=one) for one in site]
    return scans, people.labels(40), {"site": np.array(names)[site]}


@pytest.mark.parametrize("names", [["1", "2"], ["Site A", "Site B"], ["S01", "S02"]])
@pytest.mark.parametrize("setting", [{"harmonize": "combat"}, {"deconfound": "site"}])
def test_sites_that_are_only_numbered_are_asked_about(names, setting, tmp_path):
    scans, labels, columns = scanned(0, names)
    fit(own := cohort_of(scans, labels, columns=columns), tmp_path, model="logistic", **setting)
    model, (scans, labels, columns) = load_model(tmp_path), scanned(1, names)
    assert len(model.predict(own)) == 40  # its scans show that these are the same sites
    other = new(scans, labels, columns=columns)
    with pytest.raises(InputError, match="same_sites"):
        model.predict(other)
    with pytest.warns(UserWarning, match="no allowance for the site in 40 of the 40"):
        elsewhere = model.predict_proba(new(scans, labels, columns={"site": "Leeds"}))
    np.testing.assert_array_equal(model.predict_proba(other, same_sites=False), elsewhere)
    assert not np.allclose(model.predict_proba(other, same_sites=True), elsewhere, atol=1e-4)


def test_a_site_in_capitals_is_the_same_site_and_a_slip_is_asked_about(tmp_path):
    scans, labels, columns = scanned(0, ["Northgate", "Southend"])
    fit(cohort_of(scans, labels, columns=columns), tmp_path, model="logistic", harmonize="combat")

    def predicted(*names):
        scans, labels, columns = scanned(1, names)
        return load_model(tmp_path).predict_proba(new(scans, labels, columns=columns))

    np.testing.assert_array_equal(
        predicted("NORTHGATE", "southend"), predicted("Northgate", "Southend")
    )
    with pytest.raises(InputError, match=r"'North gate'.*column_types"):
        predicted("North gate", "Southend")


def test_codes_that_training_never_saw_are_refused_until_they_are_translated(tmp_path):
    scans, male = People().strangers(40), np.arange(40) % 4 > 0
    iq = np.r_[999, 999, np.arange(38) * 7 % 38 + 85]
    columns = {"sex": np.where(male, "M", "F"), "iq": iq}
    fit(cohort_of(scans, columns=columns), tmp_path, model="confounds", covariates="sex+iq")
    model, coded = load_model(tmp_path), {"sex": 2 - male, "IQ": iq}
    expected = model.predict_proba(new(scans, columns=columns))
    with pytest.raises(InputError, match=r"'sex' holds '1', '2'.*column_types"):
        model.predict(new(scans, columns=coded))
    translated = new(scans, columns=coded, column_types="sex=category with 1:M+2:F")
    np.testing.assert_array_equal(model.predict_proba(translated), expected)
    alone = new(scans[:1], columns={"sex": "F", "iq": 999})  # only training shows it to be a code
    np.testing.assert_allclose(model.predict_proba(alone), expected[:1])


def test_the_command_says_what_was_looked_for(tmp_path, capsys):
    options = "n_subjects=30,n_volumes=40"
    small = {"atlas": "custom12", "data_options": options, "baselines": False, "progress": False}
    train(model="ridge", harmonize="combat", seeds=1, out=tmp_path, workers=1, **small)
    command = ["predict", str(tmp_path), "--dataset", "simulated", "--match-ids", "false"]
    command += ["--data-options", f"{options},seed=5"]
    assert main(command) == 2 and "same_sites" in capsys.readouterr().err
    assert main([*command, "--same-sites", "true"]) == 0
    assert "also after another pipeline" in " ".join(capsys.readouterr().err.split())


def test_abides_subjects_are_recognised_in_the_papers_copy(abide_folder, adhd200_folder, tmp_path):
    ours = load_cohort("abide")
    fit(ours, tmp_path, model="mean")
    theirs = load_cohort(
        "abide-xu-aal116",
        participants=abide_folder / "Phenotypic_V1_0b_preprocessed1.csv",
        labelled=False,
    )
    marks = load_model(tmp_path).in_training(theirs, match_ids=False)
    shared = theirs.subjects.index.isin(ours.subjects.index)
    print(f"{marks[shared].sum()} of {shared.sum()}, and {marks[~shared].sum()} strangers")
    assert marks[shared].mean() >= 0.75 and marks[~shared].sum() <= 2
    assert not load_model(tmp_path).known_scans.usual_scan.disorder(theirs.scans)
