"""The tree search that proves given rates informative: split the confusing MDPs into boxes until each is bounded."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import Any, Generic, TypeVar

from del_opt._support.budget import Budget

Box = TypeVar("Box")


@dataclass(eq=False, slots=True)
class Node(Generic[Box]):
    box: Box
    bound: float = -inf
    """At most the information that the rates give against any confusing MDP in the box."""
    split: Any = None
    """How the box was split, in the terms of its proof."""
    children: list["Node[Box]"] = field(default_factory=list)


class Tree(Generic[Box]):
    """Boxes that cover every confusing MDP. It can be kept, and searched again for other rates."""

    def __init__(self, boxes: Iterable[Box]) -> None:
        self.roots = [Node(box) for box in boxes]
        self.leaves = dict.fromkeys(self.roots)
        """As an ordered set."""

    @property
    def bound(self) -> float:
        return min((leaf.bound for leaf in self.leaves), default=inf)

    def preorder(self, is_leaf: Any = ()) -> Iterator[Node[Box]]:
        """Each node before its children. Those of the nodes in `is_leaf` are left out."""
        waiting = self.roots[::-1]
        while waiting:
            node = waiting.pop()
            yield node
            if node not in is_leaf:
                waiting += node.children[::-1]


class Branching(ABC, Generic[Box]):
    """A bound, and a way to split."""

    level: float
    """The information that is to be proved. It may fall during the search."""
    has_failed: bool = False
    """Whether it has found that no tree can prove the level."""
    at_once: int = 1
    """How many leaves are split before their parts are bounded."""

    @abstractmethod
    def bound(self, box: Box) -> float: ...

    def prepare(self, boxes: list[Box]) -> None:
        """These are about to be bounded, which may be quicker to do together."""

    @abstractmethod
    def branch(self, leaf: Node[Box]) -> list[Box]:
        """The parts of a leaf that falls short, with its `split` set. With none to give, it may raise the bound."""


def branch_and_bound(
    tree: Tree[Box], branching: Branching[Box], budget: Budget, most_splits: float = inf
) -> list[Node]:
    """Split the worst leaf first, and of equal ones the newest. It returns the leaves that fall short, in that order.

    Whenever it stops, `tree.bound` is proved.
    """
    short: list[tuple[float, int, Node[Box]]] = []
    stuck = []
    age = count(0, -1)

    def bound(leaves: list[Node[Box]]) -> None:
        branching.prepare([leaf.box for leaf in leaves])
        for leaf in leaves:
            leaf.bound = -inf if branching.has_failed else branching.bound(leaf.box)
        for leaf in reversed(leaves):
            if leaf.bound < branching.level:
                heapq.heappush(short, (leaf.bound, next(age), leaf))

    for leaf in tree.leaves:
        leaf.bound = -inf
    for leaf in tree.leaves:
        if budget.is_spent:
            return []
        bound([leaf])
    splits = 0
    while splits < most_splits and not (budget.is_spent or branching.has_failed):
        worst: list[Node[Box]] = []
        while short and short[0][0] < branching.level and len(worst) < branching.at_once:
            worst.append(heapq.heappop(short)[2])
        if not worst:
            break
        splits += len(worst)
        for leaf in worst:
            leaf.children = [Node(box) for box in branching.branch(leaf)]
            if leaf.children:
                del tree.leaves[leaf]
                tree.leaves.update(dict.fromkeys(leaf.children))
            elif leaf.bound < branching.level:
                stuck.append(leaf)
        bound([child for leaf in worst for child in leaf.children])
    return [*stuck, *(leaf for _, _, leaf in sorted(short))]
