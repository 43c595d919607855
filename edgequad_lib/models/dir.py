"""Discovering invariant rationales (Wu et al., 2022)."""

import math
from dataclasses import replace
from typing import Annotated

import torch
from torch import Tensor, nn

from edgequad_lib.layers.common import Activation, Dropout, in_float32
from edgequad_lib.layers.subgraphs import Density, Edges, Ranking, strongest_edges
from edgequad_lib.models.base import Batch, Losses, Network
from edgequad_lib.models.gin import GIN, GINEncoder, GINLayer
from edgequad_lib.options import Count, Range, Rate, Weight


class DIR(Network):
    """Split the edges into a causal and a spurious part, and predict from the causal one.

    Training pairs each subject's causal part with every spurious part in the batch, and asks that
    the risk be low and the same under all these interventions. The settings are those of BrainOOD's
    comparison. Its release divides each intervention's risk by the batch size a second time; here
    the mean and the variance are of the risks themselves, as the method defines them.

    Parameters
    ----------
    density, ranking, self_weight, one_hot
        The input graph, and how the encoder reads it; see ``GIN``.
    causal_share
        The fraction of a graph's directed edges, rounded up, that is causal.
    intervention_weight
        Multiplied by ``epoch ** 1.6``, the weight of the interventions' risk.

    References
    ----------
    Wu, Wang, Zhang, He and Chua (2022). Discovering Invariant Rationales for Graph Neural Networks.
    ICLR.
    """

    recipe = replace(GIN.recipe, batch_size=16)
    standard_options = GIN.standard_options
    needs_classes = True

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
        causal_share: Annotated[float, Range(0.01, 1)] = 0.8,
        intervention_weight: Weight = 1e-5,
    ) -> None:
        super().__init__()
        self.density, self.ranking = density, ranking
        self.causal_share, self.intervention_weight = causal_share, intervention_weight
        self.encoder = GINEncoder(n_regions, width, depth, 0.0, activation, self_weight, one_hot)
        self.scorer = nn.Linear(2 * width, 1)
        self.layer = GINLayer(width, width, activation)
        self.dropout = Dropout(dropout)
        self.head = nn.Linear(width, n_classes)
        self.spurious_head = nn.Linear(width, n_classes)

    def split(self, nodes: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        """Return each edge's score, and 1 where it is causal; both (n_subjects, n_slots)."""
        ends = nodes @ self.scorer.weight.view(2, -1).T
        as_source, as_target = ends.to(edges.present.dtype).unbind(2)
        scores = as_source.gather(1, edges.source) + as_target.gather(1, edges.target)
        scores = scores + self.scorer.bias
        ranked = scores.detach().masked_fill(edges.present == 0, -math.inf)
        order = ranked.argsort(dim=1, descending=True, stable=True)
        # A hair less than the share, so that rounding cannot add an edge to a whole number.
        quota = self.causal_share * edges.present.sum(1, keepdim=True) * (1 - 1e-6)
        chosen = torch.arange(order.shape[1], device=order.device) < quota
        return scores, torch.zeros_like(ranked).scatter(1, order, chosen.to(ranked.dtype))

    def embed(self, nodes: Tensor, edges: Edges, part: Tensor, weights: Tensor) -> Tensor:
        """Pass one part of the edges through the shared layer, and average the regions it joins."""
        touches = part.new_zeros(nodes.shape[:2]).scatter_add(1, edges.source, part)
        joined = touches.scatter_add(1, edges.target, part).clamp_max(1)
        layer, used = self.layer, joined.flatten()
        rows = layer.expand((edges.matrix(part * weights, 1) @ nodes).flatten(0, 1))
        rows = layer.reduce(layer.activation(_norm_over(used, rows, layer.inner_norm)))
        rows = self.dropout(layer.activation(_norm_over(used, rows, layer.norm)))
        shares = joined / joined.sum(1, keepdim=True).clamp_min(1)
        return (shares[:, None] @ rows.unflatten(0, joined.shape)).squeeze(1)

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        edges = strongest_edges(batch.matrices, self.density, self.ranking)
        nodes = self.encoder(batch.matrices, edges.matrix(edges.present, 1))
        scores, causal = self.split(nodes, edges)
        embedding = self.embed(nodes, edges, causal, scores.sigmoid())
        if not self.training or batch.labels is None:
            return embedding, {}
        with torch.no_grad():
            rest = self.embed(nodes, edges, edges.present - causal, (-scores).sigmoid())
        spurious = self.spurious_head(rest)
        risk = intervention_loss(self.head(embedding), spurious.detach(), batch.labels)
        return embedding, {
            "spurious": nn.functional.cross_entropy(spurious, batch.labels),
            "intervention": self.intervention_weight * batch.epoch**1.6 * risk,
        }


@in_float32
def intervention_loss(causal: Tensor, spurious: Tensor, labels: Tensor) -> Tensor:
    """Return the mean plus the variance of the risks under each subject's spurious part.

    Under intervention ``j`` subject ``i`` has the logits ``causal[i] * sigmoid(spurious[j])``.
    Both have shape (n_subjects, n_classes).
    """
    logits = causal[:, :, None] * spurious.sigmoid().T
    targets = labels[:, None].expand(-1, len(labels))
    risks = nn.functional.cross_entropy(logits, targets, reduction="none").mean(0)
    return risks.mean() + risks.var() if len(risks) > 1 else risks.mean()


@in_float32
def _norm_over(used: Tensor, rows: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """Apply a batch norm whose statistics come from the rows where ``used`` is 1."""
    if not norm.training:
        return norm(rows)
    count = used.sum()
    shares = used / count.clamp_min(1)
    mean = shares @ rows
    centred = rows - mean
    variance = shares @ centred.square()
    with torch.no_grad():
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
        momentum = (count > 1).to(rows.dtype) * norm.momentum
        norm.running_mean.lerp_(mean, momentum)
        norm.running_var.lerp_(variance * count / (count - 1).clamp_min(1), momentum)
    return torch.addcmul(norm.bias, centred, norm.weight * (variance + norm.eps).rsqrt())
