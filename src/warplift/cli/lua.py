"""Run a Lua program, which can launch its own functions as kernels."""

import argparse
import signal
import threading
from pathlib import Path

from warplift import luahost
from warplift.cli.output import say
from warplift.cli.starting import starting_quickly
from warplift.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="cpu", help="cpu (the default), opencl, opencl:N or cuda")
    add("--sanitize", action="store_true", help="check each launch for races and unset values")
    add("--definitions", action="store_true", help="print the module's definitions, for editors")
    help = "it has full access to files and the shell"
    add("script", nargs="?", type=Path, metavar="SCRIPT", help=help)
    add("words", nargs=argparse.REMAINDER, metavar="ARG", help="what the script gets as `arg`")


def run(options: argparse.Namespace) -> int:
    if options.definitions:
        print(Path(luahost.__file__).with_name("definitions.lua").read_text(), end="")
        return 0
    if options.script is None:
        raise InputError("name a script to run")
    with starting_quickly():
        from warplift.luahost.program import Program

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler cannot interrupt Lua
    message = Program(options.script, options.device, options.sanitize).run(options.words)
    if message is not None:
        say(f"warplift: {message.expandtabs(2)}")
    return int(message is not None)
