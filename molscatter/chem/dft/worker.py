"""The child process that runs jobs: `python -m molscatter.chem.dft.worker DESCRIPTOR SCRATCH`."""

import faulthandler
import logging
import os
import shutil
import sys
import threading
import traceback
from multiprocessing.connection import Connection

from molscatter.errors import MolscatterError


def serve(connection: Connection) -> None:
    """Answers a call with None as it begins, then with its result and its cause of failure."""
    reply: tuple[object, str | None]
    while True:
        call = connection.recv()
        connection.send(None)
        try:
            reply = call(), None
        except MolscatterError as error:
            reply = None, str(error)
        except Exception as error:
            traceback.print_exc()
            reply = None, " ".join(f"{type(error).__name__}: {error}".split())
        connection.send(reply)


def leave(scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def leave_with_parent(scratch: str) -> None:
    """The parent writes nothing to stdin, which closes when it dies, however it dies."""
    os.read(0, 1)
    leave(scratch)


if __name__ == "__main__":
    threading.Thread(target=leave_with_parent, args=[sys.argv[2]], daemon=True).start()
    faulthandler.enable()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        serve(Connection(int(sys.argv[1])))
    except (EOFError, ConnectionError):
        leave(sys.argv[2])
