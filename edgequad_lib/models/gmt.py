"""The graph multilinear network (Chen et al., 2024), in its sampling form."""

from dataclasses import replace

from torch import Tensor

from edgequad_lib.layers.common import Activation
from edgequad_lib.layers.subgraphs import Density, Edges, EdgeSampler, Prior, Ranking
from edgequad_lib.models.gsat import GSAT
from edgequad_lib.options import Count, Rate, Weight


class GMT(GSAT):
    """GSAT that averages its logits over sampled subgraphs.

    GSAT classifies the expected graph. A nonlinear classifier of the expected graph is not the
    expected classification of a random subgraph, which GMT estimates from ``draws`` samples.
    BrainOOD's release also samples afresh when it predicts; here evaluation reuses fixed draws, so
    that predictions are repeatable.

    Parameters
    ----------
    draws
        Subgraphs per prediction. For the other options, see ``GSAT``.

    References
    ----------
    Chen, Bian, Han and Cheng (2024). How Interpretable Are Interpretable Graph Neural Networks?
    ICML.
    """

    recipe = replace(GSAT.recipe, first_checkpoint=60)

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
        prior: Prior = 0.7,
        bottleneck_weight: Weight = 1.0,
        draws: Count = 10,
    ) -> None:
        super().__init__(
            n_regions,
            n_classes,
            width=width,
            depth=depth,
            dropout=dropout,
            activation=activation,
            density=density,
            ranking=ranking,
            self_weight=self_weight,
            one_hot=one_hot,
            prior=prior,
            bottleneck_weight=bottleneck_weight,
        )
        self.sampler = EdgeSampler(n_regions, draws)

    def subgraphs(self, probabilities: Tensor, edges: Edges) -> Tensor:
        return self.sampler(probabilities, edges)
