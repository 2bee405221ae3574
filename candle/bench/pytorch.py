"""Eager PyTorch's side of `src/networks.rs` and `src/training.rs`. It prints lines that `candle-bench --join` reads.

It needs `torchvision` and `transformers`. PyTorch keeps its defaults, except that f32 is never rounded to TF32.
"""

import statistics
import time
from collections.abc import Callable

import torch
import torchvision
import transformers
from torch.nn import functional

# Each tensor names it, since a default device would slow every call down on the host.
DEVICE = "cuda"

CALLS_PER_RUN = 3
RUNS = 5

LAYERS = 8
WIDTH = 1024
BATCH = 512
LEARNING_RATE = 1e-4


def measure(name: str, call: Callable[[], object], unit: str = "calls/s") -> None:
    def seconds_per_run() -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS_PER_RUN):
            call()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    # The first run only warms up.
    seconds_per_run()
    seconds = statistics.median(seconds_per_run() for _ in range(RUNS))
    print(f"{name}\t{CALLS_PER_RUN / seconds:.5e}\t{unit}\t", flush=True)


def random(*shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.randn(*shape, dtype=dtype, device=DEVICE)


def measure_training() -> None:
    model = torch.nn.Sequential()
    for _ in range(LAYERS):
        model.extend([torch.nn.Linear(WIDTH, WIDTH, device=DEVICE), torch.nn.GELU("tanh")])
    optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE)
    x = random(BATCH, WIDTH, dtype=torch.float32)

    def step() -> None:
        optimiser.zero_grad()
        model(x).square().mean().backward()
        optimiser.step()

    measure("training/adamw", step, "steps/s")


def measure_networks() -> None:
    bert = transformers.BertModel(transformers.BertConfig()).to(DEVICE).half().eval()
    for batch, length in (1, 32), (32, 512):
        ids = torch.ones(batch, length, dtype=torch.long, device=DEVICE)
        measure(f"network/bert/{batch}x{length}", lambda: bert(ids))

    resnet = torchvision.models.resnet50().to(DEVICE).half().eval()
    images = random(32, 3, 224, 224)
    measure("network/resnet50", lambda: resnet(images))

    config = transformers.WhisperConfig(
        d_model=768, encoder_attention_heads=12, decoder_attention_heads=12, encoder_layers=12, encoder_ffn_dim=3072
    )
    encoder = transformers.WhisperModel(config).encoder.to(DEVICE).eval()
    spectrogram = random(1, 80, 3000, dtype=torch.float32)
    measure("network/whisper-encoder", lambda: encoder(spectrogram))


def measure_layers() -> None:
    heads = random(1, 32, 4096, 128, dtype=torch.bfloat16)
    measure("layer/attention", lambda: functional.scaled_dot_product_attention(heads, heads, heads))

    x = random(8, 320, 64, 64)
    plain = random(320, 320, 3, 3)
    measure("layer/conv", lambda: functional.conv2d(x, plain, padding=1))
    depthwise = random(320, 1, 3, 3)
    measure("layer/depthwise-conv", lambda: functional.conv2d(x, depthwise, padding=1, groups=320))
    transposed = random(320, 160, 4, 4)
    measure("layer/transposed-conv", lambda: functional.conv_transpose2d(x, transposed, stride=2, padding=1))
    per_channel = random(320)
    measure("layer/group-norm-silu", lambda: functional.silu(functional.group_norm(x, 32, per_channel, per_channel)))


def main() -> None:
    torch.backends.cudnn.allow_tf32 = False
    measure_training()
    with torch.no_grad():
        measure_networks()
        measure_layers()


if __name__ == "__main__":
    main()
