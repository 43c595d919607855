"""The one reading of each column of the subjects' table: a number, a range, a category or an id.

What cannot be settled is kept as a doubt, which stops a run only if it uses that column.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.columns import is_number, plain_name, value_key, without_decimals
from edgequad_lib.cohorts.quantities import missing_codes, read_quantities, years_in
from edgequad_lib.errors import InputError, choose, some
from edgequad_lib.options import parse_options

_MISSING = re.compile(
    r"|n/?a|n\.a\.?|<na>|nan|null|missing|unknown|pending|withheld|tbd|[-–—?.]+|[-+]?inf(inity)?"
    r"|[-−]9{3,4}([.,]0*)?|#(n/a|value!|ref!|div/0!|name\?|num!|null!)",
    re.IGNORECASE,
)
#: Among numbers, and in a sidecar's description of a code, these too say that there is no value.
_NO_ANSWER = re.compile(
    r"none|nd|unk|refused?|declined?|.*\b(missing|unknown|to (say|answer)|don.?t know)\b.*"
    r"|not (available|applicable|assessed|collected|done|known|recorded|reported|tested)",
    re.IGNORECASE,
)
_QUANTITY_WORDS = re.compile(
    r"\b(age|years?|months?|days?|scores?|total|sum|count|n|.?iq|dose|duration|time|index|scale"
    r"|severity|education|volumes|length|minutes|bmi|weight|height)\b"
)
_CATEGORY_WORDS = re.compile(
    r"\b(scanner|site|cent(er|re)|hospital|batch|cohort|study|protocol|sequence|coil|vendor"
    r"|manufacturer|model|device|machine|version|race|ethnicity|country|language|hand(edness)?"
    r"|sex|gender|group|arm|diagnosis|dx|(sub)?type|category|class|status|rater|code|id)\b"
)
_SEXES = {
    **dict.fromkeys(("m", "male", "man", "boy"), "male"),
    **dict.fromkeys(("f", "female", "woman", "girl"), "female"),
}
_RULE = re.compile(r"(\S+)(?: +with +(.+?))?(?: +without +(.+))?")
_MOST_CODES, _MOST_COUNTED_CODES = 12, 40


class Rule(NamedTuple):
    """What the user says of one column, in ``column_types``."""

    kind: str
    names: Mapping[str, str] = {}
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class ColumnType:
    """How a column was read.

    Attributes
    ----------
    kind : {"number", "range", "category", "id"}
    levels : sequence of str
        The values of a category.
    names : mapping
        The level that a code or another spelling stands for, by its ``value_key``.
    missing : sequence of str
        The codes that were taken for "missing".
    ranges : sequence of (float, float)
        The ranges that were taken at their midpoints.
    doubt : str
        What is unsettled, and how to settle it.
    odd : sequence of float
        If the doubt is about some values only: those values.
    may_be_codes : bool
        Whether its numbers could as well be the codes of a category.
    overruled : bool
        Whether ``column_types`` names it.
    """

    kind: str
    levels: Sequence[str] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    missing: Sequence[str] = ()
    ranges: Sequence[tuple[float, float]] = ()
    doubt: str = ""
    odd: Sequence[float] = ()
    may_be_codes: bool = False
    overruled: bool = False

    def __str__(self) -> str:
        text = {"range": "ranges, at their midpoints", "id": "id or free text"}.get(self.kind)
        text = text or self.kind + (f" ({some(self.levels, 6)})" if self.levels else "")
        text += ", or the codes of a category" if self.may_be_codes else ""
        text += f"; missing: {some(self.missing)}" if self.missing else ""
        return text + (f"; {self.doubt}" if self.doubt else "")

    def as_levels(self, values: pd.Series) -> pd.Series:
        """Return a category's values as text, with its codes named."""
        spell = value_key if pd.api.types.is_numeric_dtype(values) else str
        level = {v: self.names.get(value_key(v), spell(v)) for v in values.dropna().unique()}
        return values.map(level).astype(object)

    def settle(self, name: str, values: pd.Series, *, as_covariate: bool = False) -> None:
        """Stop if there is a doubt that concerns these values."""
        if self.doubt and (not self.odd or values.isin(self.odd).any()):
            raise InputError(f"In the participants table, {name!r} {self.doubt}")
        if as_covariate and self.may_be_codes:
            raise InputError(
                f"In the participants table, {name!r} holds the whole numbers "
                f"{some(map(value_key, np.unique(values.dropna())))}. Are they amounts, or the "
                f"codes of a category? Set {_setting(name, 'number')} or "
                f"{_setting(name, 'category')}."
            )


def parse_column_types(column_types: object) -> dict[str, Rule]:
    """Read ``"scanner=category,score=number without 777+999,sex=category with 1:M+2:F"``."""
    rules = {}
    for column, text in parse_options(column_types, "column_types").items():
        found = _RULE.fullmatch(str(text).strip())
        pairs = [pair.split(":", 1) for pair in found[2].split("+")] if found and found[2] else []
        if not found or any(len(pair) != 2 for pair in pairs):
            raise InputError(
                f"column_types cannot read {column}={text}. Write it like score=number, "
                "score=number without 777+999, or sex=category with 1:male+2:female."
            )
        rules[column] = Rule(
            choose(f"type of {column}", found[1], ("number", "integer", "range", "category", "id")),
            {value_key(code): level.strip() for code, level in pairs},
            tuple(map(value_key, found[3].split("+"))) if found[3] else (),
        )
    return rules


def rule_for(rules: Mapping[str, Rule], *names: str) -> Rule | None:
    """Return the rule for a column that has these names, in any case and punctuation."""
    wanted = set(map(plain_name, names))
    return next((rule for name, rule in rules.items() if plain_name(name) in wanted), None)


def is_missing(text: str) -> bool:
    """Say whether a cell is empty, or a usual way to write that."""
    return bool(_MISSING.fullmatch(text))


def read_column(
    name: str,
    texts: Sequence[str],
    role: str = "",
    rule: Rule | None = None,
    sidecar: Mapping[str, Any] | None = None,
) -> tuple[np.ndarray, ColumnType]:
    """Return the values of a column of text, and how it was read.

    ``role`` is label, site, sex, age, motion or target. ``sidecar`` is the column's entry in a BIDS
    JSON file. A category that is written in numbers stays in numbers, unless it has a role.

    >>> values, how = read_column("age", ["20-30", "30-40", "n/a"], "age")
    >>> values.tolist(), how.kind
    ([25.0, 35.0, nan], 'range')
    """
    described = _described(sidecar)
    no_value = {code for code, meaning in described.items() if _says_no_value(meaning)}
    no_value |= set(rule.missing if rule else ())
    names = {code: meaning for code, meaning in described.items() if code not in no_value}
    names |= rule.names if rule else {}
    keys = {text: value_key(text) for text in set(texts)}
    cells = [None if is_missing(text) or keys[text] in no_value else text for text in texts]
    is_category = role in ("label", "site", "sex")
    if rule and role and is_category != (rule.kind in ("category", "id")):
        needed = "category" if is_category else "number"
        raise InputError(
            f"column_types calls {name!r} a {rule.kind}, but the {role} is a {needed}."
        )
    if rule and rule.kind not in ("category", "id"):  # with child:8+adult:30
        cells = [cell and rule.names.get(keys[cell], cell) for cell in cells]
    if is_category:
        values, how = _category(name, cells, role, names, rule)
    else:
        values, how = _by_content(name, cells, role, names, rule)
    if role == "age" and not any(re.search("[a-z]", cell or "", re.IGNORECASE) for cell in cells):
        values = values * years_in(str((sidecar or {}).get("Units", "")))
    missing = sorted({*how.missing, *(no_value & set(keys.values())), *(rule or Rule("")).missing})
    return values, replace(how, missing=missing, overruled=rule is not None)


def near_misses(levels: Iterable[str]) -> list[tuple[str, str]]:
    """Return the pairs of levels of which one may be a slip for the other.

    >>> near_misses(["patient", "patients", "typical", "atypical", "type A", "type B"])
    [('patient', 'patients')]
    """
    return [pair for pair in combinations(sorted(levels), 2) if _is_slip(*map(value_key, pair))]


def _by_content(
    name: str, cells: list[str | None], role: str, names: dict[str, str], rule: Rule | None
) -> tuple[np.ndarray, ColumnType]:
    """Read a column as numbers, if it holds those or must, and otherwise as text."""
    written = [cell for cell in cells if cell is not None and not _NO_ANSWER.fullmatch(cell)]
    whole = rule.kind == "integer" if rule else False if role in ("age", "motion") else None
    numbers, ranges, doubt = read_quantities(set(written), whole=whole, in_years=role == "age")
    words = sorted(set(written) - set(numbers))
    stated = bool(role) or (rule is not None and rule.kind not in ("category", "id"))
    if not stated:
        like_ids = any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in numbers)
        mostly_words = sum(cell in numbers for cell in written) < 0.8 * len(written)
        only_no_answers = not written and any(cells)
        if (
            (rule and (words or ranges))
            or like_ids
            or mostly_words
            or only_no_answers
            or (words and _names_codes(name))
        ):
            return _category(name, cells, role, names, rule)
    values = np.array([numbers.get(cell or "", np.nan) for cell in cells], dtype=float)
    how = ColumnType("range" if ranges else "number", ranges=ranges)
    if doubt:
        kinds = f"{_setting(name, 'integer')} for thousands, or {_setting(name, 'number')}"
        remedy = f"Set {kinds} for decimals." if "comma" in doubt else "Write them all in one."
        how = replace(how, doubt=f"{doubt}. {remedy}")
    if words:
        without = _setting(name, f"number without {'+'.join(words[:3])}")
        doubt = (
            f"needs numbers, but holds {some(map(repr, words), 4)}. Correct those cells, count "
            f"them as missing with {without}, or give each a number with "
            f"{_setting(name, f'number with {words[0]}:1')}."
        )
        as_written = values if role in ("age", "motion") else np.array(cells, dtype=object)
        return as_written, replace(how, doubt=doubt)
    if not rule:
        values, how = _without_codes(name, values, how, role)
    if not stated and not ranges:
        how = _with_codes(name, values, how, names, rule)
    return values, how


def _without_codes(
    name: str, values: np.ndarray, how: ColumnType, role: str
) -> tuple[np.ndarray, ColumnType]:
    """Take out the codes for "missing", and doubt the values that may be such codes."""
    impossible = np.unique(values[values < 0]).tolist() if role in ("age", "motion") else []
    codes, odd = missing_codes(values[np.isfinite(values) & ~np.isin(values, impossible)])
    codes += impossible
    how = replace(how, missing=list(map(value_key, codes)))
    if odd and role != "motion" and not how.doubt:  # a few people do move far more than the rest
        listed = "+".join(map(value_key, odd[:5]))
        doubt = (
            f"has values far from the rest, which may be codes for a missing value or typing "
            f"errors: {some(map(value_key, odd))}. If so, set "
            f"{_setting(name, f'number without {listed}')}; if not, {_setting(name, 'number')}."
        )
        how = replace(how, doubt=doubt, odd=odd)
    return np.where(np.isin(values, codes), np.nan, values), how


def _with_codes(
    name: str, values: np.ndarray, how: ColumnType, names: dict[str, str], rule: Rule | None
) -> ColumnType:
    """Tell whether a column of numbers holds amounts, or the codes of a category."""
    distinct = np.unique(values[np.isfinite(values)])
    codes, whole = list(map(value_key, distinct)), bool(np.all(distinct % 1 == 0))
    amounts = _QUANTITY_WORDS.search(_words(name))
    if rule and rule.kind == "id":
        return ColumnType("id")
    if (
        rule
        or (len(codes) == 2 and whole and not amounts)
        or (codes and set(codes) <= set(names) and not amounts)
        or (codes and whole and _names_codes(name))
    ):
        if not rule and len(codes) > max(_MOST_CODES, np.isfinite(values).sum() / 2):
            return ColumnType("id")
        levels = sorted({names.get(code, code) for code in codes})
        return ColumnType("category", levels, names, how.missing)
    if amounts or not whole or len(codes) < 3:
        return how
    counted = len(codes) <= _MOST_COUNTED_CODES and distinct[0] == 1 == distinct[-1] / len(codes)
    close = len(codes) <= _MOST_CODES and np.ptp(distinct) < 2 * len(codes)
    repeats = np.isfinite(values).sum() >= 2 * len(codes)
    return replace(how, may_be_codes=bool(repeats and (counted or close or len(codes) <= 5)))


def _category(
    name: str, cells: list[str | None], role: str, names: dict[str, str], rule: Rule | None
) -> tuple[np.ndarray, ColumnType]:
    """Give values that differ only in case, or by a final full stop, their commonest spelling."""
    counts = Counter(without_decimals(cell.replace("−", "-")) for cell in cells if cell)
    is_id = rule.kind == "id" if rule else len(counts) > max(_MOST_CODES, counts.total() / 2)
    if is_id and not role:
        return np.array(cells, dtype=object), ColumnType("id")
    codes: list[str] = []
    if role in ("sex", "label") and not rule and all(map(is_number, counts)):
        clear = missing_codes(np.array(list(counts.elements()), dtype=float))[0]
        codes = [value_key(code) for code in clear if role == "sex" or abs(code) > 9]
    usual: dict[str, str] = {}
    level: dict[str, str | None] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], len(cell), cell.swapcase())):
        named = names.get(value_key(cell), cell)
        key = value_key(named).rstrip(".")
        named = _SEXES.get(key, named) if role == "sex" else named
        level[cell] = None if value_key(cell) in codes else usual.setdefault(key, named)
    values = [cell and level[without_decimals(cell.replace("−", "-"))] for cell in cells]
    renamed = {value_key(cell): new for cell, new in level.items() if new and new != cell}
    how = ColumnType("category", sorted(set(filter(None, values))), names | renamed, codes)
    slips = near_misses(how.levels) if len(how.levels) <= 100 else []
    if role == "sex":  # some rows have words, and others codes
        slips += product(
            sorted(set(how.levels) & set(_SEXES.values())), filter(is_number, how.levels)
        )
    if slips and not rule:
        first, second = slips[0]
        doubt = (
            f"has both {first!r} and {second!r}. If they are one, correct the table or set "
            f"{_setting(name, f'category with {second}:{first}')}; if not, set "
            f"{_setting(name, 'category')}."
        )
        how = replace(how, doubt=doubt)
    return np.array(values, dtype=object), how


def _is_slip(first: str, second: str) -> bool:
    """Say whether two words differ by a plural, by their spacing, or by one inner letter."""
    if is_number(first) or re.findall(r"\d+|[+-]$", first) != re.findall(r"\d+|[+-]$", second):
        return False
    shorter, longer = sorted((plain_name(first), plain_name(second)), key=len)
    if shorter and longer in (shorter, f"{shorter}s"):
        return True
    if len(longer) < 5 or len(longer) - len(shorter) > 1 or shorter[:1] != longer[0]:
        return False
    at = next((n for n, letter in enumerate(shorter) if letter != longer[n]), len(shorter))
    swapped = longer[:at] + longer[at : at + 2][::-1] + longer[at + 2 :]
    if len(shorter) < len(longer):  # a last word of its own tells bipolar I from bipolar II
        last_words = (re.split(r"[\W_]", one)[-1] for one in (first, second))
        return shorter == longer[:at] + longer[at + 1 :] and min(map(len, last_words)) > 3
    return shorter == swapped or (shorter[at + 1 :] == longer[at + 1 :] != "")


def _described(sidecar: Mapping[str, Any] | None) -> dict[str, str]:
    """Return the meaning of each of a sidecar's ``Levels``."""
    levels = (sidecar or {}).get("Levels")
    if not isinstance(levels, Mapping):
        return {}
    texts = {c: m.get("Description") if isinstance(m, Mapping) else m for c, m in levels.items()}
    return {
        value_key(code): " ".join(m.split())
        for code, m in texts.items()
        if isinstance(m, str) and m
    }


def _says_no_value(meaning: str) -> bool:
    return meaning.lower() != "none" and bool(is_missing(meaning) or _NO_ANSWER.fullmatch(meaning))


def _names_codes(name: str) -> bool:
    words = _words(name)
    return bool(_CATEGORY_WORDS.search(words)) and not _QUANTITY_WORDS.search(words)


def _words(name: str) -> str:
    """Split a name such as ``ScannerID`` or ``scanner_id`` into words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", name).lower()


def _setting(name: str, rule: str) -> str:
    return f'column_types="{name}={rule}"'
