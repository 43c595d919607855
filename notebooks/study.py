# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A whole study
#
# You have a folder of scans and a table of subjects, and you want to write a paper. A score is not
# enough for that. A reviewer will ask who was left out, whether the score could be luck, whether
# age or the scanner explains it, which connections matter, and whether it holds in another cohort.
#
# This notebook answers those questions in turn, and writes a report. It is also a job:
# [papermill](https://papermill.readthedocs.io) sets the parameters below, runs every cell, and
# saves a copy with your results in it.
#
# ```bash
# papermill notebooks/study.ipynb runs/study.ipynb -p dataset abide
# ```
#
# Without parameters it studies a small simulated cohort, which is what the book shows.
# [The guide to a study](../book/guide/study.md) does the same steps in the shell and in Python.
#
# ## Settings
#
# The names are those of [the training notebook](train.ipynb), with one more to export the model.
# `None` asks for the default.

# %% tags=["parameters"]
dataset = "simulated"  # simulated, abide, or a path; a+b pools cohorts
name = None  # what results call the dataset
participants = None  # the table of subjects, if it is not beside the data
id_column = None  # its column of ids
label_column = None  # its column of labels
site_column = None  # its column of sites
group_column = None  # its column of persons or families, who are found unasked; or "none"
column_types = None  # overrules how columns are read; see the guide to subjects
target_column = None  # a column of numbers to predict instead of labels
include = None  # conditions that subjects must meet; see the guide to subjects
classes = None  # names and merges labels; see the guide to your own data
positive = None  # the class that sensitivity refers to
data_options = None  # settings of the simulator or the reader
atlas = None  # aal116 (default), schaefer100, harvard48, ward100, kmeans100, ...
parcels = None  # fit Ward and k-means on the group (default) or per subject
connectivity = "tangent"  # pearson, partial, tangent, whitened-root, ...
harmonize = None  # combat removes the differences between sites
deconfound = None  # columns to regress out of the edges, such as age+motion
covariates = None  # the columns that confounds reads; age+sex+motion+site
model = "ridge"  # a registered name, or package.module:factory
objective = None  # for a network: erm (default), coral, irm, groupdro, vrex or mixup
recipe = None  # for a network: standard (default), unified or own
epochs = None  # for a network: the most epochs
patience = None  # for a network: epochs without progress before stopping
options = None  # other hyperparameters, such as alpha
tune = None  # paper, or a grid to search within each split; it may name atlases
protocol = None  # kfold (default), random, site-holdout, leave-site-out or leave-cohort-out
folds = None  # the number of folds of kfold; 10
splits = None  # a CSV of seed,subject_id,part to use instead
seeds = None  # each seed repeats the protocol
baselines = True  # also fit confounds and a tangent linear model
permutations = None  # shuffles for the p-value; 1000 if they are nearly free, else 0
train_sizes = "0.25,0.5"  # shares or numbers of subjects for the learning curve, or none
device = "auto"  # auto, cpu or cuda
workers = None  # local processes; as many as cores and memory allow
scheduler = None  # the address of a Dask scheduler
wait = None  # minutes that the scheduler may be without workers; 60
out = None  # where results go; under runs/ by default
external = None  # another cohort to score the model on: a path
external_settings = None  # how to read it, as a dictionary of participants, classes, ...
export = None  # a folder to write the model into, for somebody else

# %% [markdown]
# A misspelt name stops the job here, before anything slow. The simulated cohort is kept small, and
# its patients are made to move more and to come from some sites more than others, as real ones do.

# %%
from pathlib import Path

import edgequad_lib as eq
from edgequad_lib import notebook

settings = notebook.collect(globals(), [*notebook.SETTINGS, "export"])
external, export = settings.pop("external", None), settings.pop("export", None)
external_settings = settings.pop("external_settings", {})
searched = notebook.searched(tune)  # the atlases, connectivities or models that tune chooses among
for chosen_by_tune in {"connectivity", "model"} & set(searched):
    settings.pop(chosen_by_tune, None)
if "splits" not in settings:
    settings.setdefault("protocol", "kfold")
if dataset == "simulated":
    demonstration = "n_sites=4,n_volumes=50,confounding=0.5"
    data_options = settings.setdefault("data_options", demonstration)
    if "atlas" not in searched:
        settings.setdefault("atlas", "custom32")
    if settings.get("protocol") == "kfold":
        settings.setdefault("folds", 5)
settings

# %% [markdown]
# ## Who is in?
#
# A *dry run* checks the settings without fitting anything, and prints the *audit*. That says what
# was understood of the cohort, who was excluded and why, and what could mislead. Read its warnings
# before you read any score: each names a way for a model to do well without learning anything
# about the brain.

# %%
cohort = notebook.take_cohort(settings)
planned = eq.benchmark(dataset=cohort, dry_run=True, **settings)

# %% [markdown]
# ## Fitting
#
# We test by {term}`cross-validation`, so every subject is predicted once, by a model that was
# fitted without them. Whatever is learned from data is learned again within each fold, including
# the {term}`tangent space`, the penalty and any {term}`harmonisation`.
#
# One call fits all that the questions below need, on the same folds:
#
# - the model itself, then again on fewer subjects, and again on shuffled labels;
# - two baselines: `confounds`, which sees only {term}`covariates <covariate>` such as age and site,
#   and a standard linear model;
# - the model with those covariates beside the edges, if it is one that can take them;
# - if several cohorts were pooled, these again with each cohort held out.

# %% tags=["remove-stdout"]
models = set(searched.get("model", [model]))
tunes_pipelines = searched and set(notebook.parse_options(tune)) == set(searched)
if models == {"ridge"} and (tune is None or tunes_pipelines) and len(cohort.classes) <= 2:
    settings.setdefault("permutations", 1000)  # ridge fits them all at once
grids = [{}]
usual = cohort.subjects_without_outcome.filter(["age", "sex", "motion", "site"])
has_covariates = covariates or (usual.nunique() > 1).any()
if has_covariates and models <= {"ridge", "logistic", "svm"}:
    both = notebook.parse_options(options) | {"with_covariates": True}
    grids.append({"options": both, "permutations": 0, "train_sizes": "none"})
if "+" in str(dataset) and "cohort" in cohort.subjects and protocol != "leave-cohort-out":
    n_classes = cohort.subjects.groupby("cohort")["label"].nunique()
    # Each cohort must be able to train a model, and ComBat cannot adjust one that it never saw.
    if len(n_classes) > 1 and n_classes.min() == len(cohort.classes) and harmonize != "combat":
        each_held_out = {"protocol": "leave-cohort-out", "folds": None, "splits": None}
        each_held_out |= {"permutations": 0, "train_sizes": "none"}
        grids += [grid | each_held_out for grid in grids]

job = {"dataset": cohort, "grids": grids, **settings}
job.setdefault("out", planned.attrs["out"] + "-study")
scores = eq.benchmark(job, progress="fits")
out = Path(scores.attrs["out"])
configuration = scores.iloc[0].loc["dataset":"protocol"]  # of the model itself

# %% [markdown]
# Each fit is stored as it ends, so a rerun does only what is missing.
#
# ## Applying the model to another cohort
#
# The hardest test is a cohort that somebody else collected. Give its path as `external`. The stored
# fits are applied to it unchanged, and their predictions are averaged. Anybody who was also in the
# training data is marked `in_training`, and left out of the score.
#
# A simulated study gets newly simulated subjects. They come from the same sites, which makes this
# an easier test than a real one.

# %%
if dataset == "simulated" and external is None:
    new_subjects = notebook.parse_options(data_options) | {"n_subjects": 100, "seed": 2024}
    external, external_settings = "simulated", {"data_options": new_subjects}

if external is None:
    print("No other cohort was given.")
else:
    if external == "simulated":  # the same scanners, and other people under the same ids
        others = {"same_sites": True, "match_ids": False}
        external_settings = others | notebook.parse_options(external_settings)
    fitted = eq.load_model(out, **configuration)
    tested = notebook.score_external(fitted, out, external, external_settings)
    tables = {"predictions.csv": tested.predictions, "scores.csv": tested.scores}
    notebook.save_tables(out / "external", tables)
    print(f"Applied the model to {tested.text}")

# %% [markdown]
# `low` and `high` bound a 95% interval. The predictions and these scores are saved in `external/`.
#
# ## The findings
#
# The report reads the stored fits. It opens with what was predicted, in whom, and how surely. The
# sections after this one show the evidence for each sentence.

# %%
import textwrap

from edgequad_lib.reports.report import Report


def say(paragraphs):
    print(*(textwrap.fill(text, 80, break_on_hyphens=False) for text in paragraphs), sep="\n\n")


report = Report.of(out)
page = report.write()
for paragraphs in report.findings.values():
    say(paragraphs)

# %% [markdown]
# A paper's first table describes its subjects. A small p here means that the classes differ in
# that variable, which makes it a possible {term}`confound`.

# %%
report.show("exclusions", "subjects")

# %% [markdown]
# ## How well does it predict?
#
# The ± is the spread over folds. The {term}`confidence interval` is the one to quote: it says how
# far the mean could move with other subjects from the same sites. AUC is in percent. The report's
# own table also has accuracy, sensitivity and specificity.

# %%
notebook.summary(scores).filter(regex="^(AUC|MAE|r$|R²|within-site|did not learn)")

# %%
report.show("roc", "predicted")

# %% [markdown]
# ```{caption} study-roc
# :alt: Four ROC curves, each in its own panel, all above the diagonal.
# Each model's {term}`ROC curve`, from all its test predictions. A regression shows predicted
# against observed values instead. The title of every figure says whether its data are simulated.
# ```
#
# Look at `confounds` first. It has seen no brain, so whatever it gains over the diagonal is on
# offer to the other models too. Then compare each AUC in the table with its
# {term}`within-site AUC`. If that is much lower, the model scores partly by recognising the site.
#
# ## Is it more than chance?
#
# A {term}`permutation test` shuffles the labels, fits the model again, and scores it. The p-value
# is the share of shuffles that do as well as the true labels. We shuffle within each site, so the
# shuffled models can still learn which sites have more patients, and only what lies beyond that
# counts as a finding.

# %%
report.show("permutations")

# %% [markdown]
# With 1,000 shuffles, the smallest possible p is about 0.001.
#
# ## Do the scans add anything?
#
# A scan is costly, and age and sex are free. So the useful question is whether scans and
# covariates together beat the covariates alone. That is the row with `with_covariates=true`.

# %%
report.show("compared_covariates")

# %% [markdown]
# To ask instead whether the score survives without the confounds, run the job again with
# `-p harmonize combat`, or `-p deconfound age+motion`. The new fits join the same folder, and the
# report sets them beside these. [The chapter on confounds](confounds.ipynb) shows what each does.
#
# ## Would more subjects help?

# %%
report.show("learning_curve")

# %% [markdown]
# ```{caption} study-curve
# :alt: The test score rises with the number of training subjects.
# The learning curve: the test score after training on a part of the training subjects.
# ```
#
# If the curve is still rising at its right end, more subjects would give a better model.
#
# ## Which connections?
#
# A model's coefficients are a poor map of the brain, because an edge may be weighted only to cancel
# noise in another. We show the {term}`Haufe pattern` instead: how much each edge changes as the
# model's output goes up.

# %%
report.show("edges", "brain")

# %% [markdown]
# ```{caption} study-brain
# :alt: Three views of a transparent brain, with red and blue lines between regions.
# The strongest edges on a {term}`glass brain`. Red ones are stronger in the positive class, or at
# a higher target, and blue ones weaker.
# ```
#
# Trust an edge only if most fits have it among their strongest. Even then, the fits share most of
# their subjects, and the pattern includes any confound that differs between the classes.
#
# ## Does it hold in another cohort?
#
# These are the scores from above. A new scanner can shift all the probabilities together, which
# harms the accuracy and leaves the AUC as it is. If cohorts were pooled, as in
# `-p dataset neurocon+taowu`, each is also tested by a model that was fitted on the others.

# %%
report.show("external", "held_out")

# %% [markdown]
# ## The report
#
# Everything is in `report.html`, one page that needs no other file. Beside it are
# each table as CSV, Markdown and LaTeX, each figure as SVG and PDF, and this text for your methods
# section. Add how the scans were acquired and preprocessed, which the library cannot know.

# %%
say([f"The report is {notebook.shown(page)}", *report.methods])

# %% [markdown]
# The run's folder holds every subject's label and prediction, so do not share it. With `export`,
# the model alone is written into another folder, with a model card.

# %%
from edgequad_lib.reports.exporting import export_model

if export is not None:
    print(f"The model card is {notebook.shown(export_model(out, str(export), **configuration))}")

# %% [markdown]
# ## Summary
#
# - Read the audit first, and report who was excluded.
# - Quote a score with its interval, beside `confounds` and the within-site score.
# - A permutation test says whether the score is more than chance. Only another cohort says whether
#   the model works elsewhere.
#
# ## Exercises
#
# 1. Run the job with `-p data_options effect=0,confounding=1,confounded_by=site`. The patients'
#    brains are now like the controls', but the AUC is well above 50. Which three results give it
#    away?
#
#    ```{dropdown} Solution
#    The within-site AUC is near 50. The permutation test is not significant, because the shuffled
#    models score about as well. And the scans add nothing to the covariates.
#    ```
#
# 2. Predict age, with `-p target_column age -p data_options age_effect=2`. What takes the place of
#    chance?
#
#    ```{dropdown} Solution
#    The model `mean`, which gives everybody the training subjects' mean age. `confounds` now reads
#    sex, motion and site, but never the target.
#    ```
#
# 3. You try six settings of this job, and the best has p = 0.02. What may you report?
#
#    ```{dropdown} Solution
#    All six. Each permutation test is of one setting, and the best of six has had six chances.
#    Multiplying by six, which is always safe, gives 0.12. Better, fix the setting beforehand, or let
#    `tune` choose it within each fold.
#    ```
