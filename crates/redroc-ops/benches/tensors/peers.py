"""Reads the benchmark's output, times the same cases in PyTorch by the same method, and compares."""

import statistics
import sys
from collections import defaultdict
from typing import Callable

import torch
from torch.nn import functional

CALLS: int = 20
BATCHES: int = 7


def seconds(call: Callable[[], torch.Tensor]) -> float:
    times: list[float] = []
    for _ in range(BATCHES):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        call()
        start.record()
        for _ in range(CALLS):
            call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / CALLS)
    return statistics.median(times)


def rate(shape: list[int], dtype: torch.dtype, case: str) -> float:
    x, y = (torch.empty(shape, dtype=dtype, device="cuda").uniform_(-3, 3) for _ in range(2))
    row, rows = y[0].clone(), torch.randperm(shape[0], device="cuda")
    calls: dict[str, Callable[[], torch.Tensor]] = {
        "add": lambda: x + y,
        "add a broadcast row": lambda: x + row,
        "gelu": lambda: functional.gelu(x, approximate="tanh"),
        "transpose to contiguous": lambda: x.t().contiguous(),
        "sum of each row": lambda: x.sum(1),
        "sum of each column": lambda: x.sum(0),
        "sum of all": lambda: x.sum(),
        "argmax of each row": lambda: x.argmax(1),
        "softmax": lambda: x.softmax(1),
        "RMS norm": lambda: functional.rms_norm(x, shape[1:], row, 1e-5),
        "select rows by index": lambda: x.index_select(0, rows),
        "permute 0231": lambda: x.permute(0, 2, 3, 1).contiguous(),
        "permute 0213": lambda: x.permute(0, 2, 1, 3).contiguous(),
    }
    moved: int = x.nbytes * (2 if case == "add" else 1) + calls[case]().nbytes
    return moved / seconds(calls[case]) / 1e9


def main() -> None:
    ratios: dict[str, list[float]] = defaultdict(list)
    # The benchmark must have ended before anything is timed here.
    for line in sys.stdin.read().splitlines():
        if line.startswith("#"):
            print(line)
            continue
        shape, dtype, case, ours = line.split("\t")
        theirs = rate([int(n) for n in shape.split("x")], {"f32": torch.float32, "bf16": torch.bfloat16}[dtype], case)
        ratios[shape].append(float(ours) / theirs)
        print(f"{line}\t{theirs:.0f}\t{ratios[shape][-1]:.2f}")
    for shape, own in ratios.items():
        mean = statistics.geometric_mean(own)
        print(f"# {shape}: {mean:.2f}x PyTorch {torch.__version__} in geometric mean, and at least {min(own):.2f}x")


if __name__ == "__main__":
    main()
