"""Stops a site at a chosen round, and waits for what other threads do."""

import time

from fedpca.site.progress import Progress


class Interrupted(Exception):
    pass


class StopAt(Progress):
    def __init__(self, number):
        self.number = number

    def answering(self, round_number, kind, residual):
        if round_number == self.number:
            raise Interrupted


class Notes(Progress):
    """Calls `then` with the first note that holds `text`."""

    def __init__(self, text, then):
        self.text, self.then, self.heard = text, then, None

    def note(self, text):
        if self.text in text and not self.heard:
            self.heard = text
            self.then()


def eventually(condition):
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit, "it never happened"
        time.sleep(0.01)
