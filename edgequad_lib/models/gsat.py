"""Graph stochastic attention (Miao et al., 2022)."""

from torch import Tensor, nn

from edgequad_lib.layers.common import Activation
from edgequad_lib.layers.subgraphs import (
    Density,
    Edges,
    EdgeScorer,
    Prior,
    Ranking,
    bottleneck_loss,
    prior_rate,
    strongest_edges,
)
from edgequad_lib.models.base import Batch, Losses, Network
from edgequad_lib.models.gin import GIN, GINEncoder
from edgequad_lib.options import Count, Rate, Weight


class GSAT(Network):
    """Score each edge, then classify the graph whose edges are weighted by those scores.

    One GIN encoder serves both passes. The information bottleneck pulls each edge's probability
    towards a prior, so that only edges which help the prediction stay far from it. The settings
    are those of BrainOOD's comparison.

    Parameters
    ----------
    density, ranking, self_weight, one_hot
        The input graph, and how the encoder reads it; see ``GIN``.
    prior
        The final prior probability of an edge. It starts at 0.9 and falls by 0.1 every 20 epochs.
    bottleneck_weight
        The weight of the mean divergence from the prior.

    References
    ----------
    Miao, Liu and Li (2022). Interpretable and Generalizable Graph Learning via Stochastic Attention
    Mechanism. ICML.
    """

    recipe = GIN.recipe
    standard_options = GIN.standard_options

    def __init__(
        self,
        n_regions: int,
        n_classes: int,
        *,
        width: Count = 100,
        depth: Count = 2,
        dropout: Rate = 0.5,
        activation: Activation = "relu",
        density: Density = 0.2,
        ranking: Ranking = "signed",
        self_weight: Weight = 0.0,
        one_hot: Weight = 0.0,
        prior: Prior = 0.5,
        bottleneck_weight: Weight = 1.0,
    ) -> None:
        super().__init__()
        self.density, self.ranking = density, ranking
        self.prior, self.bottleneck_weight = prior, bottleneck_weight
        self.encoder = GINEncoder(
            n_regions, width, depth, dropout, activation, self_weight, one_hot
        )
        self.scorer = EdgeScorer(width, dropout)
        self.head = nn.Linear(width, n_classes)

    def subgraphs(self, probabilities: Tensor, edges: Edges) -> Tensor:
        """Return the edge weights to classify with, of shape (draws, n_subjects, n_slots)."""
        return probabilities[None]

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        edges = strongest_edges(batch.matrices, self.density, self.ranking)
        nodes = self.encoder(batch.matrices, edges.matrix(edges.present, 1))
        probabilities = self.scorer(nodes, edges)
        operators = [edges.matrix(weights, 1) for weights in self.subgraphs(probabilities, edges)]
        losses = {}
        if self.training:
            prior = prior_rate(batch.epoch, self.prior)
            divergence = bottleneck_loss(probabilities, edges.present, prior)
            losses["bottleneck"] = self.bottleneck_weight * divergence
        return self.encoder.pool(batch.matrices, operators), losses
