from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from edgequad_lib import InputError, load_cohort
from edgequad_lib.analysis.region_maps import by_network, regions_of, subjects_of, top_connections
from edgequad_lib.connectomes.atlases import region_table
from edgequad_lib.connectomes.scans import numbered
from tests.analysis.interpreted import NAMES, fit, planted_cohort, reversed_regions

ATLAS = region_table("harvard48").set_index("name")
EDGES = pd.DataFrame(
    [[9, 1, 2, 4], [1, 9, 6, np.nan], [2, 6, 9, 3], [4, np.nan, 3, 9]], list("abcd"), list("abcd")
)


def regions(cohort, out):
    return regions_of(fit(cohort, out, model="svm")[2], cohort)


@pytest.mark.parametrize("names", [numbered(48), tuple(ATLAS.index[::-1])])
def test_real_regions_take_the_atlass_rows_by_name_or_else_by_position(tmp_path, names):
    found = regions(planted_cohort(30, names=names, atlas="harvard48"), tmp_path)
    expected = ATLAS if names == numbered(48) else ATLAS.iloc[::-1]
    assert list(found["network"].items()) == list(expected["network"].items())
    assert_allclose(found[["x", "y", "z"]], expected[["x", "y", "z"]])


def test_simulated_regions_never_take_real_names(tmp_path):
    cohort = load_cohort("simulated", atlas="harvard48", data_options="n_subjects=12")
    found = regions(cohort, tmp_path)
    assert tuple(found.index) == numbered(48)
    assert found["network"].str.startswith("Simulated").all() and found["x"].notna().all()


def test_an_unknown_atlas_keeps_its_names_and_has_no_places(tmp_path):
    found = regions(planted_cohort(30), tmp_path)
    assert tuple(found.index) == NAMES
    assert (found["network"] == "Other").all() and found["x"].isna().all()


def test_group_parcels_are_numbered_and_subject_parcels_refused(tmp_path):
    settings = {"atlas": "ward6", "data_options": "n_subjects=12,n_volumes=20"}
    found = regions(load_cohort("simulated", **settings), tmp_path / "group")
    assert tuple(found.index) == numbered(6) and found["x"].isna().all()
    with pytest.raises(InputError, match="parcels=group"):
        regions(load_cohort("simulated", parcels="subject", **settings), tmp_path / "subject")


def test_a_fits_subjects_come_from_its_own_cohort(tmp_path):
    cohort = planted_cohort()
    run, fit_id, _ = fit(cohort, tmp_path, model="svm", protocol="site-holdout")
    tested = run.predictions(fit_id).query("part != 'validation'")["subject_id"]
    assert set(subjects_of(run, fit_id, cohort).subjects.index) == set(tested)
    assert subjects_of(run, fit_id, cohort, "test-ood").subjects["site"].nunique() == 1
    with pytest.raises(InputError, match="Did you mean 'train'"):
        subjects_of(run, fit_id, cohort, "training")
    with pytest.raises(InputError, match="differ from those"):
        subjects_of(run, fit_id, replace(reversed_regions(cohort), name="another"))


def test_network_means_leave_out_the_diagonal_and_missing_edges():
    table = pd.DataFrame({"network": ["Other", "Visual", "Default", "Default"]}, list("dcba"))
    means = by_network(EDGES, table)
    assert list(means.index) == ["Visual", "Default", "Other"]
    assert_allclose(means, [[np.nan, 4, 3], [4, 1, 4], [3, 4, np.nan]])


def test_top_connections_list_each_pair_once():
    assert top_connections(EDGES, 2).to_numpy().tolist() == [["b", "c", 6], ["a", "d", 4]]
    assert len(top_connections(EDGES, 99)) == 5
