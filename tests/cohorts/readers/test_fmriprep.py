import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.interfaces.fmriprep import load_confounds
from nilearn.maskers import NiftiLabelsMasker

from edgequad_lib.cohorts.audit import audit
from edgequad_lib.cohorts.readers.folder import read_folder
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.connectomes.label_images import label_image
from edgequad_lib.errors import InputError
from tests.cohorts.readers.writers import confounds_table, write_run, write_tree

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture
def small(tmp_path):
    return write_tree(tmp_path, Simulation(n_subjects=4, n_sites=1, n_volumes=60))


def bold_of(tree, subject="sim001"):
    return next(tree.glob(f"sub-{subject}/**/*_bold.nii.gz"))


def confounds_file(tree, subject="sim001"):
    return next(tree.glob(f"sub-{subject}/**/*confounds*.tsv"))


def change_confounds(tree, change, subject="sim001"):
    path = confounds_file(tree, subject)
    change(pd.read_csv(path, sep="\t")).to_csv(path, sep="\t", index=False, na_rep="n/a")


def directly(bold, atlas):
    """Return the labels that the image covers and their series, as nilearn's user gets them."""
    confounds, kept = load_confounds(str(bold), ("motion", "wm_csf"), motion="basic")
    mask = next(bold.parent.glob(bold.name.replace("preproc_bold", "brain_mask")), None)
    masker = NiftiLabelsMasker(atlas, mask_img=mask, standardize="zscore_sample")
    series = masker.fit_transform(bold, confounds=confounds, sample_mask=kept)
    return [
        label for key, label in masker.region_ids_.items() if key != "background" and label
    ], series


def test_simulated_images_give_nilearns_series(small):
    tree, atlas = small
    cohort = read_folder(tree, atlas=atlas)
    assert cohort.atlas == "custom20" and cohort.regions[:2] == ("10", "20")
    np.testing.assert_allclose(cohort.series[0], directly(bold_of(tree), atlas)[1], atol=2e-3)
    motion = pd.read_csv(confounds_file(tree), sep="\t")["framewise_displacement"].mean()
    assert cohort.subjects.loc["sim001", "motion"] == pytest.approx(motion)


@pytest.mark.parametrize("atlas", ["aal116", "schaefer100", "harvard48"])
def test_real_images_give_nilearns_series_at_full_width(atlas, samples, abide_folder, tmp_path):
    run = nib.load(samples / "bold/DERIVED_surface2vol_sub-010188_4mm_bold.nii.gz").slicer[..., :30]
    mask = nib.load(samples / "bold/DERIVED_surface2vol_sub-010188_4mm_mask.nii.gz")
    slab = nib.load(samples / "bold/nibabel_functional.nii")
    table = pd.read_csv(
        samples / "fmriprep/nilearn/test-v21_desc-confounds_timeseries.tsv", sep="\t"
    )
    bolds = [
        write_run(tmp_path, "sub-01_ses-1_task-rest_run-1", run, table, mask=mask, t_r=1.4),
        write_run(tmp_path, "sub-02_task-rest", slab, table[:20]),
    ]
    cohort = read_folder(tmp_path, atlas=atlas, labelled=False, options={"max_motion": 9})
    regions = label_image(atlas)
    for bold, series in zip(bolds, cohort.series, strict=True):
        labels, expected = directly(bold, regions.image)
        covered = np.isin(regions.labels, labels)
        assert series.shape == (nib.load(bold).shape[3] - 3, len(regions.labels))
        np.testing.assert_allclose(series[:, covered], expected, atol=5e-3)
        assert not series[:, ~covered].any()
    assert cohort.scans.flat()[1].mean() > 0.5
    assert any("was drawn on" in w for w in audit(cohort).warnings) == (atlas == "aal116")


def test_sessions_and_runs_are_joined_and_a_restless_run_is_left_out(small):
    tree, atlas = small
    image = nib.load(bold_of(tree))
    for name, motion in (
        ("ses-b_task-rest_run-1", 0.1),
        ("ses-b_task-rest_run-2", 0.9),
        ("task-faces", 0.1),
    ):
        write_run(
            tree, f"sub-sim001_{name}", image, confounds_table(np.full(image.shape[3], motion))
        )
    write_run(tree, "sub-sim001_task-rest", image, None, space="T1w")
    change_confounds(tree, lambda t: t.assign(framewise_displacement=0.7), "sim002")
    cohort = read_folder(tree, atlas=atlas)
    assert len(cohort.series[0]) == 2 * image.shape[3]
    assert cohort.subjects.loc["sim001", "minutes"] == pytest.approx(4 * image.shape[3] / 60)
    assert cohort.excluded == {"sim002": "too much motion (mean 0.70 mm; max_motion=0.5)"}
    assert any("run-2" in note and "too much motion" in note for note in cohort.unused)


def test_scrubbing_reports_minutes_and_excludes_by_the_stated_rule(small):
    tree, atlas = small
    for subject, n_bad in (("sim001", 10), ("sim002", 45), ("sim003", 0), ("sim004", 0)):
        change_confounds(
            tree,
            lambda t, n=n_bad: t.assign(framewise_displacement=0.05 + 0.4 * (t.index < n)),
            subject,
        )
    cohort = read_folder(tree, atlas=atlas, options={"scrub": 0.3})
    left = nib.load(bold_of(tree)).shape[3] - 10
    assert len(cohort.series[0]) == left
    assert cohort.subjects.loc["sim001", "minutes"] == pytest.approx(left / 30)
    assert cohort.excluded["sim002"].startswith("too few volumes kept")
    with pytest.raises(InputError, match=r"Every subject.*too short.*min_minutes=5"):
        read_folder(tree, atlas=atlas, options={"min_minutes": 5})


def test_a_band_that_leaves_too_few_degrees_of_freedom_is_refused(small):
    tree, atlas = small
    # The first run has 45 volumes of 2 s, of which the band keeps 28%: 12.6, less 8 regressors.
    with pytest.raises(InputError, match=r"keep 4 degrees of freedom after 8 regressors and the"):
        read_folder(tree, atlas=atlas, options={"high_pass": 0.01, "low_pass": 0.08})
    assert len(read_folder(tree, atlas=atlas, options={"high_pass": 0.01, "low_pass": 0.2})) == 4


def test_all_bad_runs_are_listed_at_once(small):
    tree, atlas = small
    bold_of(tree).write_bytes(bold_of(tree).read_bytes()[:50_000])
    confounds_file(tree, "sim002").unlink()
    change_confounds(tree, lambda t: t[:-1], "sim003")
    change_confounds(tree, lambda t: t.drop(columns="csf"), "sim004")
    causes = ["is truncated", "no confounds file", "confounds file has", "lacks the confounds.*csf"]
    pattern = ".*\n".join(f".*sub-sim00{n}.*{cause}" for n, cause in enumerate(causes, 1))
    with pytest.raises(InputError, match=pattern):
        read_folder(tree, atlas=atlas)


def test_an_image_is_read_once_whatever_the_denoising(small, monkeypatch):
    tree, atlas = small
    first = read_folder(tree, atlas=atlas)
    monkeypatch.setattr("edgequad_lib.connectomes.extraction.average_regions", None)
    assert read_folder(tree, atlas=atlas).digest() == first.digest()
    assert read_folder(tree, atlas=atlas, options={"detrend": True}).digest() != first.digest()


def test_parallel_reading_gives_the_same_series(small, monkeypatch, tmp_path):
    tree, atlas = small
    serial = read_folder(tree, atlas=atlas, options={"jobs": 1})
    monkeypatch.setenv("EDGEQUAD_CACHE", str(tmp_path / "other"))
    assert read_folder(tree, atlas=atlas, options={"jobs": 2}).digest() == serial.digest()


def test_ward_is_constrained_in_space_and_kmeans_is_not(small):
    tree, _ = small
    group = read_folder(tree, atlas="ward12")
    assert group.parcels == "group" and group.scans.clustering.neighbours is not None
    assert group.matrices(fit_on=group.subjects.index[:3]).shape == (4, 12, 12)
    assert group.scans.flat().mean() < 0.5
    assert read_folder(tree, atlas="kmeans12").scans.clustering.neighbours is None
    assert read_folder(tree, atlas="ward12", parcels="subject").series[0].shape[1] == 12


def test_images_outside_mni_space_need_their_own_atlas(small):
    tree, atlas = small
    for path in list(tree.rglob("*space-*")):
        path.rename(path.with_name(path.name.replace("MNI152NLin6Asym", "T1w")))
    with pytest.raises(InputError, match=r"in T1w.*--output-spaces"):
        read_folder(tree, atlas="ward10")
    with pytest.raises(InputError, match="differs for each subject"):
        read_folder(tree, atlas=atlas)
    assert len(read_folder(tree, atlas=atlas, options={"check": False})) == 4
    with pytest.raises(InputError, match=r"past the limit.*max_gigabytes"):
        read_folder(tree, atlas=atlas, options={"max_gigabytes": 1e-5, "check": False})
