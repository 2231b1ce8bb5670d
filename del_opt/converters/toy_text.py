"""Gymnasium's toy-text environments, and any other with a table `P`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from del_opt._support.arrays import Floats, number
from del_opt.converters.episodes import EpisodicTable, degeneracy_notes, environment_mdp, read_episodic_table
from del_opt.errors import InputError
from del_opt.model.mdp import MDP, annotated
from del_opt.model.rewards import Joint, RewardModel

# These change no reward and no transition, but for TimeLimit, which an average over all time leaves out.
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
    env: Any, *, bonus: float = 0.0, reward_model: RewardModel | None = None, initial: Any = None
) -> MDP:
    """Return the MDP of an environment whose `P[state][action]` lists (probability, next state, reward, terminated).

    An episode's end restarts from the initial distribution, and any time limit is ignored. States that
    play never acts in are dropped; `state_labels` keeps the environment's numbers for the others.

    Args:
        env: the environment, or its table `P`.
        bonus: added to the reward of every step that ends an episode, in success or failure.
        reward_model: `Joint` on the range of the table's rewards, unless given.
        initial: {state: probability} or a list by state, in place of `env.initial_state_distrib`.
    """
    bare = unwrapped(env)
    table = _table_of(bare)
    bonus = number(bonus, "bonus")
    table = replace(table, rewards=table.rewards + bonus * table.ends)
    if reward_model is None:
        reward_model = _joint_on_range(table.rewards)
    if initial is None:
        initial = _own_initial_law(bare)
    mdp, can_end = environment_mdp(table, initial, reward_model)

    notes = [f"A bonus of {bonus:g} is paid at the end of each episode."] if bonus and can_end.any() else []
    larger = max(2 * bonus, bonus + mdp.reward_model.unit)
    notes += degeneracy_notes(mdp, can_end, f"pass a larger bonus, as in from_gymnasium(env, bonus={larger:g})")
    return annotated(mdp, *notes)


def _table_of(bare: Any) -> EpisodicTable:
    if getattr(bare, "fickle_passenger", False):
        raise InputError("Taxi's fickle passenger is not in its table P, so the table is not the environment's MDP")
    listed = bare if isinstance(bare, Mapping | list) else getattr(bare, "P", None)
    if listed is None:
        raise InputError(
            f"{type(bare).__name__} has no table P of transitions; pass a toy-text environment, "
            'such as gymnasium.make("FrozenLake-v1")'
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
    while env is not bare:
        if type(env).__name__ not in _HARMLESS_WRAPPERS or _overrider(env, "step"):
            raise InputError(
                f"the wrapper {type(env).__name__} may change rewards or transitions, which the table P would not "
                "show. Pass env.unwrapped to convert the environment without its wrappers."
            )
        env = env.env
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
