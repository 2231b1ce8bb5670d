"""The constants of horizons and discounts, against plain solves."""

import json
from dataclasses import replace

import numpy as np
import pytest

import del_opt as do
from del_opt.constants.separators.stages import search
from tests.cases.plain_k_inf import k_inf
from tests.episodic.brute_force import stationary_constant
from tests.reference_cases import arrays, case

pytestmark = pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
RIVER = case("river_swim_6")


def tiny(seed):
    """Two or three states, with rows that leave some out."""
    random = np.random.default_rng(seed)
    size = 2 + seed % 2
    rows = random.dirichlet(np.ones(size), (size, 2)) * (random.random((size, 2, size)) < 0.55)
    empty = rows.sum(axis=2) == 0
    rows[empty] = np.eye(size)[random.integers(size, size=empty.sum())]
    return rows / rows.sum(axis=2, keepdims=True), random.uniform(0.1, 0.9, (size, 2))


def stationary(rows, means, horizon=3, **options):
    return do.Episodic(do.MDP(rows, means, **options), horizon=horizon, start=0, stationary=True)


def test_separate_stages_cost_the_sum_of_their_lifts():
    rows, means = map(np.array, arrays("river_swim_6"))
    values = np.zeros(6)
    expected = 0
    for stage in reversed(range(10)):
        worths = means + rows @ values
        gaps = worths.max(axis=1, keepdims=True) - worths
        reach = slice(stage + 2)  # A swimmer gains at most one state a step.
        for state, action in np.argwhere(gaps[: stage + 1] > 1e-12):
            gap = gaps[state, action]
            expected += gap / k_inf(rows[state, action, reach], means[state, action], values[reach], gap)
        values = worths.max(axis=1)
    found = do.regret_constant(do.Episodic(RIVER, horizon=10, start=0))
    assert found.value == pytest.approx(expected, rel=1e-6)
    assert round(found.value, 4) == 82.7807


def test_shared_stages_cost_less():
    found = do.regret_constant(do.Episodic(RIVER, horizon=10, start=0, stationary=True))
    assert found.status == "solved"
    assert found.value == pytest.approx(1.0931, abs=2e-4)
    assert do.verify(found.certificate())


def test_cone_programmes_on_the_loop_agree():
    problem = stationary(*tiny(6))
    found = do.regret_constant(problem)
    by_cones = do.regret_constant(problem, do.Lipschitz([0, 1], [0, 1], L=2, L_action=2))  # It never binds.
    assert by_cones.cuts
    assert found.value == pytest.approx(by_cones.value, rel=2e-4)


@pytest.mark.parametrize(("discount", "start"), [(0.95, 0), (0.5, {0: 0.5, 3: 0.5})])
def test_the_gaps_under_a_discount_are_the_discounted_ones(discount, start):
    rows, means = map(np.array, arrays("river_swim_6"))
    worths = np.zeros((6, 2))
    for _ in range(1000):
        worths = means + discount * rows @ worths.max(axis=1)
    frame = do.regret_constant(do.Episodic(RIVER, discount=discount, start=start), method="partial").to_frame()
    gaps = frame[frame.state != "restart"].gap.to_numpy()
    assert gaps == pytest.approx((worths.max(axis=1, keepdims=True) - worths).ravel(), abs=1e-12)


def test_a_discount_weighs_the_divergence_of_a_row():
    rows, means = np.array([[[0.8, 0.2], [0.5, 0.5]], [[0.3, 0.7], [0.6, 0.4]]]), np.array([[0.1, 0.1], [0.9, 0.9]])
    worths = np.zeros((2, 2))
    for _ in range(200):
        worths = means + 0.6 * rows @ worths.max(axis=1)
    # With two states and known rewards, the worse action must get the row of the better one.
    worse, better = rows[[0, 1], [0, 1]], rows[[0, 1], [1, 0]]
    expected = np.ptp(worths, axis=1) / (0.6 * (worse * np.log(worse / better)).sum(axis=1))
    found = do.regret_constant(do.Episodic(do.MDP(rows, means), discount=0.6, start=0), do.KnownRewards())
    assert found.value == pytest.approx(expected.sum(), rel=1e-8)


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", [0, 4, 9, 10])
def test_a_stationary_bracket_holds_the_brute_force(seed):
    rows, means = tiny(seed)
    found = do.regret_constant(stationary(rows, means), tol=2e-3)
    expected = stationary_constant(rows, means, 3, np.eye(len(rows))[0], rounds=8, batch=150)
    assert 0.99 * found.lower <= expected <= found.upper <= 1.03 * found.lower
    assert do.verify(found.certificate())


@pytest.fixture(scope="module")
def branched():
    return do.regret_constant(do.Episodic(RIVER, horizon=3, start=0, stationary=True), tol=0.02).certificate()


def test_trees_of_shares_are_stored_and_checked(branched, tmp_path):
    path = tmp_path / "certificate.json"
    branched.save(path)
    assert do.verify(path)
    document = json.loads(path.read_text())
    tree, *others = document["flow"]["shares"]
    for shares in (
        others,
        [tree | {"kinds": [0], "pairs": [], "values": []}, *others],
        [tree | {"kinds": tree["kinds"][:-1]}, *others],
    ):
        path.write_text(json.dumps(document | {"flow": document["flow"] | {"shares": shares}}))
        assert "not shown to give 1" in do.verify(path).failures[0]


def test_an_upper_end_below_the_lower_one_is_refused(branched):
    share = 0.999 * branched.lower / branched.upper
    assert not do.verify(replace(branched, rates=share * branched.rates, upper=share * branched.upper))


def test_a_proof_for_shared_stages_is_none_for_separate_ones(branched):
    separate = do.Episodic(RIVER, horizon=3, start=0)
    assert "stationary" in str(do.verify(replace(branched, problem=separate), do.Unstructured()).failures)


@pytest.mark.parametrize("horizon", [4, 10])
def test_a_loop_too_large_for_its_lp_gets_two_proved_ends(horizon, monkeypatch):
    problem = do.Episodic(RIVER, horizon=horizon, start=0, stationary=True)
    tight = do.regret_constant(problem, tol=0.1)
    monkeypatch.setattr(search, "lp_work", lambda _: 1e12)
    loose = do.regret_constant(problem)
    assert 0 < loose.lower <= tight.upper
    assert tight.lower <= loose.upper < np.inf
    assert loose.status == "effort limit"
    assert do.verify(loose.certificate())


def test_a_search_with_no_time_still_proves_its_ends():
    problem = do.Episodic(RIVER, horizon=5, start=0, stationary=True)
    found = do.regret_constant(problem, time_limit=0)
    assert found.status == "time limit"
    assert found.lower <= 2.4556 <= found.upper < np.inf
    assert do.verify(found.certificate())


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_stationary_constant_is_in_units_of_reward(unit):
    rows, means = tiny(4)
    found = do.regret_constant(stationary(rows, unit * means, reward_model=do.Bernoulli(0, unit)), tol=2e-3)
    assert found.value == pytest.approx(14.398 * unit, rel=3e-3, abs=0)


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("seed", "structure", "options"),
    [(7, do.KnownRewards(), {}), (10, None, {}), (24, None, {"reward_model": do.Gaussian(0.5)})],
)
def test_a_stationary_gradient_matches_differences(seed, structure, options):
    rows, means = tiny(seed)
    noise = np.random.default_rng(1).normal(size=rows.shape)
    moved = rows * (noise - (rows * noise).sum(axis=2, keepdims=True))
    paid = noise[:, :, 0] / 100
    before, after = (
        do.regret_constant(stationary(rows + step * moved, means + step * paid, **options), structure).lower
        for step in (-0.02, 0.02)
    )
    found = do.gradient(stationary(rows, means, **options), structure, tol=1e-4)
    assert found.along(moved, paid) == pytest.approx((after - before) / 0.04, rel=0.02)
    assert (found.constant.status == "solved") != ("gradient of the lower end" in found.notes[0])
