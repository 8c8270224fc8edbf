"""The decompiler: IR as CUDA C++ that nvcc compiles to the same results."""
