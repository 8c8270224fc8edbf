"""The GPU target: LLVM IR for NVPTX, and PTX made from it."""

from warplift.targets.nvvm.module import ModuleWriter, check_architecture, to_llvm, to_ptx

__all__ = ["ModuleWriter", "check_architecture", "to_llvm", "to_ptx"]
