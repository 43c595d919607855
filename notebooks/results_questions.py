# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What we found
#
# Seven questions, each with a plain answer and a link to its evidence. Everything here is measured on real people. The main cohort is ABIDE, in which the task is to tell autistic people from controls
# by their resting-state scans.
#
# Scores are the {term}`AUC` in percent: how often a model ranks a random patient above a random control. Guessing gives 50. A range in brackets, or a line through a dot, is a 95% interval.
# A difference whose interval includes zero is *not detectable*, which does not mean that there is none.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from edgequad_book.headline import draw_headline
from edgequad_book.logs import (
    RESULTS,
    as_published,
    draw_gaps,
    gap,
    gaps,
    quote,
    read_logs,
    reported_means,
)
from edgequad_lib.analysis.style import use_style
from edgequad_lib.connectomes.measures import upper_triangle

use_style()
own_logs = results is None
logs = read_logs(results)
tests = logs.query("subjects == 'test' and protocol in ['random', 'given'] and recipe != 'own'")
xu = tests.query("cohort == 'ABIDE-Xu' and atlas == 'aal116'")
pcp = tests.query("cohort == 'ABIDE-PCP'")


def of(rows, method, options=""):
    return rows[(rows["method"] == method) & (rows["options"] == options)]


# %% [markdown]
# ## 1. Do the papers' numbers reproduce?
#
# **EdgeQuad's do, on the paper's own data.** It scores {glue:text}`edgequad`, where its paper reports {glue:text}`edgequad_reported`. The baselines that can run on that data reach their reported scores too, and the best of them, ALTER, is level with
# EdgeQuad. One, BQN, gets there only if its depth is searched, as in the paper. BrainOOD's numbers cannot be checked so closely, because we lack its atlas. On this one it scores [a few points below its paper](results_sites.ipynb).

# %% tags=["hide-input"]
draw_headline(logs)
plt.show()

theirs = reported_means("edgequad-2", dataset="abide", atlas="aal116")
ours = gaps(xu.query("options == ''"), None).reindex(theirs.index)
if own_logs:
    assert list(theirs.index[ours["gap"] < theirs]) == ["BQN"]
    assert xu.query("method == 'BQN' and n_candidates > 1")["auc"].mean() > theirs["BQN"]
    assert ours["gap"].drop("EdgeQuad").idxmax() == "ALTER"
    assert abs(ours.loc["EdgeQuad", "gap"] - ours.loc["ALTER", "gap"]) < 1
quote(
    n=f"{xu['n_subjects'].max():.0f}",
    edgequad=ours.loc["EdgeQuad", "gap"],
    ridge=of(xu, "ridge")["auc"].mean(),
    edgequad_reported=theirs["EdgeQuad"],
)

# %% [markdown]
# ```{caption} findings-headline
# :alt: Dots with horizontal lines for each model, between 62 and 76. The diamonds that mark the paper's values lie a little left of their dots.
# Real data: the papers' own ABIDE matrices ({glue:text}`n` people, AAL116 atlas, five random splits). Compare models within one panel, where they read the same input.
# ```
#
# Evidence: [EdgeQuad's tables](results_atlases.ipynb), and [a verdict on each claim](results_claims.ipynb) of both papers.
#
# ## 2. Is a neural network better than a linear model?
#
# **Not detectably, when both get the same input.** On the correlations, EdgeQuad differs from logistic regression by {glue:text}`over_logistic` points, and from ridge regression, which tunes its own
# penalty, by {glue:text}`over_ridge`. What does help a linear model is a better input, the {term}`tangent space` form of the same matrices: {glue:text}`tangent_gain` points.

# %% tags=["hide-input"]
tangent = of(xu, "tangent logistic")
pairs = {
    "EdgeQuad − logistic, both on correlations": (of(xu, "EdgeQuad"), of(xu, "logistic")),
    "EdgeQuad − ridge, both on correlations": (of(xu, "EdgeQuad"), of(xu, "ridge")),
    "EdgeQuad − ridge, both on tangent input": (
        of(xu, "tangent EdgeQuad", "standardize=true"),
        of(xu, "tangent ridge", "standardize=true"),
    ),
    "Logistic on tangent input − on correlations": (tangent, of(xu, "logistic")),
}
found = pd.DataFrame({name: gap(*pair) for name, pair in pairs.items()}).T
draw_gaps(plt.subplots(figsize=(7, 1.9))[1], found, "Difference in AUC (points)")
plt.show()

if own_logs:
    assert (found["low"].iloc[:3] < 0).all() and found["low"].iloc[3] > 0
quote(over_logistic=found.iloc[0], over_ridge=found.iloc[1], tangent_gain=found.iloc[3])

# %% [markdown]
# ```{caption} findings-linear
# :alt: Four dots with lines. Only the last line, for the change of input, lies wholly right of zero.
# Real data: the papers' ABIDE matrices, with both sides of each row on the same five splits.
# ```
#
# Evidence: [EdgeQuad's tables](results_atlases.ipynb).
#
# ## 3. What matters most?
#
# **The data, and how it is prepared, more than the model.** Regions that mean the same in every person matter most. Next come the number of subjects, the atlas and the measure of connectivity. Changing from a
# linear model to the best network gains least, although a badly suited network can lose a great deal.

# %% tags=["hide-input"]
aal, ward = pcp.query("atlas == 'aal116'"), of(pcp.query("atlas == 'ward100'"), "logistic")
curve = logs.query("subjects == 'curve' and cohort == 'ABIDE-PCP' and method == 'tangent logistic'")
pairs = {
    "Regions: shared − fitted for each person": (
        ward.query("parcels == 'group'"),
        ward.query("parcels == 'subject'"),
    ),
    "Training subjects: 609 − 100": (curve.query("n_train == 609"), curve.query("n_train == 100")),
    "Atlas: CC200 − AAL116": (of(pcp.query("atlas == 'cc200'"), "logistic"), of(aal, "logistic")),
    "Measure: tangent − correlation": (of(aal, "tangent logistic"), of(aal, "logistic")),
    "Preprocessing: the papers' − C-PAC": (
        of(tests.query("dataset == 'abide-xu-shared'"), "logistic"),
        of(tests.query("dataset == 'abide-shared'"), "ledoit-wolf logistic"),
    ),
    "Model: EdgeQuad − logistic": (of(aal, "EdgeQuad"), of(aal, "logistic")),
    "Model: GCN − logistic": (of(aal, "GCN"), of(aal, "logistic")),
}
found = pd.DataFrame({name: gap(*pair) for name, pair in pairs.items()}).T
draw_gaps(plt.subplots(figsize=(7, 2.7))[1], found, "Difference in AUC (points)")
plt.show()

if own_logs:
    assert found["gap"].is_monotonic_decreasing and found["gap"].iloc[-1] < -10

# %% [markdown]
# ```{caption} findings-choices
# :alt: Seven dots with lines, falling from about plus 19 for shared regions to about 1 for EdgeQuad and minus 11 for GCN.
# Real data: ABIDE Preprocessed, five splits. Each row changes one choice, starting from logistic regression. The intervals overlap, so the order of neighbouring rows is uncertain.
# ```
#
# Evidence: [what to choose](results_choices.ipynb).
#
# ## 4. Does EdgeQuad's quadratic branch do anything?
#
# **Almost nothing, on this data.** With the branch, EdgeQuad scores {glue:text}`branch_gain` points more than when it is trained without it, which is inconclusive. A look inside says more. The branch is multiplied by a learned
# weight, which stays near zero. Switch the branch off in a trained network, and no person's predicted probability moves by more than {glue:text}`largest_shift`. In the form of the network that the authors' code has, the branch does a little more, and moves one by up to {glue:text}`released_shift`.

# %% tags=["hide-input"]
shifts = pd.read_csv(RESULTS / "abide-maps/xu-branch.csv")
earlier = pd.read_csv(RESULTS / "abide-maps/edgequad-branch.csv")
groups = {
    "EdgeQuad, the papers' matrices": shifts.query("model == 'edgequad'"),
    "As released, the papers' matrices": shifts.query("model == 'edgequad-released'"),
    "EdgeQuad, ABIDE Preprocessed": earlier,
}
_, ax = plt.subplots(figsize=(7, 1.7))
for name, fits in groups.items():
    ax.scatter(fits["largest_shift"], [name] * len(fits), color="C0")
ax.set(xscale="log", xlim=(1e-5, 1), ylim=(2.6, -0.6), xlabel="Largest change in a probability")
plt.show()

ours, released, other = (fits["largest_shift"].max() for fits in groups.values())
largest = max(ours, other)
branch = gap(of(xu, "EdgeQuad"), of(xu, "EdgeQuad", "rank=0"))
assert largest < 0.001 and released < 0.05
if own_logs:
    assert branch["low"] < 0 < branch["high"]
quote(released_shift=f"{np.ceil(released * 1e3) / 1e3:.3f}")
quote(branch_gain=branch, largest_shift=f"{np.ceil(largest * 1e4) / 1e4:.4f}")

# %% [markdown]
# ```{caption} findings-branch
# :alt: Three rows of five dots. Two rows lie below a thousandth, and the row for the released form reaches about 0.02.
# Real data. Each dot is one trained network: the most that switching off its branch changes any test subject's probability of autism. The axis is logarithmic.
# ```
#
# Evidence: [the ablations](results_ablations.ipynb). On a simulated task that is built for it, [the branch does help](quadratic.ipynb).
#
# ## 5. Does anything help at a new hospital?
#
# **Nothing that we can detect.** Methods for unseen sites, BrainOOD among them, are set against the ordinary training of the same network. BrainOOD is {glue:text}`brainood` points of
# accuracy above that network. GSAT, a simpler method on which it builds, is as high, and so is plain logistic regression. The sites are so small and so different that BrainOOD could gain ten points without our test seeing it.

# %% tags=["hide-input"]
unseen = logs.query("subjects == 'ood' and cohort == 'ABIDE-Xu' and atlas == 'aal116'")
unseen = as_published(unseen)
FOR_SITES = ["BrainOOD", "Deep CORAL", "IRM", "GroupDRO", "VREx", "Mixup", "DIR", "GSAT", "GMT"]
found = gaps(
    unseen[unseen["method"].isin([*FOR_SITES, "logistic"])],
    unseen.query("method == 'GIN'"),
    metric="accuracy",
)
found = found.reindex([*FOR_SITES, "logistic"])
label = "Accuracy at an unseen site, minus an ordinary graph network's (points)"
draw_gaps(plt.subplots(figsize=(7, 3.1))[1], found, label)
plt.show()

if own_logs:
    assert (found["low"] < 0).all() and found.loc["BrainOOD", "findable"] > 10
    assert list(found["gap"].nlargest(3).index) == ["logistic", "GSAT", "BrainOOD"]
quote(brainood=found.loc["BrainOOD"])

# %% [markdown]
# ```{caption} findings-sites
# :alt: A dot for each method, on a long line that crosses zero.
# Real data: the papers' ABIDE matrices, with ten sites held out in turn. The atlas is AAL116, where the BrainOOD paper uses Schaefer100.
# ```
#
# Evidence: [BrainOOD's tables](results_sites.ipynb).
#
# ## 6. Do the models show which connections matter?
#
# **Be careful.** BrainOOD's map of important connections looks stable and plausible. But it correlates at {glue:text}`presence` with a count that needs no training and no diagnosis: how many people have each connection
# among their strongest. On the papers' own matrices the correlation is lower: {glue:text}`xu_presence` in the ten folds, taken one at a time.

# %% tags=["hide-input"]
scores, presence = (
    upper_triangle(
        pd.read_csv(RESULTS / f"abide-maps/brainood-{name}-test-ood.csv", index_col=0).to_numpy()
    )
    for name in ("ood", "presence")
)
_, ax = plt.subplots(figsize=(4.5, 2.8))
ax.scatter(presence, scores, s=6, alpha=0.5)
ax.set(xlabel="Share of people who have the connection", ylabel="BrainOOD's mean score")
plt.show()

correlation = np.corrcoef(scores, presence)[0, 1]
on_xu = pd.read_csv(RESULTS / "abide-maps/xu-brainood.csv")["correlation"]
assert correlation > 0.95 and len(on_xu) == 10
assert on_xu.min() > 0.8 and on_xu.max() < correlation
quote(presence=f"{correlation:.2f}", xu_presence=f"{on_xu.min():.2f} to {on_xu.max():.2f}")

# %% [markdown]
# ```{caption} findings-presence
# :alt: A thousand small dots that lie close to one rising line.
# Real data: ABIDE Preprocessed, at the held-out sites. Each dot is one connection.
# ```
#
# Evidence: [edge scores](edge_scores.ipynb), and [saliency](saliency.ipynb) for EdgeQuad's maps, which change from one split to the next.
#
# ## 7. What should I use?
#
# **Start with logistic regression on tangent input, and always run `confounds` beside it.** It takes seconds. On the papers' matrices nothing that we tried beats it detectably. Its AUC is {glue:text}`best`
# ({glue:text}`best_low` to {glue:text}`best_high`), and it classifies {glue:text}`best_accuracy`% of people correctly. That is a real signal, and far from a diagnostic test. In the ADHD cohort, age, sex and site alone score
# {glue:text}`adhd_confounds`, above its {glue:text}`adhd_tangent`.

# %% tags=["hide-input"]
CONDITIONS = {"ABIDE-Xu": "autism", "ABIDE-PCP": "autism", "ADHD-200": "ADHD"}
rows = tests.query("atlas == 'aal116' and cohort in @CONDITIONS")
brain = gaps(of(rows, "tangent logistic"), None, by="cohort").reindex(list(CONDITIONS))
blind = of(rows, "confounds").groupby("cohort")["auc"].mean().reindex(list(CONDITIONS))
figure, ax = plt.subplots(figsize=(7, 2.1))
named = brain.rename(index=lambda cohort: f"{cohort} ({CONDITIONS[cohort]})")
draw_gaps(ax, named, "Test AUC", line=50, label="Tangent logistic regression")
ax.scatter(blind, range(len(blind)), marker="s", color="C1", zorder=3, label="No brain data")
figure.legend(loc="outside lower center", ncols=2)
plt.show()

if own_logs:
    assert list(blind > brain["gap"]) == [False, False, True]
    others = xu[(xu["method"] != "tangent logistic") & (xu["model"] != "confounds")]
    assert not (
        gaps(others.assign(method=others["method"] + others["options"]), tangent)["low"] > 0
    ).any()
best = brain.loc["ABIDE-Xu"]
quote(best=best["gap"], best_low=best["low"], best_high=best["high"])
quote(best_accuracy=f"{tangent['accuracy'].mean():.0f}")
quote(adhd_confounds=blind["ADHD-200"], adhd_tangent=brain.loc["ADHD-200", "gap"])

# %% [markdown]
# ```{caption} findings-start
# :alt: Three rows. For the two autism cohorts the dot lies well right of the square. For ADHD the square lies right of the dot.
# Real data on the AAL116 atlas, five random splits. ABIDE-Xu is the papers' matrices, and ABIDE-PCP is ABIDE Preprocessed. The squares read only age, sex, site and, where it is known, head motion.
# ```
#
# ```bash
# edgequad train --dataset my-study --model logistic --connectivity tangent
# ```
#
# Evidence: [what to choose](results_choices.ipynb).
