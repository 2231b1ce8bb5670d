"""An ergodic neighbour of any MDP."""

import numpy as np
from scipy import sparse

from del_opt._support.arrays import entry_rows, number
from del_opt._support.size_limits import require_within
from del_opt.model.mdp import MDP, derived_from, require_mdp, rescaled_as
from del_opt.model.outcomes import Outcomes, observations_at
from del_opt.model.validation import FLOAT64

_REMEDY = "Noise leads from every pair to every state. The partial bound of the MDP as it is needs none."


def make_ergodic(mdp: MDP, noise: float = 0.01) -> MDP:
    """Return a different MDP, in which each step lands in a uniformly random state with probability `noise`.

        p′(y|x, a) = (1 − noise) p(y|x, a) + noise / S
    Every policy is then irreducible. Rewards and available actions stay as they are. The regret constant
    of the result says nothing of `mdp`'s, and need not tend to it as the noise vanishes.

    >>> make_ergodic(MDP([[[1, 0]], [[0, 1]]], [0.3, 0.6]), noise=0.5).transitions[:, 0].tolist()
    [[0.75, 0.25], [0.25, 0.75]]
    """
    require_mdp(mdp)
    noise = number(noise, "noise", above=0, most=1)
    require_within("dense_entries", mdp.available.size * mdp.n_states, _REMEDY)

    if mdp.outcomes is None:
        rows = (1 - noise) * mdp.dense_kernel() + noise / mdp.n_states * mdp.available.reshape(-1, 1)
        transitions = sparse.csr_array(rows) if mdp.is_sparse else rows.reshape(mdp.transitions.shape)
        noisy = mdp.replace(transitions=transitions)
    else:
        noisy = _with_joint_noise(mdp, mdp.outcomes, noise)
    note = (
        f"Noise was mixed in: each step lands in a random state with probability {noise:g}. "
        "This is a different MDP, and its constant is not a bound for the original."
    )
    return derived_from(mdp, noisy, note)


def _with_joint_noise(mdp: MDP, laws: Outcomes, noise: float) -> MDP:
    """The reward and the observation are drawn as before, and then the next state may be drawn again."""
    pairs = entry_rows(laws.indptr)
    n_states = mdp.n_states
    # Each distinct (pair, reward, observation) sends its share of the noise to every state.
    keys = [pairs, laws.rewards]
    if mdp.observations is not None:
        keys.append(np.unique(mdp.observations, return_inverse=True)[1])
    _, kinds, kind_of = np.unique(np.column_stack(keys), axis=0, return_index=True, return_inverse=True)
    require_within("dense_entries", len(kinds) * n_states, _REMEDY)
    strays = np.bincount(kind_of.ravel(), laws.probabilities) * noise / n_states
    entries = np.concatenate([np.arange(len(pairs)), np.repeat(kinds, n_states)])
    mixed = MDP.from_outcomes(
        pairs[entries] // mdp.n_actions,
        pairs[entries] % mdp.n_actions,
        np.concatenate([laws.next_states, np.tile(np.arange(n_states), len(kinds))]),
        np.concatenate([(1 - noise) * laws.probabilities, np.repeat(strays, n_states)]),
        laws.rewards[entries],
        n_states=n_states,
        n_actions=mdp.n_actions,
        observations=observations_at(mdp.observations, entries),
        reward_model=mdp.reward_model,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
        precision=mdp.precision if mdp.precision > FLOAT64 else None,
    )
    return rescaled_as(mixed, mdp)
