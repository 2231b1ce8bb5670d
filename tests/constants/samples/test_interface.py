"""The refusals, the explicit model, constraints, studies, plots and the command."""

import json

import numpy as np
import pyomo.environ as pyo
import pytest

import del_opt as do
from del_opt.generators import bandit, river_swim
from tests.commands import run
from tests.identification import CASES, case

NORMAL = bandit([1, 0.5], reward_model=do.Gaussian(1))  # T* = 32, and the rates a and b need 1/a + 1/b ≤ 1/8.
KNOWN = case("random_3x2").replace(reward_model=do.Gaussian(0.5))
ONE_WAY = do.MDP([[[0, 1], [1, 0]], [[0, 1], [0, 1]]], [[0.1, 0.2], [0.5, 0.9]])


@pytest.mark.parametrize(
    ("mdp", "options", "message"),
    [
        (bandit([0.5, 0.2, 0.5]), {}, r"action 0\) and \(state 0, action 2\) tie"),
        (bandit(np.float32([0.3, 0.1]) + np.float32([0, 0.2])), {}, "tie"),
        (do.MDP([[[0, 1], [1, 0]], [[0, 1], [0, 0]]], [[0.25, 0.5], [0.75, 0]]), {"discount": 0.5}, "tie"),
        (KNOWN, {}, "3 states needs a discount"),
        (KNOWN, {"discount": 1}, "below 1"),
        (KNOWN, {"discount": -0.1}, "discount"),
        (KNOWN, {"discount": 0.9, "sampling": "offline"}, "sampling must be"),
        (ONE_WAY, {"discount": 0.9, "sampling": "online"}, r"no action leads from \{1\} to \{0\}"),
        (do.Episodic(river_swim(3), horizon=3, start=0), {}, "not available for an episodic problem"),
        (bandit([3, 2], reward_model=do.Poisson()), {"structure": do.Unimodal()}, "not available for Poisson"),
        (NORMAL, {"structure": do.Lipschitz([0], [0, 1], L=0.1)}, "not in this Lipschitz"),
        (NORMAL, {"constraints": [1]}, "must be a function"),
    ],
)
def test_refusals(mdp, options, message):
    with pytest.raises(do.InputError, match=message):
        do.sample_complexity(mdp, **options)


def test_the_size_limit_and_the_risk():
    with do.limits(sample_entries=10), pytest.raises(do.LimitError, match="18 pairs times states"):
        do.sample_complexity(KNOWN, discount=0.9)
    with pytest.raises(do.InputError, match=r"below 0\.5"):
        do.sample_complexity(NORMAL).least_samples(0.95)


def test_a_generative_model_needs_no_way_back():
    t = do.sample_complexity(ONE_WAY, do.KnownTransitions(), discount=0.9)
    assert t.status == "solved"


@pytest.mark.many_cases
@pytest.mark.parametrize("backend", ["pyomo", "cvxpy"])
def test_backends_and_the_explicit_model(backend, tmp_path):
    t = do.sample_complexity(KNOWN, do.KnownTransitions(), discount=0.9, sampling="online", backend=backend, tol=1e-3)
    assert t.value == pytest.approx(159.039, rel=1e-3)
    model = getattr(t.programme, f"to_{backend}")()
    assert t.programme.solve(model).value == pytest.approx(t.lower, rel=1e-6)
    if backend == "pyomo":
        assert (pyo.value(model.samples), len(model.rate), len(model.flow)) == (pytest.approx(t.lower, rel=1e-6), 6, 3)
    t.programme.write(tmp_path / "t.lp")
    assert "samples:" in (tmp_path / "t.lp").read_text(encoding="ascii")


def test_constraints():
    t = do.sample_complexity(NORMAL, constraints=lambda model: {"cap": model.rate[0, 1] <= 10})
    assert (t.kind, t.status) == ("constrained", "solved")
    assert t.lower <= 50 <= t.upper
    assert t.rates[0, 1] <= 10 * (1 + 1e-8)
    assert t.constraint_duals["cap"] == pytest.approx(-15, rel=0.05)
    for method in (t.certificate, lambda: t.least_samples(0.1)):
        with pytest.raises(do.MethodError, match="constraints"):
            method()
    with pytest.raises(do.InfeasibleError):
        do.sample_complexity(NORMAL, constraints=lambda model: [model.rate[0, 1] <= 7])


@pytest.mark.slow
@pytest.mark.parametrize("sampling", ["generative", "online"])
def test_constraints_with_unknown_transitions(sampling):
    mdp = case("random_3x2")
    t = do.sample_complexity(mdp, discount=0.9, sampling=sampling, constraints=lambda model: [model.rate[2, 0] <= 22])
    assert t.status == "solved"
    assert t.rates[2, 0] <= 22 * (1 + 1e-8)
    assert t.lower > do.sample_complexity(mdp, discount=0.9, sampling=sampling).upper


def test_k_and_t_side_by_side():
    arms = bandit([0.6, 0.5, 0.5])
    tied = do.Tied([[0, 1, 1]])
    table = do.compare(arms, {"tied": tied}, ["exact", "generative"]).set_index(["structure", "method"])
    plain, shared = (do.sample_complexity(arms, each).value for each in (None, tied))
    assert table.value["tied", "exact"] == pytest.approx(do.regret_constant(arms, tied).value)
    assert table.value["tied", "generative"] == pytest.approx(shared)
    assert table.saving["tied", "generative"] == pytest.approx(1 - shared / plain, rel=1e-4)
    assert table.saving["tied", "exact"] == pytest.approx(0.5)
    ax = do.plots.constants(table.reset_index())
    assert "T*: samples" in ax.get_xlabel()
    with pytest.raises(do.InputError, match="discount is that of T"):
        do.compare(arms, discount=0.9)


@pytest.mark.slow
def test_a_sweep_over_the_discount_has_the_discounted_policy_and_resumes(tmp_path):
    def build(discount):
        return river_swim(3), do.KnownTransitions()

    points = {"discount": [0.01, 0.8, 0.9]}
    table = do.sweep(build, points, "online", store=tmp_path / "store")
    alone = do.sample_complexity(*build(0.9), discount=0.9, sampling="online")
    assert table.value.iloc[2] == pytest.approx(alone.value)
    assert table.policy_change.tolist() == [True, True, False]
    again = do.sweep(build, points, "online", store=tmp_path / "store")
    assert again[["value", "seconds", "policy"]].equals(table[["value", "seconds", "policy"]])
    assert do.plots.lines(table).get_ylabel() == "sample complexity T*"
    with pytest.raises(do.InputError, match="give it once"):
        do.sweep(build, points, "online", discount=0.9)


def test_the_plot_of_the_weights():
    ax = do.plots.rates(do.sample_complexity(KNOWN, do.KnownTransitions(), discount=0.9))
    labels = [each.get_ylabel() for each in (*ax.figure.axes, *ax.child_axes)]
    assert "share of the samples" in labels


def test_the_commands(tmp_path, capsys):
    question = [CASES / "random_3x2.json", "--rewards", "gaussian:0.5", "--discount", 0.9]
    known = ["--structure", "known-transitions"]
    files = ["--certificate", tmp_path / "c.json", "--table", tmp_path / "t.csv"]
    assert run("samples", *question, *known, "--sampling", "online", "--risk", 0.05, "--json", *files) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["format"], result["value"]) == ("del_opt.samples", pytest.approx(159.039, rel=1e-5))
    assert 0.98 < result["least_samples"] / (159.039 * 0.9 * np.log(19)) < 1
    assert run("verify", tmp_path / "c.json") == 0
    assert "<= T* <= 159.0389 for KnownTransitions" in capsys.readouterr().out
    assert "needs a discount" in run("samples", question[0])

    assert run("sweep", *question[:3], "discount=0.5,0.9", *known, "--method", "generative") == 0
    assert "148.85" in capsys.readouterr().out
