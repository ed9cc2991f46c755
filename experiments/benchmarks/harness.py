"""Time one library on one case, in a process of its own, and print the comparison.

A job is a function of the data folder (or None). For each case it calls `measure` on contenders.
A contender is a top-level function that loads its data and returns `(run, check)`: `run()` is
what is timed, and `check(answer)` gives that answer's error, computed independently.
"""

import multiprocessing
import resource
import statistics
import sys
import time
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

Contender = tuple[Callable[[], Any], Callable[[Any], float]]

CONFIG = tomllib.loads((Path(__file__).parents[2] / "configs" / "benchmarks.toml").read_text())


class Timing(NamedTuple):
    first: float  # seconds, with compilation
    warm: float  # the median of the later calls
    megabytes: float  # the process's peak, with Python and the data
    error: float


def measure(contender: Callable[..., Contender], *args: Any) -> Timing | None:
    """Its timing, or None if its library is not installed."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure_here, (contender, args))


def _measure_here(contender: Callable[..., Contender], args: tuple[Any, ...]) -> Timing | None:
    try:
        run, check = contender(*args)
    except ModuleNotFoundError:
        return None
    seconds = []
    while not seconds or _worth_repeating(seconds):
        began = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return Timing(seconds[0], statistics.median(seconds[1:] or seconds), megabytes, check(answer))


def _worth_repeating(seconds: list[float]) -> bool:
    if len(seconds) == 1:  # only a library that compiles has a slow first call
        return seconds[0] < CONFIG["repeat_below_seconds"] or "jax" in sys.modules
    return sum(seconds[1:]) < CONFIG["warm_seconds"] and len(seconds) < 500


def heading(title: str, error: str = "relative gap") -> None:
    print(f"\n### {title}\n")
    print(f"| Case | Library | First call | Warm | Peak memory | {error.capitalize()} | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|")


def report(case: str, timings: dict[str, Timing | None]) -> dict[str, float]:
    """Print a case's rows, and return each library's warm time over that of the first."""
    ran = {name: timing for name, timing in timings.items() if timing is not None}
    ours = next(iter(ran.values()))
    for name, t in ran.items():
        cells = _seconds(t.first), _seconds(t.warm), f"{t.megabytes:.0f} MB", f"{t.error:.1e}"
        print(f"| {case} | {name} | {' | '.join(cells)} | {t.warm / ours.warm:.2f} |", flush=True)
    return {name: t.warm / ours.warm for name, t in ran.items()}


def summarise(label: str, ratios: Iterable[float | None], target: str) -> None:
    """Print the geometric mean and the range of the ratios, beside the target."""
    if known := [ratio for ratio in ratios if ratio is not None]:
        mean = statistics.geometric_mean(known)
        print(f"\n{label}: {mean:.2f}× ({min(known):.2f} to {max(known):.2f}); target {target}.")
    else:
        print(f"\n{label}: not installed.")


def require(error: float, tol: float, case: str) -> float:
    """Stop the benchmark if an answer of ours is not what it claims to be."""
    if not error <= 1.1 * tol:
        raise AssertionError(f"{case}: the independent error {error:.2e} is over {tol:g}.")
    return error


def _seconds(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
