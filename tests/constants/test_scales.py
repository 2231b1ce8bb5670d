"""Penalties, steep utilities and odd units: each pair has its own rounding, and the bracket holds the truth."""

import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from tests.high_precision import exact_constant
from tests.random_questions import STRUCTURES, question

bandit, NORMAL = do.generators.bandit, do.Gaussian(1)


def assert_same_constant(found, expected, unit=1.0):
    assert found.status is do.Status.SOLVED
    assert found.lower / unit <= expected.value * (1 + 1e-9)
    assert expected.lower <= found.value / unit * (1 + 1e-9)
    verdict = do.verify(found.certificate())
    assert verdict, str(verdict)


@pytest.mark.many_cases
@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("name", STRUCTURES)
def test_unit_shift_and_relabelling(name, gaussian):
    seed = STRUCTURES.index(name)
    expected = do.regret_constant(*question(name, seed, gaussian=gaussian))
    assert expected.value > 0
    for change in ({"unit": 1e-12}, {"unit": 1e12}, {"shift": -1e3}, {"relabel": True}):
        found = do.regret_constant(*question(name, seed, gaussian=gaussian, **change))
        assert_same_constant(found, expected, change.get("unit", 1))


@pytest.mark.many_cases
@pytest.mark.parametrize("unit", [1e-200, 1e120])
@pytest.mark.parametrize("name", ["unstructured", "lipschitz", "linear-rewards"])
def test_units_whose_squares_are_not_numbers(name, unit):
    for gaussian in (False, True):
        found = do.regret_constant(*question(name, 0, gaussian=gaussian, unit=unit))
        assert_same_constant(found, do.regret_constant(*question(name, 0, gaussian=gaussian)), unit)


@pytest.mark.parametrize("sigma", [1e200, 1e-200])
def test_a_model_far_from_the_rewards_is_refused(sigma):
    with pytest.raises(do.InputError, match="Check the units"):
        do.regret_constant(bandit([0.2, 0.5], reward_model=do.Gaussian(sigma)))


@pytest.mark.parametrize("unit", [1e-12, 1e-9, 1e12])
def test_membership_and_least_constants_follow_the_unit(unit):
    arms = bandit(unit * np.array([0.2, 0.45, 0.4, 0.6]), reward_model=do.Gaussian(unit))
    assert do.least_lipschitz_constants(arms, [0], range(4)).L_action == pytest.approx(0.25 * unit, rel=1e-9, abs=0)
    outside = [
        do.Lipschitz([0], range(4), L=0.24 * unit),
        do.Tied([[0, 1, 1, 2]]),
        do.Unimodal(),
        do.LinearRewards(np.vander(range(4), 2)),
        do.Candidates([arms.replace(rewards=1.001 * arms.rewards)]),
        do.Convex(lambda P, R: [0.599 * unit >= R]),
    ]
    for structure in outside:
        with pytest.raises(do.StructureError):
            do.regret_constant(arms, structure)


def with_useless_action(mdp, penalty, kind):
    rows = np.concatenate([mdp.transitions, mdp.transitions[:, :1]], axis=1)
    means = np.column_stack([mdp.rewards, np.full(mdp.n_states, penalty)])
    return do.MDP(rows.astype(kind), means.astype(kind), reward_model=mdp.reward_model)


@pytest.mark.many_cases
@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("penalty", [-1e10, -1e20])
@pytest.mark.parametrize("seed", range(4))
def test_a_useless_action_changes_nothing(seed, penalty, kind):
    plain = do.generators.random_mdp(5, 3, seed=seed)
    plain = do.MDP(plain.transitions.astype(kind), plain.rewards.astype(kind), reward_model=NORMAL)
    wider = with_useless_action(plain, penalty, kind)
    assert do.plan(wider).roundings[:, :3] == pytest.approx(do.plan(plain).roundings, rel=1e-3, abs=0)
    for structure in (None, do.KnownTransitions(), do.KnownSupport(), do.Convex(lambda P, R: [R <= 1.2])):
        found, expected = do.regret_constant(wider, structure), do.regret_constant(plain, structure)
        assert found.value == pytest.approx(expected.value, rel=2e-4 if isinstance(structure, do.Convex) else 1e-8)
        assert do.verify(found.certificate())


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_agent_plays_alike_in_any_unit(unit):
    runs = [
        do.simulate(question("unstructured", 1, gaussian=True, unit=each)[0], do.DEL(3, 3), 3000) for each in (1, unit)
    ]
    assert np.array_equal(runs[0].visits, runs[1].visits)


def test_penalties_in_small_tables():
    lifted = do.regret_constant(bandit([0.6, 0.5, -1e20], reward_model=NORMAL)).confusing_model(0, 2)
    assert lifted.rewards[0].tolist() == [0.6, 0.5, 0.6]
    assert do.regret_constant(bandit([0.6, 0.5, -1e20], reward_model=NORMAL)).value == pytest.approx(20)
    rows = [[[0.7, 0.3], [0.2, 0.8], [1, 0]], [[0.4, 0.6], [0, 1], [0.9, 0.1]]]
    mdp = do.MDP(rows, [[0.3, 0.2, -1e10], [0.6, -1e10, 0.1]], reward_model=NORMAL)
    assert do.regret_constant(mdp).value == pytest.approx(33.738, rel=2e-5)


def test_a_penalty_hides_no_fault():
    with pytest.raises(do.StructureError):
        do.regret_constant(bandit([0.6, 0.5, -1e20], reward_model=do.Bernoulli(-1e20, 1)), do.Tied([[0, 0, 1]]))
    with pytest.raises(do.InputError, match="outside the range"):
        bandit([5, 0.5, -1e20], reward_model=do.Bernoulli(-1e20, 1))
    with pytest.raises(do.GainError):
        do.plan(do.MDP(np.eye(2)[:, None].repeat(2, axis=1), [[0.5, -1e20], [0.4, -1e20]], reward_model=NORMAL))
    assert bandit([0.5, 0.25, -1e10], reward_model=NORMAL).precision < 1e-15
    rare = do.MDP.from_outcomes(
        [0, 0], [0, 0], [0, 0], [1e-30, 1], [-1e20, 0.5], n_states=1, n_actions=1, reward_model=NORMAL
    )
    assert rare.rewards[0, 0] == pytest.approx(0.5 - 1e-10, rel=1e-14)


def test_a_float32_tie_is_kept_where_its_routes_pay_much():
    """From state 0 both routes cost 1000.1, one of them in two instalments."""
    rows = np.zeros((5, 2, 5), dtype=np.float32)
    rows[0, 0, 1] = rows[0, 1, 3] = rows[1, 0, 2] = rows[3, 0, 4] = rows[2, 0, 0] = rows[4, 0, 0] = 1
    means = np.array([[0, 0], [-1000.1, 0], [0, 0], [-1000, 0], [-0.1, 0]], dtype=np.float32)
    means[[2, 4], 0] += np.float32(1000.5)
    assert do.plan(do.MDP(rows, means, reward_model=NORMAL)).optimal[0].all()


def test_a_steep_utility():
    assets, stay = np.linspace(1e-10, 18, 40), np.array([[0.9, 0.1], [0.1, 0.9]])
    eaten = 0.956 * np.tile([0.1, 1], 40)[:, None] + 1.03 * np.repeat(assets, 2)[:, None] - assets
    rewards = np.where(eaten > 0, (1 - eaten**-4.0) / 4, -np.inf)
    moves = np.einsum("aj,xz->xajz", np.eye(40), np.tile(stay, (40, 1))).reshape(80, 40, 80)
    assert do.plan(do.from_quantecon(rewards, moves, reward_model=NORMAL)).gain == pytest.approx(-0.5408607, abs=1e-7)


def hard_mdp(kind, seed):
    rng = np.random.default_rng(seed)
    rows, means = rng.dirichlet(np.ones(3), (3, 2)), rng.uniform(size=(3, 2))
    penalty, low = 10.0 ** (10 + 10 * (seed // 2)), 0.0
    if kind == "penalty":
        means[0, 0] = low = -penalty
    if kind == "forbidden state":
        rows[:, :, 0], rows[1, 0, 0], means[0], low = 0, 1, -penalty, -penalty
    if kind == "rare disaster":
        rows[:, :, 0], means[0], low = 1 / penalty, -penalty * (1 + means[0]), -2 * penalty
    if kind == "tiny rewards":
        means *= 1e-13
    if kind == "slow":
        rows = 1e-8 * rows + np.eye(3)[:, None]
    rows /= rows.sum(axis=2, keepdims=True)
    if kind == "near-tie":
        gaps = do.plan(do.MDP(rows, means / 2)).gaps
        means = means / 2 + np.where(gaps == gaps[gaps > 0].min(), gaps - 1e-9, 0)
    return do.MDP(rows, means, reward_model=NORMAL if seed % 2 else do.Bernoulli(low, 1))


@pytest.mark.many_cases
@pytest.mark.filterwarnings("ignore:Near-ties")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "kind", ["plain", "penalty", "forbidden state", "rare disaster", "tiny rewards", "slow", "near-tie"]
)
def test_the_bracket_holds_the_value_in_high_precision(kind, seed):
    mdp = hard_mdp(kind, seed)
    found = do.regret_constant(mdp, method="partial")
    assert 0 < found.lower <= exact_constant(mdp, found.plan) <= found.value <= found.lower * (1 + 1e-5)
    assert do.verify(found.certificate())


@pytest.mark.many_cases
@pytest.mark.filterwarnings("ignore:Near-ties")
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_forbidden_state_keeps_the_partial_bound_as_a_floor(seed):
    mdp = hard_mdp("forbidden state", seed)
    found = do.regret_constant(mdp)
    assert exact_constant(mdp, found.plan) * (1 - 1e-5) <= found.lower <= found.upper
    assert do.verify(found.certificate())


def goal_grid(side, slip, order):
    """The far corner pays, and leads back to the start. Routes away from the walls nearly tie."""
    states, moves = np.arange(side**2), [(0, 1), (1, 0), (0, -1), (-1, 0)]
    pairs, targets, chances = [], [], []
    for action, move in np.ndindex(4, 4):
        there = np.ravel_multi_index(np.add(np.divmod(states, side), np.c_[moves[move]].T), (side, side), mode="clip")
        pairs.append(4 * order + action)
        targets.append(order[np.append(there[:-1], 0)])
        chances.append(np.full(side**2, 1 - slip if move == action else slip / 3))
    kernel = sparse.csr_array((np.concatenate(chances), (np.concatenate(pairs), np.concatenate(targets))))
    return do.MDP(kernel, 0.9 * (states == order[-1]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.parametrize(("slip", "tie_tol"), [(0.1, None), (0.3, None), (0.1, 1e-13), (0.1, 0)])
def test_brackets_overlap_when_a_grid_is_relabelled(slip, tie_tol):
    orders = [np.random.default_rng(seed).permutation(1024) for seed in range(3)]
    found = [do.regret_constant(goal_grid(32, slip, order), tie_tol=tie_tol) for order in orders]
    assert 0 < max(each.lower for each in found) < min(each.upper for each in found)


def test_a_bracket_that_rounding_leaves_wide_is_not_called_exact():
    with pytest.warns(do.DelOptWarning) as caught:
        found = do.regret_constant(bandit([0.9, 0.9 - 1e-14, 0.5]), tie_tol=0)
    assert "too near their own rounding" in str(caught[-1].message)
    assert (found.status, found.kind) == (do.Status.STALLED, do.Kind.UPPER_ESTIMATE)
    assert found.lower < 2 * 0.09 / 1e-14 < found.upper


def test_k_of_0_from_the_top_of_the_range_is_explained():
    with pytest.raises(do.InputError, match=r"bernoulli:0,3.*K can be 0"):
        bandit([1, 2, 3])
    found = do.regret_constant(bandit([1, 2, 3], reward_model=do.Bernoulli(0, 3)))
    assert found.upper == 0
    assert "top of the declared range [0, 3]" in str(found)
    assert not do.regret_constant(bandit([1, 2, 3], reward_model=do.Bernoulli(0, 4))).notes
    assert not do.regret_constant(bandit([0.2, 0.5]), do.KnownRewards()).notes
