"""CSV models and logs, as programs and spreadsheets save them."""

import re

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from del_opt.files.logs import checked_log

HEADER = "state,action,next_state,probability,reward\n"
MODEL = HEADER + "1,wait,1,0.75,0.1\n1,wait,2,0.25,0.1\n1,push,2,1,0.25\n2,wait,1,0.5,1\n2,wait,2,0.5,0.5\n"
MDP = do.MDP(
    [[[0.75, 0.25], [0, 1]], [[0.5, 0.5], [0, 0]]],
    [[0.1, 0.25], [0.75, 0]],
    state_labels=[1, 2],
    action_labels=["wait", "push"],
)
LOG = "state,action,reward,next_state\n1,wait,0.5,2\n2,push,-0.125,1\n"
STEPS = {"state": [1, 2], "action": ["wait", "push"], "reward": [0.5, -0.125], "next_state": [2, 1]}


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def european(text):
    return text.replace(",", ";").replace(".", ",")


def numbered(text, form="{}"):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(f"{form.format(number)},{row}" for number, row in enumerate(rows, 1))


SAVED_AS = {
    "clean": lambda text: text,
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR and no last break": lambda text: text.strip().replace("\n", "\r"),
    "semicolons and decimal commas": european,
    "semicolons and points": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "quoted decimal commas": each_line(lambda line: '"' + line.replace(",", '","').replace(".", ",") + '"'),
    "header case and spaces": lambda text: text.replace("next_state", " Next State ").replace("action", "ACTION"),
    "spaces": lambda text: text.replace(",", " , "),
    "extra columns": each_line(lambda line: f'x,{line},"a, b",,'),
    "remarks of several lines": each_line(lambda line: f'{line},"see\n\n# 1,2,3,4,5,6\n1,2,3,4,5,6\n""so"""'),
    "empty cells after the first row": lambda text: re.sub(r"(?<=\d)\n", "," * 40 + "\n", text, count=1),
    "remarks with no heading": each_line(lambda line: line + (",," if "state" in line else ",,see above")),
    "columns reversed": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,,\n , ,,\n"),
    "titles": lambda text: 'sep=;\nA "state, action table, 2024;;;;\n;;;;\n' + european(text),
    "comments": lambda text: text.replace("\n", "\n# checked, twice\n") + "#end\n",
    "a footer": lambda text: text + "\nTotal,,,4,\nExported on 3 May: ok,,,,\n(5 rows)",
    "a footer with a comma": lambda text: text + "\nMade by hand, 2026\n",
    "row numbers with no heading": lambda text: numbered(text).replace(",", " "),
    "quoted row numbers": lambda text: numbered(text, '"{}"'),
    "a header that is a comment": lambda text: "# " + text.replace(",", " "),
    "whole numbers with a point": lambda text: re.sub(r"(?m)^(\d),", r"\1.0,", text),
    "percentages and fractions": lambda text: text.replace("0.75", "75%").replace("0.5", "1/2").replace("-", "−"),
}


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize("form", SAVED_AS)
def test_forms_of_one_table(written, form):
    assert do.load(written(SAVED_AS[form](MODEL))) == MDP
    assert do.load_log(written(SAVED_AS[form](LOG))).to_dict("list") == STEPS


def test_a_zero_row_is_an_unavailable_action(written):
    assert do.load(written(MODEL + "2,push,1,0,\n")) == MDP


@pytest.mark.parametrize(
    "labels", [["NA", "null", "nan"], ["01", "1", "001"], ["1", "1.0", "2"], ["1.1", "1.10", "1e3"], [10, 9, -1]]
)
def test_labels_stay_as_written_and_attached_in_any_row_order(written, labels):
    rows = [f"{label},go,{labels[at - 1]},1,{at / 4}\n" for at, label in enumerate(labels)]
    for order in (rows, rows[::-1]):
        mdp = do.load(written(HEADER + "".join(order)))
        at = [mdp.state_labels.index(label) for label in labels]
        assert mdp.rewards[at, 0].tolist() == [0, 0.25, 0.5]
        assert mdp.kernel.indices[at].tolist() == np.roll(at, 1).tolist()


def test_numbers_as_labels_are_sorted_by_value(written):
    mdp = do.load(written(HEADER + "10,0.5,2,1,0\n2,10.5,10,1,0\n2,2.5,2,1,0\n"))
    assert (mdp.state_labels, mdp.action_labels) == ((2, 10), ("0.5", "2.5", "10.5"))


def test_printed_rounding_is_reported(written):
    with pytest.warns(do.DelOptWarning, match="rescaled"):
        mdp = do.load(written(HEADER + "".join(f"{x},a,{y},0.333,1\n" for x in "xyz" for y in "xyz")))
    assert mdp.dense_kernel() == pytest.approx(np.full((3, 3), 1 / 3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL + "\n1,wait,1,0.75,0.1\n", r"'wait'\) sum to 1.75, not 1; line 8 repeats the next state of line 2"),
        (MODEL + "1,push,1,0.8,0\n", r"\(state 1, action 'push'\) sum to 1.8, not 1; see line 4, line 7"),
        (MODEL.replace("0.75", "-0.75"), r"line 2: .*\(state 1, action 'wait'\) is -0.75"),
        (MODEL.replace("0.75", "NaN"), "line 2: the probability is 'NaN'"),
        (MODEL.replace("0.75", "7_5"), "line 2: the probability '7_5' is not a number"),
        (MODEL.replace("1,0.25", "1,"), "line 4: the reward is empty"),
        (MODEL.replace("1,push", ",push"), "line 4: the state is empty"),
        (MODEL.replace("push,2", "push,3"), "line 4: the next state 3 has no action"),
        (MODEL.replace("push,2", "push,02"), "line 4: the next state '02' has no action"),
        (MODEL.replace("1,0.25", "1,4"), r"\(state 1, action 'push'\) is 4, outside.*bernoulli:0,4"),
        (MODEL.replace("1,0.25", "1,0,25"), "line 4 has 6 cells.*decimal commas"),
        (MODEL.replace("1,0.25", "1,0,25").replace("reward", "reward,"), "line 4 has 6 cells"),
        (MODEL.replace("1,0.25", "0.25"), "line 4 has 4 cells"),
        (MODEL.replace("1,0.25", '1,"0,25"'), r"mix points and commas.*line 2.*line 4"),
        (MODEL.replace("push", '"push'), "line 4 is not valid CSV"),
        (MODEL.replace("push", '"push').replace("2,wait,2", '2,"wait,2'), "line 4 is not valid CSV"),
        (MODEL.replace("\n", ",x\n").replace("1,0.25,x", "1,0.25"), "line 4 has 5 cells, but the header has 6"),
        (MODEL.replace("\n", ',"a\nb"\n#note\n').replace("1,push", ",push"), "line 10: the state is empty"),
        (european(MODEL).replace("1;0,25", "1;0.25"), r"mix points and commas.*line 4.*line 2"),
        (MODEL.replace("1,push,2,1,0.25", '"\n1,push,2,1,0.25\n"'), "line 4 has 1 cells"),
        (MODEL.replace("reward", "Reward,reward"), "'reward' appears 2 times"),
        (MODEL.replace("probability", "chance"), "'probability' is missing.*'chance'"),
        ("2,push,1,1,0\n" + MODEL, "line 1 looks like a row"),
        (european(HEADER) + "1;a;1;1;1.250\n", "'1.250' .line 2. may have a decimal mark or a thousands"),
        (HEADER + '1,a,1,1,"1,250"\n', "'1,250' .line 2. may have a decimal mark or a thousands"),
        (HEADER + '1,a,1,1,"1,250.5"\n', "without thousands separators"),
        (HEADER.strip() + ",del_opt_version\n1,a,1,1,0,5\n", "version 5 is newer"),
        (HEADER.strip() + ",reward_model\n1,a,1,1,0,joint\n1,b,1,1,0,gaussian\n", "must hold one value"),
        (MODEL + "2 push 1 1 0\n", "line 7 has 1 cells"),
        (MODEL + "2;push it;1;1;0\n", "line 7 has 1 cells"),
        (HEADER + "1,a,2,1,0,5\n2,a,1,1,0,25\n", "line 2 has 6 cells"),
        (HEADER, "no rows"),
        ("\n", "empty"),
    ],
)
def test_refusals_name_the_line(written, text, message):
    with pytest.raises(do.InputError, match=f"table.csv: .*{message}"):
        do.load(written(text))


@pytest.mark.parametrize("form", [str, european])
def test_floats_are_read_to_the_last_bit(written, form):
    rewards = np.random.default_rng(0).integers(2**63 - 2**52, size=2000).view(float).tolist()
    text = "state,action,next_state,reward\n" + "".join(f"1,a,1,{reward!r}\n" for reward in rewards)
    assert do.load_log(written(form(text))).reward.tolist() == rewards


def test_another_number_settles_the_decimal_mark(written):
    assert do.load_log(written("state;action;reward;next_state\n1;a;1.250;1\n1;a;0.5;1\n")).reward[0] == 1.25
    assert do.load_log(written("state;action;reward;next_state\n1;a;1,250;1\n")).reward[0] == 1.25


def test_a_saved_table_outlives_pandas_and_sorting(tmp_path):
    mdp = do.generators.random_mdp(5, 2).replace(reward_model=do.Bernoulli(-1, 3), precision=1e-6)
    do.save(mdp, tmp_path / "m.csv")
    frame = pd.read_csv(tmp_path / "m.csv", converters=dict.fromkeys(["probability", "reward"], float))
    frame.sort_values("probability").to_csv(tmp_path / "m.csv", sep=";", decimal=",")
    assert do.load(tmp_path / "m.csv") == mdp
    assert do.load(tmp_path / "m.csv").precision == 1e-6


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,Wait,0,2", "'wait' and 'Wait'"), ("01,wait,0,2", "'1' and '01'"), ("1,wait,0,NA", "'NA' may mark a missing")],
)
def test_a_log_refuses_labels_that_may_split_its_counts(written, row, message):
    with pytest.raises(do.InputError, match=message):
        do.load_log(written(LOG + row))


def test_a_dataframe_is_read_as_its_file_is(written):
    log = do.load_log(written(LOG))
    own = {"t": [0, 1], "Next State": [2.0, 1.0], "State": ["1", 2], "reward": ["0.5", "-1/8"]}
    frame = pd.DataFrame(own | {"action": pd.Categorical(["wait ", "push"])}, index=[7, 3])
    for given in (frame, log, log.convert_dtypes()):
        pd.testing.assert_frame_equal(checked_log(given), log)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (STEPS, "must be a DataFrame"),
        (pd.DataFrame(STEPS).drop(columns="action"), "'action' is missing"),
        (pd.DataFrame(STEPS)[:0], "no rows"),
        (pd.DataFrame(STEPS | {"next_state": [2, None]}, index=[4, 5]), "row 5: the next_state is empty"),
        (pd.DataFrame(STEPS | {"reward": [0, np.nan]}), "row 1: the reward is 'nan'"),
        (pd.DataFrame(STEPS | {"reward": [0, np.inf]}), "row 1: the reward is 'inf'"),
        (pd.DataFrame(STEPS | {"reward": [0, "high"]}), "row 1: the reward 'high' is not a number"),
    ],
)
def test_faults_in_a_dataframe_are_named(log, message):
    with pytest.raises(do.InputError, match=message):
        checked_log(log)
