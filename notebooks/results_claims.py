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
# Which of the two papers' claims hold up?
#
# **Most of them are neither confirmed nor refuted by our data.** None that we tested on its own
# cohort and atlas is refuted. This page gives the verdicts behind {ref}`the scorecard <scorecard>`, all by
# {ref}`one rule <verdict-rule>`.
#
# - A claim is *reproduced* if our interval rules out what a sceptic would say, which is usually a gap of
#   zero.
# - It is *not reproduced* if our interval rules out the gap that the paper reports. That means on our data,
#   at our settings.
# - It is *inconclusive* if the interval rules out neither. That is no mark against a paper. The column
#   "Findable" shows the smallest gap that our test would usually detect.
# - It is *untested* if we have no fits that could decide it.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %% tags=["hide-input"]
import pandas as pd

from edgequad_book.claims import brainood_claims, edgequad_claims, edgequad_parts
from edgequad_book.logs import RESULTS, quote, read_logs, reported, show
from edgequad_lib.reports.aggregates import calibration_error

own_logs = results is None
logs = read_logs(results)


def those(claims, verdict):
    return list(claims.index[claims["Verdict"] == verdict])


# %% [markdown]
# (edgequad-claims)=
# ## EdgeQuad
#
# Each claim is a gap in test AUC, which we take from the paper's own tables. {ref}`ABIDE-Xu <two-abides>` is
# the paper's own data. ABIDE-PCP and our ADHD-200 are not.

# %% tags=["hide-input"]
edgequad = edgequad_claims(logs)
if own_logs:
    assert those(edgequad, "reproduced") == [
        "AAL116 beats Ward's parcels, fitted for each person",
        "On ABIDE it beats the average baseline",
    ]
    assert those(edgequad, "not reproduced") == [
        "AAL116 beats Ward's parcels, shared by all",
        "On ADHD-200 it beats ALTER",
    ]
    assert "ABIDE-Xu" not in set(edgequad.query("Verdict == 'not reproduced'")["Our data"])
show(edgequad, "EdgeQuad's claims. Gaps are in AUC points, on real data, with 95% intervals.")

# %% [markdown]
# **On the paper's own data, nothing in this table contradicts it.** There EdgeQuad beats the average of the
# baselines that learn at their defaults. Its reported leads over ALTER and BQN are too small to settle. Those
# two rows give both models {ref}`the same search <edgequad-search>`, since BQN needs it to learn.
#
# The claim of the paper's title has two rows. Its *number* reproduces, though that says little: in the paper
# and here, the clustered parcels are near chance, so the gap is only a score minus chance. The wider reading,
# that a curated atlas beats a clustered one, does not hold
# {ref}`once all subjects share the clusters <edgequad-clustered>`. The paper does not test that case. The
# other row that is not reproduced is on {ref}`our ADHD-200 <edgequad-adhd>`, where every model scores far
# below the paper's.
#
# ### Its parts

# %% tags=["hide-input"]
parts = edgequad_parts(logs)
if own_logs:
    assert list(parts["Verdict"][:3]) == 3 * ["inconclusive"]
    assert those(parts, "reproduced") == ["Cluster pooling helps"]
    assert len(those(parts, "not reproduced")) == 3
    pooling = parts.loc["Cluster pooling helps"]
    assert float(pooling["Ours"].split()[0]) < float(pooling["Reported"])
show(parts, "EdgeQuad's ablations. Gaps are in AUC points, on real data, with 95% intervals.")

# %% [markdown]
# The gain from {ref}`the quadratic branch <quadratic-branch>` is too small to settle, also when the branch is
# live, and so is the cost of reordering the regions.
#
# Of {ref}`the four components <edgequad-components>`, the cluster pooling helps, though by less than
# reported. For the other three we can rule out gains of the reported size on ABIDE-Xu. **The paper measures those gains on ADHD-200**, so these
# rows say that they do not carry over to ABIDE, and not that the paper's table is wrong.
#
# ### Claims that are no gap in a score

# %% tags=["hide-input"]
ours = pd.read_csv(RESULTS / "speed/profile.csv").set_index("model")["weights"]
theirs = reported("edgequad-12")["weights"].str.replace(" ", "").astype(float)
assert ours["alter"] > ours["edgequad"]
quote(
    heavier=ours["alter"] / ours["edgequad"], reported_heavier=theirs["ALTER"] / theirs["EdgeQuad"]
)
bins = pd.read_csv(RESULTS / "abide-xu-models/calibration.csv", keep_default_na=False)
quote(calibration=100 * calibration_error(bins.query("model == 'edgequad' and options == ''")))

# %% [markdown]
# - *It is light*: reproduced. ALTER has {glue:text}`heavier` times as many weights here, and
#   {glue:text}`reported_heavier` times in the paper.
# - *It trains fast*: untested. We have timed only [our own implementations](speed.ipynb), which say little
#   about the authors' code.
# - *It is well calibrated*: untested, as the paper gives no figure. On ABIDE-Xu its probabilities are off the
#   observed rates by {glue:text}`calibration` points on average.
# - *It varies little across seeds*: untested. Each of our seeds draws its own split, so our spreads measure
#   something else.
#
# The four Propositions are mathematics and no measurement: [their chapter](propositions.ipynb) proves them,
# three after a correction.
#
# (brainood-claims)=
# ## BrainOOD
#
# Each claim is a gap in accuracy, and "it" is our rebuilding of the model that its authors' code trains. We
# have the paper's subjects, but not on its atlas, so **no row repeats the paper's experiment exactly**. The
# ten folds are made in the paper's way. The test over all 15 sites is our own addition.

# %% tags=["hide-input"]
brainood = brainood_claims(logs)
if own_logs:
    assert those(brainood, "not reproduced") == [
        "It beats GIN at an unseen site, over all 15 sites",
        "It beats GIN at an unseen site, in ten folds",
        "On all test subjects it beats GIN",
    ]
    assert those(brainood, "reproduced") == []
    assert "The same, for BrainOOD as written" in those(brainood, "inconclusive")
    verdicts = pd.concat([edgequad, parts, brainood])["Verdict"]
    assert verdicts.isin(["inconclusive", "untested"]).mean() > 0.5
caption = "BrainOOD's claims. Gaps are in points of accuracy, on real data, with 95% intervals."
show(brainood, caption)

# %% [markdown]
# **The reported gain over GIN is not reproduced on our atlas.** The test
# {ref}`over all 15 sites <every-site>` rules out a gain of that size, and so, barely, do the ten folds.
# Neither rules out a smaller one. The form that the paper's text describes has a higher mean here than the
# released form, and for it the ten folds are inconclusive.
#
# **This does not show that the paper's figures are wrong.** The atlas differs, the loss weights were not
# tuned for it, and the implementation is ours.
#
# Its five ablations are **untested**. We have run [them](results_sites.ipynb) only on other data, where the
# whole model is no better than `confounds`.
#
# The paper also reads its maps of edge scores as showing which connections matter. It gives no figure to
# test, so that claim is **untested** too. {ref}`Our maps <maps-against-count>` closely follow a count that
# needs no training.
