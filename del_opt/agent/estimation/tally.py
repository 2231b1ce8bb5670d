"""What the agent has seen, in memory that grows with the distinct outcomes and not with S²A."""

from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints, totals_by
from del_opt._support.compiled import compiled

END = -1


class Seen(NamedTuple):
    """Distinct outcomes, and how often each was seen."""

    pairs: Ints
    next_states: Ints
    rewards: Floats
    """0 unless the reward model is joint."""
    sights: Ints
    """The number of what else was observed; 0 if nothing was."""
    weights: Floats

    def taken(self, chosen: slice | Bools) -> "Seen":
        return Seen._make(column[chosen] for column in self)


class Tally(NamedTuple):
    """Running sums, changed in place. The outcomes of each pair x*A + a form a linked list, the newest first."""

    counts: Floats
    """N(x, a). Borrowed samples can make it fractional."""
    reward_sums: Floats
    first: Ints
    links: Ints
    outcomes: Seen
    """With room to spare."""
    used: Ints
    """One number: how many of `outcomes` are filled in."""
    clock: Ints
    """The step t, and the state at which the last step ended, or END. They move in one go with the counts, so that
    Ctrl-C cannot come between."""

    @classmethod
    def none(cls, n_states: int, n_actions: int) -> "Tally":
        shape = (n_states, n_actions)
        nothing = Seen._make(np.zeros(0, kind) for kind in (np.int64, np.int64, float, np.int64, float))
        return cls.of(np.zeros(shape), np.zeros(shape), nothing)

    @classmethod
    def of(cls, counts: Floats, reward_sums: Floats, outcomes: Seen, t: int = 1, state: int = END) -> "Tally":
        first = np.full(counts.size, END)
        links = _linked(outcomes.pairs, first)
        return cls(counts, reward_sums, first, links, outcomes, np.array([len(links)]), np.array([t, state]))

    @property
    def seen(self) -> Seen:
        return self.outcomes.taken(slice(self.used[0]))

    def with_room_for(self, steps: int) -> "Tally":
        """The same tally, or a larger one that takes its place."""
        if self.used[0] + steps <= len(self.links):
            return self
        more = (0, steps + int(self.used[0]) // 2)
        outcomes = Seen._make(np.pad(column, more) for column in self.outcomes)
        return self._replace(links=np.pad(self.links, more), outcomes=outcomes)

    def moves(self) -> Floats:
        """How often each pair led to each state, as a dense (S*A, S)."""
        n_states = len(self.counts)
        seen = self.seen
        places = seen.pairs * n_states + seen.next_states
        return totals_by(places, seen.weights, self.counts.size * n_states).reshape(-1, n_states)


@compiled()
def _linked(pairs: Ints, first: Ints) -> Ints:
    links = np.empty(len(pairs), np.int64)
    for entry in range(len(pairs)):
        links[entry] = first[pairs[entry]]
        first[pairs[entry]] = entry
    return links


@compiled(_nrt=False)
def record(tally: Tally, state: int, action: int, reward: float, next_state: int, is_joint: bool, sight: int) -> None:
    """Count one step. The tally must have room for it."""
    tally.clock[0] += 1
    tally.clock[1] = next_state
    tally.counts[state, action] += 1
    tally.reward_sums[state, action] += reward
    pair = state * tally.counts.shape[1] + action
    paid = reward if is_joint else 0.0
    seen = tally.outcomes
    entry = tally.first[pair]
    while entry != END:
        if seen.next_states[entry] == next_state and seen.rewards[entry] == paid and seen.sights[entry] == sight:
            seen.weights[entry] += 1
            return
        entry = tally.links[entry]

    entry = tally.used[0]
    tally.used[0] += 1
    tally.links[entry] = tally.first[pair]
    tally.first[pair] = entry
    seen.pairs[entry] = pair
    seen.next_states[entry] = next_state
    seen.rewards[entry] = paid
    seen.sights[entry] = sight
    seen.weights[entry] = 1
