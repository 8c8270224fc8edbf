"""Compiles CUDA kernels, runs them through warplift, and compares with independent answers."""
