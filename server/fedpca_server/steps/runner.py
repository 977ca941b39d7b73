"""A whole study: meet the sites, run the plan's steps, and state the result."""

from importlib import import_module

from fedpca_common.arrays import Arrays
from fedpca_common.errors import InputError
from fedpca_common.protocol.plan import Plan
from fedpca_common.steps.order import steps_of
from fedpca_server.steps.features.introductions import meet
from fedpca_server.steps.mending import hold
from fedpca_server.steps.study import Rounds, Study


def run_study(plan: Plan) -> Rounds[Arrays]:
    """A step's `run` is a generator, or a plain function if it asks for no round."""
    study = Study(plan)
    try:
        yield from meet(study)
        for step in steps_of(plan, study.kind):
            if not (step.local or (step.rounds and study.summary.unfinished)):
                yield from import_module(f"fedpca_server.steps.{step.module}").run(study) or ()
    except InputError as error:
        yield from hold(study, error)
        raise
    return {**study.result, "summary": study.summary.pack()}
