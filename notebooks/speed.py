# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Speed and scale
#
# A fair benchmark is thousands of fits, and most readers have a laptop. How much faster are the
# library's layers than the equations written out in standard ones, and how large a cohort fits?
#
# The tables are read from `results/speed`, which `make speed` writes. They were measured on two
# virtual cores of an AMD EPYC (Zen 3), which has AVX2 but no AVX-512. The host is shared, so ratios
# move by up to a fifth from run to run, and times by more.

# %% tags=["parameters"]
results = None  # a folder that holds speed/; by default the repository's results/

# %% tags=["hide-input"]
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

from edgequad_lib.analysis.style import use_style

use_style()
folder = Path(results or next(p for p in ("results", "../results") if Path(p).is_dir())) / "speed"


def logged(name):
    table = pd.read_csv(folder / f"{name}.csv")
    units = {"_s$": " (s)", "_gb$": " (GB)", "_": " "}
    table.columns = table.columns.to_series().replace(units, regex=True)
    return table.style.hide().format(precision=2)


# %% [markdown]
# ## The training step
#
# Each network has a plain transcription in `tests/models/plain`, made of standard torch and PyG
# layers. The tests hold the two equal in values and gradients. Here they take turns on one batch of
# 16 simulated subjects with 116 regions, on one thread. A step is the forward pass, the backward
# pass and Adam's update, and the times are medians of five or more.

# %% tags=["hide-input"]
steps = pd.read_csv(folder / "steps.csv").sort_values("tuned_ms")
long = steps.rename(columns={"plain_ms": "plain", "tuned_ms": "library"})
long = long.melt("model", ["plain", "library"], "layers", "ms")
figure, axes = plt.subplots(figsize=(7, 5))
axes.hlines(steps["model"], steps["tuned_ms"], steps["plain_ms"], color="0.8", zorder=0)
sns.scatterplot(long, x="ms", y="model", hue="layers", style="layers", s=45, ax=axes)
for row in steps.itertuples():
    axes.text(1.15 * max(row.plain_ms, row.tuned_ms), row.model, f"{row.ratio:.1f}×", va="center")
axes.set(xscale="log", xlabel="CPU time of one step (ms), on simulated subjects", ylabel="Model")
axes.set_xlim(right=2 * steps["plain_ms"].max())
plt.show()

# %% [markdown]
# The number beside each pair is the ratio. The gains have a few sources.
#
# - Graphs this dense are faster as batched matrices than as lists of edges.
# - A product is regrouped so that its thin side comes first, as in $(C'X)U^\top = C'(XU^\top)$.
# - EdgeQuad's convolutions have too few channels to fill a CPU's vector registers, so the subjects
#   of a batch are laid side by side as channels. Without AVX-512, their weight gradient is one
#   matrix product for each tap.
# - Dropout masks take four entries from each random word, and Adam runs fused.
# - On CPUs with AVX-512, large products go through oneDNN. Elsewhere the models that are mostly
#   products, such as `bnt` and `alter`, gain less.
#
# ## The tangent embedding
#
# All 871 subjects of ABIDE on `aal116`, in CPU seconds. The geometric mean starts from a better
# guess than nilearn's and needs fewer steps. The last column is the largest difference in any entry.

# %% tags=["hide-input"]
logged("tangent").format({"largest gap": "{:.0e}"}, precision=2)

# %% [markdown]
# ## Workers
#
# The same short `edgequad` fits on the simulated cohort, by the clock and with start-up included.

# %% tags=["hide-input"]
logged("workers")

# %% [markdown]
# ## Large cohorts
#
# One fit on a simulated cohort, each in its own process. `edgequad` trains for one epoch. The
# seconds are CPU time, and include the connectivity and the scoring. The peak is the whole
# process's; the estimate is what a run compares with the machine's memory before it starts.

# %% tags=["hide-input"]
logged("scaling")
