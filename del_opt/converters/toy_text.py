"""Gymnasium's toy-text environments, and any other with a table `P`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from del_opt._support.arrays import Floats, number
from del_opt.converters.array_environments import require_no_arrays
from del_opt.converters.criteria import POSING_CALL, criterion_notes, left_out_note
from del_opt.converters.episodes import (
    EpisodicTable,
    bonus_note,
    degeneracy_notes,
    environment_mdp,
    initial_law,
    read_episodic_table,
)
from del_opt.converters.horizons import Episodes
from del_opt.episodic.problem import Episodic
from del_opt.errors import InputError
from del_opt.model.mdp import annotated
from del_opt.model.rewards import Bernoulli, Joint, RewardModel

# These change no reward and no transition within an episode.
_HARMLESS_WRAPPERS = {
    "Autoreset",
    "FlattenObservation",
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}
_INTERFACES = {"gymnasium.core", "gym.core"}
_LIBRARIES = {"gymnasium", "gym", "statisticalrl_environments"}


def from_gymnasium(
    env: Any,
    *,
    bonus: float = 0.0,
    reward_model: RewardModel | None = None,
    initial: Any = None,
    horizon: int | str | None = None,
    discount: float | None = None,
    stationary: bool = False,
) -> Any:
    """Return the MDP of an environment whose `P[state][action]` lists (probability, next state, reward, terminated).

    An episode's end restarts from the initial distribution, and any time limit is left out. States that
    play never acts in are dropped; `state_labels` keeps the environment's numbers for the others.

    With a `horizon` or a `discount` it returns an `Episodic` instead, on all of the table's states.

    Args:
        env: the environment, or its table `P`.
        bonus: added to the reward of every step that ends an episode, in success or failure.
        reward_model: `Joint` on the range of the table's rewards, unless given.
        initial: {state: probability} or a list by state, in place of `env.initial_state_distrib`.
        horizon: the steps in an episode, or "time_limit" for the environment's own.
        discount, stationary: as in `Episodic`. They do not take joint rewards, and nor does a horizon with a random
            start, so the default is then `Bernoulli`.
    """
    require_no_arrays(getattr(env, "unwrapped", env))
    bare = unwrapped(env)
    table = _table_of(bare)
    bonus = number(bonus, "bonus")
    table = replace(table, rewards=table.rewards + bonus * table.ends)
    if initial is None:
        initial = _own_initial_law(bare)
    is_own_limit = isinstance(horizon, str) and horizon == "time_limit"
    episodes = Episodes(None, _time_limit(env) if is_own_limit else horizon, discount, stationary)
    episodes.require_posed_or_plain()
    if episodes.are_posed:
        return _posed(table, episodes._replace(start=initial_law(initial, table.state_labels)), reward_model, bonus)

    require_no_idle_step(env)
    if reward_model is None:
        reward_model = _joint_on_range(table.rewards)
    mdp, can_end = environment_mdp(table, initial, reward_model)

    notes = [bonus_note(bonus)] if bonus and can_end.any() else []
    larger = max(2 * bonus, bonus + mdp.reward_model.unit)
    notes += degeneracy_notes(mdp, can_end, f"pass a larger bonus, as in from_gymnasium(env, bonus={larger:g})")
    return annotated(mdp, *notes, *endless_notes(env, "from_gymnasium(env, {})"))


def require_no_idle_step(env: Any) -> None:
    """Refuse a wrapper under which the reward a step is not that of play that restarts at once."""
    if _wrappers(env, "Autoreset"):
        raise InputError(
            "the wrapper Autoreset spends a step with no reward on each restart, which lowers the reward a step. "
            "Pass env.unwrapped for play that restarts at once, or pose a horizon or a discount."
        )


def endless_notes(env: Any, call: str = POSING_CALL) -> list[str]:
    """On the time limit, horizon or discount that an MDP which runs for ever leaves out."""
    notes = criterion_notes(getattr(env, "unwrapped", env), call)
    if _wrappers(env, "TimeLimit"):
        limit = _time_limit(env)
        notes.append(left_out_note(f"time limit of {limit} steps", call.format(f"horizon={limit}")))
    return notes


def _posed(table: EpisodicTable, episodes: Episodes, reward_model: RewardModel | None, bonus: float) -> Episodic:
    if reward_model is None:
        # An episode that is over pays 0.
        joint = _joint_on_range(np.append(table.rewards, 0) if table.ends.any() else table.rewards)
        takes_joint = episodes.discount is None and not episodes.stationary and np.count_nonzero(episodes.start) == 1
        reward_model = joint if takes_joint else Bernoulli(joint.low, joint.high)
    problem = episodes.of_table(table, reward_model, None)
    return replace(problem, mdp=annotated(problem.mdp, bonus_note(bonus))) if bonus and table.ends.any() else problem


def _time_limit(env: Any) -> int:
    """The shortest of the limits that the environment's wrappers set."""
    limits = [wrapper._max_episode_steps for wrapper in _wrappers(env, "TimeLimit")]
    if not limits:
        raise InputError("this environment has no time limit; give the horizon as a number")
    return min(limits)


def _wrappers(env: Any, name: str) -> list[Any]:
    return [wrapper for wrapper in _layers(env) if type(wrapper).__name__ == name]


def _layers(env: Any) -> Iterator[Any]:
    """The wrappers, from the outside in."""
    bare = getattr(env, "unwrapped", env)
    while env is not bare:
        yield env
        env = env.env


def _table_of(bare: Any) -> EpisodicTable:
    if getattr(bare, "fickle_passenger", False):
        raise InputError("Taxi's fickle passenger is not in its table P, so the table is not the environment's MDP")
    listed = bare if isinstance(bare, Mapping | list) else getattr(bare, "P", None)
    if listed is None:
        raise InputError(
            f"{type(bare).__name__} has no table P of transitions; pass a toy-text environment, "
            'such as gymnasium.make("FrozenLake-v1"), or give its arrays to MDP(transitions, rewards)'
        )
    form = "(probability, next state, reward, terminated); for 3-tuples, use from_statisticalrl"
    return read_episodic_table(listed, lambda _state, _action, outcome: outcome, form)


def _joint_on_range(rewards: Floats) -> Joint:
    low = float(rewards.min())
    high = float(rewards.max())
    if low < high:
        return Joint(low, high)
    return Joint(min(low, 0), max(high, 1))


def _own_initial_law(bare: Any) -> Any:
    owner = _overrider(bare, "reset")
    if owner:
        raise InputError(f"{owner} overrides `reset`, so say where episodes start: initial={{state: probability}}")
    return getattr(bare, "initial_state_distrib", getattr(bare, "isd", None))


def unwrapped(env: Any) -> Any:
    """The environment inside its wrappers, if neither they nor a subclass can have changed the MDP."""
    bare = getattr(env, "unwrapped", env)
    for wrapper in _layers(env):
        if type(wrapper).__name__ not in _HARMLESS_WRAPPERS or _overrider(wrapper, "step"):
            raise InputError(
                f"the wrapper {type(wrapper).__name__} may change rewards or transitions, which the table P would not "
                "show. Pass env.unwrapped to convert the environment without its wrappers."
            )
    owner = _overrider(bare, "step")
    if owner:
        raise InputError(
            f"{owner} overrides `step`, and may change rewards or transitions, which the table P would not show. "
            "If P is right, pass the table itself: from_gymnasium(env.unwrapped.P, initial=...), or to "
            "from_statisticalrl an object with only P, R and isd."
        )
    return bare


def _overrider(env: Any, method: str) -> str | None:
    """The name of whatever has replaced a method that an environment had already written."""
    if method in getattr(env, "__dict__", {}):
        return f"this {type(env).__name__}"
    # The bare interface only promises the method.
    writers = [kind for kind in type(env).__mro__ if method in vars(kind) and kind.__module__ not in _INTERFACES]
    # A library's own subclasses keep to their tables, as statisticalrl's gridworld does.
    packages = {kind.__module__.partition(".")[0] for kind in writers}
    within_one_library = len(packages) == 1 and packages <= _LIBRARIES
    if len(writers) > 1 and not within_one_library:
        return writers[0].__name__
    return None
