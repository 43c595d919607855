"""Copying a run's tables, without any subject's data, to a folder that can be shared."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import pandas as pd

from edgequad_lib.errors import InputError
from edgequad_lib.experiments.jobs import CONFIGURATION, IDENTITY
from edgequad_lib.experiments.runs import COHORT, Run, among
from edgequad_lib.files import check_ours, header_of, write_files
from edgequad_lib.reports.aggregates import COLUMNS, FROM_PREDICTIONS, aggregate
from edgequad_lib.reports.comparisons import compare
from edgequad_lib.reports.concealing import Tables, concealed, without_splits
from edgequad_lib.spreadsheets import to_csv

#: For each table over several fits: what a group of its rows describes, and how much it rests on.
_OVER_FITS = {
    "pooled": ([*CONFIGURATION, "seed"], "n"),
    "permutations": (list(CONFIGURATION), "permutations"),
    **dict.fromkeys(FROM_PREDICTIONS, (list(CONFIGURATION), "fits")),
}
#: How each file begins, by which one that EdgeQuad published is told from a user's own.
_FIRST_COLUMNS = {
    **{name: columns[:11] for name, columns in COLUMNS.items()},
    **dict.fromkeys(("fits", "scores", "baselines", "learning_curve"), ("fit_id", *IDENTITY)),
    "pooled": (*CONFIGURATION, "seed"),
    "permutations": CONFIGURATION,
    "comparisons": ("dataset", "protocol", "family", "within"),
}


def _check_destination(run: Run, destination: Path) -> None:
    """Refuse to publish into a run's folder, or over a file that EdgeQuad did not write."""
    if (destination / "fits").is_dir() or destination.resolve() == run.out.resolve():
        raise InputError(f"{destination} is a run's own folder. Publish to another one.")
    check_ours(destination, [f"{name}.csv" for name in _FIRST_COLUMNS], _is_published)


def publish_tables(run: Run, destination: Path, public_labels: bool = False) -> list[str]:
    """Add a run's tables to those in ``destination``, which can then be read as a ``Run``.

    A fit takes the place of a published one with the same settings, seed and fold; other published
    fits stay. ``comparisons.csv`` is made afresh from all the fits. The tables that need
    predictions rest, for each configuration, on the fits of one run: this one, unless an earlier
    one had more and is still current.

    Unless ``public_labels`` is set, nothing is left in the folder from which a subject's label
    follows, even of what was published before: see ``concealing.py``.

    Returns
    -------
    list of str
        What was left out for that reason, besides the splits.
    """
    destination = Path(destination)
    _check_destination(run, destination)
    if run.outdated:  # a published folder could not say so
        raise InputError(f"{run.out} is not published. {run.outdated}")
    sources = [Run(destination), run] if (destination / "fits.csv").is_file() else [run]
    each = [_tables(one) if public_labels else without_splits(_tables(one)) for one in sources]
    tables, omissions = reduce(_merged, each), list[str]()
    if not public_labels:
        tables, omissions = concealed(tables)
        _remove_report(destination)
    fits = tables.pop("fits")
    scores = tables["scores"].drop(columns=["baseline", "split"])
    is_baseline = scores["fit_id"].isin(fits.loc[fits["baseline"], "fit_id"])
    tables |= {"scores": scores[~is_baseline], "baselines": scores[is_baseline]}
    tables["splits"] = tables["splits"][tables["splits"]["split"].isin(fits["split"])]
    # fits.csv says which rows count, so it comes last.
    files = {
        f"{name}.csv": to_csv(_in_order(table)) if len(table) or name == "scores" else None
        for name, table in (tables | {"fits": fits}).items()
    }
    write_files(destination, files, _is_published)
    comparisons = to_csv(compare(Run(destination)).round(6))
    write_files(destination, {"comparisons.csv": comparisons}, _is_published)
    return omissions


def _remove_report(destination: Path) -> None:
    """Remove a report of the published tables, which may show more than they will."""
    from edgequad_lib.reports.report import earlier_files  # which imports matplotlib

    if names := earlier_files(destination / "report"):
        write_files(destination / "report", dict.fromkeys(names), lambda path: True)


def _is_published(path: Path) -> bool:
    return header_of(path).startswith(",".join(_FIRST_COLUMNS[path.stem]))


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    """Sort a table, so that publishing the same fits again changes no line."""
    order = [column for column in (*IDENTITY, "split") if column in table]
    return table.sort_values(order, kind="stable")


def _tables(run: Run) -> Tables:
    return {
        "fits": run.fits,
        "scores": run.scores,
        "pooled": run.pooled,
        "permutations": run.permutations,
        "learning_curve": run.learning_curve,
        **{name: aggregate(run, name).round(6) for name in COLUMNS},
    }


def _merged(old: Tables, new: Tables) -> Tables:
    before, now = old["fits"], new["fits"]
    asked = among(now, before[~before["baseline"]], IDENTITY)
    replaced = before[among(before, now, IDENTITY) & ~before["fit_id"].isin(now["fit_id"])]
    merged = {
        "fits": _update(before, now.assign(baseline=now["baseline"] & ~asked), IDENTITY),
        "scores": _update(old["scores"], new["scores"], IDENTITY),
        "cohorts": _update(old["cohorts"], new["cohorts"], COHORT),
        "splits": _update(old["splits"], new["splits"], ("split",)),
    }
    curve = old["learning_curve"][~among(old["learning_curve"], replaced, IDENTITY)]
    merged["learning_curve"] = _update(curve, new["learning_curve"], (*IDENTITY, "train_size"))
    for name, (key, size) in _OVER_FITS.items():
        current = old[name][~among(old[name], replaced, key)]
        if current.empty or new[name].empty:
            merged[name] = _update(current, new[name], key)
            continue
        sizes = current.groupby(key)[size].max(), new[name].groupby(key)[size].max()
        fuller = [group for group, n in sizes[0].items() if n > sizes[1].get(group, 0)]
        fresh = new[name][~among(new[name], pd.DataFrame(fuller, columns=key), key)]
        merged[name] = _update(current, fresh, key)
    return merged


def _update(old: pd.DataFrame, new: pd.DataFrame, key: Sequence[str]) -> pd.DataFrame:
    tables = [table for table in (old[~among(old, new, key)], new) if len(table)]
    return pd.concat(tables, ignore_index=True) if tables else new
