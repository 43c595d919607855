# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # BrainOOD's tables
#
# **On another atlas than the paper's, we do not find BrainOOD's gain at unseen sites.** A model that is used
# in a new hospital meets a scanner that it has never seen, and {cite:t}`brainood` report that BrainOOD is the
# most accurate model there. We held out each of 15 sites in turn. BrainOOD, trained as its authors' code does
# it, differs from its own backbone by {glue:text}`over_gin` points of accuracy, where the paper reports
# {glue:text}`claimed`. A smaller gain remains possible.
#
# All of this is on {ref}`ABIDE-Xu <two-abides>`: the paper's own subjects and preprocessing, but on the
# AAL116 atlas, where the paper uses Schaefer100. So the reported columns and ours are **close relatives, and
# not the same experiment**. The code is ours too: we rebuilt the release's model, and have not run the
# release itself.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

from edgequad_book.claims import RELEASED
from edgequad_book.logs import (
    AT_EVERY_SITE,
    RECOMMENDED,
    RESULTS,
    as_published,
    described,
    failures,
    gap,
    gaps,
    intervals,
    mean_sd,
    of,
    quote,
    read_logs,
    reported,
    reported_means,
    show,
    signed,
)
from edgequad_book.pooled import confusion_counts, of_patients, over_both_classes
from edgequad_lib.analysis.style import use_style
from edgequad_lib.experiments.results import has_option

use_style()
own_logs = results is None
logs = read_logs(results)
folds = logs.query("protocol == 'site-holdout'")
published = as_published(folds).replace({"method": {"GIN": "ERM"}})
xu = published.query("cohort == 'ABIDE-Xu' and atlas == 'aal116'")
table_2 = reported("brainood-2", dataset="abide")
table_3 = reported("brainood-3", dataset="abide")
EXTRAS = ["EdgeQuad", "logistic", "ridge", "tangent logistic", "confounds"]


def accuracy(rows, subjects):
    return rows[rows["subjects"] == subjects].groupby("method")["accuracy"].agg(mean_sd)


def for_both_forms(column):
    """The paper's figure for BrainOOD stands beside both of our forms of it."""
    return pd.concat([column, column[["BrainOOD"]].rename({"BrainOOD": RELEASED})])


# %% [markdown]
# (brainood-table-2)=
# ## Table 2: seen and unseen sites
#
# Each of ten folds tests on one small site that training never saw, and on some people from the large sites
# that it did see. We rebuild the folds by the paper's rule. ERM is a GIN that is trained in the ordinary way,
# and the five rows after it train the same GIN with [another objective](objectives.ipynb). "BrainOOD" follows
# the paper's text, and "as released" [its authors' code](../book/guide/differences.md#brainood). The rows
# below those are not in the paper's table.

# %% tags=["hide-input"]
MODELS = [*table_2.index, RELEASED, *EXTRAS]
unseen = xu.query("subjects == 'ood'")
columns = {
    "Seen, ours": accuracy(xu, "id"),
    "Seen, reported": for_both_forms(table_2["id"]),
    "Unseen, ours": accuracy(xu, "ood"),
    "Unseen, reported": for_both_forms(table_2["ood"]),
    "Did not learn": pd.Series({name: failures(fits) for name, fits in unseen.groupby("method")}),
}
behind = gaps(
    unseen.query("method != @RELEASED"), unseen.query("method == @RELEASED"), metric="accuracy"
)
theirs = reported_means("brainood-2", "ood", dataset="abide")
means = unseen.groupby("method")["accuracy"].mean().reindex(MODELS)
marked = unseen.query("not_learned != ''").groupby("method").size()
gentle = folds.query("cohort == 'ABIDE-Xu' and subjects == 'ood' and method == 'VREx'")
gentle = gentle[has_option(gentle, "penalty=1.0")]
if own_logs:
    assert list(behind.index[behind["low"] > 0]) == ["ridge"] and (behind["high"] > 0).all()
    assert marked["VREx"] == 10 and marked.drop("VREx").max() == 2
quote(released=means[RELEASED], as_written=means["BrainOOD"], reported=theirs["BrainOOD"])
quote(gentle_marked=failures(gentle), gentle=gentle["accuracy"].mean())
quote(findable=behind["findable"].median(), claimed=signed(theirs["BrainOOD"] - theirs["ERM"]))
source = f"{described(xu)} Ours are on AAL116, and the reported figures on Schaefer100."
show(columns, f"BrainOOD's Table 2: accuracy in percent. {source}", MODELS)

# %% [markdown]
# On the unseen sites BrainOOD as released has {glue:text}`released`, and as written {glue:text}`as_written`,
# against the paper's {glue:text}`reported`. **No other model of the paper's table differs detectably from
# BrainOOD as released** there. Only ridge regression does, narrowly, and it is ahead. A held-out site has a
# few dozen people, and the typical gap that these ten folds could find is {glue:text}`findable` points.
#
# Each network has its own published optimiser and batch size, one seed and no tuning. As in the paper's code,
# it keeps the checkpoint with the best validation accuracy. Two things are not as in the paper. Both forms of
# BrainOOD run their 50 epochs in full, but every other network stops after 20 epochs without progress. And
# BrainOOD as released trains in [bfloat16](speed.ipynb), to save time.
#
# The last column counts the fits that are {ref}`marked as not having learned <guide-not-learned>`, which stay
# in the means. Several models have one or two. VREx has all ten, and is near chance in the paper too. With so
# few subjects of each site in a batch, [its penalty rewards guessing](objectives.ipynb). At
# {ref}`the library's default penalty <default-recipe>` of 1 it is marked in {glue:text}`gentle_marked` fits,
# and has an accuracy of {glue:text}`gentle` on the unseen sites.
#
# (every-site)=
# ## Every site in turn
#
# Those folds never hold out a large site. So we also held out each of the 15 sites once, which tests every
# person. The paper does not run this. The test was fixed beforehand: BrainOOD as released minus GIN, by the
# mean accuracy over sites. Both train for at most 50 epochs, in bfloat16, and stop after 20 without progress.

# %% tags=["hide-input"]
each = logs.query("cohort == 'ABIDE-Xu' and protocol == 'leave-site-out' and subjects == 'test'")
in_float32 = (each["method"] == "GIN") & (each["options"] != AT_EVERY_SITE)
each = each.assign(method=each["method"].mask(in_float32, "GIN in float32"))
gin, others = each.query("method == 'GIN'"), each.query("method != 'GIN'")
leads = {metric: gaps(others, gin, metric=metric) for metric in ("accuracy", "auc")}
columns = {
    "Accuracy": each.groupby("method")["accuracy"].agg(mean_sd),
    "Accuracy minus GIN's": intervals(leads["accuracy"]),
    "AUC": each.groupby("method")["auc"].agg(mean_sd),
    "AUC minus GIN's": intervals(leads["auc"]),
}
over_gin = leads["accuracy"].reindex([RELEASED]).iloc[0]
released = of(each, RELEASED, AT_EVERY_SITE)
ridge, edgequad = (gap(of(each, name), released) for name in (RECOMMENDED, "EdgeQuad"))
if own_logs:
    assert over_gin["low"] < 0 < over_gin["high"] < theirs["BrainOOD"] - theirs["ERM"]
    assert ridge["low"] > 0 and edgequad["low"] > 0 and abs(ridge["gap"] - edgequad["gap"]) < 1
    assert released["auc"].mean() < of(each, "confounds")["auc"].mean()
    assert abs(leads["accuracy"].loc["GIN in float32", "gap"]) < 1
quote(gin_marked=failures(gin), released_marked=failures(released))
quote(over_gin=over_gin, ridge=ridge, edgequad=edgequad)
order = ["GIN", "GIN in float32", RELEASED, *EXTRAS[:-1], RECOMMENDED, "confounds"]
caption = (
    "Scores at the held-out site, with 95% intervals. One site has no patients, and so no AUC."
)
show(columns, f"{caption} {described(each)}", order)

# %% [markdown]
# The interval for BrainOOD includes zero, and stops short of the paper's gain. Its mean AUC is no higher than
# that of `confounds`, which sees no brain data. Two models that do nothing about sites have a higher AUC than
# BrainOOD: tangent ridge by {glue:text}`ridge` points, and EdgeQuad, under its paper's recipe, by
# {glue:text}`edgequad`. Those two comparisons were not planned.
#
# Could the fault be ours? BrainOOD is marked as not having learned in {glue:text}`released_marked` fits, and
# GIN in {glue:text}`gin_marked`, which if anything favours BrainOOD. Training GIN in float32 changes its mean
# by less than a point, but we have not made that check for BrainOOD. Nor have we tuned it: its loss weights
# are those that its authors chose for their atlas.

# %% tags=["hide-input"]
by_site = each.pivot_table(index="held_out", columns="method", values="accuracy")
by_site = by_site.reindex(columns=["GIN", RELEASED, RECOMMENDED])
sizes = each.groupby("held_out")["n"].max().sort_values()
figure, ax = plt.subplots(figsize=(7, 4.2))
for method, marker in zip(by_site, "soD", strict=True):
    names = [f"{site} ({n:.0f})" for site, n in sizes.items()]
    ax.scatter(by_site[method].reindex(sizes.index), names, marker=marker, label=method, alpha=0.8)
ax.axvline(50, color="0.3", linestyle=":")
ax.grid(axis="y", color="0.9")
ax.set(xlabel="Accuracy at the held-out site (percent)", axisbelow=True)
figure.legend(loc="outside lower center", ncols=3)
plt.show()

ranges = by_site.max() - by_site.min()
if own_logs:
    assert ranges.min() > by_site.mean().max() - by_site.mean().min()
quote(worst_site=by_site[RECOMMENDED].min(), best_site=by_site[RECOMMENDED].max())

# %% [markdown]
# ```{caption} results-each-site
# :alt: Fifteen rows, one for each site, with a mark for each of three models. The marks scatter widely, and no model is ahead at every site.
# Real data (ABIDE-Xu). Each site is held out in turn. Its number of people is in brackets.
# ```
#
# One and the same model, tangent ridge, has an accuracy of {glue:text}`worst_site` at one site and
# {glue:text}`best_site` at another. Part of that is luck, since some sites are tiny, and SBL has no autistic
# people at all. The range is larger than any difference between these models' means. If you plan to use a
# model at a new site, measure it there.
#
# ## Table 3: all test subjects
#
# This table returns to the ten folds, and scores the people of seen and unseen sites together. The paper
# lists GIN and ERM apart, and here they are one model. Its code computes "ROC-AUC" from the predicted
# classes, which gives the balanced accuracy. So that is what stands beside it, and our AUC from probabilities
# has a column of its own.

# %% tags=["hide-input"]
ORDER_3 = [*table_3.index, RELEASED, *(name for name in EXTRAS if name not in table_3.index)]


def on_all_subjects(rows):
    ours = rows.query("subjects == 'test'").groupby("method")
    return {
        "Accuracy, ours": accuracy(rows, "mixed"),
        "Accuracy, reported": for_both_forms(table_3["accuracy"]),
        "Balanced accuracy, ours": ours["balanced_accuracy"].agg(mean_sd),
        "“ROC-AUC”, reported": for_both_forms(table_3["auc"]),
        "AUC, ours": ours["auc"].agg(mean_sd),
    }


if own_logs:
    assert set(table_3.index) - set(xu["method"]) == {"GIN"}
show(on_all_subjects(xu), f"BrainOOD's Table 3. {source}", ORDER_3)

# %% [markdown]
# A fold keeps two {term}`checkpoints <checkpoint>`, one chosen on seen sites and one on another unseen site.
# Our accuracy uses each for its own kind of people, as the paper does. Our other columns use the second for
# everybody, since that is the one model that `edgequad predict` applies. One small site is a noisy guide to a
# checkpoint.
#
# The folded cell has the precision, recall and F1, with the people of all ten folds scored together. From ERM
# down to BrainOOD, the paper's code averages each of them over the two classes, and so do we in those rows.
# In the other rows, ours refer to autism.

# %% tags=["hide-cell"]
counts, columns = confusion_counts(xu), {}
is_averaged = counts.index.isin([*table_3.loc["ERM":"BrainOOD"].index, RELEASED])
ours = pd.concat([over_both_classes(counts[is_averaged]), of_patients(counts[~is_averaged])])
for metric, title in {"precision": "Precision", "sensitivity": "Recall", "f1": "F1"}.items():
    columns[f"{title}, ours"] = ours[metric]
    columns[f"{title}, reported"] = for_both_forms(table_3[metric])
caption = "Ours are on AAL116 (real data), and the reported figures on Schaefer100."
show(columns, f"BrainOOD's Table 3, continued. {caption}", ORDER_3)

# %% [markdown]
# (maps-against-count)=
# ## The maps of edge scores
#
# The paper reads BrainOOD's mean edge scores as showing which connections matter.
# [Such a map](edge_scores.ipynb) can be compared with a count that needs no training and no diagnosis: how
# many people have each connection in their graph. An edge outside a person's graph scores zero, so some
# likeness is built in. As released, the map is all but that count.

# %% tags=["hide-input"]
table = {}
for method, name in {"BrainOOD": "xu-brainood", RELEASED: "xu-brainood-released"}.items():
    likeness = pd.read_csv(RESULTS / f"abide-maps/{name}.csv")["correlation"]
    assert len(likeness) == 10 and likeness.median() > 0.8
    assert method != RELEASED or likeness.min() > 0.99
    table[method] = likeness.agg(["min", "median", "max"]).map("{:.2f}".format)
table = pd.DataFrame(table).T.set_axis(["Lowest fold", "Median", "Highest fold"], axis=1)
show(table, "The correlation of a fold's map with the untrained count (real data, ABIDE-Xu).")

# %% tags=["remove-cell"]
chances = pd.read_csv(RESULTS / "abide-maps/xu-edge-chances.csv")
assert len(chances) == 10 and chances["low"].min() > 0.4 and chances["high"].max() < 0.6
quote(least_chance=f"{chances['low'].min():.2f}", most_chance=f"{chances['high'].max():.2f}")

# %% [markdown]
# The reason is that the released form gives nearly every edge the same chance of being kept. In each fold,
# at least nine in ten of those chances lie between {glue:text}`least_chance` and {glue:text}`most_chance`.
# So its subgraphs are close to random halves of the graph. The release's alignment loss may be the cause:
# it is zero when every edge's logit is zero, which is a chance of one half. We have not tested that by
# training without it.
#
# ## On other data
#
# On ABIDE-PCP's small atlas, `harvard48`, training is cheap enough that we have run every model of the paper,
# and its Table 4. These fits follow the paper's text, and keep the checkpoint with the lowest validation
# loss. BrainOOD has the highest mean on the unseen sites among the models of the paper's Table 2, as the
# paper reports. EdgeQuad and logistic regression have higher means still. None of these differences is
# detectable.

# %% tags=["hide-cell"]
pcp = published.query("cohort == 'ABIDE-PCP' and atlas == 'harvard48'")
unseen = pcp.query("subjects == 'ood'")
brainood = unseen.query("method == 'BrainOOD'")
behind = gaps(
    unseen.query("method in @MODELS and method != 'BrainOOD'"), brainood, metric="accuracy"
)
if own_logs:
    assert (behind.loc[table_2.index.drop("BrainOOD"), "gap"] < 0).all()
    assert (behind.loc[["EdgeQuad", "logistic", "tangent logistic"], "gap"] > 0).all()
    assert ((behind["low"] < 0) & (behind["high"] > 0)).all()
source = f"{described(pcp)} Ours are on harvard48, and the reported figures on Schaefer100."
columns = {"Seen": accuracy(pcp, "id"), "Unseen": accuracy(pcp, "ood")}
display(show(columns, f"Accuracy in percent, on harvard48. {described(pcp)}", MODELS))
show(on_all_subjects(pcp), f"All test subjects, as in Table 3, on ABIDE-PCP. {source}", ORDER_3)

# %% [markdown]
# ### Table 4: the parts
#
# Each row switches off one part of [BrainOOD](brainood.ipynb). Which reported row is which is our reading of
# the paper's table. On these data the whole model has an AUC of {glue:text}`whole`, and `confounds` has
# {glue:text}`blind`, so {ref}`the table gives no verdict <verdict-rule>` on the parts.

# %% tags=["hide-cell"]
PARTS = {
    "features=raw": "raw features",
    "graph=raw": "raw graph",
    "entropy_weight=0.0": "no entropy loss",
    "reconstruction_weight=0.0": "no reconstruction loss",
    "alignment_weight=0.0": "no alignment loss",
    "": "full model",
}
rows = folds.query("cohort == 'ABIDE-PCP' and atlas == 'harvard48'")
whole, blind = (of(rows.query("subjects == 'test'"), name) for name in ("BrainOOD", "confounds"))
if own_logs:
    assert gap(whole, blind)["low"] < 0
quote(whole=whole["auc"].mean(), blind=blind["auc"].mean())

rows = of(rows, "BrainOOD", *PARTS)
rows = rows.assign(method=rows["options"].map(PARTS))
theirs, columns = reported("brainood-4"), {}
for subjects, title in {"id": "Seen", "ood": "Unseen", "mixed": "Both"}.items():
    columns[f"{title}, ours"] = accuracy(rows, subjects)
    columns[f"{title}, reported"] = theirs["accuracy" if subjects == "mixed" else subjects]
show(columns, f"BrainOOD's Table 4: accuracy in percent. {source}", PARTS.values())

# %% [markdown]
# [From the logs to a verdict](results_method.ipynb) explains the intervals, and
# {ref}`which version of the code <log-versions>` made the fits.
