"""What `Episodic` must not pass over in the MDP and the arguments that it is given."""

import json

import numpy as np
import pytest

import del_opt as do

RIVER = do.generators.river_swim(4)
GOAL = do.MDP([[[0.5, 0.5], [0.9, 0.1]], [[0, 1], [0, 1]]], [[0.6, 0.3], [1, 1]])


@pytest.mark.parametrize("posing", [{"horizon": 5}, {"discount": 0.9}])
def test_a_model_whose_ends_restart_is_refused(posing, tmp_path):
    restarted = do.restart(GOAL.replace(rewards=[[0.6, 0.3], [0, 0]]), 0)
    do.save(restarted, tmp_path / "model.json")
    with pytest.raises(do.InputError, match="turned into restarts"):
        do.Episodic(restarted, start=0, **posing)
    with pytest.raises(do.InputError, match="turned into restarts"):
        do.load(tmp_path / "model.json", start=0, **posing)


def test_so_is_a_reward_at_a_terminal_state(tmp_path):
    with pytest.raises(do.InputError, match="terminal states 1 have rewards of their own"):
        do.Episodic(GOAL, horizon=3, start=0, terminal=1)
    typed = {"transitions": GOAL.transitions.tolist(), "rewards": GOAL.rewards.tolist()}
    typed["episodes"] = {"horizon": 3, "start": 0, "terminal": [1]}
    (tmp_path / "typed.json").write_text(json.dumps(typed))
    with pytest.raises(do.InputError, match="rewards of their own"):
        do.load(tmp_path / "typed.json")


def test_a_problem_that_was_saved_opens_as_it_was_posed(tmp_path):
    restarted = do.restart(GOAL.replace(rewards=[[0.6, 0.3], [0, 0]]), 0)
    do.save(restarted, path := tmp_path / "saved.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2, "episodes": {"horizon": 3, "start": 0}}))
    assert any("goes on earning" in note for note in do.regret_constant(do.load(path)).notes)


def test_labels_and_positions_are_not_mixed_across_start_and_terminal():
    with pytest.raises(do.InputError, match="position"):
        do.Episodic(RIVER.replace(state_labels=[1, 2, 3, 4]), horizon=8, start=0, terminal=[3])


@pytest.mark.parametrize("horizon", [10.0, np.float32(10)])
def test_a_whole_float_is_a_horizon(horizon):
    assert do.Episodic(RIVER, horizon=horizon, start=0) == do.Episodic(RIVER, horizon=10, start=0)


@pytest.mark.parametrize("horizon", [10.5, np.inf, np.nan, 0.0, True])
def test_no_other_is(horizon):
    with pytest.raises(do.InputError, match="horizon must be a whole number"):
        do.Episodic(RIVER, horizon=horizon, start=0)
