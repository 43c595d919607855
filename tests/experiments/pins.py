"""Small outputs of each part of the code that has a revision.

A part has several variants, such as the six objectives, and each variant has a few numbers. After
raising a revision or adding a variant, renew the pins with ``python -m tests.experiments.pins``.
"""

import json
import tempfile
import zlib
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from edgequad_lib import Network, connectivity, load_cohort, train
from edgequad_lib.models.base import Batch, Recipe
from edgequad_lib.models.registry import LINEAR, NETWORKS, factory, network_class
from edgequad_lib.training import network_learner
from edgequad_lib.training.configuration import Configuration
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.objectives import OBJECTIVES
from edgequad_lib.training.revisions import REVISIONS
from tests.small import planted_cohort

FILE = Path(__file__).with_name("pins.json")
COHORT = planted_cohort(60, 8, strength=0.3)
NOISY = planted_cohort(150, 8, strength=0.2, seed=2)
THREE_CLASSES = planted_cohort(60, 8, n_classes=3, strength=0.2)
OTHER_ATLAS = replace(planted_cohort(60, 6, strength=0.2, seed=1).scans, atlas="other")
MATRICES_ONLY = replace(
    COHORT, views=(replace(COHORT.scans, series=None, matrices=connectivity(COHORT)),)
)
_FLAT = tuple(one * (np.arange(8) >= (row % 3 == 0)) for row, one in enumerate(COHORT.series))
WITH_GAPS = replace(COHORT, views=(replace(COHORT.scans, series=_FLAT),))
FAMILIES = replace(
    COHORT, subjects=COHORT.subjects.assign(kin=np.arange(60) // 2), group_column="kin"
)
_AGES = COHORT.subjects["age"] + 10 * COHORT.labels
OLDER_PATIENTS = replace(COHORT, subjects=COHORT.subjects.assign(age=_AGES))
_SCORES = COHORT.labels + COHORT.subjects["age"] / 20
REGRESSION = replace(
    COHORT,
    subjects=COHORT.subjects.assign(label=None, score=_SCORES),
    classes=(),
    target_column="score",
)


def tolerance(part):
    """How far another CPU's rounding may move a pin."""
    if part in NETWORKS and part != "biobgt":  # whose module encoder is always float32
        return 1e-7
    return 1e-4


def summary(values):
    """Three random projections, which almost any change to the values would move."""
    values = np.asarray(values, dtype=float).ravel()
    return np.random.default_rng(0).normal(size=(3, len(values))) @ values / len(values) ** 0.5


def checksum(settings):
    return zlib.crc32(repr(settings).encode()) % 1000


def represented(kind, cohort=COHORT):
    return summary(connectivity(cohort, kind, fit_on=cohort.subjects.index[::2]))


def clustered(atlas):
    return represented(
        "pearson", load_cohort(atlas=atlas, data_options="n_subjects=8,n_volumes=40")
    )


def run(model, cohort, **settings):
    """Train on one split. Return the scores, the predictions and a network's epoch log."""
    quiet = {"baselines": False, "progress": False, "workers": 1, "device": "cpu"}
    with tempfile.TemporaryDirectory() as out:
        scores = train(cohort, model=model, seeds=0, out=out, **quiet, **settings)
        predictions = pd.read_csv(Path(out) / "predictions.csv").sort_values("subject_id")
        logs = [pd.read_csv(path) for path in Path(out).glob("fits/*/epochs.csv")]
    if "prediction" in predictions:
        return scores, predictions["prediction"], logs
    return scores, np.log(predictions.filter(regex="^p_")), logs


def fitted(model, cohort=COHORT, **settings):
    return summary(run(model, cohort, **settings)[1])


def scored(n_classes):
    cohort = planted_cohort(120, 8, n_classes, strength=0.2)
    names = "auc accuracy balanced_accuracy sensitivity specificity precision f1 brier"
    return run("logistic", cohort)[0].sort_values("part")[names.split()].fillna(-1)


class Perceptron(Network):
    """A network that learns within a few steps, so that it shows how it was trained."""

    def __init__(self, n_regions, n_classes):
        super().__init__()
        self.hidden = torch.nn.Linear(n_regions**2, 8)
        self.head = torch.nn.Linear(8, n_classes)

    def encode(self, batch):
        return 4 * self.hidden(batch.matrices.triu(1).flatten(1)).tanh(), {}


def trained(cohort=COHORT, objective="erm", options=None, **recipe):
    Perceptron.recipe = replace(Recipe(lr=0.05, batch_size=14, epochs=8, patience=0), **recipe)
    settings = {"objective": objective, "options": options, "recipe": "own"}
    _, predictions, (log,) = run(Perceptron, cohort, **settings)
    return [*summary(predictions), *summary(log["train_loss"]), len(log)]


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def network(name, **options):
    """A network's first weights; then its loss, gradients and logits, away from those weights.

    A new network hides much of itself: EdgeQuad's quadratic branch, for one, starts at weight 0.
    """
    cohort = planted_cohort(6, 12, strength=0.3)
    signs = np.resize([1, 1, -1], 12)  # for strong negative correlations too
    matrices = torch.tensor(np.stack([np.corrcoef((scan * signs).T) for scan in cohort.series]))
    if name == "biobgt":
        options["module_steps"] = 2
    with float64():
        torch.manual_seed(0)
        model = factory(name)(12, 2, **options)
    weights = dict(sorted(model.named_parameters()))
    first = torch.cat([weight.detach().flatten() for weight in weights.values()])
    for key, weight in weights.items():
        noise = np.random.default_rng(zlib.crc32(key.encode())).normal(size=weight.shape)
        fan_in = weight[0].numel() if weight.ndim else 1
        weight.data += 0.5 * torch.tensor(noise) / fan_in**0.5
    labels = torch.arange(6) % 2
    batch = Batch(matrices, labels, model.derive(matrices, cohort.series), epoch=30)
    model.prepare(batch)
    logits, _, losses = model(batch)
    loss = torch.nn.functional.cross_entropy(logits, labels) + sum(losses.values())
    gradients = torch.autograd.grad(loss, list(weights.values()), materialize_grads=True)
    gradient = torch.cat([one.flatten() for one in gradients])
    own_recipe = {k: v for k, v in asdict(model.recipe).items() if v != getattr(Recipe(), k)}
    return [
        summary(first)[0],
        loss.item(),
        *summary(gradient / gradient.square().mean().sqrt()),
        *summary(model.eval()(batch).logits.detach()),
        checksum((own_recipe, model.input_mixup)),
    ]


_ENCODER = {"self_weight": 0.1, "one_hot": 5.0}
#: The options that take another path through a network.
OPTIONS = {
    "edgequad": [
        {"rank": 0},
        {"alpha_start": 1.0},
        {"cnn_width": 0},
        {"cnn_width": 10},
        {"affinity": "absolute"},
        {"affinity": "positive"},
        {"affinity": "feature"},
        {"affinity": "feature", "neighbours": 3},
        {"edge_aspp": False},
        {"degree_norm": False},
        {"gate": False},
        {"pooling": "mean"},
        {"norm": "rms"},
        {"norm": "none"},
        {"ordering": "random"},
        {"ordering": "block-swap"},
    ],
    "brainnetcnn": [
        {"activation": "gelu", "node_activation": None},
        {"activation": "relu", "node_activation": None},
        {"activation": "gelu"},
        {"depth": 3},
    ],
    **{name: [{"density": 0.1}] for name in ("gcn", "gat", "gps", "alter", "biobgt")},
    "bqn": [{"pass_through": True}],
    "gin": [{"ranking": "absolute"}, _ENCODER],
    **{name: [_ENCODER] for name in ("dir", "gsat", "gmt")},
    "brainood": [{"features": "raw"}, {"graph": "raw"}, {"bottleneck_weight": 1.0}, _ENCODER],
    "braingnn": [{"graph": "given"}],
    "contrastpool": [{"groups": 2}, {"readout": "mean"}, {"zero_head": True}],
    "contrasformer": [{"groups": 2}],
}


def network_variants(name):
    variants = {"default": partial(network, name)}
    for options in OPTIONS.get(name, []):
        label = ",".join(f"{option}={value}" for option, value in options.items())
        variants[label] = partial(network, name, **options)
    return variants


def regressed(model):
    edges = connectivity(COHORT)[:, *np.triu_indices(8, 1)].astype(float)
    weights, intercept = model.regress(edges, REGRESSION.targets)
    return summary(edges @ weights.T + intercept)


def linear_variants(name):
    model, variants = factory(name)(), {}
    if model.solve is not None:
        variants["default"] = partial(fitted, name)
    if model.regress is not None:
        variants["regression"] = partial(regressed, model)
    return variants


def unified_recipe():
    names = "optimizer lr weight_decay batch_size epochs patience schedule lr_floor summed clip"
    return checksum([getattr(Recipe(), name) for name in names.split()])


def standard_recipe():
    """What it changes in ``unified_recipe``. The options that it implies are in a fit's id."""
    recipe = network_learner.recipe_of(Configuration.of(find_factory("readout")), None)
    changes = [
        recipe.learned_below,
        recipe.patience,
        network_learner.LEAST_DENSITY,
        network_learner.STANDARD_DENSITY,
        [(name, kind.standard) for name, kind in OBJECTIVES.items() if kind.standard],
    ]
    return checksum(changes)


PENALTIES = "C=0.001+0.1+3+10+30+100+1000"
PARTS = {
    "metrics": {
        "two classes": partial(scored, 2),
        "three classes": partial(scored, 3),
        "regression": lambda: run("ridge", REGRESSION)[0].sort_values("part")[["mae", "r", "r2"]],
    },
    "estimators": {
        **{k: partial(represented, k) for k in ("pearson", "ledoit-wolf", "fisher-z", "partial")},
        "partial from matrices": partial(represented, "partial", MATRICES_ONLY),
        "whitened-root": partial(represented, "whitened-root"),
        "combat": partial(fitted, "logistic", options="harmonize=combat"),
        "deconfound": partial(fitted, "logistic", options="deconfound=age"),
    },
    "tangent": {
        "from series": partial(represented, "tangent"),
        "from matrices": partial(represented, "tangent", MATRICES_ONLY),
    },
    "gaps": {
        step: partial(fitted, "logistic", WITH_GAPS, options=step)
        for step in ("harmonize=combat", "deconfound=age")
    },
    "holdout": {
        **{f"{model}, groups": partial(fitted, model, FAMILIES) for model in ("ridge", "svm")},
        **{
            f"{model}, combat": partial(fitted, model, options="harmonize=combat")
            for model in ("ridge", "svm")
        },
    },
    "stacking": {
        model: partial(fitted, model, OLDER_PATIENTS, options="with_covariates=true")
        for model in ("ridge", "logistic")
    },
    "standardize": {
        "edges": partial(fitted, "logistic", options="standardize=true"),
        "with gaps": partial(fitted, "logistic", WITH_GAPS, options="standardize=true"),
    },
    "tune": {
        "on the validation part": partial(fitted, "logistic", tune=PENALTIES),
        "three classes": partial(fitted, "logistic", THREE_CLASSES, tune=PENALTIES),
        "select": partial(fitted, "logistic", THREE_CLASSES, tune=PENALTIES, options="select=loss"),
        "on inner folds": partial(fitted, "logistic", tune=PENALTIES, protocol="kfold", folds=2),
    },
    "clustering": {atlas: partial(clustered, atlas) for atlas in ("ward6", "kmeans6")},
    "ensemble": {
        "two atlases": partial(
            fitted, "logistic", replace(COHORT, views=(COHORT.scans, OTHER_ATLAS))
        )
    },
    "loop": {
        "default": trained,
        "soft mixup": partial(trained, options="input_mixup=soft"),
        "hard mixup": partial(trained, options="input_mixup=hard"),
        "three classes": partial(trained, THREE_CLASSES),
        "patience": partial(trained, patience=2, epochs=30),
        "first checkpoint": partial(trained, first_checkpoint=7),
        "learned below": partial(trained, NOISY, learned_below=0.5, patience=1, epochs=30, lr=0.01),
        "weight decay": partial(trained, weight_decay=0.1),
        "mean loss": partial(trained, weight_decay=0.1, summed=False),
        "adamw": partial(trained, weight_decay=0.1, optimizer="adamw"),
        "warmup": partial(trained, warmup=2),
        "step": partial(trained, schedule="step", decay_every=3, decay=0.5),
        "plateau": partial(trained, schedule="plateau", decay_every=1, epochs=30),
        "clip": partial(trained, clip=0.1),
        "lr factors": partial(trained, lr_factors=(("head", 3.0),)),
        "unified recipe": unified_recipe,
        "regression": partial(trained, REGRESSION),
        # On a noisy cohort the validation scores wander, and each rule keeps another epoch.
        **{
            f"select={rule}": partial(trained, NOISY, options={"select": rule}, epochs=12, lr=0.01)
            for rule in ("loss", "auc", "accuracy", "last", "average")
        },
    },
    "standard recipe": {"changes": standard_recipe},
    "objectives": {
        **{name: partial(trained, objective=name) for name in OBJECTIVES},
        # At its default, GroupDRO's weights hardly move in so few steps.
        "groupdro, penalty=1": partial(trained, objective="groupdro", options="penalty=1"),
    },
    **{name: linear_variants(name) for name in LINEAR},
    **{name: network_variants(name) for name in NETWORKS},
}


def revision(part):
    if part in REVISIONS:
        return REVISIONS[part]
    return (network_class(part) if part in NETWORKS else factory(part)()).revision


def outputs(part):
    return {name: np.ravel(compute()).round(9).tolist() for name, compute in PARTS[part].items()}


def gap(first, second):
    """The largest difference between two outputs, relative where they exceed 1."""
    if len(first) != len(second):
        return np.inf
    return np.max(np.abs(np.subtract(first, second)) / np.maximum(1, np.abs(second)))


def renew():
    """Pin new parts, new variants, and all variants of a part whose revision was raised."""
    pins = json.loads(FILE.read_text()) if FILE.exists() else {}
    for part in PARTS:
        pinned, now = pins.get(part, {"revision": 0}), outputs(part)
        unchanged = {
            name: values
            for name, values in pinned.items()
            if name in now and gap(now[name], values) <= tolerance(part)
        }
        changed = [name for name in now if name in pinned and name not in unchanged]
        if changed and revision(part) <= pinned["revision"]:
            print(f"The output of {part} has changed in {changed}: raise its revision first.")
        else:
            pins[part] = {"revision": revision(part), **now, **unchanged}
    blocks = []
    for part, pinned in pins.items():
        lines = ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in pinned.items())
        blocks.append(f"{json.dumps(part)}: {{\n{lines}\n}}")
    FILE.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


if __name__ == "__main__":
    renew()
