"""The checks of Lab 3: A graph network from nothing."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from edgequad_book.checks.training_loop import watch
from edgequad_book.checks.verdicts import (
    Attempt,
    call,
    check,
    close,
    compare,
    forbid,
    parts,
    require,
    require_shape,
    require_solved,
)
from edgequad_book.fitting import auc
from edgequad_book.planted import PlantedTask


@check
def adam_step(attempt: Attempt) -> str:
    torch.manual_seed(0)
    for lr in 0.1, 0.03:
        reference = torch.randn(5, dtype=torch.float64, requires_grad=True)
        optimiser = torch.optim.Adam([reference], lr=lr)
        theta = reference.detach().clone()
        m, v = torch.zeros_like(theta), torch.zeros_like(theta)
        for t in range(1, 11):
            # The smallest gradient is so small that the 1e-8 matters.
            gradient = torch.randn_like(reference) * torch.tensor([1e-8, 0.01, 1, 10, 1000])
            before, reference.grad = reference.detach().clone(), gradient.clone()
            optimiser.step()
            answer = attempt(theta, gradient, m, v, t, lr)
            theta, m, v = parts(answer, 3, "Return theta, m and v.")

            state = optimiser.state[reference]
            slips = {"Return m without its hat.": state["exp_avg"] / (1 - 0.9**t)}
            compare(m, state["exp_avg"], "m is 0.9 m plus 0.1 times the gradient.", slips)
            slips = {"Return v without its hat.": state["exp_avg_sq"] / (1 - 0.999**t)}
            hint = "v is 0.999 v plus 0.001 times the square of the gradient."
            compare(v, state["exp_avg_sq"], hint, slips)
            hint = "Step by lr times m's hat over the root of v's hat. The hats depend on t."
            slips = {"Step against the gradient.": (2 * before - reference)[2:]}
            compare(theta[2:], reference[2:], hint, slips)
            require(close(theta, reference), "Add 1e-8 to the root, outside it.")
    return "ten steps agree with PyTorch's Adam."


@check
def train(attempt: Attempt) -> str:
    watch(attempt, epochs=12, patience=3, lr=0.02, stops_after=8)
    watch(attempt, epochs=12, patience=1, lr=0.05, stops_after=3)
    watch(attempt, epochs=4, patience=5, lr=0.02, stops_after=4)
    return "each step is Adam's, the loop stops in time, and it keeps the best epoch."


def _graphs(n_regions: int) -> Tensor:
    """Return three adjacency matrices, whose regions differ in degree. Region 0 has no link."""
    upper = (torch.rand(3, n_regions, n_regions) < 0.5).float().triu(diagonal=1)
    upper[:, 0] = 0
    return upper + upper.mT


@check
def average(attempt: Attempt) -> str:
    torch.manual_seed(0)
    # As many features as regions at first, so that a wrong product has a value to diagnose.
    for n_regions, n_features in (6, 6), (7, 4):
        A, H = _graphs(n_regions), torch.randn(3, n_regions, n_features)
        answer = call(attempt, A, H)
        require_shape(answer, H.shape, "Return a vector of features for each region.")
        looped = A + torch.eye(n_regions)
        degrees = looped.sum(dim=2, keepdim=True)
        products = degrees * degrees.mT
        A_hat = looped / products.sqrt()
        slips = {
            "This is the normalised matrix itself. Multiply H by it.": A_hat,
            "Link each region to itself.": A / products.sqrt() @ H,
            "Divide each link by the roots of the degrees at its ends.": looped @ H,
            "Divide by the roots of both degrees, not by one degree.": looped / degrees @ H,
            "Divide by the roots of the degrees, not by the degrees.": looped / products @ H,
        }
        if n_features == n_regions:
            slips["The normalised matrix goes on the left of H."] = H @ A_hat
        hint = (
            "Link each region to itself, count that link in its degree, and divide by the roots of "
            "both degrees. Every subject has a graph of their own."
        )
        compare(answer, A_hat @ H, hint, slips)
    return "each region collects its neighbours' vectors, as in a GCN."


@check
def attend(attempt: Attempt) -> str:
    forbid(attempt, "scaled_dot_product_attention")
    torch.manual_seed(0)
    for n_regions, n_features in (16, 8), (7, 4):
        A = _graphs(n_regions)
        queries, keys, values = torch.randn(3, 3, n_regions, n_features)
        answer = call(attempt, A, queries, keys, values)
        require_shape(answer, values.shape, "Return a vector of features for each region.")
        require(answer.isfinite().all(), "A region without links must still attend to itself.")
        linked = A + torch.eye(n_regions) > 0
        attention = scaled_dot_product_attention
        unmasked = attention(queries, keys, values)
        require(
            not close(answer, unmasked), "Let a region attend only to itself and its neighbours."
        )
        hint = (
            "The weights in each row must sum to 1. Give unlinked pairs a score of -inf before the "
            "softmax, and take the softmax along the rows."
        )
        ones = torch.ones_like(values)
        require(close(call(attempt, A, queries, keys, ones), ones), hint)
        hint = (
            "A region without links must keep its own value. Give unlinked pairs a score of -inf."
        )
        require(close(answer[:, 0], values[:, 0]), hint)
        slips = {
            "Row i holds the query of region i, against every key.": attention(
                keys, queries, values, linked
            )
        }
        hint = "Divide the scores by the root of the number of features, before the softmax."
        compare(answer, attention(queries, keys, values, linked), hint, slips)
    return "this is PyTorch's masked attention."


@check
def graph_network(
    attempt: Attempt, own_train: Attempt, own_average: Attempt, task: PlantedTask
) -> str:
    require_solved(2, train, own_train)
    require_solved(3, average, own_average)
    torch.manual_seed(0)
    network, five = attempt(), task.train.matrices[:5]
    logits = call(network.eval(), five)
    require_shape(logits, (5, 2), "Take the mean over the regions, dim=1, and return two logits.")
    hint = "Return logits, without a softmax: cross_entropy applies its own."
    require(not close(logits.sum(dim=1), torch.ones(5)), hint)
    hint = "A subject's logits must not depend on the others in the batch. Check each `dim`."
    require(close(network(five[:2]), logits[:2], tolerance=1e-4), hint)

    own_train(network.train(), task, epochs=20, patience=10)
    score = auc(network, task.test)
    hint = "How many rounds must news from region 0 travel? Each round needs a nonlinearity."
    require(score > 0.9, f"The AUC is {score:.2f}. {hint}")
    return f"a test AUC of {score:.2f}."
