"""What a confusing MDP may change under factored dynamics: some table rows, and some rewards (Result 30).

A row's KL counts once for each use, so its *rate* is the sum of the rates of its uses. A row that a known pair uses
cannot change. Pairs whose rewards must be equal form a *group*, whose rate is the sum of theirs.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, repeats_in_groups
from del_opt._support.thin_matrices import null_space, product_of
from del_opt.errors import MethodError
from del_opt.model.mdp import MDP
from del_opt.planning.homes import regions_of
from del_opt.structures.base import Structure, scope_of
from del_opt.structures.linear import LinearRewards
from del_opt.structures.products import NONE, Factoring, conditional_means
from del_opt.structures.scope import Scope
from del_opt.structures.support import Avoiding


class Rates(NamedTuple):
    rows: Floats
    groups: Floats


class Rewards(NamedTuple):
    """The last group holds the pairs whose rewards are known for other reasons, such as those that restart."""

    group_of: Ints
    means: Floats
    is_free: Bools
    span: Floats | None
    """Under linear rewards, an orthonormal basis for the changes of the free groups' means."""


class Behind(NamedTuple):
    """The base MDP behind a loop. A *model* is one copy of it, with rows and rewards of its own."""

    mdp: MDP
    structure: Structure
    factoring: Factoring
    shown: Ints
    """For each pair of the loop, the base pair whose reward it shows, or NONE."""
    models: Ints
    """For each pair of the loop, its model."""

    def tables_by_model(self, tables: Floats) -> list[Floats]:
        """The loop's tables, with the base MDP's rows in place of those that the loop does not show."""
        own = self.factoring.tables_in(self.mdp.kernel)
        return [np.where(each.any(axis=1, keepdims=True), each, own) for each in tables.reshape(-1, *own.shape)]


@dataclass(frozen=True, eq=False)
class Tables:
    mdp: MDP
    structure: Structure
    known: Bools
    """The pairs that a confusing MDP leaves alone, flat."""
    factoring: Factoring
    behind: Behind | None = None

    @cached_property
    def chances(self) -> Floats:
        """φ's tables. A value has a chance if any use of its row gives it one, however small."""
        factoring = self.factoring
        tables = factoring.tables_in(self.mdp.kernel)
        if (tables > 0).sum() == factoring.row_sizes.sum():
            return tables
        totals = factoring.totals_in(self.mdp.kernel, np.ones(len(self.known)))
        return np.where(tables > 0, tables, totals / np.maximum(totals.sum(axis=1, keepdims=True), 1))

    @cached_property
    def is_open(self) -> Bools:
        """The values to which a row may give a chance. A row that cannot change has none."""
        freedom = self.structure.freedom
        factoring = self.factoring
        is_open = self.chances > 0
        if freedom.support:
            is_open |= np.arange(is_open.shape[1]) < factoring.row_sizes[:, None]
        is_open &= ~self._barred
        is_free = (is_open.sum(axis=1) > 1) & (self.users @ self.known == 0) & freedom.transitions
        is_free &= ~(self._barred & (self.chances > 0)).any(axis=1)
        return is_open & is_free[:, None]

    @property
    def is_free(self) -> Bools:
        """The rows that can change."""
        return np.any(self.is_open, axis=1)

    @cached_property
    def has_zeros(self) -> bool:
        return bool((self.chances > 0).sum() < self.factoring.row_sizes.sum())

    @cached_property
    def regions(self) -> Ints:
        """Where every move of every factor can happen, all states reach each other."""
        return regions_of(self.mdp) if self.has_zeros else np.zeros(self.mdp.n_states, int)

    @cached_property
    def scope(self) -> Scope | None:
        """No confusing MDP leads to a state that was dropped."""
        dropped = self.regions < 0
        return scope_of(self.structure & Avoiding(dropped) if dropped.any() else self.structure, self.mdp.available)

    @cached_property
    def _barred(self) -> Bools:
        """The values that would give a chance to a move outside the scope, whatever the other rows do."""
        barred = _barred_by(self.scope, self.mdp, self.factoring, self.chances)
        if (base := self.behind) is not None:
            scope = scope_of(base.structure, base.mdp.available)
            by_model = base.tables_by_model(self.chances)
            barred |= np.concatenate([_barred_by(scope, base.mdp, base.factoring, each) for each in by_model])
        return barred

    @cached_property
    def rewards(self) -> Rewards:
        shown = np.where(self.mdp.available.ravel(), np.arange(len(self.known)), NONE)
        itself = Behind(self.mdp, self.structure, self.factoring, shown, np.zeros(len(shown), int))
        return _rewards(self.behind or itself, self.mdp, self.known)

    @cached_property
    def users(self) -> sparse.csr_array:
        """(rows, S*A): how often each pair uses each row."""
        return self.factoring.uses.T.tocsr()

    @cached_property
    def members(self) -> sparse.csr_array:
        """(groups, S*A): the pairs of each group."""
        group_of = self.rewards.group_of
        shape = (len(self.rewards.means), len(group_of))
        return sparse.csr_array((np.ones(len(group_of)), (group_of, np.arange(len(group_of)))), shape)

    def rates(self, of_pairs: Floats) -> Rates:
        return Rates(self.users @ of_pairs, self.members @ of_pairs)

    def reward_groups(self, pairs: Ints) -> tuple[Ints, Floats]:
        """The groups that each pair's lift can change, as (groups, pairs), and 1 at its own if that is free."""
        rewards = self.rewards
        own = rewards.group_of[pairs]
        groups = (
            own[None] if rewards.span is None else np.flatnonzero(rewards.is_free)[:, None].repeat(len(pairs), axis=1)
        )
        return groups, 1.0 * ((groups == own) & rewards.is_free[own])

    def reward_shares(self, pairs: Ints, rates: Rates, suggested: Floats) -> tuple[Ints, Floats]:
        """Those groups, and shares near the suggested ones with r′ − r = Σ share × (the group's r′ − r) in all of Φ."""
        groups, own = self.reward_groups(pairs)
        span = self.rewards.span
        if span is None:
            return groups, own
        counted = (rates.groups[groups[:, :1]] > 0) | self.mdp.reward_model.bounded
        shares = suggested * counted
        shares = shares + np.linalg.lstsq((span * counted).T, span.T @ (own - shares), rcond=1e-9)[0] * counted
        holds = np.abs(span.T @ (own - shares)).max(axis=0) <= 1e-11 * np.abs(span.T @ own).max(axis=0)
        return groups, np.where(holds, shares, own)


def _barred_by(scope: Scope | None, mdp: MDP, factoring: Factoring, tables: Floats) -> Bools:
    """At a pair whose moves are all known, these include the values that have a chance."""
    barred = np.zeros(tables.shape, dtype=bool)
    if scope is None:
        return barred
    n_free = np.bincount(
        entry_rows(mdp.kernel.indptr),
        scope.holds(entry_rows(mdp.kernel.indptr), mdp.kernel.indices),
        len(factoring.labels),
    )
    for pairs in factoring.in_blocks(factoring.pairs[scope.sizes[factoring.pairs] < factoring.arrivals.shape[1]]):
        labels = factoring.labels[pairs]
        is_fixed = factoring.by_factors(scope.free_entries(pairs), pairs) == 0
        has_fixed_chance = (is_fixed & (factoring.shown(mdp.kernel, pairs) > 0)).any(axis=1)
        is_known_in_part = has_fixed_chance & (n_free[pairs] > 0) & (scope.sizes[pairs] > 1)
        if is_known_in_part.any():
            name = mdp.pair_name(pairs[is_known_in_part.argmax()])
            raise MethodError(f"Factored cannot take a scope in which only some of the chances of {name} are known")
        reached = conditional_means(is_fixed.astype(float), np.sign(tables[labels]), factoring.sizes)
        np.logical_or.at(barred, labels, (reached > 0) | has_fixed_chance[:, None, None])
    return barred


def _rewards(behind: Behind, mdp: MDP, known: Bools) -> Rewards:
    base, structure, _, shown, models = behind
    available = np.flatnonzero(base.available)
    linear = next((part for part in structure.as_parts() if isinstance(part, LinearRewards)), None)
    features = None if linear is None else linear.members_like(base).mean_slopes / base.reward_scale
    classes = structure.classes(*base.available.shape)
    if classes is None:
        classes = np.arange(base.available.size) if features is None else _equal_rows(features)
    _, firsts, numbers = np.unique(classes[available], return_index=True, return_inverse=True)
    leaders = available[firsts]
    of_base = np.zeros(base.available.size, int)
    of_base[available] = numbers

    n_models = int(models.max()) + 1
    group_of = np.where(shown == NONE, n_models * len(leaders), models * len(leaders) + of_base[shown])
    means = np.append(np.tile(base.rewards.ravel()[leaders], n_models), base.rewards.flat[leaders[0]])
    means[group_of[shown != NONE]] = mdp.rewards.ravel()[shown != NONE]
    scope = scope_of(structure, base.available)
    may_change = np.full(len(leaders), structure.freedom.rewards)
    if scope is not None:
        may_change &= np.bincount(numbers, ~scope.rewards[available]) == 0
    is_free = np.append(np.tile(may_change, n_models), False)
    is_free[group_of[known]] = False
    if features is None:
        return Rewards(group_of, means, is_free, None)

    followers, their_leaders = repeats_in_groups(of_base, available)
    ties = features[followers] - features[their_leaders]
    features = features[leaders]
    spans = [
        product_of(features, null_space(np.vstack([ties, features[~free]]), 1e-9)[0]) * free[:, None]
        for free in np.split(is_free[:-1], n_models)
    ]
    span = linalg.block_diag(*spans)
    is_free = np.append(span.any(axis=1), False)
    return Rewards(group_of, means, is_free, linalg.orth(span[is_free[:-1]], 1e-12) if is_free.any() else None)


def _equal_rows(features: Floats) -> Ints:
    """Pairs with equal features have equal rewards."""
    return np.unique(features, axis=0, return_inverse=True)[1].ravel()
