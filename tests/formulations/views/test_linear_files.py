"""LP and MPS files, read by HiGHS with its default settings."""

from dataclasses import replace
from fractions import Fraction

import highspy
import numpy as np
import pytest
from scipy import sparse

import del_opt as do

pytestmark = pytest.mark.parametrize("suffix", [".lp", ".mps"])


def read_back(programme, path):
    programme.write(path)
    solver = highspy.Highs()
    solver.silent()
    assert solver.readModel(str(path)) == highspy.HighsStatus.kOk
    solver.run()
    return solver


def gaussian_arms(sigma, unit=1):
    arms = do.generators.bandit([0.5, 0.2, 0.49])
    return do.linear_programme(arms.replace(rewards=unit * arms.rewards, reward_model=do.Gaussian(unit * sigma)))


def test_a_rare_move_stays_in_its_flow_row(tmp_path, suffix):
    moves = np.array([[[1, 0], [1 - 5e-10, 5e-10], [1 - 1e-8, 1e-8]], [[1, 0], [0, 1], [0, 1]]])
    programme = do.linear_programme(do.MDP(moves, [[0.6, 0.599, 0.1], [0.1, 0.3, 0.3]]), method="envelope")
    assert read_back(programme, tmp_path / f"k{suffix}").getObjectiveValue() == pytest.approx(469_576, rel=1e-6)


@pytest.mark.parametrize(("sigma", "unit"), [(1e-6, 1), (1e6, 1), (1, 1e-12), (1, 1e12)])
def test_the_file_gives_lai_and_robbins_in_any_units(tmp_path, suffix, sigma, unit):
    found = read_back(gaussian_arms(sigma, unit), tmp_path / f"k{suffix}").getObjectiveValue()
    assert found == pytest.approx(2 * sigma**2 * unit * (1 / 0.3 + 1 / 0.01), rel=1e-9, abs=0)


def test_every_digit_is_kept(tmp_path, suffix):
    weights = np.array([[1e-17 / 3, 1 / 7], [np.pi * 1e16, np.e]])
    programme = replace(gaussian_arms(1), weights=sparse.csr_array(weights))
    read = read_back(programme, tmp_path / f"k{suffix}").getLp()
    matrix = sparse.csc_array((read.a_matrix_.value_, read.a_matrix_.index_, read.a_matrix_.start_)).toarray()
    assert list(read.col_cost_) == programme.costs.tolist()
    for row, side, expected in zip(matrix, read.row_lower_, weights, strict=True):
        assert [Fraction(entry) / Fraction(side) for entry in row] == list(map(Fraction, expected))


def test_a_programme_with_no_rows_is_worth_nothing(tmp_path, suffix):
    for means in ([0.5], [0.5, 0.2]):
        programme = do.linear_programme(do.generators.bandit(means), do.KnownRewards())
        assert read_back(programme, tmp_path / f"k{suffix}").getObjectiveValue() == 0


@pytest.mark.parametrize("sigma", [1e-12, 1e12])
def test_what_no_solver_could_read_is_refused(tmp_path, suffix, sigma):
    with pytest.raises(do.InputError, match="beyond their range"):
        gaussian_arms(sigma).write(tmp_path / f"k{suffix}")
    assert not list(tmp_path.iterdir())
