"""The process that LLVM compiles in. Its standard input is a socket to `isolation.py`."""

import gc
import os
import pickle
import select
import signal
import threading

from warplift.targets import backend


def serve() -> None:
    gc.disable()  # a request makes many objects, and they all last as long as it does
    threading.Thread(target=_end_with_client, daemon=True).start()
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    backend.set_up()
    gc.freeze()
    with open(0, "rb") as requests, open(0, "wb", closefd=False) as replies:
        while requests.peek():
            seconds, function, args = pickle.load(requests)
            signal.setitimer(signal.ITIMER_PROF, seconds)  # which ends the process
            try:
                reply = function(*args)
            except Exception as error:
                reply = error
            pickle.dump(reply, replies)
            replies.flush()
            gc.collect()  # a kernel's LLVM objects may be in a cycle


def _end_with_client() -> None:
    """One that is killed cannot say so, but its end of the socket closes."""
    hangup = select.poll()
    hangup.register(0, select.POLLHUP)
    hangup.poll()
    os._exit(0)
