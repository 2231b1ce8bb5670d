"""Both ends for a structure that is affine in a few parameters: a descent in θ, and branching on θ."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt._support.entropy import kl_terms
from del_opt.constants.engine.branch_and_bound import Branching, Node, Tree, branch_and_bound
from del_opt.constants.proofs.samples.forms import InformationProof, StepTree
from del_opt.constants.samples.descent import Descents, Found, Nearest
from del_opt.constants.samples.members import BoxBound, Members
from del_opt.constants.samples.nearest import NearestModels
from del_opt.constants.samples.problem import Identification
from del_opt.constants.samples.stages import InStages, Stage, preorder
from del_opt.divergences.witness import Witness
from del_opt.solvers.centres import Objective
from del_opt.structures.family import Family
from del_opt.structures.in_parameters import parametric_in

_ROOT = 512.0  # the root box, in steps that the rates can just tell
_INSIDE = 1 - 1e-9  # keeps a step off the limits, where a KL may be infinite
_PROBES = 24
_FAR = 4.0  # an information at which a confusing step is not worth improving
_MOST_STARTS = 3


def _information(terms: Objective, step: Floats) -> tuple[float, Floats]:
    """With its gradient."""
    weights, chances, slopes, quadratic = terms
    moved = np.maximum(chances + slopes @ step, 1e-12 * chances + 1e-100)
    value = weights @ kl_terms(chances, moved) + step @ quadratic @ step / 2
    return float(value), (weights * (1 - chances / moved)) @ slopes + quadratic @ step


def _telling_steps(terms: Objective) -> Floats:
    """As columns, steps that each take an information of about 1, and are no longer than 1."""
    weights, chances, slopes, quadratic = terms
    bends = weights**2 / (weights * chances + 1)
    values, vectors = np.linalg.eigh((slopes.T * bends) @ slopes + quadratic)
    return vectors / np.sqrt(np.maximum(values, max(1, 1e-14 * values.max())))


def _work(members: Members) -> float:
    return (
        400
        + 0.004 * members.row_slopes.size * (2 + members.family.n_directions)
        + 1e-4 * members.row_slopes.shape[2] ** 3
    )


class StepDescents(Descents):
    def __init__(self, problem: Identification, family: Family) -> None:
        super().__init__(problem)
        self.proves = False
        self.members = Members(problem, family)
        self.ends: dict[int, list[Floats]] = {}
        """For each rival, the confusing steps from which it goes on."""
        self._probes: list[tuple[Floats, Floats]] = []

    def nearest(self, pair: int, rates: Floats, accuracy: float, budget: Budget) -> Nearest:
        terms = self.members.directions.objective(rates)
        starts = self.ends[pair] if pair in self.ends else self._first_starts(pair, terms, budget)
        is_far = pair in self.ends and all(_information(terms, start)[0] > _FAR for start in starts)
        ends = starts if is_far else [self.descend(pair, start, terms, accuracy, budget) for start in starts]
        found: list[Found] = []
        self.ends[pair] = []
        for step in sorted((end for end in ends if end is not None), key=lambda step: _information(terms, step)[0]):
            is_new = all(np.abs(step - other).max() > 0.01 * np.abs(step).max() for other in self.ends[pair])
            if is_new and len(found) < _MOST_STARTS and (each := self._found(pair, step, rates, budget)):
                found.append(each)
                self.ends[pair].append(step)
        return Nearest(found)

    def why_stalled(self) -> str:
        return "The search in θ could narrow the bracket no further."

    def _first_starts(self, pair: int, terms: Objective, budget: Budget) -> list[Floats]:
        """φ, and the best of some steps near and far."""
        members = self.members
        size = members.family.n_directions
        if not self._probes:
            directions = np.random.default_rng(0).normal(size=(_PROBES, size))
            for step in [*directions * 30, *directions @ _telling_steps(terms).T * 2]:
                step = step * min(1, 0.9 * members.limits.reach(step))
                self._probes.append((step, members.expansion(step).advantages))
                budget.spend(_work(members))
        rival = np.searchsorted(self.problem.rivals, pair)
        confusing = [step for step, advantages in self._probes if advantages[rival] > 0]
        if not confusing:
            return [np.zeros(size), max(self._probes, key=lambda probe: probe[1][rival])[0]]
        return [np.zeros(size), min(confusing, key=lambda step: _information(terms, step)[0])]

    def descend(self, pair: int, start: Floats, terms: Objective, accuracy: float, budget: Budget) -> Floats | None:
        """A confusing step, by SLSQP; None if neither it nor the start is one."""
        members = self.members
        problem = self.problem
        rival = np.searchsorted(problem.rivals, pair)
        gap = problem.gaps[pair]
        margin = min(accuracy, 1e-2) / 20 + 100 * problem.gap_errors[pair] / gap
        basis = _telling_steps(terms)
        offsets, matrix = members.limits.tightest()
        matrix = matrix @ basis
        lengths = np.abs(matrix).max(axis=1, initial=0)
        known: dict[bytes, tuple[float, Floats]] = {}

        def advantage(point: Floats) -> tuple[float, Floats]:
            if point.tobytes() not in known:
                budget.spend(_work(members) + 150)
                there = members.expansion(within(basis @ point))
                known[point.tobytes()] = (there.advantages[rival] / gap - margin, there.slopes[:, rival] @ basis / gap)
            return known[point.tobytes()]

        def information(point: Floats) -> tuple[float, Floats]:
            value, slopes = _information(terms, basis @ point)
            return np.log1p(value), slopes @ basis / (1 + value)

        def within(step: Floats) -> Floats:
            return step * min(1, _INSIDE * members.limits.reach(step))

        first = np.linalg.solve(basis, start).astype(np.float64)
        constraints = {
            "type": "ineq",
            "fun": lambda point: np.append(advantage(point)[0], (_INSIDE * offsets + matrix @ point) / lengths),
            "jac": lambda point: np.vstack([advantage(point)[1], matrix / lengths[:, None]]),
        }
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            options = {"maxiter": 30, "ftol": min(margin / 10, 1e-6)}
            end = optimize.minimize(
                information, first, jac=True, method="SLSQP", constraints=constraints, options=options
            ).x
        points = [point for point in (end, first) if np.isfinite(point).all() and advantage(point)[0] > -margin / 2]
        return within(basis @ min(points, key=lambda point: information(point)[0])) if points else None

    def _found(self, pair: int, step: Floats, rates: Floats, budget: Budget) -> Found | None:
        problem = self.problem
        mdp = problem.mdp
        family = self.members.family.moved(step)
        chances = np.maximum(family.laws.probabilities, 0)
        if mdp.reward_model.is_joint:
            pairs = np.flatnonzero(mdp.available)
            laws = family.laws._replace(indptr=family.laws.indptr[np.append(pairs, len(rates))], probabilities=chances)
            witness = Witness.of_outcomes(pair, pairs, laws, mdp.n_states)._with(observations=family.observations)
        else:
            rows = family.laws._replace(probabilities=chances).kernel(mdp.n_states).toarray()
            means = np.where(mdp.available.ravel(), family.means.clip(mdp.reward_model.low, mdp.reward_model.high), 0)
            witness = Witness.between(pair, (problem.rows, problem.means), rows, means)
        witness = witness if parametric_in(problem.structure) is None else witness._with(theta=family.theta)
        budget.spend(4e3)
        if problem.verdicts.flaw_in(witness):
            return None
        divergences = witness.divergences(mdp)
        return Found(witness, witness.pairs, divergences, float(rates[witness.pairs] @ divergences))


class ThetaBranching(InStages):
    floor = 0.0

    def __init__(self, nearest: NearestModels, finder: StepDescents) -> None:
        super().__init__(nearest)
        self.finder = finder

    def is_done(self) -> bool:
        """Below one sample, the rest is not worth the time. It may be a tie on the edge of the family."""
        return super().is_done() or (not self.master.cuts and self.master.upper.value < 1 and self.slack > 0)

    def prove(self, rates: Floats, level: float, budget: Budget) -> Stage:
        """While no confusing MDP is known, it first tries with no samples at all."""
        own = self.finder.members
        rates = rates * (bool(self.master.cuts) or self.fruitless > 1)
        terms = own.directions.objective(rates)
        change = _ROOT * _telling_steps(terms)
        basis = own.family.directions @ change
        members = Members(self.problem, own.family.along(change))
        corner = np.ones(len(change))
        tree = Tree([_Box(-corner, corner)])
        branching = _Halving(self.finder, members, change, rates, level, self.slack, budget)
        branch_and_bound(tree, branching, budget)
        axes, middles, _ = preorder(tree.roots[0])
        proof = InformationProof(steps=StepTree(basis.ravel(), axes, middles))
        return Stage(proof, min(tree.bound, level), branching.has_failed)


@dataclass(eq=False)
class _Box:
    low: Floats
    high: Floats
    found: BoxBound | None = None


class _Halving(Branching[_Box]):
    def __init__(
        self,
        finder: StepDescents,
        members: Members,
        change: Floats,
        rates: Floats,
        level: float,
        slack: float,
        budget: Budget,
    ) -> None:
        self.finder = finder
        self.members = members
        self.change = change
        """From a step of the tree to one of the finder."""
        self.terms = members.directions.objective(rates)
        self.rates = rates
        self.level = level
        self.slack = slack
        self.budget = budget
        self.splits = 0

    def bound(self, box: _Box) -> float:
        self.budget.spend(1.5 * _work(self.members))
        box.found = self.members.bound(self.terms, box.low, box.high)
        return float(np.fmax(box.found.value, -np.inf))

    def branch(self, leaf: Node[_Box]) -> list[_Box]:
        box = leaf.box
        found = box.found
        assert found is not None
        self.splits += 1
        widths = found.high - found.low
        is_tiny = widths.max() < 1e-6 / _ROOT
        if is_tiny or (self.splits >= 32 and self.splits % 32 == 0):
            self._descend_from(found)
        if is_tiny:
            self.level = min(self.level, leaf.bound)
            return []

        axis = int((np.nan_to_num(found.losses) + 1e-3 * _ROOT * widths).argmax())
        middle = _middle(found.low[axis], found.high[axis])
        leaf.split = (axis, middle)
        is_split = np.arange(len(widths)) == axis
        return [
            _Box(box.low, np.where(is_split, middle, box.high)),
            _Box(np.where(is_split, middle, box.low), box.high),
        ]

    def _descend_from(self, found: BoxBound) -> None:
        """If the box's own member is confusing, and leads to one that the rates do not rule out, the stage ends."""
        finder = self.finder
        advantages = self.members.expansion(found.point).advantages
        if not advantages.max() > 0:
            return
        pair = int(finder.problem.rivals[found.rival if advantages[found.rival] > 0 else advantages.argmax()])
        terms = finder.members.directions.objective(self.rates)
        end = finder.descend(pair, self.change @ found.point, terms, self.slack / 10, self.budget)
        if end is not None and _information(terms, end)[0] < self.level / (1 - self.slack / 4):
            finder.ends[pair] = [end, *finder.ends.get(pair, [])]
            self.has_failed = True


def _middle(low: float, high: float) -> float:
    """Far from φ, a box may be as much wider as it is farther."""
    if low < 0 < high:
        return 0.0 if high - low > 8 / _ROOT else (low + high) / 2
    near, far = sorted((abs(low), abs(high)))
    return float(np.copysign(min(np.sqrt(max(near, 1 / _ROOT) * far), (near + far) / 2), low + high))
