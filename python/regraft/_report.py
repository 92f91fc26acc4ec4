"""What a call found out."""

import json
from typing import Any, Self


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
