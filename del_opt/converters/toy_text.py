"""Gymnasium's toy-text environments, and any other with a table `P`."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from del_opt.arrays import Bools, number
from del_opt.converters.episodes import continuing_mdp, read_episodic_table
from del_opt.errors import DelOptWarning, GainError, InputError, SolverError
from del_opt.mdp import MDP, annotated
from del_opt.planning.graphs import end_components
from del_opt.planning.planner import plan
from del_opt.rewards import Joint, RewardModel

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


def from_gymnasium(
    env: Any, *, bonus: float = 0.0, reward_model: RewardModel | None = None, initial: Any = None
) -> MDP:
    """The MDP of an environment whose `P[state][action]` lists (probability, next state, reward, terminated).

    An episode's end restarts from the initial distribution, and any time limit is ignored. States that
    play never acts in are dropped; `state_labels` keeps the environment's numbers for the others.

    Args:
        env: the environment, or its table `P`.
        bonus: added to the reward of every step that ends an episode, in success or failure.
        reward_model: `Joint` on the range of the table's rewards, unless given.
        initial: {state: probability} or a list by state, in place of `env.initial_state_distrib`.
    """
    bare = unwrapped(env)
    if getattr(bare, "fickle_passenger", False):
        raise InputError("Taxi's fickle passenger is not in its table P, so the table is not the environment's MDP")
    listed = bare if isinstance(bare, Mapping | list) else getattr(bare, "P", None)
    if listed is None:
        raise InputError(
            f"{type(bare).__name__} has no table P of transitions; pass a toy-text environment, "
            'such as gymnasium.make("FrozenLake-v1")'
        )
    form = "(probability, next state, reward, terminated); for 3-tuples, use from_statisticalrl"
    table = read_episodic_table(listed, lambda _state, _action, outcome: outcome, form)
    bonus = number(bonus, "bonus")
    table = replace(table, rewards=table.rewards + bonus * table.ends)
    if reward_model is None:
        low, high = float(table.rewards.min()), float(table.rewards.max())
        reward_model = Joint(low, high) if low < high else Joint(min(low, 0), max(high, 1))
    if initial is None:
        initial = getattr(bare, "initial_state_distrib", getattr(bare, "isd", None))
    mdp, can_end = continuing_mdp(table, initial, reward_model)
    notes = [f"A bonus of {bonus:g} is paid at the end of each episode."] if bonus and can_end.any() else []
    if _ending_is_worthless(mdp, can_end):
        notes.append(
            "This MDP is degenerate: play that never ends an episode earns the best average reward, so the goal "
            "is worth nothing. To reward the end of an episode, pass a larger bonus, as in from_gymnasium(env, "
            f"bonus={max(2 * bonus, bonus + mdp.reward_model.unit):g})."
        )
        warnings.warn(notes[-1], DelOptWarning, stacklevel=2)
    return annotated(mdp, *notes)


def unwrapped(env: Any) -> Any:
    """The environment inside its wrappers, if none of them can have changed the MDP."""
    bare = getattr(env, "unwrapped", env)
    while env is not bare:
        if type(env).__name__ not in _HARMLESS_WRAPPERS:
            raise InputError(
                f"the wrapper {type(env).__name__} may change rewards or transitions, which the table P would not "
                "show. Pass env.unwrapped to convert the environment without its wrappers."
            )
        env = env.env
    return bare


def _ending_is_worthless(mdp: MDP, can_end: Bools) -> bool:
    if not can_end.any():
        return False
    try:
        optimal = plan(mdp).optimal
    except (GainError, SolverError):  # whoever plans on the MDP gets these errors, which do not stop a conversion
        return False
    return bool((end_components(mdp.kernel, optimal & ~can_end) >= 0).any())
