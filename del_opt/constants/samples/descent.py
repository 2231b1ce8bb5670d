"""The nearest MDP in which a pair beats the policy, if the structure links no two laws.

With the policy's value and the shares fixed, the pair's advantage is linear in the laws. The nearest MDP then tilts
each law by its share times one price. The descent evaluates the policy in that MDP, and starts again from there. If no
row can change, the first step is exact.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints, totals_by
from del_opt._support.budget import Budget
from del_opt._support.entropy import kl_terms
from del_opt.constants.proofs.multipliers import RowMultipliers
from del_opt.constants.proofs.samples.forms import LiftProof
from del_opt.constants.provers.samples import HalfSpace
from del_opt.constants.samples.lifting import Lagrangian, Lifting
from del_opt.constants.samples.problem import Identification
from del_opt.divergences.responses import Responses
from del_opt.divergences.witness import Witness
from del_opt.model.outcomes import Outcomes
from del_opt.model.validation import FLOAT64

_OUT_OF_REACH = 1e9  # an information at which a price is given up
_MOST_STEPS = 25
_MOST_STARTS = 4
_WORTH_KEEPING = 1.5  # times the least information against the same pair


class Start(NamedTuple):
    """A point at which the advantage is made linear."""

    shares: Floats
    change: Floats
    price: float

    @property
    def multipliers(self) -> Floats:
        return self.price * self.shares


class Found(NamedTuple):
    """A confusing MDP, with its KL at the pairs that it changes."""

    model: Any
    pairs: Ints
    divergences: Floats
    information: float
    start: Start | None = None


class Nearest(NamedTuple):
    """What is known of one pair at given rates."""

    found: list[Found]
    is_in_structure: bool = True
    """If not, they are no cuts, and only a guide to the rates."""
    proved: float = 0.0
    proofs: tuple[LiftProof, ...] = ()
    """Where the problem is convex, these show that the information is at least `proved`."""


class Branch(NamedTuple):
    """Half-spaces that hold one convex part of the structure, and multipliers that suit the first. It may have none."""

    start: Start
    rows: tuple[RowMultipliers, ...] = ()
    half_spaces: tuple[HalfSpace, ...] = ()

    @property
    def multipliers(self) -> Floats:
        return np.append(self.start.multipliers, np.arange(len(self.rows)) == 0)


@dataclass(frozen=True, eq=False)
class Tilted:
    """An MDP, by the multipliers that make it."""

    problem: Identification
    lifted: int
    rates: Floats
    start: Start

    def witness(self, lifted: int) -> Witness:
        problem = self.problem
        table = problem.table
        lifting = Lifting(problem, self.lifted, self.rates)
        laws = lifting.at(self.start.multipliers, self.start.change[None]).responses
        pairs, places, _ = _changes(lifting, laws)
        if not problem.mdp.reward_model.is_joint:
            rows, means = _rows_and_means(lifting, laws)
            is_same = (rows[places] == problem.rows[pairs]).all()
            held: Any = partial(np.take, problem.rows, pairs, 0) if is_same and rows.size > 1e3 else rows[places]
            return Witness(lifted, pairs, held, means[places])
        owners, atoms = np.nonzero(laws.chances[0][places])
        starts = np.searchsorted(owners, np.arange(len(pairs) + 1))
        listed = (pairs[owners], atoms)
        outcomes = Outcomes(starts, table.states[listed], laws.chances[0][places][owners, atoms], table.rewards[listed])
        return Witness.of_outcomes(lifted, pairs, outcomes, problem.mdp.n_states)


class Descents:
    """It remembers where each pair's descents ended, and starts from there at the next rates."""

    def __init__(self, problem: Identification) -> None:
        self.problem = problem
        self.starts: dict[int, list[Start]] = {}
        self.whole_branches = False
        self.proves = problem.is_convex
        """Whether `nearest` also proves a bound."""

    def nearest(self, pair: int, rates: Floats, accuracy: float, budget: Budget) -> Nearest:
        """`rates` is flat over all pairs, and positive."""
        problem = self.problem
        lifting = Lifting(problem, pair, problem.law_rates(rates))
        ends = [descend(lifting, start, rates, accuracy, budget) for start in self.starts_of(pair)]
        found = _distinct([end.found for end in ends if end.found is not None], rates)
        self.starts[pair] = [each.start for each in found if each.start is not None]
        if not self.proves:
            return Nearest(found)
        proof = LiftProof(pair, np.array([ends[0].price]))
        return Nearest(found, proved=ends[0].bound, proofs=(proof,))

    def starts_of(self, pair: int) -> list[Start]:
        problem = self.problem
        at_phi = Start(problem.shares_of(pair), np.zeros(problem.mdp.n_states), 2 / problem.gaps[pair])
        return self.starts.get(pair) or [at_phi]

    def branches(self, pair: int) -> list[Branch]:
        """For a proof that takes the structure's constraints into account; none if it has no such constraints."""
        return []

    def widened(self, pair: int, branch: Branch, start: Start, rates: Floats, budget: Budget) -> Branch:
        """The branch, with one more half-space that suits this start."""
        return branch

    def finds_from(self, pair: int, branch: Branch, start: Start, rates: Floats, most: float, budget: Budget) -> bool:
        """Whether a descent from here ends below the information `most`. If so, `nearest` will go on from there."""
        lifting = Lifting(self.problem, pair, self.problem.law_rates(rates))
        found = descend(lifting, start, rates, 1e-5, budget).found
        if found is None or found.start is None or found.information >= most:
            return False
        self.starts[pair] = [found.start, *self.starts_of(pair)]
        return True

    def why_stalled(self) -> str:
        return "Rounding allows no more; ask for a larger `tol`."


class End(NamedTuple):
    found: Found | None
    price: float
    bound: float
    """L at the last price."""


def descend(lifting: Lifting, start: Start, rates: Floats, accuracy: float, budget: Budget) -> End:
    problem = lifting.problem
    gap = problem.gaps[lifting.pair]
    least_margin = _least_margin(lifting, start)
    margin = gap * min(accuracy, 1e-2) / 20 + 2 * least_margin
    best: tuple[float, Start, Responses] | None = None
    estimate = np.inf
    stride = 1.0
    aim = margin
    misses = 0
    is_settled = False
    for step in range(_MOST_STEPS + 6):
        start, found, is_reached = _priced(lifting, start, aim, margin / 4, budget)
        laws = found.responses
        rows, means = _rows_and_means(lifting, laws)
        if not np.isfinite(means).all():
            break
        budget.spend(100 + 0.02 * rows.size + 3e-5 * problem.mdp.n_states**3 * (not problem.is_convex))
        there = problem.evaluate(lifting.pair, rows[lifting.law_at], means[lifting.law_at])
        information = float(start.multipliers @ laws.lifts[0, lifting.law_at] - laws.surpluses.sum())
        if there.advantage > 2 * there.error + least_margin / 2 and (best is None or information < best[0]):
            best = (information, start, laws)
        misses += not is_reached
        if problem.is_convex or misses > 2:
            break
        if not is_reached:
            start = Start(there.shares, there.change, 2 / gap)
            continue

        # What it would take to pass the target by just the margin.
        previous = estimate
        estimate = information + start.price * (margin - there.advantage)
        is_settled |= abs(estimate - previous) <= accuracy / 10 * information or step >= _MOST_STEPS
        if is_settled and best is not None and best[0] <= estimate * (1 + accuracy / 5):
            break
        if is_settled:
            aim += margin - there.advantage
            continue
        stride = max(stride / 2, 0.1) if estimate > previous else stride
        shares = start.shares + stride * (there.shares - start.shares)
        start = Start(shares, start.change + stride * (there.change - start.change), start.price)

    bound = float(found.values[0])
    if best is None:
        return End(None, start.price, bound)
    _, best_start, laws = best
    pairs, _, divergences = _changes(lifting, laws)
    model = Tilted(problem, lifting.pair, lifting.law_rates, best_start)
    nearest = Found(model, pairs, divergences, float(rates[pairs] @ divergences), best_start)
    return End(nearest if np.isfinite(nearest.information) else None, start.price, bound)


def _least_margin(lifting: Lifting, start: Start) -> float:
    """What rounding can take from an advantage, that of the new means included."""
    problem = lifting.problem
    sizes = problem.errors[lifting.pairs] + FLOAT64 * np.abs(problem.means[lifting.pairs])
    return 8 * float(np.abs(start.shares) @ sizes) + 1e-12 * problem.gaps[lifting.pair]


@np.errstate(all="ignore")
def _priced(
    lifting: Lifting, start: Start, aim: float, tolerance: float, budget: Budget
) -> tuple[Start, Lagrangian, bool]:
    """The price at which the linear advantage is `aim`, and whether there is one."""
    squares = totals_by(lifting.law_at, start.shares) ** 2
    price = start.price
    low = 0.0
    high = np.inf
    for _ in range(80):
        start = start._replace(price=price)
        found = lifting.at(start.multipliers, start.change[None])
        budget.spend(work_of(lifting, 1))
        shortfall = found.slopes[0] @ start.shares + aim
        if abs(shortfall) <= tolerance or high - low <= 4 * FLOAT64 * low:
            return start, found, True
        if shortfall > 0 and found.values[0] + price * aim > _OUT_OF_REACH:
            break
        if shortfall > 0:
            low = price
        else:
            high = price
        price += shortfall / (found.responses.bends[0] @ squares)
        if not max(low, start.price / 8) < price < min(high, 8 * start.price):
            price = min(max((low + high) / 2 if low else 0, start.price / 8), 8 * start.price)
    return start, found, False


def work_of(lifting: Lifting, n_points: int) -> float:
    """That of the Lagrangian at so many points."""
    table = lifting.problem.table
    n_atoms = min(table.chances.shape[1], lifting.problem.mdp.kernel.nnz / len(table.means))
    return 40 + n_points * len(lifting.laws) * (0.1 + 0.03 * n_atoms + 0.005 * table.chances.shape[1])


def _rows_and_means(lifting: Lifting, laws: Responses) -> tuple[Floats, Floats]:
    problem = lifting.problem
    table = problem.table
    own = lifting.laws
    rows = problem.rows[own]
    if not table.chances.size:
        return rows, laws.means
    if not problem.mdp.reward_model.is_joint:
        return np.where(table.is_free[own], laws.chances[0], rows), laws.means
    moved = laws.chances[0] - table.chances[own]
    np.add.at(rows, (np.arange(len(own))[:, None], table.states[own]), moved)
    return rows, laws.means + (moved * (table.rewards[own] - laws.means[:, None])).sum(axis=1)


def _changes(lifting: Lifting, laws: Responses) -> tuple[Ints, Ints, Floats]:
    """The pairs that change, the place of each one's law, and its KL."""
    problem = lifting.problem
    table = problem.table
    model = problem.mdp.reward_model
    old = table.chances[lifting.laws]
    moved = np.nonzero(old != laws.chances[0])
    divergences = totals_by(moved[0], kl_terms(old[moved], laws.chances[0][moved]), len(old))
    if not model.is_joint:
        divergences = divergences + model.divergence(table.means[lifting.laws], laws.means)
    changed = np.flatnonzero(divergences)
    if problem.classes is None:
        return lifting.laws[changed], changed, divergences[changed]
    pairs = np.flatnonzero(np.isin(problem.law_of, lifting.laws[changed]))
    places = np.searchsorted(lifting.laws, problem.law_of[pairs])
    return pairs, places, divergences[places]


def _distinct(found: list[Found], rates: Floats) -> list[Found]:
    """The nearest few that differ in where they spend their information."""
    if len(found) < 2:
        return found
    kept: list[Found] = []
    spent: list[Floats] = []
    for each in sorted(found, key=lambda each: each.information):
        own = rates * totals_by(each.pairs, each.divergences, len(rates))
        is_near = not kept or each.information <= _WORTH_KEEPING * kept[0].information
        if is_near and all(np.abs(own - other).sum() > 0.05 * each.information for other in spent):
            kept.append(each)
            spent.append(own)
    return kept[:_MOST_STARTS]
