"""Turns exceptions into the text of failures."""

import traceback

from wasmill._types import Refusal, RowError

from .generate import FILE_NAME

# The bundle gives relative names, so an absolute one is of the machinery that was imported before it.
_OWN_FILES = ("wasmill/", "wasmill_runtime/", FILE_NAME, "/", "<frozen")
# The host cuts a message at 8 KiB, and the innermost frames say the most.
MAX_FRAMES = 24
MAX_TEXT_CHARS = 8192


def encodable(text: str) -> str:
    """A lone surrogate would trap on its way out."""
    return text[:MAX_TEXT_CHARS].encode(errors="backslashreplace").decode()


def explain(error: BaseException) -> str:
    """The exception in one line, and then its traceback without the SDK's frames."""
    if isinstance(error, Refusal):
        return encodable(str(error))
    if isinstance(error, MemoryError):
        return "MemoryError"
    report = traceback.TracebackException.from_exception(error, lookup_lines=False)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN_FILES)][-MAX_FRAMES:]
    summary = str(error) if isinstance(error, RowError) else "".join(report.format_exception_only()).strip()
    return encodable(f"{summary}\n{''.join(report.format()).rstrip()}" if report.stack else summary)
