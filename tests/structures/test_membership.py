import re
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import del_opt as do
from tests.reference_cases import EXPECTED, case, lipschitz

bandit = do.generators.bandit


def test_a_refusal_names_the_worst_pairs_and_constants_that_do():
    mdp, points = do.generators.random_mdp(4, 3), (np.random.default_rng(0).uniform(size=(4, 2)), [0, 1, 3])
    with pytest.raises(do.StructureError, match=r"\(state \d, action \d\) and \(state \d, action \d\)") as caught:
        do.regret_constant(mdp, do.Lipschitz(*points, L=0.1))
    constants = np.array(re.search(r"L=([\d.]+) and L_action=([\d.]+)\.", str(caught.value)).groups(), dtype=float)
    do.Lipschitz(*points, *constants).check(mdp)
    for shrunk in ([0.9999, 1], [1, 0.9999]):
        with pytest.raises(do.StructureError):
            do.Lipschitz(*points, *constants * shrunk).check(mdp)


def test_the_least_constants_are_solvable_on_the_edge():
    mdp, points = do.generators.smooth_random_mdp(5, 3), (np.arange(5), np.arange(3))
    least = do.least_lipschitz_constants(mdp, *points)
    edge, near = (do.Lipschitz(*points, slack * least.L, slack * least.L_action) for slack in (1, 1 + 1e-6))
    assert do.regret_constant(mdp, edge).value == pytest.approx(do.regret_constant(mdp, near).value, rel=2e-4)


def test_distance_matrices_equal_points():
    mdp, given = case("smooth_6x3"), EXPECTED["smooth_6x3"]["lipschitz"]
    states, actions = (np.reshape(given[key], (len(given[key]), -1)) for key in ("state_points", "action_points"))
    rest = {key: value for key, value in given.items() if "points" not in key}
    own = do.Lipschitz(state_distances=cdist(states, states), action_distances=cdist(actions, actions), **rest)
    assert do.regret_constant(mdp, own, "envelope").value == pytest.approx(EXPECTED["smooth_6x3"]["lipschitz_envelope"])


def test_float32_members_are_solved():
    name = "two_cluster_noisy_8"
    single = do.MDP(case(name).transitions.astype(np.float32), case(name).rewards.astype(np.float32))
    assert do.regret_constant(single, lipschitz(name)).value == pytest.approx(12.0956, rel=2e-4)


def with_helper(P, R):
    level = cp.Variable()
    return [level <= R, level >= 0.3]


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (do.Convex(lambda P, R: [R >= 0, cp.square(R[0]) >= 0.01]), r"constraint 1 of Convex \(`.*`\) is not convex"),
        (do.Convex(lambda P, R: [R >= 0, R[2] <= 0.5]), r"breaks constraint 1 of Convex \(`R\[2\] <= 0.5`\) by 0.4"),
        (do.Convex(with_helper), "breaks constraint 0 of Convex"),
        (do.Convex(lambda P, R: [R[7] <= 1]), "raised IndexError"),
        (do.Convex(lambda P, R: [True]), "not a CVXPY constraint"),
        (do.Tied([[0, 0, 1]]), "share the label 0"),
        (do.Tied([[0, 1]]), "labels of shape"),
        (do.Unimodal(), r"\(state 0, action 1\) pays less"),
        (do.LinearRewards([[1.0], [1.0], [1.0]]), "best fit misses"),
        (do.LinearMixture(np.ones((1, 2, 3, 2))), "kernels of shape"),
        (do.Candidates([bandit([0.5, 0.1, 0.8])]), "not among the Candidates"),
        (do.Lipschitz([0], [0, 1]), "places 2 actions, but the MDP has 3"),
        (do.Lipschitz([0], [0, 0, 1]), "No constants would do"),
    ],
)
def test_refusals_name_the_cause(structure, message):
    with pytest.raises(do.StructureError, match=message):
        do.regret_constant(bandit([0.5, 0.1, 0.9]), structure)


def test_a_union_with_too_many_parts_is_refused():
    mdp = do.generators.random_mdp(8, 3)
    mdp = mdp.replace(rewards=np.sort(mdp.rewards, axis=1))
    assert do.regret_constant(mdp, do.Unimodal()).status is do.Status.SOLVED
    with pytest.raises(do.LimitError, match="6,561 convex parts"):
        do.regret_constant(mdp, do.Unimodal() & do.Convex(lambda P, R: [cp.sum(R) <= 20]))


def test_joint_rewards_get_the_offer_of_bernoulli_ones():
    with pytest.raises(do.MethodError, match=r"Bernoulli\(0, 1\)"):
        do.regret_constant(bandit([0.2, 0.5], reward_model=do.Joint()), do.Unimodal())


def test_a_new_structure_is_one_class():
    @dataclass(frozen=True)
    class RewardBudget(do.Structure):
        total: float

        def region(self, mdp):
            on_rewards = np.concatenate([np.zeros(mdp.available.size * mdp.n_states), np.ones(mdp.available.size)])
            return do.Region.linear(sparse.csr_array([on_rewards]), do.Region.AT_MOST, self.total)

    mdp = bandit([0.4, 0.5, 0.6])
    expected = do.regret_constant(mdp, do.Convex(lambda P, R: [cp.sum(R) <= 1.55])).value
    assert do.regret_constant(mdp, RewardBudget(1.55)).value == pytest.approx(expected, rel=2e-4)
    assert expected < 0.9 * do.regret_constant(mdp).value


def test_the_generators_match_the_reference_models():
    made = {
        "two_cluster_16": do.generators.two_cluster(16),
        "two_cluster_noisy_4": do.generators.two_cluster(4, noisy=True),
        "river_swim_6": do.generators.river_swim(6),
        "river_swim_ergodic_25": do.generators.river_swim(25, ergodic=True),
    }
    for name, mdp in made.items():
        assert do.regret_constant(mdp).value == pytest.approx(EXPECTED[name]["unstructured_exact"])
