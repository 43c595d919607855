"""What was understood of a cohort, and what about it could mislead a comparison."""

import textwrap
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.cohort import SAME_SCAN, Cohort, Tie
from edgequad_lib.cohorts.columns import as_numbers
from edgequad_lib.cohorts.confounding import Finding, check_flat_regions, check_motion, check_sites
from edgequad_lib.cohorts.fingerprints import FEWEST_REGIONS, correlations, standardised_rows
from edgequad_lib.cohorts.gaps import gaps_of
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.errors import some

#: Below this mean correlation between subjects' edges, regions are said not to correspond.
LEAST_AGREEMENT = 0.05
_WIDTH = 84
_SHORT_MINUTES = 4
_MOST_DETAILS = 20
_SHORT_LIST = 5  # the short form shows this many of the things that were not used


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The audit of a cohort. ``str()`` gives the short form.

    Attributes
    ----------
    facts : dict
        The lines of the summary, by their titles.
    warnings : list of str
        Whole sentences: those that arose while reading, and then the audit's own.
    duplicates : list of tuple of str
        Each group of ids that share a scan.
    agreement : dict
        By atlas, the mean correlation between two subjects' vectors of edges.
    counts : DataFrame
        Subjects by site (rows) and class (columns).
    flat : dict
        By region, the subjects in whom it has no signal.
    """

    cohort: Cohort
    facts: dict[str, str]
    warnings: list[str]
    duplicates: list[tuple[str, ...]]
    agreement: dict[str, float]
    counts: pd.DataFrame
    flat: dict[str, list[str]]

    def __str__(self) -> str:
        return self.text()

    __repr__ = __str__

    def text(self, *, full: bool = False) -> str:
        """Write the audit out. The ``full`` one lists every site, exclusion and flat region."""
        cohort = self.cohort
        kind = "simulated" if cohort.simulated else "real"
        lines = [f"{cohort.name}: {len(cohort)} {kind} subjects on {cohort.atlas}"]
        unused = list(cohort.unused)
        if not full and len(unused) > _SHORT_LIST + 1:
            unused[_SHORT_LIST:] = [f"and {len(unused) - _SHORT_LIST} more, which inspect lists"]
        excluded = [
            f"{len(ids)} for {reason} ({some(ids, 3)})"
            for reason, ids in _by_reason(cohort, in_detail=False).items()
        ]
        sections = {title: [fact] for title, fact in self.facts.items()}
        sections["Excluded"] = excluded or ["none"]
        sections["Not used"] = unused
        sections["Notes"] = list(cohort.notes)
        for title, texts in sections.items():
            for number, text in enumerate(texts):
                lines.append(_wrapped(f"  {'' if number else title:<11}", text))
        if full:
            lines += self._listings()
        if full and self.warnings:
            lines.append("")
        return "\n".join(
            lines + [_wrapped("Warning: ", warning, "  ") for warning in self.warnings]
        )

    def _listings(self) -> list[str]:
        lines = []
        if len(self.counts) > 1:
            table = self.counts
            if table.shape[1] > 1:
                table = table.assign(**{"(all)": table.sum(axis=1)})
            lines += ["", "Subjects by site", textwrap.indent(table.to_string(), "  ")]
        flat_regions = defaultdict(list)  # regions that the same subjects lack share a line
        for region, ids in self.flat.items():
            flat_regions[tuple(ids)].append(region)
        listings = {
            "Excluded": _by_reason(self.cohort, in_detail=True),
            "Columns": _columns(self.cohort),
            "Flat regions": {", ".join(names): list(ids) for ids, names in flat_regions.items()},
            "More duplicates": {ids[0]: list(ids[1:]) for ids in self.duplicates[_SHORT_LIST:]},
        }
        for title, listing in listings.items():
            if listing:
                lines += ["", title]
            for key, ids in listing.items():
                lines.append(_wrapped("  ", f"{key}: {', '.join(ids)}", "    "))
        return lines


def audit(cohort: Cohort) -> Audit:
    """Describe a cohort, and look for what could mislead a comparison on it."""
    counts = _counts(cohort)
    agreement = {
        view.atlas: _agreement(upper_triangle(correlations(view)))
        for view in cohort.views
        if len(view.regions) >= FEWEST_REGIONS and len(cohort) > 1
    }
    duplicates = [ids for tie in cohort.ties if tie.cause == SAME_SCAN for ids in tie.sets]
    duplicates = [ids for ids in duplicates if set(ids) <= set(cohort.subjects.index)]

    findings = (
        {"Target": _target(cohort)}
        if cohort.target_column
        else {"Classes": _classes(cohort, counts)}
    )
    findings["Sites"] = check_sites(cohort, counts)
    if cohort.groups is not None or (cohort.ties and not cohort.keeps_ties):
        findings["Groups"] = _groups(cohort)
    findings["Scans"] = _lengths(cohort)
    if "motion" in cohort.subjects and cohort.subjects["motion"].notna().any():
        findings["Motion"] = check_motion(cohort)
    findings["Regions"] = _regions(cohort, agreement)
    findings["Duplicates"] = _duplicates(cohort, duplicates)

    warnings = [text[0].upper() + text[1:] for text in cohort.warnings]
    warnings += [warning for finding in findings.values() for warning in finding.warnings]
    facts = {title: finding.fact for title, finding in findings.items()}
    return Audit(cohort, facts, warnings, duplicates, agreement, counts, _flat_regions(cohort))


def _wrapped(first: str, text: str, later: str | None = None) -> str:
    indent = " " * len(first) if later is None else later
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _by_reason(cohort: Cohort, *, in_detail: bool) -> dict[str, list[str]]:
    """Group the excluded. What is particular to a subject is shown only if a cause has few."""
    causes = {reason: reason.partition(" (")[0] for reason in cohort.excluded.values()}
    n_details, groups = Counter(causes.values()), defaultdict(list)
    for subject, reason in cohort.excluded.items():
        detailed = in_detail and n_details[causes[reason]] <= _MOST_DETAILS
        groups[reason if detailed else causes[reason]].append(subject)
    return dict(groups)


def _columns(cohort: Cohort) -> dict[str, list[str]]:
    """Say how each column was read, and which no model may see."""
    return {
        name: [f"{how}{'; repeats the outcome' * (name in cohort.outcome_copies)}"]
        for name, how in cohort.column_types.items()
        if name != "label"
    }


def _counts(cohort: Cohort) -> pd.DataFrame:
    labels = cohort.subjects["label"].astype(object)
    labels = labels.fillna("subjects" if cohort.target_column else "unlabelled")
    counts = pd.crosstab(cohort.subjects["site"].to_numpy(), labels.to_numpy())
    order = [name for name in dict.fromkeys([*cohort.classes, *counts]) if name in counts]
    return counts[order].rename_axis(index=None, columns=None)


def _classes(cohort: Cohort, counts: pd.DataFrame) -> Finding:
    sizes = counts.sum()
    fact = ", ".join(f"{name} {size}" for name, size in sizes.items())
    if len(cohort.classes) == 2:
        fact += f"; the positive class is {cohort.classes[1]}"
    rare = [repr(name) for name, size in sizes.items() if size < 3]
    warning = f"Labels that fewer than three subjects have may be misspelt: {some(rare)}."
    return Finding(fact, [warning] if rare and len(cohort) > 10 else [])


def _target(cohort: Cohort) -> Finding:
    name = cohort.target_column
    targets = cohort.subjects[name].dropna()
    fact = f"{name}, {_spread(targets, '.4g')}; mean {targets.mean():.4g}, SD {targets.std():.3g}"
    warnings = []
    if targets.nunique() == 2:
        warnings.append(f"{name} has two values only. If they are classes, use label_column.")
    return Finding(fact, warnings)


def _groups(cohort: Cohort) -> Finding:
    if cohort.groups is None:
        warning = (
            f"group_column=none lets splits divide rows that belong together: "
            f"{'; '.join(map(_described, cohort.ties))}. That can make the scores too high."
        )
        return Finding("none, as asked", [warning])
    sites = cohort.subjects["site"].groupby(cohort.groups)
    sizes = sites.size()
    causes = [cohort.group_column] if cohort.group_column else []
    causes += map(_described, cohort.kept_ties)
    fact = f"{len(sizes)} by {'; '.join(causes)}, of {_spread(sizes, 'g')} rows, kept whole"
    warnings = []
    if (name := cohort.group_column) and (unnamed := cohort.subjects[name].isna()).any():
        warnings.append(
            f"Rows with no {name} count as unrelated, unless something else ties them: "
            f"{some(cohort.subjects.index[unnamed])}."
        )
    if spanning := int((sites.nunique() > 1).sum()):
        warnings.append(
            f"Some groups ({spanning}) have rows at several sites. While a site is held out, their "
            "rows at the other sites are left out of training."
        )
    return Finding(fact, warnings)


def _described(tie: Tie) -> str:
    return f"{tie.cause} ({some((' and '.join(ids[:3]) for ids in tie.sets), 2)})"


def _regions(cohort: Cohort, agreement: dict[str, float]) -> Finding:
    facts, warnings = [], []
    for view in cohort.views:
        flat = gaps_of(view)
        if view.clustering:
            parts = [f"{view.atlas} has {len(view.regions)} units, to be clustered in training"]
        else:
            parts = [f"{view.atlas} has {view.n_regions} regions"]
            warnings += check_flat_regions(cohort, flat, view.regions)
        if view.left_out:
            parts.append(f"{len(view.left_out)} are left out for everybody")
        if affected := int(flat.any(axis=1).sum()):
            most = flat.sum(axis=1).max()
            parts.append(
                f"{affected} of the subjects have flat ones (at most {most}), with edges of 0"
            )
        else:
            parts.append("none is flat")
        if view.atlas in agreement:
            parts.append(f"subjects' edges correlate at {agreement[view.atlas]:z.2f} on average")
            if agreement[view.atlas] < LEAST_AGREEMENT:
                warnings.append(
                    f"The regions of {view.atlas} do not correspond across subjects: the same edge "
                    "means something else in each. Parcels that were fitted per subject do this. "
                    "Expect scores near chance from models that compare edges by position."
                )
        facts.append("; ".join(parts))
    return Finding(". ".join(facts), warnings)


def _flat_regions(cohort: Cohort) -> dict[str, list[str]]:
    return {
        f"{region} ({view.atlas})": list(cohort.subjects.index[marks])
        for view in cohort.views
        if not view.clustering
        for region, marks in zip(view.regions, gaps_of(view).T, strict=True)
        if marks.any()
    }


def _lengths(cohort: Cohort) -> Finding:
    view = max(cohort.views, key=lambda view: (view.series is not None, view.n_regions))
    if view.series is None:
        return Finding("correlation matrices; the scan lengths are unknown", [])
    lengths = pd.Series([len(series) for series in view.series], cohort.subjects.index)
    fact, warnings = f"{_spread(lengths, 'g')} volumes", []
    minutes = as_numbers(cohort.subjects.get("minutes", pd.Series())).dropna()
    if len(minutes):
        fact += f", {_spread(minutes, '.1f')} minutes kept"
    if short := list(minutes.index[minutes < _SHORT_MINUTES]):
        warnings.append(f"Scans of under {_SHORT_MINUTES} minutes give noisy edges: {some(short)}.")
    if few := int((lengths <= view.n_regions).sum()):
        fact += f"; {few} have no more volumes than regions"
    usual = lengths.groupby(cohort.subjects["site"]).transform("median")
    if cut := list(lengths.index[lengths < usual / 2]):
        warnings.append(
            f"Scans of under half their site's usual length may be truncated: {some(cut)}."
        )
    return Finding(fact, warnings)


def _duplicates(cohort: Cohort, duplicates: list[tuple[str, ...]]) -> Finding:
    fact = some((" = ".join(ids) for ids in duplicates), _SHORT_LIST) or "none"
    labels = cohort.subjects["label"]
    disagreeing = [ids for ids in duplicates if labels[list(ids)].nunique() > 1]
    if not disagreeing:
        return Finding(fact, [])
    warning = (
        "The same scan appears under several ids, with different labels "
        f"({some((' = '.join(ids) for ids in disagreeing), 3)}). At most one label can be right. "
        f"If you know which, leave the other out with include (subject_id!={disagreeing[0][1]})."
    )
    return Finding(fact, [warning])


def _spread(values: pd.Series, style: str) -> str:
    low, high = (format(value, style) for value in (values.min(), values.max()))
    return low if low == high else f"{low} to {high} (median {values.median():{style}})"


def _agreement(edges: np.ndarray) -> float:
    """Return the mean correlation over all pairs of rows, without forming the pairs."""
    units = standardised_rows(edges)
    total = np.square(units.sum(axis=0, dtype=float)).sum() - np.square(units).sum(dtype=float)
    return float(total / (len(edges) * (len(edges) - 1)))
