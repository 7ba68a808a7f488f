"""Run the workloads, and print each one's times, objective gaps, ratio and peak memory."""

import argparse
import pkgutil
import statistics
from importlib import import_module

from benchmarks import workloads
from benchmarks.harness import WORKLOADS, Entry, Result, Series, measure


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def memory(result: Result) -> str:
    share = f" ({result.peak_bytes / result.input_bytes:.0%})" if result.input_bytes else ""
    return f"{result.peak_bytes / 1e6:.0f} MB{share}"


def line(entry: Entry) -> str:
    gap = "" if entry.gap is None else f"  gap {entry.gap:.0e}"
    verdict = "" if entry.accurate else "  inexact"
    return f"  {entry.name:<40}{duration(entry.seconds):>10}{gap}{verdict}"


def show(result: Result) -> None:
    print(result.workload.name)
    for entry in (result.ours, *result.peers):
        print(line(entry))
    met = result.ours.accurate and result.ratio >= result.workload.goal
    verdict = f"{result.ratio:.3g}× (goal {result.workload.goal:.3g}×{'' if met else ', SHORT'})"
    print(
        f"  {verdict if result.rival else 'no accurate peer ran'}; peak memory {memory(result)}\n"
    )


def show_series(series: Series, results: list[Result]) -> None:
    """Each member's ratio, their geometric mean and the worst."""
    print(series.name)
    ratios = {}
    for result in results:
        name, rival = result.workload.name.removeprefix(f"{series.name}: "), result.rival
        against = "no accurate peer ran"
        if rival:
            ratios[name] = result.ratio
            against = f"{result.ratio:5.1f}×  {rival.name}, {duration(rival.seconds)}"
        flaw = "" if result.ours.accurate else "  INEXACT"
        print(f"  {name:<12}{duration(result.ours.seconds):>10}  {against}{flaw}")
    if ratios:
        mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
        print(
            f"  geometric mean of {len(ratios)}: {mean:.2g}× (goal {series.goal:g}×); "
            f"worst {ratios[worst]:.2g}×, {worst} (goal {results[0].workload.goal:g}×)\n"
        )


def markdown(results: list[Result]) -> None:
    print("| Workload | oddsmith | Fastest accurate peer | Ratio | Goal | Extra memory |")
    print("|---|--:|---|--:|--:|--:|")
    for result in results:
        if rival := result.rival:
            print(
                f"| {result.workload.name} | {duration(result.ours.seconds)} "
                f"| {rival.name}, {duration(rival.seconds)} | {result.ratio:.3g}× "
                f"| {result.workload.goal:.3g}× | {memory(result)} |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the workloads whose name holds any of these")
    parser.add_argument("--topic", action="append", help="only this module of workloads/")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--markdown", action="store_true", help="end with a Markdown table")
    options = parser.parse_args()
    for topic in options.topic or [
        found.name for found in pkgutil.iter_modules(workloads.__path__)
    ]:
        import_module(f"benchmarks.workloads.{topic}")
    results = []
    for chosen in WORKLOADS:
        if not options.words or any(word.lower() in chosen.name.lower() for word in options.words):
            results.append(measure(chosen, with_peers=not options.alone))
            show(results[-1])
    for series in dict.fromkeys(result.workload.series for result in results):
        if series:
            show_series(series, [result for result in results if result.workload.series == series])
    if options.markdown:
        markdown(results)


if __name__ == "__main__":
    main()
