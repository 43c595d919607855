"""The participants table: finding its columns, and cleaning their values."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.classes import names_controls
from edgequad_lib.cohorts.columns import as_numbers, id_key, plain_name, without_decimals
from edgequad_lib.cohorts.readers.context import Context, grouped
from edgequad_lib.cohorts.readers.table_files import USUAL_NAMES, tidy
from edgequad_lib.errors import InputError, some, unknown

#: Columns that serve only to join the rows to the scans.
JOINING = ("subject_id", "_written", "_file", "_position", "_session")
_RESERVED = (*JOINING, "label", "site", "age", "sex", "motion", "minutes")
_MISSING = re.compile(
    r"|n/?a|n\.a\.?|<na>|nan|null|missing|unknown|pending|withheld|tbd|[-–—?.]+"
    r"|[-−]9{3,4}([.,]0*)?|#(n/a|value!|ref!|div/0!|name\?|num!|null!)",
    re.IGNORECASE,
)
# Only known institutions are merged: elsewhere, Site_1 and Site_2 are two places.
_SAMPLES = re.compile(
    r"((?:ABIDEII-)?(?:UM|UCLA|Leuven|CMU|MaxMun|Peking|NYU|KKI|OHSU))_(?:\d|[a-d])", re.IGNORECASE
)
_ADHD200_SITES = ("Peking", "Brown", "KKI", "NeuroIMAGE", "NYU", "OHSU", "Pittsburgh", "WashU")
_SEXES = {"m": "male", "f": "female", "male": "male", "female": "female"}


def describe(table: pd.DataFrame, context: Context, needs_label: bool) -> pd.DataFrame:
    """Find the columns of a table of text, and clean their values.

    The result has those of ``label``, ``site``, ``age``, ``sex``, ``motion`` and ``JOINING`` that
    were found, and then the table's own columns. ``_written`` keeps what stood for a missing label.
    """
    source, note = table.attrs["path"].name, context.notes.append
    found = {role: role_column(table, role, needs_label, context) for role in USUAL_NAMES}
    found = {role: name for role, name in found.items() if name and role != "split"}
    note(f"Columns of {source}: {', '.join(f'{role} = {name!r}' for role, name in found.items())}.")
    used = {plain_name(name) for name in (*found.values(), *context.columns.values())}
    idle = (name for name in table if plain_name(name) not in used)
    context.leave(f"Columns of {source}, which are kept in the subjects' table", idle)
    if "id" in found:
        nameless = np.array([_absent(text) or not id_key(text) for text in table[found["id"]]])
        if nameless.all():
            raise InputError(f"The column {found['id']!r} of {source} holds no id. Set id_column.")
        context.leave(f"Rows of {source} without an id", map(str, np.flatnonzero(nameless) + 1))
        table = table[~nameless]
    columns: dict[str, object] = {}
    for role, name in found.items():
        if role in ("label", "site", "sex"):
            columns[role] = np.array(_categories(list(table[name]), name, context), dtype=object)
        elif role in ("age", "motion"):
            columns[role] = _numbers(list(table[name]), name, context)
        else:
            key = "subject_id" if role == "id" else f"_{role}"
            columns[key] = list(map(without_decimals, table[name]))
    for name in table:
        if found.get("id" if name == "subject_id" else name) != name:
            columns[f"{name} (table)" if name in _RESERVED else name] = _typed(list(table[name]))
    people = pd.DataFrame(columns)
    _decode(people, table, found.get("label", ""), context)
    if needs_label:
        people["_written"] = list(table[found["label"]])
        _settle_labels(people, table, found["label"], context)
    people.attrs = {"source": source, "label": found.get("label")}
    return people


def role_column(table: pd.DataFrame, role: str, needs_label: bool, context: Context) -> str:
    """Return the name of the column that has a role, or ``""``."""
    source, given = table.attrs["path"].name, context.columns.get(role, "")
    plain = {name: plain_name(re.sub(r" \(column \d+\)$", "", name)) for name in table.columns}
    if given in plain or (role, given.lower()) == ("site", "none"):
        return given if given in plain else ""
    needed = role == "label" and needs_label
    for group in [plain_name(given)] if given else USUAL_NAMES[role]:
        names = [name for name in plain if plain[name] in group.split()]
        differ = any(not table[name].equals(table[names[0]]) for name in names[1:])
        if differ and (needed or role in ("id", "site")):
            raise InputError(f"{source} has several columns, {some(names)}. Set {role}_column.")
        if names:
            return "" if differ and role == "label" else names[0]
    if given and (role != "label" or context.labelled):
        raise InputError(f"{source}: {unknown(f'{role}_column', given, list(plain)[:120])}")
    if needed and len(plain) > 1:
        raise not_found(role, source, plain)
    return next(iter(plain)) if needed else ""


def not_found(role: str, source: str, columns: Iterable[str]) -> InputError:
    """Return the error for a table in which no column is recognised as the id, or the label."""
    return InputError(
        f"No column of {source} has a usual name for the {role}. Name it with {role}_column; "
        f"the columns are: {some(columns, 30)}."
    )


def _settle_labels(people: pd.DataFrame, table: pd.DataFrame, label: str, context: Context) -> None:
    """Where no label names the controls and the user has not either, look for what does."""
    written, path = people["label"].dropna().unique(), table.attrs["path"]
    if context.classes_given or names_controls(written):
        return
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # no such levels
        levels = json.loads(path.with_suffix(".json").read_bytes())[label]["Levels"]
        if len(written) == 2 and names_controls(names := [tidy(levels[code]) for code in written]):
            people["label"] = people["label"].map(dict(zip(written, names, strict=True)))
            context.notes.append(f"The classes have the names of the levels in {path.stem}.json.")
            context.unread.pop(path.with_suffix(".json"), None)
    blank = table[label].map(lambda text: _absent(text) or text.lower() in ("none", "no"))
    for name in table.columns.drop(label) if "label" not in context.columns else ():
        values = table[name].unique()
        controls = [value for value in values if len(values) <= 6 and names_controls([value])]
        if controls and blank[table[name].isin(controls)].mean() > 0.5:
            raise InputError(
                f"In {path.name}, {label!r} has the usual name for a label, but the controls have "
                f"none there, and {name!r} holds {some(values)}. Choose with label_column."
            )


def _absent(text: str) -> bool:
    return bool(_MISSING.fullmatch(text))


def _typed(texts: list[str]) -> np.ndarray:
    """Return a column as numbers if all are, and none is a code such as 007; else as text."""
    cells = [None if _absent(text) else text for text in texts]
    with suppress(ValueError):
        if not any(re.fullmatch(r"0\d+|\d{16,}|.*_.*", text) for text in texts):
            return np.array([cell and cell.replace(",", ".") for cell in cells], dtype=float)
    return np.array(cells, dtype=object)


def _categories(texts: list[str], name: str, context: Context) -> list[str | None]:
    """Give values that differ only in case, or by a final full stop, their commonest spelling."""
    values = [None if _absent(text) else without_decimals(text.replace("−", "-")) for text in texts]
    counts = Counter(value for value in values if value)
    commonest = sorted(counts, key=lambda value: (-counts[value], len(value), value.swapcase()))
    spellings = grouped(commonest, lambda value: value.casefold().rstrip("."))
    for usual, *others in spellings.values():
        if others:
            context.notes.append(f"In {name!r}, {some(map(repr, others))} was read as {usual!r}.")
    return [value and spellings[value.casefold().rstrip(".")][0] for value in values]


def _numbers(texts: list[str], name: str, context: Context) -> np.ndarray:
    """Read ages or motion, with or without their unit. BIDS writes 89+ for the oldest."""
    bare = [re.sub(r"(?i)\s*(y|yrs?|years?|mm|\+)\.?$", "", t) for t in texts]
    numbers = as_numbers(pd.Series(bare)).where(lambda values: values >= 0).to_numpy()
    if lost := [t for t, n in zip(texts, numbers, strict=True) if np.isnan(n) and not _absent(t)]:
        context.notes.append(f"In {name!r}, invalid numbers count as missing: {some(lost, 4)}.")
    return numbers


def _decode(people: pd.DataFrame, table: pd.DataFrame, label: str, context: Context) -> None:
    """Spell out sex and site, with the codes of the two consortia whose tables are recognised."""
    names, label, note = set(map(plain_name, table)), plain_name(label), context.notes.append
    sexes, sites = dict(_SEXES), {}
    if {"subid", "siteid", "dxgroup"} <= names:
        sexes |= {"1": "male", "2": "female"}
        if label == "dxgroup":
            note("ABIDE's codes for DX_GROUP are classes=control=2,autism=1.")
    elif "dx" in names and names & {"scandirid", "adhdindex"}:
        sexes |= {"1": "male", "0": "female"}
        sites = {str(code): name for code, name in enumerate(_ADHD200_SITES, 1)}
        if label == "dx":
            note("ADHD-200's codes for DX, with subtypes merged, are classes=control=0,adhd=1+2+3.")
    if "sex" in people:
        people["sex"] = people["sex"].map(lambda v: sexes.get(v.lower(), v), na_action="ignore")
    if "site" in people:
        written = people["site"].dropna().unique()
        merged = {site: same[1] for site in written if (same := _SAMPLES.fullmatch(site))}
        if merged:
            note(f"Samples of one institution count as one site: {some(sorted(merged))}.")
        sites |= merged
        people["site"] = people["site"].map(lambda v: sites.get(v, v), na_action="ignore")
