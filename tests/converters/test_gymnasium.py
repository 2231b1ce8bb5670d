import cvxpy as cp
import gymnasium
import numpy as np
import pytest

import del_opt as do
from del_opt.divergences.k_inf import k_inf
from del_opt.divergences.laws import Laws
from del_opt.structures.base import Freedom

# name: (bonus, states kept, reward range, steps to simulate)
ENVIRONMENTS = {
    "FrozenLake-v1": (0, 11, (0, 1), 100_000),
    "FrozenLake8x8-v1": (0, 53, (0, 1), 100_000),
    "CliffWalking-v1": (20, 37, (-100, 19), 1_300),
    "Taxi-v4": (0, 400, (-10, 20), 40_000),
}


def converted(name):
    return do.from_gymnasium(gymnasium.make(name), bonus=ENVIRONMENTS[name][0])


@pytest.mark.many_cases
@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_the_gain_is_what_the_policy_earns_in_the_real_environment(name):
    bonus, n_states, (low, high), steps = ENVIRONMENTS[name]
    mdp, env = converted(name), gymnasium.make(name).unwrapped
    assert (mdp.n_states, mdp.reward_model, mdp.is_sparse) == (n_states, do.Joint(low, high), True)
    solved = do.plan(mdp)
    policy = dict(zip(mdp.state_labels, solved.policy.tolist(), strict=True))
    state, rewards = env.reset(seed=0)[0], np.zeros(steps)
    for step in range(steps):
        state, reward, terminated, _, _ = env.step(policy[state])
        rewards[step] = reward + bonus * terminated
        if terminated:
            state = env.reset()[0]
    error = rewards.reshape(20, -1).mean(axis=1).std(ddof=1) / np.sqrt(20)
    assert error < 0.03 * solved.gain
    assert rewards.mean() == pytest.approx(solved.gain, abs=4 * error + 1e-9)


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_the_bound_is_labelled_partial_and_names_the_states_left_out(name):
    mdp = converted(name)
    k, solved = do.regret_constant(mdp, method="partial"), do.plan(mdp)
    assert (k.kind, k.upper) == (do.Kind.PARTIAL_BOUND, np.inf)
    assert 0 < k.lower < np.inf
    # R again, from the transitive closure of optimal play.
    reaches = (mdp.dense_kernel().reshape(mdp.n_states, mdp.n_actions, -1) * solved.optimal[:, :, None]).sum(axis=1)
    for _ in range(9):
        reaches = np.sign(reaches + reaches @ reaches)
    assert k.diagnosis.left_out == tuple(np.array(mdp.state_labels)[~reaches.all(axis=0)])
    assert "only partial" in str(k)
    assert "Joint" in str(k)


@pytest.mark.many_cases
@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_the_tight_bracket_is_finite_even_with_little_effort(name, monkeypatch):
    monkeypatch.setattr("del_opt.constants.engine.work.DEFAULT_WORK", 2e5)
    mdp = converted(name)
    k = do.regret_constant(mdp)
    assert do.regret_constant(mdp, method="partial").lower <= k.lower <= k.upper < np.inf


def test_taxi_has_its_known_constants():
    mdp = converted("Taxi-v4")
    assert do.regret_constant(mdp, method="partial").lower == pytest.approx(67_600, abs=50)
    by_means = mdp.replace(reward_model=do.Bernoulli(-10, 20))
    assert do.regret_constant(by_means, method="partial").lower == pytest.approx(206_400, abs=50)
    with pytest.raises(do.MethodError, match=r"cannot take joint rewards.*Bernoulli\(-10, 20\)"):
        do.regret_constant(mdp, do.KnownRewards())


def direct_k_inf(mdp, bias, pair, lift, keeps_support):
    """The least KL over laws on the pair's own outcomes, and on both ends of the range at every allowed state."""
    laws, model = mdp.outcomes, mdp.reward_model
    own = slice(laws.indptr[pair], laws.indptr[pair + 1])
    chances, values = laws.probabilities[own], laws.rewards[own] + bias[laws.next_states[own]]
    allowed = bias[laws.next_states[own]] if keeps_support else bias
    others = np.unique(np.concatenate([allowed + model.low, allowed + model.high]).round(11))
    kept, moved = cp.Variable(len(chances), nonneg=True), cp.Variable(len(others), nonneg=True)
    mean = values @ chances
    rise = ((values - mean) @ kept + (others - mean) @ moved) / lift
    constraints = [cp.sum(kept) + cp.sum(moved) == 1, rise >= 1]
    return cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(chances, kept))), constraints).solve(cp.CLARABEL)


def random_joint():
    rng, pairs = np.random.default_rng(0), np.repeat(np.arange(10), 4)
    columns = pairs // 2, pairs % 2, rng.integers(5, size=40), rng.dirichlet(np.ones(4), 10).ravel()
    paid = rng.choice([-1, 0.5, 2], size=40)
    return do.MDP.from_outcomes(*columns, paid, n_states=5, n_actions=2, reward_model=do.Joint(-1, 2))


@pytest.mark.many_cases
@pytest.mark.parametrize("keeps_support", [False, True])
@pytest.mark.parametrize("name", [*ENVIRONMENTS, "random"])
def test_the_joint_k_inf_agrees_with_cvxpy(name, keeps_support):
    mdp = random_joint() if name == "random" else converted(name)
    bias, rng = do.plan(mdp).bias, np.random.default_rng(1)
    longest = np.diff(mdp.outcomes.indptr).argmax()
    for pair in (longest, *rng.choice(mdp.available.size, 4)):
        row = mdp.kernel[[pair]]
        top = mdp.reward_model.high + (bias[row.indices] if keeps_support else bias).max()
        room = top - mdp.rewards.flat[pair] - (row @ bias)[0]
        for lift in room * np.array([0.1, 0.7, 1.1]) if room > 1e-9 else [0.1]:
            ours = k_inf(Laws.of(mdp, Freedom(support=not keeps_support)), bias, [pair], [lift]).cost[0]
            assert ours == pytest.approx(direct_k_inf(mdp, bias, pair, lift, keeps_support), rel=1e-5)


def test_the_joint_constant_agrees_with_cvxpy():
    mdp = converted("FrozenLake-v1")
    solved = do.plan(mdp)
    pairs = np.flatnonzero(solved.suboptimal & solved.recurrent[:, None])
    total = sum(solved.gaps.flat[j] / direct_k_inf(mdp, solved.bias, j, solved.gaps.flat[j], False) for j in pairs)
    assert do.regret_constant(mdp, method="partial").lower == pytest.approx(total, rel=1e-4)


@pytest.mark.parametrize("slippery", [False, True])
def test_cliff_walking_without_a_bonus_is_degenerate(slippery):
    with pytest.warns(do.DelOptWarning, match="goal is worth nothing.*bonus="):
        mdp = do.from_gymnasium(gymnasium.make("CliffWalking-v1", is_slippery=slippery))
    assert do.plan(mdp).gain == pytest.approx(-1)
    assert any("degenerate" in note for note in do.regret_constant(mdp).notes)


def test_a_table_by_hand():
    table = {
        "goal": {"go": [(1.0, "trap", 0, False)]},
        "trap": {"go": [(1.0, "trap", 0, False)]},
        "a": {"go": [(0.25, "b", 0, False), (0.25, "b", 0, False), (0.5, "goal", 3, True), (0.0, "trap", 9, False)]},
        "b": {"go": [(1.0, "a", 1, False)], "stay": [(1.0, "b", -1, False)]},
    }
    mdp = do.from_gymnasium(table, initial={"a": 0.75, "b": 0.25}, bonus=1)
    assert (mdp.state_labels, mdp.action_labels, mdp.reward_model) == (("a", "b"), ("go", "stay"), do.Joint(-1, 4))
    assert mdp.dense_kernel().tolist() == [[0.375, 0.625], [0, 0], [1, 0], [0, 1]]
    assert [column[:3].tolist() for column in mdp.outcomes[1:]] == [[0, 1, 1], [0.375, 0.5, 0.125], [4, 0, 4]]


@pytest.mark.parametrize(
    ("env", "initial", "message"),
    [
        (gymnasium.make("Blackjack-v1"), None, "no table P"),
        (gymnasium.wrappers.ClipReward(gymnasium.make("FrozenLake-v1"), 0, 0.5), None, "ClipReward may change"),
        (gymnasium.make("Taxi-v4", fickle_passenger=True), None, "fickle"),
        ([[[(1, 0, 0, False)]]], None, "initial distribution is unknown"),
        ([[[(1, 0, 0, False)]]], [0.5], "not a law"),
        ([[[(1, 0, 0, False)]]], {3: 1}, "names 3"),
        ([[[(1, 0, False)]]], [1], "from_statisticalrl"),
        ([[[(1, 4, 0, False)]]], [1], r"P\[0\]\[0\] leads to the state 4"),
        ([[[(-1, 0, 0, False)]]], [1], "probability -1"),
        ([[[(0.9, 0, 0, False), (0.9, 0, 0, True)]]], [1], "sum to 1.8"),
    ],
)
def test_refusals(env, initial, message):
    with pytest.raises(do.InputError, match=message):
        do.from_gymnasium(env, initial=initial)
