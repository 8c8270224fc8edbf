from warplift.targets.inline_ptx.assembly import ASSEMBLY, Assembly  # noqa: F401
