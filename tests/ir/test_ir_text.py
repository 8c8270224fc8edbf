"""The IR's text form, and the verifier's refusals of IR that is written in it."""

from contextlib import nullcontext

import pytest

import warplift
import warplift.targets.inline_ptx.assembly
from tests.support.toolchain import TYPED, cubin
from warplift import InputError
from warplift.ir import ops
from warplift.ir.core import Location
from warplift.ir.text import parse, show
from warplift.ir.verify import InvalidIR, verify
from warplift.targets.nvvm.module import ModuleWriter, to_llvm

SAMPLE = r"""global @"odd \"name\"" global size 8 align 8 pointer 0 @"table" 4
global @"table" constant size 8 align 4 fixed data 0100000002000000
max_threads 128
cluster 2 1 1
registers 64
kernel @"sum"(%0: ptr.global at 0 size 8 known to f32, %1: i32 at 8 size 4, %2: ptr.param at 16 size 16 field 0 ptr.global to ptr.global to f64 field 8 i8) {
b0:
  %3 = load i64 [device] @"odd \"name\"", i1 1
  jump -> b1
b1: b0 b1
  %4 = phi i32 i32 0, %8
  %5 = phi f32 f32 undef, %7
  %6 = call [@"twice"] %5
  %7 = result f32 [0] %6
  %8 = add i32 %4, i32 1  ; 0x00d0 IADD3 R2, R2, 0x1, RZ
  %9 = icmp i1 [slt] %8, %1
  branch %9 -> b1 b2
b2: b1
  %10 = element ptr.global [f32] %0, %3
  store [thread] %10, %7, i1 1
  switch [3 1] %8 -> b4 b3
b3: b2
  exit
b4: b2
  trap ["out of range"]
}
function @"twice"(%0: f32) f32 {
b0:
  %1 = fmul f32 [rz ftz] %0, f32 0x40000000
  return %1
}
"""  # noqa: E501


def edited(old, new):
    assert SAMPLE.count(old) == 1
    return SAMPLE.replace(old, new)


def test_written_text_comes_back_unchanged():
    module = parse(SAMPLE)
    verify(module)
    assert show(module) == SAMPLE
    assert ";" not in show(module, sources=False)


@pytest.mark.parametrize("without", [(), ("wide", "simplify", "split", "types")])
def test_lifted_kernels_survive_the_text_form(without):
    path = cubin(TYPED, 90)
    kernels = warplift.load(path, without=without).kernels
    assert kernels
    for module in (kernel._lifted for kernel in kernels):
        again = parse(show(module))
        verify(again)
        assert show(again) == show(module)
        assert to_llvm([again], "sm_90") == to_llvm([module], "sm_90")


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("add i32", "plus i32", 15),
        ("add i32", "add i33", 15),
        ("[rz ftz]", "[rz ftz", 29),
        ("[rz ftz]", "[ftz rz]", 29),
        ("[slt]", "[banana]", 16),
        ("[slt] ", "", 16),
        ("add i32", "add i32 [slt]", 15),
        ("%8, %1\n", "%8, %77\n", 26),
        ('pointer 0 @"table"', 'pointer 0 @"chair"', 1),
    ],
)
def test_unreadable_text_is_refused_with_its_line(old, new, line):
    with pytest.raises(InputError, match=f"^line {line}: "):
        parse(edited(old, new))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("%4, i32 1", "%4, i64 1", "cannot take"),
        ("%4, i32 1", "%4", "cannot take"),
        ("add i32 %4, i32 1", "zext i32 %4", "cannot take"),
        ("icmp i1 [slt] %8, %1", "bitcast i1 %8", "cannot take"),
        ('[@"twice"] %5', '[@"twice"] %4', "cannot take"),
        ("return %1", "return", "cannot take"),
        ("%4, i32 1", "%8, i32 1", "does not dominate it"),
        ("i32 0, %8", "%8, %8", "does not dominate its edge"),
        ("i32 0, %8", "i32 0", "one operand per predecessor"),
        ("  exit\n", "  exit\n  exit\n", "only terminator"),
        ("  exit\n", "  fence [device seq_cst]\n", "only terminator"),
        ("branch %9 -> b1 b2", "jump -> b1 b2", "has 2 successors"),
        ("b3: b2", "b3:", "known at one end only"),
    ],
)
def test_the_verifier_refuses(old, new, complaint):
    with pytest.raises(InvalidIR, match=complaint):
        verify(parse(edited(old, new)))


@pytest.mark.parametrize(
    ("op", "attr"),
    [
        (ops.ICMP, "slt"),
        (ops.ICMP, ops.FloatCC.ULT),
        (ops.ADD, 1),
        (ops.FMUL, ("rz", True)),
        (ops.FMUL, ops.FloatMode("rz")),
        (ops.STORE, ops.Access(volatile=1)),
        (ops.SWITCH, ops.Cases([(3, 2)])),
    ],
)
def test_the_verifier_refuses_an_attribute(op, attr):
    module = parse(SAMPLE)
    next(v for f in module.functions for v in f.values() if v.op is op).attr = attr
    with pytest.raises(InvalidIR, match=op.name):
        verify(module)


@pytest.mark.parametrize(
    ("line", "valid"),
    [
        ('nvvm.assembly ["mov.b32 $0, $1;" "sm_75" (i32) 0] i32 1', True),
        ('nvvm.assembly ["mov.b32 $0, $2;" "sm_75" (i32) 0] i32 1', False),
        ('nvvm.assembly ["not.b32 $0, $0;" "sm_75" (i32) 1] i64 1', False),
    ],
)
def test_mixed_operands_must_fit_their_attribute(line, valid):
    module = parse(f'kernel @"k"() {{\nb0:\n  {line}\n  exit\n}}')
    with nullcontext() if valid else pytest.raises(InvalidIR, match="cannot take"):
        verify(module)


def test_a_source_line_stays_in_its_comment():
    module = parse('kernel @"k"() {\nb0:\n  exit\n}')
    module.kernel.blocks[0].terminator.location = Location.line("my k.lua", 3, "a\r\nb\x1b")
    comment = r"; my k.lua:3 a\r\nb\x1b" + "\n"
    writer = ModuleWriter("sm_90", ["k"], sources=True)
    assert comment in show(parse(show(module)))
    writer.consume(module)
    assert "ret void  " + comment in writer.llvm()
