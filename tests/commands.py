"""Run `del-opt` in this process."""

import sys
import warnings
from unittest.mock import patch

from del_opt.cli import main


def run(*arguments):
    """The exit status, or the message that the command exits with."""
    with patch.object(sys, "argv", ["del-opt", *map(str, arguments)]), warnings.catch_warnings(action="default"):
        try:
            main()
        except SystemExit as ending:
            return ending.code or 0
    return 0
