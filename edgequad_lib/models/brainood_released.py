"""BrainOOD as its authors' release trains it."""

from types import MappingProxyType

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from edgequad_lib.layers.common import in_float32, row_entropy, spread
from edgequad_lib.layers.subgraphs import Edges, Ranking, bottleneck_loss, prior_rate
from edgequad_lib.models.base import Batch, Losses
from edgequad_lib.models.brainood import BrainOOD, reconstruction_loss


class BinaryOutputs(nn.Linear):
    """A head with one binary classifier for each of two classes. For any other number, a plain one.

    Each classifier's output is halved, so that the softmax gives the mean of their two log-odds.
    """

    def forward(self, input: Tensor) -> Tensor:
        outputs = super().forward(input)
        return outputs / 2 if self.out_features == 2 else outputs


class BrainOODReleased(BrainOOD):
    """BrainOOD with the losses, the graph and the dropout of its authors' release.

    It has the options and the weights of ``BrainOOD``, whose loss weights were tuned for these
    losses.

    Notes
    -----
    - The matrices get a unit diagonal. The graph keeps every entry whose magnitude reaches the
      value at the quantile ``1 - density`` of all entries. Strong negative entries and self-loops
      are therefore edges too. With ``ranking=absolute``, the quantile is that of the magnitudes.
    - The mask's dropout is drawn afresh for each pass through the encoder.
    - An edge's two directions keep their own probabilities.
    - The entropy is that of a softmax of each row of the mask, after dropout. It hardly varies.
    - A high-pass layer is ``MLP(-AH)``.
    - Alignment is the spread of the edge logits across subjects.
    - Two classes are trained by the mean of two binary cross-entropies.

    Evaluation reuses fixed draws, where the release samples afresh. The release's graphs are not
    published, so that their diagonal counts is our inference.

    References
    ----------
    Xu, Chen, Dong, Lan, Huang, Bian, Cheng and Ke (2025). BrainOOD: Out-of-Distribution
    Generalizable Brain Network Analysis. ICLR.
    """

    head_type = BinaryOutputs
    standard_options = MappingProxyType({"density": 0.05})  # with the release's own encoder

    def edges(self, matrices: Tensor) -> Edges:
        return edges_beyond_quantile(_with_unit_diagonal(matrices), self.density, self.ranking)

    def _scores(self, matrices: Tensor) -> Tensor:
        edges = self.edges(matrices)
        masked = _with_unit_diagonal(matrices) * self.feature_mask()
        nodes = self.encoder(masked, _operator(edges, edges.present))
        directed = edges.matrix(self.scorer.chances(self.scorer.logits(nodes, edges)))
        return (directed + directed.mT) / 2 * edges.matrix(edges.present)

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        matrices, edges = _with_unit_diagonal(batch.matrices), self.edges(batch.matrices)
        whole, whole_mask = _operator(edges, edges.present), self.feature_mask()
        mask = self.mask_dropout(whole_mask)
        masked = matrices * mask
        nodes = self.encoder(masked, whole)
        logits = self.scorer.logits(nodes, edges)
        probabilities = self.scorer.chances(logits) * edges.present

        operators = [whole]
        if self.graph == "sampled":
            operators = [_operator(edges, one) for one in self.sampler(probabilities, edges)]
        passes = []
        for operator in operators:
            redrawn = self.mask_dropout(whole_mask) if self.features == "masked" else 1
            passes.append(self.encoder(matrices * redrawn, operator).mean(dim=1))
        embedding = torch.stack(passes).mean(dim=0)
        if not self.training:
            return embedding, {}

        weights, losses = self.loss_weights, {}
        if weights["entropy"]:
            losses["entropy"] = row_entropy(mask)
        if weights["reconstruction"]:
            high_passed = self.high_pass(nodes, edges.matrix(-edges.present))
            losses["reconstruction"] = reconstruction_loss(high_passed, mask, masked)
        if weights["alignment"]:
            losses["alignment"] = spread(edges.matrix(logits)).mean()
        if weights["bottleneck"]:
            prior = prior_rate(batch.epoch, self.prior)
            losses["bottleneck"] = bottleneck_loss(probabilities, edges.present, prior)
        losses = {name: weights[name] * loss for name, loss in losses.items()}
        if self.head.out_features == 2:
            losses["binary"] = binary_excess(self.head(embedding))
        return embedding, losses


@in_float32
def binary_excess(logits: Tensor) -> Tensor:
    """Return how far the mean of two binary cross-entropies lies above the softmax cross-entropy.

    ``logits`` are those of ``BinaryOutputs``. The difference does not depend on the label, so the
    network can add it to the loss that the objective computes.
    """
    first, second = logits.unbind(dim=1)
    return ((softplus(-2 * first) + softplus(2 * second)) / 2 - softplus(second - first)).mean()


def edges_beyond_quantile(matrices: Tensor, density: float, ranking: Ranking) -> Edges:
    """Keep the entries whose magnitude reaches the quantile ``1 - density`` of a subject's entries.

    Subjects differ in their number of edges. On a CPU the slots are as many as the largest graph
    needs. Elsewhere every entry has a slot, so that no count has to be read back from the device.
    """
    size = matrices.shape[-1]
    upper = matrices.detach().triu()
    values = (upper + upper.triu(1).mT).flatten(1)  # symmetric to the last digit
    ranked = values.abs() if ranking == "absolute" else values
    position = int(round((1 - density) * size**2, 9))
    kept = values.abs() >= ranked.kthvalue(position + 1, keepdim=True).values
    n_slots = int(kept.sum(dim=1).max()) if kept.is_cpu else size**2
    entries = kept.argsort(dim=1, descending=True, stable=True)[:, :n_slots]
    return Edges(entries % size, entries // size, kept.gather(1, entries).to(matrices.dtype), size)


def _with_unit_diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal_scatter(torch.ones_like(matrices[:, 0]), dim1=1, dim2=2)


def _operator(edges: Edges, weights: Tensor) -> Tensor:
    """Return ``I + A``, where ``A`` has self-loops of its own."""
    operator = edges.matrix(weights)
    operator.diagonal(dim1=1, dim2=2).add_(1)
    return operator
