"""Which connections go with a stored model's predictions, in which direction, and how steadily.

Every fit stores its activation pattern (see ``training/patterns.py``). Here the patterns of one
configuration's fits are averaged, summed by brain network, and drawn.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm
from safetensors.numpy import load

from edgequad_lib.analysis.brain_figures import (
    network_legend,
    plot_connections,
    plot_map,
    plot_networks,
)
from edgequad_lib.analysis.region_maps import (
    is_bilateral,
    layout_regions,
    network_order,
    subjects_of,
)
from edgequad_lib.analysis.style import DIVERGING, Canvas, panels
from edgequad_lib.cohorts.cohort import Cohort
from edgequad_lib.connectomes.atlases import clustering_of
from edgequad_lib.connectomes.scans import Layout
from edgequad_lib.errors import InputError
from edgequad_lib.experiments.choices import with_commonest_input
from edgequad_lib.experiments.runs import Run, chosen_fits
from edgequad_lib.files import write_files, written_in
from edgequad_lib.spreadsheets import to_csv
from edgequad_lib.training.patterns import PATTERN_FILE, edge_pattern, stored_patterns

#: The share of all edges that count as a fit's strongest, and the fewest that do.
TOP_SHARE, FEWEST_TOP = 0.01, 5
#: Fits of this format stored a pattern over all their training subjects.
_FORMAT_ACROSS_SITES = 2
_IN_BARS, _ON_BRAIN = 15, 30
_NOT_ALWAYS_WRITTEN = ("edges", "networks", "brain", "selected")
_POSITIVE, _NEGATIVE = "#B2182B", "#2166AC"


@dataclass(frozen=True, eq=False)
class Pattern:
    """The patterns of several fits, on one atlas and for one output.

    Attributes
    ----------
    towards : str
        The class or the target that a positive weight points to.
    regions : DataFrame
        ``network, x, y, z``, indexed by name.
    by_fit : ndarray of shape (n_fits, n_edges)
    selected : ndarray of shape (n_fits, n_edges), optional
        For a model that reads only some edges, as ``cpm`` does: those that each fit selected.
    """

    atlas: str
    towards: str
    regions: pd.DataFrame
    by_fit: np.ndarray
    selected: np.ndarray | None = None

    @property
    def is_placed(self) -> bool:
        """Whether the place of every region is known."""
        return bool(self.regions[["x", "y", "z"]].notna().all(axis=None))

    def edges(self) -> pd.DataFrame:
        """Return a row for each edge, the strongest first; see ``Explanation.edges``."""
        names, networks = self.regions.index, self.regions["network"].to_numpy()
        a, b = np.triu_indices(len(names), 1)
        weights, sizes = self.by_fit.mean(axis=0), np.abs(self.by_fit)
        n_top = min(len(a), max(FEWEST_TOP, round(TOP_SHARE * len(a))))
        in_top = sizes >= np.sort(sizes, axis=1)[:, [-n_top]]
        table = {
            **{"region_a": names[a], "region_b": names[b], "weight": weights},
            "sd": pd.DataFrame(self.by_fit).std().to_numpy(),
            "same_sign": (self.by_fit * weights > 0).mean(axis=0),
            "in_top": (in_top & (sizes > 0)).mean(axis=0),
            **{"network_a": networks[a], "network_b": networks[b]},
            **{"atlas": self.atlas, "towards": self.towards},
        }
        if self.selected is not None:
            table["selected"] = self.selected.mean(axis=0)
        return pd.DataFrame(table).iloc[np.argsort(-np.abs(weights), kind="stable")]

    def networks(self) -> pd.DataFrame:
        """Return a row for each pair of networks; see ``Explanation.networks``."""
        edges, order = self.edges(), pd.Index(network_order(self.regions))
        ranks = np.sort([order.get_indexer(edges[end]) for end in ("network_a", "network_b")], 0)
        weights = edges["weight"].to_numpy()
        signed = {"sum": weights, "positive": weights.clip(min=0), "negative": weights.clip(max=0)}
        pairs = pd.DataFrame({"n_edges": 1, **signed}).groupby(list(ranks)).sum()
        a, b = (order[pairs.index.get_level_values(level)] for level in (0, 1))
        table = pd.DataFrame({"network_a": a, "network_b": b}).join(pairs.reset_index(drop=True))
        table["mean"] = table["sum"] / table["n_edges"]
        return table.assign(atlas=self.atlas, towards=self.towards)

    def matrix(self) -> pd.DataFrame:
        """Return the mean pattern as a symmetric table of regions, with an empty diagonal."""
        values = np.full((len(self.regions),) * 2, np.nan)
        a, b = np.triu_indices(len(values), 1)
        values[a, b] = values[b, a] = self.by_fit.mean(axis=0)
        return pd.DataFrame(values, self.regions.index, self.regions.index)

    def agreement(self) -> float:
        """Return the mean correlation between two fits' patterns; missing for a single fit."""
        varied = self.by_fit[np.ptp(self.by_fit, axis=1) > 0]
        if len(varied) < 2:
            return np.nan
        return float(np.corrcoef(varied)[np.triu_indices(len(varied), 1)].mean())


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The patterns of one configuration: one for each atlas and, past two classes, each class.

    Attributes
    ----------
    patterns : list of Pattern
    description : str
        The data, the model and the number of fits.
    n_not_learned : int
        How many more fits there are, which are left out because they did not learn.
    within_sites : bool, optional
        If there are several sites: whether subjects were compared only with those of their own.
    """

    patterns: list[Pattern]
    description: str
    n_not_learned: int = 0
    within_sites: bool | None = None

    def __repr__(self) -> str:
        return f"Explanation({self.description})"

    @property
    def edges(self) -> pd.DataFrame:
        """A row for each edge, the strongest first.

        ``weight`` is how much the edge between ``region_a`` and ``region_b`` rises when the model's
        output moves one standard deviation ``towards`` a class or a higher target. It is a mean
        over fits, and ``sd`` is its standard deviation. ``same_sign`` is the share of fits that
        agree on its sign, and ``in_top`` the share that have it among their strongest 1% of edges.
        For a model that selects edges, ``selected`` is the share of fits that selected it.
        """
        return pd.concat([pattern.edges() for pattern in self.patterns], ignore_index=True)

    @property
    def selected(self) -> pd.DataFrame | None:
        """The rows of ``edges`` that some fit selected, those that most fits did first.

        None unless the model selects edges, as ``cpm`` does.
        """
        if "selected" not in (edges := self.edges):
            return None
        return edges[edges["selected"] > 0].sort_values("selected", ascending=False, kind="stable")

    @property
    def networks(self) -> pd.DataFrame:
        """A row for each pair of networks: its ``n_edges`` and the ``sum`` of their weights.

        ``positive`` and ``negative`` are the two parts of the sum. Large networks have large sums,
        so compare pairs by their ``mean``.
        """
        return pd.concat([pattern.networks() for pattern in self.patterns], ignore_index=True)

    def caption(self) -> str:
        """Say what the weights mean, and what they do not."""
        text = (
            f"{self.description}. A weight is the change in an edge that goes with one standard "
            "deviation of the model's output over its training subjects (Haufe et al., 2014), in "
            "the unit of the connectivity that the model read."
        )
        if self.within_sites:
            text += " It is taken within sites, so differences between scanners do not enter it."
        elif self.within_sites is not None:
            text += (
                " Version 0.2.0 stored it over all sites together, so it may show how they differ. "
                "For a pattern within sites, train again into a new folder."
            )
        if np.isfinite(agreement := np.mean([one.agreement() for one in self.patterns])):
            text += (
                f" Two fits' patterns correlate at {agreement:.2f} on average. The fits share "
                "training subjects, so they agree on some noise as well."
            )
        if (selected := self.selected) is not None:
            text += (
                f" The model selects edges: {(selected['selected'] == 1).sum()} in every fit, and "
                f"{len(selected)} in at least one."
            )
        for atlas in dict.fromkeys(one.atlas for one in self.patterns if not one.is_placed):
            text += f" There is no glass brain of {atlas}: {_why_unplaced(atlas)}."
        if self.n_not_learned:
            text += f" Fits that did not learn are left out: {self.n_not_learned}."
        return f"{text} A pattern means something only if the model predicts better than chance."

    def figures(self) -> dict[str, Canvas]:
        """Draw the strongest ``edges``, all edges by ``networks``, and the glass ``brain``.

        There is no glass brain where the regions' places are unknown. The figures of a second and
        further patterns have a number after their names.
        """
        figures = {}
        for number, pattern in enumerate(self.patterns, 1):
            atlas = f", {pattern.atlas}" if len(self.patterns) > 1 else ""
            title = f"{self.description}{atlas}. Red: stronger towards {pattern.towards}."
            for name, figure in _figures(pattern, title):
                figures[name if number == 1 else f"{name}-{number}"] = figure
        return figures


def explain(
    run: Run | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    dataset: str | Cohort | None = None,
    **which: Any,
) -> Explanation:
    """Find the connections that go with a stored model's predictions.

    Parameters
    ----------
    run : Run or path
    out : path, optional
        A folder for ``edges.csv``, ``networks.csv``, ``explanation.txt``, and the figures as PNG,
        SVG and PDF; for ``cpm``, also ``selected.csv``. A file of the user's own in it is never
        replaced.
    dataset : str or Cohort, optional
        The name of the dataset to explain, if the run has several. Fits that stored no pattern
        need the cohort itself, from which it is then worked out.
    **which
        Columns of ``scores.csv`` that pick the fits, as in ``load_model``: ``model="ridge"``,
        ``atlas="cc200"``, ``seed=42``.

    Returns
    -------
    Explanation
    """
    run = run if isinstance(run, Run) else Run(run)
    cohort = dataset if isinstance(dataset, Cohort) else None
    if cohort is None and dataset is not None:
        which["dataset"] = dataset
    explanation = explanation_of(run, chosen_fits(run, **which), cohort)
    if out is not None:
        files: dict[str, bytes | str | None] = {"edges.csv": to_csv(explanation.edges.round(7))}
        files["networks.csv"] = to_csv(explanation.networks.round(7))
        if (selected := explanation.selected) is not None:
            files["selected.csv"] = to_csv(selected.round(7))
        captions = [explanation.caption()]
        for name, figure in explanation.figures().items():
            files |= {f"{name}.{kind}": figure.file(kind) for kind in ("png", "svg", "pdf")}
            captions.append(f"{name}: {figure.caption}")
        files["explanation.txt"] = "\n\n".join(captions) + "\n"
        # A file of an earlier explanation would pass for one of these.
        ours = [path for path in Path(out).glob("*") if path.name in written_in(Path(out))]
        earlier = [path.name for path in ours if path.stem.split("-")[0] in _NOT_ALWAYS_WRITTEN]
        write_files(Path(out), dict.fromkeys(earlier) | files)
    return explanation


def explanation_of(
    run: Run, fits: pd.DataFrame, cohort: Cohort | None = None, fetch: bool = True
) -> Explanation:
    """Explain some rows of ``Run.fits`` that are of one configuration.

    ``fetch`` allows nilearn to download a Schaefer atlas, for the places of its regions.
    """
    n_fits, fits = len(fits), with_commonest_input(fits)
    first, learned = fits.iloc[0], fits[fits["not_learned"] == ""]
    _check_explainable(fits, learned)
    each = {fit_id: _patterns_of(run, fit_id, cohort) for fit_id in learned["fit_id"]}
    # Earlier versions did not mark a regression that predicts a constant. Its pattern is all zeros.
    each = {fit_id: one for fit_id, one in each.items() if any(map(np.any, one[1]))}
    found = list(each.values())
    if not found:
        raise InputError(
            f"Every fit of {first['model']} gives all its subjects the same output, so no "
            "connection goes with its predictions. For cpm, this means that it selected no edge."
        )
    task, patterns = run.task(first["fit_id"]), []
    outputs = dict(enumerate(task.classes or [f"higher {task.column}"]))
    if len(outputs) == 2:  # the two classes' patterns differ only in sign
        del outputs[0]
    for view, layout in enumerate(found[0][0]):
        regions = layout_regions(layout, bool(first["simulated"]), fetch)
        for output, towards in outputs.items():
            by_fit = np.array([arrays[view][output] for _, arrays in found], float)
            selected = _selected(run, list(each), view, output, by_fit)
            patterns.append(Pattern(layout.atlas, towards, regions, by_fit, selected))
    description = (
        f"{'Simulated' if first['simulated'] else 'Real'} data, n = {first['n_subjects']}: "
        f"{first['model']} on {first['connectivity']} connectivity, {first['atlas']}, "
        f"{len(found)} {'fit' if len(found) == 1 else 'fits'}"
    )
    if len(fits) < n_fits:
        description += f" of {n_fits}, as the others chose another input"
    within_sites = are_within_sites(run, list(each))
    return Explanation(patterns, description, len(fits) - len(found), within_sites)


def are_within_sites(run: Run, fit_ids: list[str]) -> bool | None:
    """Tell whether the patterns compare subjects within sites; None if there is one site."""
    if run.subjects(fit_ids[0])["site"].nunique() < 2:
        return None
    return all(run.record(fit_id)["format"] != _FORMAT_ACROSS_SITES for fit_id in fit_ids)


def _selected(
    run: Run, fit_ids: list[str], view: int, output: int, patterns: np.ndarray
) -> np.ndarray | None:
    """Mark the edges that each fit has a coefficient for; None if the model uses every edge."""
    marks = []
    for fit_id in fit_ids:
        record, arrays = run.record(fit_id), {}
        with suppress(InputError):  # a run's predictors may have been deleted to save room
            files = {} if record["epochs"] else run.files(fit_id, "predictor.safetensors")
            arrays = load(files["predictor.safetensors"]) if files else {}
        last = record["kept"][-1]["checkpoint"] if record["kept"] else "best"
        if (weights := arrays.get(f"{view}/{last}/weights")) is None:
            return None
        marks.append(weights[output, : patterns.shape[1]] != 0)
    # An edge that is the same in everybody has no coefficient in any model, and no pattern.
    varies = np.abs(patterns) > 1e-3 * np.abs(patterns).max()
    return np.array(marks) if (varies & ~np.array(marks)).any() else None


def _why_unplaced(atlas: str) -> str:
    if clustering_of(atlas):
        return "its parcels were fitted to the data, and their places are not stored"
    if atlas.startswith("schaefer"):
        return (
            "its regions' places come from nilearn's copy of the atlas, which was not read or has "
            "other names. Run edgequad explain when online, or with NILEARN_DATA set to a folder "
            "that has the atlas"
        )
    return (
        "the places and networks of its regions are not known. If it is a standard atlas, train "
        "with its name as the atlas, on regions that are unnamed or have the atlas's own names"
    )


def _check_explainable(fits: pd.DataFrame, learned: pd.DataFrame) -> None:
    first = fits.iloc[0]
    if first["connectivity"] == "none":
        raise InputError(f"{first['model']} reads no connections. Choose another model.")
    if learned.empty:
        raise InputError(
            f"No fit of {first['model']} learned ({first['not_learned']}), so its pattern would be "
            "noise. The run's summary says what to try."
        )
    if first["parcels"] == "group" and len(fits) > 1:
        raise InputError(
            f"Each fit found its own parcels for {first['atlas']}, so their edges cannot be "
            "averaged. Choose one fit, by its seed and fold."
        )


def _patterns_of(
    run: Run, fit_id: str, cohort: Cohort | None
) -> tuple[list[Layout], list[np.ndarray]]:
    """Return each atlas's layout and pattern: the stored ones, or else from the cohort."""
    record = run.record(fit_id)
    if PATTERN_FILE in record["files"]:
        layouts = [Layout(**layout) for layout in record["layouts"]]
        return layouts, stored_patterns(run.files(fit_id, PATTERN_FILE))
    if cohort is None:
        raise InputError(
            "These fits come from a release that stored no patterns. To work them out, "
            "give edgequad explain the dataset that the run was fitted on."
        )
    predictor = run.predictor(fit_id)
    inputs = predictor.inputs(subjects_of(run, fit_id, cohort, "train"))
    patterns = [
        edge_pattern(
            seen.matrices, predictor.checkpoint(view=view).predict(seen), seen.subjects["site"]
        )
        for view, seen in enumerate(inputs)
    ]
    return predictor.layouts, patterns


def _figures(pattern: Pattern, title: str) -> Iterator[tuple[str, Canvas]]:
    edges, regions = pattern.edges(), pattern.regions
    bars = edges.head(_IN_BARS)
    with panels(1, f"{title} Dots: fits.", height=0.7 + 0.2 * len(bars)) as (figure, [axis]):
        rows, colours = np.arange(len(bars)), np.where(bars["weight"] > 0, _POSITIVE, _NEGATIVE)
        axis.barh(rows, bars["weight"], color=colours, alpha=0.75)
        fits = pattern.by_fit[:, bars.index]
        axis.plot(fits.ravel(), np.tile(rows, len(fits)), ".", color="black", markersize=2)
        names = bars["region_a"].str[:38] + " – " + bars["region_b"].str[:38]
        axis.set_yticks(rows, names, fontsize="small")
        axis.set(xlabel="Weight", ylim=(len(bars) - 0.5, -0.5))
    yield "edges", figure

    def scale(values: Any) -> dict[str, Any]:
        """Put zero at white, even if all the weights have one sign."""
        largest = np.abs(values).max() or 1
        return {"cmap": DIVERGING, "vmin": -largest, "vmax": largest}

    has_networks, matrix = regions["network"].nunique() > 1, pattern.matrix()
    with panels(1 + has_networks, title, height=3.1) as (figure, axes):
        image = plot_map(matrix, regions, axes[0], **scale(edges["weight"]))
        figure.colorbar(image, label="Weight", shrink=0.7)
        if has_networks:
            image = plot_networks(matrix, regions, axes[1], **scale(pattern.networks()["mean"]))
            figure.colorbar(image, label="Mean weight", shrink=0.7)
    yield "networks", figure

    strongest = edges.head(min(_ON_BRAIN, max(FEWEST_TOP, len(regions) // 2)))
    if pattern.is_placed and strongest["weight"].any():
        lines = strongest.rename(
            columns={"region_a": "first", "region_b": "second", "weight": "score"}
        )
        title += f" The {len(lines)} strongest edges."
        if is_bilateral(regions):
            title += " Each region spans both hemispheres, so the view is from the side."
        with panels(1, title, height=3) as (figure, [axis]):
            # nilearn draws where the panel is now, so no layout may move it afterwards.
            figure.set_layout_engine("none")
            axis.set_position((0.01, 0.17, 0.86, 0.68))
            plot_connections(lines, regions, axis, signed=True)
            weights = ScalarMappable(CenteredNorm(0, lines["score"].abs().max()), DIVERGING)
            figure.colorbar(weights, figure.add_axes((0.885, 0.27, 0.015, 0.5)), label="Weight")
            figure.legend(handles=network_legend(regions), loc="lower center", ncols=4)
        yield "brain", figure
