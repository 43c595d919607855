"""Predict a diagnosis from resting-state fMRI connectivity, under one fair protocol."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from edgequad_lib.errors import FitError, InputError

if TYPE_CHECKING:
    from edgequad_lib.api import benchmark, connectivity, train
    from edgequad_lib.cohorts.loading import load_cohort
    from edgequad_lib.experiments.stored_model import load_model
    from edgequad_lib.models.base import Network
    from edgequad_lib.training.estimator import ConnectomeClassifier, ConnectomeRegressor

__version__ = "0.3.0"
__all__ = [
    "ConnectomeClassifier",
    "ConnectomeRegressor",
    "FitError",
    "InputError",
    "Network",
    "benchmark",
    "connectivity",
    "load_cohort",
    "load_model",
    "train",
]
#: Each export is imported from here when it is first used. Importing torch takes seconds, and
#: neither `edgequad --help` nor loading a cohort should have to wait for it.
_MODULES = {
    "ConnectomeClassifier": "training.estimator",
    "ConnectomeRegressor": "training.estimator",
    "Network": "models.base",
    "benchmark": "api",
    "connectivity": "api",
    "load_cohort": "cohorts.loading",
    "load_model": "experiments.stored_model",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"edgequad_lib.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'edgequad_lib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
