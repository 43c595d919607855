"""The files of an exported model: its fits' predictors, and what all of them share."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from edgequad_lib.errors import InputError
from edgequad_lib.files import write_files

FORMAT = 1
#: This file describes the model, and has the checksum of each of the others.
DESCRIPTION = "model.json"
CARD = "MODEL_CARD.md"
USUAL_SCAN = "usual_scan.safetensors"


def predictor_files(number: int) -> dict[str, str]:
    """Name the files of a fit's predictor, by the names that they have in a run."""
    return {f"predictor.{ending}": f"fit-{number}.{ending}" for ending in ("json", "safetensors")}


def is_export(folder: Path) -> bool:
    """Say whether a folder holds an exported model, and no run."""
    return (folder / DESCRIPTION).is_file() and not (folder / "fits.csv").exists()


def write_export(folder: Path, description: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    """Write an export in the place of an earlier one. A file that has been edited is the user's."""
    try:
        earlier = _description(folder)["files"]
    except InputError:
        earlier = {}
    present = {path.name: path for path in folder.glob("*") if path.name in earlier}
    edited = [name for name, path in present.items() if _sha256(path.read_bytes()) != earlier[name]]
    if edited:
        raise InputError(
            f"{folder / edited[0]} has been changed since it was exported, and will not be "
            "replaced. Choose another out, or move it away."
        )
    sums = {name: _sha256(content) for name, content in files.items()}
    described = json.dumps({"format": FORMAT, **description, "files": sums}, indent=1)
    write_files(folder, {**dict.fromkeys(present), **files, DESCRIPTION: described})


def read_export(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return an export's description and its files, but for the card, which may be edited."""
    description, files = _description(folder), {}
    present = {path.name: path for path in folder.iterdir() if path.is_file()}
    for name, checksum in description["files"].items():
        if name == CARD:
            continue
        files[name] = present[name].read_bytes() if name in present else b""
        if _sha256(files[name]) != checksum:
            raise _damaged(folder / name)
    return description, files


def _description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    try:
        description: dict[str, Any] = json.loads(path.read_bytes())
        is_newer, _ = description["format"] > FORMAT, dict(description["files"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    if is_newer:
        raise InputError(f"{path} has format {description['format']}. Upgrade edgequad.")
    return description


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Copy the whole export again, or export anew.")


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
