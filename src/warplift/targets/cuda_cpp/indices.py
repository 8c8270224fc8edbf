"""Makes offsets in bytes count elements, and with them the variables that serve only as such."""

from collections import defaultdict

from warplift.analysis.accesses import moved_type
from warplift.ir import cfg, ops
from warplift.ir.builder import IDENTITIES, Builder, Rules, index_type
from warplift.ir.core import Block, Function, Value
from warplift.ir.types import I8, Type
from warplift.passes.lift.types.addressing import divided, is_divisible
from warplift.passes.rewrite import rewrite
from warplift.targets.cuda_cpp.pointees import ACCESSES
from warplift.targets.cuda_cpp.webs import Webs

_SUMS = (ops.ADD, ops.SUB)
_DEEPEST = 3


def scale_indices(function: Function) -> None:
    cfg.sort_blocks(function)
    users: dict[Value, list[Value]] = defaultdict(list)
    for value in function.values():
        for arg in value.args:
            users[arg].append(value)
    _scale_webs(function, users)
    steps = list(filter(_counts_bytes, function.values()))
    elements = {step: _narrowest_access([step], users) for step in steps}

    def scale(b: Builder, step: Value) -> Value | None:
        element = elements.get(step, I8)
        index = _quotient(b, step.args[1], element.size) if element.size > 1 else None
        return index and b.offset(step.args[0], index, element)

    if any(element.size > 1 for element in elements.values()):
        rewrite(function, Rules({ops.ELEMENT: (scale,)}).then(IDENTITIES))


def _counts_bytes(step: Value) -> bool:
    """In the address's own width. A narrower offset would wrap elsewhere than its quotient."""
    return step.op is ops.ELEMENT and step.attr is I8 and step.args[1].type is index_type(step.type)


def _quotient(b: Builder, value: Value, size: int, depth: int = _DEEPEST) -> Value | None:
    """What gives the value when it is multiplied by `size`, which is a power of two."""
    if is_divisible(value, size):
        return divided(b, value, size)
    if value.op is ops.TRUNC:  # PTX works out an offset in the stack in 64 bits
        quotient = _quotient(b, value.args[0], size, depth)
        return quotient and b.resize(quotient, value.type)
    if value.op is ops.ZEXT and (field := value.args[0]).op is ops.AND:  # whose mask leaves room
        is_masked = field.args[1].op is ops.CONST and not field.args[1].imm % size
        quotient = _quotient(b, field, size) if is_masked else None
        return quotient and b.resize(quotient, value.type)
    if not depth or value.op not in (*_SUMS, ops.XOR, ops.OR, ops.AND):
        return None
    x, y = (_quotient(b, arg, size, depth - 1) for arg in value.args)
    if value.op is ops.AND and y and y.op is ops.CONST:
        shift, whole = size.bit_length() - 1, value.args[0]
        count = whole.args[1] if whole.op is ops.LSHR else whole
        if count is not whole and count.op is ops.CONST and count.imm + shift < whole.type.bits:
            x = b.lshr(whole.args[0], count.imm + shift)
        return b.and_(x or b.lshr(whole, shift), value.args[1].imm >> shift)
    return b.binary(value.op, x, y) if x and y else None


def _scale_webs(function: Function, users: dict[Value, list[Value]]) -> None:
    """A web of phis and sums is divided as a whole, if all that enters it can be."""
    phis = [phi for block in function.blocks for phi in block.phis if phi.type.kind == "int"]
    inner = cfg.reachable(phis, lambda x: [user for user in users[x] if user.op in _SUMS])
    webs, members = Webs(), defaultdict(list)
    for value in inner:
        for arg in inner.intersection(value.args):
            webs.unite(arg, value)
    for value in filter(inner.__contains__, function.values()):
        members[webs.root(value)].append(value)
    for web in members.values():
        steps = [user for value in web for user in users[value] if user not in inner]
        if steps and all(map(_counts_bytes, steps)):
            element = _narrowest_access(steps, users)
            entering = [arg for value in web for arg in value.args if arg not in inner]
            if element.size > 1 and all(is_divisible(arg, element.size) for arg in entering):
                _divide(web, inner, element.size)
                for step in steps:
                    step.attr = element


def _narrowest_access(steps: list[Value], users: dict[Value, list[Value]]) -> Type:
    addresses = [*steps, *(user for x in steps for user in users[x] if user.op is ops.ELEMENT)]
    types = [moved_type(u).element for x in addresses for u in users[x] if u.op in ACCESSES]
    return min(types, key=lambda type: (type.size, type.name), default=I8)


def _divide(web: list[Value], inner: set[Value], size: int) -> None:
    for value in web:
        block, args = value.block, list(value.args)
        assert block is not None
        for index, arg in enumerate(args):
            if arg not in inner:
                b = Builder(Block())
                b.location = value.location
                args[index] = divided(b, arg, size)
                home = block.preds[index] if value.op is ops.PHI else block
                place = -1 if value.op is ops.PHI else home.body.index(value)
                home.body[place:place] = b.block.body
                for made in b.block.body:
                    made.block = home
        value.args = args
