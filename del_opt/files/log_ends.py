"""Where the episodes of a log end, and where those steps lead."""

from dataclasses import dataclass

import numpy as np

from del_opt._support.arrays import Bools, Ints
from del_opt.errors import InputError
from del_opt.files.cells import flags_in, texts_of, values_of
from del_opt.files.columns import TERMINATED, how_to_ignore
from del_opt.files.documents import bare_name
from del_opt.files.other_columns import are_all_flags, sample_of, unread
from del_opt.files.tables import Table
from del_opt.model.labels import spelling
from del_opt.model.validation import Label

_MOST_BREAKS = 0.2  # of the steps: time limits break the chain of states now and then, and shuffling does all the time
_EPISODES = ("episode", "episodeid", "idepisode", "episodeindex", "ep", "trajectory", "trajectoryid", "traj")
_TELLING_CHANCE = 1e-3  # below it, a pattern in the log is no coincidence


def ends_and_cuts(table: Table) -> tuple[Bools, Bools]:
    """The steps that end an episode, and those after which a time limit only cut it short."""
    ends = flags_in(table, "done")
    cuts = flags_in(table, "truncated")
    # `done` counts time limits too, unless one of them shows that it does not.
    counts_cuts = bare_name(table.headings.get("done", "")) not in TERMINATED.split() and ends[cuts].all()
    return (ends & ~cuts, cuts) if counts_cuts else (ends, cuts & ~ends)


@dataclass(frozen=True)
class Steps:
    """A log's states as positions among `labels`."""

    table: Table
    labels: list[Label]
    states: Ints
    next_states: Ints
    ends: Bools
    cuts: Bools
    counts: Ints | None
    """How often each row occurred, if the log says."""

    @property
    def breaks(self) -> Bools:
        """Whether the next row starts elsewhere than each step leads. The last step has no next row."""
        return np.append(self.next_states[:-1] != self.states[1:], False)

    @property
    def lead_nowhere(self) -> Bools:
        """Whether each step leads to a state at which the log never acts."""
        return ~np.isin(self.next_states, self.states)

    def is_in_order(self, skipped: Bools) -> bool:
        """Whether the other steps follow one another as in play."""
        breaks = self.breaks[:-1][~skipped[:-1]]
        return bool(breaks.sum() <= _MOST_BREAKS * len(breaks))

    def with_restarts(self, start: Label | None) -> tuple[Ints, list[str]]:
        """The next states, with the end of each episode leading to the start of another, and a note on that."""
        self._require_own_next_states()
        if start is not None:
            return self._restarting_at(start)
        if not self.ends.any():
            return self.next_states, []
        if self.counts is not None or not self.is_in_order(self.ends | self.cuts):
            raise InputError(
                f"the column {self.table.headings['done']!r} ends episodes, but the rows are not in the order of play, "
                "so they do not show where the next one starts. Say where they restart with start=STATE."
            )
        note = f"The log's {self.ends.sum()} steps that end an episode restart at the state of the next row."
        return np.where(self.ends, np.roll(self.states, -1), self.next_states), [note]

    def _restarting_at(self, start: Label) -> tuple[Ints, list[str]]:
        known = {str(self.labels[state]): state for state in np.unique(self.states).tolist()}
        if spelling(start) not in known:
            example = self.labels[self.states[0]]
            raise InputError(f"start must be a state at which the log acts, such as {example!r}, not {start!r}")

        # A time limit, or the end of a log that marks its ends, stops play at a state that may well have a way on.
        is_stopped = self.cuts.copy()
        is_stopped[-1] |= self.ends.any()
        ends = self.ends | (self.lead_nowhere & ~is_stopped)
        total = int(ends.sum() if self.counts is None else self.counts[ends].sum())
        notes = [f"The log's {total} steps that end an episode restart at {start!r}."] if total else []
        return np.where(ends, known[spelling(start)], self.next_states), notes

    def _require_own_next_states(self) -> None:
        """A vector environment returns the first state of the next episode, in place of the last one of this."""
        after_cuts = self.next_states[self.cuts]
        if len(set(after_cuts.tolist())) != 1 or self.breaks[self.cuts].any():
            return
        share = np.mean(self.next_states[~self.ends] == after_cuts[0])
        if share ** len(after_cuts) < _TELLING_CHANCE:
            heading = self.table.headings["truncated"]
            raise InputError(
                f"{self.table.named(self.cuts)}: every step that is {heading!r} leads to "
                f"{self.labels[after_cuts[0]]!r}, which looks like the start of the next episode. Log the state that "
                f"the step reached, or drop those rows; if they are right, pass {how_to_ignore(heading)}"
            )

    def require_no_hidden_ends(self) -> None:
        """Refuse a column that shows episodes to end at steps whose next state is an ordinary one."""
        jumps = self.breaks & ~self.lead_nowhere & ~self.cuts
        if not jumps.any():
            return
        for column in self.table.others:
            heading = str(column.name)
            is_index = bare_name(heading) in _EPISODES
            if not is_index and not are_all_flags(sample_of(column)):
                continue
            values = np.nan_to_num(values_of(texts_of(column)))
            marked = _early_last_steps(values) if is_index else values == (values.mean() < 0.5)
            explains_jumps = (jumps & marked).sum() > (0 if is_index else (jumps & ~marked).sum())
            if explains_jumps and self.is_in_order(marked | self.cuts | self.lead_nowhere):
                raise unread(
                    heading,
                    f"show where episodes end, since play jumps after {self.table.named(jumps & marked)}",
                    "Mark the steps that end one in a column `done`, and those at a time limit in `truncated`.",
                )


def _early_last_steps(episodes: np.ndarray) -> Bools:
    """The last step of each episode that is shorter than the longest, and so was not cut by a time limit."""
    lasts = np.flatnonzero(np.diff(episodes))
    lengths = np.diff(lasts, prepend=-1)
    marked = np.zeros(len(episodes), dtype=bool)
    marked[lasts[lengths < lengths.max(initial=0)]] = True
    return marked
