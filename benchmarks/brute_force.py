"""The tight constant K of small communicating MDPs by brute force, sharing no code with the package.

`python -m benchmarks.brute_force` appends the missing seeds to results/brute_force.csv.

Optimal play moves freely within a home, so each home counts as one *node*, and so does each away state. A *route* is a
deterministic policy on a set of nodes that it never leaves: one pair outside X at each. It gains more than g when some
potential w, the bias plus an offset for each node, has r + p·w > g + w(x) at all of its pairs. Given w, the cheapest
change of each pair is a root in one variable. The offsets are searched on a grid and from random laws, and the
best points are polished.
"""

import csv
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
from numba import njit
from scipy.optimize import linprog
from scipy.special import rel_entr

RESULTS = Path(__file__).parent / "results" / "brute_force.csv"
SEEDS = range(1000)
STRUCTURES = ("unstructured", "known_transitions", "known_support", "known_rewards")
TIE = 1e-9  # a smaller gap is no gap
MARGIN = 1e-9  # a route must beat g by this much at each of its pairs, so that a tie is never confusing
OUT_OF_REACH = 1e15  # the search's price for a target that a pair cannot meet
SAMPLES = 100  # random laws for each pair of a route
GRID_POINTS = {0: 1, 1: 401, 2: 61, 3: 23}  # on each axis, by the number of axes


# Planning


class Plan(NamedTuple):
    """`kept` marks X. `node` numbers the homes from 0, and then the away states."""

    gain: float
    bias: np.ndarray
    gaps: np.ndarray
    kept: np.ndarray
    node: np.ndarray
    homes: int


def long_run(chains):
    """Row x is the stationary law reached from x. Squaring the lazy chain subtracts nothing, so zeros are exact."""
    power = (chains + np.eye(chains.shape[-1])) / 2
    for _ in range(64):
        power = power @ power
        power /= power.sum(-1, keepdims=True)
    return power


def is_irreducible(chain):
    return bool(np.linalg.matrix_power(np.eye(len(chain)) + (chain > 0), len(chain)).all())


def plan(transitions, rewards):
    """Evaluate every deterministic policy. The bias is the greatest among those that gain g from every state."""
    n_states, n_actions = rewards.shape
    states = np.arange(n_states)
    policies = np.array(list(itertools.product(range(n_actions), repeat=n_states)))
    chains = transitions[states, policies]
    earned = rewards[states, policies]
    laws = long_run(chains)
    gains = np.einsum("kxy,ky->kx", laws, earned)
    gain = gains.max()
    best = gains.min(1) > gain - 1e-13
    biases = np.linalg.solve(np.eye(n_states) - chains[best] + laws[best], (earned[best] - gain)[..., None])
    bias = biases[..., 0].max(0)
    gaps = gain + bias[:, None] - rewards - transitions @ bias
    gaps[np.abs(gaps) < TIE] = 0

    kept = np.zeros(rewards.shape, bool)
    for k in np.flatnonzero((gaps[states, policies] == 0).all(1)):
        kept[states, policies[k]] |= np.diag(laws[k]) > 0
    graph = nx.DiGraph([(x, y) for x, a in np.argwhere(kept) for y in np.flatnonzero(transitions[x, a])])
    homes = sorted(sorted(home) for home in nx.strongly_connected_components(graph))
    node = np.empty(n_states, int)
    for number, members in enumerate(homes + [[y] for y in states if y not in graph]):
        node[members] = number
    return Plan(gain, bias, gaps, kept, node, len(homes))


# Seeded questions


def question(seed):
    """(knows, sigma): one of STRUCTURES, and None for Bernoulli rewards or the deviation of Gaussian ones."""
    return STRUCTURES[seed % 4], (0.5 if seed // 4 % 3 == 2 else None)


def small_mdp(seed):
    """(transitions, rewards) of a communicating MDP whose homes and away states number 2 to 4 in all."""
    rng = np.random.default_rng(seed)
    n_states = rng.choice([2, 3, 4, 5], p=[0.1, 0.3, 0.35, 0.25])
    n_actions = rng.choice([2, 3])
    several_homes = rng.random() < 0.3
    least_nodes = rng.integers(2, min(n_states, 4) + 1)
    certain_share = rng.choice([0.1, 0.4, 0.7, 1.0], p=[0.3, 0.35, 0.2, 0.15])
    rare_share = rng.choice([0, 0.3], p=[0.75, 0.25])
    lattice = rng.choice([4, 5, 10, 1000], p=[0.25, 0.15, 0.25, 0.35])
    extreme_share = rng.choice([0, 0.2], p=[0.65, 0.35])
    plants = several_homes or rng.random() < 0.3
    while True:
        rows = [random_row(rng, n_states, certain_share, rare_share, lattice) for _ in range(n_states * n_actions)]
        transitions = np.reshape(rows, (n_states, n_actions, n_states))
        ticks = rng.integers(1, lattice, (n_states, n_actions))
        extreme = rng.random(ticks.shape) < extreme_share
        ticks[extreme] = rng.choice([0, lattice], extreme.sum())
        if plants:
            plant_homes(rng, transitions, ticks, lattice, rng.integers(2, 5) if several_homes else 1)
        rewards = ticks / lattice
        if not is_irreducible(transitions.sum(1)):
            continue
        found = plan(transitions, rewards)
        is_clear = found.gain < 0.99 - TIE and ((found.gaps == 0) | (found.gaps >= 1e-3)).all()
        if is_clear and (found.homes > 1) == several_homes and least_nodes <= found.node.max() + 1 <= 4:
            return transitions, rewards


def random_row(rng, n_states, certain_share, rare_share, lattice):
    size = 1 if rng.random() < certain_share else min(n_states, rng.choice([2, 2, 3]))
    parts = 4 if lattice < 10 else min(lattice, 100)
    masses = (1 + rng.multinomial(parts - size, rng.dirichlet(np.ones(size)))) / parts
    if size > 1 and rng.random() < rare_share:
        rare = rng.choice([0.05, 0.01, 0.002])
        masses = np.append(rare, (1 - rare) * masses[1:] / masses[1:].sum())
    row = np.zeros(n_states)
    row[rng.choice(n_states, size, replace=False)] = masses
    return row


def plant_homes(rng, transitions, ticks, lattice, count):
    """Overwrite some pairs with up to `count` disjoint cycles, periodic or lazy, of the same mean reward."""
    n_states, n_actions = ticks.shape
    level = rng.integers(lattice // 2, lattice)
    members = rng.permutation(n_states)[: rng.integers(min(count, n_states), n_states + 1)]
    for cycle in np.array_split(members, min(count, len(members))):
        actions = rng.integers(n_actions, size=len(cycle))
        stay = rng.choice([0, 0, 0.25, 0.5])
        transitions[cycle, actions] = stay * np.eye(n_states)[cycle] + (1 - stay) * np.eye(n_states)[np.roll(cycle, 1)]
        swing = rng.integers(min(level, lattice - level) + 1, size=len(cycle))
        ticks[cycle, actions] = level + swing - np.roll(swing, 1)


# The cheapest change of one pair


class Model(NamedTuple):
    """The pairs outside X, one a row. `sigma` is 0 for Bernoulli rewards, and for Poisson `counts`."""

    rows: np.ndarray
    means: np.ndarray
    origins: np.ndarray
    gain: float
    bias: np.ndarray
    node: np.ndarray
    sigma: float
    counts: bool
    means_move: bool
    rows_move: bool
    supports_grow: bool
    possible: np.ndarray
    """For each pair, the next states that an alternative may give it."""


@njit(error_model="numpy")
def tilted_mean(mean, sigma, counts, multiplier):
    if counts:  # A steep line replaces the last of the way to the pole, so that every multiplier has a mean.
        return mean / max(1 - multiplier, 1e-5) + 1e5 * max(0.0, multiplier - (1 - 1e-5))
    if sigma > 0:
        return mean + sigma**2 * multiplier
    root = np.sqrt((1 - multiplier) ** 2 + 4 * multiplier * mean)
    if multiplier < 1:
        return min(1.0, 2 * mean / (1 - multiplier + root))
    return max(mean, 1 - 2 * (1 - mean) / (1 + multiplier + root))


@njit(error_model="numpy", inline="always")
def tilt(row, mean, w, top, spill_from, rules, effort, new_row):
    """Fill `new_row`, and return the new mean and mean + new_row·w, which rises with the effort.

    From the effort `spill_from` on, mass leaves the support for the state `top`.
    """
    sigma, counts, means_move, rows_move = rules
    multiplier = effort
    for y in range(len(w)):
        new_row[y] = row[y]
    if rows_move:
        slack = max(0.0, 1 / effort - 1 / spill_from)
        total = 0.0
        for y in range(len(w)):
            if row[y] > 0:
                new_row[y] = row[y] / (slack + (w[top] - w[y]))
                total += new_row[y]
        multiplier = max(total, effort) if slack == 0 else total
        for y in range(len(w)):
            new_row[y] /= multiplier
        new_row[top] += 1 - total / multiplier
    new_mean = tilted_mean(mean, sigma, counts, multiplier) if means_move else mean
    value = new_mean
    for y in range(len(w)):
        if new_row[y] > 0:
            value += new_row[y] * w[y]
    return new_mean, value


@njit(error_model="numpy")
def lift(row, mean, w, target, rules, possible, new_row):
    """The least KL that lifts mean + row·w to the target: (KL, shortfall if it is out of reach, new mean).

    States with w = -inf are off the route. The new law is left in `new_row`.
    """
    sigma, counts, means_move, rows_move = rules
    top = -1
    value = mean
    for y in range(len(w)):
        new_row[y] = row[y]
        if row[y] > 0:
            value += row[y] * w[y]
        if possible[y] and (top < 0 or w[y] > w[top]):
            top = y
    if value >= target:
        return 0.0, 0.0, mean
    ceiling = mean + w[top] if rows_move else value
    if means_move:
        ceiling += np.inf if sigma > 0 or counts else 1 - mean
    if ceiling < target + MARGIN:
        return np.inf, target + MARGIN - ceiling, mean
    spill_from = 0.0
    for y in range(len(w)):
        if row[y] > 0:
            spill_from += row[y] / (w[top] - w[y])

    # Bracket the effort, then close in by the Illinois rule.
    low = 0.0
    below = value - target
    high = np.inf
    above = np.inf
    effort = -4 * below
    last_error = 0.0
    new_mean = mean
    error = below
    for _ in range(200):
        new_mean, value = tilt(row, mean, w, top, spill_from, rules, effort, new_row)
        error = value - target
        if abs(error) < MARGIN / 20:
            break
        damping = 0.5 if error * last_error > 0 else 1.0
        last_error = error
        if error < 0:
            low = effort
            below = error
            above *= damping
        else:
            high = effort
            above = error
            below *= damping
        effort = 4 * low if high == np.inf else (low * above - high * below) / (above - below)
    if not error > -MARGIN / 2:
        return np.inf, MARGIN, mean

    kl = 0.0
    for y in range(len(w)):
        if row[y] > 0:
            kl += row[y] * np.log(row[y] / new_row[y])
    if sigma > 0:
        kl += (new_mean - mean) ** 2 / (2 * sigma**2)
    if sigma == 0 and mean > 0:
        kl += mean * np.log(mean / new_mean)
    if counts:
        kl += new_mean - mean
    elif sigma == 0 and mean < 1:
        kl += (1 - mean) * np.log((1 - mean) / (1 - new_mean))
    return max(kl, 0.0), 0.0, new_mean


@njit(inline="always")
def lift_pair(model, i, w, new_row):
    target = model.gain + w[model.origins[i]] + MARGIN
    rules = (model.sigma, model.counts, model.means_move, model.rows_move)
    return lift(model.rows[i], model.means[i], w, target, rules, model.possible[i], new_row)


# The search over potentials


@njit
def tabulate(model, pairs, grid):
    """The KL of each pair at each point of the grid. It does not depend on the rates."""
    table = np.empty((len(pairs), len(grid)))
    w = np.empty(len(model.bias))
    scratch = np.empty(len(w))
    for k in range(len(grid)):
        for y in range(len(w)):
            w[y] = model.bias[y] + grid[k, model.node[y]]
        for j in range(len(pairs)):
            table[j, k] = lift_pair(model, pairs[j], w, scratch)[0]
    return table


@njit
def polish(model, pairs, rates, start, directions):
    """Pattern search for the least Σ η KL of a route, with a step for each direction: (information, offsets).

    The last direction follows the drift of each sweep, to run along valleys.
    """
    offsets = start.copy()
    w = np.empty(len(model.bias))
    scratch = np.empty(len(w))

    def information(direction, step):
        for y in range(len(w)):
            w[y] = model.bias[y] + offsets[model.node[y]] + step * direction[model.node[y]]
        total = 0.0
        missing = 0.0
        for i in pairs:
            kl, shortfall, _ = lift_pair(model, i, w, scratch)
            total += rates[i] * kl
            missing += shortfall
        return OUT_OF_REACH * (1 + missing) if missing > 0 else total

    drift = np.zeros(len(offsets))
    least = information(drift, 0.0)
    steps = np.full(len(directions) + 1, 0.002)
    for _ in range(150):
        before = least
        spread = 0.0
        drift[:] = 0
        for d in range(len(steps)):
            direction = drift
            if d < len(directions):
                direction = directions[d]
            elif before == least:
                break
            else:
                steps[d] = 1.0
            value = information(direction, steps[d])
            if not value < least:
                spread = max(spread, min(value - least, 1e3 * abs(steps[d]) * least))
                steps[d] = -steps[d]
                value = information(direction, steps[d])
            if not value < least:
                spread = max(spread, min(value - least, 1e3 * abs(steps[d]) * least))
                steps[d] /= 3
            moved = 0.0
            while value < least and abs(steps[d]) < 1e4:
                least = value
                moved += steps[d]
                for n in range(len(offsets)):
                    offsets[n] += steps[d] * direction[n]
                value = information(direction, 2 * steps[d])
                if value < least:
                    steps[d] *= 2
            for n in range(len(offsets)):
                drift[n] += moved * direction[n]
        # Rates are scaled to an information near 1, so a route far above that needs no precision.
        precision = 1e-3 if 2 < least < OUT_OF_REACH else 1e-6
        if max(before - least, spread / 10) < precision * least and (least < OUT_OF_REACH or spread < 1e-8 * least):
            break
    return least, offsets


@dataclass
class Route:
    """`tables` holds the KL of each of `pairs` on `grid`, and `offsets` the best point of the last search."""

    pairs: np.ndarray
    directions: np.ndarray
    grid: np.ndarray
    tables: list
    sectors: list
    offsets: np.ndarray

    def starts(self, rates):
        """The bias, the last optimum, and the best point of the grid in each sector."""
        values = sum(rates[i] * table for i, table in zip(self.pairs, self.tables, strict=True))
        best = [sector[values[sector].argmin()] for sector in self.sectors]
        bias = np.where(np.isfinite(self.offsets), 0.0, -np.inf)
        return [bias, self.offsets, *(self.grid[k] for k in best if np.isfinite(values[k]))]

    def sampled_starts(self, model, rates):
        """The potentials of randomly changed laws, which land in valleys too narrow for the grid.

        Each set of pairs that send mass to a new state can have its own minimum, so each start has a different set.
        """
        rng = np.random.default_rng(len(self.pairs))
        size = len(self.pairs)
        count = SAMPLES * size
        origins = model.origins[self.pairs]
        nodes = model.node[origins]
        noise = rng.normal(size=(count, 1, len(model.bias))) * rng.random((count, size, 1)) ** 2
        rows = model.rows[self.pairs] * np.exp(2 * noise)
        rows /= rows.sum(-1, keepdims=True)
        spills = rng.random((count, size)) < 0.5
        if model.supports_grow:
            targets = np.eye(len(model.bias))[rng.choice(np.flatnonzero(np.isin(model.node, nodes)), (count, 1))]
            rows += (spills * rng.random((count, size)))[..., None] * (targets - rows)

        # Share the missing gain among the pairs as a quadratic KL would, and solve Poisson's equation.
        system = np.eye(size) - (1 - 1e-6) * rows @ (model.node[:, None] == nodes) - 1e-6 / size
        system[..., 0] = 1
        inverse = np.linalg.inv(system)
        laws = inverse[:, 0]
        excess = model.means[self.pairs] - model.gain + rows @ model.bias - model.bias[origins]
        means = model.means[self.pairs]
        variances = model.sigma**2 or means * (1 - means) + 1e-3
        shares = laws * variances / rates[self.pairs] * np.exp(rng.normal(size=laws.shape) * rng.random((count, 1)))
        excess -= shares * ((laws * excess).sum(1) / (laws * shares).sum(1))[:, None]
        points = np.tile(self.offsets, (count, 1))
        points[:, nodes[1:]] = np.einsum("kij,kj->ki", inverse[:, 1:], excess)

        # A point that leaves a pair unchanged is on the plateau of a shorter route, which can hide a valley.
        table = tabulate(model, self.pairs, points)
        values = rates[self.pairs] @ table
        order = np.lexsort([values, (table == 0).sum(0), np.isinf(values)])
        _, firsts = np.unique((spills @ 2 ** np.arange(size))[order], return_index=True)
        return [points[k] for k in order[np.sort(firsts)[:5]] if np.isfinite(values[k])]

    def search(self, model, rates, everywhere):
        """The least information found at these rates, from many starts or only from the last optimum."""
        starts = self.starts(rates) if everywhere else [self.offsets]
        found = [polish(model, self.pairs, rates, start, self.directions) for start in starts]
        is_far = 2.5 < min(information for information, _ in found) < OUT_OF_REACH
        if everywhere and model.rows_move and len(self.pairs) > 1 and not is_far:
            starts = self.sampled_starts(model, rates)
            found += [polish(model, self.pairs, rates, start, self.directions) for start in starts]
        information, self.offsets = min(found, key=lambda each: each[0])
        return information if information < OUT_OF_REACH else np.inf


def offset_grid(model, nodes):
    """Dense near the bias, and reaching far enough for the rarest move. The first node stays at 0."""
    axes = len(nodes) - 1
    reach = np.arcsinh(20 * (np.ptp(model.bias) + 2 / model.rows[model.rows > 0].min()))
    axis = np.sinh(np.linspace(-reach, reach, GRID_POINTS[axes])) / 20
    grid = np.full((len(axis) ** axes, model.node.max() + 1), -np.inf)
    grid[:, nodes[0]] = 0
    grid[:, nodes[1:]] = axis[np.indices([len(axis)] * axes).reshape(axes, len(grid)).T]
    return grid


def search_directions(chain):
    """Directions that slide along the walls where a pair saturates.

    Some raise a subset of the nodes together. The others trade the lift of one pair for another's, and leave the rest.
    """
    size = len(chain)
    directions = [(0, *subset) for subset in itertools.product([0, 1], repeat=size - 1) if any(subset)]
    if size > 2:
        if not is_irreducible(chain):
            chain = 0.99 * chain + 0.01 / size
        inverse = np.linalg.inv(np.column_stack([np.ones(size), (np.eye(size) - chain)[:, 1:]]))
        responses = inverse / inverse[0]  # the first row is the stationary law
        trades = [responses[:, i] - responses[:, j] for i, j in itertools.combinations(range(size), 2)]
        directions += [trade / np.abs(trade).max() for trade in trades]
    return np.reshape(directions, (len(directions), size))


def all_routes(model):
    n_nodes = model.node.max() + 1
    moves = model.rows @ np.eye(n_nodes)[model.node]
    for size in range(1, n_nodes + 1):
        for nodes in map(list, itertools.combinations(range(n_nodes), size)):
            stays = ~np.delete(moves, nodes, axis=1).any(1)
            choices = [np.flatnonzero(stays & (model.node[model.origins] == n)) for n in nodes]
            policies = [np.array(pairs) for pairs in itertools.product(*choices)]
            # Unless new moves can join its parts, a reducible route is no cheaper than one of them.
            policies = [pairs for pairs in policies if model.supports_grow or is_irreducible(moves[pairs][:, nodes])]
            if not policies:
                continue
            grid = offset_grid(model, nodes)
            used = np.unique(policies)
            tables = dict(zip(used, tabulate(model, used, grid), strict=True))
            # New mass goes to the highest state, so each choice of it can have a local minimum of its own.
            highest = model.node[(model.bias + grid[:, model.node]).argmax(1)]
            sectors = [np.flatnonzero(highest == n) for n in np.unique(highest)]
            for pairs in policies:
                directions = search_directions(moves[pairs][:, nodes]) @ np.eye(n_nodes)[nodes]
                yield Route(pairs, directions, grid, [tables[i] for i in pairs], sectors, grid[len(grid) // 2])


# Cutting planes


def checked_cut(transitions, rewards, found, model, route):
    """Build the route's MDP and policy, and return its KL at each pair outside X, or None if it gains less than g."""
    outside = np.argwhere(~found.kept)
    w = model.bias + route.offsets[model.node]
    new_transitions = transitions.copy()
    new_rewards = rewards.copy()
    policy = np.full(len(w), -1)
    for i in route.pairs:
        x, a = outside[i]
        policy[x] = a
        new_rewards[x, a] = lift_pair(model, i, w, new_transitions[x, a])[2]
    for _ in w:  # the other states of a home walk to its door
        for x, a in zip(*np.nonzero(found.kept), strict=True):
            if policy[x] < 0 and transitions[x, a] @ (policy >= 0) > 0:
                policy[x] = a

    states = np.flatnonzero(policy >= 0)
    chain = new_transitions[states, policy[states]][:, states]
    if (chain < 0).any() or np.abs(chain.sum(1) - 1).max() > 1e-12:
        return None
    gain = long_run(chain)[0] @ new_rewards[states, policy[states]]
    kl = rel_entr(transitions, new_transitions).sum(-1)
    if model.sigma > 0:
        kl += (rewards - new_rewards) ** 2 / (2 * model.sigma**2)
    elif model.counts:
        kl += rel_entr(rewards, new_rewards) + new_rewards - rewards
    else:
        kl += rel_entr(rewards, new_rewards) + rel_entr(1 - rewards, 1 - new_rewards)
    return kl[~found.kept].clip(0) if gain >= found.gain and np.isfinite(kl).all() else None


def cheapest_rates(costs, balance, cuts, scale):
    """The flow LP, solved in units of `scale`, which is a flow of about the right size: (value, rates)."""
    unit = costs @ scale
    rows = balance * scale
    rows /= np.abs(rows).max(1, keepdims=True, initial=1e-300)
    solved = linprog(
        costs * scale / unit,
        A_ub=-np.array(cuts) * scale,
        b_ub=-np.ones(len(cuts)),
        A_eq=rows,
        b_eq=np.zeros(len(rows)),
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
    )
    if not solved.success:
        raise ArithmeticError(solved.message)
    return solved.fun * unit, solved.x.clip(0) * scale


def tight_constant(
    transitions, rewards, knows="unstructured", sigma=None, tol=2e-4, max_rounds=300, mask=None, counts=False
):
    """(lower, upper): a lower bound on K from checked confusing MDPs, and an upper estimate that is not proved.

    `knows` is one of STRUCTURES. Rewards are Poisson with `counts`, Gaussian with a `sigma`, and otherwise Bernoulli.
    `mask`, as (S, A, S), marks the moves that may exist.
    """
    transitions = np.array(transitions, float)
    rewards = np.array(rewards, float)
    if knows not in STRUCTURES:
        raise ValueError(f"knows must be one of {STRUCTURES}, not {knows!r}")
    if sigma is None and not counts and not 0 <= rewards.min() <= rewards.max() <= 1:
        raise ValueError("Bernoulli means must lie in [0, 1]")
    if not is_irreducible(transitions.sum(1)):
        raise ValueError("the MDP is not communicating")
    found = plan(transitions, rewards)
    n_nodes = found.node.max() + 1
    if n_nodes > len(GRID_POINTS):
        raise ValueError(f"the grid covers at most {len(GRID_POINTS)} homes and away states in all, not {n_nodes}")
    if found.kept.all():
        return 0.0, 0.0
    outside = ~found.kept
    supports_grow = knows in ("unstructured", "known_rewards")
    possible = (transitions > 0) | (supports_grow & (True if mask is None else mask))
    model = Model(
        rows=transitions[outside],
        means=rewards[outside],
        origins=np.nonzero(outside)[0].copy(),
        gain=found.gain,
        bias=found.bias,
        node=found.node,
        sigma=float(sigma or 0),
        counts=counts,
        means_move=knows != "known_rewards",
        rows_move=knows != "known_transitions",
        supports_grow=supports_grow,
        possible=possible[outside],
    )
    costs = found.gaps[outside]
    membership = np.eye(n_nodes)[found.node]
    balance = (membership[model.origins] - model.rows @ membership).T[1:]  # the first row follows from the others
    routes = list(all_routes(model))
    cuts = []

    def least_information(rates, among, everywhere):
        """Search the routes, keep the cuts of the worst, and return the information of each."""
        values = np.array([route.search(model, rates, everywhere) for route in among])
        for k in np.argsort(values)[:12]:
            if values[k] < 1 or (not cuts and values[k] < np.inf):
                cut = checked_cut(transitions, rewards, found, model, among[k])
                if cut is not None:
                    cuts.append(cut)
        return values

    # Uniform play is a flow that is positive at every pair, and so is each query that mixes it in.
    inner = long_run(transitions.mean(1))[0][model.origins]
    values = least_information(inner, routes, True)
    if values.min() == np.inf:
        return 0.0, 0.0
    inner /= values.min()
    upper = costs @ inner
    lower = 0.0
    if not cuts:
        return lower, float(upper)

    # Rounds polish only the routes that have come close. The upper estimate moves only after a search of them all.
    active = values < 1.5 * values.min()
    safe = inner
    for rounds_left in reversed(range(max_rounds)):
        lower, vertex = cheapest_rates(costs, balance, cuts, inner + 1e-3 * inner.max())
        inner = inner / min(1.0, (cuts @ inner).min())  # a local search may have overrated these rates
        if costs @ inner <= lower * (1 + tol / 2) or rounds_left == 0:
            values = least_information(inner, routes, True)
            active |= values < 1.02
            scaled = [inner / min(values.min(), (cuts @ inner).min()), safe / min(1.0, (cuts @ safe).min())]
            safe = min(scaled, key=lambda rates: costs @ rates)
            upper = costs @ safe
            if upper <= lower * (1 + tol):
                break
            inner = safe
            continue
        query = 0.8 * vertex + 0.2 * inner
        query += 1e-7 * lower / upper * safe
        information = least_information(query, list(itertools.compress(routes, active)), False).min()
        if 0 < information < np.inf and costs @ query / information < costs @ inner:
            inner = query / information
    lower, _ = cheapest_rates(costs, balance, cuts, inner + 1e-3 * inner.max())
    return float(lower), float(upper)


def main():
    if not RESULTS.exists():
        RESULTS.write_text("seed,lower,upper\n")
    with RESULTS.open() as file:
        done = {int(row["seed"]) for row in csv.DictReader(file)}
    for seed in SEEDS:
        if seed not in done:
            lower, upper = tight_constant(*small_mdp(seed), *question(seed))
            with RESULTS.open("a") as file:
                file.write(f"{seed},{lower:.9g},{upper:.9g}\n")


if __name__ == "__main__":
    main()
