"""Which stores answer this machine.

They are asked by a process that can be ended: the clients of S3 and Google try a silent store for minutes, and
a thread that waits for one holds up the exit.
"""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from raysurv.errors import UserError
from raysurv.storage.folder import Folder

PATIENCE = 20.0  # seconds


def answering(uris: Sequence[str]) -> set[str]:
    """Those whose store says whether the file is there."""
    if not uris:
        return set()
    try:
        said = subprocess.run(
            [sys.executable, "-m", __name__, *uris], capture_output=True, timeout=PATIENCE
        ).stdout
    except subprocess.TimeoutExpired as error:
        said = error.stdout or b""
    return {uris[int(index)] for index in said.split()}


if __name__ == "__main__":
    for number, uri in enumerate(sys.argv[1:]):
        with suppress(OSError, UserError):
            file = Folder.at(uri)
            file.filesystem.get_file_info(file.path)
            print(number, flush=True)
