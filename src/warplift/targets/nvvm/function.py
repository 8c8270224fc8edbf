"""Writes one function as LLVM IR for NVPTX."""

from collections.abc import Sequence

from warplift.ir import ops
from warplift.ir.builder import PLAIN
from warplift.ir.core import Block, Function, Global, Module, Value, const
from warplift.ir.op import Op
from warplift.ir.ops import Access, Approx, Rounding, Scope
from warplift.ir.types import BF16, F16, F32, F64, I1, I32, I64, LOCAL, PARAM, VOID, Type
from warplift.targets.inline_ptx.assembly import ASSEMBLY, ROUNDINGS, Assembly
from warplift.targets.inline_ptx.asynchronous import CLUSTER_REGISTER, IN_CLUSTER_SPACE
from warplift.targets.llvm import ATOMIC_NAMES, Code, PureEmitter, emits, global_name, quoted
from warplift.targets.nvvm.data import AccessedTypes
from warplift.targets.nvvm.structs import Struct
from warplift.targets.nvvm.symbols import Symbols
from warplift.targets.nvvm.types import llvm_constant, llvm_type
from warplift.targets.readable import shortest_decimal

# The machine code's loops are unrolled already, and ptxas would do it again.
LOOP_METADATA = '!0 = distinct !{!0, !1}\n!1 = !{!"llvm.loop.unroll.disable"}'
_LETTERS = {F32: "f", F64: "d", I32: "i", I64: "ll"}
_APPROXIMATIONS = {"exp2": "ex2", "log2": "lg2"}
_ALWAYS_NATIVE = frozenset({
    ops.PERMUTE, ops.FNEG, ops.FABS, ops.FMIN, ops.FMAX, ops.FROUND, ops.FCMP, ops.APPROX,
    *ops.DIVISIONS, ops.UMULH,
})  # fmt: skip
_SCOPES = {"block": 'syncscope("block") ', "device": 'syncscope("device") ', "system": ""}


def is_native(value: Value) -> bool:
    op, type = value.op, value.type
    if op in (ops.FADD, ops.FMUL, ops.FMA):
        rounding, ftz = value.attr_as(ops.FloatMode)
        return rounding is not Rounding.ODD and (type.element.bits > 16 or not ftz)
    if op is ops.FCONVERT:
        source = value.args[0].type
        if value.attr != Rounding.NEAREST:
            return source is F64 and type is F32 and value.attr != Rounding.ODD
        return F32 in (source, type) or BF16 not in (source, type)
    if op is ops.SITOF or op is ops.UITOF:
        return type.bits > 16 or (type is F16 and value.attr == Rounding.NEAREST)
    if op is ops.FTOSI or op is ops.FTOUI:
        return value.args[0].type.bits > 16
    if op is ops.FLUSH or op is ops.SATURATE:
        return type is F32
    return op in _ALWAYS_NATIVE


def _result_type(results: Sequence[Type]) -> str:
    types = [llvm_type(type) for type in results]
    return f"{{ {', '.join(types)} }}" if len(types) > 1 else types[0] if types else "void"


def _results(value: Value) -> Sequence[Type]:
    if value.op is ops.CALL:
        return list(value.callee.results)
    return tuple(value.attr_as(Assembly).result_types) if value.op is ASSEMBLY else ()


def _register_class(type: Type) -> str:
    return {F32: "f", F64: "d"}.get(type) or {1: "b", 16: "h", 32: "r", 64: "l"}[type.bits]


def _decimals(value: Value) -> str:
    """The float constants among its operands, where LLVM needs one of them in hexadecimal."""
    numbers = [x for x in value.args if x.op is ops.CONST and x.type.element.kind == "float"]
    if not numbers or not any("0x" in llvm_constant(x.type, x.imm) for x in numbers):
        return ""
    parts = (
        (x.type.element, x.imm >> at)
        for x in numbers
        for at in range(0, x.type.bits, x.type.element.bits)
    )
    return ", ".join(shortest_decimal(type, bits & type.mask) for type, bits in parts)


def _launch_attributes(module: Module) -> str:
    clustered = module.explicit_cluster or module.cluster != (1, 1, 1)
    given = {
        "reqntid": module.block and ",".join(map(str, module.block)),
        "maxntid": not module.block and module.max_threads,
        "minctasm": module.min_blocks,
        "cluster_dim": clustered and ",".join(map(str, module.cluster)),
        "maxclusterrank": module.max_cluster_blocks,
        "maxnreg": module.registers,
    }
    text = "".join(f' "nvvm.{name}"="{setting}"' for name, setting in given.items() if setting)
    return text + ' "nvvm.blocksareclusters"' * module.grid_of_clusters


def _qualifiers(access: Access, address: Value, type: Type) -> tuple[str, str]:
    """The keywords that go before a load's or a store's type, and after its address."""
    if access.scope == Scope.THREAD:
        return "", ""
    has_scope = type.count == 1 and address.type is not LOCAL  # volatile is the strongest scope
    if not has_scope or (access.volatile and not access.mmio and not access.acquires):
        return " volatile", ""
    ordering = "acquire" if access.acquires else "monotonic"
    return " atomic" + " volatile" * access.mmio, f" {_SCOPES[access.scope]}{ordering}"


class FunctionWriter(PureEmitter):
    def __init__(
        self, accessed: AccessedTypes, symbols: Symbols, sources: bool, undefined: str
    ) -> None:
        super().__init__(Code())
        self.accessed = accessed
        self.symbols = symbols
        self.sources = sources
        self.undefined = undefined
        self.names: dict[Value, str] = {}
        self.labels: dict[Block, str] = {}
        self.structs: dict[Value, Struct] = {}
        self.function = Function("")
        self.is_kernel = False
        self.has_loops = False
        self.written: set[Block] = set()

    def type(self, type: Type) -> str:
        return llvm_type(type)

    def symbol(self, named: Function | Global) -> str:
        return global_name(self.symbols.of(named))

    def operand(self, value: Value) -> str:
        name = self.names.get(value)
        if name is None:
            if value.op is ops.SYMBOL:
                name = self.symbol(value.variable)
            elif value.op is ops.UNDEF:
                name = self.undefined
            else:
                name = llvm_constant(value.type, value.imm)
            self.names[value] = name
        return name

    def typed(self, value: Value) -> str:
        return f"{llvm_type(value.type)} {self.names.get(value) or self.operand(value)}"

    def name_values(self) -> set[Value]:
        """Numbers the values. Returns the sole results of calls, which take the call's name."""
        arguments = enumerate(self.function.arguments)
        names = self.names = {argument: f"%p{number}" for number, argument in arguments}
        aliases, count = set(), 0
        for value in self.function.values():
            is_result = value.op is ops.RESULT or value.op is ops.OUTPUT
            if is_result and len(_results(value.args[0])) == 1:
                aliases.add(value)
            elif value.type is not VOID or _results(value):
                names[value], count = f"%{count}", count + 1
        names.update({alias: names[alias.args[0]] for alias in aliases})
        return aliases

    def write(self, function: Function, module: Module) -> None:
        self.function, self.is_kernel = function, function is module.kernel
        self.code.temporaries = 0
        self.labels = {block: f"b{number}" for number, block in enumerate(function.blocks)}
        aliases = self.name_values()
        names, lines, emitters = self.names, self.code.lines, self.emitters
        self.define_structs()
        lines.append(self.signature(module))
        for block in function.blocks:
            lines.append(self.labels[block] + ":")
            self.written.add(block)
            location = None
            for value in block.phis + block.body:
                if value in aliases:
                    continue
                text = emitters[value.op](self, value)
                if decimals := _decimals(value):
                    text += f"  ; {decimals}"
                if self.sources and value.location and value.location is not location:
                    location = value.location
                    text += f"  ; {location.comment()}"
                lines.append(f"  {names[value]} = {text}" if value in names else "  " + text)
        lines += ["}", ""]

    def define_structs(self) -> None:
        self.structs = {}
        for number, argument in enumerate(self.function.arguments if self.is_kernel else ()):
            if argument.type is PARAM:
                name = "%" + global_name(self.symbols.type_of_parameter(number))[1:]
                self.structs[argument] = Struct.of(name, argument.slot)
                self.code.lines.append(self.structs[argument].definition())

    def signature(self, module: Module) -> str:
        function, parameters, end = self.function, [], 0
        for argument in function.arguments:
            type, slot = self.type(argument.type), argument.slot
            if self.is_kernel:
                type = (
                    self.structs[argument].by_value(slot, end) if argument.type is PARAM else type
                )
                end = slot.offset + slot.size
            parameters.append(f"{type} {self.names[argument]}")
        head = f"{self.symbol(function)}({', '.join(parameters)})"
        if not self.is_kernel:
            return f"define internal {_result_type(function.results)} {head} convergent {{"
        return f"define ptx_kernel void {head}{_launch_attributes(module)} {{"

    def nvvm(self, name: str, result: Type, *values: Value) -> str:
        return self.call_with("llvm.nvvm." + name, result, *values)

    # Floats

    @emits(ops.FADD, ops.FMUL, ops.FMA)
    def arithmetic(self, value: Value) -> str:
        (rounding, ftz), op = value.attr_as(ops.FloatMode), value.op
        if rounding != Rounding.NEAREST or ftz:
            name = f"{op.name[op is not ops.FMA :]}.{ROUNDINGS[rounding]}{'.ftz' * ftz}"
            return self.nvvm(f"{name}.{_LETTERS[value.type]}", value.type, *value.args)
        return self.intrinsic(value) if op is ops.FMA else self.binary(value)

    @emits(ops.FLUSH)
    def flush(self, value: Value) -> str:
        return self.nvvm("add.rn.ftz.f", F32, *value.args, const(F32, F32.sign_bit))

    @emits(ops.SATURATE)
    def saturate(self, value: Value) -> str:
        return self.nvvm("saturate.f", F32, *value.args)

    @emits(ops.APPROX)
    def approximate(self, value: Value) -> str:
        if value.attr == Approx.TANH:
            return f'call float asm "tanh.approx.f32 $0, $1;", "=f,f"({self.typed(value.args[0])})'
        name = _APPROXIMATIONS.get(value.attr_as(Approx), value.attr_as(Approx))
        suffix = "f32" if name == "ex2" else _LETTERS[value.type]
        return self.nvvm(f"{name}.approx.ftz.{suffix}", value.type, *value.args)

    @emits(ops.FCONVERT, ops.SITOF, ops.UITOF, ops.FTOSI, ops.FTOUI)
    def round_and_convert(self, value: Value) -> str:
        (x,), op = value.args, value.op
        exact = value.type.bits > x.type.bits and value.type.kind == "float"
        if exact or (value.attr == Rounding.NEAREST and value.type.kind == "float"):
            return self.convert(value)
        source = "u" * (op is ops.UITOF) + _LETTERS[x.type]
        target = "u" * (op is ops.FTOUI) + _LETTERS[value.type]
        return self.nvvm(f"{source}2{target}.{ROUNDINGS[value.attr_as(Rounding)]}", value.type, x)

    # Moving values

    @emits(ops.PERMUTE)
    def permute(self, value: Value) -> str:
        return self.nvvm("prmt", I32, *value.args)

    @emits(ops.PTRTOINT, ops.INTTOPTR, ops.SPACECAST)
    def cast_pointer(self, value: Value) -> str:
        name = "addrspacecast" if value.op is ops.SPACECAST else value.op.name
        if self.type(value.type) == self.type(value.args[0].type):
            return f"getelementptr i8, {self.typed(value.args[0])}, i32 0"
        return f"{name} {self.typed(value.args[0])} to {self.type(value.type)}"

    @emits(ops.PHI)
    def phi(self, value: Value) -> str:
        assert value.block is not None
        edges = zip(value.args, value.block.preds)
        incoming = (f"[ {self.operand(arg)}, %{self.labels[block]} ]" for arg, block in edges)
        return f"phi {self.type(value.type)} {', '.join(incoming)}"

    def aggregate(self, verb: str, type: str, members: list[Value], index_type: str = "") -> str:
        text = ""
        for index, member in enumerate(members):
            whole = self.let(text) if text else "poison"
            text = f"{verb} {type} {whole}, {self.typed(member)}, {index_type}{index}"
        return text

    @emits(ops.VECTOR)
    def vector(self, value: Value) -> str:
        return self.aggregate("insertelement", self.type(value.type), list(value.args), "i32 ")

    @emits(ops.EXTRACT)
    def extract(self, value: Value) -> str:
        return f"extractelement {self.typed(value.args[0])}, i32 {value.imm}"

    # Memory

    @emits(ops.ELEMENT)
    def element(self, value: Value) -> str:
        (address, index), element = value.args, value.attr_as(Type)
        if address in self.structs and index.op is ops.CONST:
            struct = self.structs[address]
            if (field := struct.fields.get(index.imm * element.size)) is not None:
                return f"getelementptr {struct.name}, {self.typed(address)}, i32 0, i32 {field}"
        return f"getelementptr {self.type(element)}, {self.typed(address)}, {self.typed(index)}"

    @emits(ops.FRAME)
    def frame(self, value: Value) -> str:
        memory = self.let(f"alloca {self.accessed.type_of(value, value.imm)}, align 16")
        return f"addrspacecast ptr {memory} to {self.type(value.type)}"

    @emits(ops.LOAD, ops.READ)
    def load(self, value: Value) -> str:
        address, type = value.args[0], value.type
        access = value.attr_as(Access) if value.op is ops.LOAD else PLAIN
        before, after = _qualifiers(access, address, type)
        text = f"load{before} {self.type(type)}, {self.typed(address)}{after}, align {type.size}"
        return text + ", !invariant.load !{}" * (access.invariant and not before)

    @emits(ops.STORE)
    def store(self, value: Value) -> str:
        address, data, _ = value.args
        before, after = _qualifiers(value.attr_as(Access), address, data.type)
        operands = f"{self.typed(data)}, {self.typed(address)}"
        return f"store{before} {operands}{after}, align {data.type.size}"

    @emits(ops.ATOMIC, ops.CMPXCHG)
    def atomic(self, value: Value) -> str:
        atomic, size = value.attr_as(ops.Atomic), value.type.size
        operands, scope = ", ".join(map(self.typed, value.args[:-1])), _SCOPES[atomic.scope]
        ordering = "acquire" if atomic.acquires else "monotonic"
        if value.op is ops.ATOMIC:
            name = ATOMIC_NAMES.get(atomic.operation, atomic.operation)
            return f"atomicrmw {name} {operands} {scope}{ordering}, align {size}"
        pair = self.let(f"cmpxchg {operands} {scope}{ordering} {ordering}, align {size}")
        return f"extractvalue {{ {self.type(value.type)}, i1 }} {pair}, 0"

    @emits(ops.FENCE)
    def fence(self, value: Value) -> str:
        return f"fence {_SCOPES[ops.scope_of(value)]}{value.attr_as(ops.Fence).ordering}"

    @emits(ops.IN_SPACE, IN_CLUSTER_SPACE)
    def in_space(self, value: Value) -> str:
        space = value.attr_as(Type).space if value.op is ops.IN_SPACE else "shared.cluster"
        return self.nvvm(f"isspacep.{space}", I1, *value.args)

    # Threads

    @emits(ops.SPECIAL, ops.CLOCK, CLUSTER_REGISTER)
    def special(self, value: Value) -> str:
        name = str(value.attr).replace("cluster_", "cluster.")
        name = {"cycles": "clock64", "nanoseconds": "globaltimer"}.get(name, name)
        return self.nvvm("read.ptx.sreg." + name, value.type)

    @emits(ops.SLEEP, ops.ACTIVE_MASK)
    def plain_intrinsic(self, value: Value) -> str:
        name = "nanosleep" if value.op is ops.SLEEP else "activemask"
        return self.nvvm(name, value.type, *value.args)

    @emits(*ops.COLLECTIVES)
    def collective(self, value: Value) -> str:
        *args, members = value.args
        op, attr, type = value.op, value.attr, value.type
        if isinstance(attr, ops.Reduction):
            return self.nvvm("redux.sync." + attr.operation.removeprefix("s"), I32, *args, members)
        mode = attr.mode if isinstance(attr, ops.Shuffle) else None
        if op is ops.SHUFFLE and type.kind == "vector":
            word = self.let(f"bitcast {self.typed(args[0])} to i32")
            words = [self.operand(members), word, *map(self.operand, args[1:])]
            name = f"llvm.nvvm.shfl.sync.{mode}.i32"
            moved = self.let(self.call(name, "i32", *(("i32", word) for word in words)))
            return f"bitcast i32 {moved} to {self.type(type)}"
        names: dict[Op, str] = {
            ops.SYNC_WARP: "bar.warp.sync",
            ops.SHUFFLE: f"shfl.sync.{mode}.{type}",
            ops.BALLOT: "vote.ballot.sync",
            ops.MATCH: f"match.any.sync.{value.args[0].type}",
        }
        return self.nvvm(names[op], type, members, *args)

    @emits(*ops.BARRIERS)
    def barrier(self, value: Value) -> str:
        number, threads, *test = value.args
        kind = {ops.BARRIER: "sync", ops.ARRIVE: "arrive", ops.BARRIER_COUNT: "red.popc"}[value.op]
        kind += "" if value.attr_as(ops.Barrier).unaligned else ".aligned"
        if threads is const(I32, 0):
            return self.nvvm(f"barrier.cta.{kind}.all", value.type, number, *test)
        return self.nvvm(f"barrier.cta.{kind}.count", value.type, *value.args)

    @emits(*ops.SERVICES)
    def call_service(self, value: Value) -> str:
        character_size = [const(I64, 1)] * (value.op is ops.FAIL)
        return self.call_with(ops.SERVICES[value.op], value.type, *value.args, *character_size)

    # Control

    def targets(self, terminator: Value) -> list[str]:
        assert terminator.block is not None
        return [f"label %{self.labels[block]}" for block in terminator.block.succs]

    @emits(ops.JUMP, ops.BRANCH)
    def branch(self, value: Value) -> str:
        assert value.block is not None
        goes_back = not self.written.isdisjoint(value.block.succs)
        self.has_loops |= goes_back
        words = [*map(self.typed, value.args), *self.targets(value), *["!llvm.loop !0"] * goes_back]
        return "br " + ", ".join(words)

    @emits(ops.SWITCH)
    def switch(self, value: Value) -> str:
        (selector,), targets = value.args, self.targets(value)
        pairs = value.attr_as(ops.Cases)
        cases = [f"{self.typed(const(selector.type, case))}, {targets[n]}" for case, n in pairs]
        return f"switch {self.typed(selector)}, {targets[0]} [ {'  '.join(cases)} ]"

    @emits(ops.CALL)
    def call_function(self, value: Value) -> str:
        arguments = ", ".join(map(self.typed, value.args))
        return f"call {_result_type(value.callee.results)} {self.symbol(value.callee)}({arguments})"

    @emits(ASSEMBLY)
    def assembly(self, value: Value) -> str:
        text, _, outputs, updated = value.attr_as(Assembly)
        updating, plain = value.args[:updated], value.args[updated:]
        constraints = ["=" + _register_class(type) for type in outputs]
        constraints += [*(_register_class(arg.type) for arg in plain), *map(str, range(updated))]
        clobbering = ",".join([*constraints, "~{memory}"])
        template = f"{quoted(text.encode())}, {quoted(clobbering.encode())}"
        arguments = ", ".join(map(self.typed, (*plain, *updating)))
        return f"call {_result_type(outputs)} asm sideeffect {template}({arguments}) convergent"

    @emits(ops.RESULT, ops.OUTPUT)
    def result(self, value: Value) -> str:
        (call,) = value.args
        return f"extractvalue {_result_type(_results(call))} {self.names[call]}, {value.imm}"

    @emits(ops.RETURN)
    def return_results(self, value: Value) -> str:
        type = _result_type(self.function.results)
        if len(value.args) > 1:
            return f"ret {type} {self.let(self.aggregate('insertvalue', type, list(value.args)))}"
        return "ret " + (self.typed(value.args[0]) if value.args else "void")

    @emits(ops.EXIT, ops.TRAP)
    def stop(self, value: Value) -> str:
        if value.op is ops.EXIT and self.is_kernel:
            return "ret void"
        name = "llvm.trap" if value.op is ops.TRAP else "llvm.nvvm.exit"
        self.code.lines.append("  " + self.call(name, "void"))
        return "unreachable"
