"""Finding each scan's rows in the table: by its id, by another column, or by its position."""

import re
from collections.abc import Iterator
from contextlib import suppress

import pandas as pd

from edgequad_lib.cohorts.cohort import COVARIATES
from edgequad_lib.cohorts.columns import id_key, value_key
from edgequad_lib.cohorts.readers.context import Context, count, grouped
from edgequad_lib.cohorts.readers.discovery import Entry, split_ending
from edgequad_lib.cohorts.readers.ids import Names, counts_up, match_ids, restarts_in_each_class
from edgequad_lib.cohorts.readers.participants import JOINING, not_found
from edgequad_lib.cohorts.readers.table_files import tidy
from edgequad_lib.errors import InputError, some

Links = dict[Entry, tuple[int, ...]]  # the rows of the table that describe each scan
ADD_POSITIONS = "Add a column named position to the table, with each subject's place from 1"


def link(own: Names, people: pd.DataFrame, needed: bool, context: Context) -> Links:
    """Return the rows of the scans, whose ids are ``own``. A table without ids is given some."""
    entries, ids = list(own), list(people.get("subject_id", ()))
    if (links := _within_class_folders(own, people, context)) is not None:
        return links
    links, one_to_one = _by_id(own, people, context)
    if (positions := _positions(entries, links, people, context)) is not None:
        return _by_position(positions, people, context)
    most_match = 2 * len({own[entry] for entry in links}) > min(len(own), len(ids))
    clear = one_to_one and most_match and not counts_up(ids)
    for column, by_column in _by_other_columns(entries, people, every_column=not clear):
        if len(by_column) >= len(links):
            people["subject_id"] = ids or people[column].map(tidy)
            context.notes.append(f"The table's column {column.strip('_')!r} names each row's scan.")
            return links | by_column if len(by_column) == len(links) else by_column
    if not ids and (needed or context.table is not None):
        raise not_found("id", people.attrs["source"], people.columns.difference(JOINING))
    if needed and not links:
        raise InputError(
            f"No file in {context.root} matches a row of the table. The files are named "
            f"{some(own.values(), 3)}; the table's ids are {some(ids, 3)}. Check id_column, or set "
            "the data option id_pattern. A file of all subjects is given as the dataset itself."
        )
    return links


def _by_id(own: Names, people: pd.DataFrame, context: Context) -> tuple[Links, bool]:
    """Link scans to the rows of their id and session. Also say whether ids and names pair off."""
    first, ids = next(iter(own)), people.get("subject_id", pd.Series())
    exact = first.form in ("fMRIPrep", "BIDS", "Athena") or first.position > 0
    hits = match_ids(
        list(own.values()), list(ids), within=not (exact or context.options.id_pattern)
    )
    whole = match_ids([entry.subject for entry in own], list(ids), within=False)
    if len(whole) > len(hits):  # what looked like an ending belongs to the ids
        hits, own = whole, {entry: entry.subject for entry in own}
    rows_of = grouped(ids.index, lambda row: id_key(ids[row]))
    written = people.get("_session", pd.Series("", people.index)).fillna("")
    sessions = {row: id_key(session) for row, session in written.items()}
    links = {}
    for entry, name in own.items():
        if name not in hits:
            continue
        subject = id_key(hits[name])
        # A session that is not marked as one follows the id, as in P01_visit2.
        session = id_key(entry.session) or id_key(name)[len(subject) :]
        rows = rows_of[subject]
        of_session = [row for row in rows if session and sessions[row] in (session, session[-1:])]
        of_no_session = [row for row in rows if entry.session and not sessions[row]]
        links[entry] = tuple(of_session or of_no_session or rows)
    return links, len(set(hits.values())) == len(hits) and len(rows_of) == len(ids)


def _within_class_folders(own: Names, people: pd.DataFrame, context: Context) -> Links | None:
    """Link each class's folder to that class's rows, if the numbering starts again in each.

    The class then becomes a part of the id, as in ``control/01``. Returns None for other cohorts.
    """
    if not {"subject_id", "label"} <= set(people) or people["label"].isna().all():
        return None
    labels = people["label"].map(value_key)
    by_class = grouped(own, lambda entry: value_key(entry.class_folder))
    if not by_class.keys() <= set(labels):
        return None
    if not restarts_in_each_class(people[["label", "subject_id"]].dropna().to_numpy()):
        return None
    links: Links = {}
    for label, entries in by_class.items():
        names = {entry: own[entry].removeprefix(f"{entry.class_folder}/") for entry in entries}
        links |= _by_id(names, people[labels == label], context)[0]
    people["subject_id"] = people["label"].fillna("") + "/" + people["subject_id"]
    return links


def _by_other_columns(
    entries: list[Entry], people: pd.DataFrame, *, every_column: bool
) -> Iterator[tuple[str, Links]]:
    """Yield the columns, such as file names or image ids, whose values name one scan each."""
    columns = ["_file"] if "_file" in people else []
    if every_column:
        columns += [name for name in people if name not in (*JOINING, *COVARIATES)]
    stems = [split_ending(entry.path.name)[0] for entry in entries]
    for column in columns:
        values = people[column].dropna().map(_stem)
        values = values[~values.map(id_key).duplicated(keep=False)]
        least = 1 if column == "_file" else max(4, 0.9 * min(len(entries), len(people)))
        if len(values) < least or (column != "_file" and counts_up(list(values))):
            continue
        row_of = dict(zip(values, values.index, strict=True))
        for names in (stems, [entry.subject for entry in entries]):
            with suppress(InputError):  # the column fits in two ways, so it settles nothing
                hits = match_ids(names, list(row_of), within=column != "_file")
                if len(set(hits.values())) >= least:
                    pairs = zip(entries, names, strict=True)
                    yield column, {e: (row_of[hits[name]],) for e, name in pairs if name in hits}


def _stem(cell: object) -> str:
    """Reduce a cell that may hold a path, of Windows too, to the file's name without its ending."""
    return split_ending(re.split(r"[\\/]", tidy(cell))[-1])[0]


def _positions(
    entries: list[Entry], links: Links, people: pd.DataFrame, context: Context
) -> dict[Entry, int] | None:
    """Return each scan's position, from 1, if it has no name or its name is only a counter."""
    if not entries[0].subject:
        return {entry: entry.position for entry in entries}
    if "_file" in people or context.options.id_pattern:
        return None
    numbers = {entry.subject: re.sub(r"\D", "", entry.subject) for entry in entries}
    if not _is_counter(numbers, entries, links, people, context):
        return None
    from_zero = entries[0].form == "FSLNets" or 0 in map(int, numbers.values())
    return {entry: int(numbers[entry.subject]) + from_zero for entry in entries}


def _is_counter(
    numbers: dict[str, str],
    entries: list[Entry],
    links: Links,
    people: pd.DataFrame,
    context: Context,
) -> bool:
    """Tell whether the ``numbers`` in the scans' names give their order, and not their ids."""
    unlinked = {numbers[entry.subject] for entry in entries if entry not in links}
    order_is_stated = "_position" in people or context.options.order == "table"
    as_many = len(people) == len(numbers)
    if entries[0].form in ("CONN", "FSLNets"):
        # A table may spell out the tool's own names. Ids that merely resemble them do not count.
        names = {name.lower() for name in numbers}
        spelt_out = "subject_id" in people and set(people["subject_id"].str.lower()) <= names
        return order_is_stated or not (spelt_out or (as_many and not unlinked))
    # Scans that are numbered from 0 would each get the row of the next.
    shifted = as_many and {number.lstrip("0") for number in unlinked} == {""}
    unknown = not links and (order_is_stated or entries[0].position > 0)
    return (shifted or unknown) and counts_up(numbers.values())


def _by_position(positions: dict[Entry, int], people: pd.DataFrame, context: Context) -> Links:
    """Match scans to the table's column ``position`` or else, if that is safe, to its rows."""
    first, n_scans = next(iter(positions)), max(positions.values())
    if "_position" in people:
        places, how = pd.to_numeric(people["_position"], "coerce").dropna(), "column position"
        if places.duplicated().any() or (places < 1).any():
            raise InputError("The table's position column must count from 1, without repeats.")
    else:
        places, how = people.index.to_series() + 1, "rows, in their order"
        context.joined_by_order = True
        if context.options.order != "table" and (first.form == "CONN" or not first.position):
            raise InputError(
                f"These scans carry no participant ids, only a counter, as in {first.source}. "
                f"{ADD_POSITIONS}, or state with the data option order=table that it is in that "
                "order."
            )
        if len(people) != n_scans:
            raise InputError(
                f"There are {n_scans} scans without ids, but {len(people)} rows. {ADD_POSITIONS}."
            )
    context.notes.append(
        f"The {count(n_scans, 'scan')} have no ids; they follow the table's {how}."
    )
    if "subject_id" not in people:
        people["subject_id"] = [str(row + 1) for row in people.index]
    row_at = dict(zip(places, places.index, strict=True))
    return {entry: (row_at[place],) for entry, place in positions.items() if place in row_at}
