"""Plots for papers. Each takes an optional matplotlib Axes as `ax`, and returns the Axes that it drew on."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
