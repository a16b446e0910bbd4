from http import HTTPStatus

import pytest

from audit.tlog.checkpoints import Checkpoint
from audit.tlog.notes import Signer, Use
from audit.tlog.witnessing import Submission
from audit.watching import Declined
from wardkey.demo.live.witness import Cosigner

LOG = Signer("a-log", Use.LOG, bytes(32))


def test_the_demos_witness_remembers_what_it_cosigned_and_refuses_a_fork(tmp_path):
    honest, fork = (Checkpoint.sign(LOG, 3, bytes([root]) * 32) for root in (1, 2))
    witness = Cosigner(tmp_path, LOG.key)
    cosigned = honest.with_signatures(witness.cosign(Submission(0, [], honest)))
    started_again = Cosigner(tmp_path, LOG.key)

    assert started_again.key.signature_on(cosigned.note)
    for old, status in ((0, HTTPStatus.CONFLICT), (3, HTTPStatus.UNPROCESSABLE_ENTITY)):
        with pytest.raises(Declined) as declined:
            started_again.cosign(Submission(old, [], fork))
        assert declined.value.status == status
