"""Eager PyTorch's side of `src/training.rs`. It prints a line that `candle-bench --join` reads."""

import statistics
import time

import torch

LAYERS = 8
WIDTH = 1024
BATCH = 512
LEARNING_RATE = 1e-4
STEPS_PER_RUN = 3
RUNS = 5


def seconds_per_run(model: torch.nn.Module, optimiser: torch.optim.Optimizer, x: torch.Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(STEPS_PER_RUN):
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main() -> None:
    torch.set_default_device("cuda")
    model = torch.nn.Sequential()
    for _ in range(LAYERS):
        model.extend([torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU("tanh")])
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE)
    x = torch.randn(BATCH, WIDTH)

    # The first run only warms up.
    seconds_per_run(model, optimiser, x)
    seconds = statistics.median(seconds_per_run(model, optimiser, x) for _ in range(RUNS))
    print(f"training/adamw\t{STEPS_PER_RUN / seconds:.5e}\tsteps/s\t")


if __name__ == "__main__":
    main()
