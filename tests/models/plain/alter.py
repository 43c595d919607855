"""ALTER from torch's transformer layers, with one matrix product for each move of the walk."""

import torch

from tests.models.plain import bnt
from tests.models.plain.parts import walk_returns


class Plain(bnt.Plain):
    def __init__(self, network):
        super().__init__(network)
        self.steps, self.threshold = network.steps, network.threshold

    def forward(self, batch):
        matrices = batch.matrices
        returns = walk_returns(matrices * (matrices > self.threshold), self.steps)
        return self.clusters(self.layers(torch.cat([matrices, returns], dim=2))), {}


def plain(network):
    return Plain(network)
