"""The sufficient statistics of the agent's samples. They grow with the distinct outcomes seen, and not with S²A."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, totals_by
from del_opt._support.compiled import Light, compiled

END = -1
# The arrays have room for a whole stretch of steps, so their size says little of the work in a call.
SHORT_RUN = Light(seconds=2, entries=1e6)


class SeenOutcomes(NamedTuple):
    """Distinct outcomes, and how often each was seen."""

    pairs: Ints
    next_states: Ints
    rewards: Floats
    """0 unless the reward model is joint."""
    observations: Ints
    """The number of whatever else was observed with the outcome, or 0 if nothing was."""
    weights: Floats

    def taken(self, chosen: slice | Bools) -> "SeenOutcomes":
        return SeenOutcomes._make(column[chosen] for column in self)


class Statistics(NamedTuple):
    """Counts and sums, changed in place. The outcomes of each pair x*A + a form a linked list, the newest first."""

    counts: Floats
    """N(x, a). Borrowed samples can make it fractional."""
    reward_sums: Floats
    first: Ints
    """For each pair, the first entry of its list in `outcomes`, or END."""
    links: Ints
    """For each entry, the next one of the same pair, or END."""
    outcomes: SeenOutcomes
    """The entries, with unused room at the end."""
    used: Ints
    """One number: how many of `outcomes` are filled in."""
    clock: Ints
    """The step t, and the state at which the last step ended, or END.

    Compiled code updates these together with the counts, so that Ctrl-C cannot leave them out of step.
    """

    @classmethod
    def none(cls, n_states: int, n_actions: int) -> "Statistics":
        shape = (n_states, n_actions)
        nothing = SeenOutcomes._make(np.zeros(0, kind) for kind in (np.int64, np.int64, float, np.int64, float))
        return cls.of(np.zeros(shape), np.zeros(shape), nothing)

    @classmethod
    def of(
        cls, counts: Floats, reward_sums: Floats, outcomes: SeenOutcomes, t: int = 1, state: int = END
    ) -> "Statistics":
        first = np.full(counts.size, END)
        links = _linked(outcomes.pairs, first)
        return cls(counts, reward_sums, first, links, outcomes, np.array([len(links)]), np.array([t, state]))

    @property
    def seen(self) -> SeenOutcomes:
        return self.outcomes.taken(slice(self.used[0]))

    def with_room_for(self, steps: int) -> "Statistics":
        """These statistics, or a larger copy to use in their place, with room for so many more steps."""
        if self.used[0] + steps <= len(self.links):
            return self
        more = (0, steps + int(self.used[0]) // 2)
        outcomes = SeenOutcomes._make(np.pad(column, more) for column in self.outcomes)
        return self._replace(links=np.pad(self.links, more), outcomes=outcomes)

    def moves(self) -> Floats:
        """How often each pair led to each state, as a dense (S*A, S)."""
        n_states = len(self.counts)
        seen = self.seen
        places = seen.pairs * n_states + seen.next_states
        return totals_by(places, seen.weights, self.counts.size * n_states).reshape(-1, n_states)


@compiled(light=True)
def _linked(pairs: Ints, first: Ints) -> Ints:
    links = np.empty(len(pairs), np.int64)
    for entry in range(len(pairs)):
        links[entry] = first[pairs[entry]]
        first[pairs[entry]] = entry
    return links


@compiled(light=SHORT_RUN, allocates=False)
def record(
    stats: Statistics, state: int, action: int, reward: float, next_state: int, is_joint: bool, observation_id: int
) -> None:
    """Count one step. `stats` must have room for it."""
    stats.clock[0] += 1
    stats.clock[1] = next_state
    stats.counts[state, action] += 1
    stats.reward_sums[state, action] += reward
    pair = state * stats.counts.shape[1] + action
    paid = reward if is_joint else 0.0
    seen = stats.outcomes
    entry = stats.first[pair]
    while entry != END:
        if (
            seen.next_states[entry] == next_state
            and seen.rewards[entry] == paid
            and seen.observations[entry] == observation_id
        ):
            seen.weights[entry] += 1
            return
        entry = stats.links[entry]

    entry = stats.used[0]
    stats.used[0] += 1
    stats.links[entry] = stats.first[pair]
    stats.first[pair] = entry
    seen.pairs[entry] = pair
    seen.next_states[entry] = next_state
    seen.rewards[entry] = paid
    seen.observations[entry] = observation_id
    seen.weights[entry] = 1
