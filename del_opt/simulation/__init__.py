"""Agents in MDPs and in Gymnasium: single runs and experiments."""
