"""Both ends of a study wired together in memory, with no network and no disk."""

from functools import cache

from fedpca.protocol.conversation import Conversation, Question
from fedpca.protocol.keyring import Keyring, new_secret
from fedpca.protocol.limits import SiteLimits
from fedpca.sources import ReadOptions, open_dataset
from fedpca_common import certificates
from fedpca_common.credentials import Credentials
from fedpca_common.options import split_options
from fedpca_common.parcel import Parcel
from fedpca_common.plan import Plan, StudyOptions
from fedpca_server.algorithms.asking import Reply, sum_answers
from fedpca_server.algorithms.study import run_study
from fedpca_server.authority import Authority

AUTHORITY = Authority.create()


@cache
def credentials(site):
    key = certificates.new_key()
    certificate = AUTHORITY.issue(site, certificates.SITE, key.public_key())
    return Credentials("localhost:1", AUTHORITY.certificate, certificate, key)


class MemoryStudy:
    """`log` holds each round with its answers, as they would be on the wire."""

    def __init__(self, parts, **options):
        study, reading, self.limits = split_options(options, StudyOptions, ReadOptions, SiteLimits)
        self.datasets = {f"s{i:03}": open_dataset(part, reading) for i, part in enumerate(parts)}
        self.plan = Plan.draft("study", self.datasets, study)
        self.sites = {
            site: Conversation(
                self.plan,
                dataset,
                self.limits,
                Keyring(self.plan, credentials(site), new_secret(), lambda _: None),
            )
            for site, dataset in self.datasets.items()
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
                return [d.conclude(self.plan, self.limits, outcome) for d in self.datasets.values()]
            question = Question(len(self.log) + 1, asked.kind, Parcel.pack(asked.question))
            parcels = {
                name: site.answer(tamper(name, question)) for name, site in self.sites.items()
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
    def kinds(self):
        return [asked.kind for asked, _ in self.log]


def study(parts, **options):
    """The first site's result."""
    return MemoryStudy(parts, **options).run()[0]
