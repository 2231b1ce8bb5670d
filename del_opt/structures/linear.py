"""Structures in which rewards or transitions lie in a known linear span."""

import weakref
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, finite, rows_at
from del_opt._support.thin_matrices import null_space
from del_opt.errors import InputError, StructureError
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes
from del_opt.model.validation import FLOAT64
from del_opt.structures.base import Structure
from del_opt.structures.family import Family, worst_misfit
from del_opt.structures.membership import reward_units
from del_opt.structures.region import (
    EQUAL,
    Region,
    coordinate_count,
    reward_coordinates,
    row_coordinates,
)
from del_opt.structures.span_bases import NOISE, Span, fitted


class _Span(Structure, built_in=True):
    """Some coordinates of the MDP are a combination of given vectors, with free weights."""

    def _vectors(self, mdp: MDP) -> tuple[Floats, Ints]:
        """The vectors as columns, and the coordinate that each row stands for."""
        raise NotImplementedError

    def _units(self, mdp: MDP, means: Floats) -> Floats:
        """What counts as 1 at each of those coordinates."""
        raise NotImplementedError

    def _span(self, mdp: MDP, means: Floats) -> Span:
        """It is kept, since most witnesses have the units of φ."""
        units = self._units(mdp, means)
        known = self.__dict__.get("_last_span")
        if known is None or known[0]() is not mdp or not np.array_equal(known[1].units, units):
            known = self.__dict__["_last_span"] = (weakref.ref(mdp), Span(self._vectors(mdp)[0], units))
        return known[1]

    def region(self, mdp: MDP) -> Region:
        # Well-chosen pivot coordinates fix all the others, which needs no helper variables.
        vectors, places = self._vectors(mdp)
        units = self._units(mdp, mdp.rewards)
        basis, pivots = Span(vectors, units).pivoted()
        rank = len(pivots)
        others = np.setdiff1d(np.arange(len(places)), pivots)
        weights = basis.vectors[others] / units[others, None]
        weights[np.abs(weights) <= NOISE] = 0  # Between two optimal pairs, any weight at all would pin its pivot.

        # A row for each other coordinate: weights·(the pivots) − (that coordinate) = 0.
        columns = np.column_stack([np.tile(places[pivots], (len(others), 1)), places[others]])
        entries = np.column_stack([weights / units[pivots], -1 / units[others]])
        row_starts = (rank + 1) * np.arange(len(others) + 1)
        shape = (len(others), coordinate_count(mdp))
        matrix = sparse.csr_array((entries.ravel(), columns.ravel(), row_starts), shape=shape)
        matrix.eliminate_zeros()
        return Region.linear(matrix, EQUAL)

    def members_like(self, mdp: MDP) -> Family:
        """The family around the member that is nearest to `mdp` in least squares, which need not be an MDP.

        What θ does not set is as in `mdp`, and has no slope.
        """
        raise NotImplementedError

    def family(self, mdp: MDP) -> Family:
        """The family with φ's very numbers at its centre."""
        known = self.__dict__.get("_last")
        if known is None or known[0]() is not mdp:
            known = self.__dict__["_last"] = (weakref.ref(mdp), self._around(mdp))
        return known[1]

    def _around(self, mdp: MDP) -> Family:
        family = self.members_like(mdp)
        chances = mdp.kernel[family.owners, family.laws.next_states]
        misfits = family.misfits(mdp, np.zeros(family.n_directions), chances, mdp.rewards.ravel())
        if worst := worst_misfit(mdp, misfits):
            raise StructureError(f"the MDP is not in {self.name}: the best fit misses {worst}")
        return replace(family, laws=family.laws._replace(probabilities=chances), means=mdp.rewards.ravel())

    def check(self, mdp: MDP) -> None:
        self.family(mdp)

    def _contains(self, other: Structure, mdp: MDP) -> bool:
        """Only if each of its vectors is one of ours. A span that holds them to within rounding may miss them."""
        if not (isinstance(other, _Span) and type(other) is type(self)):
            return False
        own = {vector.tobytes() for vector in self._vectors(mdp)[0].T}
        return all(vector.tobytes() in own for vector in other._vectors(mdp)[0].T)

    def is_set_by(self, mdp: MDP, pairs: Bools) -> bool:
        """Whether the laws of these pairs, as (S, A), firmly pin down all that θ sets."""
        family = self.family(mdp)
        free, firmness = family.keeping(mdp, pairs.ravel()[family.owners], pairs.ravel())
        return not (free.slopes.any() or free.mean_slopes.any()) and firmness > 1e-6

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("_last", "_last_span")}


@dataclass(frozen=True, eq=False, repr=False)
class LinearRewards(_Span, built_in=True):
    """r(x, a) = features[x, a]·θ for an unknown θ. `features` is (S, A, d) or (S*A, d)."""

    features: Any

    sets_rewards = True
    sets_transitions = False

    def __post_init__(self) -> None:
        features = finite(self.features, "features")
        self.__dict__["features"] = features
        if features.ndim not in (2, 3) or features.size == 0:
            raise InputError(f"features must have the shape (S, A, d) or (S*A, d), not {features.shape}")

    def members_like(self, mdp: MDP) -> Family:
        features, _ = self._vectors(mdp)
        pairs = np.flatnonzero(mdp.available)
        means = mdp.rewards.ravel()
        units = reward_units(mdp, means)[pairs]
        directions, vectors = Span(features, units).basis()
        mean_slopes = np.zeros((len(means), directions.shape[1]))
        mean_slopes[pairs] = vectors
        step = fitted(vectors / units[:, None], means[pairs] / units)

        kernel = mdp.kernel
        laws = Outcomes(kernel.indptr, kernel.indices, kernel.data, np.zeros(0))
        slopes = np.broadcast_to(0.0, (kernel.nnz, len(step)))
        return _unbounded(directions @ step, directions, laws, mean_slopes @ step, slopes, mean_slopes)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return self.misfit(mdp, means)

    def misfit(self, mdp: MDP, means: Floats) -> float:
        """How far these mean rewards are from the span."""
        # A penalty has few digits, and its rounding stays when ψ takes it back.
        both = np.array([means.ravel(), mdp.rewards.ravel()])
        span = self._span(mdp, np.abs(both).max(axis=0))
        both = both[:, mdp.available.ravel()]
        depths = np.abs(both - both[1].max()).max(axis=0)
        return span.distance(both[0], 8 * FLOAT64 * depths)

    def _units(self, mdp: MDP, means: Floats) -> Floats:
        return reward_units(mdp, means)[mdp.available.ravel()]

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
class LinearMixture(_Span, built_in=True):
    """p = Σ θ_k kernels[k] for an unknown θ of any sign that makes p a law. `kernels` is (d, S, A, S)."""

    kernels: Any

    sets_rewards = False
    sets_transitions = True

    def __post_init__(self) -> None:
        kernels = finite(self.kernels, "kernels")
        self.__dict__["kernels"] = kernels
        if kernels.ndim != 4 or kernels.size == 0:
            raise InputError(f"kernels must have the shape (d, S, A, S), not {kernels.shape}")

    def members_like(self, mdp: MDP) -> Family:
        columns = self._columns(mdp)
        kernel = mdp.kernel
        is_listed = (columns.any(axis=1).reshape(kernel.shape) & mdp.available.reshape(-1, 1)).ravel()
        is_listed[entry_rows(kernel.indptr) * mdp.n_states + kernel.indices] = True
        moves = np.flatnonzero(is_listed)
        owners, next_states = np.divmod(moves, mdp.n_states)
        indptr = np.searchsorted(owners, np.arange(kernel.shape[0] + 1))
        directions, slopes = Span(rows_at(columns, moves), np.ones(len(moves))).basis()
        step = fitted(slopes, kernel[owners, next_states])

        laws = Outcomes(indptr, next_states, slopes @ step, np.zeros(0))
        mean_slopes = np.zeros((kernel.shape[0], len(step)))
        family = _unbounded(directions @ step, directions, laws, mdp.rewards.ravel(), slopes, mean_slopes)
        sums = family.by_pair(np.ones(len(moves)))[mdp.available.ravel()]
        changes = sums @ slopes
        to_laws = np.linalg.lstsq(changes, 1 - sums @ laws.probabilities, rcond=1e-6)[0]
        return family.moved(to_laws).along(null_space(changes, max(family.noise, 16 * mdp.precision))[0])

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return self._span(mdp, means).distance(rows[mdp.available.ravel()].ravel())

    def _units(self, mdp: MDP, means: Floats) -> Floats:
        return np.ones(mdp.available.sum() * mdp.n_states)

    def _columns(self, mdp: MDP) -> Floats:
        shape = (mdp.n_states, mdp.n_actions, mdp.n_states)
        if self.kernels.shape[1:] != shape:
            raise StructureError(f"LinearMixture has kernels of shape {self.kernels.shape[1:]}, but the MDP is {shape}")
        return self.kernels.reshape(len(self.kernels), -1).T

    def _vectors(self, mdp: MDP) -> tuple[Floats, Ints]:
        columns = self._columns(mdp)
        places = row_coordinates(mdp, np.flatnonzero(mdp.available))
        return columns[places], places


def _unbounded(
    theta: Floats, directions: Floats, laws: Outcomes, means: Floats, slopes: Floats, mean_slopes: Floats
) -> Family:
    free = np.full(len(theta), np.inf)
    return Family(theta, directions, -free, free, laws, None, means, slopes, mean_slopes, FLOAT64)
