import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "del_opt"
LAYERS = [
    ["errors", "_support"],
    ["model"],
    ["planning"],
    ["divergences", "structures"],
    ["episodic"],
    ["files", "converters", "generators"],
    ["formulations", "solvers"],
    ["constants"],
    ["agent", "studies", "sensitivity"],
    ["baselines"],
    ["simulation"],
    ["plots", "cli", "__main__", "__init__"],
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def test_imports_point_one_way():
    checked = 0
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for imported in re.findall(r"^\s*from del_opt(?:\.| import )(\w+)", path.read_text(encoding="utf-8"), re.M):
            assert DEPTHS[imported] <= DEPTHS[own], f"{path.name} imports {imported}"
            checked += 1
    assert checked > 300


def test_the_agent_reads_structures_only_through_its_oracle():
    sources = {path: path.read_text(encoding="utf-8") for path in (PACKAGE / "agent").rglob("*.py")}
    readers = {path.parent.name for path, text in sources.items() if re.search(r"del_opt\.structures", text)}
    assert readers == {"knowledge", "oracles"}
