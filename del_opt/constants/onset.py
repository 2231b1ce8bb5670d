"""When K starts to apply. K takes exploration to be a small part of the visits to each home state, which needs

    T μ*(x) ≥ Σ_a η(x, a) log T.

All of it, with the steps at away states, must also fit into T steps. The least T from which both hold is the onset.
It is a guide, and not a theorem.
"""

from math import exp, log

import numpy as np
from scipy.special import lambertw

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt._support.compiled import compiled
from del_opt._support.cutoff import OutOfTime, optional
from del_opt.constants.bracket import Bracket
from del_opt.errors import SolverError
from del_opt.formulations.question import Question
from del_opt.model.mdp import MDP
from del_opt.planning.occupancy import home_states, occupancy, occupancy_floor

LONG_HORIZON = 1e7  # steps
LONG_HORIZON_IF_RELAXED = 1e9  # A relaxation's rates can be a hundred times those of K, and so can its onset.
RARE = 1e-3  # of the steps; less in a large MDP, where no state has many
SIZEABLE = 0.1  # of the value


def onset_of(rates: Floats, visits: Floats, at_home: Bools) -> float:
    """The onset of `rates`, as (S, A), under the occupancy `visits`. Infinite rates are those of optimal play."""
    exploration = rates.sum(axis=1, where=np.isfinite(rates))
    explored = at_home & (exploration > 0)
    with np.errstate(divide="ignore", over="ignore"):
        loads = exploration[explored] / visits[explored]
    return horizon_for(float(loads.max(initial=exploration.sum())))


def horizon_for(load: float) -> float:
    """The least T ≥ 1 from which T ≥ `load` log T holds for ever; inf if that overflows."""
    if load <= exp(1):  # T / log T is never below e.
        return 1.0
    if load == np.inf:
        return np.inf
    excess = log(load) - 1
    if excess < 1e-6:  # SciPy's W loses its digits at the branch point, where this series has them.
        return load * (1 + (2 * excess) ** 0.5 + 2 * excess / 3)
    return load * -float(lambertw(-1 / load, -1, tol=1e-14).real)


def doubts_on_rare_states(question: Question, found: Bracket, is_relaxed: bool) -> list[str]:
    """A doubt if much of the value is at home states that are rare, and whose own onset is beyond a long horizon.

    A late onset alone is not enough: small gaps and sheer size give one too, at states that play sees often.
    """
    try:
        with optional():
            return _on_rare_states(question, found, is_relaxed) if 0 < found.upper < np.inf else []
    except OutOfTime:
        return ["There was no time left to check whether the value rests on states that play almost never sees."]


def _on_rare_states(question: Question, found: Bracket, is_relaxed: bool) -> list[str]:
    mdp = question.mdp
    solved = question.plan
    pairs = found.programme.columns
    sizeable = found.upper * SIZEABLE
    rare = min(RARE, 0.1 / mdp.n_states**2)
    horizon = LONG_HORIZON_IF_RELAXED if is_relaxed else LONG_HORIZON
    late = horizon / log(horizon)  # the Σ η / μ* whose onset is that horizon
    if found.rates.sum() <= late * _least_chance(mdp):
        return []
    at_home = home_states(mdp, solved)

    # A floor under μ* can only overstate that regret, and it clears most MDPs.
    floor = occupancy_floor(mdp, solved)
    regret, _, _ = _regret_at_rare_states(pairs, found.rates, solved.gaps, at_home, floor, rare, late)
    if regret <= sizeable:
        return []
    try:
        visits = occupancy(mdp, solved, in_haste=True)
    except SolverError:  # K stands without it.
        return []
    regret, state, load = _regret_at_rare_states(pairs, found.rates, solved.gaps, at_home, visits, rare, late)
    if regret <= sizeable:
        return []

    seen = f"{visits[state]:.2g}" if visits[state] else "below 1e-308"
    return [
        f"States that optimal play almost never sees make up {regret / found.upper:.0%} of the value: "
        f"state {mdp.state_labels[state]!r} has an occupancy of {seen} and an onset of {steps(horizon_for(load))}. "
        "At shorter horizons, regret may be far from K log T."
    ]


def _least_chance(mdp: MDP) -> float:
    """A floor under μ* that needs no compiled code, which spares many first runs seconds. It is 0 for a large MDP."""
    chances = mdp.kernel.data
    has_full_rows = len(chances) == mdp.available.size * mdp.n_states
    return float(chances.min()) if has_full_rows and len(chances) <= 100_000 else 0.0


def steps(horizon: float) -> str:
    """An onset in words."""
    if np.isnan(horizon):
        return "unknown, since the occupancy is out of reach"
    if horizon == np.inf:
        return "more than 1e308 steps"
    return "1 step" if horizon == 1 else f"{horizon:.3g} steps"


@compiled(light=True, error_model="numpy")
def _regret_at_rare_states(
    pairs: Ints, rates: Floats, gaps: Floats, at_home: Bools, visits: Floats, rare: float, late: float
) -> tuple[float, int, float]:
    """Σ η δ over the home states that are rare and late, the latest of them, and its Σ η / μ*."""
    n_states, n_actions = gaps.shape
    exploration = np.zeros(n_states)
    regrets = np.zeros(n_states)
    for column, pair in enumerate(pairs):
        state, action = divmod(np.int64(pair), n_actions)
        if visits[state] < rare and at_home[state]:
            exploration[state] += rates[column]
            regrets[state] += rates[column] * gaps[state, action]

    regret = 0.0
    latest = -1
    greatest_load = 0.0
    for state in range(n_states):
        if exploration[state] > late * visits[state]:
            regret += regrets[state]
            load = exploration[state] / visits[state]
            if load > greatest_load:
                latest = state
                greatest_load = load
    return regret, latest, greatest_load
