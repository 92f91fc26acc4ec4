"""Keyword arguments: their signatures, their help, and their way to the library."""

import difflib
import functools
import inspect
import os
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import ParamSpec, TypeVar, get_args

from . import _native

_P = ParamSpec("_P")
_R = TypeVar("_R")


def command(name: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Spells out a function's `**settings: Unpack[...]` in its signature, with the help of this command."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        *own, settings = inspect.signature(function).parameters.values()
        types = get_args(settings.annotation)[0].__annotations__
        keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters = [*own, *(keyword(key, annotation=kind) for key, kind in types.items())]
        signature = inspect.signature(function).replace(parameters=parameters)

        @functools.wraps(function)
        def checked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            if unknown := [key for key in kwargs if key not in signature.parameters]:
                near = difflib.get_close_matches(unknown[0], types, 1)
                hint = f"; did you mean `{near[0]}`?" if near else ""
                raise TypeError(f"`{function.__name__}` takes no keyword argument `{unknown[0]}`{hint}")
            return function(*args, **kwargs)

        helps = _native.help(name)
        lines = [_help(key, helps[key.rstrip("_")]) for key in types]
        checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Settings:", *lines])
        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate


def _help(keyword: str, text: str) -> str:
    text = re.sub(r"--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), text)
    return textwrap.fill(f"{keyword}: {text}", 100, initial_indent="  ", subsequent_indent="      ")


def given(settings: Mapping[str, object], **more: object) -> dict[str, list[str]]:
    """The texts of each setting but those that are None, False or empty. One that is True has no text."""
    keywords = {**settings, **more}
    return {key: _texts(value) for key, value in keywords.items() if value is True or _texts(value)}


def _texts(value: object) -> list[str]:
    """A value as text, which every setting may be given as too. One that repeats has several texts."""
    match value:
        case None | bool():
            return []
        case os.PathLike():
            return [os.fspath(value)]
        case Mapping():
            return [f"{name}={','.join(map(str, sizes))}" for name, sizes in value.items()]
        case [*items] if all(isinstance(item, str) for item in items):
            return list(map(str, items))
        case [*numbers]:
            return [",".join(map(str, numbers))]
    return [str(value)]
