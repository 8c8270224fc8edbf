"""Finds the loops with which ptxas runs an instruction once for each lane, or each value.

An instruction on uniform registers acts once for a whole warp. Where lanes may disagree, or each
must be counted, ptxas goes round with ELECT or R2UR until every lane has had its turn. Lifted lanes
have uniform registers of their own, so each is chosen at once and the loop runs a single time.
"""

from __future__ import annotations

import re

from warplift.binary.cubin import INSTRUCTION_BYTES
from warplift.sass.thread import Thread

_BRANCH = re.compile(r"(?:@(\S+) +)?BRA\S* .*`\((.*)\)")


def in_serial_loop(thread: Thread) -> bool:
    """Whether the current instruction is part of such a loop, its closing branch included."""
    texts, here = thread.code.instructions, thread.address // INSTRUCTION_BYTES
    branches = ((n, _BRANCH.match(texts[n].text)) for n in range(here, len(texts)))
    end, branch = next(((n, found) for n, found in branches if found), (here, None))
    if branch is None or not branch[1]:
        return False
    start = thread.code.labels.get(branch[2], thread.section.size) // INSTRUCTION_BYTES
    if start > here:
        return False
    body = [text for _, text in texts[start:end]]
    choices = [text for text in body if " R2UR P" in text or " ELECT P" in text]
    if not choices or not choices[0].startswith("@P") or any("BRA" in text for text in body):
        return False
    # The guard of the choice holds the lanes still to be served, and must start as all of them.
    waiting = choices[0].split()[0][1:]
    if branch[1] != waiting and f"R2UR {branch[1]}," not in choices[-1]:
        return False
    mention = re.compile(rf"\b{waiting}\b")
    setup = next((text for _, text in reversed(texts[:start]) if mention.search(text)), "")
    return setup.startswith(f"PLOP3.LUT {waiting}, PT, PT, PT, PT, 0x80")
