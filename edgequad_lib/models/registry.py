"""Every model, by name."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from edgequad_lib.errors import choose

#: Name -> ``module:factory`` within this package. Modules are imported when first asked for.
NETWORKS = {
    "edgequad": "edgequad:EdgeQuad",
    "edgequad-released": "edgequad:released",
    "readout": "readout:Readout",
    "bqn": "bqn:BQN",
    "bnt": "bnt:BNT",
    "alter": "alter:ALTER",
    "brainnetcnn": "brainnetcnn:BrainNetCNN",
    "gcn": "gcn:GCN",
    "gat": "gat:GAT",
    "gps": "gps:GPS",
    "biobgt": "biobgt:BioBGT",
    "gin": "gin:GIN",
    "brainood": "brainood:BrainOOD",
    "brainood-released": "brainood_released:BrainOODReleased",
    "dir": "dir:DIR",
    "gsat": "gsat:GSAT",
    "gmt": "gmt:GMT",
    "braingnn": "braingnn:BrainGNN",
    "contrastpool": "contrastpool:ContrastPool",
    "contrasformer": "contrasformer:Contrasformer",
}
LINEAR = {
    "logistic": "linear:logistic",
    "svm": "linear:svm",
    "ridge": "linear:ridge",
    "cpm": "linear:cpm",
    "confounds": "linear:confounds",
    "mean": "linear:mean",
}
MODELS = NETWORKS | LINEAR


def factory(name: str) -> Callable[..., Any]:
    """Return what builds a registered model. A preset is a ``functools.partial`` of its class."""
    module, attribute = MODELS[choose("model", name, MODELS)].split(":")
    return getattr(import_module(f"edgequad_lib.models.{module}"), attribute)


def network_class(name: str) -> Any:
    """Return the class of a registered network."""
    make = factory(name)
    return make.func if isinstance(make, partial) else make
