"""BrainOOD (Xu et al., 2025)."""

from dataclasses import replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from edgequad_lib.layers.common import Activation, Dropout, in_float32, root
from edgequad_lib.layers.subgraphs import (
    Density,
    Edges,
    EdgeSampler,
    EdgeScorer,
    Prior,
    Ranking,
    bottleneck_loss,
    prior_rate,
    strongest_edges,
)
from edgequad_lib.models.base import Batch, Losses, Network
from edgequad_lib.models.gin import GIN, GINEncoder
from edgequad_lib.options import Count, Positive, Rate, Weight


class BrainOOD(Network):
    """Mask the features, score the edges, and classify subgraphs sampled from those scores.

    The defaults are the published settings for ABIDE. For ADNI they are
    ``reconstruction_weight=10,draws=3``. The rows of the paper's Table 4 are ``features=raw``,
    ``graph=raw``, ``entropy_weight=0``, ``reconstruction_weight=0``, ``alignment_weight=0`` and
    the defaults.

    Parameters
    ----------
    density, ranking, self_weight, one_hot
        The input graph, and how the encoder reads it; see ``GIN``.
    mask_dropout
        Dropout on the feature mask. One draw serves the whole step.
    temperature
        Divides the edge logits (eq. 10).
    draws
        Subgraphs whose logits are averaged.
    features, graph
        What the final prediction is made from.
    entropy_weight, reconstruction_weight, alignment_weight
        The three weights of eq. 12.
    bottleneck_weight, prior
        GSAT's divergence from a prior. Eq. 12 has no such term, and the release gives it weight 0.

    Notes
    -----
    Where the release and the paper differ, this follows the paper, and ``brainood-released``
    follows the release:

    - The entropy is that of the mask's entries (eq. 5), not of a softmax of each row, which
      hardly varies. It is taken before dropout, whose scaling would lift entries above 1.
    - A high-pass layer is ``MLP(H - AH)``. In the release a region's own term cancels.
    - Alignment is the spread of the sampled adjacency (eq. 11), not of the edge logits.
    - The classification loss is the softmax cross-entropy for two classes too.

    Both sample afresh when they predict. Here evaluation reuses fixed draws, so that predictions
    are repeatable. ``width`` need not equal the number of regions.

    References
    ----------
    Xu, Chen, Dong, Lan, Huang, Bian, Cheng and Ke (2025). BrainOOD: Out-of-Distribution
    Generalizable Brain Network Analysis. ICLR.
    """

    recipe = replace(GIN.recipe, lr=2e-3, epochs=50)
    standard_options = GIN.standard_options
    head: nn.Linear
    head_type: ClassVar[type[nn.Linear]] = nn.Linear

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
        mask_dropout: Rate = 0.2,
        temperature: Positive = 1.0,
        draws: Count = 5,
        features: Literal["masked", "raw"] = "masked",
        graph: Literal["sampled", "raw"] = "sampled",
        entropy_weight: Weight = 0.01,
        reconstruction_weight: Weight = 0.5,
        alignment_weight: Weight = 0.1,
        bottleneck_weight: Weight = 0.0,
        prior: Prior = 0.7,
    ) -> None:
        super().__init__()
        self.density, self.ranking, self.prior = density, ranking, prior
        self.features, self.graph = features, graph
        self.loss_weights = {
            "entropy": entropy_weight,
            "reconstruction": reconstruction_weight,
            "alignment": alignment_weight,
            "bottleneck": bottleneck_weight,
        }
        self.mask_embedding = nn.Parameter(torch.randn(n_regions, width))
        self.mask_dropout = Dropout(mask_dropout)
        self.encoder = GINEncoder(
            n_regions, width, depth, dropout, activation, self_weight, one_hot
        )
        self.scorer = EdgeScorer(width, dropout, temperature)
        self.sampler = EdgeSampler(n_regions, draws)
        self.head = self.head_type(width, n_classes)
        if reconstruction_weight:  # last, so that the ablation starts from the same weights
            self.high_pass = GINEncoder(width, width, depth, dropout, activation)

    def feature_mask(self) -> Tensor:
        """Return the (n_regions, n_regions) mask that all subjects share, before dropout."""
        return (self.mask_embedding @ self.mask_embedding.T).sigmoid()

    def edges(self, matrices: Tensor) -> Edges:
        """Return each subject's input graph."""
        return strongest_edges(matrices, self.density, self.ranking)

    @torch.no_grad()
    def edge_scores(self, matrices: Tensor) -> Tensor:
        """Return the probability of sampling each edge, in evaluation mode.

        Parameters
        ----------
        matrices : Tensor of shape (n_subjects, n_regions, n_regions)

        Returns
        -------
        Tensor of shape (n_subjects, n_regions, n_regions)
            Symmetric, and 0 for pairs outside the subject's graph.
        """
        was_training = self.training
        self.eval()
        try:
            return torch.cat([self._scores(some) for some in matrices.split(64)])
        finally:
            self.train(was_training)

    def _scores(self, matrices: Tensor) -> Tensor:
        edges = self.edges(matrices)
        nodes = self.encoder(matrices * self.feature_mask(), edges.matrix(edges.present, 1))
        return edges.matrix(self.scorer(nodes, edges))

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        edges = self.edges(batch.matrices)
        whole = edges.matrix(edges.present, 1)
        mask = self.mask_dropout(self.feature_mask())
        masked = batch.matrices * mask
        nodes = self.encoder(masked, whole)
        probabilities = self.scorer(nodes, edges)
        samples = self.sampler(probabilities, edges)
        features = masked if self.features == "masked" else batch.matrices
        if self.graph == "sampled":
            embedding = self.encoder.pool(features, [edges.matrix(one, 1) for one in samples])
        else:
            embedding = self.encoder.pool(features, [whole])
        if not self.training:
            return embedding, {}
        weights, losses = self.loss_weights, {}
        if weights["entropy"]:
            losses["entropy"] = entropy_loss(self.mask_embedding @ self.mask_embedding.T)
        if weights["reconstruction"]:
            high_passed = self.high_pass(nodes, edges.matrix(-edges.present, 1))
            losses["reconstruction"] = reconstruction_loss(high_passed, mask, masked)
        if weights["alignment"]:
            losses["alignment"] = alignment_loss(samples, edges)
        if weights["bottleneck"]:
            prior = prior_rate(batch.epoch, self.prior)
            losses["bottleneck"] = bottleneck_loss(probabilities, edges.present, prior)
        return embedding, {name: weights[name] * loss for name, loss in losses.items()}


@in_float32
def entropy_loss(logits: Tensor) -> Tensor:
    """Return eq. 5 for the mask ``m = sigmoid(logits)``: the mean over rows of ``-sum m log m``."""
    return -(logits.sigmoid() * nn.functional.logsigmoid(logits)).sum(1).mean()


@in_float32
def reconstruction_loss(nodes: Tensor, mask: Tensor, masked: Tensor) -> Tensor:
    """Return eqs. 7 and 8: the mean squared error of ``tanh(H H^T) * mask`` against ``masked``."""
    return nn.functional.mse_loss((nodes @ nodes.mT).tanh() * mask, masked)


@in_float32
def alignment_loss(samples: Tensor, edges: Edges) -> Tensor:
    """Return eq. 11: the standard deviation of the sampled adjacency across subjects.

    ``samples`` has shape (draws, n_subjects, n_slots). The result is a mean over the draws and all
    pairs of regions, and is 0 for a single subject.
    """
    draws, n_subjects, _ = samples.shape
    position, values = edges.position.flatten().expand(draws, -1), samples.flatten(1)
    zeros = samples.new_zeros(draws, edges.n_regions**2)
    sums, squares = (zeros.scatter_add(1, position, v) for v in (values, values.square()))
    return root((squares - sums.square() / n_subjects) / max(n_subjects - 1, 1)).mean()
