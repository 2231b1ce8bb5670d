"""The `simulate` command."""


def simulate() -> None:
    raise NotImplementedError
