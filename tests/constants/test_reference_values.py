import pytest

import del_opt as do
from tests.reference_cases import EXPECTED, case, having, lipschitz

QUESTIONS = {
    "unstructured_exact": lambda name: (case(name), None, "partial" if name == "side_room" else "exact"),
    "unstructured_pinsker": lambda name: (case(name), None, "pinsker"),
    "unstructured_exact_gaussian_sigma_0.5": lambda name: (case(name, reward_model=do.Gaussian(0.5)), None, "exact"),
    "known_rewards_exact": lambda name: (case(name), do.KnownRewards(), "exact"),
    "known_transitions_exact": lambda name: (case(name), do.KnownTransitions(), "exact"),
    "lipschitz_pinsker": lambda name: (case(name), lipschitz(name), "pinsker"),
    "lipschitz_envelope": lambda name: (case(name), lipschitz(name), "envelope"),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_plans(name):
    solved, expected = do.plan(case(name)), EXPECTED[name]
    assert (solved.gain, solved.span) == pytest.approx((expected["gain"], expected["span"]), rel=1e-8)
    assert solved.recurrent.all() == expected["all_states_recurrent"]


@pytest.mark.parametrize("backend", ["highs", "pyomo", "cvxpy"])
@pytest.mark.parametrize("key", QUESTIONS)
def test_single_values(key, backend):
    found = {name: do.regret_constant(*QUESTIONS[key](name), backend=backend).value for name in having(key)}
    assert found == pytest.approx({name: EXPECTED[name][key] for name in found}, rel=1e-7)
