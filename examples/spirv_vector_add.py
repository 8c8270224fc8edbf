"""Builds c[i] = a[i] + b[i] as an OpenCL kernel in SPIR-V, and writes it to the file named."""

import sys
from pathlib import Path

from warplift import spirv
from warplift.spirv import enums


def vector_add() -> bytes:
    module = spirv.Module.opencl()
    floats = module.type_pointer(enums.StorageClass.CrossWorkgroup, module.type_float(32))
    sizes = module.type_vector(module.type_int(64), 3)
    position = module.built_in(enums.BuiltIn.GlobalInvocationId, sizes)
    kernel = module.function("vector_add", module.type_void(), floats, floats, floats)
    with kernel.block() as block:
        index = block.composite_extract(block.load(position), 0)
        a, b, c = (block.ptr_access_chain(array, index) for array in kernel.parameters)
        block.store(c, block.f_add(block.load(a), block.load(b)))
        block.return_()
    module.entry_point(enums.ExecutionModel.Kernel, kernel)
    return module.binary()


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(vector_add())
