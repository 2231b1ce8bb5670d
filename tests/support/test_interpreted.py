"""Loops that run as plain Python give the compiled results to the last bit, and are compiled once that pays."""

import ast
import gc
import importlib
import inspect
import os
import pickle
import pkgutil
import subprocess
import sys
from collections import Counter
from copy import deepcopy
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import del_opt as do
from benchmarks.first_call import SESSIONS
from del_opt._support import compiled as adapter
from del_opt._support.compiled import Light, LightLoop, compiled, inner
from del_opt._support.interpreted import NeedsMachineCode, interpret

ROOT = Path(__file__).parents[2]
EXACT_IN_NUMPY = {
    *("zeros", "ones", "empty", "full", "zeros_like", "empty_like", "count_nonzero", "isnan", "isfinite", "inf", "nan"),
    *("ndarray", "bool_", "int32", "int64", "uint32", "uint64", "square", "sqrt", "exp", "log", "log1p"),
}


def light_loops():
    names = [each.name for each in pkgutil.walk_packages(do.__path__, "del_opt.") if "__main__" not in each.name]
    sources = {name: Path(importlib.util.find_spec(name).origin).read_text(encoding="utf-8") for name in names}
    for name in names:
        if "light=" in sources[name]:
            importlib.import_module(name)
    found = [each for each in gc.get_objects() if type(each) is LightLoop]
    return [each for each in found if each.py_func.__module__.startswith("del_opt")]


def test_light_loops_use_only_what_python_rounds_alike():
    waiting = [loop.py_func for loop in light_loops()]
    seen = set()
    while waiting:
        function = waiting.pop()
        seen.add(function)
        used = inspect.getclosurevars(function)
        called = [each.py_func for each in (used.globals | used.nonlocals).values() if hasattr(each, "py_func")]
        waiting += set(called) - seen
        if function.__name__ == "by_length":
            continue
        for node in ast.walk(ast.parse(inspect.getsource(function))):
            assert not isinstance(node, ast.Pow | ast.MatMult), function
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "np":
                assert node.attr in EXACT_IN_NUMPY, function
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                assert node.func.attr not in ("sum", "cumsum", "mean", "prod", "dot"), function
    assert len(seen) > 80


def bits(value):
    if isinstance(value, tuple):
        return [bits(part) for part in value]
    return value.tobytes() if isinstance(value, np.ndarray) else pickle.dumps(value)


def two_clusters():
    return do.generators.two_cluster(4, noisy=True), do.generators.two_cluster_structures(4)["lipschitz"]


def run(oracle=None, **options):
    mdp, _ = two_clusters()
    do.simulate(mdp, do.DEL(mdp.n_states, mdp.n_actions, oracle, **options), 300, seed=0)


@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (
            lambda: do.regret_constant(do.load(ROOT / "tests/cases/communicating/sparse_0.json"), tol=1e-3),
            {"advantages", "exact_drifts", "lift_pairs", "descend", "raise_bound", "obstacle"},
        ),
        (lambda: do.regret_constant(do.generators.river_swim(6)).occupancy, {"_eliminated_in_full"}),
        (lambda: do.regret_constant(*two_clusters()), {"surpluses"}),
        (run, {"play", "_improve", "_eliminate"}),
        (lambda: run(do.Oracle(two_clusters()[1], method="envelope"), optimism=0), {"play", "replan", "_pool"}),
        (lambda: run(do.Oracle(two_clusters()[1], method="envelope"), growth=1.0), {"_find_loans", "_fill_values"}),
        (lambda: do.sample_complexity(do.generators.river_swim(2), discount=0.9, tol=0.1), {"_respond"}),
        (lambda: do.simulate(do.generators.corridor(3), do.DEL(3, 2), 100_000), {"_fill_excursions", "find_radii"}),
    ],
    ids=[
        "away states",
        "occupancy",
        "Lipschitz",
        "agent",
        "agent with an oracle",
        "agent that borrows",
        "T*",
        "rounds",
    ],
)
def test_python_and_machine_code_agree_to_the_last_bit(job, expected, monkeypatch):
    calls = Counter()

    def both(loop, *arguments):
        name = loop.py_func.__name__
        calls[name] += 1
        if calls[name] > 40:
            return loop.machine_code(*arguments)
        copies = deepcopy(arguments)
        in_python = interpret(loop.py_func, copies)
        result = loop.machine_code(*arguments)
        assert bits(in_python) == bits(result), name
        assert bits(copies) == bits(arguments), name
        return result

    monkeypatch.setattr(LightLoop, "__call__", both)
    job()
    assert expected <= set(calls)


def without_compiling(arguments, folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)
    assert not list(folder.rglob("*.nbi"))
    return done.stdout


@pytest.mark.slow
def test_the_first_command_compiles_nothing(tmp_path):
    printed = without_compiling(["-m", "del_opt", "compare", "models/two_cluster.json"], tmp_path)
    assert all(value in printed for value in ("6.30275", "2.28095", "1.57569"))


@pytest.mark.slow
def test_a_first_constant_and_a_first_run_compile_nothing(tmp_path, capsys):
    session = SESSIONS["a corridor, a Lipschitz structure and a run"]
    printed = without_compiling(["-c", session], tmp_path)
    exec(session, {})
    assert printed == capsys.readouterr().out


@inner(reorders="values")
def total(values):
    found = 0.0
    for value in values:
        found += value
    return found


def share(values, calls, divisor):
    calls[0] += 1
    return total(values) + len(values) / divisor


@pytest.fixture
def new_loop(monkeypatch, tmp_path):
    """Each is as in a new process with the same cache. A call in Python takes 0.25 s."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(LightLoop, "may_wait", True)
    monkeypatch.setattr(adapter, "thread_time", count(step=0.25).__next__)
    return lambda: compiled(light=Light(seconds=0.6, entries=100), error_model="numpy")(share)


def test_the_time_of_earlier_runs_counts_towards_compiling(new_loop):
    is_compiled = []
    for _ in range(4):
        loop = new_loop()
        assert loop(np.ones(4), np.zeros(1), 2) == 6
        is_compiled.append(bool(loop.machine_code.signatures))
    assert is_compiled == [False, False, False, True]


@pytest.mark.parametrize(
    ("size", "divisor", "expected"), [(200, 2, 300), (40, 2, 60), (4, 0, np.inf)], ids=["large", "long row", "infinite"]
)
def test_what_python_cannot_do_is_done_once_by_machine_code(new_loop, size, divisor, expected):
    loop = new_loop()
    calls = np.zeros(1)
    assert loop(np.ones(size), calls, divisor) == expected
    assert calls[0] == 1
    assert loop.machine_code.signatures


@pytest.mark.parametrize(("error", "seen"), [(KeyboardInterrupt, KeyboardInterrupt), (OverflowError, NeedsMachineCode)])
def test_a_call_is_never_left_half_done(error, seen):
    def stopped(counts):
        counts[0] = 1
        raise error

    counts = np.zeros(2)
    with pytest.raises(seen):
        interpret(stopped, (counts,))
    assert not counts.any()
