"""A row that was printed with few digits makes ties only where it can move a gap."""

import numpy as np
import pytest

import del_opt as do

pytestmark = pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")


def model(third, reaches_it, shift=250_000.0):
    """The two actions of state 0 move alike, and pay 0.02 apart. Only the rows of state 2 have thirds."""
    first = [0.75, 0.125, 0.125] if reaches_it else [0.75, 0.25, 0]
    rows = [[first, first], [[0.5, 0.5, 0]] * 2, [[third] * 3] * 2]
    rewards = shift + np.array([[0.5, 0.48], [0.4, 0.2], [0.1, 0.09]])
    return do.MDP(rows, rewards, reward_model=do.Gaussian(1))


def through(suffix):
    def saved(mdp, folder):
        do.save(mdp, folder / f"model{suffix}")
        return do.load(folder / f"model{suffix}")

    return saved


WAYS = {
    "as it is": lambda mdp, _: mdp,
    "replace": lambda mdp, _: mdp.replace(reward_model=do.Gaussian(2), rewards=mdp.rewards + 1),
    "horizon": lambda mdp, _: do.Episodic(mdp, horizon=3, start=0),
    "discount": lambda mdp, _: do.Episodic(mdp, discount=0.9, start=0),
    "noise": lambda mdp, _: do.make_ergodic(mdp),
    "restart": lambda mdp, _: do.restart(mdp, 0, terminal=1),
    **{suffix: through(suffix) for suffix in (".json", ".npz", ".csv")},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("reaches_it", [False, True])
def test_it_makes_no_tie_elsewhere(reaches_it, way, tmp_path):
    rounded, exact = (do.plan(WAYS[way](model(third, reaches_it), tmp_path)) for third in (0.333, 1 / 3))
    assert rounded.gaps == pytest.approx(exact.gaps, abs=1e-8)
    assert rounded.least_gap < 0.021


def test_nor_a_tiny_one_between_actions_that_move_alike():
    mdp = model(0.3333333, True, shift=0.0)
    assert do.plan(mdp.replace(rewards=[[0.5, 0.5 - 1e-7], [0.4, 0.2], [0.1, 0]])).least_gap == pytest.approx(1e-7)


def test_its_certificate_keeps_that(tmp_path):
    k = do.regret_constant(model(0.333, False))
    k.certificate().save(tmp_path / "k.json")
    assert k.value == pytest.approx(2 / 0.02 + 2 / 0.2, rel=0.01)
    assert do.verify(tmp_path / "k.json")


def test_nor_does_it_let_a_structure_take_in_other_rewards():
    with pytest.raises(do.StructureError):
        do.regret_constant(model(0.333, False), do.Tied([[0, 0], [1, 2], [3, 4]]))


def test_a_tie_that_its_rounding_broke_is_still_one():
    rows = [[[0, 0.3333333, 0.6666666], [0, 0.3333333, 0.6666667]], [[1, 0, 0]] * 2, [[1, 0, 0]] * 2]
    assert do.plan(do.MDP(rows, [0.2, 0.1, 0.9])).optimal[0].all()
