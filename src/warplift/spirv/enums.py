"""The operand kinds, as `StorageClass` and `Decoration`, and `Op` for the opcodes."""

from warplift.spirv.generated.enums import *  # noqa: F403
