"""The finished fits in an ``out`` folder: each is there whole, or not at all.

``fits/<fit_id>/`` holds a fit's files and ``fit.json``, which has its record and the checksums of
everything. ``run.json`` lists which fits the folder's tables show. ``cohorts/`` has the subjects.
"""

import hashlib
import json
import re
import shutil
import time
import uuid
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from edgequad_lib.cohorts.audit import Audit
from edgequad_lib.cohorts.cohort import COVARIATES
from edgequad_lib.cohorts.known_scans import KnownScans
from edgequad_lib.errors import InputError
from edgequad_lib.experiments.jobs import IDENTITY, Job
from edgequad_lib.files import check_ours, write_atomically, write_files
from edgequad_lib.migrations import is_unlisted_run_file
from edgequad_lib.spreadsheets import to_csv

FORMAT = 3
#: The tables at the top of the folder.
TABLES = (
    *("scores", "baselines", "predictions", "pooled"),
    *("permutations", "learning_curve", "failures", "choices", "fits"),
)
_DESCRIBED = (
    *("classes", "simulated", "notes", "warnings", "unused"),
    *("include", "group_column", "target_column"),
)
_ABANDONED_SECONDS = 3600
_PARTIAL = re.compile(r"\.(.*\.)?[0-9a-f]{32}\.partial")


class Store:
    """Reads and writes one ``out`` folder. Several processes may share it."""

    def __init__(self, out: Path) -> None:
        self.out = out

    def check_ours(self) -> None:
        """Refuse a folder in which a run would replace a user's own files."""
        if self.out.exists() and not self.out.is_dir():
            raise InputError(f"out must be a folder, and {self.out} is a file. Choose another.")
        names = [".lock", "run.json", *(f"{name}.csv" for name in TABLES)]
        check_ours(self.out, names, is_unlisted_run_file)

    def write(self, files: Mapping[str, str | None]) -> None:
        """Write files at the top of the folder, and remove those whose content is None."""
        write_files(self.out, files, is_unlisted_run_file)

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
        """Return each listed fit's ``labels``, ``data``, ``baseline``, ``refit`` and ``failure``.

        The last two are there only where they apply. If ``run.json`` is lost or damaged, the list
        is made again from the stored fits.
        """
        path = self.out / "run.json"
        with suppress(OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            fits = _known_format(json.loads(path.read_bytes()), path)["fits"]
            if isinstance(fits, dict) and all(map(_is_whole, fits.values())):
                return fits
        folders = sorted(self.out.glob("fits/[!.]*"), key=lambda folder: folder.stat().st_mtime)
        records = filter(None, (self.record(folder.name) for folder in folders))
        newest = {(_identity(r), repr(r.get("refit"))): r for r in records}
        kept = ("labels", "data", "baseline", "refit")
        return {r["fit_id"]: {n: r[n] for n in kept if n in r} for r in newest.values()}

    def list_jobs(
        self, jobs: Iterable[Job], audits: Mapping[str, Audit], elsewhere: Container[str] = ()
    ) -> list[str]:
        """List a run's fits beside those of earlier runs, and describe its cohorts.

        An earlier fit leaves the list, but not the disk, when a new one takes its name or when
        its dataset has changed since. Its refits leave with it, or when others of their kind are
        asked for. Returns the models of the fits that left.

        The ids in ``elsewhere`` are of jobs that another run has fitted. They displace earlier
        fits too, but are not listed, since a listed fit that is not stored counts as remaining.
        """
        new = {job.fit_id: job.entry for job in jobs}
        names = {_identity(entry) for entry in new.values()}
        current = {_dataset(entry): entry["data"] for entry in new.values()}
        with self.locked():
            earlier = self.manifest()
            outdated = {
                fit_id
                for fit_id, entry in earlier.items()
                if (fit_id not in new and _identity(entry) in names)
                or current.get(_dataset(entry), entry["data"]) != entry["data"]
            }
            fits = {
                fit_id: entry
                for fit_id, entry in earlier.items()
                if not outdated & {fit_id, entry.get("refit", {}).get("parent")}
            }
            for fit_id, entry in new.items():
                entry["baseline"] = entry["baseline"] and fits.get(fit_id, entry)["baseline"]
            fits |= new
            self._write_manifest({key: fits[key] for key in fits if key not in elsewhere})
            for digest, audit in audits.items():
                self._write_cohort(digest, audit)
            self._sweep()
        gone = (earlier[fit_id] for fit_id in outdated)
        return sorted({entry["labels"]["model"] for entry in gone if "refit" not in entry})

    def note_failure(self, fit_id: str, cause: str, traceback: str) -> None:
        """Record why a fit failed."""
        with self.locked():
            if fit_id in (fits := self.manifest()):
                fits[fit_id]["failure"] = {"cause": cause, "traceback": traceback}
                self._write_manifest(fits)

    def cohort_path(self, digest: str) -> Path:
        """Return the table of a cohort's subjects.

        Its description has the suffix ``.json``, and its ``KnownScans`` ``.safetensors``.
        """
        return self.out / "cohorts" / f"{digest[:16]}.csv"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other writers. The lock dies with its process."""
        self.out.mkdir(parents=True, exist_ok=True)
        with FileLock(self.out / ".lock"):
            yield

    @contextmanager
    def held_still(self) -> Iterator[None]:
        """Keep writers out while the tables are read. A read-only folder needs no lock."""
        with ExitStack() as stack:
            if (self.out / ".lock").is_file():
                with suppress(OSError):
                    stack.enter_context(FileLock(self.out / ".lock"))
            yield

    def _write_manifest(self, fits: Mapping[str, Any]) -> None:
        self.write({"run.json": json.dumps({"format": FORMAT, "fits": fits})})

    def _write_cohort(self, digest: str, audit: Audit) -> None:
        cohort = audit.cohort
        columns = ["label", "site", *COVARIATES] if cohort.classes else ["site", *COVARIATES]
        further = {"target": cohort.targets, "group": cohort.groups, "sha256": cohort.scan_hashes}
        table = cohort.subjects.filter(columns).assign(
            **{name: values for name, values in further.items() if values is not None}
        )
        scans = self.cohort_path(digest).with_suffix(".safetensors")
        if known := KnownScans.of(cohort):
            write_atomically(scans, known.to_bytes())
        write_atomically(self.cohort_path(digest), to_csv(table.reset_index(names="subject_id")))
        description = {
            "format": FORMAT,
            **{name: getattr(cohort, name) for name in _DESCRIBED},
            "excluded": dict(cohort.excluded),
            "ties": [tie.cause for tie in cohort.kept_ties],
            "left_out": [view.regions[n] for view in cohort.views for n in view.left_out],
            "columns": {name: asdict(how) for name, how in cohort.column_types.items()},
            "audit": audit.warnings,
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
                abandoned = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
                if abandoned and _PARTIAL.fullmatch(path.name):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


def _identity(entry: Mapping[str, Any]) -> tuple[Any, ...]:
    return *(entry["labels"][name] for name in IDENTITY), entry.get("refit", {}).get("kind")


def _dataset(entry: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(entry["labels"][name] for name in ("dataset", "atlas", "parcels"))


def _is_whole(entry: Mapping[str, Any]) -> bool:
    return {"labels", "data", "baseline"} <= set(entry) and set(IDENTITY) <= set(entry["labels"])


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
