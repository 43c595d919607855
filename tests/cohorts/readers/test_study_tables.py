"""Tables as studies keep them: in several files, sheets and folders, or inside a stack."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from edgequad_lib.errors import InputError
from tests.cohorts.readers import writers as w
from tests.cohorts.readers.test_kinds import N_SUBJECTS, csv, for_any_study, said

AGES = [20.5 + 3 * number for number in range(N_SUBJECTS)]
SCORES = [101.5 - 7 * number for number in range(N_SUBJECTS)]


def tsv(path, frame):
    frame.to_csv(w.made(path), sep="\t", index=False, na_rep="n/a")


def two_sessions(study, in_one_file, **later):
    """Write halves of the series as sessions. ``later`` are the values that the second one has."""
    study.ids = [f"sub-{subject}" for subject in study.ids]
    first = pd.DataFrame({"participant_id": study.ids, "group": study.labels, "age": AGES})
    tsv(study.folder / "participants.tsv", first)
    visits = pd.concat(
        [first.assign(session_id="ses-1"), first.assign(session_id="ses-2", **later)]
    )
    if in_one_file:
        tsv(study.folder / "sessions.tsv", visits)
    for subject, series in zip(study.ids, study.series, strict=True):
        for session, half in enumerate(np.split(series, 2), 1):
            np.save(w.made(study.folder / subject / f"ses-{session}" / "bold.npy"), half)
        if not in_one_file:
            own = visits[visits["participant_id"] == subject].drop(columns="participant_id")
            tsv(study.folder / subject / f"{subject}_sessions.tsv", own)


@for_any_study("for each subject", "in one file")
def test_a_session_has_its_own_age(study, form):
    later = np.add(AGES, study.rng.integers(1, 5, N_SUBJECTS))
    later[2] = np.nan
    two_sessions(study, form == "in one file", age=later)
    second = study.read(options={"session": "2"})
    study.check(second, [np.corrcoef(series[25:].T) for series in study.series])
    np.testing.assert_array_equal(second.subjects["age"], later)
    assert "sessions.tsv" not in said(second)
    assert list(study.read(options={"session": "1"}, target_column="age").targets) == AGES
    with pytest.raises(InputError, match=r"disagree in age.*session"):
        study.read(target_column="age")
    if form == "for each subject":  # without the file, the age at the second session is unknown
        next(study.folder.glob(f"{study.ids[0]}/*.tsv")).unlink()
        assert np.isnan(study.read(options={"session": "2"}).subjects["age"].iloc[0])


@for_any_study("for each subject", "in one file")
def test_sessions_whose_diagnoses_differ_are_not_joined(study, form):
    convert = study.labels.index("control")
    later = [*study.labels[:convert], "patient", *study.labels[convert + 1 :]]
    two_sessions(study, form == "in one file", group=later)
    with pytest.raises(InputError, match=f"disagree in label: {study.ids[convert]} "):
        study.read()
    assert list(study.read(options={"skip_bad": True}).excluded) == [study.ids[convert]]
    assert list(study.read(options={"session": "2"}).subjects["label"]) == later


@for_any_study("found", "given", "by session")
def test_the_phenotype_folder_is_joined_by_id(study, form):
    study.each("{}.npy", np.save, study.series)
    study.table(study.people.assign(age=AGES))
    ids = [f"sub-{subject.upper()}" for subject in study.ids]
    memory = pd.DataFrame({"participant_id": ids, "total": SCORES})
    options, table = {}, study.folder / "phenotype" / "memory.tsv"
    if form == "by session":
        memory = pd.concat([memory.assign(session_id=2), memory.assign(session_id=1, total=0)])
        options = {"session": "2"}
    tsv(table, memory.sample(frac=1, random_state=study.rng))
    given = {"participants": table} if form == "given" else {}
    if form == "given":
        memory["participant_id"] = study.ids
        tsv(table, memory)
    cohort = study.read(options=options, target_column="total", **given)
    assert list(cohort.targets) == SCORES and list(cohort.subjects["age"]) == AGES
    assert "memory" not in " ".join(line for line in cohort.unused if "file" in line)


@for_any_study("total")
def test_two_tables_with_one_name_for_different_scores_are_asked_about(study, form):
    study.each("{}.npy", np.save, study.series)
    study.table()
    for name, scores in (("memory", SCORES), ("mood", AGES)):
        frame = pd.DataFrame({"participant_id": study.ids, form: scores})
        tsv(study.folder / "phenotype" / f"{name}.tsv", frame)
    with pytest.raises(InputError, match=r"target_column=memory.total or target_column=mood.total"):
        study.read(target_column=form)
    assert list(study.read(target_column="memory.total").targets) == SCORES
    assert list(study.read(target_column="mood.total").targets) == AGES


@for_any_study("{}/info.csv", "{0}/{0}_demographics.csv", "with ids", "name and value", "ages only")
def test_a_small_table_in_each_subjects_folder(study, form):
    study.each("{}/timeseries.csv", csv, study.frames())
    people = study.people.assign(age=AGES)
    if form == "ages only":
        study.table()
    columns = {"with ids": list(people), "ages only": ["age"]}.get(form, ["group", "age"])
    rows = [people.loc[[row], columns] for row in people.index]
    save = (lambda path, row: row.T.to_csv(path, header=False)) if "value" in form else csv
    study.each(form if "/" in form else "{}/subject.csv", save, rows)
    assert list(study.check(study.read()).subjects["age"]) == AGES


@for_any_study("sites", "sites in a column", "a sheet of scores", "a sheet of dropouts")
def test_every_sheet_of_subjects_is_read(study, form):
    study.each("{}.npy", np.save, study.series)
    people = study.people.assign(age=AGES)
    by_label = people.sort_values("group")
    sheets = {"Oslo": by_label.iloc[::2], "Lima": by_label.iloc[1::2]}
    sites = {subject: name for name, sheet in sheets.items() for subject in sheet["subject"]}
    if form == "sites in a column":
        sheets = {
            f"Wave {n}": part.assign(site=site) for n, (site, part) in enumerate(sheets.items())
        }
    else:
        sheets["Lima"] = sheets["Lima"].rename(columns={"subject": "ID", "age": "AGE"})
    if form == "a sheet of scores":
        sheets["Scores"] = pd.DataFrame({"subject": study.ids, "iq": SCORES})
    elif form == "a sheet of dropouts":
        np.save(study.folder / "s9999.npy", study.series[0][::2])
        sheets["Excluded"] = people.head(1).assign(subject="s9999")
    with pd.ExcelWriter(study.folder / "participants.xlsx") as book:
        for name, sheet in sheets.items():
            sheet.to_excel(book, sheet_name=name, index=False)
    subjects = study.read().subjects
    assert list(subjects["label"]) == study.labels and list(subjects["age"]) == AGES
    assert subjects["site"].to_dict() == sites
    assert form != "a sheet of scores" or list(subjects["iq"]) == SCORES


@for_any_study(
    "sub-{:02}.txt",
    "ROISignals_Sub_{:03}.txt",
    "sub-{}/sub-{}_seg-X_timeseries.tsv",
    "table",
    "pattern",
)
def test_class_folders_whose_numbering_starts_again(study, form):
    people = study.people.assign(subject=study.people.groupby("group").cumcount() + 1, age=AGES)
    for (_, row), series in zip(people.iterrows(), study.series, strict=True):
        name = (form if "{" in form else "scan{}.txt").format(row["subject"], row["subject"])
        np.savetxt(w.made(study.folder / row["group"] / name), series)
    if form == "table":
        study.table(people)
    cohort = study.read(options={"id_pattern": r"scan(\d+)"} if form == "pattern" else {})
    order = people.sort_values(["group", "subject"]).index
    study.labels = list(people["group"][order])
    study.check(cohort, study.networks[order])
    assert form != "table" or list(cohort.subjects["age"]) == list(people["age"][order])


@for_any_study("{}.npy")
def test_one_id_in_two_class_folders_may_be_one_person(study, form):
    for subject, label, series in zip(study.ids, study.labels, study.series, strict=True):
        np.save(w.made(study.folder / label / form.format(subject)), series)
    convert = study.ids[study.labels.index("control")]
    np.save(study.folder / "patient" / form.format(convert), study.series[0][::2])
    with pytest.raises(InputError, match=f"{convert} are in the folders of several classes"):
        study.read()


@for_any_study("codes")
def test_a_table_that_contradicts_the_class_folders_is_refused(study, form):
    for subject, label, series in zip(study.ids, study.labels, study.series, strict=True):
        np.save(w.made(study.folder / label / subject), series)
    codes = study.people["group"].map({"control": 1, "patient": 2})
    study.table(study.people.assign(group=codes.mask(codes.index == 3, 3 - codes)))
    with pytest.raises(InputError, match=f"otherwise than the folder names: {study.ids[3]} "):
        study.read(positive="2")
    study.check(study.read(label_column="folder"))


@for_any_study("y in mat", "labels in npz", "y.npy", "edges by subjects", "columns of a csv")
def test_a_score_beside_a_stack_can_be_the_target(study, form):
    name, target, options = "x.npz", "y", {}
    edges = study.networks[:, *np.triu_indices(study.n_regions, 1)]
    if form == "y in mat":
        savemat(study.folder / (name := "x.mat"), {"x": study.networks.T, "y": np.c_[SCORES]})
    elif form == "labels in npz":
        np.savez(study.folder / name, x=study.networks, labels=SCORES)
        target = "labels"
    elif form == "y.npy":
        np.savez(study.folder / name, study.networks)
        np.save(study.folder / form, SCORES)
    elif form == "edges by subjects":
        np.savez(study.folder / name, edges=edges.T, score=SCORES)
        target, options = "score", {"triangle": "upper", "scale": "r"}
    else:
        csv(
            study.folder / (name := "x.csv"), pd.DataFrame(edges.T, columns=study.ids).iloc[:, ::-1]
        )
        study.table(study.people.assign(y=SCORES))
        options = {"triangle": "upper", "scale": "r"}
    cohort = study.read(name, options=options, target_column=target)
    assert list(cohort.targets) == SCORES
    np.testing.assert_allclose(cohort.matrices(), study.networks, atol=1e-5)


@for_any_study("labels", "codes", "ages", "nothing", "ids")
def test_a_stack_follows_a_tables_order_only_if_something_confirms_it(study, form):
    study.labels = ["control", "patient"] * (N_SUBJECTS // 2)
    people, table = study.people.assign(group=study.labels, age=AGES), study.folder / "t.csv"
    vectors = {"labels": {"labels": study.labels}, "codes": {"dx": np.arange(N_SUBJECTS) % 2}}
    vectors |= {"ages": {"age": AGES}, "ids": {"ids": study.ids, "labels": study.labels}}
    np.savez(study.folder / "x.npz", fc=study.networks, **vectors.get(form, {}))
    np.save(study.folder / "another stack.npy", study.networks)
    csv(table, people)
    options = {"order": "table"} if form in ("ages", "nothing") else {}
    study.check(study.read("x.npz", options, participants=table))
    csv(
        table,
        people.assign(group=sorted(study.labels)) if form == "ids" else people.sort_values("group"),
    )
    cause = "order=table" if form == "nothing" else "contradicts"
    with pytest.raises(InputError, match=cause):
        study.read("x.npz", {} if form == "nothing" else options, participants=table)


@for_any_study("giga_connectome", "HALFpipe")
def test_motion_is_read_from_json(study, form):
    run = "sub-{0}/func/sub-{0}_task-rest_run-{1}_"
    series, sidecar, key = {
        "giga_connectome": ("seg-X_desc-simple", "desc-simple", "MeanFramewiseDisplacement"),
        "HALFpipe": ("feature-a_atlas-X", "feature-a_atlas-X", "FDMean"),
    }[form]
    motion = study.rng.uniform(0.05, 0.3, (N_SUBJECTS, 2))
    motion[0] = 0.9
    for subject, values, means in zip(study.ids, study.series, motion, strict=True):
        for number, mean in enumerate(means, 1):
            stem = w.made(study.folder / run.format(subject, number))
            np.savetxt(f"{stem}{series}_timeseries.tsv", values, delimiter="\t")
            stem.with_name(f"{stem.name}{sidecar}_timeseries.json").write_text(
                json.dumps({key: mean})
            )
    study.table()
    np.testing.assert_allclose(study.check(study.read()).subjects["motion"], motion.mean(axis=1))
    assert list(study.read(options={"max_motion": 0.5}).excluded) == study.ids[:1]
