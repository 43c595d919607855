"""The stored fits of one configuration, applied to new subjects."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.classes import parse_classes
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.column_types import ColumnType
from edgequad_lib.cohorts.columns import as_numbers, has_column, person_key, value_key
from edgequad_lib.cohorts.loading import BUILT_IN, Location, load_cohort
from edgequad_lib.connectomes.scans import Scans
from edgequad_lib.errors import InputError, choose, some
from edgequad_lib.evaluation.statistics import score_intervals
from edgequad_lib.evaluation.task import Task
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.new_columns import as_in_training
from edgequad_lib.experiments.recognition import KnownScans, same_tenths
from edgequad_lib.experiments.runs import Run, chosen_fits
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.predictor import Predictor

#: Shared ids are the same people if at least this share of them agree in label, sex and age.
_LEAST_AGREEMENT = 0.8
#: Ages agree within this many years, once the usual time between the two studies is taken off.
_AGE_TOLERANCE = 3


@dataclass(frozen=True, eq=False, repr=False)
class StoredModel:
    """One configuration's fits, each with its own parcels, tangent reference and weights.

    This is research software, not a diagnostic device.

    Attributes
    ----------
    configuration : mapping
        The dataset, atlas, model and other settings, as ``scores.csv`` has them.
    predictors : mapping
        Each fit's predictor, by fit id.
    simulated : bool
        Whether it was fitted on simulated data.
    trained_on : DataFrame
        The subjects whom any of the fits used for training or validation.
    subjects : DataFrame
        All the subjects of the training cohort.
    known_scans : KnownScans, optional
        Their fingerprints.
    column_types : mapping
        How the columns of their table were read.
    """

    configuration: Mapping[str, str]
    predictors: Mapping[str, Predictor]
    simulated: bool
    trained_on: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["sha256"]))
    subjects: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["sha256", "site"]))
    known_scans: KnownScans | None = None
    column_types: Mapping[str, ColumnType] = field(default_factory=dict)

    def __repr__(self) -> str:
        model, dataset, atlas = (self.configuration[n] for n in ("model", "dataset", "atlas"))
        return f"StoredModel({model} on {dataset}, {atlas}: {len(self.predictors)} fits)"

    @property
    def task(self) -> Task:
        """What the model predicts."""
        return next(iter(self.predictors.values())).task

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the probabilities; empty in a regression."""
        return self.task.classes

    def load(self, dataset: Location, **settings: Any) -> Cohort:
        """Load new subjects on the model's atlas; the settings are those of ``load_cohort``.

        Nobody is left out for lacking a label. ``classes`` translates the cohort's labels into the
        model's classes, as in ``"control=HC,patient=PD"``.
        """
        atlas, translation = self.configuration["atlas"], settings.pop("classes", None)
        own: dict[str, Any] = {"parcels": self.configuration["parcels"], "labelled": False}
        if str(dataset) in BUILT_IN or not atlas.startswith("custom"):  # else the files say
            own["atlas"] = atlas
        cohort = load_cohort(dataset, **(own | settings))
        class_of = {
            value_key(label): choose("class of the model", name, self.classes)
            for name, labels in parse_classes(translation).items()
            for label in labels
        }
        labels = cohort.subjects["label"].map(lambda label: class_of.get(value_key(label), label))
        return replace(cohort, subjects=cohort.subjects.assign(label=labels))

    def predict_proba(
        self, cohort: Cohort, *, same_sites: bool | None = None, check_order: bool = True
    ) -> np.ndarray:
        """Return the (n_subjects, n_classes) probabilities, averaged over the fits."""
        if not self.classes:
            raise InputError(f"The model predicts {self.task.column}, not classes. Use predict.")
        return self._outputs(cohort, same_sites, check_order)

    def predict(
        self,
        dataset: Cohort | Location,
        *,
        match_ids: bool = True,
        same_sites: bool | None = None,
        check_order: bool = True,
        **settings: Any,
    ) -> pd.DataFrame:
        """Return a row for each subject of a cohort, or of what ``load`` takes.

        The columns are ``subject_id`` and ``p_<class>``, or ``prediction`` in a regression. If the
        cohort has labels or targets, ``label`` or ``target`` follows, and ``in_training``.

        ``same_sites`` says whether sites that are only numbered are those of training; a model
        that reads the site asks for it. Unless ``check_order`` is false, scans are refused if
        their regions seem to be in another order.
        """
        if isinstance(dataset, Cohort) and settings:
            raise InputError(f"dataset is a loaded cohort. Pass {some(settings)} to load instead.")
        cohort = dataset if isinstance(dataset, Cohort) else self.load(dataset, **settings)
        outputs = self._outputs(cohort, same_sites, check_order)
        table = self.task.table(outputs).set_axis(cohort.subjects.index)
        truth = self._truth(cohort)
        if truth.notna().any():
            table[self.task.truth_column] = truth
            table["in_training"] = self.in_training(cohort, match_ids=match_ids)
        table = table.reset_index(names="subject_id")
        if cohort.groups is not None:
            table.attrs["groups"] = dict(zip(cohort.subjects.index, cohort.groups, strict=True))
        return table

    def score(self, predictions: pd.DataFrame, groups: np.ndarray | None = None) -> pd.DataFrame:
        """Score a table from ``predict`` on those subjects who were not in training.

        Returns ``metric, score, low, high, n``. The 95% intervals come from resampling the
        subjects, or whole ``groups`` of them: by default, those of the cohort that was predicted.
        """
        if self.task.truth_column not in predictions:
            raise InputError(
                f"These subjects have no {self.task.column} to be scored against. Name it with "
                f"{'label_column or classes' if self.classes else 'target_column'}."
            )
        scored = (
            predictions[self.task.truth_column].notna() & ~predictions["in_training"]
        ).to_numpy()
        if not scored.any():
            raise InputError(
                "All of these subjects were in training, so none can be scored. If their ids only "
                "happen to be those of the training cohort, set match_ids to false."
            )
        targets, outputs = self.task.from_table(predictions[scored])
        if groups is None:
            groups = predictions["subject_id"].map(predictions.attrs.get("groups", {})).to_numpy()
            groups = None if pd.isna(groups).any() else groups
        decided = set(self.task.decide(outputs))
        if self.classes and len(decided) == 1 < len(set(targets)):
            warnings.warn(
                f"The model calls all these subjects {self.classes[decided.pop()]}: its threshold "
                "does not carry over to this cohort, as is usual with another scanner. Go by the "
                "AUC, which needs no threshold, or train on some subjects of this cohort.",
                stacklevel=2,
            )
        return score_intervals(
            self.task.score, targets, outputs, None if groups is None else groups[scored]
        )

    def in_training(self, cohort: Cohort, *, match_ids: bool = True) -> np.ndarray:
        """Mark the subjects whom a fit has seen, by their scans or ids, and their relatives.

        Two studies may both have a ``sub-01``. So ids count only if the subjects who share them
        also agree in label, sex and age, as far as those are known.
        """
        seen = self._same_scan(cohort)
        if match_ids:
            seen |= self._same_id(cohort, seen)
        return seen if cohort.groups is None else np.isin(cohort.groups, cohort.groups[seen])

    def looked_for(self, *, match_ids: bool = True) -> str:
        """Say how ``in_training`` recognises a subject, and so what it can miss."""
        ids = ", and for their ids" if match_ids else ""
        if self.known_scans is None:
            return (
                f"Looked for exact copies of the training scans{ids}. This run has no "
                "fingerprints, so a scan that was processed differently is missed. Repeating the "
                "training command adds them, in a cohort of at least eight."
            )
        return (
            f"Looked for copies of the training scans, also after another pipeline{ids}. A very "
            "different pipeline, or another visit under another id, can be missed."
        )

    def _same_scan(self, cohort: Cohort) -> np.ndarray:
        same = np.isin(cohort.scan_hashes, self.trained_on["sha256"])
        scans = self._aligned(cohort)
        if self.known_scans is None:
            return same | same_tenths(self.trained_on, scans)
        trained = self.known_scans.persons[self.subjects.index.isin(self.trained_on.index)]
        return same | np.isin(self.known_scans.matches(scans), trained)

    def _aligned(self, cohort: Cohort) -> Scans:
        """Return the scans on the first atlas of training, with the regions as in training."""
        layout = next(iter(self.predictors.values())).first_layout
        scans = next((one for one in cohort.views if one.atlas == layout.atlas), cohort.views[0])
        return layout.align(scans, "pearson")

    def _same_id(self, cohort: Cohort, same_scan: np.ndarray) -> np.ndarray:
        seen = self.trained_on
        row_of = {person_key(subject): row for row, subject in enumerate(seen.index)}
        rows = np.array([row_of.get(person_key(subject), -1) for subject in cohort.subjects.index])
        by_id = (rows >= 0) & ~same_scan
        if not by_id.any():
            return by_id
        known = cohort.subjects["label"].map(value_key).isin(map(value_key, self.classes))
        now = cohort.subjects.assign(label=cohort.subjects["label"].where(known))
        if differences := _differences(seen.iloc[rows[by_id]], now[by_id]):
            warnings.warn(
                f"{by_id.sum()} subjects of {cohort.name} have the ids of training subjects, but "
                f"other scans, and differ from them in {' and '.join(differences)}. They are "
                "taken to be other people.",
                stacklevel=3,
            )
            return np.zeros_like(by_id)
        return by_id

    def _outputs(self, cohort: Cohort, same_sites: bool | None, check_order: bool) -> np.ndarray:
        first = next(iter(self.predictors.values()))
        checks = check_order and first.configuration.reads_scans
        if (
            checks
            and self.known_scans
            and (why := self.known_scans.usual_scan.disorder(self._aligned(cohort)))
        ):
            raise InputError(
                f"The regions of {cohort.name} seem to be in another order than in training: "
                f"{why}. Put the columns in the atlas's order, or give both cohorts the regions' "
                "names in a header. If you are sure of the order, set check_order to false."
            )
        levels: dict[str, list[str]] = {}
        for predictor in self.predictors.values():
            for name, own in predictor.levels().items():
                levels[name] = sorted({*levels.get(name, ()), *own})
        if same_sites is None and self._shares_sites(cohort):
            same_sites = True
        cohort = as_in_training(cohort, levels, self.column_types, same_sites)
        if self.simulated and not cohort.simulated:
            warnings.warn(
                "The model was fitted on simulated data, and says nothing about real subjects.",
                stacklevel=3,
            )
        return np.mean([one.predict(cohort) for one in self.predictors.values()], axis=0)

    def _shares_sites(self, cohort: Cohort) -> bool:
        """Say whether each site has a scan that the training cohort had there, under that name."""
        sites = cohort.subjects["site"]
        then = set(zip(self.subjects["sha256"], self.subjects["site"], strict=True))
        shown = {site for _, site in then & set(zip(cohort.scan_hashes, sites, strict=True))}
        return bool(shown) and set(sites) & set(self.subjects["site"]) <= shown

    def _truth(self, cohort: Cohort) -> pd.Series:
        """Return each subject's target, or label as the model spells it, where that is known."""
        subjects = cohort.subjects
        if not self.classes:
            column = cohort.target_column or self.task.column
            if not has_column(subjects, column):
                return pd.Series(np.nan, subjects.index)
            typed = as_in_training(cohort, {column: []}, self.column_types, None)
            return as_numbers(typed.subjects[column])
        spelling = {value_key(name): name for name in self.classes}
        labels = subjects["label"].map(lambda label: spelling.get(value_key(label)))
        if len(others := subjects["label"][labels.isna()].dropna().unique()):
            warnings.warn(
                f"The labels {some(map(repr, others))} of {cohort.name} are not among the model's "
                f"classes ({some(self.classes)}), so those subjects are not scored. To translate "
                f"them, set classes, as in {self.classes[-1]}={others[0]}.",
                stacklevel=3,
            )
        return labels


def _differences(then: pd.DataFrame, now: pd.DataFrame) -> list[str]:
    """Name the columns in which two tables disagree too often to be of the same people."""
    names = []
    for name in ("label", "sex", "age"):
        if name not in then or name not in now:
            continue
        pairs = pd.DataFrame({"then": then[name].to_numpy(), "now": now[name].to_numpy()}).dropna()
        if name == "age":
            years = pairs["now"] - pairs["then"]
            agree = (years - years.median()).abs() <= _AGE_TOLERANCE
        else:
            agree = pairs["now"].map(value_key) == pairs["then"].map(value_key)
        if len(pairs) and agree.mean() < _LEAST_AGREEMENT:
            names.append(name)
    return names


def load_model(
    out: str | os.PathLike[str], model: Any = None, *, device: str = "cpu", **which: Any
) -> StoredModel:
    """Load the fits of one configuration from a run's folder.

    A model or a connectivity that was given as ``package.module:name`` is imported again, which
    runs that module, and a line says so. Nothing is imported from inside ``out``.

    Parameters
    ----------
    out : path
    model : str, class or module, optional
        Which model, if the folder holds several. One that was given as an object defined in a
        script or notebook must be given again. ``{"name": "package.module:factory"}`` names the
        code yourself, wherever it lies.
    device : str
    **which
        Further columns of ``scores.csv`` that pick the fits, such as ``atlas="cc200"``,
        ``seed=42`` or ``fit_id``. ``connectivity`` may also be your own function, given again.

    Returns
    -------
    StoredModel

    Examples
    --------
    >>> from edgequad_lib import load_model, train
    >>> small = {"atlas": "custom12", "data_options": "n_subjects=40"}
    >>> out = train(model="ridge", seeds=1, progress=False, **small).attrs["out"]
    >>> model = load_model(out)
    >>> table = model.predict("simulated", data_options="n_subjects=20,seed=1", match_ids=False)
    >>> list(table)
    ['subject_id', 'p_control', 'p_patient', 'label', 'in_training']
    >>> list(model.score(table))
    ['metric', 'score', 'low', 'high', 'n']
    """
    run, own, measure = Run(out), None, None
    if callable(which.get("connectivity")):
        measure = which["connectivity"]
        which["connectivity"] = getattr(measure, "__name__", type(measure).__name__)
    if isinstance(model, Mapping) and len(model) == 1:
        ((model, own),) = model.items()
    elif model is not None and not isinstance(model, str):
        model, own = find_factory(model).name, model
    fits = chosen_fits(run, model=model, **which)
    splits = pd.concat(map(run.split, fits["fit_id"]))
    seen = splits.loc[~splits["part"].str.startswith("test"), "subject_id"].unique()
    first = fits["fit_id"].iloc[0]
    subjects = run.subjects(first)
    return StoredModel(
        fits.iloc[0][list(CONFIGURATION)].to_dict(),
        {fit_id: run.predictor(fit_id, own, device, measure) for fit_id in fits["fit_id"]},
        bool(fits["simulated"].iloc[0]),
        subjects.loc[seen],
        subjects,
        run.known_scans(first),
        {name: ColumnType(**how) for name, how in run.cohort(first)["columns"].items()},
    )
