"""The optimisation problems, each written down once as data."""
