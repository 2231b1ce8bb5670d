"""Readers and writers of models, structures and logs. Reading never unpickles or runs anything."""
