"""No command loses a file, and what it prints of K holds."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

import del_opt as do
from tests.commands import run

posix_only = pytest.mark.skipif(os.name != "posix", reason="links and limits")
ARMS = do.generators.bandit([0.5, 0.2])
READING = "m.csv --reward-table r.csv --support s.csv"
OUTPUTS = {
    f"bound {READING}": ["table", "plot", "certificate", "programme", "flow"],
    f"compare {READING}": ["table", "plot"],
    f"simulate {READING}": ["output", "plot"],
    f"sweep {READING} L=1": ["output", "plot", "store"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.csv").write_text("state,action,next_state,probability\né,a,é,1\né,b,é,1\n", encoding="cp1252")
    Path("r.csv").write_text("state,action,reward\né,a,0.5\né,b,0.2\n", encoding="cp1252")
    Path("s.csv").write_text("state,action,next_state\né,a,é\né,b,é\n", encoding="cp1252")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def refusal(line):
    before = contents()
    message = run(*shlex.split(line))
    assert contents() == before
    return message


@pytest.mark.parametrize("command", OUTPUTS)
def test_no_output_replaces_an_input(command):
    for option in OUTPUTS[command]:
        for name in ("m.csv", "r.csv", "s.csv"):
            assert "one file" in refusal(f"{command} --{option} {name}")


@posix_only
def test_links_and_other_spellings_are_the_same_file():
    os.symlink("m.csv", "soft.csv")
    os.link("m.csv", "hard.csv")
    os.symlink(".", "here")
    os.symlink("new.csv", "ahead.json")
    for name in ("soft.csv", "hard.csv", "here/m.csv", f"../{Path.cwd().name}/m.csv", Path("m.csv").resolve()):
        assert "one file" in refusal(f"bound m.csv --table {name}")
    for name in ("new.csv", "here/new.csv", "ahead.json"):
        assert "one file" in refusal(f"bound m.csv --table new.csv --certificate {name}")
    assert "one file" in refusal("sweep rooms layout=m.csv --output m.csv")
    assert "one file" in refusal("sweep river_swim n_states=3 --store new.csv --output here/new.csv")


def test_nothing_replaces_a_store():
    table = do.sweep(lambda at: ARMS, {"at": [0]}, store="store.csv")
    shutil.copy("store.csv", "store.png")
    assert "store of a sweep" in refusal("sweep river_swim n_states=3 --output store.csv")
    assert "store of a sweep" in refusal("bound m.csv --plot store.png")
    assert "not the store" in refusal("sweep river_swim n_states=3 --store m.csv")
    for write in (do.export_table, lambda _, path: do.save(ARMS, path)):
        with pytest.raises(do.InputError, match="store of a sweep"):
            write(table, "store.csv")
    assert Path("store.csv").read_bytes() == Path("store.png").read_bytes()


@pytest.mark.parametrize("output", ["--programme k.txt", "--table k.xls", "--flow k.doc", "--certificate no/k.json"])
def test_a_bad_output_is_found_before_the_model_is_read(output):
    assert "k." in refusal(f"bound missing.json {output}")


def test_a_plot_that_needs_tex_is_refused_before_the_work(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "cannot save a plot as 'k.pgf'" in refusal("bound missing.json --plot k.pgf")


@posix_only
@pytest.mark.parametrize(
    "output",
    [
        *("programme k.lp", "programme k.mps", "table k.csv", "certificate k.json"),
        *(pytest.param(f"plot k.{suffix}", marks=pytest.mark.slow) for suffix in ("png", "jpg", "pdf", "svg")),
    ],
)
def test_a_write_that_is_cut_short_keeps_the_old_file(output, capsys):
    import resource

    do.save(ARMS, "arms.json")
    line = f"bound arms.json --{output}"
    assert run(*line.split()) == 0
    written = Path(output.split()[1])
    size = written.stat().st_size
    written.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - 5, limits[1]))
    try:
        message = refusal(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in message


@pytest.mark.parametrize(
    "command",
    ["bound", "compare", "check", "simulate --horizon 10 --seeds 1", "sweep --start é --horizon 1 stationary=true"],
)
def test_every_table_is_read_in_the_encoding(command):
    name, *options = command.split()
    assert "--encoding" in run(name, *READING.split(), *options)
    assert run(name, *READING.split(), *options, "--encoding", "cp1252") == 0


@pytest.mark.filterwarnings("ignore::del_opt.DelOptWarning")
def test_simulate_prints_every_digit_in_small_units(capsys):
    do.save(ARMS.replace(rewards=1e-12 * ARMS.rewards, reward_model=do.Gaussian(1e-12)), "small.json")
    assert run("simulate", "small.json", "--horizon", 10, "--seeds", 1, "--json") == 0
    (agent,) = json.loads(capsys.readouterr().out)["agents"]
    assert (agent["lower"], agent["upper"]) == pytest.approx([2e-12 / 0.3] * 2, rel=1e-9, abs=0)
