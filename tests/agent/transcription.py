"""Algorithm S1 of the supplement, line by line, with F_un or F_lip. It shares no code with the library.

Where the paper is silent, it follows docs/agent.md: an arg min takes the first action, the bias comes from a
discount of 1 − 1e-8, gaps up to 1e-6 are ties, and 0 · ∞ = 0.
"""

import math

import numpy as np
from scipy.optimize import linprog

DISCOUNT, TIE = 1 - 1e-8, 1e-6


def log(t):
    return math.log(t) if t >= 1 else 0.0


def optimal_bias(p, r, C):
    states = range(len(r))
    policy = [C[x][0] for x in states]
    for _ in range(100):
        # Taking the first state's value off leaves the gain in its place, and keeps the digits.
        system = np.eye(len(r)) - DISCOUNT * p[states, policy]
        system[:, 0] = 1
        h = np.linalg.solve(system, r[states, policy])
        h[0] = 0
        u = r + DISCOUNT * p @ h
        best = [max(C[x], key=lambda a, x=x: u[x, a]) for x in states]
        better = [a if u[x, a] > u[x, policy[x]] + 1e-13 * (1 + np.ptp(h)) else policy[x] for x, a in enumerate(best)]
        if better == policy:
            break
        policy = better
    return h, u


def algorithm_s1(step, S, A, T, gamma, printed_zeta, distance=None):
    """The actions and phases. `step(x, a)` gives the reward and the next state; `distance` is ℓ, as (S, A, S, A)."""
    X, taken = 0, []
    N_state, N = np.zeros(S), np.zeros((S, A))
    N_state[X] = 1
    p, r = np.full((S, A, S), 1 / S), np.zeros((S, A))
    pairs = [(x, a) for x in range(S) for a in range(A)]
    for t in range(1, T + 1):
        C = [[a for a in range(A) if N[x, a] >= log(N_state[x]) ** 2] for x in range(S)]
        h, u = optimal_bias(p, r, C)
        zeta = 1 / (1 + log(log(t))) if printed_zeta else 0.0
        gamma_t = (1 + gamma) * (1 + log(t))

        H = np.ptp(h)
        tie = TIE + 1e-13 * H
        gap = np.array([u[x, C[x]].max() - u[x] for x in range(S)])
        optimal = [[a for a in C[x] if gap[x, a] <= tie] for x in range(S)]
        delta = np.where(gap <= zeta + tie, 0, gap)
        rows = []
        for x, a in pairs:
            if a in optimal[x]:
                continue
            if distance is None:
                rows.append(np.array([(delta[x, a] / (H + 1)) ** 2 * (pair == (x, a)) for pair in pairs]))
            else:
                rows.append(np.maximum(delta[x, a] / (H + 1) - 2 * distance[x, a].ravel(), 0) ** 2)

        least_played = N[X].__getitem__
        if all(N[X, a] < log(N_state[X]) ** 2 + 1 for a in optimal[X]):
            phase, action = "monotonize", min(optimal[X], key=least_played)
        elif any(N[X, a] < log(N_state[X]) / (1 + log(log(N_state[X]))) for a in range(A)):
            phase, action = "estimate", min(range(A), key=least_played)
        elif all(row @ (N.ravel() / gamma_t) >= 2 for row in rows):
            phase, action = "exploit", min(optimal[X], key=least_played)
        else:
            eta = np.where(delta == 0, np.inf, 0.0)
            feasible = all(row.any() for row in rows)
            binding = [row for row in rows if not row[delta.ravel() == 0].any()]
            if feasible and binding:
                eta[delta > 0] = solve_p(delta[delta > 0], np.array(binding)[:, delta.ravel() > 0])
            wanted = [a for a in range(A) if N[X, a] <= eta[X, a] * gamma_t]
            phase, action = "explore", min(wanted, key=least_played)

        R, Y = step(X, action)
        p[X, action] = (N[X, action] * p[X, action] + (np.arange(S) == Y)) / (N[X, action] + 1)
        r[X, action] = (N[X, action] * r[X, action] + R) / (N[X, action] + 1)
        N_state[Y] += 1
        N[X, action] += 1
        taken.append((action, phase))
        X = Y
    return taken


def solve_p(costs, rows):
    if (np.count_nonzero(rows, axis=1) == 1).all():
        return (2 / np.where(rows > 0, rows, np.inf)).max(axis=0)
    tops = rows.max(axis=1)
    return linprog(costs, -rows / tops[:, None], -tops.max() / tops).x * 2 / tops.max()
