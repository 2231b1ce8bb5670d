"""The local search for confusing steps with little information, where the learner must travel."""

import numpy as np
from scipy.optimize import brentq

from del_opt._support.arrays import Floats, Ints
from del_opt.constants.engine.potentials import gapless_way_to
from del_opt.constants.engine.stopping import STOP
from del_opt.constants.separators.parameters.lifts import nearest_in
from del_opt.constants.separators.parameters.moving_network import MovingNetwork
from del_opt.constants.separators.parameters.steps import Step
from del_opt.formulations.network import Network
from del_opt.solvers.centres import Objective

_STRETCHES = 4.0 ** np.arange(7)
_INSIDE = 1 - 1e-6
_DESCENTS = 6


def way_home(network: Network) -> Ints:
    """A policy that stops at the first home."""
    policy = gapless_way_to(network, 0).copy()
    policy[0] = STOP
    return policy


def loop_at(moving: MovingNetwork, step: Floats, policy: Ints) -> Ints | None:
    """One that gains more than g at this step, beyond doubt."""
    loop = moving.stopping(step, moving.rewards(step), moving.floors, policy).loop
    return loop if loop is not None and moving.gain(loop, step).surplus > 0 else None


def cut_at(moving: MovingNetwork, step: Floats, loop: Ints) -> Step | None:
    columns = moving.network.columns
    row = moving.directions.divergences(step)[columns]
    if not (np.isfinite(row).all() and row.any()):
        return None
    return Step(moving.directions, step, row, int(columns[loop[row[loop].argmax()]]), moving.network, loop)


class Descent:
    def __init__(self, moving: MovingNetwork) -> None:
        self.moving = moving
        self.polytope = moving.directions.polytope
        self.policy = way_home(moving.network)
        self.work = 2e4 + 40 * len(moving.tails)
        """That of one descent."""

    def along(self, step: Floats) -> Step | None:
        """The first confusing step on the ray through this one, if a few trials meet one."""
        reach = _INSIDE * self.polytope.limits.reach(step)
        for stretch in np.unique(np.minimum(1.01 * _STRETCHES, reach)):
            loop = loop_at(self.moving, stretch * step, self.policy)
            if loop is not None:
                return self.drawn_in(stretch * step, loop)
        return None

    def drawn_in(self, step: Floats, loop: Ints) -> Step | None:
        """A confusing step, moved towards φ for as long as some loop still gains."""
        for _ in range(_DESCENTS):
            step = self._edge(loop, 1e-12 * step, step)
            better = loop_at(self.moving, _INSIDE * step, self.policy)
            if better is None:
                break
            step = _INSIDE * step
            loop = better
        return cut_at(self.moving, step, loop)

    def improved(self, cut: Step, objective: Objective, accuracy: float) -> Step:
        """Replace the loop's gain by its tangent, go to the nearest step beyond that, and return to the edge."""
        assert cut.loop is not None
        step = cut.step
        for _ in range(_DESCENTS):
            new = self._moved(cut.loop, step, objective, accuracy)
            if new is None:
                break
            is_slight = objective.value(new) > (1 - accuracy) * objective.value(step)
            step = new
            if is_slight:
                break
        return cut if step is cut.step else self.drawn_in(step, cut.loop) or cut

    def _moved(self, loop: Ints, step: Floats, objective: Objective, accuracy: float) -> Floats | None:
        surplus, slope = self.moving.gain(loop, step)
        level = slope @ step - surplus
        if not level > 0:
            return None
        normals = slope[None] / level
        has_room, starts = self.polytope.beyond(normals, np.full(1, 1e-9))
        if not has_room[0]:
            return None
        nearest = nearest_in(self.polytope, objective, normals, starts, accuracy / 4).steps[0]
        for share in (1.0, 0.5, 0.2, 0.05):
            trial = self._back_to_edge(loop, step + share * (nearest - step), starts[0])
            if trial is not None and objective.value(trial) < objective.value(step):
                return trial
        return None

    def _back_to_edge(self, loop: Ints, step: Floats, beyond: Floats) -> Floats | None:
        if self.moving.gain(loop, step).surplus > 0:
            return self._edge(loop, 1e-12 * step, step)
        farther = min(_INSIDE * self.polytope.limits.reach(step), 1.5) * step
        for outer in (farther, step + (beyond - step) / 8, beyond):
            if self.moving.gain(loop, outer).surplus > 0:
                return self._edge(loop, step, outer)
        return None

    def _edge(self, loop: Ints, inner: Floats, outer: Floats) -> Floats:
        """A step between these two at which the loop only just gains, as it does at `outer`."""
        gaining = [1.0]

        def surplus(share: float) -> float:
            found = self.moving.gain(loop, inner + share * (outer - inner)).surplus
            if found > 0:
                gaining.append(share)
            return max(found, -1e300)

        if surplus(0.0) < 0 < surplus(1.0):
            root = brentq(surplus, 0, 1, xtol=1e-300, rtol=1e-11, disp=False)
            surplus(min(root * (1 + 1e-10), 1.0))
        share = min(gaining)
        return outer if share == 1 else inner + share * (outer - inner)
