"""Convolutions over the edge image: atrous spatial pyramid pooling (ASPP) and the front end.

These layers have between one and four channels, while a CPU's convolution works on sixteen at a
time. So they run on a *folded* image, in which all subjects of a batch lie side by side along the
channel axis, with each weight repeated for each of them. Subjects never mix: the result is that of
the ordinary layer.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

DILATIONS = (1, 2, 4)
_LANES = 16


def fold(matrices: Tensor) -> Tensor:
    """Turn (n_subjects, N, N) matrices into one image, (1, n_subjects, N, N), channels last."""
    return matrices[None].contiguous(memory_format=torch.channels_last)


def unfold(image: Tensor) -> Tensor:
    """Undo ``fold``."""
    return image.squeeze(0).contiguous()


def symmetrise(matrices: Tensor) -> Tensor:
    """Average matrices with their transposes."""
    return (matrices + matrices.mT).mul_(0.5)


def hollow_symmetric(matrices: Tensor) -> Tensor:
    """Average matrices with their transposes, and set the diagonal to 0."""
    halves = matrices.new_full(matrices.shape[-2:], 0.5).fill_diagonal_(0)
    return (matrices + matrices.mT) * halves


class Convolution(nn.Module):
    """A convolution without bias, group normalisation and GELU, on a folded image.

    The input may come as several tensors, which stand for their concatenation along channels.
    """

    def __init__(self, n_in: int, n_out: int, size: int, dilation: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(n_out, n_in, size, size)))
        self.norm = nn.GroupNorm(next(g for g in range(8, 0, -1) if n_out % g == 0), n_out)
        self.dilation = dilation

    def forward(self, *parts: Tensor) -> Tensor:
        weights = self.weight.chunk(len(parts), dim=1)
        n_subjects = parts[0].shape[1] // weights[0].shape[1]
        image = self._convolve(parts[0], weights[0], n_subjects)
        for part, weight in zip(parts[1:], weights[1:], strict=True):
            image = image + self._convolve(part, weight, n_subjects)
        scale, shift = self.norm.weight.repeat(n_subjects), self.norm.bias.repeat(n_subjects)
        if self.norm.num_groups == self.norm.num_channels:
            # For a single image this is the same normalisation, by a faster kernel.
            image = F.batch_norm(image, None, None, scale, shift, training=True)
        else:
            image = F.group_norm(image, n_subjects * self.norm.num_groups, scale, shift)
        # GELU's fast kernel needs the axes in the order in which they lie in memory.
        return F.gelu(image.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def _convolve(self, image: Tensor, weight: Tensor, n_subjects: int) -> Tensor:
        if weight.numel() == 1:
            return image * weight.view(())
        # One-channel layers run depthwise. Others fill the lanes with a block-diagonal weight.
        most = 1 if len(weight) == 1 else max(1, _LANES // len(weight))
        together = next(size for size in range(most, 0, -1) if n_subjects % size == 0)
        own = torch.eye(together, dtype=weight.dtype, device=weight.device)
        blocks = torch.einsum("st,oihw->sotihw", own, weight).flatten(2, 3).flatten(0, 1)
        if weight.shape[-1] == 1:
            pixels = image.permute(0, 2, 3, 1)
            mixed = pixels.reshape(-1, blocks.shape[1]) @ blocks.flatten(1).T
            return mixed.view(*pixels.shape[:3], -1).permute(0, 3, 1, 2)
        groups, reach = n_subjects // together, self.dilation * (weight.shape[-1] // 2)
        return F.conv2d(
            image, blocks.repeat(groups, 1, 1, 1), None, 1, reach, self.dilation, groups
        )


class ASPP(nn.Module):
    """Three dilated 3×3 convolutions, merged by a 1×1 convolution and added to the input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Convolution(channels, channels, 3, r) for r in DILATIONS)
        self.merge = Convolution(len(DILATIONS) * channels, channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        """Map a folded image to another of the same shape."""
        return image + self.merge(*(branch(image) for branch in self.branches))


class EdgeImageEncoder(nn.Module):
    """EdgeQuad's front end: a convolution, the feature ASPP, and pooling from edges to nodes."""

    def __init__(self, n_regions: int, channels: int) -> None:
        super().__init__()
        self.stem = Convolution(1, channels, 3)
        self.aspp = ASPP(channels)
        self.to_nodes = nn.Linear(channels, n_regions)

    def forward(self, matrices: Tensor) -> Tensor:
        """Map (n_subjects, N, N) connectivity to (n_subjects, N, N) node features."""
        n_subjects, n_regions, _ = matrices.shape
        image = self.aspp(self.stem(fold(hollow_symmetric(matrices)))).squeeze(0).permute(1, 2, 0)
        # A region is described by the mean of its row and its column.
        pooled = (image.sum(dim=0) + image.sum(dim=1)) / (2 * n_regions)
        nodes = pooled.view(n_regions, n_subjects, -1).transpose(0, 1)
        return hollow_symmetric(self.to_nodes(nodes) + matrices)
