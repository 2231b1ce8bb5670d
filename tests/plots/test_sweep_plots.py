import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import del_opt as do
from del_opt.generators import bandit


def two_arms(mean, best=0.5):
    return bandit([best, mean])


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def square():
    with pytest.warns(do.DelOptWarning, match="failed"):
        return do.sweep(two_arms, {"mean": [0.6, 0.1, 0.4, 2], "best": [0.3, 0.5]})


def legend(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


def test_lines_break_where_the_policy_changes(square, ax):
    assert do.plots.lines(square, ax=ax) is ax
    line = next(line for line in ax.lines if line.get_label() == "Unstructured, best = 0.5")
    values = square[square.best == 0.5].set_index("mean").value
    np.testing.assert_array_equal(line.get_ydata(), [values[0.1], values[0.4], np.nan, values[0.6], np.nan])
    strips = [(patch.get_x(), patch.get_x() + patch.get_width()) for patch in ax.patches]
    np.testing.assert_allclose(strips, [(0.1, 0.4), (0.4, 0.6)])
    assert {"optimal policy changes", "failed"} < set(legend(ax))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mean", "regret constant K")


def test_an_open_bracket_is_a_band(ax):
    table = do.sweep(two_arms, {"mean": [0.1, 0.2]}).assign(lower=0.25, kind="upper estimate")
    heights = do.plots.lines(table, ax=ax).collections[0].get_paths()[0].vertices[:, 1]
    assert set(heights) == {0.25, *table.value}


def test_a_relaxation_is_never_called_k(ax):
    table = do.sweep(two_arms, {"mean": [0.1, 0.2]}, ["exact", "pinsker"])
    assert "upper estimate of K" in legend(do.plots.lines(table, ax=ax))
    alone = do.plots.lines(table[table.method == "pinsker"], ax=Figure().subplots())
    assert alone.get_ylabel() == "upper estimate of K"


def test_labels_stay_plain_and_a_path_is_one_line(ax):
    def build(mean, best):
        return two_arms(mean, best), {r"_a $\nope$": do.Unstructured()}

    table = do.sweep(build, [{"mean": 0.1, "best": 0.5}, {"mean": 0.2, "best": 0.6}])
    do.plots.lines(table, ax=ax).figure.draw_without_rendering()
    assert legend(ax) == [r"_a \$\nope\$"]


def test_texts_lists_and_results_can_be_axes(ax):
    table = do.sweep(bandit, {"means": [[0.5, 0.1], [0.2, 0.5]], "reward_model": [do.Bernoulli(), do.Gaussian()]})
    assert "Unstructured, reward_model = Gaussian with sigma 1" in legend(do.plots.lines(table, ax=ax))
    assert not ax.patches
    assert do.plots.lines(table, "least_gap", ax=Figure().subplots()).get_xlabel() == "least_gap"
    assert do.plots.heat_map(table, ax=Figure().subplots()).get_xticklabels()[0].get_text() == "[0.5, 0.1]"


def test_a_heat_map_places_values_borders_and_failures(square, ax, tmp_path):
    do.export_table(square, tmp_path / "table.csv")
    assert do.plots.heat_map(pd.read_csv(tmp_path / "table.csv"), log=True, ax=ax) is ax
    mesh, borders = ax.collections
    np.testing.assert_allclose(
        mesh.get_array().filled(np.nan), square.pivot(index="best", columns="mean", values="value")
    )
    assert sorted(segment.ravel().tolist() for segment in borders.get_segments()) == [
        [1, 0, 1, 1],
        [1, 1, 2, 1],
        [2, 1, 2, 2],
    ]
    assert ax.lines[0].get_xydata().tolist() == [[3.5, 0.5], [3.5, 1.5]]


def test_what_cannot_be_drawn_is_explained(square, ax):
    with pytest.raises(do.InputError, match="select one value of method"):
        do.plots.heat_map(pd.concat([square, square.assign(method="envelope")]), ax=ax)
    with pytest.raises(do.InputError, match="too few parameters"):
        do.plots.heat_map(square[square.best == 0.5], ax=ax)
    with pytest.raises(do.InputError, match="no column 'L'"):
        do.plots.lines(square, "L", ax=ax)
    with pytest.raises(do.InputError, match="does not hold numbers"):
        do.plots.lines(square, y="status", ax=ax)
    with pytest.raises(do.InputError, match="table of a sweep"):
        do.plots.lines(square[["mean", "value"]], ax=ax)
