"""A lower estimate of the information against all confusing policies whose flow lies in one box, in compiled code.

Let each group's mass lie between `low` and `high`. A piece is convex in the mass, so it is greatest at one of the two
ends. At any point, then, such a policy needs an information of at least the smaller of `level` and

    bound = − Σ over groups of the greatest piece of its columns at its two ends.

The bound is concave in the point, and Newton's method raises it with each maximum smoothed. A poor point gives a poor
bound, never a wrong one.
"""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import Light, compiled, inner
from del_opt.constants.separators.travel.pieces import (
    NO_TOP,
    Columns,
    Loaded,
    Scratch,
    Tilted,
    assign,
    capped,
    largest,
    load,
    piece,
    records,
    set_bests,
    tilted,
    worth,
)

_FAINT = 1e-9  # a smaller weight in a smoothed maximum adds nothing to the derivatives
_MOST_STEPS = 120
_SETTLED = 0.06  # of the blur: a step that promises less is not taken
# A search over more than some twenty columns nearly always runs for long enough to pay for compiling.
SMALL_SEARCH = Light(seconds=9, entries=300)


class Box(NamedTuple):
    low: Floats
    high: Floats
    allowed: Bools
    """The columns that the policy may play."""


class Mixture(NamedTuple):
    """The pieces at a point, for each column and end, and their weights in the smoothed maxima."""

    pieces: np.recarray
    """Each has its `value`, its `multiplier` and its `weight`."""
    top_weights: Floats
    """For each successor, its weight in the smoothed greatest w of its set."""

    @classmethod
    def of(cls, columns: Columns) -> "Mixture":
        zeros = np.zeros((len(columns.table), 2))
        return cls(records(value=zeros, multiplier=zeros, weight=zeros), np.zeros(len(columns.successors)))


class Evaluated(NamedTuple):
    smoothed: float
    bound: float
    bests: Floats
    """The smoothed greatest t·w of each set."""


class Task(NamedTuple):
    columns: Columns
    scratch: Scratch
    mixture: Mixture
    rates: Floats
    """For each column, the rate at which its law is sampled."""
    level: float


@inner(allocates=True)
def _evaluate(task: Task, box: Box, point: Floats, blur: float, top_blur: float) -> Evaluated:
    """Fill in the mixture. `blur` and `top_blur` are the widths over which the maxima are smoothed."""
    columns, scratch, mixture, rates, level = task
    t = point[-1]
    bests = _smoothed_tops(columns, point, top_blur, mixture.top_weights)

    # A group with no mass has the piece 0, which the first of its columns carries.
    greatest = np.full(len(box.low), -np.inf)
    for column in range(len(rates)):
        mixture.pieces[column, 0].value = mixture.pieces[column, 1].value = -np.inf
        if not box.allowed[column]:
            continue
        group = columns.table[column].group
        low = box.low[group]
        high = box.high[group]
        if low == 0 and greatest[group] == -np.inf:
            mixture.pieces[column, 0].value = greatest[group] = 0.0
        loaded = load(columns, scratch, column, point, bests)
        rate = rates[column]
        found = capped(columns, scratch, column, loaded, t, high / rate, level / rate)
        mixture.pieces[column, 1].value = piece(found, loaded.gap, high, rate, level)
        mixture.pieces[column, 1].multiplier = found.multiplier
        if 0 < low < high:
            if low / rate < found.multiplier:
                found = tilted(columns, scratch, column, loaded, t, low / rate)
            mixture.pieces[column, 0].value = piece(found, loaded.gap, low, rate, level)
            mixture.pieces[column, 0].multiplier = found.multiplier
        greatest[group] = max(greatest[group], mixture.pieces[column, 0].value, mixture.pieces[column, 1].value)

    sums = np.zeros(len(box.low))
    for column in range(len(rates)):
        for end in range(2):
            below = (mixture.pieces[column, end].value - greatest[columns.table[column].group]) / blur
            mixture.pieces[column, end].weight = np.exp(below) if below > -30 else 0.0
            sums[columns.table[column].group] += mixture.pieces[column, end].weight
    for column in range(len(rates)):
        for end in range(2):
            mixture.pieces[column, end].weight /= sums[columns.table[column].group]

    total = spread = rounding = 0.0
    size = largest(point) + largest(bests)
    for group in range(len(sums)):
        total += greatest[group]
        spread += blur * np.log(sums[group])
        rounding += 1e-14 * (box.high[group] * size + abs(greatest[group]))
    if not np.isfinite(total + spread):
        return Evaluated(-np.inf, -np.inf, bests)
    # The barrier keeps t from collapsing to 0, from where the boxes inside this one could not bring it back.
    return Evaluated(blur * np.log(t) - total - spread, -total - rounding, bests)


@inner(allocates=True)
def _smoothed_tops(columns: Columns, point: Floats, blur: float, weights: Floats) -> Floats:
    bests = set_bests(columns, point)
    for number in range(len(bests)):
        successors = range(columns.set_starts[number], columns.set_starts[number + 1])
        total = 0.0
        for successor in successors:
            weights[successor] = np.exp((worth(columns, successor, point) - bests[number]) / blur)
            total += weights[successor]
        for successor in successors:
            weights[successor] /= total
        bests[number] += blur * np.log(max(total, 1.0))
    return bests


class _Local(NamedTuple):
    """One piece's derivatives, on the few coordinates that it has: t, its set's greatest t·w, and some nodes."""

    places: Ints
    slot_of: Ints
    slopes: Floats
    bends: Floats
    pulls: Floats
    centre: Floats


@inner()
def _slot(local: _Local, count: int, place: int) -> tuple[int, int]:
    """The slot of a coordinate, and how many slots are then in use."""
    slot = local.slot_of[place]
    if slot < count and local.places[slot] == place:
        return slot, count
    local.places[count] = place
    local.slot_of[place] = count
    local.slopes[count] = local.pulls[count] = local.centre[count] = 0.0
    for other in range(count + 1):
        local.bends[count, other] = local.bends[other, count] = 0.0
    return count, count + 1


@inner()
def _differentiate(task: Task, column: int, loaded: Loaded, found: Tilted, t: float, local: _Local) -> int:
    """The slopes of t (lift − δ), and the bends of the surplus over α². Returns the number of slots."""
    columns = task.columns
    scratch = task.scratch
    n_nodes = columns.n_nodes
    _, count = _slot(local, 0, n_nodes)  # Slot 0 is t.
    own, count = _slot(local, count, columns.table[column].source)
    local.slopes[own] = -1.0
    local.slopes[0] = found.reward_lift / t - columns.table[column].gap
    local.bends[0, 0] = found.reward_slope / np.square(t)
    for atom in range(columns.table[column].start + loaded.size, columns.table[column].stop):
        slot, count = _slot(local, count, columns.atoms[atom].node)
        local.slopes[slot] += columns.atoms[atom].chance
        if loaded.size:  # The offsets of a whole row cancel.
            local.slopes[0] += columns.atoms[atom].chance * columns.atoms[atom].offset
    if loaded.size == 0:
        return count

    # An atom's value has the slopes z = (offset, its node). The bends are Σ (q² / p) (z − centre)².
    left = columns.table[column].mass
    total = 0.0
    for place in range(loaded.size):
        atom = scratch.atoms[place]
        slot, count = _slot(local, count, columns.atoms[atom].node)
        offset = columns.atoms[atom].offset
        ratio = 1 / (found.floor + found.multiplier * scratch.depths[place])
        chance = columns.atoms[atom].chance * ratio
        weight = chance * ratio
        left -= chance
        total += weight
        local.slopes[0] += chance * offset
        local.slopes[slot] += chance
        local.pulls[0] += weight * offset
        local.pulls[slot] += weight
        local.bends[0, 0] += weight * offset * offset
        local.bends[0, slot] += weight * offset
        local.bends[slot, 0] += weight * offset
        local.bends[slot, slot] += weight

    if found.floor > 0:
        for slot in range(count):
            local.centre[slot] = local.pulls[slot] / total
    else:  # What is left goes to the ceiling, which is then the centre.
        if loaded.top == NO_TOP:
            slot, count = _slot(local, count, n_nodes + 1 + columns.table[column].set)
            local.centre[0] = columns.table[column].ceiling
        else:
            slot, count = _slot(local, count, columns.atoms[loaded.top].node)
            local.centre[0] = columns.atoms[loaded.top].offset + columns.atoms[loaded.top].headroom
        local.centre[slot] = 1.0
        local.slopes[0] += left * local.centre[0]
        local.slopes[slot] += left
    for row in range(count):
        for slot in range(count):
            local.bends[row, slot] += (total * local.centre[row] - local.pulls[row]) * local.centre[slot]
            local.bends[row, slot] -= local.centre[row] * local.pulls[slot]
    return count


@inner()
def _hold_divergence(local: _Local, count: int, point: Floats, bests: Floats) -> None:
    """At its cap a piece is homogeneous in the point, so it has no bend along the ray."""
    along = 0.0
    for row in range(count):
        place = local.places[row]
        local.centre[row] = point[place] if place < len(point) else bests[place - len(point)]
    for row in range(count):
        local.pulls[row] = 0.0
        for slot in range(count):
            local.pulls[row] += local.bends[row, slot] * local.centre[slot]
        along += local.pulls[row] * local.centre[row]
    for row in range(count if along > 0 else 0):
        for slot in range(count):
            local.bends[row, slot] -= local.pulls[row] * local.pulls[slot] / along


@inner(allocates=True)
def _derivatives(
    task: Task, box: Box, point: Floats, bests: Floats, blur: float, local: _Local
) -> tuple[Floats, Floats]:
    """Those of minus the smoothed bound, in the point and then in the greatest t·w of each set as coordinates."""
    columns, scratch, mixture, rates, _ = task
    size = len(point) + len(bests)
    t = point[-1]
    bends = np.zeros((size, size))
    by_group = np.zeros((len(box.low), size))
    for column in range(len(rates)):
        group = columns.table[column].group
        for end in range(2):
            weight = mixture.pieces[column, end].weight
            mass = box.high[group] if end else box.low[group]
            if weight < _FAINT or mass == 0:
                continue
            loaded = load(columns, scratch, column, point, bests)
            multiplier = mixture.pieces[column, end].multiplier
            count = _differentiate(
                task, column, loaded, tilted(columns, scratch, column, loaded, t, multiplier), t, local
            )
            if multiplier < mass / rates[column]:
                _hold_divergence(local, count, point, bests)
            for row in range(count):
                by_group[group, local.places[row]] += weight * mass * local.slopes[row]
                for slot in range(count):
                    own = multiplier * local.bends[row, slot]
                    of_blur = mass * local.slopes[row] * local.slopes[slot] / blur
                    bends[local.places[row], local.places[slot]] += weight * mass * (own + of_blur)

    slopes = np.zeros(size)
    for group in range(len(box.low)):
        for row in range(size):
            if by_group[group, row] != 0:
                slopes[row] += by_group[group, row]
                for slot in range(size):
                    bends[row, slot] -= by_group[group, row] * by_group[group, slot] / blur
    return slopes, bends


@inner()
def _fold_top(columns: Columns, number: int, weights: Floats, blur: float, slopes: Floats, bends: Floats) -> float:
    """The chain rule through the smoothed greatest t·w of a set, whose coordinate is the last that is left.

    It returns the entropy of the set's weights, times the mass that goes to its best state.
    """
    t = columns.n_nodes
    last = t + 1 + number
    pull = slopes[last]
    if pull == 0 and bends[last, last] == 0:
        return 0.0
    successors = range(columns.set_starts[number], columns.set_starts[number + 1])
    mean_height = entropy = 0.0
    for successor in successors:
        mean_height += weights[successor] * columns.successors[successor].height
        entropy -= weights[successor] * np.log(max(weights[successor], 1e-300))

    # The greatest t·w has the slope `weights` in the nodes and `mean_height` in t. Columns first, and then rows.
    bends[last, last] -= pull / blur
    for row in range(last + 1):
        if bends[row, last] != 0:
            bends[row, t] += bends[row, last] * mean_height
            for successor in successors:
                bends[row, columns.successors[successor].node] += bends[row, last] * weights[successor]
    slopes[t] += pull * mean_height
    for slot in range(last):
        bends[t, slot] += mean_height * bends[last, slot]
    for successor in successors:
        node = columns.successors[successor].node
        height = columns.successors[successor].height
        slopes[node] += pull * weights[successor]
        for slot in range(last):
            bends[node, slot] += weights[successor] * bends[last, slot]
        bend = pull * weights[successor] / blur
        bends[node, node] += bend
        bends[node, t] += bend * height
        bends[t, node] += bend * height
        bends[t, t] += bend * np.square(height)
    return max(pull, 0.0) * entropy


@inner(allocates=True)
def _newton_step(slopes: Floats, bends: Floats, floors: Floats) -> Floats:
    """Solve (bends + floors) step = −slopes by Cholesky's method, with no pivot below its floor."""
    size = len(floors)
    upper = np.zeros((size, size))
    step = np.zeros(size)
    for row in range(size):
        rest = upper[row, row:]
        for place in range(len(rest)):
            rest[place] = bends[row + place, row]
        side = -slopes[row]
        for earlier in range(row):
            above = upper[earlier, row:]
            share = above[0]
            side -= share * step[earlier]
            for place in range(len(rest) if share != 0 else 0):
                rest[place] -= share * above[place]
        pivot = np.sqrt(max(rest[0], 0.0) + floors[row] + 1e-13 * abs(bends[row, row]))
        for place in range(len(rest)):
            rest[place] /= pivot
        rest[0] = pivot
        step[row] = side / pivot
    for row in range(size - 1, -1, -1):
        side = step[row]
        for later in range(row + 1, size):
            side -= upper[row, later] * step[later]
        step[row] = side / upper[row, row]
    return step


@compiled(light=SMALL_SEARCH, error_model="numpy")
def raise_bound(task: Task, box: Box, point: Floats, blur: float, finest: float) -> tuple[float, float, int]:
    """Move `point` until the bound reaches the level, or clearly cannot. `blur` falls to no less than `finest`.

    It returns the bound, the last blur and the number of evaluations. Unless the level is reached, the task's mixture
    is then the flow that stands in the way.
    """
    level = task.level
    size = len(point)
    local = _Local(
        np.zeros(size + 1, np.int64), np.zeros(size + len(task.columns.set_starts), np.int64), np.zeros(size + 1),
        np.zeros((size + 1, size + 1)), np.zeros(size + 1), np.zeros(size + 1),
    )  # fmt: skip
    here = _evaluate(task, box, point, blur, 1e-300)
    if here.bound >= level:
        return here.bound, blur, 1

    current = point.copy()
    trial = point.copy()
    floors = np.zeros(size)
    damping = 1e-2
    evaluations = 1
    if len(task.columns.successors):
        here = _evaluate(task, box, current, blur, blur)
        evaluations += 1
    for _ in range(_MOST_STEPS):
        slopes, bends = _derivatives(task, box, current, here.bests, blur, local)
        top_entropy = 0.0
        for number in range(len(here.bests) - 1, -1, -1):
            top_entropy += _fold_top(task.columns, number, task.mixture.top_weights, blur, slopes, bends)
        slopes[size - 1] -= blur / current[-1]
        bends[size - 1, size - 1] += blur / np.square(current[-1])
        scale = largest(current)
        for place in range(size):
            floors[place] = damping * blur / np.square(scale)
        step = _newton_step(slopes, bends, floors)
        promised = 0.0
        for place in range(size):
            promised -= slopes[place] * step[place]

        length = 0.0
        is_worth_a_step = promised > _SETTLED * blur
        if is_worth_a_step:
            # t stays positive, and the point does not leap.
            length = min(1.0, 4 * scale / largest(step), 0.8 * current[-1] / max(-step[-1], 1e-300))
            for _ in range(25):
                for place in range(size):
                    trial[place] = current[place] + length * step[place]
                there = _evaluate(task, box, trial, blur, blur)
                evaluations += 1
                rise = there.smoothed - here.smoothed
                if rise > 0.05 * length * promised:
                    break
                length *= min(0.5, max(0.1, length * promised / (2 * (length * promised - rise))))
            else:
                length = 0.0
        if length > 0:
            damping = max(damping / 8, 1e-9) if length == 1 else min(damping / length, 1e6)
            here = there
            assign(current, trial)
            if here.bound >= level:
                break
            continue

        # This is the smoothed optimum. No point can pass the mixture's own information.
        most = blur - _mixed(task.mixture) + blur * top_entropy
        if blur <= finest or most < level:
            if is_worth_a_step:  # The line search failed, and left its last trial in the mixture.
                _evaluate(task, box, current, blur, blur)
            break
        blur = max(blur / 4, finest)
        here = _evaluate(task, box, current, blur, blur)
        evaluations += 1
    assign(point, current)
    return here.bound, blur, evaluations


@inner()
def _mixed(mixture: Mixture) -> float:
    total = 0.0
    for column in range(len(mixture.pieces)):
        for end in range(2):
            if mixture.pieces[column, end].weight > 0:
                total += mixture.pieces[column, end].weight * mixture.pieces[column, end].value
    return total


class Obstacle(NamedTuple):
    """The mixture of a box whose bound falls short, for each column."""

    masses: Floats
    information: Floats
    """The slope of the bound in the column's rate."""
    by_mass: Floats
    """How much less its piece is at the group's mean mass than at the mixture of the two ends."""
    by_choice: Floats
    """How much less again at the column's own part of that mass."""


@compiled(light=Light(seconds=1), error_model="numpy")
def obstacle(task: Task, box: Box, point: Floats) -> Obstacle:
    """What the mixture that `raise_bound` left is made of, and what it owes to the width of the box."""
    columns, scratch, mixture, rates, level = task
    count = len(rates)
    found = Obstacle(np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count))
    totals = np.zeros(len(box.low))
    for column in range(count):
        group = columns.table[column].group
        found.masses[column] = (
            mixture.pieces[column, 0].weight * box.low[group] + mixture.pieces[column, 1].weight * box.high[group]
        )
        totals[group] += found.masses[column]

    t = point[-1]
    bests = set_bests(columns, point)
    for column in range(count):
        group = columns.table[column].group
        own = found.masses[column]
        if own <= _FAINT * box.high[group]:
            continue
        rate = rates[column]
        loaded = load(columns, scratch, column, point, bests)
        # The gaps are linear in the mass, so they are left out of these differences.
        mixed = 0.0
        for end in range(2):
            mass = box.high[group] if end else box.low[group]
            if mass > 0 and mixture.pieces[column, end].weight > 0:
                at_end = capped(columns, scratch, column, loaded, t, mass / rate, level / rate)
                mixed += mixture.pieces[column, end].weight * piece(at_end, 0.0, mass, rate, level)
                divergence = at_end.multiplier * at_end.lift - at_end.surplus
                found.information[column] += (
                    mixture.pieces[column, end].weight * divergence * mass / at_end.multiplier / rate
                )
        at_mean = capped(columns, scratch, column, loaded, t, totals[group] / rate, level / rate)
        at_own = capped(columns, scratch, column, loaded, t, own / rate, level / rate)
        shared = own / totals[group] * piece(at_mean, 0.0, totals[group], rate, level)
        found.by_mass[column] = mixed - shared
        found.by_choice[column] = shared - piece(at_own, 0.0, own, rate, level)
    return found
