# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Objectives for unseen sites
#
# [Site shift](site_shift.ipynb) showed a model taking a shortcut. We know which site each training
# subject came from. **Can a loss use that knowledge to steer a model away from shortcuts?**
#
# The idea behind most attempts is that a real marker of disease relates to the diagnosis in the
# same way at every site, while a shortcut works better at some sites than at others. This chapter
# derives the six objectives that {cite:t}`brainood` compare: `erm`, `groupdro`, `vrex`, `irm`,
# `coral` and `mixup`. In the library, any of them trains any network.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from myst_nb import glue
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from edgequad_lib.analysis.style import use_style
from edgequad_lib.models.base import Output
from edgequad_lib.training.objectives import OBJECTIVES

torch.manual_seed(0)
use_style()
# %% [markdown]
# ## A problem small enough to see
#
# Each simulated subject has two features, with unit noise. The *marker* is shifted by $\pm 1$
# according to the diagnosis, at every site. The *shortcut* is shifted by $\pm s_e$, where $s_e$
# depends on the site. It is strong at one training site, weaker at another, and reversed at the
# unseen one.

# %%
N_PER_SITE = 1000
STRENGTHS = {"Training site 1": 2.5, "Training site 2": 0.8, "Unseen site": -1.5}


def simulate(strength):
    labels = torch.arange(N_PER_SITE) % 2
    shift = (2 * labels[:, None] - 1) * torch.tensor([1.0, strength])
    return (shift + torch.randn(N_PER_SITE, 2)).double(), labels


first, second, unseen = data = [simulate(strength) for strength in STRENGTHS.values()]
features, labels = (torch.cat(pair) for pair in zip(first, second, strict=True))
sites = torch.arange(2).repeat_interleave(N_PER_SITE)

# %% [markdown]
# We draw the first few hundred subjects of each site.

# %%
figure, axes = plt.subplots(1, 3, figsize=(8, 3), sharex=True, sharey=True)
for ax, title, (x, y) in zip(axes, STRENGTHS, data, strict=True):
    for label, (name, marker) in enumerate([("control", "o"), ("patient", "x")]):
        ax.scatter(*x[y == label][:150].T, s=10, marker=marker, alpha=0.7, label=name)
    ax.set(title=title, xlabel="Marker")
axes[0].set_ylabel("Shortcut")
axes[2].legend(loc="upper left", bbox_to_anchor=(1, 1))
figure.suptitle("Simulated subjects (n = 300 shown per site)")
plt.show()

# %% [markdown]
# Patients lie to the right at all three sites. They lie *above* the controls in training, and
# *below* them at the unseen site. Only a vertical boundary works everywhere.
#
# ## Six objectives
#
# An objective sees a network's logits and its embedding, the last hidden layer. Our network is two
# linear layers. The helper `library` evaluates one of the library's objectives on it, with
# `penalty` as $\lambda$.


# %%
def make_network():
    torch.manual_seed(1)
    return nn.Linear(2, 2).double(), nn.Linear(2, 2).double()


body, head = make_network()
embedding = body(features)
logits = head(embedding)


def library(name, penalty=None):
    return OBJECTIVES[name](penalty)(Output(logits, embedding, {}), labels, sites, head)


# %% [markdown]
# ### `erm`: the mean loss
#
# Empirical risk minimisation ignores sites. It minimises $R$, the mean cross-entropy of the batch.
# The others are built from $R$ and from $R_e$, the mean over the subjects of site $e$.

# %%
losses = cross_entropy(logits, labels, reduction="none")
risk, risks = losses.mean(), torch.stack([losses[sites == e].mean() for e in (0, 1)])
assert_close(library("erm"), risk)

# %% [markdown]
# ### `groupdro`: the worst site
#
# Group distributionally robust optimisation {cite:p}`sagawa2019` minimises $\max_e R_e$, which is
# also the largest risk of any mixture of the training sites. A maximum jumps from batch to batch,
# so the method keeps a weight $q_e$ for each site and moves it smoothly towards the worst:
#
# $$
# q_e \leftarrow \frac{q_e \exp(\lambda R_e)}{\sum_f q_f \exp(\lambda R_f)},
# \qquad \mathcal L = \sum_e q_e R_e .
# $$
#
# From equal weights, the first step is a softmax.

# %%
assert_close(library("groupdro", 2.0), (2.0 * risks).softmax(0) @ risks)

# %% [markdown]
# ### `vrex`: equal risks
#
# Risk extrapolation {cite:p}`krueger2021` prepares for a site *beyond* the training sites. If the
# risk changes as we go from one site to another, it may change more as we go further. So the
# variance of the risks is penalised:
#
# $$
# \mathcal L = R + \lambda \operatorname{Var}_e (R_e).
# $$

# %%
assert_close(library("vrex", 2.0), risk + 2.0 * risks.var())

# %% [markdown]
# ### `irm`: one classifier that is best everywhere
#
# Invariant risk minimisation {cite:p}`arjovsky2019` asks that no site could do better by rescaling
# the logits. Multiply them by a number $w$. At $w = 1$ the slope of each site's risk should be zero:
#
# $$
# \mathcal L = R + \lambda \operatorname{mean}_e
#   \left( \frac{\partial R_e(w \hat y)}{\partial w} \bigg|_{w = 1} \right)^2 .
# $$
#
# A model that leans on the shortcut is too timid where the shortcut is strong and too bold where it
# is weak, so the slopes have opposite signs. We take them by automatic differentiation. The library
# uses the closed form of the first exercise.

# %%
w = torch.ones(2, dtype=torch.float64, requires_grad=True)
scaled = sum(cross_entropy(w[e] * logits[sites == e], labels[sites == e]) for e in (0, 1))
(slopes,) = torch.autograd.grad(scaled, w)
assert_close(library("irm", 2.0), risk + 2.0 * slopes.square().mean())

# %% [markdown]
# ### `coral`: embeddings that look alike
#
# Deep CORAL {cite:p}`sun2016` needs no labels for its penalty. It asks that the covariance
# $\Sigma_e$ of the $d$-wide embedding be the same at every site:
#
# $$
# \mathcal L = R + \lambda \operatorname{mean}_{e < f}
#   \frac{\lVert \Sigma_e - \Sigma_f \rVert_F^2}{4 d^2}.
# $$

# %%
gap = embedding[sites == 0].T.cov() - embedding[sites == 1].T.cov()
assert_close(library("coral", 2.0), risk + 2.0 * gap.square().sum() / (4 * 2**2))

# %% [markdown]
# ### `mixup`: blends of subjects
#
# Mixup {cite:p}`zhang2018` does not use the sites at all. It draws a share
# $t \sim \operatorname{Beta}(\lambda, \lambda)$, pairs each subject $i$ with a random partner $j$,
# and classifies the blend $\tilde h = t h_i + (1 - t) h_j$ of their embeddings:
#
# $$
# \mathcal L = t\, \ell(\tilde h, y_i) + (1 - t)\, \ell(\tilde h, y_j).
# $$
#
# To compare, we borrow the random stream of a fresh objective.

# %%
rng = OBJECTIVES["mixup"]().rng
t, partners = rng.beta(0.4, 0.4), rng.permutation(len(labels))
blended = head(t * embedding + (1 - t) * embedding[partners])
expected = t * cross_entropy(blended, labels) + (1 - t) * cross_entropy(blended, labels[partners])
assert_close(library("mixup", 0.4), expected)

# %% [markdown]
# ## Which of them drop the shortcut?
#
# We train the network under each objective, with all training subjects in every batch, and measure
# its accuracy on fresh subjects from the training sites and at the unseen site.


# %%
def fit(name, penalty):
    body, head = make_network()
    objective = OBJECTIVES[name](penalty)
    optimiser = torch.optim.Adam([*body.parameters(), *head.parameters()], lr=0.05)
    for _ in range(200):
        optimiser.zero_grad()
        embedding = body(features)
        objective(Output(head(embedding), embedding, {}), labels, sites, head).backward()
        optimiser.step()
    return [(head(body(x)).argmax(1) == y).double().mean().item() for x, y in [*fresh, unseen]]


fresh = [simulate(strength) for strength in list(STRENGTHS.values())[:2]]

# %% [markdown]
# Each objective runs twice: with the library's default $\lambda$, which is BrainOOD's, and with one
# a hundred times larger. IRM, whose slopes are small here, gets a third run.

# %%
rows = {}
for name, objective in OBJECTIVES.items():
    for factor in {"erm": [1], "irm": [1, 100, 100_000]}.get(name, [1, 100]):
        penalty = factor * objective.default
        rows[f"{name}, λ = {penalty:g}" if penalty else name] = fit(name, penalty)
accuracy = pd.DataFrame(rows, index=list(STRENGTHS)).T
marker_only = float(torch.special.ndtr(torch.tensor(1.0)))

figure, ax = plt.subplots(figsize=(7, 4))
for site, marker in zip(STRENGTHS, "osD", strict=True):
    ax.plot(accuracy[site], accuracy.index, marker, label=site)
ax.axvline(marker_only, color="0.4", ls="--", label="The marker alone")
ax.axvline(0.5, color="0.4", ls=":", label="Chance")
ax.set(xlabel="Accuracy", ylabel="Objective", title=f"Simulated (n = {N_PER_SITE} per site)")
ax.invert_yaxis()
ax.grid(axis="y", color="0.92")
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()
# %% tags=["remove-cell"]
glue("objectives_marker", marker_only, display=False)
glue("objectives_erm", float(accuracy.loc["erm", "Unseen site"]), display=False)
glue("objectives_vrex", float(accuracy.loc["vrex, λ = 100", "Unseen site"]), display=False)

# %% [markdown]
# ERM does best where it was trained, and scores {glue:text}`objectives_erm:.0%` at the unseen site,
# which is worse than guessing. VREx at its default gives up some accuracy at the training sites and
# scores {glue:text}`objectives_vrex:.0%` at the unseen one, close to the
# {glue:text}`objectives_marker:.0%` that the marker alone allows. A strong CORAL penalty gets part of
# the way.
#
# The other runs fail. GroupDRO fits the worst training site, where the shortcut still helps.
# Mixup has no way to tell the two features apart. IRM ignores the shortcut's instability at small
# $\lambda$, and at a large one it ends up guessing, since logits of zero have no slope. Too much
# VREx fails as well: the risks become equal, and equally bad. We could see which $\lambda$ worked only
# by looking at the unseen site. In a real study that choice needs a validation site of its own.
#
# ## From two features to a brain
#
# This problem flatters the penalties. Each risk here is a mean over a thousand subjects. With a
# batch of 64 from 15 sites it is a mean over about four, and the variance of such risks is mostly
# sampling noise. The surest way to remove that noise is to give every subject the same loss, by
# predicting one half for all. We measure the size of the problem on a single site, cut at random
# into pretend sites that cannot differ.

# %%
x, y = second
best = x @ torch.tensor([2.0, 1.6], dtype=torch.float64)  # this site's true log odds
own = nn.functional.binary_cross_entropy_with_logits(best, y.double(), reduction="none")
noise = own[torch.randperm(N_PER_SITE)].view(-1, 4).mean(1).var()
assert np.isclose(noise, own.var() / 4, rtol=0.2)
glue("objectives_noise", float(OBJECTIVES["vrex"].default * noise), display=False)
glue("objectives_gain", float(np.log(2) - own.mean()), display=False)

# %% [markdown]
# At the default $\lambda$, the best possible classifier pays a penalty of
# {glue:text}`objectives_noise:.1f`, while its risk is only {glue:text}`objectives_gain:.2f` below
# that of guessing. Guessing wins. This may be why VREx is near chance in Table 2 of
# {cite:t}`brainood`, who report 50.8% in distribution on ABIDE.
#
# A second difficulty is that a large network can fit every training subject. Then all the risks
# are near zero, and so are the penalties of `vrex` and `irm`, whatever features it used.
#
# ## Summary
#
# | `objective` | Asks that | Uses sites | Default `penalty` |
# |---|---|---|---|
# | `erm` | the mean risk be low | no | |
# | `groupdro` | the worst site's risk be low | yes | 0.001 |
# | `vrex` | the sites' risks be equal | yes | 100 |
# | `irm` | no site gain by rescaling the logits | yes | 0.01 |
# | `coral` | the sites' embeddings have one covariance | yes | 1 |
# | `mixup` | blends of subjects get blended predictions | no | 0.4 |
#
# A penalty can only notice a shortcut whose strength differs between the training sites, and it
# needs enough subjects per site in each batch to see that difference.
#
# ## Exercises
#
# **1.** Show that for one subject the IRM slope is
# $\langle \operatorname{softmax}(\hat y) - \operatorname{onehot}(y),\, \hat y \rangle$.
#
# ```{dropdown} Solution
# The loss is $\log \sum_k \exp(w \hat y_k) - w \hat y_y$. Its derivative in $w$ is
# $\sum_k \operatorname{softmax}(w \hat y)_k\, \hat y_k - \hat y_y$. Set $w = 1$.
# ```
#
# **2.** Give both training sites the strength 2.5. Which objectives now avoid the shortcut?
#
# ```{dropdown} Solution
# None has a reason to. The two sites have the same distribution, so any network has the same risk,
# slope and covariance at both, up to sampling noise. Nothing in the training data tells the shortcut
# from the marker.
# ```
#
# **3.** A network can make the CORAL penalty as small as it likes without changing any prediction.
# How?
#
# ```{dropdown} Solution
# Multiply the embedding by a small $a$ and the head's weights by $1/a$. The logits are unchanged,
# and the penalty is multiplied by $a^4$. Only weight decay, a fixed scale for the embedding or the
# end of training stops this.
# ```
