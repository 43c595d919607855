"""The claims of the two papers, each as a gap in a score, and the rule that gives its verdict."""

from typing import Any

import numpy as np
import pandas as pd

from edgequad_book.logs import (
    AS_PUBLISHED,
    AT_EVERY_SITE,
    gap,
    learned,
    of,
    on_splits,
    reported,
    reported_means,
    signed,
    with_interval,
)

RELEASED = "BrainOOD as released"
_SEARCH = "tune.depth=1+3,tune.dropout=0.1+0.3"
REORDERINGS = [f"ordering={name}" for name in ("random", "reverse", "block-swap", "circular")]
Judged = dict[str, Any]


def judge(
    first: pd.DataFrame,
    second: pd.DataFrame,
    claimed: float,
    metric: str = "auc",
    sceptic: float = 0.0,
) -> Judged:
    """Measure ``first`` minus ``second``, and set it against the claimed gap and the sceptic's."""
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
        "Our data": "–" if verdict == "untested" else first["cohort"].iloc[0],
    }


def if_it_beats_confounds(rows: pd.DataFrame, whole: pd.DataFrame) -> pd.DataFrame:
    """Return the rows if the whole model detectably beats ``confounds`` in AUC, and else none.

    Taking apart a model that has not been shown to work says nothing about its parts.
    """
    return rows if gap(whole, of(rows, "confounds"))["low"] > 0 else rows.iloc[:0]


def edgequad_claims(logs: pd.DataFrame) -> pd.DataFrame:
    """Judge what the EdgeQuad paper says of its whole model."""
    tests = logs.query("subjects == 'test' and protocol in ['random', 'given']")
    own = tests.query("cohort == 'ABIDE-PCP' and recipe == 'own'")
    xu, pcp = on_splits(logs, "ABIDE-Xu"), on_splits(logs, "ABIDE-PCP")
    adhd = on_splits(logs, "ADHD-200", "custom190")
    ward = of(tests.query("cohort == 'ABIDE-PCP' and atlas == 'ward100'"), "EdgeQuad")
    table_2 = reported_means("edgequad-2", dataset="abide", atlas="aal116")
    on_ward = reported_means("edgequad-2", dataset="abide", atlas="ward100")
    table_4, table_11 = reported_means("edgequad-4"), reported_means("edgequad-11")
    atlas_gap = table_2["EdgeQuad"] - on_ward["EdgeQuad"]
    rivals = [name for name in table_2.index.drop("EdgeQuad") if len(learned(of(xu, name)))]

    claims = {
        "AAL116 beats Ward's parcels, fitted for each person": judge(
            of(pcp, "EdgeQuad"), ward.query("parcels == 'subject'"), atlas_gap
        ),
        "AAL116 beats Ward's parcels, shared by all": judge(
            of(pcp, "EdgeQuad"), ward.query("parcels == 'group'"), atlas_gap
        ),
        "On ABIDE it beats the average baseline": judge(
            of(xu, "EdgeQuad"),
            xu.query("method in @rivals and options == ''"),
            table_2["EdgeQuad"] - table_2[rivals].mean(),
        ),
    }
    for rival in "ALTER", "BQN":
        claims[f"On ABIDE it beats {rival}"] = judge(
            of(xu, "EdgeQuad", _SEARCH),
            of(xu, rival, _SEARCH),
            table_2["EdgeQuad"] - table_2[rival],
        )
    claims["It beats BQN with each model's own settings"] = judge(
        own.query("method == 'EdgeQuad'"),
        own.query("method == 'BQN'"),
        table_11["EdgeQuad"] - table_11["BQN"],
    )
    claims["On ADHD-200 it beats ALTER"] = judge(
        of(adhd, "EdgeQuad"), of(adhd, "ALTER"), table_4["EdgeQuad"] - table_4["ALTER"]
    )
    for dataset, rival in {"adni": "BQN", "ppmi": "BrainNetCNN"}.items():
        rows = tests.query("dataset == @dataset and atlas == 'aal116' and recipe == 'unified'")
        theirs = reported_means("edgequad-2", dataset=dataset, atlas="aal116")
        claims[f"On {dataset.upper()} it beats {rival}"] = judge(
            of(rows, "EdgeQuad"), of(rows, rival), theirs["EdgeQuad"] - theirs[rival]
        )
    return pd.DataFrame(claims).T


def edgequad_parts(logs: pd.DataFrame) -> pd.DataFrame:
    """Judge its ablations on ABIDE-Xu. The paper's gaps for the components are from ADHD-200."""
    xu = on_splits(logs, "ABIDE-Xu")
    xu = if_it_beats_confounds(xu, of(xu, "EdgeQuad"))
    table_5, table_6 = reported_means("edgequad-5", atlas="aal116"), reported_means("edgequad-6")
    # Figure 2 gives very low ranks a range of scores. Its upper end makes the smallest claim.
    figure_2 = reported("edgequad-figure-2")["auc"].str.split("–").str[-1].astype(float)
    without_branch, branch_gain = of(xu, "EdgeQuad", "rank=0"), figure_2.max() - figure_2.min()

    claims = {
        "The quadratic branch helps": judge(of(xu, "EdgeQuad"), without_branch, branch_gain),
        "It helps when it is live from the first step": judge(
            of(xu, "EdgeQuad", "alpha_start=1.0"), without_branch, branch_gain
        ),
        "Reordering the regions costs less than 1 point": judge(
            of(xu, "EdgeQuad", *REORDERINGS),
            of(xu, "EdgeQuad"),
            table_5.drop("identity").mean() - table_5["identity"],
            sceptic=-1,
        ),
    }
    for claim, option, row in (
        ("The edge ASPP helps", "edge_aspp=false", "no edge ASPP"),
        ("The content gate helps", "gate=false", "no content gate"),
        ("Cluster pooling helps", "pooling=mean", "mean pooling"),
        ("Normalisation helps", "norm=none", "no normalisation"),
    ):
        claimed = table_6["full model"] - table_6[row]
        claims[claim] = judge(of(xu, "EdgeQuad"), of(xu, "EdgeQuad", option), claimed)
    return pd.DataFrame(claims).T


def brainood_claims(logs: pd.DataFrame) -> pd.DataFrame:
    """Judge what the BrainOOD paper says of its whole model, as its authors' code trains it."""
    xu = logs.query("cohort == 'ABIDE-Xu' and atlas == 'aal116'")
    every_site = xu.query("protocol == 'leave-site-out' and subjects == 'test'")
    seen, unseen = (reported_means("brainood-2", part, dataset="abide") for part in ("id", "ood"))
    overall = reported_means("brainood-3", "accuracy", dataset="abide")

    def on_folds(subjects: str, method: str) -> pd.DataFrame:
        rows = xu[(xu["protocol"] == "site-holdout") & (xu["subjects"] == subjects)]
        return of(rows, method, *AS_PUBLISHED)

    def beats(subjects: str, rival: str, claimed: float) -> Judged:
        return judge(on_folds(subjects, RELEASED), on_folds(subjects, rival), claimed, "accuracy")

    over_gin = unseen["BrainOOD"] - unseen["ERM"]
    claims = {
        "It beats GIN at an unseen site, over all 15 sites": judge(
            of(every_site, RELEASED, AT_EVERY_SITE),
            of(every_site, "GIN", AT_EVERY_SITE),
            over_gin,
            "accuracy",
        ),
        "It beats GIN at an unseen site, in ten folds": beats("ood", "GIN", over_gin),
        "The same, for BrainOOD as written": judge(
            on_folds("ood", "BrainOOD"), on_folds("ood", "GIN"), over_gin, "accuracy"
        ),
        "It beats BrainNetCNN at an unseen site": beats(
            "ood", "BrainNetCNN", unseen["BrainOOD"] - unseen["BrainNetCNN"]
        ),
    }
    # Our GIN has the settings of the paper's ERM row. Its row GIN would make a larger claim.
    for rival, row in ("GIN", "ERM"), ("BrainNetCNN", "BrainNetCNN"):
        claimed = overall["BrainOOD"] - overall[row]
        claims[f"On all test subjects it beats {rival}"] = beats("mixed", rival, claimed)
    claims["A GCN is less accurate at an unseen site"] = judge(
        on_folds("id", "GCN"), on_folds("ood", "GCN"), seen["GCN"] - unseen["GCN"], "accuracy"
    )
    adni = logs.query("dataset == 'adni' and subjects == 'ood' and recipe == 'own'")
    theirs = reported_means("brainood-2", "ood", dataset="adni")
    claims["At ADNI's unseen sites it beats GSAT"] = judge(
        adni.query("method == 'BrainOOD'"),
        of(adni, "GSAT", *AS_PUBLISHED),
        theirs["BrainOOD"] - theirs["GSAT"],
        "accuracy",
    )
    return pd.DataFrame(claims).T
