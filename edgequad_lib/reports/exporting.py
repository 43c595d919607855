"""Handing a model over: what it needs to predict, a model card, and nothing of any one subject."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import safetensors.numpy

import edgequad_lib
from edgequad_lib.cohorts.column_types import ColumnType
from edgequad_lib.errors import InputError, some
from edgequad_lib.experiments import exported
from edgequad_lib.experiments.external_scores import external_scores
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.new_columns import rarest_levels
from edgequad_lib.experiments.runs import Run, among
from edgequad_lib.experiments.stored_model import CANNOT_RECOGNISE, StoredModel, load_model
from edgequad_lib.reports.formats import METRICS, counted, listed, markdown_text

#: Whatever an export holds was computed from at least this many persons.
_FEWEST = 3
_SHORTEST_ID = 4
#: The arrays in which a network keeps averages of each class's training matrices.
_CLASS_MEANS = re.compile(r"stacks\.class_(\d+)")


def export_model(
    run: str | os.PathLike[str], out: str | os.PathLike[str], model: Any = None, **which: Any
) -> Path:
    """Write one configuration's fits into a folder that ``predict`` and ``load_model`` read.

    It holds no id, label, covariate, prediction or fingerprint of any subject. ``model`` and
    ``which`` pick the fits, as in ``load_model``.

    Returns
    -------
    Path
        The model card.

    Raises
    ------
    InputError
        If a part of the model describes one or two persons, or a file of yours would be replaced.
    """
    source, folder = Run(run), Path(out).expanduser()
    if folder.is_file() or (folder / "fits.csv").exists() or (folder / "run.json").exists():
        raise InputError(f"out must be a folder for the export alone, and {folder} is not.")
    stored = load_model(run, model, **which)
    _refuse_single_persons(source, stored)
    fits = source.fits.set_index("fit_id").loc[list(stored.predictors)]
    # The brackets hold the settings that tell datasets apart, and include may name a subject.
    configuration = {**stored.configuration}
    configuration["dataset"] = configuration["dataset"].partition(" [")[0]
    description = {
        "configuration": configuration,
        "fits": fits[["seed", "fold"]].to_dict("records"),
        "simulated": stored.simulated,
        "mean_outcome": stored.mean_outcome,
        "denoising": stored.denoising,
        "columns": _column_types(stored),
    }
    files = {exported.CARD: _card(source, stored, configuration).encode()}
    for number, fit_id in enumerate(fits.index):
        names = exported.predictor_files(number)
        files |= {names[name]: content for name, content in source.files(fit_id, *names).items()}
    if usual := stored.usual_scan:
        arrays = {name: np.atleast_1d(value) for name, value in vars(usual).items()}
        files[exported.USUAL_SCAN] = safetensors.numpy.save(arrays)
    exported.write_export(folder, description, files)
    return folder / exported.CARD


def _column_types(stored: StoredModel) -> dict[str, dict[str, Any]]:
    """Return how to read the columns that the model uses, with no level but those that it knows."""
    types = {}
    for name, levels in {stored.task.column: [], **stored.levels()}.items():
        if how := stored.column_types.get(name):
            names = {code: level for code, level in how.names.items() if level in levels}
            types[name] = asdict(ColumnType(how.kind, levels, names, how.missing))
    return types


def _refuse_single_persons(run: Run, stored: StoredModel) -> None:
    """Refuse weights from which the scan, label or covariates of one or two persons can be read."""
    subjects = stored.subjects
    persons = subjects.get("group", subjects.index.to_series())
    trained = {}
    for fit_id, predictor in stored.predictors.items():
        record, split = run.record(fit_id), run.split(fit_id)
        parts = ["train"] if record["n_validation"] else ["train", "validation"]
        training = subjects.loc[split.loc[split["part"].isin(parts), "subject_id"]]
        trained[fit_id] = set(persons[training.index])
        levels = predictor.levels()
        rarest = rarest_levels(training, persons[training.index].to_numpy(), levels)
        rarest |= record.get("rarest_levels", {})
        for name in (name for name in levels if levels[name]):
            _check_column(name, rarest.get(name), _are_ids(name, levels[name], stored))
        for checkpoint in (one for each in predictor.checkpoints for one in each.values()):
            _check_class_means(checkpoint.arrays, training, stored.classes)
    everybody = set().union(*trained.values())
    if any(0 < len(everybody - own) < _FEWEST for own in trained.values()):
        raise InputError(
            "A fit was trained on all but one or two of the others' subjects, so the differences "
            "between the fits would describe single persons. Export one fit, with seed and fold, "
            "or train with fewer folds."
        )


def _are_ids(name: str, levels: Sequence[str], stored: StoredModel) -> bool:
    """Say whether a column holds ids, or mentions a subject's. A short one could be any code."""
    how = stored.column_types.get(name)
    telling = [subject.rpartition("/")[2] for subject in stored.subjects.index]
    telling = [subject for subject in telling if len(subject) >= _SHORTEST_ID]
    return (how is not None and how.kind == "id") or any(
        subject in level for subject in telling for level in levels
    )


def _check_column(name: str, rarest: int | None, are_ids: bool) -> None:
    if rarest is None:
        raise InputError(
            f"The model reads {name}, and these fits do not record how many subjects had each of "
            "its values. Train again into a new out, and export that."
        )
    if rarest < _FEWEST or are_ids:
        cause = (
            "that only one or two training persons have" if rarest < _FEWEST else "that hold ids"
        )
        raise InputError(
            f"The model has learned the effect of values of {name} {cause}, and an export would "
            f"describe those persons. Train again without {name} in harmonize, deconfound and "
            "covariates, or leave those subjects out with include."
        )


def _check_class_means(
    arrays: Mapping[str, np.ndarray], training: pd.DataFrame, classes: tuple[str, ...]
) -> None:
    for name, means in arrays.items():
        if not (found := _CLASS_MEANS.search(name)):
            continue
        if (training["label"] == classes[int(found[1])]).sum() < _FEWEST * len(means):
            most = training["label"].value_counts().min() // _FEWEST
            raise InputError(
                "This network keeps matrices that are averages of only one or two training "
                f"subjects. Train again with the option groups={max(most, 1)}, and export that."
            )


def _card(run: Run, stored: StoredModel, configuration: Mapping[str, str]) -> str:
    task, subjects = stored.task, stored.subjects
    metric, fit_ids = METRICS[task.headline], list(stored.predictors)
    tests = run.results[run.results["fit_id"].isin(fit_ids) & (run.results["subjects"] == "test")]
    own = tests[task.headline]
    scores = [
        (
            f"{configuration['dataset']}, {configuration['protocol']}: mean ± SD over fits",
            metric.mean_sd(own.mean(), own.std()),
        )
    ]
    external = external_scores(run)
    external = external[among(external, tests, CONFIGURATION)]
    is_whole = among(run.fits, tests, CONFIGURATION).sum() == len(fit_ids)
    for _, row in external[(external["metric"] == task.headline) & is_whole].iterrows():
        where = f"{row['external'].partition(' [')[0]}{', centred' if row['centred'] else ''}"
        limits = metric.limits(row["low"], row["high"])
        scores.append(
            (f"{where} (n = {row['n']}): 95% interval", f"{metric.text(row['score'])} ({limits})")
        )
    rivals = run.results[among(run.results, tests, ["dataset", "protocol", "with_covariates"])]
    asked = rivals[~rivals["baseline"]]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("edgequad_lib.reports", "."),
        undefined=jinja2.StrictUndefined,
        finalize=markdown_text,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("model_card.jinja").render(
        settings={
            name: value for name, value in configuration.items() if value not in ("", "none")
        },
        outcome=listed(task.classes, "or") if task.classes else task.column,
        subjects=counted(len(subjects), "simulated subject" if stored.simulated else "subject"),
        simulated=stored.simulated,
        sites=counted(subjects["site"].nunique(), "site"),
        fits=counted(len(fit_ids), "fit"),
        columns=some(stored.levels(), 50),
        denoising=stored.denoising,
        metric=metric.label,
        scores=scores,
        n_configurations=len(asked.drop_duplicates(list(CONFIGURATION))),
        cannot_recognise=CANNOT_RECOGNISE,
        checks_order=stored.usual_scan is not None,
        version=edgequad_lib.__version__,
    )
