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
# **Start with ridge regression on the tangent form.** Over all our real cohorts it is the best of six linear
# models, by a hair. The papers compare networks, but someone who plans a study has other choices to make
# first. The atlas, the estimator of connectivity and the number of people each move the score by several
# points.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

from edgequad_book.logs import (
    RECOMMENDED,
    described,
    failures,
    gap,
    gaps_within,
    intervals,
    linear_candidates,
    mean_sd,
    of,
    over_cohorts,
    quote,
    rank_0_apart,
    read_logs,
    show,
    with_interval,
    with_range,
)
from edgequad_lib.analysis.style import use_style
from edgequad_lib.experiments.jobs import CONFIGURATION

use_style()
own_logs = results is None
logs = read_logs(results)
tests = logs.query("subjects == 'test'")
splits = tests.query("protocol in ['given', 'random'] and recipe != 'own'")
pcp = splits.query("cohort == 'ABIDE-PCP'")

# %% [markdown]
# (recommended-model)=
# ## Which model to start with
#
# The candidates are logistic and ridge regression, each on the correlations, on their {term}`tangent space`
# form, and on the whitened root, a faster relative of that form. Each is tested in ten folds, on up to three
# atlases of every cohort. We average the AUC over a cohort's atlases, and then over the cohorts, weighted by
# their numbers of people. The two copies of ABIDE count half each. The highest average wins.

# %% tags=["hide-input"]
candidates = linear_candidates(logs)
table = over_cohorts(candidates)
if own_logs:
    assert list(table.index[:2]) == [RECOMMENDED, "whitened-root ridge"] and len(table) == 6
    assert table["Average"].iloc[0] - table["Average"].iloc[1] < 0.5
    assert table.drop(columns="Average").idxmax().to_dict() == {
        "ABIDE-PCP": "whitened-root ridge",
        "ABIDE-Xu": RECOMMENDED,
        "ADHD-200": RECOMMENDED,
        "Neurocon": "tangent logistic",
        "Tao Wu": "ridge",
    }
losses = (table.max() - table.reindex([RECOMMENDED]).iloc[0]).reindex(["ABIDE-PCP", "Tao Wu"])
quote(pcp_loss=losses["ABIDE-PCP"], taowu_loss=losses["Tao Wu"])
show(table, "Mean test AUC in ten folds (real data), averaged over each cohort's atlases.")

# %% [markdown]
# We fixed this rule before fitting the table, though we had seen some of its cells, and other scores on the
# same people. It picks a winner, and does not show that the winner is better than the runner-up. Networks are
# no candidates: on the same input [none is detectably better](results_questions.ipynb), and they take minutes
# where these take seconds.
#
# **Where it loses.** On ABIDE-PCP the whitened root is {glue:text}`pcp_loss` points ahead. On Tao Wu, a
# cohort of 40, ridge on plain correlations is {glue:text}`taowu_loss` points ahead. And on ADHD-200 it loses
# to age, sex and site alone, as the next table shows. Every run also fits that baseline, `confounds`, and
# tangent logistic regression, which is the field's usual point of comparison.
#
# (recommended-scores)=
# ### How good it is

# %% tags=["hide-input"]
kfold = tests.query("protocol == 'kfold' and atlas == 'aal116'")
places = {"ABIDE-Xu, five splits": splits.query("cohort == 'ABIDE-Xu' and atlas == 'aal116'")}
places |= {f"{cohort}, ten folds": rows for cohort, rows in kfold.groupby("cohort")}
table = {
    place: {
        "AUC": with_range(gap(of(rows, RECOMMENDED), None)),
        "Accuracy": of(rows, RECOMMENDED)["accuracy"].mean(),
        "AUC of confounds": of(rows, "confounds")["auc"].mean(),
    }
    for place, rows in places.items()
    if place.startswith(("ABIDE", "ADHD"))
}
if own_logs:
    adhd = places["ADHD-200, ten folds"]
    assert of(adhd, "confounds")["auc"].mean() > of(adhd, RECOMMENDED)["auc"].mean()
show(pd.DataFrame(table).T, "Tangent ridge on AAL116 (real data), with a 95% interval.")

# %% [markdown]
# The first row uses the splits of the papers' tables. Ten folds test every person once, so the rows differ in
# who was tested as well as in how many were trained on.
#
# (tangent-gain)=
# ### What the tangent form adds
#
# Logistic regression keeps a fixed penalty here, and ridge tunes its own. Much of what the tangent form seems
# to give the first, the second gets from tuning.

# %% tags=["hide-input"]
table, found = {}, {}
for (cohort, atlas), rows in candidates.groupby(["cohort", "atlas"]):
    if atlas == "aal116" or cohort == "ABIDE-PCP":
        place = f"{cohort}, {atlas}"
        for model in "logistic", "ridge":
            found[place, model] = gap(of(rows, f"tangent {model}"), of(rows, model))
            table.setdefault(place, {})[f"For {model}"] = with_interval(found[place, model])
if own_logs:
    for place in "ABIDE-Xu, aal116", "ABIDE-PCP, aal116", "ADHD-200, aal116":
        assert found[place, "logistic"]["gap"] > found[place, "ridge"]["gap"] > 0
caption = "Test AUC on the tangent form minus that on the correlations, with a 95% interval"
show(pd.DataFrame(table).T, f"{caption} (real data, ten folds).")

# %% [markdown]
# (how-far)=
# ## How far can it go?
#
# Two papers on the same cohort can report very different scores, without either being wrong. Here is a road
# from an AUC of 66 to about 80 on ABIDE-PCP. Each row keeps the changes above it.

# %% tags=["hide-input"]
everybody = tests.query("dataset == 'abide-all'")
ROOT = "whitened-root ridge"
steps = {
    "Logistic regression on AAL116's correlations": (
        of(pcp.query("atlas == 'aal116'"), "logistic"),
        "–",
    ),
    "Ridge on the whitened root": (of(pcp.query("atlas == 'aal116'"), ROOT), "prediction"),
    "A finer atlas, CC200": (of(pcp.query("atlas == 'cc200'"), ROOT), "prediction"),
    "Ten folds in place of five splits": (
        of(tests.query("cohort == 'ABIDE-PCP' and protocol == 'kfold' and atlas == 'cc200'"), ROOT),
        "protocol",
    ),
    "Scans that failed the quality check, too": (
        of(everybody.query("protocol == 'kfold'"), ROOT),
        "population",
    ),
}
table = {
    step: {
        "Test AUC": with_range(gap(rows, None)),
        "People trained on": f"{rows['n_train'].mean():.0f}" if len(rows) else "–",
        "What changes": kind,
    }
    for step, (rows, kind) in steps.items()
}
aucs = pd.Series([rows["auc"].mean() for rows, _ in steps.values()])
new_site = of(everybody.query("protocol == 'leave-site-out'"), ROOT)["auc"].mean()
on_abide = tests[tests["dataset"].str.startswith("abide")]
if own_logs:
    assert aucs.is_monotonic_increasing and round(aucs[0]) == 66 and abs(aucs[4] - 80) < 1
    assert new_site < aucs[4]
quote(predicting=aucs[2] - aucs[0], otherwise=aucs[4] - aucs[2], new_site=new_site)
quote(tried=str(len(on_abide.drop_duplicates(list(CONFIGURATION)))))
show(pd.DataFrame(table).T, "Exploratory: real data (ABIDE-PCP), with 95% intervals.")

# %% [markdown]
# Only the first two steps predict better. They are tested on the same people and splits as the start, and
# together gain {glue:text}`predicting` points. The last {glue:text}`otherwise` points come with no change to
# the method. Ten folds train on more people and test others. The last step adds people whose scans the raters
# rejected, so its score is about another population. With each hospital held out in turn, that last model has
# a mean AUC of {glue:text}`new_site`.
#
# **This is exploratory.** We found these steps on the people that score them. Our logs hold
# {glue:text}`tried` configurations on ABIDE, and about 140 variants were screened outside them. The best of
# so many is [optimistic](leakage.ipynb), and the intervals do not allow for that.
#
# A blinded test has no such fault. In the IMPAC challenge, 146 entrants predicted autism from the anatomical
# and functional scans of more than 2,000 people, and were scored on data that they never saw. The ten best
# reached an AUC of about 80 {cite:p}`traut2022`. So that level can be reached, with a larger cohort than
# ours. A score far above it on ABIDE is a reason to look for a leak.
#
# (atlas-and-estimator)=
# ## The atlas and the estimator
#
# We cross three atlases with five [estimators](estimators.ipynb). The table shows logistic regression.

# %% tags=["hide-input"]
ATLASES = ["harvard48", "aal116", "cc200"]
ESTIMATORS = ["pearson", "ledoit-wolf", "fisher-z", "partial", "tangent"]
crossed = pcp.query("atlas in @ATLASES and connectivity in @ESTIMATORS and options == ''")
crossed = crossed.query("model in ['logistic', 'svm', 'readout']")
logistic = crossed.query("model == 'logistic'")
shares = {
    name: 100 * crossed.groupby(name)["auc"].transform("mean").var() / crossed["auc"].var()
    for name in ("connectivity", "atlas", "model")
}
if own_logs:
    means = logistic.groupby(["atlas", "connectivity"])["auc"].mean().unstack()
    assert (means.idxmin(axis=1) == "partial").all()
    assert list(means.idxmax(axis=1)[["aal116", "cc200"]]) == ["tangent", "tangent"]
quote(**{f"share_{name}": f"{share:.0f}" for name, share in shares.items()})
table = logistic.pivot_table(index="connectivity", columns="atlas", values="auc", aggfunc=mean_sd)
caption = f"Test AUC of logistic regression. {described(logistic)}"
show(table.reindex(columns=ATLASES), caption, ESTIMATORS)

# %% [markdown]
# The tangent form is the best on the two larger atlases, and partial correlation is the worst on all three.
# We also fitted an SVM and a small network to each cell. Of the variance of all those scores,
# {glue:text}`share_connectivity`% goes with the estimator, {glue:text}`share_atlas`% with the atlas, and
# {glue:text}`share_model`% with the model. A share belongs to the options that were tried: add a model that
# does not learn, and the model's share would grow.
#
# (number-of-subjects)=
# ## The number of subjects
#
# A {term}`learning curve` trains the same model on more and more of the training set, and tests it on the
# same subjects each time.

# %% tags=["hide-input"]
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
# With 100 training subjects the AUC is {glue:text}`hundred`, and with all of them it is
# {glue:text}`everyone`. The curve is still rising at its end.
#
# ## The preprocessing, and duplicate scans
#
# Most of ABIDE's subjects are in both of our copies, so we can compare the two pipelines on the same people
# and splits. ABIDE-Xu's matrices are Ledoit-Wolf estimates, and we use that estimator for both. For a linear
# model the papers' pipeline is slightly ahead, and not detectably so. Some networks depend on it
# {ref}`much more <edgequad-other-atlases>`.
#
# ABIDE also holds a few scans twice, under different ids. The papers let a split divide such a pair, and so
# do our grids, to stay comparable. The library otherwise keeps it together. Without ABIDE-PCP's one pair,
# tangent logistic regression has {glue:text}`without_copies` in place of {glue:text}`with_copies`, on the
# same splits. With ABIDE-Xu's pairs kept together it has {glue:text}`xu_grouped` in place of
# {glue:text}`xu_divided`, but on other splits, which alone can move it as far. The folded cell has the
# pipelines' scores.


# %% tags=["hide-cell"]
def reference_auc(dataset):
    rows = splits[(splits["dataset"] == dataset) & (splits["atlas"] == "aal116")]
    return of(rows, "tangent logistic")["auc"]


names = ["abide", "abide-without-copies", "abide-xu", "abide-xu-grouped"]
as_is, without_copies, xu_as_is, xu_grouped = map(reference_auc, names)
quote(with_copies=as_is.mean(), without_copies=without_copies.mean())
quote(xu_divided=xu_as_is.mean(), xu_grouped=xu_grouped.mean())

shared = tests.query("dataset in ['abide-shared', 'abide-xu-shared'] and model == 'logistic'")
is_tangent = shared["connectivity"] == "tangent"
shared = shared.assign(input=shared["connectivity"].where(is_tangent, "correlation"))
xu, other = shared.query("dataset == 'abide-xu-shared'"), shared.query("dataset == 'abide-shared'")
gains = gaps_within(xu, other, by="input")
if own_logs:
    assert abs(xu_as_is.mean() - xu_grouped.mean()) < xu_as_is.std()
    assert (gains["gap"] > 0).all() and (gains["low"] < 0).all()
columns = {
    "ABIDE-PCP (C-PAC)": other.groupby("input")["auc"].agg(mean_sd),
    "ABIDE-Xu (fMRIPrep)": xu.groupby("input")["auc"].agg(mean_sd),
    "Difference": intervals(gains),
}
caption = "Test AUC of logistic regression on AAL116, for the subjects in both copies (real data)"
show(columns, f"{caption}: mean ± standard deviation over the splits, and a 95% interval.")

# %% [markdown]
# ## Training a network
#
# ### Stopping early
#
# The papers train for 200 epochs and keep the best one. Under their recipe we stop once 20 epochs have brought
# no better one. We trained two networks both ways, with two seeds each, and every fit kept the same epoch
# either way. That epoch is often early. A network's confidence grows faster than its accuracy, so the
# validation loss is lowest while the network still answers about 0.5 for everybody. The option
# [`select`](../book/guide/models.md) offers other rules.

# %% tags=["hide-cell"]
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
caption = "Early stopping on ABIDE-PCP (real data), on harvard48."
show(pd.DataFrame(columns).astype("Int64"), caption)

# %% [markdown]
# ### Averaging the weights
#
# One of those rules, `select=average`, trains for a fixed number of epochs, here 50, and keeps the mean of
# the weights over the second half. **Try it only where fits are marked as not having learned.** There it
# raises the mean, although seldom detectably. Elsewhere it never gains detectably, and it can do harm: on the
# papers' matrices it changes EdgeQuad's AUC by {glue:text}`edgequad_averaged` points. The ABIDE rows are
# exploratory, and ADHD-200 is the independent test.

# %% tags=["hide-cell"]
rows = rank_0_apart(splits.query("atlas == 'aal116' and recipe == 'unified'"))
averaged = rows.query("options in ['epochs=50,select=average', 'epochs=50,rank=0,select=average']")
at_defaults = (rows["cohort"] == "ABIDE-Xu") & rows["options"].isin(["", "rank=0"])
stopped = rows[at_defaults | (rows["options"] == "select=loss")]
table, gains = {}, {}
for (cohort, method), late in averaged.groupby(["cohort", "method"]):
    early = stopped.query("cohort == @cohort and method == @method")
    gains[cohort, method] = gain = gap(late, early)
    table[f"{cohort}, {method}"] = {
        "Stopped early": mean_sd(early["auc"]),
        "Averaged": mean_sd(late["auc"]),
        "Difference": with_interval(gain),
        "Did not learn": f"{failures(early)} stopped, {failures(late)} averaged",
    }
    if own_logs:
        assert gain["gap"] > 0 if (early["not_learned"] != "").sum() >= 2 else gain["low"] < 0
if own_logs:
    assert gains["ABIDE-Xu", "EdgeQuad"]["high"] < 0
quote(edgequad_averaged=gains.get(("ABIDE-Xu", "EdgeQuad"), "–"))
caption = "Test AUC on AAL116, with a 95% interval for the difference."
show(pd.DataFrame(table).T, f"{caption} {described(averaged)}")

# %% [markdown]
# (default-recipe)=
# ### The library's default recipe
#
# Every network above was trained by one of the papers' recipes. The library's default,
# {ref}`standard <guide-recipes>`, differs where those fail, and was chosen on validation parts and simulated
# data. Under it BQN and VREx learn in every fit, and on neither cohort has a network or an objective more
# than one marked fit of five.
#
# A fit without a mark need not be a good one, so read the AUCs too. BioBGT has no mark, and yet its AUC on
# ADHD-200 is {glue:text}`standard_biobgt`. It stays near chance
# [by its design](../book/guide/differences.md#two-baselines-that-can-stay-at-chance). It needs time series,
# so it has no row for ABIDE-Xu.

# %% tags=["hide-cell"]
standard = read_logs(results, defaults=True).query("subjects == 'test' and recipe == 'standard'")
standard = standard.assign(marked=standard["not_learned"] != "")
biobgt = standard[standard["method"] == "BioBGT"]
quote(standard_biobgt=biobgt["auc"].mean())
if own_logs:
    marks = standard.groupby(["cohort", "method"])["marked"].agg(["sum", "size"])
    assert (marks["size"] == 5).all() and marks["sum"].max() <= 1
    assert not marks["sum"].loc[:, ["BQN", "VREx", "BioBGT"]].any()
    assert set(biobgt["cohort"]) == {"ADHD-200"} and biobgt["auc"].mean() < 55

unified = splits.query("atlas == 'aal116' and recipe == 'unified'")
unified = unified[unified["options"].isin(["", "select=loss"])]
for cohort, rows in standard.groupby("cohort"):
    earlier, table = unified[unified["cohort"] == cohort], {}
    for method, fits in rows.groupby("method"):
        before = earlier[earlier["method"] == method]
        table[method] = {
            "Did not learn, standard": failures(fits),
            "Did not learn, unified": failures(before) if len(before) else "–",
            "AUC, standard": mean_sd(fits["auc"]),
            "AUC, unified": mean_sd(before["auc"]),
            "Difference": with_interval(gap(fits, before)),
        }
    display(show(pd.DataFrame(table).T, f"The default recipe and the paper's. {described(rows)}"))

# %% [markdown]
# [From the logs to a verdict](results_method.ipynb) explains the intervals, and
# {ref}`which version of the code <log-versions>` made the fits.
