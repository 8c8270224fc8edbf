"""Run a Lua program, which can launch its own functions as kernels."""

from __future__ import annotations

import argparse
import signal
import threading
from pathlib import Path

from warplift.cli.output import say


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="cpu", help="cpu (the default), opencl, opencl:N or cuda")
    add("script", type=Path, metavar="SCRIPT", help="it has full access to files and the shell")
    add("words", nargs=argparse.REMAINDER, metavar="ARG", help="what the script gets as `arg`")


def run(options: argparse.Namespace) -> int:
    from warplift.luahost.program import Program

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler cannot interrupt Lua
    message = Program(options.script, options.device).run(options.words)
    if message is not None:
        say(f"warplift: {message}")
    return int(message is not None)
