"""The gradient where optimal play leaves some states behind."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from tests.model.rewards.test_poisson import ByDivergenceAlone

CASES = Path(__file__).parents[1] / "cases" / "communicating"
SIGMA = 0.5


def stored(name, model=None):
    return do.MDP(**json.loads((CASES / f"{name}.json").read_text()), reward_model=model)


def certain(next_states, rewards):
    return do.MDP(np.eye(len(next_states))[next_states], rewards, reward_model=do.Gaussian(SIGMA))


def scattered(seed):
    """Four states, and one or two successors for each pair."""
    rng = np.random.default_rng(seed)
    transitions = np.zeros((4, 2, 4))
    for pair in np.ndindex(4, 2):
        successors = rng.choice(4, rng.integers(1, 3), replace=False)
        transitions[pair][successors] = rng.dirichlet(3 * np.ones(len(successors)))
    return do.MDP(transitions, rng.uniform(0.05, 0.9, (4, 2)))


def value(mdp, structure):
    return do.regret_constant(mdp, structure, tol=1e-6).lower


def assert_matches(mdp, structure, step=1e-3):
    found = do.gradient(mdp, structure)
    assert found.constant.method == "exact"
    assert found.differentiable
    assert not found.constant.plan.recurrent.all()
    rng = np.random.default_rng(0)
    of_rows = rng.normal(size=mdp.transitions.shape)
    of_rows -= (mdp.transitions * of_rows).sum(axis=2, keepdims=True)
    directions = {"rewards": rng.normal(size=mdp.rewards.shape), "transitions": mdp.transitions * of_rows}
    for name, direction in directions.items():
        above = value(mdp.replace(**{name: getattr(mdp, name) + step * direction}), structure)
        below = value(mdp.replace(**{name: getattr(mdp, name) - step * direction}), structure)
        terms = np.where(direction, getattr(found, name), 0) * direction
        assert terms.sum() == pytest.approx((above - below) / (2 * step), abs=5e-3 * np.linalg.norm(terms) + 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "structure", "model"),
    [
        ("side_room", None, None),
        ("side_room", do.KnownRewards(), None),
        ("corridor_3", do.KnownTransitions(), do.Gaussian(SIGMA)),
        ("side_room", None, do.Poisson()),
        ("sparse_2", do.KnownTransitions(), do.Poisson()),
        ("sparse_0", do.KnownSupport(), None),
        ("sparse_2", do.KnownTransitions(), None),
    ],
)
def test_stored_cases_match_differences(name, structure, model):
    assert_matches(stored(name, model), structure)


@pytest.mark.many_cases
@pytest.mark.parametrize(("seed", "structure"), [(5, None), (17, do.KnownSupport()), (29, do.KnownTransitions())])
def test_random_cases_match_differences(seed, structure):
    assert_matches(scattered(seed), structure)


def test_a_cycle_has_its_closed_form():
    """K = 2σ² n / Δ, for a cycle of n pairs that falls short of the gain by Δ."""
    mdp = certain([[0, 1], [2, 2], [0, 0]], [[1.0, 0.2], [0.5, 0.0], [0.7, 0.0]])
    mdp = mdp.replace(available=np.array([[True, True], [True, False], [True, False]]))
    slope = 2 * SIGMA**2 * 3 / (3 * 1.0 - 0.2 - 0.5 - 0.7) ** 2
    found = do.gradient(mdp, do.KnownTransitions())
    assert found.differentiable
    assert found.rewards == pytest.approx(slope * np.array([[-3, 1], [1, 0], [1, 0]]), rel=1e-3)


def test_a_tie_at_an_away_state_need_not_be_a_kink():
    """Each way home closes a loop that must be explored."""
    mdp = certain([[0, 1], [0, 0]], [[1.0, 0.2], [0.5, 0.5]])
    found = do.gradient(mdp, do.KnownTransitions())
    assert found.differentiable
    for step in (1e-3, -1e-3):
        moved = mdp.replace(rewards=mdp.rewards + np.array([[0, 0], [step, 0]]))
        slope = (value(moved, do.KnownTransitions()) - found.constant.value) / step
        assert found.rewards[1, 0] == pytest.approx(slope, rel=1e-2)


def test_two_equal_ways_to_travel_are_a_kink():
    """Only the pair (1, 0) can change, and either action at state 2 brings the learner home from it."""
    transitions = [[[1, 0, 0], [0, 1, 0]], [[0, 0.5, 0.5], [1, 0, 0]], [[1, 0, 0], [1, 0, 0]]]
    mdp = do.MDP(transitions, [[0.6, 0.3], [0.8, 0.05], [0.1, 0.1]])
    with pytest.warns(do.DelOptWarning, match="two routes that are equally good.*flow LP is degenerate"):
        assert not do.gradient(mdp, do.KnownRewards() & do.KnownSupport()).differentiable


def test_a_tie_at_home_is_a_kink():
    mdp = certain([[0, 0, 1], [0, 0, 1]], [[1.0, 1.0, 0.2], [0.5, 0.1, 0.3]])
    with pytest.warns(do.DelOptWarning, match="optimal actions are tied"):
        assert not do.gradient(mdp, do.KnownTransitions()).differentiable


def test_with_several_homes_optimal_pairs_have_no_slope():
    mdp = certain([[0, 1], [1, 0]], [[1.0, 0.2], [1.0, 1.0]])
    with pytest.warns(do.DelOptWarning, match="several classes of states are optimal"):
        frame = do.gradient(mdp, do.KnownTransitions()).to_frame()
    assert frame[["reward", "transition"]].isna().all(axis=1).tolist() == [True, False, True, True]


def test_moves_that_change_the_network_have_no_slope():
    room = stored("side_room")
    transitions = np.zeros((4, 2, 4))
    transitions[:3, :, :3] = room.transitions
    transitions[3, :, 0] = 1
    found = do.gradient(do.MDP(transitions, np.vstack([room.rewards, [0.1, 0.2]])))
    assert np.isnan(found.transitions[:2, 0, 2]).all()
    assert np.isnan(found.transitions[:, :, 3]).all()
    assert np.isfinite(found.transitions[transitions > 0]).all()
    assert found.rewards == pytest.approx(np.vstack([do.gradient(room).rewards, [0, 0]]), rel=1e-2, abs=1e-2)


def test_sparse_equals_dense():
    room = stored("side_room")
    found = do.gradient(do.MDP(sparse.csr_array(room.kernel), room.rewards))
    dense = do.gradient(room).transitions[room.transitions > 0]
    assert found.transitions.data == pytest.approx(dense, rel=1e-2, abs=1e-2)


def test_a_bracket_short_of_tol_gives_a_gradient_and_its_accuracy():
    found = do.gradient(stored("side_room"), tol=1e-15, time_limit=1)
    assert found.constant.kind is do.Kind.EXACT
    assert "good to about" in found.notes[0]


def test_the_partial_bound_is_differentiated_on_request():
    mdp = stored("side_room")
    found = do.gradient(mdp, method="partial")
    moved = mdp.replace(rewards=mdp.rewards + np.array([[0, 1e-7], [0, 0], [0, 0]]))
    slope = (do.regret_constant(moved, method="partial").value - found.constant.value) / 1e-7
    assert found.rewards[0, 1] == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize(
    ("model", "structure", "options", "reason"),
    [
        (None, None, {"time_limit": 0}, "too wide for a gradient; a larger `time_limit`"),
        (ByDivergenceAlone(), None, {}, "only for Bernoulli, Gaussian or Poisson"),
        (None, do.Lipschitz([0, 1, 2], [0, 1], 3, 3), {}, "only without a Lipschitz"),
        (None, None, {"method": "envelope"}, "'envelope' has no gradient"),
    ],
)
def test_nothing_stands_in_for_a_gradient_that_k_lacks(model, structure, options, reason):
    mdp = stored("side_room", model)
    with pytest.raises(do.DelOptError, match=f"{reason}.*method='partial'"):
        do.gradient(mdp, structure, **options)
    assert do.gradient(mdp, structure, "partial").constant.method == "partial"
