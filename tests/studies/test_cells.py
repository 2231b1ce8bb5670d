import json
import math

import pytest

import del_opt as do
from del_opt.studies.cells import BLANK_ROW, solve_cell

BANDIT = do.generators.bandit([0.9, 0.5])


def test_a_solved_cell_is_the_lai_robbins_constant_in_plain_values():
    row, result = solve_cell(BANDIT, None, "exact")
    divergence = 0.5 * math.log(0.5 / 0.9) + 0.5 * math.log(0.5 / 0.1)
    assert row["value"] == result.value == pytest.approx(0.4 / divergence)
    assert (row["status"], row["kind"], row["reason"]) == ("solved", "exact", "")
    assert (row["gain"], row["span"], row["least_gap"]) == pytest.approx((0.9, 0, 0.4))
    assert json.loads(json.dumps(row)) == row
    assert list(row) == list(BLANK_ROW)


def test_a_method_that_does_not_apply_is_no_failure():
    row, result = solve_cell(BANDIT, do.KnownRewards(), "pinsker")
    assert (row["status"], result) == ("not applicable", None)
    assert "does not apply" in row["reason"]


def test_a_failure_is_a_row_with_its_reason():
    row, result = solve_cell(BANDIT, do.Lipschitz([0], [0, 1], L=0.1), "envelope")
    assert (row["status"], result) == ("failed", None)
    assert "not in this Lipschitz structure" in row["reason"]
    assert math.isnan(row["value"])
    assert list(row) == list(BLANK_ROW)


def test_a_warning_passes_through_and_is_noted():
    with pytest.warns(do.DelOptWarning, match="Near-ties"):
        row, _ = solve_cell(do.generators.bandit([0.9, 0.1, 0.9 - 1e-8]), None, "exact")
    assert "Near-ties" in row["notes"]
