import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import del_opt as do
from tests.commands import run
from tests.reference_cases import EXPECTED, FOLDER

MODEL = Path(__file__).parents[2] / "models" / "two_cluster.json"
VALUES = EXPECTED["two_cluster_8"]


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_bound_prints_strict_json(capsys):
    assert run("bound", FOLDER / "side_room.json", "--json", "--method", "partial") == 0
    found = strict(capsys.readouterr().out)
    assert (found["value"], found["lower"]) == pytest.approx([EXPECTED["side_room"]["unstructured_exact"]] * 2)
    assert (found["upper"], found["kind"]) == (None, "partial bound")


def test_bound_writes_what_verify_checks(tmp_path, capsys):
    files = {"certificate": "k.json", "plot": "k.png", "table": "k.csv", "programme": "k.lp"}
    assert run("bound", MODEL, "-s", "lipschitz", *(f"--{key}={tmp_path / name}" for key, name in files.items())) == 0
    assert all((tmp_path / name).stat().st_size > 100 for name in files.values())
    assert run("verify", tmp_path / "k.json") == 0
    (tmp_path / "k.json").write_text(json.dumps(strict((tmp_path / "k.json").read_text()) | {"lower": 3}))
    assert run("verify", tmp_path / "k.json") == 1
    assert "Not verified" in capsys.readouterr().out


def test_compare_uses_the_files_structures(tmp_path, capsys):
    assert run("compare", MODEL, "--json", "--plot", tmp_path / "k.svg") == 0
    rows = {(row["structure"], row["method"]): row for row in strict(capsys.readouterr().out)}
    for key in ("unstructured_exact", "unstructured_pinsker", "lipschitz_envelope", "lipschitz_pinsker"):
        assert rows[tuple(key.split("_"))]["value"] == pytest.approx(VALUES[key], rel=1e-6)
    assert rows["tied", "exact"]["saving"] == pytest.approx(0.75)
    assert ("tied", "pinsker") not in rows
    assert "upper estimate" in (tmp_path / "k.svg").read_text()


def test_a_failed_cell_leaves_the_rest_standing():
    mdp = do.load(MODEL)
    structures = {"wrong": do.Tied(np.zeros((8, 2))), "slow": do.load_structures(MODEL)["lipschitz"]}
    table = do.compare(mdp, structures, ["exact", "pinsker"], time_limit=0)
    assert table["status"].tolist() == ["solved", "solved", "failed", "not applicable", "time limit", "solved"]
    assert "share the label" in table["reason"][2]
    assert table["upper"][4] == pytest.approx(VALUES["lipschitz_envelope"])
    assert [label.get_text() for label in do.plots.constants(table).get_yticklabels()] == ["unstructured", *structures]


def test_compare_tells_structures_of_one_kind_apart():
    structures = [do.generators.two_cluster_structures(L=L)["lipschitz"] for L in (2, 4)]
    table = do.compare(do.load(MODEL), structures, "envelope")
    assert table["structure"].tolist() == ["unstructured", "Lipschitz", "Lipschitz 2"]
    assert table["value"][1] < table["value"][2]


def test_the_influence_plot_ranks_by_size():
    found = do.gradient(do.generators.random_mdp(5, 3))
    widths = [bar.get_width() for bar in do.plots.influence(found, top=4).patches]
    assert widths == pytest.approx(sorted(found.rewards.ravel(), key=abs, reverse=True)[:4])


def test_check_finds_a_structure_that_does_not_hold(tmp_path, capsys):
    assert run("check", MODEL, "--ergodicity") == 0
    assert "Every policy is irreducible" in capsys.readouterr().out
    do.save(do.load(MODEL), tmp_path / "m.json", structures=do.generators.two_cluster_structures(L=1))
    assert run("check", tmp_path / "m.json") == "error: the structure 'lipschitz' does not hold"
    assert "least constants" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bound", "missing.json"], "cannot read missing.json"),
        (["bound", MODEL, "-s", "smooth"], "no structure 'smooth'"),
        (["bound", MODEL, "-s", "tied", "-m", "pinsker"], "does not apply"),
        (["bound", MODEL, "--rewards", "cauchy"], "a reward model is"),
        (["bound", MODEL, "--plot", "k.doc"], "cannot save a plot"),
        (["compare", MODEL, "--tol", "-1"], "tol must be above 0"),
        (["--limit", "cone_pairs=4", "bound", MODEL, "-s", "lipschitz"], "the limit is 4"),
        (["verify", MODEL], "del_opt.certificate"),
    ],
)
def test_errors_are_one_message(arguments, message):
    assert message in run(*arguments)


def test_start_up_loads_no_modelling_library():
    script = (
        "import atexit, sys, del_opt.cli;"
        "atexit.register(lambda: print('loaded:', *{'cvxpy', 'pyomo', 'numba'} & set(sys.modules)));"
        "del_opt.cli.main()"
    )
    shown = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True).stdout
    assert "compare" in shown
    assert shown.endswith("loaded:\n")
