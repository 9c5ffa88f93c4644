"""Run tasks: at once in this thread, or as a Dask graph on the active client or on local threads."""

import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import psutil

import dseg
from dseg.errors import DsegError
from dseg.io.locations import Location
from dseg.progress import progress_bar

Advance = Callable[[int], object]


class Runner:
    """Runs each task as it is made, so that work of one tile pays nothing for scheduling."""

    lazy = False
    remote = False

    @cached_property
    def threads(self) -> int:
        return 1

    @property
    def thread_memory(self) -> float:
        return float(psutil.virtual_memory().total) / self.threads

    def task(self, function: Callable[..., Any], *inputs: Any) -> Any:
        """Call `function` on the results of other tasks. Bind constants to it with `functools.partial`."""
        return function(*inputs)

    def run(self, tasks: Sequence[Any], counted: Sequence[Any], advance: Advance) -> list[Any]:
        """Return the tasks' results, advancing whenever one of `counted` ends."""
        return list(tasks)

    def keep(self, tasks: Sequence[Any]) -> list[Any]:
        """Run tasks now, and return stand-ins for their results, which stay where they were made."""
        return list(tasks)

    def check_reaches(self, location: Location) -> None:
        """Refuse a place that exists here but not for every worker."""

    def compute(self, tasks: Sequence[Any], label: str | None = None) -> list[Any]:
        """Return the tasks' results, with a progress bar if there is a label."""
        return self.compute_rounds([tasks], len(tasks), label)

    def compute_rounds(self, rounds: Iterable[Sequence[Any]], total: int, label: str | None) -> list[Any]:
        with progress_bar(total, label if self.lazy else None) as advance:
            return [result for tasks in rounds for result in self.run(tasks, tasks, advance)]

    def finish(self, task: Any, counted: Sequence[Any], label: str) -> Any:
        """Return one task's result, showing the progress of some that it depends on."""
        with progress_bar(len(counted), label if self.lazy else None) as advance:
            return self.run([task], counted, advance)[0]

    def stream(self, tasks: Iterable[Any]) -> Iterator[Any]:
        """Yield results in order, holding only a few at a time."""
        pending = iter(tasks)
        while batch := list(islice(pending, 2 * self.threads if self.lazy else 1)):
            yield from self.compute(batch)


class Threads(Runner):
    lazy = True

    @cached_property
    def threads(self) -> int:
        import dask.system

        return int(dask.config.get("num_workers", None) or dask.system.CPU_COUNT)

    def task(self, function: Callable[..., Any], *inputs: Any) -> Any:
        import dask

        name = getattr(getattr(function, "func", function), "__name__", "part").replace("_", "-")
        # Naming both the function and the call spares Dask from hashing and searching their arguments.
        call = dask.delayed(function, name=f"{name}-{uuid.uuid4().hex}", traverse=False)
        return call(*inputs, dask_key_name=f"{name}-{uuid.uuid4().hex}")

    def run(self, tasks: Sequence[Any], counted: Sequence[Any], advance: Advance) -> list[Any]:
        from concurrent.futures import ThreadPoolExecutor

        import dask

        keys = {task.key for task in counted}
        callbacks = [(None, None, None, lambda key, *_: advance(key in keys), None)]
        # A pool of its own is waited for, so no task is still writing after an error or Ctrl-C.
        with ThreadPoolExecutor(self.threads) as pool:
            return list(dask.compute(*tasks, scheduler="threads", pool=pool, callbacks=callbacks))

    def keep(self, tasks: Sequence[Any]) -> list[Any]:
        import dask

        return [dask.delayed(value, name=f"kept-{uuid.uuid4().hex}", traverse=False) for value in self.compute(tasks)]


def version() -> str:
    return dseg.__version__


def nothing(value: Any) -> None:
    return None


class Cluster(Threads):
    remote = True

    def __init__(self, client: Any) -> None:
        self.client = client
        client.wait_for_workers(1)
        self.workers = client.scheduler_info(n_workers=-1)["workers"]
        self.threads = max(1, sum(worker["nthreads"] for worker in self.workers.values()))
        for address, found in client.run(version, on_error="return").items():
            if found != version() and not isinstance(found, OSError):
                has = f"dseg {found}" if isinstance(found, str) else "no working dseg"
                raise DsegError(
                    f"worker {address} has {has}, but this is dseg {version()}; install one version everywhere"
                )

    @property
    def thread_memory(self) -> float:
        limits = [
            worker["memory_limit"] / worker["nthreads"] for worker in self.workers.values() if worker["memory_limit"]
        ]
        return min(limits, default=super().thread_memory)

    def run(self, tasks: Sequence[Any], counted: Sequence[Any], advance: Advance) -> list[Any]:
        import distributed

        futures = self.client.compute([*tasks, *(self.task(nothing, task) for task in counted)])
        try:
            marks = set(futures[len(tasks) :])
            for future in distributed.as_completed(futures, loop=self.client.loop):
                if future.status != "finished":
                    future.result()
                advance(future in marks)
            return list(self.client.gather(futures[: len(tasks)]))
        except distributed.KilledWorker as error:
            raise DsegError(
                f"task {error.task} killed every worker that ran it; give them more memory, or use a smaller --tile"
            ) from None
        finally:
            self.client.cancel(futures)

    def keep(self, tasks: Sequence[Any]) -> list[Any]:
        return list(self.client.persist(list(tasks)))

    def check_reaches(self, location: Location) -> None:
        for address, found in self.client.run(location.exists, on_error="return").items():
            if found is False:
                raise DsegError(f"{location}: worker {address} cannot see it; use a shared disk or S3 storage")


def choose_runner(parallel: bool = True) -> Runner:
    """Use the active client if there is one. Inside a task, the cluster is already busy with its siblings."""
    if not parallel:
        return Runner()
    if "distributed" not in sys.modules:
        return Threads()
    import distributed

    if hasattr(distributed.worker.thread_state, "key"):
        return Runner()
    try:
        client = distributed.default_client()
    except ValueError:
        return Threads()
    return Cluster(client)
