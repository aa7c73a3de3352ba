"""Time calls side by side."""

from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

Call = Callable[[], Any]
ROUNDS = 5
BURST = 0.1  # seconds


def once(call: Call) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def race(work: str, ours: Call, peers: dict[str, Call]) -> None:
    """Time the calls in turn, in several rounds, so that a busy spell falls on all alike."""
    warm = {name: once(call) for name, call in peers.items()}
    calls = {name: peers[name] for name in peers if warm[name] < 3 * min(warm.values())}
    calls["ours"] = ours
    repeats = {name: int(BURST / once(call)) + 1 for name, call in calls.items()}
    rounds = [
        {name: median(once(call) for _ in range(repeats[name])) for name, call in calls.items()}
        for _ in range(ROUNDS)
    ]
    times = {name: median(times[name] for times in rounds) for name in calls}
    report(work, times.pop("ours"), times)


def report(work: str, ours: float, peers: dict[str, float]) -> None:
    """Print a Markdown row that compares our time with the fastest peer's."""
    name = min(peers, key=peers.get)
    times = [f"{1000 * t:,.2f}" if t < 0.01 else f"{1000 * t:,.0f}" for t in (ours, peers[name])]
    print(f"| {work} | {times[0]} | {name} | {times[1]} | {peers[name] / ours:,.1f}× |", flush=True)
