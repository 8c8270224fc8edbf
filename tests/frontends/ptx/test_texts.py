"""PTX as people write and save it. tests/execution has the instructions' meanings."""

import numpy as np
import pytest

import warplift
from tests.frontends.ptx.texts import kernel, module_text, saved
from tests.support.toolchain import nvcc, ptxas

STORE = "mad.wide.u32 d0, lane, 4, out; st.global.b32 [d0], r0;"
lanes = np.arange(32)

# A body that leaves its result in r0, what comes before the kernel, and the result.
WRITTEN = {
    "constant expressions": ("add.s32 r0, lane, (3 << 4) + 010 - 0b11 + (1 < 2 ? 1 : 9);", "", 54),
    "a scope that hides a name": (
        "mov.b32 r0, lane; { .reg .b32 lane; mov.b32 lane, 5; add.s32 r0, r0, lane; }",
        "",
        5,
    ),
    "a label in each of two scopes": (
        "mov.b32 r0, lane;" + 2 * "{ bra SKIP; mov.b32 r0, 0; SKIP: add.s32 r0, r0, 1; }",
        "",
        2,
    ),
    "comments anywhere": ("add.s32 /* ; { */ r0, // été ;\n lane, 3;", "/* } */", 3),
    "an initialiser that holds an address": (
        "ld.global.u64 d1, [pointers + 8]; ld.u32 r0, [d1]; add.s32 r0, r0, lane;",
        ".global .u32 table[2][2] = {{1, 2}, {3, 4}};"
        " .global .u64 pointers[] = {0, generic(table) + 8};",
        3,
    ),
    "arrays indexed by a register": (
        ".shared .u32 s[33]; st.shared.u32 s[lane + 1], lane; bar.sync 0;"
        " mov.u64 d1, s[lane]; ld.shared.u32 r0, [d1 + 4];"
        " mov.b32 r1, -1; ld.global.u32 r1, table[r1 + 3]; add.s32 r0, r0, r1;",
        ".global .u32 table[] = {1, 2, 6, 8};",
        6,
    ),
    "an address before the start of shared memory": (
        ".shared .u32 s[32]; cvta.shared.u64 d1, s + -4; mad.wide.u32 d1, lane, 4, d1;"
        " st.u32 [d1 + 4], lane; ld.shared.u32 r0, s[lane];",
        "",
        0,
    ),
    "a register's number with a leading zero": ("add.s32 r00, lane, 4;", "", 4),
    "a range of labels": (
        "mov.b32 r0, lane; shr.u32 r1, lane, 5; add.u32 r1, r1, 1; ALL: .branchtargets L<2>;"
        " brx.idx r1, ALL; L0: add.s32 r0, r0, 1; L1: add.s32 r0, r0, 2;",
        "",
        2,
    ),
    "a choice between two functions": (
        "mov.u64 d1, more; mov.u64 d2, less;"
        " setp.lt.u32 p, lane, 9; selp.b64 d1, d1, d2, p; selp.b32 r1, 5, -5, p;"
        " BOTH: .callprototype (.reg .b32 _) _ (.reg .b32 _, .reg .b32 _);"
        " call (r0), d1, (lane, r1), BOTH;",
        ".func (.reg .b32 c) more(.reg .b32 a, .reg .b32 b) { add.s32 c, a, b; ret; }"
        " .func (.reg .b32 c) less(.reg .b32 a, .reg .b32 b) { sub.s32 c, a, b; ret; }",
        5,
    ),
    "a function with registers for parameters": (
        "call (r0), more, (lane, 7);",
        ".func (.reg .b32 sum) more(.reg .b32 a, .reg .b32 b) { add.s32 sum, a, b; ret; }",
        7,
    ),
}


def results(kernel):
    kernel.launch(1, 32, out := np.zeros(32, "i4"))
    return out.tolist()


@pytest.mark.parametrize("title", WRITTEN)
def test_written_by_hand(title):
    body, before, added = WRITTEN[title]
    assembled = warplift.load(ptxas(module_text(f"{body} {STORE}", before)))["k"]
    assert results(kernel(f"{body} {STORE}", before)) == list(lanes + added) == results(assembled)


@pytest.mark.parametrize(
    ("ending", "encoding"), [("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\n", "latin-1")]
)
def test_saved_by_an_editor(tmp_path, ending, encoding):
    text = "// première ligne\n" + module_text(f"mov.b32 r0, lane; // côté\n{STORE}")
    path = tmp_path / "no extension"
    path.write_bytes(text.replace("\n", ending).encode(encoding))
    assert results(warplift.load(path)["k"]) == list(lanes)


def test_a_container_with_only_ptx_just_works():
    source = 'extern "C" __global__ void k(int *out) { out[threadIdx.x] = 3 * threadIdx.x; }'
    fatbin = nvcc(source, "-fatbin", "-gencode=arch=compute_80,code=compute_80", suffix=".fatbin")
    assert results(warplift.load(fatbin)["k"]) == list(3 * lanes)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("frobnicate.b32 r0, r1;", "frobnicate is not known"),
        ("add.s32.fancy r0, r1, r2;", "fancy"),
    ],
)
def test_what_has_no_meaning_here_is_refused_at_its_line(body, reason):
    with pytest.raises(warplift.UnsupportedError, match=rf"\.ptx:8\b.*{reason}"):
        kernel(body).llvm()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:-5], "cut"),
        (lambda text: text.replace("r0, lane", "r0, missing"), r":8: .*missing"),
        (lambda text: text + text[text.index(".visible") :], "defined twice"),
        (lambda text: text.replace("mov.b32", "{" * 5000), "nested"),
    ],
)
def test_a_damaged_text_is_an_input_error(spoil, cause):
    with pytest.raises(warplift.InputError, match=cause):
        warplift.load(saved(spoil(module_text("mov.b32 r0, lane;"))))["k"].llvm()


def test_a_fault_names_the_line_and_its_source():
    k = kernel(f".loc 1 42 3\n{STORE}", '.file 1 "/some/where/user.cu"')
    with pytest.raises(warplift.KernelFault, match=r":9 `st.global.*user.cu:42.*thread \(4, 0, 0"):
        k.launch(1, 32, np.zeros(4, "i4"))
