"""Finding a table's ids in the names of files, however either side spells them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from os.path import commonprefix

from edgequad_lib.cohorts.columns import id_key, tokens
from edgequad_lib.cohorts.readers.context import Context
from edgequad_lib.cohorts.readers.discovery import Entry
from edgequad_lib.errors import InputError, some

Names = dict[Entry, str]
Reading = dict[str, str]  # the table's id for each name that has one
_LONGEST = 16  # runs of letters or digits that are searched from each end of a name


def own_ids(entries: list[Entry], classes: Names, context: Context) -> Names:
    """Return the id that each scan has without a table. ``classes`` are those of its folders."""
    ids = {entry: entry.subject or str(entry.position) for entry in entries}
    if entries[0].form == "plain" and not entries[0].position and len(set(ids.values())) > 1:
        ids = _without_shared_parts(ids, classes)
    if context.options.id_pattern:
        ids |= _by_pattern(entries, context.options.id_pattern)
    bare = {entry: ids[entry].removeprefix(f"{name}/") for entry, name in classes.items()}
    if restarts_in_each_class((classes[entry], name) for entry, name in bare.items()):
        ids |= {entry: f"{classes[entry]}/{name}" for entry, name in bare.items()}
    return ids


def restarts_in_each_class(pairs: Iterable[tuple[str, str]]) -> bool:
    """Tell from each scan's class and id whether the numbering starts again in each class.

    If only a few ids recur, they may be people whose diagnosis changed, and are refused.
    """
    members = {(name, id_key(subject)): subject for name, subject in pairs}
    n_classes = Counter(key for _, key in members)
    recurring = {key: subject for (_, key), subject in members.items() if n_classes[key] > 1}
    if recurring and 2 * len(recurring) < min(Counter(name for name, _ in members).values()):
        raise InputError(
            f"The ids {some(recurring.values())} are in the folders of several classes. If each is "
            "one person, keep them in one folder. If not, give each an id of their own."
        )
    return bool(recurring)


def _without_shared_parts(names: Names, classes: Names) -> Names:
    """Remove the words with which all names end, and a class's folder."""
    shared = commonprefix([name[::-1] for name in set(names.values())])[::-1]  # noqa: RUF071
    words = re.search(r"[_/ .].*", shared)
    ending = words[0] if words else ""
    return {
        entry: (name.removesuffix(ending) or name).removeprefix(f"{classes.get(entry)}/")
        for entry, name in names.items()
    }


def _by_pattern(entries: list[Entry], pattern: str) -> Names:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"id_pattern is no regular expression: {error}.") from error
    group = min(1, expression.groups)
    hits = {entry: expression.search(entry.source) for entry in entries}
    if not any(hits.values()):
        raise InputError(f"id_pattern matches no file, such as {entries[0].source}.")
    return {entry: hit[group] for entry, hit in hits.items() if hit and hit[group]}


def match_ids(names: Sequence[str], ids: Sequence[str], *, within: bool) -> Reading:
    """Return the table's id for each name that has one.

    With ``within``, the id may be a part of the name, as in ``Pitt_0050003``. It must then stand
    at the same place in every name, so that a site's or a scanner's number is never taken for it.

    >>> match_ids(["site2_001", "site1_002"], ["sub-1", "sub-2", "sub-3"], within=False)
    {}
    >>> match_ids(["site2_003", "site2_002"], ["sub-2", "sub-3"], within=True)
    {'site2_003': 'sub-3', 'site2_002': 'sub-2'}
    """
    by_key = {id_key(subject): subject for subject in reversed(ids) if id_key(subject)}
    whole = {name: by_key[id_key(name)] for name in names if id_key(name) in by_key}
    if not within or len(whole) == len(set(names)):
        return whole
    readings = _partial_readings(names, by_key)
    best = max([whole, *readings], key=_merit)
    if best is whole:
        return whole or _after_a_prefix(names, by_key)
    if len(set(best.values())) == 1 and len(best) > 2:
        return whole  # a number that all the names share
    for rival in readings:
        if _merit(rival) != _merit(best) or rival == best:
            continue
        if best.keys().isdisjoint(rival) and set(best.values()) == set(rival.values()):
            return best | rival  # two files of each subject, whose names differ in length
        name = next(name for name in names if rival.get(name) != best.get(name))
        raise InputError(
            f"The id could stand at two places in the file names: {name} fits "
            f"{best.get(name, 'no row')} or {rival.get(name, 'no row')} of the table. Say "
            r"where it is with the data option id_pattern, such as id_pattern=_(\d+)_."
        )
    return best


def _merit(reading: Reading) -> tuple[int, int]:
    """Rank a reading by how many ids it finds, and then by how few names it needs for them."""
    return len(set(reading.values())), -len(reading)


def _partial_readings(names: Sequence[str], by_key: dict[tuple[str, ...], str]) -> list[Reading]:
    """Return a reading for each promising place in the names, counted from either end."""
    parts = {name: tokens(name) for name in names}
    known = {token for key in by_key for token in key}
    promising = [name for name in names if known.intersection(parts[name])]
    sample = promising[:: max(1, len(promising) // 40)]
    longest = min(_LONGEST, max(map(len, parts.values())))
    ends = range(-longest, longest + 1)
    places = [slice(start, stop or None) for start, stop in product(ends, ends)]
    n_hits = [len({parts[name][place] for name in sample} & by_key.keys()) for place in places]
    enough = max(1, max(n_hits) / 2)
    return [
        {name: by_key[part[place]] for name, part in parts.items() if part[place] in by_key}
        for place, hits in zip(places, n_hits, strict=True)
        if hits >= enough
    ]


def _after_a_prefix(names: Sequence[str], by_key: dict[tuple[str, ...], str]) -> Reading:
    """Match names that all begin with a letter or two of a tool's, as ``zP700`` does."""
    prefix = commonprefix(list(names))  # noqa: RUF071
    for length in range(1, len(prefix) + 1):
        if not prefix[:length].isalpha():
            break
        keys = {name: id_key(name[length:]) for name in names}
        reading = {name: by_key[key] for name, key in keys.items() if key in by_key}
        if 2 * len(reading) > len(keys):
            return reading
    return {}


def counts_up(values: Iterable[str]) -> bool:
    """Tell whether values only number things, from 0 or from 1, in any order."""
    numbers = sorted(int(value) if value.isdecimal() else -1 for value in values)
    return numbers[0] in (0, 1) and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
