"""What `Episodic` must not pass over in the MDP and the arguments that it is given."""

import json

import numpy as np
import pytest

import del_opt as do
from del_opt.model.mdp import annotated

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


@pytest.mark.parametrize("suffix", ["json", "npz", "csv"])
def test_restarts_are_recorded_whatever_the_notes_say(suffix, tmp_path):
    ending = GOAL.replace(rewards=[[0.6, 0.3], [0, 0]])
    restarted = do.restart(ending, 0)
    only_says_so = annotated(ending, *restarted.notes)
    restarted._set(notes=("Reworded.",))
    path = tmp_path / f"model.{suffix}"

    do.save(only_says_so, path)
    assert do.load(path, horizon=3, start=0).horizon == 3
    do.save(do.make_ergodic(restarted.replace(action_labels=["a", "b"])), path)
    with pytest.raises(do.InputError, match="turned into restarts"):
        do.load(path, horizon=3, start=0)


@pytest.mark.parametrize(
    "note",
    ["An episode ends at 1, and restarts at 0.", "The end of an episode restarts from the initial distribution."],
)
def test_an_old_file_tells_of_restarts_in_a_note(note, tmp_path):
    model = {"format": "del_opt.model", "version": 1, "transitions": [[[1]]], "rewards": [[0.5]], "notes": [note]}
    (tmp_path / "old.json").write_text(json.dumps(model))
    (tmp_path / "old.csv").write_text(
        f'state,action,next_state,probability,reward,del_opt_notes\n0,0,0,1,0.5,"{note}"\n'
    )
    for path in tmp_path.iterdir():
        with pytest.raises(do.InputError, match="turned into restarts"):
            do.Episodic(do.load(path), horizon=3, start=0)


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
