import numpy as np
import pytest
import torch

from edgequad_lib.models.brainood_released import BrainOODReleased, edges_beyond_quantile
from tests.models.graph_cases import correlations, prepared
from tests.models.plain.brainood_released import plain
from tests.models.plain.compare import assert_same


@pytest.mark.parametrize(
    "options",
    [
        {"n_classes": 2},
        {"n_classes": 3, "bottleneck_weight": 1, "temperature": 0.5},
        {"n_classes": 2, "features": "raw", "ranking": "absolute"},
        {"n_classes": 2, "graph": "raw", "reconstruction_weight": 0},
    ],
)
def test_equals_its_transcription(options):
    network, batch = prepared(BrainOODReleased, width=7, draws=2, **options)
    assert_same(network, plain(network), batch)


def test_the_graph_keeps_strong_negative_edges_and_self_loops():
    matrix = torch.tensor(
        [[1, 0.5, -0.6, 0.1], [0.5, 1, -0.4, 0.2], [-0.6, -0.4, 1, 0], [0.1, 0.2, 0, 1]]
    )
    edges = edges_beyond_quantile(matrix[None], 0.375, "signed")  # the highest 6 of 16 entries
    expected = [[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]
    assert edges.matrix(edges.present)[0].tolist() == expected


@pytest.mark.parametrize("density", [0.001, 0.2, 0.55, 1.0])
def test_each_subjects_graph_follows_its_own_quantile(density):
    matrices = correlations(5, 11).double()
    matrices = (matrices + matrices.mT) / 2
    edges = edges_beyond_quantile(matrices, density, "signed")
    for matrix, graph in zip(matrices.numpy(), edges.matrix(edges.present), strict=True):
        cut = np.sort(matrix, axis=None)[int((1 - density) * 121)]
        np.testing.assert_array_equal(graph, np.abs(matrix) >= cut)


def test_each_pass_through_the_encoder_has_its_own_dropout_of_the_mask():
    network, batch = prepared(BrainOODReleased, width=7)
    dropped = []
    network.encoder.register_forward_pre_hook(lambda _, inputs: dropped.append(inputs[0] == 0))
    network(batch)
    assert len({one.numpy().tobytes() for one in dropped}) == len(dropped) == 6
    assert all(one[0].equal(one[1]) for one in dropped)  # the subjects share a draw


def test_edge_scores_are_the_mean_of_the_two_directions_that_evaluation_samples_from():
    network, batch = prepared(BrainOODReleased, width=7)
    seen = []
    network.sampler.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    network.eval()(batch)
    directed = seen[1].matrix(seen[0])
    assert not torch.allclose(directed, directed.mT)
    torch.testing.assert_close(network.edge_scores(batch.matrices), (directed + directed.mT) / 2)
