"""The gradient under `Factored`, against central differences along paths inside the structure."""

import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from tests.factored_cases import random_case

FEATURES = np.random.default_rng(1).random((4, 2, 5))


def linear(case):
    return do.LinearRewards(np.dstack([case.mdp.rewards, FEATURES]))


QUESTIONS = {
    "free rewards": (random_case(1), lambda _: do.Unstructured(), {}),
    "rows of three values": (random_case(5, (3, 3), n_rows=60), lambda _: do.KnownRewards(), {}),
    "linear rewards": (random_case(1), linear, {}),
    "a discount": (random_case(1), lambda _: do.Unstructured(), {"discount": 0.8}),
    "every row known": (random_case(3, n_rows=1), lambda _: do.Unstructured(), {}),
    "a stationary horizon": (random_case(0), lambda _: do.KnownRewards(), {"horizon": 3, "stationary": True}),
    "separate stages": (random_case(0), lambda _: do.KnownRewards(), {"horizon": 3}),
    "rows with several uses": (random_case(7, (2, 2, 2), n_rows=20, shared=True), lambda _: do.Unstructured(), {}),
}


@pytest.mark.many_cases
@pytest.mark.filterwarnings("ignore:K may not be differentiable")  # At the last stage, or at a restart, all is tied.
@pytest.mark.parametrize("name", QUESTIONS)
def test_slopes_are_central_differences(name):
    case, others, episodes = QUESTIONS[name]
    structure = case.structure & others(case)
    random = np.random.default_rng(0)
    shifts = {label: random.dirichlet(np.ones(len(row))) - row for label, row in case.tables.items()}
    rises = FEATURES @ random.normal(size=5) if others is linear else random.normal(size=case.mdp.rewards.shape)

    def at(step):
        tables = {label: row + step * shifts[label] for label, row in case.tables.items()}
        return do.MDP(case.kernel(tables), case.mdp.rewards + step * rises)

    def posed(mdp):
        return do.Episodic(mdp, start=0, **episodes) if episodes else mdp

    found = do.gradient(posed(case.mdp), structure)
    after, before = (do.regret_constant(posed(at(step)), structure, tol=1e-7).value for step in (1e-4, -1e-4))
    moved = (at(1e-4).transitions - at(-1e-4).transitions) / 2e-4
    assert after != before
    assert found.along(moved, rises) == pytest.approx((after - before) / 2e-4, rel=5e-3)
    by_rows = sum(found.parameters[at, : len(shifts[label])] @ shifts[label] for at, label in enumerate(sorted(shifts)))
    assert found.along(moved) == pytest.approx(by_rows, rel=1e-5)


@pytest.mark.slow
def test_a_sparse_mdp_has_the_same_slopes_and_a_direction_that_leaves_the_structure_is_refused():
    case = random_case(1)
    found = do.gradient(case.mdp, case.structure & linear(case))
    as_sparse = do.MDP(sparse.csr_array(case.mdp.kernel), case.mdp.rewards)
    again = do.gradient(as_sparse, case.structure & linear(case))
    assert found.differentiable
    np.testing.assert_allclose(again.transitions.toarray(), found.transitions.reshape(8, 4), rtol=1e-6)

    correlating = np.zeros((4, 2, 4))
    correlating[0, 0] = 1, -1, -1, 1
    for direction in ({"transitions": correlating}, {"rewards": np.eye(4, 2)}):
        with pytest.raises(do.MethodError, match="leaves Factored & LinearRewards"):
            found.along(**direction)


def test_a_tie_between_the_pairs_that_could_sample_a_row_is_reported():
    case = random_case(0)
    twice = do.MDP(case.mdp.transitions[:, [0, 1, 1]], case.mdp.rewards[:, [0, 1, 1]] - [0, 0.01, 0.01])
    with pytest.warns(do.DelOptWarning, match="degenerate"):
        do.gradient(twice, do.Factored([2, 2], case.structure.labels[:, [0, 1, 1]]) & do.KnownRewards())


def test_with_away_states_only_the_partial_bound_has_a_gradient():
    mdp = do.generators.sysadmin(3, reboot=1)
    structure = do.generators.sysadmin_structures(3)["shared table"]
    with pytest.raises(do.MethodError, match="method='partial'"):
        do.gradient(mdp, structure)
    assert not do.gradient(mdp, structure, "partial").rewards.any()
