"""The nearest-confusing-model programme of one pair, scaled for a cone solver.

KL is a sum over atoms (a next state, or a side of a Bernoulli reward) of p·(z − log(1 + z)), where z is the
atom's relative change. An atom takes an exponential cone, unless z is known to be small: there the cone loses
the value to cancellation, and Newton's quadratic model is both exact enough and well scaled.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt.formulations.alternatives import Alternatives, Slice
from del_opt.formulations.half_space import HalfSpace
from del_opt.model.rewards import Gaussian
from del_opt.model.validation import FLOAT64
from del_opt.solvers import conic
from del_opt.structures.region import AT_MOST, EQUAL, Cone
from del_opt.structures.scaling import completed_units, row_sizes

_QUADRATIC_BELOW = 0.1
_NEGLIGIBLE = 1e-10  # a chance below this share of a typical KL is taken for 0; both ends still use the true one


class Lift(NamedTuple):
    """The demand that u at `pair` rise by `gap`."""

    pair: int
    bias: Floats
    gap: float
    error: float = 0.0
    """How far the true demand may be below `gap`."""


class _Atoms(NamedTuple):
    variables: Ints
    changes: Floats
    """The change in the atom's chance for a unit of its variable."""
    chances: Floats
    pairs: Ints


class NearestProgramme:
    """min Σ weights·KL over a slice of the alternatives, with the lift if there is one.

    The variables are the slice's deviations and helpers, in units that make the lift of order 1.
    """

    def __init__(self, space: Alternatives, part: Slice, lift: Lift | None) -> None:
        self.space = space
        self.part = part
        mdp = space.mdp
        places = part.places
        model = mdp.reward_model
        self._gap = lift.gap if lift else 0.0
        self._gap_error = lift.error if lift else 0.0
        of_row = places < space.rows.size
        self._pairs = space.block[places] % len(space.means)
        reward_unit = max(model.sigma, self._gap) if isinstance(model, Gaussian) else model.unit
        self._step = step = min(1.0, lift.gap / (np.ptp(lift.bias) + reward_unit)) if lift else 1.0
        of_helpers = np.where(np.isinf(part.helper_high), 0, step)  # a user's own are sized by their rows
        units = np.append(np.where(of_row, step, step * reward_unit), of_helpers)
        self._units = completed_units(part.matrix, part.slack, part.cone_of, units)
        self._slopes = np.zeros(len(places))
        if lift:
            heights = np.where(of_row, lift.bias[places % mdp.n_states] - space.rows[lift.pair] @ lift.bias, 1.0)
            self._slopes = heights * (self._pairs == lift.pair)
        self._set_rows(np.flatnonzero(of_row))
        self._set_atoms(np.flatnonzero(of_row), np.flatnonzero(~of_row))

    def _set_rows(self, of_rows: Ints) -> None:
        """The slice's rows, then the lift, then one sum for each law."""
        part = self.part
        count = len(self.part.slack)
        rows = entry_rows(part.matrix.indptr)
        columns = part.matrix.indices
        entries = part.matrix.data * self._units[columns]
        sizes = row_sizes(part.matrix, part.slack, part.cone_of, self._units)
        self._sizes = sizes = np.append(np.where(sizes > 0, sizes, 1), self._gap or 1)
        lifted = np.flatnonzero(self._slopes)
        laws, law_of = np.unique(self._pairs[of_rows], return_inverse=True)
        self._entries = [
            (rows, columns, entries / sizes[rows]),
            (np.full(len(lifted), count), lifted, -self._slopes[lifted] * self._units[lifted] / sizes[count]),
            (count + 1 + law_of, of_rows, np.ones(len(of_rows))),
        ]
        self._bound = np.concatenate([part.slack / sizes[:count], [-1 if self._gap else 1], np.zeros(len(laws))])
        self._cone_of = np.concatenate([part.cone_of, [AT_MOST], np.full(len(laws), EQUAL)])

    def _set_atoms(self, of_rows: Ints, of_rewards: Ints) -> None:
        model = self.space.mdp.reward_model
        values = self.space.origin[self.part.places]
        groups = [(of_rows, self._units[of_rows], values[of_rows])]
        self._normal = of_rewards[:0]
        self._sigma = 1.0
        if isinstance(model, Gaussian):
            self._normal = of_rewards
            self._sigma = model.sigma
        else:
            changes = self._units[of_rewards] / model.unit
            means = values[of_rewards]
            groups.append((of_rewards, changes, (means - model.low) / model.unit))
            groups.append((of_rewards, -changes, (model.high - means) / model.unit))
        variables, changes, chances = map(np.concatenate, zip(*groups, strict=True))
        self._atoms = _Atoms(variables, changes, chances, self._pairs[variables])

    def nearest(self, weights: Floats, margin: float, guess: Floats | None) -> conic.Problem:
        """The programme with the lift raised by `margin`. `guess` is a deviation at which to expand small terms."""
        atoms = self._atoms
        count = len(self._units)
        prices = weights[atoms.pairs]
        possible = atoms.chances > _NEGLIGIBLE * self._step**2
        slopes = atoms.changes / np.where(possible, atoms.chances, 1)
        curved = possible
        z = np.zeros(len(prices))
        if guess is not None:
            z = slopes * (guess[self.part.places] / self._units[: len(self._pairs)])[atoms.variables]
            curved = possible & (np.abs(z) > _QUADRATIC_BELOW)
        flat = ~curved
        z = z[flat] * possible[flat]
        variables = atoms.variables[flat]
        linear = (prices * atoms.changes)[flat]
        costs = np.bincount(variables, linear * np.where(possible[flat], (z / (1 + z)) ** 2, 1), count)
        curvatures = np.bincount(variables, linear * slopes[flat] * possible[flat] / (1 + z) ** 2, count)
        curvatures = curvatures.astype(np.float64)
        normal = self._normal
        curvatures[normal] = weights[self._pairs[normal]] * (self._units[normal] / self._sigma) ** 2
        # The cone holds (d − root²·t, p, p + d) / root, so that root²·t bounds the atom's term.
        roots = np.sqrt(np.maximum(atoms.chances[curved], 1e-3))
        variables = atoms.variables[curved]
        signs, sign_bound = self._signs(np.flatnonzero(flat))
        cones = np.arange(len(roots))
        changes = atoms.changes[curved] / roots
        firsts = len(self._bound) + len(sign_bound) + 3 * cones
        in_cones = [(firsts, variables, -changes), (firsts, count + cones, roots), (firsts + 2, variables, -changes)]
        bound = np.concatenate([self._bound, sign_bound, np.outer(atoms.chances[curved] / roots, [0, 1, 1]).ravel()])
        bound[len(self.part.slack)] -= margin / self._sizes[-1]
        return self._problem(
            np.append(curvatures, np.zeros(len(roots))),
            np.append(costs, prices[curved] * roots**2),
            [signs, *in_cones],
            bound,
            len(roots),
        )

    def farthest(self) -> conic.Problem:
        """The most by which the lift can be passed, up to one more gap: the last variable, in gaps."""
        signs, sign_bound = self._signs(np.arange(len(self._atoms.pairs)))
        count = len(self._units)
        bound = np.concatenate([self._bound, sign_bound, [1]])
        room = np.array([len(self.part.slack), len(bound) - 1]), np.full(2, count), np.ones(2)
        return self._problem(np.zeros(count + 1), np.append(np.zeros(count), -1), [signs, room], bound, 0)

    def _signs(self, chosen: Ints) -> tuple[tuple[Ints, Ints, Floats], Floats]:
        """The rows that keep these atoms' chances from going negative."""
        atoms = self._atoms
        variables = atoms.variables[chosen]
        changes = atoms.changes[chosen]
        chances = atoms.chances[chosen]
        sizes = np.maximum(np.abs(changes), chances)
        return (len(self._bound) + np.arange(len(chosen)), variables, -changes / sizes), chances / sizes

    def _problem(self, curvatures: Floats, costs: Floats, more: list, bound: Floats, n_cones: int) -> conic.Problem:
        rows, columns, entries = map(np.concatenate, zip(*self._entries, *more, strict=True))
        n_signs = len(bound) - len(self._bound) - 3 * n_cones
        numbers = len(self.part.cones) + np.repeat(np.arange(n_cones), 3)
        return conic.Problem(
            curvatures,
            costs,
            sparse.csc_array((entries, (rows, columns)), shape=(len(bound), len(costs))),
            bound,
            np.concatenate([self._cone_of, np.full(n_signs, AT_MOST), numbers]),
            self.part.cones + (Cone("exp"),) * n_cones,
        )

    def deviation(self, solution: conic.Solution) -> Floats | None:
        if solution.values is None:
            return None
        deviation = np.zeros(len(self.space.origin))
        places = self.part.places
        deviation[places] = (solution.values[: len(self._units)] * self._units)[: len(places)]
        return deviation

    def error(self, solution: conic.Solution) -> float:
        """How far the solution misses the slice's rows, in the units of the lift."""
        return float(solution.residuals[: len(self.part.slack)].max(initial=0) * self._gap)

    def multipliers(self, solution: conic.Solution) -> tuple[Floats, float]:
        """Those of the slice's rows, and that of the lift."""
        unscaled = solution.duals[: len(self._sizes)] / self._sizes
        return unscaled[:-1], float(unscaled[-1])

    def half_space(self, solution: conic.Solution) -> HalfSpace:
        part = self.part
        count = len(self.part.places)
        multipliers, price = self.multipliers(solution)
        pull = part.matrix.T @ multipliers
        low = part.helper_low.copy()
        high = part.helper_high.copy()
        # Nothing bounds a user's own variables, so we allow for them to be off by several times their size.
        unbounded = np.isinf(high)
        units = self._units[count:][unbounded]
        if solution.values is None:
            centre = 0 * units
            radius = 1e5 * units
        else:
            centre = units * solution.values[count : len(self._units)][unbounded]
            radius = 3 * (np.abs(centre) + units)
        low[unbounded] = centre - radius
        high[unbounded] = centre + radius
        of_helpers = np.minimum(pull[count:] * low, pull[count:] * high).sum()
        rounding = 4 * FLOAT64 * (np.abs(multipliers) @ (np.abs(part.slack) + self._sizes[:-1]) + price * self._gap)
        level = price * (self._gap - self._gap_error) - multipliers @ part.slack + of_helpers - rounding
        return HalfSpace(self.space, part.places, price * self._slopes - pull[:count], level, price)
