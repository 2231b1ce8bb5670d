"""Studies of MDPs in which optimal play leaves some states behind."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from del_opt.studies import cells
from tests.released.side_rooms import side_room

ROOM = side_room(0, 0.3)


@pytest.fixture
def searches(monkeypatch):
    """Each exact search takes the next bracket off this list, as (lower, upper), or raises what stands there."""
    brackets = []

    def scripted(mdp, structure, method, **options):
        result = do.regret_constant(mdp, structure, "partial")
        bracket = brackets.pop(0)
        if isinstance(bracket, Exception):
            raise bracket
        lower, upper = bracket
        if lower == upper:
            return replace(result, value=upper, lower=lower, upper=upper, kind=do.Kind.EXACT)
        status = do.Status.EFFORT_LIMIT if options["time_limit"] is None else do.Status.TIME_LIMIT
        return replace(result, value=lower, lower=lower, upper=upper, kind=do.Kind.PARTIAL_BOUND, status=status)

    monkeypatch.setattr(cells, "regret_constant", scripted)
    return brackets


def test_compare_gives_the_partial_bound_only_when_asked():
    assert do.compare(ROOM).method.tolist() == ["exact", "envelope", "pinsker"]
    table = do.compare(ROOM, do.KnownTransitions(), ["partial", "exact"])
    assert table.kind.tolist() == ["partial bound", "exact"] * 2
    assert table.value[:2].tolist() == pytest.approx([2.458, 4.238], abs=1e-3)
    assert table.saving[[0, 2]].isna().all()
    assert table.saving[3] == 1 - table.upper[3] / table.lower[1] > 0


def test_partial_bounds_wait_for_no_search(searches):
    searches += [(1, np.inf), (4, 4)]
    do.compare(ROOM, methods="partial")
    assert searches == [(4, 4)]


@pytest.mark.parametrize(("bracket", "saving"), [((1, 3), 0.25), ((1, 5), np.nan), ((5, 5), np.nan)])
def test_savings_use_the_proved_ends(searches, bracket, saving):
    searches += [(4, 8), bracket]
    table = do.compare(ROOM, do.KnownRewards(), "exact")
    assert table.saving.tolist() == pytest.approx([0, saving], nan_ok=True)


def test_a_row_at_a_limit_is_solved_again_only_for_more_time(searches, tmp_path):
    def resumed(time_limit, *brackets):
        searches.extend(brackets)
        with warnings.catch_warnings(action="error"):
            table = do.sweep(
                lambda n: side_room(0, 0.3 - n / 100), {"n": [0, 1]}, store=tmp_path / "store", time_limit=time_limit
            )
        assert not searches
        assert (table.value[1], table.status[1]) == (7, "solved")
        return table.lower[0], table.upper[0], table.status[0]

    assert resumed(None, (4, 8), (7, 7)) == (4, 8, "effort limit")
    assert resumed(None) == (4, 8, "effort limit")
    assert resumed(1, (3, 9)) == (4, 8, "effort limit")
    assert resumed(1) == (4, 8, "effort limit")
    assert resumed(2, do.SolverError("no luck")) == (4, 8, "effort limit")
    assert resumed(60, (5, 6)) == (5, 6, "time limit")
    assert resumed(30) == resumed(None) == (5, 6, "time limit")
    assert resumed(90, (5.5, 5.5)) == resumed(900) == (5.5, 5.5, "solved")


def test_a_new_row_with_no_upper_end_is_not_taken_for_an_old_one(searches, tmp_path):
    searches.append((4, np.inf))
    with warnings.catch_warnings(action="error"):
        tables = [do.sweep(lambda n: ROOM, {"n": [0]}, store=tmp_path / "store") for _ in range(2)]
    assert tables[0].equals(tables[1])
    assert list(tables[0].columns) == ["n", "structure", "method", *cells.BLANK_ROW, "policy", "policy_change"]


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    rows = [
        (state, action, rng.binomial(1, ROOM.rewards[state, action]), rng.choice(3, p=ROOM.transitions[state, action]))
        for state, action in list(np.ndindex(3, 2)) * 200
    ]
    return pd.DataFrame(rows, columns=["state", "action", "reward", "next_state"])


def test_a_bootstrap_interval_takes_both_ends_of_open_brackets(searches, log):
    searches += [(2, 30), (3, 20)]
    found = do.resample_constant(log, resamples=2, time_limit=0)
    assert found.constant.kind == "partial bound"
    assert found.interval == (2, 30)
    assert "2 resample(s) left the bracket on K open" in found.notes[-1]


def test_the_partial_bound_has_an_interval_of_its_own(log):
    found = do.resample_constant(log, method="partial", resamples=3)
    assert found.interval == (found.table.value.min(), found.table.value.max())
