"""A site's whole part in a study: its limits, its consent, the rounds, and its result."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from fedpca.dataset import Dataset
from fedpca.progress import Progress
from fedpca.protocol.consent import describe_plan
from fedpca.protocol.conversation import Conversation
from fedpca.protocol.keyring import Keyring, new_secret
from fedpca.protocol.limits import SiteLimits
from fedpca.results.result import Result
from fedpca.site.connection import Connection
from fedpca.site.exchange import Exchange
from fedpca.site.intake import size_check
from fedpca.site.journal import Journal
from fedpca_common.credentials import Credentials
from fedpca_common.errors import RefusedError
from fedpca_common.plan import Plan
from fedpca_common.threads import one_blas_thread


@dataclass
class Participant:
    """`turn` is held during heavy work, so that sites on one machine can share its cores."""

    credentials: Credentials
    connection: Connection
    journal: Journal
    limits: SiteLimits
    progress: Progress
    turn: AbstractContextManager[object] = field(default_factory=nullcontext)
    confirm: Callable[[str], bool] | None = None

    @one_blas_thread
    def take_part(
        self, plan: Plan, dataset: Dataset, digest: bytes, consent: bool | Callable[[str], bool]
    ) -> Result:
        """A refusal here comes before anything is sent, and leaves the study open."""
        site, journal = self.credentials.holder.name, self.journal
        self.limits.check_rows(plan, dataset.source, dataset.n_rows)
        begun = journal.has_begun(plan, digest)
        secret = journal.secret(plan) if begun else new_secret()
        conversation = None
        if secret is not None:
            keyring = Keyring(plan, self.credentials, secret, journal.pin)
            conversation = Conversation(plan, dataset, self.limits, keyring, self.turn)
            if not begun:
                if not (
                    consent(describe_plan(plan, site, dataset)) if callable(consent) else consent
                ):
                    raise RefusedError(
                        "The plan was not accepted, so nothing was sent.",
                        "To take part, join again and answer yes, or pass --yes.",
                    )
                journal.begin(plan, digest, secret)

        def listing_bytes() -> int:
            for first in journal.sent(plan):
                return first.bytes
            return sum(array.nbytes for array in dataset.introduce(plan, self.limits).values())

        vet = size_check(plan, listing_bytes)
        exchange = Exchange(
            site, plan, self.connection, journal, conversation, vet, self.progress, self.confirm
        )
        outcome = exchange.run()
        self.progress.working("Computing the scores")
        with self.turn:
            result = dataset.conclude(plan, self.limits, outcome.arrays())
        return result.sent_by(site, journal.sent(plan))
