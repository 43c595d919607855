"""GIN on edge lists, and the parts that the models built on it share."""

import math
from copy import deepcopy

import torch
from torch import nn
from torch_geometric.nn import SimpleConv, global_mean_pool


def standard(layer):
    """Copy a linear layer into torch's own class."""
    copy = nn.Linear(layer.in_features, layer.out_features, bias=layer.bias is not None)
    copy.to(layer.weight.dtype).load_state_dict(layer.state_dict())
    return copy


class Graphs:
    """A batch as one disconnected graph. `present` says which of the library's slots are edges."""

    def __init__(self, matrices, density, ranking):
        self.n_subjects, self.n_regions, _ = matrices.shape
        pairs = torch.triu_indices(self.n_regions, self.n_regions, 1)
        n_pairs = math.ceil(round(density * pairs.shape[1], 9))
        edges, present = [], []
        for number, matrix in enumerate(matrices.detach()):
            values = matrix[pairs[0], pairs[1]]
            values, order = (values.abs() if ranking == "absolute" else values).sort(
                descending=True
            )
            cut = values[n_pairs] if n_pairs < len(values) else -math.inf
            kept = values[:n_pairs] > cut
            chosen = pairs[:, order[:n_pairs][kept]] + number * self.n_regions
            edges += [chosen, chosen.flip(0)]
            present.append(kept.repeat(2))
        self.edges, self.present = torch.cat(edges, 1), torch.stack(present)
        self.subject = torch.arange(self.n_subjects).repeat_interleave(self.n_regions)

    def mean(self, nodes):
        return global_mean_pool(nodes, self.subject, self.n_subjects)


class Layer(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.conv = SimpleConv("sum", combine_root="sum")  # GINConv takes no edge weights
        self.mlp = nn.Sequential(
            standard(layer.expand),
            deepcopy(layer.inner_norm),
            deepcopy(layer.activation),
            standard(layer.reduce),
        )
        self.norm = deepcopy(layer.norm)

    def forward(self, nodes, edges, weights=None):
        return self.norm(self.mlp(self.conv(nodes, edges, weights)))


class Encoder(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.layers = nn.ModuleList(map(Layer, encoder.layers))
        self.virtual = deepcopy(encoder.virtual)
        self.activation = deepcopy(encoder.activation)
        self.dropout = nn.Dropout(encoder.dropout.p)

    def forward(self, nodes, edges, weights=None):
        for number, layer in enumerate(self.layers):
            nodes = layer(nodes + self.virtual if number else nodes, edges, weights)
            nodes = self.dropout(self.activation(nodes) if number < len(self.layers) - 1 else nodes)
        return nodes


class PlainGIN(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.rule = network.density, network.ranking
        self.encoder = Encoder(network.encoder)
        self.head = standard(network.head)

    def forward(self, batch):
        graphs = Graphs(batch.matrices, *self.rule)
        return self.head(graphs.mean(self.encoder(batch.matrices.flatten(0, 1), graphs.edges))), {}


plain = PlainGIN
