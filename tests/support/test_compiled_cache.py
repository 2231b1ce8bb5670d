"""Cached machine code never outlives the source that went into it, as it could after an upgrade."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import del_opt

PACKAGE = Path(del_opt.__file__).parent
KERNEL = """
from del_opt._support import helper
from del_opt._support.compiled import compiled

@compiled()
def outer(x):
    return helper.scaled(x)
"""
HELPER = """
from del_opt._support.compiled import inner
from del_opt._support.factor import (
    FACTOR,
)

@inner()
def scaled(x):
    return FACTOR * x
"""


@pytest.mark.slow
def test_a_kernel_follows_a_constant_two_files_away(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "del_opt", ignore=shutil.ignore_patterns("__pycache__")) / "_support"
    (copy / "kernel.py").write_text(KERNEL)
    (copy / "helper.py").write_text(HELPER)

    def value_and_cache_hits(factor):
        (copy / "factor.py").write_text(f"FACTOR = {factor}\n")
        code = "from del_opt._support.kernel import outer; print(outer(1), len(outer.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True).split()

    assert [value_and_cache_hits(factor) for factor in (2, 2, 3)] == [["2", "0"], ["2", "1"], ["3", "0"]]


def test_all_imports_and_caches_are_of_the_form_that_the_digest_follows():
    for path in PACKAGE.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        assert "cli" in path.parts or not re.search(r"^(import del_opt|from \.)", source, re.MULTILINE), path
        assert "cache=True" not in source or path.name == "compiled.py", path
