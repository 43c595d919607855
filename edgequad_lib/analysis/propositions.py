"""The quantities in EdgeQuad's Propositions, for the layer Quad(X, C′) = ((X Vᵀ) ⊙ (C′ X Uᵀ)) W_o.

``nodes`` is X, of shape (n_regions, width), and ``affinity`` is C′, of shape (n_regions,
n_regions). Use double precision: ranks and degrees are decided against a tolerance.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import matrix_norm, matrix_rank

from edgequad_lib.errors import InputError
from edgequad_lib.models.quadratic import Quadratic


def layer_with(u: Tensor, v: Tensor, out: Tensor) -> Quadratic:
    """Return the layer that has these (rank, width) weights, frozen."""
    if not (u.ndim == 2 and u.shape == v.shape == out.shape):
        shapes = ", ".join(str(tuple(weight.shape)) for weight in (u, v, out))
        raise InputError(f"u, v and out must share one shape, (rank, width); got {shapes}.")
    with torch.device("meta"):  # draws no random numbers
        layer = Quadratic(width=u.shape[1], rank=u.shape[0])
    layer.load_state_dict({"u": u, "v": v, "out": out}, assign=True)
    return layer.requires_grad_(False)


def separable_terms(layer: Quadratic, nodes: Tensor, affinity: Tensor) -> Tensor:
    """Return Proposition 1's terms W_o(p, t) ⟨v_p, x_i⟩ ⟨u_p, Σ_j C′_ij x_j⟩.

    The shape is (rank, n_regions, width), and the sum over the first axis is the layer's output.
    """
    own = torch.einsum("pa,ia->pi", layer.v, nodes)
    others = torch.einsum("pb,ij,jb->pi", layer.u, affinity, nodes)
    return (own * others)[:, :, None] * layer.out[:, None, :]


@torch.no_grad()
def polynomial_degree(
    function: Callable[[Tensor], Tensor], start: Tensor, step: Tensor, most: int = 6
) -> int | None:
    """Return a function's degree along the line ``start + t step``; None if above ``most``.

    A polynomial has degree n when its differences of order n + 1 are the first to vanish. Along a
    random line this is almost surely its degree in all entries together. ``step`` should be about
    as large as ``start``, because any smooth function resembles a polynomial over a short stretch.
    """
    values = torch.stack([function(start + t * step) for t in range(most + 3)])
    tolerance = 1e-10 * values.abs().max()
    for degree in range(most + 1):
        values = values.diff(dim=0)
        if values.abs().max() <= tolerance:
            return degree
    return None


def quadratic_forms(layer: Quadratic) -> Tensor:
    """Return Proposition 3's matrices R_t = Σ_p W_o(p, t) v_p u_pᵀ, with t as the first axis."""
    return torch.einsum("pt,pa,pb->tab", layer.out, layer.v, layer.u)


def span_dimension(forms: Tensor) -> int:
    """Return the dimension that matrices span. No layer of a lower rank has them as its R_t."""
    return int(matrix_rank(forms.flatten(1)))


def layer_for_form(form: Tensor, rank: int) -> Quadratic:
    """Return a layer whose R_0 is as near to ``form`` as the rank allows; other R_t are 0."""
    if not 1 <= rank <= len(form):
        raise InputError(f"rank must be from 1 to the form's width, {len(form)}; got {rank}.")
    left, values, right = torch.linalg.svd(form)
    out = form.new_zeros(rank, len(form))
    out[:, 0] = values[:rank]
    return layer_with(right[:rank], left.T[:rank], out)


def least_dense_rank(width: int) -> int:
    """Return a rank below which some dense forms are out of reach.

    A component has 3 width - 2 free parameters, and the forms have width³ entries.
    """
    return -(-(width**3) // (3 * width - 2))


@dataclass(frozen=True)
class Stability:
    """How far a perturbation moves the layer's output, in Frobenius norm, and three bounds on it.

    Attributes
    ----------
    change : float
    stated : float
        Proposition 4 as the main text has it, with the smallest constants that it allows.
    first_order : float
        What the paper's appendix derives by dropping terms of higher order.
    corrected : float
        A bound for perturbations of any size.
    """

    change: float
    stated: float
    first_order: float
    corrected: float


@torch.no_grad()
def stability(
    layer: Quadratic, nodes: Tensor, affinity: Tensor, nodes_step: Tensor, affinity_step: Tensor
) -> Stability:
    """Perturb X by ``nodes_step`` and C′ by ``affinity_step``, and evaluate Proposition 4."""
    moved = layer(nodes + nodes_step, affinity + affinity_step) - layer(nodes, affinity)
    norms = [float(matrix_norm(weight, 2)) for weight in (layer.u, layer.v, layer.out)]
    product = norms[0] * norms[1] * norms[2]
    m, a = (float(matrix_norm(matrix)) for matrix in (nodes, nodes_step))
    rho, b = (float(matrix_norm(matrix, 2)) for matrix in (affinity, affinity_step))
    return Stability(
        change=float(matrix_norm(moved)),
        stated=max(norms) ** 2 * len(layer.u) ** 0.5 * ((1 + rho) * a + m * b),
        first_order=product * (2 * rho * m * a + m**2 * b),
        corrected=product * (rho * (2 * m + a) * a + (m + a) ** 2 * b),
    )
