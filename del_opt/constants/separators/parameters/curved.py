"""The lower end for a `build` that is not affine: a search among the θ that optimal play cannot tell from φ's."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import optimize

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import Separation, Separator, with_floor
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.separators.parameters.chart import UNSEEN, Chart, Member
from del_opt.constants.separators.parameters.descent import cut_at, loop_at, way_home
from del_opt.constants.separators.parameters.lifts import Lifts
from del_opt.constants.separators.parameters.moving_network import MovingNetwork
from del_opt.constants.separators.parameters.steps import SPARED_STEPS, Step, cuts_of, nearest_of_each_loop
from del_opt.constants.vetting import policy_flaw
from del_opt.errors import DelOptError
from del_opt.formulations.directions import Directions
from del_opt.structures.parametric import Parametric

_END = np.ones(1)
_RANDOM_STARTS = 48
_RADII = (0.02, 0.1, 0.3, 1.0, 2.0, 6.0, 30.0)


class CurvedDescent(Separator):
    needs_margin = False
    most_rounds = 30
    spared_cuts = SPARED_STEPS

    def __init__(self, master: MasterLP, structure: Parametric, budget: Budget) -> None:
        super().__init__(master)
        self.network = self.instance.network
        self.flows = self.instance.flows
        self.budget = budget
        self.tol = master.accuracy
        self.chart = Chart(self.network, structure, budget)
        self.policy = way_home(self.network)
        self._has_settled = not self.chart.size

    def start(self, budget: Budget) -> Iterator[Separation]:
        starting = budget.part(0.5)
        for start in self._starts() if self.chart.size else ():
            if starting.is_spent:
                return
            step = self._cut(self.chart.restored(start))
            if step is not None and step.row @ self.master.rates < 3:
                yield Separation(cuts_of(self.instance, [step]))

    def query(self, budget: Budget) -> Floats:
        return with_floor(self.master, self.flows.base, self.tol)

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        starts = nearest_of_each_loop(self.master, query, 6)
        found = [self._improved(step, query) for step in starts if not budget.is_spent]
        short = [step for step in found if step is not None and step.row @ self.master.rates < 1 - self.tol / 4]
        self._has_settled = not short
        yield Separation(cuts_of(self.instance, short))

    def is_done(self) -> bool:
        return self._has_settled

    def _starts(self) -> Iterator[Floats]:
        """Where the tangent at φ points, and then anywhere: a far θ may give the same laws at the kept pairs."""
        chart = self.chart
        yield from self._lifts_of_tangent()
        _, tangents = chart.split(np.zeros(chart.size))
        yield from (sign * radius * tangent for radius in _RADII for tangent in tangents.T for sign in (1, -1))
        random = np.random.default_rng(0)
        low = chart.tangent.low
        high = chart.tangent.high
        is_bounded = np.isfinite(high - low)
        for number in range(_RANDOM_STARTS):
            theta = chart.tangent.theta_at(random.normal(size=chart.size) * _RADII[1 + number % (len(_RADII) - 1)])
            if number % 4 == 0:
                theta[is_bounded] = random.uniform(low[is_bounded], high[is_bounded])
            yield chart.point_of(theta)

    def _lifts_of_tangent(self) -> list[Floats]:
        question = self.network.question
        try:
            directions = Directions.at_home(question.mdp, question.structure, self.chart.tangent, self.network.homes)
            lifts = Lifts(self.network.question_under(self.flows.interior), directions)
        except DelOptError:
            return []
        if not len(lifts):
            return []
        found = lifts.nearest(lifts.floor, 1e-2)
        cheapest = np.argsort(found.uppers)[:12]
        steps = [*1.1 * found.steps[cheapest], *lifts.starts[cheapest], *3 * found.steps[cheapest]]
        return [self.chart.point_of(directions.family.theta_at(step)) for step in steps]

    def _moving(self, member: Member) -> MovingNetwork:
        self.budget.spend(2 * self.chart.work)
        return MovingNetwork(self.network, Directions(self.network.question.mdp, member.line))

    def _cut(self, point: Floats) -> Step | None:
        member = self.chart.member(point)
        if member is None or np.abs(member.residuals).max() > UNSEEN:
            return None
        moving = self._moving(member)
        loop = loop_at(moving, _END, self.policy)
        cut = None if loop is None else cut_at(moving, _END, loop)
        return None if cut is None or policy_flaw(self.network, cut.witness(cut.lifted)) else cut

    def _improved(self, cut: Step, rates: Floats) -> Step | None:
        """The least information with the same loop, from SLSQP. Its answer is then judged like any other point."""
        chart = self.chart
        start = chart.point_of(cut.directions.family.theta_at(_END))
        scale = np.abs(start).max()
        combinations, _ = chart.split(start)
        bounds = chart.tangent.bounds().tidied()
        known: dict[bytes, tuple[float, float]] = {}

        def judged(scaled: Floats) -> tuple[float, float]:
            if scaled.tobytes() not in known:
                known[scaled.tobytes()] = self._information_and_gain(scale * scaled, cut, rates)
            return known[scaled.tobytes()]

        def slacks(scaled: Floats) -> Floats:
            return np.append(judged(scaled)[1], bounds.offsets / scale + bounds.matrix @ scaled)

        constraints = [{"type": "ineq", "fun": slacks}]
        if len(combinations):
            constraints.append({"type": "eq", "fun": lambda x: combinations @ chart.residuals(scale * x) / scale})
        options = {"maxiter": 40, "ftol": 1e-4 * self.tol}
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            solution = optimize.minimize(
                lambda x: judged(x)[0], start / scale, method="SLSQP", constraints=constraints, options=options
            )
        end = scale * np.nan_to_num(solution.x)
        trials = (self._cut(chart.restored(end + share * (start - end))) for share in (0, 1e-5, 1e-3, 0.1, 0.5))
        return next(filter(None, trials), None)

    def _information_and_gain(self, point: Floats, cut: Step, rates: Floats) -> tuple[float, float]:
        """The first as a share of the cut's, and the second that of its loop, less a margin, in units of its gaps."""
        member = None if self.budget.is_spent else self.chart.member(point)
        if member is None or cut.loop is None:
            return 1e3, -1.0
        moving = self._moving(member)
        information = moving.directions.divergences(_END)[self.network.columns] @ rates
        gain = moving.gain(cut.loop, _END).surplus / self.network.gaps[cut.loop].max() - 1e-3 * self.tol
        return min(float(information / (cut.row @ rates)), 1e3), max(gain, -1e3)
