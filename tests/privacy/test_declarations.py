"""One declaration of a round rules consent, enforcement, the audit log, the report and the docs."""

from dataclasses import replace

import numpy as np
import pytest

from fedpca.steps.consent import Consent
from fedpca.steps.totals import table
from fedpca_common.errors import ProtocolError
from fedpca_common.steps.products import SCATTER
from support.memory import MemoryStudy
from support.oracles import ROOT, spiked
from support.protocol_page import with_tables

PARTS = spiked(np.random.default_rng(0), [60] * 3, 6)


def test_a_site_cannot_answer_a_round_that_its_consent_text_left_out(monkeypatch):
    whole = Consent.of

    def partial(plan, dataset):
        consent = whole(plan, dataset)
        assert SCATTER.discloses in consent.text("a")
        consent = replace(consent, rounds=[r for r in consent.rounds if r is not SCATTER])
        assert SCATTER.discloses not in consent.text("a")
        return consent

    monkeypatch.setattr(Consent, "of", partial)
    with pytest.raises(ProtocolError, match="kind 'scatter'"):
        MemoryStudy(PARTS, k=2, method="exact").run()


def test_an_answer_cannot_hold_more_than_is_declared(monkeypatch):
    counts = table._counts
    monkeypatch.setattr(table, "_counts", lambda *a: {**counts(*a), "row": np.ones(6, np.uint64)})
    with pytest.raises(ProtocolError, match="answer of the round counts"):
        MemoryStudy(PARTS, k=2).run()


def test_the_audit_log_and_the_report_use_the_words_of_the_consent(cluster, tmp_path):
    shown = []
    cluster.create(k=2)
    with pytest.raises(Exception, match="not accepted"):
        cluster.sites["a"].join("study", PARTS[0], consent=shown.append)
    cluster.join_all(PARTS)[0].save(tmp_path / "out")
    report = (tmp_path / "out" / "report.html").read_text().replace("&#x27;", "'")
    entries = cluster.sites["a"].audit()
    assert len(entries) > 3
    assert all(entry.discloses in shown[0] and entry.discloses in report for entry in entries)


def test_the_protocol_page_is_current():
    page = (ROOT / "docs" / "protocol.md").read_text()
    assert page == with_tables(page), "run `make docs`"
