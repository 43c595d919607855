"""Rows that are not separate people: one scan under two ids, repeated visits, relatives.

If such rows fall into training and test, a model scores by recognising the person. So they are
looked for in the scans, the ids and the columns, and every split keeps them together.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from scipy.stats import norm

from edgequad_lib.cohorts import fingerprints as prints
from edgequad_lib.cohorts.cohort import SAME_SCAN, Cohort, Tie
from edgequad_lib.cohorts.columns import plain_name, tokens, value_key
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.connectomes.scans import Scans

#: Sets of rows, as their positions in the cohort.
Rows = list[list[int]]

#: Two scans whose correlations differ by less than this, as a root mean square, are one scan.
_SAME_EDGES = 0.005
#: So are two that stand out as alike, if their fingerprints correlate above this.
_SAME_FINGERPRINT = 0.75
#: Scans stand out as alike if all others are this many standard deviations less like them.
_CLEAR_GAP = 6
#: A smaller gap will do in a cohort of which a tenth has it, which strangers never do.
_COMMON_GAP = 2.5
_MOST_ALIKE = 20

#: The chance that any column of a cohort of strangers is taken for one of persons.
_FALSE_ALARM = 0.005
#: Rows that share a value must also be this many standard deviations more alike than others.
_LEAST_EXCESS = 0.5
_MOST_PAIRS = 300
_USUAL_FAMILY, _LARGEST_FAMILY = 4, 10
_FEWEST_PERSONS = 6
_PERSON_OR_FAMILY = re.compile(
    r"((src|orig|original)?(sub|subj|subject|participant|person|patient|individual|pt|r|gu|f)"
    r"|.*(fam|family|household|twins?|pair|sibship|siblings?|kinship|mother|father|pedigree))"
    r"(?P<id>id|no|nr|num|number|code)?"
)
_VISIT = re.compile(  # how an id ends if it names one of a person's scans
    r"(?i)(?<=\d)[\W_]*((ses(sion)?|run)-\w+|(ses|session|run|visit|scan|rest|wave|tp|[vtm])[\W_]?\d+"
    r"|bl|baseline|followup|pre|post|retest)$"
)
_IDS = "ids that differ only by a visit"


def with_ties(cohort: Cohort) -> Cohort:
    """Record what ties rows together. A column counts only for rows that nothing else has tied."""
    search = _Search(cohort)
    alike = [alike_scans(scans, search.cells) for scans in cohort.views]
    copies = [*_rows_by_value(cohort.scan_hashes), *(rows for one in alike for rows in one.copies)]
    search.add(SAME_SCAN, connected(copies), always=True)
    for cause, values in _telling_names(cohort):
        search.add(cause, _repeats(values))
    if alike[0].fingerprints is not None:
        search.add_alike_columns(alike[0].fingerprints)
    search.add("scans far more alike than strangers'", [r for one in alike for r in one.persons])
    return replace(cohort, ties=tuple(search.ties))


class AlikeScans(NamedTuple):
    """The rows that hold one scan; those that seem one person or family; and the evidence.

    ``some_inverses`` is the ``sample`` of ``inverse_edges`` that the fingerprints were centred on.
    """

    copies: Rows
    persons: Rows
    fingerprints: np.ndarray | None = None
    some_inverses: np.ndarray | None = None


def alike_scans(scans: Scans, cells: Sequence[np.ndarray] = ()) -> AlikeScans:
    """Compare every scan with every other.

    ``cells`` are ways to number the rows, such as by site, that explain why scans are alike.
    """
    if len(scans.regions) < prints.FEWEST_REGIONS or len(scans) < 2:
        return AlikeScans([], [])
    matrices = prints.correlations(scans)
    inverses = prints.inverse_edges(matrices)
    vectors = prints.fingerprints(inverses, prints.usual(inverses))
    some_inverses = prints.sample(inverses).copy()
    del inverses
    nearest, gaps = _nearest(vectors)
    copies = [
        [row, int(other)]
        for row, others in enumerate(nearest[:, :4])
        for other in others
        if _same_edges(matrices[row], matrices[other])
    ]
    if len(scans) < prints.FEWEST_SUBJECTS:
        return AlikeScans(connected(copies), connected(copies))

    def standing_out(gap: float) -> Rows:
        found = connected(_mutual_pairs(nearest, gaps, gap))
        return [rows for rows in found if not any(_fills(rows, cell) for cell in cells)]

    persons = standing_out(_COMMON_GAP)
    if len(persons) < 3 or sum(map(len, persons)) < len(scans) / 10:
        persons = standing_out(_CLEAR_GAP)
    for rows in persons:
        pairs = np.argwhere(np.triu(vectors[rows] @ vectors[rows].T, 1) > _SAME_FINGERPRINT)
        copies += [[rows[first], rows[second]] for first, second in pairs]
    return AlikeScans(connected(copies), connected(copies + persons), vectors, some_inverses)


def connected(sets: Iterable[Sequence[int]]) -> Rows:
    """Merge the sets of rows that overlap."""
    merged = DisjointSet()
    for rows in sets:
        for row in rows:
            merged.add(row)
            merged.merge(rows[0], row)
    return sorted(sorted(rows) for rows in merged.subsets())


def _nearest(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's most alike others, and how far each is ahead of the next one.

    The gaps are in standard deviations of the row's similarity to the others.
    """
    n_rows = len(vectors)
    n_nearest = min(max(4, n_rows // 4), _MOST_ALIKE, n_rows - 2) + 1
    nearest, gaps, spreads = [], [], []
    for rows in np.array_split(np.arange(n_rows), 1 + n_rows // 500):
        alike = prints.similarity(vectors[rows] @ vectors.T)
        alike[np.arange(len(rows)), rows] = -100  # nobody is their own neighbour
        spreads.append(prints.spread(alike[:, :: 1 + n_rows // 1000], axis=1))
        order = np.argpartition(-alike, n_nearest - 1, axis=1)[:, :n_nearest]
        top = np.take_along_axis(alike, order, axis=1)
        ranks = np.argsort(-top, axis=1)
        nearest.append(np.take_along_axis(order, ranks, axis=1))
        gaps.append(-np.diff(np.take_along_axis(top, ranks, axis=1), axis=1))
    spread = np.concatenate(spreads)
    spread = np.maximum(spread, np.median(spread))  # one row's estimate can be small by chance
    return np.vstack(nearest), np.vstack(gaps) / spread[:, None]


def _mutual_pairs(nearest: np.ndarray, gaps: np.ndarray, least_gap: float) -> Rows:
    """Pair the rows of which each lies, seen from the other, before a gap of ``least_gap``."""
    gaps = gaps[:, : len(gaps) // 4]  # a larger part of the cohort is no family
    close = set()
    for row, position in np.argwhere(gaps >= least_gap).tolist():
        close |= {(row, other) for other in nearest[row, : position + 1].tolist()}
    return [[row, other] for row, other in close if (other, row) in close]


def _same_edges(first: np.ndarray, second: np.ndarray) -> bool:
    gap = np.linalg.norm(first - second) / len(first)
    return bool(gap < _SAME_EDGES and gap < 0.1 * upper_triangle(first).std())


def _fills(rows: list[int], cell: np.ndarray) -> bool:
    """Say whether the rows are all the subjects of one cell, such as a site."""
    return len(rows) > 2 and np.flatnonzero(cell == cell[rows[0]]).tolist() == rows


def cells_of(cohort: Cohort) -> list[np.ndarray]:
    """Number the rows by site, by class, and by both."""
    sites, labels = pd.factorize(cohort.subjects["site"])[0], cohort.labels + 1
    return [sites, labels, sites * (labels.max() + 1) + labels]


class _Search:
    """The ties found so far, and the test of whether a column adds to them."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort, self.cells = cohort, cells_of(cohort)
        self.ties: list[Tie] = []
        named = cohort.groups
        self.group = np.arange(len(cohort)) if named is None else pd.factorize(named)[0]
        # Rows are paired in an order that is random, but does not depend on the table's.
        by_id = cohort.subjects.index.argsort()
        self.order = by_id[np.random.default_rng(0).permutation(len(cohort))]

    def add(self, cause: str, sets: Rows, always: bool = False) -> None:
        """Tie the rows of each set. Unless ``always``, record only the sets that are news."""
        new = [rows for rows in sets if always or len(set(self.group[rows])) > 1]
        for rows in new:
            self.group[np.isin(self.group, self.group[rows])] = self.group[rows[0]]
        if new:
            ids = self.cohort.subjects.index
            self.ties.append(Tie(cause, tuple(tuple(ids[rows]) for rows in connected(new))))

    def add_alike_columns(self, vectors: np.ndarray) -> None:
        """Add the columns whose repeats go with alike scans, starting with the most alike.

        Twins also share an age. Once their family has tied them, age has no evidence left.
        """
        columns = [(cause, v) for cause, v in _candidates(self.cohort) if self._may_tie(v)]
        least_z = norm.isf(_FALSE_ALARM / max(len(columns), 1))
        usual = prints.sample(vectors)
        spread = float(prints.spread(prints.similarity(upper_triangle(usual @ usual.T))))
        while columns:
            tests = [self._excess(values, vectors, spread) for _, values in columns]
            passed = [
                n for n, (excess, z) in enumerate(tests) if excess > _LEAST_EXCESS and z > least_z
            ]
            if not passed:
                return
            best = max(passed, key=lambda number: tests[number][0])
            cause, values = columns[best]
            self.add(cause, _repeats(values))
            columns = [columns[number] for number in passed if number != best]

    def _may_tie(self, values: pd.Series) -> bool:
        """Say whether a column could name persons or families, and not sexes or scanners.

        Its values have a few rows each or, as with many runs of one person, one outcome each.
        """
        repeats = _repeats(values)
        if not repeats or values.nunique() < _FEWEST_PERSONS:
            return False
        if np.median(values.value_counts()) <= _LARGEST_FAMILY:
            return True
        outcome = self.cohort.subjects[self.cohort.target_column or "label"].to_numpy()
        return all(pd.Series(outcome[rows]).nunique() == 1 for rows in repeats)

    def _excess(self, values: pd.Series, vectors: np.ndarray, spread: float) -> tuple[float, float]:
        """Return how much more alike the rows of one value are than those of neighbouring values.

        The neighbours are taken once from the whole cohort, which allows for a gradual effect such
        as that of age, and once from the same site and class. The smaller excess counts.

        Returns
        -------
        excess, z : float
            In standard deviations of one pair's similarity, and in standard errors.
        """
        tests = []
        for cell in (np.zeros_like(self.group), self.cells[-1]):
            triples = np.array(list(islice(self._triples(values, cell), _MOST_PAIRS)))
            if not len(triples):  # nothing tells its values from sites and classes
                return 0.0, 0.0
            first, partner, stand_in = (vectors[rows] for rows in triples.T)
            tied = prints.similarity(np.einsum("ij,ij->i", first, partner))
            untied = prints.similarity(np.einsum("ij,ij->i", first, stand_in))
            excess = float(np.mean(tied - untied)) / max(spread, float(untied.std()))
            tests.append((excess, excess * np.sqrt(len(triples) / 2)))
            if excess <= _LEAST_EXCESS:
                break
        return min(tests)

    def _triples(self, values: pd.Series, cell: np.ndarray) -> Iterator[tuple[int, int, int]]:
        """Yield two rows that share a value but no group, and a stand-in for the second.

        The stand-in is of the second's cell, and has a neighbouring value.
        """
        codes = pd.factorize(values, sort=True)[0]
        repeated = {row for rows in _repeats(values) for row in rows}
        row_of: dict[int, dict[int, int]] = defaultdict(dict)  # by cell, then by value
        members: dict[int, dict[int, int]] = defaultdict(dict)  # by value, then by group
        for row in self.order[codes[self.order] >= 0].tolist():
            row_of[cell[row]].setdefault(codes[row], row)
            if row in repeated:
                members[codes[row]].setdefault(self.group[row], row)
        in_order = {one: np.sort(list(rows)) for one, rows in row_of.items()}
        for code, rows in members.items():
            for first, partner in pairwise(rows.values()):
                known = in_order[cell[partner]]
                place = int(known.searchsorted(code))
                neighbours = [*known[place + 1 : place + 2], *known[max(place - 1, 0) : place]]
                stand_ins = [row_of[cell[partner]][other] for other in neighbours]
                strangers = [row for row in stand_ins if self.group[row] != self.group[first]]
                if strangers:
                    yield first, partner, strangers[0]


def _telling_names(cohort: Cohort) -> Iterator[tuple[str, pd.Series]]:
    """Yield the ids and columns that say that they name persons or families."""
    fewest = max(3, len(cohort) / _LARGEST_FAMILY)  # site1_scan042 has no person
    persons = pd.Series([_VISIT.sub("", subject) for subject in cohort.subjects.index])
    if persons.nunique() >= fewest:
        yield _IDS, persons
    for name, values in _columns(cohort):
        match = len(plain_name(name)) > 2 and _PERSON_OR_FAMILY.fullmatch(plain_name(name))
        # Without a word such as id, a column called siblings or household may be a count.
        if match and values.nunique() >= max(fewest, 0 if match["id"] else _LARGEST_FAMILY):
            yield f"the column {name}", values


def _candidates(cohort: Cohort) -> Iterator[tuple[str, pd.Series]]:
    """Yield all that could name persons or families, in the columns and within the ids."""
    ids, sites = cohort.subjects.index, pd.factorize(cohort.subjects["site"])[0]
    row_of = {value_key(subject): row for row, subject in enumerate(ids)}
    for name, values in _columns(cohort):
        yield f"the column {name}", values
        if sites.any() and values.nunique() >= _FEWEST_PERSONS:
            codes = pd.Series(pd.factorize(values, sort=True)[0], ids).where(values.notna())
            each_counts_anew = (codes.groupby(sites).min() == 0).all()
            if each_counts_anew and _are_few(within := sites * len(ids) + codes):
                yield f"the column {name} within sites", within
        if not pd.api.types.is_float_dtype(values) or (values.dropna() % 1 == 0).all():
            yield f"the ids in the column {name}", _pointing(values, row_of)
    parts = [tokens(subject) for subject in ids]
    ends = [slice(count) for count in (1, 2, 3, -1, -2)] + [slice(1, None), slice(2, None)]
    for kept in ends:  # P01 of P01b, or of pre_P01
        yield _IDS, pd.Series(["_".join(words[kept]) or None for words in parts])
    for length in (1, 2):  # 104 of 10402; but ids that simply count up would form tens
        if _are_few(stems := pd.Series(ids.str[:-length])):
            yield _IDS, stems


def _are_few(values: pd.Series) -> bool:
    return bool(values.value_counts().median() <= _USUAL_FAMILY)


def _pointing(values: pd.Series, row_of: dict[str, int]) -> pd.Series:
    """Number the sets of rows that name each other by their ids, as a column of co-twins does."""
    keys = {value: value_key(value) for value in values.dropna().unique()}
    rows = {value: row_of[key] for value, key in keys.items() if key in row_of}
    numbers = pd.Series(np.nan, range(len(values)))
    if len(rows) > max(0.8 * len(keys), values.count() / 4):
        pairs = [[row, rows[value]] for row, value in enumerate(values) if value in rows]
        for number, tied in enumerate(connected(pairs)):
            numbers[tied] = number
    return numbers


def _columns(cohort: Cohort) -> Iterator[tuple[str, pd.Series]]:
    roles = ["label", "site", cohort.target_column]
    for name, column in cohort.subjects.drop(columns=roles, errors="ignore").items():
        is_numeric = pd.api.types.is_numeric_dtype(column)
        yield str(name), column if is_numeric else column.map(value_key, na_action="ignore")


def _repeats(values: pd.Series) -> Rows:
    """Return the rows of each repeated value, but for a filler such as the 0 of "no family"."""
    if not values.count():
        return []
    largest = max(_LARGEST_FAMILY, 5 * values.value_counts().median())
    return [rows for rows in _rows_by_value(values) if len(rows) <= largest]


def _rows_by_value(values: pd.Series | list[str]) -> Rows:
    rows_of = defaultdict(list)
    for row, code in enumerate(pd.factorize(pd.Series(values))[0].tolist()):
        rows_of[code].append(row)
    return [rows for code, rows in rows_of.items() if code >= 0 and len(rows) > 1]
