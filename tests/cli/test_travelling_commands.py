"""The commands, on an MDP in which optimal play leaves some states behind."""

import json

import pytest

import del_opt as do
from del_opt.constants.engine import work
from tests.commands import run
from tests.reference_cases import FOLDER

CORRIDOR = FOLDER / "communicating" / "corridor_3.json"


def test_bound_draws_the_flow_and_verify_takes_its_certificate(tmp_path):
    picture = tmp_path / "flow.svg"
    assert run("bound", CORRIDOR, "--flow", picture, "--grid", "1x3", "--certificate", tmp_path / "k.json") == 0
    assert "move-1-0" in picture.read_text()
    assert "The route of a confusing MDP" in picture.read_text()
    assert run("verify", tmp_path / "k.json") == 0
    assert run("bound", CORRIDOR, "--flow", picture, "--method", "envelope") == 0
    assert "confusing" not in picture.read_text()


@pytest.mark.parametrize(("grid", "message"), [("1x2", "needs 2 states"), ("three", "ROWSxCOLUMNS")])
def test_a_wrong_grid_is_refused_before_the_search(tmp_path, capsys, grid, message):
    assert message in run("bound", CORRIDOR, "--flow", tmp_path / "flow.png", "--grid", grid)
    assert not capsys.readouterr().out


def test_the_effort_limit_is_no_failure(monkeypatch, capsys):
    monkeypatch.setattr(work, "DEFAULT_WORK", 0)
    for command in (["bound", CORRIDOR], ["compare", CORRIDOR, "-m", "exact", "-m", "partial"]):
        assert run(*command) == 0
        assert "effort limit" in capsys.readouterr().out


def test_simulate_gives_its_constant_little_time(monkeypatch, capsys):
    limits = []
    solve = do.regret_constant

    def watched(*arguments, time_limit, **options):
        limits.append(time_limit)
        return solve(*arguments, time_limit=time_limit, **options)

    monkeypatch.setattr(do, "regret_constant", watched)
    for extra in ([], ["--time-limit", 0]):
        assert run("simulate", CORRIDOR, "--horizon", 50, "--seeds", 1, "--json", *extra) == 0
        (agent,) = json.loads(capsys.readouterr().out)["agents"]
    assert limits == [1, 0]
    assert agent["constant"] == agent["lower"] < 4.28 < agent["upper"]
    assert "'partial'" in run("simulate", CORRIDOR, "--method", "partial")
