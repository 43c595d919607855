"""The tables that a study keeps become one table of text.

Tables of different subjects, such as a sheet for each site, are *stacked*. Tables that say more
about the same subjects, such as BIDS's ``sessions.tsv`` and ``phenotype/``, are *joined* by id,
in :mod:`.joining`.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from edgequad_lib.cohorts.classes import names_controls
from edgequad_lib.cohorts.columns import id_key, plain_name
from edgequad_lib.cohorts.readers.context import Context, without_numbers
from edgequad_lib.cohorts.readers.joining import ROLES, column_for, joined, paths_of
from edgequad_lib.cohorts.readers.table_files import read_sheets, read_small_table, role_of, tidy
from edgequad_lib.cohorts.readers.text_files import UNICODE
from edgequad_lib.errors import some

_SET_ASIDE = re.compile(
    r"(?i)exclu|drop.?out|dropped|withdrawn|rejected|removed|failed|pilot|backup"
)


def study_table(
    sources: Sequence[Path | pd.DataFrame], of_subjects: dict[Path, str], context: Context
) -> pd.DataFrame | None:
    """Merge the participants tables with all that supplements them; None if there is no table.

    ``of_subjects`` are the small tables of one subject each, with that subject's id. The result's
    ``attrs["path"]`` is its main file, and ``attrs["paths"]`` are all files that went into it.
    """
    tables = []
    if sources:
        tables.append(_stacked([one_table(source, context) for source in sources], context))
    files = [source for source in sources if isinstance(source, Path)]
    folders = _study_folders(files, context)
    tables += _subjects_tables(of_subjects, context)
    tables += [one_table(path, context) for path in _phenotypes(folders, files)]
    if (sessions := _sessions(folders, context)) is not None:
        tables.append(sessions)
    return joined(tables[0], tables[1:], context) if tables else None


def one_table(source: Path | pd.DataFrame, context: Context) -> pd.DataFrame:
    """Return a file's table, or a DataFrame, as text."""
    if isinstance(source, pd.DataFrame):
        counted = source.index.name is None and pd.api.types.is_integer_dtype(source.index)
        if not counted and "id" not in map(role_of, source):
            source = source.reset_index(names=source.index.name or "subject_id")
        table = source.astype(object).where(source.notna(), "").map(tidy).rename(columns=str)
        table.attrs = {"path": Path("the table"), "paths": ()}
        return table.reset_index(drop=True)
    sheets = read_sheets(source)
    table = next(iter(sheets.values()))
    if (encoding := table.attrs.get("encoding", "utf-8")) not in UNICODE:
        words = sorted({cell for cell in table.to_numpy().flat if not cell.isascii()})
        context.warnings.append(
            f"{source.name} is not in Unicode, and was read as {encoding}. If "
            f"{some(words, 3) or 'a name'} should be spelt otherwise, save the table as UTF-8."
        )
    if table.attrs.get("bare") and (
        role_of(source.stem) == "label" or _asked(source.stem, context)
    ):
        table.columns = [source.stem]  # y.npy holds y
    for sheet in sheets.values():
        sheet.attrs = {"path": source, "paths": (source,)}
    return _workbook(sheets, context) if len(sheets) > 1 else table


def _asked(name: str, context: Context) -> bool:
    return plain_name(name) in map(plain_name, context.columns.values())


def _workbook(sheets: dict[str, pd.DataFrame], context: Context) -> pd.DataFrame:
    """Stack the sheets that are like the main one, and join those with other columns."""
    main_name, main = next(iter(sheets.items()))
    file = main.attrs["path"].name
    usable = {
        name: sheet
        for name, sheet in sheets.items()
        if column_for(sheet, "id", context) and not _SET_ASIDE.search(name)
    } or {main_name: main}
    main = next(iter(usable.values()))
    alike = {name: sheet for name, sheet in usable.items() if _is_like(sheet, main, context)}
    further = [sheet for name, sheet in usable.items() if name not in alike]
    for name, sheet in usable.items():
        sheet.attrs["name"] = name
    context.notes.append(f"Sheets of {file} that were read: {some(map(repr, usable))}.")
    context.leave(f"Sheets of {file}", (name for name in sheets if name not in usable))
    if len(alike) > 1:
        for name, sheet in alike.items():
            sheet["sheet"] = name
        main = _stacked(list(alike.values()), context)
        if role := _role_of_sheets(main, context):
            main[role] = main.pop("sheet")
            context.notes.append(f"The names of the sheets were taken for the {role}.")
    return joined(main, further, context)


def _is_like(sheet: pd.DataFrame, main: pd.DataFrame, context: Context) -> bool:
    """Tell whether two sheets share most of their columns besides the id."""

    def columns(table: pd.DataFrame) -> set[str]:
        ids = column_for(table, "id", context)
        return {role_of(name) or plain_name(name) for name in table if name != ids}

    own, usual = columns(sheet), columns(main)
    return 2 * len(own & usual) >= max(len(own), len(usual))


def _role_of_sheets(table: pd.DataFrame, context: Context) -> str:
    """Say whether the stacked sheets' names are classes or sites, where no column gives those."""
    names, label = table["sheet"].unique(), column_for(table, "label", context)
    if _asked("sheet", context):
        return ""
    if names_controls(names):
        return "" if label or "label" in context.columns else "label"
    if label and (table.groupby("sheet")[label].nunique() == 1).all():
        return ""  # a sheet for each class, under other names
    ids = table[column_for(table, "id", context)].map(id_key)
    same_subjects = table["sheet"].groupby(ids).nunique().drop([()], errors="ignore").max() > 1
    unnamed = all(re.fullmatch(r"(?i)sheet ?#|train\w*|test\w*", without_numbers(n)) for n in names)
    has_site = "site" in context.columns or column_for(table, "site", context)
    return "" if same_subjects or unnamed or has_site else "site"


def _stacked(tables: Sequence[pd.DataFrame], context: Context) -> pd.DataFrame:
    """Put tables one below another. Columns of one role, or of nearly one name, become one."""
    if len(tables) == 1:
        return tables[0]
    spellings: dict[tuple[str, str], str] = {}
    roles_by_header: dict[tuple[str, ...], dict[str, str]] = {}
    parts = []
    for table in tables:
        if (header := tuple(table)) not in roles_by_header:
            roles_by_header[header] = {column_for(table, role, context): role for role in ROLES}
        roles, names = roles_by_header[header], []
        for name in table:
            key = ("role", roles[name]) if name in roles else ("name", plain_name(name))
            usual = spellings.setdefault(key, name)
            names.append(name if usual in table else usual)
        parts.append(table.set_axis(names, axis=1))
    stacked = pd.concat(parts, ignore_index=True).fillna("")
    stacked.attrs = tables[0].attrs | {"paths": paths_of(tables)}
    return stacked


def _study_folders(files: list[Path], context: Context) -> list[Path]:
    """Return the folders that may be the root of a BIDS study: the scans', and the table's."""
    folders = [context.root] if context.root.is_dir() else []
    for file in files[:1]:
        if file.parent.name == "phenotype":
            folders.append(file.parent.parent)
        elif file.stem == "participants":
            folders.append(file.parent)
    return list({folder.resolve(): folder for folder in reversed(folders)}.values())


def _phenotypes(folders: list[Path], read: list[Path]) -> list[Path]:
    """Return BIDS's ``phenotype/*.tsv``, and ``participants.tsv`` if one of those was given."""
    paths = [path for folder in folders for path in sorted(folder.glob("phenotype/[!.~]*.[tc]sv"))]
    if read and read[0].parent.name == "phenotype":
        paths = [*read[0].parent.parent.glob("participants.[tc]sv"), *paths]
    done = {path.resolve() for path in read}
    return [path for path in paths if path.resolve() not in done]


def _sessions(folders: list[Path], context: Context) -> pd.DataFrame | None:
    """Read BIDS's ``sub-*_sessions.tsv``, or the one ``sessions.tsv`` of all subjects."""
    paths = [path for folder in folders for path in sorted(folder.glob("sub-*/sub-*_sessions.tsv"))]
    paths += [path for path in context.unread if path.name.endswith("_sessions.tsv")]
    by_subject = {p.name.partition("_")[0]: p for p in paths if p.name.startswith("sub-")}
    for folder in folders:
        if by_subject:
            tables = [_of_subject(path, subject, context) for subject, path in by_subject.items()]
            tables += _unlisted_sessions(folders, list(by_subject))
            table, name = _stacked(tables, context), folder / "sessions.tsv"
            table.attrs = {"path": name, "paths": (name, *paths_of(tables)), "of_sessions": True}
            return table
        if (folder / "sessions.tsv").is_file():
            table = one_table(folder / "sessions.tsv", context)
            table.attrs["of_sessions"] = True
            return table
    return None


def _unlisted_sessions(folders: list[Path], listed: list[str]) -> list[pd.DataFrame]:
    """Return empty rows for subjects with several sessions but no file to tell their values."""
    paths = (path for folder in folders for path in folder.glob("sub-*/ses-*"))
    found = sorted({(path.parent.name, path.name) for path in paths})
    rows = pd.DataFrame(found, columns=["participant_id", "session_id"], dtype=object)
    subjects = rows["participant_id"]
    rows = rows[subjects.duplicated(keep=False) & ~subjects.isin(listed)]
    rows.attrs = {"path": Path("sessions.tsv"), "paths": ()}
    return [] if rows.empty else [rows]


def _subjects_tables(of_subjects: dict[Path, str], context: Context) -> list[pd.DataFrame]:
    """Return a stacked table for each kind of small table, such as ``*/demographics.csv``."""
    kinds: dict[str, list[pd.DataFrame]] = {}
    for path, subject in of_subjects.items():
        kind = without_numbers(path.name.replace(subject, ""))
        kinds.setdefault(kind, []).append(_of_subject(path, subject, context))
    return [_stacked(tables, context) for tables in kinds.values()]


def _of_subject(path: Path, subject: str, context: Context) -> pd.DataFrame:
    """Read one subject's table, and add the id and the session that its path gives."""
    table = read_small_table(path)
    table.attrs = {"path": path, "paths": (path,)}
    if not column_for(table, "id", context):
        table.insert(0, context.columns.get("id", "participant_id"), subject)
    session = re.search(r"ses-[A-Za-z0-9]+", "/".join(path.parts[-3:]))
    if session and not column_for(table, "session", context):
        table.insert(1, "session_id", session[0])
    table.attrs["of_sessions"] = bool(column_for(table, "session", context))
    return table
