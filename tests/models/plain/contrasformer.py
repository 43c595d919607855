"""Contrasformer with every attention map applied in turn, and all pairs of nodes compared."""

from copy import deepcopy
from itertools import combinations

import torch
from torch import nn
from torch.nn.functional import normalize

from tests.models.plain.contrastpool import Attention, entropy
from tests.models.plain.gin import standard


class Layer(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.identity, self.identify = deepcopy(layer.identity), standard(layer.identify)
        self.regions = Attention(layer.contrast.regions)
        self.subjects = Attention(layer.contrast.subjects)
        self.branch_norms = nn.ModuleList()
        for gains in layer.contrast.gains:
            self.branch_norms.append(nn.BatchNorm1d(len(gains), track_running_stats=False))
            self.branch_norms[-1].weight = nn.Parameter(gains.detach().clone())
        self.attention, self.dropout = Attention(layer.attention), nn.Dropout(layer.dropout.p)
        first, activation, _, second = layer.feed
        self.feed = nn.Sequential(
            standard(first), deepcopy(activation), self.dropout, standard(second)
        )
        self.attention_norm, self.feed_norm = deepcopy((layer.attention_norm, layer.feed_norm))

    def forward(self, nodes, stacks):
        nodes = self.dropout(nodes + self.identify(nodes + self.identity))
        means = []
        for stack in stacks:
            turned = stack.transpose(0, 1)
            regions = self.branch_norms[0](stack + self.regions(stack, stack))
            subjects = self.branch_norms[1](stack + self.subjects(turned, turned).transpose(0, 1))
            means.append((regions + subjects).mean(0))
        graph = normalize(torch.stack(means).std(0))
        attended = self.attention(nodes, graph.expand_as(nodes))
        nodes = self.attention_norm(nodes + self.dropout(attended))
        return self.feed_norm(nodes + self.dropout(self.feed(nodes))), graph


def contrastive(nodes, temperature):
    n_subjects, n_regions, _ = nodes.shape
    units = normalize(nodes.flatten(0, 1))
    cosines = (units @ units.T).view(n_subjects, n_regions, n_subjects, n_regions).mean((0, 2))
    positive, negative = cosines.diagonal(), (cosines - cosines.diagonal().diag()).mean(1)
    return -torch.log((positive / temperature).exp().sum() / (negative / temperature).exp().sum())


class PlainContrasformer(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.weights = network.entropy_weight, network.cluster_weight, network.contrastive_weight
        self.temperature = network.temperature
        self.stacks, self.head = deepcopy((network.stacks, network.head))
        self.embed, self.layers = standard(network.embed), nn.ModuleList(map(Layer, network.layers))

    def forward(self, batch):
        nodes, entropies, contrasts = self.embed(batch.matrices), [], []
        for layer in self.layers:
            nodes, graph = layer(nodes, self.stacks())
            entropies.append(entropy(graph))
            contrasts.append(contrastive(nodes, self.temperature))
        embedding = nodes.mean(1)
        if not self.training:
            return self.head(embedding), {}
        classes = [embedding[batch.labels == label] for label in batch.labels.unique()]
        within = torch.stack([rows.std(0) for rows in classes if len(rows) > 1]).mean()
        gaps = torch.stack([a.mean(0) - b.mean(0) for a, b in combinations(classes, 2)]).abs()
        return self.head(embedding), {
            "entropy": self.weights[0] * sum(entropies),
            "cluster": self.weights[1] * (within - gaps.mean()),
            "contrastive": self.weights[2] * sum(contrasts) / len(contrasts),
        }


plain = PlainContrasformer
