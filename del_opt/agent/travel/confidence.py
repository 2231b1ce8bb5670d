"""How optimistic the plan is: the radius of each pair's KL ball, and the chance that it leads to an unvisited state.

These rules shape the start of a run, and `rounds.py` takes over from them.
The constants were chosen on the tuning suites of benchmarks/agent_suite.py. docs/learners.md explains the rules.
"""

import math
from typing import NamedTuple

import numpy as np

from del_opt._support.arrays import Floats
from del_opt._support.compiled import inner
from del_opt.agent.estimation.counts import Statistics
from del_opt.agent.settings import Settings
from del_opt.model.rewards import RewardModel

# Multiples of `easing`. Each has its value for noisy rewards, and what is added where all rewards are certain.
_HERE = (1.0, 150.0)  # for the visits that the state gets now
_LOOP = (1.5, 15.0)  # for a pair that stays at its state
_ROUTE = (8.0, 120.0)  # for a pair on a longer cycle
_JUMP = 24.0  # for a move that was never seen
_FEW = 5.0  # A pair with so many samples gets half of the easing.
_FEW_HERE = 8.0
_SPEED_UP = 12.0  # Where rewards are certain, a pair that does not stay needs 1 + _SPEED_UP times fewer for that.
_FADING = (0.3, 5.0)  # The pseudo-sample weighs optimism / (1 + _FADING N).

_TRUST = 20.0  # L is this times the square root of the mean count of a pair.
_LEAST_RESET = 1e-10
_EXIT_PRIOR = 0.45  # After N tries, a pair may lead to an unvisited state with the chance 0.45 / (N + 0.45).
_USUAL_TRIES = 12.0  # if every state was entered by a certain move
_UNSEEN_REWARD = 7.0  # A state that many tries did not find is taken to pay this times the gain.
_RARE_EXITS = 3.0  # How many pairs, in all, are suspected of a rare move to an unvisited state.


class Confidence(NamedTuple):
    """The parameters that the confidence sets of all pairs share during one epoch."""

    share: float
    """The mean number of visits to a visited state."""
    horizon: float
    """L. The plan counts on the optimistic law of a pair with N samples for about L (1 + N) further steps."""
    margin: float
    """1 + γ."""
    printed: float
    """γ_t, if it is the same for all pairs; otherwise 0."""
    easing: float
    optimism: float
    certainty: float
    """From 0, if rewards are as noisy as their range allows, to 1 if they are certain."""
    last_gain: float
    """The gain of the last plan, in the units of the rewards."""
    low: float
    scale: float
    top_reward: float
    is_normal: bool
    is_joint: bool
    usual_tries: float
    """How many tries would have found a new state that is no harder to enter than the visited ones were."""
    rare_exits: float
    """The share of the belief in a move to an unvisited state that is left after many more tries than that."""
    counted: float
    """The share of the visits that the eased thresholds count. It is below 1 once the rounds have taken over."""
    radii: Floats
    """For each pair, the N KL that it has in a confusing MDP which is not yet ruled out; 0 if it is in none."""
    is_optimistic: bool
    """Otherwise the pairs keep their empirical laws."""

    @classmethod
    def at(
        cls, t: int, stats: Statistics, settings: Settings, model: RewardModel, gain: float, is_optimistic: bool
    ) -> "Confidence":
        """`gain` is that of the last plan, in units of the reward model's scale."""
        low = model.low if model.bounded else 0.0
        n_states, n_actions = stats.counts.shape
        n_seen = max(1, int(stats.counts.any(axis=1).sum()))
        top_reward = model.made_up_reward(True, stats.counts, stats.reward_sums)
        unseen_reward = min(1.0, max(_UNSEEN_REWARD * gain, 1e-6)) if model.bounded else 1.0
        hardest_entry = _least_entry_probability(stats) if n_seen < n_states else 1.0
        return cls(
            share=float(stats.counts.sum() + 1) / n_seen,
            horizon=_TRUST * math.sqrt(t / (n_seen * n_actions)),
            margin=1 + settings.gamma,
            printed=float(settings.evidence_at(t, 0.0)) if settings.threshold == "printed" else 0.0,
            easing=settings.easing,
            optimism=settings.optimism,
            certainty=_reward_certainty(stats, model),
            last_gain=low + gain * model.scale,
            low=low,
            scale=model.scale,
            top_reward=(top_reward - low) / model.scale,
            is_normal=not model.bounded,
            is_joint=model.is_joint,
            usual_tries=_USUAL_TRIES * math.sqrt(unseen_reward) / hardest_entry**1.5,
            rare_exits=unseen_reward * min(1.0, _RARE_EXITS / (n_seen * n_actions)) * is_optimistic,
            counted=1.0,
            radii=np.zeros(stats.counts.size),
            is_optimistic=is_optimistic,
        )


def _reward_certainty(stats: Statistics, model: RewardModel) -> float:
    """It is near 1 if rewards vary little on the whole, and the pairs that pay most do so almost surely."""
    if not model.bounded:
        return 0.0
    tried = stats.counts >= 1
    counts = stats.counts[tried]
    means = (stats.reward_sums[tried] / counts - model.low) / model.scale
    # The mean variance over that of a fair coin, with one such coin thrown in.
    noise = min(1.0, float(4 * (means * (1 - means)).sum() + 1) / float((1 - 1 / counts).sum() + 1))
    chance_of_paying = float((means**3).sum()) / max(float((means**2).sum()), 1e-12)
    return ((1 - noise) * chance_of_paying) ** 2


def _least_entry_probability(stats: Statistics) -> float:
    """How hard the hardest state was to enter: the least, over states, of the best empirical chance of entering."""
    seen = stats.seen
    enters = seen.next_states != seen.pairs // stats.counts.shape[1]
    widths = np.zeros(len(stats.counts))
    np.maximum.at(widths, seen.next_states, enters * seen.weights / stats.counts.ravel()[seen.pairs])
    return float(widths.min(where=widths > 0, initial=1.0))


@inner()
def _eased(confidence: Confidence, samples: float, count: float, multiple: float, few: float) -> float:
    """s² / (s + easing) for s = log(1 + samples / count).

    A pair with only a `few` samples gets less easing, so that early bad luck does not rule it out.
    """
    log_ratio = math.log1p(confidence.counted * samples / count)
    easing = confidence.easing * multiple / (1 + np.square(few / count))
    return np.square(log_ratio) / (log_ratio + easing)


@inner()
def threshold(confidence: Confidence, count: float, visits: float, staying: float, mean: float) -> float:
    """γ_t, the bound on N KL, for a pair with `count` samples of mean reward `mean`.

    The threshold grows with the visits that the pair's state gets now, and with those that it would get if the optimal
    policy went there. `staying` is the share of the samples that stayed at the state. A pair that stays could be a
    better recurrent class alone, so it needs the most evidence. Any other would share the evidence with the rest of its
    cycle, and a pair with a noisy reward carries more of it than one without.
    """
    if confidence.printed:
        return confidence.printed
    if mean > confidence.last_gain:  # It beats the present policy if it left its state only by bad luck.
        staying = 1.0 if staying > 0 else 1 / (1 + np.square(count / _FEW))
    certainty = confidence.certainty
    speed_up = 1 + _SPEED_UP * certainty
    here = _eased(confidence, visits, count, _HERE[0] + _HERE[1] * np.square(certainty), _FEW_HERE / speed_up)
    as_loop = _eased(confidence, confidence.share, count, _LOOP[0] + _LOOP[1] * np.square(certainty), _FEW)
    on_route = _eased(confidence, confidence.share, count, _ROUTE[0] + _ROUTE[1] * certainty, _FEW / speed_up)
    return confidence.margin * max(here, staying * as_loop + (1 - staying) * on_route)


@inner()
def jump_share(confidence: Confidence, count: float, visits: float) -> float:
    """Of the mass that optimism moves to new successors, the share that goes to the very best state. It tends to 1."""
    if confidence.printed:
        return 1.0
    samples = max(visits, confidence.share)
    return _eased(confidence, samples, count, _JUMP, _FEW) / math.log1p(confidence.counted * samples / count)


@inner()
def prior_weight(confidence: Confidence, count: float) -> float:
    """The weight in a pair's mean of the pseudo-sample that pays the top reward."""
    pseudo_count = confidence.optimism / (1 + (_FADING[0] + _FADING[1] * confidence.certainty) * count)
    return pseudo_count / (count + pseudo_count)


@inner()
def reset_probability(confidence: Confidence, count: float) -> float:
    """The chance that the plan gives a pair of leading back to the most visited state.

    It limits how far the agent travels to test a pair. Without it, one untried pair would be worth a trip of any
    length.
    """
    return max(_LEAST_RESET, 1 / (1 + confidence.horizon * (1 + count)))


@inner()
def exit_probability(confidence: Confidence, tries: float) -> float:
    """The chance with which a pair may still lead to an unvisited state after so many tries."""
    belief = max(confidence.rare_exits, 1 / (1 + np.square(tries / confidence.usual_tries)))
    return belief * _EXIT_PRIOR / (tries + _EXIT_PRIOR)
