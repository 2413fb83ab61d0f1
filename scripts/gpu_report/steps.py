"""Runs a command under a time limit, showing and keeping what it prints."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from scripts.gpu_report import ROOT

_SECONDS_TO_FINISH = 20  # after an interrupt, in which pytest prints its summary


def run(command: Sequence[str], log: Path, seconds: float, settings: Mapping[str, str]) -> bool:
    """Whether the command succeeded within `seconds`. Its output is added to `log`."""
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", **settings}
    grace = min(_SECONDS_TO_FINISH, seconds / 2)
    start = time.monotonic()
    with (
        log.open("a", encoding="utf-8", buffering=1) as copy,
        subprocess.Popen(
            command,
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            process_group=0,
        ) as process,
    ):

        def say(line: str) -> None:
            print(line, end="", flush=True)
            copy.write(line)

        def relay() -> None:
            for line in process.stdout or ():
                say(line)

        def send(number: int) -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)

        (reader := threading.Thread(target=relay)).start()
        try:
            succeeded = process.wait(seconds - grace) == 0
        except subprocess.TimeoutExpired:
            succeeded = False
            send(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(grace)
            say(f"Stopped after {time.monotonic() - start:.0f} s, at its time limit.\n")
        finally:
            send(signal.SIGKILL)  # a worker that is left behind would hold the GPU
            reader.join()
    return succeeded
