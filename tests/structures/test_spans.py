"""Linear structures beside a penalty, and with features that differ in scale or are nearly dependent."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import del_opt as do
from del_opt.constants.routes import partly_parametric
from del_opt.structures.span_bases import Span
from tests import exact_spans


def alike(columns, bits):
    """The same span, exactly if the entries have few bits."""
    return np.concatenate([columns[..., :1], columns[..., :1] + columns[..., 1:] * 2.0**-bits], axis=-1)


def question(kind, size, seed):
    """For half of the seeds, two pairs with the same features are the best at their states."""
    random = np.random.default_rng(seed)
    n_states = int(random.integers(2, 4))
    shape = (3 * n_states, n_states + int(random.integers(0, 3)))
    moves = random.dirichlet(np.full(n_states, 2), (n_states, 3))
    features = random.integers(-4, 9, shape) / 8 if seed % 2 else random.random(shape)
    if seed % 3 == 0:
        features *= random.random(shape) < 0.6
    theta = random.random(shape[1])
    if seed % 4 < 2:
        features[[0, 3]] = np.abs(features).max(axis=0)

    if kind == "shared penalty":
        features[-1, :2] = -size
    elif kind in ("penalty", "penalty at two pairs"):
        is_penalised = np.isin(np.arange(shape[0]), [shape[0] - 1, 2][: 1 if kind == "penalty" else 2])
        features = np.column_stack([features, is_penalised])
        theta = np.append(theta, -size)
    elif kind == "alike":
        features = np.round(8 * features) / 8
    mdp = do.MDP(moves, (features @ theta).reshape(n_states, 3), reward_model=do.Gaussian(0.5))
    if kind == "scales":
        features = features * size ** random.uniform(-1, 1, shape[1])
    return mdp, alike(features, round(np.log2(size))) if kind == "alike" else features


def solved(mdp, structure):
    found = do.regret_constant(mdp, structure, tol=1e-3)
    assert found.status == "solved"
    assert do.verify(found.certificate())
    return found


@pytest.mark.parametrize(
    ("kind", "size", "seed"),
    [
        ("shared penalty", 1e8, 0),
        ("shared penalty", 1e12, 1),
        ("penalty at two pairs", 1e6, 6),
        ("alike", 2e3, 1),
        ("alike", 4e9, 0),
        *(
            pytest.param(kind, size, seed, marks=pytest.mark.slow)
            for kind in ("shared penalty", "penalty", "penalty at two pairs", "scales")
            for size, seed in ((1e4, 0), (1e6, 4), (1e10, 8), (1e12, 0))
            if (kind, size) != ("shared penalty", 1e10)  # the next test
        ),
    ],
)
def test_every_route_gives_the_constant_of_the_exact_span(kind, size, seed, monkeypatch):
    mdp, features = question(kind, size, seed)
    linear = do.LinearRewards(features)
    free = pytest.approx(exact_spans.constant(mdp, features, free_moves=True), rel=2e-3)
    assert solved(mdp, linear).value == free
    monkeypatch.setattr(partly_parametric, "_FEW_MOVES", 0)
    assert solved(mdp, linear).value == free

    known = pytest.approx(exact_spans.constant(mdp, features, free_moves=False), rel=2e-3, abs=1e-6)
    assert solved(mdp, linear & do.KnownTransitions()).value == known
    assert solved(mdp, linear & do.KnownTransitions() & do.Convex(lambda _, means: [means[0] <= 99])).value == known


@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
def test_a_constant_too_small_for_the_cone_solver_is_still_bracketed():
    """One pair moves 1e10 times as far as the others, so a tiny rate of it tells θ."""
    mdp, features = question("shared penalty", 1e10, 8)
    linear = do.LinearRewards(features) & do.KnownTransitions()
    by_cones = do.regret_constant(mdp, linear & do.Convex(lambda _, means: [means[0] <= 99]))
    assert by_cones.lower <= solved(mdp, linear).value <= by_cones.upper < 1e-5


@pytest.mark.parametrize("zero", [0, np.sin(np.pi), 1e-13])
def test_a_feature_that_is_zero_but_for_rounding_reveals_nothing(zero):
    mdp, features = question("plain", 1, 2)
    is_optimal = do.plan(mdp).optimal.reshape(-1, 1)
    hidden = np.column_stack([mdp.rewards.ravel(), features[:, :2] * ~is_optimal])
    expected = exact_spans.constant(mdp, hidden, free_moves=True)
    assert solved(mdp, do.LinearRewards(hidden + zero * is_optimal)).value == pytest.approx(expected, rel=2e-3)


def test_a_penalty_does_not_put_an_mdp_outside_its_span():
    mdp, features = question("penalty", 1e12, 3)
    do.LinearRewards(features).check(mdp)
    rewards = mdp.rewards.copy()
    rewards[0, 0] += 1e-4
    with pytest.raises(do.StructureError):
        do.LinearRewards(features).check(mdp.replace(rewards=rewards))


def test_the_witness_of_a_long_step_is_accepted(monkeypatch):
    monkeypatch.setattr(partly_parametric, "_FEW_MOVES", 0)
    mdp, features = question("shared penalty", 1e6, 7)
    assert solved(mdp, do.LinearRewards(features)).lower > 0


def test_the_bounds_of_a_smaller_and_of_a_larger_span_are_refused():
    mdp, features = question("shared penalty", 1e8, 0)
    linear = do.LinearRewards(features)
    true = solved(mdp, linear)
    smaller = solved(mdp, do.LinearRewards(mdp.rewards[..., None])).certificate()
    larger = solved(mdp, do.LinearRewards(np.eye(len(features)))).certificate()
    assert smaller.upper < true.lower <= true.upper < larger.lower
    for false in smaller, replace(smaller, multipliers=None), larger:
        assert not do.verify(replace(false, structure=linear))


@pytest.mark.parametrize("beside", [do.Unstructured(), do.Lipschitz([0, 1], [0, 1, 2], L=1.5)])
def test_kernels_that_are_nearly_alike_give_the_constant_of_their_span(beside):
    random = np.random.default_rng(0)
    kernels = (1 + random.multinomial(14, [0.5, 0.5], (2, 3, 4))).swapaxes(2, 3) / 16
    kernels[1, 0] = kernels[0, 0]
    mdp = do.MDP(kernels @ random.dirichlet(np.ones(4)), [[0.9, 0.8, 0.7], [0.3, 0.2, 0.1]])
    plain, hard = (do.LinearMixture(np.moveaxis(each, 3, 0)) & beside for each in (kernels, alike(kernels, 34)))
    assert solved(mdp, hard).value == pytest.approx(solved(mdp, plain).value, rel=2e-3)


def test_features_that_are_nearly_alike_give_the_constant_of_their_span_with_travel():
    moves = [[[1, 0], [0.5, 0.5]], [[0.75, 0.25], [0.5, 0.5]]]
    features = np.array([[4, 1], [2, 1], [1, -1], [1, 2]]) / 8
    mdp = do.MDP(moves, (features @ [1, 0.25]).reshape(2, 2), reward_model=do.Gaussian(0.5))
    plain, hard = (do.LinearRewards(each) & do.KnownTransitions() for each in (features, alike(features, 34)))
    assert solved(mdp, hard).value == pytest.approx(solved(mdp, plain).value, rel=2e-3)


def test_the_weights_of_a_pivoted_basis_are_exact_to_rounding():
    powers = np.vander(np.linspace(1, 1.5, 12), 8)
    basis, pivots = Span(powers, np.ones(12)).pivoted()
    rows = exact_spans.exact(powers)
    for weights, pivot in zip(basis.vectors.T, pivots, strict=True):
        normal = exact_spans.orthogonal([*rows[np.setdiff1d(pivots, pivot)], rows[pivot]])[-1]
        expected = rows @ normal / Fraction(rows[pivot] @ normal)
        np.testing.assert_allclose(weights, expected.astype(float), rtol=1e-14)
