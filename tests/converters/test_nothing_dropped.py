"""What another toolbox or a user says of a model is used, refused or stated."""

import re
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest

import del_opt as do

BASE = do.generators.random_mdp(4, 3, seed=2)
P, R = BASE.transitions, BASE.rewards


def grid_with_prizes():
    moves = np.zeros((4, 2, 4))
    moves[0, 0, [0, 1]], moves[0, 1, [1, 3]] = (0.2, 0.8), (0.6, 0.4)
    moves[1, 0, [2, 0]], moves[1, 1, [2, 3]] = (0.7, 0.3), (0.5, 0.5)
    moves[2, :, 2] = moves[3, :, 3] = 1
    return do.MDP(moves, [-0.04, -0.04, 1, -1], reward_model=do.Bernoulli(-1.1, 1.1))


@pytest.mark.parametrize("options", [{}, {"terminal": [2, 3]}, {"bonus": 1}, {"bonus": {2: 1}}])
def test_rewards_of_terminal_states_are_not_dropped(options):
    with pytest.raises(do.InputError, match=re.escape("bonus={2: 1.0, 3: -1.0}")):
        do.restart(grid_with_prizes(), 0, **options)


def test_a_bonus_by_state_is_paid_on_arrival():
    moves = [[[0.2, 0.8], [0.4, 0.6]], [[1, 0], [1, 0]]]
    by_hand = do.MDP(moves, np.array([[0, -0.4], [0.7, 0]]) - 0.04, reward_model=do.Bernoulli(-1.1, 1.1))
    again = do.restart(grid_with_prizes(), 0, bonus={2: 1, 3: -1})
    assert again.rewards == pytest.approx(by_hand.rewards)
    assert do.regret_constant(again).value == pytest.approx(do.regret_constant(by_hand).value)
    with pytest.raises(do.InputError, match="where no episode ends"):
        do.restart(grid_with_prizes(), 0, bonus={1: 1})


def test_a_toolboxs_discount_or_horizon_is_stated():
    problem = SimpleNamespace(R=R, Q=P, beta=0.5, s_indices=None, a_indices=None)
    (note,) = do.from_quantecon(problem).notes
    assert re.search(r"beta = 0.5 is left out.*Episodic\(mdp, discount=0.5", note)
    solver = SimpleNamespace(P=tuple(P.transpose(1, 0, 2)), R=tuple(R.T), discount=1.0, N=7)
    (note,) = do.from_mdptoolbox(solver).notes
    assert "horizon=7" in note
    assert "from_gymnasium(env, horizon=100)" in do.from_gymnasium(gymnasium.make("FrozenLake-v1")).notes[0]


def test_autoreset_is_refused_only_where_its_idle_step_counts():
    lake = gymnasium.make("FrozenLake-v1", desc=["SG"], is_slippery=False)
    wrapped = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.wrappers.Autoreset(lake))
    with pytest.raises(do.InputError, match="Autoreset spends a step"):
        do.from_gymnasium(wrapped)
    assert do.from_gymnasium(wrapped, horizon=3) == do.from_gymnasium(lake, horizon=3)


@pytest.mark.parametrize("flag", ["False", None, np.nan])
def test_an_end_that_is_no_flag(flag):
    with pytest.raises(do.InputError, match="not true or false"):
        do.from_gymnasium([[[(1, 0, 0, flag)]]], initial=[1])


@pytest.mark.parametrize(
    "arrays",
    [
        {"P": P, "R": 3 * R},
        {"transition_matrix": P, "reward_matrix": np.repeat(3 * R[:, :, None], 4, axis=2)},
        {"P": P.transpose(1, 0, 2), "R": 3 * R.T},
        {"T": P.transpose(2, 1, 0), "R": 3 * R},
    ],
)
def test_an_environment_of_arrays_is_shown_the_call_that_works(arrays):
    bare = SimpleNamespace(**arrays)
    with pytest.raises(do.InputError, match="keeps its model in arrays") as refusal:
        do.from_gymnasium(bare)
    call = re.search(r"MDP\(.*\)\)", str(refusal.value))[0]
    mdp = eval(call, {"MDP": do.MDP, "Bernoulli": do.Bernoulli, "env": SimpleNamespace(unwrapped=bare)})
    assert mdp.transitions == pytest.approx(P)
    assert mdp.rewards == pytest.approx(3 * R)


@pytest.mark.parametrize("order", [(2, 1, 0), (2, 0, 1), (1, 2, 0)])
@pytest.mark.parametrize("convert", [do.MDP, do.from_mdptoolbox, lambda moves, pay: do.from_quantecon(pay, moves)])
def test_the_next_state_first_is_shown_the_transposition(order, convert):
    given = P.transpose(order)
    with pytest.raises(do.InputError, match="next state before the state") as refusal:
        convert(given, R)
    mended = eval(re.search(r"Pass (.*\)),", str(refusal.value))[1], {"transitions": given, "Q": given})
    assert convert(mended, R) == BASE


def test_labelled_rewards_are_neither_made_up_nor_costs():
    by_pair = pd.DataFrame(R).stack()
    with pytest.raises(do.InputError, match=r"\(state 1, action 1\) is nan"):
        do.MDP(P, by_pair.drop((1, 1)))
    available = np.arange(12).reshape(4, 3) != 4
    assert do.MDP(P, by_pair.drop((1, 1)), available=available) == BASE.replace(available=available)
    for costs in (by_pair.rename("cost"), by_pair.to_frame("Holding cost")):
        with pytest.raises(do.InputError, match="would be maximised"):
            do.MDP(P, costs)


@pytest.mark.parametrize(
    ("labels", "start", "message"),
    [
        ([1, 2, 3, 4], {0: 0.5, 1: 0.5}, "1 is a label, but 0 is none"),
        ([1, 2, 3, 4], {0: 0.5, 3.0: 0.5}, "3 is a label, but 0 is none"),
        ([1, 2, 3, 4], pd.Series([0.25] * 4), "is a label, but 0 is none"),
        ([0, 1, 3, 4], 2, "no state has the label 2"),
        (["1", "2", "3", "end"], 1, "may be the state labelled '1'"),
        (list("abcd"), {"a": 0.5, 0: 0.5}, "one state twice"),
    ],
)
def test_labels_are_not_mixed_with_positions(labels, start, message):
    with pytest.raises(do.InputError, match=message):
        do.Episodic(BASE.replace(state_labels=labels), horizon=2, start=start)


def test_states_named_in_one_way():
    numbered = BASE.replace(state_labels=[1, 2, 3, 4])
    for start, position in ((0, 0), (2, 1), (2.0, 1), ("2", 1), (np.int64(4), 3)):
        assert do.Episodic(numbered, horizon=2, start=start).start.argmax() == position
    with pytest.raises(do.InputError, match="3 is a label, but 0 is none"):
        do.restart(numbered, 0, terminal=3)
