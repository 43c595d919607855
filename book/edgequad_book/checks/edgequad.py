"""The checks of Lab 4: Build EdgeQuad's block."""

import copy

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional as F

from edgequad_book.checks.verdicts import (
    Attempt,
    call,
    check,
    close,
    compare,
    forbid,
    numbers,
    parts,
    require,
    require_shape,
    require_solved,
)
from edgequad_book.fitting import auc, fit
from edgequad_book.planted import N_REGIONS, PlantedTask
from edgequad_lib.models.edgequad import Quadratic, edge_affinity


def _convolved(w: Tensor, images: Tensor, dilation: int, border: str = "constant") -> Tensor:
    padded = F.pad(images[:, None], [dilation] * 4, mode=border)
    return F.conv2d(padded, w[None, None], dilation=dilation)[:, 0]


@check
def dilated(attempt: Attempt) -> str:
    forbid(attempt, "conv2d")
    torch.manual_seed(0)
    w, images = torch.randn(3, 3), torch.randn(5, N_REGIONS, N_REGIONS)
    for dilation in 1, 4, 3:
        answer = call(attempt, w, images, dilation)
        require_shape(answer, images.shape, "Pad the images, so that they keep their size.")
        expected = _convolved(w, images, dilation)
        slips = {
            "Do not flip the filter: w[0, 0] multiplies the pixel above and to the left.": (
                _convolved(w.flip(0, 1), images, dilation)
            ),
            "The filter is transposed: w[0, 2] multiplies the pixel above and to the right.": (
                _convolved(w.T, images, dilation)
            ),
            "Beyond the border are zeros. The image does not wrap around.": (
                _convolved(w, images, dilation, "circular")
            ),
            "Add the nine products up. Do not average them.": expected / 9,
        }
        hint = "Add up nine shifted copies of the image, padded with zeros, each times its weight."
        if dilation > 1:
            hint = "Both the padding and the shifts grow with the dilation."
        compare(answer, expected, hint, slips)
    return "this is PyTorch's convolution."


@check
def normalise(attempt: Attempt) -> str:
    torch.manual_seed(0)
    refined = torch.randn(5, N_REGIONS, N_REGIONS)
    answer = call(attempt, refined)
    require_shape(answer, refined.shape, "Return one matrix for each subject.")
    require(answer.isfinite().all(), "A degree is the sum of a row's absolute values.")
    require(close(answer, answer.mT), "Make it symmetric, and scale rows and columns alike.")
    require(answer.min() < 0, "Only the degrees take absolute values. The edges keep their signs.")
    slips = {
        "Now divide by the roots of the degrees.": (refined + refined.mT) / 2,
        "Add no links from a region to itself.": edge_affinity(refined + torch.eye(N_REGIONS)),
    }
    hint = (
        "Take each subject's degrees from the symmetric matrix, and divide by their square roots."
    )
    compare(answer, edge_affinity(refined), hint, slips)
    return "this is the library's affinity."


@check
def branch(attempt: Attempt) -> str:
    torch.manual_seed(0)
    layer = Quadratic(width=7, rank=3).requires_grad_(False)
    U, V, W_o = layer.u, layer.v, layer.out
    H, affinity = torch.randn(5, N_REGIONS, 7), torch.randn(5, N_REGIONS, N_REGIONS)
    answer = call(attempt, H, affinity, U, V, W_o)
    require_shape(answer, H.shape, "W_o widens the k products back to d features.")
    summary = affinity @ H
    slips = {
        "V reads a region's own features, and U reads the summary of its neighbours.": (
            (H @ U.T) * (summary @ V.T) @ W_o
        ),
        "Multiply the two factors. Do not add them.": (H @ V.T + summary @ U.T) @ W_o,
        "Row i of the affinity weights the neighbours of region i.": layer(H, affinity.mT),
    }
    hint = "One factor is a region's own features. The other, alone, goes through the affinity."
    compare(answer, layer(H, affinity), hint, slips, tolerance=1e-4)
    return "this is the library's branch."


@check
def by_hand(attempt: Attempt, task: PlantedTask) -> str:
    v, u, region = parts(call(attempt), 3, "Return v, u and the region.")
    for vector in v, u:
        require_shape(vector, (N_REGIONS,), "v and u each have one entry for each region.")
    C = numbers(task.train.matrices - torch.eye(N_REGIONS))
    scores = (C @ numbers(v) * (C @ C @ numbers(u)[:, None])[..., 0])[:, region]
    score = roc_auc_score(task.train.labels, scores)
    require(score > 0.2, "You have the product, with the wrong sign.")
    hint = (
        f"The AUC is {score:.2f}. Which region owns one of the edges, and has a neighbour that "
        "owns the other? v picks the region's own edge, and u the neighbour's."
    )
    require(score > 0.8, hint)
    return f"an AUC of {score:.2f}, without any training."


@check
def auc_without_branch(
    attempt: Attempt,
    network: Attempt,
    own_normalise: Attempt,
    own_branch: Attempt,
    task: PlantedTask,
) -> str:
    require_solved(2, normalise, own_normalise)
    require_solved(3, branch, own_branch)
    torch.manual_seed(0)
    model = network()
    model.alpha.data.fill_(0.7)  # not the value that it starts from
    _require_ablation(attempt, model, task)
    torch.manual_seed(0)
    model = fit(network(), task, epochs=20, lr=0.02)
    whole, ablated = auc(model, task.test), attempt(model, task.test)
    return f"the test AUC is {whole:.2f} with the branch, and {ablated:.2f} without it."


def _require_ablation(attempt: Attempt, model: torch.nn.Module, task: PlantedTask) -> None:
    before, ablated = copy.deepcopy(model.state_dict()), copy.deepcopy(model)
    ablated.get_parameter("alpha").data.zero_()
    for subjects in task.test, task.validation:
        answer = attempt(model, subjects)
        require(answer is not None, "Return the AUC.")
        after = model.state_dict()
        hint = "Put alpha back as it was, or work on a copy. Keep its number, not a view of it."
        require(all(name in after and close(after[name], before[name]) for name in before), hint)
        hint = "The model can no longer be trained. Leave requires_grad as you found it."
        require(all(weights.requires_grad for weights in model.parameters()), hint)
        slips = {
            "Set alpha to 0 before you score the model.": auc(model, subjects),
            "Score the subjects that are given.": auc(ablated, task.test),
        }
        hint = (
            "Return the AUC of the given model and subjects, with alpha at 0 and no other change."
        )
        compare(answer, auc(ablated, subjects), hint, slips)
