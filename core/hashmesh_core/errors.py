"""Every failure that hashmesh reports, grouped by what a caller would do about it."""


class Error(Exception):
    """Base of all hashmesh errors."""


class InvalidInputError(Error, ValueError):
    """The call is wrong as written. Nothing of it was stored."""


class NotFoundError(Error, LookupError):
    """A collection, item, vertex or model does not exist."""


class ConflictError(Error):
    """The call is well formed, but the present state rules it out."""


class BusyError(Error):
    """Another job or process holds what the call needs."""


class DeniedError(Error):
    """The caller's role, or a private vertex, does not allow the call."""


class UnavailableError(Error):
    """A server did not answer in time. The call is safe to repeat."""


class ExhaustedError(Error):
    """A server is overloaded or its disk is full. The call is safe to repeat."""


class DamagedError(Error):
    """Stored data is damaged, or was written by a newer version."""


class CancelledError(Error):
    """The caller gave up, or the job was ended."""


def shown(value: object) -> str:
    """A user's value as it appears in a message: quoted, on one line, and short."""
    text = repr(value[:80] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 80 else text[:77] + "..."
