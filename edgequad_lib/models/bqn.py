"""The Brain Quadratic Network (Yang et al., 2025)."""

from types import MappingProxyType

import torch
from torch import Tensor, nn

from edgequad_lib.layers.common import Activation, ClusterReadout, Dropout, make_activation
from edgequad_lib.models.base import Batch, Losses, Network, Recipe
from edgequad_lib.options import Count, Rate


class QuadraticLayer(nn.Module):
    """``H <- dropout(activation(H * linear(C) + linear(H * H)))``, with elementwise products."""

    def __init__(
        self, n_regions: int, activation: Activation, dropout: float, pass_through: bool = False
    ) -> None:
        super().__init__()
        self.cross = nn.Linear(n_regions, n_regions)
        if pass_through:
            self.cross.bias.data += 1
        self.square = nn.Linear(n_regions, n_regions)
        self.activation = make_activation(activation)
        self.dropout = Dropout(dropout)

    def forward(self, nodes: Tensor, matrices: Tensor) -> Tensor:
        """Update ``nodes``. Both arguments have the shape (n_subjects, n_regions, n_regions)."""
        mixed = torch.addcmul(self.square(nodes * nodes), nodes, self.cross(matrices))
        return self.dropout(self.activation(mixed))


class BQN(Network):
    """Elementwise quadratic layers in place of message passing, then the cluster readout.

    Parameters
    ----------
    n_regions, n_classes : int
    depth : int, default=3
        Quadratic layers.
    clusters : int, default=4
        Clusters of the readout.
    activation : {"leaky_relu", "gelu", "elu", "relu"}, default="leaky_relu"
    dropout : float, default=0.1
    pass_through : bool, default=False
        Start the bias of ``linear(C)`` near 1 instead of 0, so that a new layer hands ``H`` on.
        Otherwise each layer multiplies small numbers together, and on weak correlations too little
        reaches the readout to outweigh the weight decay. The ``standard`` recipe sets it.

    Notes
    -----
    The defaults are those of the authors' release; EdgeQuad's Table 11 ran ``depth=2,dropout=0.5``.
    The release also holds a third linear map per layer. It never reaches the output and is left
    out, so there are 975,298 weights at 116 regions and two classes.

    References
    ----------
    Yang, Liu, Zhuo, Jin, Wang, Wang and Cao (2025). Do We Really Need Message Passing in Brain
    Network Modeling? ICML.
    """

    recipe = Recipe(schedule="constant", patience=0)
    standard_options = MappingProxyType({"pass_through": True})
    input_mixup = "soft"

    def __init__(
        self,
        n_regions: int,
        n_classes: int,
        *,
        depth: Count = 3,
        clusters: Count = 4,
        activation: Activation = "leaky_relu",
        dropout: Rate = 0.1,
        pass_through: bool = False,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            QuadraticLayer(n_regions, activation, dropout, pass_through) for _ in range(depth)
        )
        self.readout = ClusterReadout(n_regions, n_regions, clusters)
        self.head = nn.Linear(ClusterReadout.WIDTH, n_classes)

    def encode(self, batch: Batch) -> tuple[Tensor, Losses]:
        nodes = batch.matrices
        for layer in self.layers:
            nodes = layer(nodes, batch.matrices)
        return self.readout(nodes), {}
