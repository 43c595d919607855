"""GPS from torch-geometric's ``GPSConv``."""

import torch
from torch import nn
from torch_geometric.nn import GPSConv, global_mean_pool

from tests.models.plain import parts
from tests.models.plain.parts import standard


def gps_conv(ours):
    width = ours.output_norm.num_features
    layer = GPSConv(width, parts.gcn_conv(ours.convolution), ours.attention.heads, ours.dropout.p)
    parts.load_attention(layer.attn, ours.attention)
    layer.mlp = parts.feed_forward(ours.feed_forward).append(standard(ours.dropout))
    layer.norm1 = standard(ours.convolution_norm)
    layer.norm2 = standard(ours.attention_norm)
    layer.norm3 = standard(ours.output_norm)
    return layer


class Plain(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.threshold, self.steps = network.threshold, network.steps
        self.embed, self.embed_walk = standard(network.embed), standard(network.embed_walk)
        self.layers = nn.ModuleList(map(gps_conv, network.layers))
        self.head = standard(nn.Sequential(network.combine, network.head))

    def forward(self, batch):
        matrices = batch.matrices
        edge_index, subject = parts.edge_list(matrices, self.threshold)
        weights = matrices * (matrices > self.threshold) * (1 - torch.eye(matrices.shape[1]))
        walk = self.embed_walk(parts.walk_returns(weights, self.steps).flatten(0, 1))
        nodes = torch.cat([self.embed(matrices.flatten(0, 1)), walk], dim=1)
        for layer in self.layers:
            nodes = layer(nodes, edge_index, subject)
        return self.head(global_mean_pool(nodes, subject)), {}


def plain(network):
    return Plain(network)
