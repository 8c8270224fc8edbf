"""Folds inlined code of CUDA's mathematical library back into calls."""
