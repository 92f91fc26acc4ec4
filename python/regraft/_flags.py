"""Keyword arguments as flags, and back. The command line's parser is the only list of them."""

import difflib
import inspect
import keyword
import os
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from . import _native

Flag: TypeAlias = (
    float | str | os.PathLike[str] | Sequence[str] | Sequence[float] | Mapping[str, Sequence[int]] | None
)

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Results are returned, and the caller decides what becomes of them.
_ONLY_IN_A_TERMINAL = {"out", "json", "pass"}


def _keyword(flag: str) -> str:
    name = flag.replace("-", "_")
    return f"{name}_" if keyword.iskeyword(name) else name


def _known(command: str) -> dict[str, tuple[str, str]]:
    """The flag and the help behind each keyword."""
    flags = _native.flags(command)
    return {_keyword(flag): (flag, text) for flag, text in flags if flag not in _ONLY_IN_A_TERMINAL}


def arguments(command: str, keywords: Mapping[str, object]) -> Iterator[str]:
    known = _known(command)
    for name, value in keywords.items():
        if name not in known:
            hint = "".join(f"; did you mean `{near}`?" for near in difflib.get_close_matches(name, known, 1))
            raise TypeError(f"`{command}` takes no keyword argument `{name}`{hint}")
        flag, _ = known[name]
        if value is True:
            yield f"--{flag}"
        elif value is not None and value is not False:
            yield from (f"--{flag}={text}" for text in _texts(value))


def _texts(value: object) -> list[str]:
    """One text for each time that the flag is given."""
    match value:
        case os.PathLike():
            return [os.fspath(value)]
        case Mapping():
            return [f"{name}={','.join(map(str, sizes))}" for name, sizes in value.items()]
        case [*items] if all(isinstance(item, str) for item in items):
            return list(map(str, items))
        case [*numbers]:
            return [",".join(map(str, numbers))]
    return [str(value)]


def _reworded(text: str, command: str) -> str:
    """A text of the command line's, with keywords in place of flags."""
    names = {flag: name for name, (flag, _) in _known(command).items()}
    return re.sub(r"(?<![\w/-])--([a-z-]+)(?: <[^>]*>)?", lambda found: names.get(found[1], found[0]), text)


@contextmanager
def in_keywords(command: str) -> Iterator[None]:
    """Makes errors speak of keywords where they speak of flags."""
    try:
        yield
    except ValueError as error:
        if (message := _reworded(str(error), command)) != str(error):
            error.args = (message,)
        raise


def documented(command: str) -> Callable[[_Function], _Function]:
    """Adds a command's flags to a function's docstring."""

    def document(function: _Function) -> _Function:
        own = inspect.signature(function).parameters
        lines = [
            textwrap.fill(
                f"{name}: {_reworded(text, command)}", 100, initial_indent="  ", subsequent_indent="      "
            )
            for name, (_, text) in _known(command).items()
            if name not in own
        ]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Flags:", *lines])
        return function

    return document
