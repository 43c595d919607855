"""Small simulated inputs for the comparisons."""

import numpy as np
import torch

from edgequad_lib.models.base import Batch


def simulated_series(n_subjects, n_regions, seed=0):
    """Series of unequal lengths, in which alternate regions share a signal."""
    rng = np.random.default_rng(seed)
    return [
        (rng.normal(size=(n, n_regions)) + rng.normal(size=(n, 2))[:, np.arange(n_regions) % 2])
        for n in rng.integers(20, 40, size=n_subjects)
    ]


def correlations(series):
    return torch.tensor(np.array([np.corrcoef(scan.T) for scan in series]), dtype=torch.float32)


def awkward_batch(n_regions):
    """Four subjects: ordinary, with a flat region, without edges, and not symmetric."""
    matrices = correlations(simulated_series(4, n_regions))
    matrices[1, 0] = matrices[1, :, 0] = 0
    matrices[2] = -matrices[2].abs() / 4
    matrices[3] += torch.randn(n_regions, n_regions, generator=torch.Generator().manual_seed(0)) / 4
    return Batch(matrices)
