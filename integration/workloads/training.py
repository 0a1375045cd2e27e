"""Trains a small transformer, and prints what it did as lines of JSON.

plain     only trains, and times the steps
long      the same, for long enough to show a slowdown of half a percent
profiled  does the same work with torch.profiler watching all of it
late      trains before, during and after a torch.profiler session
annotated trains inside NVTX ranges, and leaks one allocation
"""

import json
import math
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

WARM_UP_STEPS = 10
STEPS = 100
LONG_FACTOR = 5
WIDTH = 1024
# Larger than any block that PyTorch has cached, and a multiple of the 2 MiB that it rounds to.
LEAKED_BYTES = 1234 << 20
# The agent flushes about once a second.
FLUSH_WAIT_SECONDS = 2.0
# torch.profiler drops kernels that its clock places outside the session.
MARGIN_SECONDS = 0.1


class Trainer:
    def __init__(self) -> None:
        torch.manual_seed(0)
        placement = {"device": "cuda", "dtype": torch.bfloat16}
        layers = [
            torch.nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, batch_first=True, **placement)
            for _ in range(4)
        ]
        self.model = torch.nn.Sequential(*layers)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4)
        self.inputs = torch.randn(16, 512, WIDTH, **placement)
        self.targets = torch.randn(16, 512, WIDTH, **placement)

    def loss(self) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.model(self.inputs), self.targets)

    def train(
        self, steps: int, annotate: Callable[[str], AbstractContextManager[object]] = nullcontext
    ) -> None:
        """Returns once the GPU has finished."""
        for _ in range(steps):
            self.optimizer.zero_grad()
            with annotate("forward"):
                loss = self.loss()
            loss.backward()
            with annotate("optimizer"):
                self.optimizer.step()
        if not math.isfinite(loss.item()):
            sys.exit("the loss is not finite")
        torch.cuda.synchronize()


def state(**facts: object) -> None:
    print(json.dumps(facts), flush=True)


@contextmanager
def torch_profiler() -> Iterator[None]:
    """States the kernels that torch.profiler saw inside the block."""
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA]) as session:
        time.sleep(MARGIN_SECONDS)
        yield
        time.sleep(MARGIN_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        session.export_chrome_trace(str(trace))
        events = json.loads(trace.read_text(encoding="utf-8", errors="replace"))["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    state(
        torch=torch.__version__,
        kernel_count=len(kernels),
        kernel_ns=round(sum(kernel["dur"] for kernel in kernels) * 1000),
        launches_by_kernel=list(Counter(kernel["name"] for kernel in kernels).values()),
    )


def plain(factor: int = 1) -> None:
    trainer = Trainer()
    trainer.train(factor * WARM_UP_STEPS)
    start = time.perf_counter_ns()
    trainer.train(factor * STEPS)
    state(phase="training steps", ns=time.perf_counter_ns() - start)


def long() -> None:
    plain(LONG_FACTOR)


def profiled() -> None:
    with torch_profiler():
        plain()


def late() -> None:
    trainer = Trainer()
    trainer.train(2 * WARM_UP_STEPS)
    time.sleep(FLUSH_WAIT_SECONDS)
    with torch_profiler():
        trainer.train(WARM_UP_STEPS)
    trainer.train(WARM_UP_STEPS)
    time.sleep(FLUSH_WAIT_SECONDS)


def annotated() -> None:
    Trainer().train(STEPS, torch.cuda.nvtx.range)
    with torch.cuda.nvtx.range("leak"):
        torch.cuda.caching_allocator_alloc(LEAKED_BYTES)
    forward_line = Trainer.loss.__code__.co_firstlineno + 1
    state(steps=STEPS, forward_line=forward_line, leaked_bytes=LEAKED_BYTES)


if __name__ == "__main__":
    modes: list[Callable[[], None]] = [plain, long, profiled, late, annotated]
    {mode.__name__: mode for mode in modes}[sys.argv[1]]()
