import json
import signal
from copy import deepcopy

import numpy as np
import pytest

import del_opt as do
from del_opt.constants.separators.cones.subproblem import Nearest, Subproblem
from del_opt.solvers import conic
from tests.reference_cases import EXPECTED, case, lipschitz

NAME = "two_cluster_noisy_8"


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    path = tmp_path_factory.mktemp("certificate") / "k.json"
    do.regret_constant(case(NAME), lipschitz(NAME)).certificate().save(path)
    return json.loads(path.read_text())


def verified(document, tmp_path):
    (tmp_path / "k.json").write_text(json.dumps(document))
    return do.verify(tmp_path / "k.json")


def test_a_saved_certificate_holds(document, tmp_path):
    assert "Verified: 12.095" in str(verified(document, tmp_path))


def scale(holder, key, factor):
    holder[key] = (np.array(holder[key]) * factor).tolist()


def cheaper_rates(document):
    scale(document, "rates", 0.999)
    scale(document, "upper", 0.999)


def heavier_weights(document):
    for witness in document["witnesses"]:
        scale(witness, "weight", 1.001)
    scale(document, "lower", 1.001)


def only_the_lifted_pair(document):
    witness = document["witnesses"][0]
    own = witness["pairs"].index(witness["lifted"])
    witness.update({key: [witness[key][own]] for key in ("pairs", "rows", "means")})


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("alter", "reason"),
    [
        (lambda d: scale(d, "lower", 1.000001), "weights sum to"),
        (lambda d: scale(d, "upper", 0.999999), "rates cost"),
        (cheaper_rates, "where 1 is needed"),
        (heavier_weights, "weights are not feasible"),
        (only_the_lifted_pair, "outside the structure"),
        (lambda d: d["witnesses"].pop(), "weights sum to"),
        (lambda d: scale(d["witnesses"][0], "weight", -1), "negative"),
        (lambda d: scale(d["witnesses"][0], "rows", 1.001), "not a probability law"),
        (lambda d: scale(d["witnesses"][0], "means", 0.9999), "proves nothing"),
        (lambda d: d["witnesses"][0].update(lifted=1), "not a suboptimal one"),
        (lambda d: d["witnesses"][0]["pairs"].__setitem__(0, 1), "optimal or unavailable"),
        (lambda d: scale(d, "rates", -1), "negative"),
        (lambda d: d["structure"].update(L=2.1), "where 1 is needed"),
        (lambda d: d["structure"].update(L=1.9), "outside the structure"),
        (lambda d: d["structure"].update(L=0.1), "not in this Lipschitz structure"),
        (lambda d: scale(d["model"], "rewards", 1.01), "proves nothing"),
        (lambda d: d.update(tie_tol=1), "not a suboptimal one"),
    ],
)
def test_an_altered_certificate_fails(document, tmp_path, alter, reason):
    alter(altered := deepcopy(document))
    verdict = verified(altered, tmp_path)
    assert not verdict
    assert reason in str(verdict)


def test_a_witness_that_only_reaches_its_target_proves_nothing(tmp_path):
    found = do.regret_constant(case("bandit_3"))
    found.certificate().save(tmp_path / "k.json")
    forged = json.loads((tmp_path / "k.json").read_text())
    forged["structure"] = None
    (tmp_path / "k.json").write_text(json.dumps(forged))
    assert do.verify(tmp_path / "k.json", do.Unstructured())
    assert "does not pass its target" in str(do.verify(tmp_path / "k.json", do.Convex(lambda P, R: [R <= 0.9])))


def test_damaged_files_give_our_errors(document, tmp_path):
    rng, junk = np.random.default_rng(0), [None, "x", [], [[]], {}, -1, 10**30, 1.5, True, [1, [2]]]
    for _ in range(100):
        damaged = deepcopy(document)
        holder = [damaged, damaged["witnesses"][0]][rng.integers(2)]
        holder[rng.choice([key for key in holder if key != "upper"])] = junk[rng.integers(len(junk))]
        try:
            assert damaged["lower"] == -1 or damaged["lower"] == 1.5 or not verified(damaged, tmp_path)
        except do.DelOptError:
            continue
    with pytest.raises(do.InputError, match="newer"):
        verified(document | {"version": 99}, tmp_path)


@pytest.mark.parametrize("name", EXPECTED)
def test_closed_forms_have_certificates(name):
    for structure in (None, do.KnownRewards(), do.KnownSupport()):
        found = do.regret_constant(case(name), structure)
        certificate = found.certificate()
        assert do.verify(certificate)
        assert certificate.lower == pytest.approx(found.lower, rel=1e-7)


def test_a_relaxation_certifies_its_upper_end():
    for method in ("envelope", "pinsker"):
        certificate = do.regret_constant(case(NAME), lipschitz(NAME), method).certificate()
        assert certificate.lower == 0
        assert do.verify(certificate)


def test_a_convex_structure_is_handed_back(tmp_path):
    structure = do.Convex(lambda P, R: [R[0] + R[1] <= 1.2])
    do.regret_constant(case("bandit_3"), structure).certificate().save(tmp_path / "k.json")
    with pytest.raises(do.InputError, match="is code"):
        do.verify(tmp_path / "k.json")
    assert do.verify(tmp_path / "k.json", structure)


def claiming_nothing_is_needed(tmp_path, mdp, precision=None, **changes):
    do.regret_constant(mdp).certificate().save(tmp_path / "k.json")
    claim = json.loads((tmp_path / "k.json").read_text())
    claim |= {"lower": 0, "upper": 0, "witnesses": [], "rates": np.zeros(mdp.rewards.shape).tolist(), **changes}
    claim["model"]["precision"] = precision
    (tmp_path / "k.json").write_text(json.dumps(claim))
    return tmp_path / "k.json"


@pytest.mark.parametrize("edits", [{"precision": 0.1, "tie_tol": 0.25}, {"tie_tol": 0.25}, {"precision": 0.1}])
def test_a_certificate_cannot_choose_gross_tolerances(tmp_path, edits):
    path = claiming_nothing_is_needed(tmp_path, do.generators.two_cluster(4, noisy=True), **edits)
    assert not do.verify(path)
    assert "trust_tolerances" in str(do.verify(path))
    trusted = do.verify(path, trust_tolerances=True)
    assert ("Verified on its own terms" in str(trusted)) == bool(trusted) == ("tie_tol" in edits)


def test_the_verdict_states_the_tolerances_that_it_took(tmp_path):
    arms = do.generators.bandit([0.9, 0.899])
    for edits, said in (
        ({"tie_tol": 0.01}, "0.001 taken as ties"),
        ({"precision": 1e-3, "tie_tol": 0.01}, "precision"),
    ):
        verdict = do.verify(claiming_nothing_is_needed(tmp_path, arms, **edits))
        assert verdict.conditions
        assert said in verdict.claim
    assert not do.verify(do.regret_constant(arms).certificate()).conditions


def test_mdps_that_differ_in_precision_are_not_equal():
    assert case(NAME) != case(NAME, precision=0.1)


@pytest.mark.many_cases
@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.parametrize(("low", "width"), [(0, 1e-6), (100, 1), (-1, 1e4)])
def test_true_certificates_of_rough_models_verify(low, width):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows, means = rng.dirichlet(np.full(4, 0.05), (4, 3)), low + width * rng.uniform(size=(4, 3)) ** 8
        model = do.Gaussian(width / 20) if seed % 2 else do.Bernoulli(low, low + width)
        for structure in (None, do.KnownTransitions(), do.KnownSupport()):
            verdict = do.verify(do.regret_constant(do.MDP(rows, means, reward_model=model), structure).certificate())
            assert verdict, (seed, verdict.failures)


def test_a_cone_solve_that_decides_nothing_does_not_reject(document, tmp_path, monkeypatch):
    real = Subproblem.solve

    def only_at_a_second_try(subproblem, weights, accuracy, enough):
        return real(subproblem, weights, accuracy, enough=enough) if enough == np.inf else Nearest(0.0)

    monkeypatch.setattr(Subproblem, "solve", only_at_a_second_try)
    bare = document | {"multipliers": None}
    assert verified(bare, tmp_path)
    cheaper_rates(altered := deepcopy(bare))
    assert not verified(altered, tmp_path)


def test_ctrl_c_inside_a_cone_solve_stops_verify(document, tmp_path, monkeypatch):
    real = conic.solve

    class Pressed:
        @property
        def is_spent(self):
            signal.raise_signal(signal.SIGINT)

    def pressed(problem, budget, **options):
        return real(problem, Pressed(), **options)

    monkeypatch.setattr(conic, "solve", pressed)
    with pytest.raises(KeyboardInterrupt):
        verified(document | {"multipliers": None}, tmp_path)
