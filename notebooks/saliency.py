# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What has EdgeQuad learned?
#
# A trained neural network says "patient". Which edges made it say so, and can we believe the answer?
#
# The [last chapter's](patterns.ipynb) pattern shows what goes with a model's score, but not how the model arrives at it. The EdgeQuad paper {cite:p}`edgequad` looks inside its model in four ways, in its Figures 4 to 7. The library computes
# all four from any stored fit. On real data nobody knows the right answer, so we first test the methods on simulated subjects, whose groups differ in a few known edges. Then we turn to ABIDE.

# %%
from itertools import combinations
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from myst_nb import glue
from scipy.stats import spearmanr
from sklearn.feature_selection import f_classif
from sklearn.metrics import roc_auc_score

from edgequad_book.logs import RESULTS
from edgequad_lib import connectivity, train
from edgequad_lib.analysis.brain_figures import plot_map, plot_motifs
from edgequad_lib.analysis.region_maps import regions_of, subjects_of, top_connections
from edgequad_lib.analysis.saliency import Components, components, raw_and_refined, saliency, triads
from edgequad_lib.analysis.style import use_style
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.experiments.runs import Run

use_style()

# %% [markdown]
# We plant a strong effect, and train EdgeQuad on three splits, with a raised {term}`learning rate`. The training is so brief that the fits differ widely in quality. For a run of your own you need only the second half of this cell, with your folder and cohort.

# %%
simulation, folder = Simulation(n_subjects=240, effect=5), TemporaryDirectory()
cohort, planted = simulation.cohort("harvard48"), simulation.planted_edges("harvard48")
brief = {"epochs": 8, "options": "lr=1e-3,input_mixup=none", "baselines": False, "workers": 1}
scores = train(cohort, seeds=[42, 1042, 2042], out=folder.name, progress=False, **brief)
print("test AUCs:", scores.query("part == 'test'")["auc"].round(2).tolist())

run = Run(folder.name)
fit_id = run.fits["fit_id"][0]
predictor, test = run.predictor(fit_id), subjects_of(run, fit_id, cohort)
regions = regions_of(predictor, test)

# %% [markdown]
# ## Sharing out a prediction
#
# Suppose that a subject's {term}`logit` is 3 higher than that of an average brain. We would like to divide those 3 among the edges. In a linear model that is easy: each edge contributes its weight times its distance from the average.
#
# A neural network has no single weight for an edge. The nearest thing is the gradient of the logit, but that changes from one input to the next. **{term}`Integrated Gradients`** {cite:p}`sundararajan2017` therefore walks the straight line from
# a *baseline* input $\bar x$ to the subject's input $x$, and averages the gradient along the way. With $z(x)$ for the logit, entry $j$ of the input gets the credit
#
# $$a_j = (x_j - \bar x_j) \int_0^1 \frac{\partial z}{\partial x_j}\big(\bar x + t\,(x - \bar x)\big)\, dt .$$ (saliency-integral)
#
# By the chain rule, the credits add up to exactly $z(x) - z(\bar x)$. An edge's **{term}`saliency`** is the size of the credit of its two entries in the matrix, averaged over the test subjects. A region's saliency is the sum over its edges.
#
# The library has the package Captum do the integral. Here we do it ourselves for four subjects, as a weighted sum over 16 points on the line.

# %%
few = test.select(test.subjects.index[:4])
network, x = predictor.network(), torch.tensor(connectivity(few))
baseline, credit = x.mean(dim=0), 0
points, weights = np.polynomial.legendre.leggauss(16)  # a rule for integrals from -1 to 1
for t, weight in zip((points + 1) / 2, weights / 2, strict=True):
    between = (baseline + t * (x - baseline)).requires_grad_()
    z = network(between).logits.diff()  # patient minus control
    (gradient,) = torch.autograd.grad(z.sum(), between)
    credit += weight * gradient * (x - baseline)

ours = (credit + credit.mT).abs().mean(dim=0).fill_diagonal_(0)
theirs = saliency(predictor, few, of="input", steps=16)
np.testing.assert_allclose(ours, theirs.edges, atol=1e-2 * float(ours.max()))
change = theirs.subjects["change"]
np.testing.assert_allclose(credit.sum(dim=(1, 2)), change, atol=0.1 * change.abs().max())
print("sum of the credits: ", credit.sum(dim=(1, 2)).numpy().round(2))
print("change of the logit:", change.to_numpy().round(2))

# %% [markdown]
# Two choices remain. The first is what to treat as the input. Recall that [EdgeQuad](edgequad_network.ipynb) uses a connectome twice: as the regions' features, and to make the refined connectome $C'$ that its {term}`quadratic branch` reads. The paper varies only
# $C'$, and holds the features fixed. That is the library's default, `of="refined"`. With `of="input"`, it varies the connectome $C$, and so everything that depends on it.
#
# The second choice is the baseline, which the paper does not name. The usual one is an input of zeros. That cannot serve here, because EdgeQuad's {term}`degree normalisation` cancels the scale of $C'$, so its output is constant along the whole line from zero.
# We check that, and use the subjects' mean instead.

# %%
with torch.no_grad():
    refined = network.refine(x)[1][0]
    torch.testing.assert_close(network.affinity_of(0.01 * refined), network.affinity_of(refined))
print("After normalisation, C′ and a hundredth of C′ are the same.")

# %% [markdown]
# ## Does saliency find the planted edges?
#
# We compute both kinds of saliency for each of the three fits, and draw those of the first. To save time we use only four points on the line.

# %%
found = {}
for fit in run.fits["fit_id"]:
    fitted, tested = run.predictor(fit), subjects_of(run, fit, cohort)
    found[fit] = {of: saliency(fitted, tested, of=of, steps=4) for of in ("refined", "input")}


# %% tags=["hide-input"]
def draw_saliency(maps, regions, marked=None):
    fig = plt.figure(figsize=(7.5, 5.4))
    tops, bottoms = (half.subplots(1, 2) for half in fig.subfigures(2, 1, height_ratios=[3, 2]))
    titles = "Saliency of $C'$", "Saliency of $C$"
    for top, bottom, title, edges in zip(tops, bottoms, titles, maps, strict=True):
        edges = edges / edges.max(axis=None)
        image = plot_map(edges, regions, top, vmax=np.quantile(edges, 0.999))
        top.figure.colorbar(image, ax=top, shrink=0.7, extend="max", label="Saliency / largest")
        top.set_title(title)
        if marked is not None:
            top.scatter(*np.tril(marked).nonzero(), s=70, facecolor="none", edgecolor="white")
        edges.sum(axis=1).nlargest(8)[::-1].plot.barh(ax=bottom, fontsize=8.5)
        bottom.set(xlabel="Region saliency", ylabel="Highest regions")
    plt.show()


draw_saliency([one.edges for one in found[fit_id].values()], regions, planted)

# %% tags=["remove-cell"]
spreads = pd.DataFrame(
    {of: one.subjects["change"].std() for of, one in both.items()} for both in found.values()
)
share = float((spreads["refined"] / spreads["input"]).max())
assert share < 0.05
glue("saliency_share", share, display=False)
glue("saliency_planted", int(planted.sum() // 2), display=False)
glue("saliency_edges", len(upper_triangle(planted)), display=False)

# %% [markdown]
# ```{caption} saliency-simulated
# :alt: Two dark matrices. The left has faint stripes. The right has a few bright dots, most of them inside white circles. Bar charts of regions stand below.
# Simulated data: saliency of edges (top) and of regions (bottom), for one fit and its 48 test subjects. A to G are the simulator's brain systems. The planted edges are circled above the diagonal. This is the view of the paper's Figure 4.
# ```
#
# The saliency of the input, on the right, lights up planted edges. The saliency of $C'$, on the left, shows stripes along a few regions instead.
#
# Each panel has its own scale, which hides a larger difference. Ask how much there was to share out, $z(x) - z(\bar x)$. In all three fits, its standard deviation when only $C'$ varies is at most {glue:text}`saliency_share:.1%` of that when $C$
# varies. The model decides through the regions' features, and could be given the average $C'$ for everybody. The left panel faithfully describes a path that hardly matters.
#
# Does the quadratic branch matter at all, then? Each block multiplies it by a learned number $\alpha$. We set those to 0 in each trained model, and predict again.

# %%
shifts = []
for fit in found:
    network = run.predictor(fit).network().requires_grad_(False)
    C = torch.tensor(connectivity(subjects_of(run, fit, cohort)))
    before = network(C).logits.softmax(dim=1)
    for block in network.blocks:
        block.alpha.zero_()
    shifts.append(float((network(C).logits.softmax(dim=1) - before).abs().max()))
assert max(shifts) < 0.02
print(f"No test subject's probability moves by more than {max(shifts):.2g}.")

# %% [markdown]
# Keep that in mind for the next two views, which look inside this branch.
#
# ## Inside the quadratic branch
#
# The quadratic branch of rank $k$ mixes $k$ matrices $v_m u_m^\top$, each the outer product of two learned vectors (see {eq}`propositions-forms`). We call them its *components*. Entry $(j, j')$ of a component weighs one product: a region's own edge to
# region $j$, times its neighbours' edges to region $j'$. The paper's Figure 5 draws the components, and also their "gated sum", for which it gives no formula. In our reading, each component is weighted by its mean contribution to the block's output:
#
# $$\begin{aligned}
# \text{gated sum} &= \sum_m g_m\, v_m u_m^\top , \\
# g_m &= \alpha\, \operatorname{mean} \big[ \text{gate}_{if}\, (W_o)_{mf} \big] .
# \end{aligned}$$
#
# Here the {term}`gate` is that of {eq}`quadratic-update`, and $W_o$ holds the branch's output weights. The mean runs over subjects, regions $i$ and features $f$.
#
# The paper's Figure 6 shows *motifs* of three regions. The branch adds to region $i$ one term for every pair $(j, j')$: that entry of the gated sum, times the region's own feature $j$, times its neighbours' feature $j'$. We score the *triad* $(i, j, j')$
# by the mean size of this term. That too is our reading. Its Figure 7, finally, compares $C$ with $C'$. Each view is one call.

# %%
parts = components(predictor, test)
raw, refined = raw_and_refined(predictor, test)
print("gated sum:", parts.gated_sum.shape, " mean C and C′:", raw.shape, refined.shape)
triads(predictor, test, 3)

# %% [markdown]
# The table's columns `centre`, `own` and `relayed` are $i$, $j$ and $j'$. We will draw all three views for ABIDE. First we finish the test.
#
# ## Is a map right, and is it stable?
#
# We use each map to rank the {glue:text}`saliency_edges:,` edges, of which {glue:text}`saliency_planted` are planted, and measure three things.
#
# - *Recovery* is the {term}`AUC` with which the ranking finds the planted edges.
# - *Hits* counts the planted edges among the ten highest.
# - *Stability* is the correlation between the rankings of two fits, known as the *rank correlation*.
#
# Two maps that need no neural network serve as controls. One is a classical test of each edge's difference between the groups, the $F$-statistic. The other is just each edge's standard deviation across the test subjects.

# %% tags=["hide-input"]
truth, maps = upper_triangle(planted), {}
for fit, both in found.items():
    training, tested = (subjects_of(run, fit, cohort, part) for part in ("train", "test"))
    gated = components(run.predictor(fit), tested).gated_sum.abs().to_numpy()
    for name, values in {
        "Saliency of C′": upper_triangle(both["refined"].edges.to_numpy()),
        "Gated sum": upper_triangle(gated + gated.T),
        "Saliency of C": upper_triangle(both["input"].edges.to_numpy()),
        "F-statistic": f_classif(upper_triangle(connectivity(training)), training.labels)[0],
        "Standard deviation": upper_triangle(connectivity(tested)).std(axis=0),
    }.items():
        maps.setdefault(name, []).append(values)
table = pd.DataFrame(
    {
        "Recovery": np.mean([roc_auc_score(truth, one) for one in each]),
        "Hits": np.mean([truth[np.argsort(one)[-10:]].sum() for one in each]),
        "Stability": np.mean([spearmanr(*pair).statistic for pair in combinations(each, 2)]),
    }
    for each in maps.values()
).set_axis(pd.Index(maps, name="Simulated, mean of 3 fits"))
table.round(2)

# %% tags=["remove-cell"]
hits = table["Hits"].to_numpy()
assert max(hits[:2]) < 2 < hits[2] <= hits[3] + 1.5
assert table.loc["Saliency of C", "Recovery"] > 0.85
assert table.loc["Standard deviation", "Recovery"] > 0.7
assert table.loc["Saliency of C", "Stability"] < 0.6
glue("saliency_spread", float(table.loc["Standard deviation", "Recovery"]), display=False)
glue("saliency_stability", float(table.loc["Saliency of C", "Stability"]), display=False)
folder.cleanup()

# %% [markdown]
# The saliency of the input recovers the truth, though no better than the $F$-statistic. The paper's two maps, in the first two rows, find almost none of the planted edges.
#
# Two cautions apply to the input's map as well. By {eq}`saliency-integral`, an edge that varies more gets more credit from *any* model, and planted edges vary more. The standard deviation alone has a recovery of {glue:text}`saliency_spread:.2f`. And the
# map's stability is only {glue:text}`saliency_stability:.2f`, although the fits share many subjects. Below the few highest edges, its order is noise.
#
# This test is narrow. The planted effect is linear in the edges, so the model has no need of its quadratic branch, and training was short.
#
# ## On ABIDE
#
# The remaining maps are real. They come from five full fits of EdgeQuad on the paper's own connectomes, {ref}`ABIDE-Xu <two-abides>`. Those take too long for a chapter, so the script `results/abide-maps/compute.py` has averaged their maps over the test subjects and stored them. Like
# the paper, we draw the fit with the best validation score.

# %% tags=["hide-input"]
stored = RESULTS / "abide-maps"


def read(name):
    return pd.read_csv(stored / f"xu-edgequad-{name}.csv", index_col=0)


fits, regions = read("fits"), read("regions")
draw_saliency([read("saliency-refined"), read("saliency-input")], regions)
glue("saliency_abide_n", int(fits.loc[fits["shown"], "n_test"].iloc[0]), display=False)

# %% [markdown]
# ```{caption} saliency-abide
# :alt: Two matrices of saliency. The left is striped along whole regions, and the right is finely speckled. The bar charts below name mostly different regions.
# Real data: saliency for one fit, over {glue:text}`saliency_abide_n` test subjects of ABIDE-Xu. This is the view of the paper's Figure 4. The regions are sorted by {term}`brain system`: visual (VIS), somatomotor (SMN), dorsal and ventral attention (DAN, VAN), limbic (LN), frontoparietal (FPCN) and
# default (DMN).
# ```
#
# As in the simulation, the saliency of $C'$ is striped. The saliency of the input is spread thinly over thousands of edges, with no small set that stands out. These are its five highest.

# %%
top_connections(read("saliency-input"), 5).round(2)

# %% [markdown]
# Next come the components of the quadratic branch.

# %% tags=["hide-input"]
v, u = (read("factors").filter(regex=f"^{name}").T.reset_index(drop=True).T for name in "vu")
parts = Components(v, u, read("weights")["weight"].to_numpy())
panels = {f"Component {m + 1}": parts.component(m) for m in range(3)}
panels["Gated sum"] = parts.gated_sum
fig, axes = plt.subplots(2, 2, figsize=(7.5, 6.2))
for ax, (name, values) in zip(axes.flat, panels.items(), strict=True):
    fig.colorbar(plot_map(values, regions, ax), ax=ax, shrink=0.8, label="Weight")
    ax.set(title=name, xlabel="Region $j'$", ylabel="Region $j$")
plt.show()

# %% [markdown]
# ```{caption} saliency-components
# :alt: Four red and blue matrices, each crossed by horizontal and vertical bands like a tartan.
# Real data: the three strongest components of the first block's quadratic branch, and the gated sum. This is the view of the paper's Figure 5.
# ```
#
# The horizontal and vertical bands are no finding. Every row of an outer product is a multiple of the same vector, so any such matrix looks like this, trained or not. The bands do not follow the borders of the brain systems. Note also the tiny scale of the gated
# sum, which includes the factor $\alpha$.

# %% tags=["hide-input"]
ax = plt.subplots(figsize=(7.5, 5.8))[1]
plot_motifs(read("triads"), regions, ax)
plt.show()

# %% [markdown]
# ```{caption} saliency-motifs
# :alt: The regions as dots on a circle, coloured by brain system. Chords fan out from a few regions, often to others of the same colour.
# Real data: the highest triads $(i, j, j')$, each with a solid chord from $i$ to $j$ and a dashed one from $i$ to $j'$. This is the view of the paper's Figure 6.
# ```
#
# The chords converge on a few regions, which look like {term}`hubs <hub>`. They are the regions at which $v_m$ or $u_m$ happens to have a large entry. A branch of low rank produces such hubs whatever it has learned. Many chords stay within one brain system, as in the paper. But a triad's score grows with the edges that it multiplies, and those are strongest within a system before any training.

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(7.5, 3.2))
panels = (("Raw $C$", "raw", "Correlation"), ("Refined $C'$", "refined", "Standard deviations"))
for ax, (title, name, unit) in zip(axes, panels, strict=True):
    limit = np.quantile(read(name).abs(), 0.97)
    image = plot_map(read(name), regions, ax, cmap="RdBu_r", vmin=-limit, vmax=limit)
    fig.colorbar(image, ax=ax, shrink=0.8, label=unit, extend="both")
    ax.set_title(title)
plt.show()

likeness = np.corrcoef([upper_triangle(read(name).to_numpy()) for name in ("raw", "refined")])[0, 1]
assert likeness > 0.8
glue("saliency_abide_likeness", float(likeness), display=False)

# %% [markdown]
# ```{caption} saliency-refined
# :alt: Two red and blue matrices with the same blocks.
# Real data: the mean connectome, and the first block's mean refined connectome. They cannot share a scale, because $C'$ has been normalised row by row. This is the view of the paper's Figure 7.
# ```
#
# The paper sees sharper blocks in the refined matrix. Here the two look much alike, apart from their scale, and their edges correlate at {glue:text}`saliency_abide_likeness:.2f`.
#
# Before reading anatomy into any of these, we repeat the checks that need no planted truth.

# %% tags=["remove-cell"]
share = float((fits["refined_change_sd"] / fits["input_change_sd"]).max())
shift, agreement = float(fits["largest_shift"].max()), read("agreement").mean()
assert share < 0.01 and shift < 0.01 and agreement.max() < 0.4
glue("saliency_abide_auc", float(fits["test_auc"].mean()), display=False)
glue("saliency_abide_share", share, display=False)
glue("saliency_abide_shift", shift, display=False)
for name, value in agreement.items():
    glue(f"saliency_abide_{name}", float(value), display=False)

# %% [markdown]
# The fits have learned something, with a mean test AUC of {glue:text}`saliency_abide_auc:.2f`. But the change in the logit that passes through $C'$ is at most {glue:text}`saliency_abide_share:.2%` of the whole. Switching off the quadratic branch moves no subject's
# probability by more than {glue:text}`saliency_abide_shift:.2g`.
#
# Nor do the maps repeat. The stability is {glue:text}`saliency_abide_refined:.2f` for the saliency of $C'$, {glue:text}`saliency_abide_input:.2f` for the saliency of $C$, and {glue:text}`saliency_abide_gated_sum:.2f` for the gated sum. A map that changes from one split to the
# next describes a fit, not autism. Even a stable one shows what the model uses, which may be a [confound](confounds.ipynb). All this describes these five fits. [The results](results_claims.ipynb) weigh the paper's claims, with the other fits and data.
#
# ## Summary
#
# - Integrated Gradients shares out a change in the prediction. Check how large that change is before reading the map.
# - On simulated data, the saliency of the input finds planted edges, though no better than a simple test. The saliency of $C'$ and the gated sum do not.
# - In the fits examined here, the quadratic branch can be switched off with almost no change in the predictions.
# - Compare a map across fits, and with controls that involve no model.
#
# ## Exercises
#
# 1. Find the credits of a linear model, $z(x) = w^\top x$. With the mean as the baseline, why must we average their *sizes*?
#
#    ```{dropdown} Solution
#    $a_j = w_j (x_j - \bar x_j)$, whose mean over the subjects is exactly zero. Its mean size is $|w_j|$ times the edge's mean distance from its average.
#    ```
#
# 2. Can an edge be salient although it does not differ between the groups?
#
#    ```{dropdown} Solution
#    Yes, for the same reason that it can have a large weight. In {numref}`patterns-toy` the best classifier subtracts the innocent edge from the affected one. Both are salient, though one only cancels noise. Saliency says what is used, not what is affected.
#    ```
#
# 3. Show that the gated sum stays the same if $v_m$ is multiplied by $-2$ and row $m$ of $W_o$ by $-1/2$. What does that imply for the colours of a single component?
#
#    ```{dropdown} Solution
#    $g_m$ is linear in that row, so $g_m v_m u_m^\top$ is unchanged, and so is the model's output. A single component's sign and scale are therefore arbitrary.
#    ```
