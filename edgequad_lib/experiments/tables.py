"""The tables at the top of an ``out`` folder, made from its stored fits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.evaluation.task import Classification, task_from
from edgequad_lib.experiments.choices import choice_counts
from edgequad_lib.experiments.jobs import CONFIGURATION, IDENTITY
from edgequad_lib.experiments.permutations import permutation_test
from edgequad_lib.experiments.results import score_rows
from edgequad_lib.experiments.store import TABLES, Store
from edgequad_lib.options import format_options
from edgequad_lib.spreadsheets import read_csv, to_csv

#: The columns of each table. Those of scores, pooled scores and the curve go on with the metrics.
SCORE_KEYS = ("fit_id", *IDENTITY, "checkpoint", "part", "n")
POOLED_KEYS = (*CONFIGURATION, "seed", "baseline", "checkpoint", "part", "n")
CURVE_KEYS = ("fit_id", *IDENTITY, "baseline", "train_size", "n_train", "n")
SCORE_COLUMNS = (*SCORE_KEYS, *Classification.metrics)
_COPIED = ("simulated", "n_subjects", "n_train", "n_validation", "n_test", "split", "held_out")
FIT_COLUMNS = (
    *("fit_id", *IDENTITY, "baseline", *_COPIED, "n_classes", "positive", "covariates"),
    *("n_candidates", "chosen", "n_weights", "epochs", "best_epoch"),
    *("seconds", "cpu_seconds", "device", "version", "target", "not_learned"),
)
PERMUTATION_COLUMNS = (
    *(*CONFIGURATION, "baseline", "fits", "metric", "observed"),
    *("null_mean", "null_low", "null_high", "permutations", "p"),
)
FAILURE_COLUMNS = ("fit_id", *IDENTITY, "cause", "traceback")
PREDICTION_TEXT = ("checkpoint", "subject_id", "part", "label")

Record = Mapping[str, Any]


def write_tables(store: Store) -> None:
    """Write every table afresh. An empty one is left out, but for scores and predictions."""
    with store.locked():
        tables = make_tables(store)
        kept = [name for name in TABLES if len(tables[name]) or name in ("scores", "predictions")]
        store.write({f"{n}.csv": to_csv(tables[n]) if n in kept else None for n in TABLES})


def make_tables(store: Store) -> dict[str, pd.DataFrame]:
    """Return each of ``TABLES``, from the listed fits that are stored."""
    records, predictions, failures, refits = [], {}, [], {}
    listed = store.manifest()
    for fit_id, entry in listed.items():
        record, files = store.record(fit_id), store.files(fit_id, ["predictions.csv"])
        if record and "refit" in entry:
            refits[fit_id] = record
        elif record and files:
            records.append(record | {"baseline": entry["baseline"]})
            predictions[fit_id] = read_csv(files["predictions.csv"], PREDICTION_TEXT)
        elif "failure" in entry:
            failures.append({"fit_id": fit_id, **entry["labels"], **entry["failure"]})
    asked = [record for record in records if not record["baseline"]]
    fits = pd.DataFrame(map(_fit_row, records), columns=FIT_COLUMNS)
    pooled = _with_metrics(list(_pooled_rows(records, predictions)), POOLED_KEYS, records)
    return {
        "scores": score_table(asked),
        "baselines": score_table(record for record in records if record["baseline"]),
        "predictions": _prediction_table(asked, predictions),
        "pooled": without_idle_r(pooled, fits),
        "permutations": pd.DataFrame(
            _permutation_rows(listed, refits), columns=PERMUTATION_COLUMNS
        ),
        "learning_curve": _with_metrics(_curve_rows(records, refits.values()), CURVE_KEYS, records),
        "failures": pd.DataFrame(failures, columns=FAILURE_COLUMNS),
        "choices": choice_counts(fits),
        "fits": fits,
    }


def score_table(records: Iterable[Record]) -> pd.DataFrame:
    """Return a row for each fit and scored part."""
    records = list(records)
    rows = [{"fit_id": r["fit_id"], **r["labels"], **row} for r in records for row in r["scores"]]
    return _with_metrics(rows, SCORE_KEYS, records)


def without_idle_r(table: pd.DataFrame, fits: pd.DataFrame, column: str = "r") -> pd.DataFrame:
    """Blank a correlation over several fits, for the configurations that mostly read nothing.

    Each such fit predicts its training mean, which is lower where the test subjects' targets are
    higher. Taken together, those constants correlate with the target, at -1 under leave-one-out.
    """
    if column not in table:
        return table
    blind = (fits["connectivity"] == "none") & (fits["covariates"] == "")
    idle = (blind | (fits["not_learned"] != "")).groupby([fits[name] for name in CONFIGURATION])
    mostly = {key for key, flags in idle if flags.mean() >= 0.5}
    keys = table[list(CONFIGURATION)].itertuples(index=False)
    return table.assign(**{column: table[column].mask(np.array([k in mostly for k in keys], bool))})


def last_checkpoint(predictions: pd.DataFrame) -> pd.DataFrame:
    """Keep one fit's predictions from the checkpoint that gives its ``test`` score."""
    last = predictions["checkpoint"] == predictions["checkpoint"].iloc[-1]
    return predictions[last].drop(columns="checkpoint")


def _with_metrics(
    rows: Sequence[Record], keys: Sequence[str], records: Iterable[Record]
) -> pd.DataFrame:
    """Make a table of some keys, and of the metrics of whichever tasks the records have."""
    metrics = [name for record in records for name in task_from(record).metrics]
    types = dict.fromkeys(metrics or Classification.metrics, float)
    return pd.DataFrame(rows, columns=[*keys, *types]).astype(types)


def _prediction_table(
    records: Iterable[Record], predictions: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    each = {r["fit_id"]: last_checkpoint(predictions[r["fit_id"]]) for r in records}
    if not each:
        return pd.DataFrame(columns=["fit_id", *PREDICTION_TEXT[1:]])
    return pd.concat(each, names=["fit_id"]).reset_index("fit_id")


def _fit_row(record: Record) -> dict[str, Any]:
    details, classes = record["details"], record["classes"]
    return {
        "fit_id": record["fit_id"],
        **record["labels"],
        "baseline": record["baseline"],
        **{name: record[name] for name in _COPIED},
        "n_classes": len(classes),
        "positive": classes[1] if len(classes) == 2 else "",
        "covariates": "+".join(details.get("covariates", ())),
        "n_candidates": record["n_candidates"],
        "chosen": format_options(details.get("candidate", {})),
        "n_weights": details.get("n_weights", 0),
        "epochs": record["epochs"],
        "best_epoch": details.get("epoch", 0),
        **{name: record[name] for name in ("seconds", "cpu_seconds", "device")},
        "version": record["versions"]["edgequad"],
        "target": record.get("target_column", ""),
        "not_learned": details.get("not_learned", {}).get("reason", ""),
    }


def _pooled_rows(
    records: Iterable[Record], predictions: Mapping[str, pd.DataFrame]
) -> Iterator[dict[str, Any]]:
    """Score the test predictions of all of a seed's folds together."""
    groups: dict[tuple[Any, ...], list[Record]] = {}
    for record in records:
        key = tuple(record["labels"][name] for name in (*CONFIGURATION, "seed"))
        groups.setdefault(key, []).append(record)
    for key, folds in groups.items():
        if len(folds) < 2:
            continue
        table = pd.concat(predictions[fold["fit_id"]] for fold in folds)
        scores = score_rows(task_from(folds[0]), table[table["part"] != "validation"])
        labels = dict(zip((*CONFIGURATION, "seed"), key, strict=True))
        for row in scores.values():
            yield labels | {"baseline": folds[0]["baseline"]} | row


def _permutation_rows(
    listed: Mapping[str, Record], refits: Mapping[str, Record]
) -> Iterator[dict[str, Any]]:
    """Yield the test of each configuration whose permutations are all stored."""
    jobs: dict[tuple[str, ...], list[str]] = {}
    for fit_id, entry in listed.items():
        if entry.get("refit", {}).get("kind") == "permutations":
            jobs.setdefault(_configuration(entry), []).append(fit_id)
    for key, fit_ids in jobs.items():
        if not set(fit_ids) <= set(refits):
            continue
        repeats: dict[str, dict[str, dict[int, float]]] = {}  # by shuffle, fit and number
        for record in (refits[fit_id] for fit_id in fit_ids):
            refit = record["refit"]
            scores = repeats.setdefault(refit["shuffle"], {}).setdefault(refit["parent"], {})
            scores.update(zip(range(*refit["numbers"]), record["permuted_scores"], strict=True))
        fits = [scores for folds in repeats.values() for scores in folds.values()]
        shared = sorted(set.intersection(*map(set, fits)))  # runs may have asked for more or fewer
        arrays = [
            np.array([[scores[number] for number in shared] for scores in folds.values()], float)
            for folds in repeats.values()
        ]
        test = permutation_test(task_from(refits[fit_ids[0]]), arrays)
        yield dict(zip(CONFIGURATION, key, strict=True), baseline=False, fits=len(fits)) | test


def _curve_rows(records: Iterable[Record], refits: Iterable[Record]) -> list[dict[str, Any]]:
    """Return the test scores on part of the training subjects, and then on all of them."""
    smaller = [record for record in refits if record["refit"]["kind"] == "curve"]
    parents = {record["refit"]["parent"] for record in smaller}
    whole = [record for record in records if record["fit_id"] in parents]
    sizes: dict[tuple[str, ...], list[int]] = {}
    for record in whole:
        sizes.setdefault(_configuration(record), []).append(record["n_train"])
    # Folds differ in size. They make one point of the curve, at their mean.
    points = [(record["refit"]["train_size"], record) for record in smaller]
    points += [(round(np.mean(sizes[_configuration(record)])), record) for record in whole]
    return [
        {"fit_id": record["fit_id"], **record["labels"], "baseline": False}
        | {"train_size": size, "n_train": record["n_train"]}
        | next(row for row in record["scores"] if row["part"] == "test")
        for size, record in points
    ]


def _configuration(record: Record) -> tuple[str, ...]:
    return tuple(record["labels"][name] for name in CONFIGURATION)
