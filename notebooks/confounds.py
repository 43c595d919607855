# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Confounds and harmonisation
#
# A model tells patients from controls. Has it learned about the disorder, or about who fidgets and which hospital they went to?
#
# A {term}`confound` needs two links: it affects the scans, and it differs between the groups. Head motion is one, as we saw in [Part 1](bold.ipynb). The {term}`site` is another. Each
# scanner leaves its own mark on a connectome, and one site may recruit mostly patients while another recruits mostly controls. A model can then score well by recognising the
# scanner. This is not {term}`leakage`, and no split protects against it, because the test subjects have the same two links.
#
# This chapter first measures the danger, and then tries two ways of removing it.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from myst_nb import glue
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score

from edgequad_lib import connectivity, load_cohort
from edgequad_lib.analysis.style import use_style
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.connectomes.representation import Representation
from edgequad_lib.evaluation.metrics import within_site_auc
from edgequad_lib.models.linear import confounds
from edgequad_lib.training.covariates import encode, learn

use_style()

# %% [markdown]
# We simulate three cohorts. In the first two the patients' brains are just like the controls', and the groups differ only in where they were scanned, or only in how much they move. In the third
# there is a true effect and no confounding. A good method should find something in the third cohort only.

# %%
common = {"n_subjects": 400, "n_sites": 4, "site_effect": 2}
simulations = {
    "Site only": Simulation(**common, effect=0, confounding=1, confounded_by="site"),
    "Motion only": Simulation(**common, effect=0, confounding=1, confounded_by="motion"),
    "True effect": Simulation(**common, effect=3),
}
cohorts = {name: simulation.cohort("custom32") for name, simulation in simulations.items()}
train, test = np.split(np.random.default_rng(0).permutation(400), 2)

by_site = cohorts["Site only"]
pd.crosstab(by_site.subjects["label"], by_site.subjects["site"]).rename_axis(
    index=None, columns=None
)

# %% [markdown]
# In the first cohort, knowing the site is nearly as good as knowing the label.
#
# ## A model that never sees the brain
#
# The library's model `confounds` measures how much is on offer without a scan. It is [logistic regression](linear.ipynb) on whichever of age, sex, motion and site the cohort records. Such
# facts about a subject are called **{term}`covariates <covariate>`**.
#
# A number, such as age, is standardised with the training set's mean and standard deviation. A category, such as site, becomes one column for each of its values, with 1 for the subjects who have that
# value and 0 for the rest. This is *one-hot encoding*.


# %%
def covariates(subjects):
    numbers = subjects[["age", "motion"]]
    numbers = (numbers - numbers.iloc[train].mean()) / numbers.iloc[train].std()
    return numbers.join(pd.get_dummies(subjects[["sex", "site"]])).to_numpy(float)


def test_probabilities(X, y, train=train, test=test):
    model = LogisticRegression(tol=1e-6, max_iter=2000).fit(X[train], y[train])
    return model.predict_proba(X[test])


ours = test_probabilities(covariates(by_site.subjects), by_site.labels)

encoded = encode(by_site.subjects, learn(by_site.subjects.iloc[train]))
weights, biases = confounds().solve(encoded[train], by_site.labels[train])
np.testing.assert_allclose(ours, softmax(encoded[test] @ weights.T + biases, axis=1), atol=1e-3)
print("The library's confounds model gives the same probabilities.")

# %% [markdown]
# A second check is aimed at the site. The {term}`AUC` counts the pairs of a patient and a control that are ranked correctly. The **{term}`within-site AUC`** counts only pairs from the
# same site. Recognising the scanner then earns nothing. Here are all three scores.


# %%
def diagnose(cohort):
    X, y = upper_triangle(connectivity(cohort)), cohort.labels
    sites = cohort.subjects["site"].to_numpy()
    brain, no_brain = test_probabilities(X, y), test_probabilities(covariates(cohort.subjects), y)
    return {
        "Edges": roc_auc_score(y[test], brain[:, 1]),
        "Edges, within site": within_site_auc(y[test], brain, sites[test]),
        "confounds": roc_auc_score(y[test], no_brain[:, 1]),
    }


scores = pd.DataFrame({name: diagnose(cohort) for name, cohort in cohorts.items()}).T
assert (scores["Edges"] > 0.7).all() and (scores["confounds"].iloc[:2] > 0.75).all()
assert max(scores.loc["True effect", "confounds"], scores.iloc[0, 1]) < 0.62
scores.rename_axis("Test AUC (simulated)").round(2)

# %% [markdown]
# The first column looks like three discoveries. The last column exposes two of them, since the covariates alone do as well. The within-site AUC exposes the site, but not the motion. (It rests on fewer pairs, so it strays further from 0.5 by luck.)
#
# These are warnings, not proofs. A model that beats `confounds` may still use an artefact that nobody recorded, and one that does not beat it may still have found something neural.
#
# ## Regressing confounds out
#
# In Part 1 we cleaned one subject's signals, over time. The same formula can clean one edge, over subjects. Let $X$ have a row of edges for each subject, and let $M$ have a row of that subject's
# confounds. We centre $M$ on the training set, fit each edge to it by least squares, and subtract the fit:
#
# $$\begin{aligned}
# W &= (M_\text{train}^\top M_\text{train})^{-1} M_\text{train}^\top X_\text{train} , \\
# X_\text{clean} &= X - M W .
# \end{aligned}$$ (confounds-regression)
#
# This is **{term}`confound regression`**, the library's option `deconfound`. The slopes $W$ are learned, so they come from the training set alone, and are then applied to everybody.


# %%
def deconfound(X, M, fit_on):
    M = M - M[fit_on].mean(axis=0)
    slopes = np.linalg.lstsq(M[fit_on], X[fit_on])[0]
    return X - M @ slopes


def library_edges(cohort, train, **options):
    """Return everybody's edges after the library's cleaning, fitted on the training rows."""
    training = cohort.select(cohort.subjects.index[train])
    steps = Representation("pearson", **options).fit(training.scans, training.subjects)
    return upper_triangle(steps.transform(cohort.scans, cohort.subjects))


moving = cohorts["Motion only"]
X, M = upper_triangle(connectivity(moving)), moving.subjects[["motion"]].to_numpy()
theirs = library_edges(moving, train, deconfound="motion")
np.testing.assert_allclose(deconfound(X, M, train), theirs, atol=1e-4)
print("The library's deconfound gives the same edges.")

# %% [markdown]
# ## Harmonising sites
#
# Scanners differ not only in each edge's mean but also in its spread. Removing the differences between sites is called **{term}`harmonisation`**. Take one edge, with the value $x$ in a subject from
# site $e$. Let $\bar x_e$ and $\operatorname{sd}_e$ be that edge's mean and standard deviation at the site, and $\bar x$ and $\operatorname{sd}$ their averages over the sites. We standardise within the site, and return to the common scale:
#
# $$x_\text{clean} = \bar x + \operatorname{sd} \cdot \frac{x - \bar x_e}{\operatorname{sd}_e} .$$ (confounds-combat)
#
# At a small site, $\bar x_e$ and $\operatorname{sd}_e$ are noisy. The usual method, **{term}`ComBat`**, therefore pulls each edge's estimates towards what the site does to all its other edges, and pulls harder the
# smaller the site is. It was invented for batches of gene measurements {cite:p}`johnson2007` and later applied to connectomes {cite:p}`yu2018`. In the library it is `harmonize=combat`. Our sites are large, so it
# should be close to the plain formula.


# %%
def harmonise(X, sites, fit_on):
    groups = pd.DataFrame(X[fit_on]).groupby(sites[fit_on])
    means, variances = groups.mean(), groups.var(ddof=0)
    common_variance = np.average(variances, axis=0, weights=groups.size())
    standardised = (X - means.loc[sites].to_numpy()) / np.sqrt(variances.loc[sites].to_numpy())
    return X[fit_on].mean(axis=0) + np.sqrt(common_variance) * standardised


X, sites = upper_triangle(connectivity(by_site)), by_site.subjects["site"].to_numpy()
combat = library_edges(by_site, train, harmonize="combat")
agreement = np.corrcoef((harmonise(X, sites, train) - X).ravel(), (combat - X).ravel())[0, 1]
assert agreement > 0.95
print(f"Our changes to the edges correlate at {agreement:.2f} with ComBat's.")

# %% tags=["hide-input"]
edge = pd.DataFrame(X).groupby(sites).mean().std().argmax()
positions = pd.factorize(sites)[0] + np.random.default_rng(0).uniform(-0.25, 0.25, len(sites))
fig, axes = plt.subplots(1, 2, figsize=(7, 2.8), sharey=True)
for ax, (name, values) in zip(
    axes, {"As measured": X, "After ComBat": combat}.items(), strict=True
):
    for label, (group, marker) in enumerate({"Control": "o", "Patient": "^"}.items()):
        rows = by_site.labels == label
        ax.scatter(positions[rows], values[rows, edge], 9, marker=marker, alpha=0.7, label=group)
    ax.set_xticks(range(4), pd.unique(sites))
    ax.set_title(name)
axes[0].set_ylabel("Strength of the edge")
axes[1].legend(ncols=2, loc="lower center", markerscale=2)
plt.show()

# %% [markdown]
# ```{caption} confounds-edge
# :alt: Four columns of dots, one for each site, each mostly of one colour. Before ComBat the columns lie at different heights, the last far lower, and after it they are level.
# Simulated data, "Site only": the edge that differs most between sites, with a point for each of 400 subjects.
# ```
#
# Before harmonisation this edge tells the sites apart, and with them the groups. Afterwards it does neither.
#
# ## Do the remedies work?
#
# We train logistic regression on each cohort's edges, after each remedy.

# %%
REMEDIES = {
    "None": {},
    "harmonize=combat": {"harmonize": "combat"},
    "deconfound=motion": {"deconfound": "motion"},
}


def auc_after(cohort, train, test, **options):
    p = test_probabilities(library_edges(cohort, train, **options), cohort.labels, train, test)
    return roc_auc_score(cohort.labels[test], p[:, 1])


table = pd.DataFrame(
    {remedy: auc_after(cohort, train, test, **options) for remedy, options in REMEDIES.items()}
    for cohort in cohorts.values()
).set_axis(pd.Index(cohorts, name="Test AUC (simulated)"))
assert max(table.iloc[0, 1], table.iloc[1, 2]) < 0.62  # each remedy on its own confound
assert min(table.iloc[0, 2], table.iloc[1, 1]) > 0.7  # and on the other one
assert (table.loc["True effect"] > 0.75).all()
table.round(2)

# %% [markdown]
# Each remedy brings the false effect that it aims at down to about chance, and leaves the other one standing. The true effect survives both.
#
# But the true effect here was unrelated to site and motion. Neither remedy is shown the labels, so each removes *whatever* goes with the confound, including any part of a true effect. If every
# patient came from one site and every control from another, harmonising would erase the disorder along with the scanner. No analysis can repair that design.
#
# ## Clean inside the split
#
# It is tempting to clean the whole cohort once and split it afterwards, since the cleaning never sees a label. We try that on the motion cohort, cleaning with the slopes of all 400 subjects.

# %%
X, y = upper_triangle(connectivity(moving)), moving.labels
inside, before = (
    roc_auc_score(y[test], test_probabilities(deconfound(X, M, fit_on), y)[:, 1])
    for fit_on in (train, np.arange(400))
)
assert before < 0.42 and before < inside - 0.08
print(f"slopes from the training set: AUC {inside:.2f}")
print(f"slopes from everybody:        AUC {before:.2f}")

# %% [markdown]
# The score falls *below* chance. Over the whole cohort, every cleaned edge is now exactly uncorrelated with motion, and so nearly uncorrelated with the label. If an edge happens to be higher in the training set's
# patients, it must then be lower in the test set's, and the model learns everything the wrong way round. This leak pushes scores down, and can hide a true effect. {cite:t}`snoek2019` describe it, and recommend the cure
# that the library uses: fit the cleaning within each split.
#
# ## On real data
#
# How strongly are ABIDE's connectomes marked by their site? We train a linear classifier to name the site, out of 17, before and after ComBat. Then we see what the remedies do to the prediction of autism.

# %% tags=["real-data"]
abide = load_cohort("abide", atlas="aal116")
fitted, held = np.split(np.random.default_rng(0).permutation(len(abide)), [600])
site, label = abide.subjects["site"].to_numpy(), abide.labels


def real_scores(**options):
    X = library_edges(abide, fitted, **options)
    X -= X[fitted].mean(axis=0)
    site_model = RidgeClassifier(100).fit(X[fitted], site[fitted])
    p = test_probabilities(X, label, fitted, held)
    return {
        "Site named correctly": site_model.score(X[held], site[held]),
        "AUC for autism": roc_auc_score(label[held], p[:, 1]),
        "Within site": within_site_auc(label[held], p, site[held]),
    }


real = pd.DataFrame({name: real_scores(**options) for name, options in REMEDIES.items()}).T
real.rename_axis(f"ABIDE, {len(held)} test subjects").round(2)

# %% tags=["real-data", "remove-cell"]
named = real["Site named correctly"]
assert named["None"] > 0.6 and named["harmonize=combat"] < 0.35
assert np.ptp(real[["AUC for autism", "Within site"]].to_numpy()) < 0.06
glue("confounds_site", float(named["None"]), display=False)
glue("confounds_combat", float(named["harmonize=combat"]), display=False)
glue("confounds_largest", float(np.mean(site[held] == "NYU")), display=False)

# %% [markdown]
# A connectome gives away its site for {glue:text}`confounds_site:.0%` of the subjects, far more clearly than it gives away autism. After ComBat that falls to {glue:text}`confounds_combat:.0%`. (Always naming the
# largest site would be right for {glue:text}`confounds_largest:.0%`.)
#
# Yet the AUC for autism hardly changes, under either remedy or within sites. ABIDE's sites each recruited patients and controls in similar numbers, so the second link of the confound is weak. This is reassuring: most of
# the score does not come from site or from mean motion. It also shows that harmonising is no way to *raise* a score. Both remedies are off by default in the library.
#
# ```{admonition} A site that training never saw
# :class: aside dropdown
# ComBat has no mean for a new site. The library leaves such a site's subjects as they are, because estimating it from the test subjects would make each one's prediction depend on the others. Training for unseen
# sites is the subject of [Part 5](../book/course/sites.md).
# ```
#
# ## Summary
#
# - A confound affects the scans and differs between the groups. A correct split does not protect against it.
# - Read every score beside the `confounds` model and the within-site AUC.
# - Confound regression and ComBat remove what goes with a confound, including any true effect that does.
# - Both are learned, so both must be fitted on the training set.
#
# ## Exercises
#
# 1. Site A has 80 patients and 20 controls, and site B the reverse. A model knows only the site. What are its AUC and its within-site AUC? Count a tie as half a correct pair.
#
#    ```{dropdown} Solution
#    A random patient is from A, and a random control from B, each with probability 0.8. So a pair is ranked correctly with probability 0.64, wrongly with 0.04, and tied with 0.32. The AUC is
#    $0.64 + 0.32/2 = 0.8$. Within a site every pair is tied, which gives 0.5.
#    ```
#
# 2. In that cohort, the disorder raises an edge by 1 and the scanners are identical. How large is the gap between patients and controls after each site's mean has been subtracted?
#
#    ```{dropdown} Solution
#    The sites' means are 0.8 and 0.2. The patients then average $1 - (0.8 \cdot 0.8 + 0.2 \cdot 0.2) = 0.32$, and the controls $-0.32$. The gap is 0.64, so over a third of a true effect has been removed.
#    ```
#
# 3. ComBat can be told to preserve a covariate, and studies of group differences often name the diagnosis. Why does the library never do that?
#
#    ```{dropdown} Solution
#    Cleaning a test subject would then need that subject's diagnosis, which is what we want to predict. The label would leak into the features.
#    ```
