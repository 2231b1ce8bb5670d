"""MDPs that are affine in a few parameters, written down as sparse laws and their slopes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, rows_at, totals_by
from del_opt._support.cutoff import check_time
from del_opt._support.thin_matrices import null_space, product_of
from del_opt.errors import StructureError
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes
from del_opt.model.validation import FLOAT64
from del_opt.structures.membership import membership_tol, reward_units
from del_opt.structures.region import AT_MOST, EQUAL, Region, coordinate_count, reward_coordinates, row_coordinates

SLACK = 1e-9  # A fit widens limits by this, so that a member on the edge is inside.
_SORTABLE = 50_000
_LEAST_SIZE = 1e-4  # A smaller probability may be a difference of larger ones, and have their rounding.


class Limits(NamedTuple):
    """The steps u with offsets + matrix @ u ≥ 0."""

    offsets: Floats
    matrix: Floats

    @classmethod
    def joined(cls, *parts: "Limits") -> "Limits":
        """Their intersection, without the rows that no step can break."""
        check_time()
        offsets = np.concatenate([part.offsets for part in parts])
        matrix = np.hstack([part.matrix.T for part in parts]).T
        matters = np.isfinite(offsets) & matrix.any(axis=1)
        return cls(offsets[matters], rows_at(matrix, matters))

    def reach(self, step: Floats) -> float:
        """The greatest multiple of `step` that is within the limits; inf if there is none."""
        falls = -(self.matrix @ step)
        binds = falls > 64 * FLOAT64 * (np.abs(self.matrix) @ np.abs(step))
        return float((np.maximum(self.offsets[binds], 0) / falls[binds]).min(initial=np.inf))

    def tidied(self) -> "Limits":
        """The same set, with rows of size 1 and, unless they are too many to sort, none that repeats."""
        check_time()
        sizes = np.abs(self.matrix).max(axis=1, initial=0)
        scaled = Limits(np.maximum(self.offsets, 0) / sizes, self.matrix / sizes[:, None])
        return scaled.tightest(exactly=True) if len(sizes) <= _SORTABLE else scaled

    def along(self, basis: Floats) -> "Limits":
        """The limits on the steps that are combinations of these columns."""
        return Limits.joined(Limits(self.offsets, product_of(self.matrix, basis)))

    def tightest(self, *, exactly: bool = False) -> "Limits":
        """Of limits that are parallel, `exactly` or up to rounding, only the one that binds first."""
        if not self.matrix.size:
            return self
        sizes = np.abs(self.matrix).max(axis=1)
        normals = self.matrix / sizes[:, None]
        normals = normals if exactly else normals.round(9)
        order = np.lexsort((self.offsets / sizes, *normals.T[::-1]))
        is_first = np.append(True, (normals[order[1:]] != normals[order[:-1]]).any(axis=1))
        return Limits(self.offsets[order[is_first]], self.matrix[order[is_first]])

    def innermost(self) -> Floats:
        """A step that is as far within the limits as any, up to a distance of 1."""
        from scipy.optimize import linprog

        size = self.matrix.shape[1]
        if not self.matrix.size:
            return np.zeros(size)
        lengths = np.abs(self.matrix).max(axis=1)
        rows = np.column_stack([-self.matrix / lengths[:, None], np.ones(len(lengths))])
        ranges = [(None, None)] * size + [(None, 1)]
        found = linprog(-np.eye(size + 1)[-1], rows, self.offsets / lengths, bounds=ranges)
        if not found.success or found.x[-1] < -SLACK / 2:
            raise StructureError("no value of the structure's parameters gives an MDP with this range of rewards")
        return found.x[:-1]


@dataclass(frozen=True, eq=False)
class Family:
    """The MDPs at θ = theta + directions @ u. A step u of length 1 is a large change, whatever the units of θ."""

    theta: Floats
    directions: Floats
    low: Floats
    high: Floats
    """The bounds on θ."""
    laws: Outcomes
    """Those at `theta`, with a probability of 0 for what only other members allow. Only joint laws have rewards."""
    observations: np.ndarray | None
    means: Floats
    slopes: Floats
    """Those of the probabilities in `laws`, with a column for each direction."""
    mean_slopes: Floats
    precision: float
    """The relative rounding error of the numbers that the slopes were taken from."""

    @cached_property
    def owners(self) -> Ints:
        """The pair of each outcome."""
        return entry_rows(self.laws.indptr)

    @property
    def n_directions(self) -> int:
        return self.directions.shape[1]

    def by_pair(self, weights: Floats) -> sparse.csr_array:
        """The matrix that sums over each pair's outcomes, with these weights."""
        shape = (len(self.means), len(weights))
        return sparse.csr_array((weights, np.arange(len(weights)), self.laws.indptr), shape=shape)

    def holding(self, outcomes: Bools, pairs: Bools) -> "Family":
        """The family without the rounding in its slopes: 0 at these outcomes and pairs, and a sum of 0 in each law."""
        slopes = np.where(outcomes[:, None], 0, self.slopes)
        sums = self.by_pair(np.ones(len(slopes)))
        sizes = np.abs(slopes)
        slopes -= sizes * (sums @ slopes / np.maximum(sums @ sizes, 1e-300))[self.owners]
        return replace(self, slopes=slopes, mean_slopes=np.where(pairs[:, None], 0, self.mean_slopes))

    def with_rewards_of(self, other: "Family") -> "Family":
        """These transitions and the other's rewards, each with its own θ."""
        return replace(
            self,
            theta=np.append(self.theta, other.theta),
            directions=linalg.block_diag(self.directions, other.directions),
            low=np.append(self.low, other.low),
            high=np.append(self.high, other.high),
            slopes=np.pad(self.slopes, ((0, 0), (0, other.n_directions))),
            mean_slopes=np.pad(other.mean_slopes, ((0, 0), (self.n_directions, 0))),
        )

    def as_mdp(self, mdp: MDP) -> MDP:
        """The member at `theta`, with the labels and the reward model of `mdp`."""
        return mdp_like(mdp, self.laws, self.observations, self.means)

    def theta_at(self, step: Floats) -> Floats:
        return np.clip(self.theta + self.directions @ step, self.low, self.high)

    def step_to(self, theta: Floats) -> Floats:
        """The step whose θ is nearest to this one, with each parameter in its own units."""
        units = np.abs(self.directions).max(axis=1, initial=1e-300)
        return np.linalg.lstsq(self.directions / units[:, None], (theta - self.theta) / units)[0].astype(np.float64)

    def summing_to_one(self) -> "Family":
        """The members whose laws have the sums of those at `theta`. A mixture's weights need not say so."""
        return self.along(null_space(self.by_pair(np.ones(len(self.slopes))) @ self.slopes, self.noise)[0])

    def moved(self, step: Floats) -> "Family":
        """The same set, seen from another of its members."""
        laws = self.laws._replace(probabilities=self.laws.probabilities + self.slopes @ step)
        return replace(self, theta=self.theta_at(step), laws=laws, means=self.means + self.mean_slopes @ step)

    def along(self, basis: Floats) -> "Family":
        """The members whose steps are combinations of these columns."""
        return replace(
            self,
            directions=product_of(self.directions, basis),
            slopes=product_of(self.slopes, basis),
            mean_slopes=product_of(self.mean_slopes, basis),
        )

    def keeping(self, mdp: MDP, outcomes: np.ndarray, pairs: np.ndarray) -> tuple["Family", float]:
        """The members in which these outcomes keep their probabilities and these pairs their means.

        Also returns the least relative change of those entries along any excluded direction. If that is small, the
        exclusion may be due to rounding.
        """
        sizes = self.laws.probabilities[outcomes] + np.abs(self.slopes[outcomes]).max(axis=1, initial=0)
        of_outcomes = self.slopes[outcomes] / np.maximum(sizes, _LEAST_SIZE)[:, None]
        units = np.maximum(mdp.reward_scale, _LEAST_SIZE * np.abs(self.means[pairs]))
        basis, firmness = null_space(np.vstack([of_outcomes, self.mean_slopes[pairs] / units[:, None]]), self.noise)
        return self.along(basis), firmness

    @property
    def noise(self) -> float:
        """A relative change up to this may be rounding in the slopes."""
        return max(1e-11, 16 * self.precision)

    def bounds(self) -> Limits:
        return Limits.joined(
            Limits(self.theta - self.low, self.directions), Limits(self.high - self.theta, -self.directions)
        )

    def limits(self, mdp: MDP) -> Limits:
        """The steps that keep θ within its bounds, the probabilities at or above 0, and the rewards in range."""
        model = mdp.reward_model
        parts = [self.bounds(), Limits(self.laws.probabilities, self.slopes)]
        if not model.is_joint:
            parts.append(Limits(self.means - model.low, self.mean_slopes))
            parts.append(Limits(model.high - self.means, -self.mean_slopes))
        return Limits.joined(*parts)

    def fitted_step(self, mdp: MDP, chances: Floats, means: Floats) -> Floats:
        """The step to the member nearest to these laws, in least squares, and within the bounds if it can be."""
        units = reward_units(mdp, means)
        matrix = np.vstack([self.slopes, self.mean_slopes / units[:, None]])
        changes = np.concatenate([chances - self.laws.probabilities, (means - self.means) / units])
        step = np.linalg.lstsq(matrix, changes, rcond=1e-12)[0]
        bounds = self.bounds()
        slacks = bounds.offsets + bounds.matrix @ step
        idle, _ = null_space(matrix, self.noise)
        if (slacks >= 0).all() or not idle.size:
            return step

        # Many θ give these laws, and another may be within the bounds.
        from scipy.optimize import linprog

        lengths = np.abs(bounds.matrix).max(axis=1)
        rows = np.column_stack([-(bounds.matrix @ idle) / lengths[:, None], -np.ones(len(slacks))])
        ranges = [(None, None)] * idle.shape[1] + [(0, None)]
        found = linprog(np.eye(rows.shape[1])[-1], rows, slacks / lengths, bounds=ranges)
        return step + idle @ found.x[:-1] if found.success else step

    def misfits(self, mdp: MDP, step: Floats, chances: Floats, means: Floats) -> Floats:
        """For each pair, how far these laws are from those at `step`, in probability or in ordinary rewards."""
        found = np.abs(means - self.means - self.mean_slopes @ step) / reward_units(mdp, means)
        np.maximum.at(found, self.owners, np.abs(chances - self.laws.probabilities - self.slopes @ step))
        return found

    def overstep(self, step: Floats) -> float:
        """How far θ is beyond its bounds, as the length of a step."""
        bounds = self.bounds()
        shortfalls = -(bounds.offsets + bounds.matrix @ step) / np.abs(bounds.matrix).max(axis=1, initial=0)
        return float(shortfalls.max(initial=0))

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        """That of `Structure`. It sees only the next states and the mean rewards of joint laws."""
        marginal = self._by_next_state(mdp.n_states) if mdp.reward_model.is_joint else self
        chances = rows[marginal.owners, marginal.laws.next_states]
        elsewhere = np.abs(rows).sum(axis=1) - totals_by(marginal.owners, np.abs(chances), len(rows))
        step = marginal.fitted_step(mdp, chances, means)
        return max(marginal.misfits(mdp, step, chances, means).max(), elsewhere.max(), self.overstep(step))

    def _by_next_state(self, n_states: int) -> "Family":
        moves, places = np.unique(self.owners * n_states + self.laws.next_states, return_inverse=True)
        sums = sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))))
        indptr = np.searchsorted(moves // n_states, np.arange(len(self.means) + 1))
        laws = Outcomes(indptr, moves % n_states, sums @ self.laws.probabilities, np.zeros(0))
        return replace(self, laws=laws, observations=None, slopes=sums @ self.slopes)

    def region(self, mdp: MDP) -> Region:
        """The set as linear rows on all of an MDP's numbers, with the step as helper variables."""
        pairs = np.flatnonzero(mdp.available)
        places = np.concatenate([row_coordinates(mdp, pairs), reward_coordinates(mdp, pairs)])
        moves = np.searchsorted(places, self.owners * mdp.n_states + self.laws.next_states)
        paid = np.arange(len(places) - len(pairs), len(places))
        origin = np.zeros(len(places))
        origin[moves] = self.laws.probabilities
        origin[paid] = self.means[pairs]
        slopes = np.zeros((len(places), self.n_directions))
        slopes[moves] = self.slopes
        slopes[paid] = self.mean_slopes[pairs]

        bounds = self.bounds()
        picked = sparse.eye_array(coordinate_count(mdp), format="csr")[places]
        return Region(
            matrix=sparse.vstack([picked, sparse.csr_array((len(bounds.offsets), picked.shape[1]))], format="csr"),
            helpers=sparse.csr_array(-np.vstack([slopes, bounds.matrix])),
            bound=np.concatenate([origin, bounds.offsets]),
            cone_of=np.repeat([EQUAL, AT_MOST], [len(places), len(bounds.offsets)]),
            cones=(),
            helper_cap=np.full(self.n_directions, np.inf),
            helper_start=np.zeros(self.n_directions),
        )


def mdp_like(mdp: MDP, laws: Outcomes, observations: np.ndarray | None, means: Floats) -> MDP:
    """An MDP with these laws, and the labels and the reward model of `mdp`."""
    if not mdp.reward_model.is_joint:
        kernel = laws.kernel(mdp.n_states)
        transitions = kernel if mdp.is_sparse else kernel.toarray().reshape(mdp.transitions.shape)
        return mdp.replace(transitions=transitions, rewards=means.reshape(mdp.available.shape))
    return MDP.from_outcomes(
        *np.divmod(entry_rows(laws.indptr), mdp.n_actions),
        *laws[1:],
        n_states=mdp.n_states,
        n_actions=mdp.n_actions,
        observations=observations,
        reward_model=mdp.reward_model,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
    )


def worst_misfit(mdp: MDP, misfits: Floats) -> str:
    """Which pair is too far from its law to put down to rounding, or ""."""
    if misfits.max() <= membership_tol(mdp):
        return ""
    return f"{mdp.pair_name(int(misfits.argmax()))} by {misfits.max():.3g}"
