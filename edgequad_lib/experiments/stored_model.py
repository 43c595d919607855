"""The stored fits of one configuration, applied to new subjects."""

import os
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from edgequad_lib.cohorts.classes import parse_classes
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.cohorts.column_types import ColumnType
from edgequad_lib.cohorts.columns import as_numbers, has_column, person_key, value_key
from edgequad_lib.cohorts.known_scans import KnownScans, UsualScan
from edgequad_lib.cohorts.loading import BUILT_IN, Location, load_cohort
from edgequad_lib.connectomes.scans import Scans
from edgequad_lib.errors import InputError, choose, some
from edgequad_lib.evaluation.centring import assumption, centred
from edgequad_lib.evaluation.statistics import score_intervals
from edgequad_lib.evaluation.task import Task
from edgequad_lib.experiments import exported
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.new_columns import as_in_training
from edgequad_lib.experiments.recognition import same_tenths
from edgequad_lib.experiments.runs import Run, chosen_fits
from edgequad_lib.training.factories import find_factory
from edgequad_lib.training.predictor import Predictor

#: Shared ids are the same people if at least this share of them agree in label, sex and age.
_LEAST_AGREEMENT = 0.8
#: Ages agree within this many years, once the usual time between the two studies is taken off.
_AGE_TOLERANCE = 3
#: How a cohort's note on the library's own denoising begins.
_DENOISED = "Voxels were averaged by region. "
_TRY_CENTRING = " If it has about the training share of each class, try centre_scores=true."
CANNOT_RECOGNISE = (
    "An exported model holds nothing of its training subjects, so it cannot recognise them. If any "
    "are among the new subjects, the scores are too high."
)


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
    usual_scan : UsualScan, optional
        Their median, by which the order of new scans' regions is checked.
    mean_outcome : sequence of float
        The training subjects' share of each class, or their mean target.
    denoising : sequence of str
        How the library denoised their images, if it did.
    is_export : bool
        Whether it came from ``edgequad export``, and so knows no single subject.
    """

    configuration: Mapping[str, str]
    predictors: Mapping[str, Predictor]
    simulated: bool
    trained_on: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["sha256"]))
    subjects: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["sha256", "site"]))
    known_scans: KnownScans | None = None
    column_types: Mapping[str, ColumnType] = field(default_factory=dict)
    usual_scan: UsualScan | None = None
    mean_outcome: Sequence[float] = ()
    denoising: Sequence[str] = ()
    is_export: bool = False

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

    def levels(self) -> dict[str, list[str]]:
        """Return the columns that any fit reads, each with its levels. A quantity has none."""
        levels: dict[str, list[str]] = {}
        for predictor in self.predictors.values():
            for name, own in predictor.levels().items():
                levels[name] = sorted({*levels.get(name, ()), *own})
        return levels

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
        differs = self.denoising and set(_denoising(cohort.notes)) - set(self.denoising)
        if differs and not settings.get("data_options"):
            raise InputError(
                f"By default, {cohort.name} would be denoised otherwise than the training cohort, "
                f"of which the run says: {' '.join(self.denoising)} Pass the data_options of "
                "training."
            )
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
        centre_scores: bool = False,
        **settings: Any,
    ) -> pd.DataFrame:
        """Return a row for each subject of a cohort, or of what ``load`` takes.

        The columns are ``subject_id`` and ``p_<class>``, or ``prediction`` in a regression. If the
        cohort has labels or targets, ``label`` or ``target`` follows, and ``in_training``.

        ``same_sites`` says whether sites that are only numbered are those of training; a model
        that reads the site asks for it. Unless ``check_order`` is false, scans are refused if
        their regions seem to be in another order.

        ``centre_scores`` shifts each site's scores, without its labels, to the training subjects'
        share of each class or mean target. It assumes that the site has about that share or mean.

        An exported model leaves ``in_training`` empty, because it cannot tell.
        """
        if isinstance(dataset, Cohort) and settings:
            raise InputError(f"dataset is a loaded cohort. Pass {some(settings)} to load instead.")
        cohort = dataset if isinstance(dataset, Cohort) else self.load(dataset, **settings)
        outputs = self._outputs(cohort, same_sites, check_order)
        if centre_scores:
            sites, usual = cohort.subjects["site"], np.array(self.mean_outcome)
            outputs = centred(self.task, outputs, sites, usual)
        table = self.task.table(outputs).set_axis(cohort.subjects.index)
        truth = self._truth(cohort)
        if truth.notna().any():
            table[self.task.truth_column] = truth
            table["in_training"] = (
                None if self.is_export else self.in_training(cohort, match_ids=match_ids)
            )
        table = table.reset_index(names="subject_id")
        table.attrs["centred"] = centre_scores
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
        if self.is_export:
            warnings.warn(CANNOT_RECOGNISE, stacklevel=2)
        seen = predictions["in_training"].isin([True])
        scored = (predictions[self.task.truth_column].notna() & ~seen).to_numpy()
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
                "AUC, which needs no threshold, or train on some subjects of this cohort."
                + ("" if predictions.attrs.get("centred") else _TRY_CENTRING),
                stacklevel=2,
            )
        return score_intervals(
            self.task.score, targets, outputs, None if groups is None else groups[scored]
        )

    def score_text(
        self, predictions: pd.DataFrame, scores: pd.DataFrame, *, match_ids: bool = True
    ) -> str:
        """Write out the table from ``score``, with who was left out and what was assumed."""
        lines = ["Scores with 95% intervals."]
        if not self.is_export:
            n_seen = predictions["in_training"].sum()
            lines[0] += f" In training, and so left out: {n_seen} of {len(predictions)} subjects."
        lines.append(self.looked_for(match_ids=match_ids))
        if predictions.attrs.get("centred"):
            lines.append(assumption(bool(self.classes)))
        table = scores.round(3).to_string(index=False, na_rep="–")
        return "\n".join([*(textwrap.fill(line, 100) for line in lines), table])

    def in_training(self, cohort: Cohort, *, match_ids: bool = True) -> np.ndarray:
        """Mark the subjects whom a fit has seen, by their scans or ids, and their relatives.

        Two studies may both have a ``sub-01``. So ids count only if the subjects who share them
        also agree in label, sex and age, as far as those are known.
        """
        if self.is_export:
            raise InputError(f"{CANNOT_RECOGNISE} Load the run's own folder to look for them.")
        seen = self._same_scan(cohort)
        if match_ids:
            seen |= self._same_id(cohort, seen)
        return seen if cohort.groups is None else np.isin(cohort.groups, cohort.groups[seen])

    def looked_for(self, *, match_ids: bool = True) -> str:
        """Say how ``in_training`` recognises a subject, and so what it can miss."""
        if self.is_export:
            return CANNOT_RECOGNISE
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
        if checks and self.usual_scan and (why := self.usual_scan.disorder(self._aligned(cohort))):
            raise InputError(
                f"The regions of {cohort.name} seem to be in another order than in training: "
                f"{why}. Put the columns in the atlas's order, or give both cohorts the regions' "
                "names in a header. If you are sure of the order, set check_order to false."
            )
        if same_sites is None and self._shares_sites(cohort):
            same_sites = True
        cohort = as_in_training(cohort, self.levels(), self.column_types, same_sites)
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


def _denoising(notes: Iterable[str]) -> list[str]:
    """Return what a cohort's notes say of how the library denoised its images."""
    return sorted({note.partition(_DENOISED)[2] for note in notes if _DENOISED in note})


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
    """Load the fits of one configuration from a run's folder, or from an exported model's.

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
    own, measure = None, None
    if callable(which.get("connectivity")):
        measure = which["connectivity"]
        which["connectivity"] = getattr(measure, "__name__", type(measure).__name__)
    if isinstance(model, Mapping) and len(model) == 1:
        ((model, own),) = model.items()
    elif model is not None and not isinstance(model, str):
        model, own = find_factory(model).name, model
    if exported.is_export(Path(out)):
        return _load_export(Path(out), {"model": model, **which}, own, device, measure)
    run = Run(out)
    fits = chosen_fits(run, model=model, **which)
    splits = pd.concat(map(run.split, fits["fit_id"]))
    seen = splits.loc[~splits["part"].str.startswith("test"), "subject_id"].unique()
    first = fits["fit_id"].iloc[0]
    subjects, described, known = run.subjects(first), run.cohort(first), run.known_scans(first)
    task, trained_on = run.task(first), subjects.loc[seen]
    if task.classes:
        mean_outcome = [float((trained_on["label"] == name).mean()) for name in task.classes]
    else:
        mean_outcome = [float(trained_on["target"].mean())]
    return StoredModel(
        fits.iloc[0][list(CONFIGURATION)].to_dict(),
        {fit_id: run.predictor(fit_id, own, device, measure) for fit_id in fits["fit_id"]},
        bool(fits["simulated"].iloc[0]),
        trained_on,
        subjects,
        known,
        {name: ColumnType(**how) for name, how in described["columns"].items()},
        known.usual_scan if known else None,
        mean_outcome,
        _denoising(described["notes"]),
    )


def _load_export(
    folder: Path, which: Mapping[str, Any], own: object, device: str, measure: object
) -> StoredModel:
    described, files = exported.read_export(folder)
    fits = pd.DataFrame(described["fits"]).assign(**described["configuration"]).astype(str)
    for name, value in which.items():
        if value is not None:
            column = fits[choose("column", "dataset" if name == "name" else name, fits)]
            fits = fits[column == choose(f"{name} in {folder}", str(value), column.unique())]
    predictors = {}
    for number in fits.index:
        content = {name: files[file] for name, file in exported.predictor_files(number).items()}
        predictors[f"fit-{number}"] = Predictor.load(content, own, device, folder, measure)
    usual_scan = None
    if exported.USUAL_SCAN in files:
        arrays = safetensors.numpy.load(files[exported.USUAL_SCAN])
        usual_scan = UsualScan(
            arrays["edges"], arrays["reliability"].item(), arrays["n_subjects"].item()
        )
    return StoredModel(
        described["configuration"],
        predictors,
        described["simulated"],
        column_types={name: ColumnType(**how) for name, how in described["columns"].items()},
        usual_scan=usual_scan,
        mean_outcome=described["mean_outcome"],
        denoising=described["denoising"],
        is_export=True,
    )
