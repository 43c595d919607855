"""Each run's mean head motion, from the JSON files that giga_connectome and HALFpipe write."""

import json
import math
from pathlib import Path

from edgequad_lib.cohorts.readers.context import Context, grouped, unreadable
from edgequad_lib.cohorts.readers.discovery import Entry, entities
from edgequad_lib.errors import InputError

_KEYS = ("MeanFramewiseDisplacement", "FDMean")  # giga_connectome's and HALFpipe's, both in mm
_RUN = ("sub", "ses", "task", "acq", "ce", "rec", "dir", "run")


def motion_from_json(entries: list[Entry], context: Context) -> dict[Entry, float]:
    """Return the mean framewise displacement of the scans that have it in a JSON file beside them.

    Any JSON file of the same run will do: motion depends neither on the atlas nor on denoising.
    """
    sidecars = grouped((f for f in context.unread if f.name.endswith(".json")), _run_of)
    motion = {}
    for entry in entries:
        if entry.position or not entry.path.name.startswith("sub-"):
            continue
        for sidecar in sidecars.get(_run_of(entry.path), ()):
            try:
                mean = _mean_displacement(sidecar)
            except InputError as error:
                context.bad.append((entry.subject, sidecar.name, str(error)))
                break
            if mean is not None:
                motion[entry] = mean
                context.unread.pop(sidecar, None)
                break
    if motion:
        context.notes.append("Motion is the mean framewise displacement in the scans' JSON files.")
    return motion


def _run_of(path: Path) -> tuple[object, ...]:
    named = entities(path.name.partition(".")[0])
    return path.parent, *(named.get(key) for key in _RUN)


def _mean_displacement(sidecar: Path) -> float | None:
    with unreadable("a JSON file"):
        content = json.loads(sidecar.read_bytes())
        values = (content[key] for key in _KEYS if key in content)
        numbers = (float(value) for value in values if value not in (None, "n/a"))
        return next(filter(math.isfinite, numbers), None)
