"""Keys that a decorator makes from the arguments of each call."""

import inspect
import re
from collections.abc import Callable, Iterable
from string import Formatter

from ._terms import Key

KeyMaker = Callable[..., Key | Iterable[Key]]


class key_format:
    """One or more keys, as formats over the parameters: `key_format("invoice:{invoice.id}")`.

    A plain string is never a format, because braces in a key are a hash tag.
    """

    def __init__(self, first: str, *more: str) -> None:
        self.formats = first, *more


KeySource = key_format | KeyMaker


def key_maker(source: KeySource, function: Callable[..., object]) -> KeyMaker:
    """It gives the same key whether an argument comes by position, by name or by default."""
    signature = inspect.signature(function)
    for text in source.formats if isinstance(source, key_format) else ():
        for _, field, _, _ in Formatter().parse(text):
            if field is not None and re.split(r"[.\[]", field)[0] not in signature.parameters:
                raise ValueError(
                    f"{{{field}}} in {text!r} names no parameter. Double the braces of a hash tag."
                )

    def make_key(*args: object, **kwargs: object) -> Key | Iterable[Key]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if isinstance(source, key_format):
            return [text.format_map(bound.arguments) for text in source.formats]
        return source(*bound.args, **bound.kwargs)

    return make_key
