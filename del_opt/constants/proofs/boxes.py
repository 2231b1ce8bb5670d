"""Whether a tree of boxes proves that rates give an information of 1 against every confusing MDP (Result 17).

A confusing MDP has a policy that gains more than g, and each *group* of columns has a *mass* M in that policy's
stationary law. A box gives each group a range of masses. For any potential v and any t > 0, the MDPs of a box have

    Σ η KL ≥ min(1, −Σ over the groups of the greatest P_i(M)),
    P_i(M) ≤ κ Λ(t M / κ) + κ / η(i) − 1 − t M δ_v(i)   for every κ ≥ η(i),

where Λ is the surplus of Result 2, and η(i) is the rate of i's whole class.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, totals_by
from del_opt._support.compiled import compiled, inner
from del_opt.constants.proofs.forms import BoxTree, ChoiceSplit, MassSplit, NoGain
from del_opt.constants.proofs.groups import Groups
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.shapes import Damaged
from del_opt.divergences.k_inf import packed
from del_opt.divergences.tilts import (
    PackedLaws,
    load_reward,
    load_row,
    longest_row,
    moments,
    movable_variance,
    pull_of,
    set_tops,
    surplus,
    surplus_share,
    tilt,
)
from del_opt.model.validation import FLOAT64


class _Box(NamedTuple):
    root: int
    low: Floats
    high: Floats
    allowed: Bools


def box_flaws(network: Network, rates: Floats, tree: BoxTree, tol: float) -> Iterator[str]:
    laws = network.setting.laws
    form = laws.reward_form
    if form is None:
        yield f"boxes prove nothing about {laws.reward_model} rewards"
        return
    groups = Groups(network)
    in_numbers = packed(laws, form)
    law_rates = np.where(network.rigid, np.inf, totals_by(network.classes, rates)[network.classes])
    if not (law_rates > 0).all():
        yield "a proof by boxes needs a positive rate on every law"
        return
    try:
        for number, (box, point) in enumerate(_leaves(groups, tree, network.n_nodes)):
            if isinstance(point, NoGain):
                if not network.cannot_pass(point.potential)[groups.in_reach(box.root, box.allowed)].all():
                    yield f"in box {number}, some pair can pass its target where none should"
                continue
            potential = point[:-1] / point[-1]
            gaps = network.least_gaps_under(potential)
            masses = point[-1] * np.array([box.low[groups.of_column], box.high[groups.of_column]])
            masses[:, ~box.allowed] = 0
            pieces = pieces_at(in_numbers, network.bias_under(potential), network.columns, masses, law_rates, gaps)
            greatest = np.where(box.low == 0, 0, -np.inf)
            np.maximum.at(greatest, groups.of_column[box.allowed], pieces[box.allowed])
            given = -greatest.sum() - groups.size * FLOAT64 * np.abs(greatest).sum(where=greatest > -np.inf)
            if not given >= 1 - tol:
                yield f"in box {number}, the rates are shown to give {given:.9g} where 1 is needed"
    except Damaged as error:
        yield f"the boxes do not cover all flows: {error}"


def _leaves(groups: Groups, tree: BoxTree, n_nodes: int) -> Iterator[tuple[_Box, Floats | NoGain]]:
    everything = np.ones(len(groups.network.columns), dtype=bool)
    waiting = [_Box(root, low, np.ones(groups.size), everything) for root, low in enumerate(np.eye(groups.size))][::-1]
    for entry in tree.entries:
        if not waiting:
            raise Damaged("there are entries after the last box")
        box = waiting.pop()
        if isinstance(entry, MassSplit):
            waiting += _by_mass(box, entry)[::-1]
        elif isinstance(entry, ChoiceSplit):
            waiting += _by_choice(groups, box, entry)[::-1]
        elif isinstance(entry, NoGain):
            if len(entry.potential) != n_nodes:
                raise Damaged("a potential is not one number for each node")
            yield box, entry
        elif len(entry) == n_nodes + 1 and 0 < entry[-1] < np.inf and np.isfinite(entry / entry[-1]).all():
            yield box, entry
        else:
            raise Damaged("a point is not a finite potential and a positive number")
    if waiting:
        raise Damaged("some boxes have no entry")


def _by_mass(box: _Box, split: MassSplit) -> list[_Box]:
    if not (0 <= split.group < len(box.low) and box.low[split.group] <= split.mass <= box.high[split.group]):
        raise Damaged("a mass is split outside its box")
    below = box._replace(high=box.high.copy())
    above = box._replace(low=box.low.copy())
    below.high[split.group] = above.low[split.group] = split.mass
    return [below, above]


def _by_choice(groups: Groups, box: _Box, split: ChoiceSplit) -> list[_Box]:
    is_pair = groups.network.columns == split.pair
    group = groups.of_column[is_pair.argmax()]
    if not (is_pair.any() and groups.is_node[group]):
        raise Damaged("a choice is split at a pair that excludes no others")
    alone = is_pair | (groups.of_column != group)
    return [box._replace(allowed=box.allowed & alone), box._replace(allowed=box.allowed & ~is_pair)]


@compiled(error_model="numpy")
def pieces_at(laws: PackedLaws, bias: Floats, pairs: Ints, masses: Floats, rates: Floats, gaps: Floats) -> Floats:
    """For each pair, at least the greatest  mass·(lift − gap) − rate·KL  with rate·KL ≤ 1, at either of two masses."""
    pieces = np.zeros(len(pairs))
    chances = np.zeros(longest_row(laws))
    depths = np.zeros(len(chances))
    coin = np.zeros(2)
    coin_depths = np.zeros(2)
    tops = set_tops(laws, bias)
    blur = 0.0  # what rounding in the depths can add to a lift
    for state in range(len(bias)):
        blur = max(blur, 8 * FLOAT64 * abs(bias[state]))
    for at in range(len(pairs)):
        size, share = load_row(laws, pairs[at], bias, tops, chances, depths)
        sides, sigma, jump = load_reward(laws, pairs[at], coin, coin_depths)
        pieces[at] = -np.inf
        for end in range(len(masses)):
            mass = masses[end, at]
            gained = 0.0
            if mass > 0 and rates[at] < np.inf:
                gained = _most_gained(
                    chances[:size], depths[:size], share, coin[:sides], coin_depths[:sides], sigma, jump,
                    mass, rates[at],
                )  # fmt: skip
                gained += mass * blur * laws.moves
            piece = gained - mass * gaps[at]
            # `max` would pass over a NaN, and an overflow to −inf would pay for everything.
            pieces[at] = max(pieces[at], piece) if gained >= 0 and np.isfinite(piece) else np.inf
    return pieces


@inner()
def _most_gained(
    chances: Floats,
    depths: Floats,
    share: float,
    coin: Floats,
    coin_depths: Floats,
    sigma: float,
    jump: float,
    mass: float,
    rate: float,
) -> float:
    """The least  κ Λ(mass / κ) + κ / rate − 1  over some κ ≥ rate. Each κ gives a bound; the best has rate·KL = 1.

    `share` is the part of the row that is free. The search is in the pull, so it never passes a count's pole.
    """
    depth, _ = moments(chances, depths)
    coin_depth, _ = moments(coin, coin_depths)
    least = np.inf
    low = 0.0
    high = pull_of(mass / rate, jump)
    variance = movable_variance(sigma**2, jump, 1 / rate)
    if jump > 0:  # At this pull the reward alone gives an information above 1.
        high = min(high, 2 * jump / (rate * variance) + 2 / np.sqrt(rate * variance))
    pull = high if jump > 0 else min(high, 1e14 / (depth + coin_depth + sigma))
    for attempt in range(100):
        stretch = 1 + jump * pull
        multiplier = pull / stretch
        row = tilt(chances, depths, depth, multiplier)
        side = tilt(coin, coin_depths, coin_depth, multiplier)
        unbounded = pull * variance
        gained = share * surplus(chances, depths, row, multiplier) + surplus(coin, coin_depths, side, multiplier)
        gained += multiplier * unbounded * surplus_share(jump * pull)
        price = mass / multiplier
        least = min(least, price * gained + max(price / rate - 1, 0.0))

        information = rate * (multiplier * (share * row.lift + side.lift + unbounded) - gained)
        if abs(information - 1) < 1e-6 or (information < 1 and pull == high):
            break
        if information < 1:
            low = pull
        else:
            high = pull
        slope = share * row.slope + side.slope + variance * stretch**2
        growth = rate * multiplier**2 * slope / information / stretch  # of log KL in the log of the pull
        pull *= min(max(information ** (-1 / growth), 1e-2), 1e2)
        if not low < pull < high or attempt % 4 == 3:  # Newton's steps alone can go round in a circle.
            pull = np.sqrt(max(low, 1e-6 * high) * high)
    return least
