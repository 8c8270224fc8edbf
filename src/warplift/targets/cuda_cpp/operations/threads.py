"""Special registers, barriers, and what the lanes of a warp do together."""

from collections import defaultdict

from warplift.ir import ops
from warplift.ir.builder import IDENTITIES, Builder, Rules
from warplift.ir.core import ZERO, Function, Value
from warplift.ir.identities import complement_of
from warplift.ir.op import Op
from warplift.ir.ops import Barrier, Clock, IntCC, Reduction, Shuffle, ShuffleMode
from warplift.ir.types import F32, I1, I32
from warplift.passes.legalize.guards import negated_test
from warplift.passes.rewrite import rewrite
from warplift.targets.cuda_cpp.operations.calls import CALL, Call
from warplift.targets.cuda_cpp.operations.instructions import Instruction, spell_instruction
from warplift.targets.cuda_cpp.operations.spelling import (
    FREE,
    Operand,
    Sign,
    Spelling,
    call,
    call_helper,
    define,
)
from warplift.targets.cuda_cpp.operations.table import spells
from warplift.targets.cuda_cpp.operations.types import is_pair_of_halves
from warplift.targets.inline_ptx.assembly import ptx_instruction
from warplift.targets.inline_ptx.asynchronous import CLUSTER_REGISTER

_BUILT_IN = {"tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"}
_SHUFFLES = {"idx": "shfl", "up": "shfl_up", "down": "shfl_down", "bfly": "shfl_xor"}
_BARRIERS: dict[Op, str] = {
    ops.BARRIER: "sync",
    ops.ARRIVE: "arrive",
    ops.BARRIER_COUNT: "red.popc",
}
_EXIT_THREAD = define("void $exit_thread()", 'asm volatile("exit;");', "__builtin_unreachable();")


def _register(value: Value, name: str, pure: bool) -> Spelling:
    text = f"mov.u{value.type.bits} $0, %{name};"
    return spell_instruction(value, Instruction("read_" + name.replace(".", "_"), text, pure=pure))


@spells(ops.SPECIAL, CLUSTER_REGISTER)
def _special(value: Value) -> Spelling:
    name, _, axis = str(value.attr).partition(".")
    if name in _BUILT_IN:
        return Spelling(f"{_BUILT_IN[name]}.{axis}", result=Sign.UNSIGNED)
    return _register(value, str(value.attr), pure=True)


@spells(ops.CLOCK)
def _clock(value: Value) -> Spelling:
    if value.attr is Clock.CYCLES:
        return call("clock64", result=Sign.SIGNED)
    return _register(value, "globaltimer", pure=False)


@spells(ops.SLEEP)
def _sleep(_: Value) -> Spelling:
    return call("__nanosleep", FREE)


@spells(ops.ACTIVE_MASK)
def _active_mask(_: Value) -> Spelling:
    return call("__activemask", result=Sign.UNSIGNED)


@spells(ops.TRAP)
def _trap(_: Value) -> Spelling:
    return call("__trap")


@spells(ops.EXIT)
def _exit(_: Value) -> Spelling:
    return call_helper(_EXIT_THREAD)


def _collective(
    name: str, value: Value, *operands: Operand | None, result: Sign, last: str = ""
) -> Spelling:
    """CUDA has the members first."""
    members = value.args[-1]
    is_fixed = members.op is ops.CONST
    places = [f"{members.imm:#x}" if is_fixed else f"{{{len(operands)}}}"]
    places += [f"{{{n}}}" for n, operand in enumerate(operands) if operand] + [last] * bool(last)
    return Spelling(f"{name}({', '.join(places)})", (*operands, None if is_fixed else FREE), result)


@spells(ops.SYNC_WARP)
def _sync_warp(value: Value) -> Spelling:
    spelling = _collective("__syncwarp", value, result=Sign.ANY)
    return spelling._replace(template=spelling.template.replace("0xffffffff", ""))


@spells(ops.SHUFFLE)
def _shuffle(value: Value) -> Spelling:
    mode, bounds, type = value.attr_as(Shuffle).mode, value.args[2], value.type
    last_lane = 0 if mode is ShuffleMode.UP else 31
    widths = {(32 - (1 << n)) << 8 | last_lane: 1 << n for n in range(6)}
    width = widths.get(bounds.imm) if bounds.op is ops.CONST else None
    if not width or not (type in (I32, F32) or is_pair_of_halves(type)):
        text = f"shfl.sync.{mode}.b32 $0, $1, $2, $3, $4;"
        return spell_instruction(value, Instruction(f"{_SHUFFLES[mode]}_sync_{type}", text))
    sign, last = Sign.SAME if type is I32 else Sign.ANY, "" if width == 32 else str(width)
    operands = Operand(sign, exact=True), FREE, None
    return _collective(f"__{_SHUFFLES[mode]}_sync", value, *operands, result=sign, last=last)


@spells(ops.BALLOT)
def _ballot(value: Value) -> Spelling:
    return _collective("__ballot_sync", value, FREE, result=Sign.UNSIGNED)


@spells(ops.MATCH)
def _match(value: Value) -> Spelling:
    return _collective("__match_any_sync", value, Operand(exact=True), result=Sign.UNSIGNED)


@spells(ops.REDUCE)
def _reduce(value: Value) -> Spelling:
    operation = value.attr_as(Reduction).operation
    sign = (
        Sign.SAME if operation == "add" else Sign.SIGNED if operation[0] == "s" else Sign.UNSIGNED
    )
    return _collective(f"__reduce_{operation[-3:]}_sync", value, Operand(sign, True), result=sign)


def _is_of_block(barrier: Value) -> bool:
    return tuple(barrier.args[:2]) == (ZERO, ZERO) and not barrier.attr_as(Barrier).unaligned


@spells(*_BARRIERS)
def _barrier(value: Value) -> Spelling:
    counts = value.op is ops.BARRIER_COUNT
    if _is_of_block(value) and value.op is not ops.ARRIVE:
        counted = Spelling("__syncthreads_count({2})", (None, None, FREE), Sign.SIGNED)
        return counted if counts else call("__syncthreads")
    is_whole, (unaligned,) = value.args[1] is ZERO, value.attr_as(Barrier)
    operands = [n for n in range(len(value.args)) if n != 1 or not is_whole]
    mnemonic = f"barrier.{_BARRIERS[value.op]}" + ".aligned" * (not unaligned) + ".u32" * counts
    name = f"barrier_{'count' if counts else _BARRIERS[value.op]}"
    name += "_block" * is_whole + "_unaligned" * unaligned
    text = ptx_instruction(mnemonic, *"$" * (counts + len(operands)))
    return spell_instruction(value, Instruction(name, text), operands)


def fit_votes(function: Function) -> None:
    """A ballot or a count that is only compared with zero is a vote on any, or on all."""
    users: dict[Value, list[Value]] = defaultdict(list)
    for value in function.values():
        for arg in value.args:
            if arg.op is ops.BALLOT or (arg.op is ops.BARRIER_COUNT and _is_of_block(arg)):
                users[arg].append(value)
    votes = {vote: tests for vote, tests in users.items() if all(map(_is_zero_test, tests))}

    def replace(b: Builder, value: Value) -> Value | None:
        if value not in votes:
            return None
        test, *members = value.args[2:] if value.op is ops.BARRIER_COUNT else value.args
        on_all = any(each.attr is IntCC.EQ for each in votes[value]) and _is_negation(test)
        name = f"__{'all' if on_all else 'any'}_sync({{1}}, {{0}})"
        name = name if members else f"__syncthreads_{'and' if on_all else 'or'}({{0}})"
        vote = b.emit(
            CALL, I1, negated_test(b, test) if on_all else test, *members, attr=Call(name)
        )
        return b.resize(b.not_(vote) if on_all else vote, I32)

    if votes:
        rules = Rules(dict.fromkeys((ops.BALLOT, ops.BARRIER_COUNT), (replace,)))
        rules.on(ops.ICMP)(_test_of_vote)
        rewrite(function, IDENTITIES.then(rules))


def _is_zero_test(test: Value) -> bool:
    return test.op is ops.ICMP and test.attr_as(IntCC).is_equality and test.args[1] is ZERO


def _is_negation(test: Value) -> bool:
    return test.op is ops.ICMP or test.op is ops.FCMP or complement_of(test) is not None


def _test_of_vote(b: Builder, test: Value) -> Value | None:
    word = test.args[0]
    if not _is_zero_test(test) or word.op is not ops.ZEXT or word.args[0].type is not I1:
        return None
    return word.args[0] if test.attr is IntCC.NE else b.not_(word.args[0])
