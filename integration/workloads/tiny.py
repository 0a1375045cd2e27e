"""Times tiny launches and graph replay from PyTorch, and prints each as a line of JSON.

plain     only does that
profiled  does it inside a torch.profiler session, whose start and end are not timed
"""

import json
import os
import sys
import time
from collections.abc import Callable

import torch
from torch.profiler import ProfilerActivity, profile

# Together these stay well inside the 128 MiB of records after which torch.profiler stops.
LAUNCHES = 100_000
NODES = 100
REPLAYS = 2_000
WARM_UP_DIVISOR = 10


def time_phase(phase: str, work: Callable[[], object], count: int) -> None:
    def repeat(times: int) -> None:
        for _ in range(times):
            work()
        torch.cuda.synchronize()

    repeat(count // WARM_UP_DIVISOR)
    start = time.perf_counter_ns()
    repeat(count)
    print(json.dumps({"phase": phase, "ns": time.perf_counter_ns() - start}), flush=True)


def plain() -> None:
    counter = torch.zeros(1, device="cuda")
    # Loads the kernel, which a capture cannot do.
    counter.neg_()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(NODES):
            counter.neg_()
    time_phase("tiny launches", counter.neg_, LAUNCHES)
    time_phase("graph replay", graph.replay, REPLAYS)


def profiled() -> None:
    # GPU activity alone is the cheapest that it offers.
    with profile(activities=[ProfilerActivity.CUDA]):
        plain()
        # Ending the session would take seconds, for a trace that no one reads.
        os._exit(0)


if __name__ == "__main__":
    {"plain": plain, "profiled": profiled}[sys.argv[1]]()
