"""The protocol that every structure follows, and the intersection of structures."""

from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Floats, Ints
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError, MethodError, StructureError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.structures.cvxpy_view import cvxpy_rows
from del_opt.structures.membership import coordinate_units, membership_tol, reward_units
from del_opt.structures.region import LazyConstraints, Region, coordinates

METHODS = ("exact", "envelope", "pinsker")


class Freedom(NamedTuple):
    """What an alternative MDP may change."""

    rewards: bool = True
    transitions: bool = True
    support: bool = True

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        """How far ψ has changed what it may not."""
        found = [0.0]
        if not self.rewards:
            found.append((np.abs(means - mdp.rewards.ravel()) / reward_units(mdp, means)).max())
        if not self.transitions:
            found.append(np.abs(rows - mdp.dense_kernel()).max())
        if not self.support:
            found.append(rows[mdp.dense_kernel() == 0].max(initial=0))
        return float(max(found))


class Distances(NamedTuple):
    """ℓ_r and ℓ_p as (S*A, S*A): how far apart the rewards and rows of two pairs can be within Φ."""

    rewards: Floats
    transitions: Floats


class Structure:
    """A set Φ of MDPs. Combine structures with `&`.

    A new convex structure overrides `region` or `cvxpy_constraints`, and every other hook's default is right for
    it. In a subclass of one of our structures, they add to what it inherits.
    Hooks get an alternative ψ as dense `rows` (S*A, S) and `means` (S*A,), and φ as `mdp`.
    """

    methods: tuple[str, ...] = ("exact",)
    freedom = Freedom()
    splits = False
    """Whether `freedom` and `classes` say all, so that K has a closed form."""
    couples_states = True
    takes_joint_rewards = False

    @property
    def name(self) -> str:
        return type(self).__name__

    def region(self, mdp: MDP) -> Region:
        """The constraints beyond `freedom` that always hold."""
        return Region.everything(mdp)

    def lazy_constraints(self, mdp: MDP) -> list[LazyConstraints]:
        return []

    def branches(self, mdp: MDP, pair: int, coupled: bool) -> list[Region]:
        """The convex parts of a union that matter for lifting `pair`.

        Unless `coupled`, nothing else in Φ ties one state to another.
        """
        return [Region.everything(mdp)]

    def members(self, mdp: MDP) -> list[MDP] | None:
        """All of Φ, if it is finite."""
        return None

    def classes(self, n_states: int, n_actions: int) -> Ints | None:
        """A number for each pair; pairs with the same number have the same law."""
        return None

    def distances(self, n_states: int, n_actions: int) -> Distances | None:
        return None

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        """How far ψ is outside Φ, in probability or in rewards over `mdp.reward_scale`."""
        return self.region(mdp).violation(coordinates(rows, means), coordinate_units(mdp, means))

    def check(self, mdp: MDP) -> None:
        """Raise `StructureError` unless φ is in Φ."""
        excess = self.violation(mdp, mdp.dense_kernel(), mdp.rewards.ravel())
        if excess > membership_tol(mdp):
            raise StructureError(f"the MDP is not in {self.name}: it breaks a constraint by {excess:.3g}")

    def cvxpy_constraints(self, mdp: MDP, rows: Any, means: Any) -> list[Any]:
        """`region` and the lazy constraints on CVXPY variables."""
        lazy = [family.region(np.arange(family.count)) for family in self.lazy_constraints(mdp)]
        return cvxpy_rows(Region.intersection([self.region(mdp), *lazy]), rows, means)

    def __and__(self, other: "Structure") -> "Structure":
        return Intersection((self, other)) if isinstance(other, Structure) else NotImplemented

    def __repr__(self) -> str:
        return f"<{self.name}>"


def members_within(structure: Structure, mdp: MDP, listed: list[MDP] | None) -> list[MDP] | None:
    """Those of a finite list that meet all of the structure's constraints."""
    if listed is None:
        return None
    tol = membership_tol(mdp)
    return [one for one in listed if structure.violation(mdp, one.dense_kernel(), one.rewards.ravel()) <= tol]


def require_applies(structure: Structure, method: str, reward_model: RewardModel | None) -> None:
    """Refuse a structure, method and reward model that do not go together."""
    if not isinstance(structure, Structure):
        raise InputError(f"expected a structure such as Unstructured() or Lipschitz(...), not {structure!r}")
    if method not in structure.methods:
        raise MethodError(
            f"the method {method!r} does not apply to {structure.name}; use {' or '.join(map(repr, structure.methods))}"
        )
    if reward_model is not None and reward_model.is_joint and not structure.takes_joint_rewards:
        low = reward_model.low
        high = reward_model.high
        raise MethodError(
            f"{structure.name} cannot take joint rewards. To ask about Bernoulli rewards with the same means, "
            f"which is a different question, use mdp.replace(reward_model=Bernoulli({low:g}, {high:g})), "
            f"or --rewards bernoulli:{low:g},{high:g} on the command line."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Intersection(Structure):
    """All of several structures at once; `a & b` makes one."""

    parts: tuple[Structure, ...]

    def __post_init__(self) -> None:
        if not self.parts or not all(isinstance(part, Structure) for part in self.parts):
            raise InputError("an intersection needs one or more structures")
        parts = tuple(one for part in self.parts for one in (part.parts if isinstance(part, Intersection) else [part]))
        self.__dict__.update(
            parts=parts,
            methods=tuple(method for method in METHODS if all(method in part.methods for part in parts)),
            freedom=Freedom(*map(all, zip(*(part.freedom for part in parts), strict=True))),
            splits=all(part.splits for part in parts),
            couples_states=any(part.couples_states for part in parts),
            takes_joint_rewards=all(part.takes_joint_rewards for part in parts),
        )

    @property
    def name(self) -> str:
        return " & ".join(part.name for part in self.parts)

    def region(self, mdp: MDP) -> Region:
        return Region.intersection([part.region(mdp) for part in self.parts])

    def lazy_constraints(self, mdp: MDP) -> list[LazyConstraints]:
        return [family for part in self.parts for family in part.lazy_constraints(mdp)]

    def branches(self, mdp: MDP, pair: int, coupled: bool) -> list[Region]:
        choices = [part.branches(mdp, pair, coupled) for part in self.parts]
        require_within("union_parts", prod(map(len, choices)))
        return [Region.intersection(chosen) for chosen in product(*choices)]

    def members(self, mdp: MDP) -> list[MDP] | None:
        listed = next((found for part in self.parts if (found := part.members(mdp)) is not None), None)
        return members_within(self, mdp, listed)

    def classes(self, n_states: int, n_actions: int) -> Ints | None:
        found = [labels for part in self.parts if (labels := part.classes(n_states, n_actions)) is not None]
        return reduce(_merge_classes, found) if found else None

    def distances(self, n_states: int, n_actions: int) -> Distances | None:
        found = [limits for part in self.parts if (limits := part.distances(n_states, n_actions)) is not None]
        return Distances(*(reduce(np.minimum, each) for each in zip(*found, strict=True))) if found else None

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return max(part.violation(mdp, rows, means) for part in self.parts)

    def check(self, mdp: MDP) -> None:
        for part in self.parts:
            part.check(mdp)

    def cvxpy_constraints(self, mdp: MDP, rows: Any, means: Any) -> list[Any]:
        return [one for part in self.parts for one in part.cvxpy_constraints(mdp, rows, means)]


def _merge_classes(first: Ints, second: Ints) -> Ints:
    count = len(first)
    links = sparse.csr_array((np.ones(count), (first, count + second)), shape=(2 * count, 2 * count))
    return csgraph.connected_components(links, directed=False)[1][first]
