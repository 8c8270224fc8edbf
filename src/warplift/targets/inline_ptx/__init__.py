"""Selects inline PTX for the ops that neither LLVM nor CUDA C++ has a name for."""
