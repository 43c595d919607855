# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lab 5: A model for a new hospital
#
# Three hospitals have sent you connectomes, and a fourth wants your classifier. In this lab you find out whether it will work there, and then make it work. All data are simulated. Allow about an hour and a half.
#
# Complete each function, and run the check below it.
#
# Each hospital has two scanners, one of which leaves a mark, as in [What a learned subgraph is worth](subgraph_trials.ipynb). The hospitals differ in whom they send to which scanner.

# %%
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn.functional import cross_entropy

from edgequad_book.checks import sites as check
from edgequad_book.fitting import edges_of
from edgequad_book.planted import simulate, two_scanners

# The shares of controls and of patients who are sent to the scanner that leaves the mark.
HOSPITALS = [(0.0, 1.0), (0.15, 0.85), (0.5, 0.5), (0.95, 0.05)]
cohorts = [simulate(two_scanners(*shares), 400, seed) for seed, shares in enumerate(HOSPITALS)]
X = edges_of(torch.cat([cohort.matrices for cohort in cohorts]))
y = torch.cat([cohort.labels for cohort in cohorts])
sites = torch.arange(4).repeat_interleave(400)
print("subjects, edges:", tuple(X.shape))

# %% [markdown]
# ## Task 1: Hold out two sites
#
# Return three Boolean masks over the subjects. One site is for validation and one is for testing, and all the others train.


# %% tags=["starter"]
def hold_out(sites, validation_site, test_site):
    """Return the masks of the training, the validation and the test set."""
    raise NotImplementedError


# %% tags=["solution"]
def hold_out(sites, validation_site, test_site):
    """Return the masks of the training, the validation and the test set."""
    validation, test = sites == validation_site, sites == test_site
    return ~(validation | test), validation, test


# %% tags=["check"]
check.hold_out(hold_out)

# %% [markdown]
# ## Task 2: Each site's risk
#
# Return the mean {term}`cross-entropy` of each site that is present, in the order of the sites' numbers. `cross_entropy(..., reduction="none")` gives one loss for each subject. Stay within PyTorch, so that gradients can flow.


# %% tags=["starter"]
def site_risks(logits, labels, sites):
    """Return a tensor with one risk for each site."""
    raise NotImplementedError


# %% tags=["solution"]
def site_risks(logits, labels, sites):
    """Return a tensor with one risk for each site."""
    losses = cross_entropy(logits, labels, reduction="none")
    return torch.stack([losses[sites == site].mean() for site in sites.unique()])


# %% tags=["check"]
check.site_risks(site_risks)

# %% [markdown]
# ## Task 3: V-REx
#
# Write the objective {eq}`objectives-vrex`. For the variance use PyTorch's `var`, as the library does.


# %% tags=["starter"]
def vrex(logits, labels, sites, penalty):
    """Return the mean loss, plus the penalty times the variance of the sites' risks."""
    raise NotImplementedError


# %% tags=["solution"]
def vrex(logits, labels, sites, penalty):
    """Return the mean loss, plus the penalty times the variance of the sites' risks."""
    return cross_entropy(logits, labels) + penalty * site_risks(logits, labels, sites).var()


# %% tags=["check"]
check.vrex(vrex)

# %% [markdown]
# ## Task 4: Choose the penalty
#
# The function `fit` trains a linear classifier with your objective. A penalty of 0 is plain {term}`empirical risk minimisation`.


# %%
def fit(rows, penalty):
    torch.manual_seed(0)
    model, data = nn.Linear(X.shape[1], 2), (X[rows] - X[rows].mean(0), y[rows], sites[rows])
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(150):
        optimiser.zero_grad()
        vrex(model(data[0]), *data[1:], penalty).backward()
        optimiser.step()
    return model.requires_grad_(False)


def auc(model, rows):
    logits = model(X[rows])
    return roc_auc_score(y[rows], logits[:, 1] - logits[:, 0])


# %% [markdown]
# Train one model for each penalty, and return the penalty whose model has the highest AUC on the validation subjects, together with that model. The function is not given the test set, and must not need it. In the end, hospitals 0 and 1 train, hospital 2 validates, and hospital 3 is the new one.


# %% tags=["starter"]
def choose(penalties, train, validation):
    """Return the best penalty, and its trained model."""
    raise NotImplementedError


# %% tags=["solution"]
def choose(penalties, train, validation):
    """Return the best penalty, and its trained model."""
    models = {penalty: fit(train, penalty) for penalty in penalties}
    best = max(models, key=lambda penalty: auc(models[penalty], validation))
    return best, models[best]


# %% tags=["check"]
check.choose(choose, vrex, fit, auc, sites)

# %% [markdown]
# ## Task 5: A choice with a gradient
#
# The other way to fight a shortcut is to learn which edges to keep. Write the {term}`straight-through estimator`: toss a coin for each probability, and return zeros and ones whose gradient is that of the probabilities. The check then uses your estimator to learn one probability for each edge, under the bottleneck, at hospital 2, which has no shortcut.


# %% tags=["starter"]
def keep(probabilities):
    """Return 1 with each of these probabilities, and otherwise 0."""
    raise NotImplementedError


# %% tags=["solution"]
def keep(probabilities):
    """Return 1 with each of these probabilities, and otherwise 0."""
    fixed = probabilities.detach()
    return torch.bernoulli(fixed) + (probabilities - fixed)


# %% tags=["check"]
check.keep(keep, X[sites == 2], y[sites == 2])

# %% [markdown]
# ## To think about
#
# Suppose that the validation hospital had sent its subjects to the scanners just as hospital 0 does. Could its AUC have told you which model to send to the new hospital?
#
# ```{dropdown} Answer
# No. The shortcut would be perfect there, so the model that leans on it most would score at least as well as any other. An unseen site tests a model only in the ways in which that site differs from the training sites. The same
# goes for the test site: a good score at one new hospital is no promise for the next.
# ```
