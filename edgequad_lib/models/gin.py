"""The graph isomorphism network (Xu et al., 2018), backbone of BrainOOD and its baselines."""

from types import MappingProxyType

import torch
from torch import Tensor, nn

from edgequad_lib.layers.common import Activation, Dropout, make_activation
from edgequad_lib.layers.subgraphs import Density, Ranking, strongest_edges
from edgequad_lib.models.base import Batch, Losses, Network, Recipe
from edgequad_lib.options import Count, Rate, Weight


class GINLayer(nn.Module):
    """``BN(MLP(P H))``, where ``P = I + A`` sums each region with its neighbours.

    Both linear maps feed a batch norm, which would cancel a bias, so they have none.
    """

    def __init__(self, n_in: int, width: int, activation: Activation) -> None:
        super().__init__()
        self.expand = nn.Linear(n_in, 2 * width, bias=False)
        self.inner_norm = nn.BatchNorm1d(2 * width)
        self.activation = nn.ReLU(True) if activation == "relu" else make_activation(activation)
        self.reduce = nn.Linear(2 * width, width, bias=False)
        self.norm = nn.BatchNorm1d(width)

    def forward(self, nodes: Tensor, operator: Tensor) -> Tensor:
        """Map (n_subjects, n_regions, n_in) to (n_subjects * n_regions, width)."""
        hidden = self.inner_norm(self.expand((operator @ nodes).flatten(0, 1)))
        return self.norm(self.reduce(self.activation(hidden)))


class GINEncoder(nn.Module):
    """A stack of GIN layers, with dropout after each and the activation between them.

    One learned vector is added to every region before each layer but the first. It is what a
    virtual node amounts to at the published depth of 2, where that node is never updated.
    For ``self_weight`` and ``one_hot``, see ``GIN``.
    """

    def __init__(
        self,
        n_in: int,
        width: int,
        depth: int,
        dropout: float,
        activation: Activation,
        self_weight: float = 0.0,
        one_hot: float = 0.0,
    ) -> None:
        super().__init__()
        self.self_weight, self.one_hot = self_weight, one_hot
        sizes = [n_in] + [width] * (depth - 1)
        self.layers = nn.ModuleList(GINLayer(size, width, activation) for size in sizes)
        self.virtual = nn.Parameter(torch.randn(width)) if depth > 1 else None
        self.activation = nn.ReLU(True) if activation == "relu" else make_activation(activation)
        self.dropout = Dropout(dropout)

    def forward(self, nodes: Tensor, operator: Tensor) -> Tensor:
        """Map (n_subjects, n_regions, n_in) to (n_subjects, n_regions, width).

        ``operator``, of shape (n_subjects, n_regions, n_regions), is ``I + A``, or ``I - A`` for
        a high-pass network.
        """
        shape = nodes.shape[:2]
        nodes = _added_to_diagonal(nodes, self.one_hot)
        operator = _added_to_diagonal(operator, self.self_weight * shape[1])
        first, *others = self.layers
        rows = first(nodes, operator)
        for layer in others:
            rows = self.dropout(self.activation(rows)) + self.virtual
            rows = layer(rows.unflatten(0, shape), operator)
        return self.dropout(rows).unflatten(0, shape)

    def pool(self, nodes: Tensor, operators: list[Tensor]) -> Tensor:
        """Encode under each operator, and average over regions and operators."""
        return torch.stack([self(nodes, operator).mean(1) for operator in operators]).mean(0)


def _added_to_diagonal(matrices: Tensor, amount: float) -> Tensor:
    if not amount:
        return matrices
    return matrices + amount * torch.eye(matrices.shape[-1], device=matrices.device)


class GIN(Network):
    """GIN as BrainOOD configures it, which makes it that paper's ERM baseline too.

    A region's features are its row of the connectivity matrix. The graph is binary, and the
    embedding is the mean over regions.

    Parameters
    ----------
    density
        The fraction of pairs of regions that are joined.
    ranking
        ``signed`` joins the most positive pairs, as BrainOOD's paper says. Its release also keeps
        strong negative pairs; ``absolute`` ranks by magnitude.
    self_weight
        GIN's ``epsilon``, divided by the number of regions. In each sum, a region counts
        ``1 + epsilon`` times as much as one of its neighbours.
    one_hot
        Is added to a region's own entry of its row: a one-hot code, which says which region it is.

    References
    ----------
    Xu, Hu, Leskovec and Jegelka (2018). How Powerful Are Graph Neural Networks? arXiv:1810.00826.

    Xu, Chen, Dong, Lan, Huang, Bian, Cheng and Ke (2025). BrainOOD: Out-of-Distribution
    Generalizable Brain Network Analysis. ICLR.
    """

    recipe = Recipe(
        lr=1e-3, weight_decay=0.0, batch_size=64, patience=0, schedule="step", summed=False
    )
    # In a sum over a fifth of the brain, a region's own row counts for little, and nothing says
    # which region it is.
    standard_options = MappingProxyType({"density": 0.05, "self_weight": 0.1, "one_hot": 5.0})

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
    ) -> None:
        super().__init__()
        self.density, self.ranking = density, ranking
        self.encoder = GINEncoder(
            n_regions, width, depth, dropout, activation, self_weight, one_hot
        )
        self.head = nn.Linear(width, n_classes)

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        edges = strongest_edges(batch.matrices, self.density, self.ranking)
        operator = edges.matrix(edges.present, diagonal=1)  # I + A
        return self.encoder(batch.matrices, operator).mean(dim=1), {}
