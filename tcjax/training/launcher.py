"""Runs commands side by side, one on each local GPU."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from queue import SimpleQueue


def local_gpus() -> list[str]:
    """Found without JAX, which would take hold of them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in visible.split(",") if gpu not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True)
    return listing.stdout.split() if listing.returncode == 0 else []


def launch(
    commands: Mapping[Path, Sequence[str]], at_once: int | None
) -> Iterator[tuple[Path, bool]]:
    """Run each command with its output added to its log. Yields each log, and whether it succeeded.

    By default as many run at once as there are GPUs, or one. More than that share the GPUs evenly.
    """
    gpus = local_gpus()
    count = at_once or len(gpus) or 1
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for slot in range(count):
        free.put({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {})

    def run(log: Path) -> tuple[Path, bool]:
        slot = free.get()
        try:
            with log.open("a") as file:
                done = subprocess.run(
                    commands[log], stdout=file, stderr=file, env=os.environ | slot
                )
            return log, done.returncode == 0
        finally:
            free.put(slot)

    pool = ThreadPoolExecutor(count)
    try:
        for future in as_completed([pool.submit(run, log) for log in commands]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)
