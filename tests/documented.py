"""Simulated stand-ins for the files and cohorts that the README and the guide name."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.io import savemat

from edgequad_lib import benchmark
from edgequad_lib.cohorts.simulator import Simulation
from edgequad_lib.experiments.runs import Run
from edgequad_lib.reports.publishing import publish_tables
from tests.cohorts.readers.writers import made, write_tree

N_SUBJECTS = 50


def simulated(atlas="custom12", seed=0, n_subjects=N_SUBJECTS):
    cohort = Simulation(n_subjects, n_sites=2, n_volumes=60, seed=seed).cohort(atlas)
    ages = np.random.default_rng(seed).uniform(8, 20, n_subjects).round(1)
    return replace(cohort, subjects=cohort.subjects.assign(age=ages))


def abide(atlas, parcels, preprocessing=None):
    """Take the place of ``load_abide``, which would download."""
    cohort = simulated()
    return replace(
        cohort, name="abide", subjects=cohort.subjects.assign(FIQ=68 + np.arange(N_SUBJECTS))
    )


def write_all(root):
    _my_study(root)
    _stacks(root)
    _public_cohorts(root)
    _published_results(root)
    tree, atlas = write_tree(root, Simulation(20, n_sites=1, n_volumes=200), "custom12")
    tree.rename(made(root / "bids/derivatives/fmriprep"))
    shutil.move(atlas, root / "my-atlas.nii.gz")


def _published_results(root):
    cohort, out = abide("aal116", None), root / "results/fitted"
    settings = {
        "dataset": cohort,
        "model": "svm",
        "seeds": "1,2,3",
        "workers": 1,
        "progress": False,
    }
    fit_ids = benchmark(**settings, baselines=False, out=root / "results/drawn")["fit_id"].unique()
    splits = pd.concat(map(Run(root / "results/drawn").split, fit_ids))
    splits.to_csv(root / "results/abide_splits.csv", index=False)
    benchmark(**settings, splits=root / "results/abide_splits.csv", out=out)
    publish_tables(Run(out), root / "results/abide-atlases", public_labels=True)


def _my_study(root):
    cohort = simulated("custom20")
    ids = [f"sub-{number:03}" for number in range(1, N_SUBJECTS + 1)]
    for subject, series in zip(ids, cohort.series, strict=True):
        np.savetxt(made(root / f"my-study/{subject}.csv"), series, "%.4f", ",")
    table = cohort.subjects.rename(columns={"label": "group"})[["group", "site", "age", "sex"]]
    table = table.assign(subject=ids, family_id=[f"f{row // 2}" for row in range(N_SUBJECTS)])
    table.to_csv(root / "my-study/participants.csv", index=False)
    arms = np.where(cohort.labels, "treated", "placebo")
    pd.DataFrame({"Code": ids, "Arm": arms}).to_excel(root / "clinic.xlsx", index=False)

    damaged = shutil.copytree(root / "my-study", root / "damaged")
    with (damaged / "sub-004.csv").open("a") as file:
        file.write("0.1,0.2")
    (damaged / "sub-011.csv").write_text("")
    np.savetxt(damaged / "sub-017.csv", cohort.series[16][:, :19], "%.4f", ",")


def _stacks(root):
    cohort = simulated()
    np.save(made(root / "stack/matrices.npy"), cohort.matrices())
    cohort.subjects[["label"]].to_csv(root / "stack/participants.csv")
    np.save(root / "abide.npy", {"corr": cohort.matrices(), "label": cohort.labels})


def _public_cohorts(root):
    cohort, numbers = simulated(), range(10001, 10001 + N_SUBJECTS)
    table = pd.DataFrame({"SUB_ID": numbers, "DX_GROUP": 2 - cohort.labels})
    table.to_csv(made(root / "nilearn_data/ABIDE_pcp/Phenotypic_V1_0b.csv"), index=False)
    subtypes = cohort.labels * (1 + np.arange(N_SUBJECTS) % 3)
    for atlas in ("aal116", "cc200"):
        table = pd.DataFrame({"ScanDir ID": numbers, "DX": subtypes})
        table.to_csv(made(root / f"adhd200/{atlas}/phenotypic.csv"), index=False)
    for number, series, matrix in zip(numbers, cohort.series, cohort.matrices(), strict=True):
        np.savetxt(made(root / f"nilearn_data/ABIDE_pcp/cpac/Pitt_{number:07}_rois.1D"), series)
        np.savetxt(root / f"adhd200/aal116/{number:07}_rois.1D", series)
        np.savetxt(root / f"adhd200/cc200/KKI_{number}_connectivity_matrix_file.txt", matrix)

    atlases = {"neurocon": ("aal116", "schaefer100", "ward100"), "taowu": ("aal116",)}
    for seed, name in enumerate(atlases):
        for atlas in atlases[name]:
            cohort = simulated("custom100" if atlas == "ward100" else atlas, seed, n_subjects=24)
            for row, label in enumerate(cohort.subjects["label"]):
                subject = f"sub-{label}{100 * seed + row:03}"
                path = root / name / subject / f"{subject}_{atlas}_features_timeseries.mat"
                savemat(made(path), {"data": cohort.series[row]})
