"""Compares random Lua functions, compiled and run in each way, with real Lua."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lua.random_functions import random_case
from lua.ways import WAYS, case_differences, load, write_cases

import warplift


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--ways", nargs="+", default=WAYS, choices=WAYS)
    options, failures = parser.parse_args(), 0
    folder = Path(tempfile.mkdtemp(prefix="warplift-lua-"))
    for seed in range(options.first, options.first + options.count):
        path, wrong = write_cases(folder / f"seed{seed}.lua", random_case(seed)), []
        for way in options.ways:
            try:
                wrong += [f"{way}: {each}" for each in case_differences(way, path, "random")[:1]]
            except warplift.Error as error:
                wrong.append(f"{way}: {error}")
        load.cache_clear()
        if wrong:
            failures += 1
            print(path, *wrong, sep="\n  ", flush=True)
        else:
            path.unlink()
    print(f"{options.count - failures} of {options.count} functions agree with Lua")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
