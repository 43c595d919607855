# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Three ways to inflate a score
#
# How high can a score go when there is nothing to find? We take simulated subjects whose brains
# say nothing about their class, so that any honest AUC is 50 on average, and make three common
# mistakes. None involves training on a test subject outright.
#
# ## Nothing to find
#
# With `effect=0` the simulator plants no difference. Each subject's features are the edges of the
# correlation matrix. To repeat the study many times, we deal the labels out afresh each time.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from myst_nb import glue
from scipy import stats

from edgequad_lib import connectivity, load_cohort
from edgequad_lib.analysis.style import use_style
from edgequad_lib.evaluation.metrics import class_aucs
from edgequad_lib.evaluation.splits import make_splits

use_style()
options = "n_subjects=100,n_sites=1,n_volumes=60,effect=0"
cohort = load_cohort("simulated", atlas="harvard48", data_options=options)
edges = connectivity(cohort)[:, *np.triu_indices(48, 1)].astype(float)
rng = np.random.default_rng(0)
studies = [rng.permutation(cohort.labels) for _ in range(100)]
print(f"{len(studies)} studies of {len(edges)} subjects, with {edges.shape[1]} edges each")

# %% [markdown]
# The model is as simple as can be. It keeps the $m$ edges on which the classes differ most, and
# scores a subject by projecting those edges on the difference between the class means. The splits
# are the library's.


# %%
def gap(labels, rows):
    """Return each edge's difference between the class means, among some subjects."""
    weights, y = np.zeros(len(labels)), labels[rows]
    weights[rows] = y / y.sum() - (1 - y) / (1 - y).sum()
    return weights @ edges


def predict(labels, train, m=20, choose_on=None):
    ranking = gap(labels, train if choose_on is None else choose_on)
    kept = np.argsort(-np.abs(ranking))[:m]
    return edges[:, kept] @ gap(labels, train)[kept]


def splits_of(labels, seeds):
    subjects = pd.DataFrame({"label": labels, "site": "one"})
    return [split.parts.values() for split in make_splits(subjects, "random", seeds)]


# %% [markdown]
# The AUC is the share of pairs, one patient and one control, in which the patient scores higher.
# We write it that way, and check it against the library.


# %%
def auc(labels, scores, rows):
    patients, controls = (scores[rows][labels[rows] == c] for c in (1, 0))
    return 100 * (patients[:, None] > controls).mean()


labels = studies[0]
[(train, validation, test)] = splits_of(labels, [42])
scores = predict(labels, train)
expected = class_aucs(labels[test], np.column_stack([-scores, scores])[test])[1]
assert np.isclose(auc(labels, scores, test), 100 * expected)

# %% [markdown]
# ## Three mistakes
#
# 1. **Leakage.** The edges are chosen on all subjects, and only then is the cohort split. The
#    weights still come from the training part alone.
# 2. **Selection on test.** Ten values of $m$ are tried on each split, and the best test score is
#    kept. Keeping the best epoch by its test score is the same mistake.
# 3. **A single split.** The study reports one split, the best of the five that were tried.
#
# The honest study chooses $m$ on the validation part, and averages the five splits.

# %%
SIZES = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]


def study(labels):
    honest, leaked, selected = [], [], []
    for train, validation, test in splits_of(labels, None):
        candidates = [predict(labels, train, m) for m in SIZES]
        chosen = max(candidates, key=lambda scores: auc(labels, scores, validation))
        honest.append(auc(labels, chosen, test))
        leaked.append(auc(labels, predict(labels, train, choose_on=slice(None)), test))
        selected.append(max(auc(labels, scores, test) for scores in candidates))
    return {
        "honest, five splits": np.mean(honest),
        "honest, one split": honest[0],
        "best of five splits": max(honest),
        "selection on test": np.mean(selected),
        "leakage": np.mean(leaked),
    }


# %% [markdown]
# Each dot below is what one study would publish.

# %%
results = pd.DataFrame(map(study, studies))
figure, axis = plt.subplots(figsize=(7, 3.4))
jitter = rng.uniform(-0.25, 0.25, results.shape) + np.arange(results.shape[1])
axis.scatter(results, jitter, s=10, alpha=0.5)
axis.plot(results.mean(), range(5), "|", color="black", markersize=24, markeredgewidth=2)
axis.axvline(50, color="grey", linestyle=":")
axis.set_yticks(range(5), results.columns)
axis.set(xlabel="Published test AUC (%)", ylim=(4.5, -0.5), xlim=(0, 100))
axis.set_title(
    f"Simulated data with no effect, n = {len(edges)}. Bars: means of {len(studies)} studies"
)
for key, name in zip(("honest", "one", "best", "selected", "leaked"), results, strict=True):
    glue(f"leakage_{key}", float(results[name].mean()), display=False)
    glue(f"leakage_{key}_sd", float(results[name].std()), display=False)

# %% [markdown]
# The honest studies average {glue:text}`leakage_honest:.0f`. **Leakage** gives
# {glue:text}`leakage_leaked:.0f`. Among so many edges, some separate the classes by luck, and an
# edge chosen on everybody has been lucky in the test subjects too. **Selection on test** gives
# {glue:text}`leakage_selected:.0f`, though each of its candidates was trained correctly.
#
# **One split** has no bias, but its standard deviation is {glue:text}`leakage_one_sd:.0f` points,
# against {glue:text}`leakage_honest_sd:.0f` for five. That spread turns into bias as soon as
# anything depends on the outcome: the best of five splits averages {glue:text}`leakage_best:.0f`.
#
# ## How far a score can stray
#
# Without an effect, the AUC of $n_1$ patients and $n_0$ controls has the standard deviation
#
# $$
# \sqrt{\frac{n_0 + n_1 + 1}{12\, n_0 n_1}},
# $$
#
# and the best of $M$ independent tries lies about $\Phi^{-1}\!\big((M - 0.375) / (M + 0.25)\big)$
# such deviations above 50, where $\Phi$ is the normal distribution function. We check the result on
# random scores, and draw it.


# %%
def best_of(tries, n_test):
    deviation = 100 * np.sqrt((n_test + 1) / (3 * n_test**2))  # with classes of equal size
    return 50 + deviation * stats.norm.ppf((tries - 0.375) / (tries + 0.25))


halves = np.arange(40) % 2
random_aucs = [[auc(halves, rng.random(40), slice(None)) for _ in range(10)] for _ in range(500)]
assert abs(np.max(random_aucs, axis=1).mean() - best_of(10, 40)) < 1

sizes = np.geomspace(20, 1000)
figure, axis = plt.subplots()
for tries, style in ((200, "-"), (10, "--"), (3, ":")):
    axis.plot(sizes, best_of(tries, sizes), style, label=f"best of {tries}")
axis.set(xscale="log", xlabel="Test subjects", ylabel="Expected AUC (%)", ylim=(50, 90))
axis.set_xticks([20, 50, 100, 175, 500, 1000], [20, 50, 100, 175, 500, 1000])
axis.set_title("From the formula: independent models that know nothing")
axis.legend()
glue("leakage_abide", float(best_of(10, 175)) - 50, display=False)

# %% [markdown]
# The inflation shrinks only with the square root of the test part's size. With 175 test subjects,
# as in our ABIDE splits, the best of ten tries still gains {glue:text}`leakage_abide:.0f` points.
# Real candidates resemble each other, so they count as fewer independent tries.
# {cite:t}`varoquaux2018` discusses such error bars in brain imaging.
#
# ## Summary
#
# | Mistake | What the library does |
# |---|---|
# | Learning anything from all subjects | Parcels, the tangent reference, scaling and weights are fitted on the training part; `connectivity` asks for `fit_on` |
# | Choosing on the test part | Epochs and `tune` candidates are chosen on each split's validation part, and the test part is scored once |
# | Trusting one split | Five fixed seeds, and [paired intervals](benchmark.ipynb) |
#
# One mistake is beyond any library: trying ideas until the test score rises. The cure is a second
# cohort, scored once.
#
# ## Exercises
#
# 1. Would shuffling the training labels, just before the weights are fitted, expose the leak in
#    mistake 1?
#
# ```{dropdown} Solution
# No. The chosen edges still separate the true classes, but their weights now have random signs, so
# the AUC scatters around 50. A shuffled-label control tests only the steps that come after the
# shuffle. The studies above deal out the labels before everything, which is why they expose it.
# ```
#
# 2. Five splits share their subjects. Use `results` to compare the spread of their mean with what
#    five independent splits would give.
#
# ```{dropdown} Solution
# Independent splits would divide the standard deviation of `honest, one split` by $\sqrt 5$. That
# of `honest, five splits` is larger, because a cohort in which the labels happen to match some
# edges is lucky in all its splits. This is why [comparisons](benchmark.ipynb) use a corrected
# variance.
# ```
#
# 3. You choose $m$ once, by its mean validation AUC over the five splits. Why is that a leak?
#
# ```{dropdown} Solution
# A test subject of one split is a validation or training subject in the others, so that subject's
# label has helped to choose $m$. Choose within each split.
# ```
