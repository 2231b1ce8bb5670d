"""The occupancy, entry by entry, against fractions and closed forms."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

import del_opt as do
from del_opt.generators import random_mdp
from del_opt.planning import occupancy as module
from del_opt.planning.occupancy import occupancy, occupancy_floor


def law_of(moves, compute=occupancy):
    """Of the chain with these moves, which stays put otherwise."""
    moves = sparse.csr_array(moves)
    chain = sparse.csr_array(moves + sparse.diags_array(np.maximum(1 - moves.sum(axis=1), 0)))
    mdp = do.MDP(chain, np.zeros((chain.shape[0], 1)))
    return compute(mdp, do.plan(mdp))


def exact_law(moves):
    """Gauss–Jordan elimination of the balance equations, in fractions."""
    size = len(moves)
    rows = [[Fraction(chance) for chance in column] + [Fraction(0)] for column in moves.T]
    for state in range(size):
        rows[state][state] -= sum(map(Fraction, moves[state]))
    rows[-1] = [Fraction(1)] * (size + 1)
    for state in range(size):
        pivot = [entry / rows[state][state] for entry in rows[state]]
        rows = [[entry - row[state] * other for entry, other in zip(row, pivot, strict=True)] for row in rows]
        rows[state] = pivot
    return np.array([float(row[-1]) for row in rows])


def metropolis(links, log_weights):
    """Moves along these links whose law is proportional to the weights."""
    sources, targets = sparse.csr_array(links + links.T).nonzero()
    chances = np.exp(np.minimum(log_weights[targets] - log_weights[sources], 0)) / (np.bincount(sources).max() + 1)
    return sparse.csr_array((chances, (sources, targets)))


def path(size):
    return sparse.eye_array(size, k=1, format="csr")


def random_links(size, rng):
    return path(size) + sparse.csr_array((np.ones(2 * size), rng.integers(size, size=(2, 2 * size))), (size, size))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-305)


@pytest.mark.parametrize("seed", range(5))
def test_chances_of_all_sizes_against_fractions(seed):
    rng = np.random.default_rng(seed)
    links = (rng.random((7, 7)) < 0.3) | np.roll(np.eye(7, dtype=bool), 1, axis=1)
    moves = links * 10 ** rng.uniform(-120, -1, (7, 7))
    assert_close(law_of(moves), exact_law(moves))


@pytest.mark.parametrize("size", [2, 26, 300, 3000])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_queue_in_any_order(size, shuffled):
    order = np.random.default_rng(0).permutation(size) if shuffled else np.arange(size)
    moves = 0.05 * path(size) + 0.4 * path(size).T
    expected = softmax(-np.log(8) * np.arange(size))
    assert_close(law_of(moves[order][:, order]), expected[order])


@pytest.mark.parametrize(("size", "slope"), [(31, 70.0), (1001, 2.0)])
def test_two_wells_with_a_pass_that_underflows(size, slope):
    log_weights = slope * np.abs(np.arange(size) - size // 2 + 0.25)
    order = np.random.default_rng(0).permutation(size)
    moves = metropolis(path(size), log_weights)
    assert_close(law_of(moves[order][:, order]), softmax(log_weights)[order])


@pytest.mark.parametrize("restarts", [False, True])
def test_a_grid_with_a_drift(restarts):
    side = 45
    links = sparse.kronsum(path(side), path(side)).tolil()
    if restarts:
        links[0, 1:] = 1
    log_weights = -3.0 * np.add.outer(np.arange(side), np.arange(side)).ravel()
    assert_close(law_of(metropolis(links, log_weights)), softmax(log_weights))


@pytest.mark.parametrize("size", [3, 100])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_periodic_ring(size, direction):
    assert_close(law_of(np.roll(np.eye(size), direction, axis=1)), np.full(size, 1 / size))


@pytest.mark.parametrize("period", [1, 2])
def test_a_well_connected_chain_needs_no_elimination(period, monkeypatch):
    monkeypatch.setattr(module, "_MOST_ENTRIES", 0)
    rng = np.random.default_rng(0)
    size = 2000
    # Each state has a few random neighbours, of the other parity if the period is 2.
    sources = np.arange(size).repeat(3)
    targets = (sources + 1 + period * rng.integers(size, size=3 * size)) % size
    links = sparse.csr_array((np.ones(3 * size), (sources, targets)), (size, size))
    links = links + links.T
    degrees = links.sum(axis=1)
    moves = sparse.diags_array(1 / degrees) @ links
    assert_close(law_of(moves), degrees / degrees.sum())


def test_sweeps_keep_the_digits_of_rare_states(monkeypatch):
    monkeypatch.setattr(module, "_MOST_ENTRIES", 0)
    rng = np.random.default_rng(0)
    log_weights = np.zeros(1000)
    log_weights[50::100] = -np.linspace(50, 400, 10)
    assert_close(law_of(metropolis(random_links(1000, rng), log_weights)), softmax(log_weights))


def test_a_chain_that_nearly_falls_apart_is_right_or_refused(monkeypatch):
    rng = np.random.default_rng(0)
    links = sparse.block_diag([random_links(150, rng), random_links(150, rng)])
    moves = metropolis(links, np.zeros(300)).tolil()
    moves[0, 299] = 1e-20
    moves[299, 0] = 1e-30
    expected = softmax(np.log([1e-10, 1]).repeat(150))
    assert_close(law_of(moves), expected)
    assert (law_of(moves, occupancy_floor) <= expected).all()

    monkeypatch.setattr(module, "_MOST_ENTRIES", 0)
    with pytest.raises(do.SolverError, match="out of reach"):
        law_of(moves)


@pytest.mark.parametrize("successors", [None, 3])
def test_the_occupancy_earns_the_gain(successors):
    mdp = random_mdp(200, 3, successors=successors)
    solved = do.plan(mdp)
    assert occupancy(mdp, solved) @ mdp.rewards[np.arange(200), solved.policy] == pytest.approx(solved.gain, rel=1e-11)


@pytest.mark.parametrize(("size", "successors"), [(5, None), (5, 2), (200, None), (2000, 3)])
def test_the_floor_is_below_and_of_use(size, successors):
    mdp = random_mdp(size, 3, successors=successors)
    solved = do.plan(mdp)
    shares = occupancy_floor(mdp, solved) / occupancy(mdp, solved)
    assert shares.max() <= 1
    assert shares.min() > 0.5 / size


def test_ties_are_played_evenly():
    mdp = do.MDP([[[1, 0], [0, 1]], [[1, 0], [1, 0]]], [[0.5, 0.5], [0.5, 0.1]])
    assert_close(occupancy(mdp, do.plan(mdp)), [2 / 3, 1 / 3])


def test_homes_weigh_the_same_and_away_states_nothing():
    # State 0 is one home and 2 and 3 are another. The way from 0 to 2 has no gap, but cannot be used for ever.
    successors = [[0, 2], [0, 2], [3, 1], [2, 2]]
    mdp = do.MDP(np.eye(4)[successors], [[0.5, 0.5], [0.1, 0.1], [0.5, 0.1], [0.5, 0.1]])
    assert_close(occupancy(mdp, do.plan(mdp)), [0.5, 0, 0.25, 0.25])
