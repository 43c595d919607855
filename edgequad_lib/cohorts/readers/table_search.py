"""Finding the participants table beside the scans."""

import os
import re
from collections import Counter
from pathlib import Path

from edgequad_lib.cohorts.readers.tables import USUAL_NAMES, plain_name, read_table
from edgequad_lib.errors import InputError, some

_TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".xls", ".txt")
# The better a name suits a participants table, the earlier it comes.
_TABLE_NAMES = ("^participants$", "participants|phenotyp|metadata", "labels|subjects|demograph")
_CONVENTIONAL = 2  # names of a rank below this are trusted outside the folder too


def possible_tables(files: list[Path]) -> dict[Path, int]:
    """Return the files that look like participants tables, each with the rank of its name."""
    texts = [
        f for f in files if f.suffix.lower() in _TABLE_ENDINGS and not f.name.startswith("sub-")
    ]
    families = Counter(re.sub(r"\d+", "", file.name) for file in texts)
    alone = [file for file in texts if families[re.sub(r"\d+", "", file.name)] == 1]
    tables = {file: rank for file in texts if (rank := _rank(file)) < _CONVENTIONAL}
    for file in sorted(alone, key=lambda file: (_rank(file), len(file.parts)))[:10]:
        if file not in tables and (_describes_people(file) or _rank(file) < len(_TABLE_NAMES)):
            tables[file] = _rank(file)
    return tables


def choose_tables(root: Path, tables: dict[Path, int], scans: list[Path]) -> list[Path]:
    """Return the table that belongs to the scans, or one for each site; nothing if none does."""
    folders = {
        folder for parent in {scan.parent for scan in scans} for folder in (parent, *parent.parents)
    }
    near = {table: rank for table, rank in tables.items() if table.parent in folders} or tables
    for parent in root.resolve().parents[:2]:
        if not near and os.access(parent, os.R_OK):
            named = (f for f in parent.iterdir() if f.suffix.lower() in _TABLE_ENDINGS)
            near = {
                f: _rank(f) for f in named if _rank(f) < _CONVENTIONAL and f.name[0] not in ".~"
            }
    best = sorted(table for table, rank in near.items() if rank == min(near.values()))
    by_site = all("phenotypic" in table.name.lower() for table in best)
    if len(best) > 1 and not (by_site and len({table.stem for table in best}) == len(best)):
        raise InputError(
            f"Several files could be the participants table: {some(best)}. "
            "Choose one with participants."
        )
    return best


def _rank(file: Path) -> int:
    ranks = (rank for rank, names in enumerate(_TABLE_NAMES) if re.search(names, file.stem.lower()))
    return next(ranks, len(_TABLE_NAMES))


def _describes_people(file: Path) -> bool:
    try:
        if file.stat().st_size > 2e6:  # too slow to try on a guess
            return False
        names = set(map(plain_name, read_table(file).columns))
    except (InputError, OSError):
        return False
    has = [bool(names & set(" ".join(usual).split())) for usual in USUAL_NAMES.values()]
    return sum(has) >= 2 or (file.suffix.lower() == ".xlsx" and any(has))
