"""The versions of the rules. One number covers the engine, the rules of acts and the members that an event may have.

Each event carries its version and is replayed under it, so a rule can be tightened without condemning old logs. To
change what any request or act is answered, raise `VERSION` and make the new rule depend on the event's version.
docs/reference/log-format.md lists what each version changed.
"""

VERSION = 4  # of the events that this Wardkey logs
KNOWN_VERSIONS = range(1, VERSION + 1)
