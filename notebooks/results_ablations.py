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
# **Of EdgeQuad's parts, only the cluster pooling detectably helps.** An *ablation* removes or changes one part
# of a model, and trains it again. We repeat the paper's ablations {cite:p}`edgequad` on its own ABIDE
# matrices. A part that shows no effect here may still be worth a point or two, which five splits cannot
# detect.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %% tags=["hide-input"]
import pandas as pd
from IPython.display import display

from edgequad_book.claims import REORDERINGS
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

# %% [markdown]
# ## Figure 2: the rank
#
# In the paper the AUC rises from {glue:text}`low_ranks` at very low ranks to a peak of {glue:text}`peak`, and
# then falls. Our means lie between {glue:text}`worst_rank` and {glue:text}`best_rank`, with no such shape,
# and no rank differs detectably from the default of 4. That is to be expected of a branch that hardly
# touches a prediction.


# %% tags=["hide-input"]
def variants(rows, names):
    """Keep EdgeQuad's fits that have one of these options, and give each its name."""
    rows = of(rows, "EdgeQuad", *names)
    return rows.assign(variant=rows["options"].map(names))


def changes(rows):
    """Return each variant's AUC minus that of the unchanged network."""
    return gaps(rows.query("options != ''"), rows.query("options == ''"), by="variant")


def ablation(rows, names, title, theirs=None):
    """Show each variant's scores, and the paper's AUC if it gives one."""
    rows = variants(rows, names)
    ours = rows.groupby("variant")
    columns = {
        "AUC, ours": ours["auc"].agg(mean_sd),
        "Change, ours": intervals(changes(rows)),
        "Accuracy, ours": ours["accuracy"].agg(mean_sd),
    }
    if theirs is not None:
        columns |= {"AUC, reported": theirs["auc"], "Accuracy, reported": theirs["accuracy"]}
    caption = f"{title} The change is in AUC, with a 95% interval. {described(rows)}"
    return show(columns, caption, names.values())


def none_detectable(rows, names):
    found = changes(variants(rows, names))
    return len(found) > 0 and ((found["low"] < 0) & (found["high"] > 0)).all()


RANKS = {"" if rank == 4 else f"rank={rank}": f"rank {rank}" for rank in (0, 1, 2, 4, 8, 16, 32)}
means = variants(xu, RANKS).groupby("variant")["auc"].mean()
theirs = reported("edgequad-figure-2")["auc"]
if own_logs:
    assert len(means) == len(RANKS) and none_detectable(xu, RANKS)
quote(low_ranks=theirs["very low ranks"], peak=theirs["the best rank"])
quote(worst_rank=means.min(), best_rank=means.max())
ablation(xu, RANKS, "EdgeQuad's Figure 2, on AAL116.")

# %% [markdown]
# ## Table 5: the order of the regions
#
# A convolution treats neighbouring rows of the matrix as related, although an atlas's numbering is arbitrary.
# The paper trains EdgeQuad again with the regions in four other orders, and finds that the AUC moves by less
# than one point. Here those four orders together change it by {glue:text}`reordered` points. That allows the
# paper's finding, and also a small loss.

# %% tags=["hide-input"]
reordered = gap(of(xu, "EdgeQuad", *REORDERINGS), of(xu, "EdgeQuad"))
ORDERS = {"": "identity"} | {option: option.removeprefix("ordering=") for option in REORDERINGS}
if own_logs:
    assert none_detectable(xu, ORDERS)
quote(reordered=reordered)
ablation(xu, ORDERS, "EdgeQuad's Table 5, on AAL116.", reported("edgequad-5", atlas="aal116"))

# %% [markdown]
# (edgequad-components)=
# ## Table 6: the components
#
# Each row changes one part of the network. We read the paper's "RMSNorm" and "no normalisation" as replacing
# the layer normalisations, and the last row is our own addition. **The paper's table is on ADHD-200, and ours
# on ABIDE-Xu**, because EdgeQuad is too weak on our ADHD-200. So compare the changes, and not the levels.
#
# Mean pooling changes the AUC by {glue:text}`mean_pooling` points. It is the largest loss, as in the paper.
# It also takes away most of the network's weights, and the knowledge of which region is which. No other
# change is detectable.

# %% tags=["hide-input"]
COMPONENTS = {
    "": "full model",
    "edge_aspp=false": "no edge ASPP",
    "gate=false": "no content gate",
    "pooling=mean": "mean pooling",
    "norm=rms": "RMSNorm",
    "norm=none": "no normalisation",
    "degree_norm=false": "no degree normalisation",
}
found = changes(variants(xu, COMPONENTS))
if own_logs:
    assert len(found) == 6 and (found["low"] < 0).all()
    assert list(found.index[found["high"] < 0]) == [found["gap"].idxmin()] == ["mean pooling"]
quote(mean_pooling=found.reindex(["mean pooling"]).iloc[0])
title = "EdgeQuad's Table 6. Ours are on AAL116, and the reported figures on ADHD-200."
ablation(xu, COMPONENTS, title, reported("edgequad-6"))

# %% [markdown]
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
#
# ### The same ablations
#
# On these cohorts no rank, order or component changes the AUC detectably. On ADHD-200 the largest loss comes
# from mean pooling, as it does in the paper.

# %% tags=["hide-cell"]
harvard = on_splits(logs, "ABIDE-PCP", "harvard48")
if own_logs:
    assert none_detectable(pcp, RANKS) and none_detectable(adhd, COMPONENTS)
    assert none_detectable(pcp, ORDERS) and none_detectable(harvard, ORDERS)
    assert changes(variants(adhd, COMPONENTS))["gap"].idxmin() == "mean pooling"
display(ablation(pcp, RANKS, "The rank, on AAL116."))
for atlas, rows in {"aal116": pcp, "harvard48": harvard}.items():
    display(ablation(rows, ORDERS, f"The order, on {atlas}.", reported("edgequad-5", atlas=atlas)))
ablation(adhd, COMPONENTS, "The components, on CC200.", reported("edgequad-6"))

# %% [markdown]
# ### Table 11: each model's own settings
#
# One training recipe for all models might suit one of them best. Here each is trained by its `own` published
# recipe, with early stopping, on ABIDE-PCP. BQN also takes the depth and the dropout that the paper lists,
# while BrainNetCNN keeps its defaults. With the ReLU and the dropout that the paper lists for it, its AUC
# is only {glue:text}`relu`. At the listed depth of 8, it learned in none of its five fits. EdgeQuad has
# the highest mean, as in the paper. Each model gains a little from its own recipe, and none detectably.

# %% tags=["hide-cell"]
rows = tests.query("cohort == 'ABIDE-PCP' and atlas == 'aal116' and recipe == 'own'")
quote(relu=of(rows, "BrainNetCNN", "activation=relu,dropout=0.1,patience=20")["auc"].mean())
deep = rows[rows["options"].str.contains("depth=8")]
rows = rows[~rows["options"].str.contains("relu")]
ours, theirs = rows.groupby("method"), reported("edgequad-11")
if own_logs:
    gains = pd.DataFrame({method: gap(fits, of(pcp, method)) for method, fits in ours}).T
    assert (gains["gap"] > 0).all() and (gains["low"] < 0).all()
    assert ours["auc"].mean().idxmax() == "EdgeQuad"
    assert len(deep) == 5 and (deep["not_learned"] != "").all()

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
