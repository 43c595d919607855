"""Write the findings and the scorecard of the README and the front page, from the logs.

Each sentence follows the asserts that hold it. If new logs break one, reword the sentence.
"""

import re
import textwrap
from pathlib import Path

import pandas as pd

from edgequad_book.claims import (
    RELEASED,
    brainood_claims,
    edgequad_claims,
    edgequad_parts,
    if_it_beats_confounds,
)
from edgequad_book.logs import (
    AT_EVERY_SITE,
    RECOMMENDED,
    RESULTS,
    as_published,
    gap,
    linear_candidates,
    of,
    on_splits,
    over_cohorts,
    read_logs,
    reported,
    reported_means,
    with_interval,
    with_range,
)

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", ROOT / "book/intro.md"
_BLOCK = re.compile(r"(<!-- results/scorecard.py: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def auc(rows: pd.DataFrame, method: str) -> float:
    """Return a method's mean AUC at its defaults."""
    assert len(of(rows, method)), f"The logs have no fits of {method} there."
    return of(rows, method)["auc"].mean()


def is_level(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Tell whether two mean AUCs are within a point, and not detectably different."""
    found = gap(first, second)
    return found["low"] < 0 < found["high"] and abs(found["gap"]) < 1


def data(logs: pd.DataFrame) -> list[str]:
    """Say what the score means, and who is in the two copies of ABIDE."""
    cohort = pd.read_csv(RESULTS / "abide-xu-models/cohorts.csv").groupby("label")["n"].sum()
    theirs = pd.read_csv(RESULTS / "reported/cohorts.csv").query("dataset == 'abide'").iloc[0]
    n_autistic = int(theirs["classes"].split("/")[1])
    n_xu, n_pcp = cohort.sum(), on_splits(logs, "ABIDE-PCP")["n_subjects"].max()
    assert set(logs.query("cohort == 'ABIDE-Xu'")["atlas"]) == {"aal116"}
    assert logs.query("dataset == 'abide-shared'")["n_subjects"].max() > 0.8 * n_xu
    assert not logs["simulated"].any()
    return [
        "The score is the AUC: how often a model ranks a random patient above a random control. "
        "The results give it in percent, so guessing scores 50. The chapters write that as 0.5.",
        "The data are real. Most are from ABIDE, a study of autism, of which we have two copies "
        "with mostly the same people. **ABIDE-Xu** is the papers' own preparation, which we have "
        f"on one atlas of brain regions, AAL116. Our copy has {n_xu} of their "
        f"{theirs['subjects']:,} people, and {n_autistic - cohort['autism']} of the "
        f"{theirs['subjects'] - n_xu} missing are autistic. **ABIDE-PCP**, with {n_pcp:.0f} "
        "people, is the public download that the chapters use. It has more atlases, and another "
        "preprocessing.",
    ]


def advice(logs: pd.DataFrame) -> list[str]:
    """Say what to run, how good it is, and where it loses."""
    xu, ranking = on_splits(logs, "ABIDE-Xu"), over_cohorts(linear_candidates(logs))
    best = of(xu, RECOMMENDED)
    assert ranking.index[0] == RECOMMENDED == "tangent ridge" and len(ranking) == 6
    assert ranking["Average"].iloc[0] - ranking["Average"].iloc[1] < 1
    assert all(not gap(rows, best)["low"] > 0 for _, rows in xu.groupby(["method", "options"]))
    beaten_on = ranking.idxmax().loc[lambda winners: winners != RECOMMENDED].index
    assert list(beaten_on) == ["ABIDE-PCP", "Neurocon", "Tao Wu"]
    folds = logs.query("subjects == 'test' and atlas == 'aal116' and protocol == 'kfold'")
    adhd, pcp = folds.query("cohort == 'ADHD-200'"), folds.query("cohort == 'ABIDE-PCP'")
    assert auc(adhd, "confounds") > auc(adhd, RECOMMENDED)
    return [
        "- **Start with ridge regression on the tangent form**, a standard rescaling of the "
        f"correlations between regions. On ABIDE-Xu it scores {with_range(gap(best, None))}, and "
        f"classifies {best['accuracy'].mean():.0f}% of people correctly. The brackets hold a 95% "
        "interval. No network that we tried there does detectably better. On ABIDE-PCP, in ten "
        f"folds, it scores {auc(pcp, RECOMMENDED):.1f}.",
        "- It is narrowly the best of six linear models over all our cohorts. Others are ahead of "
        "it on ABIDE-PCP, and on two small cohorts of Parkinson's disease.",
        "- **A good score need not come from the brain.** Age, sex, head motion and hospital alone "
        f"score {auc(xu, 'confounds'):.1f} on ABIDE-Xu. In the cohort ADHD-200, age, sex and "
        f"hospital score {auc(adhd, 'confounds'):.1f}, above ridge's {auc(adhd, RECOMMENDED):.1f}.",
    ]


def edgequad(logs: pd.DataFrame) -> list[str]:
    """Say how much of the EdgeQuad paper stands."""
    xu, pcp = on_splits(logs, "ABIDE-Xu"), on_splits(logs, "ABIDE-PCP")
    ward, harvard = (on_splits(logs, "ABIDE-PCP", atlas) for atlas in ("ward100", "harvard48"))
    adhd = on_splits(logs, "ADHD-200", "custom190")
    verdicts = pd.concat([edgequad_claims(logs), edgequad_parts(logs)])["Verdict"]
    theirs = reported_means("edgequad-2", dataset="abide", atlas="aal116")["EdgeQuad"]
    their_harvard = reported_means("edgequad-2", dataset="abide", atlas="harvard48")["EdgeQuad"]
    their_adhd = reported_means("edgequad-4")

    n_reported = len(reported("edgequad-2").loc["EdgeQuad"]) + 1  # and that of Table 4
    assert gap(of(xu, "EdgeQuad"), None)["low"] < theirs < auc(xu, "EdgeQuad")
    assert verdicts["On ABIDE it beats the average baseline"] == "reproduced"
    assert verdicts["AAL116 beats Ward's parcels, fitted for each person"] == "reproduced"
    assert verdicts["Cluster pooling helps"] == "reproduced"
    reproduced = (
        f"- **Reproduced.** It scores {auc(xu, 'EdgeQuad'):.1f} on ABIDE-Xu, against the paper's "
        f"{theirs:.1f}. That is the only one of its {n_reported} main AUCs that we can test on its "
        "own data. There it beats the average of its baselines, and its cluster pooling helps. On "
        "ABIDE-PCP, regions that are clustered for each person do far worse than a ready-made "
        "atlas."
    )

    assert auc(harvard, "EdgeQuad") < their_harvard - 5
    assert ((their_adhd - adhd.query("options == ''").groupby("method")["auc"].mean()).min()) > 10
    assert verdicts["On ADHD-200 it beats ALTER"] == "not reproduced"
    assert is_level(of(ward.query("parcels == 'group'"), "EdgeQuad"), of(pcp, "EdgeQuad"))
    assert set(verdicts.filter(regex="ASPP|gate|Normalisation")) == {"not reproduced"}
    failed = (
        "- **Did not reproduce**, all on other data than the paper's. On our ADHD-200, where every "
        f"model is far below the paper, it scores {auc(adhd, 'EdgeQuad'):.1f} against "
        f"{their_adhd['EdgeQuad']:.1f}, and does not lead. On ABIDE-PCP's Harvard-Oxford atlas it "
        f"scores {auc(harvard, 'EdgeQuad'):.1f} against {their_harvard:.1f}. Clustered regions "
        "do as well as AAL116 once everybody shares them, a case that the paper does not test. And "
        "three parts that gain several points on the paper's ADHD-200 gain nothing detectable on "
        "ABIDE-Xu."
    )

    unsettled = verdicts.filter(regex="ABIDE it beats (ALTER|BQN)|branch|live|Reordering")
    assert set(unsettled) == {"inconclusive"}
    assert all(is_level(of(xu, rival), of(xu, "EdgeQuad")) for rival in ("ALTER", "ridge"))
    open_questions = (
        "- **Could not tell**, on ABIDE-Xu. Whether it beats the runners-up, ALTER and BQN. ALTER "
        f"({auc(xu, 'ALTER'):.1f}) is level with it, as is ridge regression on the same input "
        f"({auc(xu, 'ridge'):.1f}). Whether its quadratic branch helps, even when we make sure "
        "that the branch is in use. Whether the order of the regions matters a little."
    )

    assert not logs["dataset"].isin(["adni", "ppmi"]).any()
    assert logs.query("dataset.str.startswith('abide') and atlas == 'schaefer100'").empty
    not_run = (
        "- **Could not run.** The cohorts ADNI and PPMI, and the paper's own data for ADHD-200 and "
        "the other atlases."
    )
    return [reproduced, failed, open_questions, not_run]


def brainood(logs: pd.DataFrame) -> list[str]:
    """Say how much of the BrainOOD paper stands."""
    verdicts = brainood_claims(logs)["Verdict"]
    xu = logs.query("cohort == 'ABIDE-Xu'")
    unseen = as_published(xu.query("subjects == 'ood'")).replace({"method": {"GIN": "ERM"}})
    ours = unseen.groupby("method")["accuracy"].mean()
    theirs = reported_means("brainood-2", "ood", dataset="abide")

    misses = (ours - theirs).reindex(theirs.index.drop("BrainOOD")).abs()
    assert misses.notna().all() and (misses < 2).mean() > 0.75
    reproduced = (
        f"- **Reproduced.** Most of its baselines: at unseen hospitals, {(misses < 2).sum()} of "
        f"{len(misses)} are within two points of the paper's accuracy. All of this is on ABIDE-Xu, "
        "where we have most of the paper's people but not its atlas."
    )

    each = xu.query("protocol == 'leave-site-out' and subjects == 'test'")
    released, gin = (of(each, method, AT_EVERY_SITE) for method in (RELEASED, "GIN"))
    lead = gap(released, gin, "accuracy")
    assert set(verdicts.filter(like="beats GIN")) == {"not reproduced"}
    assert len(released) == len(gin) == each["held_out"].nunique()
    failed = (
        "- **Did not reproduce**, on our atlas. Its gain of "
        f"{theirs['BrainOOD'] - theirs['ERM']:.1f} points of accuracy over GIN. With each of "
        f"{len(gin)} hospitals held out in turn, we measure {with_interval(lead)}. That is our "
        "rebuilding of the authors' code, with settings that they chose for their own atlas."
    )

    assert lead["low"] < 0 < lead["high"]
    assert verdicts["The same, for BrainOOD as written"] == "inconclusive"
    assert verdicts["It beats BrainNetCNN at an unseen site"] == "inconclusive"
    open_questions = (
        "- **Could not tell.** Whether it gains a few points over GIN, or beats the runner-up, "
        "BrainNetCNN. Whether the model of the paper's text, which differs from the code's, has "
        "the full gain. At ten small hospitals, as in the paper, the text's model has an accuracy "
        f"of {ours['BrainOOD']:.1f} and the code's {ours[RELEASED]:.1f}, against the reported "
        f"{theirs['BrainOOD']:.1f}."
    )

    assert verdicts["At ADNI's unseen sites it beats GSAT"] == "untested"
    ablated = logs[logs["options"].str.contains("alignment_weight=0")]
    assert set(ablated["cohort"]) == {"ABIDE-PCP"}
    pcp = logs.query("cohort == 'ABIDE-PCP' and atlas == 'harvard48' and subjects == 'test'")
    pcp = pcp.query("protocol == 'site-holdout'")
    assert if_it_beats_confounds(pcp, of(pcp, "BrainOOD")).empty
    not_run = (
        "- **Could not run.** Its own atlas, Schaefer100, and its other cohort, ADNI. We have run "
        "its ablations only where the whole model is too weak to judge them."
    )
    return [reproduced, failed, open_questions, not_run]


def blocks(logs: pd.DataFrame) -> dict[str, str]:
    """Return each part's Markdown, by the name that its place in a page gives."""
    found = {}
    for part in data, advice, edgequad, brainood:
        paragraphs = part(logs)
        is_list = paragraphs[0].startswith("- ")
        wrapping = {"subsequent_indent": "  " * is_list, "break_on_hyphens": False}
        wrapped = [textwrap.fill(text, 104, **wrapping) for text in paragraphs]
        found[part.__name__] = ("\n" if is_list else "\n\n").join(wrapped)
    return found


def renewed(page: str, texts: dict[str, str]) -> str:
    """Put the parts into a page. Each must have its place there."""
    assert [name for _, name, _ in _BLOCK.findall(page)] == list(texts)
    return _BLOCK.sub(lambda place: f"{place[1]}\n{texts[place[2]]}\n\n{place[3]}", page)


if __name__ == "__main__":
    texts = blocks(read_logs())
    for path in PAGES:
        path.write_text(renewed(path.read_text(encoding="utf-8"), texts), encoding="utf-8")
