"""The manual's examples, and the scripts in models/, run as written."""

import pkgutil
import re
import runpy
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import pytest

import del_opt as do
from del_opt.constants import separators
from del_opt.constants.engine.cutting_planes import Separator
from del_opt.constants.routes import ROUTES
from tests.commands import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The examples of each release, as it had them. Never change these.
RELEASED = sorted((ROOT / "tests" / "released").glob("**/manual/*.md"))


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("workshop")
@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.parametrize(
    "page",
    [*PAGES, *(pytest.param(page, marks=pytest.mark.slow) for page in RELEASED)],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_run(page, capsys):
    """The page on explicit models also shows all that its examples print."""
    names = {"__name__": "example"}
    blocks = r"^```(python|sh)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?"
    for language, code, shown in re.findall(blocks, page.read_text(encoding="utf-8"), re.M | re.S):
        capsys.readouterr()
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            assert page != ROOT / "docs" / "models.md" or capsys.readouterr().out == shown
        else:
            for line in re.findall(r"^del-opt (.*)", code.replace("\\\n", " "), re.M):
                assert run(*shlex.split(line, comments=True)) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_files_exist(page):
    """A path starts at the top of the checkout, or in the package."""
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", page.read_text(encoding="utf-8"), re.S))
    paths = re.findall(r"(?<![\w./])(?!\.venv)((?:[\w.]+/)+(?:\w+\.(?:pyi?|json|csv)\b|(?=`))|\.ci/\w+)", code)
    paths += [f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.(\w+)", code)]
    assert [path for path in paths if not ((ROOT / path).exists() or (ROOT / "del_opt" / path).exists())] == []


def named_in_architecture(section):
    """The names in the first column of that section's table."""
    text = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split(f"## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| ([^|]*)", text, re.M)))


def descendants(kind):
    for child in kind.__subclasses__():
        yield child
        yield from descendants(child)


def test_the_architecture_page_lists_the_routes_in_their_order():
    assert named_in_architecture("Routes") == [route.__name__ for route in ROUTES]


def test_the_architecture_page_lists_the_separators():
    for module in pkgutil.walk_packages(separators.__path__, f"{separators.__name__}."):
        import_module(module.name)
    import_module("del_opt.constants.samples.search")
    ours = {kind.__name__ for kind in descendants(Separator) if kind.__module__.startswith("del_opt.")}
    assert set(named_in_architecture("Separators")) == ours


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in do.__all__:
        assert getattr(do, name) is not None
        assert re.search(rf"`(do\.)?{name}\b", page), name


@pytest.mark.usefixtures("workshop")
@pytest.mark.parametrize(
    ("script", "shown"),
    [("extend_lp", "with a cap"), ("cone_programmes", "at most 0.12"), ("own_structure", "Verified")],
)
def test_model_scripts(script, shown, capsys):
    runpy.run_path(f"models/{script}.py", run_name="__main__")
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize("script", ["f_un", "f_lip", "exact_unstructured", "envelope"])
def test_plain_models_agree_with_the_library(script, capsys, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "models")
    runpy.run_path(str(ROOT / "models" / f"{script}.py"), run_name="__main__")
    plain, library = re.search(r"= (\S+); regret_constant gives (\S+)", capsys.readouterr().out).groups()
    assert float(plain) == pytest.approx(float(library), rel=1e-4)


def test_the_structure_example_is_its_script():
    script = (ROOT / "models" / "own_structure.py").read_text(encoding="utf-8").partition('"""\n\n')[2]
    assert f"```python\n{script}```" in (ROOT / "docs" / "structures.md").read_text(encoding="utf-8")
