"""BrainOOD's release on edge lists, step by step."""

import math

import torch
from torch.nn import functional as F

from tests.models.plain.brainood import PlainBrainOOD
from tests.models.plain.gin import Graphs
from tests.models.plain.gsat import dense, divergence, sample


class QuantileGraphs(Graphs):
    def __init__(self, matrices, density, ranking):
        self.n_subjects, self.n_regions, _ = matrices.shape
        edges = []
        for number, matrix in enumerate(matrices.detach()):
            ascending = (matrix.abs() if ranking == "absolute" else matrix).flatten().sort().values
            cut = ascending[math.floor(round((1 - density) * len(ascending), 9))]
            edges.append((matrix.abs() >= cut).nonzero().T.flip(0) + number * self.n_regions)
        counts = torch.tensor([one.shape[1] for one in edges])
        self.edges, self.present = torch.cat(edges, 1), torch.arange(counts.max()) < counts[:, None]
        self.subject = torch.arange(self.n_subjects).repeat_interleave(self.n_regions)


class PlainReleased(PlainBrainOOD):
    def __init__(self, network):
        super().__init__(network)
        for layer in self.high_pass.layers if self.high_pass else ():
            layer.conv.combine_root = None

    def forward(self, batch):
        eye = torch.eye(batch.matrices.shape[-1], dtype=batch.matrices.dtype)
        matrices = batch.matrices * (1 - eye) + eye
        graphs = QuantileGraphs(matrices.triu() + matrices.triu(1).mT, *self.rule)

        def drawn_mask():
            return self.mask_dropout(torch.sigmoid(self.mask_embedding @ self.mask_embedding.T))

        mask = drawn_mask()
        nodes = self.encoder((matrices * mask).flatten(0, 1), graphs.edges)
        edge_logits = self.scorer.logits(nodes, graphs)
        probabilities = self.scorer.directed(edge_logits, graphs)
        samples = [None]
        if self.graph == "sampled":
            samples = sample(probabilities, graphs, self.thresholds, self.training)
        outputs = 0
        for weights in samples:
            features = matrices * drawn_mask() if self.features == "masked" else matrices
            encoded = self.encoder(features.flatten(0, 1), graphs.edges, weights)
            outputs = outputs + self.head(graphs.mean(encoded)) / len(samples)
        binary = outputs.shape[1] == 2
        logits = outputs / 2 if binary else outputs
        if not self.training:
            return logits, {}
        losses = {
            "entropy": torch.special.entr(mask.softmax(1)).sum(1).mean(),
            "alignment": dense(edge_logits, graphs).std(0).mean(),
            "bottleneck": divergence(probabilities, batch.epoch, self.prior),
        }
        if self.high_pass is not None:
            high = self.high_pass(nodes, graphs.edges, -torch.ones_like(probabilities))
            high = high.view(graphs.n_subjects, graphs.n_regions, -1)
            rebuilt = torch.tanh(high @ high.mT) * mask
            losses["reconstruction"] = (rebuilt - matrices * mask).square().mean()
        losses = {name: weight * losses[name] for name, weight in self.weights.items()}
        if binary:  # the caller adds the softmax cross-entropy, which the release does not use
            released = F.binary_cross_entropy_with_logits(
                outputs, F.one_hot(batch.labels, 2).to(outputs)
            )
            losses["binary"] = released - F.cross_entropy(logits, batch.labels)
        return logits, losses


plain = PlainReleased
