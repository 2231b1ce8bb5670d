"""A tree of boxes over the flows of confusing policies. Its leaves, with a point each, prove an upper bound.

Scale a policy's flow so that its greatest group mass is 1. There is one root box for each group that can have it.
A box is split at one group's mass, or by whether the policy plays one column.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.budget import Budget
from del_opt.constants.engine.branch_and_bound import Node, Tree
from del_opt.constants.proofs.forms import BoxEntry, BoxTree, ChoiceSplit, MassSplit, NoGain
from del_opt.constants.separators.travel.boxes import Box, Obstacle, Task, obstacle, raise_bound
from del_opt.constants.separators.travel.one_potential import gainless_potential
from del_opt.formulations.groups import Groups
from del_opt.formulations.network import Network

_FIRST_BLUR = 0.02  # of the level
_AT_THE_CEILING = 1e4  # a t that only a lift near its ceiling, or a near-tie, calls for
_NEGLIGIBLE = 1e-8  # of an information


@dataclass(eq=False, slots=True)
class FlowBox:
    root: int
    """The group whose mass is 1."""
    limits: Box
    point: Floats
    blur: float = _FIRST_BLUR
    obstacle: Obstacle | None = None
    """What stood in the way when the bound last fell short."""
    gainless: NoGain | None = None

    def bound(self, task: Task, finest: float) -> tuple[float, int]:
        """The bound, raised towards the task's level, and how many evaluations that took."""
        if self.gainless is not None:
            return np.inf, 0
        self.point = self.point.copy()  # A proof may hold the old one.
        blur = min(_FIRST_BLUR, 4 * self.blur) * task.level
        bound, blur, evaluations = raise_bound(task, self.limits, self.point, blur, finest * task.level)
        self.blur = blur / task.level
        if bound < task.level:
            self.obstacle = obstacle(task, self.limits, self.point)
        return bound, evaluations


class FlowTree(Tree[FlowBox]):
    def __init__(self, network: Network, groups: Groups, point: Floats, budget: Budget) -> None:
        everything = np.ones(len(groups.of_column), dtype=bool)
        ones = np.ones(groups.size)
        super().__init__(
            FlowBox(root, Box(low, ones, everything), point) for root, low in enumerate(np.eye(groups.size))
        )
        self.network = network
        self.budget = budget
        self.groups = groups
        self._gainless: dict[tuple[int, bytes], Floats | None] = {}
        """By root and allowed columns. Leaves that differ only in their masses share the answer."""

    def split(self, leaf: Node[FlowBox]) -> list[FlowBox]:
        """Split a leaf where its obstacle owes the most to the box's width. It gives no parts if that is nowhere."""
        box = leaf.box
        split = leaf.split = self._best_split(box)
        if split is None:
            self._try_gainless(leaf)
            return []
        low, high, allowed = box.limits
        if isinstance(split, MassSplit):
            is_group = np.arange(len(low)) == split.group
            below = Box(low, np.where(is_group, split.mass, high), allowed)
            parts = [below, Box(np.where(is_group, split.mass, low), high, allowed)]
        else:
            column = np.searchsorted(self.groups.pairs, split.pair)
            is_column = np.arange(len(allowed)) == column
            elsewhere = self.groups.of_column != self.groups.of_column[column]
            parts = [Box(low, high, allowed & (is_column | elsewhere)), Box(low, high, allowed & ~is_column)]
        box.obstacle = None
        return [FlowBox(box.root, limits, box.point, box.blur) for limits in parts]

    def _best_split(self, box: FlowBox) -> MassSplit | ChoiceSplit | None:
        assert box.obstacle is not None
        found = box.obstacle
        of_column = self.groups.of_column
        low, high, _ = box.limits
        by_mass = np.bincount(of_column, found.by_mass) * (high - low > 1e-9 * high)
        by_choice = np.bincount(of_column, found.by_choice) * self.groups.is_node
        if not max(by_mass.max(), by_choice.max()) > _NEGLIGIBLE:
            return self._isolating_split(box)
        if by_choice.max() > by_mass.max():
            column = np.where(of_column == by_choice.argmax(), found.masses, -1).argmax()
            return ChoiceSplit(int(self.groups.pairs[column]))

        group = int(by_mass.argmax())
        mass = found.masses[of_column == group].sum()
        width = high[group] - low[group]
        return MassSplit(group, float(np.clip(mass, low[group] + 0.15 * width, high[group] - 0.15 * width)))

    def _isolating_split(self, box: FlowBox) -> ChoiceSplit | None:
        """An obstacle at its ceiling may only tie with g. To show that, its policy needs a leaf to itself."""
        assert box.obstacle is not None
        if box.point[-1] <= _AT_THE_CEILING:
            return None
        of_column = self.groups.of_column
        has_rivals = (np.bincount(of_column, box.limits.allowed) > 1) & self.groups.is_node
        masses = box.obstacle.masses * has_rivals[of_column]
        return ChoiceSplit(int(self.groups.pairs[masses.argmax()])) if masses.max() > 1e-6 else None

    def _try_gainless(self, leaf: Node[FlowBox]) -> None:
        box = leaf.box
        if box.point[-1] <= _AT_THE_CEILING:
            return
        key = (box.root, box.limits.allowed.tobytes())
        if key not in self._gainless:
            among = self.groups.in_reach(self.network, box.root, box.limits.allowed)
            self._gainless[key] = gainless_potential(self.network, among, self.budget)
        potential = self._gainless[key]
        if potential is not None:
            box.gainless = NoGain(potential)
            leaf.bound = np.inf

    def snapshot(self) -> dict[Node[FlowBox], Floats]:
        return {leaf: leaf.box.point for leaf in self.leaves}

    def proof(self, snapshot: dict[Node[FlowBox], Floats], factor: float, unit: float) -> BoxTree:
        """The tree as it stood, for rates that are `factor` times those that its points were found for."""

        def entries() -> Iterator[BoxEntry]:
            for node in self.preorder(is_leaf=snapshot):
                if node.box.gainless is not None:
                    yield node.box.gainless
                elif node in snapshot:
                    point = snapshot[node] * factor
                    point[-1] /= unit
                    yield point
                else:
                    yield node.split

        return BoxTree(tuple(entries()))
