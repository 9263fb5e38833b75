"""Where pieces of work run: in this process, or on the workers of a dask.distributed cluster.

In come calls by name. Out comes each one's value or `Failure`, as it ends.
"""

import logging
import math
import secrets
import signal
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import click

from gramc.cli import cluster_checks
from gramc.cli.failures import BROKE_DOWN, Failure, attempt
from gramc_compiler.errors import DataError

LOOPBACK = "127.0.0.1"
SECONDS_TO_CONNECT, SECONDS_TO_STOP = 10, 0.5
SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_WITHOUT_WORKERS = 20.0  # a nanny replaces a dead worker within a few
DIED = Failure("its worker died", BROKE_DOWN)
LOCAL_SETTINGS = {
    # Work that a dead worker held is tried again here, alone, so the scheduler need not.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}
Done = TypeVar("Done")


class Workers(ExitStack):
    """This process, or a cluster if there is a count or an address. It starts when needed."""

    def __init__(self, count: int | None = None, address: str | None = None) -> None:
        super().__init__()
        if count and address:
            raise DataError("give `--workers` or `--scheduler`, and not both")
        self._count, self._address = count, address
        self.are_elsewhere = bool(count or address)
        self.deaths: list[str] = []  # a sentence on each worker that died at work
        self._shared: tuple[Collection[Path], Path | None] = (), None
        self._admitted: set[str] = set()
        self._collapse: Failure | None = None  # why nothing more can run on the cluster

    def share(self, inputs: Collection[Path], folder: Path | None) -> None:
        """Names the files that the calls will read, and the folder that they will write in."""
        self._shared = inputs, folder

    def options_for_a_piece(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A piece's options: pieces share one progress bar, and workers share the cores."""
        return {**({"threads": 1} if self.are_elsewhere else {}), **options, "progress": False}

    def each(
        self, calls: Mapping[str, Callable[[], Done]], unit: str, progress: bool
    ) -> Iterable[tuple[str, Done | Failure]]:
        """Each call's name and outcome, as it ends."""
        outcomes = self._outcomes(calls)
        if not progress:
            return outcomes
        from tqdm import tqdm

        return tqdm(outcomes, total=len(calls), unit=unit, delay=1, leave=False)

    def _outcomes(
        self, calls: Mapping[str, Callable[[], Done]]
    ) -> Iterator[tuple[str, Done | Failure]]:
        if not self.are_elsewhere or not calls:
            yield from ((name, attempt(call)) for name, call in calls.items())
            return
        lost = []
        for name, outcome in self._on_cluster(calls):
            if outcome is DIED:
                lost.append(name)
            else:
                yield name, outcome
        # A worker takes its queue down with it. Alone, only the call at fault can fail again.
        for name in lost:
            yield from self._on_cluster({name: calls[name]})

    def _on_cluster(
        self, calls: Mapping[str, Callable[[], Done]]
    ) -> Iterator[tuple[str, Done | Failure]]:
        token = secrets.token_hex(8)
        names = {f"gramc-{token}-{number}": name for number, name in enumerate(calls)}
        waiting = dict(names)
        if self._collapse is None:
            try:
                for key, outcome in self._completed({key: calls[names[key]] for key in names}):
                    yield waiting.pop(key), outcome
                self._note_deaths(names)
            except (OSError, _distributed().client.ClosedClientError):
                if self._has_scheduler():
                    raise
                self._collapse = Failure("the scheduler is gone", BROKE_DOWN)
        if collapse := self._collapse:
            yield from ((name, collapse) for name in waiting.values())

    def _completed(
        self, calls: Mapping[str, Callable[[], Done]]
    ) -> Iterator[tuple[str, Done | Failure]]:
        """It stops early if the last worker has gone."""
        client, ended, futures = self._client, SimpleQueue[Any](), {}
        last_seen = time.monotonic() if self._admit_workers() or self._admitted else math.inf
        for key, call in calls.items():
            # A partial is opaque to dask, which would otherwise search the arguments for futures.
            futures[key] = client.submit(partial(attempt, call), key=key)
            futures[key].add_done_callback(ended.put)
        while futures:
            batch = []
            with suppress(Empty):
                batch.append(ended.get(timeout=SECONDS_BETWEEN_LOOKS))
                while True:
                    batch.append(ended.get_nowait())
            if self._admit_workers():
                last_seen = time.monotonic()
            elif not batch and time.monotonic() - last_seen > SECONDS_WITHOUT_WORKERS:
                self._collapse = Failure("the cluster has no worker left", BROKE_DOWN)
                return
            yield from ((each.key, self._outcome(futures.pop(each.key))) for each in batch)

    def _outcome(self, future: Any) -> Any:
        try:
            return future.result()
        except _distributed().KilledWorker:
            return DIED
        except Exception as error:  # the cluster's, since `attempt` catches the call's own
            if not self._has_scheduler():
                raise ConnectionError from error
            return Failure(f"the cluster could not run it: {error!r}", BROKE_DOWN)
        finally:
            future.release()

    def _has_scheduler(self) -> bool:
        return bool(self._client.status == "running")

    def _admit_workers(self) -> bool:
        """Whether there are any. Each is checked before it is given work, or if it joins later,
        before its work is accepted."""
        if not self._has_scheduler():
            raise ConnectionError
        present = self._client.nthreads()
        if self._address and (new := [each for each in present if each not in self._admitted]):
            cluster_checks.check_source(self._client, new)
            cluster_checks.check_files(self._client, new, *self._shared)
        self._admitted.update(present)
        return bool(present)

    def _note_deaths(self, names: Mapping[str, str]) -> None:
        for _, event in self._client.get_events("all"):
            held = sorted(names[key] for key in event.get("processing-tasks", ()) if key in names)
            if held and event.get("action") == "remove-worker":
                self.deaths.append(f"the worker {event['worker']} died with {', '.join(held)}")

    @cached_property
    def _client(self) -> Any:
        distributed = _distributed()
        connect = partial(distributed.Client, timeout=SECONDS_TO_CONNECT, set_as_default=False)
        log = logging.getLogger("distributed.client")  # which has a traceback for a lost scheduler
        self.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        if self._address:
            try:
                client = connect(self._address)
            except (OSError, ValueError) as error:
                raise DataError(f"cannot use the scheduler `{self._address}`: {error}") from None
            if not self.enter_context(client).nthreads():
                click.echo(f"note: waiting for {self._address} to have a worker", err=True)
            return client
        self.enter_context(import_module("dask").config.set(LOCAL_SETTINGS))
        cluster = distributed.LocalCluster(
            n_workers=self._count,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            memory_limit=None,
            silence_logs=logging.CRITICAL,
            preload=[__name__],
        )
        self.enter_context(cluster)
        self.callback(cluster.sync, _stop_at_once, list(cluster.workers.values()))
        return self.enter_context(connect(cluster))


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker. Ctrl-C is left to the command, which stops them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


async def _stop_at_once(nannies: list[Any]) -> None:
    """The cluster's own way would wait for work that is no longer wanted."""
    import asyncio

    closing = (nanny.close(timeout=SECONDS_TO_STOP) for nanny in nannies)
    await asyncio.gather(*closing, return_exceptions=True)


def _distributed() -> Any:
    try:
        return import_module("distributed")
    except ImportError:
        raise DataError('workers need dask. Run `pip install "dask[distributed]"`.') from None
