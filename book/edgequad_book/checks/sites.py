"""The checks of Lab 5: A model for a new hospital."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from edgequad_book.checks.verdicts import (
    Attempt,
    call,
    check,
    close,
    compare,
    parts,
    require,
    require_shape,
    require_solved,
)
from edgequad_book.planted import BRIDGE, N_REGIONS
from edgequad_lib.layers.subgraphs import bottleneck_loss


@check
def hold_out(attempt: Attempt) -> str:
    sites = torch.tensor([5, 2, 7, 2, 9, 0, 7, 5])
    for validation_site, test_site in (7, 2), (0, 9):
        masks = parts(call(attempt, sites, validation_site, test_site), 3, "Return three masks.")
        are_masks = all(np.asarray(mask).dtype == bool for mask in masks)
        require(are_masks, "Return masks of True and False, with one entry for each subject.")
        validation, test = sites == validation_site, sites == test_site
        slips = {"Return the masks in the order training, validation, test.": validation}
        compare(masks[2], test, "The test set is all of the test site.", slips)
        require(close(masks[1], validation), "The validation set is all of the validation site.")
        held_out = validation | test
        require(not np.asarray(masks[0])[held_out].any(), "Neither held-out site may train.")
        require(close(masks[0], ~held_out), "All the other sites train.")
    return "no site is in two sets."


def _batch() -> tuple[Tensor, Tensor, Tensor]:
    """Return the logits, labels and sites of a batch whose sites differ in size."""
    torch.manual_seed(0)
    sites = torch.tensor([6, 3, 6, 1, 6, 3, 6, 3, 1])
    return torch.randn(9, 2, requires_grad=True), torch.randint(2, (9,)), sites


def _risks(logits: Tensor, labels: Tensor, sites: Tensor) -> Tensor:
    members = (sites.unique()[:, None] == sites).float()
    return members @ cross_entropy(logits, labels, reduction="none") / members.sum(dim=1)


@check
def site_risks(attempt: Attempt) -> str:
    logits, labels, sites = _batch()
    answer = call(attempt, logits, labels, sites)
    require(isinstance(answer, Tensor), "Return one tensor. torch.stack makes one from a list.")
    require_shape(answer, (3,), "Return a risk for each site that is present, here 1, 3 and 6.")
    require(answer.requires_grad, "Use torch.stack. torch.tensor([...]) cuts off the gradient.")
    risks, sizes = _risks(logits, labels, sites), sites.unique(return_counts=True)[1]
    slips = {
        "Take the mean within each site, not the sum.": risks * sizes,
        "Divide by the size of the site, not of the batch.": risks * sizes / len(sites),
        "Put the site with the lowest number first.": risks.flip(0),
        "Give cross_entropy the logits, without a softmax.": _risks(
            logits.softmax(dim=1), labels, sites
        ),
    }
    compare(answer, risks, "A site's risk is the mean loss of its own subjects.", slips)
    _require_gradient(attempt(logits, labels, sites).sum(), risks.sum(), logits)
    return "these are the sites' risks."


def _require_gradient(answer: Tensor, expected: Tensor, logits: Tensor) -> None:
    hint = "The value is right, but its gradient is not. Use no item(), detach() or torch.tensor()."
    require(isinstance(answer, Tensor) and answer.requires_grad, hint)
    (found,), (wanted,) = torch.autograd.grad(answer, logits), torch.autograd.grad(expected, logits)
    require(close(found, wanted), hint)


@check
def vrex(attempt: Attempt) -> str:
    logits, labels, sites = _batch()
    for penalty in 0, 10, 3:
        answer = call(attempt, logits, labels, sites, penalty)
        require_shape(answer, (), "Return one number.")
        risks, mean = _risks(logits, labels, sites), cross_entropy(logits, labels)
        expected = mean + penalty * risks.var()
        slips = {
            "The first term is a mean over subjects, not over sites.": risks.mean(),
            "Use the variance, not the standard deviation.": mean + penalty * risks.std(),
            "Use PyTorch's var as it is: it divides by the number of sites less one.": (
                mean + penalty * risks.var(correction=0)
            ),
            "Add the penalty. Do not subtract it.": mean - penalty * risks.var(),
        }
        hint = "To the mean loss, add the penalty times the variance of the sites' risks."
        compare(answer, expected, hint, slips)
    _require_gradient(attempt(logits, labels, sites, penalty), expected, logits)
    return "this is V-REx."


@check
def choose(attempt: Attempt, own_vrex: Attempt, fit: Attempt, auc: Attempt, sites: Tensor) -> str:
    require_solved(3, vrex, own_vrex)
    penalties = [100, 10_000, 0]
    train, test = sites < 2, sites == 3
    models = {penalty: fit(train, penalty) for penalty in penalties}
    # Hospital 0 rewards the shortcut, so as a validation site it prefers another penalty.
    for validation in sites == 2, sites == 0:
        answer = call(attempt, penalties, train, validation)
        penalty, model = parts(answer, 2, "Return the penalty and its model.")
        require(isinstance(model, nn.Module), "Return the penalty first, and then its model.")
        require(penalty in penalties, "Return the penalty itself, not its position or its AUC.")
        aucs = pd.Series({one: auc(models[one], validation) for one in penalties})
        hint = "Compare the models on the validation subjects alone, and keep the highest AUC."
        require(close(aucs[penalty], aucs.max()), hint)
        others = [one.weight for key, one in models.items() if key != penalty]
        hint = "Return the model of the best penalty. This one belongs to another."
        require(not any(close(model.weight, weight) for weight in others), hint)
        require(close(model.weight, models[penalty].weight), "Train on the training set alone.")

    best = max(penalties, key=lambda one: auc(models[one], sites == 2))
    lines = [
        f"{name:<15} AUC {auc(one, train):.2f} in training, {auc(one, test):.2f} at hospital 3"
        for name, one in {"no penalty": models[0], "chosen penalty": models[best]}.items()
    ]
    return "\n".join([f"hospital 2 chose the penalty {best}.", *lines])


@check
def keep(attempt: Attempt, edges: Tensor, labels: Tensor) -> str:
    torch.manual_seed(0)
    chances = torch.tensor([0.1, 0.3, 0.8])
    p = chances.repeat(10_000, 1).requires_grad_()
    kept = attempt(p)
    require_shape(kept, p.shape, "Return one value for each probability.")
    is_binary = close(kept, kept > 0.5)
    require(
        is_binary, "Every value must be 0 or 1. What you add for the gradient must be 0 in value."
    )
    shares = kept.detach().float().mean(dim=0)
    hint = "Toss a coin of its own for each entry. Do not round the probability."
    require(((shares > 0) & (shares < 1)).all(), hint)
    slips = {"Return 1, not 0, with the given probability.": 1 - chances}
    hint = "Toss a coin of its own for each entry, with that entry's probability."
    compare(shares, chances, hint, slips, tolerance=0.015)
    require(not close(attempt(p), kept), "Toss the coins anew in every call.")
    both = (kept[:, 0] * kept[:, 1]).mean()
    require(close(both, chances[0] * chances[1], tolerance=0.015), hint)
    hint = "Add something that is 0 in value, but has the gradient of the probabilities."
    require(kept.requires_grad, hint)
    weights = torch.randn(p.shape)
    require(close(torch.autograd.grad((weights * kept).sum(), p)[0], weights), hint)

    favourites = _favourite_edges(attempt, edges, labels)
    found = ", ".join(map(str, favourites))
    return f"the bottleneck's four favourite edges are {found}.\nThe bridge is {str(BRIDGE)[1:-1]}."


def _favourite_edges(keep: Attempt, edges: Tensor, labels: Tensor) -> list[tuple[int, ...]]:
    """Learn one probability for each edge under the bottleneck, and return the four highest."""
    torch.manual_seed(0)
    n_edges, centred = edges.shape[1], edges - edges.mean(dim=0)
    edge_logits, model = torch.zeros(n_edges, requires_grad=True), nn.Linear(n_edges, 2)
    optimiser = torch.optim.Adam([edge_logits, *model.parameters()], lr=0.05)
    for _ in range(200):
        p = edge_logits.sigmoid()
        loss = cross_entropy(model(centred * keep(p.expand_as(centred))), labels)
        optimiser.zero_grad()
        (loss + bottleneck_loss(p, torch.ones(n_edges), prior=0.5)).backward()
        optimiser.step()
    pairs = torch.triu_indices(N_REGIONS, N_REGIONS, offset=1).T
    return sorted(map(tuple, pairs[edge_logits.topk(4).indices].tolist()))
