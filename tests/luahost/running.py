"""Runs Lua programs in this process, which spares each the start of another."""

from pathlib import Path

from warplift.luahost.program import Program

HERE = Path(__file__).parent
_PRELUDE = (
    f'local gpu, checks = require "warplift", dofile [[{HERE / "checks.lua"}]];'
    " local same, list, fails = checks.same, checks.list, checks.fails;"
)


def failure_of(folder, text, device="cpu", sanitize=False):
    """Runs the text as main.lua, with `gpu` and the checks in scope. `arg[1]` is the folder."""
    (script := folder / "main.lua").write_text(_PRELUDE + text)
    return Program(script, device, sanitize).run([str(folder)])


def run(folder, text, **options):
    failure = failure_of(folder, text, **options)
    assert failure is None, failure
