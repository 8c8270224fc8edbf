"""The process that is a GPU to one program. It has a thread for each of the program's."""

from __future__ import annotations

import ctypes
import gc
import os
import resource
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NoReturn

from warplift.errors import Error
from warplift.shim import entries  # noqa: F401  (they fill the table)
from warplift.shim.caller import Caller
from warplift.shim.driver import Driver
from warplift.shim.headers import APIS, BlasApi, Declaration, api
from warplift.shim.link import Hangup, Link, Pointer, Request
from warplift.shim.native.protocol import Message, State
from warplift.shim.options import Options
from warplift.shim.posts import Posts
from warplift.shim.program import Program
from warplift.shim.report import Journal
from warplift.shim.sockets import News, listen, peer_process
from warplift.shim.status import CudaError, NotSupported, require
from warplift.shim.table import Decoder, Entry, decoders, entry_for

_LAST_WORK = 2.0  # seconds for which kernels may run on after their program, to show a fault


def serve(
    connection: socket.socket,
    process: int,
    lifeline: socket.socket,
    options: Options,
    journal: Journal,
) -> NoReturn:
    """`lifeline` leads to the supervisor."""
    _detach()
    link = Link(connection)
    try:
        program = Program(process, link, link.receive())
        listener, address = listen()
        try:
            driver = Driver(program, link, options, journal)
        except (CudaError, OSError) as error:
            reason = getattr(error, "why", "") or "is the address space limited, as by ulimit -v?"
            journal.say(f"cannot share memory with the program: {reason}")
            os._exit(0)
        program.set_state(link, State.ADDRESS, address)
        link.answer(0)
    except Hangup:
        os._exit(0)
    _Helper(driver, connection, lifeline).run(listener)


def _detach() -> None:
    """The terminal's signals, standard input and standard output are for the program alone."""
    os.setsid()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    gc.enable()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)  # each piece of virtual memory is a file
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sys.setswitchinterval(0.0005)  # a thread that comes back from a kernel should not wait long


def _start(work: Callable[..., object], *args: object) -> None:
    threading.Thread(target=work, args=args, daemon=True).start()


class _Helper:
    def __init__(self, driver: Driver, posting: socket.socket, lifeline: socket.socket) -> None:
        self._lifeline = lifeline
        self.driver, self.posts = driver, Posts(driver, posting)
        driver.answer_in_callback = self._answer_in_callback

    def run(self, listener: socket.socket) -> NoReturn:
        _start(self.posts.follow)
        driver, watched = self.driver, select.poll()
        watched.register(listener, select.POLLIN)
        watched.register(self._lifeline, select.POLLIN)
        watched.register(self.posts.socket, select.POLLHUP)
        while True:
            ready = dict(watched.poll())
            if self._lifeline.fileno() in ready and self._heed() == News.ENDED:
                self._finish()
            if self.posts.socket.fileno() in ready:
                self._finish()
            if listener.fileno() in ready:
                connection = listener.accept()[0]
                if peer_process(connection) == driver.program.process:
                    _start(self._serve_thread, Link(connection))
                else:
                    connection.close()

    def _heed(self) -> bytes:
        news = self._lifeline.recv(1)
        if not news:  # the supervisor was killed, and its command's processes go with it
            with suppress(ProcessLookupError):
                os.kill(self.driver.program.process, signal.SIGKILL)
            os.killpg(0, signal.SIGKILL)
        elif news == News.KILLED:
            self._end()
        elif news == News.INTERRUPTED and not self.driver.program.ignores(signal.SIGINT):
            self.driver.interrupts.append(time.monotonic())
        return news

    def _finish(self) -> NoReturn:
        """Lets the last kernels run for a while, unless the user wants an end."""
        driver, deadline = self.driver, time.monotonic() + _LAST_WORK
        if driver.lock.acquire(timeout=_LAST_WORK):
            self.posts.take()
            for end in [x for each in driver.contexts for x in driver.open(each).streams.ends()]:
                while not (driver.interrupts or time.monotonic() > deadline or end.wait(0.02)):
                    if select.select([self._lifeline], [], [], 0)[0]:
                        self._heed()
        if driver.printed and not driver.interrupts:
            driver.journal.say("kernels printed text that is lost: the program did not synchronise")
        if driver.sanitizer and not driver.interrupts:
            driver.sanitizer.note_leaks()
        self._end()

    def _end(self) -> NoReturn:
        driver = self.driver
        driver.report_unnoticed()
        driver.journal.save_counts()
        os._exit(0)

    def _serve_thread(self, link: Link) -> None:
        caller = Caller(self.driver, link)
        try:
            request = link.receive()
            if request[0] == Message.AGENT:
                self.driver.program.add_agent(link)
                return
            while True:
                with self.driver.lock:
                    answer = self._recover if request[0] == Message.RECOVER else self._answer
                    result = answer(caller, request)
                link.answer(result)
                request = link.receive()
        except Exception as error:  # closing the connection keeps the thread from waiting for ever
            link.socket.close()
            if not isinstance(error, Hangup):
                raise
            with self.driver.lock:
                self.posts.take()
                caller.leave()

    def _recover(self, caller: Caller, request: Request) -> int:
        """Unlike a GPU's, a context here is sound after a fault, so a test suite can go on."""
        driver, (*_, text, room) = self.driver, request[:6]
        self.posts.take()
        for context in list(driver.contexts):
            caller.wait_for_context(context)
        faults = driver.forgive()
        Pointer(caller.link, ctypes.c_char, text).write_text("\n".join(faults), room)
        return bool(faults)

    def _answer_in_callback(self, link: Link, request: Request) -> int:
        """As in CUDA, a callback may ask about errors and do nothing else."""
        caller = Caller(self.driver, link)
        caller.declared, found, arguments = _function(request[0])
        try:
            require(found and "GetError" in caller.declared.name, "NOT_PERMITTED")
            assert found
            return found.handler(caller, *[decode(link, request) for decode in arguments]) or 0
        except CudaError as error:
            return error.code(caller.is_runtime)

    def _answer(self, caller: Caller, request: Request) -> int:
        driver, link = self.driver, caller.link
        declared, found, arguments = _function(request[0])
        caller.declared, caller.request = declared, request
        try:
            self.posts.take()  # any launch that came before this call, from whichever thread
            if request[1] > driver.registry.seen:
                for fatbin in driver.registry.catch_up(link, request[1]):
                    if fatbin.library:
                        driver.unload(fatbin.library)
            if found is None:
                raise NotSupported(declared.name)
            if not (driver.is_initialised or found.early):
                if not declared.api.is_runtime and not driver.program.was_forked:
                    raise CudaError("NOT_INITIALIZED")
                driver.initialise(link)
            return found.handler(caller, *[decode(link, request) for decode in arguments]) or 0
        except CudaError as error:
            if error.why and driver.journal.say(error.why) and isinstance(error, NotSupported):
                driver.journal.unsupported(error.what)
            caller.log(error.logged)
            return error.code(declared.api.is_runtime)
        except Hangup:
            raise
        except (MemoryError, OverflowError):
            return CudaError("OUT_OF_MEMORY").code(False)
        except OSError as error:
            driver.journal.say(f"{declared.name}: {error}")
            return CudaError("OPERATING_SYSTEM").code(False)
        except Error as error:
            driver.journal.say(f"{declared.name}: {error}")
        except Exception:
            driver.report_bug()
        return CudaError("UNKNOWN").code(False)


@cache
def _function(number: int) -> tuple[Declaration, Entry | None, list[Decoder]]:
    owner = api(APIS[number >> 16])
    declared = owner.declaration(owner.symbols[number & 0xFFFF])
    if isinstance(owner, BlasApi):  # its handlers take the request's words by name
        from warplift.shim.blas.dispatch import handler_for  # few programs need it

        return declared, Entry(handler_for(declared), early=True), []
    found = entry_for(declared)
    return declared, found, decoders(declared) if found else []
