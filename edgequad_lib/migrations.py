"""What earlier releases stored, in today's form.

Each function takes what was read from one file, after its checksum was checked, and returns it
as it would be written today. Nothing on disk changes: a folder may be read-only, or mix formats.
Two gaps need the scans, and are filled elsewhere: ``explain`` works out a missing pattern, and
``recognition.same_tenths`` stands in for the fingerprints.

====== ======= ====================================================================================
Format Release What it lacks
====== ======= ====================================================================================
1      0.1.0   A predictor's defaults and revision, which ``format_1.json`` supplies; a record's
               layouts and kept epochs; the list of the files that EdgeQuad wrote
2      0.2.0   A cohort's ties, column types and fingerprints. Covariates had a scale of their own
====== ======= ====================================================================================
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.files import header_of

#: Named arrays, for each atlas's number and each of its checkpoints or its ``representation``.
Arrays = dict[tuple[int, str], dict[str, np.ndarray]]

_SCRUBBED = r"denoised with (?=.*(scrub=|denoise=scrubbing))"
_CHECKPOINTS = {"validation": "best", "validation_id": "id", "validation_ood": "ood"}
_REPORT_TABLES = (
    *("summary", "ranks", "variation", "sites", "calibration", "shuffled", "failures"),
    *("compared_baseline", "compared_models", "compared_atlases"),
)
#: The files of a report of release 0.1.0, which kept no list of them.
UNLISTED_REPORT_FILES = (
    *("report.html", "methods.md", "methods.tex", "comparisons.csv"),
    *(f"{stem}.{suffix}" for stem in _REPORT_TABLES for suffix in ("csv", "md", "tex")),
)


def record(stored: Mapping[str, Any], read_epochs: Callable[[], pd.DataFrame]) -> dict[str, Any]:
    """Return a fit's ``fit.json``. ``read_epochs`` gives its epoch log, if that is needed."""
    if stored["format"] > 1:
        return dict(stored)
    kept = _kept_epochs(read_epochs(), by_auc=len(stored["classes"]) > 2)
    return {**stored, "layouts": [], "kept": kept}


def cohort(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a cohort's description, with ``outdated``: why its scores must not be used, if so."""
    unrecorded: dict[str, Any] = {"warnings": [], "audit": [], "unused": [], "include": ""}
    unrecorded |= {"group_column": None, "target_column": None}
    unrecorded |= {"ties": [], "left_out": [], "columns": {}}
    return unrecorded | dict(stored) | {"outdated": _outdated(stored)}


def table(name: str, stored: pd.DataFrame) -> pd.DataFrame:
    """Return the table ``name``.csv of a run, or of a published folder."""
    if name == "fits":
        return stored.assign(**{one: "" for one in ("target", "not_learned") if one not in stored})
    if name == "within_site" and "error" not in stored:
        # Sites were weighed otherwise, so these scores cannot stand beside today's.
        return stored.assign(error=np.nan, units=np.nan).iloc[:0]
    return stored


def predictor(
    stored: Mapping[str, Any], arrays: Arrays, built_in: str | None
) -> tuple[dict[str, Any], Arrays]:
    """Return the contents of ``predictor.json`` and ``predictor.safetensors``.

    ``built_in`` is the model's registered name. The defaults of a user's own model are not known.
    """
    stored, arrays = dict(stored), dict(arrays)
    if stored["format"] == 1:
        model, representation = format_1()["models"].get(built_in, {}), format_1()["representation"]
        stored["defaults"] = {"model": model.get("defaults", {}), "representation": representation}
        stored["revision"] = model.get("revision") if stored["address"] == built_in else None
    members = []
    for view, member in enumerate(stored["members"]):
        checkpoints = {name: dict(details) for name, details in member["checkpoints"].items()}
        for name, details in checkpoints.items():
            if scale := details.pop("covariate_scale", None):
                n_regions = member["layout"]["n_regions"]
                weights = arrays[view, name]["weights"].astype(float)
                weights[:, n_regions * (n_regions - 1) // 2 :] *= scale  # those after the edges
                arrays[view, name] = arrays[view, name] | {"weights": weights}
        members.append(member | {"checkpoints": checkpoints})
    return stored | {"members": members}, arrays


def name_was_free(stored: Mapping[str, Any]) -> bool:
    """Tell whether a predictor's model has a name that became built in only after it was stored."""
    return stored["format"] == 1 and stored["model"] not in format_1()["models"]


def is_unlisted_run_file(path: Path) -> bool:
    """Recognise a file at the top of a run by its first line, or as much of it as is left."""
    header, out = header_of(path), path.parent
    if path.name == "run.json":
        has_fits = any(out.glob("fits/*/fit.json"))
        return has_fits or bool(re.match(r'{"format": \d+, "fits": {', header))
    starts = ("fit_id,dataset,atlas,", "fit_id,subject_id,part,", "dataset,atlas,parcels,")
    in_a_run = (out / "fits").is_dir() or (out / "run.json").is_file()
    return in_a_run and any(start.startswith(header[: len(start)]) for start in starts)


@cache
def format_1() -> dict[str, Any]:
    """Return the revisions and defaults that format 1 implied."""
    return json.loads(Path(__file__).with_name("format_1.json").read_bytes())


def _kept_epochs(log: pd.DataFrame, by_auc: bool) -> list[dict[str, Any]]:
    """Find each validation part's best row of an epoch log, by format 1's only rule."""
    log = log.assign(atlas=log.get("atlas", ""), candidate=log.get("candidate", 0))
    kept = []
    for atlas, rows in log.groupby("atlas", sort=False):
        for part, checkpoint in _CHECKPOINTS.items():
            if f"{part}_loss" not in rows:
                continue
            ranked = rows.sort_values(f"{part}_loss", kind="stable")
            if by_auc:
                ranked = ranked.sort_values(f"{part}_auc", ascending=False, kind="stable")
            best = {name: int(ranked[name].iloc[0]) for name in ("epoch", "candidate")}
            kept.append({"atlas": atlas, "checkpoint": checkpoint, **best})
    return kept


def _outdated(cohort: Mapping[str, Any]) -> str:
    """Formats 1 and 2 filtered across censored volumes; format 2 in its high-pass filter only."""
    filters = {1: "(low|high)_pass", 2: "high_pass"}.get(cohort["format"])
    if filters and any(re.search(f"{_SCRUBBED}(?=.*{filters}=)", one) for one in cohort["notes"]):
        return (
            "This run has fits of an earlier version with both scrubbing and a filter, where "
            "censored volumes could distort the series. Do not use their scores: train again, "
            "into a new folder."
        )
    return ""
