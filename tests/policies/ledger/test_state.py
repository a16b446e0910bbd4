import pytest

from policies import ledger
from policies.actors import operator
from tests.ward import admit, user

pytestmark = pytest.mark.django_db


def test_one_transaction_holds_more_chains_than_a_statement_has_parameters():
    first, last = admit(), admit()
    user("doctor", first, last)
    names = [first.id, *(f"{number:016x}" for number in range(63_000)), last.id, first.id]
    with ledger.transaction(operator(), *names) as chains:
        found = {name: len(chain.context.relationships) for name, chain in chains.items() if chain.exists}
    assert found == {first.id: 1, last.id: 1}
