"""Small layers and functions that many networks share."""

import math
from collections.abc import Callable
from functools import wraps
from itertools import pairwise
from typing import Any, Literal, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

Activation = Literal["leaky_relu", "gelu", "elu", "relu"]
Function = TypeVar("Function", bound=Callable[..., Any])


def in_float32(function: Function) -> Function:
    """Keep a function of tensors, such as a loss, in float32 while layers run in bfloat16."""

    @wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        device = "cuda" if torch.is_autocast_enabled("cuda") else "cpu"
        if not torch.is_autocast_enabled(device):
            return function(*arguments, **keywords)
        widened = (one.float() if _is_bfloat16(one) else one for one in arguments)
        with torch.autocast(device, enabled=False):
            return function(*widened, **keywords)

    return cast(Function, wrapped)


def _is_bfloat16(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype == torch.bfloat16


def make_activation(name: Activation, slope: float = 0.01) -> nn.Module:
    """Return an activation by name; ``slope`` is that of ``leaky_relu``."""
    if name == "leaky_relu":
        return nn.LeakyReLU(slope)
    return {"gelu": nn.GELU, "elu": nn.ELU, "relu": nn.ReLU}[name]()


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """Draw 0 with probability ``rate``, else ``1 / (1 - rate)``, for each entry of ``like``.

    On a CPU torch spends longer on the draw than on the layer that it masks. Here each 64-bit
    random word serves four entries, which rounds ``rate`` to a multiple of 1/65536. The words
    follow from torch's seed.
    """
    if like.device.type != "cpu":
        return like.new_empty(like.shape).bernoulli_(1 - rate).div_(1 - rate)
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    words = generator.random_raw(math.ceil(like.numel() / 4))
    kept = words.view(np.uint16)[: like.numel()] >= np.uint16(round(rate * 65536))
    if like.dtype == torch.bfloat16:  # which NumPy lacks, so the factor is written as its 16 bits
        factor = torch.tensor(1 / (1 - rate), dtype=like.dtype).view(torch.int16).numpy()
        return torch.from_numpy(kept * factor).view(like.dtype).view(like.shape)
    mask = np.multiply(kept, np.float32(1 / (1 - rate)), dtype=np.float32)
    return torch.from_numpy(mask).view(like.shape).to(like.dtype)


class Dropout(nn.Dropout):
    """``torch.nn.Dropout`` with a cheaper mask on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        if input.is_cpu:
            return input * dropout_mask(input, self.p)
        return torch.native_dropout(input, self.p, True)[0]  # a GPU draws and applies it at once


def perceptron(*widths: int, activation: Activation, dropout: float = 0.0) -> nn.Sequential:
    """Build an MLP: linear layers of these widths, each followed by the activation and dropout."""
    layers: list[nn.Module] = []
    for n_in, n_out in pairwise(widths):
        layers += [nn.Linear(n_in, n_out), make_activation(activation), Dropout(dropout)]
    return nn.Sequential(*layers)


class ClusterReadout(nn.Module):
    """The orthonormal clustering readout that BNT, ALTER, BQN and EdgeQuad share.

    A 32-wide bottleneck re-encodes all nodes at once. Each node is then softly assigned to frozen
    centres, the clusters are pooled, and an MLP gives an embedding of ``WIDTH`` values.

    All centres have unit length; the releases of BNT, ALTER and BQN leave the first as drawn. At
    most ``width`` vectors can be orthogonal, so further centres start a new orthonormal set.
    """

    WIDTH = 32
    centres: Tensor

    def __init__(self, n_regions: int, width: int, clusters: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *perceptron(n_regions * width, 32, 32, activation="leaky_relu"),
            nn.Linear(32, n_regions * width),
        )
        drawn = nn.init.xavier_uniform_(torch.empty(clusters, width))
        self.register_buffer("centres", torch.cat([_orthonormal(c) for c in drawn.split(width)]))
        self.reduce = perceptron(width, 8, activation="leaky_relu")
        self.combine = perceptron(8 * clusters, 256, self.WIDTH, activation="leaky_relu")

    def forward(self, nodes: Tensor) -> Tensor:
        """Map (n_subjects, n_regions, width) to (n_subjects, WIDTH)."""
        encoded = self.encoder(nodes.flatten(1)).view(nodes.shape)
        assignment = (self.centres @ encoded.mT).square().softmax(dim=1)
        return self.combine(self.reduce(assignment @ encoded).flatten(1))


def _orthonormal(rows: Tensor) -> Tensor:
    """Gram-Schmidt on the rows."""
    q, r = torch.linalg.qr(rows.T)
    return (q * r.diagonal().sign()).T.contiguous()


def count_weights(network: nn.Module) -> int:
    """Count a network's weights as the papers do: its parameters and its frozen centres."""
    centres = sum(m.centres.numel() for m in network.modules() if isinstance(m, ClusterReadout))
    return centres + sum(weight.numel() for weight in network.parameters())


# Statistics for auxiliary losses, with finite gradients where a spread or a length is zero


def root(variance: Tensor) -> Tensor:
    """Return the square root, with a gradient of 0 where ``variance`` is 0."""
    positive = variance > 0
    return torch.where(positive, variance, 1).sqrt() * positive


@in_float32
def spread(values: Tensor) -> Tensor:
    """Return the sample standard deviation along the first axis, or 0 for a single value."""
    return root((values - values.mean(0)).square().sum(0) / max(len(values) - 1, 1))


@in_float32
def row_entropy(scores: Tensor) -> Tensor:
    """Return the mean, over rows, of the entropy of each row's softmax."""
    logarithms = scores.log_softmax(-1)
    return -(logarithms.exp() * logarithms).sum(-1).mean()


def class_moments(values: Tensor, labels: Tensor, n_classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Summarise ``values``, of shape (n_subjects, width), within each class.

    Returns
    -------
    counts : Tensor of shape (n_classes, 1)
    means, squares : Tensor of shape (n_classes, width)
        The mean, and the sum of squared deviations from it. Both are 0 for an absent class.
    """
    members = (labels == torch.arange(n_classes, device=labels.device)[:, None]).to(values.dtype)
    counts = members.sum(1, keepdim=True)
    means = members @ values / counts.clamp_min(1)
    return counts, means, members @ (values - means[labels]).square()


def unit_rows(values: Tensor) -> Tensor:
    """Scale each vector along the last axis to unit length. A zero vector stays zero."""
    return values * torch.linalg.vecdot(values, values).clamp_min(1e-24).rsqrt()[..., None]
