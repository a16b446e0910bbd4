"""Process logs that can't carry patient data."""

import logging
import traceback


class DiscreetFormatter(logging.Formatter):
    """Says where an exception was raised and of what type, but not its message, which can quote a record."""

    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{self.formatTime(record)} {record.levelname} {record.name}: {_message(record)}"]
        error = record.exc_info[1] if record.exc_info else None
        while error is not None:
            lines += [f"{type(error).__module__}.{type(error).__qualname__}", *traceback.format_tb(error.__traceback__)]
            error = error.__cause__
        return "\n".join(line.rstrip() for line in lines)


def _message(record: logging.LogRecord) -> str:
    if record.name.startswith(("django.request", "django.security")):
        match = getattr(getattr(record, "request", None), "resolver_match", None)
        return f"request failed at route {match.route!r}" if match else "request failed"
    # Libraries put an exception's text among the arguments.
    return str(record.msg) if record.exc_info and not record.name.startswith("wardkey") else record.getMessage()
