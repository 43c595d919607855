"""BQN from standard layers."""

from torch import nn

from tests.models.plain.parts import Clusters, standard


class Plain(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.layers = nn.ModuleList(
            standard(nn.Sequential(layer.cross, layer.square, layer.activation, layer.dropout))
            for layer in network.layers
        )
        self.clusters = Clusters(network)

    def forward(self, batch):
        nodes = batch.matrices
        for cross, square, activation, dropout in self.layers:
            nodes = dropout(activation(nodes * cross(batch.matrices) + square(nodes * nodes)))
        return self.clusters(nodes), {}


def plain(network):
    return Plain(network)
