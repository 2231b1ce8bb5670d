"""Optimal stopping on a network, against the linear programme of its value."""

import numpy as np
import pytest
from scipy.optimize import linprog

import del_opt as do
from benchmarks.planning import network_of
from del_opt._support.arrays import entry_rows
from del_opt.constants.engine.potentials import way_to
from del_opt.constants.engine.stopping import STOP, Moves, optimal_stopping


@pytest.fixture(scope="module")
def network():
    return network_of(do.generators.rooms())


def least_potential(network, rewards, bounds, used=slice(None)):
    return linprog(np.ones(network.n_nodes), -network.drifts[used], -rewards[used], bounds=bounds).x


def stopping(network, rewards, floors):
    columns = entry_rows(network.exits.indptr)
    moves = Moves(columns, network.source[columns], network.exits.indices, network.exits.data)
    return optimal_stopping(network, moves, rewards, floors, np.full(network.n_nodes, STOP), lambda _: 1e-12)


def test_the_value_is_the_least_potential_above_the_floors(network):
    floors = np.random.default_rng(0).uniform(size=network.n_nodes)
    found = stopping(network, -network.gaps, floors)
    assert 0 < np.count_nonzero(found.policy == STOP) < network.n_nodes
    assert found.potential == pytest.approx(least_potential(network, -network.gaps, [(low, None) for low in floors]))


def test_an_infinite_value_comes_with_its_loop(network):
    loop = stopping(network, np.ones(len(network.columns)), np.zeros(network.n_nodes)).loop
    assert set(network.exits[loop].indices) <= set(network.source[loop])


def test_the_way_to_a_node_has_the_least_regret(network):
    goal = network.n_nodes - 1
    bounds = [(None, None)] * goal + [(0, 0)]
    potential, _ = way_to(network, goal)
    assert potential == pytest.approx(least_potential(network, -network.gaps, bounds, network.source != goal), abs=1e-7)
