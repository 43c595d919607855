# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Linear models
#
# How far does a weighted sum of connections get, and how much of a score needs no brain at all?
#
# A cohort has hundreds of subjects and thousands of connections. With so few examples, a model that
# learns one number per connection is hard to beat, so every network in this book is compared with
# one. This chapter derives the library's three linear models: `logistic`, `svm` and `confounds`.
#
# ## From a matrix to a vector
#
# A connectivity matrix $C$ is symmetric and its diagonal is the same for everyone. All that it says
# is in its upper triangle, which we read into a vector $x$ of $p = N(N-1)/2$ edges. A linear model
# gives each subject the score
#
# $$s = w^\top x + b,$$
#
# with a high score for a patient. It does not know that two edges share a region, but it does know
# which edge is which. We simulate a cohort and keep a random half aside.

# %%
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from myst_nb import glue
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from edgequad_lib import connectivity
from edgequad_lib.analysis.style import use_style
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.models.linear import confounds, logistic, svm
from edgequad_lib.training.covariates import encode, learn

use_style()
simulation = Simulation(n_subjects=200, n_sites=4)
cohort = simulation.cohort("harvard48")
upper = np.triu_indices(48, k=1)
edges = connectivity(cohort, "pearson")[:, *upper].astype(float)
fitted, held = np.split(np.random.default_rng(0).permutation(len(cohort)), 2)
x, y = edges[fitted], cohort.labels[fitted]
print(f"{len(x)} training subjects, {x.shape[1]} edges")

# %% [markdown]
# There are far more edges than subjects. Some $w$ then separates the training subjects perfectly
# whatever their labels are, so fitting them says nothing by itself. Both models below choose among
# such weights by preferring small ones. With $t_i = +1$ for a patient and $-1$ for a control, they
# minimise
#
# $$\tfrac12 \lVert w \rVert^2 + \gamma \sum_{i=1}^n \ell(t_i s_i).$$ (linear-objective)
#
# The product $t_i s_i$ is the subject's *margin*: positive on the right side of the boundary, and
# large when far from it. A small $\gamma$ means a strong penalty. In code $\gamma$ is the option
# `C`, as in scikit-learn; it has nothing to do with the matrix $C$. The models differ in the loss
# $\ell$.

# %% tags=["hide-input"]
margin = np.linspace(-2, 4, 200)
fig, ax = plt.subplots(figsize=(5, 2.8))
ax.plot(margin, np.log1p(np.exp(-margin)), label=r"logistic: $\log(1 + e^{-ts})$")
ax.plot(margin, np.maximum(0, 1 - margin), "--", label=r"hinge: $\max(0, 1 - ts)$")
ax.set(xlabel="Margin $ts$", ylabel="Loss", title="Two losses")
ax.legend()
plt.show()

# %% [markdown]
# Both losses grow linearly for a subject on the wrong side. The logistic loss never quite reaches
# zero, so every subject keeps some pull on $w$. The hinge loss ignores anyone whose margin exceeds 1.
#
# ## Logistic regression
#
# `logistic` reads the score as log-odds: $P(\text{patient}) = \sigma(s)$. The logistic loss is the
# negative logarithm of the probability given to the true class. With labels $y_i \in \{0, 1\}$, the
# gradient and the Hessian of {eq}`linear-objective` in $w$ are
#
# $$w + \gamma \sum_i \big(\sigma(s_i) - y_i\big)\, x_i
# \qquad\text{and}\qquad
# I + \gamma \sum_i \sigma(s_i)\big(1 - \sigma(s_i)\big)\, x_i x_i^\top .$$
#
# The Hessian is positive definite, so the minimum is unique, and a few steps of Newton's method find
# it. The intercept is one more weight, on a constant feature, and is not penalised.


# %%
def newton(x, y, gamma=1.0):
    design = np.column_stack([x, np.ones(len(x))])
    penalised = np.append(np.ones(x.shape[1]), 0)
    w = np.zeros(design.shape[1])
    for _ in range(8):
        p = expit(design @ w)
        gradient = penalised * w + gamma * design.T @ (p - y)
        hessian = np.diag(penalised) + gamma * (design.T * p * (1 - p)) @ design
        w -= np.linalg.solve(hessian, gradient)
    return w[:-1], w[-1]


# %% [markdown]
# The library keeps one row of weights per class and applies a softmax, which also covers more than
# two classes. With two, the difference of the rows is our $w$. It uses another solver, so we allow
# an error of $10^{-3}$.


# %%
def fit(model, x, y):
    weights, intercept = model.solve(x, y)
    return weights[1] - weights[0], intercept[1] - intercept[0]


w, b = fit(logistic(), x, y)
np.testing.assert_allclose(np.append(w, b), np.append(*newton(x, y)), atol=1e-3)

# %% [markdown]
# The simulator knows which edges it changed in patients, so we can ask whether the weights found
# them, and what the penalty does to the score.

# %% tags=["hide-input"]
gammas = np.logspace(-3, 2, 6)
path = np.array([fit(logistic(C=gamma), x, y)[0] for gamma in gammas])
planted = simulation.planted_edges("harvard48")[upper]

fig, (left, right) = plt.subplots(1, 2)
for rows, name, style in (fitted, "training", "s--"), (held, "held out", "o-"):
    aucs = [roc_auc_score(cohort.labels[rows], edges[rows] @ weights) for weights in path]
    left.semilogx(gammas, aucs, style, label=name)
left.axhline(0.5, color="grey", linestyle=":", label="chance")
left.set(xlabel=r"$\gamma$ (a weaker penalty to the right)", ylabel="AUC")
left.legend(loc="center right", bbox_to_anchor=(1, 0.7))
right.plot(np.flatnonzero(~planted), w[~planted], ".", color="0.7", markersize=3, label="other")
right.plot(np.flatnonzero(planted), w[planted], "^", color="C3", label="planted")
right.set(xlabel="Edge", ylabel=r"Weight at $\gamma = 1$")
right.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=True)
fig.suptitle(f"Simulated data: {len(fitted)} training and {len(held)} held-out subjects")
plt.show()

largest = np.argsort(-np.abs(w))[: planted.sum()]
glue("linear_auc", roc_auc_score(cohort.labels[held], edges[held] @ w), display=False)
glue("linear_planted", int(planted.sum()), display=False)
glue("linear_found", int(planted[largest].sum()), display=False)

# %% [markdown]
# On the left, the training AUC reaches 1, as it would for any labels. Only the held-out curve means
# something: it is {glue:text}`linear_auc:.2f` at the default $\gamma = 1$. (To *choose* $\gamma$ from
# such a curve one needs a validation part, apart from the test part; the `tune` setting does that.)
# On the right, {glue:text}`linear_found` of the {glue:text}`linear_planted` planted edges are among the
# {glue:text}`linear_planted` largest weights. But the penalty shrinks weights without removing any, so
# each of the other edges adds a little noise to the score.
#
# ## The support vector machine
#
# `svm` uses the hinge loss. That has a corner, so it is easier to solve the dual problem, which has
# one unknown $\alpha_i$ per subject:
#
# $$\max_{\alpha}\; \sum_i \alpha_i - \tfrac12 \sum_{i,j} \alpha_i \alpha_j\, t_i t_j\, x_i^\top x_j
# \quad\text{subject to}\quad 0 \le \alpha_i \le \gamma, \quad \sum_i \alpha_i t_i = 0 .$$
#
# Then $w = \sum_i \alpha_i t_i x_i$. The subjects with $\alpha_i > 0$ are the *support vectors*; the
# others could be removed without changing $w$. A general-purpose solver is enough at this size.

# %%
signs = 2.0 * y - 1
signed = signs[:, None] * (x - x.mean(axis=0))  # the constraint makes centring harmless
gram = signed @ signed.T
alpha = minimize(
    lambda a: (a @ gram @ a / 2 - a.sum(), gram @ a - 1),
    np.zeros(len(x)),
    jac=True,
    bounds=[(0, 1)] * len(x),
    constraints={"type": "eq", "fun": lambda a: a @ signs, "jac": lambda a: signs},
    tol=1e-10,
    options={"maxiter": 500},
).x
direction = alpha @ signed

# %% [markdown]
# A margin is not a probability, and the benchmark scores probabilities. The library therefore fits a
# one-feature logistic regression to margins that were cross-validated within the training part. Its
# slope is kept positive, because with few subjects those margins often point the wrong way. This
# rescales $w$ and shifts $b$, so we compare directions.


# %%
def cosine(u, v):
    return u @ v / np.linalg.norm(u) / np.linalg.norm(v)


w_svm, _ = fit(svm(), x, y)
assert cosine(w_svm, direction) > 1 - 1e-5

glue("linear_support", int((alpha > 1e-6).sum()), display=False)
glue("linear_n", len(x), display=False)
glue("linear_cosine", float(cosine(w_svm, w)), display=False)
glue("linear_svm_auc", roc_auc_score(cohort.labels[held], edges[held] @ w_svm), display=False)

# %% [markdown]
# Here {glue:text}`linear_support` of the {glue:text}`linear_n` training subjects are support vectors:
# in so many dimensions, most lie on the margin. The two models thus use much the same subjects in
# much the same way. Their weights have a cosine of {glue:text}`linear_cosine:.2f`, and the held-out
# AUC of `svm` is {glue:text}`linear_svm_auc:.2f`.
#
# ## A model that never sees the brain
#
# Patients and controls can differ in age, in how much they move, and in where they were scanned. Each
# of these leaves a trace in connectivity, so a classifier can score above chance without using
# anything about the disorder. `confounds` measures how much is on offer. It is the same logistic
# regression, on whichever of age, sex, motion and site the cohort records.
#
# We simulate a cohort with *no* neural difference, in which patients move more and are spread
# unevenly over sites. Numbers are standardised with the training subjects' statistics, and categories
# become columns of zeros and ones. The library's own encoding and solver give the same scores.


# %%
def covariates(cohort):
    numbers = cohort.subjects[["age", "motion"]].to_numpy(float)
    numbers = (numbers - numbers[fitted].mean(axis=0)) / numbers[fitted].std(axis=0, ddof=1)
    categories = pd.get_dummies(cohort.subjects[["sex", "site"]]).to_numpy(float)
    return np.hstack([numbers, categories])


confounded = replace(simulation, effect=0, confounding=0.8).cohort("harvard48")
table, labels = covariates(confounded)[fitted], confounded.labels[fitted]
ours, our_intercept = newton(table, labels)

training = confounded.subjects.iloc[fitted]
encoded = encode(training, learn(training))
theirs, intercept = fit(confounds(), encoded, labels)
assert np.allclose(encoded @ theirs + intercept, table @ ours + our_intercept, atol=1e-3)

# %% [markdown]
# Now we score both kinds of feature on both cohorts.


# %% tags=["hide-input"]
def held_out_auc(model, features, labels):
    weights, _ = fit(model, features[fitted], labels[fitted])
    return roc_auc_score(labels[held], features[held] @ weights)


scores = pd.DataFrame(
    {
        "logistic": held_out_auc(logistic(), connectivity(each)[:, *upper], each.labels),
        "confounds": held_out_auc(confounds(), covariates(each), each.labels),
    }
    for each in (cohort, confounded)
).set_axis(["Neural effect,\nno confounding", "Confounding,\nno neural effect"])

ax = scores.plot.bar(rot=0, figsize=(5.5, 3), ylim=(0, 1), ylabel="Held-out AUC", xlabel="Cohort")
ax.axhline(0.5, color="grey", linestyle=":", label="chance")
ax.set_title(f"Simulated data: {len(fitted)} training and {len(held)} held-out subjects")
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
plt.show()
glue("linear_spurious", float(scores["logistic"].iloc[1]), display=False)
glue("linear_confounds", float(scores["confounds"].iloc[1]), display=False)

# %% [markdown]
# In the first cohort only the edges carry information. In the second, the edges reach an AUC of
# {glue:text}`linear_spurious:.2f` although the two groups' brains are drawn from the same
# distribution. That score alone would look like a finding. Beside the {glue:text}`linear_confounds:.2f`
# of `confounds`, it does not. This is why every results table in the book has a `confounds` row.
#
# The comparison is a warning, not a proof. A model that beats `confounds` may still use artefacts that
# the table does not record, and one that does not may still have found something neural.
#
# ## Summary
#
# - A linear model has one weight per edge. With more edges than subjects it fits any labels, and only
#   held-out scores count.
# - `logistic` and `svm` minimise the same penalty with different losses, and find similar weights.
# - `confounds` shows what can be predicted without the brain. Read every other score against it as
#   well as against chance.
# - The features matter too: `connectivity="tangent"` gives these same models another vector per subject.
#
# ## Exercises
#
# 1. Show that the weights of `logistic` are a linear combination of the training subjects' edge vectors.
#
#    ```{dropdown} Solution
#    The gradient vanishes at the minimum, so $w = \gamma \sum_i (y_i - \sigma(s_i))\, x_i$. Although $w$
#    has $p$ entries, it lies in a space of at most $n$ dimensions. The subjects who are fitted worst
#    contribute most.
#    ```
#
# 2. Which direction does $w$ take as $\gamma \to 0$?
#
#    ```{dropdown} Solution
#    As $w \to 0$ every subject gets the same probability, and the unpenalised intercept makes it the
#    share of patients $\bar y$. Then $w \approx \gamma \sum_i (y_i - \bar y)\, x_i$, which is
#    $\gamma n \bar y (1 - \bar y)$ times the patients' mean minus the controls' mean. Check that
#    `cosine(path[0], x[y == 1].mean(0) - x[y == 0].mean(0))` is close to 1.
#    ```
#
# 3. Partial correlations are smaller than Pearson correlations, and the library does not rescale
#    edges. If every feature shrinks by a factor of 10, which $\gamma$ gives the same predictions?
#
#    ```{dropdown} Solution
#    The same scores need weights 10 times as large, which multiplies the penalty by 100. The balance in
#    {eq}`linear-objective` is restored by $100\gamma$. One value of `C` is therefore not equally strong
#    for every kind of connectivity.
#    ```
