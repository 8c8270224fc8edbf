"""The unified diff of two kernels whose bytes differ."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from dataclasses import replace
from itertools import count

from warplift.binary.names import portable_name
from warplift.compare.diff.dataflow import same_dataflow
from warplift.compare.diff.pairs import Build
from warplift.errors import UnsupportedError
from warplift.ir.core import Module, collector_paused
from warplift.targets.cuda_cpp.module import kernel_text

_NAME = re.compile(r"(?<![\w.$])[A-Za-z_$][\w$]*+")
_LOCAL = re.compile(r"(?m)^ ++(?:for \()?(?:[\w:<>]++[ *&]++)+([a-z_]*[a-z]\d*+)(?: =|;)")
_WRAPPED = re.compile(r"(?m)^( *+)\S.*+(?:(?<![;{}:])\n\1 {4}.*+)++")  # a statement, over lines
_REGISTER_OR_LABEL = re.compile(r"(?:(?<=\bR)|(?<=\bP)|(?<=\bB)|(?<=\bU[RP])|(?<=\.L_x_))\d+")


def compare_kernels(old: Build, new: Build) -> tuple[str, str]:
    """The hunks of their diff, and the reason if those are not C++. Neither, if they agree."""
    try:
        with collector_paused():
            modules = [build.unit.lift(build.name) for build in (old, new)]
            if same_dataflow(*modules):
                return "", ""
            before, after = (_cpp(*each) for each in zip((old, new), modules))
    except UnsupportedError as refusal:
        return _hunks(_instructions(old), _instructions(new)), str(refusal)
    return _hunks(before.splitlines(), _with_names_of(before, after).splitlines()), ""


def _cpp(build: Build, module: Module) -> str:
    """With a line for each statement, and no limit on registers or hash in a private name."""
    text = kernel_text(replace(module, registers=0, min_blocks=0), build.unit.arch)
    text = _WRAPPED.sub(lambda statement: re.sub(r"\n +", " ", statement[0]), text)
    return _NAME.sub(lambda name: portable_name(name[0]), text)


def _instructions(build: Build) -> list[str]:
    if build.unit.level not in ("sass", "ptx"):
        return []
    return [_REGISTER_OR_LABEL.sub("", text) for text in build.unit.instructions(build.name)]


def _hunks(old: list[str], new: list[str]) -> str:
    return "".join(f"{line}\n" for line in [*difflib.unified_diff(old, new, lineterm="")][2:])


def _with_names_of(old: str, new: str) -> str:
    """Names the locals of `new` after `old`, or one more variable would change every line.

    Names are only exchanged one for one, so the code means what it did.
    """
    theirs, ours = _locals(old), _locals(new)
    old_lines, new_lines = old.splitlines(), new.splitlines()
    matcher = difflib.SequenceMatcher(None, _unnamed(old, theirs), _unnamed(new, ours))
    votes = Counter[tuple[str, str]]()
    for first, second, size in matcher.get_matching_blocks():
        for before, after in zip(old_lines[first : first + size], new_lines[second:]):
            votes.update(zip(_NAME.findall(after), _NAME.findall(before)))
    names, taken = dict[str, str](), set(_NAME.findall(new)) - ours
    for (name, wanted), _ in votes.most_common():
        if name in ours and wanted in theirs and name not in names and wanted not in taken:
            names[name] = wanted
            taken.add(wanted)
    fresh: dict[str, count[int]] = {}
    taken |= {name for name in theirs if name[-1].isdigit()}
    for name in sorted(ours - names.keys(), key=lambda name: (len(name), name)):
        stem, names[name] = name.rstrip("0123456789"), name
        while names[name] in taken:
            names[name] = f"{stem}{next(fresh.setdefault(stem, count(2)))}"
        taken.add(names[name])
    return _NAME.sub(lambda name: names.get(name[0], name[0]), new)


def _locals(text: str) -> set[str]:
    outside = "\n".join(line for line in text.splitlines() if not line.startswith(" "))
    return set(_LOCAL.findall(text)) - set(_NAME.findall(outside))


def _unnamed(text: str, variables: set[str]) -> list[str]:
    return _NAME.sub(lambda name: "" if name[0] in variables else name[0], text).splitlines()
