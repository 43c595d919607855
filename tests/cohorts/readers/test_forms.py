import numpy as np
import pandas as pd
import pytest

from edgequad_lib.cohorts.readers.discovery import atlas_name
from edgequad_lib.cohorts.readers.folder import read_folder
from edgequad_lib.connectomes.atlases import region_table
from edgequad_lib.errors import InputError
from tests.cohorts.readers import writers as w
from tests.cohorts.readers.writers import FORMS, IDS, LABELS, NAMES, NETWORKS, SERIES


def notes(cohort):
    return " ".join(cohort.notes)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_networks(form, tmp_path):
    path, options = FORMS[form](tmp_path)
    cohort = read_folder(path, options=options)
    if form.startswith("xu"):
        cohort = cohort.select(f"{label}{int(n):03}" for label, n in zip(LABELS, IDS, strict=True))
    elif form != "bnt":
        assert list(cohort.subjects.index) == IDS
    assert list(cohort.subjects["label"]) == LABELS
    assert not cohort.excluded
    np.testing.assert_allclose(cohort.matrices(), NETWORKS, atol=1e-5)
    assert all(array.dtype == np.float32 for array in cohort.scans.arrays)


@pytest.mark.parametrize(
    "form", [form for form in FORMS if "conn" not in form and form != "fslnets"]
)
def test_new_subjects_need_no_table(form, tmp_path):
    path, options = FORMS[form](tmp_path)
    (tmp_path / "participants.tsv").unlink(missing_ok=True)
    if form == "stack, subjects last":
        options = {"subject_axis": 2}
    cohort = read_folder(path, options=options, labelled=False)
    carried = form.startswith("xu") or form in ("bnt", "stack with labels")
    assert sorted(cohort.subjects["label"].dropna()) == sorted(LABELS) * carried
    assert set(cohort.subjects["site"]) <= {"unknown", "UM", "NYU"}
    found = cohort.matrices()[:, 0, 1]
    np.testing.assert_allclose(np.sort(found), np.sort(NETWORKS[:, 0, 1]), atol=1e-5)


@pytest.mark.parametrize("form", ["xcpd", "conn", "cifti", "r", "csv, named rows"])
def test_regions_keep_their_names(form, tmp_path):
    path, options = FORMS[form](tmp_path)
    assert read_folder(path, options=options).regions == tuple(NAMES)


def test_a_folder_with_one_stack_is_that_stack(tmp_path):
    FORMS["stack of matrices"](tmp_path)
    cohort = read_folder(tmp_path, options=w.IN_ORDER)
    assert cohort.atlas == "custom9" and "follow the table's rows" in notes(cohort)
    np.testing.assert_allclose(cohort.matrices(), NETWORKS, atol=1e-6)


def test_a_pickle_is_never_loaded_unasked(tmp_path):
    class Trace:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.save(tmp_path / "abide.npy", {"corr": Trace()})
    np.savez(tmp_path / "abide.npz", corr=np.array([Trace()]))
    for name in ("abide.npy", "abide.npz"):
        with pytest.raises(InputError, match="allow_pickle=true"):
            read_folder(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


def test_conn_needs_a_mapping_and_lists_unprocessed_subjects(tmp_path):
    matrices = NETWORKS.copy()
    matrices[2] = np.nan
    variables = w.conn_variables(matrices)
    variables["Z"][:, :, 2] = np.nan
    w.save_v73(tmp_path / "resultsROI_Condition001.mat", variables)
    w.table(tmp_path)
    with pytest.raises(InputError, match=r"no participant ids.*position.*order=table"):
        read_folder(tmp_path)
    assert read_folder(tmp_path, options={"order": "table"}).excluded == {
        "10": "not processed by CONN"
    }


def test_a_stack_without_ids_must_have_as_many_scans_as_rows(tmp_path):
    np.save(tmp_path / "all.npy", NETWORKS[:5])
    w.table(tmp_path)
    with pytest.raises(InputError, match=r"5 scans without ids.*6 rows"):
        read_folder(tmp_path)


def test_xcpd_motion_is_read(tmp_path):
    cohort = read_folder(FORMS["xcpd"](tmp_path)[0])
    np.testing.assert_allclose(cohort.subjects["motion"], 0.2)
    assert cohort.atlas == "gordon"


def test_runs_are_joined_and_a_concatenated_copy_is_ignored(tmp_path):
    save = w.frame(sep="\t", index=False)
    for subject, series in zip(IDS, SERIES, strict=True):
        for run, part in (("_run-1", series[:25]), ("_run-2", 100 + 9 * series[25:]), ("", series)):
            save(tmp_path / f"sub-{subject}_task-rest{run}_seg-X_stat-mean_timeseries.tsv", part)
        save(tmp_path / f"sub-{subject}_task-nback_seg-X_stat-mean_timeseries.tsv", series[::2])
    w.table(tmp_path)
    weighted = (25 * np.corrcoef(SERIES[0][:25].T) + 15 * np.corrcoef(SERIES[0][25:].T)) / 40
    np.testing.assert_allclose(read_folder(tmp_path).matrices()[0], weighted, atol=1e-5)
    assert len(read_folder(tmp_path, options={"runs": "first"}).series[0]) == 25
    assert len(read_folder(tmp_path, options={"task": "nback"}).series[0]) == 20


def test_sessions_of_matrices_are_averaged_as_z(tmp_path):
    w.each("sub-{}_ses-1.npy", np.save, NETWORKS)(tmp_path)
    w.each("sub-{}_ses-2.npy", np.save, NETWORKS[::-1])(tmp_path)
    expected = np.tanh((w.fisher(NETWORKS[0], 0) + w.fisher(NETWORKS[-1], 0)) / 2) + np.eye(9)
    np.testing.assert_allclose(read_folder(tmp_path).matrices()[0], expected, atol=1e-5)
    second = read_folder(tmp_path, options={"session": "02"})
    np.testing.assert_allclose(second.matrices(), NETWORKS[::-1], atol=1e-6)


def test_two_pipelines_are_asked_about(tmp_path):
    w.each("filt_global/x_{}_rois_tt.1D", w.text("\t"), SERIES[::-1])(tmp_path)
    w.each("filt_noglobal/x_{}_rois_tt.1D", w.text("\t"))(tmp_path)
    with pytest.raises(InputError, match=r"filt_global.*filt_noglobal.*option files"):
        read_folder(tmp_path)
    cohort = read_folder(tmp_path, options={"files": "noglobal"})
    np.testing.assert_allclose(cohort.matrices(), NETWORKS, atol=1e-5)


def test_the_atlas_is_found_chosen_or_asked_for(tmp_path):
    w.each("{}_schaefer100.npy", np.save, w.simulate([20] * 6, 100))(tmp_path)
    assert read_folder(tmp_path).regions == tuple(region_table("schaefer100")["name"])
    w.each("{}_ward9.npy", np.save)(tmp_path)
    with pytest.raises(InputError, match="several atlases: schaefer100, ward9"):
        read_folder(tmp_path)
    assert read_folder(tmp_path, atlas="ward9", parcels="group").parcels == "given"
    with pytest.raises(
        InputError, match=r"no files on the atlas cc200. It has: schaefer100, ward9"
    ):
        read_folder(tmp_path, atlas="cc200")
    w.each("{}_AAL116.npy", np.save, w.simulate([20] * 6, 116))(tmp_path)
    assert read_folder(tmp_path).atlas == "aal116"


def test_a_stated_atlas_must_fit_and_ward_clusters_the_columns(tmp_path):
    FORMS["npy"](tmp_path)
    with pytest.raises(InputError, match="aal116 has 116 regions, but the files have 9"):
        read_folder(tmp_path, atlas="aal116")
    assert read_folder(tmp_path, atlas="ward4").parcels == "group"
    assert read_folder(tmp_path, atlas="kmeans4", parcels="subject").series[0].shape == (40, 4)
    assert read_folder(tmp_path, atlas="ward9").parcels == "given"


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("Schaefer2018100Parcels7Networks", "schaefer100"),
        ("Schaefer20187Networks100Parcels", "schaefer100"),
        ("Schaefer20187Networks1000Parcels", "schaefer1000"),
        ("Schaefer117", "schaefer100x17"),
        ("AAL116", "aal116"),
        ("ho", "ho111"),
        ("4S156Parcels", "4s156parcels"),
    ],
)
def test_tools_names_for_atlases(written, name):
    assert atlas_name(written) == name


def test_columns_are_aligned_by_label_and_absent_regions_are_flat(tmp_path):
    labels, series = region_table("aal116")["label"], w.simulate([30] * 6, 116)
    for number, (subject, values) in enumerate(zip(IDS, series, strict=True)):
        frame = pd.DataFrame(values, columns=labels)
        frame = [frame.iloc[:, ::-1], frame.drop(columns=2101), frame.assign(), frame][
            min(number, 3)
        ]
        frame.to_csv(tmp_path / f"{subject}.csv", index=False)
    w.table(tmp_path)
    cohort = read_folder(tmp_path)
    series[1][:, 2] = 0
    assert cohort.atlas == "aal116" and cohort.regions[0] == "Precentral_L"
    np.testing.assert_allclose(cohort.series, series, atol=1e-6)


def test_missing_regions_are_flat_and_missing_volumes_are_dropped(tmp_path):
    series = np.array(SERIES)
    series[0, :, 8], series[1, 4] = np.nan, np.nan
    w.each("{}.tsv", w.frame(sep="\t", index=False, na_rep="n/a"), series)(tmp_path / "series")
    cohort = read_folder(tmp_path / "series")
    assert np.argwhere(cohort.scans.flat()).tolist() == [[0, 8]]
    np.testing.assert_allclose(cohort.series[1], np.delete(SERIES[1], 4, axis=0), atol=1e-6)
    matrices = NETWORKS.copy()
    matrices[3, 2], matrices[3, :, 2] = np.nan, np.nan
    w.each("{}.csv", w.frame(rows=NAMES), matrices)(tmp_path / "matrices")
    assert np.argwhere(read_folder(tmp_path / "matrices").scans.flat()).tolist() == [[3, 2]]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(30, 50), (50, 30)])
def test_orientation_follows_the_axis_on_which_subjects_agree(shape, transposed, tmp_path):
    series = np.array(w.simulate([shape[0]] * 6, shape[1])) + 100 * np.arange(shape[1])
    w.each("{}.npy", np.save, series.transpose(0, 2, 1) if transposed else series)(tmp_path)
    np.testing.assert_allclose(read_folder(tmp_path).series, series, rtol=1e-6, atol=1e-6)


def test_an_ambiguous_orientation_names_its_option(tmp_path):
    noise = np.random.default_rng(0).normal(size=(6, 12, 30))
    w.each("{}.npy", np.save, noise)(tmp_path)
    with pytest.raises(InputError, match="orientation=time-by-region"):
        read_folder(tmp_path)
    assert read_folder(tmp_path, options={"orientation": "region-by-time"}).scans.n_regions == 12


def test_an_ambiguous_scale_names_its_option(tmp_path):
    weak = 0.5 * (NETWORKS - np.eye(9))
    w.each("{}.npy", np.save, weak)(tmp_path)
    with pytest.raises(InputError, match="scale=r, scale=z"):
        read_folder(tmp_path)
    cohort = read_folder(tmp_path, options={"scale": "z"})
    np.testing.assert_allclose(cohort.matrices(), np.tanh(weak) + np.eye(9), atol=1e-6)
    assert "diagonal was zero" in notes(cohort)


def test_square_series_name_the_option_that_settles_them(tmp_path):
    w.each("{}.npy", np.save, w.simulate([20] * 6, 20))(tmp_path)
    with pytest.raises(InputError, match=r"asymmetric.*kind=series"):
        read_folder(tmp_path)
    assert read_folder(tmp_path, options={"kind": "series"}).series is not None


def test_a_misspelt_or_needless_option_is_refused(tmp_path):
    FORMS["npy"](tmp_path)
    with pytest.raises(InputError, match="Did you mean 'orientation'"):
        read_folder(tmp_path, options={"orientaton": "auto"})
    with pytest.raises(InputError, match="low_pass applies to fMRIPrep images"):
        read_folder(tmp_path, options={"low_pass": 0.1})


def test_the_cache_follows_the_file_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEQUAD_CACHE", str(tmp_path / "cache"))
    series = w.simulate([200] * 6, 20)
    w.each("{}.txt", w.text(" "), series)(tmp_path / "data")
    read_folder(tmp_path / "data")
    entries = sorted((tmp_path / "cache").rglob("*.npz"))
    assert len(entries) == 6
    with monkeypatch.context() as patch:
        patch.setattr("edgequad_lib.cohorts.readers.grids.read_columns", None)
        np.testing.assert_allclose(read_folder(tmp_path / "data").series, series, atol=1e-6)
    for entry in entries[:4]:
        entry.write_bytes(entry.read_bytes()[:500])
    series[0] = series[0][::-1]
    w.text(" ")(tmp_path / "data" / "3.txt", series[0])
    np.testing.assert_allclose(read_folder(tmp_path / "data").series, series, atol=1e-6)
