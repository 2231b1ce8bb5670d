"""Which structures are known to lie inside which."""

import numpy as np
import pytest

import del_opt as do
from del_opt.structures.nesting import is_inside

MDP = do.MDP([[[1, 0], [0.5, 0.5]], [[1, 0], [0.5, 0.5]]], [[0.6, 0.3], [0.6, 0.3]])
OTHER_PAY = do.MDP(MDP.transitions, [[0.6, 0.9], [0.6, 0.3]])
RARE_MOVE = do.MDP([[[1 - 1e-13, 1e-13], [0.5, 0.5]], [[1, 0], [0.5, 0.5]]], MDP.rewards)
MOVES = MDP.transitions > 0
WIDER = MOVES | (np.arange(2) == 0)[:, None, None]
FEATURES = np.stack([MDP.rewards, np.eye(2)], axis=2)


def smooth(points=(0, 1), **constants):
    return do.Lipschitz(points, [0, 1], **{"L": 1, "L_action": 1} | constants)


class Looser(do.KnownTransitions):
    freedom = do.Unstructured().freedom


class Tighter(do.Unstructured):
    freedom = do.KnownRewards().freedom


class MoreThanItsParts(type(smooth() & do.KnownRewards())):
    def violation(self, mdp, rows, means):
        return 1.0


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        (Tighter(), do.Unstructured()),
        (do.KnownTransitions(), do.KnownSupport()),
        (do.KnownSupport(), do.Support(WIDER)),
        (do.Support(MOVES), do.Support(WIDER)),
        (smooth() & do.Unimodal() & do.KnownRewards(), do.KnownRewards() & do.Unimodal()),
        (smooth() & do.KnownTransitions(), smooth(L=2) & do.KnownSupport()),
        (smooth(L_reward=0.5), smooth()),
        (smooth((0, 0.25), L=3), smooth()),
        (smooth((0, 0.5), alpha=2), smooth((0, 0.5))),
        (do.Tied([[0, 1], [0, 1]]), do.Tied([[5, 1], [5, 2]])),
        (do.LinearRewards(FEATURES[..., :1]), do.LinearRewards(FEATURES)),
        (do.Candidates([MDP, OTHER_PAY]), do.KnownTransitions()),
        (do.Candidates([MDP]), do.Candidates([OTHER_PAY, MDP])),
    ],
)
def test_a_proper_subset_is_inside_and_not_around(inner, outer):
    assert is_inside(inner, outer, MDP)
    assert not is_inside(outer, inner, MDP)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (do.KnownRewards(), do.KnownTransitions()),
        (Looser(), do.KnownSupport()),
        (Tighter(), do.KnownTransitions()),
        (smooth(L=2), smooth(L_action=2)),
        (smooth(L=2, L_reward=0.5), smooth()),
        (do.Tied([[0, 1], [0, 2]]), do.Tied([[0, 1], [2, 1]])),
        (do.Candidates([MDP, RARE_MOVE]), do.KnownSupport()),
        (do.KnownRewards(), MoreThanItsParts((do.KnownRewards(),))),
        (do.Support(np.ones((3, 2, 3))), do.KnownSupport()),
    ],
)
def test_no_nesting_is_claimed_that_may_be_false(first, second):
    assert not is_inside(first, second, MDP)
    assert not is_inside(second, first, MDP)
