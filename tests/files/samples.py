"""One small machine, as arrays, as a table and as a log."""

import numpy as np
import pandas as pd

import del_opt as do

STATES, ACTIONS = ["good", "worn"], ["run", "mend"]
P = np.array([[[0.75, 0.25], [1, 0]], [[0.125, 0.875], [0.5, 0.5]]])
VALUES = np.array([[0.1, 0.4], [0.7, 0.8]])
TABLE = pd.DataFrame(
    [(STATES[x], ACTIONS[a], STATES[y], P[x, a, y], VALUES[x, a]) for x, a, y in np.argwhere(P)],
    columns=["state", "action", "next_state", "probability", "reward"],
)
FORMS = ("frame", "csv", "tsv", "xlsx")


def machine(rewards=VALUES, **options):
    return do.MDP(P, rewards, state_labels=STATES, action_labels=ACTIONS, **options)


def played(steps=120, ending=0.0, limit=None):
    """A log in the order of play. After a step that is `terminated` or `truncated`, play starts again at "good"."""
    rng = np.random.default_rng(0)
    rows, state, age = [], 0, 0
    for _ in range(steps):
        action = rng.integers(2)
        reached = rng.choice(2, p=P[state, action])
        ends, age = rng.random() < ending, age + 1
        cut = age == limit and not ends
        paid = float(rng.random() < VALUES[state, action])
        rows.append((STATES[state], ACTIONS[action], paid, STATES[reached], ends, cut))
        state, age = (0, 0) if ends or cut else (reached, age)
    return pd.DataFrame(rows, columns=["state", "action", "reward", "next_state", "terminated", "truncated"])


def in_form(frame, form, folder):
    if form == "frame":
        return frame
    path = folder / f"table.{form}"
    if form == "xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False, sep="\t" if form == "tsv" else ",")
    return path
