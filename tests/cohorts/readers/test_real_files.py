"""Files as their publishers wrote them. Skipped where the data are not at hand."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

from edgequad_lib.cohorts.audit import audit
from edgequad_lib.cohorts.readers.context import Context
from edgequad_lib.cohorts.readers.folder import read_folder
from edgequad_lib.cohorts.readers.participants import describe
from edgequad_lib.cohorts.readers.study_tables import one_table


@pytest.mark.parametrize(
    ("atlas", "name"), [("aal116", "Pitt_0050003_rois_aal"), ("ho111", "OHSU_0050152_rois_ho")]
)
def test_pcp_files_equal_numpys_reading(atlas, name, samples):
    cohort = read_folder(samples / "abide_pcp", atlas=atlas, labelled=False)
    expected = np.loadtxt(samples / "abide_pcp" / f"{name}.1D", dtype=np.float32)
    np.testing.assert_array_equal(cohort.series[0], expected)
    assert not cohort.regions[0].isdigit()


def test_harvard48_is_derived_from_pcps_ho(samples):
    assert (
        read_folder(samples / "abide_pcp", atlas="harvard48", labelled=False).series[0].shape[1]
        == 48
    )


@pytest.mark.parametrize("kind", ["series", "matrix"])
def test_xu_files_give_the_published_matrix(kind, samples):
    cohort = read_folder(samples / "xu2023", options={"kind": kind})
    published = loadmat(next(samples.glob("xu2023/*matrix.mat")))["data"]
    assert (cohort.series is None) == (kind == "matrix")
    assert cohort.subjects["label"].to_dict() == {"control032014": "control"}
    found = cohort.matrices("ledoit-wolf" if kind == "series" else "pearson")
    np.testing.assert_allclose(found[0], published, atol=1e-5)


def test_a_cifti_parcel_series(samples):
    cohort = read_folder(samples / "cifti", labelled=False, options={"min_volumes": 2})
    np.testing.assert_array_equal(cohort.series[0], nib.load(next(samples.glob("cifti/*"))).dataobj)
    assert "MEDIAL.WALL" in cohort.regions


def read_people(tables, needs_label):
    context = Context(tables[0].parent)
    people = pd.concat(describe(one_table(path, context), context, needs_label) for path in tables)
    return people.set_index("subject_id")


def test_adhd200_and_bids_tables(samples):
    tables = sorted(samples.glob("adhd200_phenotypes/*.csv"))
    people = read_people(tables, True)
    assert people.loc["1000804", ["label", "site", "age", "sex"]].tolist() == [
        "0",
        "NYU",
        7.29,
        "male",
    ]
    assert set(people["_written"][people["label"].isna()]) == {"pending"}
    table = samples / "bids_participants/ds000117/participants.tsv"
    people = read_people([table], False)
    assert people.loc["sub-01", "age"] == 31 and np.isnan(people.loc["sub-emptyroom", "age"])


@pytest.mark.parametrize("atlas", ["aal116", "schaefer100", "harvard48", "ward100", "kmeans100"])
def test_neurocons_regions_correspond_only_on_the_fixed_atlases(atlas, neurocon_folder):
    cohort = read_folder(neurocon_folder, atlas=atlas)
    assert cohort.subjects["label"].value_counts().to_dict() == {"patient": 26, "control": 15}
    warned = any("do not correspond" in warning for warning in audit(cohort).warnings)
    assert warned == (atlas in ("ward100", "kmeans100"))


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("folder", "counts"), [("aal116", (582, 218, 4)), ("cc200", (520, 190, 5))]
)
def test_adhd200(folder, counts, adhd200_folder):
    subjects = read_folder(adhd200_folder / folder).subjects
    assert (len(subjects), (subjects["label"] != "0").sum(), subjects["site"].nunique()) == counts


@pytest.mark.acceptance
def test_abide_as_a_plain_path_equals_nilearns_fetcher(abide_folder):
    from edgequad_lib.cohorts.loading import load_cohort

    fetched = load_cohort("abide")
    plain = load_cohort(abide_folder, classes="control=2,autism=1").select(fetched.subjects.index)
    assert plain.digest() == fetched.digest()
