"""The exact constant of a convex structure, by cutting planes."""

from del_opt.constants.bracket import Bracket
from del_opt.formulations.question import Question


class CuttingPlanes:
    def __init__(self, question: Question, tol: float, deadline: float, backend: str) -> None:
        self.question = question

    def run(self, progress: bool | None) -> Bracket:
        raise NotImplementedError
