"""Finds waterfall loops, with which ptxas runs an instruction once for each lane, or each value.

An instruction on uniform registers acts once for a whole warp. Where lanes may disagree, or each
must be counted, ptxas loops with ELECT or R2UR until it has selected every lane. Lifted lanes
have uniform registers of their own, so all are selected at once and the loop runs a single time.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import wraps
from typing import NamedTuple

from warplift.binary.cubin import INSTRUCTION_BYTES
from warplift.frontends.sass.operands import Operands
from warplift.frontends.sass.syntax import UR, Refusal
from warplift.frontends.sass.thread import Thread
from warplift.ir import ops
from warplift.ir.core import TRUE, Value, const
from warplift.ir.ops import IntCC
from warplift.ir.types import I1, I32, VOID

_Meaning = Callable[[Operands], None]
_BRANCH = re.compile(r"(?:@(\S+) +)?BRA\S* .*`\((.*)\)")
_CHOICE = re.compile(r"@(P\d) (?:R2UR|ELECT) (P\d),")
_FOR_THE_WARP = ("UBLK", "UTMA", "UMEMSETS", "UTC", "UGETNEXTWORKID", "SYNCS.EXCH")
_SELECTED = UR + 251  # whether this lane is selected, kept where no GPU has a register


class WaterfallLoop(NamedTuple):
    choice: int  # the address of the first ELECT or R2UR, whose guard holds the waiting lanes
    selects_all: bool


def waterfall_loop(thread: Thread) -> WaterfallLoop | None:
    """The waterfall loop that the current instruction is in or closes, if any."""
    texts, here = thread.code.instructions, thread.address // INSTRUCTION_BYTES
    branches = ((n, _BRANCH.match(texts[n].text)) for n in range(here, len(texts)))
    end, branch = next(((n, found) for n, found in branches if found), (here, None))
    if branch is None:
        return None
    start = thread.code.labels.get(branch[2], thread.section.size) // INSTRUCTION_BYTES
    if start > here or any("BRA" in texts[n].text for n in reversed(range(start, end))):
        return None
    choices = [(n, found) for n in range(start, end) if (found := _CHOICE.match(texts[n].text))]
    if not choices:
        return None
    first, choice = choices[0]
    if branch[1] not in choice.groups():
        return None
    mention = re.compile(rf"\b{choice[1]}\b")
    setup = next((text for _, text in reversed(texts[:start]) if mention.search(text)), "")
    everyone = setup.startswith(f"PLOP3.LUT {choice[1]}, PT, PT, PT, PT, 0x80")
    return WaterfallLoop(first * INSTRUCTION_BYTES, everyone)


def selects_lane(i: Operands) -> bool:
    """Whether this ELECT or R2UR is in a waterfall loop. The first records the lanes it selects."""
    loop = waterfall_loop(i.thread)
    if loop and loop.choice == i.thread.address:
        i.thread.write(_SELECTED, i.b.resize(i.guard, I32))
    return loop is not None


def share_with_warp(i: Operands, x: Value) -> Value:
    """What an R2UR writes. Under a guard, it must reach whichever lane issues for the warp.

    So the guard becomes whether any lane has it, and the value is the first such lane's.
    """
    thread, b = i.thread, i.b
    if i.guard is TRUE or not thread.may_run(*_FOR_THE_WARP) or waterfall_loop(thread):
        return x
    active = b.emit(ops.ACTIVE_MASK, I32)
    givers = b.emit(ops.BALLOT, I32, i.take_guard(), active, attr=ops.CONVERGED)
    first = b.unary(ops.CLZ, b.unary(ops.BITREVERSE, givers))
    reading = ops.Shuffle(ops.ShuffleMode.INDEX)
    given = b.emit(ops.SHUFFLE, I32, x, first, const(I32, 31), active, attr=reading)
    return b.select(b.icmp(IntCC.NE, givers, 0), given, thread.read(i.operand(0).number))


def for_selected_lanes(meaning: _Meaning) -> _Meaning:
    """Wraps the meaning of a uniform instruction with no results, so only selected lanes run it.

    Outside a waterfall loop those are all the active ones, so a repeat must change nothing.
    """

    @wraps(meaning)
    def guarded(i: Operands) -> None:
        thread, loop = i.thread, waterfall_loop(i.thread)
        if loop is None or loop.selects_all:
            meaning(i)
        elif thread.address < loop.choice:
            raise Refusal("it comes before the choice of the lane that it serves")
        else:
            _unless(i, i.b.icmp(IntCC.EQ, thread.read(_SELECTED), 0), meaning)

    return guarded


def issued_once(meaning: _Meaning) -> _Meaning:
    """As `for_selected_lanes`, but outside a waterfall loop only one of the active lanes runs it.

    That is the lane that ELECT picks, as the source will have had it.
    """
    in_loop = for_selected_lanes(meaning)

    @wraps(meaning)
    def guarded(i: Operands) -> None:
        if waterfall_loop(i.thread):
            in_loop(i)
            return
        b = i.b
        election = b.emit(ops.ELECT, VOID, b.emit(ops.ACTIVE_MASK, I32), attr=ops.CONVERGED)
        _unless(i, b.not_(b.outputs(election, (I32, I1))[1]), meaning)

    return guarded


def _unless(i: Operands, skips: Value, meaning: _Meaning) -> None:
    thread, after = i.thread, i.thread.function.add_block()
    thread.branch_if(skips, after)
    meaning(i)
    i.b.jump(after)
    thread.enter(after)
