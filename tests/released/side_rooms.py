"""The studies behind two stores in files/, built with the released interface only.

Commit 4020d71 wrote store_partial.jsonl with `sweep(unfinished, POINTS, METHODS, store=...)`, so its last point
is missing. It wrote store_ergodic.jsonl with `sweep(side_room, ERGODIC_POINTS, METHODS, store=...)`.
"""

import numpy as np

import del_opt as do

POINTS = [{"leak": 0.0, "pay": 0.3}, {"leak": 0.1, "pay": 0.3}, {"leak": 0.0, "pay": 0.2}]
ERGODIC_POINTS = {"leak": [0.1, 0.2], "pay": 0.3}
METHODS = ["exact", "envelope"]


def side_room(leak, pay):
    """With no leak, optimal play never enters state 2."""
    rows = np.array([[[0.5, 0.5, 0], [0, 0, 1]], [[0.6, 0.4, 0], [0.1, 0.9, 0]], [[1, 0, 0], [0, 0, 1]]])
    return do.MDP((1 - leak) * rows + leak / 3, [[0.6, 0.2], [0.7, 0.4], [0.1, pay]])


def unfinished(leak, pay):
    if pay == 0.2:
        raise RuntimeError("the study stopped here")
    return side_room(leak, pay)
