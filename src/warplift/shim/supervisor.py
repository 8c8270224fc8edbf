"""Runs a command, and forks a helper for each of its processes that calls CUDA."""

from __future__ import annotations

import ctypes
import fcntl
import gc
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from signal import SIGCHLD, SIGINT, SIGIO, SIGKILL

from warplift.errors import UnsupportedError, printable
from warplift.shim import installation
from warplift.shim.native.protocol import ADDRESS_VARIABLE, SANITIZE_VARIABLE
from warplift.shim.options import Options
from warplift.shim.report import Journal
from warplift.shim.sockets import News, listen, peer_process

_PASSED_ON = {SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_WATCHED = {SIGCHLD, SIGIO, *_PASSED_ON}
_SITE = os.path.join(os.path.dirname(__file__), "site")  # what PyTorch finds there sets it up
_PR_SET_PDEATHSIG = 1
_NOT_RUNNABLE, _NOT_FOUND = 126, 127  # as a shell gives them
_REPORTING = 0.2  # seconds for the witness to speak
_LAST_WORDS = 5.0  # seconds for the helpers to finish, once the command has


def run(command: Sequence[str], options: Options, journal: Journal) -> int:
    """Gives its exit status, or the negated signal that ended it. Call it with only one thread."""
    if os.uname().machine != "x86_64":
        raise UnsupportedError("exec runs only on x86-64")
    gc.disable()  # it would take a tenth of the time in which the helper's modules load
    with installation.libraries() as folder:
        environment = installation.environment(folder, os.environ)
        paths = [environment.get("PYTHONPATH"), _SITE]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        signal.signal(SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
        supervisor = _Supervisor(options, journal)
        environment[ADDRESS_VARIABLE] = supervisor.address
        if options.sanitize:
            environment[SANITIZE_VARIABLE] = "1"
        try:
            return supervisor.wait_for(_start(command, environment, mask))
        finally:
            supervisor.close()


def _fork_dependent() -> int:
    """The child is killed if this process is."""
    parent, prctl = os.getpid(), ctypes.CDLL(None).prctl
    if not (child := os.fork()):
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(SIGKILL))
        if os.getppid() != parent:
            os._exit(1)
    return child


def _start(command: Sequence[str], environment: Mapping[str, str], mask: set[int]) -> int:
    if child := _fork_dependent():
        return child
    try:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(SIGINT) != signal.SIG_IGN:
            signal.signal(SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execvpe(command[0], list(command), environment)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        os.write(2, printable(f"warplift: cannot run {command[0]}: {reason}").encode() + b"\n")
        os._exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE)
    finally:
        os._exit(_NOT_RUNNABLE)


class _Witness:
    """A bystander in the process group. If it is interrupted too, then so was the command.

    Passing that signal on would make two, and a second one cuts short a program's tidying up.
    """

    def __init__(self) -> None:
        self._reports, theirs = os.pipe()
        self._process = _fork_dependent()
        try:
            while not self._process:
                signal.sigwait({SIGINT})
                os.write(theirs, b"i")
        finally:
            os.close(theirs) if self._process else os._exit(1)

    def saw_interrupt(self) -> bool:
        is_ready = select.select([self._reports], [], [], _REPORTING)[0]
        return bool(is_ready and os.read(self._reports, 100))

    def close(self) -> None:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self._process, SIGKILL)
            os.waitpid(self._process, 0)


class _Supervisor:
    """Everything that it waits for comes as a signal, so it needs no second thread."""

    def __init__(self, options: Options, journal: Journal) -> None:
        self._options, self._journal = options, journal
        self._witness = _Witness()
        self._listener, self.address = listen()
        fcntl.fcntl(self._listener, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._listener, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
        self._lifelines: dict[int, socket.socket] = {}  # by the helper at the other end

    def wait_for(self, command: int) -> int:
        while True:
            caught = signal.sigwaitinfo(_WATCHED)
            if caught.si_signo == SIGINT:
                if not self._witness.saw_interrupt():
                    os.kill(command, SIGINT)
                self._tell_helpers(News.INTERRUPTED)
            elif caught.si_signo in _PASSED_ON:
                if caught.si_code <= 0:  # a terminal sends its own to the command too
                    os.kill(command, caught.si_signo)
            elif caught.si_signo == SIGIO:
                self._accept()
            elif (status := self._reap().get(command)) is not None:
                self._let_helpers_finish(News.KILLED if status < 0 else News.ENDED)
                return status

    def _accept(self) -> None:
        with suppress(BlockingIOError):
            while True:
                with self._listener.accept()[0] as connection:
                    if (program := peer_process(connection)) is not None:
                        self._fork_helper(connection, program)

    def _fork_helper(self, connection: socket.socket, program: int) -> None:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's threads are slow to start, and unused
        from warplift.shim.helper import serve  # here, so that each later helper has it loaded

        gc.freeze()
        ours, theirs = socket.socketpair()
        if helper := os.fork():
            self._lifelines[helper] = ours
            theirs.close()
            return
        try:
            for each in (ours, self._listener, *self._lifelines.values()):
                each.close()
            serve(connection, program, theirs, self._options, self._journal)
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)

    def _tell_helpers(self, news: News) -> None:
        for lifeline in self._lifelines.values():
            with suppress(OSError):
                lifeline.send(news)

    def _reap(self) -> dict[int, int]:
        statuses = {}
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        for helper in statuses.keys() & self._lifelines.keys():
            self._lifelines.pop(helper).close()
            with suppress(ProcessLookupError):
                os.killpg(helper, SIGKILL)  # whatever tool it had running
            if status := statuses[helper]:
                hint = "; run without --unchecked to find a bad access" * (
                    not self._options.checked
                )
                cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                self._journal.fault("", f"the process that runs the kernels died ({cause}){hint}")
        return statuses

    def _let_helpers_finish(self, news: News) -> None:
        self._tell_helpers(news)
        deadline = time.monotonic() + _LAST_WORDS
        while self._lifelines and (left := deadline - time.monotonic()) > 0:
            if (caught := signal.sigtimedwait({SIGCHLD, SIGINT}, left)) and caught[0] == SIGINT:
                break
            self._reap()

    def close(self) -> None:
        self._listener.close()
        self._witness.close()
        for helper, lifeline in self._lifelines.items():
            os.kill(helper, SIGKILL)
            with suppress(ProcessLookupError):
                os.killpg(helper, SIGKILL)
            os.waitpid(helper, 0)
            lifeline.close()
