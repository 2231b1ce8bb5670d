"""The slopes of K in the rows of a factored MDP's tables, and in its rewards (Result 34).

As φ moves, each binding cut keeps its new rows, and the rows that it leaves alone move with φ's.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from del_opt._support.arrays import Floats, entry_rows
from del_opt._support.budget import Budget
from del_opt.constants.result import RegretConstant
from del_opt.constants.separators.tables.batches import TableLifts
from del_opt.constants.separators.tables.changes import Changes
from del_opt.constants.separators.tables.lifts import NearestLifts, noticing
from del_opt.episodic.factored_structure import factoring_of
from del_opt.episodic.problem import base_of
from del_opt.episodic.reduction import as_stated
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.sensitivity.partials import CLOSE, Partials, Slopes
from del_opt.structures.linear import LinearRewards
from del_opt.structures.products import Factoring, conditional_means, products
from del_opt.structures.tables import Rates

_WITHIN = 1e-4  # A user's direction may be a difference.


class TableSlopes(NamedTuple):
    slopes: Slopes
    """Its entries are of no use, since no pair's law can move alone."""
    of_tables: Floats
    """(rows, width), for each stage in turn if the stages have their own."""


def table_slopes(result: RegretConstant, tol: float) -> TableSlopes:
    assert result._found is not None
    question = result.programme.question
    lifts = TableLifts(question, question.liftable)
    tables = lifts.tables
    factoring = tables.factoring
    flat = np.where(result.plan.suboptimal, result.rates, 0).ravel()
    partials = Partials.of_cost(question, flat[question.suboptimal], question.suboptimal)
    of_tables = np.zeros(tables.chances.shape)
    for changes, dual in zip(result._found[1].findings, result.row_duals.tolist(), strict=True):
        _add_cut(partials, of_tables, lifts, changes, dual, flat)

    of_rewards = partials.of_rewards
    partials.of_rewards = np.zeros(len(flat))
    of_values, of_entries = partials.totals()
    for pairs in factoring.in_blocks(factoring.pairs):
        labels = factoring.labels[pairs]
        means = conditional_means(lifts.heights[factoring.layers[pairs]], tables.chances[labels], factoring.sizes)
        np.add.at(of_tables, labels, factoring.weight * of_values[pairs, None, None] * means)
    kinks = _kinks(result, lifts, flat, tol)
    return TableSlopes(Slopes(partials, of_rewards + of_values, of_entries, kinks), of_tables)


def _add_cut(
    partials: Partials, of_tables: Floats, lifts: TableLifts, changes: Changes, dual: float, flat: Floats
) -> None:
    """The slopes of −dual × (Σ η KL − λ (r_ψ + p_ψ·h − g − h(x)))."""
    tables = lifts.tables
    mdp = tables.mdp
    factoring = tables.factoring
    rates: Rates = tables.rates(flat)
    pair = changes.lifted
    new = changes.new_tables()
    of_lift = np.zeros(new.shape)
    if pair in factoring.pairs:
        labels = factoring.labels[[pair]]
        means = conditional_means(lifts.heights[factoring.layers[[pair]]], new[labels], factoring.sizes)
        np.add.at(of_lift, labels, factoring.weight * means)

    # λ is the rise of the information over that of the lift, as ψ moves on away from φ.
    old_laws = tables.chances[changes.rows]
    old_means = tables.rewards.means[changes.groups]
    shifts = changes.laws - old_laws
    rises = changes.means - old_means
    in_old, in_new = _reward_slopes(mdp.reward_model, old_means, changes.means)
    of_rows = rates.rows[changes.rows] @ (np.square(shifts) / np.where(shifts != 0, changes.laws, 1)).sum(axis=1)
    is_own = changes.groups == tables.rewards.group_of[pair]
    lift = (of_lift[changes.rows] * shifts).sum() + rises @ is_own
    pull = dual * (of_rows + rates.groups[changes.groups] @ (in_new * rises)) / lift

    partials.add_targets(np.array([pair]), np.array([-pull]))
    partials.of_bias += pull * factoring.with_tables(mdp.kernel[[pair]].toarray(), np.array([pair]), new)[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratios = np.where(old_laws > 0, np.log(old_laws / changes.laws), 0)
    of_lift[changes.rows] = 0
    of_tables += pull * of_lift
    of_tables[changes.rows] -= dual * rates.rows[changes.rows, None] * log_ratios

    # A reward that is free by itself is held. Under linear rewards, its rise is held instead.
    is_in_span = tables.rewards.span is not None
    by_group = np.zeros(len(rates.groups))
    by_group[changes.groups] = in_old + in_new * is_in_span
    partials.of_rewards -= dual * np.where(flat > 0, by_group[tables.rewards.group_of], 0) * flat
    partials.of_rewards[pair] += pull * (is_in_span or not is_own.any())


def _reward_slopes(model: RewardModel, means: Floats, new_means: Floats) -> tuple[Floats, Floats]:
    """Those of the KL in φ's means, and in ψ's."""
    in_old = np.zeros(len(means))
    in_new = np.zeros(len(means))
    if not len(means) or model.tilt_form is None:
        return in_old, in_new
    for side in model.kl_sides:
        old = side.chance(means)
        new = side.chance(new_means)
        with np.errstate(divide="ignore"):
            in_old += np.log(old / new) / side.width
        in_new += (new - old) / new / side.width
    sigma = model.tilt_form.sigma
    of_normal = (new_means - means) / sigma / sigma if sigma else 0
    return in_old - of_normal, in_new + of_normal


def _kinks(result: RegretConstant, lifts: TableLifts, flat: Floats, tol: float) -> list[str]:
    mdp = result.mdp
    kinks = []
    is_at_edge = np.abs(lifts.rooms()) <= CLOSE * (mdp.reward_scale + result.plan.span)
    if is_at_edge.any():
        name = mdp.pair_name(lifts.pairs[is_at_edge.argmax()])
        kinks.append(f"{name} is on the point of having a confusing model, or losing it")
    if not result.value:
        return kinks

    # The solution is unique if every tight row has a dual, and every column that is fully paid for has a rate.
    programme = result.programme
    is_paid_for = programme.weights.T @ result.row_duals >= programme.costs * (1 - tol)
    is_degenerate = (is_paid_for & (result.shares.ravel()[programme.columns] <= tol / len(programme.columns))).any()
    rates = lifts.tables.rates(noticing(flat, lifts.question.gaps, tol / 100))
    for batch in lifts.batches:
        found = NearestLifts(lifts, batch)
        found.update(rates, np.inf, tol / 10, Budget())
        is_degenerate |= ((found.nearest.information <= 1 + 2 * tol) & (result.duals.flat[batch.pairs] == 0)).any()
    return kinks + ["the programme is degenerate, so its solution may not be unique"] * bool(is_degenerate)


@dataclass(frozen=True, eq=False)
class TableTangents:
    """The directions in which the base MDP can move within its structure."""

    mdp: MDP
    factoring: Factoring
    tables: Floats
    reward_span: Floats | None

    @classmethod
    def of(cls, result: RegretConstant) -> "TableTangents":
        problem, structure = as_stated(result.mdp, result.structure)
        mdp = base_of(problem)
        factoring = factoring_of(structure, mdp.available)
        linear = next((part for part in structure.as_parts() if isinstance(part, LinearRewards)), None)
        span = None if linear is None else linalg.orth(linear.members_like(mdp).mean_slopes)
        return cls(mdp, factoring, factoring.tables_in(mdp.kernel), span)

    def holds(self, transitions: sparse.csr_array, rewards: Floats) -> bool:
        factoring = self.factoring
        rewards = np.where(self.mdp.available, rewards, 0).ravel()
        if np.abs(rewards - self.within_span(rewards)).max() > _WITHIN * np.abs(rewards).max():
            return False
        size = abs(transitions).max()
        if not size:
            return True
        counts = factoring.uses.sum(axis=0)
        step = 1e-4 * factoring.totals_in(transitions / size, np.ones(len(rewards))) / counts[:, None]
        for pairs in factoring.in_blocks(factoring.pairs):
            labels = factoring.labels[pairs]
            after, before = (products((self.tables + sign * step)[labels], factoring.sizes) for sign in (1, -1))
            if np.abs((after - before) / 2e-4 - transitions[pairs].toarray() / size).max() > _WITHIN:
                return False
        return True

    def within_span(self, rewards: Floats) -> Floats:
        span = self.reward_span
        return rewards if span is None else (span @ (span.T @ rewards.ravel())).reshape(rewards.shape)

    def centred(self, of_tables: Floats) -> Floats:
        """The slope as each row moves towards each value, at all stages at once. At a chance of 0 it is not known."""
        slopes = of_tables.reshape(-1, *self.tables.shape).sum(axis=0)
        return np.where(self.tables > 0, slopes - (self.tables * slopes).sum(axis=1, keepdims=True), np.nan)

    def representing(self, slopes: Floats) -> Any:
        """dK/dp, with each row's slopes spread evenly over its uses."""
        mdp = self.mdp
        factoring = self.factoring
        shares = np.vstack([slopes / factoring.uses.sum(axis=0)[:, None], np.zeros(slopes.shape[1])])
        pairs = entry_rows(mdp.kernel.indptr) if mdp.is_sparse else np.arange(mdp.available.size)[:, None]
        states = mdp.kernel.indices if mdp.is_sparse else np.arange(mdp.n_states)
        found = np.zeros(np.broadcast_shapes(pairs.shape, states.shape))
        for factor, size in reversed(list(enumerate(factoring.sizes))):
            states, values = np.divmod(states, size)
            found += shares[factoring.labels[pairs, factor], values]
        if mdp.is_sparse:
            return sparse.csr_array((found, mdp.kernel.indices, mdp.kernel.indptr), mdp.kernel.shape)
        return found.reshape(mdp.transitions.shape)
