"""The tables at the top of an ``out`` folder, made from its stored fits."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from edgequad_lib.evaluation.metrics import METRICS, score
from edgequad_lib.experiments.jobs import CONFIGURATION, IDENTITY
from edgequad_lib.experiments.store import Store
from edgequad_lib.files import write_atomically
from edgequad_lib.options import format_options
from edgequad_lib.spreadsheets import read_csv, to_csv

SCORE_COLUMNS = ("fit_id", *IDENTITY, "checkpoint", "part", "n", *METRICS)
POOLED_COLUMNS = (*CONFIGURATION, "seed", "baseline", "checkpoint", "part", "n", *METRICS)
PREDICTION_TEXT = ("checkpoint", "subject_id", "part", "label")
_COPIED = ("simulated", "n_subjects", "n_train", "n_validation", "n_test", "split", "held_out")

Record = Mapping[str, Any]


def score_table(records: Iterable[Record]) -> pd.DataFrame:
    """Return a row for each fit and scored part."""
    rows = [{"fit_id": r["fit_id"], **r["labels"], **row} for r in records for row in r["scores"]]
    return pd.DataFrame(rows, columns=SCORE_COLUMNS).astype(dict.fromkeys(METRICS, float))


def write_tables(store: Store) -> None:
    """Write every table afresh, from the listed fits that are stored."""
    with store.locked():
        records, predictions, failures = [], {}, []
        for fit_id, entry in store.manifest().items():
            record, files = store.record(fit_id), store.files(fit_id, ["predictions.csv"])
            if record and files:
                records.append(record | {"baseline": entry["baseline"]})
                predictions[fit_id] = read_csv(files["predictions.csv"], PREDICTION_TEXT)
            elif "failure" in entry:
                failures.append({"fit_id": fit_id, **entry["labels"], **entry["failure"]})
        asked = [record for record in records if not record["baseline"]]
        tables = {
            "scores": score_table(asked),
            "baselines": score_table(record for record in records if record["baseline"]),
            "predictions": _prediction_table(asked, predictions),
            "fits": pd.DataFrame(map(_fit_row, records)),
            "pooled": pd.DataFrame(_pooled_rows(records, predictions), columns=POOLED_COLUMNS),
            "failures": pd.DataFrame(failures),
        }
        for name, table in tables.items():
            if len(table) or name in ("scores", "predictions"):
                write_atomically(store.out / f"{name}.csv", to_csv(table))
            else:
                (store.out / f"{name}.csv").unlink(missing_ok=True)


def last_checkpoint(predictions: pd.DataFrame) -> pd.DataFrame:
    """Keep one fit's predictions from the checkpoint that gives its ``test`` score."""
    last = predictions["checkpoint"] == predictions["checkpoint"].iloc[-1]
    return predictions[last].drop(columns="checkpoint")


def _prediction_table(
    records: Iterable[Record], predictions: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    each = {r["fit_id"]: last_checkpoint(predictions[r["fit_id"]]) for r in records}
    if not each:
        return pd.DataFrame(columns=["fit_id", *PREDICTION_TEXT[1:]])
    return pd.concat(each, names=["fit_id"]).reset_index("fit_id")


def _fit_row(record: Record) -> dict[str, Any]:
    details = record["details"]
    return {
        "fit_id": record["fit_id"],
        **record["labels"],
        "baseline": record["baseline"],
        **{name: record[name] for name in _COPIED},
        "n_classes": len(record["classes"]),
        "positive": record["classes"][1] if len(record["classes"]) == 2 else "",
        "covariates": "+".join(details.get("covariates", ())),
        "n_candidates": record["n_candidates"],
        "chosen": format_options(details.get("candidate", {})),
        "n_weights": details.get("n_weights", 0),
        "epochs": record["epochs"],
        "best_epoch": details.get("epoch", 0),
        **{name: record[name] for name in ("seconds", "cpu_seconds", "device")},
        "version": record["versions"]["edgequad"],
    }


def _pooled_rows(
    records: Iterable[Record], predictions: Mapping[str, pd.DataFrame]
) -> Iterator[dict[str, Any]]:
    """Score the test predictions of all of a seed's folds together.

    The ``mixed`` checkpoint is BrainOOD's overall score: seen sites under the ``id`` checkpoint,
    and unseen ones under ``ood``.
    """
    groups: dict[tuple[Any, ...], list[Record]] = {}
    for record in records:
        key = tuple(record["labels"][name] for name in (*CONFIGURATION, "seed"))
        groups.setdefault(key, []).append(record)
    for key, folds in groups.items():
        if len(folds) < 2:
            continue
        table = pd.concat(predictions[fold["fit_id"]] for fold in folds)
        table = table[table["part"] != "validation"]
        pools = dict(iter(table.groupby(["checkpoint", "part"])))
        if ("ood", "test-ood") in pools:
            pools["ood", "test"] = table[table["checkpoint"] == "ood"]
            pools["mixed", "test"] = pd.concat([pools["id", "test-id"], pools["ood", "test-ood"]])
        classes = pd.Index(folds[0]["classes"])
        for (checkpoint, part), rows in pools.items():
            scores = score(classes.get_indexer(rows["label"]), rows["p_" + classes].to_numpy())
            values = (*key, folds[0]["baseline"], checkpoint, part, len(rows), *scores.values())
            yield dict(zip(POOLED_COLUMNS, values, strict=True))
