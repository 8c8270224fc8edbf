"""Lets a warp leave quick code for optimised code in the middle of a long run.

Between blocks of the kernel, all that a warp knows is in the variables that `writer/flow.py`
declares. So where it starts or goes round a loop, quick code looks for the launch's `takeover`, and
calls that with the block's number and the variables' addresses. It is the same kernel, compiled
with a way in at each of those blocks.
"""

import re

from warplift.targets.cpu.abi import offset_of

_VARIABLE = re.compile(r"\n  (%(?:[vm]\d+|rounds)) = alloca (.*)")  # `^` is slower
_HEADER = re.compile(r"\nb(\d+)\.go:")
_PARAMETERS = re.compile(r"define internal i1 @run_warp\((.*)\)")
_START = "  br label %b0\n"


class _Kernel:
    """A module's text, whose first function is `run_warp`."""

    def __init__(self, text: str) -> None:
        self.body, _, self.rest = text.partition("\n}\n")
        self.parameters: str = _PARAMETERS.findall(self.body)[0]
        self.headers: list[str] = _HEADER.findall(self.body)
        self.variables: list[tuple[str, str]] = _VARIABLE.findall(self.body) * bool(self.headers)


def with_ways_out(text: str) -> str:
    kernel = _Kernel(text)
    body = kernel.body.replace(_START, _way_out("0", "b0"), 1)
    if kernel.headers:
        label = re.compile(rf"\nb({'|'.join(kernel.headers)}):\n")
        body = label.sub(lambda b: f"{b[0]}{_way_out(b[1], f'b{b[1]}.stay')}b{b[1]}.stay:\n", body)
    room = f"  %addresses = alloca [{len(kernel.variables)} x ptr]\n  %left_at = alloca i32\n"
    place = (
        f"  %takeover_at = getelementptr i8, ptr %launch, i64 {offset_of('launch', 'takeover')}\n"
    )
    lines = [body.replace("entry:\n", f"entry:\n{room}{place}", 1), "leave:"]
    for n, (name, _) in enumerate(kernel.variables):
        lines.append(f"  {name}.entry = getelementptr ptr, ptr %addresses, i64 {n}")
        lines.append(f"  store ptr {name}, ptr {name}.entry")
    arguments = kernel.parameters.replace(" noalias", "")
    lines += [
        "  %takeover = load volatile ptr, ptr %takeover_at",
        "  %block = load i32, ptr %left_at",
        f"  %outcome = call i1 %takeover({arguments}, i32 %block, ptr %addresses)",
        "  br i1 %outcome, label %finish, label %stop",
    ]
    return "\n".join([*lines, "}", kernel.rest])


def _way_out(block: str, otherwise: str) -> str:
    return (
        f"  store i32 {block}, ptr %left_at\n"
        f"  %takeover{block} = load volatile ptr, ptr %takeover_at\n"
        f"  %leaves{block} = icmp ne ptr %takeover{block}, null\n"
        f"  br i1 %leaves{block}, label %leave, label %{otherwise}\n"
    )


def with_ways_in(text: str) -> str:
    """The takeover is the module's entry point."""
    kernel = _Kernel(text)
    lines = ["  %starting = icmp eq i32 %block, 0", "  br i1 %starting, label %b0, label %enter"]
    lines.append("enter:")
    for n, (name, type) in enumerate(kernel.variables):
        lines += [
            f"  {name}.entry = getelementptr ptr, ptr %addresses, i64 {n}",
            f"  {name}.address = load ptr, ptr {name}.entry",
            f"  {name}.value = load {type}, ptr {name}.address",
            f"  store {type} {name}.value, ptr {name}",
        ]
    cases = " ".join(f"i32 {header}, label %b{header}" for header in kernel.headers)
    lines.append(f"  switch i32 %block, label %b0 [ {cases} ]\n")
    head = f"define i1 @run_blocks({kernel.parameters}, i32 %block, ptr %addresses)"
    body = _PARAMETERS.sub(head, kernel.body, 1).replace(_START, "\n".join(lines), 1)
    rest = kernel.rest.replace("define i32 @run_blocks", "define internal i32 @unused")
    return "\n".join([body, "}", f"declare i1 @run_warp({kernel.parameters})", rest])
