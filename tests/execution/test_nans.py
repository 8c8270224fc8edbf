"""The bits of NaN results, as the PTX manual and public measurements of GPUs give them."""

import functools
import itertools
import math
import operator

import numpy as np
import pytest

from tests.execution.conftest import Device
from tests.execution.ieee import BF16, F16, F32, F64
from tests.execution.tables import UNSPECIFIED, Form, Halves, Table, kernels, table_name
from tests.frontends.ptx.texts import kernel
from warplift.targets.backend import Host
from warplift.targets.cpu import nans

pytestmark = pytest.mark.usefixtures("each_tier")

INVALID = 0xFFF8 << 48
QUIET = 1 << 51


def samples(format_):
    quiet = format_.smallest_normal >> 1
    payloads = [format_.infinity | quiet | 5, format_.sign | format_.infinity | quiet >> 1 | 3]
    return payloads + [format_.encode(x) for x in (math.inf, -math.inf, 0.0, -2.0)]


def is_nan(format_, bits):
    return math.isnan(format_.decode(bits))


def arithmetic(format_, ptx, operation, since=75):
    """Only its NaNs are judged here. Which of several doubles is passed on is left open."""

    def meaning(*operands):
        used = [x for n, x in enumerate(operands) if f"%{n + 1}" in ptx]
        with np.errstate(all="ignore"):
            if not np.isnan(operation(*(np.float64(format_.decode(x)) for x in operands))):
                return UNSPECIFIED
        if format_ is not F64:
            return format_.sign - 1
        return {x | QUIET for x in used if is_nan(F64, x)} or INVALID

    return Form(ptx.replace("T", format_.name), meaning, since=since)


def common_forms(format_, since=75):
    forms = {
        "add.rn.T %0, %1, %2": operator.add,
        "sub.rn.T %0, %1, %2": operator.sub,
        "mul.rn.T %0, %1, %2": operator.mul,
        "fma.rn.T %0, %1, %1, %2": lambda a, b: a * a + b,
        "neg.T %0, %1; fma.rn.T %0, %0, %2, %0": lambda a, b: -a * b - a,
        "abs.T %0, %2; sub.rn.T %0, %1, %0": lambda a, b: a - abs(b),
        "mul.rn.T %0, %1, %2; neg.T %0, %0": operator.mul,
        "neg.T %0, %1": lambda a, b: a,
        "abs.T %0, %1": lambda a, b: a,
        "min.T %0, %1, %2": np.fmin,
        "cvt.rmi.T.T %0, %1": lambda a, b: a,
    }
    return [arithmetic(format_, ptx, meaning, since) for ptx, meaning in forms.items()]


def wide_forms(format_):
    forms = {
        "div.rn.T %0, %1, %2": operator.truediv,
        "sqrt.rn.T %0, %1": lambda a, b: np.sqrt(a),
        "add.rm.T %0, %1, %2": operator.add,
        "mul.rp.T %0, %1, %2": operator.mul,
        "mul.rn.T %0, %1, %2; mul.rn.T %0, %0, -1.0": operator.mul,
    }
    return common_forms(format_) + [arithmetic(format_, *form) for form in forms.items()]


def conversion(target, source, since=75):
    def meaning(a, b):
        if not is_nan(source, a):
            return UNSPECIFIED
        if F64 not in (target, source):
            return target.sign - 1
        payload = a % source.smallest_normal * target.smallest_normal // source.smallest_normal
        sign = target.sign * (a >= source.sign)
        return sign | target.infinity | target.smallest_normal >> 1 | payload

    rounding = ".rn" * (target.sign < source.sign)
    ptx = f"cvt{rounding}.{target.name}.{source.name} %0, %1"
    return Form(ptx, meaning, target.sign.bit_length(), since)


def if_sum_is_nan(bits):
    return lambda a, b: bits if math.isnan(F32.decode(a) + F32.decode(b)) else UNSPECIFIED


def chosen(a, b):
    return a if b >> 31 else if_sum_is_nan(0x7FFFFFFF)(a, b)


SUM = "add.rn.f32 t0, %1, %2; "
SEEN = [
    Form(SUM + "xor.b32 %0, t0, 0x80000001", if_sum_is_nan(0xFFFFFFFE)),
    Form(SUM + "mov.b32 t1, 0xBF800000; copysign.f32 %0, t1, t0", if_sum_is_nan(0xFFFFFFFF)),
    Form(SUM + "cvt.f64.f32 %0, t0", if_sum_is_nan(0x7FFFFFFFE0000000), 64),
    Form(SUM + "mov.b64 %0, {t0, t0}", if_sum_is_nan(0x7FFFFFFF7FFFFFFF), 64),
    Form(SUM + "setp.lt.s32 p, %2, 0; selp.f32 %0, %1, t0, p", chosen),
    Form("setp.lt.s32 p, %2, 0; selp.f32 %0, %1, %2, p", lambda a, b: a if b >> 31 else b),
    arithmetic(F32, "min.xorsign.abs.T %0, %1, %2", np.fmin, since=86),
    Form(
        "cvt.rna.tf32.f32 %0, %1",
        lambda a, b: a & ~0x1FFF if is_nan(F32, a) else UNSPECIFIED,
        since=80,
    ),
    arithmetic(F32, "cvt.ftz.T.T %0, %1", lambda a, b: a),
    arithmetic(F32, "neg.ftz.T %0, %1", lambda a, b: a),
    arithmetic(F32, "mul.rn.T %0, %1, %2; mul.T %0, %0, 0.5", operator.mul),
    arithmetic(F32, "lg2.approx.T %0, %1", lambda a, b: np.log2(a)),
    arithmetic(F32, "sin.approx.T %0, %1", lambda a, b: np.sin(a)),
]


def in_pairs(form):
    def meaning(a, b):
        return Halves(form.meaning(a & 0xFFFF, b & 0xFFFF), form.meaning(a >> 16, b >> 16))

    return Form(form.ptx.replace("f16", "f16x2"), meaning, since=form.since)


def rows(format_):
    return list(itertools.product(samples(format_), repeat=2))


HALF_FORMS = common_forms(F16, 80)
TABLES = [
    Table(
        "singles",
        (32, 32),
        rows(F32),
        [*wide_forms(F32), *SEEN, *(conversion(to, F32, 80) for to in (F16, BF16, F64))],
    ),
    Table(
        "doubles",
        (64, 64),
        rows(F64),
        [*wide_forms(F64), *(conversion(to, F64, 90) for to in (F16, BF16, F32))],
    ),
    Table("halves", (16, 16), rows(F16), [*HALF_FORMS, conversion(F32, F16), conversion(F64, F16)]),
    Table("bfloats", (16, 16), rows(BF16), common_forms(BF16, 90)),
    Table(
        "pairs",
        (32, 32),
        [(a | b << 16, b | 0x3C00 << 16) for a, b in rows(F16)],
        map(in_pairs, HALF_FORMS[:-1]),
    ),
]
SOURCE = kernels(TABLES)


@pytest.mark.parametrize("level", ["sass", "ptx"])
@pytest.mark.parametrize("table", TABLES, ids=table_name)
def test_instructions(table, level):
    mistakes = table.mistakes(Device(SOURCE, 90, level=level))
    assert not mistakes, mistakes


class Constants(Table):
    """Its one row is written into the code, where the lifter folds it."""

    def run(self, device):
        out, lines = np.zeros((len(self.forms), 1), np.uint64), []
        for n, form in enumerate(self.forms):
            width, ptx = self._width(form), form.ptx.replace("%", "x")
            lines += [f"{{ .reg .b32 t<2>; .reg .b{width} x0; .reg .b{self.widths[0]} x1, x2;"]
            lines += [f"mov.b{self.widths[0]} x{k + 1}, {x};" for k, x in enumerate(self.rows[0])]
            lines += [f"{ptx}; st.global.b{width} [out+{8 * n}], x0; }}"]
        kernel("\n".join(lines)).launch(1, 1, out.view(np.uint8))
        return out


@pytest.mark.parametrize("table", TABLES[:3], ids=table_name)
@pytest.mark.parametrize("row", [6 + 5, 2 * 6 + 3])
def test_constants(table, row):
    folded = Constants(table.name, table.widths, [table.rows[row]], table.forms)
    mistakes = folded.mistakes(Device(SOURCE, 90, level="ptx"))
    assert not mistakes, mistakes


def test_doubles_where_the_cpu_has_another_rule(monkeypatch):
    monkeypatch.setattr(nans, "host", functools.partial(Host, "aarch64-linux", "", ""))
    mistakes = TABLES[1].mistakes(Device(SOURCE + "\n", 90, level="ptx"))
    assert not mistakes, mistakes


def test_loops_shuffles_shared_memory_and_atomics():
    """Lane n adds to its number n times. Lane 0 keeps its own NaN, and the rest make the GPU's."""
    body = """
    .reg .f32 x, y; .shared .align 4 .b8 cells[16];
    mad.wide.u32 d1, lane, 16, out; ld.global.f32 x, [d1]; mov.u32 r1, lane;
    again: setp.eq.u32 p, r1, 0; @p bra done; add.f32 x, x, 1.0; sub.u32 r1, r1, 1; bra again;
    done: shfl.sync.bfly.b32 y, x, 1, 31, -1; st.global.f32 [d1], y;
    mov.u32 r2, cells; mad.lo.u32 r2, lane, 4, r2; st.shared.f32 [r2], x;
    ld.volatile.shared.u32 r3, [r2]; st.global.u32 [d1+4], r3;
    atom.global.exch.b32 r4, [d1+8], x; red.global.add.f32 [d1+12], 1.0;
    """
    own, made = 0xFF812345, 0x7FFFFFFF
    data = np.full((4, 4), own, np.uint32)
    kernel(body).launch(1, 4, data.view(np.uint8))
    assert data.tolist() == [[made, own, own, made], [own, made, made, made], *[[made] * 4] * 2]


def test_tensor_cores():
    body = """
    ld.global.b32 r1, [out]; ld.global.b32 r2, [out+4]; bar.sync 0;
    mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {r4,r5,r6,r7}, {r1,r1}, {r2}, {r2,r2,r2,r2};
    mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {r8,r9}, {r1,r1}, {r2}, {r2,r2};
    st.global.v2.b32 [out], {r4, r8};
    """
    data = np.array([0x7C00, 0], np.uint32)  # infinity times zero
    kernel(body).launch(1, 32, data.view(np.uint8))
    assert data.tolist() == [0x7FFFFFFF, 0x7FFF7FFF]
