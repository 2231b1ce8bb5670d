import dataclasses
import math

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from del_opt.generators import bandit, two_cluster, two_cluster_structures
from del_opt.studies import cells


def two_arms(mean, best=0.5, seed=0):
    return bandit([best, mean])


def lai_robbins(first, second):
    low, high = sorted([first, second])
    return (high - low) / (low * math.log(low / high) + (1 - low) * math.log((1 - low) / (1 - high)))


def test_a_grid_gives_the_closed_form_in_order():
    table = do.sweep(two_arms, {"best": [0.5, 0.9], "mean": np.array([0.1, 0.3]), "seed": 7})
    assert table[["best", "mean"]].to_numpy().tolist() == [[0.5, 0.1], [0.5, 0.3], [0.9, 0.1], [0.9, 0.3]]
    assert table.value.tolist() == pytest.approx(list(map(lai_robbins, table.best, table["mean"])))
    assert table.least_gap.tolist() == pytest.approx(table.best - table["mean"])
    assert (table.lower <= table.value).all()
    assert (table.seconds > 0).all()
    assert set(table.structure) == {"Unstructured"}


def test_a_list_a_frame_and_a_grid_agree():
    points = [{"mean": 0.1, "best": 0.5}, {"best": 0.5, "mean": 0.3}]
    grid = do.sweep(two_arms, {"mean": (x for x in [0.1, 0.3]), "best": 0.5}).drop(columns="seconds")
    for same in (points, iter(points), pd.DataFrame(points)):
        pd.testing.assert_frame_equal(do.sweep(two_arms, same).drop(columns="seconds"), grid)


def test_each_structure_meets_each_method():
    def build(n_states):
        return two_cluster(n_states), {"none": do.Unstructured(), "tied": two_cluster_structures(n_states)["tied"]}

    table = do.sweep(build, {"n_states": [4, 8]}, ["exact", "pinsker"]).set_index(["structure", "method"]).sort_index()
    assert table.loc["none", "pinsker"].value.tolist() == pytest.approx([9.8 * 4, 9.8 * 8])
    assert set(table.loc["none", "pinsker"].kind) == {"upper estimate"}
    assert set(table.loc["tied", "pinsker"].status) == {"not applicable"}
    assert np.ptp(table.loc["tied", "exact"].value) < 1e-9
    assert not table.policy_change.any()


def test_failures_are_rows_with_reasons():
    def build(L):
        return bandit([0.9, 0.5 * L / L]), [do.Unstructured(), do.Lipschitz([0], [0, 1], L=L)]

    with pytest.warns(do.DelOptWarning, match="3 of 6 rows failed; the first, at L=0: ZeroDivisionError"):
        table = do.sweep(build, {"L": [0, 0.1, 1]}, "envelope")
    assert table.structure.tolist() == ["Unstructured", "Lipschitz"] * 3
    assert table.status.tolist() == ["failed", "failed", "solved", "failed", "solved", "solved"]
    assert table.value.isna().tolist() == (table.status == "failed").tolist()
    assert "L_action=0.4" in table.reason[3]


@pytest.mark.parametrize(
    ("built", "reason"),
    [
        (None, "must return an MDP"),
        ((two_arms(0.1), "lipschitz"), "expected a structure"),
        ((two_arms(0.1), [do.Unstructured()] * 2), "repeat"),
    ],
)
def test_a_wrong_return_value_is_explained(built, reason):
    with pytest.warns(do.DelOptWarning, match=reason):
        assert do.sweep(lambda x: built, {"x": [1]}).status.tolist() == ["failed"]


def marked(points):
    table = do.sweep(two_arms, points)
    return table[table.policy_change]


def test_policy_changes_are_marked_on_both_sides_in_any_order():
    assert sorted(marked({"mean": [0.9, 0.1, 0.6, 0.3, 0.4, 0.7]})["mean"]) == [0.4, 0.6]
    assert marked({"mean": [0.3, 0.4, 0.5, 0.6, 0.7]})["mean"].tolist() == [0.4, 0.5, 0.6]


def test_policy_changes_follow_both_axes_and_do_not_wrap():
    found = marked({"best": [0.25, 0.65], "mean": [0.1, 0.2, 0.3, 0.4, 0.8]})[["best", "mean"]].to_numpy().tolist()
    assert found == [[0.25, 0.2], [0.25, 0.3], [0.25, 0.4], [0.65, 0.3], [0.65, 0.4], [0.65, 0.8]]


def test_policy_changes_along_a_path_and_across_a_failure():
    assert marked([{"mean": x, "best": 1 - x} for x in (0.2, 0.4, 0.6, 0.8)])["mean"].tolist() == [0.4, 0.6]
    with pytest.warns(do.DelOptWarning, match="1 of 3"):
        table = do.sweep(lambda x: two_arms([0.4, 7, 0.6][x]), {"x": range(3)})
    assert table.policy_change.tolist() == [True, False, True]


def test_seeds_and_texts_have_no_neighbours():
    table = do.sweep(lambda seed, name: do.generators.random_mdp(4, 2, seed=seed), {"seed": range(4), "name": "a"})
    assert table.policy.nunique() > 1
    assert not table.policy_change.any()


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ({"mean": []}, {}, "no points"),
        ([0.1, 0.2], {}, "must be a grid"),
        ([{"mean": 0.1}, {"best": 0.1}], {}, "point 1 has"),
        ({"value": [1]}, {}, "cannot be named"),
        ({"maen": [0.1]}, {}, "cannot be called with"),
        ({"mean": [0.1]}, {"methods": "exakt"}, "method must be"),
        ({"mean": [0.1]}, {"tol": 0}, "tol must be"),
        ({"mean": [0.1]}, {"workers": 0}, "workers"),
        ({"mean": [0.1]}, {"client": "cluster"}, "must be a dask"),
    ],
)
def test_a_bad_study_is_refused_before_it_starts(tmp_path, points, options, message):
    with pytest.raises(do.InputError, match=message):
        do.sweep(two_arms, points, store=tmp_path / "store", **options)
    assert not list(tmp_path.iterdir())


def test_an_interrupted_search_stops_the_sweep_and_is_not_stored(tmp_path, monkeypatch):
    def interrupted(mdp, *arguments, **options):
        result = do.regret_constant(mdp, *arguments, **options)
        return dataclasses.replace(result, status=do.Status.INTERRUPTED) if mdp.rewards[0, 1] == 0.2 else result

    grid, store = {"mean": [0.1, 0.2, 0.3]}, tmp_path / "store"
    with monkeypatch.context() as patch:
        patch.setattr(cells, "regret_constant", interrupted)
        with pytest.raises(KeyboardInterrupt):
            do.sweep(two_arms, grid, store=store)
    assert len(store.read_text().splitlines()) == 2
    assert set(do.sweep(two_arms, grid, store=store).status) == {"solved"}


def test_the_progress_bar_counts_points(capsys):
    do.sweep(two_arms, {"mean": [0.1, 0.2, 0.3]}, progress=True)
    assert "3/3" in capsys.readouterr().err
