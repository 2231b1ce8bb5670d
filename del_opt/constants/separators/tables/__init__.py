"""Factored dynamics: confusing MDPs that change some rows of the tables, and some rewards."""
