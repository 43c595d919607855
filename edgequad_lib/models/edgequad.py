"""EdgeQuad, the network of "Atlas Matters".

A subject's connectivity C, an N × N matrix, takes two paths through the convolutions of
``aspp.py``. The front end turns it into node features X, one row for each region. A refiner for
each block turns it into a refined connectivity C′. Each block then updates X, by a linear term
plus a quadratic term that multiplies a region's own features with its neighbours' under C′. The
cluster readout pools the regions, and a linear head gives the logits.

This file has the whole network first, then its block, and then the affinities.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgequad_lib.errors import InputError
from edgequad_lib.layers import fast
from edgequad_lib.layers.common import (
    Activation,
    ClusterReadout,
    Dropout,
    dropout_mask,
    make_activation,
    perceptron,
)
from edgequad_lib.models.aspp import ASPP, EdgeImageEncoder, hollow_symmetric
from edgequad_lib.models.base import Batch, Losses, Network, Recipe
from edgequad_lib.options import Count, Rate, Weight, Whole

Affinity = Literal["signed", "absolute", "positive", "feature"]
Ordering = Literal["identity", "random", "reverse", "block-swap", "circular"]
Norm = Literal["layer", "rms", "none"]
#: The least degree, which keeps a region without edges from dividing by zero.
DEGREE_FLOOR = 1e-6


class EdgeQuad(Network):
    """Connectivity read as an image, refined by two ASPPs, and updated by quadratic blocks.

    The paper gives the equations but few sizes. The sizes, the residual connection, the
    normalisation layers and the readout's bottleneck are those of the authors' released network.
    Two parts that the paper describes and the release does not run are live here: the front end
    (one 3×3 convolution, then the feature ASPP) and degree normalisation, for which C′ is
    symmetrised first. The preset ``edgequad-released`` switches both off.

    Parameters
    ----------
    depth, rank, clusters : int
        Blocks; the rank of their quadratic branch, 0 for none; clusters of the readout.
    alpha_start : float
        The first value of each block's weight on its quadratic branch.
    cnn_width : int
        Channels of the front end, 0 for none.
    affinity : {"signed", "absolute", "positive", "feature"}
        What multiplies the node features: C′, its size, its positive part, or attention weights
        learned from the front end's features.
    neighbours : int
        How many regions the ``feature`` affinity keeps in each row, 0 for all.
    edge_aspp, degree_norm, gate : bool
        Whether connectivity is refined, whether it is normalised by degree, and the content gate.
    pooling : {"cluster", "mean"}
    norm : {"layer", "rms", "none"}
        The normalisation of the input and of the last block's output.
    ordering : {"identity", "random", "reverse", "block-swap", "circular"}
        A fixed reordering of the regions, applied to rows and columns alike.
    activation : {"leaky_relu", "gelu", "elu", "relu"}
    dropout, drop_path : float
        The chance of dropping an entry of a block's update, and a subject's whole update.

    References
    ----------
    Anonymous (2025). Atlas Matters: Edge Quadratics for Consistent Brain Connectivity Prediction.
    Manuscript under double-blind review.
    """

    recipe = Recipe(weight_decay=1e-3, patience=0, lr_factors=(("blocks", 6.0), ("refiners", 6.0)))
    input_mixup = "hard"
    revision = 2
    predicts_since = 1
    order: Tensor

    def __init__(
        self,
        n_regions: int,
        n_classes: int,
        *,
        depth: Count = 3,
        rank: Whole = 4,
        clusters: Count = 4,
        cnn_width: Whole = 4,
        affinity: Affinity = "signed",
        neighbours: Whole = 0,
        edge_aspp: bool = True,
        degree_norm: bool = True,
        gate: bool = True,
        pooling: Literal["cluster", "mean"] = "cluster",
        norm: Norm = "layer",
        ordering: Ordering = "identity",
        activation: Activation = "leaky_relu",
        dropout: Rate = 0.2,
        drop_path: Rate = 0.05,
        alpha_start: Weight = 0.0,
    ) -> None:
        super().__init__()
        if neighbours and affinity != "feature":
            raise InputError("neighbours sparsifies the feature affinity: add affinity=feature.")
        self.rank, self.affinity, self.degree_norm = rank, affinity, degree_norm
        self.reorders = ordering != "identity"
        self.register_buffer("order", torch.from_numpy(region_order(n_regions, ordering)))
        uses_refined = rank > 0 and affinity != "feature"
        uses_attention = rank > 0 and affinity == "feature"
        n_refiners = depth if uses_refined and edge_aspp else 0
        n_attentions = depth if uses_attention else 0
        # The normalised input feeds C′, and is X itself where there is no front end.
        self.input_norm = _norm(norm if uses_refined or not cnn_width else "none", n_regions)
        self.front = EdgeImageEncoder(n_regions, cnn_width) if cnn_width else None
        self.refiners = nn.ModuleList(ASPP(1) for _ in range(n_refiners))
        self.attention = nn.ModuleList(
            FeatureAffinity(n_regions, neighbours) for _ in range(n_attentions)
        )
        self.blocks = nn.ModuleList(
            Block(n_regions, rank, gate, activation, dropout, drop_path, alpha_start)
            for _ in range(depth)
        )
        self.pooling = pooling
        if pooling == "cluster":
            readout = ClusterReadout(n_regions, n_regions, clusters)
            self.readout = nn.Sequential(_norm(norm, n_regions), readout)
            self.head = nn.Linear(ClusterReadout.WIDTH, n_classes)
        else:
            self.readout = perceptron(n_regions, 64, activation="leaky_relu")
            self.head = nn.Linear(64, n_classes)

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        nodes, refined = self.refine(batch.matrices)
        return self.propagate(nodes, refined), {}

    def refine(self, matrices: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the first node features X, and the refined connectivity C′ of each block.

        All are (n_subjects, N, N), with regions in the network's ``order``. Under the ``feature``
        affinity, the attention weights stand in for C′.
        """
        if self.reorders:
            matrices = matrices[:, self.order][:, :, self.order]
        normed = self.input_norm(matrices)
        nodes = normed if self.front is None else self.front(matrices)
        if self.attention:
            return nodes, [attention(nodes) for attention in self.attention]
        if not self.refiners:
            return nodes, [normed] * len(self.blocks)
        image = normed[:, None]  # of one channel
        if fast.saves_launches(self, image):
            return nodes, list(fast.side_by_side(list(self.refiners), image).unbind(dim=1))
        return nodes, [refiner(image).squeeze(1) for refiner in self.refiners]

    def affinity_of(self, refined: Tensor) -> Tensor | None:
        """Return the matrix by which a block multiplies its features; None at rank 0."""
        if not self.rank:
            return None
        if self.affinity == "feature":
            return refined
        return edge_affinity(refined, self.affinity, self.degree_norm)

    def propagate(self, nodes: Tensor, refined: Sequence[Tensor]) -> Tensor:
        """Run the blocks and the readout on what ``refine`` returned."""
        affinities: Iterable[Tensor | None] = map(self.affinity_of, refined)
        if self.refiners and fast.saves_launches(self, nodes):  # all blocks' at once
            stacked = torch.stack(list(refined))
            affinities = edge_affinity(stacked, self.affinity, self.degree_norm).unbind()
        for block, affinity in zip(self.blocks, affinities, strict=True):
            nodes = block(nodes, affinity)
        return self.readout(nodes if self.pooling == "cluster" else nodes.mean(dim=1))


#: The network that the authors' release trains: no front end and no degree normalisation.
released = partial(EdgeQuad, cnn_width=0, degree_norm=False)


class Block(nn.Module):
    """One residual update of the node features, by Y = σ(H W_g / τ) ⊙ (H W_b + α Quad(H, C′)).

    H is the RMS-normalised X. The mixing weight ``alpha`` starts at 0 by default, so training
    starts from the first-order path. With ``rank=0`` there is no quadratic branch.
    """

    def __init__(
        self,
        width: int,
        rank: int,
        gate: bool,
        activation: Activation,
        dropout: float,
        drop_path: float,
        alpha_start: float = 0.0,
    ) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.linear = nn.Linear(width, width)
        self.quadratic = Quadratic(width, rank) if rank else None
        if rank:
            self.alpha = nn.Parameter(torch.full((), float(alpha_start)))
        self.gate = nn.Linear(width, width) if gate else None
        if self.gate is not None:
            nn.init.zeros_(self.gate.bias)
            self.temperature = nn.Parameter(torch.ones(()))
        self.activation = make_activation(activation)
        self.dropout = Dropout(dropout)
        self.drop_path = drop_path

    def forward(self, nodes: Tensor, affinity: Tensor | None) -> Tensor:
        """Update (n_subjects, N, N) features, which stay symmetric with a zero diagonal."""
        normed = self.norm(nodes)
        update = self.linear(normed)
        if self.quadratic is not None:
            assert affinity is not None, "only a block of rank 0 takes none"
            # α scales the small matrix W_o, which is cheaper than scaling the whole term.
            products = self.quadratic.products(normed, affinity)
            update = update + products @ (self.alpha * self.quadratic.out)
        if self.gate is not None:
            update = self.gates(normed) * update
        update = self.dropout(self.activation(update))
        if self.training and self.drop_path:  # DropPath: one draw for a subject's whole update
            kept = dropout_mask(update[:, :1, :1], self.drop_path)
            return hollow_symmetric(nodes.addcmul(update, kept))
        return hollow_symmetric(nodes + update)

    def gates(self, normed: Tensor) -> Tensor:
        """Return the content gate of normalised features; all ones in a block without a gate."""
        if self.gate is None:
            return torch.ones_like(normed)
        temperature = self.temperature.clamp(min=0.1)
        weight, bias = self.gate.weight / temperature, self.gate.bias / temperature
        return F.linear(normed, weight, bias).sigmoid()


class Quadratic(nn.Module):
    """Quad(X, C′) = ((X Vᵀ) ⊙ ((C′ X) Uᵀ)) W_o, where ``u``, ``v`` and ``out`` are rank × width."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.u, self.v, self.out = (
            nn.Parameter(nn.init.xavier_uniform_(torch.empty(rank, width))) for _ in range(3)
        )

    def forward(self, nodes: Tensor, affinity: Tensor) -> Tensor:
        """Map (..., N, width) features and a (..., N, N) affinity to (..., N, width)."""
        return self.products(nodes, affinity) @ self.out

    def products(self, nodes: Tensor, affinity: Tensor) -> Tensor:
        """Return the (..., N, rank) products of each region's own features and its neighbours'."""
        own = nodes @ self.v.T
        neighbours = affinity @ (nodes @ self.u.T)  # equal to (C′ X) Uᵀ, and much cheaper
        return own * neighbours


def edge_affinity(refined: Tensor, kind: Affinity = "signed", normalise: bool = True) -> Tensor:
    """Turn refined connectivity C′ into the matrix that multiplies the node features.

    C′ is symmetrised to S; ``kind`` keeps S, |S| or its positive part; and ``normalise`` gives
    D^(-1/2) S D^(-1/2), where D holds the absolute row sums. The spectral norm is then at most 1.
    The signed affinity without normalisation is C′ as it stands.
    """
    if kind == "signed" and not normalise:
        return refined
    matrix = (refined + refined.mT).mul_(0.5)
    if kind == "absolute":
        matrix = matrix.abs()
    elif kind == "positive":
        matrix = matrix.relu()
    if not normalise:
        return matrix
    degrees = matrix.abs().sum(dim=-1, keepdim=True).clamp(min=DEGREE_FLOOR)
    scale = degrees.rsqrt()
    return matrix * (scale @ scale.mT)


class FeatureAffinity(nn.Module):
    """Attention weights between regions; each keeps its ``neighbours`` largest, or all for 0."""

    WIDTH = 32

    def __init__(self, width: int, neighbours: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, self.WIDTH, bias=False)
        self.key = nn.Linear(width, self.WIDTH, bias=False)
        self.neighbours = neighbours

    def forward(self, nodes: Tensor) -> Tensor:
        """Map (n_subjects, N, width) to (n_subjects, N, N), whose rows sum to 1."""
        scores = self.query(nodes) @ self.key(nodes).mT / self.WIDTH**0.5
        if 0 < self.neighbours < scores.shape[-1]:
            least = scores.topk(self.neighbours).values[..., -1:]
            scores = scores.masked_fill(scores < least, -torch.inf)
        return scores.softmax(dim=-1)


def region_order(n_regions: int, ordering: Ordering) -> np.ndarray:
    """Return one of the orderings of the paper's Table 5. The shuffles are fixed, not seeded."""
    regions, rng = np.arange(n_regions), np.random.default_rng(0)
    if ordering == "random":
        return rng.permutation(regions)
    if ordering == "block-swap":
        blocks = np.array_split(regions, 8)
        return np.concatenate([blocks[block] for block in rng.permutation(8)])
    if ordering == "circular":
        return np.roll(regions, n_regions // 4)
    return regions[::-1].copy() if ordering == "reverse" else regions


def _norm(kind: Norm, width: int) -> nn.Module:
    if kind == "none":
        return nn.Identity()
    return (nn.LayerNorm if kind == "layer" else nn.RMSNorm)(width, eps=1e-6)
