"""Progress on one line of standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int, str], object]

_SECONDS_BETWEEN_DRAWS = 0.1


class _Line:
    def __init__(self) -> None:
        self.width = 0
        self.due = 0.0

    def __call__(self, stage: str, done: int, total: int, note: str) -> None:
        if time.monotonic() >= self.due:
            self.draw(f"{stage} {done}/{total}  {note}")
            self.due = time.monotonic() + _SECONDS_BETWEEN_DRAWS

    def draw(self, text: str) -> None:
        print(f"\r{text:{self.width}}\r", end="", file=sys.stderr, flush=True)
        self.width = len(text)


@contextmanager
def shown(progress: Progress | None, quiet: bool | None) -> Iterator[Progress | None]:
    """The user's callback, or else a line in a terminal or a notebook."""
    watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    if progress is not None or quiet or not watched:
        yield progress
        return
    line = _Line()
    try:
        yield line
    finally:
        if line.width:
            line.draw("")
