"""An upper end with no tree, at any size: one enclosure of the policy's value, and a bound for each pair within it.

The bound is the tighter the smaller the enclosure is. So a share of the samples goes evenly to the policy's own pairs,
and each pair's rates grow by as much as its bound falls short.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize_scalar

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.cutting_planes import Separation, Separator
from del_opt.constants.engine.master import MasterLP
from del_opt.constants.proofs.samples.forms import InformationProof, LiftProof
from del_opt.constants.samples.descent import Branch, descend, work_of
from del_opt.constants.samples.encloser import Encloser
from del_opt.constants.samples.lifting import Lifting
from del_opt.constants.samples.nearest import NEXT_TO_NONE, NearestModels, proved_upper, upper_with_no_cuts
from del_opt.constants.samples.problem import Identification
from del_opt.constants.samples.rate_model import RateModel

_AMPLE = 1.5  # an information beyond which no better bound is sought
_FEW_RIVALS = 20
_MOST_ROUNDS = 40


def enclosed(problem: Identification, rates: Floats, level: float, budget: Budget, progress: float = 0.02) -> Encloser:
    """It narrows the enclosure until a round gains less than this share."""
    encloser = Encloser(problem, rates, level)
    n_states = problem.mdp.n_states
    for _ in range(0 if problem.is_convex else _MOST_ROUNDS):
        before = encloser.enclosure
        encloser.narrow()
        budget.spend(600 + 0.3 * n_states**2 * (1 + n_states / 2000 + min(n_states, 40) / 4))
        if not any(
            new.sum() < (1 - progress) * old.sum() for new, old in zip(encloser.enclosure[1:], before[1:], strict=True)
        ):
            break
    return encloser


class FirstBound(Separator):
    """The first upper end, from Bernstein's inequality alone. It doubles its rates until the enclosure is small."""

    def __init__(self, master: MasterLP, problem: Identification, model: RateModel) -> None:
        super().__init__(master)
        self.problem = problem
        self.model = model

    def start(self, budget: Budget) -> Iterator[Separation]:
        problem = self.problem
        model = self.model
        rates = model.cheapest(None, budget)
        rates = rates + (1e-6 if problem.is_convex else 0.2) * rates.sum() * model.on_policy
        if not rates.any():  # Nothing that matters can change.
            proof = InformationProof(enclosure=Encloser(problem, self.instance.flat(rates), 1.0).for_proof())
            yield Separation(upper=upper_with_no_cuts(self.instance, problem, rates, proof, 1.0))
            rates = NEXT_TO_NONE * model.even
        for _ in range(30):
            encloser = enclosed(problem, self.instance.flat(rates), 1.0, budget, progress=0.1)
            least = float(encloser.information(problem.rivals).min(initial=1))
            proof = InformationProof(enclosure=encloser.for_proof())
            yield Separation(upper=proved_upper(self.instance, rates, proof, least))
            if least > 0.4 or (least > 0 and budget.is_spent):
                return
            rates = rates * np.clip(least**-0.5 if least else np.inf, 2, 100)

    def is_done(self) -> bool:
        return True


class OneEnclosure(Separator):
    patience = 5
    least_progress = 0.03
    most_rounds = 20

    def __init__(self, nearest: NearestModels) -> None:
        super().__init__(nearest.master)
        self.nearest = nearest
        self.problem = nearest.problem
        self.dear = self._dear_rivals()
        """The others cost so little that the closed form will do for them."""
        self.factors = dict.fromkeys(self.problem.rivals.tolist(), 4.0) | dict.fromkeys(self.dear, 1.0)
        self._rates = nearest.centre
        self._first_cost: float | None = None
        self._floor = 0.0
        self._has_tried_none = False
        self._has_settled = False
        self._cost = np.inf

    def _dear_rivals(self) -> list[int]:
        nearest = self.nearest
        if nearest.centre is None or len(nearest.rivals) <= _FEW_RIVALS:
            return nearest.rivals
        own = self.instance.flat(nearest.centre)[nearest.rivals]
        costs = np.sort(own)
        dearest_cheap = costs[np.cumsum(costs) <= 1e-3 * nearest.centre.sum()].max(initial=0)
        return [pair for at, pair in enumerate(nearest.rivals) if own[at] > dearest_cheap or at < _FEW_RIVALS]

    def is_done(self) -> bool:
        return self._has_tried_none or self._has_settled

    def query(self, budget: Budget) -> Floats:
        model = self.nearest.model
        if model.is_empty:
            return NEXT_TO_NONE * model.even
        rates = model.cheapest(self._rates, budget, self.factors)
        self._rates = rates + 1e-6 * rates.sum() * model.even
        if self._first_cost is None:
            self._first_cost = float(rates.sum())
            self._floor = min(0.3, self.master.gap / 4) * self._first_cost
        else:  # The floor is best where it costs about as much as the bounds lose.
            loss = max(rates.sum() - self._first_cost, self.master.accuracy * self._first_cost)
            self._floor = np.sqrt(self._floor * 0.6 * loss)
        return rates + self._floor * model.on_policy

    def separate(self, query: Floats, budget: Budget) -> Iterator[Separation]:
        problem = self.problem
        rates = self.instance.flat(query)
        self._has_tried_none = self.nearest.model.is_empty
        encloser = enclosed(problem, rates * (not self._has_tried_none), 1.0, budget)
        shown = dict(zip(problem.rivals.tolist(), encloser.information(problem.rivals).tolist(), strict=True))
        budget.spend(0.2 * problem.rows.size)
        lifts: list[LiftProof] = []
        for pair in self.nearest.rivals:
            if (
                shown[pair] < (_AMPLE if pair in self.dear else 1)
                and np.isfinite(encloser.enclosure.apart).all()
                and not budget.is_spent
            ):
                bound, proofs = self._proved(pair, rates, encloser, budget)
                if bound > shown[pair]:
                    shown[pair] = bound
                    lifts += proofs

        model = self.nearest.model
        for pair, bound in shown.items():
            if model.terms[pair]:
                promised = 1 / max((a / rates[pairs]).sum() for pairs, a in model.terms[pair])
                loss = promised / max(bound, 1e-3 * promised)
                self.factors[pair] = float(self.factors[pair] * min(loss / self.factors[pair], 3) ** 0.7)
            elif bound < 1 and not self._has_tried_none:  # It seems out of reach, but that is not proved.
                model.terms[pair] = [(np.array([pair]), np.array([max(rates[pair], 1e-4 * query.mean())]))]
        least = min(1.0, *shown.values())
        cost = query.sum() / least if least > 0 else np.inf
        self._has_settled = bool(abs(cost - self._cost) < 0.005 * (cost - self.master.value))
        self._cost = cost
        proof = InformationProof(tuple(lifts), encloser.for_proof(), whole_branches=self.nearest.finder.whole_branches)
        if self._has_tried_none:
            yield Separation(upper=upper_with_no_cuts(self.instance, problem, query, proof, least))
        else:
            yield Separation(upper=proved_upper(self.instance, query, proof, least))

    def _proved(self, pair: int, rates: Floats, encloser: Encloser, budget: Budget) -> tuple[float, list[LiftProof]]:
        """The better of the bounds without the structure's constraints, and with them."""
        finder = self.nearest.finder
        start = finder.starts_of(pair)[0]
        found = descend(Lifting(self.problem, pair, self.problem.law_rates(rates)), start, rates, 0.05, budget).found
        start = start if found is None or found.start is None else found.start
        bound, proof = self._in_branch(pair, Branch(start), rates, encloser, budget, is_far=found is None)
        if bound < _AMPLE and (branches := finder.branches(pair)):
            bounds, proofs = zip(
                *(self._in_branch(pair, each, rates, encloser, budget) for each in branches), strict=True
            )
            if min(bounds) > bound:
                return min(bounds), list(proofs)
        return bound, [proof]

    def _in_branch(
        self, pair: int, branch: Branch, rates: Floats, encloser: Encloser, budget: Budget, is_far: bool = False
    ) -> tuple[float, LiftProof]:
        """The multipliers keep their proportions, and only their size is sought."""
        lifting = Lifting(self.problem, pair, self.problem.law_rates(rates), branch.half_spaces)

        def loss(log_size: float) -> float:
            budget.spend(100 + 2.5 * work_of(lifting, 1))
            bound = lifting.on_enclosure(np.exp(log_size) * branch.multipliers, encloser.enclosure)
            return -bound if np.isfinite(bound) else 1e100 * np.exp(log_size)

        span = (-3.0, 8.0 if is_far else 1.5 * bool(branch.rows) + 0.1)
        best = minimize_scalar(loss, bounds=span, method="bounded", options={"xatol": 5e-3, "maxiter": 14})
        return -float(best.fun), LiftProof(pair, np.exp(best.x) * branch.multipliers, constraints=branch.rows)
