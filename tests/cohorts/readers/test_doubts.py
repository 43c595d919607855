"""What the reader doubts, it does not use; and what is sound, it does not doubt."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from edgequad_lib import load_cohort
from edgequad_lib.errors import InputError
from tests.cohorts.readers import writers as w
from tests.cohorts.readers.test_kinds import N_SUBJECTS, csv, for_any_study, said
from tests.people import People

PEOPLE = pd.DataFrame({"group": ["control", "patient"] * 6})


@for_any_study("last", "first", "in the middle", "displacement", "smooth")
def test_unnamed_motion_columns_are_refused_and_the_advice_removes_them(study, form):
    size, series = study.n_regions, w.simulate([200] * N_SUBJECTS, study.n_regions)
    place = {"first": 0, "in the middle": 3}.get(form, size)
    motion = 0.2 * study.rng.normal(size=(N_SUBJECTS, 200, 3)).cumsum(axis=1)
    if form == "displacement":
        motion = study.rng.random(motion.shape) * [0.02, 0.2, 0.02]
    elif form == "smooth":
        motion = lfilter([0.5], [1, -0.92], study.rng.normal(size=motion.shape), axis=1)
    arrays = [np.c_[s[:, :place], m, s[:, place:]] for s, m in zip(series, motion, strict=True)]
    study.each("{}.npy", np.save, arrays)
    study.table()
    with pytest.raises(InputError, match=f"column {place + 1} ") as refusal:
        study.read()
    assert "check=false" not in str(refusal.value)
    advice = re.search(r"as in ([\d+-]+)", str(refusal.value))[1]
    study.check(study.read(options={"columns": advice}), [np.corrcoef(s.T) for s in series])


def test_series_that_were_not_detrended_are_read():
    rng = np.random.default_rng(0)
    drift = np.linspace(-1, 1, 200)[:, None] * np.linspace(1, 12, 20)
    series = [s + drift * rng.uniform(0.8, 1.2) for s in w.simulate([200] * 12, 20)]
    cohort = load_cohort(series, participants=PEOPLE)
    assert cohort.scans.n_regions == 20 and "detrended" in said(cohort)


@for_any_study("{}", "#{}", "Mean_{}", "ROI_{}", "matrix")
def test_the_label_0_is_the_background(study, form):
    labels = [0, *np.sort(study.rng.choice(9000, study.n_regions, replace=False) + 2)]
    names = [form.replace("matrix", "{}").format(label) for label in labels]
    wider = [np.c_[series.mean(axis=1) + study.rng.random(50), series] for series in study.series]
    arrays = [np.corrcoef(series.T) for series in wider] if form == "matrix" else wider
    study.each("{}.csv", csv, [pd.DataFrame(array, columns=names) for array in arrays])
    study.table()
    assert "not read as regions" in said(study.check(study.read()))


def test_a_count_from_0_to_an_atlass_size_is_asked_about():
    names = list(map(str, range(101)))
    frames = [pd.DataFrame(s, columns=names) for s in w.simulate([120] * 12, 101)]
    with pytest.raises(InputError, match="columns=2-101"):
        load_cohort(frames, participants=PEOPLE)
    cohort = load_cohort(frames, participants=PEOPLE, data_options="columns=2-101")
    np.testing.assert_allclose(cohort.series[0], frames[0].iloc[:, 1:], atol=1e-6)


def unit_diagonal(matrix):
    return matrix / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))


def fibres(rng):
    counts = np.triu(rng.poisson(np.exp(np.random.default_rng(0).normal(3, 2, (30, 30)))), 1)
    return (counts + counts.T) / counts.max()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("measure", "cause"),
    [
        (lambda r, rng: np.linalg.inv(r), "precision"),
        (lambda r, rng: unit_diagonal(np.linalg.inv(r)), "precision"),
        (lambda r, rng: fibres(rng), "fibre counts"),
        (lambda r, rng: r**2, "coherence"),
        (lambda r, rng: r * (np.abs(r) > 0.3), "thresholded"),
        (lambda r, rng: r.clip(0), "thresholded"),
    ],
)
def test_other_measures_are_refused_by_their_values(measure, cause, seed):
    rng = np.random.default_rng(seed)
    networks = [
        np.corrcoef((series + rng.normal(size=series.shape)).T)
        for series in w.simulate([200] * 12, 30, seed)
    ]
    load_cohort(networks, participants=PEOPLE)
    with pytest.raises(InputError, match=cause):
        load_cohort([measure(r, rng) for r in networks], participants=PEOPLE)


@pytest.mark.parametrize("kind", ["noise", "global signal", "all positive", "rounded", "flat"])
def test_unusual_correlations_are_read(kind):
    rng, series = np.random.default_rng(0), np.array(w.simulate([60] * 12, 100))
    if kind == "noise":
        series = rng.normal(size=series.shape)
    elif kind == "global signal":
        series -= series.mean(axis=2, keepdims=True)
    elif kind != "rounded":
        series += 20 * rng.normal(size=(12, 60, 1))
    networks = np.array([np.corrcoef(one.T) for one in series]).round(2 if kind == "rounded" else 6)
    if kind == "flat":
        networks[:, 4], networks[:, :, 4], networks[:, 4, 4] = 0, 0, 1
    np.testing.assert_allclose(
        load_cohort(networks, participants=PEOPLE).matrices(), networks, atol=1e-6
    )


@for_any_study("meas-coherence", "meas-PartialCorrelation", "meas-sift2", "desc-precision")
def test_other_measures_are_refused_by_their_names(study, form):
    name = "sub-{}_task-rest_atlas-X_%s_relmat.dense.tsv"
    study.each(name % form, np.savetxt, study.networks[::-1])
    study.each("sub-{}_task-rest_atlas-X_nodeindices.tsv", csv, [study.people] * N_SUBJECTS)
    study.table()
    with pytest.raises(InputError, match="no Pearson correlations"):
        study.read()
    study.each(name % "meas-pearson", np.savetxt, study.networks)
    study.check(study.read())


@for_any_study("partial_remission", "partial_correlations")
def test_a_folder_may_name_a_class_or_a_measure(study, form):
    if form == "partial_correlations":
        study.each("pearson/{}.npy", np.save, study.networks)
        study.each(form + "/{}.npy", np.save, study.networks[::-1])
        study.table()
    else:
        study.labels = [label.replace("patient", form) for label in study.labels]
        for subject, label, network in zip(study.ids, study.labels, study.networks, strict=True):
            np.save(w.made(study.folder / label / subject), network)
    study.check(study.read())


@for_any_study("trans_{}", "R{}")
def test_confounds_beside_unreadable_images_are_never_read(study, form):
    names = [form.format(n) for n in ("xyzxyz" if "trans" in form else range(6))]
    frames = [pd.DataFrame(series[:, :6], columns=names) for series in study.series]
    study.each("{}_regressors.csv", csv, frames)
    study.each("{}_func.nii.gz", lambda path, _: path.write_text("-"), frames)
    study.table()
    for options in ({}, {"check": False}):
        with pytest.raises(InputError, match="images that cannot be read") as refusal:
            study.read(options=options)
        assert "check=false" not in str(refusal.value)


def test_dense_cifti_series_need_parcels(tmp_path):
    (tmp_path / "sub-01_task-rest_space-fsLR_den-91k_bold.dtseries.nii").write_text("-")
    with pytest.raises(InputError, match="parcellate"):
        load_cohort(tmp_path)


@for_any_study("denoising", "spelling", "site")
def test_subjects_who_differ_in_how_they_were_recorded_are_asked_about(study, form):
    for number, (subject, frame) in enumerate(zip(study.ids, study.frames(), strict=True)):
        desc = "gsr" if form == "denoising" and number > 4 else "simple"
        if form == "spelling" and number > 4:
            frame = frame.rename(columns={study.names[2]: "Insular"})
        csv(study.folder / f"sub-{subject}_seg-X_desc-{desc}_timeseries.csv", frame)
    moved = study.people.head(int(form == "site")).assign(site="Lima")
    study.table(pd.concat([study.people.assign(site="Oslo"), moved]))
    causes = {"denoising": "different versions", "spelling": "Insular", "site": "disagree in site"}
    with pytest.raises(InputError, match=causes[form]):
        study.read()


@for_any_study("", "GretnaSFCMatrixR", "GretnaSFCMatrixZ", "copied")
def test_gretnas_folders(study, form):
    z = [w.fisher(network, 0) for network in study.networks]
    if form == "copied":
        study.each("copied/z{}.txt", np.savetxt, z)
    else:
        study.each("GretnaTimeCourse/{}.txt", np.savetxt, study.series)
        study.each("GretnaSFCMatrixR/r{}.txt", np.savetxt, study.networks - np.eye(study.n_regions))
        study.each("GretnaSFCMatrixZ/z{}.txt", np.savetxt, z)
        np.savetxt(study.folder / "GretnaSFCMatrixR" / "NodalIndex.txt", np.arange(study.n_regions))
    study.table()
    cohort = study.check(study.read(form, {"scale": "z"} if form == "copied" else {}))
    assert (cohort.series is None) == bool(form)


@pytest.mark.parametrize("settings", [{}, {"target_column": "score"}])
def test_a_space_that_goes_with_the_outcome_is_refused(settings, tmp_path):
    ill, ids = np.arange(20) % 2, [f"sub-{row:02}" for row in range(20)]
    for subject, space, series in zip(ids, ill, People().strangers(20), strict=True):
        path = tmp_path / f"{subject}_space-{'ab'[space]}_seg-X_timeseries.tsv"
        pd.DataFrame(series).add_prefix("region").to_csv(path, sep="\t", index=False)
    table = {"participant_id": ids, "group": np.where(ill, "patient", "control")}
    table["score"] = 10 * ill + np.arange(20) / 4
    pd.DataFrame(table).to_csv(tmp_path / "participants.csv", index=False)
    with pytest.raises(InputError, match="the version goes with"):
        load_cohort(tmp_path, **settings)
    assert len(load_cohort(tmp_path, labelled=False)) == 20
