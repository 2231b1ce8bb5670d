"""A log of transitions, reduced to how often each outcome followed each pair."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from del_opt._support.arrays import Floats, Ints
from del_opt.errors import InputError
from del_opt.files.cells import in_order
from del_opt.model.labels import spelling
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.model.validation import Label, require_size
from del_opt.structures.base import Structure
from del_opt.structures.subclasses import in_full


@dataclass(frozen=True, eq=False)
class LogCounts:
    """Tied pairs form a class and pool their data; any other pair is a class of its own."""

    states: list[Label]
    actions: list[Label]
    visits: Ints
    """How often each pair was tried, as (S, A)."""
    classes: Ints
    """The class of each pair."""
    starts: Ints
    """The distinct outcomes of class c are the entries starts[c]:starts[c + 1] of the next three."""
    next_states: Ints
    rewards: Floats
    counts: Ints
    notes: tuple[str, ...]
    """What was done to the log."""

    @classmethod
    def of(
        cls,
        whole: pd.DataFrame,
        states: list[Label] | None,
        actions: list[Label] | None,
        structure: Structure | None,
    ) -> "LogCounts":
        """`whole` is a log of rewards, as `load_log` gives it."""
        is_counted = "count" in whole
        rows = whole if is_counted else _without_loose_end(whole)
        times = rows["count"].to_numpy() if is_counted else np.ones(len(rows), dtype=np.int64)

        by_position = structure is not None and not _is_pair_by_pair(in_full(structure))
        states, (sources, targets) = _indexed("state", [rows.state, rows.next_state], states, by_position)
        actions, (moves,) = _indexed("action", [rows.action], actions, by_position)
        shape = len(states), len(actions)
        require_size(*shape)
        pairs = sources * len(actions) + moves
        visits = np.bincount(pairs, times, shape[0] * shape[1]).astype(np.int64).reshape(shape)

        classes = None if structure is None else structure.classes(*shape)
        if classes is None:
            classes = np.arange(visits.size)
        outcomes = pd.DataFrame({"class": classes[pairs], "next": targets, "reward": rows.reward.to_numpy()})
        found = outcomes.assign(count=times).groupby(list(outcomes)).sum().reset_index()
        starts = np.searchsorted(found["class"], np.arange(classes.max() + 2))

        notes = list(whole.attrs.get("del_opt_notes", ()))
        dropped = len(whole) - len(rows)
        if dropped:
            notes.append(f"The log ends at a state that it never leaves, so its last {dropped} row(s) were left out.")
        counted = cls(
            states=states,
            actions=actions,
            visits=visits,
            classes=classes,
            starts=starts,
            next_states=found["next"].to_numpy(),
            rewards=found["reward"].to_numpy(),
            counts=found["count"].to_numpy(),
            notes=tuple(notes),
        )
        counted._require_exits()
        return counted

    @cached_property
    def samples(self) -> Ints:
        """How many rows the law of each pair rests on, as (S, A)."""
        running_total = np.append(0, self.counts.cumsum())
        by_class = np.diff(running_total[self.starts])
        return by_class[self.classes].reshape(self.visits.shape)

    def _require_exits(self) -> None:
        stuck = np.flatnonzero(~self.samples.any(axis=1))
        if stuck.size:
            names = ", ".join(repr(self.states[at]) for at in stuck[:12])
            if len(stuck) > 12:
                names += " and others"
            raise InputError(
                f"the log shows no action at {len(stuck)} of the states: {names}. "
                "If episodes end there, say where the next one starts, with start=STATE or as the next_state; "
                "otherwise log more steps, or leave those states and the rows that lead to them out."
            )

    def mdp(self, counts: Ints, reward_model: RewardModel | None) -> MDP:
        """The MDP in which the outcomes have these frequencies."""
        # Each pair takes a copy of its class's outcomes.
        sizes = np.diff(self.starts)[self.classes]
        pairs = np.repeat(np.arange(len(sizes)), sizes)
        pair_starts = sizes.cumsum() - sizes
        shifts = self.starts[self.classes] - pair_starts
        entries = np.arange(len(pairs)) + shifts[pairs]
        n_states, n_actions = self.visits.shape
        return MDP.from_outcomes(
            pairs // n_actions,
            pairs % n_actions,
            self.next_states[entries],
            counts[entries] / self.samples.ravel()[pairs],
            self.rewards[entries],
            n_states=n_states,
            n_actions=n_actions,
            reward_model=reward_model,
            state_labels=self.states,
            action_labels=self.actions,
        )

    def redrawn(self, rng: np.random.Generator) -> Ints:
        """The counts after drawing each class's rows again, with replacement."""
        parts = (part for part in np.split(self.counts, self.starts[1:-1]) if part.size)
        return np.concatenate([rng.multinomial(part.sum(), part / part.sum()) for part in parts])


def _is_pair_by_pair(structure: Structure) -> bool:
    """Whether the structure means the same in any order of the states and actions."""
    return structure.splits and not structure.couples_states


def _without_loose_end(log: pd.DataFrame) -> pd.DataFrame:
    """A trajectory can stop at a state that it has never left, about which nothing is known."""
    states = log.state.to_numpy()
    next_states = log.next_state.to_numpy()
    end = len(log)
    exits = Counter(log.state.value_counts().to_dict())
    while end and not exits[next_states[end - 1]]:
        end -= 1
        exits[states[end]] -= 1
    if not end:
        raise InputError("the log never returns to a state, so it is too short to estimate an MDP")
    return log.iloc[:end]


def _indexed(
    kind: str, columns: list[pd.Series], given: list[Label] | None, by_position: bool
) -> tuple[list[Label], list[Ints]]:
    """The labels in order, and each column as positions among them."""
    seen = in_order([label for column in columns for label in column.unique().tolist()])
    if given is None and by_position and len(seen) > 1 and isinstance(seen[0], str):
        raise InputError(
            f"the structure knows {kind}s by position, and the log by name; give their order as {kind}s=[...]"
        )

    labels = seen if given is None else given
    # The log reads "1" as 1, so labels are matched by their text.
    positions = {spelling(label): position for position, label in enumerate(labels)}
    if len(positions) < len(labels):
        raise InputError(f"{kind}s lists a label twice")
    unknown = [label for label in seen if spelling(label) not in positions]
    if unknown:
        raise InputError(f"the log has the {kind} {unknown[0]!r}, which is not in `{kind}s`")
    lookup = {label: positions[spelling(label)] for label in seen}
    return labels, [column.map(lookup).to_numpy(np.int64) for column in columns]
