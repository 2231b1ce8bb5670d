"""Gaps and the unstructured constant of a small MDP in 120 digits, with no code of the package's."""

import mpmath as mp
import numpy as np

import del_opt as do

DIGITS = 120


def _laws(mdp):
    """(S, A, S), with rows that sum to 1 in all their digits."""
    rows = [[mp.mpf(p) / (mp.fsum(row) or 1) for p in row] for row in mdp.dense_kernel().tolist()]
    return np.array(rows, dtype=object).reshape(mdp.n_states, mdp.n_actions, -1)


def exact_plan(mdp, policy):
    """The gain, bias and gaps, by policy iteration from a policy with one closed class."""
    states, actions = range(mdp.n_states), range(mdp.n_actions)
    rows = _laws(mdp)
    policy = list(policy)
    while True:
        system = mp.matrix(mdp.n_states, mdp.n_states)
        for x in states:
            for y in np.flatnonzero(rows[x, policy[x]]).tolist():
                system[x, y] -= rows[x, policy[x], y]
                system[x, x] += rows[x, policy[x], y]
            system[x, 0] = 1
        gain, *rest = mp.lu_solve(system, [mp.mpf(mdp.rewards[x, policy[x]]) for x in states])
        bias = [mp.mpf(0), *rest]
        gaps = {
            (x, a): gain - mp.mpf(mdp.rewards[x, a]) - mp.fdot(rows[x, a].tolist(), [h - bias[x] for h in bias])
            for x in states
            for a in actions
            if mdp.available[x, a]
        }
        worst = min(gaps, key=gaps.get)
        if gaps[worst] >= -(mp.mpf(10) ** -70) * max(map(abs, [gain, *bias])):
            return gain, bias, gaps
        policy[worst[0]] = worst[1]


def _root(function, low, high):
    """Of a rising function, by bisection on the logarithm."""
    low, high = mp.log(low), mp.log(high)
    for _ in range(110):
        middle = (low + high) / 2
        low, high = (middle, high) if function(mp.exp(middle)) < 0 else (low, middle)
    return mp.exp(high)


def _tilt(atoms, multiplier):
    """The least KL + multiplier · depth over laws, and that depth, for (chance, depth below the ceiling) atoms."""
    floor = mp.fsum(p for p, d in atoms if d == 0)
    for _ in range(300):  # Newton's method on 1 / mass rises to the root
        mass = mp.fsum(p / (floor + multiplier * d) for p, d in atoms)
        if mass - 1 < mp.mpf(10) ** -90:
            break
        floor += (mass - 1) * mass / mp.fsum(p / (floor + multiplier * d) ** 2 for p, d in atoms)
    value = 1 - floor + mp.fsum(p * mp.log(floor + multiplier * d) for p, d in atoms)
    return value, (1 - floor) / multiplier


def _k_inf(row, reward, bias, gap, model):
    laws, variance = [[(p, max(bias) - h) for p, h in zip(row, bias, strict=True) if p]], 0
    if isinstance(model, do.Gaussian):
        variance = mp.mpf(model.sigma) ** 2
    else:
        width = mp.mpf(model.high) - mp.mpf(model.low)
        win = (mp.mpf(reward) - mp.mpf(model.low)) / width
        laws.append([atom for atom in ((win, mp.mpf(0)), (1 - win, width)) if atom[0]])
    room = mp.fsum(p * d for law in laws for p, d in law) - gap
    if not variance and room <= mp.mpf(10) ** -60 * gap:
        return mp.inf

    def surplus(multiplier):
        return room + multiplier * variance - mp.fsum(_tilt(law, multiplier)[1] for law in laws)

    multiplier = _root(surplus, mp.mpf(10) ** -55 / gap, mp.mpf(10) ** 70 / gap)
    return mp.fsum(_tilt(law, multiplier)[0] for law in laws) - multiplier * (room + multiplier * variance / 2)


def exact_constant(mdp, solved):
    """Σ δ / K_inf over the pairs that `solved` does not take for ties, at the states that play returns to."""
    with mp.workdps(DIGITS):
        _, bias, gaps = exact_plan(mdp, solved.policy)
        rows = _laws(mdp)
        counted = [pair for pair in gaps if solved.suboptimal[pair] and solved.recurrent[pair[0]]]
        return mp.fsum(
            gaps[pair] / _k_inf(rows[pair].tolist(), mdp.rewards[pair], bias, gaps[pair], mdp.reward_model)
            for pair in counted
        )
