"""A certificate without flows, whose weights are made feasible for its witnesses as they are written out."""

from collections.abc import Sequence

import numpy as np

from del_opt._support.arrays import Floats, entry_rows, read_only
from del_opt.constants.proofs.certificate import Certificate
from del_opt.divergences.witness import Witness
from del_opt.divergences.witness_table import information_of, weighted, weights_of
from del_opt.formulations.question import Question


def certificate_of(question: Question, witnesses: Sequence[Witness], upper: float, rates: Floats) -> Certificate:
    """Each weight is shrunk by as much as the pairs that its witness changes are overloaded."""
    information = information_of(question.mdp, witnesses)
    weights = weights_of(witnesses)
    pairs = question.suboptimal
    overloads = np.ones(len(question.gaps))
    overloads[pairs] = (information.T @ weights)[pairs] / question.targets.least_gaps[pairs]
    worst = np.ones(len(witnesses))
    np.maximum.at(worst, entry_rows(information.indptr), overloads[information.indices])
    witnesses = weighted(witnesses, weights / worst)
    lower = min(upper, weights_of(witnesses).sum())
    rates = read_only(np.where(question.plan.suboptimal, rates, 0))
    return Certificate(question.mdp, question.stated, question.plan.tie_tol, float(lower), upper, rates, witnesses)
