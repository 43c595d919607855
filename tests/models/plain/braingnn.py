"""BrainGNN on edge lists, with PyG's top-k pooling."""

from copy import deepcopy

import torch
from torch import nn
from torch_geometric.nn import SimpleConv, TopKPooling, global_max_pool, global_mean_pool
from torch_geometric.utils import (
    add_self_loops,
    dense_to_sparse,
    remove_self_loops,
    softmax,
    to_dense_adj,
)

from tests.models.plain.gin import standard


class Stage(nn.Module):
    def __init__(self, stage, share):
        super().__init__()
        self.weights = nn.Sequential(standard(stage.membership), nn.ReLU(), standard(stage.bases))
        self.bias = deepcopy(stage.bias)
        self.conv = SimpleConv("sum")
        self.pool = TopKPooling(len(stage.bias), share, nonlinearity="sigmoid")
        self.pool.select.weight = nn.Parameter(stage.direction.detach()[None].clone())

    def forward(self, nodes, one_hot, edges, strengths):
        weights = self.weights(one_hot).view(*nodes.shape, -1)
        edges, strengths = add_self_loops(edges, strengths, 1.0, len(nodes))
        messages = (nodes[:, None] @ weights)[:, 0]
        nodes = self.conv(messages, edges, softmax(strengths, edges[1])) + self.bias
        direction = self.pool.select.weight[0]
        return nodes, torch.sigmoid(nodes @ direction / direction.norm())


class PlainBrainGNN(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.weights = network.topk_weight, network.consistency_weight
        self.stages = nn.ModuleList(Stage(stage, network.kept_share) for stage in network.stages)
        self.perceptron = nn.Sequential()
        for start in 0, 4:
            layer, activation, norm, dropout = network.perceptron[start : start + 4]
            copy = nn.BatchNorm1d(norm.num_features)
            copy.load_state_dict(norm.state_dict())
            self.perceptron.extend(
                [standard(layer), deepcopy(activation), copy, nn.Dropout(dropout.p)]
            )
        self.head = standard(network.head)

    def forward(self, batch):
        n_subjects, n_regions, _ = batch.matrices.shape
        nodes = batch.matrices.flatten(0, 1)
        one_hot = torch.eye(n_regions, dtype=nodes.dtype).repeat(n_subjects, 1)
        subject = torch.arange(n_subjects).repeat_interleave(n_regions)
        edges, strengths = dense_to_sparse(batch.derived["adjacency"])
        summaries, all_scores, topk = [], [], 0
        for stage in self.stages:
            nodes, scores = stage(nodes, one_hot, edges, strengths)
            all_scores.append(scores.view(n_subjects, -1))
            nodes, edges, strengths, subject, kept, _ = stage.pool(nodes, edges, strengths, subject)
            one_hot, dropped = one_hot[kept], ~torch.isin(torch.arange(len(scores)), kept)
            topk = topk - scores[kept].log().mean() - (1 - scores[dropped]).log().mean()
            summaries += [global_max_pool(nodes, subject), global_mean_pool(nodes, subject)]
            edges, strengths = add_self_loops(edges, strengths, 1.0, len(nodes))
            looped = to_dense_adj(edges, subject, strengths)
            edges, strengths = remove_self_loops(*dense_to_sparse(looped @ looped))
        logits = self.head(self.perceptron(torch.cat(summaries, 1)))
        if not self.training:
            return logits, {}
        consistency = 0
        for label in batch.labels.unique():
            scores = all_scores[0][batch.labels == label]
            laplacian = len(scores) * torch.eye(len(scores), dtype=scores.dtype) - 1
            consistency = (
                consistency + torch.trace(scores.T @ laplacian @ scores) / len(scores) ** 2
            )
        return logits, {
            "topk": self.weights[0] * topk,
            "consistency": self.weights[1] * consistency,
        }


plain = PlainBrainGNN
