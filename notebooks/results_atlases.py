# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # EdgeQuad's main tables
#
# The EdgeQuad paper {cite:p}`edgequad` reports that its model leads on ready-made atlases, and that every model falls to chance on clustered ones. This page reruns those
# tables. [From the logs to a verdict](results_method.ipynb) explains the tools that the cells use.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %%
import matplotlib.pyplot as plt
import pandas as pd

from edgequad_book.logs import (
    RESULTS,
    described,
    draw_gaps,
    gap,
    gaps,
    gaps_within,
    learned,
    mean_sd,
    quote,
    rank_0_apart,
    read_logs,
    reported,
    reported_means,
    show,
    with_interval,
)
from edgequad_lib.analysis.style import use_style

use_style()
own_logs = results is None
logs = read_logs(results)
tests = logs.query("subjects == 'test' and protocol in ['random', 'given']")
defaults = tests.query("options == '' and recipe != 'own'")
PAPERS = ["GCN", "GPS", "BrainNetCNN", "BioBGT", "ALTER", "BQN", "EdgeQuad"]
OURS = ["EdgeQuad as released", "BNT", "readout alone", "SVM", "logistic", "ridge"]
ORDER = [*PAPERS, *OURS, "tangent logistic", "confounds"]


def cells(rows, metric):
    return rows.groupby("method")[metric].agg(mean_sd)


# %% [markdown]
# ## The cohorts (both papers' Table 1)
#
# We have ABIDE twice. **ABIDE-Xu** is the papers' own set of matrices {cite:p}`xu2023`, for all but a few of their subjects, on the AAL116 atlas alone. **ABIDE-PCP** is the
# better-known ABIDE Preprocessed, which nilearn downloads. It has several atlases, but other subjects and another preprocessing, without global signal regression.

# %%
CONDITIONS = {
    "ABIDE-Xu": "autism",
    "ABIDE-PCP": "autism",
    "ADHD-200": "ADHD",
    "Neurocon": "Parkinson's disease",
    "Tao Wu": "Parkinson's disease",
}
by_cohort = defaults.groupby("cohort")
sizes = by_cohort["n_subjects"].agg(lambda n: " or ".join(map(str, sorted(set(n)))))
atlases = by_cohort["atlas"].agg(
    lambda names: ", ".join(sorted({a for a in names if "+" not in a}))
)
columns = {"Condition": pd.Series(CONDITIONS), "Subjects": sizes, "Atlases": atlases}
show(columns, "Our cohorts. All are real data.", CONDITIONS)

# %%
theirs = pd.read_csv(RESULTS / "reported/cohorts.csv", dtype=str)
show(theirs.set_index(["paper", "dataset"]), "The papers' Table 1.")

# %% [markdown]
# Our settings differ from the paper's in three ways, on every cohort.
#
# | | The paper | Here |
# |---|---|---|
# | What ± covers | Five seeds, which share one split in the released code | Five seeds, each with its own split, so our ± is larger |
# | Training | 200 epochs | The same recipe, `unified`, stopped after 20 epochs without progress. [The library's default](results_choices.ipynb) differs a little |
# | Hyperparameters | Activation, depth and dropout are searched | Each model's defaults, except in one table |
#
# ## EdgeQuad's Table 2, on the paper's own matrices
#
# The rows from GCN to EdgeQuad are the paper's models. BioBGT needs time series, which ABIDE-Xu lacks. "As released" is the network of the paper's code, which
# [differs from that of its text](../book/guide/differences.md). "Readout alone" is a control, a network with no encoder. Every row reads the same correlation matrices, except
# the last two: tangent logistic regression reads their {term}`tangent space` form, and `confounds` reads only age, sex, motion and site. Chance is 50.

# %%
xu = defaults.query("cohort == 'ABIDE-Xu' and atlas == 'aal116'")
theirs = reported("edgequad-2", dataset="abide", atlas="aal116")
columns = {
    "AUC, ours": cells(xu, "auc"),
    "AUC, reported": theirs["auc"],
    "Accuracy, ours": cells(xu, "accuracy"),
    "Accuracy, reported": theirs["accuracy"],
    "Fits that did not learn": xu.groupby("method")["not_learned"].agg(
        lambda why: str((why != "").sum())
    ),
}
show(columns, f"EdgeQuad's Table 2: ABIDE on AAL116. {described(xu)}", ORDER)

# %% [markdown]
# The folded cell has the sensitivity, which refers to autism, and the specificity.

# %% tags=["hide-cell"]
theirs = reported("edgequad-9", dataset="abide", atlas="aal116")
columns = {}
for metric in ("sensitivity", "specificity"):
    columns[f"{metric.capitalize()}, ours"] = cells(xu, metric)
    columns[f"{metric.capitalize()}, reported"] = theirs[metric]
show(columns, f"EdgeQuad's Table 9: ABIDE on AAL116. {described(xu)}", ORDER)

# %% [markdown]
# The figure sets each model against EdgeQuad, on the same splits and the same input.

# %%
same_input = learned(xu).query("connectivity == 'pearson' and method != 'EdgeQuad'")
behind = gaps(same_input, xu.query("method == 'EdgeQuad'")).sort_values("gap", ascending=False)
_, ax = plt.subplots(figsize=(7, 3.2))
draw_gaps(ax, behind, "Test AUC minus EdgeQuad's (points)")
plt.show()

shortfall = (
    reported_means("edgequad-2", dataset="abide", atlas="aal116")
    - xu.groupby("method")["auc"].mean()
)
if own_logs:
    assert list(shortfall.index[shortfall > 3]) == ["BQN"]
    assert (behind.loc[["GCN", "GPS"], "high"] < 0).all() and "BQN" not in behind.index
    assert (behind.loc[["ALTER", "readout alone", "logistic", "ridge"], "high"] > 0).all()
quote(bqn_shortfall=shortfall["BQN"], readout=behind.reindex(["readout alone"]).iloc[0])

# %% [markdown]
# ```{caption} results-against-edgequad
# :alt: A dot with a line for each model. The linear models and the readout alone lie near zero, and GCN and GPS well left of it.
# Real data (ABIDE-Xu, five random splits). Each model minus EdgeQuad, with a 95% interval. A dot left of zero favours EdgeQuad.
# ```
#
# EdgeQuad is clearly ahead of GCN and GPS. It is not detectably ahead of ALTER or the linear models, nor of its own readout with no encoder at all, which differs from it by {glue:text}`readout` points.
#
# One model falls more than three points short of the paper's figure: BQN, by {glue:text}`bqn_shortfall`. It is left out of the figure, because most of its fits are
# {ref}`marked as not having learned <guide-not-learned>`.
#
# ### With the paper's search
#
# The paper searches each model's settings, and the table above does not. So we give each network four candidates: one or three layers, with a dropout of 0.1 or 0.3. The readout has neither, so its candidates are four learning
# rates. The validation set of each split chooses among them. "Rank 0" is EdgeQuad without its quadratic branch.

# %%
rows = rank_0_apart(tests.query("cohort == 'ABIDE-Xu' and atlas == 'aal116' and recipe != 'own'"))
searched, unsearched = rows.query("n_candidates > 1"), rows.query("options in ['', 'rank=0']")
gains = gaps_within(searched, unsearched)
columns = {
    "AUC at the defaults": cells(unsearched, "auc"),
    "AUC with the search": cells(searched, "auc"),
    "Difference": gains.apply(with_interval, axis=1, result_type="reduce"),
    "AUC, reported": reported("edgequad-2", dataset="abide", atlas="aal116")["auc"],
}
bqn = searched.query("method == 'BQN'")
if own_logs:
    assert bqn["chosen"].str.contains("depth=1").all() and (bqn["not_learned"] == "").all()
    assert list(gains.index[gains["low"] > 0]) == ["BQN"] and (gains["high"] > 0).all()
    assert gains.loc["BQN", "gap"] > shortfall["BQN"]
quote(search_gain=gains.reindex(["BQN"]).iloc[0])
caption = "EdgeQuad's Table 2, with a search, and a 95% interval for what the search changes."
order = [name for name in [*PAPERS, "EdgeQuad at rank 0", *OURS] if name in gains.index]
show(columns, f"{caption} {described(searched)}", order)

# %% [markdown]
# The search makes a detectable difference to BQN alone. There, every split chose one layer, every such fit learned, and the gain of {glue:text}`search_gain` points closes the gap to the paper. [BQN's signal shrinks in each layer](convolution_and_quadratic.ipynb), and its default of three
# leaves too little to learn from.

# %% [markdown]
# ## EdgeQuad's Table 2, on other atlases
#
# For the other atlases we turn to ABIDE-PCP, so the reported columns are no longer on the same data. Our `harvard48` is the mean of the left and right cortical series of the
# 111-region Harvard-Oxford atlas. The paper does not use `cc200`.

# %%
pcp = defaults.query("cohort == 'ABIDE-PCP'")


def beside_the_paper(rows, atlases, metric, table, title):
    columns = {}
    for atlas in atlases:
        columns[f"{atlas}, ours"] = cells(rows[rows["atlas"] == atlas], metric)
        theirs = reported(f"edgequad-{table}", dataset="abide", atlas=atlas)
        if len(theirs):
            columns[f"{atlas}, reported"] = theirs[metric]
    caption = f"EdgeQuad's Table {table}: {title}. {described(rows)} Reported: the paper's ABIDE."
    return show(columns, caption, ORDER)


READY_MADE = ["aal116", "harvard48", "cc200"]
beside_the_paper(pcp, READY_MADE, "auc", 2, "test AUC")

# %%
beside_the_paper(pcp, READY_MADE, "accuracy", 2, "test accuracy")

# %% tags=["hide-cell"]
from IPython.display import display

display(beside_the_paper(pcp, READY_MADE, "sensitivity", 9, "sensitivity"))
beside_the_paper(pcp, READY_MADE, "specificity", 9, "specificity")

# %%
on_aal = pcp.query("atlas == 'aal116'").groupby("method")["auc"].mean()
drops = (xu.groupby("method")["auc"].mean() - on_aal).reindex(ORDER[:-1]).dropna()
biobgt = pcp.query("method == 'BioBGT' and parcels == 'given'")
if own_logs:
    assert (drops > 0).all() and drops["GCN"] > drops["logistic"]
    assert (biobgt["best_epoch"] <= 3).all()
quote(gcn_drop=drops.get("GCN", float("nan")), logistic_drop=drops.get("logistic", float("nan")))

# %% [markdown]
# On AAL116, every model that reads the brain scores lower here than on the paper's own matrices: logistic regression by {glue:text}`logistic_drop` points, and GCN by
# {glue:text}`gcn_drop`. GCN keeps the edges above a fixed threshold. Without global signal regression far more edges pass it, and [message passing](message_passing.ipynb)
# then smooths the differences away. BioBGT **did not learn** in any fit, and is near chance in the paper too;
# [its design explains why](../book/guide/differences.md#two-baselines-that-can-stay-at-chance).
#
# ## EdgeQuad's Table 3: average ranks
#
# The paper ranks its seven models on each of three ready-made atlases, and averages. We have two of those atlases.

# %%
rows = pcp.query("method in @PAPERS and atlas in ['aal116', 'harvard48']")
means = rows.pivot_table(index="method", columns="atlas", values="auc")
theirs = reported("edgequad-3", dataset="abide")
columns = {
    "Mean AUC, ours": means.mean(axis=1),
    "Mean AUC, reported": theirs["auc"],
    "Average rank, ours": means.rank(ascending=False).mean(axis=1),
    "Average rank, reported": theirs["rank"],
}
if own_logs:
    assert means.mean(axis=1).idxmax() == "EdgeQuad"
caption = "EdgeQuad's Table 3. Ours: real data (ABIDE-PCP), on AAL116 and harvard48."
show(columns, caption, PAPERS)

# %% [markdown]
# On ABIDE-PCP, EdgeQuad has the highest mean AUC of the seven, as in the paper.
#
# ## EdgeQuad's Table 2, on clustered atlases
#
# Ward's method and k-means [make parcels from the data](parcels.ipynb). The paper says that its k-means parcels are fitted for each subject. It does not say so of Ward's, and
# we infer it from the files of its data source. We do the same, and also fit one set of parcels on each training group. Our clusters merge CC200 regions, where the paper's merge voxels.

# %%
CLUSTERED = ["ward100", "kmeans100"]
per_subject, per_group = pcp.query("parcels == 'subject'"), pcp.query("parcels == 'group'")
beside_the_paper(per_subject, CLUSTERED, "auc", 2, "test AUC, with parcels for each subject")

# %% tags=["hide-cell"]
beside_the_paper(
    per_subject, CLUSTERED, "accuracy", 2, "test accuracy, with parcels for each subject"
)

# %%
columns = {atlas: cells(per_group[per_group["atlas"] == atlas], "auc") for atlas in CLUSTERED}
show(
    columns, f"Test AUC with one set of parcels for the whole group. {described(per_group)}", ORDER
)

# %%
logistic = pcp.query("method == 'logistic' and atlas == 'ward100'")
aligned = gap(logistic.query("parcels == 'group'"), logistic.query("parcels == 'subject'"))
if own_logs:
    imaging = per_subject.query("method != 'confounds'")
    assert imaging.groupby(["atlas", "method"])["auc"].mean().between(45, 55).all()
    assert aligned["low"] > 5
quote(aligned=aligned)

# %% [markdown]
# With parcels for each subject, every model is at chance, as in the paper. With the group's parcels the scores come back: on Ward's, logistic regression gains
# {glue:text}`aligned` points. So clustering is not at fault. The fault is that region 7 of one subject is not region 7 of the next.
#
# ## EdgeQuad's Tables 4 and 10: ADHD-200
#
# Our ADHD-200 is another selection of subjects than the paper's, with another preprocessing. BioBGT is left out, as it is in the paper.

# %%
adhd = defaults.query("cohort == 'ADHD-200' and atlas == 'custom190'")


def adhd_table(table, **titles):
    columns = {}
    for metric, title in titles.items():
        columns[f"{title}, ours"] = cells(adhd, metric)
        columns[f"{title}, reported"] = reported(f"edgequad-{table}")[metric]
    caption = f"EdgeQuad's Table {table}. {described(adhd)} Reported: the paper's ADHD-200."
    return show(columns, caption, ORDER)


adhd_table(4, auc="AUC", accuracy="Accuracy")

# %% tags=["hide-cell"]
adhd_table(10, sensitivity="Sensitivity", specificity="Specificity")

# %%
if own_logs:
    means = adhd.groupby("method")["auc"].mean()
    assert means.idxmax() == "confounds"
    assert (reported_means("edgequad-4") - means).dropna().min() > 10

# %% [markdown]
# Every model scores more than ten points below the paper's figure. Look at the last row, too. In this cohort the share of patients differs greatly between the sexes and between the
# sites, and those columns alone beat every model that reads the brain. A score below that row's is no evidence that a model has found the disorder.

# %%
ours = adhd.query("method == 'EdgeQuad'")
by_method = adhd.groupby("method")[["auc", "sensitivity"]].mean()
by_method = by_method.reindex(["EdgeQuad", "logistic", "tangent logistic", "SVM"])
if own_logs:
    assert abs(by_method.loc["EdgeQuad", "auc"] - by_method.loc["logistic", "auc"]) < 2
    assert (ours["best_epoch"] <= 3).sum() == 4
quote(
    adhd_edgequad=by_method.loc["EdgeQuad", "auc"],
    adhd_logistic=by_method.loc["logistic", "auc"],
    adhd_logistic_tangent=by_method.loc["tangent logistic", "auc"],
    adhd_sensitivity=by_method.loc["EdgeQuad", "sensitivity"],
    adhd_svm_sensitivity=by_method.loc["SVM", "sensitivity"],
)

# %% [markdown]
# Why does EdgeQuad reach an AUC of only {glue:text}`adhd_edgequad`, where tangent logistic regression has {glue:text}`adhd_logistic_tangent`? The two read different inputs. On the correlations that
# EdgeQuad reads, logistic regression has {glue:text}`adhd_logistic`, so the gap says more about the input than about the network.
#
# EdgeQuad's sensitivity of {glue:text}`adhd_sensitivity`% has two causes. Patients are the smaller class, so a model that is rightly unsure gives almost everybody a probability below 0.5. The calibrated SVM finds
# {glue:text}`adhd_svm_sensitivity`% of them. And four of EdgeQuad's five fits kept one of their first three epochs, when the probabilities had hardly spread. The paper's cohort has two classes of equal size. The authors'
# later release also drops duplicate scans from their cohorts, and a scan in both the training and the test part [raises any model's score](leakage.ipynb).
#
# ## Two small cohorts in the papers' preprocessing
#
# Neither paper uses these two Parkinson's cohorts. They come from the papers' data source, with all five of its atlases, and with its own Ward and k-means parcels.

# %%
ATLASES = ["aal116", "schaefer100", "harvard48", "ward100", "kmeans100"]


def by_atlas(cohort):
    rows = defaults[defaults["cohort"] == cohort]
    columns = {atlas: cells(rows[rows["atlas"] == atlas], "auc") for atlas in ATLASES}
    return show(columns, f"Test AUC. {described(rows)}", ORDER)


by_atlas("Neurocon")

# %%
by_atlas("Tao Wu")

# %%
small = defaults.query("cohort in ['Neurocon', 'Tao Wu'] and method == 'logistic'")
on_kmeans = gaps(small.query("atlas == 'kmeans100'"), None, by="cohort").reindex(
    ["Neurocon", "Tao Wu"]
)
if own_logs:
    on_taowu = (
        defaults.query("cohort == 'Tao Wu' and atlas == 'aal116'").groupby("method")["auc"].mean()
    )
    assert on_taowu["tangent logistic"] < on_taowu["logistic"] - 10
    assert on_kmeans.loc["Neurocon", "gap"] > 70 and (on_kmeans["low"] < 50).all()
neurocon, taowu = on_kmeans.loc["Neurocon"], on_kmeans.loc["Tao Wu"]
quote(neurocon=neurocon["gap"], neurocon_low=neurocon["low"], taowu=taowu["gap"])

# %% [markdown]
# Read these tables with care: a test set holds eight or nine people. One cell seems to contradict the collapse that we saw above. On Neurocon's k-means parcels, logistic regression scores {glue:text}`neurocon`. But its interval reaches down
# to {glue:text}`neurocon_low`, which includes chance, and on Tao Wu the same cell is {glue:text}`taowu`. It may be luck. Or these parcels may keep something that differs between the groups, such as the overall strength of the correlations, which needs no matching
# regions. Cohorts of this size cannot tell {cite:p}`varoquaux2018`.
#
# Note also that on Tao Wu's ready-made atlases the tangent form scores far *below* plain correlations. What is best on ABIDE need not be best on a small cohort of another disorder.
