"""A batch of sparse graphs in tensors of a fixed shape."""

from typing import NamedTuple

from torch import Tensor


class Edges(NamedTuple):
    """Directed edges, in the same number of slots for every subject.

    The reverse of each edge is an edge too. ``strongest_edges`` puts it in the second half of the
    slots, where ``undirected`` looks for it.

    Attributes
    ----------
    source, target : Tensor of shape (n_subjects, n_slots)
        Region numbers. Messages go from source to target.
    present : Tensor of shape (n_subjects, n_slots)
        1 where the slot holds an edge, else 0.
    """

    source: Tensor
    target: Tensor
    present: Tensor
    n_regions: int

    @property
    def position(self) -> Tensor:
        """Each edge's place in a flattened adjacency matrix, whose rows are targets."""
        return self.target * self.n_regions + self.source

    def matrix(self, weights: Tensor, diagonal: float = 0.0) -> Tensor:
        """Turn weights of shape (n_subjects, n_slots) into (n_subjects, n_regions, n_regions)."""
        size = self.n_regions
        flat = weights.new_zeros(len(weights), size * size)
        flat[:, :: size + 1] = diagonal
        return flat.scatter(1, self.position, weights).view(-1, size, size)

    def undirected(self, values: Tensor) -> Tensor:
        """Average each edge's value with that of its reverse; empty slots get 0."""
        return (values + values.roll(values.shape[1] // 2, 1)) * (self.present / 2)
