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
# A model that is used in a new hospital meets a scanner that it has never seen. {cite:t}`brainood` report that BrainOOD is the most accurate model there. This page
# reruns their Tables 2 to 4, and then holds out every site in turn.
#
# We have most of the paper's own subjects, in its own preprocessing, and call them ABIDE-Xu. But we have them on the AAL116 atlas, where the paper uses Schaefer100, and we
# rebuild the folds by the paper's rule. So the reported columns and ours are **close relatives, and not the same experiment**. Each model uses its `own` recipe and one seed, as in the paper, and nothing is tuned.
# [From the logs to a verdict](results_method.ipynb) explains the tools that the cells use.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %%
import matplotlib.pyplot as plt
import pandas as pd

from edgequad_book.logs import (
    as_published,
    described,
    draw_gaps,
    gaps,
    mean_sd,
    quote,
    read_logs,
    reported,
    reported_means,
    show,
)
from edgequad_book.pooled import confusion_counts, of_patients, over_both_classes
from edgequad_lib.analysis.style import use_style

use_style()
own_logs = results is None
logs = read_logs(results)
folds = logs.query("protocol == 'site-holdout'")
published = as_published(folds).replace({"method": {"GIN": "ERM"}})
xu = published.query("cohort == 'ABIDE-Xu' and atlas == 'aal116'")
pcp = published.query("cohort == 'ABIDE-PCP' and atlas == 'harvard48'")

# %% [markdown]
# ## The folds
#
# Each fold tests on one small site that training never saw, and on some subjects of the large sites that it did see. It validates on another such pair, and keeps one
# {term}`checkpoint` for each. That gives four scores, which the column `subjects` of the logs tells apart.
#
# | `subjects` | Who is tested | The checkpoint is chosen on |
# |---|---|---|
# | `id` | People from the seen sites | The seen sites |
# | `ood` | The unseen site | Another unseen site |
# | `mixed` | Both | Each as in the two rows above. The paper calls this "overall" |
# | `test` | Both | Another unseen site. This is the one model that `edgequad predict` uses |
#
# ## BrainOOD's Table 2: accuracy on seen and unseen sites
#
# ERM is a GIN that is trained in the ordinary way. The five rows after it train the same GIN with [another objective](objectives.ipynb). The rows below BrainOOD are not
# in the paper's table. As in the paper's code, each network keeps the checkpoint with the best validation accuracy (`select=accuracy`).

# %%
table_2 = reported("brainood-2", dataset="abide")
MODELS = [*table_2.index, "EdgeQuad", "SVM", "logistic", "ridge", "tangent logistic", "confounds"]


def accuracy(rows, subjects):
    return rows[rows["subjects"] == subjects].groupby("method")["accuracy"].agg(mean_sd)


columns = {
    "Seen, ours": accuracy(xu, "id"),
    "Seen, reported": table_2["id"],
    "Unseen, ours": accuracy(xu, "ood"),
    "Unseen, reported": table_2["ood"],
}
source = f"{described(xu)} Ours are on AAL116, and the reported figures on Schaefer100."
show(columns, f"BrainOOD's Table 2: accuracy in percent. {source}", MODELS)

# %% [markdown]
# A hard site is hard for every model, so we subtract site by site. The figure sets each model against BrainOOD on the unseen sites.


# %%
def against_brainood(rows):
    unseen = rows.query("subjects == 'ood'")
    brainood, others = unseen.query("method == 'BrainOOD'"), unseen.query("method != 'BrainOOD'")
    return gaps(others, brainood, metric="accuracy").reindex(MODELS).dropna()


behind = against_brainood(xu)
_, ax = plt.subplots(figsize=(7, 4.2))
draw_gaps(ax, behind, "Accuracy on the unseen site, minus BrainOOD's (points)")
plt.show()

ours = xu.query("subjects == 'ood' and method == 'BrainOOD'")
shortfall = (
    reported_means("brainood-2", "ood", dataset="abide")["BrainOOD"] - ours["accuracy"].mean()
)
if own_logs:
    assert abs(behind.loc["BrainNetCNN", "gap"]) < 0.5
    ahead = list(behind.query("gap > 0").index.drop("BrainNetCNN", errors="ignore"))
    assert ahead == ["GSAT", "EdgeQuad", "logistic", "ridge", "tangent logistic"]
    assert ((behind["low"] < 0) & (behind["high"] > 0)).all()
    assert shortfall > 3 and (ours["not_learned"] == "").all()
    assert (xu.query("method == 'VREx'")["not_learned"] != "").all()
quote(behind_erm=behind.reindex(["ERM"]).iloc[0], findable=behind["findable"].median())
quote(brainood_shortfall=shortfall)

# %% [markdown]
# ```{caption} results-unseen
# :alt: A dot for each model, on a long horizontal line that crosses zero. BrainNetCNN lies on zero. GSAT, EdgeQuad and three linear models lie right of it, and the others left.
# Real data (ABIDE-Xu, ten held-out sites). Each model minus BrainOOD, with a 95% interval. A dot left of zero favours BrainOOD.
# ```
#
# The paper has BrainOOD first on the unseen sites. Here it is level with BrainNetCNN, a little behind GSAT, on which it builds, and ahead of the other baselines of that table. ERM, which is the same network without BrainOOD's additions,
# differs from it by {glue:text}`behind_erm` points. But **every interval includes zero**. A held-out site has a few dozen subjects, and the typical gap that this test could find is
# {glue:text}`findable` points. EdgeQuad too has a higher mean than BrainOOD, although it does nothing about sites. So have ridge regression and logistic regression on either input, which take seconds to fit.
#
# Our BrainOOD is {glue:text}`brainood_shortfall` points less accurate on the unseen sites than the paper's, and we do not know why. All ten of its fits learned. The cause may be the atlas, the luck
# of ten small sites, or [the places where we follow the paper and its code does otherwise](../book/guide/differences.md).
#
# VREx did not learn: its training loss stayed at chance in all ten folds. The paper's figures for it are near chance too. With so few subjects of each site in a batch,
# [its penalty rewards guessing](objectives.ipynb). At [the library's default penalty](results_choices.ipynb) it learns.
#
# ## BrainOOD's Table 3: all test subjects
#
# The paper lists GIN and ERM apart, and here they are one model. Its code computes "ROC-AUC" from the predicted classes, which gives the balanced accuracy. So that is
# what stands beside it, and our AUC from probabilities has a column of its own. Apart from GIN's, a dash in our columns marks a model that we have not run on these data.

# %%
table_3 = reported("brainood-3", dataset="abide")
order = [*table_3.index, "EdgeQuad", "ridge", "tangent logistic", "confounds"]


def on_all_subjects(rows):
    ours = rows.query("subjects == 'test'").groupby("method")
    return {
        "Accuracy, ours": accuracy(rows, "mixed"),
        "Accuracy, reported": table_3["accuracy"],
        "Balanced accuracy, ours": ours["balanced_accuracy"].agg(mean_sd),
        "“ROC-AUC”, reported": table_3["auc"],
        "AUC, ours": ours["auc"].agg(mean_sd),
    }


if own_logs:
    assert xu.query("subjects == 'test' and method == 'BrainNetCNN'")["sensitivity"].min() == 0
show(on_all_subjects(xu), f"BrainOOD's Table 3. {source}", order)

# %% [markdown]
# Our accuracy is the `mixed` score, as in the paper. Our other columns are the `test` score.
# Its checkpoint is chosen on one small site, which is a noisy guide. In one fold, the BrainNetCNN that was kept calls nobody autistic, and its balanced accuracy suffers for that.
#
# The folded cell has the precision, recall and F1 of the `mixed` score, with the subjects of all ten folds scored together. From ERM down to BrainOOD, the paper's code averages each of them
# over the two classes, and so do we in those rows. In the other rows, ours refer to autism.

# %% tags=["hide-cell"]
counts, columns = confusion_counts(xu), {}
is_averaged = counts.index.isin(table_3.loc["ERM":"BrainOOD"].index)
ours = pd.concat([over_both_classes(counts[is_averaged]), of_patients(counts[~is_averaged])])
for metric, title in {"precision": "Precision", "sensitivity": "Recall", "f1": "F1"}.items():
    columns[f"{title}, ours"] = ours[metric]
    columns[f"{title}, reported"] = table_3[metric]
caption = (
    "Ours are on AAL116 (real data, all folds together), and the reported figures on Schaefer100."
)
show(columns, f"BrainOOD's Table 3, continued. {caption}", order)

# %% [markdown]
# ## The same tables on ABIDE Preprocessed
#
# ABIDE-PCP is another preprocessing of mostly the same scans. On its small atlas, `harvard48`, training is cheap enough that every model of the paper has been run. These
# fits keep the checkpoint with the lowest validation loss, which is our default.

# %%
on_aal = published.query("cohort == 'ABIDE-PCP' and atlas == 'aal116'")
columns = {}
for atlas, rows in {"harvard48": pcp, "aal116": on_aal}.items():
    columns[f"Seen, {atlas}"] = accuracy(rows, "id")
    columns[f"Unseen, {atlas}"] = accuracy(rows, "ood")
show(columns, f"Accuracy in percent, as in Table 2. {described(pcp)}", MODELS)

# %%
behind = against_brainood(pcp)
if own_logs:
    assert (behind.loc[table_2.index.drop("BrainOOD"), "gap"] < 0).all()
    assert (behind.loc[["EdgeQuad", "logistic", "tangent logistic"], "gap"] > 0).all()
    assert ((behind["low"] < 0) & (behind["high"] > 0)).all()
gin = pcp.query("subjects == 'ood' and method == 'ERM'")
quote(stopped_early=str((gin["best_epoch"] <= 3).sum()))

# %% [markdown]
# On `harvard48`, BrainOOD has the highest mean on the unseen sites among the models of its own table, as its paper reports. EdgeQuad and the linear models, which are not in
# that table, have higher means still. None of these differences is detectable. The graph networks also train poorly here: the ERM network kept one of its first three epochs in
# {glue:text}`stopped_early` of the ten folds. The folded cell has the scores on all test subjects.

# %% tags=["hide-cell"]
source = f"{described(pcp)} Ours are on harvard48, and the reported figures on Schaefer100."
show(on_all_subjects(pcp), f"All test subjects, as in Table 3, on ABIDE-PCP. {source}", order)

# %% [markdown]
# ## BrainOOD's Table 4: the parts
#
# Each row switches off one part of [BrainOOD](brainood.ipynb): the selected features or the sampled graph in the final prediction, or one of the three auxiliary losses.
# Which reported row is which is our reading of the paper's table. These fits are on ABIDE-PCP with `harvard48`.

# %%
PARTS = {
    "features=raw": "raw features",
    "graph=raw": "raw graph",
    "entropy_weight=0.0": "no entropy loss",
    "reconstruction_weight=0.0": "no reconstruction loss",
    "alignment_weight=0.0": "no alignment loss",
    "": "full model",
}
rows = folds.query("cohort == 'ABIDE-PCP' and atlas == 'harvard48' and recipe == 'own'")
rows = rows.query("method == 'BrainOOD' and options in @PARTS")
rows = rows.assign(method=rows["options"].map(PARTS))
theirs = reported("brainood-4")
columns = {}
for subjects, title in {"id": "Seen", "ood": "Unseen", "mixed": "Both"}.items():
    columns[f"{title}, ours"] = accuracy(rows, subjects)
    columns[f"{title}, reported"] = theirs["accuracy" if subjects == "mixed" else subjects]
show(columns, f"BrainOOD's Table 4: accuracy in percent. {source}", PARTS.values())

# %%
unseen = rows.query("subjects == 'ood'")
changes = gaps(unseen.query("options != ''"), unseen.query("options == ''"), metric="accuracy")
if own_logs:
    assert ((changes["low"] < 0) & (changes["high"] > 0)).all()
quote(alignment=changes.reindex(["no alignment loss"]).iloc[0])

# %% [markdown]
# No part makes a detectable difference on the unseen sites. The paper's largest loss comes from leaving out the alignment loss. Here that changes the accuracy by
# {glue:text}`alignment` points.
#
# ## Every site in turn
#
# The folds above never hold out a large site. The protocol `leave-site-out` holds out each of ABIDE's institutions once. Neither paper runs it. Its networks use the
# `unified` recipe.

# %%
each = logs.query("protocol == 'leave-site-out' and subjects == 'test' and options == ''")
each = each.query("cohort == 'ABIDE-PCP'")
table = each.pivot_table(index="method", columns="atlas", values="auc", aggfunc=mean_sd)
table = table.reindex(columns=["harvard48", "aal116", "cc200", "aal116+ho111+cc200"])
order = ["BQN", "EdgeQuad", "logistic", "tangent logistic", "confounds"]
show(table, f"AUC on the held-out site, by atlas. {described(each)}", order)

# %%
best = each.query("method == 'tangent logistic' and atlas == 'aal116+ho111+cc200'")
best = best.sort_values("auc")
_, ax = plt.subplots(figsize=(7, 3.8))
ax.scatter(best["auc"], best["held_out"], s=best["n"].astype(float))
ax.axvline(50, color="0.3", linestyle=":")
ax.set(xlabel="AUC on the held-out site (percent)", xlim=(40, 102))
plt.show()

if own_logs:
    assert best["auc"].max() - best["auc"].min() > 25
quote(worst_site=best["auc"].min(), best_site=best["auc"].max())

# %% [markdown]
# ```{caption} results-each-site
# :alt: Seventeen dots, one for each site, spread from near chance to about 85.
# Real data (ABIDE-PCP). Tangent logistic regression on three atlases, with each site held out in turn. A dot's area is the site's number of subjects.
# ```
#
# One and the same model scores {glue:text}`worst_site` at one site and {glue:text}`best_site` at another. Part of that range is luck, since some sites are tiny. It is
# far larger than any difference between models on this page. If you plan to use a model at a new site, measure it there.
