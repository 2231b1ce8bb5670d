"""The MDPs of a `build` that is not affine, and the way back to those that optimal play cannot tell from φ.

A *point* is a combination of large changes in θ. Its MDP is held as the far end of a straight line from φ, which is an
affine family with one direction.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats
from del_opt._support.budget import Budget
from del_opt.errors import DelOptError
from del_opt.formulations.directions import held_still
from del_opt.formulations.network import Network
from del_opt.model.mdp import n_outcomes
from del_opt.structures.family import Family
from del_opt.structures.parametric import Parametric

UNSEEN = 1e-11  # the change in the kept laws that passes for none
_NUDGE = 1e-7


class Member(NamedTuple):
    line: Family
    residuals: Floats
    """How it changes what it must not."""


def work_of_reading(network: Network, structure: Parametric) -> float:
    """That of the MDP at one θ. An episode with separate stages calls `build` for each."""
    return 400 * structure.n_copies + 0.5 * n_outcomes(network.question.mdp)


def work_of_tangent(network: Network, structure: Parametric) -> float:
    return 4 * len(structure.theta) * work_of_reading(network, structure)


class Chart:
    def __init__(self, network: Network, structure: Parametric, budget: Budget) -> None:
        self.network = network
        self.budget = budget
        self.prober = structure.prober(network.question.mdp)
        self.own = self.prober.evaluator.of_mdp(self.prober.mdp)
        self.work = work_of_reading(network, structure)
        budget.spend(work_of_tangent(network, structure))
        self.tangent = self.prober.tangent()
        self.size = self.tangent.n_directions
        self._members: dict[bytes, Member | None] = {}

    def point_of(self, theta: Floats) -> Floats:
        return self.tangent.step_to(theta)

    def member(self, point: Floats) -> Member | None:
        """None if `build` gives no MDP there, or the budget is spent. A θ beyond its bounds is taken at them."""
        key = point.tobytes()
        if key not in self._members:
            if self.budget.is_spent:
                return None
            if len(self._members) > 4 * len(point):
                del self._members[next(iter(self._members))]
            self.budget.spend(self.work)
            line = self.prober.line_to(self.own, self.tangent.theta_at(point))
            self._members[key] = None if line is None else self._judged(*line)
        return self._members[key]

    def _judged(self, line: Family, is_own: Bools) -> Member | None:
        network = self.network
        mdp = network.question.mdp
        try:
            held = held_still(mdp, network.question.structure, line, network.flow.kept, network.homes.dropped)
        except DelOptError:
            return None
        outcomes, pairs = held
        of_outcomes = np.where(outcomes, line.slopes[:, 0], 0)
        of_means = np.where(pairs, line.mean_slopes[:, 0], 0) / mdp.reward_scale
        residuals = np.concatenate([of_outcomes[is_own], of_means, [of_outcomes[~is_own].sum()]])
        return Member(line.holding(outcomes, pairs), residuals)

    def residuals(self, point: Floats) -> Floats:
        member = self.member(point)
        return np.ones(len(self.own.keys) + len(self.own.means) + 1) if member is None else member.residuals

    def _jacobian(self, point: Floats) -> Floats:
        here = self.residuals(point)
        columns = []
        for unit in np.eye(self.size):
            ahead = point + _NUDGE * unit
            nudge = -_NUDGE if self.tangent.overstep(ahead) > 0 or self.member(ahead) is None else _NUDGE
            columns.append((self.residuals(point + nudge * unit) - here) / nudge)
        return np.column_stack(columns)

    def split(self, point: Floats) -> tuple[Floats, Floats]:
        """Independent combinations of the residuals as rows, and as columns the directions that change none."""
        jacobian = np.vstack([self._jacobian(point), np.zeros((self.size, self.size))])
        combinations, sizes, directions = np.linalg.svd(jacobian, full_matrices=False)
        rank = int((sizes > 1e-5).sum())
        return (combinations[: -self.size, :rank] / sizes[:rank]).T, directions[rank:].T

    def restored(self, point: Floats) -> Floats:
        """A point nearby that gives an MDP with the kept laws, if Gauss and Newton's method finds one."""
        point = self._drawn_in(self._within_bounds(point))
        for _ in range(12):
            residuals = self.residuals(point)
            if np.abs(residuals).max() <= UNSEEN / 1e3 or self.member(point) is None:
                break
            move = np.linalg.lstsq(self._jacobian(point), -residuals, rcond=1e-6)[0]
            for share in (1.0, 0.5, 0.1):
                trial = self._within_bounds(point + share * move)
                if np.linalg.norm(self.residuals(trial)) < 0.95 * np.linalg.norm(residuals):
                    point = trial
                    break
            else:
                break
        return point

    def _within_bounds(self, point: Floats) -> Floats:
        return self.point_of(self.tangent.theta_at(point)) if self.tangent.overstep(point) > 0 else point

    def _drawn_in(self, point: Floats) -> Floats:
        """The point, or if it gives no MDP, about the last one on its ray that does."""
        if self.member(point) is not None:
            return point
        inner = 0.0
        outer = 1.0
        for _ in range(9):
            middle = (inner + outer) / 2
            if self.member(middle * point) is None:
                outer = middle
            else:
                inner = middle
        return inner * point
