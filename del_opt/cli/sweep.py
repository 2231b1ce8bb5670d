"""The `sweep` command."""


def sweep() -> None:
    raise NotImplementedError
