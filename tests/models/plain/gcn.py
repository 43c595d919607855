"""GCN from torch-geometric's sparse layers."""

from torch import nn
from torch_geometric.nn import global_mean_pool

from tests.models.plain.parts import edge_list, gcn_conv, standard


class Plain(nn.Module):
    def __init__(self, network, convert):
        super().__init__()
        self.threshold = network.threshold
        self.embed = standard(network.embed)
        self.layers = nn.ModuleList(map(convert, network.layers))
        self.updates = nn.ModuleList(map(standard, network.updates))
        self.head = standard(nn.Sequential(network.combine, network.head))

    def forward(self, batch):
        edge_index, subject = edge_list(batch.matrices, self.threshold)
        nodes = self.embed(batch.matrices.flatten(0, 1))
        for layer, update in zip(self.layers, self.updates, strict=True):
            nodes = update(layer(nodes, edge_index))
        return self.head(global_mean_pool(nodes, subject)), {}


def plain(network):
    return Plain(network, gcn_conv)
