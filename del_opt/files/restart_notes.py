"""Before version 4, a model file recorded only in a note that the model's ends had been turned into restarts."""

import re
from collections.abc import Iterable

# These are part of the old formats, whatever the converters' notes say now.
_OLD_NOTES = re.compile(
    r"The end of an episode restarts from the initial distribution\.|An episode ends .*, and restarts at .*\."
)


def notes_tell_of_restarts(notes: Iterable[str]) -> bool:
    return any(map(_OLD_NOTES.fullmatch, notes))
