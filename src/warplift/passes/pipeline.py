"""The passes that take a first lift to typed IR. Leaving any out changes no result."""

from __future__ import annotations

from collections.abc import Callable, Collection

from warplift.errors import InputError
from warplift.ir.core import Module
from warplift.ir.verify import verify
from warplift.passes.cleanup import clean_up
from warplift.passes.frame import promote_frame
from warplift.passes.idioms import recognise_idioms, recognise_quotients
from warplift.passes.inline import inline_helpers
from warplift.passes.predicates import resolve_predicates
from warplift.passes.recover import recover_types
from warplift.passes.simplify import simplify
from warplift.passes.split import split_words
from warplift.passes.wide import join_words

# Each gives whether it may have left something to clean up.
PASSES: dict[str, Callable[[Module], bool]] = {
    "inline": inline_helpers,
    "frame": promote_frame,
    "predicates": resolve_predicates,
    "idioms": recognise_idioms,
    "wide": join_words,
    "simplify": simplify,
    "quotients": recognise_quotients,
    "split": split_words,
    "types": recover_types,
}


def check_names(without: Collection[str]) -> None:
    for name in without:
        if name not in PASSES:
            raise InputError(f"there is no pass named {name!r}; the passes are {', '.join(PASSES)}")


def run_passes(module: Module, without: Collection[str] = (), verify_each: bool = False) -> None:
    clean_up(module)
    for name, run in PASSES.items():
        if name not in without:
            if run(module):
                clean_up(module)
            if verify_each:
                verify(module)
