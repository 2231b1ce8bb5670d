import gymnasium
import numpy as np
import pytest

import del_opt as do
from del_opt.files.dicts import outcome_columns
from tests.reference_cases import case


def lake():
    return do.from_gymnasium(gymnasium.make("FrozenLake-v1"))


def side_room():
    return case("side_room", state_labels=list("abc"), available=[[1, 1], [1, 1], [1, 0]])


@pytest.mark.parametrize("make", [lake, side_room])
def test_noise_makes_every_policy_irreducible_and_says_so(make):
    mdp = make()
    noisy = do.make_ergodic(mdp, 0.1)
    assert not do.diagnose(mdp, ergodicity=True).ergodic
    assert do.diagnose(noisy, ergodicity=True).ergodic
    expected = 0.9 * mdp.dense_kernel() + 0.1 / mdp.n_states * mdp.available.reshape(-1, 1)
    assert noisy.dense_kernel() == pytest.approx(expected)
    assert noisy.rewards == pytest.approx(mdp.rewards)
    assert (noisy.state_labels, noisy.reward_model) == (mdp.state_labels, mdp.reward_model)
    assert noisy.is_sparse == mdp.is_sparse
    k = do.regret_constant(noisy)
    assert k.kind is do.Kind.EXACT
    assert "different MDP" in str(k)


def test_joint_rewards_keep_their_laws():
    def chances_of_a_win(mdp):
        states, actions, _, chances, rewards = outcome_columns(mdp)
        assert set(rewards) == {0, 1}
        return np.bincount(4 * states + actions, chances * rewards)

    assert chances_of_a_win(do.make_ergodic(lake(), 0.3)) == pytest.approx(chances_of_a_win(lake()))


def test_noise_must_be_a_positive_probability():
    for noise in (0, 1.5):
        with pytest.raises(do.InputError, match="noise must be"):
            do.make_ergodic(side_room(), noise)
