import io
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import scipy.io
from gymnasium.envs.toy_text import FrozenLakeEnv
from scipy import sparse, stats

import del_opt as do

STATES, ACTIONS = ["low", "high", "mid"], ["wait", "act"]
P = np.array([[[0.7, 0.1, 0.2], [0.1, 0.6, 0.3], [0.3, 0.3, 0.4]], [[0.2, 0.3, 0.5], [0.5, 0.4, 0.1], [0.1, 0.8, 0.1]]])
R = np.array([[0.1, 0], [0.9, 0.6], [0.4, 0.3]])
PLAIN = do.MDP(P.transpose(1, 0, 2), R)
LABELLED = PLAIN.replace(state_labels=STATES, action_labels=ACTIONS)
FRAMES = [pd.DataFrame(each, index=STATES, columns=STATES) for each in P]
PAY = pd.DataFrame(R, index=STATES, columns=ACTIONS)
ROWS = pd.DataFrame(PLAIN.dense_kernel(), index=pd.MultiIndex.from_product([STATES, ACTIONS]), columns=STATES)


def shuffled(frame):
    return frame.sort_index().sort_index(axis=1)


@pytest.mark.parametrize(
    "convert",
    [
        lambda: do.from_mdptoolbox(FRAMES, PAY.sort_index()),
        lambda: do.from_mdptoolbox([FRAMES[0].sort_index(axis=1), shuffled(FRAMES[1])], PAY),
        lambda: do.from_mdptoolbox(dict(zip(ACTIONS, FRAMES, strict=True)), shuffled(PAY)),
        lambda: do.from_mdptoolbox(dict(zip(ACTIONS, FRAMES, strict=True)), shuffled(PAY).T),
        lambda: do.from_mdptoolbox(
            list(map(shuffled, FRAMES)), shuffled(PAY), state_labels=STATES, action_labels=ACTIONS
        ),
        lambda: do.from_mdptoolbox(FRAMES, PAY.stack().sort_index(level=0, sort_remaining=False, kind="stable")),
        lambda: do.from_quantecon(shuffled(PAY), ROWS.sort_index(axis=1)),
        lambda: do.from_quantecon(shuffled(PAY), PLAIN.transitions, state_labels=STATES, action_labels=ACTIONS),
        lambda: do.MDP(ROWS.sort_index(axis=1), PAY.stack().sort_values(), available=shuffled(PAY) >= 0),
        lambda: do.MDP(PLAIN.transitions, shuffled(PAY), state_labels=STATES, action_labels=ACTIONS),
        lambda: LABELLED.replace(rewards=shuffled(PAY).convert_dtypes()),
        lambda: do.MDP(PLAIN.transitions, pd.DataFrame(R).iloc[::-1], state_labels=STATES, action_labels=ACTIONS),
    ],
)
def test_frames_are_aligned_by_label(convert):
    mdp = convert()
    assert mdp == LABELLED
    assert do.regret_constant(mdp).value == pytest.approx(6.59186, rel=1e-5)


def test_series_and_listed_pairs_are_aligned():
    by_state = do.from_mdptoolbox(FRAMES, PAY.wait.sort_values())
    assert by_state.rewards[:, 1].tolist() == R[:, 0].tolist()
    rows, (states, actions) = pd.DataFrame(PLAIN.dense_kernel()).iloc[::-1, ::-1], np.divmod(np.arange(6), 2)
    assert do.from_quantecon(pd.Series(R.ravel()), rows, pd.Series(states), pd.Series(actions)) == PLAIN
    lake = gymnasium.make("FrozenLake-v1")
    assert do.from_gymnasium(lake, initial=pd.Series({1: 0.25, 0: 0.75})) == do.from_gymnasium(
        lake, initial={0: 0.75, 1: 0.25}
    )


@pytest.mark.parametrize(
    ("rewards", "message"),
    [(PAY.rename({"mid": "middle"}), "lacks the state 'mid'"), (PAY.rename({"mid": "low"}), "'low' 2 times")],
)
def test_labels_that_disagree_are_refused(rewards, message):
    with pytest.raises(do.InputError, match=message):
        do.from_mdptoolbox(FRAMES, rewards)


def test_matlab_layouts():
    sparse_cell, dense_cell, buffer = np.empty(2, object), np.empty((2, 1), object), io.BytesIO()
    sparse_cell[:], dense_cell[:, 0] = list(map(sparse.csc_matrix, P)), list(P)
    cubes = {"cube": P.transpose(1, 2, 0), "paid": np.repeat(R[:, None], 3, axis=1)}
    scipy.io.savemat(buffer, {"sparse": sparse_cell, "dense": dense_cell, "R": R, "by_state": R[:, 0], **cubes})
    saved = scipy.io.loadmat(io.BytesIO(buffer.getvalue()))
    for layout in ("sparse", "dense", "cube"):
        assert (
            do.from_mdptoolbox(saved[layout], saved["R"]) == do.from_mdptoolbox(saved[layout], saved["paid"]) == PLAIN
        )
        assert do.from_mdptoolbox(saved[layout], saved["by_state"]) == PLAIN.replace(rewards=R[:, 0])
        with pytest.raises(do.InputError, match="from_mdptoolbox"):
            do.MDP(saved[layout], R)
    with pytest.raises(do.InputError, match=r"transpose\(2, 0, 1\)"):
        do.from_mdptoolbox(do.generators.random_mdp(3, 3).transitions.transpose(0, 2, 1), np.zeros((3, 3)))


def test_a_solver_object_does_not_lose_joint_rewards_in_silence():
    solver = SimpleNamespace(P=tuple(P), R=tuple(R.T))
    with pytest.raises(do.InputError, match=r"only the mean reward.*solver\.P, solver\.R"):
        do.from_mdptoolbox(solver, reward_model=do.Joint())
    assert do.from_mdptoolbox(solver.P, solver.R, reward_model=do.Joint()) == PLAIN.replace(reward_model=do.Joint())


class Gaussian(SimpleNamespace):
    pass


class Exponential(SimpleNamespace):
    pass


def test_statisticalrl_reward_families():
    def converted(*arms, **options):
        return do.from_statisticalrl(SimpleNamespace(arms=arms), **options)

    normal = converted(Gaussian(mean=0.2, variance=4), Gaussian(mean=0.7, variance=4))
    assert do.regret_constant(normal).value == pytest.approx(2 * 4 / 0.5)
    assert converted(stats.norm(0.2, 2), stats.norm(0.7, 2)) == normal
    assert converted(stats.bernoulli(0.2), stats.truncnorm(0, 1)).reward_model == do.Bernoulli()
    for arms in ([stats.norm(0.2, 1), stats.norm(0.7, 2)], [Exponential(mean=0.5)], [stats.expon(scale=0.5)]):
        with pytest.raises(do.InputError, match="reward_model="):
            converted(*arms)
        assert converted(*arms, reward_model=do.Gaussian(3)).reward_model == do.Gaussian(3)


def test_a_subclass_that_changes_the_steps_is_refused():
    class Shaped(FrozenLakeEnv):
        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward - 0.01, *rest

    class Elsewhere(FrozenLakeEnv):
        def reset(self, **options):
            self.s = 1
            return 1, {}

    class Renamed(FrozenLakeEnv):
        pass

    with pytest.raises(do.InputError, match="Shaped overrides `step`"):
        do.from_gymnasium(gymnasium.wrappers.TimeLimit(Shaped(), 10))
    with pytest.raises(do.InputError, match="Elsewhere overrides `reset`"):
        do.from_gymnasium(Elsewhere())
    assert (
        do.from_gymnasium(Renamed())
        == do.from_gymnasium(Shaped().P, initial={0: 1})
        == do.from_gymnasium(Elsewhere(), initial={0: 1})
    )


@pytest.mark.parametrize("model", [do.Joint(), do.Bernoulli()])
def test_restart_agrees_with_the_gymnasium_converter(model):
    lake = gymnasium.make("FrozenLake-v1").unwrapped
    rows = [(x, a, y, p, r) for x in lake.P for a in lake.P[x] for p, y, r, _ in lake.P[x][a]]
    absorbing = do.MDP.from_outcomes(*zip(*rows, strict=True), n_states=16, n_actions=4, reward_model=model)
    again, expected = do.restart(absorbing, 0), do.from_gymnasium(lake, reward_model=model)
    assert again.state_labels == expected.state_labels
    assert do.regret_constant(again).value == pytest.approx(do.regret_constant(expected).value)


def test_restart_with_a_bonus_and_its_refusals():
    goal_pays = do.MDP([[[0.5, 0.5], [1, 0]], [[0, 1], [0, 1]]], [[0, 0], [1, 1]])
    with pytest.warns(do.DelOptWarning, match="degenerate"):
        assert do.restart(goal_pays, 0, bonus={1: 0}).rewards.tolist() == [[0, 0]]
    assert do.restart(goal_pays, 0, bonus=1).rewards.tolist() == [[0.5, 0]]
    goal_ends = goal_pays.replace(rewards=[0.5, 0])
    for mdp, start, message in (
        (goal_ends, 1, "where it ends"),
        (PLAIN, 0, "no episode ends"),
        (goal_ends, "x", "no state"),
    ):
        with pytest.raises(do.InputError, match=message):
            do.restart(mdp, start)
