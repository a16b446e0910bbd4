"""A staff number that two sources give to different clinicians never gives one of them the other's patient."""

import io
from itertools import count, permutations

import pytest
from django.core.management import CommandError, call_command

from ehr.gate.stays.staff_numbers import SHARED_SOURCES, Clinician
from ehr.importers.hl7v2.mapping.part import SOURCE
from ehr.importers.importer import DEFAULT_SOURCE
from ehr.notifications import read_notifications
from policies.accounts.users import find_account
from policies.actors import Actor, operator
from policies.models import StaffNumber
from tests import stays, ward
from tests.ehr.gate.stays.test_following import bar, directory
from tests.ehr.importers.hl7v2.feeding import Interface, chart_of
from tests.ehr.importers.hl7v2.messages import adt as message
from tests.stays import doctor, member, reaches, send, stay

_numbers = count(1001)


def user(*arguments):
    call_command("user", *arguments, stdout=io.StringIO(), stderr=io.StringIO())


def hire(name, *options):
    user("add", name, "--role", "doctor", "--service", "--practitioner", "77", *options)
    return Actor(find_account(name).id, "test")


def admit(feed, attending):
    number = str(next(_numbers))
    feed.send(message("A01", 8, number=number, visit=f"V{number}", _7=attending))
    return ward.Chart(id_ := chart_of(number), "", {"p": id_})


@pytest.fixture
def feeds(clock):
    return Interface("main", admits=True), Interface("clinic", admits=True)


@pytest.mark.parametrize("order", ["ABab", "abAB", "baAB", "BaAb", "AbaB"])
@pytest.mark.parametrize("names", [("^Haddad^Lina", "^Lund^Bo"), ("", "")])
def test_each_sources_clinician_gets_their_own_patient_in_any_order(feeds, order, names):
    steps = {
        "A": lambda: hire("first", "--source", "main"),
        "B": lambda: hire("second", "--source", "clinic"),
        "a": lambda: admit(feeds[0], f"77{names[0]}"),
        "b": lambda: admit(feeds[1], f"77{names[1]}"),
    }
    made = {step: steps[step]() for step in order}
    assert [who + chart for who in "AB" for chart in "ab" if reaches(made[who], made[chart])] == ["Aa", "Bb"]


@pytest.mark.parametrize("order", list(permutations(range(2))))
def test_with_no_source_the_accounts_name_says_which_clinician_it_is(feeds, order):
    admin, lina = ward.user("admin"), hire("lina", "--full-name", "Dr. Lina Haddad")
    charts = {index: admit(feeds[index], ["77^HADDAD^LINA", "77^Lund^Lina"][index]) for index in order}
    assert reaches(lina, charts[0]) and not reaches(lina, charts[1])
    admit(feeds[1], "77^Lund^Lina")
    [notice] = read_notifications(by=admin)
    assert "--practitioner 77 --source clinic" in notice.text
    assert reaches(hire("lund", "--source", "clinic"), charts[1])


def test_an_account_with_no_name_is_the_first_clinician_who_has_the_number(feeds):
    first, own, other = hire("first"), admit(feeds[0], "77^Haddad"), admit(feeds[1], "77^Lund")
    assert reaches(first, own) and not reaches(first, other)


@pytest.mark.parametrize("sent", [("77^Haddad^Lina", "77^HADDAD^L"), ("77^^^^^^^^GENERAL", "77^^^^^^^^GENERAL")])
def test_two_feeds_that_share_their_numbers_need_no_setting(feeds, sent):
    lina = hire("lina", "--full-name", "Lina Haddad")
    assert all(reaches(lina, admit(feed, attending)) for feed, attending in zip(feeds, sent, strict=True))


def test_the_only_feed_may_spell_a_name_as_it_likes(clock):
    feed, lina = Interface(admits=True), hire("lina", "--full-name", "Lina Haddad")
    assert reaches(lina, admit(feed, "77^Berg^Caroline")) and reaches(lina, admit(feed, "77^Attending"))


def test_two_authorities_in_one_feed_are_told_apart(clock):
    feed, lina = Interface(admits=True), hire("lina")
    own, other = admit(feed, "77^Haddad^^^^^^^GENERAL"), admit(feed, "77^Lund^^^^^^^AGENCY")
    assert reaches(lina, own) and not reaches(lina, other)


def test_an_account_that_was_linked_before_numbers_were_remembered_keeps_its_number(chart):
    person = ward.resource("Practitioner", "gp", identifier=[{"value": "77"}], name=[{"family": "Haddad"}])
    directory(chart, person)
    lina, feed = hire("lina", "--source", chart.source), Interface(admits=True)
    StaffNumber.objects.all().delete()
    assert not reaches(lina, admit(feed, "77^Lund")) and reaches(lina, admit(Interface("ed", admits=True), "77^Haddad"))


def test_a_second_account_does_not_get_a_number_that_is_someone_elses(feeds):
    admit(feeds[0], "77^Haddad^Lina")
    with pytest.raises(CommandError, match=r"another name in the source 'main'.*--source"):
        hire("bo", "--full-name", "Bo Lund")
    hire("lina", "--full-name", "Lina Haddad")
    with pytest.raises(CommandError, match="belongs to the user lina"):
        hire("bo")
    hire("lina-on-call", "--full-name", "Lina Haddad")


def test_a_deactivated_account_keeps_its_number_until_it_is_freed_so_that_it_comes_back_to_nobodys_patients(feeds):
    lina = hire("lina", "--full-name", "Lina Haddad")
    user("set", "lina", "--no-active")
    with pytest.raises(CommandError, match="user set lina --practitioner ''"):
        hire("bo", "--full-name", "Bo Lund")
    user("set", "lina", "--practitioner", "")
    bo = hire("bo", "--full-name", "Bo Lund")
    user("set", "lina", "--active")
    chart = admit(feeds[0], "77")
    assert reaches(bo, chart) and not reaches(lina, chart)


def test_neither_a_clinician_nor_a_plain_feed_can_take_a_colleagues_number(chart, feeds):
    lina, wrong = member(role="doctor", number="77"), doctor("77")
    wrong["individual"]["display"] = "Bo Lund"
    stays.enter(ward.user("doctor", chart), chart, stay("4W", participant=[wrong]))
    admit(Interface("lab"), "77^Lund^Bo")
    assert reaches(lina, admit(feeds[0], "77^Haddad^Lina"))


def test_a_patients_objection_binds_the_clinician_whose_number_has_a_source(chart, adt):
    other, barred = hire("other", "--source", "main"), hire("barred", "--source", chart.source)
    directory(chart, ward.resource("Practitioner", "lund", identifier=[{"value": "77"}]))
    send(adt, chart, stay(participant=[doctor("77")]))
    ward.relate(by=operator(), account=ward.account_of(other), patients=[chart.id])
    assert reaches(barred, chart)
    bar(chart, "Practitioner/lund")
    assert not reaches(barred, chart) and reaches(other, chart)


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ("Dr. Welby", "WELBY Marcus", True),
        ("Rob Lund", "Lund, Robert J. MD", True),
        ("José Álvarez Ruiz", "Jose Alvarez", True),
        ("John Smith MD", "John Lund MD", False),
        ("Ann Smith", "Bo Smith", False),
        ("Li", "Lindqvist", False),
    ],
)
def test_names_agree_as_people_write_them(one, other, agree):
    first, second = Clinician.of("a", name=one), Clinician.of("b", name=other)
    assert first.is_same(second) == second.is_same(first) == agree


def test_the_sources_that_several_systems_share_are_those_of_the_importers():
    assert set(SHARED_SOURCES) == {DEFAULT_SOURCE, SOURCE}
