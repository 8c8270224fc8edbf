"""The `warplift` command. Each subcommand has a file, with `configure` and `run`."""

import argparse
import importlib
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

from warplift.cli.interrupts import INTERRUPTED, ended_by_ctrl_c
from warplift.cli.output import say
from warplift.errors import Error, InputError, printable

# Each is a module of this package. Only the one that is called is imported.
_COMMANDS = {
    "exec": "Run an unchanged CUDA program, or any command that starts some, with no GPU.",
    "ls": "List the architectures and kernels in a file.",
    "lift": "Lift kernels to LLVM IR, CUDA C++, PTX, SPIR-V or warplift's own IR.",
    "run": "Run a kernel on numbers and .npy files.",
    "compare": "Compare a kernel's PTX with its machine code, or any two builds.",
    "trace": "Write a launch's instruction trace, which Accel-Sim simulates.",
    "diff": "Say which kernels differ between two builds, and how, in CUDA C++.",
    "lua": "Run a Lua program, which can launch its own functions as kernels.",
    "devices": "List the devices that can run kernels.",
    "spirv": "Assemble, disassemble and validate SPIR-V.",
}
_READ_GPU_CODE = ("ls", "lift", "run")  # these take a FILE first
_LAUNCH = ("run", "compare", "trace")  # these take a kernel's arguments last
_NEGATIVE_NUMBER = re.compile(r"-(0x\w+|[\d._]+(e[-+]?\d+)?|inf|nan)(:\w+)?", re.I)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0; 1 for a refusal, a fault or invalid SPIR-V; or 2 for a wrong call or input."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parse(sys.argv[1:] if argv is None else argv)
        if options.command == "exec":  # what Ctrl-C means is for its program to say
            return int(options.run(options))
        with ended_by_ctrl_c(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warplift: note: {message}")
            status = int(options.run(options))
        sys.stdout.flush()
        return status
    except Error as error:
        say(f"warplift: {error}")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except MemoryError:
        say("warplift: there is not enough memory for this input")
        return 2
    except BrokenPipeError:  # as in `warplift ls … | head`
        _drop_output()
        return 0
    except OSError as error:  # as when standard output is on a full disk
        _drop_output()
        say(f"warplift: {error}")
        return 2


def _drop_output() -> None:
    """Redirects standard output to /dev/null, or Python's last flush would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Version(argparse.Action):
    """Looks the version up only when asked, as that takes longer than all of `--help`."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(parser.prog, version("warplift"))
        parser.exit()


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="warplift", description="Lift NVIDIA GPU binaries, and run them without a GPU."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in words[:1]:
            if name in _READ_GPU_CODE:
                help = "a cubin, fatbin, library, executable, listing, PTX or Lua"
                command.add_argument("file", metavar="FILE", help=help)
            module = importlib.import_module(f"warplift.cli.{name}")
            command.set_defaults(run=module.run)
            module.configure(command)
    values: Sequence[str] = []
    if not {"lua", "exec"} & set(words[:1]):  # whose programs get their words as they are
        if "--" in words and words[0] in _LAUNCH:  # argparse loses track of it after an option
            words, values = words[: words.index("--")], words[words.index("--") + 1 :]
        # With a space before it, argparse takes -1e-3 for a value and not for an option.
        words = [" " * bool(_NEGATIVE_NUMBER.fullmatch(word)) + word for word in words]
    options, rest = parser.parse_known_args(words)
    if rest and (not hasattr(options, "args") or any(word.startswith("-") for word in rest)):
        parser.error(printable(f"unrecognized arguments: {' '.join(rest)}"))
    if rest or values:  # argparse stops collecting at the first option
        options.args += [*rest, *values]
    return options
