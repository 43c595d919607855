"""Standard layers that hold copies of a tuned network's weights."""

from copy import deepcopy

import torch
from torch import nn
from torch_geometric.nn import GCNConv


def standard(module):
    """Copy a module, with torch's own layers in place of ours."""
    if isinstance(module, nn.Sequential):
        return nn.Sequential(*map(standard, module))
    if isinstance(module, nn.Dropout):
        return nn.Dropout(module.p)
    if isinstance(module, nn.BatchNorm1d):
        norm = nn.BatchNorm1d(module.num_features)
        norm.load_state_dict(module.state_dict())
        return norm
    if isinstance(module, nn.Linear):
        linear = nn.Linear(module.in_features, module.out_features, module.bias is not None)
        linear.load_state_dict(module.state_dict())
        return linear
    return deepcopy(module)


def load_attention(theirs, ours):
    theirs.load_state_dict(
        {
            "in_proj_weight": ours.project.weight,
            "in_proj_bias": ours.project.bias,
            "out_proj.weight": ours.merge.weight,
            "out_proj.bias": ours.merge.bias,
        }
    )


def feed_forward(ours):
    return standard(nn.Sequential(ours.widen, ours.activation, ours.dropout, ours.narrow))


def encoder_layer(ours):
    widen = ours.feed_forward.widen
    layer = nn.TransformerEncoderLayer(
        widen.in_features,
        ours.attention.heads,
        widen.out_features,
        ours.dropout.p,
        deepcopy(ours.feed_forward.activation),
        batch_first=True,
    )
    load_attention(layer.self_attn, ours.attention)
    layer.linear1, layer.linear2 = standard(widen), standard(ours.feed_forward.narrow)
    layer.norm1, layer.norm2 = deepcopy(ours.attention_norm), deepcopy(ours.output_norm)
    return layer


def gcn_conv(ours):
    conv = GCNConv(ours.linear.in_features, ours.linear.out_features)
    conv.load_state_dict({"lin.weight": ours.linear.weight, "bias": ours.linear.bias})
    return conv


def edge_list(matrices, threshold):
    """Return the batch as one disjoint graph: its edges, and the subject of each node."""
    n_subjects, n_regions, _ = matrices.shape
    edges = (matrices > threshold) & ~torch.eye(n_regions, dtype=torch.bool)
    subject, receiver, sender = edges.nonzero().T
    edge_index = torch.stack([sender, receiver]) + subject * n_regions
    return edge_index, torch.arange(n_subjects).repeat_interleave(n_regions)


def walk_returns(weights, steps):
    degree = weights.sum(dim=2, keepdim=True)
    transition = weights / (degree + (degree == 0))
    power = torch.eye(weights.shape[1], dtype=weights.dtype).expand_as(weights)
    columns = [power.diagonal(dim1=1, dim2=2)]
    for _ in range(steps - 1):
        power = power @ transition
        columns.append(power.diagonal(dim1=1, dim2=2))
    return torch.stack(columns, dim=2)


class Clusters(nn.Module):
    """The cluster readout and the head."""

    def __init__(self, network):
        super().__init__()
        self.encoder = standard(network.readout.encoder)
        self.register_buffer("centres", network.readout.centres.clone())
        self.reduce = standard(network.readout.reduce)
        self.combine = standard(network.readout.combine)
        self.head = standard(network.head)

    def forward(self, nodes):
        encoded = self.encoder(nodes.flatten(1)).view(nodes.shape)
        # The centres have unit length, so their norm drops out of the assignment.
        assignment = torch.softmax((encoded @ self.centres.T) ** 2, dim=2)
        clusters = assignment.transpose(1, 2) @ encoded
        return self.head(self.combine(self.reduce(clusters).flatten(1)))
