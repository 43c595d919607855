# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Training a model
#
# Can a model tell patients from controls by their connectivity, and does it do better than a
# linear one? This notebook answers that for one model on one cohort. By default the model is
# EdgeQuad and the cohort is simulated, so it runs without any download.
#
# It is also a job. [papermill](https://papermill.readthedocs.io) sets the parameters below, runs
# every cell, and saves a copy with your results under the second path.
#
# ```bash
# papermill notebooks/train.ipynb runs/train.ipynb -p atlas ward100
# papermill notebooks/train.ipynb runs/train.ipynb -p dataset abide -p model bqn
# ```
#
# Add `--log-output` to watch the progress. To compare many models, use
# [the benchmark notebook](benchmark.ipynb). For all that a paper needs, use
# [the study notebook](study.ipynb).
#
# ## Settings
#
# The list is long, but a first run needs none of it, and most runs set only `dataset`, `atlas` and
# `model`. `None` asks for the default. The same names are the flags of `edgequad train`, the keys
# of a benchmark's YAML file and the keywords of `edgequad_lib.train`.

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
connectivity = "pearson"  # pearson, partial, tangent, whitened-root, ...
harmonize = None  # combat removes the differences between sites
deconfound = None  # columns to regress out of the edges, such as age+motion
covariates = None  # the columns that confounds reads; age+sex+motion+site
model = "edgequad"  # a registered name, or package.module:factory
objective = "erm"  # erm, coral, irm, groupdro, vrex or mixup
recipe = "standard"  # standard, or the papers' unified or own
epochs = None  # the most epochs; standard has 100
patience = None  # epochs without progress before stopping; standard has 10
options = None  # other hyperparameters, such as the rank
tune = None  # paper, or a grid to search within each split
protocol = "random"  # random, kfold, site-holdout, leave-site-out or leave-cohort-out
folds = None  # the number of folds of kfold; 10
splits = None  # a CSV of seed,subject_id,part to use instead
seeds = None  # such as 42,1042; five by default, two on simulated data
baselines = True  # also fit confounds and a tangent linear model
permutations = None  # refits on shuffled labels, for a p-value; 0
train_sizes = None  # numbers or shares of the training subjects, for a learning curve
device = "auto"  # auto, cpu or cuda
workers = None  # local processes; as many as cores and memory allow
scheduler = None  # the address of a Dask scheduler
wait = None  # minutes that the scheduler may be without workers; 60
out = None  # where results go; under runs/ by default
external = None  # another cohort to score the fits on, for the report: a path
external_settings = None  # how to read it, as a dictionary of participants, classes, ...

# %% [markdown]
# The next cell gathers the settings, and stops the job if a name is misspelt. The simulated cohort
# is only a demonstration, so it gets two splits instead of the usual five.

# %%
import edgequad_lib as eq
from edgequad_lib import notebook

settings = notebook.collect(globals(), notebook.SETTINGS)
if dataset == "simulated" and protocol == "random" and splits is None:
    settings.setdefault("seeds", [42, 1042])
settings

# %% [markdown]
# ## The cohort at a glance
#
# We load the {term}`cohort` and do a *dry run*, which checks every setting against the data without
# fitting anything. It prints the *audit*: what was understood of the cohort, and what could
# mislead. Read its warnings before you read any score.

# %%
cohort = notebook.take_cohort(settings)
planned = eq.benchmark(dataset=cohort, dry_run=True, **settings)

# %%
notebook.cohort_figure(cohort)

# %% [markdown]
# ```{caption} train-cohort
# :alt: Three panels: bars of subjects by site and class, two curves of head motion, and a correlation matrix.
# The subjects at each site, their head motion, and one subject's {term}`connectome`. The title of
# every figure says whether its data are simulated.
# ```
#
# On the left, look for a site that holds mostly one class: a model could then score by recognising
# the scanner. In the middle, look for a gap between the curves: a class that moves more gives the
# model another shortcut. The matrix on the right is the kind of input that the model gets.
#
# ## Fitting
#
# Under the `random` {term}`protocol`, each seed draws one {term}`split` of the subjects into three
# parts, with every class and site in proportion.
#
# 1. The {term}`training set` has 70% of them. It alone is used to learn the model's weights.
# 2. The {term}`validation set` has 10%. A network passes over the training set many times, and each
#    pass is an {term}`epoch`. We keep the weights from the epoch with the lowest validation {term}`loss`,
#    and call them the {term}`checkpoint`. (With more than two classes, the highest AUC decides.)
# 3. The {term}`test set` has 20%. It is scored once, with that checkpoint.
#
# Every network is trained in the same way, which we call the `standard` recipe. It follows
# {cite:t}`edgequad`: the Adam optimiser, batches of 16 subjects, a weight decay of $10^{-4}$, and a
# {term}`learning rate` that falls from $10^{-4}$ to $10^{-5}$ over 200 epochs. We also stop after
# 10 epochs without a better checkpoint; `patience=0` turns that off. The search for a checkpoint
# starts once the training loss is a tenth below that of guessing, so that we do not keep a network
# that has yet to learn.
#
# Two baselines are fitted on the same splits. Each fit is stored as it ends, so a rerun does only
# what is missing.

# %% tags=["remove-stdout"]
scores = eq.train(cohort, progress="fits", **settings)

# %% [markdown]
# ## How did the training go?
#
# Only networks have epochs, so for another model this cell draws nothing.

# %%
notebook.fits_figure(scores, "epochs")

# %% [markdown]
# ```{caption} train-epochs
# :alt: Two panels with a line for each fit. The loss falls over the epochs, and the validation AUC rises.
# The loss and the validation score after each epoch. A dot marks the checkpoint that was kept.
# ```
#
# Both losses should fall at first. When the training loss keeps falling and the validation loss
# turns upwards, the network is {term}`overfitting`, and the checkpoint is taken before that. The
# training loss may lie above the validation loss, because training is made harder on purpose: it
# blends pairs of subjects, and drops some of the network's units.
#
# ## How well does it predict?
#
# A classifier gives each subject a probability of being a patient. The {term}`ROC curve` shows what
# happens as we move the threshold on that probability. The area under it, the {term}`AUC`, is the
# chance that a random patient gets a higher probability than a random control.

# %%
notebook.fits_figure(scores, "predictions")

# %% [markdown]
# ```{caption} train-roc
# :alt: Stepped curves that bow above the diagonal of chance.
# The ROC curve on each seed's test set, and their mean. A regression shows predicted against
# observed values instead.
# ```
#
# The thin curves differ only by their split and their initial weights, so one split is never
# enough. The *confusion matrix* fixes the threshold: each subject goes to their most probable class.

# %%
notebook.fits_figure(scores, "confusion")

# %% [markdown]
# ```{caption} train-confusion
# :alt: A table of counts, with true classes as rows and predicted classes as columns.
# Test subjects by their true and their predicted class, summed over the fits.
# ```
#
# Correct predictions lie on the diagonal. A model can rank subjects well and still put most of them
# in one column. Its AUC is then good and its accuracy is not.
#
# ## Beside the baselines
#
# A score means little alone. `confounds` sees age, sex, motion and site, but no brain data: a model
# that does not beat it may have found only those. {term}`Logistic regression <logistic regression>`
# in the {term}`tangent space` is the field's usual linear baseline.

# %%
import textwrap

summary = notebook.summary(scores)
print(textwrap.fill(summary.attrs["caption"], 80))
summary.T

# %% [markdown]
# The interval says how far a model's mean could move with other subjects. Two models can differ
# reliably even though their intervals overlap, because they were tested on the same subjects.
# `edgequad report` makes that {term}`paired comparison`.
#
# If you set `permutations`, the table also has a p-value. If you set `train_sizes`, the next cell
# draws the test score against the number of training subjects.

# %%
notebook.fits_figure(scores, "learning_curve")

# %% [markdown]
# ## Where the results went

# %%
from pathlib import Path

folder = Path(scores.attrs["out"])
print(f"In {notebook.shown(folder)}:")
print(*sorted(path.name for path in folder.glob("[!.]*")), sep=", ")

# %% [markdown]
# `scores.csv` has a row for each fit and part, and `predictions.csv` one for each fit and subject.
# `fits/` holds each split, epoch log and fitted model, which `edgequad predict` applies to new
# subjects. This is research software, and no diagnostic device.
#
# ## Summary
#
# - Training subjects fit, validation subjects choose, and test subjects are scored once.
# - A score means something only beside chance, the confounds and a linear model on the same splits.
# - One split is one draw. Read the spread with the mean.
#
# ## Exercises
#
# 1. Run the notebook with `-p data_options effect=0`. What should the AUC be, and why is it not
#    exactly that?
#
#    ```{dropdown} Solution
#    With no planted effect the expected AUC is 0.5. With $m$ patients and $m$ controls in the test
#    part, a useless model's AUC has a standard deviation of about $1/\sqrt{6m}$, which is 0.09 for
#    $m = 20$.
#    ```
#
# 2. Now use `effect=0,confounding=1`. Why do the models beat chance, and which row gives it away?
#
#    ```{dropdown} Solution
#    Patients now move more and come from other sites, and both leave marks on connectivity. The
#    `confounds` row is high although it has seen no brain, and the audit warns of both.
#    ```
#
# 3. Compare `-p atlas ward100` with `-p atlas ward100 -p parcels subject`.
#
#    ```{dropdown} Solution
#    Parcels fitted per subject are numbered differently in each, so entry $(i, j)$ is a different
#    connection in every matrix. A model that ties its weights to entries falls to chance.
#    ```
