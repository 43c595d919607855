import numpy as np
import pandas as pd
import pytest

from edgequad_lib import InputError, load_cohort


def test_labels_and_institutions_are_decoded(abide_folder):
    cohort = load_cohort("abide")
    assert cohort.subjects["label"].value_counts().to_dict() == {"control": 468, "autism": 403}
    assert cohort.subjects["site"].nunique() == 17
    assert cohort.classes == ("control", "autism")
    file = abide_folder / "cpac" / "filt_noglobal" / "Pitt_0050003_rois_aal.1D"
    np.testing.assert_allclose(cohort.select(["50003"]).series[0], np.loadtxt(file), rtol=1e-6)


@pytest.fixture
def tiny_abide(tmp_path, monkeypatch):
    """Simulated files where nilearn looks for ABIDE, with no way to download more."""
    folder = tmp_path / "ABIDE_pcp" / "cpac" / "filt_noglobal"
    folder.mkdir(parents=True)
    raters = [
        "qc_rater_1",
        "qc_anat_rater_2",
        "qc_func_rater_2",
        "qc_anat_rater_3",
        "qc_func_rater_3",
    ]
    table = pd.DataFrame({"SUB_ID": [1, 2], "FILE_ID": ["a", "b"], "SITE_ID": ["UM_1", "UM_2"]})
    table = table.assign(DX_GROUP=[1, 2], AGE_AT_SCAN=9, SEX=1, func_mean_fd=0.1)
    table.assign(**dict.fromkeys(raters, "OK")).to_csv(
        tmp_path / "ABIDE_pcp" / "Phenotypic_V1_0b_preprocessed1.csv"
    )
    for name in "ab":
        series = np.random.default_rng(ord(name)).normal(size=(9, 200))
        np.savetxt(folder / f"{name}_rois_cc200.1D", series)

    def offline(*args, **kwargs):
        raise ConnectionError("offline")

    monkeypatch.setenv("NILEARN_DATA", str(tmp_path))
    monkeypatch.setattr("requests.Session.send", offline)
    return folder


def test_parsed_data_is_cached_until_a_file_changes(tiny_abide, monkeypatch):
    first = load_cohort("abide", atlas="ward5", parcels="subject")
    assert list(first.subjects["site"]) == ["UM", "UM"]
    assert list(first.subjects["label"]) == ["autism", "control"]
    assert "clusters the CC200 parcels" in " ".join(first.notes)
    with monkeypatch.context() as patch:
        patch.delattr("nilearn.datasets.fetch_abide_pcp")
        assert load_cohort("abide", atlas="ward5", parcels="subject").digest() == first.digest()
    file = tiny_abide / "b_rois_cc200.1D"
    file.write_text(file.read_text()[:-3000])
    with pytest.raises(InputError, match=r"damaged: b_rois_cc200\.1D"):
        load_cohort("abide", atlas="cc200")


def test_offline_the_message_names_the_folder_and_the_remedy(tiny_abide):
    with pytest.raises(InputError, match=r"not complete in .*ABIDE_pcp.*NILEARN_DATA"):
        load_cohort("abide")


def test_the_whole_table_is_kept_and_everyone_else_is_accounted_for(abide_folder):
    cohort = load_cohort("abide", target_column="FIQ")
    assert len(cohort) == 811 and cohort.targets.min() > 40
    assert pd.Series(cohort.excluded).value_counts().to_dict() == {
        "not passing PCP's visual quality check": 164,
        "no preprocessed scan at PCP": 77,
        "no value of FIQ": 60,
    }


def test_the_cache_holds_only_our_arrays(tiny_abide, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEQUAD_CACHE", str(tmp_path / "cache"))
    load_cohort("abide", atlas="cc200")
    (entry,) = (tmp_path / "cache").rglob("*.npz")
    assert "allow_pickle" not in np.load(entry)


def test_pcps_choices_are_data_options(tiny_abide):
    other = tiny_abide.parents[1] / "ccs" / "nofilt_global"
    other.mkdir(parents=True)
    for file in tiny_abide.iterdir():
        np.savetxt(other / file.name, np.loadtxt(file)[:7])
    path = tiny_abide.parents[1] / "Phenotypic_V1_0b_preprocessed1.csv"
    pd.read_csv(path).assign(qc_rater_1=["OK", "fail"]).to_csv(path, index=False)
    options = "pipeline=ccs,band_pass=false,global_signal=true,quality_checked=false"
    cohort = load_cohort("abide", atlas="cc200", data_options=options)
    assert [len(series) for series in cohort.series] == [7, 7]
    assert "CCS pipeline, unfiltered, with global" in cohort.notes[0]
    assert len(load_cohort("abide", atlas="cc200", labelled=False)) == 1
