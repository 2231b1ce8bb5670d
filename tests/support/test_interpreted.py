"""Small jobs give the results of the compiled loops, and do not wait for them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from del_opt._support.compiled import compiled, inner
from del_opt._support.interpreted import small_job

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_first_command_compiles_nothing(tmp_path):
    command = [sys.executable, "-m", "del_opt", "compare", "models/two_cluster.json"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True)
    assert all(value in done.stdout for value in ("6.30275", "2.28095", "1.57569"))
    assert not list(tmp_path.rglob("*.nbi"))


@inner()
def half(value):
    return value / 2


@pytest.fixture
def total(monkeypatch):
    monkeypatch.setattr("numba.core.dispatcher.Dispatcher.enable_caching", lambda _: None)

    @compiled(light=True, error_model="numpy")
    def total(values, divisor):
        return half(len(values) / divisor)

    return total


@pytest.mark.parametrize(("size", "divisor", "expected"), [(10_000, 2.0, 2_500), (4, 0.0, np.inf)])
def test_a_large_call_or_an_infinity_is_left_to_compiled_code(total, size, divisor, expected):
    with small_job():
        assert total(np.ones(4), 2.0) == 1
        assert not total.signatures
        assert total(np.ones(size), divisor) == expected
        assert total.signatures
