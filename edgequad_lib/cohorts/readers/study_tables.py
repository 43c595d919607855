"""The tables that a study keeps become one table of text."""

from pathlib import Path

import pandas as pd

from edgequad_lib.cohorts.classes import names_controls
from edgequad_lib.cohorts.columns import id_key
from edgequad_lib.cohorts.readers.context import Context
from edgequad_lib.cohorts.readers.table_files import read_sheets, role_of, tidy
from edgequad_lib.errors import some


def one_table(source: Path | pd.DataFrame, context: Context) -> pd.DataFrame:
    """Return a table as text, with its file in ``attrs["path"]``."""
    if isinstance(source, pd.DataFrame):
        counted = source.index.name is None and pd.api.types.is_integer_dtype(source.index)
        if not counted and "id" not in map(role_of, source):
            source = source.reset_index(names=source.index.name or "subject_id")
        table = source.astype(object).where(source.notna(), "").map(tidy).rename(columns=str)
        table.attrs = {"path": Path("the table"), "paths": ()}
        return table
    sheets = read_sheets(source)
    table, used = next(iter(sheets.values())), list(sheets)[:1]
    ids = [name for name in table if role_of(name) == "id" or name == context.columns.get("id")]
    labels = [n for n in table if role_of(n) == "label" or n == context.columns.get("label")]
    alike = {name: sheet for name, sheet in sheets.items() if ids and ids[0] in sheet}
    keys = [key for sheet in alike.values() for key in set(map(id_key, sheet[ids[0]])) if key]
    # Sheets of different subjects, and of one class each, make one table.
    if len(alike) > 1 and len(set(keys)) == len(keys) and (table[labels].nunique() == 1).all():
        table = pd.concat([sheet.assign(sheet=name) for name, sheet in alike.items()]).fillna("")
        table, used = table.reset_index(drop=True), list(alike)
        if not labels and names_controls(used):
            table["label"] = table.pop("sheet")
    if len(sheets) > 1:
        context.notes.append(f"Sheets of {source.name} that were read: {some(map(repr, used))}.")
        context.leave(f"Sheets of {source.name}", (name for name in sheets if name not in used))
    if table.attrs.get("encoding") in ("cp1252", "latin_1"):
        words = sorted({cell for cell in table.to_numpy().flat if not cell.isascii()})
        context.warnings.append(
            f"{source.name} is not in Unicode, and was read as Western European text. If "
            f"{some(words, 3) or 'a name'} should be spelt otherwise, save the table as UTF-8."
        )
    table.attrs = {"path": source, "paths": (source,)}
    return table
