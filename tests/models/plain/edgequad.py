"""EdgeQuad as its equations are written, in standard layers."""

from copy import deepcopy

import torch
from torch import nn
from torch.nn import functional as F


def sym0(x):
    x = (x + x.transpose(1, 2)) / 2
    return x - torch.diag_embed(x.diagonal(dim1=1, dim2=2))


def convolution(ours):
    n_out, n_in, size, _ = ours.weight.shape
    reach = ours.dilation * (size // 2)
    layer = nn.Conv2d(n_in, n_out, size, padding=reach, dilation=ours.dilation, bias=False)
    layer.weight = ours.weight
    return nn.Sequential(layer, ours.norm, nn.GELU())


class PlainASPP(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.branches = nn.ModuleList(map(convolution, ours.branches))
        self.merge = convolution(ours.merge)

    def forward(self, x):
        return x + self.merge(torch.cat([branch(x) for branch in self.branches], dim=1))


class PlainEdgeQuad(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.net = net = deepcopy(network)
        if net.front is not None:
            self.cnn = nn.Sequential(convolution(net.front.stem), PlainASPP(net.front.aspp))
        self.edge_aspp = nn.ModuleList(map(PlainASPP, net.refiners))
        self.dropout = nn.Dropout(net.blocks[0].dropout.p)

    def forward(self, batch):
        net = self.net
        c = batch.matrices[:, net.order][:, :, net.order] if net.reorders else batch.matrices
        x = g = net.input_norm(c)
        if net.front is not None:
            image = self.cnn(sym0(c)[:, None])
            pooled = (image.mean(dim=3) + image.mean(dim=2)) / 2
            x = sym0(net.front.to_nodes(pooled.transpose(1, 2)) + c)
        first = x
        for layer, block in enumerate(net.blocks):
            h = x * (x.square().mean(dim=2, keepdim=True) + 1e-6).rsqrt() * block.norm.weight
            y = block.linear(h)
            if (quad := block.quadratic) is not None:
                summary = self.affinity(layer, g, first) @ h
                y = y + block.alpha * (((h @ quad.v.T) * (summary @ quad.u.T)) @ quad.out)
            if block.gate is not None:
                y = torch.sigmoid(block.gate(h) / block.temperature.clamp(min=0.1)) * y
            path = F.dropout(y.new_ones(len(y), 1, 1), block.drop_path, self.training)
            x = sym0(x + path * self.dropout(block.activation(y)))
        if net.pooling == "mean":
            return net.head(net.readout(x.mean(dim=1))), {}
        norm, readout = net.readout
        e = readout.encoder(norm(x).flatten(1)).view(x.shape)
        assignment = ((e @ readout.centres.T) ** 2).softmax(dim=2)
        z = assignment.transpose(1, 2) @ e
        return net.head(readout.combine(readout.reduce(z).flatten(1))), {}

    def affinity(self, layer, g, features):
        net = self.net
        if net.affinity == "feature":
            attention = net.attention[layer]
            q, k = attention.query(features), attention.key(features)
            weights = (q @ k.transpose(1, 2) / q.shape[2] ** 0.5).softmax(dim=2)
            if attention.neighbours:
                place = weights.argsort(dim=2, descending=True).argsort(dim=2)
                weights = weights * (place < attention.neighbours)
            return weights / weights.sum(dim=2, keepdim=True)
        refined = self.edge_aspp[layer](g[:, None])[:, 0] if self.edge_aspp else g
        if net.affinity == "signed" and not net.degree_norm:
            return refined
        s = (refined + refined.transpose(1, 2)) / 2
        s = {"signed": lambda m: m, "absolute": torch.abs, "positive": F.relu}[net.affinity](s)
        if not net.degree_norm:
            return s
        d = s.abs().sum(dim=2).clamp(min=1e-6) ** -0.5
        return d[:, :, None] * s * d[:, None, :]


plain = PlainEdgeQuad
