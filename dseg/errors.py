"""The errors that dseg reports to its users as one line."""


class DsegError(Exception):
    """An input, output or run that cannot work; the message names the cause."""


class UsageError(DsegError, ValueError):
    """A parameter that is wrong whatever the input."""


class BadInputError(DsegError, ValueError):
    """An input that no second run could use either."""


class WorkerKilledError(DsegError):
    """A task whose workers kept dying, through its own fault or that of a task beside it."""
