# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Appendix: what has not been run
#
# Parts of both papers rest on data that we do not have. This page lists those parts, gives the papers' figures for them, and says how to fill them in. Each has a
# config that is tested on a simulated cohort in the same layout. The page ends with grids that are planned on the data that we do have.
#
# | Data | The papers' tables | What is needed | Command |
# |---|---|---|---|
# | ABIDE on Schaefer100 | EdgeQuad's 2, 3, 5 and 9; BrainOOD's 2 to 4 | The release of {cite:t}`xu2023`, as `abide-xu` | `make results GRID=abide-schaefer100` |
# | ADNI (Alzheimer's disease), two classes | EdgeQuad's 2, 3 and 9 | The same release as `adni`, and ADNI's data-use agreement | `make results GRID=adni-atlases` |
# | ADNI, five and six classes | BrainOOD's 2 and 3 | The same, with a table of sites | `make results GRID=adni-sites` |
# | PPMI (Parkinson's disease) | EdgeQuad's 2 and 9 | The same release as `ppmi`, and PPMI's agreement | `make results GRID=ppmi-atlases` |
#
# The release is at doi:10.17608/k6.auckland.21397377. Put its folders under `$EDGEQUAD_DATA`. Once a grid has run, the tables below gain columns headed "ours".
# The papers' other metrics are in `results/reported/`.

# %% tags=["parameters", "remove-cell"]
results = None  # the folder of grids; by default the repository's results

# %% tags=["remove-cell"]
from edgequad_lib.experiments.settings import collect

results = collect(globals(), ["results"]).get("results")

# %% tags=["hide-input"]
from IPython.display import display

from edgequad_book.logs import mean_sd, read_logs, reported, show

logs = read_logs(results).query("connectivity == 'pearson'")
ATLASES = ["aal116", "schaefer100", "harvard48", "ward100", "kmeans100"]

# %% [markdown]
# ## EdgeQuad on the other cohorts
#
# The scores are test AUCs, as a mean ± standard deviation over five seeds.

# %% tags=["hide-input"]
fits = logs.query("subjects == 'test' and protocol == 'random' and options == ''")


def table_2(dataset, logged_as, atlases, title):
    columns = {}
    for atlas in atlases:
        theirs = reported("edgequad-2", dataset=dataset, atlas=atlas)
        columns[f"{atlas}, reported"] = theirs["auc"]
        ours = fits[(fits["dataset"] == logged_as) & (fits["atlas"] == atlas)]
        if len(ours):
            columns[f"{atlas}, ours"] = ours.groupby("method")["auc"].agg(mean_sd)
    return show(columns, f"The EdgeQuad paper's test AUCs: {title}.", theirs.index)


display(table_2("abide", "abide-xu", ["schaefer100"], "ABIDE on Schaefer100"))
display(table_2("adni", "adni", ATLASES, "ADNI"))
table_2("ppmi", "ppmi", ATLASES, "PPMI, whose four classes are scored by the macro AUC")

# %% [markdown]
# ## BrainOOD on ADNI
#
# The scores are accuracies on seen sites (ID) and unseen sites (OOD), as a mean ± standard deviation over ten folds. The paper's figures for ABIDE on Schaefer100 stand
# [beside our other atlases](results_sites.ipynb).

# %% tags=["hide-input"]
fits = logs.query("protocol == 'site-holdout' and atlas == 'schaefer100' and recipe != 'unified'")
fits = fits.replace({"method": {"GIN": "ERM"}})
columns = {}
for dataset, title in {"adni-5": "five classes", "adni": "six classes"}.items():
    theirs = reported("brainood-2", dataset=dataset)
    for subjects in ("id", "ood"):
        columns[f"{subjects.upper()}, {title}, reported"] = theirs[subjects]
for (dataset, subjects), ours in fits.query("subjects in ['id', 'ood']").groupby(
    ["dataset", "subjects"]
):
    columns[f"{subjects.upper()}, {dataset}, ours"] = ours.groupby("method")["accuracy"].agg(
        mean_sd
    )
show(columns, "The BrainOOD paper's accuracies on ADNI, with Schaefer100.", theirs.index)

# %% [markdown]
# ## Planned on the data that we have
#
# These grids need only the data that the other pages use, and hours of computing. Each config was fixed before any of its fits was run. `make remaining GRID=<grid>` runs one.
#
# | Grid | What it will show |
# |---|---|
# | `abide-xu-brainood-ablations` | BrainOOD's Table 4 |
# | `abide-xu-own-settings` | EdgeQuad's Table 11 |
