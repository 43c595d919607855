import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker
from nilearn.signal import clean

from edgequad_lib.connectomes.extraction import Denoising, average_regions, confounds_of, denoise
from edgequad_lib.connectomes.label_images import LabelImage
from edgequad_lib.errors import InputError
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.publishing import publish_tables
from edgequad_lib.reports.summary import summary_text
from tests.cohorts.readers.writers import confounds_table, write_run
from tests.reports.fitted import random_run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
VOXELS = 100 + np.random.default_rng(0).normal(size=(4, 3, 3, 80))
VOLUME = np.broadcast_to(np.array([5, 2, 9, 7], dtype=np.int32)[:, None, None], (4, 3, 3))
ATLAS = LabelImage("toy", nib.Nifti1Image(VOLUME, np.eye(4)), np.array([2, 5, 7, 9]), tuple("abcd"))
IMAGE = nib.Nifti1Image(VOXELS, np.eye(4))
MEANS = VOXELS.mean(axis=(1, 2))[[1, 0, 3, 2]].T


@pytest.fixture
def bold(tmp_path):
    motion = np.where(np.arange(80) % 30 == 20, 0.8, 0.1)
    return write_run(tmp_path, "sub-1_task-rest", IMAGE, confounds_table(motion))


@pytest.fixture
def table(bold):
    return next(bold.parent.glob("*confounds*.tsv"))


def test_columns_follow_the_labels_even_without_a_background():
    np.testing.assert_allclose(average_regions(IMAGE, ATLAS), MEANS)


def test_a_region_outside_the_image_or_the_mask_is_a_column_of_zeros():
    np.testing.assert_allclose(average_regions(IMAGE.slicer[1:], ATLAS), MEANS * [1, 0, 1, 1])
    mask = nib.Nifti1Image((VOLUME != 7).astype(np.int8), np.eye(4))
    np.testing.assert_allclose(average_regions(IMAGE, ATLAS, mask), MEANS * [1, 1, 0, 1])


def test_an_image_elsewhere_in_space_is_refused():
    far = nib.affines.from_matvec(np.eye(3), [500, 0, 0])
    with pytest.raises(InputError, match="does not overlap"):
        average_regions(nib.Nifti1Image(VOXELS, far), ATLAS)


def test_the_default_is_least_squares_on_motion_and_tissue_signals(table):
    confounds, kept = confounds_of(table, Denoising())
    assert sorted(confounds) == sorted(
        ["csf", "white_matter", *(f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz")]
    )
    design = np.column_stack([np.ones(80), confounds])
    residual = MEANS - design @ np.linalg.lstsq(design, MEANS)[0]
    series = denoise(np.column_stack([MEANS, np.full(80, 3.0)]), confounds, kept, Denoising(), None)
    np.testing.assert_allclose(series[:, :4], residual / residual.std(axis=0, ddof=1), atol=1e-5)
    assert not series[:, 4].any()


@pytest.mark.parametrize("global_signal", [False, True])
@pytest.mark.parametrize("strategy", ["simple", "scrubbing"])
def test_nilearns_strategies_and_filters_give_nilearns_series(strategy, global_signal, bold, table):
    extra = {"global_signal": "basic"} if global_signal else {}
    confounds, kept = load_confounds_strategy(str(bold), strategy, **extra)
    cleaning = {"low_pass": 0.2, "detrend": True}
    if strategy != "scrubbing":  # there, the high-pass filter is not nilearn's Butterworth
        cleaning["high_pass"] = 0.01
    masker = NiftiLabelsMasker(ATLAS.image, standardize="zscore_sample", t_r=2, **cleaning)
    expected = masker.fit_transform(bold, confounds=confounds, sample_mask=kept)
    denoising = Denoising(denoise=strategy, global_signal=global_signal, **cleaning)
    series = denoise(MEANS, *confounds_of(table, denoising), denoising, 2.0)
    assert len(series) == (78 if strategy == "scrubbing" else 80)
    np.testing.assert_allclose(series, expected, atol=1e-3)


@pytest.mark.parametrize("strategy", ["compcor", "ica_aroma"])
def test_the_other_strategies_select_nilearns_regressors(strategy, samples, tmp_path):
    for ending in ("tsv", "json"):
        source = samples / f"fmriprep/nilearn/test_desc-confounds_regressors.{ending}"
        (tmp_path / f"sub-1_desc-confounds_regressors.{ending}").write_bytes(source.read_bytes())
    kind = "preproc" if strategy == "compcor" else "smoothAROMAnonaggr"
    bold = tmp_path / f"sub-1_space-MNI152NLin6Asym_desc-{kind}_bold.nii.gz"
    expected = load_confounds_strategy(str(bold), strategy)[0]
    table = tmp_path / "sub-1_desc-confounds_regressors.tsv"
    assert confounds_of(table, Denoising(denoise=strategy))[0].equals(expected)


@pytest.mark.parametrize(
    ("settings", "seconds", "message"),
    [
        ({"low_pass": 0.01, "high_pass": 0.1}, 2, "below low_pass"),
        ({"low_pass": 0.3}, 2, "below 0.25 Hz"),
        ({"low_pass": 0.1}, None, "t_r"),
    ],
)
def test_an_impossible_filter_is_refused(settings, seconds, message):
    with pytest.raises(InputError, match=message):
        denoise(MEANS, None, None, Denoising(**settings), seconds)


@given(
    st.sets(st.integers(0, 199), min_size=1, max_size=30),
    st.sampled_from([{"low_pass": 0.1}, {"high_pass": 0.01}, {"low_pass": 0.1, "detrend": True}]),
)
@example({50, 149}, {"low_pass": 0.1})  # each is the other's mirror image in time
@example({0, 1, 2, 50, 199}, {"high_pass": 0.01})  # both ends
def test_nothing_of_a_censored_volume_comes_through_a_filter(censored, filtering):
    rng = np.random.default_rng(0)
    independent, confounds = rng.normal(size=(200, 8)), pd.DataFrame(rng.normal(size=(200, 2)))
    artefact = 30.0 * np.isin(np.arange(200), list(censored))[:, None]
    kept = np.flatnonzero(artefact == 0)
    denoising = Denoising(scrub=0.5, **filtering)
    spoilt = denoise(independent + artefact, confounds + artefact, kept, denoising, 2.0)
    assert len(spoilt) == len(kept)
    np.testing.assert_allclose(spoilt, denoise(independent, confounds, kept, denoising, 2.0))
    assert abs(np.corrcoef(spoilt.T)[np.triu_indices(8, 1)].mean()) < 0.1


@pytest.mark.parametrize("band", [{"high_pass": 0.01}, {"high_pass": 0.01, "low_pass": 0.1}])
@pytest.mark.parametrize("gaps", [np.r_[100:140], np.r_[40:60, 110:130, 180:200]])
def test_a_long_gap_leaves_the_correlations_of_the_kept_volumes(gaps, band):
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(240, 1)) + rng.normal(size=(240, 12))
    signals += 3 * np.cos(np.arange(240) / 40)[:, None] * rng.normal(size=12)  # a slow drift
    kept, denoising = np.setdiff1d(np.arange(240), gaps), Denoising(scrub=0.5, **band)
    censored = np.corrcoef(denoise(signals, None, kept, denoising, 2.0).T)
    whole = np.corrcoef(denoise(signals, None, None, denoising, 2.0)[kept].T)
    assert np.sqrt(np.mean((censored - whole) ** 2)) < 0.05


def test_with_scrubbing_a_run_without_gaps_gets_nilearns_cosine_filter():
    cosines = {"filter": "cosine", "high_pass": 0.02, "t_r": 2.0, "detrend": False}
    expected = clean(MEANS - MEANS.mean(axis=0), standardize="zscore_sample", **cosines)
    series = denoise(MEANS, None, None, Denoising(scrub=0.5, high_pass=0.02), 2.0)
    np.testing.assert_allclose(series, expected, atol=1e-4)


def test_the_volumes_that_a_filter_returns_are_the_kept_ones():
    slow = np.sin(np.arange(200)[:, None] * [0.1, 0.17])
    kept = np.setdiff1d(np.arange(200), [0, 1, 2, 60, 61, 138, 199])
    series = denoise(slow, None, kept, Denoising(low_pass=0.2), 2.0)
    planted = (slow[kept] - slow[kept].mean(axis=0)) / slow[kept].std(axis=0, ddof=1)
    np.testing.assert_allclose(series, planted, atol=0.02)


def test_confounds_are_read_under_any_file_name_and_under_their_early_names(table):
    denoising = Denoising(scrub=0.5, global_signal=True)
    early = {"csf": "CSF", "white_matter": "WhiteMatter", "global_signal": "GlobalSignal"}
    early |= {"framewise_displacement": "FramewiseDisplacement", "std_dvars": "stdDVARS"}
    early |= {f"trans_{axis}": axis.upper() for axis in "xyz"}
    early |= {f"rot_{axis}": f"Rot{axis.upper()}" for axis in "xyz"}
    other = table.with_name("sub-1_task-rest_bold_confounds.tsv")
    pd.read_csv(table, sep="\t").rename(columns=early).to_csv(other, sep="\t", index=False)
    (expected, kept), (found, found_kept) = (confounds_of(t, denoising) for t in (table, other))
    pd.testing.assert_frame_equal(found, expected)
    assert list(found_kept) == list(kept) and len(kept) == 78


@pytest.mark.parametrize("old", [True, False])
def test_a_stored_run_whose_gaps_met_a_butterworth_high_pass_is_warned_of(old, tmp_path, recwarn):
    out = shutil.copytree(random_run().out, tmp_path / "run")
    (path,) = out.glob("cohorts/*.json")
    notes = ["Voxels were averaged by region and denoised with scrub=0.5, high_pass=0.01."]
    stored = json.loads(path.read_text()) | {"notes": notes} | ({"format": 2} if old else {})
    path.write_text(json.dumps(stored))
    run = Run(out)
    assert any("censored volumes" in str(one.message) for one in recwarn) == old
    assert ("Do not use their scores" in summary_text(run)) == old
    if old:
        with pytest.raises(InputError, match="is not published"):
            publish_tables(run, tmp_path / "published")
