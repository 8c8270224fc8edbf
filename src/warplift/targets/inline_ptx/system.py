"""Instruction selection for the driver's registers, and for Hopper's atomics and `multimem`."""

from warplift.ir import ops
from warplift.ir.builder import Builder, Rules
from warplift.ir.core import Value
from warplift.ir.ops import Atomic, Combined, Multimem, Operation, WideSwap
from warplift.ir.registers import GPU_REGISTERS
from warplift.ir.types import GENERIC, I16, INTEGERS, VOID
from warplift.targets.inline_ptx.assembly import ASSEMBLY, SCOPES, Assembly, assemble, state_space

_EXTREMES = {Operation.FMIN: "min", Operation.FMAX: "max"}
_REGISTER_NAMES = {register: name for name, register in GPU_REGISTERS.items()}
_ANY = Rules()


def rules(arch: str) -> Rules:
    def load_combined(b: Builder, value: Value) -> Value:
        form = value.attr_as(Multimem)
        needed = "sm_90"
        if form.element.bits == 8:
            needed = arch if arch[-1] in "af" and arch != "sm_90a" else "sm_100a"
        instruction = Assembly(_multimem_text(form), needed, form.result_types)
        return b.emit(ASSEMBLY, VOID, *value.args, attr=instruction)

    return _ANY.then(Rules({ops.LOAD_COMBINED: (load_combined,)}))


def _multimem_text(form: Multimem) -> str:
    operation, element, count = form.operation, form.element, len(form.result_types)
    if element in (Combined.I32, Combined.I64):
        bitwise = operation in (Operation.AND, Operation.OR, Operation.XOR)
        type = f"{'b' if bitwise else 's' if operation[0] == 's' else 'u'}{element.bits}"
    else:
        type = element + (f"x{32 // element.bits}" if element.bits < 32 else "")
    sums = f".acc::f{2 * element.bits}" * form.widens
    results = ", ".join(f"${n}" for n in range(count))
    target = f"v{count}.{type} {{{results}}}" if count > 1 else f"{type} {results}"
    return f"multimem.ld_reduce.relaxed.sys.global.{operation[-3:]}{sums}.{target}, [${count}];"


def _atom(attr: Atomic | WideSwap) -> str:
    return f"atom.{'acquire.' * attr.acquires}{SCOPES[attr.scope]}"


@_ANY.on(ops.SWAP_WIDE)
def _swap_wide(b: Builder, value: Value) -> Value:
    form, count = value.attr_as(WideSwap), len(value.args) // 2 - 1
    name = f"{_atom(form)}{state_space(form.address)}.{'cas' if form.compares else 'exch'}.b128"
    steps = [
        ".reg .b128 old, operand<2>",
        *(f"mov.b128 operand{n}, {{${3 + 2 * n}, ${4 + 2 * n}}}" for n in range(count)),
        f"@${3 + 2 * count} {name} old, [$2], " + ", ".join(f"operand{n}" for n in range(count)),
        "mov.b128 {$0, $1}, old",
    ]
    text = f"{{ {'; '.join(steps)}; }}"
    instruction = Assembly(text, "sm_90", form.result_types)
    return b.emit(ASSEMBLY, VOID, *value.args, attr=instruction)


@_ANY.on(ops.ATOMIC)
def _extremes_of_halves(b: Builder, value: Value) -> Value | None:
    (address, pair, guard), attr, element = value.args, value.attr_as(Atomic), value.type.element
    if attr.operation not in _EXTREMES:
        return None
    name = f"{_atom(attr)}.{_EXTREMES[attr.operation]}.noftz.v2.{element}"
    text = f"@$5 {name} {{$0, $1}}, [$2], {{$3, $4}};"
    instruction = Assembly(text, "sm_90", (I16, I16))
    old = assemble(b, instruction, b.cast(address, GENERIC), *map(b.bits, b.elements(pair)), guard)
    return b.vector([b.cast(half, element) for half in old])


@_ANY.on(ops.FMA_IN_BOUNDS)
def _fma_in_bounds(b: Builder, value: Value) -> Value:
    text = f"fma.rn.oob.{value.type} $0, $1, $2, $3;"
    instruction = Assembly(text, "sm_90", (INTEGERS[value.type.bits],))
    return b.cast(assemble(b, instruction, *map(b.bits, value.args))[0], value.type)


@_ANY.on(ops.GRID_ID, ops.DEVICE_GRAPH, ops.ENVIRONMENT, ops.EVENT_COUNT)
def _read_register(b: Builder, value: Value) -> Value:
    name = _REGISTER_NAMES[value.op, value.type, value.imm]
    text = f"mov.u{value.type.bits} $0, %{name};"
    return assemble(b, Assembly(text, result_types=(value.type,)))[0]
