"""The `warplift` command. Each subcommand has a file, with `configure` and `run`."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Sequence

from warplift.cli import devices, launch, lift, ls, spirv
from warplift.cli.output import say
from warplift.errors import Error, InputError

_COMMANDS = {"ls": ls, "lift": lift, "run": launch, "devices": devices, "spirv": spirv}
_READ_GPU_CODE = (ls, lift, launch)  # these take a FILE first
_NEGATIVE_NUMBER = re.compile(r"-(\d|\.\d|inf$|nan$)")


def main(argv: Sequence[str] | None = None) -> int:
    """Gives 0; 1 for a refusal, a fault or invalid SPIR-V; or 2 for a wrong call or input."""
    parser = argparse.ArgumentParser(
        prog="warplift", description="Lift NVIDIA GPU binaries, and run them without a GPU."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary)
        if module in _READ_GPU_CODE:
            help = "a cubin, fatbin, library or executable"
            command.add_argument("file", metavar="FILE", help=help)
        command.set_defaults(run=module.run)
        module.configure(command)
    # With a space before it, argparse takes -1e-3 for a value and not for an option.
    words = sys.argv[1:] if argv is None else argv
    options, rest = parser.parse_known_args(
        [" " * bool(_NEGATIVE_NUMBER.match(w)) + w for w in words]
    )
    if rest and (not hasattr(options, "args") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # argparse stops collecting at the first option
        options.args += rest
    try:
        return int(options.run(options))
    except Error as error:
        say(f"warplift: {error}")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `warplift ls … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
