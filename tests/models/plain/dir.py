"""DIR on edge lists, with each part cut out as a graph of its own."""

from copy import deepcopy

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch_geometric.nn import global_mean_pool
from torch_geometric.nn.pool.select.topk import topk
from torch_geometric.utils import remove_isolated_nodes

from tests.models.plain.gin import Graphs, Layer, PlainGIN, standard


class PlainDIR(PlainGIN):
    def __init__(self, network):
        super().__init__(network)
        self.share, self.weight = network.causal_share, network.intervention_weight
        self.scorer, self.spurious_head = standard(network.scorer), standard(network.spurious_head)
        self.layer = Layer(network.layer)
        self.activation = deepcopy(network.layer.activation)
        self.dropout = nn.Dropout(network.dropout.p)

    def embed(self, nodes, graphs, part, weights):
        edges, weights, joined = remove_isolated_nodes(
            graphs.edges[:, part], weights[part], len(nodes)
        )
        nodes = self.dropout(self.activation(self.layer(nodes[joined], edges, weights)))
        return global_mean_pool(nodes, graphs.subject[joined], graphs.n_subjects)

    def forward(self, batch):
        graphs = Graphs(batch.matrices, *self.rule)
        nodes = self.encoder(batch.matrices.flatten(0, 1), graphs.edges)
        source, target = graphs.edges
        scores = self.scorer(torch.cat([nodes[source], nodes[target]], 1))[:, 0]
        causal = torch.zeros_like(scores, dtype=torch.bool)
        causal[topk(scores, self.share, graphs.subject[source])] = True
        logits = self.head(self.embed(nodes, graphs, causal, scores.sigmoid()))
        if not self.training:
            return logits, {}
        rest = self.embed(nodes, graphs, ~causal, (-scores).sigmoid())
        spurious = self.spurious_head(rest.detach())
        risks = [cross_entropy(logits * row.sigmoid(), batch.labels) for row in spurious.detach()]
        risks = torch.stack(risks)
        return logits, {
            "spurious": cross_entropy(spurious, batch.labels),
            "intervention": self.weight * batch.epoch**1.6 * (risks.mean() + risks.var()),
        }


plain = PlainDIR
