"""BioBGT's transformer from standard layers, with the attention written out."""

import torch
from torch import nn

from tests.models.plain.parts import feed_forward, standard


class Layer(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.heads = ours.heads
        self.maps = standard(nn.Sequential(ours.queries, ours.keys, ours.values))
        self.merge = standard(nn.Sequential(ours.merge, ours.dropout))
        self.feed_forward = feed_forward(ours.feed_forward).append(standard(ours.dropout))
        self.norms = standard(nn.Sequential(ours.attention_norm, ours.output_norm))

    def forward(self, nodes, modules):
        parts = (f(x) for f, x in zip(self.maps, (modules, modules, nodes), strict=True))
        q, k, v = (part.view(*nodes.shape[:2], self.heads, -1) for part in parts)
        weights = torch.softmax(torch.einsum("bihd,bjhd->bhij", q, k) / q.shape[3] ** 0.5, dim=3)
        mixed = torch.einsum("bhij,bjhd->bihd", weights, v).flatten(2)
        nodes = self.norms[0]((nodes + self.merge(mixed)).mT).mT
        return self.norms[1]((nodes + self.feed_forward(nodes)).mT).mT


class Plain(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.embed = standard(network.embed)
        self.embed_importance = standard(network.embed_importance)
        self.layers = nn.ModuleList(map(Layer, network.layers))
        self.head = standard(nn.Sequential(network.combine, network.head))

    def forward(self, batch):
        derived = batch.derived
        nodes = self.embed(derived["series"]) + self.embed_importance(derived["importance"])
        for layer in self.layers:
            nodes = layer(nodes, derived["modules"])
        return self.head(nodes).mean(dim=1), {}


def plain(network):
    return Plain(network)
