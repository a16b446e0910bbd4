"""A backup that 0.1.0 made is restored by today's code, into SQLite or the PostgreSQL that DATABASE_URL names."""

from django.conf import settings
from django.db import connection

from tests.released.frozen import V0_1_0, verified
from tests.released.opening import SOUND, look_around
from tests.wardkey.backup.operating import wardkey

FROZEN, MANIFEST = V0_1_0, V0_1_0.manifest
BACKUP = FROZEN.folder / "backup.wardkey"


def fail_and_then_restore(folder):
    # Found to fall short only once it has been loaded and migrated.
    refused = wardkey("restore", BACKUP, "--checkpoint", FROZEN.folder / "checkpoint.txt")
    left = connection.introspection.table_names(), sorted(path.name for path in settings.WARDKEY_KEYS.iterdir())
    said = wardkey("restore", BACKUP, "--log", FROZEN.unpacked("export.log", folder))
    return {"refused": refused, "left": left, "said": said} | look_around(FROZEN, "records-in-backup.json", folder)


def test_it_is_restored_whole_or_not_at_all_and_catches_up_with_the_log(spare, tmp_path):
    found = spare.call(fail_and_then_restore, str(tmp_path))
    assert "covers 11 events that the restored log lacks" in found["refused"]
    assert found["left"] == [[], ["log.key", "master-2.key", "session.key"]]
    assert f"Erased again: {MANIFEST['patients']['erased-later']}" in found["said"]
    assert "practitioners, organisations or places" in found["said"]
    assert {name: found[name] for name in SOUND} == SOUND
    assert found["key"] != MANIFEST["log_key"]
    assert verified(tmp_path / "today.log", found["key"]).problems.listed == []
