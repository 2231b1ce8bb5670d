"""The upper end by branching on the policy's value, which plays the part of the tight constant's potential.

Each box gets the multipliers under which the least L at its corners is greatest. What that bound loses shrinks with the
square of the box's size. A box that keeps falling short holds a confusing MDP that the descents have missed.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt.constants.engine.branch_and_bound import Branching, Node, Tree, branch_and_bound
from del_opt.constants.proofs.samples.forms import InformationProof, LiftProof
from del_opt.constants.samples.corners import best_multipliers
from del_opt.constants.samples.descent import Branch, Descents, Start, descend, work_of
from del_opt.constants.samples.enclosures import enclosed
from del_opt.constants.samples.lifting import Axes, Lifting, corner_sides
from del_opt.constants.samples.nearest import NearestModels
from del_opt.constants.samples.problem import Identification
from del_opt.constants.samples.stages import InStages, Stage, preorder

_MOST_HALF_SPACES = 40


@dataclass(eq=False)
class Case:
    """One pair, within one branch of the structure."""

    lifting: Lifting
    branch: Branch
    splits: int = 0
    next_half_space: float = 1
    """The split at which one more is tried."""


@dataclass(eq=False)
class Box:
    case: Case
    low: Floats
    high: Floats
    multipliers: Floats
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    """Those of the corners at which the bound is met."""

    @property
    def corners(self) -> Floats:
        return np.where(corner_sides(len(self.low)), self.high, self.low)

    @property
    def padded(self) -> Floats:
        """The multipliers, with 0 for the half-spaces that have come since."""
        return np.append(self.multipliers, np.zeros(self.case.lifting.size - len(self.multipliers)))

    @property
    def point(self) -> Floats:
        return self.weights @ self.corners


class ValueBranching(InStages):
    def __init__(self, nearest: NearestModels) -> None:
        super().__init__(nearest)
        self.parents = _parents(self.problem)

    def prove(self, rates: Floats, level: float, budget: Budget) -> Stage:
        """While no confusing MDP is known, the enclosure is that of no samples at all, if there is one."""
        problem = self.problem
        encloser = enclosed(problem, rates * bool(self.master.cuts), level, budget)
        if not np.isfinite(encloser.enclosure.apart).all():
            encloser = enclosed(problem, rates, level, budget)
        if not np.isfinite(encloser.enclosure.apart).all():
            return Stage(InformationProof(), 0.0, has_failed=False)

        finder = self.nearest.finder
        axes = Axes.of(self.parents, problem.mdp.n_states)
        pairs = problem.rivals[~(encloser.information(problem.rivals) >= level)]
        cases = [case for pair in pairs.tolist() for case in self._cases(pair, rates, level, budget)]
        tree = Tree(Box(case, *axes.box_of(encloser.enclosure), case.branch.multipliers) for case in cases)
        branching = _Corners(finder, axes, rates, level, self.slack / 2, budget)
        branch_and_bound(tree, branching, budget)
        lifts = tuple(map(_proof_of, tree.roots))
        proof = InformationProof(lifts, encloser.for_proof(), self.parents, finder.whole_branches)
        return Stage(proof, min(tree.bound, level), branching.has_failed)

    def _cases(self, pair: int, rates: Floats, level: float, budget: Budget) -> list[Case]:
        """The structure's constraints come in only if the pair would fall short without them."""
        finder = self.nearest.finder
        law_rates = self.problem.law_rates(rates)
        plain = Lifting(self.problem, pair, law_rates)
        starts = finder.starts_of(pair)
        if branches := finder.branches(pair):
            found = (descend(plain, start, rates, self.slack / 4, budget).found for start in starts)
            if any(each is not None and each.information < level / (1 - self.slack / 4) for each in found):
                return [Case(Lifting(self.problem, pair, law_rates, each.half_spaces), each) for each in branches]
        return [Case(plain, Branch(starts[0]))]


class _Corners(Branching[Box]):
    def __init__(self, finder: Descents, axes: Axes, rates: Floats, level: float, slack: float, budget: Budget) -> None:
        self.finder = finder
        self.axes = axes
        self.rates = rates
        self.level = level
        self.slack = slack
        self.budget = budget

    def bound(self, box: Box, care: float = 0.3) -> float:
        corners = box.corners @ self.axes.paths
        bound, box.multipliers, box.weights = self._best(box, corners, care)
        return bound

    def _best(self, box: Box, corners: Floats, care: float) -> tuple[float, Floats, Floats]:
        case = box.case
        return best_multipliers(case.lifting, corners, box.padded, case.branch.start, self.level, care, self.budget)

    def branch(self, leaf: Node[Box]) -> list[Box]:
        box = leaf.box
        case = box.case
        case.splits += 1
        if case.splits >= case.next_half_space and leaf.bound > 0:
            case.next_half_space = min(1.3 * case.splits, case.splits + 20)
            while leaf.bound < self.level and self._widen(leaf, 0.03):
                case.next_half_space = case.splits + 1
        if leaf.bound >= self.level:
            return []
        middles = (2 * box.point + box.low + box.high) / 4
        losses = self._losses(box, middles)
        is_flat = losses.sum() < 0.01 * (self.level - leaf.bound) and self._is_flat(leaf)
        while is_flat and leaf.bound < self.level and self._widen(leaf, 1e-4):
            is_flat = self._is_flat(leaf)
        if leaf.bound >= self.level:
            return []
        if is_flat or (case.splits >= 4 and case.splits.bit_count() == 1):
            self._descend_from(box)
        if is_flat and leaf.bound > 0 and not self.has_failed:  # No split would help.
            self.level = leaf.bound * (1 - self.slack)
            return []

        axis = int(losses.argmax())
        leaf.split = (axis, middles[axis])
        is_split = np.arange(len(middles)) == axis
        halves = [(box.low, np.where(is_split, middles, box.high)), (np.where(is_split, middles, box.low), box.high)]
        return [Box(case, low, high, box.multipliers, box.weights) for low, high in halves]

    def _is_flat(self, leaf: Node[Box]) -> bool:
        """Whether the box's bound is about as good as that of one point in it."""
        box = leaf.box
        leaf.bound = self.bound(box, care=0.0)
        at_point, _, _ = self._best(box, box.point[None] @ self.axes.paths, 0.0)
        return at_point - leaf.bound < 0.02 * (self.level - leaf.bound)

    @np.errstate(all="ignore")
    def _losses(self, box: Box, middles: Floats) -> Floats:
        """For each axis, how far L at the middle is above its chord, on average over the corners that matter."""
        lifting = box.case.lifting
        heaviest = np.argsort(-box.weights, kind="stable")[: min(len(middles) + 2, np.count_nonzero(box.weights))]
        others = np.vstack([box.corners[heaviest], box.point])[:, None]
        weights = np.append(box.weights[heaviest], 1)
        on_axis = np.eye(len(middles), dtype=bool)
        points = np.array([np.where(on_axis, each, others) for each in (box.low, middles, box.high)])
        multipliers = 0.98 * box.padded + 0.02 * box.case.branch.multipliers  # which are never all 0
        found = lifting.at(multipliers, points.reshape(-1, len(middles)) @ self.axes.paths)
        self.budget.spend(100 + work_of(lifting, len(found.values)))
        at_low, at_middle, at_high = weights @ found.values.reshape(points.shape[:3])
        widths = box.high - box.low
        losses = np.nan_to_num(at_middle - at_low - (at_high - at_low) * (middles - box.low) / widths)
        return np.maximum(losses, 0) + 1e-12 * widths / (widths.max() or 1)

    def _descend_from(self, box: Box) -> None:
        case = box.case
        of_pairs = box.multipliers[: len(case.lifting.pairs)]
        if (price := of_pairs[-1]) > 0:
            start = Start(of_pairs / price, box.point @ self.axes.paths, price)
            most = self.level / (1 - self.slack / 2)
            self.has_failed = self.finder.finds_from(
                case.lifting.pair, case.branch, start, self.rates, most, self.budget
            )

    def _widen(self, leaf: Node[Box], least_gain: float) -> bool:
        """Give the case the half-space of the structure that suits this box, and say whether that helped enough."""
        box = leaf.box
        case = box.case
        of_pairs = box.multipliers[: len(case.lifting.pairs)]
        if not (0 < len(case.branch.rows) < _MOST_HALF_SPACES and of_pairs.any()) or self.budget.is_spent:
            return False
        size = np.abs(of_pairs).max()
        start = Start(of_pairs / size, box.point @ self.axes.paths, size)
        lifting = case.lifting
        branch = self.finder.widened(lifting.pair, case.branch, start, self.rates, self.budget)
        wider = Case(Lifting(lifting.problem, lifting.pair, lifting.law_rates, branch.half_spaces), branch)
        tried = replace(box, case=wider)
        bound = self.bound(tried, care=0.05)
        if not bound > leaf.bound + least_gain * (self.level - leaf.bound):
            return False
        case.lifting = wider.lifting
        case.branch = branch
        box.multipliers = tried.multipliers
        box.weights = tried.weights
        leaf.bound = bound
        return True


def _parents(problem: Identification) -> Ints:
    """A tree from the busiest state. It links the states that the policy's laws can reach."""
    root = int(problem.visits.argmax())
    table = problem.table
    links = np.zeros((problem.mdp.n_states,) * 2)
    np.add.at(links, (np.arange(len(links))[:, None], table.states[problem.played]), table.is_free[problem.played])
    _, parents = csgraph.breadth_first_order(sparse.csr_array(links), root, directed=False)
    return np.where(parents < 0, root, parents).astype(np.int64)


def _proof_of(root: Node[Box]) -> LiftProof:
    axes, middles, leaves = preorder(root)
    case = root.box.case
    return LiftProof(case.lifting.pair, np.concatenate([box.padded for box in leaves]), axes, middles, case.branch.rows)
