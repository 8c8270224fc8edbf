from warplift.frontends.sass.probes import CATEGORY_OF
from warplift.frontends.sass.semantics import SEMANTICS


def test_every_opcode_has_a_category():
    uniform = {opcode for opcode in SEMANTICS if opcode.startswith("U")}  # a category by default
    assert set(CATEGORY_OF) | uniform == set(SEMANTICS)
