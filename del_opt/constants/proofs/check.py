"""Both ends of a certificate, within the setting that `terms` gives it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from del_opt.constants.proofs.certificate import Certificate
from del_opt.constants.proofs.lower import lower_flaws, lower_flaws_with_flows
from del_opt.constants.proofs.multipliers import Multipliers
from del_opt.constants.proofs.network import Network
from del_opt.constants.proofs.setting import ROUNDING, Setting
from del_opt.constants.proofs.shapes import Damaged
from del_opt.constants.proofs.upper import upper_flaws, upper_flaws_with_flows
from del_opt.divergences.witness_table import weights_of
from del_opt.errors import GainError, SolverError, StructureError

DEFAULT_TOL = 1e-6


def is_finite(certificate: Certificate) -> bool:
    numbers = (certificate.lower, certificate.tie_tol, certificate.rates, weights_of(certificate._held))
    return certificate.upper > -np.inf and all(np.isfinite(each).all() for each in numbers)


class Check:
    """Each method lists what is wrong with one end."""

    def __init__(self, certificate: Certificate, setting: Setting, tol: float) -> None:
        self.certificate = certificate
        self.tol = tol
        # The claim is about the MDP as it is stored, whose gaps are known far better than a solve's margin for them.
        plan = setting.plan
        self.network = Network(replace(setting, plan=replace(plan, gap_errors=np.zeros(plan.gaps.shape))))
        margins = plan.gap_errors[plan.suboptimal] / plan.gaps[plan.suboptimal]
        self.slack = ROUNDING + np.minimum(margins, tol)
        self.rates = certificate.rates.ravel()[self.network.columns]

    def lower_end(self) -> list[str]:
        claim = self.certificate
        if claim.flow is None:
            return listed_flaws(lower_flaws(self.network.setting, claim._held, claim.lower, self.slack))
        return listed_flaws(lower_flaws_with_flows(self.network, claim._held, claim.lower, claim.flow.duals))

    def upper_end(self, multipliers: Multipliers) -> list[str]:
        upper = self.certificate.upper
        flow = self.certificate.flow
        if upper == np.inf:
            return []
        if flow is None:
            return listed_flaws(upper_flaws(self.network, self.rates, upper, multipliers, self.slack, self.tol))
        return listed_flaws(upper_flaws_with_flows(self.network, self.rates, upper, flow.upper, multipliers, self.tol))


def listed_flaws(flaws: Iterator[str]) -> list[str]:
    """NaN fails every comparison, so an overflow needs no warning."""
    try:
        with np.errstate(all="ignore"):
            return list(flaws)
    except Damaged as error:
        return [f"its proof is damaged: {error}"]
    except (SolverError, GainError, StructureError) as error:
        return [f"its proof could not be checked: {error}"]
