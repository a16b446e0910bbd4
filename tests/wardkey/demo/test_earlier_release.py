"""A demo that 0.1.0 built is upgraded as it starts, and the commands of the tour, which that release had too, work."""

import json

from tests.installation import fetch
from tests.released.frozen import V0_1_0, verified
from tests.wardkey.demo.running import demo_runner, printed_sign_ins


def test_a_demo_of_the_first_release_starts_and_its_tour_goes_on(tmp_path):
    runner, manifest = demo_runner(tmp_path / "home"), V0_1_0.manifest
    demo = V0_1_0.home(runner.home / "demo")
    cast = {"password": "0" * 27, "sign_ins": [{"user": "insurer", "role": "insurer", "who": "Grace Whitlock"}]}
    (demo.home / ".wardkey-demo").write_text(json.dumps(cast))
    copy, log = tmp_path / "insurer.json", tmp_path / "log.txt"

    with runner.serve("demo") as url:
        assert list(printed_sign_ins(runner)) == ["insurer"]
        copy.write_bytes(fetch(f"{url}/fhir/Patient", demo.run("token", "insurer").stdout.strip())[1])
        [match] = demo.json("trace", copy)["matches"]
        released = demo.json("release", "covid-surveillance", "count", "--by", "sex", "--epsilon", "0.1")
        demo.run("audit", "export", log)

    assert "--reset builds a new one" in runner.log.read_text()
    assert (b"us-ssn" in copy.read_bytes(), match["marks"] > 0) == (True, True)
    assert [cell["key"] for cell in released["cells"]] == [{"sex": "female"}, {"sex": "male"}]
    assert verified(log, manifest["log_key"], V0_1_0.folder / "checkpoint.txt").ok
    assert "witness.larkhaven.example" in log.read_text()
