"""The nearest-confusing-model programme of one pair, scaled for a cone solver.

KL is a sum over atoms (a next state, or a side of a Bernoulli reward) of p·(z − log(1 + z)), where z is the
atom's relative change. An atom takes an exponential cone, unless z is known to be small: there the cone loses
the value to cancellation, and Newton's quadratic model is both exact enough and well scaled.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows
from del_opt.formulations.cones.alternatives import Alternatives, Slice
from del_opt.formulations.cones.balance import balanced
from del_opt.formulations.cones.half_space import HalfSpace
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
    shares: Floats | None = None
    """With these, flat over all pairs, the demand is on the sum of each pair's rise times its share."""

    @property
    def pairs(self) -> Ints:
        return np.array([self.pair]) if self.shares is None else np.flatnonzero(self.shares)


class _Atoms(NamedTuple):
    variables: Ints
    changes: Floats
    """The change in the atom's chance for a unit of its variable."""
    chances: Floats
    pairs: Ints

    def where(self, chosen: Bools) -> "_Atoms":
        return _Atoms(self.variables[chosen], self.changes[chosen], self.chances[chosen], self.pairs[chosen])


class _Entries(NamedTuple):
    """Some entries of the programme's matrix."""

    rows: Ints
    columns: Ints
    values: Floats


class NearestProgramme:
    """min Σ weights·KL over a slice of the alternatives, with the lift if there is one.

    The variables are the slice's deviations and helpers, in units that make the lift of order 1. The rows are the
    slice's, then the lift, then one sum for each law, and then those of one solve.
    """

    def __init__(self, space: Alternatives, part: Slice, lift: Lift | None) -> None:
        self.space = space
        self.part = part
        self._gap = lift.gap if lift else 0.0
        self._gap_error = lift.error if lift else 0.0
        self._pairs = space.block[part.places] % len(space.means)
        of_row = part.places < space.rows.size

        model = space.mdp.reward_model
        reward_unit = model.unit if model.bounded else max(model.scale, self._gap)
        self._step = min(1.0, lift.gap / (np.ptp(lift.bias) + reward_unit)) if lift else 1.0
        of_deviations = np.where(of_row, self._step, self._step * reward_unit)
        of_helpers = np.where(np.isinf(part.helper_high), 0, self._step)  # a user's own are sized by their rows
        self._units = completed_units(part.matrix, part.slack, part.cone_of, np.append(of_deviations, of_helpers))

        # How much each deviation lifts the pair.
        self._slopes = np.zeros(len(part.places))
        if lift:
            means = np.zeros(len(space.means))
            means[lift.pairs] = [row @ lift.bias for row in space.rows[lift.pairs]]
            steps = lift.bias[part.places % space.mdp.n_states] - means[self._pairs]
            shares = self._pairs == lift.pair if lift.shares is None else lift.shares[self._pairs]
            self._slopes = np.where(of_row, steps, 1.0) * shares
        self._set_rows(np.flatnonzero(of_row))
        self._set_atoms(np.flatnonzero(of_row), np.flatnonzero(~of_row))

    def _set_rows(self, of_rows: Ints) -> None:
        part = self.part
        sizes = row_sizes(part.matrix, part.slack, part.cone_of, self._units)
        sizes = np.where(sizes > 0, sizes, 1)
        rows = entry_rows(part.matrix.indptr)
        columns = part.matrix.indices
        of_slice = _Entries(rows, columns, part.matrix.data * self._units[columns] / sizes[rows])

        lift_row = len(part.slack)
        lift_size = self._gap or 1
        lift_bound = -1 if self._gap else 1  # With no lift, the row is idle.
        lifting = np.flatnonzero(self._slopes)
        slopes = self._slopes[lifting] * self._units[lifting] / lift_size
        of_lift = _Entries(np.full(len(lifting), lift_row), lifting, -slopes)

        laws, law_of = np.unique(self._pairs[of_rows], return_inverse=True)
        of_sums = _Entries(lift_row + 1 + law_of, of_rows, np.ones(len(of_rows)))

        self._sizes = np.append(sizes, lift_size)
        self._entries = [of_slice, of_lift, of_sums]
        self._bound = np.concatenate([part.slack / sizes, [lift_bound], np.zeros(len(laws))])
        self._cone_of = np.concatenate([part.cone_of, [AT_MOST], np.full(len(laws), EQUAL)])

    def _set_atoms(self, of_rows: Ints, of_rewards: Ints) -> None:
        form = self.space.reward_form
        values = self.space.origin[self.part.places]
        groups = [(of_rows, self._units[of_rows], values[of_rows])]
        for side in form.sides:
            groups.append((of_rewards, self._units[of_rewards] / side.width, side.chance(values[of_rewards])))
        variables, changes, chances = map(np.concatenate, zip(*groups, strict=True))
        self._atoms = _Atoms(variables, changes, chances, self._pairs[variables])
        self._normal = of_rewards if form.sigma else of_rewards[:0]

    def nearest(self, weights: Floats, margin: float, guess: Floats | None) -> conic.Problem:
        """The programme with the lift raised by `margin`. `guess` is a deviation at which to expand small terms."""
        atoms = self._atoms
        possible = atoms.chances > _NEGLIGIBLE * self._step**2
        slopes = atoms.changes / np.where(possible, atoms.chances, 1)  # of z
        if guess is None:
            z = np.zeros(len(slopes))
            curved = possible
        else:
            variables = guess[self.part.places] / self._units[: len(self._pairs)]
            z = slopes * variables[atoms.variables]
            curved = possible & (np.abs(z) > _QUADRATIC_BELOW)

        flat = atoms.where(~curved)
        costs, curvatures = self._newton_terms(flat, weights, possible[~curved], slopes[~curved], z[~curved])
        normal = self._normal
        curvatures[normal] = weights[self._pairs[normal]] * (self._units[normal] / self.space.reward_form.sigma) ** 2
        signs, sign_bound = self._signs(flat)

        # Each curved atom has a variable t and the cone (d − root²·t, p, p + d) / root, so root²·t bounds its term.
        coned = atoms.where(curved)
        roots = np.sqrt(np.maximum(coned.chances, 1e-3))
        cones = np.arange(len(roots))
        first_rows = len(self._bound) + len(sign_bound) + 3 * cones
        in_cones = [
            _Entries(first_rows, coned.variables, -coned.changes / roots),
            _Entries(first_rows, len(self._units) + cones, roots),
            _Entries(first_rows + 2, coned.variables, -coned.changes / roots),
        ]
        cone_bound = np.outer(coned.chances / roots, [0, 1, 1]).ravel()

        bound = np.concatenate([self._bound, sign_bound, cone_bound])
        bound[len(self.part.slack)] -= margin / self._sizes[-1]
        curvatures = np.append(curvatures, np.zeros(len(roots)))
        costs = np.append(costs, weights[coned.pairs] * roots**2)
        return self._problem(curvatures, costs, [signs, *in_cones], bound, len(roots))

    def _newton_terms(
        self, atoms: _Atoms, weights: Floats, possible: Bools, slopes: Floats, z: Floats
    ) -> tuple[Floats, Floats]:
        """The costs and curvatures of these atoms' terms, expanded at z. An impossible atom's term is linear."""
        count = len(self._units)
        z = z * possible
        linear = weights[atoms.pairs] * atoms.changes
        costs = np.bincount(atoms.variables, linear * np.where(possible, (z / (1 + z)) ** 2, 1), count)
        curvatures = np.bincount(atoms.variables, linear * slopes * possible / (1 + z) ** 2, count)
        return costs.astype(np.float64), curvatures.astype(np.float64)

    def farthest(self) -> conic.Problem:
        """The most by which the lift can be passed, up to one more gap: the last variable, in gaps."""
        count = len(self._units)
        signs, sign_bound = self._signs(self._atoms)
        bound = np.concatenate([self._bound, sign_bound, [1]])
        lift_and_cap = np.array([len(self.part.slack), len(bound) - 1])
        room = _Entries(lift_and_cap, np.full(2, count), np.ones(2))
        return self._problem(np.zeros(count + 1), np.append(np.zeros(count), -1), [signs, room], bound, 0)

    def _signs(self, atoms: _Atoms) -> tuple[_Entries, Floats]:
        """The rows that keep these atoms' chances from going negative, and their bounds."""
        sizes = np.maximum(np.abs(atoms.changes), atoms.chances)
        rows = len(self._bound) + np.arange(len(sizes))
        return _Entries(rows, atoms.variables, -atoms.changes / sizes), atoms.chances / sizes

    def _problem(
        self, curvatures: Floats, costs: Floats, more: list[_Entries], bound: Floats, n_cones: int
    ) -> conic.Problem:
        rows, columns, values = map(np.concatenate, zip(*self._entries, *more, strict=True))
        n_signs = len(bound) - len(self._bound) - 3 * n_cones
        cone_numbers = len(self.part.cones) + np.repeat(np.arange(n_cones), 3)
        return conic.Problem(
            curvatures,
            costs,
            sparse.csc_array((values, (rows, columns)), shape=(len(bound), len(costs))),
            bound,
            np.concatenate([self._cone_of, np.full(n_signs, AT_MOST), cone_numbers]),
            self.part.cones + (Cone("exp"),) * n_cones,
        )

    def deviation(self, solution: conic.Solution) -> Floats | None:
        if solution.values is None:
            return None
        count = len(self.part.places)
        deviation = np.zeros(len(self.space.origin))
        deviation[self.part.places] = solution.values[:count] * self._units[:count]
        return deviation

    def error(self, solution: conic.Solution) -> float:
        """How far the solution misses the slice's rows, in the units of the lift."""
        return float(solution.residuals[: len(self.part.slack)].max(initial=0) * self._gap)

    def multipliers(self, solution: conic.Solution) -> tuple[Floats, float]:
        """Those of the slice's rows, and that of the lift."""
        unscaled = solution.duals[: len(self._sizes)] / self._sizes
        return unscaled[:-1], float(unscaled[-1])

    def half_space(self, solution: conic.Solution, *, anywhere: bool = False) -> HalfSpace:
        """The slice's rows and the lift, added up with the solution's multipliers.

        One that is to shut ψ out `anywhere` does not lean on a normal mean, which no bound holds back.
        """
        part = self.part
        count = len(part.places)
        multipliers, price = self.balanced_multipliers(solution, anywhere)
        pull = part.matrix.T @ multipliers
        low, high = self._helper_ranges(solution)
        of_helpers = np.minimum(pull[count:] * low, pull[count:] * high).sum()
        rounding = 4 * FLOAT64 * (np.abs(multipliers) @ (np.abs(part.slack) + self._sizes[:-1]) + price * self._gap)
        level = price * (self._gap - self._gap_error) - multipliers @ part.slack + of_helpers - rounding
        return HalfSpace.at(self.space, part.places, price * self._slopes - pull[:count], level, price)

    def balanced_multipliers(self, solution: conic.Solution, on_normal_means: bool) -> tuple[Floats, float]:
        """`multipliers`, less those that do not cancel on the variables with no bounds."""
        part = self.part
        columns = len(part.places) + np.flatnonzero(np.isinf(part.helper_high))
        if on_normal_means:
            columns = np.append(self._normal, columns)
        multipliers, price = self.multipliers(solution)
        if not len(columns):
            return multipliers, price
        # The lift is one more inequality. It comes first, so that the rows stay in the order of their cones.
        lift = np.append(-self._slopes, np.zeros(len(part.helper_high)))[None, columns]
        unbounded = sparse.vstack([sparse.csr_array(lift), part.matrix[:, columns]], format="csr")
        found = balanced(np.append(price, multipliers), unbounded, np.append(EQUAL, part.cone_of), part.cones)
        return found[1:], float(found[0])

    def _helper_ranges(self, solution: conic.Solution) -> tuple[Floats, Floats]:
        """What is left on a user's own variables is charged for as if they were off by several times their size."""
        helpers = slice(len(self.part.places), len(self._units))
        units = self._units[helpers]
        if solution.values is None:
            centre = np.zeros(len(units))
            radius = 1e5 * units
        else:
            centre = units * solution.values[helpers]
            radius = 3 * (np.abs(centre) + units)
        unbounded = np.isinf(self.part.helper_high)
        low = np.where(unbounded, centre - radius, self.part.helper_low)
        high = np.where(unbounded, centre + radius, self.part.helper_high)
        return low, high
