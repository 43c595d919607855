# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Site shift
#
# A cohort large enough to train on is nearly always pooled from several hospitals, and the finished
# model is wanted at a hospital that gave no data. **Does a score measured at the training sites say
# how the model will do at a new one?**
#
# Sites differ in two ways. They *measure* differently: scanner, sequence and scan length each leave
# a mark on connectivity. They also *recruit* differently: a specialist clinic sends mostly
# patients, and a university mostly controls. The first adds noise. Together, they let a model
# predict the diagnosis by recognising the scanner. This chapter makes both visible, then builds
# the two protocols that test a model on a site it has never seen.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from myst_nb import glue
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut

from edgequad_lib import connectivity, load_cohort
from edgequad_lib.analysis.style import DIVERGING, use_style
from edgequad_lib.evaluation.splits import make_splits

use_style()

# %% [markdown]
# ## The mark of a site
#
# We simulate six sites. Each has its own artefact patterns, noise level and scan length, and each
# recruits as many patients as controls. A subject's *edges* are the entries of $C$ above the
# diagonal.

# %%
cohort = load_cohort("simulated", atlas="harvard48", data_options="n_subjects=240,n_sites=6")
matrices, subjects = connectivity(cohort, "pearson"), cohort.subjects
upper = np.triu_indices(matrices.shape[1], 1)
edges = pd.DataFrame(matrices[:, *upper], index=subjects.index)
pd.crosstab(subjects["label"], subjects["site"])

# %% [markdown]
# We set each of three sites' departure from the cohort's mean beside the difference that we are
# looking for, on one colour scale.

# %%
sites, patient = subjects["site"].to_numpy(), cohort.labels == 1
panels = {
    f"{site} − all": matrices[sites == site].mean(0) - matrices.mean(0)
    for site in np.unique(sites)[:3]
}
panels["patients − controls"] = matrices[patient].mean(0) - matrices[~patient].mean(0)
figure, axes = plt.subplots(1, 4, figsize=(8, 2.5), sharey=True)
for ax, (title, difference) in zip(axes, panels.items(), strict=True):
    image = ax.imshow(difference, cmap=DIVERGING, vmin=-0.2, vmax=0.2)
    ax.set(title=title, xlabel="Region")
axes[0].set_ylabel("Region")
figure.colorbar(image, ax=axes, label="Difference in r", shrink=0.7)
figure.suptitle(f"Mean connectivity, simulated (n = {len(cohort)})")
plt.show()

# %% [markdown]
# A site shifts whole rows and blocks of the matrix. The diagnosis changes a few isolated edges.
#
# To put a number on this, split the variance of the edges. If $\bar x$ is the mean edge vector and
# $\bar x_e$ the mean of the $n_e$ subjects in group $e$, the share that lies between groups is
#
# $$
# \eta^2 = \frac{\sum_e n_e \lVert \bar x_e - \bar x \rVert^2}{\sum_i \lVert x_i - \bar x \rVert^2}.
# $$
#
# Even meaningless groups get a share: with $m$ of them, $(m - 1)/(n - 1)$ on average. We subtract
# that, and also plot the two directions in which subjects differ most.


# %%
def share_beyond_chance(groups):
    centred = edges - edges.mean()
    between = centred.groupby(groups).transform("mean")
    share = np.square(between.to_numpy()).sum() / np.square(centred.to_numpy()).sum()
    return float(share - (groups.nunique() - 1) / (len(groups) - 1))


glue("shift_site_share", share_beyond_chance(subjects["site"]), display=False)
glue("shift_label_share", share_beyond_chance(subjects["label"]), display=False)

x, y = PCA(2, random_state=0).fit_transform(edges).T
figure, axes = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True)
for ax, column in zip(axes, ["site", "label"], strict=True):
    sns.scatterplot(subjects, x=x, y=y, hue=column, style=column, s=22, ax=ax)
    ax.set(xlabel="First principal component", ylabel="Second principal component")
    sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1))
figure.suptitle(f"One point per subject, simulated (n = {len(cohort)})")
plt.show()
# %% [markdown]
# Both panels show the same subjects. The second component tells some sites apart, while the two
# diagnoses are mixed throughout. Beyond chance, site accounts for {glue:text}`shift_site_share:.1%` of the variance and
# diagnosis for {glue:text}`shift_label_share:.1%`. The simulator's settings decide these figures,
# but not the lesson: the strongest pattern in the data need not be the one we want.
#
# ## Two ways to hold out a site
#
# **`leave-site-out`** tests on each site in turn. An eighth of the other sites' subjects selects
# the checkpoint, and the rest train. Its test parts are scikit-learn's `LeaveOneGroupOut`.

# %%
leave_out = make_splits(subjects, "leave-site-out")
folds = LeaveOneGroupOut().split(subjects, groups=sites)
for split, (_, test) in zip(leave_out, folds, strict=True):
    assert split.parts["test"] == list(subjects.index[test])

# %% [markdown]
# **`site-holdout`** is the protocol of {cite:t}`brainood`. A fold holds out *two* sites, one to
# select on and one to test on. They are *out of distribution* (OOD). Validation and test each also
# get some subjects from sites that do train, which are *in distribution* (ID). The smallest sites
# are the ones held out, up to ten of them, and the largest always trains. We check that no OOD
# site reaches training and that every ID site does.

# %%
holdout = make_splits(subjects, "site-holdout")
for split in holdout:
    seen = {part: set(subjects.loc[ids, "site"]) for part, ids in split.parts.items()}
    assert not seen["train"] & (seen["validation-ood"] | seen["test-ood"])
    assert seen["validation-ood"] != seen["test-ood"] == {split.held_out}
    assert seen["validation-id"] | seen["test-id"] <= seen["train"]

# %% [markdown]
# The picture gives each split a row and each subject a column, with the usual `random` protocol
# for comparison.

# %%
protocols = {"random": make_splits(subjects, "random"), "leave-site-out": leave_out}
protocols["site-holdout"] = holdout
roles = {"train": "0.88", "validation": "C0", "test": "C1"}
sizes = subjects["site"].value_counts().sort_index()
figure, axes = plt.subplots(3, figsize=(7.5, 4.6), sharex=True)
for ax, (name, splits) in zip(axes, protocols.items(), strict=True):
    parts = pd.concat([s.table().set_index("subject_id")["part"] for s in splits], axis=1)
    codes = parts.map(lambda part: list(roles).index(part.split("-")[0]))
    in_order = codes.loc[subjects.sort_values("site", kind="stable").index]
    ax.pcolormesh(in_order.T, cmap=ListedColormap(list(roles.values())))
    ax.vlines(sizes.cumsum()[:-1], 0, len(splits), color="black", lw=1)
    ax.set(title=name, ylabel="Split", yticks=[], ylim=(len(splits), 0))
ax.set_xticks(sizes.cumsum() - sizes / 2, sizes.index)
ax.set_xlabel(f"Simulated subjects (n = {len(cohort)}), by site")
handles = [Patch(color=colour, label=role) for role, colour in roles.items()]
figure.legend(handles=handles, loc="outside upper center", ncols=3)
plt.show()
# %% [markdown]
# Under `random`, every site is in every part. Under `leave-site-out`, each test part is one solid
# block. Under `site-holdout`, the solid blocks are the OOD parts and the scattered columns in the
# largest site are the ID parts.
#
# Two validation parts give two checkpoints. The *ID checkpoint* does best on `validation-id` and
# the *OOD checkpoint* on `validation-ood`. The library reports `test-id` and `test-ood` under both.
# Their union, `test`, uses the OOD checkpoint, and so does a saved model. BrainOOD's release also
# prints a mixed score, in which each test part is scored by its own checkpoint. That takes two
# models, and the knowledge of whether a subject's site was seen.
#
# ## When the site predicts the diagnosis
#
# Now let recruitment differ. `confounding=1` sends most patients to every other site. We also set
# `effect=0` and switch off head motion, so **the diagnosis leaves no trace in the brain**, and an
# honest score is 0.5.

# %%
options = "n_subjects=240,n_sites=6,effect=0,motion_effect=0,confounding=1"
skewed = load_cohort("simulated", atlas="harvard48", data_options=options)
pd.crosstab(skewed.subjects["label"], skewed.subjects["site"])

# %% [markdown]
# How far can the site alone go? Score each subject by the share of patients $\pi_e$ at their site.
# The AUC is the chance that a random patient outscores a random control, with ties counted as half.
# If $p_e$ and $q_e$ are the fractions of all patients and of all controls who come from site $e$,
#
# $$
# \mathrm{AUC}_{\text{site}} = \sum_{e, f} p_e\, q_f
#   \left( \mathbb 1[\pi_e > \pi_f] + \tfrac12\, \mathbb 1[\pi_e = \pi_f] \right).
# $$
#
# We check the formula against scikit-learn.

# %%
counts = pd.crosstab(skewed.subjects["site"], skewed.labels)
rate = counts[1] / counts.sum(axis=1)
q, p = (counts / counts.sum()).to_numpy().T
site_auc = p @ ((np.sign(np.subtract.outer(rate.to_numpy(), rate.to_numpy())) + 1) / 2) @ q
assert np.isclose(site_auc, roc_auc_score(skewed.labels, rate[skewed.subjects["site"]]))
glue("shift_site_auc", float(site_auc), display=False)

# %% [markdown]
# That gives {glue:text}`shift_site_auc:.2f`. A classifier is never told the site, but it can read
# it from the edges. We fit logistic regression to both cohorts under all three protocols.


# %%
def test_scores(cohort):
    features = pd.DataFrame(connectivity(cohort)[:, *upper], index=cohort.subjects.index)
    labels = pd.Series(cohort.labels, index=features.index)
    for protocol in protocols:
        for split in make_splits(cohort.subjects, protocol):
            train = split.parts["train"]
            model = LogisticRegression(max_iter=500).fit(features.loc[train], labels[train])
            test = split.parts.get("test-ood") or split.parts["test"]
            auc = roc_auc_score(labels[test], model.decision_function(features.loc[test]))
            yield {"Protocol": protocol, "Test AUC": auc}


scores = {
    "A real effect, even recruitment": pd.DataFrame(test_scores(cohort)),
    "No effect, uneven recruitment": pd.DataFrame(test_scores(skewed)),
}

# %% [markdown]
# Each point below is one split. For `site-holdout` it is the OOD test part.

# %%
figure, axes = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True)
for ax, key, (title, table) in zip(axes, ["real", "null"], scores.items(), strict=True):
    sns.swarmplot(table, x="Protocol", y="Test AUC", ax=ax)
    ax.axhline(0.5, color="0.4", ls=":")
    ax.set(title=title, ylim=(0, 1.05))
    for protocol, mean in table.groupby("Protocol")["Test AUC"].mean().items():
        glue(f"shift_{key}_{protocol}", mean, display=False)
figure.suptitle(f"Logistic regression on two simulated cohorts (n = {len(cohort)} each)")
plt.show()

# %% [markdown]
# On the left the effect is the same at every site, and it survives the move: the mean AUC is
# {glue:text}`shift_real_random:.2f` on random splits and {glue:text}`shift_real_leave-site-out:.2f`
# on held-out sites. On the right there is nothing to find, yet random splits report
# {glue:text}`shift_null_random:.2f`. Held-out sites give {glue:text}`shift_null_leave-site-out:.2f`,
# scattered around the dotted line of chance. The scatter is wide because a site with few patients,
# or few controls, gives a noisy AUC.
#
# Note that the random splits leaked nothing: no test subject was seen in training. They answer a
# different question, namely how the model does on new people *from the same sites*.
#
# ## Summary
#
# - A site can change connectivity more than a diagnosis does.
# - If sites also recruit differently, a random split rewards a model for recognising the site.
# - `leave-site-out` tests every site unseen. `site-holdout` also selects on an unseen site, and
#   reports ID and OOD scores side by side.
# - Holding out sites reveals the problem and does not cure it. The next chapters try to, by changing
#   [the loss](objectives.ipynb) or [the network](subgraphs.ipynb).
#
# ## Exercises
#
# **1.** Two sites are equally large. One has 80% patients and the other 20%. What AUC does the site
# alone reach?
#
# ```{dropdown} Solution
# Here $p = (0.8, 0.2)$ and $q = (0.2, 0.8)$. The patient is from the first site and the control
# from the second with probability $0.64$, and they tie with probability $0.32$. The AUC is
# $0.64 + 0.16 = 0.8$.
# ```
#
# **2.** Scores can be averaged over folds, or computed once from the pooled predictions. Under
# `leave-site-out`, what do the two give for a model that ignores the brain and predicts its
# training part's share of patients?
#
# ```{dropdown} Solution
# Within a fold every subject gets the same score, so each AUC is 0.5. But removing a site rich in
# patients lowers the training share, so that site's subjects get the lowest scores. The pooled AUC
# falls below 0.5. A pooled AUC compares subjects across sites and across models, so read it beside
# the scores of the folds.
# ```
#
# **3.** Restore head motion in the second cohort by removing `motion_effect=0`. In it, patients
# move more at every site. Will holding out sites still bring the AUC down to chance?
#
# ```{dropdown} Solution
# No. Motion changes connectivity in the same way everywhere, so a model that reads it transfers to
# a new site. Holding out sites exposes only shortcuts that differ between sites. This is why results
# are shown beside the `confounds` model, which sees age, sex, motion and site and no connectivity.
# ```
