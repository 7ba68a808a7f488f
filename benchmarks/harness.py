"""Times oddsmith and its peers on one workload, side by side, and checks who is accurate."""

import gc
import math
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

PEER_GAP = 1e-6
_SETTLE = 0.25  # Seconds. BLAS and OpenMP threads spin for a while after a call.


@dataclass
class Contest:
    """`objective` maps any contestant's result to the number that all of them minimise."""

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    objective: Callable[[Any], float] | None = None
    optimum: Callable[[], Any] | None = None  # A fit at a tight tolerance, which is not timed.
    our_gap: float = 1e-9
    input_bytes: int = 0


@dataclass
class Workload:
    name: str
    goal: float
    build: Callable[[], Contest]


@dataclass
class Entry:
    name: str
    seconds: float
    gap: float | None = None


@dataclass
class Result:
    workload: Workload
    ours: Entry
    peers: list[Entry] = field(default_factory=list)
    accurate: bool = True
    peak_bytes: int = 0
    input_bytes: int = 0

    @property
    def rival(self) -> Entry | None:
        """The fastest accurate peer."""
        accurate = [peer for peer in self.peers if peer.gap is None or peer.gap <= PEER_GAP]
        return min(accurate, key=lambda peer: peer.seconds, default=None)

    @property
    def ratio(self) -> float:
        return self.rival.seconds / self.ours.seconds if self.rival else math.nan


WORKLOADS: list[Workload] = []


def workload(name: str, goal: float) -> Callable[[Callable[[], Contest]], Callable[[], Contest]]:
    """Register a function that builds a contest, with the ratio to reach."""

    def register(build: Callable[[], Contest]) -> Callable[[], Contest]:
        WORKLOADS.append(Workload(name, goal, build))
        return build

    return register


def best_time(run: Callable[[], Any], budget: float = 1.0) -> tuple[float, Any]:
    """The fastest of the runs that fit the budget, after one that warms caches and compiles."""
    time.sleep(_SETTLE)
    result, best = run(), math.inf
    deadline, runs = time.perf_counter() + budget, 0
    while runs < (1 if best > 3 else 3) or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        best, runs = min(best, time.perf_counter() - start), runs + 1
    return best, result


def peak_memory(run: Callable[[], Any]) -> int:
    """The most that Python, NumPy and Numba hold at once during a run, beyond its input."""
    gc.collect()
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(chosen: Workload, with_peers: bool = True) -> Result:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        contest = chosen.build()
        runs = {"oddsmith": contest.ours, **(contest.peers if with_peers else {})}
        entries, values = [], []
        for name, run in runs.items():
            seconds, outcome = best_time(run)
            entries.append(Entry(name, seconds))
            if contest.objective:
                values.append(contest.objective(outcome))
        if contest.objective:
            tight = [contest.objective(contest.optimum())] if contest.optimum else []
            least = min(value for value in values + tight if math.isfinite(value))
            for entry, value in zip(entries, values, strict=True):
                entry.gap = (value - least) / max(abs(least), 1e-300)
        ours, *peers = entries
        accurate = ours.gap is None or ours.gap <= contest.our_gap
        return Result(chosen, ours, peers, accurate, peak_memory(contest.ours), contest.input_bytes)
