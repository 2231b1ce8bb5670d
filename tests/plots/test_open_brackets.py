"""No plot shows an open bracket as one number."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import del_opt as do

ARMS = do.generators.bandit([0.5, 0.2])
# The ends would round inwards. A search that is cut short may give either of them as its value.
OPEN = [
    ({"value": 2.86869, "lower": 2.86869, "upper": 10.441, "kind": do.Kind.PARTIAL_BOUND}, "2.868 to 10.45"),
    ({"value": 10.441, "lower": 2.86869, "upper": 10.441, "kind": do.Kind.UPPER_ESTIMATE}, "2.868 to 10.45"),
    ({"value": 10.441, "lower": 9.86869, "upper": 10.441, "kind": do.Kind.EXACT}, "9.868 to 10.45"),
    ({"value": 2.86869, "lower": 2.86869, "upper": np.inf, "kind": do.Kind.PARTIAL_BOUND}, "≥ 2.868"),
]


@pytest.fixture(scope="module")
def table():
    rest = {"structure": "none", "method": "exact", "status": "time limit", "policy": ""}
    points = [{"x": x, "y": y} for y in (0.50001, 0.50002) for x in (1, 2)]
    return pd.DataFrame([point | rest | row for point, (row, _) in zip(points, OPEN, strict=True)])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_constants_name_both_ends(table):
    assert [text.get_text() for text in do.plots.constants(table).texts] == [text for _, text in OPEN]
    assert do.plots.constants(table[1:2].assign(method="envelope", lower=0)).texts[0].get_text() == "10.45"


@pytest.mark.parametrize(("ends", "text"), OPEN)
def test_the_line_of_k_log_t_has_its_band(ends, text):
    ax = do.plots.regret(do.simulate(ARMS, do.DEL(1, 2), 20), replace(do.regret_constant(ARMS), **ends))
    assert text in legend(ax)[1]
    assert "bracket on K log t" in legend(ax)


def test_a_heat_map_colours_and_names_both_ends(table):
    ax = do.plots.heat_map(table)
    lowers, uppers = ax.collections[:2]
    assert lowers.get_array().ravel().tolist() == table.lower.tolist()
    assert uppers.get_array().tolist() == table.upper[:3].tolist()
    assert (lowers.norm.vmin, lowers.norm.vmax) == (2.86869, 10.441)
    assert [text.get_text() for text in ax.texts] == ["2.86 to 10.5", "2.86 to 10.5", "9.86 to 10.5", "≥ 2.86"]


def test_lines_show_a_missing_upper_end_and_tell_near_values_apart(table):
    ax = do.plots.lines(table)
    assert [arrow.xy for arrow in ax.texts] == [(2, 2.86869)]
    assert {"no upper end", "bracket that holds K", "none, y = 0.50001", "none, y = 0.50002"} < set(legend(ax))
