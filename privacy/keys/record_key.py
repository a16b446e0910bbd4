"""The subkey that encrypts records. An import contract keeps it to the gate's store."""

from privacy.keys.cipher import Keys, Sealer


def record_key(keys: Keys) -> Sealer:
    return Sealer(keys._subkey("records"), keys.owner)
