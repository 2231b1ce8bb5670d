"""The errors and the warning that del_opt raises."""


class DelOptError(Exception):
    """The base of every error that del_opt raises."""


class InputError(DelOptError, ValueError):
    """A model, a file or an argument is not valid."""


class StructureError(InputError):
    """The MDP is not in the structure, or the structure does not fit it."""


class MethodError(InputError):
    """The method does not apply to this structure or reward model."""


class InfeasibleError(InputError):
    """No rates meet the `constraints` that were given and rule out every confusing MDP."""


class GainError(DelOptError):
    """The optimal gain depends on the start, so there is no regret constant."""


class SolverError(DelOptError):
    """A planner or solver gave no answer that passed our checks."""


class LimitError(DelOptError):
    """The input is past one of the size limits; see `del_opt.limits`."""


class DelOptWarning(UserWarning):
    """A result stands, but may not mean what its reader expects."""
