"""A linear structure whose θ optimal play reveals, so that what is left of it has a closed form."""

from dataclasses import replace

from del_opt.constants.bracket import Bracket
from del_opt.constants.engine.search import Options
from del_opt.constants.routes.closed_form import ClosedForm
from del_opt.formulations.question import Question
from del_opt.formulations.tilted import strict_table
from del_opt.structures.in_parameters import Identified

_LISTED_ENTRIES = 2e6  # Larger cuts are written out only when a result's `witnesses` are asked for.


class IdentifiedSpans(ClosedForm):
    """Like any result for a structure that couples pairs, its own lists its `cuts`."""

    def applies(self) -> bool:
        return self.structure.splits and any(isinstance(part, Identified) for part in self.structure.as_parts())

    def solve(self, question: Question, options: Options) -> Bracket:
        found = super().solve(question, options)
        lifted = found.programme.lifted
        if len(lifted) * self.mdp.n_states > _LISTED_ENTRIES:
            return found
        return replace(found, cuts=tuple(strict_table(question, lifted)) if len(lifted) else ())
