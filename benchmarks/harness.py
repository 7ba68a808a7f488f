"""Times oddsmith and its peers on one workload, side by side, and checks who is accurate."""

import gc
import math
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.linalg import LinAlgError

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
    peer_gap: float = PEER_GAP


@dataclass(frozen=True)
class Series:
    """Workloads whose ratios are judged together, by their geometric mean."""

    name: str
    goal: float


@dataclass
class Workload:
    name: str
    goal: float
    build: Callable[[], Contest]
    series: Series | None = None
    budget: float = 1.0  # Seconds for each contestant's runs.


@dataclass
class Entry:
    name: str
    seconds: float
    gap: float | None = None
    accurate: bool = True


@dataclass
class Result:
    workload: Workload
    ours: Entry
    peers: list[Entry] = field(default_factory=list)
    peak_bytes: int = 0
    input_bytes: int = 0

    @property
    def rival(self) -> Entry | None:
        """The fastest accurate peer."""
        accurate = [peer for peer in self.peers if peer.accurate]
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


def best_time(
    run: Callable[[], Any], budget: float = 1.0, hopeless: float = math.inf
) -> tuple[float, Any]:
    """The fastest of the runs that fit the budget, after one that warms caches and compiles.

    A first run of over `hopeless` seconds is the only one.
    """
    time.sleep(_SETTLE * budget**0.5)
    start = time.perf_counter()
    result, best = run(), math.inf
    if (first := time.perf_counter() - start) > hopeless:
        return first, result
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
        objective = contest.objective or (lambda _: math.nan)
        seconds, outcome = best_time(contest.ours, chosen.budget)
        result = Result(chosen, Entry("oddsmith", seconds), [], 0, contest.input_bytes)
        values = [objective(outcome)]
        tight = [objective(contest.optimum())] if contest.optimum else []
        for name, run in contest.peers.items() if with_peers else ():
            rival = result.rival if chosen.series else None
            hopeless = max(3 * rival.seconds, chosen.budget) if rival else math.inf
            try:
                seconds, outcome = best_time(run, chosen.budget, hopeless)
            except LinAlgError:  # Some peers cannot fit aliased or separated columns.
                continue
            result.peers.append(Entry(name, seconds))
            values.append(objective(outcome))
            _judge(result, contest, values, tight)
        _judge(result, contest, values, tight)
        result.peak_bytes = peak_memory(contest.ours)
        return result


def _judge(result: Result, contest: Contest, values: list[float], tight: list[float]) -> None:
    if contest.objective:
        least = min(value for value in values + tight if math.isfinite(value))
        for entry, value in zip([result.ours, *result.peers], values, strict=True):
            entry.gap = (value - least) / max(abs(least), 1e-300)
            most = contest.our_gap if entry is result.ours else contest.peer_gap
            entry.accurate = entry.gap <= most
