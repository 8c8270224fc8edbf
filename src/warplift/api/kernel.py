"""A kernel: its parameters, its lifted code, and launching it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING

from warplift.api.params import Param, describe
from warplift.api.unit import SANITIZED_WITHOUT, Facts, Unit
from warplift.binary.names import demangle
from warplift.errors import Error, InputError, printable
from warplift.ir.core import Module, collector_paused

if TYPE_CHECKING:
    from warplift import cache
    from warplift.runtime.devices import Runner
    from warplift.runtime.launch import Launch
    from warplift.runtime.parameters import Parameter


class Kernel:
    """A GPU kernel. It is lifted on first use, which may raise `UnsupportedError`."""

    def __init__(self, unit: Unit, name: str) -> None:
        self._unit = unit
        self._name = name
        self._runners: dict[str, Runner] = {}

    def __repr__(self) -> str:
        return f"<warplift.Kernel {printable(self.demangled)} for {self.arch}>"

    @property
    def name(self) -> str:
        """The symbol."""
        return self._name

    @property
    def demangled(self) -> str:
        return demangle(self.name)

    @property
    def arch(self) -> str:
        return self._unit.arch

    @property
    def unit(self) -> str:
        """The name of the cubin, PTX module or Lua file that holds it."""
        return self._unit.name

    @property
    def _facts(self) -> Facts:
        return self._unit.kernels[self._name]

    @property
    def instructions(self) -> int | None:
        return self._facts.instructions

    @property
    def registers(self) -> int | None:
        """For each thread. Only machine code has a number of them."""
        return self._facts.registers

    @property
    def shared_bytes(self) -> int:
        """Of static shared memory, for each block."""
        if self._facts.shared_bytes is not None:
            return self._facts.shared_bytes
        from warplift.targets.preparation import static_shared_bytes

        return static_shared_bytes(self._lifted)

    @property
    def local_bytes(self) -> int | None:
        """Of stack, for each thread. Only machine code has a size for it."""
        return self._facts.local_bytes

    @property
    def parameter_bytes(self) -> int | None:
        return self._facts.parameter_bytes

    @property
    def max_threads(self) -> int | None:
        """Its launch bound on the threads of a block, if it has one."""
        return self._facts.max_threads

    @property
    def block(self) -> tuple[int, int, int] | None:
        """The only shape of block that it takes, if it requires one."""
        return self._facts.block

    @property
    def cluster(self) -> tuple[int, int, int] | None:
        """The blocks of each of its clusters, if it was compiled for one shape."""
        return self._facts.cluster

    @cached_property
    def _lifted(self) -> Module:
        return self._unit.lift(self._name)

    @property
    def params(self) -> list[Param]:
        return [describe(argument) for argument in self._lifted.kernel.arguments]

    def llvm(self) -> str:
        """A self-contained LLVM module for nvptx64-nvidia-cuda, as text."""
        from warplift.targets.nvvm.module import to_llvm  # running a kernel has no need of it

        return to_llvm([self._lifted], self.arch)

    def ptx(self, arch: str | None = None) -> str:
        """PTX for an architecture such as "sm_90"; by default, for the one it was built for."""
        from warplift.targets.architectures import default_target
        from warplift.targets.nvvm.module import to_ptx

        return to_ptx([self._lifted], arch or default_target(self.arch))

    def cuda(self) -> str:
        """CUDA C++ that nvcc compiles alone, to a kernel with the same symbol and results."""
        from warplift.targets.cuda_cpp.module import to_cuda

        return to_cuda([self._lifted], self.arch, self._unit.declaration)

    def spirv(self) -> bytes:
        """A self-contained SPIR-V module for OpenCL."""
        from warplift.targets.spirv.module import to_spirv  # its tables take a while to load

        return to_spirv([self._lifted])

    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        *args: object,
        shared_bytes: int = 0,
        device: str = "cpu",
        checked: bool = True,
        reachable: Iterable[object] = (),
        timeout: float | None = None,
        cluster: int | Sequence[int] | None = None,
        sanitize: bool = False,
    ) -> None:
        """Run the kernel to its end. Arrays go as pointers, and the results land in them.

        `reachable` lists the arrays that it reaches through pointers inside structs or arrays.
        With `checked=False` an access out of bounds can crash the process.
        `cluster` is the shape of the thread-block clusters, if the kernel does not carry it.
        With `sanitize=True`, a race or the use of an uninitialised value raises a `KernelFault`.
        """
        if device == "cpu" and "_bind" not in vars(self):
            self._lift_for_cpu()
        bind = self._bind
        try:
            given = grid, block, args, shared_bytes, checked, reachable, timeout
            launch = bind(*given, cluster=cluster, sanitize=sanitize)
            if self._synchronises_grid and device == "cpu":
                self._check_residency(launch)
            if sanitize and device != "cpu":
                raise InputError(f"sanitize=True works only on the cpu, and not on {device!r}")
            runner = self._sanitizer if sanitize else self._runners.get(device)
            (runner or self._runner(device)).run(launch)
        except Error as error:
            error.args = (f"{printable(self.demangled)}: {error}",)  # it keeps its findings
            raise error.with_traceback(None) from None

    def _lift_for_cpu(self) -> Module:
        from warplift.binary.tools import meanwhile

        with meanwhile(_load_compiler):
            return self._lifted

    @cached_property
    def _bind(self) -> Callable[..., Launch]:
        from warplift.runtime.launch import Launch  # lifting has no need of NumPy

        return partial(Launch.of, self._lifted, parameters=self._parameters)

    @cached_property
    def _synchronises_grid(self) -> bool:
        from warplift.targets.preparation import synchronises_grid

        return synchronises_grid(self._lifted)

    def _check_residency(self, launch: Launch) -> None:
        from warplift.runtime.geometry import check_residency
        from warplift.runtime.gpus import nearest_gpu
        from warplift.targets.preparation import static_shared_bytes

        shared = static_shared_bytes(self._lifted) + launch.shared_bytes
        gpu = nearest_gpu(self.arch)
        check_residency(gpu, launch.grid, launch.block, self.registers or 0, shared)

    @cached_property
    def _parameters(self) -> list[Parameter]:
        from warplift.runtime.parameters import parameters_of

        return parameters_of(self._lifted, self._unit.parameter_types(self._name))

    @cached_property
    def _sanitizer(self) -> Runner | None:
        """None if the CPU's usual runner will do."""
        from warplift.runtime.devices import runner_for

        if (module := self._unit.lift_for_sanitizer(self._name)) is None:
            return None
        identity = self._unit.identity(self._name, SANITIZED_WITHOUT)
        return runner_for("cpu", module, self._unit.storage, identity)

    def _runner(self, device: str) -> Runner:
        from warplift.runtime.devices import runner_for

        with self._unit.lock:
            if device not in self._runners:
                given = self._lifted, self._unit.storage, self._identity()
                self._runners[device] = runner_for(device, *given)
            return self._runners[device]

    def _identity(self) -> cache.Key | None:
        """With it, the cache can spare a launch the translation for the CPU."""
        return self._unit.identity(self._name)


def _load_compiler() -> None:
    """A kernel that has to be disassembled will have to be compiled too."""
    from warplift.targets import isolation

    isolation.start_early()
    with collector_paused():
        import_module("warplift.runtime.devices")
        import_module("warplift.targets.cpu.compile")
        import_module("llvmlite.binding")
