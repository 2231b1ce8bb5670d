"""The ways to find confusing MDPs, one folder for each."""
