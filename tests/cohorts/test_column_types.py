"""A column means what its author meant."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgequad_lib import InputError, load_cohort, load_model
from edgequad_lib.cohorts.audit import audit
from edgequad_lib.cohorts.column_types import near_misses, parse_column_types, read_column
from tests.people import People, cohort_of, fit

NAN = np.nan
SCALE = [str(1 + row % 10) for row in range(30)]


def read(cells, name="x", role="", rule=None, sidecar=None):
    cells = cells.split("|") if isinstance(cells, str) else list(map(str, cells))
    rule = rule and parse_column_types({name: rule})[name]
    return read_column(name, cells, role, rule, sidecar)


@pytest.mark.parametrize(
    ("cells", "role", "expected"),
    [
        ("606|1,102|980", "", [606, 1102, 980]),
        ("606|1.102|980", "", [606, 1102, 980]),
        ("1,102.5|980.25", "", [1102.5, 980.25]),
        ("1.102,5|980,25", "", [1102.5, 980.25]),
        ("1,200,300|1,102", "", [1200300, 1102]),
        ("1 102|1’250|17.5", "", [1102, 1250, 17.5]),
        ("1,102|6,5", "", [1.102, 6.5]),
        ("1.102|2|3.456", "", [1.102, 2, 3.456]),
        ("0,102|1,250", "motion", [0.102, 1.25]),
        ("12,345|13,250", "age", [12.345, 13.25]),
        ("89+|>89|70 y|18 months|−1|not recorded", "age", [89, 89, 70, 1.5, NAN, NAN]),
        ("20-25|25–30|30 to 35|[35,40)|40+", "age", [22.5, 27.5, 32.5, 37.5, 40]),
        ("1.5|inf|-9999|n/a|refused|1e-1", "", [1.5, NAN, NAN, NAN, NAN, 0.1]),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, role, expected):
    values, how = read(cells, role=role)
    np.testing.assert_allclose(values, expected)
    assert not how.doubt


def test_a_comma_that_could_be_either_is_asked_about():
    assert "x=integer" in read("1,102|2,340")[1].doubt
    assert list(read("1,102|2,340", rule="integer")[0]) == [1102, 2340]
    assert list(read("1,102|2,340", rule="number")[0]) == [1.102, 2.34]


@pytest.mark.parametrize(
    ("values", "missing", "odd"),
    [
        ([*SCALE, 777, 999, 999], ["777", "999"], []),
        ([*SCALE, 99, 88, -9], ["-9", "88", "99"], []),
        ([*range(70, 141), 999, 9999], ["999", "9999"], []),
        ([*range(70, 141), 0, 0], [], [0]),
        ([*range(40), -1, -1], [], [-1]),
        ([*range(20, 61), 99, 99], [], [99]),
        ([*SCALE, 250], [], [250]),
        ([1, 2, 3, 4, 5] * 4 + [9], [], [9]),
        (range(60, 100), [], []),
        (range(1, 10), [], []),
        (range(-9, 10), [], []),
        ([-1, 0, 1] * 5, [], []),
        ([*range(300, 950, 10), 999], [], []),
        ([0] * 30 + list(range(20, 40)), [], []),
    ],
)
def test_codes_for_missing_are_told_from_scores(values, missing, odd):
    how = read(values, role="target")[1]
    assert (how.missing, list(how.odd)) == (missing, odd)
    assert not read(values, role="target", rule="number")[1].missing


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("ScannerID", [1, 2, 3] * 9, "category"),
        ("smoker", [0, 1] * 9, "category"),
        ("unit", [1, 2, 3] * 9, "ask"),
        ("unit", [101, 205, 310] * 9, "ask"),
        ("unit", list(range(1, 16)) * 3, "ask"),
        ("pain_score", [1, 2, 3] * 9, "number"),
        ("handedness_score", range(-50, 50, 5), "number"),
        ("bmi2", np.arange(20, 30, 0.5), "number"),
        ("date", [f"{day}.03.2020" for day in range(1, 28)], "id"),
        ("visit", [f"{person}-1" for person in range(2, 28)], "id"),
        ("hand", ["Left", "left", "Right"] * 9, "category"),
    ],
)
def test_amounts_are_told_from_codes(name, values, kind):
    how = read(values, name)[1]
    assert ("ask" if how.may_be_codes else how.kind) == kind


def test_a_sidecar_names_levels_marks_missing_codes_and_gives_the_unit():
    levels = {"Levels": {"1": "Male", "2": {"Description": "female"}, "3": "Prefer not to say"}}
    assert list(read("1|2|3", role="sex", sidecar=levels)[0]) == ["male", "female", None]
    assert read([1, 2, 4], sidecar={"Levels": {"1": "a", "2": "b", "4": "c"}})[1].levels == list(
        "abc"
    )
    assert np.isnan(read([*SCALE, 11], sidecar={"Levels": {"11": "refused"}})[0][-1])
    assert list(read("18|30", role="age", sidecar={"Units": "month"})[0]) == [1.5, 2.5]


def test_one_level_in_two_codings_is_merged_or_asked_about():
    assert list(read("1|01|1.0|2", role="site")[0]) == list("1112")
    assert "both 'female' and '1'" in read("1|2|M|F", role="sex")[1].doubt


def test_slips_are_told_from_different_words():
    for pair in ["patient patients", "contorl control", "autism autsm", "non-AD nonAD"]:
        assert near_misses(pair.split())
    different = (
        "male female EMCI LMCI MCI typical atypical ADHD-C ADHD-I siteA siteB UM_1 UM_2 A+ A-"
    )
    assert near_misses([*different.split(), "bipolar I", "bipolar II"]) == []


@pytest.fixture(scope="module")
def scans():
    return People(n_regions=8).strangers(60)


@pytest.mark.parametrize(("slip", "meant"), [("patients", "patient"), ("HC", "control")])
def test_two_spellings_of_a_label_are_not_two_classes(scans, slip, meant):
    table = pd.DataFrame({"group": [slip] * 4 + ["control", "patient"] * 28})
    with pytest.raises(InputError, match=rf"'{slip}'.*column_types"):
        load_cohort(scans, participants=table)
    merged = load_cohort(
        scans, participants=table, column_types=f"label=category with {slip}:{meant}"
    )
    assert (merged.subjects["label"] == meant).sum() == 32
    assert len(load_cohort(scans, participants=table, column_types="group=category").classes) == 3


def test_a_doubt_stops_only_a_run_that_uses_the_column(scans, tmp_path):
    columns = {"unit": [1, 2, 3] * 20, "iq": [0, *range(80, 139)]}
    cohort = cohort_of(scans, columns=columns)
    assert "unit: number, or the codes of a category" in audit(cohort).text(full=True)
    assert len(fit(cohort, tmp_path, model="logistic")) == 5
    with pytest.raises(InputError, match=r"'unit'.*unit=number.*unit=category"):
        fit(cohort, tmp_path, deconfound="unit")
    with pytest.raises(InputError, match=r"'iq'.*far from the rest.*iq=number without 0"):
        cohort_of(scans, columns=columns, target_column="iq")
    for setting in ({"include": "iq>0"}, {"column_types": "IQ=number without 0"}):
        assert len(cohort_of(scans, columns=columns, target_column="iq", **setting)) == 59
    either = [
        cohort_of(scans, columns=columns, column_types=f"unit={k}") for k in ("number", "category")
    ]
    ids = [
        set(fit(one, tmp_path, model="confounds", covariates="unit")["fit_id"]) for one in either
    ]
    assert not ids[0] & ids[1]


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ("agee=number", "Did you mean 'age'"),
        ("age=numbr", "Did you mean 'number'"),
        ("age=category", "the age is a number"),
        ("age=number with 3", "cannot read"),
    ],
)
def test_a_wrong_rule_is_refused(scans, types, message):
    with pytest.raises(InputError, match=message):
        cohort_of(scans, columns={"age": np.arange(60) + 20}, column_types=types)


def test_include_takes_a_value_as_the_table_writes_it(scans):
    columns = {
        "sex": ["M", "M", "F"] * 20,
        "age": ["20-30", "30-40", "40-50", "50-60", "60-70"] * 12,
    }
    for include, n in [("sex=M", 40), ("sex=male", 40), ("age=30-40", 12), ("age>=40", 36)]:
        assert len(cohort_of(scans, columns=columns, include=include)) == n
    with pytest.raises(InputError, match="30 to 40, which lies on both sides"):
        cohort_of(scans, columns=columns, include="age>=35")


def test_no_copy_of_a_target_reaches_a_model(scans):
    rng = np.random.default_rng(0)
    months = rng.integers(96, 216, 60)
    copies = {
        "age": months // 12,
        "born": 2020 - months // 12,
        "logarithm": np.log(months).round(2),
        "at_interview": months + rng.integers(0, 4, 60),
        "band": [f"{m // 36 * 3}-{m // 36 * 3 + 3}" for m in months],
        "stage": np.array(["young", "middle", "teen"])[(months - 96) // 40],
        "older": (months > 150).astype(int),
    }
    others = {"height": months + rng.normal(0, 20, 60), "flag": (months == months.max()) * 1}
    others["site"] = np.where(months > 150, "adults", "children")
    cohort = cohort_of(
        scans, columns={"months": months, **copies, **others}, target_column="months"
    )
    assert set(cohort.outcome_copies) == set(copies)


def test_no_copy_of_a_label_reaches_a_model_but_a_confound_does(scans):
    rng, subtype = np.random.default_rng(0), np.tile([0, 1, 0, 2, 0, 3], 10)
    ill = subtype > 0
    copies = {
        "subtype": subtype,
        "ill": np.where(ill, "yes", "no"),
        "cutoff": rng.uniform(0, 10, 60) + 10 * ill,
        "drug": np.where(ill, rng.choice(["a", "b"], 60), None),
    }
    age = rng.uniform(20, 30, 60) + 20 * ill
    others = {"age": age, "age_days": age * 365, "iq": rng.normal(100 - 15 * ill, 15)}
    cohort = cohort_of(scans, ill, columns=copies | others)
    assert set(cohort.outcome_copies) == {"diagnosis", *copies}
    table = pd.DataFrame({"group": np.where(ill, "old", "young"), "age": age})
    assert "age" in load_cohort(scans, participants=table, positive="old").outcome_copies


SPELLINGS = {
    "group": [str, str.upper, {"control": "1", "patient": "2"}],
    "site": [str, str.upper, {"north": "1", "south": "2"}],
    "sex": [str, str.title, lambda sex: sex[0].upper(), {"male": "1", "female": "2"}],
    "scanner": [str, str.upper, {"alpha": "3", "beta": "1", "gamma": "2"}],
    "age": [str, "{} years".format, lambda age: f"{age - 2}-{age + 2}", "{},0".format],
    "reaction": [str, "{:,}".format, lambda ms: f"{ms:,}".replace(",", " "), "{}.0 ms".format],
}


def write_study(folder, seed, spellings, no_value, separator):
    people, rows = People(seed, n_regions=8), np.arange(36)
    rng = people.rng
    meant = {
        "group": np.array(["control", "patient"])[rows % 2].tolist(),
        "site": np.array(["north", "south"])[rows // 18].tolist(),
        "sex": rng.choice(["female", "male"], 36).tolist(),
        "scanner": rng.choice(["alpha", "beta", "gamma"], 36).tolist(),
        "age": (22 + 4 * rng.integers(0, 8, 36) + 8 * (rows % 2)).tolist(),
        "reaction": rng.integers(600, 1500, 36).tolist(),
    }
    table, sidecar = pd.DataFrame({"participant_id": [f"sub-{seed}x{row}" for row in rows]}), {}
    for name, spelling in spellings.items():
        table[name] = list(
            map(spelling.get if isinstance(spelling, dict) else spelling, meant[name])
        )
        if isinstance(spelling, dict):
            sidecar[name] = {"Levels": {code: level for level, code in spelling.items()}}
    table.loc[[3, 8], "reaction"] = no_value
    folder.mkdir()
    table.to_csv(folder / "participants.csv", sep=separator, index=False)
    (folder / "participants.json").write_text(json.dumps(sidecar))
    for subject in table["participant_id"]:
        np.save(folder / f"{subject}.npy", people.scan())
    return folder


def scores_and_predictions(first, later):
    with tempfile.TemporaryDirectory() as name:
        folder, columns = Path(name), "age+sex+scanner+reaction"
        cohort = load_cohort(write_study(folder / "first", 1, *first))
        settings = {"covariates": columns, "deconfound": columns, "harmonize": "combat", "folds": 2}
        scores = fit(cohort, folder / "run", model=["confounds", "logistic"], **settings)
        write_study(folder / "later", 2, *later)
        new = [
            load_model(folder / "run", m).predict(folder / "later")
            for m in ("confounds", "logistic")
        ]
    return np.r_[scores["brier"], *(table.iloc[:, 2] for table in new)]


WAYS = st.tuples(
    st.fixed_dictionaries({name: st.sampled_from(ways) for name, ways in SPELLINGS.items()}),
    st.sampled_from(["", "n/a", "-999", "9999", "refused"]),
    st.sampled_from(",;\t"),
)


@pytest.fixture(scope="module")
def plainly():
    plain = dict.fromkeys(SPELLINGS, str), "", ","
    return scores_and_predictions(plain, plain)


@settings(max_examples=12)
@given(WAYS, WAYS)
def test_every_spelling_and_coding_gives_the_same_scores_and_predictions(plainly, first, later):
    np.testing.assert_allclose(scores_and_predictions(first, later), plainly, atol=1e-4)
