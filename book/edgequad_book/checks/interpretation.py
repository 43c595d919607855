"""The checks of Lab 6: Find the planted edges."""

import numpy as np
import torch
from captum.attr import IntegratedGradients
from sklearn.metrics import roc_auc_score
from torch import Tensor

from edgequad_book.checks.verdicts import (
    Attempt,
    call,
    check,
    close,
    compare,
    numbers,
    require,
    require_shape,
    require_solved,
)


@check
def pattern(attempt: Attempt, X: np.ndarray, scores: np.ndarray) -> str:
    rng = np.random.default_rng(0)
    edges = rng.normal(size=(1000, 4)) @ rng.normal(size=(4, 4)) + [3, -2, 5, 1]
    z = edges @ [2, -1, 0, 3] + rng.normal(size=1000)
    edges[:, 1] *= -1  # so that the pattern has both signs
    answer = call(attempt, edges, z)
    require_shape(answer, (4,), "Return one number for each edge.")
    covariances = np.cov(edges.T, z)[-1, :-1]
    expected = covariances / z.std(ddof=1)
    slips = {
        "Divide by the scores' standard deviation.": covariances,
        "Divide by the scores' standard deviation, not by their variance.": covariances / z.var(),
        "These are correlations. Do not scale the edges.": expected / edges.std(axis=0),
        "Average over the subjects. Do not sum.": expected * len(z),
        "Subtract the means before you multiply.": edges.T @ z / len(z) / z.std(),
        "Keep the sign, which says whether the edge rises or falls.": np.abs(expected),
    }
    hint = "Take each column's covariance with the scores, over their standard deviation."
    compare(answer, expected, hint, slips, tolerance=2e-3)  # dividing by n or by n - 1 is right
    return f"the pattern of edges 0 to 4 is {numbers(call(attempt, X, scores))[:5].round(2)}."


@check
def importance(attempt: Attempt, model: Attempt, X: np.ndarray, y: np.ndarray) -> str:
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 2
    edges = rng.normal(size=(300, 4)) + np.outer(labels, [1, 0, 1, 1])
    shown = []

    def watched(matrix: np.ndarray) -> np.ndarray:
        shown.append(np.array(matrix))
        return matrix @ [1, 2, 0, 1]

    def falls(seed: int) -> np.ndarray:
        shown.clear()
        return numbers(call(attempt, watched, edges, labels, np.random.default_rng(seed)))

    other, again, answer = falls(1), falls(0), falls(0)
    require_shape(answer, (4,), "Return one number for each edge.")
    aucs: dict[int, list[float]] = {edge: [] for edge in range(4)}
    for matrix in list(shown):
        spoiled = np.flatnonzero((matrix != edges).any(axis=0)).tolist()
        require(
            len(spoiled) <= 1, "Spoil one edge at a time, starting from the intact X each time."
        )
        for edge in spoiled:
            hint = "Shuffle the edge's own values among the subjects. Do not replace them."
            require(close(np.sort(matrix[:, edge]), np.sort(edges[:, edge])), hint)
            aucs[edge].append(roc_auc_score(labels, watched(matrix)))
    require(
        all(aucs.values()), "Give the model a copy of X with one column shuffled, for each one."
    )
    require(close(answer, again), "Shuffle with rng, so that a seed gives the same result again.")
    require(not close(answer, other), "Shuffle with rng, so that another seed shuffles otherwise.")
    intact = roc_auc_score(labels, watched(edges))
    after = np.array([np.mean(repeats) for repeats in aucs.values()])
    slips = {
        "Subtract the spoiled AUC from the intact one, not the reverse.": after - intact,
        "Return the fall in AUC, not the spoiled AUC.": after,
        "Keep the sign: shuffling a harmful edge raises the AUC.": np.abs(intact - after),
    }
    compare(answer, intact - after, "Return the intact AUC minus each spoiled AUC.", slips)

    found = numbers(call(attempt, model, X, y, np.random.default_rng(0)))
    return f"the importance of edges 0 to 4 is {found[:5].round(2)}."


def _curved(x: Tensor) -> Tensor:
    """Return a logit whose gradient is not linear, so that every point of the line matters."""
    return x[..., 0] ** 3 + torch.sin(2 * x[..., 1] * x[..., 2]) - x[..., 3]


@check
def credits(attempt: Attempt, model: Attempt, X: np.ndarray) -> str:
    x, baseline = torch.tensor([[1.5, -1, 2, 0.5], [-0.5, 0.5, 0.3, 2]], dtype=torch.float64)

    def integral(steps: int, rule: str = "middle") -> Tensor:
        method = IntegratedGradients(_curved)
        return method.attribute(x[None], baseline[None], n_steps=steps, method=f"riemann_{rule}")[0]

    for steps in 50, 3:
        answer, expected = call(attempt, _curved, x, baseline, steps), integral(steps)
        require_shape(answer, (4,), "Return one credit for each entry of x.")
        slips = {
            "Multiply by x - baseline at the end.": expected / (x - baseline),
            "Multiply by x - baseline, not by x.": expected / (x - baseline) * x,
            "Average the gradients. Do not sum them.": expected * steps,
            "Take the midpoint of each piece, not its start.": integral(steps, "left"),
            "Take the midpoint of each piece, not its end.": integral(steps, "right"),
            "Cut the line into as many pieces as `steps` says.": integral(50),
        }
        hint = "Average the gradient over the midpoints of `steps` pieces, from baseline to x."
        compare(answer, expected, hint, slips)

    subject, other = torch.tensor(X[1]), torch.tensor(X[0])
    total, change = call(attempt, model, subject, other).sum(), model(subject) - model(other)
    return f"one subject's credits add up to {total:.2f}, and the logit changes by {change:.2f}."


@check
def overlap(attempt: Attempt, own_pattern: Attempt, model: Attempt, X: np.ndarray) -> str:
    first = np.array([9.0, -8, 7, 6, -5, 4, 3, 2, -1, 0.5])
    second = np.array([-7.0, 9, 1, -8, 2, 6, 5, 0.5, 4, 3])

    def shares(function: Attempt) -> list[float]:
        return [float(numbers(call(function, first, second, top))) for top in range(1, 8)]

    shared, tops = np.array([0, 1, 2, 3, 3, 4, 5]), np.arange(1, 8)
    slips = {
        "Divide the count by top.": shared,
        "Divide the count by top, not by the length of a map.": shared / len(first),
        "Divide the count by top, not by the size of the union.": shared / (2 * tops - shared),
    }
    require_shape(call(attempt, first, second, 3), (), "Return one number.")
    answers = shares(attempt)
    of_sizes = shares(lambda one, other, top: attempt(np.abs(one), np.abs(other), top))
    require(close(answers, of_sizes), "Rank by size, ignoring the sign.")
    hint = "Count the positions that are among the `top` largest of both maps, in any order."
    compare(answers, shared / tops, hint, slips)

    require_solved(1, pattern, own_pattern, X, model(X))
    halves = [own_pattern(half, model(half)) for half in np.split(X, 2)]
    return (
        f"two halves of the subjects agree on {attempt(*halves, 1):.0%} of their top 1 edge,\n"
        f"and on {attempt(*halves, 8):.0%} of their top 8."
    )
