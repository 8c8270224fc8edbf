"""The GPU target: LLVM IR for NVPTX, and PTX made from it."""

from warplift.targets.nvvm.module import (
    ModuleWriter,
    as_comments,
    check_architecture,
    to_llvm,
    to_ptx,
)

__all__ = ["ModuleWriter", "as_comments", "check_architecture", "to_llvm", "to_ptx"]
