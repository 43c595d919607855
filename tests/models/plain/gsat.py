"""GSAT on edge lists, with the scorer and the sampling that GMT and BrainOOD share."""

import torch
from torch import nn
from torch_geometric.nn import InstanceNorm
from torch_geometric.utils import to_dense_adj

from tests.models.plain.gin import Graphs, PlainGIN, standard


def dense(values, graphs):
    """Adjacency matrices whose rows are sources."""
    return to_dense_adj(graphs.edges, graphs.subject, values, graphs.n_regions, graphs.n_subjects)


class Scorer(nn.Module):
    def __init__(self, scorer):
        super().__init__()
        self.hidden = nn.ModuleList([standard(scorer.first), standard(scorer.second)])
        self.norms = nn.ModuleList(InstanceNorm(layer.out_features) for layer in self.hidden)
        self.last = standard(scorer.last)
        self.dropout = nn.Dropout(scorer.dropout.p)
        self.temperature = scorer.temperature

    def forward(self, nodes, graphs):
        source, target = graphs.edges
        subject, size = graphs.subject[source], graphs.n_regions
        directed = self.directed(self.logits(nodes, graphs), graphs)
        return (directed + dense(directed, graphs)[subject, target % size, source % size]) / 2

    def logits(self, nodes, graphs):
        source, target = graphs.edges
        subject = graphs.subject[source]
        hidden = torch.cat([nodes[source], nodes[target]], 1)
        for layer, norm in zip(self.hidden, self.norms, strict=True):
            hidden = self.dropout(norm(layer(hidden), subject, graphs.n_subjects).relu())
        return self.last(hidden)[:, 0]

    def directed(self, logits, graphs):
        if self.training:
            uniform = torch.rand(graphs.present.shape, dtype=logits.dtype)[graphs.present]
            logits = logits + uniform.log() - (1 - uniform).log()
        return torch.sigmoid(logits / self.temperature)


def sample(probabilities, graphs, thresholds, training):
    if training:
        shape = (len(thresholds), *graphs.present.shape)
        uniform = torch.rand(shape, dtype=probabilities.dtype)[:, graphs.present]
    else:
        source, target = graphs.edges % graphs.n_regions
        uniform = thresholds.view(-1, graphs.n_regions, graphs.n_regions)[:, target, source]
    return (uniform < probabilities).to(probabilities) + (probabilities - probabilities.detach())


def divergence(p, epoch, final):
    r = max(final, 0.9 - 0.1 * (epoch // 20))
    return (p * (p / r + 1e-6).log() + (1 - p) * ((1 - p) / (1 - r + 1e-6) + 1e-6).log()).mean()


class PlainGSAT(PlainGIN):
    def __init__(self, network):
        super().__init__(network)
        self.scorer = Scorer(network.scorer)
        self.prior, self.weight = network.prior, network.bottleneck_weight

    def subgraphs(self, probabilities, graphs):
        return [probabilities]

    def forward(self, batch):
        graphs, features = Graphs(batch.matrices, *self.rule), batch.matrices.flatten(0, 1)
        probabilities = self.scorer(self.encoder(features, graphs.edges), graphs)
        logits = [
            self.head(graphs.mean(self.encoder(features, graphs.edges, weights)))
            for weights in self.subgraphs(probabilities, graphs)
        ]
        losses = {"bottleneck": self.weight * divergence(probabilities, batch.epoch, self.prior)}
        return sum(logits) / len(logits), losses if self.training else {}


plain = PlainGSAT
