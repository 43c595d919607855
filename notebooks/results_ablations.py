# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # EdgeQuad's ablations
#
# **We could not tell whether any part of EdgeQuad helps.** An *ablation* removes or changes one part of a
# model, and trains it again. On the paper's own data we have done that for the quadratic branch, and the
# change in the score is too small to settle. The paper's other ablations {cite:p}`edgequad` were rerun on
# other data, where the whole model is too weak for them to count.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %% tags=["hide-input"]
import pandas as pd
from IPython.display import display

from edgequad_book.logs import (
    RESULTS,
    described,
    gap,
    gaps,
    intervals,
    mean_sd,
    of,
    on_splits,
    quote,
    read_logs,
    reported,
    show,
    with_interval,
)

own_logs = results is None
logs = read_logs(results)
tests = logs.query("subjects == 'test' and protocol in ['given', 'random']")
xu, pcp = on_splits(logs, "ABIDE-Xu"), on_splits(logs, "ABIDE-PCP")
adhd = on_splits(logs, "ADHD-200", "custom190")

# %% [markdown]
# (quadratic-branch)=
# ## The quadratic branch
#
# Each row sets a network against the same network at rank 0, which has no
# [quadratic branch](quadratic.ipynb). The last column looks inside the trained networks. It is the most that
# any test subject's probability of autism moves when we switch the branch off.

# %% tags=["hide-input"]
shifts = pd.read_csv(RESULTS / "abide-maps/xu-branch.csv").groupby("model")["largest_shift"].max()
live_shift = pd.read_csv(RESULTS / "abide-maps/xu-live-branch.csv")["largest_shift"].max()
FORMS = {
    "EdgeQuad": ("EdgeQuad", "", shifts["edgequad"]),
    "As released": ("EdgeQuad as released", "", shifts["edgequad-released"]),
    "With a live branch": ("EdgeQuad", "alpha_start=1.0", live_shift),
}
table = {}
for form, (method, options, shift) in FORMS.items():
    whole, without = of(xu, method, options), of(xu, method, "rank=0")
    gain = gap(whole, without)
    table[form] = {
        "AUC": mean_sd(whole["auc"]),
        "AUC at rank 0": mean_sd(without["auc"]),
        "Difference": with_interval(gain),
        "Largest change in a probability": f"{shift:.2g}" if own_logs else "–",
    }
    if own_logs:
        assert gain["low"] < 0 < gain["high"]
assert shifts["edgequad"] < 0.001 and shifts["edgequad-released"] < 0.05 and live_shift > 0.1
caption = "With and without the quadratic branch, on AAL116, with a 95% interval."
show(pd.DataFrame(table).T, f"{caption} {described(of(xu, 'EdgeQuad'))}")

# %% [markdown]
# The branch is multiplied by a learned weight, $\alpha$, which starts at 0 and stays near it. So in the first
# two rows the trained branch hardly touches a prediction. That is no fair test of the idea, and the third row
# starts $\alpha$ at 1. The branch is then *live*: it does move the predictions. Its gain in AUC is still not
# detectable. The interval includes zero, and also the gain that the paper's Figure 2 implies.
#
# ## Table 12: the number of weights
#
# Three of the counts agree exactly. [The differences](../book/guide/differences.md) explain the others: for
# example, the paper's count for EdgeQuad includes layers that its code builds and does not run. The paper's
# timings are of its own code, which we have not timed; [ours](speed.ipynb) are of other implementations.

# %% tags=["hide-input"]
profile = pd.read_csv(RESULTS / "speed/profile.csv").query("regions == 116").set_index("model")
theirs = reported("edgequad-12")
weights = {name: f"{profile.loc[name.lower(), 'weights']:,}" for name in theirs.index}
columns = {
    "Weights, ours": pd.Series(weights),
    "Weights, reported": theirs["weights"].str.replace(" ", ","),
}
assert (columns["Weights, ours"] == columns["Weights, reported"]).sum() == 3
show(columns, "EdgeQuad's Table 12, at 116 regions.", theirs.index)

# %% [markdown]
# ## On other data
#
# A model's parts can be judged only where the whole model works. We ask that it be detectably better than
# `confounds`, which sees no brain data. That holds on the paper's own matrices, and not on the two cohorts of
# the remaining tables.

# %% tags=["hide-input"]
cohorts = {"ABIDE-Xu, AAL116": xu, "ABIDE-PCP, AAL116": pcp, "ADHD-200, CC200": adhd}
table = {}
for name, rows in cohorts.items():
    whole, blind = of(rows, "EdgeQuad"), of(rows, "confounds")
    lead = gap(whole, blind)
    table[name] = {
        "EdgeQuad": mean_sd(whole["auc"]),
        "confounds": mean_sd(blind["auc"]),
        "Difference": with_interval(lead),
    }
    if own_logs:
        assert (lead["low"] > 0) == (rows is xu)
caption = "Test AUC (real data): mean ± standard deviation over five splits, and a 95% interval."
show(pd.DataFrame(table).T, caption)

# %% [markdown]
# So the folded tables below give no verdict, and their reported columns are on the paper's data, not ours.
# Most of them are [planned on ABIDE-Xu](results_not_run.ipynb) too.
#
# ### Figure 2: the rank
#
# The paper's curve rises to a peak and then falls. On ABIDE-PCP, no rank differs detectably from the default
# of 4.

# %% tags=["hide-cell"]
rows = pcp[(pcp["method"] == "EdgeQuad") & pcp["options"].str.fullmatch(r"(rank=\d+)?")]
rows = rows.assign(rank=rows["options"].str.removeprefix("rank=").replace("", "4").astype(int))
ranks = gaps(rows.query("rank != 4"), rows.query("rank == 4"), by="rank")
if own_logs:
    assert ((ranks["low"] < 0) & (ranks["high"] > 0)).all()
ours = rows.groupby("rank")
columns = {
    "AUC, ours": ours["auc"].agg(mean_sd),
    "Minus rank 4": intervals(ranks),
    "Accuracy, ours": ours["accuracy"].agg(mean_sd),
}
display(show(columns, f"EdgeQuad's Figure 2, by rank, on AAL116. {described(rows)}"))
theirs = reported("edgequad-figure-2").set_axis(["AUC, reported", "Accuracy, reported"], axis=1)
show(theirs, "EdgeQuad's Figure 2, as the paper's text gives it, on the paper's ABIDE.")

# %% [markdown]
# ### Table 5: the order of the regions
#
# A convolution treats neighbouring rows of the matrix as related, although an atlas's numbering is arbitrary.
# The paper trains EdgeQuad again with the regions in four other orders, and finds that the AUC moves by less
# than one point. On ABIDE-PCP with AAL116, those orders together change it by {glue:text}`reordered` points.
# That allows the paper's finding, and also a real loss.

# %% tags=["hide-cell"]
rows = tests.query("cohort == 'ABIDE-PCP' and method == 'EdgeQuad' and recipe == 'unified'")
rows = rows[rows["options"].str.fullmatch("(ordering=.*)?")]
rows = rows.assign(order=rows["options"].str.removeprefix("ordering=").replace("", "identity"))
on_aal = rows.query("atlas == 'aal116'")
reordered = gap(on_aal.query("order != 'identity'"), on_aal.query("order == 'identity'"))
if own_logs:
    assert reordered["low"] < -1 and reordered["high"] > 0
quote(reordered=reordered)

for metric, title in {"auc": "test AUC", "accuracy": "test accuracy"}.items():
    columns = {}
    for atlas in "aal116", "harvard48":
        ours = rows[rows["atlas"] == atlas].groupby("order")
        columns[f"{atlas}, ours"] = ours[metric].agg(mean_sd)
        columns[f"{atlas}, reported"] = reported("edgequad-5", atlas=atlas)[metric]
    caption = f"EdgeQuad's Table 5: {title}. {described(on_aal)}"
    display(show(columns, caption, ["identity", "random", "reverse", "block-swap", "circular"]))

# %% [markdown]
# ### Table 6: the components
#
# Each row changes one part of the network, on ADHD-200. We read the paper's "RMSNorm" and "no normalisation"
# as replacing the layer normalisations, and the last row is our own addition. No change is detectable. The
# largest loss comes from mean pooling, as it does in the paper.

# %% tags=["hide-cell"]
COMPONENTS = {
    "": "full model",
    "edge_aspp=false": "no edge ASPP",
    "gate=false": "no content gate",
    "pooling=mean": "mean pooling",
    "norm=rms": "RMSNorm",
    "norm=none": "no normalisation",
    "degree_norm=false": "no degree normalisation",
}
rows = of(adhd, "EdgeQuad", *COMPONENTS)
rows = rows.assign(variant=rows["options"].map(COMPONENTS))
changes = gaps(rows.query("options != ''"), rows.query("options == ''"), by="variant")
if own_logs:
    assert ((changes["low"] < 0) & (changes["high"] > 0)).all()
    assert changes["gap"].idxmin() == "mean pooling"
ours, theirs = rows.groupby("variant"), reported("edgequad-6")
columns = {
    "AUC, ours": ours["auc"].agg(mean_sd),
    "AUC, reported": theirs["auc"],
    "Accuracy, ours": ours["accuracy"].agg(mean_sd),
    "Accuracy, reported": theirs["accuracy"],
}
show(columns, f"EdgeQuad's Table 6. {described(rows)}", COMPONENTS.values())

# %% [markdown]
# ### Table 11: each model's own settings
#
# One training recipe for all models might suit one of them best. Here each is trained by its `own` published
# recipe, with early stopping, on ABIDE-PCP. BQN also takes the depth and the dropout that the paper lists,
# while BrainNetCNN keeps its defaults. With the ReLU and the dropout that the paper lists for it, its AUC
# is only {glue:text}`relu`, and we have not run the listed depth of 8. EdgeQuad has the highest mean, as in the
# paper. Each model gains a little from its own recipe, and none detectably.

# %% tags=["hide-cell"]
rows = tests.query("cohort == 'ABIDE-PCP' and atlas == 'aal116' and recipe == 'own'")
with_relu = rows["options"].str.contains("relu")
quote(relu=rows.loc[with_relu, "auc"].mean())
rows = rows[~with_relu]
ours, theirs = rows.groupby("method"), reported("edgequad-11")
if own_logs:
    gains = pd.DataFrame({method: gap(fits, of(pcp, method)) for method, fits in ours}).T
    assert (gains["gap"] > 0).all() and (gains["low"] < 0).all()
    assert ours["auc"].mean().idxmax() == "EdgeQuad"

TITLES = (
    {"auc": "AUC", "accuracy": "Accuracy"},
    {"sensitivity": "Sensitivity", "specificity": "Specificity"},
)
for titles in TITLES:
    columns = {}
    for metric, title in titles.items():
        columns[f"{title}, ours"] = ours[metric].agg(mean_sd)
        columns[f"{title}, reported"] = theirs[metric]
    display(show(columns, f"EdgeQuad's Table 11. {described(rows)}", theirs.index))

# %% [markdown]
# ### Table 13: depth against rank
#
# The paper argues that a higher rank can stand in for more layers. Like the paper, we use ADHD-200 and one
# seed, so these cells have no interval. The recipe is not adapted to depth, and a low score may be the
# optimiser's doing. A fit that predicts one class has an accuracy that merely counts the larger class.

# %% tags=["hide-cell"]
rows = adhd[(adhd["seed"] == 42) & adhd["options"].str.fullmatch("(depth|rank)=[248]")]
rows = rows.assign(variant=rows["method"] + ", " + rows["options"].str.replace("=", " "))
ours, theirs = rows.groupby("variant"), reported("edgequad-13")
columns = {
    "AUC, ours": ours["auc"].mean(),
    "AUC, reported": theirs["auc"],
    "Accuracy, ours": ours["accuracy"].mean(),
    "Accuracy, reported": theirs["accuracy"],
    "Predicts one class": ours["sensitivity"].mean().map({0: "yes", 100: "yes"}).fillna("no"),
}
show(columns, f"EdgeQuad's Table 13. {described(rows)}", theirs.index)

# %% [markdown]
# [From the logs to a verdict](results_method.ipynb) explains the intervals, and
# {ref}`which version of the code <log-versions>` made the fits.
