"""Two wards and a doctor, whose access an admitting HL7 feed decides."""

from datetime import datetime
from zoneinfo import ZoneInfo

from tests import ward
from tests.ehr.importers.hl7v2.feeding import Interface, chart_of
from tests.ehr.importers.hl7v2.messages import message, pid, pv1, segment
from tests.stays import member, reaches

NEW_YORK = ZoneInfo("America/New_York")


class Hospital:
    def __init__(self, clock):
        self.clock, self.feed = clock, Interface(admits=True, time_zone=NEW_YORK.key)
        self.staff = {"4W": member("4W"), "ICU": member("ICU"), "77": member(role="doctor", number="77")}

    def send(self, event, place, **visit):
        now = datetime.fromtimestamp(self.clock.now / 1000, NEW_YORK).strftime("%Y%m%d%H%M%S")
        header = message(f"ADT^{event}", 0, _7=now).split("\r")[0]
        self.feed.send("\r".join([header, segment("EVN", _2=now), pid(), pv1(place, **visit)]))

    def reading(self, after=0):
        self.clock.now += after
        chart = ward.Chart(id_ := chart_of(), "", {"p": id_})
        return {name for name, actor in self.staff.items() if reaches(actor, chart)}
