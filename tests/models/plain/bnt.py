"""BNT from torch's transformer layers."""

from torch import nn

from tests.models.plain.parts import Clusters, encoder_layer


class Plain(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.layers = nn.Sequential(*map(encoder_layer, network.layers))
        self.clusters = Clusters(network)

    def forward(self, batch):
        return self.clusters(self.layers(batch.matrices)), {}


def plain(network):
    return Plain(network)
