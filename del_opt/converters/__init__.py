"""MDPs from the objects and arrays of other libraries. None of those libraries is imported."""
