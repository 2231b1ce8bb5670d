"""The nearest confusing MDP of a structure that splits: one pair's law, tilted until it reaches its target."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows, totals_by
from del_opt.divergences.held_rows import Entries, mean_steps
from del_opt.divergences.k_inf import Lifted
from del_opt.divergences.laws import Laws
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import WitnessTable
from del_opt.formulations.excesses import excesses
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.model.outcomes import Outcomes


def tilted_witness(question: Question, pair: int) -> Witness:
    """The nearest ψ in which `pair`, and all that is tied to it, reaches its target."""
    return tilted_table(question, np.array([pair]))[0]


def strict_witness(question: Question, pair: int) -> Witness:
    return strict_table(question, np.array([pair]))[0]


def tilted_table(question: Question, pairs: Ints, beyond: Floats | float = 0.0) -> WitnessTable:
    """For each of `pairs`, the nearest ψ in which it ends `beyond` above its target."""
    mdp = question.mdp
    bias = question.targets.bias
    lifts = question.targets.lift(pairs, beyond)
    table = table_of_lifts(question, bias, pairs, lifts)
    lost_digits = (lifts.reward_lift > 1e6 * mdp.reward_scale)[table.owners]
    if mdp.reward_model.bounded or not lost_digits.any():
        return table
    needed = np.broadcast_to(question.plan.gain + beyond, len(pairs))[table.owners]
    means = needed - mean_steps(table.rows, bias, pairs[table.owners] // mdp.n_actions)
    return replace(table, means=np.where(lost_digits, means, table.means))


def strict_table(question: Question, pairs: Ints) -> WitnessTable:
    """`tilted_table` a hair past the targets: as little as is sure to outlast rounding."""
    targets = question.targets
    lifts = targets.own_lifts_of(pairs)
    errors = targets.rounding.target_errors[pairs]
    # A billionth of the divergence, which near the top of the range is far less than a billionth of the gap.
    beyond = np.maximum(1e-9 * lifts.cost / lifts.multiplier, 1.5 * errors)
    first = table = tilted_table(question, pairs, beyond)
    short = np.arange(len(pairs))
    while True:
        short = short[~(excesses(question, table) > errors[short])]
        short = short[np.isfinite(targets.lift(pairs[short], 2 * beyond[short]).cost) & (beyond[short] > 0)]
        if not len(short):
            return first if table is first else tilted_table(question, pairs, beyond)
        beyond[short] *= 2
        table = tilted_table(question, pairs[short], beyond[short])


def witness_of_lifts(question: Question, bias: Floats, lifted: int, pairs: Ints, lifts: Lifted) -> Witness:
    """The ψ in which each of `pairs`, and all that is tied to it, is tilted as `lifts` says. No two are tied."""
    table = table_of_lifts(question, bias, pairs, lifts)
    if question.classes() is not None:
        order = np.argsort(table.pairs)
        table = replace(table, pairs=table.pairs[order], rows=table.rows[order], means=table.means[order])
    return replace(table, lifted=np.array([lifted]), starts=table.starts[[0, -1]])[0]


def table_of_lifts(question: Question, bias: Floats, pairs: Ints, lifts: Lifted) -> WitnessTable:
    """For each of `pairs`, the ψ in which it, and all that is tied to it, is tilted as `lifts` says."""
    mdp = question.mdp
    laws = _tilted_laws(question.targets.laws, bias, pairs, lifts)
    if mdp.reward_model.is_joint:
        return WitnessTable.of_outcomes(pairs, np.arange(len(pairs) + 1), pairs, laws, mdp.n_states)
    rows = Entries.of(laws.kernel(mdp.n_states)).array()
    means = _tilted_means(mdp, pairs, lifts)
    classes = question.classes()
    if classes is None:
        return WitnessTable(pairs, np.arange(len(pairs) + 1), pairs, rows, means)
    classes = np.unique(classes, return_inverse=True)[1]
    available = np.flatnonzero(mdp.available)
    members = sparse.csr_array((np.ones(len(available)), (classes[available], available)))[classes[pairs]]
    sources = entry_rows(members.indptr)
    return WitnessTable(pairs, members.indptr, members.indices.astype(np.int64), rows[sources], means[sources])


def _tilted_laws(laws: Laws, bias: Floats, pairs: Ints, lifts: Lifted) -> Outcomes:
    """q = p / (t + λ d), with what is missing at t = 0 on the best outcome that the structure allows."""
    rows = laws.rows
    model = laws.reward_model
    count = len(pairs)
    sizes = rows.indptr[pairs + 1] - rows.indptr[pairs]
    owners = np.arange(count).repeat(sizes)
    entries = np.arange(len(owners)) + (rows.indptr[pairs] - (np.cumsum(sizes) - sizes))[owners]
    next_states = rows.next_states[entries]
    chances = rows.probabilities[entries]
    rewards = rows.rewards[entries] if model.is_joint else np.full(len(entries), model.high)

    is_free = np.full(len(entries), laws.freedom.transitions)
    if laws.scope is not None:
        is_free &= laws.scope.holds(pairs[owners], next_states)
    free = np.flatnonzero(is_free)
    of_free = owners[free]
    tops = _best_states(laws, bias, pairs, of_free, next_states[free])
    is_whole = np.bincount(of_free, minlength=count) == sizes
    masses = np.where(is_whole, 1.0, totals_by(of_free, chances[free], count))

    depths = bias[tops[of_free]] - bias[next_states[free]]
    if model.is_joint:
        depths = depths + (model.high - rewards[free])
    chances[free] /= lifts.floor[of_free] + lifts.multiplier[of_free] * depths
    totals = totals_by(of_free, chances[free], count)
    spilling = np.flatnonzero((lifts.floor == 0) & (tops >= 0))
    missing = np.maximum(0.0, masses - totals)[spilling]
    totals[spilling] += missing
    chances[free] /= totals[of_free] / masses[of_free]

    ends = np.cumsum(sizes)[spilling]
    sizes[spilling] += 1
    return Outcomes(
        indptr=np.append(0, np.cumsum(sizes)),
        next_states=np.insert(next_states, ends, tops[spilling]),
        probabilities=np.insert(chances, ends, missing / (totals[spilling] / masses[spilling])),
        rewards=np.insert(rewards, ends, model.high),
    )


def _best_states(laws: Laws, bias: Floats, pairs: Ints, owners: Ints, next_states: Ints) -> Ints:
    """The best state that each pair can move mass to, given its free outcomes; −1 if it has none."""
    own = _best_by_owner(owners, next_states, bias, len(pairs))
    if not laws.freedom.support:
        return own
    others: Ints = np.full(len(pairs), bias.argmax())
    if laws.scope is not None:
        used, numbers = np.unique(laws.scope.set_of[pairs], return_inverse=True)
        sets = laws.scope.sets[used]
        others = _best_by_owner(entry_rows(sets.indptr), sets.indices, bias, len(used))[numbers]
    # The pair's own next states win ties, since another may be one that was dropped.
    return np.where((own >= 0) & (bias[others] > bias[own]), others, own)


def _best_by_owner(owners: Ints, states: Ints, bias: Floats, count: int) -> Ints:
    """The first of each owner's states that has their greatest bias, or −1."""
    tops = np.full(count, -np.inf)
    np.maximum.at(tops, owners, bias[states])
    at_top = np.flatnonzero(bias[states] == tops[owners])
    found, firsts = np.unique(owners[at_top], return_index=True)
    best = np.full(count, -1)
    best[found] = states[at_top[firsts]]
    return best


def _tilted_means(mdp: MDP, pairs: Ints, lifts: Lifted) -> Floats:
    """The new means of rewards that are independent of the next state, by whichever sum keeps their digits."""
    model = mdp.reward_model
    means = np.minimum(model.high, mdp.rewards.ravel()[pairs] + lifts.reward_lift)
    if not model.bounded:
        return means
    below_the_top = np.nextafter(model.high, model.low)  # The top itself is infinitely far.
    near_the_top = (lifts.reward_room > 0) & (lifts.reward_room < 1e3 * lifts.reward_lift)
    return np.where(near_the_top, np.minimum(model.high - lifts.reward_room, below_the_top), means)
