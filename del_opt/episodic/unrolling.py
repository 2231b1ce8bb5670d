"""The loop as an MDP: the base MDP's laws on a layout, with the restarts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows
from del_opt._support.cutoff import check_time
from del_opt.episodic.layout import NONE, Layout
from del_opt.model.mdp import MDP, outcome_columns, rescaled_as
from del_opt.model.validation import Label

_SECONDS_AN_OUTCOME = 3e-7  # to sort and check it


class Entries(NamedTuple):
    """Outcomes of the loop, each with the outcome of the base MDP that it stems from."""

    pairs: Ints
    next_states: Ints
    """NONE where the layout does not have the state."""
    weights: Floats
    """An entry's chance is this times that of its source."""
    sources: Ints
    """NONE if the entry is known, and its weight is its chance."""


def unrolled(layout: Layout, models: Sequence[MDP]) -> MDP:
    """The loop with the laws of one base MDP, or of one for each layer. They must keep to the layout's states."""
    first = models[0]
    columns = [outcome_columns(model) for model in models]
    states, actions, next_states, chances, rewards = map(np.concatenate, zip(*columns, strict=True))
    copies = np.arange(len(models)).repeat([len(each[0]) for each in columns])
    owners = copies * first.available.size + states * first.n_actions + actions
    entries = loop_entries(layout, owners, next_states, len(models), first.reward_model.is_joint)

    is_known = entries.sources == NONE
    means = loop_means(layout, np.array([model.rewards.ravel() for model in models]))
    paid = np.where(is_known, means[entries.pairs], rewards[entries.sources])
    seen = [model.observations for model in models if model.observations is not None]
    check_time(needed=_SECONDS_AN_OUTCOME * len(paid))
    loop = MDP.from_outcomes(
        *np.divmod(entries.pairs, layout.n_actions),
        entries.next_states,
        entries.weights * np.where(is_known, 1.0, chances[entries.sources]),
        paid,
        observations=shown_observations(first, seen, entries.sources),
        n_states=layout.n_states,
        n_actions=layout.n_actions,
        reward_model=first.reward_model,
        state_labels=loop_labels(layout, first.state_labels),
        action_labels=first.action_labels,
        precision=max(model.precision for model in models),
    )
    return rescaled_as(loop, first, layout.base_pairs) if len(models) == 1 else loop


def shown_observations(mdp: MDP, seen: Sequence[np.ndarray], sources: Ints) -> np.ndarray | None:
    """What the loop's outcomes show, given what those of the base MDPs do. A known outcome has any one label."""
    if mdp.observations is None:
        return None
    return np.concatenate([*seen, mdp.observations[:1]])[sources]


def loop_entries(layout: Layout, owners: Ints, next_states: Ints, n_copies: int, is_joint: bool) -> Entries:
    """The loop's outcomes, given the base outcomes' next states and their sorted `owners`, copy * S*A + pair."""
    n_base_pairs = layout.base_available.size
    indptr = np.searchsorted(owners, np.arange(n_copies * n_base_pairs + 1))
    numbered = sparse.csr_array((np.arange(len(owners)), next_states, indptr), (len(indptr) - 1, len(layout.start)))

    live = np.flatnonzero(layout.base_pairs != NONE)
    copies = layout.pair_layers[live] if n_copies > 1 else 0
    shown = numbered[copies * n_base_pairs + layout.base_pairs[live]]
    check_time(needed=_SECONDS_AN_OUTCOME * shown.nnz)
    owner = entry_rows(shown.indptr)
    # A restart hides the next state, so only a joint law needs an entry for each outcome.
    restarting = (live[owner], shown.data) if is_joint else (live, np.full(len(live), NONE))

    idle = np.flatnonzero(~layout.is_live)
    idle_pairs = idle * layout.n_actions + layout.base_available[layout.base_states[idle]].argmax(axis=1)
    known = np.full(len(idle), NONE)
    parts = [
        _moves(layout, live[owner], shown.indices, shown.data),
        _moves(layout, idle_pairs, layout.base_states[idle], known),
        _restarts(layout, *restarting),
        _restarts(layout, idle_pairs, known),
    ]
    return _joined(parts)


def _moves(layout: Layout, pairs: Ints, base_next: Ints, sources: Ints) -> Entries:
    moving = layout.pair_next_layers[pairs] != NONE
    next_states = layout.positions[layout.pair_next_layers[pairs[moving]], base_next[moving]]
    return Entries(pairs[moving], next_states, np.full(len(next_states), layout.row_weight), sources[moving])


def _restarts(layout: Layout, pairs: Ints, sources: Ints) -> Entries:
    """The entries that end an episode, and those that begin one."""
    begins = layout.pair_layers[pairs] == (NONE if layout.has_restart_state else layout.n_layers - 1)
    first_states = np.flatnonzero(layout.start)
    count = np.count_nonzero(begins)
    beginning = Entries(
        pairs[begins].repeat(len(first_states)),
        np.tile(layout.positions[0, first_states], count),
        np.tile(layout.start[first_states], count),
        sources[begins].repeat(len(first_states)),
    )
    if not layout.has_restart_state:
        return beginning
    ends = ~begins if layout.discount is not None else layout.pair_layers[pairs] == layout.n_layers - 1
    count = np.count_nonzero(ends)
    chance = 1.0 if layout.discount is None else 1 - layout.discount
    ending = Entries(pairs[ends], np.full(count, layout.n_states - 1), np.full(count, chance), sources[ends])
    return _joined([beginning, ending])


def _joined(parts: Sequence[Any]) -> Entries:
    return Entries(*map(np.concatenate, zip(*parts, strict=True)))


def loop_means(layout: Layout, base_means: Floats) -> Floats:
    """The loop's flat mean rewards, given a row of `base_means` for all layers or for each."""
    copies = layout.pair_layers if len(base_means) > 1 else 0
    means = np.where(layout.base_pairs == NONE, 0.0, base_means[copies, layout.base_pairs])
    means[layout.pair_layers == NONE] = layout.restart_reward
    return means


def loop_labels(layout: Layout, labels: Sequence[Label]) -> list[Label]:
    layers, states = np.nonzero(layout.reached)
    places = zip(layers.tolist(), states.tolist(), strict=True)
    has_stages = layout.discount is None
    named = [f"{labels[state]} at stage {stage}" if has_stages else labels[state] for stage, state in places]
    restart = "restart"
    while restart in labels:
        restart = f"({restart})"
    return [*named, restart] if layout.has_restart_state else named
