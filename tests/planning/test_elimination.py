"""The compiled solver of small dense chains, against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

from del_opt._support.interpreted import interpret
from del_opt.planning.elimination import gain_and_bias


@pytest.mark.parametrize("anchor", [0, 2, 5])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_stiff_chain_keeps_its_digits(anchor, unit):
    """On a line, the flows across each cut balance, and so do the rewards less the gain."""
    ups = [0.3, 1e-18, 0.25, 0.5, 1e-15]
    downs = [0.5, 3e-18, 0.125, 0.25, 2e-15]
    rewards = unit * np.array([0.1, 0.9, 0.4, 0.0, 0.3, 0.7])
    law = [Fraction(1)]
    for up, down in zip(ups, downs, strict=True):
        law.append(law[-1] * Fraction(up) / Fraction(down))
    gain = np.dot(law, list(map(Fraction, rewards))) / sum(law)
    surpluses = np.cumsum([share * (Fraction(reward) - gain) for share, reward in zip(law, rewards, strict=True)])
    heights = np.cumsum([0, *(-surpluses[state] / law[state] / Fraction(ups[state]) for state in range(5))])

    bias = np.zeros(6)
    moves = np.diag(ups, 1) + np.diag(downs, -1)
    found = interpret(gain_and_bias.py_func, (moves, anchor, rewards.copy(), bias))
    assert found == pytest.approx(float(gain), rel=1e-14, abs=0)
    assert bias == pytest.approx((heights - heights[anchor]).astype(float), rel=1e-12, abs=0)
