"""What `help()` shows, and the habits that keep one idea on a line."""

import ast
import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import del_opt as do
from tests.released.interface import returned_classes

PUBLIC = [getattr(do, name) for name in do.__all__]


def test_help_names_every_field():
    missing = [
        f"{kind.__name__}.{field.name}"
        for kind in [*filter(inspect.isclass, PUBLIC), *returned_classes()]
        if dataclasses.is_dataclass(kind)
        for field in dataclasses.fields(kind)
        if not field.name.startswith("_")
        # A dataclass with no docstring gets its signature for one.
        if kind.__doc__.startswith(f"{kind.__name__}(") or not re.search(rf"\b{field.name}\b", kind.__doc__)
    ]
    assert not missing


def test_public_functions_have_docstrings():
    assert not [each.__name__ for each in PUBLIC if not each.__doc__]


def is_parallel_assignment(node):
    if not (isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple)):
        return False
    if not isinstance(target := node.targets[-1], ast.Tuple):
        return False
    return list(map(ast.unparse, target.elts)) != list(map(ast.unparse, node.value.elts[::-1]))  # a swap is one idea


def is_nested_conditional(node):
    return isinstance(node, ast.IfExp) and sum(isinstance(part, ast.IfExp) for part in ast.walk(node)) > 1


@pytest.mark.parametrize("is_dense", [is_parallel_assignment, is_nested_conditional])
def test_one_idea_a_line(is_dense):
    assert is_dense(next(filter(is_dense, ast.walk(ast.parse("a, b = 1, (2 if c else 3 if d else 4)")))))
    found = [
        f"{path.name}:{node.lineno}"
        for path in Path(do.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if is_dense(node)
    ]
    assert not found
