"""`wardkey feed`."""

import time
from argparse import Namespace

from django.core.management.base import CommandError, CommandParser
from django.template.defaultfilters import pluralize

from ehr.feeds import failures, register
from ehr.feeds.models import MLLP, Feed
from ehr.fhir.dates import instant
from ehr.importers.hl7v2.receiving import replay_failures
from policies.actors import operator
from wardkey.cli import mirror, senders
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.cli.times import moment
from wardkey.operations.feeds import Status, statuses
from wardkey.serving.presence import is_present

_OPENING_SECONDS = 10


class Command(WardkeyCommand):
    help = "Follow the hospital's own systems: HL7 v2 over MLLP, or a FHIR server."
    expected = (register.FeedError, *mirror.EXPECTED)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        add = action("add", self.add)
        add.add_argument("name", metavar="NAME", help="also the source of its records' ids, as in `import --source`")
        kind = add.add_mutually_exclusive_group(required=True)
        kind.add_argument("--mllp", type=int, metavar="PORT", help="receive HL7 v2 messages on this port")
        kind.add_argument("--fhir", metavar="URL", help="follow the FHIR R4 server at this base address")
        add.add_argument("--admits", action="store_true", help="let its admissions and merges grant access")
        add.add_argument(
            "--quiet-after",
            type=int,
            default=register.QUIET_MINUTES,
            metavar="MINUTES",
            help="report a longer silence; default: %(default)s",
        )
        senders.add_arguments(add)
        mirror.add_arguments(add)
        pull = action("pull", self.pull)
        pull.add_argument("name", metavar="NAME")
        pull.add_argument("--json", action="store_true", help="print the result as `import` does")
        action("list", self.list).add_argument("--json", action="store_true")
        action("remove", self.remove).add_argument("name", metavar="NAME")
        failed = action("failed", self.failed)
        failed.add_argument("name", metavar="NAME")
        failed.add_argument("--json", action="store_true")
        for name, run in {"replay": self.replay, "dismiss": self.dismiss}.items():
            acting = action(name, run)
            acting.add_argument("name", metavar="NAME")
            acting.add_argument("ids", nargs="*", type=int, metavar="NUMBER", help="as `feed failed` lists them")
            acting.add_argument("--all", action="store_true", help="all that wait")

    def add(self, options: Namespace) -> None:
        """Add a feed, or replace all of its settings. A running server takes it up at once."""
        settings = senders.settings_from(options)
        if options.fhir is not None and settings:
            raise CommandError("an option that was given is for a feed with --mllp")
        if options.fhir is None and mirror.has_options(options):
            raise CommandError("an option that was given is for a feed with --fhir")
        feed = register.set_feed(
            by=operator(),
            name=options.name,
            port=options.mllp,
            settings=settings if options.fhir is None else mirror.settings_from(options),
            admits=options.admits,
            quiet_minutes=options.quiet_after,
        )
        admitting = "Its admissions open charts to wards" if options.admits else "Its admissions grant no access"
        self.stdout.write(f"The feed {feed.name} is set up, on {feed.address}. {admitting}.")
        if feed.kind == MLLP:
            self._await_listener(feed)

    def _await_listener(self, feed: Feed) -> None:
        """So that a script can send as soon as the command has ended."""
        errors, deadline = feed.errors, time.monotonic() + _OPENING_SECONDS
        while is_present("listener") and not feed.listening and feed.errors == errors and time.monotonic() < deadline:
            time.sleep(0.1)
            feed.refresh_from_db()
        [status] = statuses([feed])
        if status.state == "down":
            self.notice(f"As yet {status.trouble}.")

    def pull(self, options: Namespace) -> None:
        """Fetch now what has changed on a mirrored FHIR server."""
        mirror.pull(self, options)

    def list(self, options: Namespace) -> None:
        """Show each feed's state and lag."""
        found = statuses(register.all_feeds(by=operator()))
        if options.json:
            self.print_json({"feeds": [one.as_json() for one in found]})
        else:
            self.stdout.write("\n".join(map(_described, found)) or "There is no feed; `wardkey feed add` adds one.")

    def remove(self, options: Namespace) -> None:
        """Stop a feed, close its account and delete its failed messages. Its records stay."""
        register.remove_feed(by=operator(), name=options.name)
        self.stdout.write(f"Removed {options.name}.")

    def failed(self, options: Namespace) -> None:
        """List the messages that could not be stored, without their content."""
        waiting = failures.waiting(register.look_at(by=operator(), name=options.name))
        found = [(one, failures.heading_of(one)) for one in waiting]
        if options.json:
            rows = [
                {"number": one.id, "time": instant(one.time), "attempts": one.attempts, "cause": one.cause}
                | heading._asdict()
                for one, heading in found
            ]
            return self.print_json({"failed": rows})
        lines = (
            "  ".join([str(one.id), moment(one.time), *filter(None, heading), one.cause]) for one, heading in found
        )
        return self.stdout.write("\n".join(lines) or "No message waits.")

    def replay(self, options: Namespace) -> None:
        """Try failed messages again, in the order in which they came."""
        feed = register.find_feed(options.name)
        outcomes = replay_failures(by=operator(), feed=feed, ids=_chosen(feed, options))
        causes = {number: cause for number, cause in outcomes.items() if cause}
        self.stdout.write(f"Messages: {len(outcomes) - len(causes):,} stored, {len(causes):,} failed again.")
        if causes:
            raise CommandError(f"{len(causes):,} failed again, the first ({min(causes)}) at {causes[min(causes)]}")

    def dismiss(self, options: Namespace) -> None:
        """Delete failed messages."""
        feed = register.find_feed(options.name)
        self.stdout.write(f"Dismissed {failures.dismiss(by=operator(), feed=feed, ids=_chosen(feed, options)):,}.")


def _chosen(feed: Feed, options: Namespace) -> set[int] | None:
    if bool(options.ids) == options.all:
        raise CommandError("give the messages' numbers, or else --all")
    if unknown := set(options.ids).difference(failures.waiting(feed).values_list("id", flat=True)):
        raise CommandError(f"no message {min(unknown)} waits; `wardkey feed failed {feed.name}` lists them")
    return set(options.ids) or None


def _described(status: Status) -> str:
    feed = status.feed
    facts = [feed.address, "admits" if feed.admits else "", status.lag_in_words and f"lag {status.lag_in_words}"]
    facts += [
        f"{feed.received:,} received",
        f"{feed.errors:,} error{pluralize(feed.errors)}",
        f"{status.waiting:,} waiting",
    ]
    line = f"{feed.name}  {status.state}  {', '.join(filter(None, facts))}"
    return f"{line}\n  {status.trouble}" if status.trouble else line
