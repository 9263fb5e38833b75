"""Where pieces of work run: in this process, or on the workers of a dask.distributed cluster.

In come calls by name. Out comes each one's value or `Failure`, as it ends.
"""

import logging
import secrets
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
from importlib import import_module
from typing import Any, TypeVar

import click

from gramc.cli.failures import BROKE_DOWN, Failure, attempt
from gramc_compiler.errors import DataError

LOOPBACK = "127.0.0.1"
SECONDS_TO_CONNECT, SECONDS_TO_STOP = 10, 0.5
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
            if outcome is None:
                lost.append(name)
            else:
                yield name, outcome
        # A worker takes its queue down with it. Alone, only the call at fault can fail again.
        for name in lost:
            [(_, outcome)] = self._on_cluster({name: calls[name]})
            yield name, Failure("its worker died", BROKE_DOWN) if outcome is None else outcome

    def _on_cluster(
        self, calls: Mapping[str, Callable[[], Done]]
    ) -> Iterator[tuple[str, Done | Failure | None]]:
        """Runs calls on the cluster. None is the outcome of one whose worker died."""
        client, token = self._client, secrets.token_hex(8)
        distributed = _distributed()
        names = {f"gramc-{token}-{number}": name for number, name in enumerate(calls)}
        # A partial is opaque to dask, which would otherwise search the arguments for futures.
        futures = (client.submit(partial(attempt, calls[names[key]]), key=key) for key in names)
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = None
            except Exception as error:  # the cluster's, since `attempt` catches the call's own
                outcome = Failure(f"the cluster could not run it: {error!r}", BROKE_DOWN)
            future.release()
            yield names[future.key], outcome
        for _, event in client.get_events("all"):
            held = sorted(names[key] for key in event.get("processing-tasks", ()) if key in names)
            if held and event.get("action") == "remove-worker":
                self.deaths.append(f"the worker {event['worker']} died with {', '.join(held)}")

    @cached_property
    def _client(self) -> Any:
        distributed = _distributed()
        connect = partial(distributed.Client, timeout=SECONDS_TO_CONNECT, set_as_default=False)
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
