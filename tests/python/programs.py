"""The programs that `cargo test` has built."""

import os
import subprocess
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PROGRAMS = PROJECT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"


def run(program: str, *arguments: str) -> str:
    command = [str(PROGRAMS / program), *arguments]
    return subprocess.run(command, cwd=PROJECT, check=True, stdout=subprocess.PIPE, text=True).stdout
