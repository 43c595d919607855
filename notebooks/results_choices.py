# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Beyond the papers: what to choose
#
# The papers compare networks. Someone who plans a study has other choices to make first: the preprocessing, the atlas, the estimator of connectivity, and how many people to scan.
# This page measures each, recommends a predictor, and ends with how to train a network. [From the logs to a verdict](results_method.ipynb) explains the tools that the cells use.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %%
import matplotlib.pyplot as plt
import pandas as pd

from edgequad_book.logs import (
    described,
    gap,
    gaps,
    gaps_within,
    mean_sd,
    quote,
    rank_0_apart,
    read_logs,
    show,
    with_interval,
)
from edgequad_lib.analysis.style import use_style

use_style()
own_logs = results is None
logs = read_logs(results)
tests = logs.query("subjects == 'test'")
pcp = tests.query("cohort == 'ABIDE-PCP' and protocol in ['given', 'random'] and recipe != 'own'")

# %% [markdown]
# ## The atlas and the estimator
#
# We cross three atlases with the five [estimators](estimators.ipynb), and fit three light models to each combination. The table shows logistic regression.

# %%
ATLASES = ["harvard48", "aal116", "cc200"]
ESTIMATORS = ["pearson", "ledoit-wolf", "fisher-z", "partial", "tangent"]
crossed = pcp.query("atlas in @ATLASES and connectivity in @ESTIMATORS and options == ''")
crossed = crossed.query("model in ['logistic', 'svm', 'readout']")
logistic = crossed.query("model == 'logistic'")
table = logistic.pivot_table(index="connectivity", columns="atlas", values="auc", aggfunc=mean_sd)
caption = f"Test AUC of logistic regression. {described(logistic)}"
show(table.reindex(columns=ATLASES), caption, ESTIMATORS)

# %% [markdown]
# How much of the variation among all these scores goes with each choice? For one choice, we replace each score by the mean of the scores that share that choice, and divide the variance
# of those means by the variance of the scores. The split counts as a choice too.

# %%
CHOICES = {"connectivity": "estimator", "atlas": "atlas", "seed": "split", "model": "model"}
shares = pd.Series(
    {
        name: 100 * crossed.groupby(column)["auc"].transform("mean").var() / crossed["auc"].var()
        for column, name in CHOICES.items()
    }
)
if own_logs:
    assert min(shares["estimator"], shares["atlas"]) > 5 * shares["model"]
    means = logistic.groupby(["atlas", "connectivity"])["auc"].mean().unstack()
    assert (means.idxmin(axis=1) == "partial").all()
    assert list(means.idxmax(axis=1)[["aal116", "cc200"]]) == ["tangent", "tangent"]
show(
    {"Share of the variance (%)": shares}, "What the test AUC goes with, on ABIDE-PCP (real data)."
)

# %% [markdown]
# The estimator and the atlas each account for several times as much as the choice among these three models. The tangent form is the best on the two larger atlases, and partial correlation
# is the worst on all three. A share belongs to the options that were tried: add a model that does not learn, and the model's share would grow.
#
# ## The preprocessing
#
# Most of ABIDE's subjects are in both of our copies, once through each pipeline. So we can compare the pipelines on the same people and the same splits. ABIDE-Xu's matrices are
# Ledoit-Wolf estimates, and we use that estimator for ABIDE-PCP too.

# %%
shared = tests[
    tests["dataset"].isin(["abide-shared", "abide-xu-shared"]) & (tests["model"] == "logistic")
]
shared = shared.assign(
    input=shared["connectivity"].where(shared["connectivity"] == "tangent", "correlation")
)
xu, other = shared.query("dataset == 'abide-xu-shared'"), shared.query("dataset == 'abide-shared'")
gains = gaps_within(xu, other, by="input")
columns = {
    "ABIDE-PCP (C-PAC)": other.groupby("input")["auc"].agg(mean_sd),
    "ABIDE-Xu (fMRIPrep)": xu.groupby("input")["auc"].agg(mean_sd),
    "Difference": gains.apply(with_interval, axis=1, result_type="reduce"),
}
if own_logs:
    assert (gains["gap"] > 0).all() and (gains["low"] < 0).all()
caption = "Test AUC of logistic regression on AAL116, for the subjects in both copies (real data)"
show(columns, f"{caption}: mean ± standard deviation over the splits, and a 95% interval.")

# %% [markdown]
# For a linear model the papers' pipeline is slightly ahead, and not detectably so. Some networks depend on the pipeline [much more](results_atlases.ipynb).
#
# ## Duplicate scans
#
# ABIDE holds a few scans twice, under different ids. The papers let a split divide such a pair, and so do our grids, to stay comparable. The library otherwise keeps it
# together. Does that matter?


# %%
def reference_auc(dataset):
    rows = tests[(tests["dataset"] == dataset) & (tests["atlas"] == "aal116")]
    rows = rows.query("method == 'tangent logistic' and options == ''")
    return rows.loc[rows["protocol"].isin(["given", "random"]), "auc"]


names = ["abide", "abide-without-copies", "abide-xu", "abide-xu-grouped"]
as_is, without_copies, xu_as_is, xu_grouped = map(reference_auc, names)
if own_logs:
    assert 0 < without_copies.mean() - as_is.mean() < 1
    assert abs(xu_as_is.mean() - xu_grouped.mean()) < xu_as_is.std()
quote(with_copies=as_is.mean(), without_copies=without_copies.mean())
quote(xu_divided=xu_as_is.mean(), xu_grouped=xu_grouped.mean())

# %% [markdown]
# A little. On ABIDE-PCP, whose one pair has two different labels, tangent logistic regression has a mean test AUC of {glue:text}`with_copies`, and of {glue:text}`without_copies` on the same splits without the pair. On
# ABIDE-Xu it has {glue:text}`xu_divided`, and {glue:text}`xu_grouped` with the pairs kept together. Grouping draws other splits, and that gap is smaller than the standard deviation between splits.
#
# ## The number of subjects
#
# A *learning curve* trains the same model on more and more of the training set, and tests it on the same subjects each time.

# %%
curve = logs.query("subjects == 'curve' and cohort == 'ABIDE-PCP' and method == 'tangent logistic'")
means = curve.groupby("n_train")["auc"].mean()
_, ax = plt.subplots(figsize=(5.5, 2.8))
ax.scatter(curve["n_train"], curve["auc"], s=12, color="0.6")
ax.plot(means.index, means, "o-")
ax.axhline(50, color="0.3", linestyle=":")
ax.set(xlabel="Subjects in the training set", ylabel="Test AUC (percent)", xlim=(0, None))
plt.show()

if own_logs:
    assert means.is_monotonic_increasing
quote(hundred=means.get(100, float("nan")), everyone=means.max())

# %% [markdown]
# ```{caption} results-learning-curve
# :alt: A curve that rises steeply at first and more slowly later, with five grey dots around each point.
# Real data (ABIDE-PCP on AAL116). Tangent logistic regression: each grey dot is one split, and the line is their mean.
# ```
#
# With 100 training subjects the AUC is {glue:text}`hundred`, and with all of them it is {glue:text}`everyone`. The curve is still rising at its end.
#
# ## Which predictor should you start with?
#
# Tangent logistic regression is the usual strong baseline of this field. We tried to beat it twice, and each time fixed the rule beforehand: a challenger becomes the recommendation only if it
# is detectably better on a cohort that had no part in suggesting it.
#
# **First, with other models on the same tangent input.** The candidates came from earlier trials on these same ABIDE splits, so **the ABIDE columns are exploratory**, and may be a little
# optimistic. That includes the idea of averaging three atlases. ADHD-200 is the confirmation.

# %%
CANDIDATES = {
    "tangent logistic": "logistic",
    "tangent logistic C=0.001,standardize=true": "logistic, strong penalty",
    "tangent SVM": "SVM",
    "tangent readout alone standardize=true": "readout alone",
    "tangent EdgeQuad as released depth=1,standardize=true": "EdgeQuad as released, one block",
    "confounds": "confounds",
}
rows = tests.assign(
    candidate=(tests["method"] + " " + tests["options"]).str.strip().map(CANDIDATES)
)
three = rows.query("atlas == 'aal116+ho111+cc200' and cohort == 'ABIDE-PCP'")
adhd = rows.query("cohort == 'ADHD-200' and atlas == 'aal116' and protocol == 'random'")
places = {
    "ABIDE-PCP, three atlases": three.query("protocol == 'given'"),
    "The same, each site held out": three.query("protocol == 'leave-site-out'"),
    "ADHD-200, AAL116": adhd,
}
columns = {name: part.groupby("candidate")["auc"].agg(mean_sd) for name, part in places.items()}
caption = "Test AUC on tangent input (real data): mean ± standard deviation over splits or sites."
show(columns, caption, CANDIDATES.values())

# %%
challengers = adhd.query("candidate not in ['logistic', 'confounds']")
challenges = gaps(challengers, adhd.query("candidate == 'logistic'"), by="candidate")
if own_logs:
    assert (challenges["low"] < 0).all()
    assert adhd.groupby("candidate")["auc"].mean().idxmax() == "confounds"

# %% [markdown]
# No challenger is detectably better on ADHD-200. **Second, with ridge regression and the whitened root**, which are faster than the tangent form and looked slightly better on ABIDE. They are judged on
# three other cohorts, by ten-fold cross-validation.

# %%
folds = tests.query("protocol == 'kfold' and options == ''")
RIVALS = ["tangent ridge", "whitened-root ridge", "confounds"]
columns, all_gaps = {}, []
for (cohort, atlas), rows in folds.groupby(["cohort", "atlas"]):
    reference = rows.query("method == 'tangent logistic'")
    found = gaps(rows.query("method in @RIVALS"), reference)
    level = pd.Series({"tangent logistic": f"{reference['auc'].mean():.1f}"})
    columns[f"{cohort}, {atlas}"] = pd.concat(
        [level, found.apply(with_interval, axis=1, result_type="reduce")]
    )
    all_gaps.append(found.drop(index="confounds", errors="ignore"))
if own_logs:
    assert not (pd.concat(all_gaps)["low"] > 0).any()
caption = "The AUC of tangent logistic regression, and each rival's difference from it with a 95% interval (real data)."
show(columns, caption, ["tangent logistic", *RIVALS])

# %% [markdown]
# Again no rival is detectably better, so **the recommendation stays tangent logistic regression**. Ridge is as good, as far as we can tell, and is the better tool for a permutation test, because
# all its permutations share one computation.
#
# ADHD-200 confirms only the *choice among these models*. It does not confirm that any of them is useful. In both tables `confounds`, which reads age, sex and site and no brain data, has the highest mean there.
#
# ## Does stopping early cost anything?
#
# The papers train for 200 epochs and keep the best one. We stop once 20 epochs have brought no better one. Both follow the same schedule, so they keep the same weights unless a better epoch comes late. For two
# networks and two seeds, we trained both ways.

# %%
rows = pcp.query("atlas == 'harvard48' and method in ['EdgeQuad', 'BQN'] and seed in [42, 1042]")
stopped = rows.query("options == ''").set_index(["method", "seed"])
in_full = rows.query("options == 'patience=0'").set_index(["method", "seed"])
columns = {
    "Epochs run": stopped["epochs"],
    "Epoch kept": stopped["best_epoch"],
    "Epoch kept, of all 200": in_full["best_epoch"],
}
if own_logs:
    assert (stopped["best_epoch"] == in_full["best_epoch"]).all()
show(
    pd.DataFrame(columns).astype("Int64"), "Early stopping on ABIDE-PCP (real data), on harvard48."
)

# %% [markdown]
# Each fit kept the same epoch either way. Note how early that epoch often is. A network's confidence grows faster than its accuracy, so the validation loss is lowest while the network still answers about 0.5
# for everybody. The option [`select`](../book/guide/models.md) offers other rules.
#
# ## Does averaging the weights help?
#
# One of those rules, `select=average`, never stops early. It trains for a fixed number of epochs, here 50, and keeps the mean of the weights over the second half. Trials on ABIDE-PCP suggested it, so that cohort's
# rows are exploratory. ABIDE-Xu has mostly the same people. ADHD-200 is the independent test. The stopped fits on ABIDE-PCP were made anew for this table. Rounding steers a network's
# training, so they differ a little from those in [the main tables](results_atlases.ipynb).

# %%
rows = tests.query("atlas == 'aal116' and protocol in ['given', 'random'] and recipe == 'unified'")
rows = rank_0_apart(rows)
averaged = rows.query("options in ['epochs=50,select=average', 'epochs=50,rank=0,select=average']")
at_defaults = (rows["cohort"] == "ABIDE-Xu") & rows["options"].isin(["", "rank=0"])
stopped = rows[at_defaults | (rows["options"] == "select=loss")]
pairs = {
    (cohort, method): (fits, stopped.query("cohort == @cohort and method == @method"))
    for (cohort, method), fits in averaged.groupby(["cohort", "method"])
}
gains = pd.DataFrame({name: gap(*pair) for name, pair in pairs.items()}, ["gap", "low", "high"]).T


def failures(fits):
    return str((fits["not_learned"] != "").sum())


table = {
    f"{cohort}, {method}": {
        "Stopped early": mean_sd(early["auc"]),
        "Averaged": mean_sd(late["auc"]),
        "Difference": with_interval(gains.loc[cohort, method]),
        "Fits that did not learn": f"{failures(early)} stopped, {failures(late)} averaged",
    }
    for (cohort, method), (late, early) in pairs.items()
}
show(
    pd.DataFrame(table).T,
    f"Test AUC on AAL116, with a 95% interval for the difference. {described(averaged)}",
)

# %%
stuck = [name for name, (_, early) in pairs.items() if (early["not_learned"] != "").sum() >= 2]
if own_logs:
    assert (gains.loc[stuck, "gap"] > 0).all() and (gains.drop(stuck)["low"] < 0).all()
    assert (gains.loc["ADHD-200", "low"] < 0).all()
    assert list(gains.loc["ABIDE-Xu"].query("gap >= 0").index) == ["BQN"]
    assert list(gains.loc["ABIDE-Xu"].query("high < 0").index) == ["EdgeQuad"]
    assert pairs["ABIDE-Xu", "EdgeQuad"][1]["best_epoch"].max() <= 10
quote(edgequad_averaged=gains.reindex([("ABIDE-Xu", "EdgeQuad")]).iloc[0])

# %% [markdown]
# **Stop early, and try averaging only where fits are marked as not having learned.** In every row where two or more of the stopped fits are marked, averaging raises the mean, although seldom
# detectably, and never detectably on ADHD-200. In no other row does it gain detectably. It can also do harm. On the papers' matrices every network but BQN
# has a lower mean with it, although only EdgeQuad's change, of {glue:text}`edgequad_averaged` points, is detectable. EdgeQuad's validation loss is lowest
# within the first ten epochs there, and the weights that we average come long after. Nor does averaging rescue BQN on those matrices, where [the remedy is fewer layers](results_atlases.ipynb).
#
# ## Do the networks learn at the library's defaults?
#
# Every network so far was trained by one of the papers' recipes. The library's default, [the `standard` recipe](../book/guide/models.md), differs where those fail. It keeps no checkpoint from before the training
# loss has fallen, it starts BQN's layers so that they pass their input on, and it gives VREx a smaller penalty. We chose these changes on validation parts and simulated data, and then fitted each model on the
# five splits of two cohorts. Where the logs have the same model under the paper's `unified` recipe, it stands beside them.

# %%
standard = read_logs(results, defaults=True).query("subjects == 'test' and recipe == 'standard'")
unified = tests.query("atlas == 'aal116' and protocol == 'random' and recipe == 'unified'")
unified = unified[unified["options"].isin(["", "select=loss"])]
table = {}
for (cohort, method), fits in standard.groupby(["cohort", "method"]):
    before = unified.query("cohort == @cohort and method == @method")
    table[f"{cohort}, {method}"] = {
        "Did not learn, standard": f"{failures(fits)} of {len(fits)}",
        "Did not learn, unified": f"{failures(before)} of {len(before)}" if len(before) else "–",
        "AUC, standard": mean_sd(fits["auc"]),
        "AUC, unified": mean_sd(before["auc"]),
        "Difference": with_interval(gap(fits, before)) if len(before) else "–",
    }
show(pd.DataFrame(table).T, f"The default recipe against the paper's. {described(standard)}")

# %%
marked = (standard["not_learned"] != "").groupby([standard["cohort"], standard["method"]]).sum()
if own_logs:
    assert list(marked[marked > 1].index) == [("ABIDE-Xu", "GIN")]
    assert not marked.loc[:, ["BQN", "VREx"]].any()

# %% [markdown]
# BQN and VREx now learn in every fit. The exception is GIN on ABIDE-Xu. In its marked fits the training loss falls at once while the validation loss stays at chance, so waiting does not help it. A fit without a mark need not be a
# good one, so read the AUCs too. The networks that are not in this table [have yet to be run](results_not_run.ipynb) under this recipe.
