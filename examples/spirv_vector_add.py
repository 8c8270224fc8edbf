"""Builds c[i] = a[i] + b[i] as an OpenCL kernel in SPIR-V, and writes it to the file named."""

import sys
from pathlib import Path

from warplift import spirv
from warplift.spirv import enums


def vector_add() -> bytes:
    module = spirv.Module.opencl()
    size = module.type_int(64)
    floats = module.type_pointer(enums.StorageClass.CrossWorkgroup, module.type_float(32))
    position = module.built_in(enums.BuiltIn.GlobalInvocationId, module.type_vector(size, 3))
    kernel = module.function("vector_add", module.type_void(), size, floats, floats, floats)
    count, *arrays = kernel.parameters
    with kernel.body() as body:
        index = body.composite_extract(body.load(position), 0)
        with body.if_(body.u_less_than(index, count)):
            a, b, c = (body.ptr_access_chain(array, index) for array in arrays)
            body.store(c, body.f_add(body.load(a), body.load(b)))
    module.entry_point(enums.ExecutionModel.Kernel, kernel)
    return module.binary()


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(vector_add())
