"""A dependency's private names are used only in its one adapter."""

import ast
import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "del_opt"
ADAPTERS = {
    "_max_episode_steps": "converters/toy_text.py",  # Gymnasium gives a limit publicly only if there is a spec.
    "_metadata": "studies/frames.py",  # pandas's hooks for subclasses
    "_constructor": "studies/frames.py",
    "param_prob": "_support/cvxpy_internals.py",
    "var_id_to_col": "_support/cvxpy_internals.py",
}
OF_NAMED_TUPLES = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}


def used_names(tree):
    """Attributes, also through getattr or as keys, and the parts of what is imported from other packages."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            yield ast.unparse(node.args[1]).strip("'")
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            yield str(node.slice.value)
        elif isinstance(node, ast.Import | ast.ImportFrom) and "del_opt" not in ast.unparse(node):
            yield from re.findall(r"\w+", ast.unparse(node))


def own_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            stores = (part for part in ast.walk(node) if isinstance(getattr(part, "ctx", None), ast.Store))
            yield from re.findall(r"\bself\.(?:__dict__\[')?(\w+)", " ".join(map(ast.unparse, stores)))
        elif isinstance(node, ast.keyword) and node.arg:
            yield node.arg


def strays(sources):
    trees = {name: ast.parse(text) for name, text in sources.items()}
    own = OF_NAMED_TUPLES.union(*map(own_names, trees.values()))
    return {
        (file, name)
        for file, tree in trees.items()
        for name in used_names(tree)
        if (name in ADAPTERS or (re.match(r"_[a-zA-Z]", name) and name not in own)) and ADAPTERS.get(name) != file
    }


def test_private_names_stay_in_their_adapters():
    planted = "from scipy._lib import tools\nax._children\ndata['param_prob']\nself._mine = 1\nother._mine"
    assert strays({"new.py": planted}) == {("new.py", name) for name in ("_lib", "_children", "param_prob")}
    sources = {path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
    assert not strays(sources)
