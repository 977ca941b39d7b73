"""Both ends of a study wired together in memory, with no network and no disk."""

from dataclasses import replace
from functools import cache

from fedpca import Result
from fedpca.readers.bounds import with_bounds
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca.steps.consent import Consent
from fedpca.steps.conversation import Conversation, Question, conclude
from fedpca.steps.keyring import Keyring, new_secret
from fedpca.steps.limits import SiteLimits
from fedpca.steps.study import Study
from fedpca_common.crypto import certificates
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.options import split_options
from fedpca_common.protocol.plan import Plan, StudyOptions
from fedpca_common.transport.parcel import Parcel
from fedpca_server.identity.authority import Authority
from fedpca_server.steps.runner import run_study
from fedpca_server.steps.study import Reply, sum_answers

AUTHORITY = Authority.create()


@cache
def credentials(site):
    key = certificates.new_key()
    certificate = AUTHORITY.issue(site, certificates.SITE, key.public_key())
    return Credentials("localhost:1", AUTHORITY.certificate, certificate, key)


class MemoryStudy:
    """`log` holds each round with its answers, as they would be on the wire."""

    def __init__(self, parts, **options):
        options = with_bounds(options)
        study, reading, self.limits = split_options(options, StudyOptions, ReadOptions, SiteLimits)
        self.datasets = {f"s{i:03}": open_dataset(part, reading) for i, part in enumerate(parts)}
        self.plan = Plan.draft("study", self.datasets, study)
        self.limits = replace(self.limits, min_sites=min(self.limits.min_sites, len(parts)))
        self.studies = {s: Study(self.plan, d, self.limits) for s, d in self.datasets.items()}
        self.sites = {
            site: Conversation(
                own,
                Keyring(self.plan, credentials(site), new_secret(), {}),
                Consent.of(self.plan, own.everyone),
            )
            for site, own in self.studies.items()
        }
        self.log = []

    def run(self, tamper=lambda site, question: question):
        """Return each site's result."""
        steps, reply = run_study(self.plan), None
        while True:
            try:
                asked = steps.send(reply)
            except StopIteration as done:
                outcome = Parcel.pack(done.value).arrays()
                return [Result(**vars(conclude(own, outcome))) for own in self.studies.values()]
            question = Question(len(self.log) + 1, asked.kind, Parcel.pack(asked.question))
            parcels = {
                name: site.answer(tamper(name, question))[1] for name, site in self.sites.items()
            }
            answers = {name: parcel.arrays() for name, parcel in parcels.items()}
            for name, parcel in parcels.items():
                assert asked.layout in (None, parcel.header.layout)
                if asked.check:
                    asked.check(answers[name])
            self.log.append((asked, answers))
            total = sum_answers(answers.values()) if asked.masked else {}
            reply = Reply(question.parcel.arrays(), total, answers.__getitem__)

    @property
    def columns(self):
        """How many vectors the sites were asked to multiply."""
        return sum(r.question["block"].shape[1] for r, _ in self.log if "block" in r.question)

    @property
    def kinds(self):
        return [asked.kind for asked, _ in self.log]


def study(parts, **options):
    """The first site's result."""
    return MemoryStudy(parts, **options).run()[0]
