import pytest
import torch
from torch import nn
from torch_geometric.nn import DenseGINConv

from edgequad_lib.layers.common import count_weights
from edgequad_lib.models.gin import GIN, GINEncoder, GINLayer
from tests.models.graph_cases import prepared, with_ties
from tests.models.plain.compare import assert_same
from tests.models.plain.gin import plain


@pytest.mark.parametrize(
    "options", [{}, {"depth": 1, "ranking": "absolute"}, {"depth": 3, "activation": "gelu"}]
)
def test_equals_its_transcription(options):
    network, batch = prepared(GIN, width=7, **options)
    assert_same(network, plain(network), with_ties(batch))


def test_a_layer_is_pygs_gin_convolution():
    layer, conv = GINLayer(4, 6, "relu").eval(), DenseGINConv(nn.Identity())
    conv.nn = nn.Sequential(nn.Flatten(0, 1), *layer.children())
    nodes, adjacency = torch.randn(3, 5, 4), torch.rand(3, 5, 5)
    torch.testing.assert_close(layer(nodes, adjacency + torch.eye(5)), conv(nodes, adjacency))


def test_the_self_weight_gives_pygs_epsilon_and_the_code_is_one_hot():
    encoder = GINEncoder(5, 6, 1, 0.0, "relu", self_weight=0.4, one_hot=3.0).eval()
    conv = DenseGINConv(nn.Identity(), eps=0.4 * 5)
    conv.nn = nn.Sequential(nn.Flatten(0, 1), *encoder.layers[0].children())
    nodes, adjacency = torch.randn(3, 5, 5), torch.rand(3, 5, 5)
    coded = nodes + 3 * nn.functional.one_hot(torch.arange(5))
    encoded = encoder(nodes, adjacency + torch.eye(5))
    torch.testing.assert_close(encoded.flatten(0, 1), conv(coded, adjacency))


def test_has_the_published_weights_less_the_biases_that_cancel():
    assert count_weights(GIN(100, 2)) == 82_102 - 2 * (200 + 100)
