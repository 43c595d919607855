"""The participants table: finding its columns, and cleaning their values."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.classes import names_controls
from edgequad_lib.cohorts.column_types import is_missing, read_column, rule_for
from edgequad_lib.cohorts.columns import id_key, plain_name, value_key, without_decimals
from edgequad_lib.cohorts.readers.context import Context, unreadable
from edgequad_lib.cohorts.readers.table_files import USUAL_NAMES
from edgequad_lib.errors import InputError, some, unknown

#: Columns that serve only to join the rows to the scans.
JOINING = ("subject_id", "_written", "_file", "_position", "_session")
_RESERVED = (*JOINING, "label", "site", "age", "sex", "motion", "minutes")
# Only known institutions are merged: elsewhere, Site_1 and Site_2 are two places.
_SAMPLES = re.compile(
    r"((?:ABIDEII-)?(?:UM|UCLA|Leuven|CMU|MaxMun|Peking|NYU|KKI|OHSU))_(?:\d|[a-d])", re.IGNORECASE
)
_ADHD200_SITES = ("Peking", "Brown", "KKI", "NeuroIMAGE", "NYU", "OHSU", "Pittsburgh", "WashU")
_WITH_VALUES = ("label", "site", "sex", "age", "motion")


def describe(table: pd.DataFrame, context: Context, needs_label: bool) -> pd.DataFrame:
    """Find the columns of a table of text, and clean their values.

    The result has those of ``label``, ``site``, ``age``, ``sex``, ``motion`` and ``JOINING`` that
    were found, and then the table's own columns. ``_written`` keeps what stood for a missing label.
    """
    source, note = table.attrs["path"].name, context.notes.append
    found = {role: role_column(table, role, needs_label, context) for role in USUAL_NAMES}
    found = {role: name for role, name in found.items() if name and role != "split"}
    target = plain_name(context.columns.get("target", ""))
    if "label" in found and plain_name(found["label"]) == target:
        del found["label"]
    note(f"Columns of {source}: {', '.join(f'{role} = {name!r}' for role, name in found.items())}.")
    used = {plain_name(name) for name in (*found.values(), *context.columns.values())}
    idle = (name for name in table if plain_name(name) not in used)
    context.leave(f"Columns of {source}, which are kept in the subjects' table", idle)
    if "id" in found:
        nameless = np.array([is_missing(text) or not id_key(text) for text in table[found["id"]]])
        if nameless.all():
            raise InputError(f"The column {found['id']!r} of {source} holds no id. Set id_column.")
        context.leave(f"Rows of {source} without an id", map(str, np.flatnonzero(nameless) + 1))
        table = table[~nameless]
    sidecars = _sidecars(table, context)
    columns: dict[str, object] = {}

    def read(key: str, name: str, role: str) -> None:
        texts, sidecar = list(table[name]), sidecars.get(plain_name(name))
        if role == "label" and sidecar and not _names_classes(sidecar, texts, context):
            sidecar = None
        rule = rule_for(context.rules, name, *(r for r in found if found[r] == name))
        columns[key], context.column_types[key] = read_column(name, texts, role, rule, sidecar)

    for role, name in found.items():
        if role in _WITH_VALUES:
            read(role, name, role)
        else:
            key = "subject_id" if role == "id" else f"_{role}"
            columns[key] = list(map(without_decimals, table[name]))
    quantities = {found[role]: role for role in ("age", "motion") if role in found}
    for name in table:
        if found.get("id" if name == "subject_id" else name) != name:
            role = quantities.get(name, "target" if plain_name(name) == target != "" else "")
            read(f"{name} (table)" if name in _RESERVED else name, name, role)
    people = pd.DataFrame(columns)
    _note_changes(found, context)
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
    blank = table[label].map(lambda text: is_missing(text) or text.lower() in ("none", "no"))
    for name in table.columns.drop(label) if "label" not in context.columns else ():
        values = table[name].unique()
        controls = [value for value in values if len(values) <= 6 and names_controls([value])]
        if controls and blank[table[name].isin(controls)].mean() > 0.5:
            raise InputError(
                f"In {path.name}, {label!r} has the usual name for a label, but the controls have "
                f"none there, and {name!r} holds {some(values)}. Choose with label_column."
            )


def _sidecars(table: pd.DataFrame, context: Context) -> dict[str, Any]:
    """Return each column's entry in the BIDS JSON files beside the tables, by its plain name."""
    entries: dict[str, Any] = {}
    for path in (one.with_suffix(".json") for one in table.attrs.get("paths", ())):
        if not path.is_file():
            continue
        try:
            with unreadable("a JSON object"):
                own = {
                    n: e for n, e in json.loads(path.read_bytes()).items() if isinstance(e, dict)
                }
        except InputError as error:
            raise InputError(
                f"{path}, which says what the table's codes mean, {error} Repair or remove it."
            ) from error
        for name, entry in own.items():
            entries.setdefault(plain_name(name), entry)
            entries[plain_name(f"{path.stem}.{name}")] = entry
        context.unread.pop(path, None)
    return entries


def _names_classes(sidecar: dict[str, Any], labels: list[str], context: Context) -> bool:
    """Say whether a sidecar's levels should name the classes: only to say who the controls are."""
    if context.classes_given or names_controls(labels):
        return False
    return names_controls(read_column("label", labels, "label", None, sidecar)[1].levels)


def _note_changes(found: dict[str, str], context: Context) -> None:
    """Say which values of the label, site, age and motion were not taken as they are written."""
    for role in (role for role in _WITH_VALUES if role in found):
        how, name = context.column_types[role], found[role]
        if how.names and role != "sex":
            changes = (f"{written!r} as {level!r}" for written, level in how.names.items())
            context.notes.append(f"In {name!r}, values were read like this: {some(changes)}.")
        if how.missing:
            context.notes.append(f"In {name!r}, these count as missing: {some(how.missing)}.")
        if how.ranges:
            context.notes.append(f"In {name!r}, each range counts as its midpoint.")


def _decode(people: pd.DataFrame, table: pd.DataFrame, label: str, context: Context) -> None:
    """Spell out sex and site, with the codes of the two consortia whose tables are recognised."""
    names, label, note = set(map(plain_name, table)), plain_name(label), context.notes.append
    sexes: dict[str, str] = {}
    sites: dict[str, str] = {}
    if {"subid", "siteid", "dxgroup"} <= names:
        sexes |= {"1": "male", "2": "female"}
        if label == "dxgroup":
            note("ABIDE's codes for DX_GROUP are classes=control=2,autism=1.")
    elif "dx" in names and names & {"scandirid", "adhdindex"}:
        sexes |= {"1": "male", "0": "female"}
        sites = {str(code): name for code, name in enumerate(_ADHD200_SITES, 1)}
        if label == "dx":
            note("ADHD-200's codes for DX, with subtypes merged, are classes=control=0,adhd=1+2+3.")
    if "site" in people:
        written = people["site"].dropna().unique()
        merged = {site: same[1] for site in written if (same := _SAMPLES.fullmatch(site))}
        if merged:
            note(f"Samples of one institution count as one site: {some(sorted(merged))}.")
        sites |= merged
    for role, new in (("sex", sexes), ("site", sites)):
        if role in people and new:
            people[role] = people[role].replace(new)
            how = context.column_types[role]
            spellings = {**how.names, **{value_key(old): level for old, level in new.items()}}
            levels = sorted(people[role].dropna().unique())
            context.column_types[role] = replace(how, levels=levels, names=spellings)
