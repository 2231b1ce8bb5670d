"""One interface to dense and sparse factors, which are not started if they cannot end in time."""

import numpy as np
import pytest
from scipy import sparse

from del_opt._support.cutoff import CLOCK, OutOfTime, cut_off_at
from del_opt._support.factors import LU


@pytest.mark.parametrize("size", [5, 150], ids=["dense", "sparse"])
def test_both_forms_solve_alike(size):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(size, size))
    sides = rng.normal(size=size)
    rows, columns = np.nonzero(matrix)
    factors = LU.of_entries(matrix.ravel(), rows, columns)
    assert matrix @ factors.solve(sides) == pytest.approx(sides)
    assert factors.solve(sides, transposed=True) @ matrix == pytest.approx(sides)

    singular = LU.of_entries(matrix.ravel() * (rows > 0), rows, columns)
    assert singular.is_singular
    assert np.isnan(singular.solve(sides)).all()


def chain_matrix(targets):
    size, count = targets.shape
    moves = sparse.csr_array((np.ones(targets.size), targets.ravel(), count * np.arange(size + 1)), (size, size))
    return (count + 1) * sparse.eye_array(size) - moves


def test_only_factors_that_would_fill_in_are_skipped(monkeypatch):
    monkeypatch.setattr(CLOCK, "now", lambda: 0.0)
    states = np.arange(10_000)[:, None]
    with cut_off_at(0.5):
        assert not LU(chain_matrix(states // 2)).is_singular
        assert not LU(chain_matrix(np.hstack([states + 1, 0 * states]) % len(states))).is_singular
        with pytest.raises(OutOfTime):
            LU(chain_matrix(np.random.default_rng(0).integers(len(states), size=(len(states), 4))))
