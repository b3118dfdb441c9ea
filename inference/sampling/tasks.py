"""Independent tasks, run here or on any ``concurrent.futures.Executor``, with the same results."""

import pickle
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import cloudpickle
from rich.console import Console
from rich.progress import Progress
from threadpoolctl import threadpool_limits

_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads would compete with the chains, and their number would change the rounding.

    The limit is the whole process's, so it lasts until the last thread that needs it is done.
    """
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


def open_progress(wanted: bool) -> Progress:
    """A display that shows only in a terminal or notebook, and leaves no trace."""
    console = Console(stderr=True)
    visible = wanted and (console.is_terminal or console.is_jupyter)
    return Progress(console=console, transient=True, disable=not visible)


def require_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        hint = " For Dask, pass client.get_executor()." if hasattr(executor, "get_executor") else ""
        raise TypeError(
            f"`executor=` must be a concurrent.futures.Executor, not {type(executor).__name__}."
            + hint
        )


def outcomes[R](
    tasks: Sequence[Callable[[], R]], executor: Executor | None, label: str, progressbar: bool
) -> Generator[tuple[int, R | Exception]]:
    """Each task's place, and its result or what it raised, in the order in which they end.

    An executor gets a copy of each task, random streams included, so it may run one again.
    """
    require_executor(executor)
    futures: dict[Future[R], int] = {}
    with open_progress(progressbar) as progress, one_blas_thread():
        bar = progress.add_task(label, total=len(tasks))
        try:
            if executor is None:
                ended = ((place, _caught(task)) for place, task in enumerate(tasks))
            else:
                for place, task in enumerate(tasks):
                    # Plain pickle, which process pools use, takes neither closures nor models.
                    futures[executor.submit(_run_packed, cloudpickle.dumps(task))] = place
                ended = ((futures[each], _caught(each.result)) for each in as_completed(futures))
            for outcome in ended:
                progress.advance(bar)
                yield outcome
        finally:
            for future in futures:
                future.cancel()


def run_all[R](
    tasks: Sequence[Callable[[], R]], executor: Executor | None, label: str, progressbar: bool
) -> list[R]:
    """The results in order. The first failure is raised, and cancels the tasks that still wait."""
    results: dict[int, R] = {}
    with closing(outcomes(tasks, executor, label, progressbar)) as ended:
        for place, outcome in ended:
            if isinstance(outcome, Exception):
                raise outcome
            results[place] = outcome
    return [results[place] for place in range(len(tasks))]


def _run_packed(packed: bytes) -> Any:
    task = pickle.loads(packed)  # first, as it may load a BLAS library
    with one_blas_thread():
        return task()


def _caught(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except Exception as error:
        return error
