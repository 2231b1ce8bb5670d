"""Structures in which rewards or transitions lie in a known linear span."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from del_opt._support.arrays import Floats, Ints, finite
from del_opt.errors import InputError, StructureError
from del_opt.model.mdp import MDP
from del_opt.structures.base import Structure
from del_opt.structures.membership import coordinate_units, membership_tol
from del_opt.structures.region import (
    EQUAL,
    Region,
    coordinate_count,
    coordinates,
    reward_coordinates,
    row_coordinates,
)


class _Span(Structure):
    """Some coordinates of the MDP are a combination of given vectors, with free weights."""

    def _vectors(self, mdp: MDP) -> tuple[Floats, Ints]:
        """The vectors as columns, and the coordinate that each row stands for."""
        raise NotImplementedError

    def _basis(self, mdp: MDP, means: Floats) -> tuple[Floats, Ints, Floats]:
        """An orthonormal basis for the coordinates over their units, then the coordinates and those units."""
        vectors, places = self._vectors(mdp)
        units = coordinate_units(mdp, means)[places]
        vectors = vectors * (units.min() / units)[:, None]
        lengths = np.abs(vectors).max(axis=0)
        basis = linalg.orth(vectors / np.where(lengths > 0, lengths, 1), rcond=1e-12)
        return basis, places, units

    def region(self, mdp: MDP) -> Region:
        # Well-chosen pivot coordinates fix all the others, which needs no helper variables.
        basis, places, units = self._basis(mdp, mdp.rewards)
        _, order = linalg.qr(basis.T, mode="r", pivoting=True)
        rank = basis.shape[1]
        pivots = order[:rank]
        others = order[rank:]
        weights = np.linalg.solve(basis[pivots].T, basis[others].T).T
        weights[np.abs(weights) < 1e-14] = 0

        # A row for each other coordinate: weights·(the pivots) − (that coordinate) = 0.
        columns = np.column_stack([np.tile(places[pivots], (len(others), 1)), places[others]])
        entries = np.column_stack([weights / units[pivots], -1 / units[others]])
        row_starts = (rank + 1) * np.arange(len(others) + 1)
        shape = (len(others), coordinate_count(mdp))
        matrix = sparse.csr_array((entries.ravel(), columns.ravel(), row_starts), shape=shape)
        matrix.eliminate_zeros()
        return Region.linear(matrix, EQUAL)

    def _misfits(self, mdp: MDP, rows: Floats, means: Floats) -> Floats:
        """How far each coordinate is from its projection on the span."""
        basis, places, units = self._basis(mdp, means)
        values = coordinates(rows, means)[places] / units
        return np.abs(values - basis @ (basis.T @ values))

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return float(self._misfits(mdp, rows, means).max())

    def check(self, mdp: MDP) -> None:
        pairs = np.flatnonzero(mdp.available)
        by_coordinate = self._misfits(mdp, mdp.dense_kernel(), mdp.rewards.ravel())
        misfits = by_coordinate.reshape(len(pairs), -1).max(axis=1)
        if misfits.max() > membership_tol(mdp):
            raise StructureError(
                f"the MDP is not in {self.name}: the best fit misses {mdp.pair_name(pairs[misfits.argmax()])} "
                f"by {misfits.max():.3g}"
            )


@dataclass(frozen=True, eq=False, repr=False)
class LinearRewards(_Span):
    """r(x, a) = features[x, a]·θ for an unknown θ. `features` is (S, A, d) or (S*A, d)."""

    features: Any

    def __post_init__(self) -> None:
        features = finite(self.features, "features")
        self.__dict__["features"] = features
        if features.ndim not in (2, 3) or features.size == 0:
            raise InputError(f"features must have the shape (S, A, d) or (S*A, d), not {features.shape}")

    def _vectors(self, mdp: MDP) -> tuple[Floats, Ints]:
        if self.features.shape[:-1] not in (mdp.available.shape, (mdp.available.size,)):
            raise StructureError(
                f"LinearRewards has features of shape {self.features.shape}, but the MDP needs "
                f"({mdp.n_states}, {mdp.n_actions}, d)"
            )
        pairs = np.flatnonzero(mdp.available)
        features = self.features.reshape(mdp.available.size, -1)
        return features[pairs], reward_coordinates(mdp, pairs)


@dataclass(frozen=True, eq=False, repr=False)
class LinearMixture(_Span):
    """p = Σ θ_k kernels[k] for an unknown θ of any sign that makes p a law. `kernels` is (d, S, A, S)."""

    kernels: Any

    def __post_init__(self) -> None:
        kernels = finite(self.kernels, "kernels")
        self.__dict__["kernels"] = kernels
        if kernels.ndim != 4 or kernels.size == 0:
            raise InputError(f"kernels must have the shape (d, S, A, S), not {kernels.shape}")

    def _vectors(self, mdp: MDP) -> tuple[Floats, Ints]:
        shape = (mdp.n_states, mdp.n_actions, mdp.n_states)
        if self.kernels.shape[1:] != shape:
            raise StructureError(f"LinearMixture has kernels of shape {self.kernels.shape[1:]}, but the MDP is {shape}")
        places = row_coordinates(mdp, np.flatnonzero(mdp.available))
        as_columns = self.kernels.reshape(len(self.kernels), -1).T
        return as_columns[places], places
