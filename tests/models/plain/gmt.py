"""GMT on edge lists."""

from tests.models.plain.gsat import PlainGSAT, sample


class PlainGMT(PlainGSAT):
    def __init__(self, network):
        super().__init__(network)
        self.register_buffer("thresholds", network.sampler.thresholds.clone())

    def subgraphs(self, probabilities, graphs):
        return sample(probabilities, graphs, self.thresholds, self.training)


plain = PlainGMT
