"""BrainOOD on edge lists, equation by equation."""

from copy import deepcopy

import torch
from torch import nn

from tests.models.plain.gin import Encoder, Graphs, PlainGIN
from tests.models.plain.gsat import Scorer, dense, divergence, sample


class PlainBrainOOD(PlainGIN):
    def __init__(self, network):
        super().__init__(network)
        self.weights = {name: weight for name, weight in network.loss_weights.items() if weight}
        self.features, self.graph, self.prior = network.features, network.graph, network.prior
        self.mask_embedding = deepcopy(network.mask_embedding)
        self.mask_dropout = nn.Dropout(network.mask_dropout.p)
        self.scorer = Scorer(network.scorer)
        self.high_pass = Encoder(network.high_pass) if "reconstruction" in self.weights else None
        self.register_buffer("thresholds", network.sampler.thresholds.clone())

    def forward(self, batch):
        graphs = Graphs(batch.matrices, *self.rule)
        whole_mask = torch.sigmoid(self.mask_embedding @ self.mask_embedding.T)
        mask = self.mask_dropout(whole_mask)
        masked = batch.matrices * mask
        nodes = self.encoder(masked.flatten(0, 1), graphs.edges)
        probabilities = self.scorer(nodes, graphs)
        samples = sample(probabilities, graphs, self.thresholds, self.training)
        features = (masked if self.features == "masked" else batch.matrices).flatten(0, 1)
        predictions = [
            self.head(graphs.mean(self.encoder(features, graphs.edges, weights)))
            for weights in (samples if self.graph == "sampled" else [None])
        ]
        logits = sum(predictions) / len(predictions)
        if not self.training:
            return logits, {}
        losses = {
            "entropy": torch.special.entr(whole_mask).sum(1).mean(),
            "alignment": torch.stack([dense(s, graphs).std(0) for s in samples]).mean(),
            "bottleneck": divergence(probabilities, batch.epoch, self.prior),
        }
        if self.high_pass is not None:
            high = self.high_pass(nodes, graphs.edges, -torch.ones_like(probabilities))
            high = high.view(graphs.n_subjects, graphs.n_regions, -1)
            losses["reconstruction"] = (torch.tanh(high @ high.mT) * mask - masked).square().mean()
        return logits, {name: weight * losses[name] for name, weight in self.weights.items()}


plain = PlainBrainOOD
