"""Has LLVM compile a module's text, to object code or to PTX.

This runs in the process of `isolation.py`, which starts sooner the less this file imports.
"""

import re
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

from warplift.targets.errata import without_errata
from warplift.targets.outlining import outlined

PTX_TRIPLE = "nvptx64-nvidia-cuda"
UNMANGLED = "\x01"  # LLVM prints a name that starts with this as the rest of it
_PTX_VERSION = "+ptx90"
_LARGE_TEXT = 1 << 20  # bytes: some 2,000 instructions of a kernel
_NOT_IN_PTX = re.compile(r"^[_$]$|^\d|[^\w$]", re.A)


class Host(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def family(self) -> str:
        return self.triple.partition("-")[0]

    @property
    def has_masked_moves(self) -> bool:
        """AVX2's do not count: on AMD's cores they are slower than going lane by lane."""
        return "+avx512bw" in self.features


@cache
def binding() -> ModuleType:
    """llvmlite, which takes a while to load."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm  # type: ignore[no-any-return]


def set_up() -> None:
    """LLVM's options hold for a whole process, so are set only in one that is warplift's own."""
    # This pass of the NVPTX code generator can swap the operands of a chain of minima or maxima
    # back and forth for ever, if some are repeated. ptxas reassociates anyway.
    binding().set_option("warplift", "-opt-disable=nary-reassociate")


def _sink_instructions(wanted: bool) -> None:
    """It stretches live ranges over many blocks, which makes register allocation quadratic."""
    binding().set_option("warplift", f"-disable-machine-sink={not wanted:d}")


def _schedule_instructions(wanted: bool) -> None:
    """To save registers it runs a warp's vectors one after another, so each waits on latency."""
    binding().set_option("warplift", f"-enable-misched={wanted:d}")


def target_machine(host: Host) -> Any:
    """On x86-64, the small code model lets an instruction take a constant from memory."""
    target = binding().Target.from_triple(host.triple)
    if host.family == "x86_64":
        return target.create_target_machine(host.name, host.features, 2, "pic", "small", jit=True)
    return target.create_target_machine(host.name, host.features, opt=2, jit=True)


def compile_for_cpu(text: str, host: Host) -> bytes:
    llvm, machine = binding(), target_machine(host)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = host.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    if safer := without_errata(str(module)):
        module = llvm.parse_assembly(safer)
    _sink_instructions(len(text) < _LARGE_TEXT)
    _schedule_instructions(False)
    return bytes(machine.emit_object(module))


def compile_quickly(text: str, host: Host) -> bytes:
    """The fast instruction selector makes calls only in the small code model."""
    llvm, text = binding(), outlined(text)
    target = llvm.Target.from_triple(host.triple)
    machine = target.create_target_machine(host.name, host.features, 0, "pic", "small", jit=True)
    module = llvm.parse_assembly(without_errata(text) or text)
    module.triple, module.data_layout = host.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_always_inliner_pass()
    passes.add_sccp_pass()  # most of a support routine is ruled out by its constants
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    options = llvm.create_pipeline_tuning_options(speed_level=0)
    passes.run(module, llvm.create_pass_builder(machine, options))
    return bytes(machine.emit_object(module))


def compile_for_library(text: str, triple: str) -> bytes:
    """Position-independent code, for any CPU of the family."""
    llvm = binding()
    machine = llvm.Target.from_triple(triple).create_target_machine(reloc="pic", codemodel="small")
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    return bytes(machine.emit_object(module))


def compile_to_ptx(text: str, arch: str) -> bytes:
    llvm = binding()
    with llvm.parse_assembly(text) as parsed:
        defined = [function for function in parsed.functions if not function.is_declaration]
        for symbol in (*defined, *parsed.global_variables):
            symbol.name = _as_ptx_identifier(symbol.name)
        parsed.verify()
        target = llvm.Target.from_triple(PTX_TRIPLE)
        machine = target.create_target_machine(cpu=arch, features=_PTX_VERSION)
        _sink_instructions(True)
        _schedule_instructions(True)
        return str(machine.emit_assembly(parsed)).encode()


def _as_ptx_identifier(name: str) -> str:
    """LLVM ends the process on a name that PTX cannot spell."""
    plain = name.removeprefix(UNMANGLED)
    return name.removesuffix(plain) + _NOT_IN_PTX.sub(lambda c: f"${ord(c[0]):02x}", plain)
