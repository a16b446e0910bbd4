"""What the commands for training runs and joint statistics share."""

from wardkey.cli.command import WardkeyCommand
from wardkey.serving.presence import is_present


def column_names(text: str) -> list[str]:
    """Reads an option such as age,sex."""
    return [name for name in text.split(",") if name.strip()]


def warn_unless_served(command: WardkeyCommand) -> None:
    if not is_present("scheduler"):
        command.notice("Work with other hospitals moves on only while `wardkey serve` is running.")
