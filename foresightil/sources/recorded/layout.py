"""The files of one recorded episode, as the recorder and the reader both know them."""

import sys
from contextlib import suppress
from typing import BinaryIO

FORMAT = 1
HEADER = "foresightil-episode.json"
"""The format, the robot's spec and what was running. Written first."""
STEPS = "steps.jsonl"
"""A line for each call."""
CLOSED = b'{"closed":true}\n'
"""The last line, unless the recorder was cut off."""
PICTURES = "pictures.bin"
"""JPEGs and PNGs end to end. A line says where its own are, and is written after them."""
OUTCOME = "outcome.json"
"""Absent if nobody said how it went."""


def held_by_another(file: BinaryIO) -> bool:
    """Asks for the lock that a recorder holds while it writes. The system frees it when the process is killed."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # a file system without locks
            try:
                fcntl.flock(file, (fcntl.LOCK_EX if file.writable() else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False
