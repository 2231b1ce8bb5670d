"""The cases for T*, and a brute force that shares nothing with the package."""

import json
from pathlib import Path

import numpy as np
from scipy import optimize
from scipy.special import expit, logit, rel_entr, softmax

import del_opt as do

CASES = Path(__file__).parent / "cases" / "identification"
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))


def case(name):
    return do.load(CASES / f"{name}.json")


def queue(n_states):
    """Admission control with unknown rates. A full queue has one action, since the two would tie."""
    mdp = do.generators.admission_control(n_states, holding=0.15)
    available = np.array(mdp.available)
    available[-1, 1] = False
    return mdp.replace(available=available), do.generators.admission_control_structures(n_states, holding=0.15)[
        "parametric"
    ]


def mixed(unit=1.0):
    """Two parameters move the transitions, and the first also the rewards."""
    mdp = case("random_3x2")
    kernels = np.array([mdp.transitions, *(do.generators.random_mdp(3, 2, seed=seed).transitions for seed in (5, 6))])

    def build(theta):
        first, second = theta / unit
        return np.tensordot([1 - first - second, first, second], kernels, 1), mdp.rewards + first * np.array([-0.5, 1])

    return mdp, do.Parametric(build, [0, 0])


def dense(mdp):
    return mdp.dense_kernel().reshape(mdp.n_states, mdp.n_actions, -1), np.array(mdp.rewards)


def values(rows, means, policy, discount):
    states = np.arange(len(policy))
    return np.linalg.solve(np.eye(len(policy)) - discount * rows[states, policy], means[states, policy])


def advantages(rows, means, policy, discount):
    value = values(rows, means, policy, discount)
    return means + discount * rows @ value - value[:, None]


def divergences(mdp, rows, means):
    """For Bernoulli rewards on [0, 1], or Gaussian ones."""
    old_rows, old = dense(mdp)
    if isinstance(mdp.reward_model, do.Gaussian):
        of_means = (old - means) ** 2 / 2 / mdp.reward_model.sigma**2
    else:
        of_means = rel_entr(old, means) + rel_entr(1 - old, 1 - means)
    return rel_entr(old_rows, rows).sum(axis=2) + of_means


def least_information(t, starts=2):
    """Over all Bernoulli MDPs in which the policy is not optimal, by SLSQP from random starts."""
    mdp = t.mdp
    random = np.random.default_rng(0)
    old_rows, old_means = dense(mdp)
    least = np.inf
    for state, action in np.argwhere(t.gaps > 0):
        changed = (np.append(np.arange(mdp.n_states), state), np.append(t.policy, action))
        own = np.column_stack([np.log(old_rows[changed] + 1e-3), logit(old_means[changed].clip(1e-3, 1 - 1e-3))])

        def laws(point, changed=changed, shape=own.shape):
            rows = old_rows.copy()
            means = old_means.copy()
            rows[changed] = softmax(point.reshape(shape)[:, :-1], axis=1)
            means[changed] = expit(point.reshape(shape)[:, -1])
            return rows, means

        def advantage(point, pair=(state, action), laws=laws):
            return advantages(*laws(point), t.policy, t.discount or 0)[pair]

        for _ in range(starts):
            found = optimize.minimize(
                lambda point, laws=laws: (t.rates * divergences(mdp, *laws(point))).sum(),
                own.ravel() + random.normal(scale=0.3, size=own.size),
                method="SLSQP",
                bounds=[(-15, 15)] * own.size,
                constraints={"type": "ineq", "fun": advantage},
                options={"maxiter": 300, "ftol": 1e-10},
            )
            if advantage(found.x) > -1e-9:
                least = min(least, found.fun)
    return least


def value_of_witnesses(t):
    """The LP on the result's witnesses, each of which is shown to be confusing."""
    mdp = t.mdp
    rows = []
    for witness in t.witnesses:
        laws = dense(witness.to_mdp(mdp))
        assert advantages(*laws, t.policy, t.discount or 0).flat[witness.lifted] > 0
        rows.append(divergences(mdp, *laws).ravel())
    flow = {}
    if t.sampling == "online":
        leaving = np.repeat(np.eye(mdp.n_states), mdp.n_actions, axis=1)
        flow = {"A_eq": leaving - mdp.dense_kernel().T, "b_eq": np.zeros(mdp.n_states)}
    return (
        t.lower
        * optimize.linprog(np.ones(mdp.rewards.size), -t.lower * np.array(rows), -np.ones(len(rows)), **flow).fun
    )


def proved(*question, **options):
    """The result, once its certificate has been verified."""
    t = do.sample_complexity(*question, **options)
    certificate = t.certificate()
    verdict = do.verify(certificate)
    assert verdict, verdict.failures
    assert t.lower * (1 - 1e-6) <= certificate.lower <= t.upper == certificate.upper
    return t
