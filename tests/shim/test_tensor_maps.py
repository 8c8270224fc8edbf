"""`cuTensorMapEncode*` under `exec`."""

from tests.shim.running import case_names, program, run
from tests.shim.test_programs import assert_all_pass


def test_tensor_maps():
    built = program("tensor_maps", "-arch=sm_90", "-Xlinker=--export-dynamic")
    done = run(built, *case_names("tensor_maps"))
    assert_all_pass("tensor_maps", done)
    assert "a stride of 72 bytes is not a multiple of 16" in done.stderr
