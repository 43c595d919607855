# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Weights and patterns
#
# A linear model tells patients from controls. Which edges differ between them?
#
# The obvious answer is "those with large weights". It is wrong, and this short chapter shows why, and what to look at instead. The result is the map that the library's command `edgequad explain`
# draws for any model.

# %%
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from myst_nb import glue
from sklearn.linear_model import LogisticRegression

from edgequad_lib import connectivity, load_cohort, train
from edgequad_lib.analysis.brain_figures import network_legend, plot_connections
from edgequad_lib.analysis.explain import explain
from edgequad_lib.analysis.region_maps import subjects_of
from edgequad_lib.analysis.style import use_style
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.connectomes.atlases import region_table
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.experiments.runs import Run

use_style()

# %% [markdown]
# ## A large weight on an innocent edge
#
# Take just two edges. The first is raised by 1 in patients. The second has nothing to do with the disorder. But both are disturbed by the same artefact, say head motion.

# %%
rng = np.random.default_rng(0)
y = np.arange(600) % 2
artefact = rng.normal(size=600)
X = np.column_stack([y + artefact, artefact]) + 0.2 * rng.normal(size=(600, 2))
model = LogisticRegression().fit(X, y)
w = model.coef_[0]
assert w[1] < -0.8 * w[0]
print("weights:", w.round(1))

# %% [markdown]
# The innocent edge gets a weight as large as the affected one's. The model is right to do that: it subtracts the second edge from the first to cancel the artefact. A weight says what a model *uses*, and a model
# uses noise in order to remove it.
#
# ## From weights to a pattern
#
# We want the reverse direction: when the model's score $z = w^\top x + b$ is high, what do the edges look like? That is each edge's covariance with the score. {cite:t}`haufe2014` proposed it, and it is called the
# **{term}`Haufe pattern`**, or *activation pattern*. We divide by the score's standard deviation, so that the pattern $a$ is in the units of an edge:
#
# $$a = \frac{\operatorname{cov}(x, z)}{\operatorname{sd}(z)} = \frac{\operatorname{cov}(x)\, w}{\operatorname{sd}(z)} .$$ (patterns-haufe)
#
# Here $\operatorname{cov}(x)$ is the matrix of covariances between the features, across subjects. Entry $j$ of the pattern says how much edge $j$ rises when the score rises by one standard deviation.


# %%
def pattern(X, z):
    return (X - X.mean(axis=0)).T @ (z - z.mean()) / len(z) / z.std()


z = model.decision_function(X)
a = pattern(X, z)
np.testing.assert_allclose(a, np.cov(X.T, ddof=0) @ w / z.std())
assert abs(a[1]) < 0.2 * a[0]
print("pattern:", a.round(2))

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.6, 3.5))
for label, (name, marker) in enumerate({"Control": "o", "Patient": "^"}.items()):
    ax.scatter(*X[y == label].T, s=8, marker=marker, alpha=0.45, label=name)
for name, vector in {"Weights": w, "Pattern": a}.items():
    tip = [0.5, 0] + 2.2 * vector / np.linalg.norm(vector)
    ax.annotate("", tip, (0.5, 0), arrowprops={"arrowstyle": "-|>", "color": "black", "lw": 1.5})
    ax.annotate(name, tip, (3, -4), textcoords="offset points")
ax.set(xlabel="Affected edge", ylabel="Innocent edge", aspect="equal")
ax.legend(loc="upper left", markerscale=2)
plt.show()

# %% [markdown]
# ```{caption} patterns-toy
# :alt: Two long diagonal clouds side by side. One arrow, the weights, points across the clouds. The other, the pattern, points horizontally from one cloud to the other.
# Simulated data: two edges that share an artefact, with the directions of the weights and of the pattern.
# ```
#
# The artefact stretches both groups along the diagonal. The weights point across it, because that is the best way to separate them. The pattern points the way in which the groups really differ: along the affected edge.
#
# ## The library's `explain`
#
# The first form in {eq}`patterns-haufe` needs only a model's scores, so it works for a neural network too. Whenever the library fits a model, it stores that pattern over the training set. `explain` averages the patterns of
# all the fits. We try it on a simulated cohort with planted edges. The function `train` fits and scores a model on each of five splits, and stores everything in a folder.

# %%
simulation, folder = Simulation(n_subjects=200, effect=3), TemporaryDirectory()
cohort = simulation.cohort("harvard48")
train(cohort, model="logistic", baselines=False, workers=1, out=folder.name, progress=False)

explanation = explain(folder.name)
planted = simulation.planted_edges("harvard48")
edges = explanation.edges[["region_a", "region_b", "weight", "same_sign", "in_top"]]
edges = edges.assign(
    planted=planted[edges["region_a"].astype(int) - 1, edges["region_b"].astype(int) - 1]
)
edges.head(8).round(3)

# %% tags=["remove-cell"]
hits = int(edges["planted"].head(8).sum())
assert hits >= 3
glue("patterns_hits", hits, display=False)
glue("patterns_planted", int(planted.sum() // 2), display=False)

# %% [markdown]
# The column `weight` holds the pattern. Of the eight strongest edges, {glue:text}`patterns_hits` are among the {glue:text}`patterns_planted` planted ones. `same_sign` is the share of fits that agree on an edge's sign, and `in_top` the
# share that have it among their strongest 1%. Notice that edges which were *not* planted can score well on both. The five fits share most of their subjects, so they agree on those subjects' noise as well.
#
# We check one stored pattern against our own function. The library compares each subject only with others of their site, so that the pattern is not that of the scanners. For that,
# it is enough to take each site's mean off the logits.

# %%
run = Run(folder.name)
fit = run.fits.iloc[0]
training = subjects_of(run, fit["fit_id"], cohort, "train")
p = run.predictor(fit["fit_id"]).predict_proba(training)
logits = pd.Series(np.log(p[:, 1] / p[:, 0]), training.subjects.index)
logits -= logits.groupby(training.subjects["site"]).transform("mean")
ours = pattern(upper_triangle(connectivity(training)), logits.to_numpy())
np.testing.assert_allclose(ours, explain(run, seed=fit["seed"]).patterns[0].by_fit[0], atol=1e-4)
print("The stored pattern is ours, on all", len(ours), "edges.")
folder.cleanup()

# %% [markdown]
# For a run of your own, `edgequad explain RUN --out FOLDER` writes this table, its sums by {term}`brain system`, and figures. The [guide](../book/guide/explain.md) describes them.
#
# ## On real data
#
# On ABIDE there is no planted truth, but we can ask whether a map *repeats*. We divide the subjects into two halves with nobody in common, fit a model on each, and compare the two maps.

# %% tags=["real-data"]
abide = load_cohort("abide", atlas="aal116")
real = upper_triangle(connectivity(abide))
real -= real.mean(axis=0)
maps = {"Weights": [], "Pattern": []}
for half in np.array_split(np.random.default_rng(0).permutation(len(abide)), 2):
    model = LogisticRegression(max_iter=1000).fit(real[half], abide.labels[half])
    maps["Weights"].append(model.coef_[0])
    maps["Pattern"].append(pattern(real[half], model.decision_function(real[half])))


def agreement(first, second):
    strongest = [set(np.argsort(-np.abs(one))[:50]) for one in (first, second)]
    shared = len(strongest[0] & strongest[1])
    return {"Correlation": np.corrcoef(first, second)[0, 1], "Shared among the top 50": shared}


table = pd.DataFrame(agreement(*pair) for pair in maps.values()).set_axis(list(maps))
assert table.loc["Weights", "Correlation"] < table.loc["Pattern", "Correlation"] < 0.7
assert table["Shared among the top 50"].max() < 20
table.rename_axis("ABIDE, two halves").round(2)

# %% tags=["real-data", "hide-input"]
regions = region_table("aal116").set_index("name")
first, second = (regions.index[ends] for ends in np.triu_indices(116, k=1))
fig, axes = plt.subplots(2, 1, figsize=(7, 5.4), layout="none")
for number, (ax, values) in enumerate(zip(axes, maps["Pattern"], strict=True)):
    lines = pd.DataFrame({"first": first, "second": second, "score": values})
    ax.set_position((0, 0.56 - 0.45 * number, 1, 0.39))
    plot_connections(lines.iloc[np.argsort(-np.abs(values))[:20]], regions, ax, signed=True)
    fig.text(0.5, 0.96 - 0.45 * number, f"Half {number + 1}", ha="center")
fig.legend(handles=network_legend(regions), loc="lower center", ncols=4)
plt.show()

# %% [markdown]
# ```{caption} patterns-abide
# :alt: Two rows of brain outlines, each with twenty coloured lines. The lines of the two rows join mostly different regions, and are red in one row and mostly blue in the other.
# Real data: the 20 strongest edges of the pattern, in two separate halves of ABIDE. Blue edges are weaker in the subjects whom the model calls autistic, and red edges stronger.
# ```
#
# The pattern repeats better than the weights do. Even so, the two halves share few of their strongest edges, with over 400 subjects in each. Not even the sign agrees: one half points to edges that are stronger in autism, and the other to edges that are weaker. Either picture alone would have made a convincing figure for a paper.
# {cite:t}`tian2021` report the same for models of cognition. Treat a map's strongest edges as guesses, until they have turned up in other subjects.
#
# ## Summary
#
# - A weight shows what a model uses, and that includes edges which only cancel noise.
# - The Haufe pattern, each edge's covariance with the model's score, shows what goes with the prediction.
# - Fits that share subjects agree too easily. The honest test of a map is a separate set of subjects.
#
# ## Exercises
#
# 1. When are the weights and the pattern proportional?
#
#    ```{dropdown} Solution
#    By {eq}`patterns-haufe`, when $\operatorname{cov}(x)\, w$ is a multiple of $w$. That holds for every $w$ if the features are uncorrelated and have equal variance. Edges are far from that, because those that share a region share its noise.
#    ```
#
# 2. A model fits its training set so well that its score is the label itself. What is its pattern?
#
#    ```{dropdown} Solution
#    The covariance of an edge with a label of 0 or 1 is proportional to the patients' mean minus the controls' mean. So the pattern is just the difference between the groups, whatever the model. With thousands of edges most models come close
#    to this. That is why the patterns of different models look alike, and why a pattern means little unless the model also predicts new subjects.
#    ```
