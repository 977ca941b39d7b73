"""The first round, from which the coordinator learns the kind of data, and so the plan's steps."""

from functools import partial
from importlib import import_module

from fedpca_common.arrays import Arrays, pack_json, take, unpack_json
from fedpca_common.errors import InputError, ProtocolError, some_of
from fedpca_common.protocol.plan import Plan
from fedpca_common.steps import features
from fedpca_common.steps.order import KINDS
from fedpca_server.steps.study import Request, Rounds, Study

_MOST_KEY_BYTES = 4096


def meet(study: Study) -> Rounds[None]:
    plan = study.plan
    reply = yield Request(features.FIRST, {}, False, None, partial(_check, plan))
    study.introductions = reply
    holders: dict[str, list[str]] = {}
    for site in plan.sites:
        holders.setdefault(_kind_of(reply.answer_of(site)), []).append(site)
    if len(holders) > 1:
        kinds = "; ".join(f"{kind} at {some_of(sites)}" for kind, sites in holders.items())
        raise InputError(f"The sites hold different kinds of data: {kinds}.", "Agree on one.")
    (study.kind,) = holders
    plan.check_kind(study.kind, "the sites hold")
    if plan.masked:
        keys = {site: unpack_json(reply.answer_of(site)["key"]) for site in plan.sites}
        study.announce(features.KEYS, keys=pack_json(keys))


def _kind_of(answer: Arrays) -> str:
    kind = unpack_json(take(answer, "kind", "u", None))
    if kind not in KINDS:
        raise ProtocolError("The coordinator does not know this kind of data.", "Upgrade it.")
    return str(kind)


def _check(plan: Plan, answer: Arrays) -> None:
    kind = _kind_of(answer)
    features.introduction(kind, plan.masked).check(answer, answered=True)
    if plan.masked:
        key = answer["key"]
        if key.nbytes > _MOST_KEY_BYTES or not isinstance(unpack_json(key), dict):
            raise ProtocolError("The site's study key is malformed.")
    import_module(f"fedpca_server.steps.features.{kind}").check_list(answer)
