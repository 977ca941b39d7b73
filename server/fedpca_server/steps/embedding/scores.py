"""Sends the result so far ahead, and keeps it if a site is lost in the rounds on the scores."""

from collections.abc import Iterator
from contextlib import contextmanager

from fedpca_common.errors import DeadlineError
from fedpca_common.steps.embedding import EMBEDDING
from fedpca_server.steps.study import Study


def run(study: Study) -> None:
    study.announce(EMBEDDING, **study.result, summary=study.summary.pack())


@contextmanager
def until_deadline(study: Study, lacking: str) -> Iterator[None]:
    try:
        yield
    except DeadlineError as error:
        note = f"Unfinished. {error.cause} The components are whole, but {lacking}."
        study.report(note, unfinished=error.cause)
