"""No plot shows an open bracket as one number."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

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


def test_a_bracket_with_no_upper_end_is_a_band_to_the_edge(table):
    ax = do.plots.constants(table)
    ((start, end),) = ax.collections[-1].get_segments()
    assert (start[0], end[0]) == (2.86869, ax.get_xlim()[1])

    ax = do.plots.lines(table, log_y=True)
    (bar,) = [segment.tolist() for segment in ax.collections[-1].get_segments() if len(segment)]
    assert bar == [[2, 2.86869], [2, ax.get_ylim()[1]]]


@pytest.fixture(scope="module")
def run():
    return do.simulate(ARMS, do.DEL(1, 2), 200)


@pytest.mark.parametrize(
    ("onset", "tinted_to", "text"),
    [
        (50.0, 50, "before the onset (50 steps)"),
        (1e9, 200, "all before the onset (1e+09 steps)"),
        (np.inf, 200, "all before the onset (more than 1e308 steps)"),
        (np.nan, None, "onset unknown"),
    ],
)
def test_regret_marks_the_onset(run, onset, tinted_to, text):
    constant = do.regret_constant(ARMS)
    vars(constant)["onset"] = onset
    ax = do.plots.regret(run, constant)
    assert legend(ax)[-1].startswith(text)
    assert [patch.get_x() + patch.get_width() for patch in ax.patches] == [tinted_to] * bool(tinted_to)
    assert ax.get_xlim()[1] < 250


def test_a_search_that_found_no_rates_has_no_onset(run):
    constant = replace(do.regret_constant(ARMS), status=do.Status.TIME_LIMIT, **OPEN[-1][0])
    assert legend(do.plots.regret(run, constant))[-1].startswith("onset unknown")


@pytest.mark.parametrize("bracket", [{}, {"lower": 1.0}])
def test_a_constrained_cost_is_never_called_k(run, bracket):
    cost = replace(do.regret_constant(ARMS, constraints=lambda model: [model.rate[0, 1] >= 20]), **bracket)
    drawn = [do.plots.regret(run, cost, gamma=1), do.plots.visits(run, cost), do.plots.rates(cost), do.plots.flow(cost)]
    for ax in drawn:
        words = " ".join(text.get_text() for text in ax.figure.findobj(Text))
        assert "constrain" in words
        assert "K" not in words
        assert "η*" not in words


@pytest.mark.parametrize("plot", ["constants", "lines", "heat_map"])
def test_a_plot_of_k_refuses_a_constrained_row(table, plot):
    with pytest.raises(do.InputError, match="constrained"):
        getattr(do.plots, plot)(table.assign(kind="constrained"))
