"""Several cohorts on one atlas become one, as in ``dataset="a+b"``."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.classes import parse_classes
from edgequad_lib.cohorts.cohort import COVARIATES, ONE_SITE, SAME_SCAN, Cohort, Tie
from edgequad_lib.cohorts.columns import (
    COHORT_COLUMN,
    id_key,
    is_number,
    only_numbered,
    person_key,
    value_key,
)
from edgequad_lib.cohorts.known_scans import KnownScans
from edgequad_lib.cohorts.outcome_copies import with_outcome_copies
from edgequad_lib.cohorts.pooled_columns import joined_tables
from edgequad_lib.cohorts.ties import alike_scans, cells_of, connected, with_ties
from edgequad_lib.connectomes.extraction import PREPROCESSING
from edgequad_lib.connectomes.measures import pearson
from edgequad_lib.connectomes.scans import Layout, Scans, numbered
from edgequad_lib.errors import InputError, some

#: A family or person that a study has simply counted, such as 17 or F017, and no registry's id.
_COUNTED = re.compile(r"\D*\d{1,4}")
_IN_TWO_COHORTS = "persons who are in two cohorts"


def member_names(cohorts: Sequence[Cohort], places: Sequence[str | Path]) -> list[str]:
    """Name each cohort as usual or, if two would share a name, by where its path differs."""
    paths = [Path(place).resolve() for place in places]
    if len(set(paths)) < len(paths):
        raise InputError(f"dataset names one cohort twice: {some(places)}. Leave one out.")
    names = [cohort.name for cohort in cohorts]
    if len(set(names)) == len(names):
        return names
    common = os.path.commonpath(paths)
    return ["-".join(path.relative_to(common).parts) or path.name for path in paths]


def pool(
    members: Mapping[str, Cohort], *, with_sites: bool = True, check_order: bool = True
) -> Cohort:
    """Join cohorts, given by name. The column ``cohort`` says where each subject is from."""
    members, notes = _with_distinct_ids(members)
    cohorts = list(members.values())
    aligned = [
        _aligned({name: one.views[view] for name, one in members.items()})
        for view in range(len(cohorts[0].views))
    ]
    if check_order:
        for views in aligned:
            _check_order(members, views)
    notes.append(f"{PREPROCESSING}The cohorts {' and '.join(members)} were pooled.")
    if len({one.views[0].series is None for one in cohorts}) > 1:
        notes.append(f"{PREPROCESSING}A cohort had matrices only, so all became Pearson matrices.")
    subjects, types = joined_tables(members)
    if with_sites:
        subjects["site"], of_sites = _distinct_sites(subjects)
        notes += of_sites
    if "site" in types:
        types["site"] = replace(types["site"], levels=sorted(set(subjects["site"])))
    classes = {one.classes for one in cohorts}
    return Cohort(
        "+".join(members),
        subjects,
        tuple(_stacked(list(views.values())) for views in aligned),
        classes.pop() if len(classes) == 1 else (),
        simulated=any(one.simulated for one in cohorts),
        excluded={subject: why for one in cohorts for subject, why in one.excluded.items()},
        notes=(*_attributed({name: one.notes for name, one in members.items()}), *notes),
        unused=_attributed({name: one.unused for name, one in members.items()}),
        warnings=_attributed({name: one.warnings for name, one in members.items()}),
        column_types=types,
    )


def with_shared_labels(cohort: Cohort, classes: object) -> Cohort:
    """Stop unless it is clear how the cohorts' labels correspond.

    A label that ``classes`` gives for one cohort alone, as ``a:1``, is rewritten in that form.
    """
    groups, table = parse_classes(classes), cohort.subjects
    class_of = {value_key(label): name for name in groups for label in groups[name]}
    own = table[COHORT_COLUMN] + ":" + table["label"].astype(str)
    labels = table["label"].mask(own.map(value_key).isin(list(class_of)), own)
    found = {
        str(name): sorted(set(values.dropna()))
        for name, values in labels.groupby(table[COHORT_COLUMN], sort=False)
    }
    keys = [set(map(value_key, values)) for values in found.values()]
    if groups:  # a cohort may lack a class, but not because its label for it was passed over
        clear = all(
            one <= set(class_of) or {class_of[k] for k in one if k in class_of} == set(groups)
            for one in keys
        )
    else:
        most = max(keys, key=len)
        are_codes = any(map(is_number, most))
        clear = all(one == most if are_codes else one <= most for one in keys)
    if not clear:
        each = "; ".join(f"{name} has {some(map(repr, one), 5)}" for name, one in found.items())
        raise InputError(
            f"The cohorts label their subjects differently: {each}. Say with classes which labels "
            "are one class, as in control=HC+control,patient=PD+patient. Give a code that differs "
            f"in meaning with its cohort, as in control={'+'.join(f'{n}:CODE' for n in found)}."
        )
    return replace(cohort, subjects=table.assign(label=labels))


def with_members_copies(cohort: Cohort, written: pd.Series, label_column: str | None) -> Cohort:
    """Add the columns that repeat the outcome within one cohort, which the others may lack."""
    copies = list(cohort.outcome_copies)
    for member in _members(cohort):
        if member.subjects[cohort.target_column or "label"].nunique() > 1:
            found = with_outcome_copies(member, written, label_column).outcome_copies
            copies += [name for name in found if name not in ("site", *COVARIATES)]
    return replace(cohort, outcome_copies=tuple(dict.fromkeys(copies)))


def with_distinct_groups(cohort: Cohort) -> Cohort:
    """Keep family 17 of one cohort apart from family 17 of another."""
    column, origin = str(cohort.group_column), cohort.subjects[COHORT_COLUMN]
    keys = cohort.subjects[column].map(value_key, na_action="ignore")
    shared = origin.groupby(keys).nunique().loc[lambda n_cohorts: n_cohorts > 1].index
    counted = [key for key in shared if _COUNTED.fullmatch(key)]
    if column == "site" or not counted:
        return cohort
    groups = keys.mask(keys.isin(counted), origin + "/" + keys.astype(str))
    note = f"Each cohort counts its own {column}, so equal values in two cohorts are two groups."
    subjects = cohort.subjects.assign(**{column: groups})
    return replace(cohort, subjects=subjects, notes=(*cohort.notes, note))


def with_pooled_ties(cohort: Cohort) -> Cohort:
    """Record what ties rows together: within each cohort as usual, and across them by the scans."""
    members, ids = list(_members(cohort)), cohort.subjects.index
    found = [tie for member in members for tie in with_ties(member).ties]
    identical = cohort.subjects.groupby(np.array(cohort.scan_hashes)).indices.values()
    copies = [*identical, *alike_scans(cohort.views[0], cells_of(cohort)).copies]
    found.insert(0, Tie(SAME_SCAN, tuple(tuple(ids[rows]) for rows in copies if len(rows) > 1)))
    for first, second in combinations(sorted(members, key=len, reverse=True), 2):
        found.append(Tie(_IN_TWO_COHORTS, tuple(_same_persons(first, second))))
    ties = []
    for cause in dict.fromkeys(tie.cause for tie in found):
        sets = (list(one) for tie in found if tie.cause == cause for one in tie.sets)
        if rows := connected(ids.get_indexer(one).tolist() for one in sets):
            ties.append(Tie(cause, tuple(tuple(ids[one]) for one in rows)))
    return replace(cohort, ties=tuple(ties))


def _members(cohort: Cohort) -> Iterator[Cohort]:
    for _, table in cohort.subjects.groupby(COHORT_COLUMN, sort=False):
        yield cohort.select(table.index)


def _same_persons(first: Cohort, second: Cohort) -> list[tuple[str, str]]:
    """Pair the subjects of two cohorts whose scans are one person's, also after another pipeline.

    That misses some. So if it confirms most of the ids that the cohorts share, they all count.
    """
    if (known := KnownScans.of(first)) is None:
        return []
    ours, theirs = first.subjects.index, second.subjects.index
    rows = known.matches(second.views[0])
    pairs = [(ours[row], other) for row, other in zip(rows, theirs, strict=True) if row >= 0]
    by_key = {_own_id(subject, first): subject for subject in ours}
    namesakes = [(by_key[key], s) for s in theirs if (key := _own_id(s, second)) in by_key]
    confirmed = len(set(pairs) & set(namesakes))
    return pairs + namesakes if confirmed > len(namesakes) / 2 else pairs


def _own_id(subject: str, member: Cohort) -> tuple[str, ...]:
    return person_key(subject.removeprefix(f"{member.subjects[COHORT_COLUMN].iloc[0]}/"))


def _with_distinct_ids(members: Mapping[str, Cohort]) -> tuple[dict[str, Cohort], list[str]]:
    """If two cohorts share an id, put each cohort's name before all of its ids."""
    each = ({*map(id_key, [*one.subjects.index, *one.excluded])} for one in members.values())
    if max(Counter(key for keys in each for key in keys).values()) == 1:
        return dict(members), []
    renamed = {
        name: replace(
            one,
            subjects=one.subjects.set_axis(f"{name}/" + one.subjects.index),
            excluded={f"{name}/{subject}": why for subject, why in one.excluded.items()},
        )
        for name, one in members.items()
    }
    return renamed, ["The cohorts share ids, so each id now begins with its cohort's name."]


def _distinct_sites(subjects: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    """Name an unknown site after its cohort, and keep apart sites that are only numbered."""
    origin, sites = subjects[COHORT_COLUMN], subjects["site"]
    sites = sites.mask(sites == ONE_SITE, origin)
    numbers = sites.map(only_numbered) & (sites != origin)
    sites = sites.mask(numbers, origin + "/" + sites)
    notes = ["Sites that are only numbered are each cohort's own."] if numbers.any() else []
    if len(shared := origin.groupby(sites).nunique().loc[lambda n_cohorts: n_cohorts > 1]):
        notes.append(f"These sites are in several cohorts, and count once: {some(shared.index)}.")
    return sites, notes


def _aligned(views: Mapping[str, Scans]) -> dict[str, Scans]:
    """Put each cohort's regions in the order of the first that names them."""
    named = (name for name, one in views.items() if one.regions != numbered(len(one.regions)))
    leader = next(named, next(iter(views)))
    first, aligned = views[leader], {}
    for name, scans in views.items():
        try:
            aligned[name] = replace(Layout.of(first).align(scans, "pearson"), regions=first.regions)
        except InputError as error:
            lacking = sorted(set(first.regions) - set(scans.regions))
            alike = (first.atlas, first.n_regions) == (scans.atlas, scans.n_regions)
            raise InputError(
                f"{leader} is on {first.atlas} ({len(first.regions)} columns) and {name} on "
                f"{scans.atlas} ({len(scans.regions)} columns)"
                + (f", without the regions {some(lacking, 4)}" if alike and lacking else "")
                + ". Pooled cohorts must share an atlas. If they have one in common, set atlas."
            ) from error
    return aligned


def _check_order(members: Mapping[str, Cohort], views: Mapping[str, Scans]) -> None:
    largest, *others = sorted(members, key=lambda name: -len(members[name]))
    known = KnownScans.of(replace(members[largest], views=(views[largest],)))
    for name in others:
        if known and (why := known.usual_scan.disorder(views[name], f"{largest}'s")):
            raise InputError(
                f"The regions of {name} on {views[name].atlas} seem to be in another order than "
                f"those of {largest}: {why}. Put the columns in the atlas's order, or give both "
                "cohorts the regions' names in a header. If you are sure of the order, set the "
                "data option check_order=false."
            )


def _stacked(views: Sequence[Scans]) -> Scans:
    if all(one.series is not None for one in views):
        return replace(views[0], series=tuple(series for one in views for series in one.arrays))
    matrices = [
        array if one.series is None else pearson(array) for one in views for array in one.arrays
    ]
    return replace(views[0], series=None, matrices=np.array(matrices, dtype=np.float32))


def _attributed(texts: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    """Say of which cohort each sentence is, unless it is true of them all."""
    counts = Counter(text for own in texts.values() for text in set(own))
    sentences = []
    for name, own in texts.items():
        for text in own:
            mark = PREPROCESSING if text.startswith(PREPROCESSING) else ""
            attributed = f"{mark}In {name}: {text.removeprefix(mark)}"
            sentences.append(text if counts[text] == len(texts) else attributed)
    return tuple(dict.fromkeys(sentences))
