"""What a call found out."""

import json
import sys
import warnings
from typing import Any, Self


class RegraftWarning(UserWarning):
    """What the command would warn of: the result may not be what was wanted."""


def warn(message: str) -> None:
    """Warns at the line that called into this package."""
    level = 1
    while sys._getframe(level).f_globals.get("__package__") == __package__:
        level += 1
    warnings.warn(message, RegraftWarning, stacklevel=level + 1)


class Report(dict[str, Any]):
    """The object that the command prints with `--json`. Its `str` is what it prints without."""

    _text = ""

    @classmethod
    def _parse(cls, source: str, text: str) -> Self:
        report = cls(json.loads(source))
        report._text = text.rstrip()
        return report

    def __str__(self) -> str:
        return self._text


class Comparison(Report):
    """The report of `compare`. It is true if the models agree."""

    def __bool__(self) -> bool:
        return bool(self["equal"])


class Diff(Report):
    """The report of `diff`. Like a list of changes, it is true if there are any."""

    def __bool__(self) -> bool:
        return not self["equal"]
