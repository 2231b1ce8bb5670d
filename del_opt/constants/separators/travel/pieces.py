"""What one column can gain for a confusing policy, in compiled code.

A policy with the stationary flow m gains more than g if Σ m (lift − δ) > 0, with lifts and gaps under any potential.
Multiply by t > 0 and take away the information: each column then contributes at most its *piece*

    max over its laws of   m t (lift − δ) − η KL,

which is convex in m, and convex in the *point* (t, t·v). Only information below a `level` matters, so KL is capped at
level / η. The best law is the tilt with the multiplier α = m / η, or less if that would pass the cap.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, entry_rows, totals_by
from del_opt._support.compiled import inner
from del_opt.divergences.tilts import pull_of, surplus, surplus_share, tilt
from del_opt.formulations.groups import Groups
from del_opt.formulations.network import Network
from del_opt.formulations.successors import BestSuccessors

_STEEPEST = 1e13  # α·t, at which a law is at its ceiling to the last digit
_FEWEST_EVENTS = 1e-7  # of the least gap: the mean that stands for a count of 0, whose piece has a kink
NO_TOP = -1  # in place of the atom at the ceiling: that is the best state of the column's set


class Columns(NamedTuple):
    """A network as plain numbers, with rewards in `unit`. Records keep the arrays few, which compiles far faster."""

    unit: float
    n_nodes: int
    table: np.recarray
    """For each column: the `start` and `stop` of its atoms, of which the first `n_free` are free and have this `mass`;
    its `source`, `group`, least `gap` and `set`; its reward's `sigma` and `jump`, or its coin's chances to `win` and to
    `miss`; and its `ceiling`: what a state's h lacks to be the offset of the best outcome that leads there."""
    atoms: np.recarray
    """For each outcome: its `node` and `chance`, the `offset` of its reward plus h from the column's mean of that,
    and under the joint model the `headroom` by which its reward could rise."""
    set_starts: Ints
    successors: np.recarray
    """For each set in turn, each `node` that it meets and its greatest h there, the `height`."""
    width: float
    keeps_support: bool


def records(**fields: np.ndarray) -> np.recarray:
    """Integers and reals each get one type, so that the loops are compiled once."""
    columns = [each.astype(np.float64 if each.dtype.kind == "f" else np.int64) for each in fields.values()]
    return np.rec.fromarrays(columns, dtype=[(name, each.dtype) for name, each in zip(fields, columns, strict=True)])


def columns_of(network: Network, groups: Groups) -> Columns:
    question = network.question
    laws = question.targets.laws
    model = laws.reward_model
    form = laws.reward_form
    assert form is not None
    unit = question.mdp.reward_scale
    heights = question.plan.heights

    lengths = np.diff(laws.rows.indptr)[network.columns]
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    owners = entry_rows(indptr)
    entries = np.arange(indptr[-1]) + (laws.rows.indptr[network.columns] - indptr[:-1])[owners]
    moving = laws.moving_rows()[network.columns] & ~network.rigid
    free = (laws.free_chances()[entries] > 0) & moving[owners]
    free_first = np.lexsort((~free, owners))
    entries = entries[free_first]
    free = free[free_first]
    next_states = laws.rows.next_states[entries]
    chances = laws.rows.probabilities[entries]
    headrooms = model.high - laws.rows.rewards[entries] if model.is_joint else np.zeros(len(entries))
    values = heights[next_states] - headrooms
    # Measured from the first atom, so that a certain move has an offset of exactly 0.
    firsts = values[indptr[:-1]]
    means = firsts + np.bincount(owners, chances * (values - firsts[owners]), len(lengths))

    sizes = np.bincount(owners[free], minlength=len(lengths))
    successors = _successors_of(network, moving)
    free_rewards = laws.free_rewards[network.columns] & ~network.rigid
    coins = [np.maximum(side.chance(laws.means[network.columns]), 0) for side in form.sides]
    wins, misses = coins or [np.ones(len(lengths)), np.zeros(len(lengths))]
    fewest = _FEWEST_EVENTS * network.gaps.min(initial=unit, where=network.gaps > 0)
    sigmas = np.sqrt(form.jump * np.maximum(laws.means[network.columns], fewest)) if form.jump else form.sigma
    table = records(
        start=indptr[:-1],
        stop=indptr[1:],
        n_free=sizes,
        mass=np.where(sizes < lengths, totals_by(owners, chances * free, len(lengths)), 1.0),
        source=network.source,
        group=groups.of_column,
        gap=(network.gaps - question.rounding.gap_errors[network.columns]) / unit,
        set=successors.set_of,
        sigma=free_rewards * (sigmas / unit),
        jump=free_rewards * (form.jump / unit),
        win=np.where(free_rewards, wins, 1.0),
        miss=np.where(free_rewards, misses, 0.0),
        ceiling=-means / unit,
    )
    atoms = records(
        node=network.node[next_states],
        chance=chances,
        offset=(values - means[owners]) / unit,
        headroom=headrooms / unit,
    )
    return Columns(
        unit=unit,
        n_nodes=network.n_nodes,
        table=table,
        atoms=atoms,
        set_starts=successors.starts.astype(np.int64),
        successors=records(node=successors.nodes, height=successors.heights / unit),
        width=form.width / unit,
        keeps_support=not laws.freedom.support,
    )


def _successors_of(network: Network, moving: Bools) -> BestSuccessors:
    """The network's own, or none if no column can reach a new state."""
    if moving.any() and network.question.laws.freedom.support:
        return network.successors
    return BestSuccessors(np.zeros(len(moving), np.int64), np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0))


class Loaded(NamedTuple):
    """One column at one point. Its free atoms are in the scratch arrays as a law, the shallowest first."""

    size: int
    depth: float
    """The mean depth below the ceiling."""
    top: int
    """The atom whose next state holds the ceiling, or NO_TOP."""
    gap: float
    """t·δ under the point's potential."""


class Tilted(NamedTuple):
    multiplier: float
    lift: float
    surplus: float
    slope: float
    """That of the lift in the multiplier."""
    floor: float
    reward_lift: float
    reward_slope: float
    """The reward's parts of `lift` and `slope`."""


class Scratch(NamedTuple):
    chances: Floats
    depths: Floats
    atoms: Ints
    guesses: Floats
    """For each column, t times the pull at its cap when that was last found."""

    @classmethod
    def of(cls, columns: Columns) -> "Scratch":
        longest = int((columns.table.stop - columns.table.start).max(initial=1))
        return cls(
            np.zeros(longest), np.zeros(longest), np.zeros(longest, np.int64), np.full(len(columns.table), np.inf)
        )


@inner()
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """Array expressions and slices take seconds to compile, where these two loops take no time."""
    for place in range(len(source)):
        target[place] = source[place]


@inner()
def largest(values: Floats) -> float:
    """The greatest size."""
    most = 0.0
    for value in values:
        most = max(most, abs(value))
    return most


@inner()
def load(columns: Columns, scratch: Scratch, column: int, point: Floats, bests: Floats) -> Loaded:
    """`point` is t·v and then t. `bests` are at least the greatest t·w of each set."""
    t = point[-1]
    start = columns.table[column].start
    size = columns.table[column].n_free
    own = point[columns.table[column].source]
    gap = t * columns.table[column].gap
    for atom in range(start, columns.table[column].stop):
        gap += columns.atoms[atom].chance * (own - point[columns.atoms[atom].node])
    if size == 0:
        return Loaded(0, 0.0, NO_TOP, gap)

    top = NO_TOP
    ceiling = -np.inf
    if not columns.keeps_support:
        ceiling = bests[columns.table[column].set] + t * columns.table[column].ceiling
    else:
        for atom in range(start, start + size):
            value = t * (columns.atoms[atom].offset + columns.atoms[atom].headroom) + point[columns.atoms[atom].node]
            if value > ceiling:
                ceiling = value
                top = atom

    depth = 0.0
    for place in range(size):
        atom = start + place
        atom_depth = max(0.0, ceiling - (t * columns.atoms[atom].offset + point[columns.atoms[atom].node]))
        chance = columns.atoms[atom].chance / columns.table[column].mass
        depth += chance * atom_depth
        to = place
        if place and atom_depth < scratch.depths[0]:
            scratch.chances[place] = scratch.chances[0]
            scratch.depths[place] = scratch.depths[0]
            scratch.atoms[place] = scratch.atoms[0]
            to = 0
        scratch.chances[to] = chance
        scratch.depths[to] = atom_depth
        scratch.atoms[to] = atom
    return Loaded(size, depth, top, gap)


@inner()
def _excess(x: float, one_plus_x: float) -> float:
    """x − log(1 + x)."""
    if abs(x) < 0.01:
        return x * x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x * (1 / 6 - x * (1 / 7 - x / 8))))))
    return x - np.log(one_plus_x)


@inner()
def _tilt_coin(win: float, miss: float, step: float) -> tuple[float, float, float]:
    """The rise in a coin's chance of a win under the multiplier `step`, its slope in that, and the surplus."""
    if miss == 0:
        return 0.0, 0.0, 0.0
    if win == 0:
        return (0.0, 0.0, 0.0) if step <= 1 else (1 - 1 / step, 1 / np.square(step), _excess(step - 1, step))
    # The rise s solves s = step (win + s)(miss − s). Each form of the root keeps its digits on one side.
    middle = 1 - step * (miss - win)
    root = np.sqrt(np.square(1 - step) + 4 * step * win)
    rise = 2 * step * win * miss / (middle + root) if middle > 0 else (root - middle) / (2 * step)
    new_win = win + rise
    new_miss = 2 * miss / (1 + step + root)
    gained = win * _excess(-rise / new_win, win / new_win) + miss * _excess(rise / new_miss, miss / new_miss)
    return rise, new_win * new_miss / root, gained


@inner()
def tilted(columns: Columns, scratch: Scratch, column: int, loaded: Loaded, t: float, multiplier: float) -> Tilted:
    """The loaded column under this multiplier α, which is short of a count's pole. Its KL is α·lift − surplus."""
    mass = columns.table[column].mass
    variance = np.square(t * columns.table[column].sigma)
    width = t * columns.width
    rise, bend, of_coin = _tilt_coin(columns.table[column].win, columns.table[column].miss, multiplier * width)
    jump = t * columns.table[column].jump
    stretch = 1 / (1 - jump * multiplier)
    reward_lift = width * rise + multiplier * variance * stretch
    reward_slope = width * width * bend + variance * stretch * stretch
    of_reward = of_coin + np.square(multiplier) * variance * stretch * surplus_share(jump * multiplier * stretch)

    if loaded.size > 1:
        chances = scratch.chances[: loaded.size]
        depths = scratch.depths[: loaded.size]
        row = tilt(chances, depths, loaded.depth, multiplier)
        gained = mass * surplus(chances, depths, row, multiplier) + of_reward
        slope = mass * row.slope + reward_slope
        return Tilted(multiplier, mass * row.lift + reward_lift, gained, slope, row.floor, reward_lift, reward_slope)
    # A certain move stays as it is until the ceiling pulls hard enough.
    force = multiplier * loaded.depth
    if force <= 1:
        return Tilted(multiplier, reward_lift, of_reward, reward_slope, 1 - force, reward_lift, reward_slope)
    lift = mass * (loaded.depth - 1 / multiplier) + reward_lift
    slope = mass / np.square(multiplier) + reward_slope
    return Tilted(multiplier, lift, mass * _excess(force - 1, force) + of_reward, slope, 0.0, reward_lift, reward_slope)


@inner()
def capped(
    columns: Columns, scratch: Scratch, column: int, loaded: Loaded, t: float, most: float, cap: float
) -> Tilted:
    """The tilt with the multiplier `most`, or the one whose KL is `cap` if that has a smaller multiplier."""
    jump = t * columns.table[column].jump
    most = min(most, (1 - 1 / _STEEPEST) / jump if jump > 0 else _STEEPEST / t)
    most_pull = pull_of(most, jump)
    pull = tried = min(most_pull, scratch.guesses[column] / t)
    low = 0.0
    high = np.inf
    for attempt in range(60):
        tried = pull
        stretch = 1 + jump * pull
        multiplier = most if pull == most_pull else pull / stretch
        found = tilted(columns, scratch, column, loaded, t, multiplier)
        divergence = multiplier * found.lift - found.surplus
        if pull == most_pull and divergence <= cap:
            return found
        if abs(divergence - cap) <= 1e-6 * cap or high - low <= 1e-14 * low:
            break
        if divergence < cap:
            low = pull
        else:
            high = pull
        # Newton's step on √KL, which is linear in the pull while the tilt is small.
        step = 2 * np.sqrt(divergence) * (np.sqrt(cap) - np.sqrt(divergence)) / (multiplier * found.slope)
        step *= stretch * stretch
        proposal = pull * np.exp(min(step / pull, 30.0)) if divergence > 1 else pull + step
        if not low < proposal < high or (attempt % 4 == 3 and high < np.inf):  # Newton's steps alone can circle.
            proposal = np.sqrt(max(low, 1e-4 * high) * high) if high < np.inf else 8 * pull
        pull = min(proposal, most_pull)
    scratch.guesses[column] = tried * t
    return found


@inner()
def piece(found: Tilted, gap: float, mass: float, rate: float, level: float) -> float:
    """At least the piece, for any multiplier up to mass / rate, and equal to it for that of `capped`."""
    price = mass / found.multiplier  # of a unit of KL: the rate, and more where the cap binds
    return price * found.surplus + (price / rate - 1) * level - mass * gap


@inner()
def worth(columns: Columns, successor: int, point: Floats) -> float:
    """t·w there."""
    return point[-1] * columns.successors[successor].height + point[columns.successors[successor].node]


@inner()
def greatest(columns: Columns, number: int, point: Floats) -> int:
    """The successor that holds the greatest w of a set, which is not empty."""
    best = columns.set_starts[number]
    for successor in range(best + 1, columns.set_starts[number + 1]):
        if worth(columns, successor, point) > worth(columns, best, point):
            best = successor
    return best


@inner(allocates=True)
def set_bests(columns: Columns, point: Floats) -> Floats:
    """The greatest t·w of each set; 0 for an empty one, which no column with a free atom has."""
    bests = np.zeros(len(columns.set_starts) - 1)
    for number in range(len(bests)):
        if columns.set_starts[number] < columns.set_starts[number + 1]:
            bests[number] = worth(columns, greatest(columns, number, point), point)
    return bests
