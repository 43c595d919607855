"""The finished fits in an ``out`` folder: each is there whole, or not at all.

``fits/<fit_id>/`` holds a fit's files and ``fit.json``, which has its record and the checksums of
everything. ``run.json`` lists which fits the folder's tables show. ``cohorts/`` has the subjects.
"""

import hashlib
import json
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from edgequad_lib.cohorts.cohort import COVARIATES, Cohort
from edgequad_lib.errors import InputError
from edgequad_lib.experiments.jobs import IDENTITY, Job
from edgequad_lib.files import write_atomically
from edgequad_lib.spreadsheets import to_csv

FORMAT = 1
_ABANDONED_SECONDS = 3600


class Store:
    """Reads and writes one ``out`` folder. Several processes may share it."""

    def __init__(self, out: Path) -> None:
        self.out = out

    def folder(self, fit_id: str) -> Path:
        """Return where a fit is kept."""
        return self.out / "fits" / fit_id

    def record(self, fit_id: str) -> dict[str, Any] | None:
        """Return a fit's record; None if it is absent or its checksum is wrong."""
        path = self.folder(fit_id) / "fit.json"
        try:
            record = json.loads(path.read_bytes())
            if record.pop("checksum") != _checksum(record) or record["fit_id"] != fit_id:
                return None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None
        return _known_format(record, path)

    def files(self, fit_id: str, names: Iterable[str] | None = None) -> dict[str, bytes] | None:
        """Return the named files of a fit, or all; None if one is missing or damaged."""
        if (record := self.record(fit_id)) is None:
            return None
        wanted = [name for name in record["files"] if names is None or name in names]
        try:
            files = {name: (self.folder(fit_id) / name).read_bytes() for name in wanted}
        except OSError:
            return None
        sound = all(_sha256(content) == record["files"][name] for name, content in files.items())
        return files if sound else None

    def has(self, fit_id: str) -> bool:
        """Whether a fit is stored whole."""
        return self.files(fit_id) is not None

    def put(self, fit_id: str, record: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        """Store a fit by one rename. A damaged one in its place moves to ``damaged/``."""
        sums = {name: _sha256(content) for name, content in files.items()}
        record = {"format": FORMAT, "fit_id": fit_id, **record, "files": sums}
        described = json.dumps(record | {"checksum": _checksum(record)}, indent=1).encode()
        partial = self.folder(f".{uuid.uuid4().hex}.partial")
        try:
            for name, content in {**files, "fit.json": described}.items():
                write_atomically(partial / name, content)
            with self.locked():
                if self.has(fit_id):
                    return
                self._set_aside(self.folder(fit_id))
                partial.rename(self.folder(fit_id))
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def manifest(self) -> dict[str, dict[str, Any]]:
        """Return each listed fit's ``labels``, ``data``, ``baseline`` and perhaps ``failure``.

        If ``run.json`` is lost or damaged, the list is made again from the stored fits.
        """
        path = self.out / "run.json"
        with suppress(OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            return dict(_known_format(json.loads(path.read_bytes()), path)["fits"])
        folders = sorted(self.out.glob("fits/[!.]*"), key=lambda folder: folder.stat().st_mtime)
        records = filter(None, (self.record(folder.name) for folder in folders))
        newest = {_identity(record): record for record in records}
        kept = ("labels", "data", "baseline")
        return {r["fit_id"]: {name: r[name] for name in kept} for r in newest.values()}

    def enlist(self, jobs: Iterable[Job], cohorts: Mapping[str, Cohort]) -> None:
        """List a run's fits beside those of earlier runs.

        An earlier fit leaves the list, but not the disk, when a new one takes its name or when
        its dataset has changed since.
        """
        new = {j.fit_id: {"labels": j.labels, "data": j.data, "baseline": j.baseline} for j in jobs}
        names = {_identity(entry) for entry in new.values()}
        current = {_identity(entry)[:3]: entry["data"] for entry in new.values()}
        with self.locked():
            fits = {
                fit_id: entry
                for fit_id, entry in self.manifest().items()
                if fit_id in new or _identity(entry) not in names
                if current.get(_identity(entry)[:3], entry["data"]) == entry["data"]
            }
            for fit_id, entry in new.items():
                entry["baseline"] = entry["baseline"] and fits.get(fit_id, entry)["baseline"]
            self._write_manifest(fits | new)
            for digest, cohort in cohorts.items():
                self._write_cohort(digest, cohort)
            self._sweep()

    def note_failure(self, fit_id: str, cause: str, traceback: str) -> None:
        """Record why a fit failed."""
        with self.locked():
            if fit_id in (fits := self.manifest()):
                fits[fit_id]["failure"] = {"cause": cause, "traceback": traceback}
                self._write_manifest(fits)

    def cohort_path(self, digest: str) -> Path:
        """Return the table of a cohort's subjects; its description has the suffix ``.json``."""
        return self.out / "cohorts" / f"{digest[:16]}.csv"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other writers. The lock dies with its process."""
        self.out.mkdir(parents=True, exist_ok=True)
        with FileLock(self.out / ".lock"):
            yield

    def _write_manifest(self, fits: Mapping[str, Any]) -> None:
        write_atomically(self.out / "run.json", json.dumps({"format": FORMAT, "fits": fits}))

    def _write_cohort(self, digest: str, cohort: Cohort) -> None:
        known = [name for name in ("label", "site", *COVARIATES) if name in cohort.subjects]
        table = cohort.subjects[known].assign(sha256=cohort.scan_hashes)
        write_atomically(self.cohort_path(digest), to_csv(table.reset_index(names="subject_id")))
        description = {
            "format": FORMAT,
            "classes": cohort.classes,
            "simulated": cohort.simulated,
            "notes": cohort.notes,
            "excluded": dict(cohort.excluded),
        }
        path = self.cohort_path(digest).with_suffix(".json")
        write_atomically(path, json.dumps(description, indent=1))

    def _set_aside(self, folder: Path) -> None:
        if folder.exists():
            (self.out / "damaged").mkdir(exist_ok=True)
            folder.rename(self.out / "damaged" / f"{folder.name}-{uuid.uuid4().hex[:6]}")

    def _sweep(self) -> None:
        """Remove what a killed process left half written."""
        for path in [*self.out.glob(".*.partial"), *self.out.glob("*/.*.partial")]:
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


def _identity(entry: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(entry["labels"][name] for name in IDENTITY)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum(record: Mapping[str, Any]) -> str:
    return _sha256(json.dumps(record, sort_keys=True).encode())


def _known_format(content: dict[str, Any], path: Path) -> dict[str, Any]:
    if content["format"] > FORMAT:
        raise InputError(
            f"{path} has format {content['format']}, and this version reads up to {FORMAT}. "
            "Upgrade edgequad, or choose another out."
        )
    return content
