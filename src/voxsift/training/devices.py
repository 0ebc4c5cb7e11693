"""What training needs to know and do about the device that it runs on."""

from collections.abc import Callable

import torch

_REHEARSALS = 2  # calls that compile kernels and make state, neither of which can be recorded


def has_bfloat16(device: str) -> bool:
    """Whether `device` multiplies bfloat16 natively. Elsewhere PyTorch emulates it, many times slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "bf16"))


def fits_fused(device: torch.device, width: int) -> bool:
    """Whether a GPU's shared memory holds what `voxsift.training.recurrence` keeps there for an LSTM in bfloat16."""
    room = torch.cuda.get_device_properties(device).shared_memory_per_block_optin  # type: ignore[attr-defined]
    return room >= (72_000 if width <= 64 else 209_000 if width <= 128 else float("inf"))


class Repeater:
    """Runs functions that do the same work on the same tensors each time. On a GPU it replays a recording of their
    kernels, which are too small for Python to start them fast enough."""

    def __init__(self, device: torch.device) -> None:
        self._calls: dict[Callable[[], None], int] = {}
        self._graphs: dict[Callable[[], None], torch.cuda.CUDAGraph] = {}
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        if self._stream:
            torch.cuda.synchronize(device)
            torch.cuda.set_stream(self._stream)  # the default one cannot be recorded
            torch.backends.cudnn.benchmark = True
            torch.set_float32_matmul_precision("high")
            self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, function: Callable[[], None]) -> None:
        self._calls[function] = calls = self._calls.get(function, 0) + 1
        if not self._stream or calls <= _REHEARSALS:
            return function()
        if function not in self._graphs:
            self._graphs[function] = graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                function()
        return self._graphs[function].replay()
