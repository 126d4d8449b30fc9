"""Whole processes, and the memory that a process holds."""

import contextlib
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_SAMPLE_SECONDS = 0.02


class Finished(NamedTuple):
    output: str
    peak_bytes: int | None


@contextlib.contextmanager
def sampled_memory(pid: int) -> Iterator[list[int]]:
    """Collects a process's anonymous memory in bytes, on Linux. Pages of mapped files are not its own."""
    samples: list[int] = []
    stop = threading.Event()

    def watch() -> None:
        with contextlib.suppress(OSError):  # the process has ended, or there is no /proc
            while True:
                status = Path(f"/proc/{pid}/status").read_text()
                samples.extend(1024 * int(size) for size in re.findall(r"RssAnon:\s*(\d+)", status))
                if stop.wait(_SAMPLE_SECONDS):
                    return

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()


def run_python(*arguments: object, **variables: object) -> Finished:
    """Runs a new interpreter to its end, with these environment variables added."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with (
        subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process,
        sampled_memory(process.pid) as samples,
    ):
        output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(
            f"{' '.join(command[1:4])} ended with status {process.returncode}: {output[-2000:]}"
        )
    return Finished(output, max(samples, default=None))


def run_mws(*arguments: object, cache: Path) -> Finished:
    """Runs the command with its compilation cache in `cache`."""
    return run_python("-m", "mws", *arguments, JAX_COMPILATION_CACHE_DIR=cache)
