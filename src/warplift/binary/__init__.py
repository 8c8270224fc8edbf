"""Finds cubins in the files that hold them, and reads what a cubin says about its kernels."""
