import pickle

import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from del_opt.model.mdp import annotated

P = np.array([[[0.7, 0.3, 0], [0, 0.4, 0.6]], [[0.5, 0.5, 0], [0.1, 0.1, 0.8]], [[1, 0, 0], [0.2, 0, 0.8]]])
R = np.array([[0.1, 0.2], [0.3, 0.4], [0.5, 0.9]])
LABELS = {"state_labels": ["low", "mid", "high"], "action_labels": ["wait", "push"]}


def changed(array, place, value):
    result = array.copy()
    result[place] = value
    return result


def every_row(row):
    return do.MDP(np.tile(row, (len(row), 1, 1)), np.zeros(len(row)))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix])
def test_sparse_and_dense_input_give_one_mdp(form):
    mdp = do.MDP(form(P.reshape(6, 3)), R)
    assert mdp == do.MDP(P, R)
    assert sparse.issparse(mdp.transitions)


def test_rewards_by_state_pair_and_transition():
    assert do.MDP(P, [0.1, 0.2, 0.3]).rewards.tolist() == [[0.1, 0.1], [0.2, 0.2], [0.3, 0.3]]
    assert do.MDP(P, R.ravel()) == do.MDP(P, sparse.csr_array(R)) == do.MDP(P, R)
    paid = np.random.default_rng(0).uniform(size=P.shape)
    for transitions in (P, sparse.csr_array(P.reshape(6, 3))):
        for rewards in (paid, sparse.coo_array(paid.reshape(6, 3))):
            assert do.MDP(transitions, rewards).rewards == pytest.approx((P * paid).sum(axis=2))


def test_an_mdp_neither_changes_nor_shares_its_input():
    given = sparse.csr_array(P.reshape(6, 3) * (1 + 1e-9))
    before = given.data.copy()
    mdp = do.MDP(given, R)
    assert np.array_equal(given.data, before)
    given.data[:] = 0
    assert mdp.dense_kernel() == pytest.approx(P.reshape(6, 3))
    for copy in (mdp, pickle.loads(pickle.dumps(mdp))):
        assert copy == mdp
        with pytest.raises(AttributeError, match="immutable"):
            copy.rewards = R
        for array in (copy.rewards, copy.kernel.data, copy.available):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


def test_unavailable_actions_by_zero_row_or_by_mask():
    by_row = do.MDP(changed(P, (1, 0), 0), changed(R, (1, 0), -np.inf))
    by_mask = do.MDP(changed(P, (1, 0), np.nan), changed(R, (1, 0), 7), available=changed(np.ones((3, 2)), (1, 0), 0))
    assert by_row == by_mask
    assert by_row.available.tolist() == [[True, True], [False, True], [True, True]]


@pytest.mark.parametrize(
    "row", [[0.333] * 3, [0.33] * 3, [0.167] * 6, [0.667, 0.167, 0.167], [0.917, 0.0833], [0.333, 0.333, 0.333, 0]]
)
def test_printed_rounding_is_rescaled_with_a_warning(row):
    with pytest.warns(do.DelOptWarning, match="rescaled"):
        mdp = every_row(row)
    assert mdp.transitions[0, 0] == pytest.approx(np.array(row) / sum(row), rel=1e-14)
    assert "rescaled" in mdp.notes[0]


def test_repeated_successors_are_each_allowed_their_rounding():
    with pytest.warns(do.DelOptWarning, match="rescaled"):
        mdp = do.MDP.from_outcomes([0] * 3, [0] * 3, [0] * 3, [0.333] * 3, [0, 0, 1], n_states=1, n_actions=1)
    assert mdp.rewards[0, 0] == pytest.approx(1 / 3)


@pytest.mark.parametrize("row", [[0.9, 0.9], [0.5, 0.49], [0.3] * 3, [0.99], [0.3333, 0.3333, 0.3314], [0.5, 0.501]])
def test_sums_that_rounding_cannot_explain_are_refused(row):
    with pytest.raises(do.InputError, match=rf"\(state 0, action 0\) sum to {sum(row):.6g}"):
        every_row(row)


def test_a_zero_that_subtraction_left_negative_is_zero():
    assert every_row([0.9, 0.1, 1 - 0.9 - 0.1]).transitions[0, 0].tolist() == [0.9, 0.1, 0]


def test_precision_follows_the_numbers():
    single = np.finfo(np.float32).eps
    double = np.finfo(np.float64).eps
    assert do.MDP(P, R).precision == double
    assert do.MDP(P.astype(np.float32), R).precision == single
    assert do.MDP(P, R.astype(np.float32).tolist()).precision == single
    assert do.MDP(P, np.full(3, 1234567.0), reward_model=do.Gaussian()).precision == double
    assert do.MDP(P, R.astype(np.float32), precision=double).replace(**LABELS).precision == double


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": changed(P, (1, 1), [0.6, 0.6, 0.6])}, r"\(state 'mid', action 'push'\) sum to 1.8"),
        ({"transitions": changed(P, (2, 0), [1.1, -0.1, 0])}, r"'high', action 'wait'\) to state 'mid' is -0.1"),
        ({"transitions": changed(P, (0, 1, 2), np.nan)}, r"'low', action 'push'\) to state 'high' is nan"),
        ({"transitions": changed(P, 1, 0)}, "state 'mid' has no action"),
        ({"transitions": P.transpose(1, 0, 2)}, r"looks like \(A, S, S\).*transpose\(1, 0, 2\)"),
        ({"transitions": [sparse.eye_array(3)] * 2}, "from_mdptoolbox"),
        ({"transitions": sparse.eye_array(4, 3)}, r"\(S\*A, S\)"),
        ({"transitions": [[[1, 0]], [[1]]]}, r"transitions\[1\]\[0\] has 1 entries, but transitions\[0\]\[0\] has 2"),
        ({"transitions": sparse.csr_array(([1.0] * 6, [0, 1, 2, 0, 1, 9], range(7)), (6, 3))}, "not a valid sparse"),
        ({"rewards": [[0, 0], [0, None], [0, 0]]}, r"rewards\[1\]\[1\] is None"),
        ({"rewards": changed(R, (2, 1), np.nan)}, r"'high', action 'push'\) is nan"),
        ({"rewards": changed(R, (2, 1), -np.inf)}, "mark an unavailable action"),
        ({"rewards": changed(R, (0, 1), 5.1234567)}, r"'low', action 'push'.*Bernoulli\(low=0, high=5.1234567\)"),
        ({"rewards": R.T}, r"pass rewards\.T"),
        ({"rewards": np.zeros((2, 3, 3))}, r"pass rewards\.transpose"),
        ({"rewards": np.ma.masked_greater(R, 0.8)}, "masked"),
        ({"state_labels": ["a", "b"]}, "2 labels, but there are 3"),
        ({"state_labels": [1, "1", 2]}, "'1' 2 times"),
        ({"state_labels": {"a", "b", "c"}}, "must be a list"),
        ({"transitions": changed(P, (0, 0), 0), "available": np.ones((3, 2))}, "marked available"),
        ({"reward_model": "gaussian"}, "reward_model must be"),
    ],
)
def test_refusals_name_the_cause(changes, message):
    with pytest.raises(do.InputError, match=message):
        do.MDP(**({"transitions": P, "rewards": R} | LABELS | changes))


@pytest.mark.parametrize(
    ("transitions", "rewards", "constant"),
    [(P, np.zeros((3, 2)), 0), (P[:, :1], R[:, :1], 0), ([[[1], [1]]], [[0.9, 0.5]], 0.4 / np.log(5 / 3))],
)
def test_zero_rewards_one_action_and_one_state(transitions, rewards, constant):
    assert do.regret_constant(do.MDP(transitions, rewards)).value == pytest.approx(constant)


def test_pairs_are_found_by_position_or_by_label_as_text():
    mdp = do.MDP(P, R, state_labels=[1, 2, 3], action_labels=["wait", "push"])
    assert (mdp.pair_index(1, 1), mdp.pair_index("1", "push")) == (3, 1)
    with pytest.raises(do.InputError, match="no state 3"):
        mdp.pair_index(3, 0)


def joint(**options):
    return do.MDP.from_outcomes(
        states=[1, 0, 0, 0, 0, 0],
        actions=[0, 0, 0, 0, 0, 1],
        next_states=[0, 1, 1, 1, 0, 0],
        probabilities=[1, 0.25, 0.25, 0.25, 0.25, 1],
        rewards=[0, 2, 0, 2, 1, 1],
        n_states=2,
        n_actions=2,
        **options,
    )


def test_joint_laws_sum_equal_outcomes_and_keep_the_others():
    mdp = joint(reward_model=do.Joint(0, 2))
    assert [column[:3].tolist() for column in mdp.outcomes[1:]] == [[0, 1, 1], [0.25, 0.25, 0.5], [1, 0, 2]]
    assert mdp.dense_kernel().tolist() == [[0.25, 0.75], [1, 0], [1, 0], [0, 0]]
    assert mdp.rewards.tolist() == [[1.25, 1], [0, 0]]


def test_replace_keeps_or_drops_a_joint_law_only_as_asked():
    mdp = annotated(joint(reward_model=do.Joint(0, 2)), "A note.", row_error=1e-3)
    wider = mdp.replace(reward_model=do.Joint(-1, 3))
    assert wider == joint(reward_model=do.Joint(-1, 3))
    assert (wider.notes, wider.row_error) == (("A note.",), 1e-3)
    assert mdp.replace(reward_model=do.Bernoulli(0, 2)) == joint(reward_model=do.Bernoulli(0, 2))
    assert mdp.replace(available=[[0, 1], [1, 0]]).outcomes.rewards.tolist() == [1, 0]
    for options in ({}, {"reward_model": do.Joint(0, 3)}):
        with pytest.raises(do.InputError, match="joint rewards depend on the transitions"):
            mdp.replace(transitions=mdp.kernel, **options)


@pytest.mark.parametrize(
    ("states", "message"), [([0, 2], r"states\[1\] is 2"), ([0, 0.5], r"states\[1\] is 0.5"), ([0], "one length")]
)
def test_columns_of_outcomes_are_checked(states, message):
    with pytest.raises(do.InputError, match=message):
        do.MDP.from_outcomes(states, [0, 0], [0, 0], [1, 1], [0, 0], n_states=2, n_actions=1)


@pytest.mark.parametrize("make", [lambda: do.Bernoulli(1, 1), lambda: do.Joint(0, np.inf), lambda: do.Gaussian(0)])
def test_reward_models_check_their_numbers(make):
    with pytest.raises(do.InputError, match="must be"):
        make()
