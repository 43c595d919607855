"""Check a tuned network against its plain transcription."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn

from edgequad_lib.models.base import Batch


def assert_same(
    network: nn.Module, transcription: nn.Module, batch: Batch, tolerance: float = 1e-8
) -> None:
    """Assert that two modules agree in values and gradients, on float64 copies of both.

    ``transcription(batch)`` returns the logits and a dictionary of losses. Both modules are run in
    training mode, take one step of gradient descent, and are run again in training and evaluation
    mode. They still agree only if their weights' gradients did, whatever the weights are called.

    Every ``nn.Dropout`` is switched off, and so is a rate that a layer keeps as its ``dropout``;
    build the modules with any other at 0. Each pass starts from the same seed, so noise that both
    draw in the same way is the same.
    """
    pair = [_exact_copy(module) for module in (network, transcription)]
    for stage in ("at the start", "after a step", "in evaluation"):
        ours, theirs = (_probe(module.train(stage != "in evaluation"), batch) for module in pair)
        assert ours.keys() == theirs.keys(), f"{stage}: {sorted(ours)} != {sorted(theirs)}"
        for name, value in ours.items():
            torch.testing.assert_close(
                value,
                theirs[name],
                rtol=tolerance,
                atol=tolerance * float(value.abs().max()) + 1e-14,
                msg=lambda text, where=f"{name} {stage}": f"{where}: {text}",
            )
        if stage == "at the start":
            assert ours["weight gradient norm"] > 0, "no gradient reached the weights"
            for module in pair:
                rate = 0.1 / float(ours["weight gradient norm"])
                torch.optim.SGD(module.parameters(), lr=rate).step()


def _exact_copy(module: nn.Module) -> nn.Module:
    module = deepcopy(module).double()
    for layer in module.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
        elif isinstance(getattr(layer, "dropout", None), float):
            layer.dropout = 0.0
    return module


def _probe(module: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Run forward and backward, and return what can be compared."""
    matrices = batch.matrices.detach().double().clone().requires_grad_()
    derived = {k: v.double() if v.is_floating_point() else v for k, v in batch.derived.items()}
    module.zero_grad()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        logits, *_, losses = module(replace(batch, matrices=matrices, derived=derived))
    labels = torch.arange(len(batch)) % logits.shape[1] if batch.labels is None else batch.labels
    (nn.functional.cross_entropy(logits, labels) + sum(losses.values())).backward()
    gradients = [w.grad.flatten() for w in module.parameters() if w.grad is not None]
    return {
        "logits": logits.detach(),
        **{f"loss {name!r}": loss.detach() for name, loss in losses.items()},
        "input gradient": torch.zeros_like(matrices) if matrices.grad is None else matrices.grad,
        "weight gradient norm": torch.cat(gradients).norm(),
    }
