"""From the labels of a table to named classes, with the positive one settled."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.column_types import near_misses
from edgequad_lib.cohorts.columns import is_number, value_key
from edgequad_lib.errors import InputError, some, unknown
from edgequad_lib.options import parse_options

#: Labels that mean "has no diagnosis". Of two classes, the other one is then positive.
CONTROL_NAMES = frozenset(
    {"control", "controls", "ctrl", "ctl", "con", "healthy", "healthy control", "hc", "nc", "cn"}
    | {"td", "tdc", "tc", "typical", "typically developing", "normal", "normal control"}
)
_MOST_CLASSES = 30
#: More numeric labels than this are taken for a measurement, unless ``classes`` names them.
_MOST_CODES = 10


def names_controls(labels: Iterable[object]) -> bool:
    """Say whether one of some labels is a usual name for a control group.

    >>> names_controls(["Healthy_Controls"]), names_controls(["non-control"])
    (True, False)
    """
    phrases = (re.findall(r"[^\W_]+", str(label).casefold()) for label in labels)
    phrases = ([word for word in words if word not in ("group", "subjects")] for words in phrases)
    return any(
        " ".join(words) in CONTROL_NAMES or (words and CONTROL_NAMES.issuperset(words))
        for words in phrases
    )


def parse_classes(classes: object) -> dict[str, list[str]]:
    """Read ``control=0,adhd=1+2+3``, or a mapping, as the label values of each class."""
    groups = {}
    for name, values in parse_options(classes, "classes").items():
        listed = values if isinstance(values, list | tuple) else str(values).split("+")
        groups[name] = [str(value).strip() for value in listed]
    return groups


def with_classes(cohort: Cohort, classes: object = None, positive: object = None) -> Cohort:
    """Name and merge a cohort's labels, and order its classes: controls first, positive last.

    Labels are matched whatever their case, and ``1.0`` matches ``1``. Subjects whose label is in
    no class are left out, with that reason.
    """
    labels = cohort.subjects["label"].fillna("").astype(str)
    spelling = {value_key(label): label for label in sorted(set(labels) - {""}, reverse=True)}
    groups = parse_classes(classes)
    ordered = bool(groups or cohort.classes)
    _refuse_two_spellings(cohort, groups)
    if not groups:
        found = sorted(spelling.values(), key=str.casefold)
        _refuse_a_measurement(found, cohort.name)
        groups = {name: [name] for name in cohort.classes or found if value_key(name) in spelling}
    class_of = _class_of(groups, spelling, cohort.name)
    names = _ordered(groups, positive, ordered, cohort)

    mapped = labels.map(lambda label: class_of.get(value_key(label)))
    reasons = {
        subject: f"the label {label!r}, which is in none of the classes" if label else "no label"
        for subject, label in labels[mapped.isna()].items()
    }
    named = replace(cohort, subjects=cohort.subjects.assign(label=mapped), classes=names)
    return named.without(reasons)


def _refuse_two_spellings(cohort: Cohort, groups: Mapping[str, list[str]]) -> None:
    """Stop if two labels seem to be one, unless ``classes`` says what becomes of both."""
    how = cohort.column_types.get("label")
    if (
        how is None
        or how.overruled
        or len(labels := cohort.subjects["label"].dropna().unique()) > 100
    ):
        return
    named = {value_key(value) for values in groups.values() for value in values}
    pairs = near_misses(labels)
    controls = sorted(label for label in labels if names_controls([label]))
    if len(controls) > 1 and not groups:
        pairs.append((controls[0], controls[1]))
    for first, second in pairs:
        if not groups or len(named & {value_key(first), value_key(second)}) == 1:
            raise InputError(
                f"The labels of {cohort.name} include both {first!r} and {second!r}. If they are "
                f'one class, correct the table or set column_types="label=category with '
                f'{second}:{first}"; if not, set column_types="label=category".'
            )


def _refuse_a_measurement(labels: list[str], dataset: str) -> None:
    numbers = [label for label in labels if is_number(label.replace(",", "."))]
    if len(numbers) > _MOST_CODES:
        raise InputError(
            f"The labels of {dataset} are {len(numbers)} different numbers ({some(numbers, 4)}). "
            "Are they a measurement, not a diagnosis? Then name that column as target_column. "
            "If they are codes, name or merge them with classes, as in control=0,patient=1+2."
        )


def _class_of(
    groups: Mapping[str, list[str]], spelling: Mapping[str, str], dataset: str
) -> dict[str, str]:
    class_of: dict[str, str] = {}
    for name, values in groups.items():
        absent = [value for value in values if value_key(value) not in spelling]
        # A merged class may list a numeric code that this cohort happens not to have.
        if len(absent) == len(values) or not all(map(is_number, absent)):
            wrong = next((value for value in absent if not is_number(value)), absent[0])
            raise unknown(f"label of {dataset} (in classes)", wrong, sorted(spelling.values()))
        for value in values:
            if class_of.setdefault(value_key(value), name) != name:
                raise InputError(f"classes puts the label {value!r} in two classes. Keep one.")
    return class_of


def _ordered(
    groups: Mapping[str, list[str]], positive: object, ordered: bool, cohort: Cohort
) -> tuple[str, ...]:
    dataset = cohort.name
    names = sorted(groups, key=lambda name: value_key(name) not in CONTROL_NAMES)
    if len(names) < 2:
        raise InputError(
            f"{dataset} has one class only ({some(names) or 'no labels'}), and a classifier needs "
            "two. Check label_column and classes."
        )
    if len(names) > _MOST_CLASSES:
        raise InputError(
            f"The labels of {dataset} have {len(names)} different values ({some(names, 4)}), which "
            "is not a diagnosis. Name another label_column, or merge them with classes."
        )
    if positive is None:
        unclear = not ordered or all(map(is_number, names))
        if len(names) == 2 and unclear and value_key(names[0]) not in CONTROL_NAMES:
            if names_controls(names):
                return tuple(sorted(names, key=lambda name: not names_controls([name])))
            known = "".join(f" {note}" for note in cohort.notes if "classes=" in note)
            raise InputError(
                f"The labels of {dataset} are {names[0]!r} and {names[1]!r}, which does not say "
                "who the patients are. Set positive to the patients' label, or name both with "
                f"classes.{known}"
            )
        return tuple(names)
    if len(names) > 2:
        raise InputError(
            f"positive applies to two classes, and {dataset} has {len(names)} ({some(names)}). "
            "Leave it out for scores averaged over classes, or merge them with classes."
        )
    by_name = [name for name in names if value_key(name) == value_key(positive)]
    by_value = [name for name in names if value_key(positive) in map(value_key, groups[name])]
    if not (chosen := by_name or by_value):
        raise unknown("positive class", positive, names)
    return tuple(sorted(names, key=lambda name: name == chosen[0]))
