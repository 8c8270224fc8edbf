"""Arguments that are made from arrays, written as `texture:image.npy,filter=linear,border=1:0`."""

from __future__ import annotations

import os
from collections.abc import Callable

import warplift
from warplift.errors import InputError

_CLASSES = {"texture": "Texture", "surface": "Surface", "tensor_map": "TensorMap"}
_TRUTHS = {"true": True, "false": False}


def is_object(word: str) -> bool:
    kind, colon, _ = word.partition(":")
    return kind in _CLASSES and bool(colon) and not os.path.exists(word)


def files_in(word: str) -> list[str]:
    """Those that an argument may name. Several are the levels of a mipmap."""
    return word.partition(":")[2].partition(",")[0].split("+") if is_object(word) else [word]


def make(word: str, read: Callable[[str], object], number: Callable[[str], float | None]) -> object:
    """The options are the class's keywords. One with no value is true, and `:` makes a list."""
    import inspect  # `--help` does without it

    def value(text: str) -> object:
        return _TRUTHS.get(text.lower(), text) if (found := number(text)) is None else found

    kind, options = word.partition(":")[0], dict[str, object]()
    maker = getattr(warplift, _CLASSES[kind])
    _, *parameters = inspect.signature(maker).parameters.values()
    for option in word.split(",")[1:]:
        name, equals, text = option.partition("=")
        values = [value(each) for each in text.split(":")] if equals else [True]
        options[name.replace("-", "_")] = values if len(values) > 1 else values[0]
    known = [each.name for each in parameters]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"{word}: {unknown[0]!r} is not an option; there are {', '.join(known)}")
    if missing := [p.name for p in parameters if p.default is p.empty and p.name not in options]:
        raise InputError(f"{word}: it needs {missing[0]}=…")
    for name in (each.name for each in parameters if isinstance(each.default, bool)):
        if options.get(name, False) not in (False, True):
            raise InputError(f"{word}: {name} must be true or false, not {options[name]!r}")
    arrays = [read(name) for name in files_in(word)]
    try:
        return maker(arrays if len(arrays) > 1 else arrays[0], **options)
    except InputError as error:
        raise InputError(f"{word}: {error}") from None
