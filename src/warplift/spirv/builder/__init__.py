"""Builds modules from Python: a `Module` has `Function`s, and those have `Block`s."""
