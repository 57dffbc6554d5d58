"""What the hardware can do, and how much memory a job takes."""

import contextlib
import ctypes
import functools
import mmap
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from common import peak_megabytes, timed

PROBE_BYTES = 256 << 20


@functools.cache
def disk_seconds(folder: Path, size: int) -> float:
    """To write and sync a new file: the quickest of at once, past the page cache, and in pieces sent on their way."""
    probe = folder / "probe"
    content = mmap.mmap(-1, size)
    content.write(os.urandom(4096) * (size // 4096))
    send, start_writing = ctypes.CDLL(None).sync_file_range, 2

    def write(flags: int, piece: int) -> None:
        file = os.open(probe, os.O_WRONLY | os.O_CREAT | flags)
        os.posix_fallocate(file, 0, size)
        for offset in range(0, size, piece):
            os.write(file, memoryview(content)[:piece])
            send(file, ctypes.c_int64(offset), ctypes.c_int64(piece), start_writing)
        os.fsync(file)
        os.close(file)

    seconds = []
    for way in ((0, size), (os.O_DIRECT, size), (0, 4 << 20)):
        with contextlib.suppress(OSError):  # some file systems have no direct writes
            seconds.append(timed(functools.partial(write, *way), 3, 0, lambda: probe.unlink(missing_ok=True))[0])
    probe.unlink()
    return min(seconds)


@functools.cache
def intake_rate(device: str) -> float:
    """Bytes a second from host memory, at best: copied to a GPU, or only read by all of a CPU's cores."""
    source = torch.ones(PROBE_BYTES, dtype=torch.float, pin_memory=device == "cuda")
    return int(source.nbytes) / min(timed(lambda: float(source.to(device).sum()), 1)[0] for _ in range(5))


@functools.cache
def product_rate(device: str) -> float:
    """Operations a second in a large matrix product: half precision on a GPU, and on a CPU single, by OpenBLAS.
    PyTorch's MKL reaches only part of an AMD processor's rate."""
    side, kind = (8192, torch.half) if device == "cuda" else (2048, torch.float)
    matrix, product = torch.randn(2, side, side, dtype=kind, device=device)
    if device == "cuda":
        return 2 * side**3 / timed(lambda: float((matrix @ matrix)[0, 0]), 3)[0]
    factor, out = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (matrix, product))
    row_major, untransposed, one, zero = 101, 111, ctypes.c_float(1), ctypes.c_float(0)
    arguments = (
        row_major,
        untransposed,
        untransposed,
        side,
        side,
        side,
        one,
        factor,
        side,
        factor,
        side,
        zero,
        out,
        side,
    )
    multiply = functools.partial(ctypes.CDLL("libopenblas.so.0").cblas_sgemm, *arguments)
    return 2 * side**3 / min(timed(multiply, 1)[0] for _ in range(5))


def floor(folder: Path, device: str, read: int, written: int, operations: float, fits: bool) -> tuple[float, str]:
    """The least seconds for the job's needs, and which is the greatest. They can overlap, except that a job which
    `fits` something to the whole scene must read it before it writes."""
    reading = max((read / intake_rate(to), "PCIe" if to == "cuda" else "memory") for to in ("cpu", device))
    writing = (disk_seconds(folder, 4096) + written / PROBE_BYTES * disk_seconds(folder, PROBE_BYTES), "disk")
    seconds, bound = max(reading, writing, (operations / product_rate(device), "products"))
    return max(seconds, fits * (reading[0] + writing[0])), bound


def gpu_bytes_of_others() -> int:
    free, total = torch.cuda.mem_get_info()
    return int(total - free - torch.cuda.memory_reserved())


def worker_megabytes(work: Callable[[], object], workers: Sequence[int], gpu_before: int | None) -> tuple[float, float]:
    """The largest worker's peak host memory during the work, and the peak GPU memory beyond `gpu_before`."""
    for worker in workers:
        Path(f"/proc/{worker}/clear_refs").write_text("5")
    thread, peak = threading.Thread(target=work), 0
    thread.start()
    while thread.is_alive():
        peak = max(peak, 0 if gpu_before is None else gpu_bytes_of_others() - gpu_before)
        thread.join(0.001)
    return max(map(peak_megabytes, workers)), peak / 1e6


def own_megabytes(work: Callable[[], object], device: str) -> tuple[float, float]:
    """This process's peak host memory during the work, and PyTorch's on the GPU."""
    Path("/proc/self/clear_refs").write_text("5")
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    work()
    return peak_megabytes(os.getpid()), torch.cuda.max_memory_allocated() / 1e6 if device == "cuda" else 0
