"""The rows of one MDP share what they prove."""

import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from del_opt._support.budget import Budget
from del_opt.constants.provers.borrowing import borrowed_lower
from del_opt.studies import cells
from tests.commands import run
from tests.released.side_rooms import side_room

ARMS = do.generators.bandit([0.5, 0.2, 0.4])
ANSWER = ["value", "lower", "upper", "kind", "status"]


def kl(p, q):
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))


def smooth(L):
    return do.Lipschitz([0], [0, 1, 2], L=L)


def cut_short(monkeypatch, bracket_of):
    """An exact search ends with the bracket that this gives for its structure, unless that is None."""

    def scripted(mdp, structure, method, **options):
        result = do.regret_constant(mdp, structure, method, **options)
        bracket = bracket_of(structure) if method == "exact" else None
        if bracket is None:
            return result
        lower, upper = bracket
        claim = {"kind": do.Kind.PARTIAL_BOUND, "status": do.Status.TIME_LIMIT}
        return replace(result, value=lower, lower=lower, upper=upper, **claim)

    monkeypatch.setattr(cells, "regret_constant", scripted)


def test_bounds_pass_along_a_chain_in_any_order(monkeypatch):
    chain = {"none": do.Unstructured(), "support": do.KnownSupport(), "moves": do.KnownTransitions()}
    brackets = {"Unstructured": (1, 9), "KnownSupport": (2, np.inf), "KnownTransitions": (3, 12)}
    cut_short(monkeypatch, lambda structure: brackets[structure.name])
    tables = [
        do.compare(ARMS, dict(order), "exact").set_index("structure").loc[list(chain)].drop(columns="seconds")
        for order in permutations(chain.items())
    ]
    assert all(table.equals(tables[0]) for table in tables)
    assert tables[0][ANSWER].to_numpy().tolist() == [[3, 3, 9, "partial bound", "time limit"]] * 3
    assert "lower bound is that of 'moves'" in tables[0].notes["support"]
    assert "upper bound is that of 'none'" in tables[0].notes["support"]


def test_a_bracket_that_closes_is_exact_and_other_methods_stay(monkeypatch):
    cut_short(monkeypatch, lambda structure: (0, np.inf) if structure == do.KnownSupport() else None)
    table = do.compare(ARMS, [do.KnownSupport(), do.KnownTransitions()], ["exact", "envelope"])
    closed = table.iloc[2]
    assert (closed.kind, closed.status, closed.value) == ("exact", "solved", closed.upper)
    assert closed.lower == pytest.approx(0.3 / kl(0.2, 0.5) + 0.1 / kl(0.4, 0.5))
    assert (table.lower[table.method == "envelope"] == 0).all()


def test_brackets_that_contradict_each_other_are_left_and_reported(monkeypatch):
    cut_short(monkeypatch, lambda structure: (1, 2) if structure == do.Unstructured() else (3, 4))
    with pytest.warns(do.DelOptWarning, match="One of them is wrong"):
        table = do.compare(ARMS, do.KnownSupport(), "exact")
    assert table[["lower", "upper"]].to_numpy().tolist() == [[1, 2], [3, 4]]


def test_only_the_witnesses_that_lie_in_the_other_structure_count(monkeypatch):
    """Lifting the second arm alone to 0.5 breaks the cap, and lifting the third does not."""
    capped = do.Convex(lambda _, means: [means[1] <= 0.3])
    cut_short(monkeypatch, lambda structure: (0, np.inf) if structure is capped else None)
    table = do.compare(ARMS, {"capped": capped, "moves": do.KnownTransitions()}, "exact").set_index("structure")
    assert table.lower["capped"] == pytest.approx(0.1 / kl(0.4, 0.5), rel=1e-4)
    assert "witnesses found for 'moves'" in table.notes["capped"]


@pytest.mark.parametrize("problem", [side_room(0, 0.3), do.Episodic(side_room(0, 0.3), horizon=2, start=0)])
def test_witnesses_with_policies_serve_another_structure(problem):
    found = do.regret_constant(problem, do.KnownTransitions())
    assert borrowed_lower(found, do.KnownSupport()) == pytest.approx(found.lower, rel=1e-3)
    assert found.lower > 0 == borrowed_lower(found, do.KnownRewards())
    assert borrowed_lower(found, do.KnownSupport(), Budget(deadline=0)) == 0


def test_a_sweep_shares_along_lipschitz_constants_of_one_mdp(monkeypatch, tmp_path):
    brackets = {0.4: (4, 30), 0.5: (1, 20), 0.6: (5, 25)}
    cut_short(monkeypatch, lambda structure: brackets[structure.L])
    points = [{"L": 0.6, "last": 0.4}, {"L": 0.4, "last": 0.4}, {"L": 0.5, "last": 0.4}, {"L": 0.5, "last": 0.3}]

    def swept():
        def build(L, last):
            return do.generators.bandit([0.5, 0.2, last]), smooth(L)

        return do.sweep(build, points, store=tmp_path / "store", time_limit=60)

    table = swept()
    assert table[["lower", "upper"]].to_numpy().tolist() == [[5, 25], [4, 20], [4, 20], [1, 20]]
    assert "at L=0.4, last=0.4" in table.notes[2]

    lines = (tmp_path / "store").read_text().splitlines()
    assert json.loads(lines[3])["rows"][0]["lower"] == 1
    for kept in (5, 3):
        (tmp_path / "store").write_text("\n".join(lines[:kept]))
        assert swept().drop(columns="seconds").equals(table.drop(columns="seconds"))


def test_a_stored_row_lends_its_witnesses_to_one_that_is_solved_later(monkeypatch, tmp_path):
    structures = {"moves": do.KnownTransitions(), "smooth": smooth(1)}

    def swept(store):
        return do.sweep(lambda n: (ARMS, structures), {"n": [0]}, store=store).drop(columns="seconds")

    cut_short(monkeypatch, lambda structure: 1 / 0 if structure.name == "Lipschitz" else None)
    with pytest.warns(do.DelOptWarning, match="failed"):
        swept(tmp_path / "store")
    cut_short(monkeypatch, lambda structure: (0, 99) if structure.name == "Lipschitz" else None)
    fresh = swept(None)
    assert fresh.lower[1] == pytest.approx(fresh.lower[0], rel=1e-4)
    assert swept(tmp_path / "store").equals(fresh)
    assert swept(tmp_path / "store").equals(fresh)


@pytest.mark.parametrize(
    ("free", "known", "saving"),
    [((6, 9), (1, 2), (2 / 3, 8 / 9)), ((4, 8), (1, 5), (0, 7 / 8)), ((4, np.inf), (1, 2), (0.5, 1))],
)
def test_the_saving_is_an_interval(monkeypatch, free, known, saving):
    cut_short(monkeypatch, lambda structure: free if structure == do.Unstructured() else known)
    structures = [do.Unstructured(), do.KnownSupport()]
    for table in do.compare(ARMS, structures, "exact"), do.sweep(lambda n: (ARMS, structures), {"n": [0]}):
        np.testing.assert_allclose(table[["saving_lower", "saving_upper"]], [(0, 0), saving])


def test_nothing_is_saved_of_a_k_of_zero():
    table = do.compare(do.generators.bandit([1.0, 0.5]), do.KnownSupport(), "exact")
    assert table[["saving", "saving_lower", "saving_upper"]].isna().all(axis=None)


def test_the_saving_is_rounded_outwards(monkeypatch, tmp_path, capsys):
    cut_short(monkeypatch, lambda structure: (6, 9) if structure == do.Unstructured() else (6 / 7, 2))
    table = do.compare(ARMS, do.KnownSupport(), "exact")
    do.export_table(table, tmp_path / "table.csv")
    for shown in table, pd.read_csv(tmp_path / "table.csv"):
        bounds = shown[["structure", "saving_lower", "saving_upper"]]
        assert "$0.66$ & $0.91$" in " ".join(do.export_table(bounds, format="latex", digits=2).split())
    wide = table.pivot(index="method", columns="structure", values="saving_upper")
    assert "0.91" in do.export_table(wide, digits=2)

    do.save(ARMS, tmp_path / "arms.json")
    assert run("compare", tmp_path / "arms.json", "--structure", "known-support", "--method", "exact") == 0
    assert "66.6 to 90.5" in capsys.readouterr().out
