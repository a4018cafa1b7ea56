"""Ctrl-C that RDKit cannot swallow.

For the length of each substructure search, RDKit puts its own handler in the place of Python's.
A Ctrl-C that arrives then is lost, and the search returns too few matches.
"""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

WAKE = signal.SIGURG  # ignored by default, and sent by nobody else


def receive_interrupts_in_a_thread() -> None:
    """No handler in C sees SIGINT from here on. Call it before any other thread starts.

    Later threads and child processes are deaf to SIGINT too, so a child that should stop by itself
    calls this again.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    signal.signal(WAKE, lambda *_: None)
    threading.Thread(target=_relay, args=(threading.get_ident(),), daemon=True).start()


@contextmanager
def handler_restored() -> Iterator[None]:
    """For RDKit in several threads, each of which may put back the handler that another set."""
    try:
        yield
    finally:
        # Only the main thread may set one, and one that a host program set in C cannot be.
        with suppress(ValueError, TypeError):
            signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))


def _relay(main_thread: int) -> None:
    while True:
        signal.sigwait({signal.SIGINT})
        _thread.interrupt_main()
        signal.pthread_kill(main_thread, WAKE)  # in case it sleeps, or waits for a worker
