"""Tables under other people's headers, in other containers, with episodes, and cut short."""

import json
import unicodedata
from io import StringIO

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from tests.commands import run

OURS = ["state", "action", "next_state", "probability", "reward"]
ROWS = """0,0,0,0.9,0.2
0,0,1,0.1,0.2
0,1,0,0.2,0.1
0,1,1,0.8,0.1
1,0,0,0.5,0.4
1,0,1,0.5,0.4
1,1,0,0.1,0.7
1,1,1,0.9,0.7
"""
MDP = do.MDP([[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.1, 0.9]]], [[0.2, 0.1], [0.4, 0.7]])
FRAME = pd.read_csv(StringIO(ROWS), names=OURS)
EPISODE = """state,action,next_state,probability,reward,done
start,safe,end,1,0.2,True
start,walk,near,1,0,False
near,back,start,1,0,False
near,finish,end,0.8,1,True
near,finish,near,0.2,0,False
"""
RESTARTED = do.MDP(
    [[[1, 0], [0, 1], [0, 0], [0, 0]], [[0, 0], [0, 0], [1, 0], [0.8, 0.2]]],
    [[0.2, 0, 0, 0], [0, 0, 0, 0.8]],
    state_labels=["start", "near"],
    action_labels=["safe", "walk", "back", "finish"],
)


@pytest.fixture
def written(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "header",
    [
        "idstatefrom,idaction,idstateto,probability,reward",
        "stateFrom,action,stateTo,prob,reward",
        "s,a,sp,p,r",
        "From,Action,To,P,Reward",
        "s,a,s',Pr,R",
    ],
)
def test_common_headers(written, header):
    assert do.load(written(f"{header}\n{ROWS}")) == MDP
    assert do.load(FRAME.set_axis(header.split(","), axis=1)) == MDP


def test_our_own_names_win_over_others(written):
    assert do.load(FRAME.assign(to="x", p=7, r=3)) == MDP


def test_other_headers_are_mapped(written):
    path = written("origin,move,goal,probability,pay\n" + ROWS)
    with pytest.raises(do.InputError, match=r"'state' is missing.*columns=\{'state'.*--columns state="):
        do.load(path)
    assert do.load(path, columns={"state": "Origin", "action": "move", "next_state": "goal", "reward": 4}) == MDP
    assert do.load(path, columns=OURS) == MDP


@pytest.mark.parametrize(
    "form", [str, lambda text: text.replace(",", "  "), lambda t: t.replace(",", ";").replace(".", ",")]
)
def test_a_table_with_no_header(written, form):
    path = written(form(ROWS))
    with pytest.raises(do.InputError, match="If there is no header"):
        do.load(path)
    assert do.load(path, columns=OURS) == do.load(path, columns=dict(zip(OURS, range(5), strict=True))) == MDP
    assert do.load(FRAME.set_axis(range(5), axis=1).assign(remark="x"), columns=[*OURS, "_"]) == MDP


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"origin": "state"}, "must use our names"),
        ({"state": "origin"}, "'state' is the column 'origin', but the table has"),
        ({"state": "action", "action": "action"}, "two of our names"),
        ({"state": 9}, "columns are 0 to 4"),
        (OURS[:4], "names 4 columns, but the table has 5"),
        ("state", "must be a dict"),
    ],
)
def test_faults_in_columns(columns, message):
    with pytest.raises(do.InputError, match=message):
        do.load(FRAME, columns=columns)


def test_frames_and_workbooks(tmp_path):
    assert do.load(FRAME.set_index(OURS[:3]).sample(frac=1, random_state=0)) == do.load(FRAME.convert_dtypes()) == MDP
    assert do.load(FRAME.astype({"probability": "f4", "reward": "f4"})).precision > 1e-8
    with pd.ExcelWriter(path := tmp_path / "m.xlsx") as book:
        pd.DataFrame({"About": ["the state of things"]}).to_excel(book, sheet_name="About")
        FRAME.drop(columns="reward").to_excel(book, sheet_name="Moves", startrow=2, startcol=1)
        FRAME[["state", "action", "reward"]].to_excel(book, sheet_name="Pay", index=False)
    assert do.load(path, rewards=path) == MDP
    with pd.ExcelWriter(path) as book:
        FRAME.to_excel(book, sheet_name="March")
        FRAME.to_excel(book, sheet_name="April")
    with pytest.raises(do.InputError, match="'March' and 'April'"):
        do.load(path)


def test_separate_rewards(written):
    moves, by_pair = FRAME.drop(columns="reward"), FRAME.groupby(["state", "action"]).reward.first()
    wide = by_pair.unstack().iloc[::-1, ::-1]
    for rewards in (by_pair, by_pair.reset_index()[::-1], wide, wide.reset_index(), FRAME, written(by_pair.to_csv())):
        assert do.load(moves, rewards=rewards) == MDP
    assert do.load(moves, rewards=pd.Series({1: 0.4, 0: 0.2})).rewards.tolist() == [[0.2, 0.2], [0.4, 0.4]]
    for rewards, message in (
        (by_pair[1:], r"no row for \(state 0, action 0\)"),
        (pd.Series({0: 0.1, 1: 0.2, 2: 0.3}), "state 2, which no transition has"),
        (FRAME[["state", "reward"]], "different rewards"),
    ):
        with pytest.raises(do.InputError, match=message):
            do.load(moves, rewards=rewards)
    with pytest.raises(do.InputError, match="--reward-table"):
        do.load(moves)


def test_an_outcome_index_is_never_summed_in_silence():
    other = FRAME.assign(reward=0.5)
    both = pd.concat([FRAME.assign(idoutcome=0), other.assign(idoutcome=1)])
    halves = both.assign(probability=both.probability / 2)
    for table in (both, halves):
        with pytest.raises(do.InputError, match=r"'idoutcome' has 2 values.*--outcome 0"):
            do.load(table)
    assert do.load(both, outcome=0) == do.load(FRAME.assign(idoutcome=3)) == MDP
    assert do.load(halves, columns={"outcome": None}).rewards == pytest.approx(MDP.rewards / 2 + 0.25)
    for heading in ("model", "scenario", "outcome"):
        for table in (both, halves):
            with pytest.raises(do.InputError, match="may tell several models apart"):
                do.load(table.rename(columns={"idoutcome": heading}))
    assert do.load(FRAME.assign(outcome=["fails", "works"] * 4)) == MDP
    with pytest.raises(do.InputError, match="row 0: the idoutcome is missing"):
        do.load(both.assign(idoutcome=["#N/A", *both.idoutcome[1:]]), outcome=0)


@pytest.mark.parametrize(
    "text",
    [
        EPISODE,
        EPISODE + "end,back,near,1,0,False\nend,finish,end,1,0.9,True\n",
        EPISODE.replace("done", "Terminal").replace("True", "1").replace("False", "0").replace(",end,", ",,"),
        EPISODE.replace(",done", ",remark"),
        EPISODE.replace(",done", ",remark") + "end,safe,end,1,0,\n",
    ],
)
def test_episodes_restart(written, text):
    mdp = do.load(written(text), start="start")
    assert mdp == RESTARTED
    assert "restarts at 'start'" in mdp.notes[0]
    assert do.regret_constant(mdp).value == pytest.approx(2.35933, rel=1e-5)


def test_an_episode_asks_where_to_restart(written):
    with pytest.raises(do.InputError, match=r"'done' ends episodes.*--start"):
        do.load(written(EPISODE))
    with pytest.raises(do.InputError, match="'maybe' is not true or false"):
        do.load(written(EPISODE.replace("True", "maybe")))
    absorbing = do.load(written(EPISODE + "end,safe,end,1,0,True\n"), columns={"done": None})
    assert "restart(mdp, start)" in str(do.regret_constant(absorbing))
    assert do.restart(absorbing, "start") == do.restart(absorbing, [1, 0, 0], terminal=["end"]) == RESTARTED


def test_labels_that_look_alike(written):
    header = ",".join(OURS) + "\n"
    for other in ("Low stock", "low  stock", "lowstock"):
        with pytest.warns(do.DelOptWarning, match=f"'low stock' and '{other}'"):
            mdp = do.load(written(f"{header}low stock,a,{other},1,0\n{other},a,low stock,1,1\n"))
        assert "count as two" in mdp.notes[0]
    with pytest.raises(do.InputError, match=r"sum to 0\.5.*'run' and 'Run'"):
        do.load(written(f"{header}x,run,x,0.5,0\nx,Run,x,0.5,0\n"))
    assert not do.load(written(f"{header}1 11,a,11 1,1,0\n11 1,a,1 11,1,1\n")).notes


def test_unicode_spellings_are_one_label(written):
    header, one, two = ",".join(OURS) + "\n", "régler", unicodedata.normalize("NFD", "régler")
    mdp = do.load(written(f"{header}x,{two},x,0.5,0\nx,{one},x,0.5,1\n"))
    assert (mdp.action_labels, mdp.pair_index("x", two)) == ((one,), 0)
    assert mdp == mdp.replace(action_labels=[two])
    with pytest.warns(do.DelOptWarning, match="count as two"):
        assert do.load(written(f"{header}x,{two},x,1,0\nx,{one},x,1,1\n")).n_actions == 2


def test_percentages_are_named():
    with pytest.raises(do.InputError, match="look like percentages"):
        do.load(FRAME.assign(probability=100 * FRAME.probability))
    with pytest.raises(do.InputError, match="look like percentages"):
        do.MDP(100 * MDP.transitions, MDP.rewards)


@pytest.mark.parametrize("mdp", [MDP, do.generators.random_mdp(3, 2), do.generators.random_mdp(1, 5)])
def test_a_file_cut_in_its_last_row(written, tmp_path, mdp):
    do.save(mdp, tmp_path / "whole.csv")
    saved = (tmp_path / "whole.csv").read_text()
    with pytest.raises(do.InputError, match="cut off"):
        do.load(written(saved[: saved.rindex(",") - 1]))
    text = "\n".join(line.rpartition(",")[0] for line in saved.splitlines())  # with no version, it ends in a reward
    assert do.load(written(text)) == mdp
    last_cell = text.rindex(",") + 1
    for length in range(text.rindex("\n") + 2, min(len(text), last_cell + 10)):
        if mdp.n_states > 1 or text[last_cell:length] != "0":  # A lone 0 is a number like any other.
            with pytest.raises(do.InputError):
                do.load(written(text[:length]))


def test_a_log_under_short_names(written):
    log = written("s,a,r,sp\n1,1,0,2\n2,1,10,1\n1,2,0,1\n1,1,5,2\n2,2,0,2\n")
    estimate = do.estimate_mdp(log, reward_model=do.Bernoulli(0, 20))
    assert estimate.mdp.rewards.tolist() == [[2.5, 0], [10, 0]]
    bare = written(log.read_text().partition("\n")[2], "bare.csv")
    assert do.load_log(bare, columns=["state", "action", "reward", "next_state"]).equals(do.load_log(log))


def test_a_log_of_episodes():
    episodes = [("x", "go", 0, "y", False), ("y", "go", 1, None, True), ("y", "go", 0, "goal", True)] * 4
    log = pd.DataFrame(episodes, columns=["s", "a", "r", "sp", "done"])
    estimate = do.estimate_mdp(log).mdp
    assert estimate.dense_kernel().tolist() == [[0, 1], [0.5, 0.5]]
    assert "restart" in estimate.notes[0]
    with pytest.raises(do.InputError, match="not in the order of play"):
        do.estimate_mdp(log.sort_values("s"))
    assert do.estimate_mdp(log.sort_values("s"), start="x").mdp.dense_kernel().tolist() == [[0, 1], [1, 0]]
    unmarked = log.drop(columns="done").fillna("goal")
    assert do.estimate_mdp(unmarked, start="x").mdp.dense_kernel().tolist() == [[0, 1], [1, 0]]


def test_the_commands_take_the_same_options(written, capsys):
    def value(*arguments):
        assert run("bound", *arguments, "--json") == 0
        return json.loads(capsys.readouterr().out)["value"]

    theirs = written("idstatefrom,idaction,idstateto,probability,reward\n" + ROWS)
    assert value(theirs, "--rewards", "bernoulli:0,1") == pytest.approx(2.70292, rel=1e-5)
    assert value(written(ROWS), "--columns", ",".join(OURS)) == pytest.approx(2.70292, rel=1e-5)
    moves = written(FRAME.drop(columns="reward").rename(columns={"state": "here"}).assign(idoutcome=1).to_csv())
    options = "--columns", "state=here", "--reward-table", written(FRAME.to_csv(), "pay.csv"), "--outcome", "1"
    assert value(moves, *options) == pytest.approx(2.70292, rel=1e-5)
    for command in (["check"], ["compare"], ["simulate", "--horizon", "10", "--seeds", "1"]):
        assert run(*command, moves, *options) == 0
    capsys.readouterr()
    assert value(written(EPISODE), "--start", "start") == pytest.approx(2.35933, rel=1e-5)
    assert "--columns takes" in run("bound", theirs, "--columns", "state=a,action")
    assert np.isfinite(value(written(EPISODE + "end,safe,start,1,0,True\n"), "--columns", "done="))
