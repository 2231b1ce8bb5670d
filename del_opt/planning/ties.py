"""How large a gap rounding can make of a tie. Each pair answers for the numbers that it meets, and for no others."""

import numpy as np

from del_opt._support.arrays import Bools, Floats, Ints
from del_opt.model.mdp import MDP, precision_of_numbers
from del_opt.model.validation import FLOAT64
from del_opt.planning.chain import Chain
from del_opt.planning.refinement import Refined

_FLOOR = 1e-11  # of the rewards' spread: numbers are often computed or printed a few digits short of float64
_OUTLIER = 10
_LOOK_AHEAD = 256  # steps


def gain_noise(mdp: MDP) -> Floats:
    """What each pair can add, by rounding, to the gain of a class of states that plays it."""
    sizes = np.abs(mdp.rewards)
    noise = 4 * precision_of_numbers(mdp) * sizes + _FLOOR * np.minimum(sizes, mdp.reward_model.scale)
    if mdp._rescaled is not None:  # A rescaled row shifts visits between states that pay differently.
        noise.flat[mdp._rescaled.pairs] += 4 * mdp.precision * mdp.reward_scale
    return noise


def ordinary_spread(mdp: MDP, gain: float, policy: Ints, recurrent: Bools) -> float:
    """The spread of the rewards, without those far larger than what optimal play earns, such as penalties."""
    distances = np.abs(mdp.rewards[mdp.available] - gain)
    earned = _earned(mdp, gain, policy, recurrent)
    if earned == 0:
        earned = distances.min(initial=np.inf, where=distances > 0)
    ordinary = distances <= _OUTLIER * min(earned, mdp.reward_model.scale)
    return float(distances.max(initial=0, where=ordinary))


def default_tolerances(mdp: MDP, solved: Refined) -> Floats:
    """For each pair, as (S, A), the largest gap that is taken for a tie."""
    recurrent = solved.recurrent
    spread = ordinary_spread(mdp, solved.gain, solved.policy, recurrent)
    earned = _earned(mdp, solved.gain, solved.policy, recurrent)
    # A last digit of the rewards adds up over the steps that it takes play to forget its start.
    floor = max(_FLOOR, 32 * FLOAT64 * _memory(mdp, solved))
    precision = precision_of_numbers(mdp)
    everywhere = max(floor * spread, 4 * precision * earned)

    own = precision * (4 * np.abs(mdp.rewards) + 8 * solved.steps)
    met = _with_what_follows(mdp, own, solved.policy, everywhere)
    return np.maximum(met, everywhere) + 4 * solved.last_digits + _of_rescaled_rows(mdp, solved, everywhere)


def _of_rescaled_rows(mdp: MDP, solved: Refined, enough: float) -> Floats | float:
    """What they can add to each gap. It is a difference from the policy's row, and what the two rows share cancels."""
    if mdp._rescaled is None:
        return 0.0
    pairs = mdp._rescaled.pairs
    own = np.zeros(mdp.available.shape)
    own.flat[pairs] = 8 * mdp.precision * solved.steps.flat[pairs]
    played = (np.arange(mdp.n_states) * mdp.n_actions + solved.policy).repeat(mdp.n_actions)
    differences = abs(mdp.kernel - mdp.kernel[played]).sum(axis=1).reshape(own.shape)
    here = np.maximum(own, own.flat[played].reshape(own.shape)) * (differences > 0)
    return np.maximum(here, differences * _with_what_follows(mdp, own, solved.policy, enough))


def _memory(mdp: MDP, solved: Refined) -> float:
    """The span in steps of optimal play: large where the chain is slow, and not where it only meets a penalty."""
    collected = mdp.rewards[np.arange(mdp.n_states), solved.policy]
    largest_step = np.abs(collected - solved.gain).max()
    if largest_step == 0:
        return 0.0
    span = solved.heights.max() - solved.heights.min()
    return float(span / largest_step)


def _earned(mdp: MDP, gain: float, policy: Ints, recurrent: Bools) -> float:
    """The size of the gain, or of the best reward that optimal play keeps collecting."""
    best_reward = float(mdp.rewards[recurrent, policy[recurrent]].max())
    return max(abs(gain), abs(best_reward))


def _with_what_follows(mdp: MDP, own: Floats, policy: Ints, enough: float) -> Floats:
    """The larger of a pair's `own` rounding and that which optimal play expects to meet, after it or in its place."""
    met = own[np.arange(mdp.n_states), policy]
    if met.max() <= enough:
        return own

    chain = Chain.of_policy(mdp.kernel, policy).matrix()
    for _ in range(_LOOK_AHEAD):
        ahead = chain @ met
        rises = ahead > np.maximum(1.05 * met, enough)
        if not rises.any():
            break
        met = np.where(rises, ahead, met)

    in_its_place = met[:, None]
    after_it = (mdp.kernel @ met).reshape(own.shape)
    return np.maximum(np.maximum(own, in_its_place), after_it)
