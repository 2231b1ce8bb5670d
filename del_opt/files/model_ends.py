"""A table's rows as an MDP or an episodic problem, by what they say of where episodes end."""

from dataclasses import replace

import numpy as np

from del_opt._support.arrays import Ints
from del_opt.converters.episodes import EpisodicTable, absorbing_mdp
from del_opt.converters.horizons import Episodes
from del_opt.converters.restarts import restarted
from del_opt.episodic.problem import Episodic
from del_opt.errors import InputError
from del_opt.files.cells import observations_in
from del_opt.files.columns import how_to_ignore
from del_opt.files.model_rows import Rows
from del_opt.model.mdp import MDP
from del_opt.model.rewards import RewardModel
from del_opt.planning.graphs import absorbing_states

_END = " end of an episode "  # no table has this label, since cells are trimmed


def problem_of(
    rows: Rows, reward_model: RewardModel | None, precision: float | None, episodes: Episodes
) -> MDP | Episodic:
    if episodes.start is not None:
        _require_no_terminal_rewards(rows, restarts=not episodes.are_posed)
    columns = (rows.states, rows.actions, rows.next_states, rows.probabilities, rows.rewards, rows.ends)
    table = EpisodicTable(rows.state_labels, rows.action_labels, *columns, observations_in(rows.table))
    if episodes.are_posed:
        return episodes.of_table(table, reward_model, precision)

    start = episodes.start
    n_states = len(rows.state_labels)
    dead_ends = rows.dead_ends
    if start is None:
        _require_no_episodes(rows, dead_ends)

    # For now, the states at which episodes end stay where they are, and so does one more for the rows that are done.
    if rows.ends.any():
        next_states = np.where(rows.ends, n_states, rows.next_states)
        table = replace(table, state_labels=[*rows.state_labels, _END], next_states=next_states)
    some_valid_reward = rows.rewards[rows.probabilities.argmax()]
    mdp = absorbing_mdp(table, some_valid_reward, reward_model, precision)
    if start is None:
        return mdp
    if not rows.ends.any():
        return restarted(mdp, start, absorbing_states(mdp.kernel))

    where = f"with a row that is {rows.table.headings['done']!r}"
    reached = np.intersect1d(dead_ends, rows.next_states[~rows.ends])
    if reached.size:
        where += f", or at {mdp.state_names(reached)}"
    return restarted(mdp, start, np.append(dead_ends, n_states), where=where)


def _require_no_episodes(rows: Rows, dead_ends: Ints) -> None:
    labels = rows.state_labels
    table = rows.table
    if rows.ends.any():
        raise InputError(
            f"the column {table.headings['done']!r} ends episodes, so say where they restart: start=STATE or "
            f"--start STATE, such as {labels[rows.states[0]]!r}. To ignore the column, pass {how_to_ignore('done')}"
        )
    if dead_ends.size:
        row = int(np.isin(rows.next_states, dead_ends).argmax())
        raise InputError(
            f"{table.place(row)}: the next state {labels[rows.next_states[row]]!r} has no action, since no row starts "
            "from it. Mend its spelling or, if episodes end there, say where they restart: start=STATE or "
            "--start STATE."
        )


def _require_no_terminal_rewards(rows: Rows, restarts: bool) -> None:
    """Refuse a reward of a terminal state itself: books pay it once on arrival, or for ever, or never."""
    if rows.ends.any():
        is_terminal = rows.absorbing & rows.reached_by(rows.ends) & ~rows.reached_by(~rows.ends)
    else:
        is_terminal = rows.absorbing & restarts & rows.reached_by()
    lost = (rows.probabilities > 0) & is_terminal[rows.states] & (rows.rewards != 0)
    if lost.any():
        worth = "cost" if rows.are_costs else "reward"
        raise InputError(
            f"{rows.table.named(lost)}: episodes end at the terminal state "
            f"{rows.state_labels[rows.states[lost.argmax()]]!r}, whose own {worth} would never be counted. Set it to "
            "0 and, if it is due once on arrival, add it to the rows that lead there."
        )
