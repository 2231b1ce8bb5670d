"""Plumbing that knows nothing of MDPs: arrays, atomic writes, limits, parallel work and progress."""
