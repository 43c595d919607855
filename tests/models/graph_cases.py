"""Inputs for the tests of the graph networks."""

import torch

from edgequad_lib.models.base import Batch


def correlations(n_subjects, n_regions, seed=0):
    series = torch.randn(n_subjects, n_regions, 40, generator=torch.Generator().manual_seed(seed))
    return torch.stack([torch.corrcoef(one) for one in series])


def prepared(make, n_subjects=6, n_regions=13, n_classes=3, **options):
    """Return a network that has seen a training part, and a batch for it."""
    torch.manual_seed(0)
    network = make(n_regions, n_classes, **options)
    network.prepare(Batch(correlations(31, n_regions, seed=1), torch.arange(31) % n_classes))
    matrices, labels = correlations(n_subjects, n_regions), torch.arange(n_subjects) % n_classes
    return network, Batch(matrices, labels, network.derive(matrices, None), epoch=30)


def with_ties(batch):
    """Leave the first subject 5 regions that are not flat, so that its graph has empty slots."""
    batch.matrices[0, 5:] = batch.matrices[0, :, 5:] = 0
    return batch
