import numpy as np
import pytest
from scipy.optimize import linprog

from del_opt.solvers import highs
from del_opt.solvers.warm import cheapest_cover


@pytest.fixture
def pivots(monkeypatch):
    """How many simplex steps each solve took."""
    counted, real = [], highs.run

    def counting(solver):
        found = real(solver)
        counted.append(solver.getInfo().simplex_iteration_count)
        return found

    monkeypatch.setattr(highs, "run", counting)
    return counted


def test_a_similar_lp_starts_from_the_last_basis(pivots):
    rng, memory = np.random.default_rng(0), {}
    costs, weights = rng.uniform(1, 2, 60), np.eye(60) + rng.random((60, 60)) * (rng.random((60, 60)) < 0.2)
    names = 3 * np.arange(60) + 1
    cheapest_cover(costs, weights, names, names, None, memory)

    # An idle row and an unused column go, so positions change while names do not.
    rows, columns = np.ones((2, 60), dtype=bool)
    rows[np.isin(names, memory["tight_rows"]).argmin()] = False
    columns[np.isin(names, memory["used_columns"]).argmin()] = False
    costs, weights = (costs * rng.uniform(0.999, 1.001, 60))[columns], weights[rows][:, columns]
    rates = cheapest_cover(costs, weights, names[rows], names[columns], None, memory)
    assert costs @ rates == pytest.approx(linprog(costs, -weights, -np.ones(59)).fun)
    cold, warm = pivots
    assert warm <= 2 < 20 < cold


def test_a_basis_from_another_lp_costs_only_time():
    rng = np.random.default_rng(1)
    memory = {}
    for size in (12, 5, 20, 20):
        costs, weights, names = rng.uniform(1, 2, size), rng.random((size, size)) ** 4, rng.permutation(20)[:size]
        rates = cheapest_cover(costs, weights, names, names, None, memory)
        assert costs @ rates == pytest.approx(linprog(costs, -weights, -np.ones(size)).fun)
