"""A column or a value of a log that could change the answer is used or refused."""

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from tests.files.samples import ACTIONS, FORMS, STATES, TABLE, in_form, played

FOUR = ["state", "action", "reward", "next_state"]
LOG = played()[FOUR]
EPISODES = played(ending=0.2, limit=4)
RESTARTED = EPISODES.assign(next_state=EPISODES.next_state.mask(EPISODES.terminated, "good"))[FOUR]


def estimated(log, **options):
    return do.estimate_mdp(log, states=STATES, actions=ACTIONS, **options).mdp


@pytest.mark.parametrize("form", FORMS)
def test_a_counted_log_is_the_log_that_it_counts(form, tmp_path):
    counted = LOG.value_counts().reset_index()
    never = pd.DataFrame([("new", "fly", 1, "new", 0)], columns=counted.columns)
    source = in_form(pd.concat([counted, never]), form, tmp_path)
    assert estimated(source) == estimated(do.load_log(source)) == estimated(LOG)
    assert do.estimate_mdp(source).visits.sum() == len(LOG)


def test_a_counted_log_is_resampled_as_its_steps():
    counted = LOG.groupby(FOUR).size().reset_index(name="n")
    options = {"resamples": 2, "states": STATES, "actions": ACTIONS}
    found = do.resample_constant(counted, columns={"count": "n"}, **options)
    assert found.interval == do.resample_constant(LOG, **options).interval


def test_a_counted_log_of_episodes_needs_a_start():
    counted = EPISODES.value_counts().reset_index()
    assert estimated(counted, start="good") == estimated(RESTARTED)
    with pytest.raises(do.InputError, match="start=STATE"):
        estimated(counted)


@pytest.mark.parametrize(
    "log",
    [
        EPISODES.rename(columns={"terminated": "terminations", "truncated": "truncations"}),
        EPISODES.rename(columns={"terminated": "done"}),
        EPISODES.assign(dones=EPISODES.terminated | EPISODES.truncated),
        EPISODES.assign(dones=EPISODES.terminated | EPISODES.truncated, timeouts=EPISODES.truncated * 1.0).drop(
            columns=["terminated", "truncated"]
        ),
    ],
)
def test_a_time_limit_is_no_end(log):
    assert estimated(log) == estimated(log, start="good") == estimated(RESTARTED)


def test_a_time_limit_that_hides_the_next_state():
    log = played(400, limit=4)
    with pytest.raises(do.InputError, match="looks like the start of the next episode"):
        estimated(log.assign(next_state=log.next_state.mask(log.truncated, "good")))


ENDING = played(ending=0.2)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (TABLE, "this is a model and no log"),
        (TABLE.rename(columns={"probability": "P(s'|s,a)"}), "this is a model and no log"),
        (LOG.groupby(FOUR).size().reset_index(), "'0' may say how often"),
        (LOG.assign(weight=np.arange(120) % 3), r"columns=\{'count': 'weight'\}"),
        (LOG.value_counts().reset_index(name="Anzahl"), "since no row repeats"),
        (LOG.assign(count=0.5), "no number of steps"),
        (LOG.assign(count=-1), "no number of steps"),
        (LOG.assign(count=[None] + [2] * 119), "row 0: the count"),
        (LOG.assign(count=np.arange(120)), "may number the steps"),
        (LOG.assign(discount=0.99), "may hold a discount"),
        (LOG.assign(horizon=10), "may hold a horizon"),
        (LOG.assign(available=LOG.index > 0), "which actions are available"),
        (LOG.assign(scenario=LOG.index % 2), "several models"),
        (LOG.assign(reward_model="gaussian:1"), "declare the reward model"),
        (ENDING.rename(columns={"terminated": "game_over"}), "may end episodes"),
        (ENDING.rename(columns={"terminated": "vorbei"}), "where episodes end"),
        (ENDING[FOUR].assign(weiter=1 - ENDING.terminated), "where episodes end"),
        (ENDING[FOUR].assign(episode=ENDING.terminated.shift(fill_value=False).cumsum()), "where episodes end"),
        (ENDING.assign(terminated=ENDING.terminated.astype(object).mask(LOG.index == 7)), "row 7: .* is empty"),
    ],
)
def test_a_column_that_would_go_unread(log, message):
    with pytest.raises(do.InputError, match=message):
        do.estimate_mdp(log)


def test_columns_that_change_nothing():
    log = played(limit=4)[FOUR]
    harmless = {
        "step": log.index % 4,
        "episode": log.index // 4,
        "step_count": log.index,
        "greedy": log.index % 7 > 0,
        "action_prob": 0.5,
        "epsilon": 0.1,
        "cumulative_reward": log.reward.cumsum(),
        "time": pd.date_range("2024-01-01", periods=len(log)),
        "weight": 1,
        "info": [{}] * len(log),
    }
    assert estimated(log.assign(**harmless)) == estimated(log)
    assert estimated(ENDING, columns={"done": None}) == estimated(ENDING[FOUR])


@pytest.mark.parametrize("column", ["state", "action", "next_state"])
@pytest.mark.parametrize("cell", ["NA", "nan", "None", "#N/A", "#REF!", "NULL", "?", "*"])
def test_a_missing_label_is_refused_at_its_lines(column, cell, tmp_path):
    log = LOG.assign(**{column: LOG[column].mask(LOG.index.isin([3, 8]), cell)})
    with pytest.raises(do.InputError, match=r"line 5, line 10: the \w+ .* may (mark a missing|be a wildcard)"):
        do.load_log(in_form(log, "csv", tmp_path), start="good")


@pytest.mark.parametrize("other", ["Run", "run.", "r un", "ｒｕｎ", "#run", "**run**", "<b>run</b>&nbsp;"])
def test_a_second_spelling_is_refused(other):
    log = LOG.assign(action=LOG.action.mask(LOG.index == 5, other))
    with pytest.raises(do.InputError, match="row 5: the action"):
        do.load_log(log)


def test_labels_that_are_real():
    for actions in (["none", "all"], ["+", "-"], ["a", "A"], ["NA", "EU"]):
        log = LOG.replace(dict(zip(ACTIONS, actions, strict=True)))
        found = do.estimate_mdp(log, states=STATES, actions=actions).mdp
        assert found == estimated(LOG).replace(action_labels=actions)
    assert set(do.load_log(LOG.replace({"run": "none", "mend": "all"})).action) == {"none", "all"}


def test_a_log_given_as_a_model():
    with pytest.raises(do.InputError, match=r"it is a log.*estimate_mdp\(path\)"):
        do.load(LOG)


def test_text_in_another_encoding(tmp_path):
    for encoding in ("cp1252", "utf-16"):
        for frame, read in ((LOG, do.load_log), (TABLE, do.load)):
            frame.replace("worn", "usé").to_csv(path := tmp_path / "table.csv", index=False, encoding=encoding)
            with pytest.raises(do.InputError, match=r"not UTF-8 text.*encoding=.*--encoding"):
                read(path)
            assert "usé" in str(getattr(found := read(path, encoding=encoding), "state_labels", found))
    with pytest.raises(do.InputError, match="unknown encoding"):
        do.estimate_mdp(path, encoding="latin-99")
