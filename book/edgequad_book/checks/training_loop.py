"""Watch what a student's training loop does to a model, for the second task of Lab 3.

Loops that are all right can shuffle in different ways, so no single run can be the reference.
We record the batches that the loop chose, and judge each step by what Adam would have made of them.
"""

import functools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from edgequad_book.checks.verdicts import Attempt, Mistake, close, compare, numbers, require
from edgequad_book.planted import PlantedTask, bridge, make_task

N_TRAIN, BATCHES = 80, [32, 32, 16]
#: The validation loss that the model shows after each epoch. It recovers twice from a rise, and
#: it also falls without reaching a new low, so each wrong rule for stopping ends at another epoch.
LOSSES = [0.9, 0.7, 0.8, 0.75, 0.6, 0.66, 0.62, 0.64, 0.5, 0.55, 0.6, 0.65]


@dataclass
class Pass:
    """One call of the model. The gradients are there if ``backward`` followed."""

    part: str
    rows: list[int]
    training: bool
    weights: Tensor
    logits: Tensor
    logit_gradient: Tensor | None = None
    weight_gradient: Tensor | None = None
    cleared: bool = True


@functools.cache
def _task() -> PlantedTask:
    return make_task(bridge, N_TRAIN, n_validation=40, n_test=10)


def _watched_model(passes: list[Pass]) -> tuple[nn.Module, Tensor]:
    """Return a linear model that notes each of its calls in ``passes``, and its weights."""
    task, linear = _task(), nn.Linear(256, 2, bias=False)
    # One edge tells the subjects apart.
    subjects = {
        edge: (part, row)
        for part, people in task._asdict().items()
        for row, edge in enumerate(people.matrices[:, 0, 1].tolist())
    }

    def on_forward(model: nn.Module, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
        edges = inputs[0][:, 0, 1].tolist()
        require(subjects.keys() >= set(edges), "Use the task that your function is given.")
        parts, rows = zip(*(subjects[edge] for edge in edges), strict=True)
        require("test" not in parts, "Leave the test set alone. The validation set stops the loop.")
        part = "validation" if "validation" in parts else "train"
        if set(parts) == {"validation"}:
            logits = 0 * logits + _scripted_logits(len(_steps(passes)) // len(BATCHES))[list(rows)]
        this = Pass(
            part, list(rows), model.training, linear.weight.detach().clone(), logits.detach()
        )
        passes.append(this)
        if logits.requires_grad:
            logits.register_hook(lambda gradient: setattr(this, "logit_gradient", gradient))
        return logits

    def on_backward(gradient: Tensor) -> None:
        step = _steps(passes)[-1]
        step.weight_gradient = gradient.clone()
        step.cleared = linear.weight.grad is None or not linear.weight.grad.any()

    model = nn.Sequential(nn.Flatten(), linear)
    model.register_forward_hook(on_forward)
    linear.weight.register_hook(on_backward)
    return model, linear.weight


def _scripted_logits(epochs_done: int) -> Tensor:
    """Return logits for the validation set, whose mean cross-entropy follows ``LOSSES``."""
    labels = _task().validation.labels
    mean = LOSSES[epochs_done - 1] if 0 < epochs_done <= len(LOSSES) else 1.0
    losses = mean * torch.linspace(0.5, 1.5, len(labels))
    return one_hot(labels) * -losses.expm1().log()[:, None]


def _steps(passes: list[Pass]) -> list[Pass]:
    return [one for one in passes if one.logit_gradient is not None]


def watch(train: Attempt, epochs: int, patience: int, lr: float, stops_after: int) -> None:
    """Run a loop with these settings, and raise a ``Mistake`` for the first thing that is wrong."""
    torch.manual_seed(0)
    passes: list[Pass] = []
    model, weights = _watched_model(passes)
    losses = train(model, _task(), epochs=epochs, patience=patience, lr=lr)

    steps = _steps(passes)
    require(steps, "The model got no gradient. Call backward() on the loss of each batch.")
    _check_batches(steps)
    _check_gradients(steps)
    _check_updates(passes, lr)

    validations = [one for one in passes if one.part == "validation"]
    require(validations, "After each epoch, compute the loss of the validation set.")
    require(not any(one.training for one in validations), "Call eval() before you validate.")
    n_epochs = len(steps) // len(BATCHES)
    require(isinstance(losses, list), "Return the list of the validation losses.")
    require(
        len(losses) == n_epochs, "Return one validation loss for each epoch, the last included."
    )
    rule = (
        f"With epochs={epochs}, patience={patience} and the losses {LOSSES[:epochs]}, your loop "
        f"stopped after {n_epochs} epochs, not {stops_after}. Count the epochs in a row that fail "
        "to beat the lowest loss so far, and stop when there are `patience` of them."
    )
    expected = np.array(LOSSES[:n_epochs])
    require(n_epochs <= epochs, "Run no more than `epochs` epochs.")
    slips = {"Take the mean of the validation losses, not the sum.": expected * 40}
    hint = "Each loss is the mean cross-entropy of the logits, over the whole validation set."
    compare([float(numbers(loss)) for loss in losses], expected, hint, slips)
    require(n_epochs == stops_after, rule)

    best_step = steps[(int(expected.argmin()) + 1) * len(BATCHES) - 1]
    hint = (
        "Leave the model with the weights of its best epoch, also when the epochs run out. "
        "state_dict() does not copy them: use copy.deepcopy."
    )
    require(close(weights, _weights_after(best_step, passes)), hint)


def _check_batches(steps: list[Pass]) -> None:
    hint = "Your loop trains on the validation set. Take steps on the training set alone."
    require(all(step.part == "train" for step in steps), hint)
    require(all(step.training for step in steps), "Call train() at the start of every epoch.")
    orders = []
    for start in range(0, len(steps), len(BATCHES)):
        batches = [step.rows for step in steps[start : start + len(BATCHES)]]
        hint = (
            f"Use batches of 32, and keep the last: {N_TRAIN} subjects make batches of {BATCHES}."
        )
        require([len(batch) for batch in batches] == BATCHES, hint)
        order = [row for batch in batches for row in batch]
        require(len(set(order)) == N_TRAIN, "An epoch uses every training subject exactly once.")
        require(sorted(batches[0]) != list(range(32)), "Shuffle the training subjects.")
        require(order not in orders, "Shuffle anew in every epoch.")
        orders.append(order)


def _check_gradients(steps: list[Pass]) -> None:
    require(all(step.cleared for step in steps), "Call zero_grad() before each backward().")
    for step in steps:
        errors = step.logits.softmax(dim=1) - one_hot(_task().train.labels[step.rows], 2)
        slips = {"Take the mean of a batch's losses, not the sum.": errors}
        hint = (
            "The loss is not the batch's cross-entropy. Give cross_entropy the logits, without a "
            "softmax, and the labels of the same subjects."
        )
        compare(step.logit_gradient, errors / len(errors), hint, slips)


def _check_updates(passes: list[Pass], lr: float) -> None:
    reference = passes[0].weights.clone().requires_grad_()
    adam = torch.optim.Adam([reference], lr=lr)
    for number, step in enumerate(_steps(passes[:-1])):
        after = _weights_after(step, passes)
        hint = "The weights did not move. Call optimiser.step() right after each backward()."
        require(not torch.equal(after, step.weights), hint)
        reference.grad = step.weight_gradient
        adam.step()
        if close(after, reference, tolerance=2e-6):
            continue
        if number == 0:
            raise Mistake("Use torch.optim.Adam, with the given lr and no other setting.")
        raise Mistake(
            "Your steps drift away from Adam's. Create the optimiser once, before the first epoch, "
            "so that it keeps its running means. Restore weights only at the end."
        )


def _weights_after(step: Pass, passes: list[Pass]) -> Tensor:
    position = next(number for number, one in enumerate(passes) if one is step)
    return passes[position + 1].weights
