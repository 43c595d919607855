"""Who is in the cohort: each subject gets their scans and one row, or a reason for exclusion."""

from dataclasses import replace

import pandas as pd

from edgequad_lib.cohorts.classes import names_controls
from edgequad_lib.cohorts.cohort import COVARIATES, ONE_SITE
from edgequad_lib.cohorts.columns import id_key, plain_name
from edgequad_lib.cohorts.readers.context import Context, count, grouped
from edgequad_lib.cohorts.readers.discovery import Entry, Found
from edgequad_lib.cohorts.readers.ids import Names, own_ids
from edgequad_lib.cohorts.readers.linking import Links, link
from edgequad_lib.cohorts.readers.participants import JOINING
from edgequad_lib.cohorts.readers.table_files import tidy
from edgequad_lib.errors import InputError, some

Scans = dict[str, list[Entry]]  # each subject's runs


def enrol(
    found: Found, people: pd.DataFrame | None, classes: Names, context: Context
) -> tuple[pd.DataFrame, list[Entry]]:
    """Return the subjects who can be used, and their scans. Record why the others cannot be.

    ``classes`` are labels that the scans' names carry, to be used in place of the table's.
    """
    needs_row = context.labelled and not (classes and context.needs_label)
    if people is None and needs_row:
        raise InputError(
            f"No participants table was found in or above {context.root}. Give a table of ids and "
            "labels as participants or, if each class has a folder, set label_column=folder."
        )
    ids = own_ids([*found.entries, *found.others], classes, context)
    links = {} if people is None else link(ids, people, needs_row, context)
    if context.options.session is not None and not found.entries[0].session:
        links = _of_session(links, people, context.options.session, context)
        found = replace(found, entries=list(links))
    if people is None or not links:
        people = pd.DataFrame({"subject_id": []})
    if not (classes and found.entries[0].form == "Xu et al."):  # whose ids carry the class
        ids |= {entry: people["subject_id"][rows[0]] for entry, rows in links.items()}
    _note_spelling(links, ids, context)

    scans = grouped((e for e in found.entries if e in links or not needs_row), ids.get)
    _check_distinct(scans, links, context)
    reasons = _unmatched(found, ids, links, people, needs_row, context)
    context.excluded |= {subject: why for subject, why in reasons.items() if subject not in scans}
    if context.options.runs == "first":
        context.leave("Later runs", (entry.source for runs in scans.values() for entry in runs[1:]))
        scans = {subject: runs[:1] for subject, runs in scans.items()}

    subjects = _one_row_each(people, scans, links, context)
    subjects["label"] = _labels(subjects, scans, classes, context)
    subjects["site"] = _sites(subjects, context)
    subjects = subjects[~subjects.index.isin(context.excluded)]
    if subjects.empty:
        context.nobody_left()
    known = [name for name in COVARIATES if name in subjects and subjects[name].notna().any()]
    others = [name for name in subjects if name not in (*JOINING, "label", "site", *COVARIATES)]
    entries = [replace(e, subject=subject) for subject in subjects.index for e in scans[subject]]
    return subjects[["label", "site", *known, *others]], entries


def _of_session(links: Links, people: pd.DataFrame | None, wanted: str, context: Context) -> Links:
    """Keep the rows of one session, and their scans, where only the table names the sessions."""
    sessions = pd.Series() if people is None else people.get("_session", pd.Series())
    chosen = {row for row, session in sessions.items() if id_key(session) == id_key(wanted)}
    kept = {entry: tuple(sorted(chosen.intersection(rows))) for entry, rows in links.items()}
    context.leave("Other sessions", (entry.source for entry, rows in kept.items() if not rows))
    if not any(kept.values()):
        present = some(filter(None, sessions.unique())) or "none"
        raise InputError(f"No file or row has the session {wanted!r}. Found: {present}.")
    return {entry: rows for entry, rows in kept.items() if rows}


def _note_spelling(links: Links, ids: Names, context: Context) -> None:
    for entry in links:
        if not entry.position and id_key(entry.subject) != id_key(ids[entry]):
            context.notes.append(f"Files were matched like this: {entry.subject} is {ids[entry]}.")
            return


def _check_distinct(scans: Scans, links: Links, context: Context) -> None:
    """Refuse two names for one subject, unless the table or the user says that they are runs."""
    owners = {entry: id_key(subject) for subject, runs in scans.items() for entry in runs}
    of_same_rows = grouped(owners, lambda entry: (owners[entry], links.get(entry))).values()
    names = (sorted({entry.subject for entry in entries}) for entries in of_same_rows)
    twice = [" and ".join(same) for same in names if len(same) > 1]
    if not twice:
        return
    if not context.options.id_pattern:
        raise InputError(
            f"The files have duplicate ids: {some(twice, 3)}. Choose with the data option files. "
            r"If they are runs to be joined, say where the id is, as in id_pattern=(\d+)_REST. "
            "If they are different people, give each an id of their own."
        )
    context.notes.append(f"Files such as {twice[0]} count as one person's runs.")


def _unmatched(
    found: Found, ids: Names, links: Links, people: pd.DataFrame, needs_row: bool, context: Context
) -> dict[str, str]:
    """Return a reason for each row without a file, and for each file without a row."""
    reasons = {ids[entry]: "no file of the chosen atlas, task or space" for entry in found.others}
    table_ids = list(people["subject_id"])
    linked = {id_key(table_ids[row]) for rows in links.values() for row in rows}
    for subject in table_ids if context.labelled else ():
        if id_key(subject) not in linked:
            reasons[subject] = "row in the table without a file"
    for entry in found.entries if needs_row else ():
        if entry not in links:
            name = ids[entry] if entry.subject else entry.source
            reasons[name] = "file without a row in the table"
    return reasons


def _one_row_each(
    people: pd.DataFrame, scans: Scans, links: Links, context: Context
) -> pd.DataFrame:
    """Give each subject one row, of the several that they may have for their scans or sessions."""
    owners, rows = [], []
    for subject, runs in scans.items():
        own = sorted({row for entry in runs for row in links.get(entry, ())})
        owners += [subject] * len(own)
        rows += own
    table = people.iloc[rows].set_axis(pd.Index(owners, dtype=object))
    if not table.index.is_unique:
        _check_agreement(table, context)
        context.notes.append("Of a subject's rows the first counts, but motion is averaged.")
        by_subject = table.groupby(level=0, sort=False)
        table = by_subject.first()
        if "motion" in table:
            table["motion"] = by_subject["motion"].mean()
    return table.reindex(pd.Index(list(scans), name="subject_id"))


def _check_agreement(table: pd.DataFrame, context: Context) -> None:
    """Refuse a subject whose rows disagree in what is predicted, or in what decides the splits."""
    vital = {"site", "sex", *(plain_name(context.columns.get(r, "")) for r in ("target", "group"))}
    if context.needs_label:
        vital.add("label")
    by_subject = table.groupby(level=0, sort=False)
    for name in table:
        if plain_name(name) not in vital:
            continue
        differing = by_subject[name].unique()[by_subject[name].nunique() > 1]
        if differing.empty:
            continue
        if not context.options.skip_bad:
            listed = some(
                f"{subject} ({' / '.join(tidy(value) for value in values if pd.notna(value))})"
                for subject, values in differing.items()
            )
            raise InputError(
                f"Sessions, or rows with duplicate ids, disagree in {name}: {listed}. Correct "
                "them, choose one with the data option session, or leave those subjects out with "
                "skip_bad=true. To keep each scan, name its own id with id_column and the person "
                "with group_column."
            )
        context.excluded |= dict.fromkeys(differing.index, f"rows disagree in {name}")


def _labels(
    subjects: pd.DataFrame, scans: Scans, classes: Names, context: Context
) -> pd.Series | None:
    """Return each subject's label, and exclude those who need one and have none."""
    labels = subjects.get("label")
    if labels is not None and context.needs_label and not context.labels_chosen:
        _check_against_folders(labels, scans, classes)
    if classes:
        return pd.Series({subject: classes[runs[0]] for subject, runs in scans.items()})
    if context.needs_label and labels is not None:
        for subject, row in subjects[labels.isna()].iterrows():
            context.excluded[str(subject)] = f"label missing ({row.get('_written') or 'empty'})"
    return labels


def _check_against_folders(labels: pd.Series, scans: Scans, classes: Names) -> None:
    """Refuse a table whose labels contradict the classes that the scans' names or folders give."""
    named = {s: classes.get(runs[0]) or runs[0].class_folder or None for s, runs in scans.items()}
    if strays := contradictions(pd.Series(named, dtype=object), labels):
        listed = some(f"{subject} ({named[subject]} / {labels[subject]})" for subject in strays)
        raise InputError(
            f"The table groups the subjects otherwise than the folder names: {listed}. Correct "
            "one, or choose: set label_column to the table's column, or label_column=folder."
        )


def contradictions(first: pd.Series, second: pd.Series) -> list[str]:
    """Return the subjects that two sets of labels disagree on, whatever codes each of them uses.

    One set may divide the other's patients into subtypes.

    >>> wide = pd.Series(["control", "control", "control", "adhd", "adhd"], list("abcde"))
    >>> contradictions(wide, pd.Series([0, 0, 0, 1, 3], list("abcde")))
    []
    >>> contradictions(wide, pd.Series([0, 0, 1, 1, 1], list("abcde")))
    ['c']
    """
    pairs = pd.DataFrame({"first": first, "second": second}).dropna()
    if pairs.empty:
        return []
    is_control = pairs.map(lambda label: names_controls([label]))
    if is_control.any().all() and (differ := is_control["first"] != is_control["second"]).any():
        return list(pairs.index[differ])
    finer, coarser = sorted(pairs, key=lambda name: pairs[name].nunique(), reverse=True)
    usual = pairs.groupby(finer)[coarser].transform(lambda labels: labels.mode().iloc[0])
    return list(pairs.index[pairs[coarser] != usual])


def _sites(subjects: pd.DataFrame, context: Context) -> pd.Series:
    sites = subjects.get("site", pd.Series())
    if 0 < (n_without := sites.isna().sum()) < len(sites):
        context.notes.append(f"The site is {ONE_SITE!r} for {count(n_without, 'subject')}.")
    return sites.astype(object).reindex(subjects.index).fillna(ONE_SITE)
