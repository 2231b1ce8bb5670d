"""A local search for the confusing policy of least information, in compiled code.

Given a policy's flow m and its potential, the cheapest way to gain g tilts each column by the multiplier t·m / η, for
one t. The tilted laws have a new flow and a new potential, under which some node may prefer another column. Repeat.
Nothing here is trusted: what it finds is priced afresh.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats, Ints
from del_opt._support.compiled import compiled, inner
from del_opt.constants.separators.travel.boxes import SMALL_SEARCH, Task
from del_opt.constants.separators.travel.pieces import NO_TOP, assign, capped, greatest, largest, load, piece, set_bests
from del_opt.planning.elimination import NONE_STUCK, eliminate, fold_rewards, totals_to_anchor, visits_in_a_loop

_MOST_STEPS = 80
_STEPS_A_POLICY = 20
_SAFETY = 1e-12  # of the potential's size: by how much it errs low


class Iterate(NamedTuple):
    """A policy with its flow and its potential. The search changes all of it in place."""

    policy: Ints
    masses: Floats
    """For each node."""
    point: Floats
    """t·v and then t."""
    is_fresh: bool = False
    """Whether `masses` only marks one node, so that the flow is still to be found."""

    def copy(self) -> "Iterate":
        return Iterate(self.policy.copy(), self.masses.copy(), self.point.copy(), self.is_fresh)


class _Chain(NamedTuple):
    """The policy under the tilted laws."""

    moves: Floats
    gaps: Floats
    """δ less the lift, under h."""
    information: Floats


@inner()
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for place in range(len(first)):
        total += first[place] * second[place]
    return total


@inner()
def _normalise(masses: Floats) -> None:
    most = largest(masses)
    for node in range(len(masses)):
        masses[node] /= most


@inner(allocates=True)
def _law_masses(task: Task, classes: Ints, iterate: Iterate) -> Floats:
    """For each node, the mass on its column's law, to which tied columns add."""
    masses = np.zeros(len(iterate.policy))
    for node, column in enumerate(iterate.policy):
        for other in range(len(iterate.policy) if len(classes) else 0):
            if other != node and classes[iterate.policy[other]] == classes[column]:
                masses[node] += iterate.masses[other]
        masses[node] += iterate.masses[node]
    return masses


@inner()
def _set_t(task: Task, iterate: Iterate, on_laws: Floats) -> None:
    """Scale the point so that the lifts just make up for the gaps, on average under the flow."""
    columns, scratch, _, rates, level = task
    point = iterate.point
    bests = set_bests(columns, point)
    factor = 1.0
    low = 0.0
    high = np.inf
    has_pole = False
    for column in iterate.policy:
        has_pole |= columns.table[column].jump > 0
    for _ in range(60 if has_pole else 25):  # Near a pole, it takes many bisections before Newton's steps hold.
        lift = gap = slope = 0.0
        for node, column in enumerate(iterate.policy):
            mass = iterate.masses[node]
            if mass > 0:
                loaded = load(columns, scratch, column, point, bests)
                most = factor * on_laws[node] / rates[column]
                found = capped(columns, scratch, column, loaded, point[-1], most, level / rates[column])
                lift += mass * found.lift
                gap += mass * loaded.gap
                slope += mass * found.slope * most / factor if found.multiplier == most else 0.0
        if abs(lift - gap) <= 1e-7 * gap or gap <= 0 or (lift > 0 and slope == 0 and lift < gap):
            break
        if lift < gap:
            low = factor
        else:
            high = factor
        proposal = min(factor + (gap - lift) / slope, 30 * factor) if slope > 0 else -1.0
        if not low < proposal < high:
            proposal = np.sqrt(max(low, 1e-4 * high) * high) if high < np.inf else 4 * factor
        factor = proposal
    for place in range(len(point)):
        point[place] *= factor


@inner(allocates=True)
def _chain_of(task: Task, iterate: Iterate, on_laws: Floats) -> _Chain:
    columns, scratch, _, rates, level = task
    point = iterate.point
    t = point[-1]
    size = len(iterate.policy)
    bests = set_bests(columns, point)
    chain = _Chain(np.zeros((size, size)), np.zeros(size), np.zeros(size))
    for node, column in enumerate(iterate.policy):
        chain.gaps[node] = columns.table[column].gap
        loaded = load(columns, scratch, column, point, bests)
        n_tilted = loaded.size if on_laws[node] != 0 else 0
        for atom in range(columns.table[column].start + n_tilted, columns.table[column].stop):
            chain.moves[node, columns.atoms[atom].node] += columns.atoms[atom].chance
            if n_tilted:  # The offsets of a whole row cancel.
                chain.gaps[node] -= columns.atoms[atom].chance * columns.atoms[atom].offset
        if on_laws[node] == 0:
            continue
        rate = rates[column]
        found = capped(columns, scratch, column, loaded, t, on_laws[node] / rate, level / rate)
        divergence = found.multiplier * found.lift - found.surplus
        chain.information[node] = rate * divergence * iterate.masses[node] / on_laws[node]
        chain.gaps[node] -= found.reward_lift / t
        left = columns.table[column].mass
        for place in range(loaded.size):
            atom = scratch.atoms[place]
            chance = columns.atoms[atom].chance / (found.floor + found.multiplier * scratch.depths[place])
            chain.moves[node, columns.atoms[atom].node] += chance
            chain.gaps[node] -= chance * columns.atoms[atom].offset
            left -= chance
        if loaded.size and found.floor == 0 and left > 0:
            if loaded.top == NO_TOP:
                top = greatest(columns, columns.table[column].set, point)
                chain.moves[node, columns.successors[top].node] += left
                chain.gaps[node] -= left * (columns.successors[top].height + columns.table[column].ceiling)
            else:
                chain.moves[node, columns.atoms[loaded.top].node] += left
                chain.gaps[node] -= left * (columns.atoms[loaded.top].offset + columns.atoms[loaded.top].headroom)
    return chain


@inner(allocates=True)
def _excursions(chain: _Chain, anchor: int, safety: float, potential: Floats, visits: Floats) -> int:
    """Fill in minus the regret on the way to `anchor`, and the visits between two of its own.

    It returns −1, or a node from which the anchor cannot be reached.
    """
    eliminated = eliminate(chain.moves.copy(), anchor)
    if eliminated.stuck == NONE_STUCK:
        rewards = np.zeros(len(chain.gaps))
        for node in range(len(rewards)):
            rewards[node] = -chain.gaps[node] - safety
        fold_rewards(eliminated, rewards)
        totals_to_anchor(eliminated, rewards, potential)
        visits_in_a_loop(eliminated, visits)
    return eliminated.stuck


@inner(allocates=True)
def _improve(task: Task, iterate: Iterate) -> bool:
    """Give each node the column with the greatest piece at the node's mass; say whether any changed."""
    columns, scratch, _, rates, level = task
    point = iterate.point
    bests = set_bests(columns, point)
    scores = np.full(len(rates), -np.inf)
    for column in range(len(rates)):
        loaded = load(columns, scratch, column, point, bests)
        mass = iterate.masses[columns.table[column].source]
        scores[column] = -loaded.gap
        if mass > 0:
            rate = rates[column]
            found = capped(columns, scratch, column, loaded, point[-1], mass / rate, level / rate)
            scores[column] = piece(found, loaded.gap, mass, rate, level) / mass
    changed = False
    for column in range(len(rates)):
        node = columns.table[column].source
        if scores[column] > scores[iterate.policy[node]] + 1e-9 * level:
            iterate.policy[node] = column
            changed = True
    return changed


@compiled(light=SMALL_SEARCH, error_model="numpy")
def descend(task: Task, classes: Ints, iterate: Iterate) -> tuple[float, int, int]:
    """Improve `iterate`, and leave in its point a potential that is 0 at the anchor, with t = 1.

    `classes` are those of the columns, or empty if none is tied. It returns
    an estimate of the information, the node that pays the most of it, and the number of steps.
    """
    size = len(iterate.policy)
    point = iterate.point
    potential = np.zeros(size)
    visits = np.zeros(size)
    anchor = int(iterate.masses.argmax())
    if iterate.is_fresh:
        _excursions(_chain_of(task, iterate, np.zeros(size)), anchor, 0.0, potential, iterate.masses)
        _normalise(iterate.masses)
    best_estimate = np.inf
    best_chain = _Chain(np.zeros((size, size)), np.zeros(size), np.zeros(size))
    best_policy = iterate.policy.copy()
    best_masses = iterate.masses.copy()
    previous = np.inf
    settled_at = np.inf
    share = 1.0
    steps = with_policy = 0
    while steps < _MOST_STEPS:
        steps += 1
        on_laws = _law_masses(task, classes, iterate)
        _set_t(task, iterate, on_laws)
        chain = _chain_of(task, iterate, on_laws)
        stuck = _excursions(chain, anchor, 0.0, potential, visits)
        if stuck >= 0:  # The policy has closed a loop elsewhere, so follow that one.
            anchor = stuck
            if _excursions(chain, anchor, 0.0, potential, visits) >= 0:
                break
        _normalise(visits)

        # What the gain still lacks can be bought at the price t.
        information = 0.0
        for node in range(size):
            information += chain.information[node]
        lacking = point[-1] * _dot(visits, chain.gaps)
        miss = abs(lacking) / information if information > 0 else np.inf
        # Far from the target, that price says nothing. Such a step ranks below all others.
        estimate = information + lacking + miss * abs(lacking) if miss < 0.05 else 1e3 + min(miss, 1e3)
        if estimate < best_estimate:
            best_estimate = estimate
            best_chain = chain
            best_policy = iterate.policy.copy()
            best_masses = visits.copy()
        if estimate > previous * (1 + 1e-9):
            share = max(share / 2, 0.1)

        for node in range(size):
            iterate.masses[node] += share * (visits[node] - iterate.masses[node])
            point[node] += share * (point[-1] * potential[node] - point[node])
        with_policy += 1
        settled = abs(estimate - previous) <= 1e-7 * estimate or with_policy >= _STEPS_A_POLICY
        previous = estimate
        if settled:
            # A column that is better at this t can lead to a worse policy, which ends the search.
            if best_estimate >= settled_at * (1 - 1e-6) or not _improve(task, iterate):
                break
            settled_at = best_estimate
            previous = np.inf
            share = 1.0
            with_policy = 0
        anchor = int(visits.argmax())

    payers = best_chain.information
    for node in range(size):
        payers[node] *= best_masses[node] > 0
    anchor = int(payers.argmax())
    if not payers[anchor] > 0 or _excursions(best_chain, anchor, 0.0, potential, visits) >= 0:
        return np.inf, anchor, steps
    _excursions(best_chain, anchor, _SAFETY * (largest(potential) + largest(best_chain.gaps)), potential, visits)
    assign(iterate.policy, best_policy)
    assign(iterate.masses, best_masses)
    assign(point, potential)
    point[size] = 1.0
    return best_estimate, anchor, steps
