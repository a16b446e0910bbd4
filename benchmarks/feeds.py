"""How fast one MLLP connection is answered, against plain Django, for a long chart, and beside reads.

A stay is an admission, a transfer, three panels of eight results each, and a discharge. Each message is sent once the
last has its answer. Wardkey runs under `wardkey serve`, with a feed that admits to wards. The two sides take turns.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from benchmarks.harness import scratch
from benchmarks.harness.clients import ADDRESS, Client
from benchmarks.harness.installations import Installation, new_baseline, new_wardkey
from benchmarks.inputs import charts
from ehr.fhir.systems import HL7

_PANEL = {
    "2951-2^Sodium": 140, "2823-3^Potassium": 4.1, "2075-0^Chloride": 101, "2028-9^Carbon dioxide": 24,
    "3094-0^Urea nitrogen": 14, "2160-0^Creatinine": 0.9, "2345-7^Glucose": 92, "17861-6^Calcium": 9.4,
}  # fmt: skip
_SYSTEM = "urn:oid:2.999.1"
_WARMING_STAYS = 100
_serials = count(1)


def stay(number: str) -> Iterator[bytes]:
    visit = next(_serials)

    def message(type_: str, ward: str, *segments: str) -> bytes:
        serial = next(_serials)
        sent = time.strftime("%Y%m%d%H%M%S", time.gmtime(1_767_225_600 + serial))
        lines = [
            f"MSH|^~\\&|HIS|GENERAL|WARDKEY|GENERAL|{sent}||{type_}|M{serial}|P|2.5.1",
            f"PID|1||{number}^^^GENERAL&2.999.1&ISO^MR||Okafor^Ada||19710304|F|||4 Elm St^^Dover^NH^03820||555-0142",
            f"PV1|1|I|{ward}^12^B||||77^Haddad^Samir|||MED|||||||||V{visit}",
            *(one.replace("NOW", sent) for one in segments),
        ]
        return b"\x0b" + "\r".join(lines).encode() + b"\r\x1c\r"

    yield message("ADT^A01", "4W")
    yield message("ADT^A02", "ICU")
    results = [f"OBX|1|NM|{test}^LN||{value}|mmol/L|1-200|N|||F|||NOW" for test, value in _PANEL.items()]
    for panel in range(3):
        yield message("ORU^R01", "ICU", f"OBR|1||F{visit}-{panel}|51990-0^Basic panel^LN|||NOW{'|' * 18}F", *results)
    yield message("ADT^A03", "ICU")


def _new_patients(stays: int) -> list[bytes]:
    return [message for _ in range(stays) for message in stay(f"N{next(_serials)}")]


def _send(peer: socket.socket, messages: Iterable[bytes]) -> list[float]:
    """The seconds that each took."""
    seconds = []
    for message in messages:
        start, answer = time.perf_counter(), b""
        peer.sendall(message)
        while not answer.endswith(b"\x1c\r") and (more := peer.recv(4096)):
            answer += more
        seconds.append(time.perf_counter() - start)
        if b"MSA|AA|" not in answer:
            raise SystemExit(f"a message was not accepted: {answer!r}")
    return seconds


def _free_port() -> int:
    with socket.create_server((ADDRESS, 0)) as probe:
        return int(probe.getsockname()[1])


def _connected(port: int) -> socket.socket:
    for _ in range(600):
        with suppress(ConnectionRefusedError):
            return socket.create_connection((ADDRESS, port))
        time.sleep(0.1)
    raise SystemExit("a listener did not start")


@contextmanager
def _baseline_listener(baseline: Installation) -> Iterator[socket.socket]:
    command = [sys.executable, "-P", "-m", "benchmarks.baseline.listener", str(port := _free_port())]
    with subprocess.Popen(command, env=baseline.environment) as process:
        try:
            with _connected(port) as peer:
                yield peer
        finally:
            process.terminate()


def _long_chart(folder: Path, records: int) -> Path:
    """Its Patient has the record number LONG."""
    path = charts.write(folder, [records]) / "0.json"
    bundle = json.loads(path.read_bytes())
    number = {"type": {"coding": [{"system": f"{HL7}v2-0203", "code": "MR"}]}, "system": _SYSTEM, "value": "LONG"}
    bundle["entry"][0]["resource"]["identifier"].append(number)
    path.write_text(json.dumps(bundle))
    return folder


def _reads_beside(peer: socket.socket, client: Client, patient: str, stays: int) -> list[float]:
    """Milliseconds. Half of the messages are for the very chart that is read."""
    messages = [message for _ in range(stays) for message in (*stay("LONG"), *_new_patients(1))]
    sender, times = threading.Thread(target=_send, args=[peer, messages]), list[float]()
    paths = f"/fhir/Observation?patient={patient}&{charts.LATEST_WEIGHTS}", f"/fhir/Encounter?patient={patient}"
    for path in paths:
        client.get(path)
    sender.start()
    while sender.is_alive():
        times += (client.get(path).milliseconds for path in paths)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks feeds", description=__doc__)
    parser.add_argument("--stays", type=int, default=25, help="in each turn")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--records", type=int, default=20_000, help="of the long chart")
    asked = parser.parse_args()
    with new_wardkey() as wardkey, new_baseline() as (baseline, _), tempfile.TemporaryDirectory() as folder:
        [patient] = wardkey.load(_long_chart(Path(folder, "long"), asked.records)).patients
        token = wardkey.add_user("doctor", "doctor", patients=[patient])
        wardkey.run("ward", "add", "4W", "ICU")
        wardkey.run("feed", "add", "his", "--mllp", port := _free_port(), "--admits")
        wardkey.analyze()
        with wardkey.serving(1) as server, _connected(port) as ours, _baseline_listener(baseline) as theirs:
            _send(theirs, _new_patients(_WARMING_STAYS))
            first = _send(ours, [*_new_patients(_WARMING_STAYS), *stay("LONG")])[-6]
            for side in (wardkey, baseline):
                side.analyze()
            rates: dict[socket.socket, list[float]] = {ours: [], theirs: []}
            for _turn in range(asked.turns):
                for peer, own in rates.items():
                    own.append(1 / statistics.mean(_send(peer, _new_patients(asked.stays))))
                    server.settle()
            pairs = [(_send(ours, stay("LONG")), _send(ours, _new_patients(1))) for _ in range(asked.stays)]
            reads = sorted(_reads_beside(ours, Client(server.port, token), patient, asked.stays))
    rate, plain = (statistics.median(own) for own in rates.values())
    long, new = (1000 * statistics.median(statistics.mean(pair[side]) for pair in pairs) for side in (0, 1))
    print(
        f"{scratch.database_name()}: {rate:,.0f} messages a second, and plain Django {plain:,.0f}: {rate / plain:.2f}"
    )
    print(f"A message for {asked.records:,} records: {long:.1f} ms, and for a new chart {new:.1f}: {long / new:.2f}")
    print(f"The first message for the long chart: {1000 * first:,.0f} ms")
    median, p99 = reads[len(reads) // 2], reads[len(reads) * 99 // 100]
    print(f"{len(reads):,} reads of the long chart meanwhile: median {median:.0f} ms, p99 {p99:.0f} ms")


if __name__ == "__main__":
    main()
