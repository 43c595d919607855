"""Pictures of maps of edges: by network, on a circle, and on a glass brain.

``regions`` is a table from ``region_maps.regions_of``. Each function draws into ``ax``, or into
the current axes. None needs a network connection.
"""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from sklearn.isotonic import isotonic_regression

from edgequad_lib.analysis.region_maps import NO_NETWORK, by_network, is_bilateral, network_order
from edgequad_lib.analysis.style import DIVERGING, SEQUENTIAL
from edgequad_lib.connectomes.atlases import YEO_NETWORKS
from edgequad_lib.errors import InputError, some

# Okabe and Ito's colour-blind safe colours, each near the hue that Yeo's network usually has.
_COLOURS = ("#000000", "#56B4E9", "#009E73", "#CC79A7", "#F0E442", "#E69F00", "#D55E00")
_GREY = "#BBBBBB"
#: The share of a map's side that one label needs.
_LABEL_SHARE = 0.06
_SHORT = dict(zip(YEO_NETWORKS, ("VIS", "SMN", "DAN", "VAN", "LN", "FPCN", "DMN"), strict=True))


def network_colours(regions: pd.DataFrame) -> dict[str, str]:
    """Return each network's colour. A Yeo network has the same one in every figure."""
    order = network_order(regions)
    colours = {network: _COLOURS[n % len(_COLOURS)] for n, network in enumerate(order)}
    colours |= dict(zip(YEO_NETWORKS, _COLOURS, strict=True)) | {NO_NETWORK: _GREY}
    return {network: colours[network] for network in order}


def network_legend(regions: pd.DataFrame) -> list[Line2D]:
    """Return the ``handles`` of a legend of the networks."""
    return [
        Line2D([], [], ls="", marker="o", mfc=colour, mec="0.3", label=_plain(network))
        for network, colour in network_colours(regions).items()
    ]


def plot_map(
    edges: pd.DataFrame, regions: pd.DataFrame, ax: Axes | None = None, **style: Any
) -> AxesImage:
    """Draw every edge, with the regions grouped by network. ``style`` goes to ``imshow``."""
    ax, grouped = ax or plt.gca(), _grouped(regions)
    image = ax.imshow(edges.loc[grouped.index, grouped.index], **_scale(edges) | style)
    sizes = grouped["network"].value_counts(sort=False)
    ends = sizes.cumsum().to_numpy() - 0.5
    for end in ends[:-1]:
        ax.axhline(end, color="0.6", linewidth=0.4)
        ax.axvline(end, color="0.6", linewidth=0.4)
    # The labels of small networks move apart, as little as they can, so that none covers another.
    steps = min(_LABEL_SHARE, 1 / len(sizes)) * len(grouped) * np.arange(len(sizes))
    places = isotonic_regression(ends - sizes.to_numpy() / 2 - steps) + steps
    places = places.clip(-0.5, len(grouped) - 0.5)
    _label(ax, places, list(sizes.index), "Regions, by brain system")
    return image


def plot_networks(
    edges: pd.DataFrame, regions: pd.DataFrame, ax: Axes | None = None, **style: Any
) -> AxesImage:
    """Draw a map's mean for each pair of networks. ``style`` goes to ``imshow``."""
    ax, means = ax or plt.gca(), by_network(edges, regions)
    image = ax.imshow(means, **_scale(means) | style)
    _label(ax, np.arange(len(means)), list(means.index), "Brain system")
    return image


def plot_motifs(triads: pd.DataFrame, regions: pd.DataFrame, ax: Axes | None = None) -> None:
    """Put the regions on a circle, coloured by network, and join those of each triad.

    A triad, from ``saliency.triads``, is two chords from its centre: solid to ``own`` and dashed to
    ``relayed``. Only the regions of a triad are named.
    """
    ax, grouped = ax or plt.gca(), _grouped(regions)
    degrees = pd.Series(90 - 360 * (np.arange(len(grouped)) + 0.5) / len(grouped), grouped.index)
    turns = np.exp(1j * np.radians(degrees))
    place = {name: (turn.real, turn.imag) for name, turn in turns.items()}
    for end, dashes in (("own", "-"), ("relayed", "--")):
        for centre, other in triads[["centre", end]].drop_duplicates().to_numpy():
            bend = 0.15 * np.add(place[centre], place[other])
            path = Path([place[centre], bend, place[other]], [Path.MOVETO, *[Path.CURVE3] * 2])
            ax.add_patch(PathPatch(path, fill=False, ec="0.35", lw=0.8, ls=dashes, alpha=0.8))
    colours = list(grouped["network"].map(network_colours(regions)))
    size = min(60, 3200 / len(grouped))
    across, up = np.transpose(list(place.values()))
    ax.scatter(across, up, size, colours, ec="0.3", lw=0.4, zorder=3)
    for name in pd.unique(triads[["centre", "own", "relayed"]].to_numpy().ravel()):
        left = place[name][0] < 0
        ax.text(
            1.06 * place[name][0],
            1.06 * place[name][1],
            _plain(name),
            rotation=degrees[name] + 180 * left,
            rotation_mode="anchor",
            ha="right" if left else "left",
            va="center",
            fontsize=7,
        )
    reach = 1.15 + 0.03 * min(grouped.index.str.len().max(), 25)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    ax.legend(handles=network_legend(regions), loc="center left", bbox_to_anchor=(1, 0.5))


def plot_connections(
    connections: pd.DataFrame,
    regions: pd.DataFrame,
    ax: Axes | None = None,
    views: str = "xyz",
    signed: bool = False,
) -> None:
    """Draw the rows of ``region_maps.top_connections`` on nilearn's glass brain.

    The regions that they join are coloured by network. ``views`` is nilearn's ``display_mode``.
    With ``signed``, a line's colour shows the sign and the size of its ``score``, on the scale of
    ``plot_map``, and a region's dot grows with the sizes of its lines. Regions that span both
    hemispheres are by default seen from the side alone, where there is no left or right.
    """
    from nilearn.plotting import plot_connectome

    ends = connections[["first", "second"]]
    joined = regions.loc[pd.unique(ends.to_numpy().ravel())]
    if unplaced := list(joined.index[joined[["x", "y", "z"]].isna().any(axis=1)]):
        raise InputError(
            f"The places of the regions {some(unplaced, 4)} are unknown. Fill the columns x, y and "
            "z of the table of regions with MNI coordinates, in millimetres."
        )
    adjacency = np.zeros((len(joined), len(joined)))
    first, second = (joined.index.get_indexer(ends[end]) for end in ends)
    adjacency[first, second] = adjacency[second, first] = connections["score"] if signed else 1
    style: dict[str, Any] = {"node_size": 45, "edge_kwargs": {"color": "#0072B2", "linewidth": 1.6}}
    if signed:
        largest, strengths = np.abs(adjacency).max(), np.abs(adjacency).sum(axis=1)
        style = {"edge_cmap": DIVERGING, "edge_vmin": -largest, "edge_vmax": largest}
        style["node_size"] = 10 + 60 * strengths / strengths.max()
    if views == "xyz":
        views = "x" if is_bilateral(regions) else "ortho"
    plot_connectome(
        adjacency,
        joined[["x", "y", "z"]].to_numpy(),
        node_color=list(joined["network"].map(network_colours(regions))),
        node_kwargs={"edgecolors": "0.2", "linewidths": 0.5},
        display_mode=views,
        axes=ax or plt.gca(),
        colorbar=False,
        **style,
    )


def _grouped(regions: pd.DataFrame) -> pd.DataFrame:
    rank = {network: number for number, network in enumerate(network_order(regions))}
    return regions.sort_values("network", key=lambda names: names.map(rank), kind="stable")


def _scale(values: pd.DataFrame) -> dict[str, Any]:
    largest, signed = values.abs().max(axis=None), (values < 0).any(axis=None)
    cmap = plt.get_cmap(DIVERGING if signed else SEQUENTIAL).with_extremes(bad="0.85")
    return {"cmap": cmap, "vmin": -largest * signed, "vmax": largest, "interpolation": "nearest"}


def _label(ax: Axes, places: np.ndarray, networks: Sequence[str], what: str) -> None:
    labels = [_plain(_SHORT.get(name, name.removeprefix("Simulated "))) for name in networks]
    ax.set_xticks(places, labels, rotation=90 * (max(map(len, labels)) > 1))
    ax.set_yticks(places, labels)
    ax.tick_params(length=0, labelsize=7.5)
    ax.set(xlabel=what, ylabel=what)


def _plain(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$") if plt.rcParams["text.parse_math"] else text
