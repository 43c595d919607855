"""The two ways in which series and matrices come: a file for each run, or one stack."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.readers import matching
from edgequad_lib.cohorts.readers.discovery import Found
from edgequad_lib.cohorts.readers.filenames import Entry, side_file
from edgequad_lib.cohorts.readers.findings import Findings, count
from edgequad_lib.cohorts.readers.participants import check_unique, describe, id_key
from edgequad_lib.cohorts.readers.recordings import Recording, censor, read_file
from edgequad_lib.cohorts.readers.request import Request
from edgequad_lib.cohorts.readers.roster import join, load_people
from edgequad_lib.cohorts.readers.settings import Selection, limits
from edgequad_lib.cohorts.readers.stacks import Stack, read_stack
from edgequad_lib.errors import InputError


def from_files(entries: Sequence[Entry], request: Request, findings: Findings) -> list[Recording]:
    """Read each file. Those that fail are entered in ``findings``."""
    selection, reading = request.selection, request.reading
    each, whole = limits(selection)
    sizes = [entry.path.stat().st_size for entry in entries if entry.path.is_file()]
    whole.check(sum(size for size in sizes if size <= each.n_bytes), "The files add up to")
    recordings, held = [], 0
    for entry in entries:
        with findings.checking(entry.subject, source := findings.name(entry.path)):
            recording = Recording(entry.subject, source, read_file(entry.path, reading, each))
            if entry.form == "bids" and entry.kind == "series":
                outliers, motion = (side_file(entry.path, s) for s in ("outliers", "motion"))
                volumes, recording = len(recording.grid.values), censor(recording, outliers, motion)
                if len(recording.grid.values) < volumes:
                    findings.note("Volumes that XCP-D marks as outliers were dropped.")
            recordings.append(recording)
            held += recording.grid.values.nbytes
        whole.check(held, "The files unpack to more than")
    if entries[0].form == "bids" and "meas-PearsonCorrelation" in entries[0].variant:
        findings.note("giga_connectome's matrices are Ledoit-Wolf shrunk, unlike its series.")
    if entries[0].form == "xu" and entries[0].kind == "matrix":
        findings.note(
            "The released matrices of Xu et al. are Ledoit-Wolf shrunk, unlike their series."
        )
    return _processed(recordings, findings) if entries[0].form == "conn" else recordings


def from_stack(
    found: Found, request: Request, findings: Findings
) -> tuple[Entry, pd.DataFrame, list[Recording]]:
    """Read one file of all subjects.

    Returns
    -------
    entry : Entry
        With what the content adds to the name.
    subjects : DataFrame
        As from :func:`~edgequad_lib.cohorts.readers.roster.join`.
    recordings : list of Recording
    """
    entry, selection, reading = found.first, request.selection, request.reading
    file = entry.path.name
    people = load_people(found, request, Findings(findings.root), needed=False)
    stack = read_stack(
        entry.path, reading, limits(selection)[1], None if people is None else len(people)
    )
    if stack.form == "conn":
        entry = replace(entry, form="conn", kind="matrix", scale="z")
    elif stack.form == "bnt":
        entry = replace(entry, form="bnt", kind="series")
    size = len(stack.grids)
    if size == 1 and request.labelled:
        shape = " × ".join(map(str, stack.grids[0].values.shape))
        raise InputError(
            f"{entry.path} holds one array of {shape}, which is one subject's scan. Give the "
            "folder of all subjects. If each row holds a subject's edges,"
            " set the data option triangle."
        )
    names = stack.ids or (
        [entry.subject or file] if size == 1 else list(map(str, range(1, size + 1)))
    )
    check_unique(names, file)
    own_labels = "label" in stack.table and request.table is None
    if own_labels or (not request.labelled and request.table is None and not stack.ids):
        people = _own_table(stack, names, request, file, findings)
        rows = {name: name for name in names}
    else:
        people = load_people(found, request, findings, needed=request.labelled)
        rows = {} if people is None else _rows(stack, names, people, selection, findings)
    own = {name: name for name in names}
    subjects = join(
        own, rows, people, findings, labelled=request.labelled, classes={}, without_file=set()
    )
    ids = dict(zip(subjects["name"], subjects.index, strict=True))
    recordings = [
        Recording(ids[name], f"{file} (subject {name})", grid)
        for name, grid in zip(names, stack.grids, strict=True)
        if name in ids
    ]
    return entry, subjects, _processed(recordings, findings) if entry.form == "conn" else recordings


def _own_table(
    stack: Stack, names: list[str], request: Request, file: str, findings: Findings
) -> pd.DataFrame:
    table = (
        stack.table.assign(subject_id=names)
        if len(stack.table)
        else pd.DataFrame({"subject_id": names})
    )
    columns = replace(request.columns, id="subject_id", needs_label=request.labelled)
    if not stack.ids and len(names) > 1:
        findings.note(f"{file} has no ids, so subjects are numbered by their position, from 1.")
    return describe(table, columns, file, findings.note)


def _rows(
    stack: Stack, names: list[str], people: pd.DataFrame, selection: Selection, findings: Findings
) -> dict[str, str]:
    if stack.ids or len(names) == 1:
        return matching.match_ids(names, list(people.index), within=True)
    row_order = stack.form != "conn" or selection.order == "table"
    rows = matching.match_positions(
        {name: int(name) for name in names}, people, row_order=row_order
    )
    how = "column position" if "position" in people else "rows, in their order"
    findings.note(
        f"The stack's {count(len(names), 'scan')} have no ids; they follow the table's {how}."
    )
    # A position that no row claims must not be mistaken for another subject's id.
    taken = {id_key(subject) for subject in rows.values()}
    names[:] = [n if n in rows or id_key(n) not in taken else f"position {n}" for n in names]
    return rows


def _processed(recordings: list[Recording], findings: Findings) -> list[Recording]:
    """Leave out the subjects whom CONN has not processed: it fills their matrices with NaN."""
    empty = {r.subject for r in recordings if np.isnan(r.grid.values).all()}
    findings.excluded |= dict.fromkeys(sorted(empty), "not processed by CONN")
    return [recording for recording in recordings if recording.subject not in empty]
