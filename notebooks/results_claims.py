# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The papers' claims
#
# This page gives a verdict on each claim of the two papers, by {ref}`one rule <verdict-rule>`. A claim is **reproduced** if our interval rules out what a sceptic would say, which is usually a gap of zero. It is
# **not reproduced** if our interval rules out the gap that the paper reports. If it rules out neither, the claim is **inconclusive**, and if we lack the data, or our fits did not learn, it is **untested**.
#
# Two things are owed to the authors. "Not reproduced" means *on our data, at our settings*: only some rows use the papers' own matrices, and only two rows compare models whose hyperparameters were searched. And "inconclusive" is no mark against a paper. It says that a
# cohort of this size cannot settle a gap of that size. The column "findable" shows the smallest gap that our test would usually detect. The function `judge` is the rule, and the folded cells say which fits it compares for each claim.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from edgequad_book.logs import (
    AS_PUBLISHED,
    RESULTS,
    gap,
    learned,
    quote,
    read_logs,
    reported,
    reported_means,
    show,
    signed,
    with_interval,
)
from edgequad_lib.reports.aggregates import calibration_error

own_logs = results is None
logs = read_logs(results)


# %%
def judge(first, second, claimed, metric="auc", sceptic=0.0):
    """Measure `first` minus `second`, and set it against the claimed gap and the sceptic's."""
    ours = gap(learned(first), learned(second), metric)
    if np.isnan(ours["low"]):
        verdict = "untested"
    elif ours["low"] > sceptic:
        verdict = "reproduced"
    elif ours["high"] < claimed:
        verdict = "not reproduced"
    else:
        verdict = "inconclusive"
    return {
        "Verdict": verdict,
        "Reported": signed(claimed),
        "Ours": with_interval(ours),
        "Findable": ours["findable"],
        "Our data": "–" if first.empty else first["cohort"].iloc[0],
    }


def of(rows, *methods, options=("",)):
    return rows[rows["method"].isin(methods) & rows["options"].isin(options)]


# %% [markdown]
# ## EdgeQuad
#
# Each claim is a gap in test AUC. The reported gap comes from the paper's own tables. ABIDE-Xu is the paper's own data on the AAL116 atlas, and we use it wherever we can. ABIDE-PCP and our ADHD-200 have other subjects and another
# preprocessing.

# %% tags=["hide-input"]
tests = logs.query("subjects == 'test' and protocol in ['random', 'given']")
unified = tests.query("recipe == 'unified'")
xu = unified.query("cohort == 'ABIDE-Xu' and atlas == 'aal116'")
pcp = unified.query("cohort == 'ABIDE-PCP' and atlas == 'aal116'")
ward = unified.query("cohort == 'ABIDE-PCP' and atlas == 'ward100' and parcels == 'subject'")
adhd = unified.query("cohort == 'ADHD-200' and atlas == 'custom190'")
own = tests.query("cohort == 'ABIDE-PCP' and recipe == 'own'")

table_2 = reported_means("edgequad-2", dataset="abide", atlas="aal116")
on_ward = reported_means("edgequad-2", dataset="abide", atlas="ward100")
table_4, table_6 = reported_means("edgequad-4"), reported_means("edgequad-6")
table_5, table_11 = reported_means("edgequad-5", atlas="aal116"), reported_means("edgequad-11")
# Figure 2 gives very low ranks a range of scores. Its upper end makes the smallest claim.
figure_2 = reported("edgequad-figure-2")["auc"].str.split("–").str[-1].astype(float)

RIVALS = [name for name in table_2.index.drop("EdgeQuad") if len(learned(of(xu, name)))]
ORDERS = [f"ordering={name}" for name in ("random", "reverse", "block-swap", "circular")]
SEARCH = ["tune.depth=1+3,tune.dropout=0.1+0.3"]
claims = {
    "The atlas matters: AAL116 beats Ward's parcels": judge(
        of(pcp, "EdgeQuad"), of(ward, "EdgeQuad"), table_2["EdgeQuad"] - on_ward["EdgeQuad"]
    ),
    "On ABIDE it beats the average baseline": judge(
        of(xu, "EdgeQuad"), of(xu, *RIVALS), table_2["EdgeQuad"] - table_2[RIVALS].mean()
    ),
    "On ABIDE it beats the runner-up, ALTER": judge(
        of(xu, "EdgeQuad", options=SEARCH),
        of(xu, "ALTER", options=SEARCH),
        table_2["EdgeQuad"] - table_2["ALTER"],
    ),
    "On ABIDE it beats the other quadratic model, BQN": judge(
        of(xu, "EdgeQuad", options=SEARCH),
        of(xu, "BQN", options=SEARCH),
        table_2["EdgeQuad"] - table_2["BQN"],
    ),
    "It still beats BQN with each model's own settings": judge(
        own.query("method == 'EdgeQuad'"),
        own.query("method == 'BQN'"),
        table_11["EdgeQuad"] - table_11["BQN"],
    ),
    "On ADHD-200 it beats the runner-up, ALTER": judge(
        of(adhd, "EdgeQuad"), of(adhd, "ALTER"), table_4["EdgeQuad"] - table_4["ALTER"]
    ),
    "The quadratic branch helps: rank 4 beats rank 0": judge(
        of(xu, "EdgeQuad"), of(xu, "EdgeQuad", options=["rank=0"]), figure_2.max() - figure_2.min()
    ),
    "Reordering the regions costs less than 1 point": judge(
        of(pcp, "EdgeQuad", options=ORDERS),
        of(pcp, "EdgeQuad"),
        table_5.drop("identity").mean() - table_5["identity"],
        sceptic=-1,
    ),
}
PARTS = {
    "The edge ASPP helps": ("edge_aspp=false", "no edge ASPP"),
    "The content gate helps": ("gate=false", "no content gate"),
    "Cluster pooling helps": ("pooling=mean", "mean pooling"),
    "Normalisation helps": ("norm=none", "no normalisation"),
}
for claim, (option, row) in PARTS.items():
    without = of(adhd, "EdgeQuad", options=[option])
    claims[claim] = judge(of(adhd, "EdgeQuad"), without, table_6["full model"] - table_6[row])
for dataset, rival in {"adni": "BQN", "ppmi": "BrainNetCNN"}.items():
    rows = unified[(unified["dataset"] == dataset) & (unified["atlas"] == "aal116")]
    theirs = reported_means("edgequad-2", dataset=dataset, atlas="aal116")
    claim = f"On {dataset.upper()} it beats the runner-up, {rival}"
    claims[claim] = judge(of(rows, "EdgeQuad"), of(rows, rival), theirs["EdgeQuad"] - theirs[rival])

edgequad = pd.DataFrame(claims).T
show(edgequad, "EdgeQuad's claims. Gaps are in AUC points, on real data, with 95% intervals.")

# %%
if own_logs:
    verdicts = edgequad["Verdict"]
    assert (verdicts.filter(regex="atlas matters|average baseline") == "reproduced").all()
    assert (verdicts.filter(regex="quadratic|ABIDE it beats the runner-up") == "inconclusive").all()
    assert set(edgequad.query("Verdict == 'not reproduced'")["Our data"]) == {"ADHD-200"}

# %% [markdown]
# The claim of the paper's title is reproduced, at almost exactly the reported size. We would put its cause differently: the clustered parcels fail because [they are fitted for each subject](results_atlases.ipynb), and so do not line up.
# On the paper's own data EdgeQuad does beat the average of the baselines that learn at their defaults. Its reported leads over ALTER and BQN are too small to settle. So is the gain from the quadratic branch, which [a look inside the network](results_questions.ipynb) makes doubtful. The rows
# that are not reproduced all rest on ADHD-200, where our data is furthest from the paper's. The paper's Table 2 comes from a search, so on ABIDE-Xu the rows for ALTER and BQN give both models [the same search](results_atlases.ipynb).
#
# ### Claims that are no gap in a score
#
# The paper also calls its model light, efficient, well calibrated and stable across seeds. The first two compare it with ALTER, the slowest of its baselines. A count or a timing has no error from the choice of
# subjects, so the rule applies to the plain figure.

# %% tags=["hide-input"]
profile = pd.read_csv(RESULTS / "speed/profile-cuda.csv").set_index("model")
table_12 = reported("edgequad-12")
their_weights = table_12["weights"].str.replace(" ", "").astype(float)
their_speed = reported_means("edgequad-12", "graphs_per_second")


def judge_ratio(ours, claimed):
    verdict = "reproduced" if ours > 1 else "not reproduced"
    return {"Verdict": verdict, "Reported": f"{claimed:.1f} times", "Ours": f"{ours:.1f} times"}


ratios = {
    "ALTER has more weights": judge_ratio(
        profile.loc["alter", "weights"] / profile.loc["edgequad", "weights"],
        their_weights["ALTER"] / their_weights["EdgeQuad"],
    ),
    "It trains faster than ALTER on an H100 GPU": judge_ratio(
        profile.loc["edgequad", "graphs_per_second"] / profile.loc["alter", "graphs_per_second"],
        their_speed["EdgeQuad"] / their_speed["ALTER"],
    ),
    "It is well calibrated": {"Verdict": "untested"},
    "It varies less across seeds": {"Verdict": "untested"},
}
ratios = pd.DataFrame(ratios).T
assert list(ratios["Verdict"][:2]) == ["reproduced", "not reproduced"]

bins = pd.read_csv(RESULTS / "abide-xu-models/calibration.csv", keep_default_na=False)
quote(calibration=100 * calibration_error(bins.query("model == 'edgequad' and options == ''")))
show(ratios, "EdgeQuad's other claims. The timings are those of a training step at 116 regions.")

# %% [markdown]
# The timing compares *our* implementations of both models, which are written for CPUs first, so it says little about the authors' code; see [speed and scale](speed.ipynb). For calibration the paper gives no figure to test. On ABIDE-Xu,
# EdgeQuad's predicted probabilities are off the observed rates by {glue:text}`calibration` points on average. The paper's spread is over seeds on one fixed split, and each of our seeds draws its own split, so our spreads cannot test
# that claim. The four Propositions are mathematics and no measurement: [their chapter](propositions.ipynb) proves them, three after a correction.
#
# ## BrainOOD
#
# Each claim is a gap in accuracy. We have no ABIDE data on the paper's atlas, so **no row repeats the paper's experiment exactly**. A row uses ABIDE-Xu, the paper's own subjects on AAL116, if both of its
# models have been fitted there. The others use ABIDE-PCP on `harvard48`. The folds are made in the paper's way.

# %% tags=["hide-input"]
folds = logs.query("protocol == 'site-holdout' and recipe == 'own'")
xu = folds.query("cohort == 'ABIDE-Xu' and atlas == 'aal116'")
pcp = folds.query("cohort == 'ABIDE-PCP' and atlas == 'harvard48'")
table_2 = {s: reported_means("brainood-2", s, dataset="abide") for s in ("id", "ood")}
table_3 = reported_means("brainood-3", "accuracy", dataset="abide")
table_4 = reported_means("brainood-4", "ood")


def scored(rows, subjects, method, options=AS_PUBLISHED):
    return of(rows[rows["subjects"] == subjects], method, options=options)


def beats(subjects, rival, claimed):
    rows = xu if {"BrainOOD", rival} <= set(xu["method"]) else pcp
    ours, other = scored(rows, subjects, "BrainOOD"), scored(rows, subjects, rival)
    return judge(ours, other, claimed, "accuracy")


unseen = table_2["ood"]
claims = {
    "A GCN is less accurate on unseen sites than on seen ones": judge(
        scored(xu, "id", "GCN"),
        scored(xu, "ood", "GCN"),
        table_2["id"]["GCN"] - unseen["GCN"],
        "accuracy",
    ),
    "On unseen sites it beats the runner-up, BrainNetCNN": beats(
        "ood", "BrainNetCNN", unseen["BrainOOD"] - unseen["BrainNetCNN"]
    ),
    "On unseen sites it beats its own backbone, GIN": beats(
        "ood", "GIN", unseen["BrainOOD"] - unseen["ERM"]
    ),
    "On all test subjects it beats GIN": beats(
        "mixed", "GIN", table_3["BrainOOD"] - table_3["GIN"]
    ),
    "On all test subjects it beats BrainNetCNN": beats(
        "mixed", "BrainNetCNN", table_3["BrainOOD"] - table_3["BrainNetCNN"]
    ),
}
PARTS = {
    "The feature selector helps": ("features=raw", "raw features"),
    "The sampled graph helps": ("graph=raw", "raw graph"),
    "The entropy loss helps": ("entropy_weight=0.0", "no entropy loss"),
    "The reconstruction loss helps": ("reconstruction_weight=0.0", "no reconstruction loss"),
    "The alignment loss helps": ("alignment_weight=0.0", "no alignment loss"),
}
for claim, (option, row) in PARTS.items():
    without = scored(pcp, "ood", "BrainOOD", [option])
    claims[claim] = judge(
        scored(pcp, "ood", "BrainOOD"), without, table_4["full model"] - table_4[row], "accuracy"
    )
adni, theirs = folds.query("dataset == 'adni'"), reported_means("brainood-2", "ood", dataset="adni")
claims["On ADNI's unseen sites it beats the runner-up, GSAT"] = judge(
    adni.query("subjects == 'ood' and method == 'BrainOOD'"),
    scored(adni, "ood", "GSAT"),
    theirs["BrainOOD"] - theirs["GSAT"],
    "accuracy",
)

brainood = pd.DataFrame(claims).T
show(
    brainood, "BrainOOD's claims. Gaps are in points of accuracy, on real data, with 95% intervals."
)

# %%
if own_logs:
    assert brainood["Verdict"].value_counts().idxmax() == "inconclusive"
    assert "reproduced" not in set(brainood["Verdict"])
    assert list(brainood.query("Verdict == 'not reproduced'").index) == ["The alignment loss helps"]

# %% [markdown]
# Most of these are inconclusive, because ten small sites can settle only very large gaps. Most of our estimates do point the way that the paper says. One points the other way by enough to rule out the reported gap: the gain from the alignment loss,
# on ABIDE-PCP.
#
# The paper also reads its maps of edge scores as showing which connections matter. It gives no figure to test, so that claim is **untested**. [Our maps](edge_scores.ipynb) are as stable as the paper's, and closely follow a count that needs no training.
