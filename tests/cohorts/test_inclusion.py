from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgequad_lib import InputError
from edgequad_lib.cohorts.inclusion import included, parse_include
from edgequad_lib.cohorts.roles import with_column_types
from tests.small import planted_cohort

RNG = np.random.default_rng(0)
IQ = np.where(RNG.random(60) < 0.2, np.nan, RNG.integers(80, 120, 60))
HAND = RNG.choice(["Left", "Right", "L+R"], 60)
BASE = planted_cohort()
COHORT = replace(
    BASE,
    subjects=BASE.subjects.assign(
        **{"Full IQ": np.nan_to_num(IQ, nan=-9999), "hand": HAND, "visit": ["01", "02"] * 30}
    ),
)
COHORT = with_column_types(COHORT, {})
ORDERINGS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def kept(include):
    return list(included(COHORT, parse_include(include)).subjects.index)


@given(
    st.sampled_from(list(ORDERINGS)),
    st.integers(90, 110),
    st.sampled_from(["Full IQ", "full_iq", "FULLIQ"]),
    st.sampled_from(["=", "==", "!="]),
    st.sets(st.sampled_from(["site0", "site1", "site2"]), min_size=1, max_size=2),
    st.sampled_from(["", " "]),
    st.booleans(),
)
def test_conditions_keep_whom_numpy_keeps(sign, limit, name, equals, sites, space, as_list):
    parts = [(name, sign, str(limit)), ("site", equals, "+".join(sorted(sites)).upper())]
    written = [space.join(part) for part in parts]
    cohort = included(COHORT, parse_include(written if as_list else f",{space}".join(written)))
    first = ORDERINGS[sign](IQ, limit)
    both = first & (np.isin(COHORT.subjects["site"], list(sites)) != (equals == "!="))
    assert list(cohort.subjects.index) == list(COHORT.subjects.index[both])
    assert all(map(np.array_equal, cohort.series, [COHORT.series[i] for i in np.flatnonzero(both)]))
    assert set(cohort.excluded) == set(COHORT.subjects.index[~both])
    assert sum(why.startswith("no ") for why in cohort.excluded.values()) == np.isnan(IQ).sum()
    assert f"leaves {first.sum()}, then" in cohort.notes[-1]
    assert kept(cohort.include) == list(cohort.subjects.index)


@pytest.mark.parametrize(
    ("include", "expected"),
    [
        ("hand=l+r", HAND == "L+R"),
        ("hand='left'", HAND == "Left"),
        ({"hand": ["Left", "Right"]}, HAND != "L+R"),
        ("visit=1", np.arange(60) % 2 == 0),
        ("full iq≥99,5", IQ >= 99.5),
        ("full iq!=100", (IQ != 100) & ~np.isnan(IQ)),
        ("subject_id!=s001+s002", ~np.isin(np.arange(60), [1, 2])),
        ("", np.ones(60, bool)),
    ],
)
def test_values_are_read_as_people_type_them(include, expected):
    assert kept(include) == list(COHORT.subjects.index[expected])


@pytest.mark.parametrize(
    ("include", "message"),
    [
        ("agee>3", "Did you mean 'age'"),
        ("hand!=Lfet", "Did you mean 'Left'"),
        ("hand>3", "no numbers"),
        ("age>old", "needs one number"),
        ("age>6 and age<18", "commas between conditions"),
        ("6<age<18", "cannot read"),
        ("age=>6", "cannot read"),
        ("age", "cannot read"),
        (18, "cannot read"),
        ("age>10,age>200", "keeps nobody.*age>10 leaves 60, then age>200 leaves 0"),
    ],
)
def test_a_wrong_condition_is_refused(include, message):
    with pytest.raises(InputError, match=message):
        kept(include)


def test_a_condition_is_never_evaluated(tmp_path):
    with pytest.raises(InputError, match="needs one number"):
        kept(f"age>open({str(tmp_path / 'made')!r},'w').write('1')")
    assert not list(tmp_path.iterdir())
