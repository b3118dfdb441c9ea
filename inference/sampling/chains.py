"""Run a fast sampler's chains side by side: in threads, or as the tasks of an executor."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from rich.progress import Progress

from inference.sampling.contract import Draws, FastSampler, Specification
from inference.sampling.request import Request
from inference.sampling.tasks import open_progress, run_all

CHUNK_SECONDS = 0.2


class Chains(ABC):
    """The random streams and kept draws of all chains, which advance in step.

    Each chain has its own stream, so its draws depend neither on where it runs nor on the chunks.
    """

    def __init__(self, request: Request) -> None:
        self.thin = request.thin
        self.length = 0
        self._streams = request.rng.spawn(request.chains)
        self._kept: Draws = {}

    @property
    def draws(self) -> Draws:
        """The draws so far, shaped (chain, draw, ...)."""
        return {name: values[:, : self.length] for name, values in self._kept.items()}

    @abstractmethod
    def warm_up(self, iterations: int) -> None: ...

    @abstractmethod
    def _draw(self, label: str, count: int) -> Iterator[tuple[int, list[Draws]]]:
        """The next `count` draws in chunks: the size of each, and every chain's draws."""

    def extend(self, length: int) -> None:
        """Draw until each chain has `length` draws."""
        label = "Sampling" if self.length == 0 else "Sampling on, until the chains agree"
        for size, chunks in self._draw(label, length - self.length):
            for name, first in chunks[0].items():
                kept = self._kept.get(name)
                if kept is None or kept.shape[1] < length:
                    grown = np.empty((len(chunks), length, *first.shape[1:]), first.dtype)
                    if kept is not None:
                        grown[:, : self.length] = kept[:, : self.length]
                    self._kept[name] = grown
                for chain, chunk in enumerate(chunks):
                    self._kept[name][chain, self.length : self.length + size] = chunk[name]
            self.length += size

    def thin_by_half(self) -> None:
        """Make room for a longer run: keep every second draw, and space later ones to match."""
        half = self.length // 2
        for values in self._kept.values():
            values[:, :half] = values[:, self.length % 2 + 1 : self.length : 2]
        self.length, self.thin = half, 2 * self.thin


class _InThreads(Chains):
    """Chunks are short enough for Ctrl-C."""

    def __init__(
        self, sampler: FastSampler[Any], request: Request, threads: Executor, progress: Progress
    ) -> None:
        super().__init__(request)
        self._sampler = sampler
        self._threads = threads
        self._progress = progress
        self._task = progress.add_task("Starting (a first run compiles)", total=None)
        self._states: list[Any] = []
        self._chunk_iterations = 1

    def warm_up(self, iterations: int) -> None:
        sampler = self._sampler
        self._states = list(
            self._threads.map(
                lambda chain: sampler.start(self._streams[chain], chain, iterations),
                range(len(self._streams)),
            )
        )
        for size in self._chunks("Warming up", iterations, 1):
            self._on_each_chain(sampler.tune, size)

    def _draw(self, label: str, count: int) -> Iterator[tuple[int, list[Draws]]]:
        for size in self._chunks(label, count, self.thin):
            yield size, self._on_each_chain(self._sampler.draw, size, self.thin)

    def _on_each_chain[R](self, step: Callable[..., R], *arguments: int) -> list[R]:
        return list(
            self._threads.map(
                lambda state, rng: step(state, rng, *arguments), self._states, self._streams
            )
        )

    def _chunks(self, label: str, total: int, iterations_each: int) -> Iterator[int]:
        done = 0
        while done < total:
            size = min(total - done, max(1, self._chunk_iterations // iterations_each))
            started = time.perf_counter()
            yield size
            growth = min(8.0, CHUNK_SECONDS / max(time.perf_counter() - started, 1e-6))
            self._chunk_iterations = max(1, int(size * iterations_each * growth))
            done += size
            self._progress.update(self._task, description=label, completed=done, total=total)


class _OnExecutor(Chains):
    """A state may hold addresses and cannot travel, so each task runs its chain from the seed.

    Any worker can then take any task. Runs double in length, so this about doubles the work.
    """

    def __init__(self, specification: Specification, request: Request) -> None:
        super().__init__(request)
        self._specification, self._request = specification, request
        self._tune = 0
        self._stages: list[tuple[int, int]] = []

    def warm_up(self, iterations: int) -> None:
        self._tune = iterations

    def _draw(self, label: str, count: int) -> Iterator[tuple[int, list[Draws]]]:
        self._stages.append((count, self.thin))
        tasks = [
            partial(_last_stage, self._specification, rng, chain, self._tune, self._stages)
            for chain, rng in enumerate(self._streams)
        ]
        yield count, run_all(tasks, self._request.executor, label, self._request.progressbar)


def _last_stage(
    specification: Specification,
    rng: np.random.Generator,
    chain: int,
    tune: int,
    stages: list[tuple[int, int]],
) -> Draws:
    sampler = specification.sampler()
    state = sampler.start(rng, chain, tune)
    if tune:
        sampler.tune(state, rng, tune)
    for count, thin in stages:
        draws = sampler.draw(state, rng, count, thin)
    return draws


@contextmanager
def open_chains(
    specification: Specification, sampler: FastSampler[Any], request: Request
) -> Iterator[Chains]:
    """Provide chains with their threads and progress bar, and clean up after them."""
    if request.executor is not None:
        yield _OnExecutor(specification, request)
        return
    threads = ThreadPoolExecutor(min(request.cores, request.chains))
    try:
        with open_progress(request.progressbar) as progress:
            yield _InThreads(sampler, request, threads, progress)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
