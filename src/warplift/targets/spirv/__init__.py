"""The OpenCL target: SPIR-V, written through `warplift.spirv` with no LLVM on the way.

`compile.py` lists the steps; docs/architecture.md explains them.
"""
