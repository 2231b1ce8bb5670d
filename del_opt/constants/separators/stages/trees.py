"""Branching on how an information below 1 is shared among the laws, until no exit pair can gain."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.budget import Budget
from del_opt._support.compiled import compiled, inner
from del_opt._support.cutoff import check_time
from del_opt.constants.engine.branch_and_bound import Branching, Node, Tree, branch_and_bound
from del_opt.constants.proofs.forms import ShareTree, ShareTrees
from del_opt.formulations.stages import (
    LEAST_PART,
    LEAST_SHARE,
    MOST_PART,
    MOST_SHARE,
    LawRates,
    OptimisticValues,
    Setting,
    Stages,
    halve,
    optimistic_values,
)

_DEEPEST = 400
_WORK_AT_A_TIME = 5e4


class Lead(NamedTuple):
    """An exit pair that may gain, with the upper estimates that say so."""

    exit_pair: int
    optimistic: OptimisticValues
    masses: Floats
    """About how often each column is visited on the way from the exit pair."""


class Trees:
    def __init__(self, stages: Stages, budget: Budget) -> None:
        self.stages = stages
        self.budget = budget
        self._hardest = -1

    def work_of_pass(self, order: Ints) -> float:
        return 2 + 0.8 * len(order) + 0.02 * len(self.stages.columns.pairs)

    def ranked_exit_pairs(self, rates: LawRates, box: Floats) -> tuple[Ints, OptimisticValues]:
        """The exit pairs by how much of their gaps they may gain in the box, the most first."""
        stages = self.stages
        exit_pairs = stages.exit_pairs
        order = stages.order_for(exit_pairs)
        self.budget.spend(100 + self.work_of_pass(order))
        check_time(needed=1e-6 * self.work_of_pass(order))
        optimistic = optimistic_values(stages.setting, rates, box, order)
        return exit_pairs[
            np.argsort(-optimistic.excesses[exit_pairs] / stages.network.gaps[exit_pairs], kind="stable")
        ], optimistic

    def open_exit_pairs(self, rates: LawRates) -> Ints:
        """Those that may gain if every law has a share of 1."""
        exit_pairs, optimistic = self.ranked_exit_pairs(rates, self.stages.whole_box())
        return exit_pairs[optimistic.excesses[exit_pairs] > 0]

    def feasible_multiple(self, flow: Floats) -> Floats | None:
        """About the least multiple of a positive flow that needs no tree; None if there is none."""

        def is_feasible(scale: float) -> bool:
            return not len(self.open_exit_pairs(self.stages.law_rates(scale * flow)))

        low = high = 1.0
        stride = 2.0
        while is_feasible(low) and low > 1e-100:
            high = low
            low /= stride
            stride *= 2
        while not is_feasible(high):
            if high > 1e100:
                return None
            low = high
            high *= stride
            stride *= 2
        while high > low * 1.01 and not self.budget.is_spent:
            middle = np.sqrt(low * high)
            if is_feasible(middle):
                high = middle
            else:
                low = middle
        return high * flow

    def lead(self, exit_pair: int, optimistic: OptimisticValues) -> Lead:
        return Lead(exit_pair, optimistic, _masses(self.stages.setting, optimistic, self.stages.order_for([exit_pair])))

    def prove(self, rates: LawRates, fineness: float) -> ShareTrees | Lead | None:
        """None if the budget runs out, and a lead from any box that splits could change by only `fineness`."""
        trees = []
        for exit_pair in sorted(self.open_exit_pairs(rates).tolist(), key=lambda exit_pair: exit_pair != self._hardest):
            found = self._tree(exit_pair, rates, fineness)
            if not isinstance(found, ShareTree):
                self._hardest = exit_pair
                return found
            trees.append(found)
        return ShareTrees(tuple(trees))

    def _tree(self, exit_pair: int, rates: LawRates, fineness: float) -> ShareTree | Lead | None:
        stages = self.stages
        shares = _ShareBoxes(self, exit_pair, rates, fineness)
        tree = Tree([stages.whole_box()])
        branch_and_bound(tree, shares, self.budget)
        if shares.unsplit is not None:
            return self.lead(exit_pair, optimistic_values(stages.setting, rates, shares.unsplit, shares.order))
        if tree.bound < shares.level:
            return None
        laws, lines, values = np.concatenate([node.split for node in tree.preorder()]).T
        pairs = np.where(laws < 0, -1, stages.first_pairs[laws.astype(int)])
        return ShareTree(int(stages.columns.pairs[exit_pair]), pairs, lines == LEAST_PART, values)


class _ShareBoxes(Branching[Floats]):
    """A box takes microseconds, so one branching makes many splits in compiled code, and returns the open boxes."""

    level = 1.0

    def __init__(self, trees: Trees, exit_pair: int, rates: LawRates, fineness: float) -> None:
        self.stages = trees.stages
        self.budget = trees.budget
        self.rates = rates
        self.fineness = fineness
        self.order = self.stages.order_for([exit_pair])
        self.unsplit: Floats | None = None
        """A box in which the exit pair may gain, and that is not worth splitting."""
        self._work = trees.work_of_pass(self.order)
        self._stack = np.empty((_DEEPEST, 4, self.stages.n_laws))
        self._entries = np.zeros((1 + int(_WORK_AT_A_TIME / self._work), 3))

    def bound(self, box: Floats) -> float:
        return 0.0

    def branch(self, leaf: Node[Floats]) -> list[Floats]:
        stack = self._stack
        stack[0] = leaf.box
        place, count = _grow(self.stages.setting, self.rates, self.order, stack, self.fineness, self._entries)
        self.budget.spend(100 + count * self._work)
        leaf.split = self._entries[:count].copy()
        if place < 0:
            leaf.bound = self.level
        elif count < len(self._entries):
            self.has_failed = True
            self.unsplit = stack[place]
            return []
        return list(stack[: place + 1][::-1].copy())


@compiled(error_model="numpy")
def _grow(
    setting: Setting, rates: LawRates, order: Ints, boxes: Floats, fineness: float, entries: Floats
) -> tuple[int, int]:
    """Depth first, until the boxes or the entries run out, or a box is not worth splitting."""
    place = 0
    for count in range(len(entries)):
        if place < 0:
            return place, count
        optimistic = optimistic_values(setting, rates, boxes[place], order)
        if optimistic.excesses[order[-1]] <= 0:
            entries[count, 0] = -1
            entries[count, 1] = entries[count, 2] = 0
            place -= 1
            continue
        law, line, value = _best_split(setting, optimistic, order, boxes[place], fineness)
        if law < 0 or place + 1 == len(boxes):
            return place, count
        entries[count, 0] = law
        entries[count, 1] = line
        entries[count, 2] = value
        halve(boxes, place, law, line, value)
        place += 1
    return place, len(entries)


@inner(allocates=True)
def _best_split(
    setting: Setting, optimistic: OptimisticValues, order: Ints, box: Floats, fineness: float
) -> tuple[int, int, float]:
    """The law, or −1, the line and the value. It takes a lift to grow as the root of its information."""
    n_laws = box.shape[1]
    masses = _masses(setting, optimistic, order)
    gains = np.zeros(n_laws)
    of_rewards = np.zeros(n_laws)
    of_rows = np.zeros(n_laws)
    for at in order:
        law = setting.columns.laws[at]
        gain = masses[at] * optimistic.lifts[at]
        gains[law] += gain
        of_rewards[law] += gain * np.sqrt(optimistic.parts[at])
        of_rows[law] += gain * np.sqrt(1 - optimistic.parts[at])

    best = (-1, 0, 0.0)
    most_saved = 0.0
    total = 0.0
    lost_to_parts = 0.0
    shares = 0.0
    for law in range(n_laws):
        low = box[LEAST_SHARE, law]
        high = box[MOST_SHARE, law]
        shares += high if gains[law] > 0 else low
        if not gains[law] > 0:
            continue
        total += gains[law]
        saved = gains[law] * (1 - np.sqrt(low / high))
        middle = ((np.sqrt(low) + np.sqrt(high)) / 2) ** 2
        if saved > most_saved and low < middle < high:
            most_saved = saved
            best = (law, LEAST_SHARE, middle)

        # What its columns would lose if they had to agree on the reward's part.
        agreed = np.sqrt(of_rewards[law] ** 2 + of_rows[law] ** 2)
        lost_to_parts += gains[law] - agreed
        width = box[MOST_PART, law] - box[LEAST_PART, law]
        part = (of_rewards[law] / agreed) ** 2
        part = min(max(part, box[LEAST_PART, law] + width / 8), box[MOST_PART, law] - width / 8)
        if 2 * (gains[law] - agreed) > most_saved and width > 1e-9:
            most_saved = 2 * (gains[law] - agreed)
            best = (law, LEAST_PART, part)
    if shares <= 1 + fineness and lost_to_parts <= fineness * total / 4:
        return -1, 0, 0.0
    return best


@compiled(error_model="numpy")
def _masses(setting: Setting, optimistic: OptimisticValues, order: Ints) -> Floats:
    laws, _, columns, _ = setting
    masses = np.zeros(len(columns.pairs))
    masses[order[-1]] = 1
    for at in order[::-1]:
        if masses[at] == 0:
            continue
        stray = 0.0 if laws.keeps_support else optimistic.strays[at]
        if stray > 0 and optimistic.choices[optimistic.best_states[at]] >= 0:
            masses[optimistic.choices[optimistic.best_states[at]]] += masses[at] * stray
        pair = columns.pairs[at]
        for entry in range(laws.indptr[pair], laws.indptr[pair + 1]):
            choice = optimistic.choices[laws.next_states[entry]]
            if choice >= 0:
                masses[choice] += masses[at] * max(1 - stray, 1e-3) * laws.probabilities[entry]
    return masses
