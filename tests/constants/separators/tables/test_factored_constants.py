"""K under factored dynamics: closed forms, a direct search, other structures that say the same, and random tables."""

import numpy as np
import pytest
from scipy.special import rel_entr

import del_opt as do
from del_opt import generators
from del_opt.constants.engine import work
from del_opt.constants.separators.travel.split_search import SplitSearch
from tests.factored_cases import best_gain, direct_constant, in_one_table, random_case
from tests.travelling_cases import case as travelling_case

KNOWN = do.KnownRewards()


def verified(problem, structure, **options):
    k = do.regret_constant(problem, structure, **options)
    certificate = k.certificate()
    verdict = do.verify(certificate)
    assert verdict, verdict.failures
    assert certificate.lower == pytest.approx(k.lower, rel=1e-5)
    return k


def assert_same(k, other):
    assert k.status == "solved"
    assert 0 < k.lower <= other.upper * (1 + 1e-6)
    assert other.lower <= k.upper * (1 + 1e-6)


# The three closed forms.


@pytest.mark.many_cases
@pytest.mark.parametrize("others", [do.Unstructured(), KNOWN, do.KnownSupport(), do.KnownTransitions()], ids=repr)
@pytest.mark.parametrize("model", [do.Bernoulli(-1e12, 1e12), do.Gaussian(1e-12), do.Poisson()], ids=str)
def test_one_factor_with_distinct_labels_is_no_structure(others, model):
    mdp = generators.river_swim(4)
    mdp = mdp.replace(rewards=0.9 * mdp.rewards * model.scale / 2, reward_model=model)
    assert_same(verified(mdp, in_one_table(mdp)[1] & others), do.regret_constant(mdp, others))


@pytest.mark.parametrize("sizes", [(3, 3), (3, 4)])
def test_two_independent_mdps_have_the_mean_of_their_constants(sizes):
    first, second = (generators.random_mdp(size, 2, seed=seed) for seed, size in enumerate(sizes, 3))
    count = first.n_states * second.n_states
    transitions = np.einsum("xay,ubv->xuabyv", first.transitions, second.transitions).reshape(count, 4, count)
    rewards = (first.rewards[:, None, :, None] + second.rewards[None, :, None, :]).reshape(count, 4) / 2
    structure = do.Factored.from_parents(sizes, [[0], [1]], 4, local_actions=list(np.ndindex(2, 2)))
    k = verified(do.MDP(transitions, rewards), structure & KNOWN)
    expected = sum(do.regret_constant(each, KNOWN).value for each in (first, second)) / 2
    assert 0 < k.lower <= expected <= k.upper <= 1.0001 * k.lower


@pytest.mark.parametrize("episodes", [{}, {"discount": 0.9}])
def test_k_is_exactly_zero_if_kept_pairs_use_every_row(episodes):
    mdp, structure, _ = random_case(0, (2, 3), n_rows=2)
    problem = do.Episodic(mdp, start=0, **episodes) if episodes else mdp
    k = verified(problem, structure & KNOWN)
    assert (k.lower, k.upper, k.kind) == (0, 0, "exact")
    assert_same(verified(problem, structure), do.regret_constant(problem, do.KnownTransitions()))


@pytest.mark.parametrize("reboot", [0.95, 1.0])
def test_k_is_exactly_zero_if_the_rows_that_are_left_cannot_help(reboot):
    """A certain reboot leaves an away state."""
    mdp = generators.sysadmin(4, reboot=reboot)
    structure = generators.sysadmin_structures(4)["shared table"]
    assert not structure.parts[0].is_set_by(mdp, do.plan(mdp).optimal)
    assert verified(mdp, structure).upper == 0


def coins(labels, tables, rewards, bonus):
    """Two coins, and an action 0 that throws fair ones. The states pay `rewards`, and action 1 adds `bonus`."""
    rows = [np.full(4, 0.25), np.kron(*([1 - tables[label], tables[label]] for label in labels))]
    mdp = do.MDP(np.tile(rows, (4, 1, 1)), np.add.outer(rewards, [0, bonus]), reward_model=do.Gaussian())
    return mdp, do.Factored([2, 2], np.tile([[9, 9], labels], (4, 1, 1))) & KNOWN


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


def test_one_row_that_is_used_twice_cannot_do_what_two_rows_can():
    """Unequal coins pay 1, which one row makes at most half of the time."""
    assert verified(*coins([0, 0], [0.2], [0, 1, 1, 0], -0.01)).upper == 0
    assert verified(*coins([0, 1], [0.2, 0.2], [0, 1, 1, 0], -0.01)).lower > 0
    k = verified(*coins([0, 0], [0.2], [0, 1, 1, 0], 0.08))  # 2 q (1 − q) must reach 0.42, at q = 0.3
    assert k.lower <= 0.1 / (2 * kl(0.2, 0.3)) <= k.upper <= 1.0001 * k.lower


def test_a_lift_that_no_row_can_start_alone():
    """Equal coins pay 1. At fair coins, each row's slope is 0."""
    k = verified(*coins([0, 1], [0.5, 0.5], [1, 0, 0, 1], -0.08))  # ½ + 2 (q − ½)² must reach 0.58, at q = 0.7
    assert k.lower <= 0.08 / (2 * kl(0.5, 0.7)) <= k.upper <= 1.0001 * k.lower


def test_the_nearer_of_two_local_minima_is_found():
    """The slopes lead to two heads, but two tails pay far more."""
    mdp, structure = coins([0, 1], [0.8, 0.8], [3.5, 0, 0, 1], 0.02)
    grid = np.linspace(1e-4, 1 - 1e-4, 1001)
    first, second = np.meshgrid(grid, grid)
    confusing = 3.5 * (1 - first) * (1 - second) + first * second + 0.02 > 4.5 / 4
    expected = (4.5 / 4 - 0.14 - 0.64 - 0.02) / (kl(0.8, first) + kl(0.8, second))[confusing].min()
    assert verified(mdp, structure).value == pytest.approx(expected, rel=4e-3)


# A direct search.


@pytest.mark.parametrize(
    ("case", "free_rewards"),
    [
        (random_case(0), False),
        (random_case(1), True),
        pytest.param(random_case(6, (2, 3), n_rows=30), True, marks=pytest.mark.slow),
        pytest.param(random_case(7, (2, 2, 2), n_rows=20, shared=True), True, marks=pytest.mark.slow),
    ],
)
def test_a_direct_search_over_the_tables_agrees(case, free_rewards):
    k = verified(case.mdp, case.structure if free_rewards else case.structure & KNOWN)
    assert k.status == "solved"
    assert 0 < k.value == pytest.approx(direct_constant(case, free_rewards), rel=1e-3)


@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.many_cases
@pytest.mark.parametrize(("seed", "zeros"), [(28, 0.55), (1, 0), (29, 0.55)])
def test_no_random_tables_that_confuse_get_too_little_information(seed, zeros, monkeypatch):
    """With zeros there are away states. Each try is planned afresh, and knows nothing of targets or potentials."""
    monkeypatch.setattr(work, "DEFAULT_WORK", 5e5)
    monkeypatch.setattr(SplitSearch, "run", lambda _: False)  # so that the upper end is that of the tables
    case = random_case(seed, (2, 3), n_rows=8, zeros=zeros)
    mdp = case.mdp
    k = verified(mdp, case.structure & KNOWN)
    is_kept = np.isinf(k.rates)
    free = sorted(set(case.tables) - set(case.structure.labels[is_kept].ravel().tolist()))
    random = np.random.default_rng(0)
    least = np.inf
    for _ in range(150):
        share = random.random() ** 0.5
        tables = {label: case.tables[label] for label in free if random.random() < 0.6}
        kernel = case.kernel(
            {key: (1 - share) * row + share * random.dirichlet(0 * row + 0.2) for key, row in tables.items()}
        )
        if best_gain(kernel, mdp.rewards) > k.plan.gain + 1e-9:
            least = min(least, k.rates[~is_kept] @ rel_entr(mdp.transitions, kernel).sum(axis=2)[~is_kept])
    assert least >= 1
    assert (least < np.inf) == (k.upper > 0)


# Other structures that say the same.


@pytest.mark.parametrize(
    "episodes",
    [
        {"discount": 0.8},
        {"horizon": 3},
        pytest.param({"horizon": 2, "stationary": True}, marks=pytest.mark.slow),
        pytest.param({"horizon": 3, "start": [0.5, 0.2, 0.3], "terminal": [2]}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_one_factor_is_no_structure_in_episodes(episodes):
    mdp, structure = in_one_table(generators.random_mdp(3, 2, seed=1))
    problem = do.Episodic(mdp, **{"start": 0, "_ends_are_meant": True} | episodes)
    assert_same(verified(problem, structure), do.regret_constant(problem))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.parametrize(("name", "expected"), [("side_room", 4.238), ("corridor_3", 4.2823)])
def test_one_factor_is_no_structure_with_travel(name, expected):
    k = verified(*in_one_table(travelling_case(name)))
    assert (k.lower, k.upper) == pytest.approx((expected, expected), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("model", [do.Bernoulli(), do.Gaussian(0.3)], ids=str)
def test_one_factor_with_linear_rewards_is_those_alone(model):
    mdp, structure = in_one_table(generators.random_mdp(3, 3, seed=2).replace(reward_model=model))
    linear = do.LinearRewards(np.dstack([mdp.rewards, np.random.default_rng(0).random((3, 3, 4))]))
    assert_same(verified(mdp, structure & linear), do.regret_constant(mdp, linear))


def test_linear_rewards_that_optimal_play_reveals_are_known_ones():
    mdp, structure, _ = random_case(0)
    assert_same(verified(mdp, structure & do.LinearRewards(mdp.rewards[..., None])), verified(mdp, structure & KNOWN))


def test_ties_join_the_labels_and_a_support_closes_values():
    mdp = generators.two_cluster(4, noisy=True)
    tied = generators.two_cluster_structures(4)["tied"]
    assert_same(verified(mdp, in_one_table(mdp)[1] & tied), do.regret_constant(mdp, tied))
    river, structure = in_one_table(generators.river_swim(4))
    near = do.Support(np.stack([np.abs(np.subtract.outer(range(4), range(4))) <= 1] * 2, axis=1))
    assert_same(verified(river, structure & near), do.regret_constant(river, near))


def test_single_precision_changes_little():
    mdp, structure, _ = random_case(1)
    single = do.MDP(mdp.transitions.astype(np.float32), mdp.rewards.astype(np.float32))
    assert verified(single, structure).value == pytest.approx(do.regret_constant(mdp, structure).value, rel=2e-4)


# What a result offers.


def test_confusing_models_constraints_and_time_limits():
    mdp = generators.sysadmin(3)
    structure = generators.sysadmin_structures(3)["separate tables"]
    k = do.regret_constant(mdp, structure)
    state, action = mdp.pair_labels(k.witnesses[0].lifted)
    nearest = k.confusing_model(state, action)
    structure.check(nearest)
    assert best_gain(nearest.transitions, mdp.rewards) == pytest.approx(k.plan.gain, abs=1e-6)
    explored = k.plan.suboptimal
    assert k.rates[explored] @ rel_entr(mdp.transitions, nearest.transitions).sum(axis=2)[explored] == pytest.approx(
        1, 1e-3
    )

    dearest = mdp.pair_labels(k.regrets.argmax())
    capped = do.regret_constant(mdp, structure, constraints=lambda model: [model.rate[dearest] <= 1])
    assert (capped.status, capped.rates.flat[k.regrets.argmax()]) == ("solved", pytest.approx(1, 1e-3))
    assert capped.lower > k.upper
    hurried = verified(mdp, structure, time_limit=0)
    assert hurried.lower <= k.lower <= hurried.upper < np.inf
