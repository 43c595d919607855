"""Finding the tables of subjects among a dataset's files."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from os.path import commonpath, commonprefix
from pathlib import Path

from edgequad_lib.cohorts.columns import plain_name
from edgequad_lib.cohorts.readers.context import Context, grouped, without_numbers
from edgequad_lib.cohorts.readers.table_files import read_small_table, read_table, role_of
from edgequad_lib.errors import InputError, some

_TABLE_ENDINGS = (".csv", ".tsv", ".xlsx", ".xls", ".txt")
# The better a name suits a participants table, the earlier it comes.
_TABLE_NAMES = ("^participants$", "participants|phenotyp|metadata", "labels|subjects|demograph")
_LABELS = re.compile(r"(?i)(y(_all)?|dx|diagnos[ie]s|(label|target|group)s?)\.(npy|csv|tsv|txt)")
_CONVENTIONAL = 2  # names of a rank below this are trusted outside the folder too
_SMALL_BYTES, _SMALL_ROWS = 10_000, 8  # of one subject's table, which may have a row for each visit


def possible_tables(files: list[Path]) -> dict[Path, int]:
    """Return the files that look like participants tables, each with the rank of its name."""
    texts = [f for f in files if f.suffix.lower() in _TABLE_ENDINGS and f.name[:4] != "sub-"]
    families = Counter(without_numbers(file.name) for file in texts)
    alone = [file for file in texts if families[without_numbers(file.name)] == 1]
    tables = {file: rank for file in texts if (rank := _rank(file)) < _CONVENTIONAL}
    for file in sorted(alone, key=lambda file: (_rank(file), len(file.parts)))[:10]:
        if file not in tables and (_rank(file) < len(_TABLE_NAMES) or _describes_people(file)):
            tables[file] = _rank(file)
    bare = (file for file in files if file not in tables and _LABELS.fullmatch(file.name))
    return tables | dict.fromkeys(bare, len(_TABLE_NAMES) + 1)


def choose_tables(tables: dict[Path, int], scans: Iterable[Path], root: Path) -> list[Path]:
    """Return the table that belongs to the scans, or one for each site; nothing if none does."""
    parents = {scan.parent for scan in scans}
    folders = {folder for parent in parents for folder in (parent, *parent.parents)}
    near = {table: rank for table, rank in tables.items() if table.parent in folders}
    # BIDS's phenotype folder supplements a table. It stands in for one only if none is found.
    near = near or {t: rank for t, rank in tables.items() if t.parent.name != "phenotype"}
    for parent in root.resolve().parents[:2]:
        if not near and root.is_dir():
            named = (f for f in parent.glob("[!.~]*") if f.suffix.lower() in _TABLE_ENDINGS)
            near = {file: _rank(file) for file in named if _rank(file) < _CONVENTIONAL}
    best = sorted(table for table, rank in near.items() if rank == min(near.values()))
    if len(best) > 1 and not _are_by_site(best):
        raise InputError(f"The table could be any of {some(best)}. Choose one with participants.")
    return best


def refuse_several_cohorts(tables: dict[Path, int], subjects: dict[Path, str]) -> None:
    """Ask about folders that each hold scans and a table, if no table covers them all.

    ``subjects`` has the subject of each scan's file.
    """
    above = Path(commonpath([scan.parent for scan in subjects]))
    scans = grouped(list(subjects), lambda scan: scan.relative_to(above).parts[0])
    named = [table for table, rank in tables.items() if rank <= len(_TABLE_NAMES)]
    own = {name: [t for t in named if t.is_relative_to(above / name)] for name in scans}
    described = [table for found in own.values() for table in found]
    of_one_subject = all(len({subjects[scan] for scan in one}) == 1 for one in scans.values())
    if (
        sum(map(bool, own.values())) < 2
        or any(above.is_relative_to(table.parent) for table in named)
        or _are_by_site(described)
        or (of_one_subject and len(scans) > 2)
    ):
        return
    raise InputError(
        f"{above} holds several cohorts, each with a table of its own: {some(scans)}. To pool "
        f"them, set dataset={'+'.join(str(above / name) for name in list(scans)[:8])}. "
        "To study one, give its folder."
    )


def _are_by_site(tables: list[Path]) -> bool:
    """Say whether tables are named like a consortium's, which has one for each site."""
    phenotypic = all("phenotypic" in table.name.lower() for table in tables)
    return phenotypic and len({table.stem for table in tables}) == len(tables)


def _rank(file: Path) -> int:
    ranks = (rank for rank, names in enumerate(_TABLE_NAMES) if re.search(names, file.stem.lower()))
    return next(ranks, len(_TABLE_NAMES))


def _describes_people(file: Path) -> bool:
    with suppress(InputError, OSError):
        if file.stat().st_size <= 2e6:  # a larger one is too slow to try on a guess
            roles = set(map(role_of, read_table(file).columns)) - {"", "session", "split"}
            return len(roles) >= (1 if file.suffix.lower() == ".xlsx" else 2)
    return False


def tables_of_subjects(files: list[Path], root: Path, context: Context) -> dict[Path, str]:
    """Return the small tables that describe one subject each, with the id in each one's path."""
    texts = [
        f for f in files if f.suffix.lower() in _TABLE_ENDINGS and f.parent.name != "phenotype"
    ]
    texts = [f for f in texts if not re.search(r"_task-|_(sessions|scans)$", f.stem)]
    # A family shares the last word of its names, as in P01/info.csv and ABC/ABC_info.csv.
    families = grouped(texts, lambda file: re.split("[_ -]", without_numbers(file.name))[-1])
    tables: dict[Path, str] = {}
    for family in families.values():
        samples = family[:: max(1, len(family) // 3)]
        if len(family) > 2 and any(_describes_one_subject(file, context) for file in samples):
            tables |= _owners([file for file in family if file.parent != root] or family, root)
    return tables if len(tables) < len(files) else {}


def _describes_one_subject(file: Path, context: Context) -> bool:
    asked_for = set(map(plain_name, context.columns.values()))
    with suppress(InputError, OSError):
        if file.stat().st_size <= _SMALL_BYTES:
            table = read_small_table(file)
            telling = [
                name
                for name in table
                if role_of(name) in ("label", "site", "age", "sex") or plain_name(name) in asked_for
            ]
            if len(table) == 1 and table.shape[1] < 6:  # too few values for a vector of edges
                return True
            one_subject = all(table[name].nunique() == 1 for name in table if role_of(name) == "id")
            return bool(set(telling) - {"y"}) and one_subject and len(table) <= _SMALL_ROWS
    return False


def _owners(family: list[Path], root: Path) -> dict[Path, str]:
    """Take each file's subject from BIDS's ``sub-``, or from the step that varies the most."""
    paths = [file.relative_to(root).with_suffix("").as_posix() for file in family]
    marks = [re.search(r"(?<![A-Za-z0-9])sub-[A-Za-z0-9]+", path) for path in paths]
    if all(marks):
        return {file: mark[0] for file, mark in zip(family, marks, strict=True) if mark}
    steps = [[step for step in path.split("/") if not step.startswith("ses-")] for path in paths]
    names = max(zip(*steps, strict=False), key=lambda names: len(set(names)))
    ending = re.search(r"[_ -].*", commonprefix([name[::-1] for name in names])[::-1])  # noqa: RUF071
    return {
        file: name.removesuffix(ending[0] if ending else "")
        for file, name in zip(family, names, strict=True)
    }
