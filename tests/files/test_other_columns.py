"""A column of a model that could change the answer is used or refused."""

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from del_opt.files.supports import read_support
from tests.files.samples import FORMS, TABLE, VALUES, in_form, machine

ONE_ROW = TABLE.index == 2
MOVES = TABLE.drop(columns="reward")
PAY = TABLE.groupby(["state", "action"], as_index=False).reward.first()


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("discount", 0.9),
        ("Discount factor", [0.9] + [None] * 6),
        ("gamma", 0.9),
        ("beta", 0.9),
        ("Horizon", 5),
        ("isFinal", ONE_ROW * 1),
        ("episode_end", np.where(ONE_ROW, "yes", "no")),
        ("absorbing", ONE_ROW),
        ("kind", np.where(ONE_ROW, "terminal", "plain")),
        ("fertig", ONE_ROW),
        ("truncations", ONE_ROW),
        ("valid", ~ONE_ROW * 1),
        ("forbidden", ONE_ROW * 1),
        ("weight", np.arange(7)),
        ("sojourn_time", np.arange(7)),
        ("reward_std", 0.5),
        ("terminal_reward", ONE_ROW * 0.5),
        ("Holding cost (EUR)", 0.5),
        ("sense", "min"),
    ],
)
def test_a_column_that_would_go_unread(heading, cells, tmp_path):
    for form in ("frame", "csv"):
        source = in_form(TABLE.assign(**{heading: cells}), form, tmp_path)
        with pytest.raises(do.InputError, match="would not be read") as refusal:
            do.load(source)
        assert f"columns={{{heading!r}: None}}" in str(refusal.value)
        assert do.load(source, columns={heading: None}) == machine()


def test_columns_that_change_nothing():
    harmless = {
        "comment": "the end",
        "id": np.arange(7),
        "checked": True,
        "last_changed": "2024-05-01",
        "cost_centre": "north",
        "discount": 1,
        "truncated": False,
        "count": TABLE.probability * 80,
        "n_samples": 40,
        "expected_reward": 0.3,
        "duration": 2,
        "bonus": None,
        "details": [{"a": 1}] * 7,
    }
    assert do.load(TABLE.assign(**harmless)) == machine()


def test_a_column_that_agrees_with_the_question():
    assert do.load(TABLE.assign(discount=0.9), discount=0.9, start="good") == do.load(TABLE, discount=0.9, start="good")
    assert do.load(TABLE.assign(horizon=4), horizon=4, start="good").horizon == 4
    assert do.load(TABLE.assign(sigma=2), reward_model=do.Gaussian(2)) == machine(reward_model=do.Gaussian(2))
    with pytest.raises(do.InputError, match="may hold a discount"):
        do.load(TABLE.assign(discount=np.where(ONE_ROW, 0, 0.9)), discount=0.9, start="good")


def test_a_criterion_beside_the_table(tmp_path):
    text = TABLE.to_csv(index=False)
    for number, stated in enumerate(["discount: 0.9\n" + text, text + "# gamma = 0.9\n"]):
        (tmp_path / f"{number}.csv").write_text(stated)
    with pd.ExcelWriter(tmp_path / "2.xlsx") as book:
        TABLE.to_excel(book, sheet_name="Moves")
        pd.DataFrame({"start": ["good"], "discount": [0.9]}).to_excel(book, sheet_name="Settings", index=False)
    with_attrs = TABLE.copy()
    with_attrs.attrs["discount_factor"] = 0.9
    for source in (*tmp_path.iterdir(), with_attrs):
        with pytest.raises(do.InputError, match=r"states the discount 0\.9"):
            do.load(source)
        assert do.load(source, discount=0.9, start="good").mdp == do.load(source, columns={"discount": None})


def test_a_title_that_says_to_minimise(tmp_path):
    (path := tmp_path / "m.csv").write_text("values: cost\n" + TABLE.to_csv(index=False))
    with pytest.raises(do.InputError, match="line 1 says to minimise"):
        do.load(path)
    assert do.load(path, columns={"cost": "reward"}).rewards == pytest.approx(-VALUES)


@pytest.mark.parametrize("form", FORMS)
def test_available_switches_actions_off(form, tmp_path):
    junk = TABLE.assign(
        available=~ONE_ROW, reward=TABLE.reward.mask(ONE_ROW), next_state=TABLE.next_state.mask(ONE_ROW)
    )
    assert do.load(in_form(junk, form, tmp_path)) == machine(available=[[1, 0], [1, 1]])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"available": TABLE.index != 0}, "row 0: .* give all rows of a pair one value"),
        ({"available": [True, True, None, True, True, True, True]}, "row 2: the available is empty"),
        ({"done": [False, True, None, False, False, False, False]}, "row 2: the done is empty"),
        ({"terminated": ONE_ROW, "terminal": ~ONE_ROW}, "'terminal' may end episodes"),
    ],
)
def test_flags_in_doubt(column, message):
    with pytest.raises(do.InputError, match=message):
        do.load(TABLE.assign(**column), start="good")


@pytest.mark.filterwarnings("ignore:This MDP is degenerate")
@pytest.mark.parametrize("heading", ["dones", "terminations", "Is terminated"])
def test_spellings_of_done(heading):
    marks = np.where(TABLE.index.isin([3, 4]), "TRUE", "")
    assert do.load(TABLE.assign(**{heading: marks}), start="good").dense_kernel()[2].tolist() == [1, 0]


@pytest.mark.parametrize("options", [{}, {"horizon": 3}])
def test_a_reward_at_a_terminal_state(options):
    rows = [("a", "go", "goal", 1, 0, True), ("goal", "go", "goal", 1, 1, True)]
    table = pd.DataFrame(rows, columns=[*TABLE, "done"])
    with pytest.raises(do.InputError, match="row 1: episodes end at the terminal state 'goal'"):
        do.load(table, start="a", **options)
    unmarked = table.drop(columns="done")
    if options:
        assert do.load(unmarked, start="a", **options).mdp.rewards.tolist() == [[0], [1]]
    else:
        with pytest.raises(do.InputError, match="would never be counted"):
            do.load(unmarked, start="a")


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        (PAY.assign(available=[1, 1, 0, 1]), "Move it to the table of transitions"),
        (PAY.assign(done=[1, 0, 0, 0]), "Move it to the table of transitions"),
        (PAY.assign(discount=0.9), "may hold a discount"),
        (PAY.assign(probability=0.5), "the chance of each reward"),
        (PAY[::2].rename(columns={"action": "move"}), "may hold the action of each reward"),
        (PAY.replace("worn", "*"), "wildcards are not read"),
    ],
)
def test_the_columns_of_a_table_of_rewards(rewards, message):
    with pytest.raises(do.InputError, match=message):
        do.load(MOVES, rewards=rewards)


def test_a_table_of_rewards_with_no_header(tmp_path):
    np.savetxt(path := tmp_path / "pay.csv", VALUES, delimiter=",")
    with pytest.raises(do.InputError, match="A table of rewards needs a header"):
        do.load(MOVES, rewards=path)


def test_a_misspelt_heading_beside_a_table_of_rewards():
    with pytest.raises(do.InputError, match="'endz', which neither table has"):
        do.load(MOVES, rewards=PAY, columns={"done": "endz"})


def test_the_columns_of_a_support():
    moves = TABLE.iloc[:, :3]
    assert read_support(moves.assign(available=~ONE_ROW), machine()).mask.nnz == 6
    for table, message in (
        (moves.assign(forbidden=ONE_ROW), "column `allowed`"),
        (moves.assign(count=~ONE_ROW * 5), "column `allowed`"),
        (moves.assign(allowed=[1, 1, None, 1, 1, 1, 1]), "is empty"),
        (pd.concat([moves.assign(allowed=True), moves[:1].assign(allowed=False)]), "another row allows"),
        (moves.assign(p=-1), "must not be negative"),
    ):
        with pytest.raises(do.InputError, match=message):
            read_support(table, machine())
