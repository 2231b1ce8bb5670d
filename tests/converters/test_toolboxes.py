from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse, stats

import del_opt as do


def example(n_states, n_actions):
    mdp = do.generators.random_mdp(n_states, n_actions, seed=3)
    return np.array(mdp.transitions), np.array(mdp.rewards)


def every_form(P, R, folder):
    """One MDP, in which (state 1, action 0) is unavailable."""
    by_action, flat = P.transpose(1, 0, 2), sparse.csr_array(P.reshape(-1, len(P)))
    noise = np.random.default_rng(0).uniform(-1e-3, 1e-3, P.shape)
    by_transition = R[:, :, None] + noise - (P * noise).sum(axis=2, keepdims=True)
    matrices, paid = ([sparse.csr_matrix(one) for one in each.transpose(1, 0, 2)] for each in (P, by_transition))
    marked, filled = np.where(P.any(axis=2), R, -np.inf), np.where(P.any(axis=2, keepdims=True), P, 1 / len(P))
    states, actions = np.random.default_rng(0).permutation(np.argwhere(P.any(axis=2))).T
    listed = R[states, actions], sparse.csr_matrix(P[states, actions]), states, actions

    def table(outcome):
        return {
            x: {a: [outcome(x, a, y) for y in np.flatnonzero(row)] for a, row in enumerate(rows)}
            for x, rows in enumerate(P)
        }

    start = np.eye(len(P))[0]
    yield do.MDP(P.tolist(), R.tolist())
    yield do.MDP(flat, R.ravel())
    yield do.MDP(P, by_transition)
    yield do.MDP(filled, R, available=P.any(axis=2))
    yield do.from_mdptoolbox(by_action, R)
    yield do.from_mdptoolbox(list(by_action), by_transition.transpose(1, 0, 2))
    yield do.from_mdptoolbox(matrices, R.tolist())
    yield do.from_mdptoolbox(np.array(matrices, dtype=object), paid)
    yield do.from_mdptoolbox(by_action, paid)
    yield do.from_mdptoolbox(SimpleNamespace(P=tuple(by_action), R=tuple(R.T)))
    yield do.from_quantecon(marked, filled)
    yield do.from_quantecon(*listed)
    yield do.from_quantecon(marked.ravel(), filled.reshape(-1, len(P)), *np.indices(R.shape).reshape(2, -1))
    yield do.from_quantecon(SimpleNamespace(R=marked, Q=filled, s_indices=None, a_indices=None))
    laws = [[stats.bernoulli(mean) for mean in means] for means in R]
    yield do.from_statisticalrl(SimpleNamespace(P=table(lambda x, a, y: (P[x, a, y], y, False)), R=laws, isd=start))
    gym_table = table(lambda x, a, y: (P[x, a, y], y, by_transition[x, a, y], False))
    yield do.from_gymnasium(SimpleNamespace(P=gym_table, initial_state_distrib=start), reward_model=do.Bernoulli())
    for transitions in (P, flat):
        for suffix in (".json", ".npz", ".csv"):
            do.save(do.MDP(transitions, R), folder / f"m{suffix}")
            yield do.load(folder / f"m{suffix}")
    rows = [f"{x + 1};act {a};{y + 1};{P[x, a, y]};{R[x, a]}".replace(".", ",") for x, a, y in np.argwhere(P)]
    sheet = [
        "\ufeffMy model",
        "State;Action;Next state;Probability;Reward",
        *np.random.default_rng(0).permutation(rows),
    ]
    (folder / "sheet.csv").write_bytes("\r\n".join(sheet).encode())
    yield do.load(folder / "sheet.csv")


@pytest.mark.parametrize("shape", [(4, 3), (3, 3)])
def test_one_mdp_in_every_form_has_one_constant(tmp_path, shape):
    P, R = example(*shape)
    P[1, 0] = 0
    expected = do.regret_constant(do.MDP(P, R)).value
    assert expected > 0
    values = [do.regret_constant(mdp).value for mdp in every_form(P, R, tmp_path)]
    assert values == pytest.approx([expected] * 23, rel=1e-10)
    single = do.MDP(P.astype(np.float32), R.astype(np.float32))
    assert do.regret_constant(single).value == pytest.approx(expected, rel=1e-5)


def test_sparse_input_stays_sparse():
    n_states = 50_000
    ring = sparse.eye_array(n_states, k=1) + sparse.eye_array(n_states, k=1 - n_states)
    with do.limits(dense_entries=0):
        first = do.from_mdptoolbox([ring, sparse.eye_array(n_states)], [0.5 * ring, 0 * ring])
        second = do.from_quantecon(first.rewards.ravel(), first.kernel, *np.divmod(np.arange(2 * n_states), 2))
    assert first == second
    assert first.kernel[[14, 15]].indices.tolist() == [8, 7]
    assert first.rewards[7].tolist() == [0.5, 0]


def test_rewards_by_state_and_float32_survive():
    P, _ = example(3, 3)
    mdp = do.from_mdptoolbox([sparse.csr_array(one.astype(np.float32)) for one in P], (0.1, 0.2, 0.3))
    assert mdp.rewards[:, 0].tolist() == [0.1, 0.2, 0.3]
    assert mdp.precision == np.finfo(np.float32).eps


def test_a_statisticalrl_bandit():
    env = SimpleNamespace(arms=[SimpleNamespace(mean=0.2), SimpleNamespace(mean=1.5)])
    assert do.regret_constant(do.from_statisticalrl(env, reward_model=do.Gaussian(1))).value == pytest.approx(2 / 1.3)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda P, R: do.from_mdptoolbox(P, R), r"\(A, S, S\), not \(4, 3, 4\); pass \(S, A, S\) to MDP"),
        (lambda P, R: do.from_mdptoolbox(P.transpose(1, 0, 2), 5 * R), "Declare the range"),
        (lambda P, R: do.from_mdptoolbox([sparse.eye_array(4), sparse.eye_array(3)], R), r"transitions\[1\]"),
        (lambda P, R: do.from_mdptoolbox(P), "has no attribute P"),
        (lambda P, R: do.from_quantecon(P, R), r"must have the shapes \(S, A\) and \(S, A, S\)"),
        (lambda P, R: do.from_quantecon([0, 1], [[1], [1]], [0, 0], [1, 1]), r"action 1\) is listed 2 times"),
        (lambda P, R: do.from_quantecon([0, 1], [[1], [1]], [0, 1], [0, 1]), r"s_indices\[1\] is 1"),
        (lambda P, R: do.from_quantecon(R, P, 0.95), "leave out the discount"),
        (lambda P, R: do.from_quantecon(R - np.inf, P), "state 0 has no action"),
        (lambda P, R: do.from_statisticalrl(SimpleNamespace(P=[[[(1, 0, False)]]], R={}, isd=[1])), "place in R"),
    ],
)
def test_refusals(convert, message):
    with pytest.raises(do.InputError, match=message):
        convert(*example(4, 3))
