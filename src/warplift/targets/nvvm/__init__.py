"""The GPU target: LLVM IR for NVPTX, and PTX made from it."""

from warplift.targets.architectures import check_architecture, default_target
from warplift.targets.nvvm.module import ModuleWriter, as_comments, to_llvm, to_ptx

__all__ = [
    "ModuleWriter",
    "as_comments",
    "check_architecture",
    "default_target",
    "to_llvm",
    "to_ptx",
]
