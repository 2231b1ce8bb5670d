"""The protocol that every structure follows, and the intersection of structures."""

from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.cutoff import Repeats
from del_opt._support.extensible import Extensible
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError, MethodError, StructureError
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.structures.cvxpy_view import cvxpy_rows
from del_opt.structures.membership import coordinate_units, dense_laws, membership_tol, reward_units
from del_opt.structures.region import LazyConstraints, Region, coordinates
from del_opt.structures.scope import Scope

METHODS = ("exact", "envelope", "pinsker")
ALL_METHODS = (*METHODS, "partial")  # The last is a part of "exact", and applies wherever that does.
BRACKETING_METHODS = ("exact", "partial")  # These search for confusing MDPs, and so prove a lower bound.


class Freedom(NamedTuple):
    """What an alternative MDP may change."""

    rewards: bool = True
    transitions: bool = True
    support: bool = True

    @property
    def keeps_support(self) -> bool:
        return not (self.transitions and self.support)

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        """How far ψ has changed what it may not."""
        changes = [0.0]
        if not self.rewards:
            of_rewards = np.abs(means - mdp.rewards.ravel()) / reward_units(mdp, means)
            changes.append(of_rewards.max())
        if not self.transitions:
            changes.append(np.abs(rows - mdp.dense_kernel()).max())
        if not self.support:
            off_support = rows[mdp.dense_kernel() == 0]
            changes.append(off_support.max(initial=0))
        return float(max(changes))


class Distances(NamedTuple):
    """ℓ_r and ℓ_p as (S*A, S*A): how far apart the rewards and rows of two pairs can be within Φ."""

    rewards: Floats
    transitions: Floats


class Structure(Extensible, built_in=True):
    """A set Φ of MDPs. Combine structures with `&`.

    A new convex structure overrides `region` or `cvxpy_constraints`, and every other hook's default is right for
    it. In a subclass of one of our structures, they add to what it inherits.
    Hooks get the true MDP φ as `mdp`, and an alternative ψ as dense `rows` (S*A, S) and `means` (S*A,).
    The pair (x, a) has the number x*A + a.

    Attributes:
        name: what tables and messages call the structure.
        methods: those of "exact", "envelope" and "pinsker" that apply. The last two see Φ only through
            `freedom`, `scope`, `classes` and `distances`.
        freedom: whether ψ may differ from φ in its `rewards`, its `transitions` and their `support`.
        splits: whether `freedom`, `scope` and `classes` say all, so that K has a closed form.
        couples_states: whether a constraint may link the pairs of different states. True is always safe.
        takes_joint_rewards: whether Φ has a meaning for an MDP with `Joint` rewards.
    """

    methods: tuple[str, ...] = ("exact",)
    freedom = Freedom()
    splits = False
    couples_states = True
    takes_joint_rewards = False
    _takes_any_scope = False
    """Whether the closed form and the membership test hold for whatever `scope` a subclass returns."""

    @property
    def name(self) -> str:
        """What tables and messages call the structure; by default, the name of its class."""
        return type(self).__name__

    def scope(self, n_states: int, n_actions: int) -> Scope | None:
        """Return which entries of each pair's law ψ may change, as a `Scope`, or None if `freedom` says that."""
        return None

    def region(self, mdp: MDP) -> Region:
        """Return the convex constraints that every ψ in Φ meets, beyond `freedom` and `scope`; by default, none.

        They are on the vector (P.ravel(), R), and `Region.linear` makes linear ones. That rows are laws and
        rewards are in range goes without saying.
        """
        return Region.everything(mdp)

    def lazy_constraints(self, mdp: MDP) -> list[LazyConstraints]:
        """Return families of constraints that are too many for `region`; by default, an empty list.

        A solver adds only the members that it needs. Each family has a `count` of members, a method
        `wanted(rows, means, active)` that returns the numbers of inactive members worth adding at ψ (some, if ψ
        breaks any), and a method `region(members)` that returns those members as a `Region`.
        """
        return []

    def branches(self, mdp: MDP, pair: int, coupled: bool) -> list[Region]:
        """Return the convex parts of a union that matter for lifting `pair`, each as a `Region`.

        Φ is the union of the parts, within `region`. The default is one part with no constraint. Unless `coupled`,
        nothing else in Φ ties one state to another, so the parts need only constrain the state of `pair`.
        A union also overrides `violation`, whose default does not look at the parts.
        """
        return [Region.everything(mdp)]

    def members(self, mdp: MDP) -> list[MDP] | None:
        """Return all of Φ as a list of MDPs with the states and actions of φ, or None if Φ is not finite."""
        return None

    def classes(self, n_states: int, n_actions: int) -> Ints | None:
        """Return an integer in [0, S*A) for each pair, as (S*A,), or None if no pairs are tied.

        Pairs with the same integer have the same law in every ψ in Φ.
        """
        return None

    def distances(self, n_states: int, n_actions: int) -> Distances | None:
        """Return bounds (ℓ_r, ℓ_p) on how much two pairs differ, as `Distances`, or None if there are none.

        Both are (S*A, S*A). Every ψ in Φ must have |r(i) − r(j)| ≤ ℓ_r(i, j), with bounded rewards rescaled to
        [0, 1], and ‖p(·|i) − p(·|j)‖₁ ≤ ℓ_p(i, j). The methods "envelope" and "pinsker" build their rows on them.
        """
        return None

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        """Return how far ψ is outside Φ, in probability or in rewards over `mdp.reward_scale`.

        It is 0, up to rounding, for a member. The default measures against `region` and `scope`.
        """
        of_region = self.region(mdp).violation(coordinates(rows, means), coordinate_units(mdp, means))
        return max(of_region, scope_violation(self, mdp, rows, means))

    def check(self, mdp: MDP) -> None:
        """Return None if φ is in Φ, and otherwise raise `StructureError`.

        The default asks `violation`. Override it to name the pairs at fault.
        """
        excess = self.violation(mdp, *dense_laws(mdp))
        if excess > membership_tol(mdp):
            raise StructureError(f"the MDP is not in {self.name}: it breaks a constraint by {excess:.3g}")

    def cvxpy_constraints(self, mdp: MDP, rows: Any, means: Any) -> list[Any]:
        """Return a list of convex CVXPY constraints on the variables `rows`, (S*A, S), and `means`, (S*A,).

        The default writes out `region` and all the lazy constraints.
        """
        lazy = lazy_regions(self, mdp)
        return cvxpy_rows(Region.intersection([self.region(mdp), *lazy]), rows, means)

    def forbidden_moves(self, mdp: MDP) -> Bools:
        """Return, for each entry of `mdp.kernel`, whether Φ is stated to have no such move; by default, False."""
        return np.zeros(mdp.kernel.nnz, dtype=bool)

    def as_parts(self) -> tuple["Structure", ...]:
        """Return the structures that were joined by `&`, or this one alone."""
        return (self,)

    def _contains(self, other: "Structure", mdp: MDP) -> bool:
        """Whether every MDP of `other` surely lies in Φ. It is asked only if both are built in, and no intersection."""
        return False

    def __and__(self, other: "Structure") -> "Structure":
        return Intersection((self, other)) if isinstance(other, Structure) else NotImplemented

    def __repr__(self) -> str:
        return f"<{self.name}>"


def scope_of(structure: Structure, available: Bools) -> Scope | None:
    """The structure's scope as solvers must see it, given the available pairs as (S, A).

    It is tidy, and what is known at one pair is known at all that are tied to it.
    """
    scope = _tidy_scope(structure, *available.shape)
    classes = None if scope is None else structure.classes(*available.shape)
    if scope is None or classes is None:
        return scope
    return scope.shared_within(classes, available.ravel())


def scope_violation(structure: Structure, mdp: MDP, rows: Floats, means: Floats) -> float:
    """How far ψ has changed what the structure's scope holds still."""
    scope = _tidy_scope(structure, mdp.n_states, mdp.n_actions)
    return 0.0 if scope is None else scope.violation(mdp, rows, means)


def _tidy_scope(structure: Structure, n_states: int, n_actions: int) -> Scope | None:
    scope = structure.scope(n_states, n_actions)
    return None if scope is None else scope.tidied(n_states, n_actions)


def lazy_regions(structure: Structure, mdp: MDP) -> list[Region]:
    """Each of the structure's lazy families, with all its members."""
    return [family.region(np.arange(family.count)) for family in structure.lazy_constraints(mdp)]


def members_within(structure: Structure, mdp: MDP, listed: list[MDP] | None) -> list[MDP] | None:
    """Those of a finite list that meet all of the structure's constraints."""
    if listed is None:
        return None
    tol = membership_tol(mdp)
    within = []
    repeats = Repeats()
    for member in listed:
        with repeats.step():
            if structure.violation(mdp, *dense_laws(member)) <= tol:
                within.append(member)
    return within


def require_applies(structure: Structure, method: str, reward_model: RewardModel | None) -> None:
    """Refuse a structure, method and reward model that do not go together."""
    if not isinstance(structure, Structure):
        raise InputError(f"expected a structure such as Unstructured() or Lipschitz(...), not {structure!r}")
    if method.replace("partial", "exact") not in structure.methods:
        applicable = " or ".join(map(repr, structure.methods))
        raise MethodError(f"the method {method!r} does not apply to {structure.name}; use {applicable}")
    if reward_model is not None and reward_model.is_joint and not structure.takes_joint_rewards:
        low = reward_model.low
        high = reward_model.high
        raise MethodError(
            f"{structure.name} cannot take joint rewards. To ask about Bernoulli rewards with the same means, "
            f"which is a different question, use mdp.replace(reward_model=Bernoulli({low:g}, {high:g})), "
            f"or --rewards bernoulli:{low:g},{high:g} on the command line."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Intersection(Structure, built_in=True):
    """All of the structures in `parts` at once; `a & b` makes one."""

    parts: tuple[Structure, ...]

    def __post_init__(self) -> None:
        if not self.parts or not all(isinstance(part, Structure) for part in self.parts):
            raise InputError("an intersection needs one or more structures")
        parts = [each for part in self.parts for each in part.as_parts()]

        # ψ may change only what every part lets it change.
        permissions = zip(*(part.freedom for part in parts), strict=True)
        self.__dict__.update(
            parts=tuple(parts),
            methods=tuple(method for method in METHODS if all(method in part.methods for part in parts)),
            freedom=Freedom(*map(all, permissions)),
            splits=all(part.splits for part in parts),
            couples_states=any(part.couples_states for part in parts),
            takes_joint_rewards=all(part.takes_joint_rewards for part in parts),
        )

    @property
    def name(self) -> str:
        return " & ".join(part.name for part in self.parts)

    def scope(self, n_states: int, n_actions: int) -> Scope | None:
        of_parts = [_tidy_scope(part, n_states, n_actions) for part in self.parts]
        given = [scope for scope in of_parts if scope is not None]
        return reduce(Scope.intersection, given) if given else None

    def region(self, mdp: MDP) -> Region:
        return Region.intersection([part.region(mdp) for part in self.parts])

    def lazy_constraints(self, mdp: MDP) -> list[LazyConstraints]:
        return [family for part in self.parts for family in part.lazy_constraints(mdp)]

    def branches(self, mdp: MDP, pair: int, coupled: bool) -> list[Region]:
        choices = [part.branches(mdp, pair, coupled) for part in self.parts]
        require_within("union_parts", prod(map(len, choices)))
        return [Region.intersection(chosen) for chosen in product(*choices)]

    def members(self, mdp: MDP) -> list[MDP] | None:
        for part in self.parts:
            listed = part.members(mdp)
            if listed is not None:
                return members_within(self, mdp, listed)
        return None

    def classes(self, n_states: int, n_actions: int) -> Ints | None:
        of_parts = [part.classes(n_states, n_actions) for part in self.parts]
        given = [classes for classes in of_parts if classes is not None]
        return reduce(_merge_classes, given) if given else None

    def distances(self, n_states: int, n_actions: int) -> Distances | None:
        of_parts = [part.distances(n_states, n_actions) for part in self.parts]
        given = [distances for distances in of_parts if distances is not None]
        if not given:
            return None
        of_rewards, of_transitions = zip(*given, strict=True)
        return Distances(reduce(np.minimum, of_rewards), reduce(np.minimum, of_transitions))

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return max(part.violation(mdp, rows, means) for part in self.parts)

    def check(self, mdp: MDP) -> None:
        for part in self.parts:
            part.check(mdp)

    def cvxpy_constraints(self, mdp: MDP, rows: Any, means: Any) -> list[Any]:
        return [one for part in self.parts for one in part.cvxpy_constraints(mdp, rows, means)]

    def forbidden_moves(self, mdp: MDP) -> Bools:
        return reduce(np.logical_or, (part.forbidden_moves(mdp) for part in self.parts))

    def as_parts(self) -> tuple[Structure, ...]:
        return self.parts


def _merge_classes(first: Ints, second: Ints) -> Ints:
    """Each pair links its class in `first` to its class in `second`, and linked classes become one."""
    count = len(first)
    links = sparse.csr_array((np.ones(count), (first, count + second)), shape=(2 * count, 2 * count))
    _, components = csgraph.connected_components(links, directed=False)
    return components[first]
