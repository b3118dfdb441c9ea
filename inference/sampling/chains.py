"""Run a fast sampler's chains side by side, in chunks short enough for Ctrl-C."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from inference.sampling.contract import Draws, FastSampler

CHUNK_SECONDS = 0.2


class Chains:
    """The states, random streams and kept draws of all chains, which advance in step.

    Each chain has its own stream, so its draws depend on neither the threads nor the chunks.
    """

    def __init__(
        self,
        sampler: FastSampler[Any],
        streams: list[np.random.Generator],
        threads: ThreadPoolExecutor,
        progress: Progress,
        thin: int,
    ) -> None:
        self.thin = thin
        self.length = 0
        self._sampler = sampler
        self._streams = streams
        self._threads = threads
        self._progress = progress
        self._task = progress.add_task("Starting (a first run compiles)", total=None)
        self._states: list[Any] = []
        self._kept: Draws = {}
        self._chunk_iterations = 1

    @property
    def draws(self) -> Draws:
        """The draws so far, shaped (chain, draw, ...)."""
        return {name: values[:, : self.length] for name, values in self._kept.items()}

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

    def extend(self, length: int) -> None:
        """Draw until each chain has `length` draws."""
        label = "Sampling" if self.length == 0 else "Sampling on, until the chains agree"
        for size in self._chunks(label, length - self.length, self.thin):
            chunks = self._on_each_chain(self._sampler.draw, size, self.thin)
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


@contextmanager
def open_chains(
    sampler: FastSampler[Any],
    streams: list[np.random.Generator],
    cores: int,
    thin: int,
    progressbar: bool,
) -> Iterator[Chains]:
    """Provide chains with their threads and progress bar, and clean up after them."""
    console = Console(stderr=True)
    visible = progressbar and (console.is_terminal or console.is_jupyter)
    threads = ThreadPoolExecutor(min(cores, len(streams)))
    try:
        with Progress(console=console, transient=True, disable=not visible) as progress:
            yield Chains(sampler, streams, threads, progress, thin)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
