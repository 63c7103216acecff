"""Running independent jobs: here, in local processes, or on the user's executor."""

import itertools
import multiprocessing
import os
import shutil
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

from tqdm.auto import tqdm

from stanmi.cores import ALLOWANCE, Allowance, cores
from stanmi.engine.chains import Settings, progress_bar
from stanmi.errors import InputError, warn
from stanmi.isolation import Caught, isolated

T = TypeVar("T")

# What starting Python and importing stanmi costs a new process, with room to spare.
START_SECONDS = 3.0
# Jobs in an executor's hands at once. Each carries its own copy of the data.
MOST_SUBMITTED = 1000

_chosen: ContextVar[Any] = ContextVar("executor", default=None)
# In each process, the calls whose jobs are no longer wanted.
_stopped: set[str] = set()


class Outcome(NamedTuple):
    value: Any
    warnings: list[Caught]


def chosen(executor: Any) -> Any:
    """`executor`, or else the one that an enclosing call was given."""
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise InputError(
            "`executor` must be None, a Dask client, or a concurrent.futures executor such as "
            f"ProcessPoolExecutor(4), not {executor!r}."
        )
    return _chosen.get() if executor is None else executor


@contextmanager
def using(executor: Any) -> Iterator[None]:
    """Make `executor` the default within the block, so that no model or fit needs to hold it."""
    token = _chosen.set(chosen(executor))
    try:
        yield
    finally:
        _chosen.reset(token)


def quiet_on_worker(settings: Settings) -> Settings:
    """Bars from several workers would overwrite each other."""
    return replace(settings, progress=False) if ALLOWANCE.get().cores else settings


def job_bar(title: str, total: int, progress: bool | None, done: int = 0) -> tqdm:
    bar = progress_bar(progress)
    bar.unit, bar.total = " jobs", total
    bar.n = bar.initial = bar.last_print_n = done
    bar.set_description(title)
    return bar


def run(
    job: Callable[..., T],
    arguments: Sequence[tuple[Any, ...]],
    executor: Any,
    title: str,
    progress: bool | None,
) -> list[T]:
    """`job` on each set of arguments, in their order, under a progress bar."""
    with Workers(executor) as workers, job_bar(title, len(arguments), progress) as bar:
        return workers.map(job, arguments, bar.update)


class Workers:
    """Jobs must hold their own seeds. Leaving the `with` block early stops those that are not done.

    Without an executor, jobs run here, one after another, until their cost shows that local processes
    would finish the rest sooner.
    """

    def __init__(self, executor: Any) -> None:
        self._executor = chosen(executor)
        self._token = uuid.uuid4().hex
        self._submitted: dict[Future[Outcome], int] = {}
        self._pool: Executor | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._submitted and self._executor is not None:
            for future in self._submitted:
                future.cancel()
            _stop(self._token)
            if _is_dask(self._executor):
                # A cluster that is gone has nothing left to stop.
                with suppress(OSError, RuntimeError):
                    self._executor.run(_stop, self._token, on_error="ignore")
        self._cleanup.close()

    def map(
        self, job: Callable[..., T], arguments: Sequence[tuple[Any, ...]], advance: Callable[[], Any]
    ) -> list[T]:
        """The results in order. The first error is raised, and each distinct warning is given once."""
        outcomes = {}
        for k, future in self.completed(job, arguments):
            outcomes[k] = future.result()
            advance()
        in_order = [outcomes[k] for k in range(len(arguments))]
        for message, category in dict.fromkeys(caught for each in in_order for caught in each.warnings):
            warn(message, category)
        return [outcome.value for outcome in in_order]

    def completed(
        self, job: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]
    ) -> Iterator[tuple[int, Future[Outcome]]]:
        """Each job's place in `arguments` and its finished future, as they come."""
        left = dict(enumerate(arguments))
        if self._executor is not None:
            dask = _is_dask(self._executor)
            yield from self._on(
                self._executor.get_executor(pure=False) if dask else self._executor, job, left, 1
            )
            return
        done, wall, cpu = 0, 0.0, 0.0
        while left:
            if done and self._sooner_in_processes(len(left), wall / done, cpu / done):
                size = min(len(left), cores())
                # Twice its share, so that a slow job's chains take over the cores that others leave.
                share = min(cores(), 2 * cores() // size)
                try:
                    yield from self._on(self._local_pool(size), job, left, share)
                    return
                except BrokenExecutor:
                    warn(
                        "A worker was killed, perhaps for lack of memory. Its job runs again.", RuntimeWarning
                    )
                    self._cleanup.close()
                    self._submitted.clear()
                    self._pool = None
            k, began, used = next(iter(left)), time.perf_counter(), sum(os.times()[:4])
            future: Future[Outcome] = Future()
            future.set_result(_work(job, left.pop(k), ALLOWANCE.get().cores, self._token))
            done, wall, cpu = done + 1, wall + time.perf_counter() - began, cpu + sum(os.times()[:4]) - used
            yield k, future

    def _sooner_in_processes(self, jobs: int, wall: float, cpu: float) -> bool:
        """`wall` and `cpu` are a job's seconds here, where its chains already share the cores."""
        size = min(jobs, cores())
        if size == 1 or ALLOWANCE.get().cores:
            return False
        start = 0 if self._pool else START_SECONDS
        return start + max(-(-jobs // size) * wall, jobs * cpu / cores()) < jobs * wall

    def _on(
        self, executor: Executor, job: Callable[..., Any], left: dict[int, tuple[Any, ...]], share: int
    ) -> Iterator[tuple[int, Future[Outcome]]]:
        """Jobs leave `left` as they finish."""
        waiting = iter(list(left))
        while left:
            for k in itertools.islice(waiting, MOST_SUBMITTED - len(self._submitted)):
                self._submitted[executor.submit(_work, job, left[k], share, self._token)] = k
            for future in wait(self._submitted, return_when=FIRST_COMPLETED).done:
                if isinstance(error := future.exception(), BrokenExecutor):
                    raise error
                k = self._submitted.pop(future)
                del left[k]
                yield k, future

    def _local_pool(self, size: int) -> Executor:
        if self._pool is None:
            from loky import ProcessPoolExecutor

            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stanmi-"))
            # The other end stays with this process, so the workers see it close however that ends.
            lifeline, _ = map(self._cleanup.enter_context, multiprocessing.Pipe(duplex=False))
            self._pool = pool = ProcessPoolExecutor(
                size, initializer=_attach, initargs=(lifeline, folder), env={"TMPDIR": folder}
            )
            self._cleanup.callback(pool.shutdown, kill_workers=True)
        return self._pool


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "get_executor")


def _stop(token: str) -> None:
    _stopped.add(token)


def _work(job: Callable[..., Any], arguments: tuple[Any, ...], share: int | None, token: str) -> Outcome:
    outer = ALLOWANCE.get()
    allowed = ALLOWANCE.set(Allowance(share, lambda: token in _stopped or outer.stopped()))
    # A job that waited for jobs of its own on the same executor could wait for ever.
    executor = _chosen.set(None)
    try:
        with isolated() as caught:
            return Outcome(job(*arguments), caught)
    finally:
        _chosen.reset(executor)
        ALLOWANCE.reset(allowed)


def _attach(lifeline: Any, folder: str) -> None:
    """If a worker's parent is killed, remove the workers' temporary folder and end the worker."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        shutil.rmtree(folder, ignore_errors=True)
        # Stan ends when it next reports its progress and finds nobody reading.
        os._exit(1)

    # Ctrl-C reaches every process of a terminal, and is the parent's to act on.
    signal.signal(signal.SIGINT, lambda *_: None)
    # tqdm's own lock is a system semaphore, which a killed worker would leak with a warning.
    tqdm.set_lock(threading.RLock())
    threading.Thread(target=watch, daemon=True).start()
