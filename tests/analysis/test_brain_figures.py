from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose

from edgequad_lib import InputError
from edgequad_lib.analysis.brain_figures import (
    network_colours,
    plot_connections,
    plot_map,
    plot_motifs,
    plot_networks,
)
from edgequad_lib.connectomes.atlases import region_table

NAMES = ["a", r"$\b$", "c"]
REGIONS = pd.DataFrame(
    {"network": ["Default", "Visual", "Default"], "x": [-30, 0, 40], "y": [10, -80, 5], "z": 20.0},
    NAMES,
)
EDGES = pd.DataFrame([[0, 1, 2], [1, 0, -3], [2, -3, 0]], NAMES, NAMES)


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close(figure)


def test_a_network_keeps_its_colour_whichever_others_are_present():
    every = network_colours(region_table("aal116"))
    assert len(set(every.values())) == 8
    assert network_colours(REGIONS) == {name: every[name] for name in ("Visual", "Default")}


def test_a_map_is_grouped_by_network_and_centred_on_zero(ax):
    image = plot_map(EDGES, REGIONS, ax)
    assert_allclose(image.get_array(), [[0, 1, -3], [1, 0, 2], [-3, 2, 0]])
    assert image.get_clim() == (-3, 3)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["VIS", "DMN"]
    assert_allclose(ax.get_yticks(), [0, 1.5])


def test_a_network_map_shows_the_means(ax):
    image = plot_networks(EDGES.abs(), REGIONS, ax, vmax=5)
    assert_allclose(image.get_array().filled(np.nan), [[np.nan, 2], [2, 2]])
    assert image.get_clim() == (0, 5)


def test_a_triad_joins_its_centre_to_both_ends_and_names_stay_text(ax):
    plot_motifs(pd.DataFrame({"centre": ["c"], "own": "a", "relayed": NAMES[1]}), REGIONS, ax)
    visual, a, c = ax.collections[0].get_offsets()
    ends = [patch.get_path().vertices[[0, -1]] for patch in ax.patches]
    assert_allclose(ends, [[c, a], [c, visual]])
    assert to_hex(ax.collections[0].get_facecolors()[0]) == network_colours(REGIONS)["Visual"]
    assert [text.get_text() for text in ax.texts] == ["c", "a", r"\$\b\$"]


def test_connections_are_drawn_between_their_regions_places(ax):
    connections = pd.DataFrame({"first": ["a"], "second": "c"})
    plot_connections(connections, REGIONS, ax, views="z")
    (line,) = ax.figure.axes[-1].lines
    assert sorted(line.get_xydata().tolist()) == [[-30, 10], [40, 5]]
    with pytest.raises(InputError, match="places of the regions a, c"):
        plot_connections(connections, REGIONS.assign(x=np.nan), ax)


@pytest.mark.parametrize(("atlas", "sides"), [("harvard48", set()), ("aal116", {"L", "R"})])
def test_regions_of_both_hemispheres_are_given_no_side(atlas, sides, ax):
    regions = region_table(atlas).set_index("name")
    plot_connections(pd.DataFrame([regions.index[:2]], columns=["first", "second"]), regions, ax)
    assert {text.get_text() for one in ax.figure.axes for text in one.texts} == sides


def test_the_labels_of_small_networks_do_not_cover_each_other(ax):
    regions = region_table("aal116").set_index("name")
    plot_map(pd.DataFrame(1.0, regions.index, regions.index), regions, ax)
    ax.figure.set_size_inches(2.6, 2.6)
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert not any(first.overlaps(second) for first, second in pairwise(boxes))
