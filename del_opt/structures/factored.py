"""Factored dynamics: a state is a tuple of factors, which move independently by the rows of unknown tables."""

from dataclasses import dataclass
from math import prod
from reprlib import repr as brief
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from del_opt._support.arrays import Bools, Floats, Ints, integer, numeric, read_only, repeats_in_groups
from del_opt._support.size_limits import require_within
from del_opt.errors import InputError, StructureError
from del_opt.model.mdp import MDP
from del_opt.model.validation import require_size
from del_opt.structures.base import Structure
from del_opt.structures.membership import membership_tol
from del_opt.structures.products import NONE, Factoring, Sizes, marginals


@dataclass(frozen=True, eq=False, repr=False)
class Factored(Structure, built_in=True):
    """The state is (x₁, …, x_n), and p(y|x, a) = Π_k q(y_k), where q is the table row named `labels[x, a, k]`.

    It says nothing of the rewards. Join it with `KnownRewards()` or `LinearRewards(features)` for that.

    Args:
        sizes: each factor's number of values. States are in C order, as in `numpy.ravel_multi_index`.
        labels: integers, (S, A, factors). Pairs and factors with one label share one row.

    >>> Factored.from_parents([2, 2], [[0], [0, 1]], n_actions=1).labels[:, 0].tolist()
    [[0, 2], [0, 3], [1, 4], [1, 5]]
    """

    sizes: Any
    labels: Any

    sets_rewards = False
    sets_transitions = True

    def __post_init__(self) -> None:
        sizes = _checked_sizes(self.sizes)
        labels = _integers(self.labels, "labels")
        if labels.ndim != 3 or labels.shape[2] != len(sizes) or not labels.size:
            raise InputError(
                f"labels must have the shape (S, A, {len(sizes)}), one for each factor, not {labels.shape}"
            )
        if prod(sizes) != len(labels):
            raise StructureError(f"{_counted(sizes)}, but the labels are for {len(labels)}")
        self.__dict__.update(sizes=sizes, labels=read_only(labels))

    @classmethod
    def from_parents(
        cls, sizes: Any, parents: Any, n_actions: int, shared: bool = False, *, local_actions: Any = None
    ) -> "Factored":
        """Return the structure in which factor k's next value depends only on the action and the factors `parents[k]`.

        Args:
            parents: for each factor, a list of factors by position. Include k itself if its own value matters.
            shared: whether all factors have one table, which reads the parents in the order in which they are listed.
            local_actions: integers, (A, factors): what each action does to each factor, such as 1 for "reboot this
                machine" and 0 for "leave it". A factor's law then depends on the action only through that.
        """
        sizes = _checked_sizes(sizes)
        require_size(prod(sizes), integer(n_actions, "n_actions"))
        parents = _checked_parents(parents, len(sizes))
        if not isinstance(shared, bool | np.bool_):
            raise InputError(f"shared must be True or False, not {brief(shared)}")
        if shared:
            _require_alike(sizes, parents)
        doings = _checked_doings(local_actions, n_actions, len(sizes))

        states = np.arange(prod(sizes))
        labels = np.empty((len(states), n_actions, len(sizes)), np.int64)
        start = 0
        for factor, own_parents in enumerate(parents):
            situations = np.zeros(len(states), np.int64)
            for parent in own_parents:
                situations = situations * sizes[parent] + states // prod(sizes[parent + 1 :]) % sizes[parent]
            labels[:, :, factor] = start + situations[:, None] * (doings.max() + 1) + doings[:, factor]
            start = 0 if shared else labels[:, :, factor].max() + 1
        return cls(sizes, labels)

    def factoring(self, available: Bools, classes: Ints | None = None) -> Factoring:
        """Return the rows that the available pairs use, in the order of their labels. Tied pairs share theirs."""
        if prod(self.sizes) != len(available):
            raise StructureError(f"{_counted(self.sizes)}, but the MDP has {len(available)}")
        if self.labels.shape[1] != available.shape[1]:
            raise StructureError(
                f"Factored has labels for {self.labels.shape[1]} action(s), but the MDP has {available.shape[1]}"
            )
        require_within("dense_entries", available.size * len(available), "Factored reads each law as a dense row.")
        numbers = np.full((available.size, len(self.sizes)), NONE)
        numbers[available.ravel()] = np.unique(self.labels[available], return_inverse=True)[1].reshape(
            -1, len(self.sizes)
        )
        if classes is not None:
            followers, leaders = repeats_in_groups(classes, np.flatnonzero(available))
            ends = (numbers[followers].ravel(), numbers[leaders].ravel())
            links = sparse.csr_array((np.ones(len(ends[0])), ends), (numbers.max() + 1,) * 2)
            numbers = np.where(numbers == NONE, NONE, csgraph.connected_components(links, directed=False)[1][numbers])
        factoring = Factoring.of(self.sizes, numbers)
        self._require_one_size(factoring)
        return factoring

    def _require_one_size(self, factoring: Factoring) -> None:
        pairs = factoring.pairs
        places, factors = np.nonzero(factoring.row_sizes[factoring.labels[pairs]] != self.sizes)
        if len(places):
            pair = pairs[places[0]]
            first = factoring.first_uses[2][factoring.labels[pair, factors[0]]]
            raise StructureError(
                f"Factored gives the label {self._label(pair, factors[0])} to factors {first} and {factors[0]}, which "
                f"have {self.sizes[first]} and {self.sizes[factors[0]]} values. A label names one row of one table."
            )

    def _label(self, pair: int, factor: int) -> int:
        return int(self.labels.reshape(-1, len(self.sizes))[pair, factor])

    def is_set_by(self, mdp: MDP, pairs: Bools) -> bool:
        """Return whether these pairs, as (S, A), use every row."""
        factoring = self.factoring(mdp.available)
        return bool(((factoring.uses.T @ pairs.ravel() > 0) | (factoring.row_sizes == 1)).all())

    def _contains(self, other: Structure, mdp: MDP) -> bool:
        """If the other shares every row that this one shares."""
        if not (isinstance(other, Factored) and other.sizes == self.sizes):
            return False
        own, others = (each.factoring(mdp.available).labels.ravel() for each in (self, other))
        followers, leaders = repeats_in_groups(own, np.arange(len(own)))
        return np.array_equal(others[followers], others[leaders])

    def violation(self, mdp: MDP, rows: Floats, means: Floats) -> float:
        return float(self.factoring(mdp.available).misfits(rows).max())

    def check(self, mdp: MDP) -> None:
        factoring = self.factoring(mdp.available)
        misfits = factoring.misfits(mdp.kernel)
        if misfits.max() > membership_tol(mdp):
            remedy = " If the probabilities were rounded, state the MDP's `precision`." * bool(misfits.max() < 1e-3)
            fault = self._fault(mdp, factoring, int(misfits.argmax()))
            raise StructureError(f"the MDP is not in Factored: {fault}.{remedy}")

    def _fault(self, mdp: MDP, factoring: Factoring, pair: int) -> str:
        """A factor that depends on the others, or else one whose law is not that of its label's first use."""
        row = mdp.kernel[[pair]].toarray()
        laws = marginals(row, self.sizes)[0]
        apart = np.abs(laws - factoring.tables_in(mdp.kernel)[factoring.labels[pair]]).sum(axis=1) / 2
        dependences = [_dependence(row, self.sizes, factor) for factor in range(len(self.sizes))]
        if max(dependences) > apart.max():
            return (
                f"at {mdp.pair_name(pair)}, factor {np.argmax(dependences)} does not move independently of the "
                f"others. The law is {max(dependences):.3g} away from one in which it does"
            )
        factor = int(apart.argmax())
        _, first_pair, first_factor = (each[factoring.labels[pair, factor]] for each in factoring.first_uses)
        return (
            f"factor {factor} at {mdp.pair_name(pair)} shares the label {self._label(pair, factor)} with factor "
            f"{first_factor} at {mdp.pair_name(first_pair)}, but their laws differ by {apart.max():.3g}"
        )


def factored_in(structure: Structure) -> Factored | None:
    return next((part for part in structure.as_parts() if isinstance(part, Factored)), None)


def _dependence(row: Floats, sizes: Sizes, factor: int) -> float:
    joint = row.reshape(prod(sizes[:factor]), sizes[factor], -1)
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=(0, 2), keepdims=True)
    return float(np.abs(joint - independent).sum() / 2)


def _counted(sizes: Sizes) -> str:
    count = f"{prod(sizes):,}" if prod(sizes) < 1e24 else "over 1e24"
    return f"Factored has the sizes {brief(list(sizes))}, whose product makes {count} states"


def _integers(values: Any, name: str) -> Ints:
    array = numeric(values, name)
    if array.dtype.kind in "uf" and not ((np.abs(array) < 2**63) & (array == np.round(array))).all():
        raise InputError(f"{name} must hold integers only")
    return array.astype(np.int64)


def _checked_sizes(given: Any) -> Sizes:
    sizes = _integers(given, "sizes")
    if sizes.ndim != 1 or not len(sizes) or sizes.min() < 1:
        raise InputError(f"sizes must list each factor's number of values, such as [2, 2, 3], not {brief(given)}")
    return tuple(sizes.tolist())


def _checked_parents(given: Any, n_factors: int) -> list[list[int]]:
    given = given.tolist() if isinstance(given, np.ndarray) else given
    if not isinstance(given, list | tuple) or len(given) != n_factors:
        raise InputError(f"parents must hold a list for each of the {n_factors} factors, not {brief(given)}")
    parents = [_integers(each, f"parents[{factor}]") for factor, each in enumerate(given)]
    for factor, own in enumerate(parents):
        if own.ndim != 1 or ((own < 0) | (own >= n_factors)).any() or len(np.unique(own)) < len(own):
            raise InputError(
                f"parents[{factor}] must list different factors from 0 to {n_factors - 1}, not {brief(given[factor])}"
            )
    return [own.tolist() for own in parents]


def _require_alike(sizes: Sizes, parents: list[list[int]]) -> None:
    shapes = [(size, [sizes[parent] for parent in own]) for size, own in zip(sizes, parents, strict=True)]
    for factor, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise InputError(
                f"factors 0 and {factor} cannot share a table: they have {shapes[0][0]} and {shape[0]} values, and "
                f"parents of the sizes {shapes[0][1]} and {shape[1]}. Give the labels to share only some rows."
            )


def _checked_doings(local_actions: Any, n_actions: int, n_factors: int) -> Ints:
    """For each action and factor, a number from 0."""
    if local_actions is None:
        return np.tile(np.arange(n_actions)[:, None], n_factors)
    doings = _integers(local_actions, "local_actions")
    if doings.shape != (n_actions, n_factors):
        raise InputError(f"local_actions must have the shape {n_actions, n_factors}, not {doings.shape}")
    return np.unique(doings, return_inverse=True)[1].reshape(doings.shape)
