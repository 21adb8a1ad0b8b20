"""One exception for each error of io.llmd.varlink, under the same name."""

from __future__ import annotations

from typing import Any


class Error(Exception):
    """`name` is the varlink error's, and `fields` holds all that came with it."""

    def __init__(self, message: str, fields: dict[str, Any] | None = None, name: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.fields = fields or {}
        self.name = name or f"io.llmd.{type(self).__name__}"

    @property
    def field(self) -> str | None:
        """The member of the request that is at fault."""
        return self.fields.get("field")

    @property
    def retry_after(self) -> int | None:
        """Seconds after which another attempt may succeed."""
        return self.fields.get("retry_after")


class InvalidRequest(Error):
    """The request is malformed."""


class Unsupported(Error):
    """The model or the service cannot do this."""


class ContextExceeded(Error):
    """The prompt is too long for the model. `fields` has "tokens" and "limit"."""


class TooLarge(Error):
    """The request is past one of the service's limits."""


class NotFound(Error):
    """There is no such model, or other thing."""


class Exists(Error):
    """The name is taken."""


class PermissionDenied(Error):
    """A rule or a filter refuses it."""


class Unauthenticated(Error):
    """The service does not know the caller."""


class Busy(Error):
    """Too much is waiting already."""


class QuotaExceeded(Error):
    """The caller's allowance is used up."""


class Unavailable(Error):
    """The model cannot be reached or loaded now."""


class TimedOut(Error):
    """The service, or the client's `timeout`, gave up waiting."""


class DiskFull(Error):
    """The service has no room to write."""


class Cancelled(Error):
    """The request was stopped before its end."""


class Failed(Error):
    """Any other fault in the service."""


class ConnectionFailed(Error):
    """The daemon is not running, or went away. It never sends this error itself."""


_BY_NAME = {f"io.llmd.{kind.__name__}": kind for kind in Error.__subclasses__()}
# Varlink's own errors have no message.
_MESSAGES = {
    "org.varlink.service.MethodNotFound": "llmd has no such method",
    "org.varlink.service.ExpectedMore": "this method has many replies; use replies() in place of call()",
}


def from_reply(name: str, fields: dict[str, Any]) -> Error:
    """An error that is newer than this package, or is varlink's own, is a plain Error."""
    return _BY_NAME.get(name, Error)(fields.get("message") or _MESSAGES.get(name, f"{name}: {fields}"), fields, name)
