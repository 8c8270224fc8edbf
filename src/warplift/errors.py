"""The errors that warplift raises. Any other exception is a bug in warplift."""


class Error(Exception):
    """The base of every warplift error."""


class InputError(Error):
    """A file, a name or an argument is wrong."""


class UnsupportedError(Error):
    """The input is valid, but warplift cannot handle it exactly."""


class KernelFault(Error):
    """A running kernel made a bad access, trapped, deadlocked or ran out of time."""
