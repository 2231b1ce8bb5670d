import dataclasses
import shlex

import pandas as pd
import pytest
from typer.testing import CliRunner

import del_opt as do
from del_opt import generators
from del_opt.cli import app


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(app, ["sweep", *shlex.split(line)], catch_exceptions=False).stdout


def test_a_generator_gives_a_table_and_a_plot(tmp_path):
    printed = run("two_cluster n_states=4:16:3:log --method pinsker --output t.csv --plot t.png --log")
    table = pd.read_csv("t.csv")
    assert table[table.structure == "unstructured"].value.tolist() == pytest.approx([9.8 * 4, 9.8 * 8, 9.8 * 16])
    assert set(table.structure) == {"unstructured", "lipschitz", "tied"}
    assert "156.8" in printed
    assert "does not apply to Tied" in printed
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_a_topology_is_read_as_text():
    run("sysadmin n=3 topology=ring,star --structure unstructured --output t.csv")
    expected = [do.regret_constant(generators.sysadmin(3, name)).value for name in ("ring", "star")]
    assert pd.read_csv("t.csv").value.tolist() == pytest.approx(expected)


def test_a_files_lipschitz_constants_vary_and_its_store_follows_the_file():
    mdp = generators.smooth_random_mdp(12, 2)
    lipschitz = generators.smooth_random_structures(mdp)["lipschitz"]
    do.save(mdp, "m.json", structures={"smooth": lipschitz})
    line = "m.json L=5,50 --structure smooth+known-support --method envelope --store s.jsonl --output t.csv"
    run(line)
    structures = [dataclasses.replace(lipschitz, L=L) & do.KnownSupport() for L in (5, 50)]
    expected = [do.regret_constant(mdp, structure, "envelope").value for structure in structures]
    assert pd.read_csv("t.csv").value.tolist() == pytest.approx(expected)
    do.save(mdp.replace(rewards=mdp.rewards / 2), "m.json", structures={"smooth": lipschitz})
    with pytest.raises(do.InputError, match="different study"):
        run(line)


def test_lists_flags_and_reward_models_are_read():
    run("bandit means=[1,0.5],[1,0.75] --rewards gaussian:2 --output t.csv")
    assert pd.read_csv("t.csv").value.tolist() == pytest.approx([2 * 4 / 0.5, 2 * 4 / 0.25])
    run("river-swim n_states=3,4 ergodic=false,True --output t.csv --plot t.svg --heat-map")
    assert pd.read_csv("t.csv").ergodic.tolist() == [False, True] * 2


@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("two_clusters L=1", "neither a file nor a generator"),
        ("river_swim L=1", "no parameter 'L'; choose from n_states, ergodic"),
        ("two_cluster epsilon", "cannot read"),
        ("two_cluster epsilon=0:1:5:log", "cannot read"),
        ("two_cluster epsilon=0:1", "cannot read"),
        ("two_cluster L=1 L=2", "given twice"),
        ("two_cluster L=2,3 --heat-map --plot t.png", "exactly two"),
        ("two_cluster L=2 --store s --output t.xls", "use the suffix"),
        ("two_cluster L=2 --store s --plot t.doc", "cannot save a plot"),
        ("two_cluster L=2 --store s --output none/t.csv", "no folder"),
        ("two_cluster L=2 --structure lipshitz", "no structure 'lipshitz'"),
        ("two_cluster alpha=0.5 --structure tied", "tied has none"),
        ("two_cluster n_states=3", "no row was solved.*even number"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(tmp_path, line, message):
    with pytest.raises(do.InputError, match=message):
        run(line)
    assert not list(tmp_path.iterdir())
