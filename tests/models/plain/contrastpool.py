"""ContrastPool with explicit messages on the complete graph, and PyG's dense pooling."""

from copy import deepcopy

import torch
from torch import nn
from torch.distributions import Categorical
from torch.nn.functional import normalize, scaled_dot_product_attention
from torch_geometric.nn import SimpleConv, dense_diff_pool
from torch_geometric.utils import dense_to_sparse

from tests.models.plain.gin import standard


def entropy(scores):
    return Categorical(logits=scores).entropy().mean()


class Attention(nn.Module):
    def __init__(self, attention):
        super().__init__()
        self.query, self.key = standard(attention.query), standard(attention.key)
        self.value, self.output = standard(attention.value), standard(attention.output)

    def forward(self, tokens, context):
        parts = self.query(tokens), self.key(context), self.value(context)
        return self.output(scaled_dot_product_attention(*parts))


class DualAttention(nn.Module):
    def __init__(self, dual):
        super().__init__()
        self.regions, self.subjects = Attention(dual.regions), Attention(dual.subjects)
        self.region_norm, self.subject_norm = deepcopy((dual.region_norm, dual.subject_norm))

    def forward(self, stacks):
        means = []
        for stack in stacks:
            stack = self.region_norm(stack + self.regions(stack, stack)).transpose(0, 1)
            means.append(self.subject_norm(stack + self.subjects(stack, stack)).mean(1))
        return torch.stack(means).std(0)


class SAGE(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.message, self.update = standard(layer.message), standard(layer.update)
        self.activation, self.norm = deepcopy((layer.activation, layer.norm))
        self.gather = SimpleConv("max")

    def forward(self, nodes, edges):
        pooled = self.gather(self.activation(self.message(nodes)), edges)
        return self.norm(self.activation(normalize(self.update(torch.cat([nodes, pooled], 1)))))


class PlainContrastPool(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.weights = network.contrast_weight, network.assignment_weight
        self.stacks, self.norms = deepcopy((network.stacks, network.norms))
        self.edge_attention = DualAttention(network.edge_attention)
        self.feature_attention = DualAttention(network.feature_attention)
        self.assign, self.embed = standard(network.assign), standard(network.embed)
        self.before = nn.ModuleList(map(SAGE, network.before))
        self.after = nn.ModuleList(map(standard, network.after))
        self.activation, self.dropout = deepcopy(network.activation), nn.Dropout(network.dropout.p)
        self.head = standard(network.head)

    def forward(self, batch):
        edges, _ = dense_to_sparse(torch.ones_like(batch.matrices))
        nodes = self.embed(batch.matrices.flatten(0, 1))
        nodes = nodes + self.before[0](nodes, edges)
        nodes = self.before[2](self.dropout(self.before[1](self.dropout(nodes), edges)), edges)
        graph = self.edge_attention(self.stacks())
        scores = self.assign(graph @ self.feature_attention(self.stacks()))
        nodes, adjacency, *_ = dense_diff_pool(
            nodes.unflatten(0, (len(batch), -1)), batch.matrices, scores.expand(len(batch), -1, -1)
        )
        nodes = nodes / scores.shape[1] ** 0.5
        for layer, norm in zip(self.after, self.norms, strict=True):
            update = normalize(layer(adjacency @ self.dropout(nodes)), dim=2)
            nodes = norm(nodes + self.activation(update))
        losses = {
            "contrast entropy": self.weights[0] * entropy(graph),
            "assignment entropy": self.weights[1] * entropy(scores),
        }
        return self.head(nodes.sum(1)), losses if self.training else {}


plain = PlainContrastPool
