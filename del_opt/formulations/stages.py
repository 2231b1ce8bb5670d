"""The loop of a stationary horizon, whose columns at different stages show one *law* of the base MDP.

Such a loop has one home, and its away states lead only to later stages. So a confusing MDP has an *exit pair*, a column
at home, that gains on optimal play if play then acts at its best until it is home again. One backward pass values that.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, totals_by
from del_opt._support.compiled import compiled
from del_opt._support.size_limits import require_within
from del_opt.divergences.balls import Side, lift_within
from del_opt.divergences.k_inf import packed
from del_opt.divergences.tilts import PackedLaws, load_reward, load_row, longest_row
from del_opt.episodic.layout import NONE
from del_opt.episodic.loop_structure import LoopStructure
from del_opt.formulations.network import Network
from del_opt.model.validation import FLOAT64
from del_opt.structures.base import Structure


def has_shared_stages(structure: Structure) -> bool:
    return isinstance(structure, LoopStructure) and structure.links_stages


# The lines of a *box*, which has a column for each law. A law's *share* is the information that it gives, and its
# *part* is the fraction of that which its reward gives.
LEAST_SHARE, MOST_SHARE, LEAST_PART, MOST_PART = range(4)


class LawRates(NamedTuple):
    """How often each law's reward and row are seen; inf if a kept pair shows it. The last stage shows no row."""

    rewards: Floats
    rows: Floats


class Columns(NamedTuple):
    pairs: Ints
    states: Ints
    laws: Ints
    gaps: Floats
    is_away: Bools


class Setting(NamedTuple):
    """All that compiled code needs of the loop."""

    laws: PackedLaws
    heights: Floats
    columns: Columns
    blur: float
    """What rounding in the depths can add to a lift."""


class OptimisticValues(NamedTuple):
    """The most that alternatives can do, by state and by column."""

    values: Floats
    """What can be gained from each state on, before play is home again."""
    choices: Ints
    """The column that gains it; −1 at home."""
    excesses: Floats
    """The same from each column on, less its gap."""
    lifts: Floats
    parts: Floats
    strays: Floats
    """About how much of the row goes to its best state, which is in `best_states`."""
    best_states: Ints


@dataclass(frozen=True, eq=False)
class Stages:
    network: Network

    @cached_property
    def structure(self) -> LoopStructure:
        structure = self.network.question.structure
        assert isinstance(structure, LoopStructure)
        return structure

    @cached_property
    def columns(self) -> Columns:
        network = self.network
        pairs = network.columns
        states = pairs // network.question.mdp.n_actions
        groups = self.structure.groups[pairs]
        gaps = network.gaps - network.question.rounding.gap_errors[pairs]
        return Columns(pairs, states, np.unique(groups, return_inverse=True)[1], gaps, network.homes.home[states] < 0)

    @cached_property
    def first_pairs(self) -> Ints:
        """The first pair of each law, which names it. The columns at which all is known are one more law."""
        return self.columns.pairs[np.unique(self.columns.laws, return_index=True)[1]]

    @property
    def n_laws(self) -> int:
        return len(self.first_pairs)

    @cached_property
    def shows_row(self) -> Bools:
        return self.structure.problem.layout.shows_row[self.columns.pairs]

    @cached_property
    def known(self) -> tuple[Bools, Bools]:
        """For each law, whether a kept pair shows its reward, and its row."""
        groups = self.structure.groups
        kept = self.network.homes.kept.ravel()
        own = groups[self.first_pairs]
        of_rows = groups[kept & self.structure.problem.layout.shows_row]
        return np.isin(own, groups[kept]) | (own == NONE), np.isin(own, of_rows) | (own == NONE)

    @cached_property
    def base_laws(self) -> tuple[Floats, Floats]:
        """Each law's row, over the states of the base MDP, and its mean reward."""
        problem = self.structure.problem
        remedy = "A stationary horizon holds the rows of its base MDP as a dense array."
        require_within("dense_entries", 4 * self.n_laws * problem.mdp.n_states, remedy)
        pairs = problem.layout.base_pairs[self.first_pairs]
        return problem.mdp.kernel[pairs].toarray(), problem.mdp.rewards.ravel()[pairs]

    @cached_property
    def unknown(self) -> tuple[Bools, Bools]:
        """The means and the entries of `base_laws` that an alternative may change."""
        freedom = self.structure.freedom
        known_rewards, known_rows = self.known
        possible = (self.base_laws[0] > 0) | freedom.support
        # A law's first pair is at its earliest stage, so it shows a row if any does.
        in_scope = self.structure.base_scope.free_entries(self.first_pairs)
        of_rewards = self.network.question.laws.free_rewards[self.first_pairs] & ~known_rewards
        return of_rewards, possible & in_scope & ~known_rows[:, None] & freedom.transitions

    @cached_property
    def arrivals(self) -> tuple[Ints, Ints]:
        """Lines of the loop's states by base state, and each column's line. The last is for those that show no row."""
        layout = self.structure.problem.layout
        positions = np.vstack([layout.positions, np.full(len(layout.start), NONE)])
        return positions, np.where(self.shows_row, layout.pair_next_layers[self.columns.pairs], layout.n_layers)

    def law_rates(self, rates: Floats) -> LawRates:
        known_rewards, known_rows = self.known
        of_rewards = totals_by(self.columns.laws, rates, self.n_laws)
        of_rows = totals_by(self.columns.laws, rates * self.shows_row, self.n_laws)
        return LawRates(np.where(known_rewards, np.inf, of_rewards), np.where(known_rows, np.inf, of_rows))

    @cached_property
    def _backwards(self) -> tuple[Ints, Ints]:
        """The away columns from the last stage to the first, and for each stage how many come after it."""
        away = np.flatnonzero(self.columns.is_away)[::-1]
        layout = self.structure.problem.layout
        return away, np.searchsorted(-layout.layers[self.columns.states[away]], -np.arange(layout.n_layers))

    def order_for(self, exit_pairs: Ints | list[int]) -> Ints:
        """The columns that a backward pass must value for these exit pairs, and then the exit pairs."""
        away, later = self._backwards
        first_stage = self.structure.problem.layout.layers[self.columns.states[exit_pairs]].min(initial=len(later) - 1)
        return np.concatenate([away[: later[first_stage]], exit_pairs]).astype(np.int64)

    @cached_property
    def exit_pairs(self) -> Ints:
        """Those that some alternative lifts above their targets by more than rounding."""
        exit_pairs = np.flatnonzero(~self.columns.is_away)
        unseen = self.law_rates(np.zeros(len(self.columns.pairs)))
        excesses = optimistic_values(
            self.setting._replace(blur=0.0), unseen, self.whole_box(), self.order_for(exit_pairs)
        ).excesses
        rounding = self.network.question.rounding
        pairs = self.columns.pairs[exit_pairs]
        return exit_pairs[~(excesses[exit_pairs] <= rounding.of_values[pairs] + 2 * rounding.gap_errors[pairs])]

    @cached_property
    def setting(self) -> Setting:
        question = self.network.question
        assert question.laws.reward_form is not None
        heights = question.plan.heights.copy()
        blur = 8 * FLOAT64 * float(np.abs(heights).max())
        return Setting(packed(question.laws, question.laws.reward_form), heights, self.columns, blur)

    def whole_box(self) -> Floats:
        return np.tile([[0.0], [1.0], [0.0], [1.0]], self.n_laws)


@compiled(error_model="numpy")
def halve(boxes: Floats, place: int, law: int, line: int, value: float) -> None:
    """Split a box at a value between this line and the next. The upper half stays, and the lower one follows it."""
    taken = 0.0
    for other in range(boxes.shape[2]):
        for each in range(4):
            boxes[place + 1, each, other] = boxes[place, each, other]
    boxes[place + 1, line + 1, law] = value
    box = boxes[place]
    box[line, law] = value
    for other in range(boxes.shape[2]):
        taken += box[LEAST_SHARE, other]
    # The shares sum to less than 1.
    for other in range(boxes.shape[2]):
        box[MOST_SHARE, other] = min(box[MOST_SHARE, other], box[LEAST_SHARE, other] + max(1 - taken, 0.0))


@compiled(error_model="numpy", nogil=True)
def optimistic_values(setting: Setting, rates: LawRates, box: Floats, order: Ints) -> OptimisticValues:
    """Upper estimates over the alternatives in a box, for the columns in `order`.

    Each column takes the alternative that suits it best, though those of one law must agree.
    """
    laws, heights, columns, blur = setting
    count = len(columns.pairs)
    choices = np.zeros(len(heights), np.int64)
    bias = np.zeros(len(heights))
    for state in range(len(heights)):
        choices[state] = -1
        bias[state] = heights[state]
    found = OptimisticValues(
        np.zeros(len(heights)), choices, np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count),
        np.zeros(count, np.int64),
    )  # fmt: skip
    chances = np.zeros(longest_row(laws))
    depths = np.zeros(len(chances))
    coin = np.zeros(2)
    coin_depths = np.zeros(2)
    tops = np.zeros(len(laws.set_starts) - 1)
    best_states = np.zeros(len(tops), np.int64)  # 1 more than the state, once it is known
    for at in order:
        pair = columns.pairs[at]
        law = columns.laws[at]
        # A set lies within the next stage, whose values are final.
        own_set = laws.set_of[pair]
        if best_states[own_set] == 0:
            for place in range(laws.set_starts[own_set], laws.set_starts[own_set + 1]):
                if best_states[own_set] == 0 or bias[laws.set_states[place]] > tops[own_set]:
                    tops[own_set] = bias[laws.set_states[place]]
                    best_states[own_set] = laws.set_states[place] + 1

        size, mass = load_row(laws, pair, bias, tops, chances, depths)
        sides, sigma, jump = load_reward(laws, pair, coin, coin_depths)
        row = Side(chances[:size], depths[:size], mass, 0.0, 0.0, rates.rows[law])
        reward = Side(coin[:sides], coin_depths[:sides], 1.0, sigma, jump, rates.rewards[law])
        lift, part, stray = lift_within(row, reward, box[MOST_SHARE, law], box[LEAST_PART, law], box[MOST_PART, law])
        excess = lift * (1 + 1e-13) + blur * (lift > 0) - columns.gaps[at]
        for entry in range(laws.indptr[pair], laws.indptr[pair + 1]):
            excess += laws.probabilities[entry] * found.values[laws.next_states[entry]]
        if np.isnan(excess):
            excess = np.inf
        found.excesses[at] = excess
        found.lifts[at] = lift
        found.parts[at] = part
        found.strays[at] = stray
        found.best_states[at] = best_states[own_set] - 1

        state = columns.states[at]
        if columns.is_away[at] and (found.choices[state] < 0 or excess > found.values[state]):
            found.choices[state] = at
            found.values[state] = excess
            bias[state] = heights[state] + excess
    return found
