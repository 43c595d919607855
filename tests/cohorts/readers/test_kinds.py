"""Each kind of misreading: one seeded cohort, written in many forms, against NumPy."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from nilearn.connectome import ConnectivityMeasure, sym_matrix_to_vec
from scipy.io import savemat

from edgequad_lib import load_cohort
from edgequad_lib.errors import InputError
from tests.cohorts.readers import writers as w

seeded = settings(max_examples=3, derandomize=True, deadline=None, phases=[Phase.generate])
N_SUBJECTS = 8


class Study:
    """A simulated cohort whose size, ids and region names depend on the seed."""

    def __init__(self, seed, folder):
        self.rng, self.folder = np.random.default_rng(seed), folder
        self.n_regions = size = int(self.rng.integers(8, 15))
        mixing = self.rng.normal(size=(3, size))
        self.series = [
            self.rng.normal(size=(50, 3)) @ mixing + self.rng.normal(size=(50, size))
            for _ in range(N_SUBJECTS)
        ]
        self.networks = np.array([np.corrcoef(series.T) for series in self.series])
        self.ids = [f"s{n}" for n in np.sort(self.rng.choice(900, N_SUBJECTS, replace=False)) + 100]
        self.labels = list(self.rng.permutation(["control", "patient"] * (N_SUBJECTS // 2)))
        self.names = [
            "".join(self.rng.choice(list("bdfhjk"), 6)) + f"_{'LR'[n % 2]}" for n in range(size)
        ]
        self.people = pd.DataFrame({"subject": self.ids, "group": self.labels})

    def table(self, frame=None):
        (self.people if frame is None else frame).to_csv(
            self.folder / "participants.csv", index=False
        )

    def each(self, pattern, save, items):
        for subject, item in zip(self.ids, items, strict=True):
            save(w.made(self.folder / pattern.format(subject)), item)

    def frames(self):
        return [pd.DataFrame(series, columns=self.names) for series in self.series]

    def read(self, name="", options=None, **keywords):
        return load_cohort(self.folder / name, data_options=options, **keywords)

    def check(self, cohort, networks=None):
        assert list(cohort.subjects["label"]) == self.labels and not cohort.excluded
        expected = self.networks if networks is None else networks
        np.testing.assert_allclose(cohort.matrices(), expected, atol=1e-5)
        return cohort


def for_any_study(*forms):
    """Run a test on several seeded studies for each form."""

    def decorate(test):
        @pytest.mark.parametrize("form", forms)
        @seeded
        @given(seed=st.integers(0, 10**6))
        def run(form, seed):
            with TemporaryDirectory() as folder:
                test(Study(seed, Path(folder)), form)

        return run

    return decorate


def csv(path, frame):
    frame.to_csv(path, index=False)


def said(cohort):
    return " ".join((*cohort.unused, *cohort.warnings))


@for_any_study("upper", "lower", "with diagonal", "both ways", "whole")
def test_edge_lists(study, form):
    rng, size = study.rng, study.n_regions
    keep = {"upper": np.less, "lower": np.greater, "with diagonal": np.less_equal}
    keep |= {"both ways": np.not_equal, "whole": lambda i, j: i + j >= 0}
    i, j = np.nonzero(keep[form](*np.indices((size, size))))
    style = rng.choice(["from 0", "from 1", "names", "npy"])
    nodes = np.array(study.names) if style == "names" else np.arange(size) + (style == "from 1")
    order = np.arange(len(i)) if style == "names" else rng.permutation(len(i))
    lists = [
        pd.DataFrame({"a": nodes[i], "b": nodes[j], "r": m[i, j]}).iloc[order]
        for m in study.networks
    ]
    header, separator = bool(rng.integers(2)), str(rng.choice([",", "\t", " ", ";"]))
    if style == "npy":
        study.each("{}.npy", np.save, lists)
    else:
        lists = [edges.assign(p=rng.random(len(i))) for edges in lists] if header else lists
        study.each(
            "{}.txt", lambda p, e: e.to_csv(p, sep=separator, header=header, index=False), lists
        )
    study.table()
    cohort = study.check(study.read(options={"scale": "r"}))
    assert style != "names" or cohort.regions == tuple(study.names)


@for_any_study("series for each", "series of all", "edges of all")
def test_long_tables(study, form):
    if form == "edges of all":
        i, j = np.triu_indices(study.n_regions, 1)
        parts = [pd.DataFrame({"from": i, "to": j, "r": m[i, j]}) for m in study.networks]
    else:
        wide = [frame.assign(time=0.8 * frame.index) for frame in study.frames()]
        parts = [frame.melt("time", var_name="parcel", value_name="bold") for frame in wide]
        columns = list(study.rng.permutation(parts[0].columns))
        parts = [part[columns] for part in parts]
    if form == "series for each":
        study.each("{}.csv", csv, parts)
        study.table()
    else:  # the labels are in the same table
        about = zip(parts, study.ids, study.labels, strict=True)
        csv(
            study.folder / "all.csv",
            pd.concat(p.assign(subject=s, dx=label) for p, s, label in about),
        )
    study.check(study.read("" if form == "series for each" else "all.csv"))


@for_any_study("a value is missing", "no time", "thresholded")
def test_an_incomplete_long_table_is_refused_with_its_cause(study, form):
    parts = [frame.assign(time=frame.index).melt("time") for frame in study.frames()]
    if form == "thresholded":
        cells = [np.nonzero(np.abs(network) > 0.3) for network in study.networks]
        parts = [pd.DataFrame({"i": i, "j": j, "r": study.rng.random(len(i))}) for i, j in cells]
    else:
        parts = [p.drop(columns="time") if form == "no time" else p.drop(index=4) for p in parts]
    study.each("{}.csv", csv, parts)
    study.table()
    cause = "volume 5, region 1" if form == "a value is missing" else "edge list"
    with pytest.raises(InputError, match=cause):
        study.read()


@for_any_study("Background", "age", "run", "mean_CSF", "trans_x", "pitch", "mot3", "remark")
def test_a_column_that_is_named_like_no_region_is_left_out_and_listed(study, form):
    frames, place = study.frames(), int(study.rng.integers(study.n_regions + 1))
    for number, frame in enumerate(frames):
        values = {"age": 20.5 + number, "run": frame.index // 25 + 1, "remark": "fine"}
        frame.insert(place, form, values.get(form, study.rng.normal(size=50)))
    study.each("{}.csv", csv, frames)
    study.table()
    assert form in said(study.check(study.read()))


@for_any_study("constant", "steps", "restarting clock", "seconds")
def test_an_unnamed_column_that_is_no_signal_is_refused(study, form):
    columns = {"steps": np.arange(50) // 25, "restarting clock": np.arange(50) % 25}
    columns["seconds"] = 0.72 * np.arange(50)
    arrays = [
        np.c_[s, columns.get(form, np.full(50, 20.5 + n))] for n, s in enumerate(study.series)
    ]
    study.each("{}.txt", np.savetxt, arrays)
    study.table()
    with pytest.raises(
        InputError, match=rf"column {study.n_regions + 1} .*as in 1-{study.n_regions}"
    ):
        study.read()
    study.check(study.read(options={"columns": f"1-{study.n_regions}"}))
    assert "is constant, rises evenly" in said(study.read(options={"check": False}))


@for_any_study("rp_{}.txt", "{}_confounds.txt", "nuisance/{}.txt", "{}_head.txt")
def test_motion_files_are_never_the_cohort(study, form):
    study.each(form, np.savetxt, study.rng.normal(size=(N_SUBJECTS, 150, 6)).cumsum(axis=1))
    study.table()
    with pytest.raises(InputError, match=r"drift like head motion|look like confounds"):
        study.read()
    study.each("{}_connectivity.npy", np.save, study.networks)
    assert form.format(study.ids[0]) in said(study.check(study.read()))


@for_any_study("named regions", "bare numbers")
def test_real_series_may_be_called_confounds(study, form):
    header = form == "named regions"
    study.each(
        "{}_confounds.csv", lambda p, f: f.to_csv(p, index=False, header=header), study.frames()
    )
    study.table()
    if header:
        assert not study.check(study.read()).warnings
        return
    with pytest.raises(InputError, match="look like confounds"):
        study.read()
    assert study.check(study.read(options={"check": False})).warnings


@for_any_study("1 - r", "sine", "Euclidean", "statistics", "tangent", "centred", "copies")
def test_matrices_that_are_no_correlations_are_refused(study, form):
    r, hollow = study.networks, 1 - np.eye(study.n_regions)
    matrices, cause = {
        "1 - r": lambda: (1 - r, "distances"),
        "sine": lambda: (np.sqrt(1 - r.clip(-1, 1) ** 2) * hollow, "distances"),
        "Euclidean": lambda: (np.sqrt(100 * (1 - r).clip(0)) * hollow, "distances"),
        "statistics": lambda: (np.arctanh(r * hollow) * np.sqrt(47), "z statistics"),
        "tangent": lambda: (
            ConnectivityMeasure(kind="tangent").fit_transform(study.series),
            "tangent",
        ),
        "centred": lambda: ((r - r.mean(axis=0)) * hollow, "tangent"),
        "copies": lambda: ([r[0]] * N_SUBJECTS, "same value in every subject"),
    }[form]()
    study.each("{}.npy", np.save, matrices)
    study.table()
    with pytest.raises(InputError, match=cause):
        study.read(options={"scale": "r"} if form in ("sine", "centred") else {})


@for_any_study("upper", "lower", "nilearn", "upper with diagonal", "whole", "named")
def test_vectors_of_edges(study, form):
    size, r = study.n_regions, study.networks
    cells = {"lower": np.tril_indices(size, -1), "upper with diagonal": np.triu_indices(size)}
    i, j = cells.get(form, np.triu_indices(size, 1))
    vectors = {"nilearn": sym_matrix_to_vec(r), "whole": r.reshape(N_SUBJECTS, -1)}.get(
        form, r[:, i, j]
    )
    if form == "named":  # in any order, beside the label and a covariate
        order = study.rng.permutation(len(i))
        join = study.rng.choice(["-", "_"])  # Python takes 1_2 for a number
        names = [f"{a + 1}{join}{b + 1}" for a, b in zip(i, j, strict=True)]
        about = study.people.assign(iq=100 + study.people.index, score=study.rng.random(N_SUBJECTS))
        csv(study.folder / "x.csv", about.join(pd.DataFrame(vectors, columns=names).iloc[:, order]))
        cohort = study.check(study.read("x.csv", options={"scale": "r"}))
        assert list(cohort.subjects["iq"]) == list(range(100, 108))
        return
    np.save(study.folder / "x.npy", vectors.T if form == "nilearn" and size % 2 else vectors)
    study.table()
    for triangle in ("upper", "lower"):  # one of them is the wrong one
        options = {"scale": "r", "triangle": triangle, "order": "table"}
        cohort = study.check(study.read("x.npy", options=options))
        right = form == "whole" or triangle == ("upper" if "upper" in form else "lower")
        assert bool(cohort.warnings) != right


@for_any_study("npz", "mat", "struct array", "file names", "a list beside it")
def test_a_stacks_ids_are_found_by_their_values(study, form):
    order = np.roll(study.rng.permutation(N_SUBJECTS), 1)
    ids, stack = np.array(study.ids)[order], study.networks[order]
    name = "v_" + "".join(study.rng.choice(list("abc"), 4))
    if form == "struct array":
        records = np.array(list(zip(ids, stack, strict=True)), [(name, object), ("fc", object)])
        savemat(study.folder / "x.mat", {"people": records})
    elif form == "mat":
        savemat(study.folder / "x.mat", {"fc": stack, name: ids.astype(object)})
    else:
        written = [f"site_{subject}_rois.1D" for subject in ids] if form == "file names" else ids
        vectors = {} if form == "a list beside it" else {name: written}
        np.savez(study.folder / "x.npz", fc=stack, count=np.arange(N_SUBJECTS), **vectors)
        if not vectors:
            (study.folder / "order.txt").write_text("\n".join(ids))
    study.table()
    study.check(study.read("x.mat" if form in ("mat", "struct array") else "x.npz"))


@for_any_study("numbers from 1", "beside a counter", "in another column", "twice each")
def test_ids_are_told_from_counters(study, form):
    order = np.roll(study.rng.permutation(N_SUBJECTS), 1)
    order = np.r_[order, order] if form == "twice each" else order
    people, vectors = study.people, {"who": np.array(study.ids)[order]}
    if form == "numbers from 1":
        people = people.assign(subject=[f"sub-{n + 1:02}" for n in range(N_SUBJECTS)])
        vectors = {"count": np.arange(N_SUBJECTS) + 1, "who": order + 1}
    elif form == "beside a counter":
        vectors["id"] = np.arange(N_SUBJECTS)
    elif form == "in another column":
        people = people.assign(code=study.ids, subject=list("ABCDEFGH"))
    np.savez(study.folder / "x.npz", fc=study.networks[order], **vectors)
    study.table(people)
    cohort = study.read("x.npz")
    study.check(cohort.select(people["subject"]))


def test_a_vector_that_only_resembles_the_ids_is_not_taken_for_them(tmp_path):
    study = Study(0, tmp_path)
    study.table(study.people.assign(subject=range(20, 28)))
    years, codes = [27, 22, 22, 25, 20, 21, 27, 23], [f"x{n}y" for n in range(N_SUBJECTS)]
    np.savez(tmp_path / "x.npz", fc=study.networks, years=years, codes=codes)
    with pytest.raises(InputError, match="'codes' may be ids"):
        study.read("x.npz")
    study.check(study.read("x.npz", options={"order": "table"}))


@for_any_study("csv", "mat", "npz", "edge list")
def test_regions_in_another_order_are_matched_by_name(study, form):
    for number, (subject, series) in enumerate(zip(study.ids, study.series, strict=True)):
        order = study.rng.permutation(study.n_regions) if number > 4 else slice(None)
        names, series, path = np.array(study.names)[order], series[:, order], study.folder / subject
        if form == "csv":
            csv(f"{path}.csv", pd.DataFrame(series, columns=names))
        elif form == "mat":
            savemat(f"{path}.mat", {"ts": series, "roi_names": names.astype(object)})
        elif form == "npz":
            np.savez(path, corr=np.corrcoef(series.T), labels=names)
        else:
            i, j = np.triu_indices(study.n_regions, 1)
            edges = {"from": names[i], "to": names[j], "r": np.corrcoef(series.T)[i, j]}
            csv(f"{path}.csv", pd.DataFrame(edges))
    study.table()
    assert study.check(study.read()).regions == tuple(study.names)


@for_any_study("dr_stage1_subject{:05}.txt", "subject{}.txt")
def test_a_counter_from_zero_is_never_an_id(study, form):
    for number, series in enumerate(study.series):
        np.savetxt(study.folder / form.format(number), series)
    people = study.people.assign(subject=[f"subject{n + 1:02}" for n in range(N_SUBJECTS)])
    study.table(people)
    with pytest.raises(InputError, match="only a counter"):
        study.read()
    study.check(study.read(options={"order": "table"}))
    study.table(people.assign(position=people.index + 1).sample(frac=1, random_state=study.rng))
    study.check(study.read())


@for_any_study("words", "numbers from 1", "another spelling")
def test_regions_are_matched_by_name_over_the_union(study, form):
    frames, expected, last = study.frames(), study.networks.copy(), study.n_regions - 1
    for number, frame in enumerate(frames):
        if form == "numbers from 1":  # without the last, a file's names happen to count upwards
            frame.columns = range(1, study.n_regions + 1)
        elif form == "another spelling" and number == 7:
            frame.columns = [name.upper().replace("_", ".") for name in frame]
        if number < 7:
            absent = last if number % 3 else int(study.rng.integers(last))
            frames[number] = frame.drop(columns=frame.columns[absent])
            expected[number, absent], expected[number, :, absent] = 0, 0
            expected[number, absent, absent] = 1
    study.each("{}.csv", csv, frames)
    study.table()
    study.check(study.read(), expected)


@for_any_study("one run lacks it", "each run lacks one")
def test_a_region_missing_in_one_run_does_not_shrink_its_edges(study, form):
    a, b = study.rng.choice(study.n_regions, 2, replace=False)
    first, second, expected = np.array(study.series), np.array(study.series), study.networks.copy()
    second[0, :, a] = np.nan
    if form == "each run lacks one":
        first[0, :, b] = np.nan
        expected[0, [a, b]], expected[0, :, [a, b]] = 0, 0
        np.fill_diagonal(expected[0], 1)
    study.each("{}_run-1.npy", np.save, first)
    study.each("{}_run-2.npy", np.save, second)
    study.table()
    assert study.ids[0] in study.check(study.read(), expected).warnings[0]


@for_any_study("sessions", "visits", "image ids", "a pattern")
def test_a_persons_scans_are_joined(study, form):
    rows, joined = [], []
    for number, (subject, label) in enumerate(zip(study.ids, study.labels, strict=True)):
        halves = np.split(study.series[number], 2)
        joined.append(np.mean([np.corrcoef(half.T) for half in halves], axis=0))
        for visit, half in enumerate(halves, 1):
            image = f"I{study.rng.integers(10**6)}"
            names = {"sessions": f"{subject}_ses-{visit}", "image ids": image}
            names["visits"] = f"{subject}_visit{visit}"
            np.save(study.folder / names.get(form, f"{subject}_REST_{'LR' * visit}"), half)
            rows.append({"scan": image, "subject": subject, "session": visit, "group": label})
    table = pd.DataFrame(rows).sample(frac=1, random_state=study.rng)
    options = {"id_pattern": r"(s\d+)_REST"} if form == "a pattern" else {}
    study.table(table)
    assert list(study.check(study.read(options=options), joined).subjects.index) == study.ids
    table.loc[1, "group"] = "other"
    study.table(table)
    with pytest.raises(InputError, match=f"disagree in label: {study.ids[0]}"):
        study.read(options=options)
    if form != "a pattern":
        study.check(
            study.read(options={"session": "1"}), [np.corrcoef(s[:25].T) for s in study.series]
        )


@for_any_study("Family_ID", "rel_family_id", "twin pair id", "ids with _ses-{}", "ids with _v{}")
def test_rows_that_belong_together_are_grouped_unasked(study, form):
    column = form
    if form.startswith("ids"):
        ending, column = form.split()[-1], "person"
        study.ids = [study.ids[n // 2] + ending.format(n % 2 + 1) for n in range(N_SUBJECTS)]
    study.each("{}.npy", np.save, study.series)
    people = study.people.assign(subject=study.ids, **{column: np.arange(N_SUBJECTS) // 2 + 7})
    study.table(people.drop(columns="person", errors="ignore"))
    groups = pd.factorize(np.asarray(study.check(study.read()).groups))[0]
    assert list(groups) == list(np.arange(N_SUBJECTS) // 2)


@for_any_study("C-PAC", "HALFpipe", "DPABI")
def test_a_tools_folder_as_it_is_left(study, form):
    run = "sub-{0}/func/sub-{0}_task-rest_"
    names = {  # of the series, and of their matrices
        "C-PAC": ("desc-Mean_timeseries.1D", "desc-PearsonNilearn_correlations.tsv"),
        "HALFpipe": ("timeseries.tsv", "desc-correlation_matrix.tsv"),
    }
    nuisance = study.rng.normal(size=(N_SUBJECTS, 50, 6))
    if form == "DPABI":
        for folder, series in (
            ("Results/ROISignals_ARW", study.series),
            ("FunImgARCovs", nuisance),
        ):
            study.each(folder + "/ROISignals_{}.txt", np.savetxt, series)
            matrices = [np.corrcoef(one.T) for one in series]
            study.each(folder + "/ROICorrelation_{}.txt", np.savetxt, matrices)
    else:
        for atlas, step in (("Mine", 1), ("Other", -1)):
            study.each(f"{run}atlas-{atlas}_{names[form][0]}", np.savetxt, study.series[::step])
            study.each(f"{run}atlas-{atlas}_{names[form][1]}", np.savetxt, study.networks[::step])
        study.each(run + "regressors.1D", np.savetxt, nuisance)
        study.each(run + "space-MNI_desc-preproc_bold.nii.gz", Path.write_text, ["-"] * N_SUBJECTS)
    study.table()
    for kind in ("auto", "matrix"):
        cohort = study.read(atlas=None if form == "DPABI" else "Mine", options={"kind": kind})
        assert (study.check(cohort).series is None) == (kind == "matrix")


@for_any_study("bare", "with labels")
def test_afnis_netts(study, form):
    labels = [2 * np.arange(study.n_regions) + 3] * (form == "with labels")
    rows = [np.column_stack([*labels, series.T]) for series in study.series]
    study.each("{}_000.netts", np.savetxt, rows)
    study.table()
    study.check(study.read())


@for_any_study("folders", "sheets", "labels.csv", "bare diagnosis.txt", "y.npy", "levels")
def test_labels_outside_a_column_with_ids(study, form):
    if form == "folders":
        names = {"control": study.rng.choice(["HC", "Healthy Controls"]), "patient": "Autism"}
        study.labels = [names[label] for label in study.labels]
        for subject, label, series in zip(study.ids, study.labels, study.series, strict=True):
            np.save(w.made(study.folder / label / subject), series)
    elif form == "sheets":
        study.each("{}.npy", np.save, study.series)
        with pd.ExcelWriter(study.folder / "phenotypes.xlsx") as book:
            for label, part in study.people.groupby("group"):
                part[["subject"]].assign(age=30).to_excel(book, sheet_name=label, index=False)
    elif form == "levels":
        study.each("{}.npy", np.save, study.series)
        study.table(study.people.replace({"patient": "1", "control": "2"}))
        levels = {"group": {"Levels": {"1": "patient", "2": "control"}}}
        (study.folder / "participants.json").write_text(json.dumps(levels))
        assert study.read(positive="1").classes == ("2", "1")
    else:
        np.save(study.folder / "X.npy", study.networks)
        if form == "y.npy":
            np.save(study.folder / form, study.labels)
        else:
            study.people["group"].to_csv(
                study.folder / form.split()[-1], index=False, header="bare" not in form
            )
    study.check(study.read())


@for_any_study("res", "space", "acq")
def test_bids_entities_may_differ_between_subjects(study, form):
    for subject, frame in zip(study.ids, study.frames(), strict=True):
        entity = study.rng.choice(["", f"_{form}-a", f"_{form}-b"])
        name = f"sub-{subject}_task-rest{entity}_seg-Mine_timeseries.tsv"
        frame.to_csv(study.folder / name, sep="\t", index=False)
    study.table()
    study.check(study.read())


@for_any_study("text", "numbers", "left over from filtering")
def test_a_dataframes_index_may_hold_the_ids(study, form):
    edges, people = pd.DataFrame(sym_matrix_to_vec(study.networks)), study.people
    if form == "left over from filtering":
        edges.index = edges.index * 2 + 3
    else:
        ids = study.ids if form == "text" else [int(subject[1:]) for subject in study.ids]
        edges = edges.set_axis(ids).iloc[np.roll(range(N_SUBJECTS), 1)]
        people = people.assign(subject=ids)
    study.check(load_cohort(edges, participants=people).select(people["subject"]))


@for_any_study("stack", "subjects last", "list", "by id", "frames", "edges")
def test_arrays_in_python(study, form):
    people, options = study.people, {}
    if form == "by id":
        arrays = dict(zip(study.ids, study.series, strict=True))
        people = people.set_index("subject").sample(frac=1, random_state=study.rng)
    elif form == "edges":
        arrays, options = study.networks[:, *np.triu_indices(study.n_regions, 1)], {"scale": "r"}
        options["triangle"] = "upper"
    else:
        arrays = {"stack": study.networks, "list": study.series, "frames": study.frames()}
        arrays = arrays.get(form, study.networks.T)
        people = people.assign(subject=study.ids[::-1])  # the order of the arrays is kept
    study.check(load_cohort(arrays, participants=people, data_options=options))
    with pytest.raises(InputError, match="distances"):
        load_cohort(1 - study.networks, participants=people)
