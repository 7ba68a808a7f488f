"""Passes over a Dask collection: on the workers of a cluster, or else on this machine.

A lost worker's partitions are made again from the collection's graph. Results are added in a tree
whose shape depends only on their number, so neither that nor the scheduling changes a sum.
"""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, TypeVar
from uuid import uuid4

import dask
from dask.sizeof import sizeof

from oddsmith.data.cluster.partitions import Visit, delayed_parts, header_of
from oddsmith.data.given import Given
from oddsmith.data.parts.source import Encoded, Parts, Store, Task
from oddsmith.data.rows import S
from oddsmith.data.streaming.passes import DiskStore, spilled
from oddsmith.data.streaming.scratch import Spill
from oddsmith.data.table.frames import Table
from oddsmith.errors import DataError
from oddsmith.notices import progress

T = TypeVar("T")

_BRANCHES = 32


def dask_parts(given: Given, threads: int) -> Parts:
    shared, parts = delayed_parts(given)
    header, client = header_of(given.X), _client()
    if client is None:
        return LocalParts(header, shared, parts, threads)
    return ClusterParts(header, shared, client.compute(parts), client)


def _client() -> Any:
    """The client that `compute` would use, if any."""
    distributed = sys.modules.get("distributed")
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if distributed and isinstance(owner, distributed.Client) else None


@dataclass(frozen=True)
class ClusterParts:
    header: Table
    shared: Given
    futures: Sequence[Any]
    client: Any

    def sum(self, work: Callable[[Given], S]) -> S:
        progress("Profiling the partitions")
        return _added(self.client, self._visit(work, "profile"))  # type: ignore[no-any-return]

    def keep(self, work: Callable[[Given], tuple[Encoded, T]]) -> tuple[Store, list[T]]:
        progress("Encoding the partitions")
        both = self._visit(partial(_holding, work), "encode")
        notes = self.client.gather(self.client.map(_note, both, key=_key("note"), pure=False))
        return ClusterStore(both, [size for size, _ in notes], self.client), [n for _, n in notes]

    def _visit(self, work: Callable[[Given], Any], name: str) -> Any:
        visit = Visit(work, self.shared, self.header.names)
        return self.client.map(
            visit, self.futures, range(len(self.futures)), key=_key(name), pure=False
        )


@dataclass(frozen=True)
class _Held:
    encoded: Encoded
    note: Any


@sizeof.register(_Held)
def _size(held: _Held) -> int:
    """So that workers know when to spill, and the scheduler that these are dear to move."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(held, 5, buffer_callback=buffers.append)
    return len(pickled) + sum(buffer.raw().nbytes for buffer in buffers)


def _holding(work: Callable[[Given], tuple[Encoded, Any]], given: Given) -> _Held:
    return _Held(*work(given))


def _note(held: _Held) -> tuple[int, Any]:
    return held.encoded.block.n_rows, held.note


@dataclass(frozen=True)
class ClusterStore:
    futures: Sequence[Any]
    sizes: Sequence[int]
    client: Any

    def sum(self, tasks: Sequence[Task[S]]) -> S:
        return _added(self.client, self._submit(tasks))  # type: ignore[no-any-return]

    def map(self, tasks: Sequence[Task[T]]) -> Iterator[T]:
        return iter(self.client.gather(self._submit(tasks)))

    def _submit(self, tasks: Sequence[Task[Any]]) -> Any:
        works = [_Work(work, index, self.sizes[index]) for index, work in tasks]
        futures = [self.futures[index] for index, _ in tasks]
        return self.client.map(_Work.run, works, futures, key=_key("pass"), pure=False)


class _Work:
    """Not a dataclass or a tuple, which Dask would search for futures."""

    def __init__(self, work: Callable[[Encoded], Any], index: int, size: int) -> None:
        self.work, self.index, self.size = work, index, size

    def run(self, held: _Held) -> Any:
        if held.encoded.block.n_rows != self.size:
            raise DataError(
                f"Partition {self.index} changed between passes: it had to be made again, and has "
                "other rows. Run again when nothing is writing to its source."
            )
        return self.work(held.encoded)


def _key(name: str) -> str:
    """A name for tasks, which spares Dask the hashing of their arguments."""
    return f"oddsmith_{name}-{uuid4().hex}"


def _added(client: Any, futures: Sequence[Any]) -> Any:
    while len(futures) > _BRANCHES:
        groups = [futures[at : at + _BRANCHES] for at in range(0, len(futures), _BRANCHES)]
        futures = client.map(partial(reduce, add), groups, key=_key("add"), pure=False)
    return reduce(add, client.gather(futures))


@dataclass(frozen=True)
class LocalParts:
    """Without a cluster, the encoded partitions wait on disk, as a file's chunks do."""

    header: Table
    shared: Given
    parts: Sequence[Any]
    threads: int

    def sum(self, work: Callable[[Given], S]) -> S:
        progress("Profiling the partitions")
        results = self._visit(work)
        while len(results) > 1:
            groups = [results[at : at + _BRANCHES] for at in range(0, len(results), _BRANCHES)]
            results = [dask.delayed(partial(reduce, add), pure=False)(group) for group in groups]
        return results[0].compute()  # type: ignore[no-any-return]

    def keep(self, work: Callable[[Given], tuple[Encoded, T]]) -> tuple[Store, list[T]]:
        progress("Encoding the partitions")
        # On threads whatever the scheduler, as other processes could not write to the spill.
        tasks = self._visit(partial(spilled, Spill(), work))
        kept = dask.compute(*tasks, scheduler="threads", num_workers=self.threads)
        return DiskStore([read for read, _ in kept], self.threads), [note for _, note in kept]

    def _visit(self, work: Callable[[Given], Any]) -> list[Any]:
        visit = Visit(work, self.shared, self.header.names)
        task = dask.delayed(visit.__call__, name=_key("visit"), pure=False)
        return [task(part, index) for index, part in enumerate(self.parts)]
