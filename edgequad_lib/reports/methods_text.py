"""The methods section of a paper, written from the records of what was run."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from edgequad_lib.errors import some
from edgequad_lib.evaluation.splits import SMALLEST_SITE
from edgequad_lib.evaluation.statistics import ALPHA
from edgequad_lib.experiments.jobs import CONFIGURATION
from edgequad_lib.experiments.runs import Run
from edgequad_lib.options import parse_options
from edgequad_lib.reports.aggregates import prediction_tables, sizes_by, study_counts
from edgequad_lib.reports.configurations import (
    atlas_names,
    has_option,
    is_shuffled,
    reads_scans,
    without_small_sites,
)
from edgequad_lib.reports.formats import counted, listed, span
from edgequad_lib.reports.subjects import exclusions

_MEASURES = {
    "pearson": "Pearson's correlation",
    "ledoit-wolf": "correlation with Ledoit-Wolf shrinkage",
    "fisher-z": "Fisher's z of Pearson's correlation",
    "partial": "partial correlation",
    "tangent": "the tangent-space embedding of the covariance at the training subjects' mean",
    "whitened-root": "the matrix square root of the correlations, whitened by their training mean",
}
#: What each linear model is, and what holds where its own option was not given.
_MODELS = {
    "logistic": ("logistic regression with an L2 penalty", {"C": "1"}),
    "svm": ("a linear support vector machine", {"C": "1"}),
    "ridge": ("ridge regression", {"alpha": "chosen by leave-one-out on the training subjects"}),
    "cpm": ("connectome-based predictive modelling", {"threshold": "0.01"}),
}
_SELECTION = {
    "loss": "kept the epoch with the lowest validation loss",
    "auc": "kept the epoch with the highest validation AUC",
    "accuracy": "kept the epoch with the highest validation accuracy",
    "last": "kept the last epoch",
    "average": "averaged over the second half of training, and calibrated on the validation part",
}
_PROTOCOLS = {
    "random": "Subjects were divided at random, stratified by {strata}",
    "kfold": "We used k-fold cross-validation, stratified by {strata}",
    "given": "The splits were read from a file",
    "site-holdout": "Each fold held out one site for testing and another for validation, each "
    "beside some subjects of the training sites",
    "leave-site-out": "Each site was held out in turn, with validation subjects from the others",
}
_PATTERNS = (
    "To see which connections go with a model's predictions, we computed each fit's activation "
    "pattern (Haufe et al., 2014) on its training subjects, and averaged the patterns over fits."
)
_RECIPE = ("epochs", "patience", "lr", "weight_decay", "batch_size")
#: These options have sentences of their own.
_TOLD_APART = (
    *("harmonize", "deconfound", "standardize", "covariates", "with_covariates"),
    *("shuffle_labels", "select", "threads", *_RECIPE),
)
_MOST_VALUES = 6


def methods_paragraph(run: Run, compared: bool = True, explained: bool = False) -> str:
    """Describe a run's subjects, connectivity, models, evaluation, statistics and software.

    The text is plain, with an empty line between those topics. With ``compared=False`` it says
    nothing of comparisons between models. With ``explained=True`` it says how the connections
    that go with a model's predictions were found.
    """
    topics = [
        _subjects(run),
        _connectivity(run),
        [*_models(run), *_training(run), *_searches(run.fits)],
        _evaluation(run),
        [*_statistics(run, compared), *([_PATTERNS] if explained else []), *_software(run)],
    ]
    return "\n\n".join(filter(None, map(" ".join, topics)))


def _subjects(run: Run) -> Iterator[str]:
    for dataset, fits in run.fits.groupby("dataset", sort=False):
        largest, counts = fits.loc[fits["n_subjects"].idxmax()], study_counts(run, fits)
        kind = "simulated subjects" if largest["simulated"] else "subjects"
        sentence = f"We analysed {span(fits['n_subjects'])} {kind}"
        if len(counts) and not largest["target"]:
            sizes = sizes_by(counts, "label")
            sentence += f" ({listed(f'{n} {label}' for label, n in sizes.items())})"
        if (n_sites := len(sizes_by(counts, "site"))) > 1:
            sentence += f" from {n_sites} sites"
        yield f"{sentence}." if dataset == "simulated" else f"{sentence} of the dataset {dataset}."
        if largest["target"]:
            yield f"The target was {largest['target']}."
        if not run.has_fits:
            continue
        cohort = run.cohort(largest["fit_id"])
        if reasons := exclusions(cohort):
            each = "; ".join(f"{reason} ({n})" for reason, n in reasons.items())
            why = "these reasons" if len(reasons) > 1 else "one reason"
            yield f"We had excluded {counted(reasons.total(), 'other subject')}, for {why}: {each}."
        if cohort["include"]:
            yield f"To be included, a subject had to meet {listed(cohort['include'].split(','))}."
        if cohort["group_column"]:
            yield (
                f"Subjects with the same {cohort['group_column']} were never divided between "
                "training and testing, and were resampled together."
            )
        if cohort["ties"]:
            yield (
                f"Some rows were found to belong together, through {listed(cohort['ties'])}. They "
                "were never divided between training and testing, and were resampled together."
            )
        if cohort["left_out"]:
            yield (
                f"We left out {counted(len(cohort['left_out']), 'region')} for everybody, because "
                f"a lack of signal there went with the outcome: {some(cohort['left_out'], 10)}."
            )


def _connectivity(run: Run) -> Iterator[str]:
    if (fits := run.fits[reads_scans(run.fits)]).empty:
        return
    atlases = atlas_names(fits)
    noun = "atlas" if atlases.nunique() == 1 else "atlases"
    yield f"Regions came from the {noun} {listed(atlases)}."
    if (fits["parcels"] == "group").any():
        yield "Group parcels were fitted on the training subjects of each split."
    for dataset, rows in fits.groupby("dataset", sort=False):
        measures = [_MEASURES.get(name, f"the function {name}") for name in rows["connectivity"]]
        subject = (
            f"For {dataset}, connectivity" if fits["dataset"].nunique() > 1 else "Connectivity"
        )
        firsts = rows.drop_duplicates("atlas")["fit_id"] if run.has_fits else []
        layouts = [layout for one in firsts for layout in run.record(one).get("layouts", ())]
        has_series = {layout["has_series"] for layout in layouts}
        if has_series == {True}:
            yield f"{subject} was computed from the regions' time series, as {_either(measures)}."
        elif has_series == {False}:
            forms = ["they were" if m == _MEASURES["pearson"] else m for m in measures]
            yield f"{subject} matrices were supplied, and models read them as {_either(forms)}."
        else:
            kept = " (a supplied matrix was read as it was)"
            forms = [m + kept if m == _MEASURES["pearson"] else m for m in measures]
            yield f"{subject} was measured as {_either(forms)}."
    if (harmonised := has_option(fits, "harmonize=combat")).any():
        yield (
            f"{_scope(fits, harmonised)} site effects were removed by ComBat without covariates, "
            "fitted on the training subjects; a site absent from training was left unchanged."
        )
    confounds = _option(fits, "deconfound").replace("none", "")
    for columns in confounds[confounds != ""].unique():
        yield (
            f"{_scope(fits, confounds == columns)} we regressed {listed(columns.split('+'))} "
            "out of every edge, with coefficients from the training subjects."
        )
    if (scaled := has_option(fits, "standardize=true")).any():
        yield f"{_scope(fits, scaled)} each edge was standardised over the training subjects."


def _models(run: Run) -> Iterator[str]:
    fits = run.fits
    scans = fits[reads_scans(fits)].drop_duplicates(list(CONFIGURATION))
    asked, references = scans[~scans["baseline"]], scans[scans["baseline"]]
    if len(asked):
        yield f"We fitted {listed(_model(rows) for _, rows in asked.groupby('model', sort=False))}."
    if len(references):
        models = listed(_model(rows) for _, rows in references.groupby("model"))
        yield f"For reference we fitted {models} on the tangent-space embedding."
    if (objectives := asked["objective"]).ne("erm").any():
        yield f"The training objective was {listed(objectives.str.upper(), 'or')}."
    with_columns = fits[fits["covariates"] != ""].drop_duplicates(list(CONFIGURATION))
    for (reads, columns), rows in with_columns.groupby([reads_scans(with_columns), "covariates"]):
        names = listed(str(columns).split("+"))
        if reads:
            stacked = run.has_fits and "stacking" in run.record(rows["fit_id"].iloc[0])["revisions"]
            yield f"We also gave {listed(rows['model'])} the covariates {names}" + (
                ": those that went with the outcome in the training subjects (p < 0.05, with "
                "Bonferroni's correction) were stacked with the scans' cross-validated score."
                if stacked
                else "."
            )
        else:
            yield f"A linear model of {names} alone showed what can be predicted without the scans."
    if (fits["model"] == "mean").any():
        yield "The mean of the training subjects served as the prediction to beat."
    if (shuffled := is_shuffled(fits)).any():
        models = listed(fits.loc[shuffled, "model"])
        yield f"As a negative control, we also trained {models} on shuffled targets."


def _model(configurations: pd.DataFrame) -> str:
    """Describe a model with the values that its options took, as in ``svm (C: 0.1 or 1)``."""
    name = configurations["model"].iloc[0]
    description, defaults = _MODELS.get(name, (name, {}))
    given = [parse_options(options) for options in configurations["options"]]
    options = [o for one in [defaults, *given] for o in one if o not in _TOLD_APART]
    phrases = []
    for option in dict.fromkeys(options):
        if option.startswith("tune"):
            continue
        values = [
            "tuned" if f"tune.{option}" in one else one.get(option, defaults.get(option, "default"))
            for one in given
        ]
        values = list(dict.fromkeys(value.removesuffix(".0") for value in values))
        many = f"{len(values)} values, from {values[0]} to {values[-1]}"
        phrases.append(f"{option}: {many if len(values) > _MOST_VALUES else listed(values, 'or')}")
    return f"{description} ({'; '.join(phrases)})" if phrases else description


def _training(run: Run) -> Iterator[str]:
    trained = run.fits[run.fits["epochs"] > 0].drop_duplicates(list(CONFIGURATION))
    ways: dict[tuple[str, str], list[str]] = {}
    for fit in trained.to_dict("records"):
        options = parse_options(fit["options"])
        if run.has_fits:
            recipe = _recipe(run.record(fit["fit_id"])["recipe"])
        else:
            changed = [f"{name}={value}" for name, value in options.items() if name in _RECIPE]
            recipe = f"the {fit['recipe']} recipe" + (f" and {listed(changed)}" if changed else "")
        rule = options.get("select", "auc" if fit["n_classes"] > 2 else "loss")
        ways.setdefault((recipe, _SELECTION.get(rule, _SELECTION["loss"])), []).append(fit["model"])
    for (recipe, selection), models in ways.items():
        yield f"We trained {listed(models)} with {recipe}, and {selection}."


def _recipe(recipe: Mapping[str, Any]) -> str:
    optimiser = {"adam": "Adam", "adamw": "AdamW"}.get(recipe["optimizer"], recipe["optimizer"])
    stop = f", stopping after {recipe['patience']} without progress" if recipe["patience"] else ""
    if recipe["patience"] and (share := recipe.get("learned_below")):
        stop += f" once the training loss had fallen below {share:.0%} of that of a constant"
    return (
        f"{optimiser} (learning rate {recipe['lr']:g}, {recipe['schedule']} schedule, weight decay "
        f"{recipe['weight_decay']:g}, batches of {recipe['batch_size']}) for at most "
        f"{counted(recipe['epochs'], 'epoch')}{stop}"
    )


def _searches(fits: pd.DataFrame) -> Iterator[str]:
    tuned = fits[fits["n_candidates"] > 1]
    grids = tuned["options"].map(_grid)
    for (grid, inner), rows in tuned.groupby([grids, tuned["n_validation"] == 0], sort=False):
        how = (
            "by cross-validation within each training part" if inner else "on each validation part"
        )
        yield (
            f"To tune {listed(rows['model'])}, we chose among "
            f"{counted(rows['n_candidates'], 'candidate')}{grid} {how}."
        )
    if tuned.empty:
        but = " but the penalty of ridge regression" if _self_tuning(fits) else ""
        yield f"No hyperparameter was searched{but}."


def _grid(options: str) -> str:
    axes = [
        f"{name.removeprefix('tune.')}: {listed(values.split('+'), 'or')}"
        for name, values in parse_options(options).items()
        if name.startswith("tune.")
    ]
    return f" ({'; '.join(axes)})" if axes else ""


def _self_tuning(fits: pd.DataFrame) -> bool:
    return bool(((fits["model"] == "ridge") & (_option(fits, "alpha") == "")).any())


def _evaluation(run: Run) -> Iterator[str]:
    fits = run.fits
    for (dataset, protocol), rows in fits.groupby(["dataset", "protocol"], sort=False):
        strata = "the target" if rows["target"].iloc[0] else "class"
        if study_counts(run, rows)["site"].nunique() > 1:
            strata += " and site"
        how = _PROTOCOLS.get(str(protocol), f"The folds came from scikit-learn's {protocol}")
        how = how.replace("k-fold", f"{rows['fold'].nunique()}-fold").replace("{strata}", strata)
        splits = counted(rows.groupby(["seed", "fold"]).ngroups, "split")
        seeds = (
            f"{'seeds' if rows['seed'].nunique() > 1 else 'seed'} {listed(sorted(rows['seed']))}"
        )
        where = f" of {dataset}" if fits["dataset"].nunique() > 1 else ""
        validating = rows[rows["n_validation"] > 0]
        sized = validating if len(validating) else rows
        parts = {"n_train": "training", "n_validation": "validation", "n_test": "test"}
        sizes = listed(f"{span(sized[n])} {part}" for n, part in parts.items() if sized[n].any())
        yield f"{how}. This gave {splits}{where} ({seeds}), with {sizes} subjects."
        if 0 < len(validating) < len(rows):
            yield "Models that need no validation part were trained on those subjects too."
    yield (
        "Every step that learns from data was fitted on the training part alone, and each test "
        "part was scored once."
    )
    if (fits["target"] == "").any():
        yield (
            "The main score was the area under the ROC curve (AUC). For accuracy, sensitivity and "
            "specificity, each subject was given the most probable class."
        )
    if (fits["target"] != "").any():
        yield "Regressions were scored by their mean absolute error (MAE), Pearson's r and R²."
    for count, what in [
        (len(run.remaining), "had not been run when this was written"),
        (len(run.failures), "failed, and no score includes them"),
        ((fits["not_learned"] != "").sum(), "did not learn; means include them, and ranks do not"),
    ]:
        if count:
            yield f"Of the fits, {count} {what}."


def _statistics(run: Run, compared: bool) -> Iterator[str]:
    resamples = prediction_tables(run)["resamples"]
    if len(resamples):
        yield (
            f"The 95% intervals of scores{' and of their differences' if compared else ''} came "
            f"from {len(resamples['resampled'].iloc[0].split())} bootstrap resamples of the "
            "subjects, which all models shared. The bootstrap variance was enlarged to allow for "
            "the training subjects that the fits have in common."
        )
    if compared:
        yield (
            f"Models were {'also ' if len(resamples) else ''}compared on the splits that they "
            "share, by a paired t-test with Nadeau and Bengio's (2003) correction for overlapping "
            "splits. The p-values were two-sided, and were adjusted by Holm's (1979) method within "
            f"each family of comparisons; we required p ≤ {ALPHA}."
        )
    if len(run.pooled) and (run.fits["target"] != "").any():
        yield "We computed r and R² from the test predictions of all folds together."
    if len(prediction_tables(run)["within_site"]):
        yield "Within-site scores compared only test subjects of the same site and fit."
    if small := set(run.fits["held_out"]) - set(without_small_sites(run.fits)["held_out"]):
        yield (
            f"Intervals and tests leave out held-out sites of fewer than {SMALLEST_SITE} subjects "
            f"({listed(sorted(small))})."
        )
    if len(run.permutations):
        yield (
            "To test against chance, we refitted the model on targets that were shuffled within "
            f"site and test fold ({counted(run.permutations['permutations'], 'permutation')})."
        )
    if len(curve := run.learning_curve):
        sizes = curve.loc[~curve["fit_id"].isin(run.fits["fit_id"]), "train_size"]
        yield (
            f"For a learning curve, we also trained on stratified samples of "
            f"{listed(sorted(sizes))} of the training subjects."
        )


def _software(run: Run) -> Iterator[str]:
    software = f"EdgeQuad {listed(run.fits['version'])}"
    if run.has_fits:
        versions = run.record(run.fits["fit_id"].iloc[-1])["versions"]
        names = {"python": "Python", "torch": "PyTorch", "scikit-learn": "scikit-learn"}
        names["nilearn"] = "nilearn"
        software += f", with {listed(f'{name} {versions[key]}' for key, name in names.items())}"
    yield f"The software was {software}."


def _option(fits: pd.DataFrame, name: str) -> pd.Series:
    """Return each fit's value of an option; empty where it was not given."""
    values = {options: parse_options(options).get(name, "") for options in set(fits["options"])}
    return fits["options"].map(values)


def _scope(fits: pd.DataFrame, applies: pd.Series) -> str:
    """Begin a sentence about a step, by saying which of the fits it was used in."""
    if applies.all():
        return "For every model,"
    if (applies == ~fits["baseline"]).all():
        return "For every model but the reference,"
    return "In a variant of the analysis,"


def _either(forms: list[str]) -> str:
    """Write ``a``, or ``a or, depending on the model, as b``."""
    first, *others = dict.fromkeys(forms)
    return f"{first} or, depending on the model, as {listed(others, 'or')}" if others else first
