"""Store the ABIDE maps that the interpretation chapters draw: averages over test subjects only.

Usage: python results/abide-maps/compute.py [MAP ...]

The maps are brainood, on ABIDE Preprocessed, and xu_edgequad, xu_branch, xu_live_branch,
xu_brainood, xu_brainood_released and xu_edge_chances, on the papers' own matrices; by default all.

It reads the fits of the grids that are named at the end of this file. It uses the fits that are
stored so far, and skips a model that has none.
"""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml
from scipy.stats import spearmanr

from edgequad_lib import connectivity, load_cohort
from edgequad_lib.analysis.edge_scores import checkpoint_maps, pooled
from edgequad_lib.analysis.region_maps import regions_of, subjects_of
from edgequad_lib.analysis.saliency import components, raw_and_refined, saliency, triads
from edgequad_lib.connectomes.measures import upper_triangle
from edgequad_lib.experiments.runs import Run
from edgequad_lib.files import runs_folder

HERE = Path(__file__).parent
STEPS = 16


def store(name, table, digits="%.3g"):
    table.to_csv(HERE / f"{name}.csv", float_format=digits, lineterminator="\n")


def find_fits(grid, model, atlas):
    """Return a run, and the fits of whichever configuration of a model has the most."""
    if not (runs_folder() / grid / "fits.csv").exists():
        return None, []
    run = Run(runs_folder() / grid)
    fits = run.fits.query("model == @model and atlas == @atlas and connectivity == 'pearson'")
    groups = [group for _, group in fits.groupby(["objective", "recipe", "options"])]
    return run, max(groups, key=len).set_index("fit_id") if groups else []


def describe(run, fits):
    """Return each fit's settings, with its validation and test AUC under the last checkpoint."""
    scores = run.scores.query("checkpoint != 'id'").pivot(index="fit_id", columns="part")["auc"]
    settings = fits[["recipe", "seed", "fold", "n_test"]]
    return settings.join(scores[["validation", "test"]].add_suffix("_auc"))


def agreement(maps):
    """Return the rank correlation between each pair of fits, for a dict of edge vectors."""
    return {f"{a} {b}": spearmanr(maps[a], maps[b]).statistic for a, b in combinations(maps, 2)}


def abide_xu():
    """Return the papers' own matrices, as their grids read them."""
    config = yaml.safe_load((HERE.parent / "abide-xu-models/config.yml").read_text())
    return load_cohort(**{key: config[key] for key in ("dataset", "participants", "classes")})


def xu_edgequad(run, fits):
    """Store the maps of the fit with the best validation AUC, and how far all fits agree."""
    cohort, table, maps = abide_xu(), describe(run, fits), {}
    table["shown"] = table.index == table["validation_auc"].idxmax()
    for fit_id, seed in fits["seed"].items():
        predictor, test = run.predictor(fit_id), subjects_of(run, fit_id, cohort)
        found = {of: saliency(predictor, test, of=of, steps=STEPS) for of in ("refined", "input")}
        parts, edges = components(predictor, test), upper_triangle(connectivity(test))
        vectors = {of: upper_triangle(one.edges.to_numpy()) for of, one in found.items()}
        vectors["input_per_spread"] = vectors["input"] / np.abs(edges - edges.mean(0)).mean(0)
        vectors["gated_sum"] = parts.gated_sum.abs().to_numpy().ravel()
        for name, vector in vectors.items():
            maps.setdefault(name, {})[seed] = vector
        for of, one in found.items():
            error = one.subjects["attributed"] - one.subjects["change"]
            table.loc[fit_id, f"{of}_change_sd"] = one.subjects["change"].std()
            table.loc[fit_id, f"{of}_error_sd"] = error.std()
        if table.loc[fit_id, "shown"]:
            for of, one in found.items():
                store(f"xu-edgequad-saliency-{of}", one.edges / one.edges.max(axis=None), "%.3f")
            raw, refined = raw_and_refined(predictor, test)
            store("xu-edgequad-raw", raw, "%.2f")
            store("xu-edgequad-refined", refined, "%.2f")
            store("xu-edgequad-factors", parts.v.add_prefix("v").join(parts.u.add_prefix("u")))
            store("xu-edgequad-weights", pd.Series(parts.weights, name="weight"))
            store("xu-edgequad-triads", triads(predictor, test))
            store("xu-edgequad-regions", regions_of(predictor, test))
    store("xu-edgequad-agreement", pd.DataFrame({name: agreement(m) for name, m in maps.items()}))
    store("xu-edgequad-fits", table.join(branch_shifts(run, fits.index, cohort)))


def branch_shifts(run, fit_ids, cohort):
    """Return each fit's largest |alpha|, and the most that alpha = 0 moves a test probability."""
    rows = {}
    for fit_id in fit_ids:
        predictor, test = run.predictor(fit_id), subjects_of(run, fit_id, cohort)
        network = predictor.network().requires_grad_(False)
        largest = max(abs(float(block.alpha)) for block in network.blocks)
        for block in network.blocks:
            block.alpha.zero_()
        matrices = torch.as_tensor(predictor.inputs(test)[0].matrices)
        logits = [network(some).logits for some in matrices.split(16)]
        shifts = torch.cat(logits).softmax(dim=1).numpy() - predictor.predict_proba(test)
        rows[fit_id] = {"largest_alpha": largest, "largest_shift": np.abs(shifts).max()}
    return pd.DataFrame(rows).T


def xu_branch(run, _):
    """Store how far the quadratic branch moves the predictions, for both forms of EdgeQuad."""
    fits = run.fits.query("model.str.startswith('edgequad') and options == ''").set_index("fit_id")
    store("xu-branch", fits[["model", "seed"]].join(branch_shifts(run, fits.index, abide_xu())))


def xu_live_branch(run, _):
    """The same for the networks whose branch starts at full weight."""
    fits = run.fits.query("options == 'alpha_start=1.0'").set_index("fit_id")
    shifts = branch_shifts(run, fits.index, abide_xu())
    store("xu-live-branch", fits[["model", "seed"]].join(shifts))


def brainood(run, fits):
    """Store the maps of all folds pooled, and how far the folds agree."""
    cohort = load_cohort("abide", atlas="harvard48")
    folds = {fold: checkpoint_maps(run, fit_id, cohort) for fit_id, fold in fits["fold"].items()}
    for checkpoint, part in next(iter(folds.values())):
        together = pooled([maps[checkpoint, part] for maps in folds.values()])
        store(f"brainood-{checkpoint}-{part}", together.scores, "%.3f")
        store(f"brainood-presence-{part}", together.presence, "%.3f")
    tested = {f: pooled([m["ood", "test-id"], m["ood", "test-ood"]]) for f, m in folds.items()}
    common = np.all([upper_triangle(t.presence.to_numpy()) > 0 for t in tested.values()], axis=0)
    agreements = {
        name: agreement(
            {f: upper_triangle(getattr(t, name).to_numpy())[common] for f, t in tested.items()}
        )
        for name in ("scores", "presence", "where_present")
    }
    store("brainood-agreement", pd.DataFrame(agreements))
    store("brainood-regions", regions_of(run.predictor(fits.index[0]), cohort))
    unseen = {fold: maps["ood", "test-ood"].n_subjects for fold, maps in folds.items()}
    store("brainood-fits", describe(run, fits).assign(n_test_ood=fits["fold"].map(unseen)))


def xu_brainood(run, fits, name="xu-brainood"):
    """Store how closely each fold's map follows the untrained count, on the papers' matrices."""
    cohort, rows = abide_xu(), {}
    for fit_id in fits.index:
        maps = checkpoint_maps(run, fit_id, cohort)
        tested = pooled([maps["ood", "test-id"], maps["ood", "test-ood"]])
        edges = (upper_triangle(one.to_numpy()) for one in (tested.scores, tested.presence))
        rows[fit_id] = np.corrcoef(*edges)[0, 1]
    store(name, describe(run, fits).assign(correlation=pd.Series(rows)))


def xu_brainood_released(run, fits):
    """The same for BrainOOD as its authors' code trains it."""
    xu_brainood(run, fits, "xu-brainood-released")


def xu_edge_chances(run, fits):
    """Store the range that holds the middle 90% of the probabilities of test subjects' edges."""
    cohort, rows = abide_xu(), {}
    for fit_id in fits.index:
        predictor, test = run.predictor(fit_id), subjects_of(run, fit_id, cohort)
        scores = predictor.network().edge_scores(
            torch.as_tensor(predictor.inputs(test)[0].matrices)
        )
        rows[fit_id] = np.quantile(scores[scores > 0], [0.05, 0.95])
    store("xu-edge-chances", pd.DataFrame(rows, index=["low", "high"]).T)


if __name__ == "__main__":
    sources = {brainood: ("abide-sites", "brainood", "harvard48")}
    sources[xu_edgequad] = sources[xu_branch] = ("abide-xu-models", "edgequad", "aal116")
    sources[xu_live_branch] = ("abide-xu-ablations", "edgequad", "aal116")
    sources[xu_brainood] = ("abide-xu-sites", "brainood", "aal116")
    released = ("abide-xu-brainood-released", "brainood-released", "aal116")
    sources[xu_brainood_released] = sources[xu_edge_chances] = released
    for compute, (grid, model, atlas) in sources.items():
        if compute.__name__ in (sys.argv[1:] or [compute.__name__]):
            run, fits = find_fits(grid, model, atlas)
            print(f"{compute.__name__}: {len(fits)} fits in {grid}", flush=True)
            if len(fits):
                compute(run, fits)
