"""The checker shares with the search only the model and the divergences."""

import ast
import subprocess
import sys
from pathlib import Path

import cloudpickle
import pytest

import del_opt as do
from tests import proof_cases
from tests.released import studies as first_studies
from tests.released.b187e49 import studies

ROOT = Path(do.__file__).parents[1]
CHECKER = "del_opt.constants.proofs"
SHARED = ("errors", "_support", "model", "planning", "divergences", "structures", "episodic", "files")


def path_of(module):
    path = ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def imported_by(module):
    """Wherever they stand: in a function, or for type checkers only."""
    for node in ast.walk(ast.parse(path_of(module).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = [f"{node.module}.{each.name}" for each in node.names]
            yield from (name if path_of(name).exists() else node.module for name in names)


def reached_from(*modules):
    reached = set()
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in reached:
            reached.add(module)
            waiting += [each for each in imported_by(module) if each.split(".")[0] == "del_opt"]
            if module.count(".") > 1:
                waiting.append(module.rpartition(".")[0])
    return reached


def outside_the_checker(modules):
    allowed = (f"{CHECKER}.", *(f"del_opt.{name}." for name in SHARED))
    return sorted(each for each in modules if not f"{each}.".startswith(allowed) and each != "del_opt.constants")


def test_the_checker_imports_nothing_of_the_search():
    own = [f"{CHECKER}.{path.stem}" for path in path_of(CHECKER).parent.glob("[a-z]*.py")]
    reached = reached_from(*own, f"{CHECKER}.samples.check")
    assert "del_opt.divergences.tilts" in reached
    assert outside_the_checker(reached) == []


def test_the_walk_sees_an_import_inside_a_function():
    assert "del_opt.solvers.conic" in outside_the_checker(reached_from("del_opt.constants.verification"))


def test_the_search_takes_only_data_and_verdicts_from_the_checker():
    data = {f"{CHECKER}.{name}" for name in ("forms", "certificate", "multipliers", "samples.forms")}
    askers = ("constants.proofs", "constants.provers", "constants.verification", "constants.vetting")
    modules = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in (ROOT / "del_opt").rglob("*.py")]
    others = [each for each in modules if not each.removeprefix("del_opt.").startswith(askers)]
    taken = {(each, name) for each in others for name in imported_by(each) if name.startswith(CHECKER)}
    assert taken
    assert [each for each in taken if each[1] not in data] == []


VERIFY = """
import pickle, sys
from pathlib import Path
import del_opt as do

for path in Path(sys.argv[1]).glob("*.json"):
    code = path.with_suffix(".pickle")
    verdict = do.verify(path, pickle.loads(code.read_bytes()) if code.exists() else None)
    assert verdict, (path.stem, verdict.failures)
    print("verified")
print(*(name for name in sys.modules if name.startswith("del_opt.")))
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
def test_saved_certificates_of_every_form_verify_with_no_search_loaded(tmp_path):
    questions = {
        **{name: first_studies.questions()[name] for name in ("unstructured", "tied", "candidates", "envelope")},
        **{name: each for name, each in studies.questions().items() if name != "sparse"},
        **proof_cases.questions(),
    }
    for name, question in questions.items():
        do.regret_constant(**question).certificate().save(tmp_path / f"{name}.json")
        parts = question["structure"].as_parts() if question.get("structure") else ()
        if any(isinstance(part, do.Convex | do.Parametric) for part in parts):
            (tmp_path / f"{name}.pickle").write_bytes(cloudpickle.dumps(question["structure"]))
    t = do.sample_complexity(do.generators.random_mdp(2, 2), discount=0.5, sampling="online", tol=0.01)
    t.certificate().save(tmp_path / "samples.json")
    done = subprocess.run([sys.executable, "-c", VERIFY, tmp_path], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    *verdicts, loaded = done.stdout.splitlines()
    assert len(verdicts) == len(questions) + 1
    loaded = [each for each in loaded.split() if "generators" not in each]  # The structures' own code uses those.
    assert outside_the_checker(loaded) == ["del_opt.constants.verification"]
