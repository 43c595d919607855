"""One small simulated cohort, written in each form that the readers know."""

import json

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
from scipy.io import savemat

N_REGIONS = 9
IDS = [str(number) for number in (3, 7, 10, 12, 25, 40)]
LABELS = ["control", "patient"] * 3
NAMES = [f"{side}_{lobe}" for lobe in ("Front", "Back", "Top") for side in "LRM"]
ATLAS_LABELS = [2001, 2002, 2101, 2102, 2111, 2112, 2201, 2202, 2211]


def simulate(lengths, n_regions=N_REGIONS, seed=0):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(3, n_regions))
    return [
        (rng.normal(size=(n, 3)) @ mixing + 0.4 * rng.normal(size=(n, n_regions))).round(5)
        for n in lengths
    ]


SERIES = simulate([40] * len(IDS))
NETWORKS = np.array([np.corrcoef(series.T) for series in SERIES])


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def table(folder, ids=IDS, name="participants.tsv", **columns):
    frame = pd.DataFrame({"participant_id": ids, "group": LABELS, **columns})
    frame.to_csv(made(folder / name), sep="\t", index=False)


def fisher(matrix, diagonal):
    z = np.arctanh(matrix - np.eye(len(matrix)))
    np.fill_diagonal(z, diagonal)
    return z


def save_v73(path, variables):
    """Write what MATLAB's ``save -v7.3`` does: HDF5 after a text block, with axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:

        def store(group, name, value):
            if isinstance(value, str):
                item = group.create_dataset(name, data=[[ord(c)] for c in value], dtype="u2")
                item.attrs["MATLAB_class"] = np.bytes_("char")
            elif isinstance(value, list):
                refs = file.require_group("#refs#")
                items = [[store(refs, f"{name}{n}", one).ref] for n, one in enumerate(value)]
                item = group.create_dataset(name, data=items, dtype=h5py.ref_dtype)
            else:
                item = group.create_dataset(name, data=np.asarray(value).T)
            return item

        for name, value in variables.items():
            store(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def each(pattern, save, arrays=SERIES, options=None):
    """Return a writer of one file for each subject."""

    def write(folder):
        for subject, array in zip(IDS, arrays, strict=True):
            save(made(folder / pattern.format(int(subject))), array)
        table(folder)
        return folder, options or {}

    return write


def stack(name, save, options=None, with_table=True):
    """Return a writer of one file for all."""

    def write(folder):
        save(made(folder / name))
        if with_table:
            table(folder)
        return folder / name, options or {}

    return write


def text(delimiter, **keywords):
    return lambda path, array: np.savetxt(path, array, "%.6f", delimiter, **keywords)


def frame(columns=NAMES, rows=None, **keywords):
    return lambda path, array: pd.DataFrame(array, rows, columns).to_csv(path, **keywords)


def mat(name):
    return lambda path, array: savemat(path, {name: array})


def athena(path, series):
    def write(target, values):
        lines = ["File\tSub-brick\t" + "\t".join(f"Mean_{n}  " for n in ATLAS_LABELS)]
        for volume, row in enumerate(values):
            lines.append(f"rest.nii.gz\t{volume}[?]\t" + "\t".join(f"{v:.6f}" for v in row))
        target.write_text("\n".join(lines) + "\n")

    write(path, series)
    write(path.with_name(path.name.replace("sfnwmrda", "snwmrda")), series[:, ::-1])


def xcpd(path, series):
    """In ``abcd`` mode, the outliers are interpolated, not dropped."""
    padded = np.insert(series, [5, 5, 20], 50, axis=0)
    frame(sep="\t", index=False)(path, padded)
    run = path.name.partition("_space")[0]
    outliers = pd.DataFrame({"framewise_displacement": (padded[:, 0] == 50).astype(int)})
    outliers.to_csv(path.with_name(f"{run}_outliers.tsv"), sep="\t", index=False)
    motion = pd.DataFrame({"trans_x": 0, "framewise_displacement": [np.nan, 0.1, 0.3]})
    motion.to_csv(path.with_name(f"{run}_motion.tsv"), sep="\t", index=False, na_rep="n/a")
    path.with_name(path.name.replace("mean_timeseries", "coverage_bold")).write_text("Node\n")


def xcpd_matrix(path, matrix):
    save = frame(rows=NAMES, sep="\t", index_label="Node")
    save(path, matrix)
    save(path.with_name(path.name.replace("_relmat", "_desc-30volumes_relmat")), np.eye(N_REGIONS))


def dpabi(path, series):
    wide = np.hstack([series, series[::-1, :4]])  # a second atlas follows the first
    savemat(path, {"ROISignals": wide})
    np.savetxt(path.with_suffix(".txt"), wide, delimiter="\t")
    subject = path.stem.removeprefix("ROISignals_")
    savemat(path.with_name(f"ROICorrelation_{subject}.mat"), {"ROICorrelation": np.eye(13)})
    path.with_name(f"ROI_OrderKey_{subject}.tsv").write_text("Order\tLabel in Mask\n1\t1\n")


def conn_variables(matrices):
    """Sources by targets by subjects; the targets are reordered, and have one more."""
    z = np.stack([fisher(matrix, np.nan) for matrix in matrices], axis=2)
    z = np.concatenate([np.zeros_like(z[:, :1]), z[:, ::-1]], axis=1)
    return {"Z": z.squeeze(), "names": NAMES, "names2": ["Grey Matter", *NAMES[::-1]]}


def save_conn(path, matrices):
    variables = conn_variables(matrices)
    savemat(path, {k: np.array(v, dtype=object) if k != "Z" else v for k, v in variables.items()})


def conn_subjects(folder):
    for number, matrix in enumerate(NETWORKS[::-1], 1):
        save_conn(made(folder / f"resultsROI_Subject{number:03}_Condition001.mat"), [matrix])
    table(folder, position=range(len(IDS), 0, -1))
    return folder, {}


def fslnets(folder):
    for number, series in enumerate(SERIES):
        np.savetxt(made(folder / f"dr_stage1_subject{number:05}.txt"), series, delimiter="  ")
    table(folder)
    return folder, {"order": "table"}


def cifti(path, array):
    axes = nib.cifti2.cifti2_axes
    models = [axes.BrainModelAxis.from_surface([n], 20, "cortex_left") for n in range(N_REGIONS)]
    parcels = axes.ParcelsAxis.from_brain_models(list(zip(NAMES, models, strict=True)))
    first = parcels if "pconn" in path.name else axes.SeriesAxis(0, 2.0, len(array))
    nib.Cifti2Image(array.astype(np.float32), (first, parcels)).to_filename(path)


def xu(folder, save=savemat, kinds=("features_timeseries", "correlation_matrix")):
    for subject, label, series in zip(IDS, LABELS, SERIES, strict=True):
        name = f"sub-{label}{int(subject):03}"
        for kind in kinds:
            array = series if "series" in kind else np.corrcoef(series.T)
            save(made(folder / name / f"{name}_ward9_{kind}.mat"), {"data": array})
    return folder, {}


def bnt(path):
    content = {
        "timeseires": np.array(SERIES).transpose(0, 2, 1),
        "corr": NETWORKS,
        "label": np.array(LABELS),
        "site": np.array(["UM_1", "UM_2", "NYU"] * 2),
    }
    np.save(path, content)


def long_table(path):
    parts = [
        pd.DataFrame(series, columns=NAMES).reset_index(names="time").assign(subject=subject)
        for subject, series in zip(IDS, SERIES, strict=True)
    ]
    pd.concat(parts)[["subject", "time", *NAMES]].to_csv(path, index=False)


BIDS = "sub-{0:02}/func/sub-{0:02}_task-rest_space-MNI152NLin6Asym_"
GIGA = "sub-{0:02}/func/sub-{0:02}_task-rest_seg-Mist9_"
UPPER = np.triu_indices(N_REGIONS, 1)
IN_ORDER = {"order": "table"}
FORMS = {
    "pcp": each(
        "cpac/Leuven_1_{:07}_rois_tt.1D",
        text("\t", header="\t".join(f"#{n}" for n in ATLAS_LABELS), comments=""),
    ),
    "athena": each("KKI/{0:07}/sfnwmrda{0:07}_session_1_rest_1_tt_TCs.1D", athena),
    "xcpd": each(BIDS + "seg-Gordon_stat-mean_timeseries.tsv", xcpd),
    "xcpd 0.5": each(BIDS + "atlas-Gordon_timeseries.tsv", frame(sep="\t", index=False)),
    "xcpd matrix": each(
        BIDS + "seg-Gordon_stat-pearsoncorrelation_relmat.tsv", xcpd_matrix, NETWORKS
    ),
    "giga": each(GIGA + "desc-denoiseSimple_timeseries.tsv", frame(None, sep="\t", index=False)),
    "giga matrix": each(
        GIGA + "meas-PearsonCorrelation_desc-denoiseSimple_relmat.tsv",
        frame(None, sep="\t", index=False),
        NETWORKS - np.diag(np.linspace(0.2, 0.6, N_REGIONS)),
    ),
    "dpabi": each("Results/ROISignals_ARWS/ROISignals_{}.mat", dpabi, options={"columns": "1-9"}),
    "dpabi z": each(
        "ROICorrelation_FisherZ_Sub_{:03}.txt", text("\t"), [fisher(m, np.inf) for m in NETWORKS]
    ),
    "conn": stack("resultsROI_Condition001.mat", lambda p: save_conn(p, NETWORKS), IN_ORDER),
    "conn v7.3": stack(
        "resultsROI_Condition001.mat",
        lambda p: save_v73(p, conn_variables(NETWORKS)),
        IN_ORDER,
    ),
    "conn subjects": conn_subjects,
    "fslnets": fslnets,
    "xu": xu,
    "xu v7.3": lambda folder: xu(folder, save_v73),
    "xu matrices": lambda folder: xu(folder, kinds=["correlation_matrix"]),
    "cifti": each("sub-{:02}.ptseries.nii", cifti),
    "cifti matrix": each("sub-{:02}.pconn.nii", cifti, NETWORKS),
    "csv": each("sub-{:03}.csv", text(",")),
    "csv from pandas": each("{}.csv", frame(None)),
    "csv, decimal commas": each("s{}_clean.csv", frame(sep=";", decimal=",", index=False)),
    "tsv, a folder each": each("site2_{}/timeseries.tsv", frame(sep="\t", index=False)),
    "txt, transposed": each("{}.txt", text(" "), [series.T for series in SERIES]),
    "csv, named rows": each("{}.csv", frame(None, NAMES), [series.T for series in SERIES]),
    "npy": each("{}.npy", np.save),
    "npz": each("{}.npz", lambda path, array: np.savez(path, bold=array, tr=2.0)),
    "mat struct": each("{}.mat", lambda path, array: savemat(path, {"s": {"x": array, "tr": 2}})),
    "r": each("{}.csv", frame(rows=NAMES), NETWORKS),
    "r, zero diagonal": each("{}.txt", text(" "), NETWORKS - np.eye(N_REGIONS), {"scale": "r"}),
    "r, upper half": each("{}.txt", text(" "), np.triu(NETWORKS)),
    "z, zero diagonal": each("{}.npy", np.save, [fisher(m, 0) for m in NETWORKS]),
    "covariance": each("{}.npy", np.save, [np.cov(series.T) for series in SERIES]),
    "edges": each(
        "{}.npy", np.save, [m[UPPER] for m in NETWORKS], {"triangle": "upper", "scale": "r"}
    ),
    "stack of series": stack("all.npy", lambda p: np.save(p, SERIES), IN_ORDER),
    "stack of matrices": stack("all.npy", lambda p: np.save(p, NETWORKS), IN_ORDER),
    "stack, subjects last": stack(
        "all.mat", lambda p: savemat(p, {"x": np.dstack(SERIES)}), IN_ORDER
    ),
    "stack, cells v7.3": stack(
        "all.mat", lambda p: save_v73(p, {"ts": SERIES[::-1], "ids": IDS[::-1]})
    ),
    "stack, keyed by id": stack(
        "all.npz", lambda p: np.savez(p, **dict(zip(IDS, SERIES, strict=True)))
    ),
    "stack with labels": stack(
        "all.npz", lambda p: np.savez(p, X=NETWORKS, ids=IDS, labels=LABELS), with_table=False
    ),
    "stack, long csv": stack("all.csv", long_table),
    "stack, flattened": stack(
        "all.txt", lambda p: np.savetxt(p, NETWORKS.reshape(len(IDS), -1)), IN_ORDER
    ),
    "bnt": stack("abide.npy", bnt, {"allow_pickle": "true"}, with_table=False),
}


def write_run(root, name, image, confounds, *, mask=None, space="MNI152NLin6Asym", t_r=2.0):
    """Write one run as fMRIPrep does. ``name`` is like ``sub-01_ses-a_task-rest_run-1``."""
    folders = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
    stem = made(root.joinpath(*folders, "func", name))
    bold = stem.with_name(f"{name}_space-{space}_desc-preproc_bold.nii.gz")
    image.to_filename(bold)
    stem.with_name(bold.name.replace(".nii.gz", ".json")).write_text(
        json.dumps({"RepetitionTime": t_r})
    )
    if mask is not None:
        mask.to_filename(stem.with_name(f"{name}_space-{space}_desc-brain_mask.nii.gz"))
    if confounds is not None:
        path = stem.with_name(f"{name}_desc-confounds_timeseries.tsv")
        confounds.to_csv(path, sep="\t", index=False, na_rep="n/a")
    return bold


def confounds_table(motion, seed=0):
    """Return fMRIPrep's columns for a run with this framewise displacement."""
    rng, columns = np.random.default_rng(seed), {}
    moves = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    for name in (*moves, "white_matter", "csf", "global_signal"):
        signal = pd.Series(rng.normal(size=len(motion)))
        columns |= {name: signal, f"{name}_derivative1": signal.diff()}
        columns |= {f"{name}_power2": signal**2, f"{name}_derivative1_power2": signal.diff() ** 2}
    columns["cosine00"] = np.cos(np.pi * (np.arange(len(motion)) + 0.5) / len(motion))
    columns["std_dvars"] = np.r_[np.nan, np.ones(len(motion) - 1)]
    columns["framewise_displacement"] = np.r_[np.nan, motion[1:]]
    return pd.DataFrame(columns)


def write_tree(root, simulation, atlas="custom20"):
    """Write a simulated cohort as fMRIPrep would; return the folder and a label image."""
    brain, tree = simulation.brain, root / "fmriprep"
    mask = brain.image(np.ones(len(brain.areas)))
    for row, subject in enumerate(simulation.subjects.index):
        image = brain.image(100 + simulation.bold(row))
        confounds = confounds_table(simulation.motion(row), row)
        write_run(tree, f"sub-{subject}_task-rest", image, confounds, mask=mask)
    simulation.subjects.drop(columns="motion").to_csv(tree / "participants.tsv", sep="\t")
    brain.image(10.0 * (1 + brain.labels(atlas))).to_filename(root / "atlas.nii.gz")
    return tree, str(root / "atlas.nii.gz")
