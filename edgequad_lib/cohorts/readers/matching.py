"""Which row of the participants table each file belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from os.path import commonpath

import pandas as pd

from edgequad_lib.cohorts.readers.filenames import Entry, split_ending
from edgequad_lib.cohorts.readers.participants import id_key, tokens
from edgequad_lib.errors import InputError, some

Key = tuple[str, ...]
_LONGEST = 16  # runs of letters or digits that are searched from each end of a name


def shorten(names: Sequence[str]) -> dict[str, str]:
    """Drop the words with which all names end: ``s1_clean`` and ``s2_clean`` become ids."""
    ending = commonpath([name[::-1] for name in names])[::-1]
    found = re.search(r"[_/ .].*", ending) if len(names) > 1 else None
    return {name: (name.removesuffix(found[0]) if found else name) or name for name in names}


def ids_by_pattern(sources: dict[str, str], pattern: str) -> dict[str, str]:
    """Return, for each name whose source path matches, the first group of the pattern."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"id_pattern {pattern!r} is no regular expression: {error}.") from error
    found = {name: expression.search(source) for name, source in sources.items()}
    ids = {name: hit[min(1, expression.groups)] for name, hit in found.items() if hit}
    if not any(ids.values()):
        raise InputError(
            f"id_pattern {pattern!r} matches no file, such as {some(sources.values(), 2)}."
        )
    return {name: subject for name, subject in ids.items() if subject}


def match_files(entries: Sequence[Entry], people: pd.DataFrame) -> dict[str, str]:
    """Match names to rows by the table's column of file names, if it has one that fits."""
    if "file" not in people:
        return {}
    rows = defaultdict(list)
    for subject, file in people["file"].items():
        rows[split_ending(re.split(r"[\\/]", file)[-1])[0].casefold()].append(subject)
    hits = ((e.subject, rows[split_ending(e.path.name)[0].casefold()]) for e in entries)
    return {name: str(subjects[0]) for name, subjects in hits if len(subjects) == 1}


def match_ids(names: Sequence[str], ids: Sequence[str], *, within: bool) -> dict[str, str]:
    """Return the table's id for each name that has one.

    With ``within``, the id may be a part of the name, as in ``Pitt_0050003``. It must then stand
    at the same place in every name, so that a site's or a scanner's number is never taken for it.
    """
    rows = {id_key(subject): subject for subject in ids}
    whole = {name: rows[key] for name in names if (key := id_key(name)) in rows}
    if not within or len(whole) == len(names):
        return whole
    keys = {name: tokens(name) for name in names}
    known = {run for key in rows for run in key}
    promising = [name for name in names if known.intersection(keys[name])]
    sample = promising[:: max(1, len(promising) // 40)]
    longest = min(_LONGEST, max(map(len, keys.values())))
    places = range(-longest, longest + 1)
    spans = [slice(start, stop or None) for start, stop in product(places, places)]
    hits = [len({keys[name][span] for name in sample}.intersection(rows)) for span in spans]
    enough = max(1, max(hits) / 2)
    readings = [whole] + [
        {name: rows[key[span]] for name, key in keys.items() if key[span] in rows}
        for span, n_hits in zip(spans, hits, strict=True)
        if n_hits >= enough
    ]

    def merit(reading: dict[str, str]) -> tuple[int, int]:
        return len(set(reading.values())), -len(reading)

    best = max(readings, key=merit)
    if merit(best)[0] == 1 and len(best) > 2:
        return whole  # a number that all the names share
    for rival in readings:
        if rival != best and merit(rival) == merit(best) and best is not whole:
            name = next(name for name in names if rival.get(name) != best.get(name))
            raise InputError(
                f"The id could stand at two places in the file names: {name} fits "
                f"{best.get(name, 'no row')} or {rival.get(name, 'no row')} of the table. Say "
                r"where it is with the data option id_pattern, such as id_pattern=_(\d+)_."
            )
    return best


def match_positions(
    positions: dict[str, int], people: pd.DataFrame, *, row_order: bool
) -> dict[str, str]:
    """Match scans that have no ids, by their positions (from 1).

    The table gives each subject's position in a column of that name or, with ``row_order``, by
    the order of its rows.
    """
    if "position" in people:
        written = pd.to_numeric(people["position"], errors="coerce").dropna()
        if written.duplicated().any() or (written < 1).any():
            raise InputError("The table's position column must count from 1, without repeats.")
        rows = {position: str(subject) for subject, position in written.items()}
        return {name: rows[place] for name, place in positions.items() if place in rows}
    advice = "Add a column named position to the table, with each subject's place from 1"
    if not row_order:
        raise InputError(
            f"These scans carry no participant ids, only an order. {advice}, or state with the "
            "data option order=table that its rows are in that order."
        )
    if len(people) != max(positions.values()):
        raise InputError(
            f"There are {max(positions.values())} scans without ids, but the table has "
            f"{len(people)} rows, so they cannot be matched in order. {advice}."
        )
    return {name: str(people.index[place - 1]) for name, place in positions.items()}


def check_distinct(owners: dict[str, str]) -> None:
    """Refuse two names that lead to the same subject."""
    names = defaultdict(list)
    for name, subject in owners.items():
        names[id_key(subject)].append(name)
    if twice := [" and ".join(same) for same in names.values() if len(same) > 1]:
        raise InputError(
            f"The files have duplicate ids: {some(twice, 20)}. Remove the duplicates, name one "
            "person's runs run-1, run-2, or choose among them with the data option files."
        )
