"""How the solvers of sparse and of non-negative components end. Any estimate is of use."""

from fedpca_common.errors import DeadlineError, FedPCAError, StudyFailedError
from fedpca_server.steps.products.solve import STOPS, refusal
from fedpca_server.steps.study import Study

_ROUNDS = ("the rounds that the plan allows ended", "A larger --max-rounds allows more.")


def failure(why: str | DeadlineError) -> FedPCAError:
    """For a solver that had to end before it had any estimate."""
    if isinstance(why, DeadlineError):
        return why
    if why in STOPS:
        return refusal(why)
    return StudyFailedError(f"There was no estimate yet when {_ROUNDS[0]}.", _ROUNDS[1])


def end_early(study: Study, why: str | DeadlineError, gain: float) -> None:
    """`why` is "budget", "watch" or "rounds". `gain` is the last step's, as a share."""
    if isinstance(why, DeadlineError):
        note = f"Unfinished. {why.cause} This is the estimate so far."
        return study.report(note, stopped="deadline", unfinished=why.cause)
    cause, next_step = STOPS.get(why, _ROUNDS)
    note = f"The fit was still improving, by {gain:.2%} a step, when {cause}. {next_step}"
    study.report(note, stopped=why)


def report_oblique(study: Study, decomposition: str, unexplained: float) -> None:
    """`unexplained` is the sum of the squares that the components leave."""
    assert study.components is not None
    free = (study.dim - study.components.shape[1]) * (study.n_rows - 1)
    noise = max(float(unexplained), 0) / free if free else 0.0
    study.report(refined=True, decomposition=decomposition, noise_variance=noise)
