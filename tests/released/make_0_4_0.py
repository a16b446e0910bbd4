"""Makes the files in `0.4.0/`. It runs only against commit 5b10a9e, and is kept to show how they were made.

    PYTHONPATH=CHECKOUT_OF_5b10a9e python make_0_4_0.py NEW_FOLDER

It plays the story of `make_0_3_0.py`, and adds a feed, a ward, a reviewed note, an app, a model and a joint statistic.
"""

import io
import json
import os
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import django
import make_0_2_0 as story
from make_0_1_0 import move_clock, note, wardkey
from make_0_3_0 import search_and_leave_things_open, use_the_names_of_0_2_0

BEGINS = datetime(2025, 12, 1, 9, tzinfo=UTC)
ROWS = b"marker,ill\n-2,no\n0.5,yes\n3,yes\n"


def do_more(charts, users, do_research=story.do_research):
    do_research(charts, users)
    review_a_note(charts["referred"], users["doctor"])
    admit_by_feed()
    connect_an_app(users["patient-ordinary"])
    work_with_other_hospitals(users["researcher"])


def review_a_note(chart, doctor):
    from tests import notes, ward

    chart.add(ward.note("reviewed", "The ankle is swollen. He has HIV. Rest and ice for a week."))
    notes.scan(chart)
    notes.review(doctor, chart, "reviewed", HIV="He has HIV.")


def admit_by_feed():
    from tests import stays
    from tests.ehr.importers.hl7v2 import messages as m
    from tests.ehr.importers.hl7v2.feeding import Interface, chart_of

    nurse, feed = stays.member("4W", username="nurse"), Interface(admits=True)
    (rota := Path("rota.csv")).write_text("user,ward,start,end\nnurse,4W,2025-12-01 07:00,2025-12-01 19:00\n")
    wardkey("rota", "import", rota)
    rota.unlink()
    sent = [
        m.adt("A01", 7),
        m.oru(8, m.obr(), m.obx("6.9"), number="1002"),
        m.message("ADT^A40", 9, m.pid(), "MRG|1002^^^GENERAL^MR"),
    ]
    feed.send(*sent)
    failed = m.message("ADT^A08", 10, m.pid(), m.pv1(_44="20241301"))
    assert feed.offer(failed).code == "AE"
    note(feed={"nurse": nurse.id, "patient": chart_of(), "sent": sent, "failed": failed})


def connect_an_app(patient):
    from django.test.utils import setup_test_environment

    from tests.apps import App

    setup_test_environment()  # so that a page's form can be read
    app = App()
    tokens = app.connect(patient, "patient/*.rs offline_access")
    note(app={"client_id": app.client_id, "refresh_token": tokens["refresh_token"]})


def work_with_other_hospitals(researcher):
    from mlops.datasets.reader import read_table
    from mlops.datasets.schema import read_schema
    from mlops.joint import status
    from mlops.modelling.model import Model
    from tests.mlops import research, runs
    from tests.mlops.neighbours import Neighbour, agreed, asked, settle

    runs.upload_markers()
    research.set_budget("markers", "2000")
    trained = runs.trained()
    schema = read_schema(json.dumps({"fields": runs.FIELDS}).encode())
    rows = read_table(io.BytesIO(ROWS), schema)[0].rows
    predictions = Model.load(trained.card.plan.recipe, trained.package.weights).predict(rows).tolist()
    others = [Neighbour("North"), Neighbour("South")]
    agreed(id_ := asked(researcher, "markers"), *others)
    for one in others:
        one.call(one.share(id_, [10]))
    settle()
    counted = status.outcome(researcher, status.find(researcher, id_)).answer.cells[0].value
    note(joint={"id": id_, "counted": counted}, model={"run": trained.id, "predictions": predictions})


if __name__ == "__main__" and len(sys.argv) == 2:
    story.__file__ = __file__  # each stage starts this script again
    story.main(Path(sys.argv[1]).resolve())
elif __name__ == "__main__":
    move_clock(BEGINS.timestamp() + int(sys.argv[3]) - time.time())
    os.environ |= {"DJANGO_SETTINGS_MODULE": "wardkey.settings", "WARDKEY_HOSTS": "testserver,127.0.0.1"}
    os.environ["WARDKEY_NOTE_MODEL"] = "off"
    django.setup()
    use_the_names_of_0_2_0()
    story.do_research, story.leave_things_open = do_more, search_and_leave_things_open
    getattr(story, sys.argv[2])()
