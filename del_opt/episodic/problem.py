"""An MDP that is played in episodes of a fixed length, or under a discount."""

from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from del_opt._support.arrays import Floats, Ints, entry_rows, integer, number, read_only, totals_by
from del_opt._support.size_limits import require_within
from del_opt.episodic.layout import NONE, Layout
from del_opt.episodic.start import require_named_alike, start_law, states_named
from del_opt.episodic.terminal_states import require_plain_ends
from del_opt.episodic.unrolling import unrolled
from del_opt.errors import InputError
from del_opt.model.labels import position_of
from del_opt.model.mdp import MDP, derived_from, n_outcomes, require_mdp
from del_opt.model.validation import Label
from del_opt.planning.looped import Looped

_COLUMNS = 10  # arrays with an entry for each outcome of the loop, while it is built
_FEW_RESTARTS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Episodic(Looped):
    """`mdp`, played in episodes of `horizon` steps, or under a `discount`. It is taken wherever an MDP is.

    It is solved as a `loop` that starts again for ever. The learner knows the stage, the start law, and which states
    can be reached at each stage. Structures are stated on `mdp`. K is the same whether T counts steps or episodes.

    Attributes:
        mdp: the base MDP.
        horizon: the number of steps in an episode, whose stages count from 0; or None.
        discount: γ, from 0 to below 1; or None. After each step the episode ends with the chance 1 − γ.
        start: the law of the first state, as (S,). Give a state, {state: probability}, or a list by state.
            States are named by label; an integer that is no label is a position.
        stationary: whether the learner knows that all stages have the same laws. It is moot under a discount.
        terminal: the labels of the states at which an episode is over. They are known to pay 0 until it restarts,
            so one with a reward of its own in `mdp` is refused.
        restart_state: whether the loop passes a state "restart" between episodes, which changes neither K nor the
            gain. Unless given, a horizon has one only where the start law would fill most of a large loop.

    >>> coin = MDP([[[0.5, 0.5]], [[0, 1]]], [[0.4], [0.1]], state_labels=["in", "out"])
    >>> Episodic(coin, horizon=2, start="in").loop.state_labels
    ('in at stage 0', 'in at stage 1', 'out at stage 1')
    """

    mdp: MDP
    _: KW_ONLY
    horizon: int | None = None
    discount: float | None = None
    start: Any
    stationary: bool = False
    terminal: Any = ()
    restart_state: bool | None = None
    _ends_are_meant: bool = False
    """Set by readers that have checked the ends themselves, and for a problem that was saved."""

    def __post_init__(self) -> None:
        require_mdp(self.mdp)
        if (self.horizon is None) == (self.discount is None):
            raise InputError("Episodic needs either a horizon or a discount, and not both")
        if not isinstance(self.stationary, bool | np.bool_):
            raise InputError(f"stationary must be True or False, not {self.stationary!r}")
        labels = self.mdp.state_labels
        ends = () if self.terminal is None else self.terminal
        terminal = states_named(ends, labels)
        require_named_alike(self.start, ends, labels)
        self.__dict__.update(
            horizon=None if self.horizon is None else _checked_horizon(self.horizon),
            discount=None if self.discount is None else _checked_discount(self.discount),
            start=read_only(start_law(self.start, labels)),
            stationary=bool(self.stationary) and self.discount is None,
            terminal=tuple(labels[state] for state in terminal.tolist()),
        )
        self.__dict__["restart_state"] = self._has_restart_state()
        self._require_size()
        self._require_sound_ends(terminal)
        if not self._ends_are_meant:
            require_plain_ends(self.mdp, terminal)

    def _has_restart_state(self) -> bool:
        if not isinstance(self.restart_state, bool | np.bool_ | None):
            raise InputError(f"restart_state must be True or False, not {self.restart_state!r}")
        if self.horizon is None or self.restart_state is not None:
            return self.horizon is None or bool(self.restart_state)
        return self.is_start_wide

    @property
    def is_start_wide(self) -> bool:
        """Whether the start law, written out at each pair of the last stage, would be most of a large loop."""
        return self._n_restarts > max(_FEW_RESTARTS, 2 * (self.horizon or 1) * n_outcomes(self.mdp))

    @property
    def _n_restarts(self) -> int:
        """The entries of a last stage that leads straight to the first."""
        last_outcomes = self.mdp.available.size if self.mdp.outcomes is None else n_outcomes(self.mdp)
        return last_outcomes * int(np.count_nonzero(self.start))

    def _require_size(self) -> None:
        mdp = self.mdp
        layers = self.horizon or 1
        remedy = "An episodic problem has a copy of the MDP for each stage; one with a discount has only one."
        require_within("states", layers * mdp.n_states, remedy)
        require_within("pairs", layers * mdp.available.size, remedy)
        restarts = mdp.available.size if self.restart_state else self._n_restarts
        require_within("dense_entries", _COLUMNS * (layers * n_outcomes(self.mdp) + restarts), remedy)

    def _require_sound_ends(self, terminal: Ints) -> None:
        if not len(terminal):
            return
        if not np.delete(self.start, terminal).any():
            raise InputError(f"every episode would start at a terminal state: {self.mdp.state_names(terminal)}")
        model = self.mdp.reward_model
        if not model.low <= 0 <= model.high:
            remedy = model.range_remedy(min(model.low, 0), max(model.high, 0))
            raise InputError(f"a terminal state pays 0, but the rewards are {model}. {remedy}")

    @cached_property
    def layout(self) -> Layout:
        """How the states and pairs of `loop` stand to those of `mdp`."""
        is_terminal = np.zeros(self.mdp.n_states, dtype=bool)
        is_terminal[states_named(self.terminal, self.mdp.state_labels)] = True
        return Layout.of(self.mdp, self.start, is_terminal, self.horizon, self.discount, bool(self.restart_state))

    @cached_property
    def loop(self) -> MDP:
        """The average-reward MDP on the reachable (stage, state), or states, and then any "restart"."""
        return derived_from(self.mdp, unrolled(self.layout, [self.mdp]))

    @cached_property
    def played_loop(self) -> MDP:
        """`loop` as learners meet it. A horizon's restart state pays them nothing, so as not to give the gain away."""
        if self.horizon is None or not self.restart_state:
            return self.loop
        return unrolled(self.layout.unpaid(self.mdp), [self.mdp])

    @property
    def base_states(self) -> Ints:
        """For each state of `loop`, its position in `mdp`; −1 at the restart state."""
        return self.layout.base_states

    @property
    def stages(self) -> Ints:
        """For each state of `loop`, its stage; −1 at the restart state, and under a discount."""
        return self.layout.layers if self.horizon else read_only(np.full(self.layout.n_states, NONE))

    def loop_state(self, state: Any) -> int:
        """The position in `loop` of (stage, state), or under a discount of a state of `mdp`.

        As in `MDP.pair_index`, integers are positions and texts are labels. A label of `loop` will do too.
        """
        if self.horizon is None:
            names_restart = isinstance(state, str) and state == self.loop.state_labels[-1]
            return self.layout.n_states - 1 if names_restart else self._position(0, state)
        if isinstance(state, str) and state in self.loop.state_labels:
            return self.loop.state_labels.index(state)
        if not isinstance(state, tuple | list) or len(state) != 2:
            raise InputError(f"with a horizon, name a state as (stage, state), not as {state!r}")
        stage = integer(state[0], "the stage", least=0)
        if stage >= self.horizon:
            raise InputError(f"there is no stage {stage}: the stages run from 0 to {self.horizon - 1}")
        return self._position(stage, state[1])

    def _position(self, layer: int, state: Label) -> int:
        base_state = position_of(state, self.mdp.state_labels, "state")
        position = int(self.layout.positions[layer, base_state])
        if position == NONE:
            when = f" at stage {layer}" if self.horizon else ""
            raise InputError(f"no policy reaches state {self.mdp.state_labels[base_state]!r}{when}")
        return position

    def on_base(self, reward_slopes: Floats, transition_slopes: Any) -> tuple[Floats, Any]:
        """Carry a gradient on `loop` back to `mdp`, whose laws move at all stages at once.

        Returns the slopes in the rewards as (S, A), and those in the transitions, shaped as `mdp.transitions`, with
        each row's mean under p taken off. Only the moves that `mdp` makes have one: a dense array has NaN at others.
        """
        mdp = self.mdp
        layout = self.layout
        live = np.flatnonzero(layout.base_pairs != NONE)
        of_rewards = totals_by(layout.base_pairs[live], np.ravel(reward_slopes)[live], mdp.available.size)

        kernel = mdp.kernel
        moving = np.flatnonzero(layout.shows_row)
        numbered = sparse.csr_array((np.arange(kernel.nnz), kernel.indices, kernel.indptr), kernel.shape)
        shown = numbered[layout.base_pairs[moving]]
        pairs = moving[entry_rows(shown.indptr)]
        next_states = layout.positions[layout.pair_next_layers[pairs], shown.indices]
        table = transition_slopes.reshape(self.loop.kernel.shape)
        table = sparse.csr_array(table) if sparse.issparse(table) else table
        given = table[pairs, next_states] if len(pairs) else np.zeros(0)
        slopes = layout.row_weight * totals_by(shown.data, given, kernel.nnz)
        owners = entry_rows(kernel.indptr)
        slopes -= totals_by(owners, kernel.data * slopes, mdp.available.size)[owners]

        of_rewards = of_rewards.reshape(mdp.available.shape)
        if mdp.is_sparse:
            return of_rewards, sparse.csr_array((slopes, kernel.indices.copy(), kernel.indptr.copy()), kernel.shape)
        dense = np.full(kernel.shape, np.nan)
        dense[owners, kernel.indices] = slopes
        return of_rewards, dense.reshape(mdp.transitions.shape)

    @property
    def summary(self) -> str:
        """The problem in a few words."""
        first = np.flatnonzero(self.start)
        start = f"state {self.mdp.state_names(first)}" if len(first) == 1 else f"a law on {len(first)} states"
        if self.horizon is None:
            return f"discount {self.discount!r}, from {start}"
        return f"horizon {self.horizon}, {'stationary' if self.stationary else 'separate stages'}, from {start}"

    def _arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Episodic):
            return NotImplemented
        same_start = np.array_equal(self.start, other.start)
        aside = {"start": None, "_ends_are_meant": None}
        return same_start and self._arguments() | aside == other._arguments() | aside

    def __hash__(self) -> int:
        return hash((self.mdp, self.horizon, self.discount, self.stationary))

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        read_only(self.start)

    def __repr__(self) -> str:
        return f"<Episodic: {self.summary}; {self.mdp!r}>"


def base_of(problem: MDP | Episodic) -> MDP:
    """The MDP on which structures are stated."""
    return problem.mdp if isinstance(problem, Episodic) else problem


def state_in(problem: MDP | Episodic, state: Any) -> Any:
    """A state as users name it, in the form that `pair_index` of the MDP or of the loop takes."""
    return problem.loop_state(state) if isinstance(problem, Episodic) else state


def _checked_horizon(horizon: Any) -> int:
    """A grid of horizons, or a column that was read from a table, often comes as floats."""
    is_whole = isinstance(horizon, float | np.floating) and float(horizon).is_integer()
    return integer(int(horizon) if is_whole else horizon, "horizon")


def _checked_discount(discount: Any) -> float:
    checked = number(discount, "discount", least=0, most=1)
    if checked == 1:
        raise InputError("discount must be below 1; for the average reward, give the MDP itself")
    return checked + 0.0
