"""Pictures of flows and witnesses, and of open brackets."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch

import del_opt as do
from del_opt.plots.moves import route_shares
from tests.released.side_rooms import side_room

ROOM = side_room(0, 0.3)


@pytest.fixture(scope="module")
def room():
    return do.regret_constant(ROOM)


@pytest.fixture
def ax():
    return Figure(figsize=(5, 3.2), layout="constrained").subplots()


def discs(ax):
    return [patch for patch in ax.patches if isinstance(patch, Circle)]


def centres(ax):
    return [tuple(disc.center) for disc in discs(ax)]


def widths(ax):
    arrows = [patch for patch in ax.patches if isinstance(patch, FancyArrowPatch)]
    return {tuple(map(int, arrow.get_gid().split("-")[1:])): arrow.get_linewidth() for arrow in arrows}


def labelled(*labels):
    return do.regret_constant(ROOM.replace(state_labels=labels), method="partial")


def test_arrows_are_the_flow_and_homes_are_filled(room, ax):
    do.plots.flow(room, ax=ax)
    moves = np.einsum("xa,xay->xy", np.nan_to_num(room.rates, posinf=0), ROOM.transitions)
    drawn = widths(ax)
    assert set(drawn) == set(map(tuple, np.argwhere(moves > 0)))
    assert (2, 0) in drawn  # the way home, which has no gap
    assert (np.diff([drawn[move] for move in sorted(drawn, key=moves.__getitem__)]) > -1e-9).all()
    assert max(drawn.values()) > 2 * min(drawn.values())
    assert [to_hex(disc.get_facecolor()) == "#ffffff" for disc in discs(ax)] == [False, False, True]

    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    assert ax.get_window_extent().x1 <= legend.x0 < legend.x1 <= ax.figure.bbox.x1


def test_a_witness_shows_its_route_and_what_it_changes(room, ax):
    (witness,) = [each for each in room.witnesses if each.pairs.tolist() == [5]]
    do.plots.flow(room, witness=witness, ax=ax)
    assert set(widths(ax)) == {(2, 2)}
    assert [disc.get_linewidth() > 1 for disc in discs(ax)] == [False, False, True]


@pytest.mark.parametrize("leak", [0, 0.1])
def test_a_route_is_a_stationary_flow_that_gains_at_least_g(leak):
    result = do.regret_constant(side_room(leak, 0.3))
    for witness in result.witnesses:
        shares = route_shares(result, witness)
        confusing = witness.to_mdp(result.mdp)
        assert np.einsum("xa,xay->y", shares, confusing.transitions) == pytest.approx(shares.sum(axis=1))
        assert (shares * confusing.rewards).sum() >= result.plan.gain - 1e-9
        assert shares.flat[witness.pairs].all()


@pytest.mark.parametrize(
    ("labels", "positions", "expected"),
    [
        ((0, 2, 5), (2, 3), [(0, 0), (2, 0), (2, -1)]),  # as if a converter had dropped the other cells
        (("a", "b", "c"), (3, 1), [(0, 0), (0, -1), (0, -2)]),
        (("(1, 1)", "(1, 2)", "(3, 1)"), None, [(0, 0), (1, 0), (0, -2)]),
        (("a", "b", "c"), {"c": (0, 4), "b": (2, 0), "a": (0, 0)}, [(0, 0), (1, 0), (0, 2)]),
    ],
)
def test_states_go_where_they_are_put(ax, labels, positions, expected):
    assert centres(do.plots.flow(labelled(*labels), positions, ax=ax)) == expected


def test_the_default_layout_unfolds_a_grid_and_repeats():
    def moved(cell, step):
        return np.ravel_multi_index(np.add(cell, step), (4, 4), mode="clip")

    steps = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    transitions = np.eye(16)[[[moved(cell, step) for step in steps] for cell in np.ndindex(4, 4)]]
    result = do.regret_constant(do.MDP(transitions, np.linspace(0.1, 0.9, 64).reshape(16, 4)), method="partial")
    first, second = (np.array(centres(do.plots.flow(result, ax=Figure().subplots()))) for _ in range(2))
    assert (first == second).all()
    assert np.linalg.norm(np.diff(first.reshape(4, 4, 2), axis=0), axis=2).max() < 1.3


def test_a_restart_state_has_its_own_name_and_no_arrows(ax):
    episodes = do.Episodic(ROOM, horizon=2, start=[0.5, 0.3, 0.2], restart_state=True)
    do.plots.flow(do.regret_constant(episodes, time_limit=0), ax=ax)
    names = [text.get_text() for text in ax.texts]
    assert (names.count("2"), names.count("restart")) == (2, 1)
    assert widths(ax)
    assert all(episodes.loop.n_states - 1 not in move for move in widths(ax))


def test_labels_stay_text(ax):
    mdp = ROOM.replace(state_labels=["$\\no$", "$a_$", "c"], action_labels=["$\\x$", "$\\y$"])
    result = do.regret_constant(mdp)
    do.plots.flow(result, witness=result.witnesses[0], ax=ax).figure.draw_without_rendering()


def test_what_cannot_be_drawn_is_explained(room):
    for positions, message in [
        ((1, 2), "needs 2 states"),
        ((2.5, 2), "side of the grid"),
        ((10**9, 2), "cannot be read"),
        ("4x4", "positions must be"),
        ([(0, 0), (1, 1)], "has 3 states"),
        ([(0, 0), (1, 1), (0, 0)], "same point"),
        ({0: (0, 0)}, "no point for the state 1"),
    ]:
        with pytest.raises(do.InputError, match=message):
            do.plots.flow(room, positions)
    other = do.regret_constant(do.generators.bandit([0.5, 0.4]))
    with pytest.raises(do.InputError, match="another MDP"):
        do.plots.flow(room, witness=other.witnesses[0])
    with pytest.raises(do.InputError, match="101 states cannot be read"):
        do.plots.flow(do.regret_constant(do.generators.random_mdp(101, 2)))


def test_the_map_of_rates_shows_the_way_home(room, ax):
    shown = do.plots.rates(room, ax).images[-1].get_array()
    assert shown[0, 2] == room.rates[2, 0] > 0


@pytest.fixture
def open_rows():
    ends = {"value": [4.0, 5.0], "lower": [4.0, 5.0], "upper": [9.0, 45.0]}
    rest = {"method": "exact", "kind": "partial bound", "status": "effort limit", "policy": ""}
    return pd.DataFrame({"n": [1, 2], "structure": "none", **ends, **rest})


def test_bars_and_bands_reach_the_upper_end(open_rows, ax):
    for drawn, axis in ((do.plots.constants(open_rows, ax), 0), (do.plots.lines(open_rows), 1)):
        assert [bar[:, axis].tolist() for bar in drawn.collections[-1].get_segments()] == [[4, 9], [5, 45]]
    assert [text.get_text() for text in ax.texts] == ["4 to 9", "5 to 45"]


@pytest.mark.parametrize("upper", [41, 300, 1e9])
def test_log_ticks_do_not_overlap(open_rows, ax, upper):
    rows = open_rows.assign(value=[1.5, 2], lower=[1.5, 2], upper=[3, upper / 2.5])
    do.plots.constants(rows, ax).figure.draw_without_rendering()
    low, high = ax.get_xlim()
    labels = [each for each in ax.get_xticklabels(which="both") if each.get_text()]
    boxes = [each.get_window_extent() for each in labels if low <= each.get_position()[0] <= high]
    boxes.sort(key=lambda box: box.x0)
    assert len(boxes) > 1
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_learning_plots_name_both_ends_and_count_the_way_home(room, ax):
    bracket = replace(room, value=4.0, lower=4.0, upper=9.00001, kind=do.Kind.PARTIAL_BOUND)
    run = do.simulate(ROOM, do.DEL(3, 2), 50, seed=0)
    assert "4 to 9.001" in do.plots.regret(run, bracket, ax=ax).lines[-1].get_label()
    assert len(do.plots.visits(run, bracket).collections[0].get_offsets()) == np.isfinite(room.rates).sum()
