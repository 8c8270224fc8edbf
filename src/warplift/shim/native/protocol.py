"""What `client.ll` and the helper say to each other, and the records that both know.

A thread of the program sends a *request*, and then obeys *commands* until one is RETURN. A launch
like an earlier one is *posted* instead, on a connection that all threads share, and has no answer.
"""

from enum import IntEnum
from struct import Struct

ADDRESS_VARIABLE = "WARPLIFT_EXEC_SOCKET"
SANITIZE_VARIABLE = "WARPLIFT_EXEC_SANITIZES"  # set for the command, to tell it so
REDIRECTOR = "libwarplift-dlopen.so"  # the library that `redirection.ll` becomes
ARGUMENT_WORDS = 24  # the six registers, and the start of the stack's arguments
# Given a buffer and its size, it waits for all work, and describes and forgives any faults.
RECOVERY = "warplift_recover"
MOST_POSTED_BYTES = 4096  # of a launch's parameters
MOST_REGISTRATIONS = 1 << 22
STUB_BYTES = 16

# The function's number, how many registrations there are, the address of the plan to fill in, the
# address that the call returns to, and the arguments.
REQUEST = Struct(f"{4 + ARGUMENT_WORDS}Q")
COMMAND = Struct("8Q")
POST = Struct("Q4I")  # the plan's address, the grid and padding; the parameters follow
PLAN = Struct("2Q")  # the epoch in which it holds, and the address of the parameters' layout
REGISTRATION = Struct("4Q")  # its kind, the fatbin's handle, the host's address, and the name's
HANDLE_OFFSET = 16  # a fatbin's handle points to the host's address in its own registration


class Message(IntEnum):
    """The requests that are not calls of CUDA. Those have an API's number above their own."""

    HELLO = 0xFF_0000
    AGENT = 0xFF_0001  # a new thread offers to run what it is told
    RESULT = 0xFF_0002  # of a CALL
    SERVICE = 0xFF_0003  # for a kernel that runs in the program
    RECOVER = 0xFF_0004  # a test has ended


class Command(IntEnum):
    RETURN = 0  # value
    WRITE = 1  # address, size; the bytes follow
    READ = 2  # address, size
    READ_STRING = 3  # address; its length comes back first
    CALL = 4  # address, and six arguments


class Registration(IntEnum):
    FATBIN = 0
    FUNCTION = 1
    VARIABLE = 2
    MANAGED = 3
    UNLOADED = 4


class State(IntEnum):
    """The offsets of what the helper writes in the client's state."""

    CONTROL = 0  # the address of the `Control` words
    ARENA = 8  # the descriptor of the shared memory
    INITIALISED = 16
    ADDRESS = 24  # of the helper, for the threads' own connections
    SCRATCH = 128
    BYTES = 256


class Control(IntEnum):
    """The indices of the words that the client reads without asking."""

    EPOCH = 0  # plans from other epochs no longer hold
    FAILED = 1  # a last error may be one that only the helper knows


# HELLO brings the address of a table of these.
ROUTINES = (
    "open", "close", "mmap", "munmap", "mprotect", "madvise", "getenv", "fwrite", "fflush",
    "stdout", "stderr", "sched_yield", "spawn_agent", "move_rows", "service", "first_stub",
)  # fmt: skip
