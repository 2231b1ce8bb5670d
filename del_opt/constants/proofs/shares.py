"""Whether trees of shares prove a flow feasible under a stationary horizon (Result 22).

A *law* of the base MDP shows at many columns. Its *share* is the information that it gives, and its *part* is the
fraction of that which its reward gives. The shares of an MDP against which the rates fail sum to less than 1. It is
confusing only if some *exit pair*, a column at home, has a positive

    excess(i) = r_ψ(i) − r(i) + (p_ψ − p)(·|i)·(h + V) + p(·|i)·V − δ(i),

where V is 0 at home, and at an away state the greatest excess of its pairs. The leaves cover all such shares. In each,
one backward pass gives every pair the greatest lift that its law's ranges allow.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, totals_by
from del_opt._support.compiled import compiled
from del_opt._support.size_limits import require_within
from del_opt.constants.proofs.forms import ShareTree, ShareTrees
from del_opt.constants.proofs.network import Network
from del_opt.divergences.balls import Side, lift_within
from del_opt.divergences.k_inf import packed
from del_opt.divergences.tilts import PackedLaws, load_reward, load_row, longest_row
from del_opt.episodic.layout import NONE
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.model.validation import FLOAT64

# The lines of a box, which has a column for each law.
_LEAST_SHARE, _MOST_SHARE, _LEAST_PART, _MOST_PART = range(4)


class _Loop(NamedTuple):
    """All that compiled code needs. The arrays from `pairs` to `is_away` are those of the columns."""

    packed_laws: PackedLaws
    heights: Floats
    pairs: Ints
    states: Ints
    laws: Ints
    gaps: Floats
    is_away: Bools
    reward_rates: Floats
    row_rates: Floats
    """How often each law's reward and row are seen; inf if a kept pair shows it. The last stage shows no row."""
    rounding: float
    """What rounding in the depths can add to a lift."""


def share_flaws(network: Network, rates: Floats, proof: ShareTrees, tol: float) -> Iterator[str]:
    setting = network.setting
    structure = setting.structure
    if not (isinstance(structure, LoopStructure) and structure.links_stages) or setting.laws.reward_form is None:
        yield "shares prove something only of a stationary horizon with Bernoulli, Gaussian or Poisson rewards"
        return
    loop = _loop(network, structure, rates / (1 - tol))
    whole = np.tile([[0.0], [1.0], [0.0], [1.0]], len(loop.row_rates))
    stages = structure.problem.layout.layers[loop.states]
    backwards = np.flatnonzero(loop.is_away)[::-1]
    exits = np.flatnonzero(~loop.is_away)
    order = np.append(backwards, exits)

    # An exit pair needs no tree if no laws at all lift it by more than rounding, or if none in the whole box do.
    unseen = _loop(network, structure, 0 * rates)._replace(rounding=0.0)
    can_pass = ~(_optimistic_excesses(unseen, whole, order) <= setting.rounding.of_values[loop.pairs])
    is_open = can_pass & ~(_optimistic_excesses(loop, whole, order) <= 0)
    trees = {tree.exit_pair: tree for tree in proof.trees}
    for column in exits[is_open[exits]].tolist():
        pair = int(loop.pairs[column])
        later = np.append(backwards[stages[backwards] > stages[column]], column)
        if pair not in trees or not _holds(loop, whole, later, trees[pair]):
            yield f"the rates are not shown to give 1 against the MDPs that gain by {setting.mdp.pair_name(pair)}"


def _loop(network: Network, structure: LoopStructure, rates: Floats) -> _Loop:
    setting = network.setting
    assert setting.laws.reward_form is not None
    pairs = network.columns
    states = pairs // setting.mdp.n_actions
    groups, laws = np.unique(structure.groups[pairs], return_inverse=True)

    def law_rates(shows: Bools) -> Floats:
        is_known = np.isin(groups, structure.groups[setting.homes.kept.ravel() & shows]) | (groups == NONE)
        return np.where(is_known, np.inf, totals_by(laws, rates * shows[pairs], len(groups)))

    return _Loop(
        packed_laws=packed(setting.laws, setting.laws.reward_form),
        heights=setting.plan.heights.copy(),
        pairs=pairs,
        states=states,
        laws=laws,
        gaps=setting.least_gaps[pairs],
        is_away=setting.homes.home[states] < 0,
        reward_rates=law_rates(setting.mdp.available.ravel()),
        row_rates=law_rates(structure.problem.layout.shows_row),
        rounding=8 * FLOAT64 * float(np.abs(setting.plan.heights).max()),
    )


def _holds(loop: _Loop, whole: Floats, order: Ints, tree: ShareTree) -> bool:
    """Whether the tree is whole, and leaves the last column of `order` no excess in any leaf."""
    is_split = tree.pairs >= 0
    waiting = 1 + np.cumsum(np.where(is_split, 1, -1))
    if not len(waiting) or waiting[-1] or not waiting[:-1].all():
        return False
    laws = np.where(is_split, loop.laws[np.searchsorted(loop.pairs[:-1], tree.pairs)], -1)
    require_within("dense_entries", whole.size * (1 + int(waiting.max())))
    stack = np.tile(whole, (1 + waiting.max(), 1, 1))
    return _all_leaves_hold(
        loop, order, stack, laws, np.where(tree.of_parts, _LEAST_PART, _LEAST_SHARE), tree.values.copy()
    )


@compiled(error_model="numpy")
def _all_leaves_hold(loop: _Loop, order: Ints, stack: Floats, laws: Ints, lines: Ints, values: Floats) -> bool:
    top = 0
    for at in range(len(laws)):
        box = stack[top]
        law = laws[at]
        if law < 0:
            if not _optimistic_excesses(loop, box, order)[order[-1]] <= 0:
                return False
            top -= 1
            continue
        if not box[lines[at], law] < values[at] < box[lines[at] + 1, law]:
            return False

        # The lower half goes on top of the stack, and the upper one stays.
        top += 1
        for line in range(4):
            for other in range(box.shape[1]):
                stack[top, line, other] = box[line, other]
        stack[top, lines[at] + 1, law] = values[at]
        box[lines[at], law] = values[at]
        spare = 1.0  # The shares sum to less than this.
        for other in range(box.shape[1]):
            spare -= box[_LEAST_SHARE, other]
        for other in range(box.shape[1]):
            box[_MOST_SHARE, other] = min(box[_MOST_SHARE, other], box[_LEAST_SHARE, other] + max(spare, 0.0))
    return True


@compiled(error_model="numpy")
def _optimistic_excesses(loop: _Loop, box: Floats, order: Ints) -> Floats:
    """At least the excess of each column in `order`, which runs from the last stage to the first, within the box."""
    laws = loop.packed_laws
    excesses = np.zeros(len(loop.pairs))
    values = np.zeros(len(loop.heights))
    is_valued = np.zeros(len(values), np.bool_)
    bias = loop.heights.copy()
    chances = np.zeros(longest_row(laws))
    depths = np.zeros(len(chances))
    coin = np.zeros(2)
    coin_depths = np.zeros(2)
    tops = np.zeros(len(laws.set_starts) - 1)
    has_top = np.zeros(len(tops), np.bool_)
    for at in order:
        pair = loop.pairs[at]
        law = loop.laws[at]
        own_set = laws.set_of[pair]
        if not has_top[own_set]:  # A set lies within the next stage, whose values are final.
            for place in range(laws.set_starts[own_set], laws.set_starts[own_set + 1]):
                if not has_top[own_set] or bias[laws.set_states[place]] > tops[own_set]:
                    tops[own_set] = bias[laws.set_states[place]]
                    has_top[own_set] = True

        size, mass = load_row(laws, pair, bias, tops, chances, depths)
        sides, sigma, jump = load_reward(laws, pair, coin, coin_depths)
        row = Side(chances[:size], depths[:size], mass, 0.0, 0.0, loop.row_rates[law])
        reward = Side(coin[:sides], coin_depths[:sides], 1.0, sigma, jump, loop.reward_rates[law])
        lift, _, _ = lift_within(row, reward, box[_MOST_SHARE, law], box[_LEAST_PART, law], box[_MOST_PART, law])
        excess = lift * (1 + 1e-13) + loop.rounding * (lift > 0) - loop.gaps[at]
        for entry in range(laws.indptr[pair], laws.indptr[pair + 1]):
            excess += laws.probabilities[entry] * values[laws.next_states[entry]]
        excesses[at] = np.inf if np.isnan(excess) else excess

        state = loop.states[at]
        if loop.is_away[at] and (not is_valued[state] or excesses[at] > values[state]):
            is_valued[state] = True
            values[state] = excesses[at]
            bias[state] = loop.heights[state] + excesses[at]
    return excesses
