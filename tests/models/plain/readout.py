"""The cluster readout alone, from standard layers."""

from tests.models.plain.parts import Clusters


class Plain(Clusters):
    def forward(self, batch):
        return super().forward(batch.matrices), {}


def plain(network):
    return Plain(network)
