"""What one command costs the host.

GNU time does the measuring. Linux starts a child's peak memory at its parent's size, so a figure
taken from here would never be less than Python's own.
"""

import subprocess
from typing import NamedTuple


class Usage(NamedTuple):
    processor_seconds: float
    megabytes: float


def measure(*words, **options):
    """Runs a command, which must succeed. A busy host hardly changes either figure."""
    command = ["time", "--format", "%U %S %M", *map(str, words)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)
    if result.returncode:
        raise RuntimeError(result.stderr)
    user_seconds, system_seconds, kilobytes = map(float, result.stderr.splitlines()[-1].split())
    return Usage(user_seconds + system_seconds, kilobytes / 1024)
