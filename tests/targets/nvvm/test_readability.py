"""What the LLVM IR does for its reader: struct fields, short names and decimal floats."""

import llvmlite.binding as llvm

from warplift.ir.core import Field
from warplift.ir.text import parse
from warplift.ir.types import F32, I32
from warplift.targets.nvvm.module import to_llvm

KERNEL = """global @"SYMBOL_shared" shared size 4 align 16
kernel @"SYMBOL"(%p: ptr.param at 0 size 16) {
entry:
  %at = element ptr.param [f32] %p, i32 3
  %x = read f32 %at
  %scaled = fmul f32 [rn] %x, f32 0x3dcccccd
  store [thread] @"SYMBOL_shared", %scaled, i1 1
  exit
}"""


def text_of(*symbols):
    modules = [parse(KERNEL.replace("SYMBOL", symbol)) for symbol in symbols]
    for module in modules:
        module.kernel.arguments[0].slot.fields = {0: Field(I32), 12: Field(F32)}
    text = to_llvm(modules, "sm_90")
    llvm.parse_assembly(text).verify()
    return text


def test_a_struct_is_a_named_type_whose_fields_are_selected():
    text = text_of("scale")
    assert "%scale_p0 = type <{ i32, [8 x i8], float }>" in text
    assert "getelementptr %scale_p0, ptr %p0, i32 0, i32 2" in text


def test_a_float_in_hexadecimal_has_its_decimal_beside_it():
    assert "0x3FB99999A0000000  ; 0.1\n" in text_of("scale")


def test_a_mangled_name_is_written_once_and_short_names_do_not_clash():
    symbols = "_ZN2ns5scaleIfEEv1P", "_ZN2ns5scaleIdEEv1P"
    text = text_of(*symbols)
    assert [text.count(symbol) for symbol in symbols] == [1, 1]
    assert text.count("\n@scale_shared") == text.count("\n%scale_p0") == 2
