"""What interpretations share: a fit's subjects, its regions, and summaries of a map of edges.

A *map* is a square DataFrame whose index and columns are the names of the regions.
"""

from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np
import pandas as pd

from edgequad_lib.cohorts.brain import LARGEST_ATLAS, Brain
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.connectomes.atlases import YEO_NETWORKS, atlas_size, region_table
from edgequad_lib.connectomes.label_images import describe_regions
from edgequad_lib.connectomes.scans import Layout, numbered
from edgequad_lib.errors import InputError, some, unknown
from edgequad_lib.experiments.runs import Run

if TYPE_CHECKING:  # a report reads stored patterns, and should not wait for torch
    from torch import Tensor

    from edgequad_lib.models.base import Network
    from edgequad_lib.training.predictor import Predictor

#: The network of a region that belongs to none, or of which nothing is known.
NO_NETWORK = "Other"
Kind = TypeVar("Kind", bound="Network")


def subjects_of(run: Run, fit_id: str, cohort: Cohort, part: str = "test") -> Cohort:
    """Return one part of a fit's split, from the cohort that it was fitted on.

    Under ``site-holdout``, ``test`` stands for ``test-id`` and ``test-ood`` together.
    """
    split = run.split(fit_id)
    rows = (split["part"] == part) | split["part"].str.startswith(f"{part}-")
    if not rows.any():
        raise unknown("part", part, split["part"].unique())
    chosen = cohort.select(split.loc[rows, "subject_id"])
    stored = run.subjects(fit_id).loc[chosen.subjects.index, "sha256"]
    if changed := list(stored.index[stored != chosen.scan_hashes]):
        raise InputError(
            f"The scans of {some(changed, 3)} differ from those that fit {fit_id} was split on. "
            "Load the cohort with the run's atlas and data_options, or choose subjects with "
            "cohort.select."
        )
    return chosen


def regions_of(predictor: "Predictor", cohort: Cohort, view: int = 0) -> pd.DataFrame:
    """Return the ``network, x, y, z`` of a fit's regions, indexed by name, in the fit's order.

    Regions have the names that the data gave them, or else the atlas's. Simulated regions are
    numbered, with the networks and places of the simulated brain. Unknown places are missing.
    A ``harvard48`` region, which spans both hemispheres, is placed at its centre, near the midline.
    """
    if not 0 <= view < len(predictor.layouts):
        atlases = some(f"{n} ({one.atlas})" for n, one in enumerate(predictor.layouts))
        raise InputError(f"view must be the number of one of the fit's atlases: {atlases}.")
    return layout_regions(predictor.layouts[view], cohort.simulated)


def layout_regions(layout: Layout, simulated: bool, fetch: bool = True) -> pd.DataFrame:
    """Return the table of ``regions_of`` for a layout.

    ``fetch`` allows nilearn to download a Schaefer atlas, for the places of its regions.
    """
    if layout.parcels == "subject":
        raise InputError(
            f"The parcels of {layout.atlas} were fitted per subject, so a region is another place "
            "in each, and an average map would mean nothing. Fit with parcels=group."
        )
    table = pd.DataFrame({"name": numbered(layout.n_regions)})
    if layout.parcels == "given" and simulated:
        table = table.merge(_simulated_table(layout.atlas), how="left")
    elif layout.parcels == "given":
        # pandas numbers unnamed columns from 0, where an atlas's labels begin at 1.
        from_zero = list(layout.regions) == list(map(str, range(layout.n_regions)))
        names = numbered(layout.n_regions) if from_zero else layout.regions
        table = describe_regions(layout.atlas, names, fetch=fetch)
    regions = table.set_index("name").rename_axis("region").reindex(columns=["network", *"xyz"])
    regions["network"] = regions["network"].astype(object).where(pd.notna, NO_NETWORK)
    return regions.astype(dict.fromkeys("xyz", float))


def is_bilateral(regions: pd.DataFrame) -> bool:
    """Tell whether these are the regions of ``harvard48``, which each span both hemispheres."""
    table = region_table("harvard48")
    assert table is not None
    return bool(regions.index.isin(table["name"]).all())


def open_fit(
    predictor: "Predictor", cohort: Cohort, kind: type[Kind], checkpoint: str | None, view: int
) -> tuple[Kind, "Tensor", pd.Index]:
    """Return a fit's frozen network, the matrices that it sees of a cohort, and its regions."""
    import torch

    names = regions_of(predictor, cohort, view).index
    if not isinstance(predictor.checkpoint(checkpoint, view).model, kind):
        name = predictor.configuration.model.name
        raise InputError(
            f"This interprets {kind.__name__}, but the fit is of {name}. "
            f"Choose a fit with model={kind.__name__.lower()}."
        )
    if not len(cohort):
        raise InputError("There are no subjects to average over. Pass at least one.")
    network = cast(Kind, predictor.network(checkpoint, view).requires_grad_(False))
    return network, torch.from_numpy(predictor.inputs(cohort)[view].matrices), names


def network_order(regions: pd.DataFrame) -> list[str]:
    """Return the networks that have a region: Yeo's in their usual order, and ``Other`` last."""
    present = set(regions["network"])
    usual = [*YEO_NETWORKS, *sorted(present - {*YEO_NETWORKS, NO_NETWORK}), NO_NETWORK]
    return [network for network in usual if network in present]


def by_network(edges: pd.DataFrame, regions: pd.DataFrame) -> pd.DataFrame:
    """Average a map within each pair of networks, without the diagonal and missing values."""
    networks, order = regions.loc[edges.index, "network"].to_numpy(), network_order(regions)
    member = (networks[:, None] == np.array(order)).astype(float)
    counted = edges.notna().to_numpy() & ~np.eye(len(edges), dtype=bool)
    sums, counts = (member.T @ values @ member for values in (np.where(counted, edges, 0), counted))
    return pd.DataFrame(sums / np.where(counts > 0, counts, np.nan), order, order)


def top_connections(edges: pd.DataFrame, count: int = 10) -> pd.DataFrame:
    """Return the ``first`` and ``second`` region and the ``score`` of a map's highest edges."""
    check_count("count", count)
    rows, columns = np.triu_indices(len(edges), 1)
    ends = {"first": edges.index[rows], "second": edges.index[columns]}
    table = pd.DataFrame({**ends, "score": edges.to_numpy()[rows, columns]}).dropna()
    return table.nlargest(count, "score").reset_index(drop=True)


def check_count(name: str, value: int, least: int = 1) -> None:
    """Refuse what is not a whole number of at least ``least``."""
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}.")


def _simulated_table(atlas: str) -> pd.DataFrame:
    if not 2 <= (size := atlas_size(atlas) or 0) <= LARGEST_ATLAS:
        return pd.DataFrame({"name": numbered(1)})
    brain = Brain()
    labels = brain.labels(atlas)
    table = pd.DataFrame(brain.coordinates, columns=["x", "y", "z"]).groupby(labels).mean()
    networks = [f"Simulated {chr(65 + n)}" for n in brain.networks[brain.main_areas(labels)]]
    return table.assign(name=numbered(size), network=networks)
