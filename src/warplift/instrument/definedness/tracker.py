"""The pass: gives a shadow to each value that may be undefined, and to no other.

An op with no rule of its own is undefined if any operand is. A rule may build more than its users
need, since dead code is removed afterwards.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from warplift.instrument.definedness import complaints
from warplift.instrument.definedness.ops import SCRATCH, UNDEFINED_USE, Use, site_bits
from warplift.instrument.definedness.shadows import DEFINED, Shadow, ShadowBuilder, wholly
from warplift.instrument.sites import Complaint, Sites
from warplift.ir import cfg, ops
from warplift.ir.core import FALSE, TRUE, Block, Function, Value, const, undef
from warplift.ir.op import Op
from warplift.ir.types import I1, I32, INTEGERS, VOID, Type

# A list is for the results of an op that has several, or for the elements of a wide vector.
Outcome = Shadow | list[Shadow] | None
Rule = Callable[["Tracker", Value], Outcome]
_Register = Callable[[Rule], Rule]

_MOVES = frozenset[Op]({ops.PHI, ops.SELECT, ops.BITCAST, ops.EXTRACT, ops.SHUFFLE})
_RULES: dict[Op, Rule] = {}
_CHECKS: dict[Op, Rule] = {}
_ALWAYS: set[Op] = set()
_EARLY: set[Op] = set()
_SOURCES: dict[Op, Callable[[Tracker, Value], bool]] = {}


def rule(*matched: Op, always: bool = False, early: bool = False) -> _Register:
    """A rule's code follows its op, unless it is `early`.

    It is left out if every operand is defined, unless it must `always` run, as for a store.
    """

    def register(build: Rule) -> Rule:
        _RULES.update(dict.fromkeys(matched, build))
        _ALWAYS.update(matched if always else ())
        _EARLY.update(matched if early else ())
        return build

    return register


def before(*matched: Op) -> _Register:
    """Registers the checks of their operands, which come first, since a bad one may fault."""

    def register(check: Rule) -> Rule:
        _CHECKS.update(dict.fromkeys(matched, check))
        return check

    return register


def source(*matched: Op, when: Callable[[Tracker, Value], bool] = lambda *_: True) -> None:
    """Their results may be undefined though their operands are not, if `when` says so."""
    _SOURCES.update(dict.fromkeys(matched, when))
    _ALWAYS.update(matched)


class Tracker:
    def __init__(self, kernel: Function, sites: Sites, tracks_global: bool) -> None:
        """`tracks_global` says whether some of global memory starts undefined."""
        self.kernel, self._sites, self.tracks_global = kernel, sites, tracks_global
        self.b = ShadowBuilder(kernel.blocks[0], across_blocks=True)
        self.in_block: dict[object, Value] = {}  # what rules have built there, and may use again
        self._at = undef(I32)  # the op whose rule is running
        self._unset = const(I32, SCRATCH | site_bits(sites.add(self._at, complaints.UNSET)))
        self._shadows: dict[Value, Shadow] = {}
        self._parts: dict[Value, list[Shadow]] = {}
        cfg.find_dominators(kernel)
        shuffling = [x.block for x in kernel.values() if x.op is ops.SHUFFLE and x.block]
        self._first_end = min((block.last for block in shuffling), default=0)
        self._last_start = max((block.first for block in shuffling), default=0)

    def __getitem__(self, value: Value) -> Shadow:
        if value.op is ops.UNDEF and value.type.bits <= 64:
            return self.unset(value.type)
        return self._shadows.get(value, DEFINED)

    def part(self, whole: Value, number: int) -> Shadow:
        """Of one of an op's results, or of an element of a wide vector."""
        if whole.op is ops.UNDEF:
            return self.unset(whole.type.element)
        return self._parts[whole][number] if whole in self._parts else self[whole]

    def unset(self, type: Type) -> Shadow:
        """That of a register before its first write."""
        return wholly(self._unset, type)

    def site(self, action: str, complaint: Complaint | None = None) -> Value:
        """A new one, at the op whose rule is running."""
        return const(I32, self._sites.add(self._at, action, complaint=complaint))

    def store_site(self) -> Value:
        """The one after it is for a value that is left in device memory."""
        first = self.site("store", complaints.uninitialised(Use.OUTPUT))
        self.site("store", complaints.LEFT_ON_DEVICE)
        return first

    def mask(self, value: Value) -> Value:
        return self.b.mask_of(self[value], value.type)

    def smeared(self, *values: Value) -> Shadow:
        return self.b.smeared(*(self[value] for value in values))

    def check(self, shadow: Shadow, use: Use, guard: Value = TRUE) -> None:
        """Reports it if it is undefined, where the guard is true."""
        b = self.b
        if not shadow.is_defined and (key := (shadow.tag, guard)) not in self.in_block:
            if (is_found := b.and_(b.is_set(shadow.tag), guard)) is not FALSE:
                site = self.site(complaints.ACTIONS[use], complaints.uninitialised(use))
                self.in_block[key] = b.emit(UNDEFINED_USE, VOID, site, shadow.tag, is_found)

    def may_meet_elsewhere(self, shuffle: Value) -> bool:
        """Whether there is another on a different path, at which some of its members may be."""
        assert shuffle.block
        return self._first_end < shuffle.block.first or self._last_start > shuffle.block.last

    def start(self) -> None:
        """Builds what a thread does first."""

    def run(self) -> None:
        users: dict[Value, list[Value]] = defaultdict(list)
        for value in self.kernel.values():
            for arg in value.args:
                users[arg].append(value)
        suspects = self._suspects(users)
        masked = _with_masks(suspects, users)
        phis = [phi for block in self.kernel.blocks for phi in block.phis if phi in suspects]
        for phi in phis:
            assert phi.block
            tag = phi.block.add_phi(I32, [], phi.location)
            mask = phi.block.add_phi(INTEGERS[phi.type.bits], []) if phi in masked else None
            self._shadows[phi] = Shadow(tag, mask, mask is None)
        for block in self.kernel.blocks:
            self._visit(block)
        for phi in phis:
            self._complete(phi)

    def _suspects(self, users: dict[Value, list[Value]]) -> set[Value]:
        """The values that may be undefined."""
        found = [x for x in users if x.op is ops.UNDEF]
        found += [x for x in users if x.op in _SOURCES and _SOURCES[x.op](self, x)]
        return set(cfg.reachable(found, lambda x: [u for u in users[x] if u.op is not ops.LOAD]))

    def _visit(self, block: Block) -> None:
        b = self.b
        b.block, body, block.body, self.in_block = block, block.body, [], {}
        if block is self.kernel.blocks[0]:
            self.start()
        for value in body:
            b.location, op, self._at = value.location, value.op, value
            if op in _CHECKS:
                _CHECKS[op](self, value)
            if op in _EARLY:
                self._apply(value)
            block.body.append(value)
            if op not in _EARLY:
                self._apply(value)

    def _apply(self, value: Value) -> None:
        if value.op not in _ALWAYS and not any(map(self._has_shadow, value.args)):
            return
        if value.op in _RULES:
            outcome = _RULES[value.op](self, value)
        else:
            outcome = self.smeared(*value.args) if value.op.removable else None
        if isinstance(outcome, list):
            self._parts[value] = outcome
        elif outcome and not outcome.is_defined:
            self._shadows[value] = Shadow(outcome.tag) if value.type is I1 else outcome

    def _has_shadow(self, value: Value) -> bool:
        return value in self._shadows or value in self._parts or value.op is ops.UNDEF

    def _complete(self, phi: Value) -> None:
        b, (tag, mask, _) = self.b, self[phi]
        assert phi.block
        for arg, before in zip(phi.args, phi.block.preds):
            end = before.body.pop()
            b.block, b.location = before, end.location
            tag.args = [*tag.args, b.full_tag(self[arg]) if mask else self[arg].tag]
            if mask:
                mask.args = [*mask.args, self.mask(arg)]
            before.body.append(end)


@before(ops.BRANCH, ops.SWITCH)
def _check_branch(t: Tracker, value: Value) -> None:
    t.check(t[value.args[0]], Use.BRANCH)


def _with_masks(suspects: set[Value], users: dict[Value, list[Value]]) -> set[Value]:
    """Those that may be undefined only in part, or be mere copies. Sums of floats are neither."""

    def keeps_bits(x: Value) -> bool:
        is_scalar_float = x.type.kind == "float" and x.op not in _MOVES
        return x in suspects and x.type is not I1 and not is_scalar_float

    def may_start(x: Value) -> bool:
        if x.op is ops.OUTPUT:
            return x.type.kind != "float" or x.args[0].op is not ops.MMA
        return x.op not in _MOVES and (x.op in _SOURCES or x.op is ops.UNDEF or keeps_bits(x))

    starts = [x for x in suspects if x.type is not I1 and x.type is not VOID and may_start(x)]
    return set(cfg.reachable(starts, lambda x: list(filter(keeps_bits, users[x]))))
