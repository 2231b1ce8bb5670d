"""The nearest MDP in which a pair beats the policy, within a convex structure or a union of them.

It is the cone programme of K, with no pair held still and with the lifts of the policy's pairs counted by their shares.
If rows can change, the shares and the value are those of the last MDP, and a few solves settle them.
"""

from math import prod

import numpy as np

from del_opt._support.arrays import Floats, totals_by
from del_opt._support.budget import Budget
from del_opt.constants.proofs.multipliers import RowMultipliers
from del_opt.constants.proofs.samples.forms import LiftProof
from del_opt.constants.provers.half_spaces import row_multipliers
from del_opt.constants.samples.descent import Branch, Descents, Found, Nearest, Start
from del_opt.constants.samples.lifting import Lifting
from del_opt.constants.samples.problem import Identification
from del_opt.constants.separators.cones import subproblem
from del_opt.divergences.witness import Witness
from del_opt.formulations.cones.alternatives import Alternatives
from del_opt.formulations.cones.nearest import Lift
from del_opt.structures.membership import coordinate_units, membership_tol
from del_opt.structures.region import Region, coordinates

_ENOUGH = 1.25  # an information at which a pair cannot bind soon
_MOST_WHOLE = 300  # programmes, if each branch constrains all states
_MOST_SOLVES = 6


class _Programme(subproblem.Subproblem):
    """That of one pair and one branch, with the advantage made linear at `start`."""

    def __init__(self, owner: "ConeDescents", pair: int, branch: Region, number: int | None, finds: bool) -> None:
        super().__init__(owner.question, owner.space, pair, branch)
        self.problem = owner.problem
        self.number = number
        """Its branch's, if it is to prove a bound."""
        self.finds = finds
        """Whether its MDPs lie in the structure."""
        self.start: Start | None = None
        self.unconstrained: Witness | None = None
        self.proof: Branch | None = None
        self.is_out_of_reach = False
        """In a convex problem, whether `proof` shows that the branch has no such MDP at all."""

    def aim_at(self, start: Start, extra: float = 0.0) -> None:
        problem = self.problem
        pairs = problem.with_policy(self.pair)
        gap = problem.gaps[self.pair]
        if not problem.is_convex:
            gaps = problem.residuals[pairs] + problem.drifts(pairs, problem.rows[pairs]) @ start.change
            gap = max(start.shares @ gaps + extra, 1e-3 * gap)
        shares = totals_by(pairs, start.shares, len(problem.means))
        bias = problem.discount * (problem.values + start.change)
        self.start = start
        self.aim(Lift(self.pair, bias, float(gap), float(problem.gap_errors[self.pair]), shares))

    def _excess(self, witness: Witness) -> float:
        problem = self.problem
        lift = self.lift
        assert lift.shares is not None
        lifts = witness.means - problem.means[witness.pairs] + (witness.rows - problem.rows[witness.pairs]) @ lift.bias
        return float(lift.shares[witness.pairs] @ lifts - lift.gap)

    def _flaw(self, witness: Witness) -> str:
        problem = self.problem
        if self.finds and problem.is_convex:
            return problem.verdicts.flaw_in(witness)
        is_inside = not self.finds or problem.verdicts.is_in_structure(witness)
        return problem.verdicts.flaw_in_laws(witness) if is_inside and self._excess(witness) > 0 else "it falls short"

    def _alone(self, *, strictly: bool) -> Witness | None:
        return self.unconstrained


class ConeDescents(Descents):
    def __init__(self, problem: Identification) -> None:
        super().__init__(problem)
        mdp = problem.mdp
        self.question = problem.question
        self.space = Alternatives(mdp, problem.structure, np.zeros(mdp.available.size, bool))
        self._by_state: list[list[Region]] = []
        """The parts of a union at each state, if the branches are to constrain only the lifted pair's."""
        if not problem.structure.couples_states:
            by_state = [problem.structure.branches(mdp, int(pair), False) for pair in problem.played]
            count = prod(map(len, by_state))
            self.whole_branches = mdp.n_states == 1 or count == 1 or count * len(problem.rivals) <= _MOST_WHOLE
            self._by_state = [] if self.whole_branches else by_state
        self._programmes: dict[int, list[_Programme]] = {}
        self._found: dict[int, list[Found]] = {}

    def nearest(self, pair: int, rates: Floats, accuracy: float, budget: Budget) -> Nearest:
        """The constraints come in only if the nearest MDP without them is near enough to matter, and breaks one."""
        free = super().nearest(pair, rates, accuracy, budget)
        if not free.found:
            return free._replace(is_in_structure=False)
        if free.found[0].information >= 2 * _ENOUGH:
            return free._replace(is_in_structure=False)
        alone = free.found[0].model.witness(pair)
        budget.spend(2e3)
        if not self.problem.verdicts.flaw_in(alone):
            return free._replace(found=free.found[:1])

        weights = np.where(rates > 0, rates, 1.0)
        found: list[Found] = []
        bounds = []
        programmes = self._programmes_of(pair)
        for programme in programmes:
            enough = min([_ENOUGH, *(each.information * (1 - accuracy) for each in found)])
            bound = self._estimate(programme, weights)
            if bound < enough and not budget.is_spent:
                programme.unconstrained = alone
                if programme.start is None or (programme.empty and not self.problem.is_convex):
                    programme.aim_at(self.starts[pair][0])
                found += self._solved(programme, weights, accuracy, budget)
                bound = self._estimate(programme, weights)
            bounds.append(bound)
        order = np.argsort(bounds, kind="stable")
        self._programmes[pair] = [programmes[at] for at in order]

        is_new = bool(found)
        if is_new or min(bounds) == np.inf:
            least = min((each.information for each in found), default=0)
            self._found[pair] = [each for each in found if each.information <= _ENOUGH * least]
        known = [
            each._replace(information=float(rates[each.pairs] @ each.divergences)) for each in self._found.get(pair, [])
        ]
        proved = min(bound for bound, each in zip(bounds, programmes, strict=True) if each.number is not None)
        if not self.problem.is_convex or proved <= free.proved:
            return free._replace(found=known, is_in_structure=is_new)
        proofs = [
            LiftProof(pair, np.array([each.start.price, 1]), constraints=each.rows) for each in self.branches(pair)
        ]
        return Nearest(known, is_new, proved, tuple(proofs))

    def branches(self, pair: int) -> list[Branch]:
        proofs = [each.proof for each in self._programmes.get(pair, []) if each.number is not None]
        return [] if None in proofs else [each for each in proofs if each is not None]

    def widened(self, pair: int, branch: Branch, start: Start, rates: Floats, budget: Budget) -> Branch:
        number = branch.rows[0].branch
        programme = self._copy_of(pair, number)
        programme.aim_at(start)
        self._solve(programme, np.where(rates > 0, rates, 1.0), 0.05, budget)
        if programme.proof is None:
            return branch
        return Branch(
            branch.start, branch.rows + programme.proof.rows, branch.half_spaces + programme.proof.half_spaces
        )

    def finds_from(self, pair: int, branch: Branch, start: Start, rates: Floats, most: float, budget: Budget) -> bool:
        if not branch.rows:
            return super().finds_from(pair, branch, start, rates, most, budget)
        programme = self._copy_of(pair, branch.rows[0].branch)
        programme.number = None
        programme.aim_at(start)
        found = self._solved(programme, np.where(rates > 0, rates, 1.0), 1e-4, budget)
        if not found or found[0].information >= most:
            return False
        self._programmes[pair].append(programme)
        return True

    def _copy_of(self, pair: int, number: int) -> _Programme:
        own = next(each for each in self._programmes[pair] if each.number == number)
        programme = _Programme(self, pair, own.branch, number, own.finds)
        programme.active = [each.copy() for each in own.active]
        return programme

    def why_stalled(self) -> str:
        for programmes in self._programmes.values():
            for each in programmes:
                if each.undecided:
                    return (
                        f"{self.problem.mdp.pair_name(each.pair)} can just tie with the policy, and the solver cannot "
                        "tell whether it can beat it. T* jumps there, so that pair counts towards the upper end only."
                    )
        if self._by_state:
            return "The union has too many parts, so the upper end constrains only one state at a time."
        return "The cone solver's accuracy allows no more; ask for a larger `tol`."

    def _programmes_of(self, pair: int) -> list[_Programme]:
        if pair in self._programmes:
            return self._programmes[pair]
        problem = self.problem
        mdp = problem.mdp
        space = self.space
        tol = membership_tol(mdp)
        point = (coordinates(problem.rows, problem.means), coordinate_units(mdp, problem.means))
        elsewhere = [
            min(parts, key=lambda part: part.violation(*point))
            for state, parts in enumerate(self._by_state)
            if state != pair // mdp.n_actions
        ]
        programmes = []
        for number, part in enumerate(problem.structure.branches(mdp, pair, not self._by_state)):
            programme = _Programme(self, pair, space.centred(part, tol), number, finds=not elsewhere)
            programmes.append(programme)
            if (forcing := space.forcing_a_certainty(programme.branch)) is not None:
                used = np.flatnonzero(forcing)
                programme.start = self.starts_of(pair)[0]
                self._keep(programme, RowMultipliers(pair, number, 0.0, len(space.base.bound) + used, forcing[used]))
                programme.empty = True
            elif elsewhere:  # Its MDPs stay in φ's own parts at the other states.
                whole = space.centred(Region.intersection([part, *elsewhere]), tol)
                programmes.append(_Programme(self, pair, whole, None, finds=True))
        return programmes

    def _estimate(self, programme: _Programme, weights: Floats) -> float:
        """With no solve. It is proved if the problem is convex and the programme has a `number`."""
        proof = programme.proof
        if programme.number is None or not self.problem.is_convex:
            return programme.estimate(weights)
        if proof is None:
            return 0.0
        if programme.is_out_of_reach:
            return np.inf
        problem = self.problem
        lifting = Lifting(problem, programme.pair, problem.law_rates(weights), proof.half_spaces)
        multipliers = np.append(proof.start.price * problem.shares_of(programme.pair), 1)
        return float(np.fmax(lifting.at(multipliers, np.zeros((1, problem.mdp.n_states))).values[0], 0))

    def _solved(self, programme: _Programme, weights: Floats, accuracy: float, budget: Budget) -> list[Found]:
        problem = self.problem
        best: list[Found] = []
        previous = np.inf
        extra = 0.0
        for solves in range(_MOST_SOLVES):
            nearest = self._solve(programme, weights, accuracy / 2, budget)
            witness = nearest.witness
            if witness is None or nearest.divergences is None or (problem.is_convex and not programme.finds):
                break
            found = Found(witness, witness.pairs, nearest.divergences, nearest.upper)
            if problem.is_convex:
                return [found]
            there = problem.evaluate_witness(witness)
            is_best = programme.finds and not (best and best[0].information <= nearest.upper)
            if is_best and there.advantage > 0 and not problem.verdicts.flaw_in(witness):
                best = [found]
            is_settled = abs(nearest.upper - previous) <= accuracy * nearest.upper or nearest.upper > 2 * _ENOUGH
            if (is_settled and (best or not programme.finds)) or budget.is_spent:
                break
            previous = nearest.upper
            if is_settled or solves >= _MOST_SOLVES - 3:
                extra += 2 * max(-there.advantage, 0)
            programme.aim_at(Start(there.shares, there.change, 0.0), extra)
        return best

    def _solve(self, programme: _Programme, weights: Floats, accuracy: float, budget: Budget) -> subproblem.Nearest:
        before = programme.work
        nearest = programme.solve(weights, accuracy, budget=budget.with_grace())
        budget.spend(1.5 * (programme.work - before) + 6e3)
        if programme.number is not None:
            for rows in row_multipliers(programme, programme.number, weights, 0.0):
                self._keep(programme, rows)
        return nearest

    def _keep(self, programme: _Programme, rows: RowMultipliers) -> None:
        problem = self.problem
        assert programme.start is not None
        half_space = problem.verdicts.half_space(rows, self.whole_branches)
        if half_space is not None:
            price = max(rows.price, 0.0)
            programme.proof = Branch(programme.start._replace(price=price), (rows,), (half_space,))
            programme.is_out_of_reach = problem.is_convex and problem.verdicts.is_out_of_reach(price, half_space)
