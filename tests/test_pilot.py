from datetime import date

from ehr.fhir.codec import encode
from tests.installation import Installation, free_port
from tests.manual import follow
from wardkey.demo import synthetic


def test_the_pilot_guide_leads_from_an_empty_home_to_a_verified_log(tmp_path):
    [chart] = synthetic.charts(1, today=date(2025, 3, 1))
    (tmp_path / "export").mkdir()
    for name, bundle in (("directory", synthetic.directory()), ("patient", chart.bundle)):
        (tmp_path / "export" / f"{name}.json").write_bytes(encode(bundle))
    number, installation = chart.person["identifier"][0], Installation(tmp_path / "home")
    own = {
        "MRN": number["value"],
        "MRN_SYSTEM": number["system"],
        "PORT": str(free_port()),
        "ADT_PORT": str(free_port()),
    }
    own |= {"WARDKEY_TIME_ZONE": "America/Chicago", "WARDKEY_NOTE_MODEL": "off"}
    try:
        imported, staff, rota, ready, admitted, read, verified = follow(
            "guides/pilot.md", tmp_path, installation.env | own
        )
    finally:
        installation.remove()

    assert "0 rejected. Patients: 1." in imported
    assert "Users: 3 created" in staff
    assert "Shifts: 2 created" in rota
    assert '"listener": true' in ready
    assert "MSA|AA" in admitted
    assert read.split() == ['ana.json:"total":1', 'ana.json:"family":"Márquez"', 'ben.json:"total":0']
    assert "each followed the rules then in force" in verified
