"""Time every speed goal on this machine's device, beside PyTorch: docs/performance.md explains."""

import argparse
import atexit
import gc
import multiprocessing
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed, wait
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # So that it runs as a script too.

from tcjax.cli.heap import keep_freed_memory
from tcjax.cli.process import collect_garbage_seldom, take_gpu_memory_as_needed

keep_freed_memory()
collect_garbage_seldom()
atexit.unregister(gc.freeze)  # PyTorch would list all that was left uncollected.
take_gpu_memory_as_needed()  # PyTorch needs the GPU as well.

import jax
import numpy as np
import pandas as pd
import psutil
import torch

import tcjax
from benchmarks import prepare as prepare_benchmark
from benchmarks.contenders import CHANNELS_LAST, EAGER, ModelContest, simvp_steps
from benchmarks.epochs import PAPER_STEPS, time_epochs
from benchmarks.season import make_season
from benchmarks.timing import COMPILED, Row, Turns, Work, race, run_python, timed
from tcjax.config import Needs
from tcjax.data.dataset import Dataset
from tcjax.data.eligibility import find_samples
from tcjax.layers import SimVP
from tcjax.models import AFR, HTAFR, ResNetLSTM
from tcjax.models.afr import SimVPSettings
from tcjax.tables import write_csv

torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high")  # On a GPU that is TF32, as JAX's default is.

GPU_STEPS, GPU_BATCH = 200, 64
_turns: Turns | None = None


@dataclass
class Benchmark:
    folder: Path
    rounds: int
    compile_all: bool

    @property
    def on_gpu(self) -> bool:
        return jax.default_backend() == "gpu"

    @cached_property
    def season(self) -> Dataset:
        """Twenty simulated storms, with the fields of both papers."""
        needs = Needs(fields=AFR().needs.fields | ResNetLSTM().needs.fields, frames=1)
        path = self.folder / "season"
        return tcjax.open_dataset(path) if path.exists() else make_season(needs, path)

    def forms(self, compiled: bool = False) -> list[str]:
        compiled = compiled or self.compile_all or self.on_gpu
        return [EAGER, CHANNELS_LAST, *[f"{COMPILED}, {CHANNELS_LAST}"] * compiled]

    def contest(self, model: AFR | ResNetLSTM) -> ModelContest:
        return ModelContest(model, find_samples(self.season, model.needs), self.forms())

    def race(self, work: str, contenders: dict[str, Work], target: float, cpu_steps: int) -> Row:
        torch.compiler.reset()
        steps = GPU_STEPS if self.on_gpu else cpu_steps
        return race(work, contenders, self.rounds, steps, target, _wait_for_turn)

    def simvp(self, work: str, network: SimVP, batch: int, size: int, tuned: bool) -> Iterator[Row]:
        steps, peak_mb = simvp_steps(network, (batch, 4, size, size, 8), self.forms(tuned))
        yield replace(self.race(work, steps, 2 if self.on_gpu else 1, 4), peak_mb=peak_mb())

    def training(
        self, work: str, model: AFR | ResNetLSTM, cpu_batch: int, cpu_target: float
    ) -> Iterator[Row]:
        batch, target = (GPU_BATCH, 2) if self.on_gpu else (cpu_batch, cpu_target)
        with self.contest(model) as contest:
            row = self.race(f"{work}, batch {batch}", contest.training(batch), target, 2)
        yield replace(row, peak_mb=contest.loop.step_bytes / 1e6)
        if model == AFR():
            wait_s = contest.waited_s / contest.loop.done
            limit = f"{wait_s / row.ours_s:.1%} of a step; under 3%"
            yield Row(f"{work}: waiting for data", wait_s, limit=limit)

    def epochs(self, work: str, idle: bool) -> Iterator[Row]:
        pace = time_epochs(find_samples(self.season, AFR().needs), idle, _wait_for_turn)
        detail = f"{1e3 * pace.clock_s:.2f} ms a step, {pace.pause_s:.3f} s of pause an epoch"
        if idle:
            yield Row(work, pace.host_s, limit=f"of one core, under 0.001 s; {detail}")
        else:
            yield Row(work, pace.clock_s * PAPER_STEPS, limit=f"under 1200 s on an H100; {detail}")

    def hindcast(
        self, work: str, model: AFR | ResNetLSTM, part: int, target: float
    ) -> Iterator[Row]:
        """The twin is timed on a part of the season, since each of its batches is the same work."""
        contest = self.contest(model)
        season, forecaster = contest.samples, contest.forecaster()
        first_s = timed(lambda: forecaster.forecast_cases(season))
        name = f"{work}, {part} samples, frames not shared"
        yield (alike := self.race(name, contest.hindcast(season[:part]), 1, 2))
        ours_s = timed(lambda: forecaster.forecast_cases(season))
        twin_s = (alike.twin_s or np.nan) * len(season) / part
        name = f"{work}, a season of {len(season)} samples"
        yield Row(name, ours_s, twin_s, alike.twin, target, compile_s=first_s - ours_s)

    def commands(self) -> Iterator[Row]:
        _wait_for_turn()
        file = self.folder / "tracks.csv"
        write_csv(
            self.season.fixes.iloc[:, :7].assign(storm_id=self.season.fixes["storm_id"].str[-7:]),
            file,
        )
        tracks, model = tcjax.read_tracks(file), tcjax.load("cliper-wnp")
        first_s, *warm_s = (timed(lambda: model.forecast(tracks)) for _ in range(12))
        yield Row(
            "One forecast, warm", statistics.median(warm_s), limit="0.05 s", compile_s=first_s
        )
        around = np.random.default_rng(0).normal(0, 4, (2, 200))
        last = tracks.isel(fix=-1)
        places = pd.DataFrame(
            {"lat": last["lat"].item() + around[0], "lon": last["lon"].item() + around[1]}
        )
        places.to_csv(sites := self.folder / "places.csv", index=False)
        for name, words, limit_s in [
            ("forecast", ["forecast", "--tracks", str(file)], 3),
            (
                "forecast, 200 places",
                ["forecast", "--tracks", str(file), "--places", str(sites)],
                5,
            ),
            ("--help", ["--help"], 1),
            ("tracks", ["tracks", str(file)], 1),
        ]:
            _, *turns = (run_python("-m", "tcjax", *words) for _ in range(4))
            seconds, peak_mb = np.median(turns, axis=0)
            yield Row(f"tcjax {name}", seconds, limit=f"{limit_s} s", peak_mb=peak_mb or None)

    def prepare(self) -> Iterator[Row]:
        _wait_for_turn()
        yield prepare_benchmark.compare(self.folder, years=1, compressed=True, repeats=1)

    def rows(self) -> dict[str, Callable[[str], Iterator[Row]]]:
        def simvp(
            network: SimVP, batch: int, size: int, tuned: bool = False
        ) -> Callable[[str], Iterator[Row]]:
            return partial(self.simvp, network=network, batch=batch, size=size, tuned=tuned)

        wide, short, half = SimVPSettings(n_s=2), SimVP(blocks=3), {"precision": "bfloat16"}
        trainings: dict[str, tuple[AFR | ResNetLSTM, int, float]] = {
            "AFR training, 8x8 latents": (AFR(), 64, 1.5),
            "AFR training, 16x16 latents": (AFR(simvp=wide), 16, 1.5),
            "HTAFR training, 8x8 latents": (HTAFR(), 32, 1.5),
            "HTAFR training, 16x16 latents": (HTAFR(simvp=wide), 16, 1.5),
            "ResNet-LSTM training": (ResNetLSTM(), 8, 1),
        }
        on_gpu_alone: dict[str, Callable[[str], Iterator[Row]]] = {}
        if self.on_gpu:
            for work, (model, *rest) in list(trainings.items()):
                trainings[f"{work}, bfloat16"] = model.override(half), *rest  # type: ignore[assignment]
            epochs = partial(self.epochs, idle=False)
            on_gpu_alone["AFR training, 8x8 latents: the paper's 500 epochs"] = epochs
        return {
            "commands": lambda _: self.commands(),
            "prepare": lambda _: self.prepare(),
            "AFR's loop around a step that does nothing": partial(self.epochs, idle=True),
            "SimVP step, 32x32, batch 64": simvp(SimVP(), 64, 32, tuned=True),
            **{
                work: partial(self.training, model=model, cpu_batch=batch, cpu_target=target)
                for work, (model, batch, target) in trainings.items()
            },
            **on_gpu_alone,
            "AFR hindcast": partial(self.hindcast, model=AFR(), part=64, target=2),
            "ResNet-LSTM hindcast": partial(self.hindcast, model=ResNetLSTM(), part=8, target=5),
            "SimVP step, 3 blocks, 23x23, batch 48": simvp(short, 48, 23),
            "SimVP step, 3 blocks, 61x61, batch 10": simvp(short, 10, 61),
            "SimVP step, 3 blocks, twice as wide, batch 12": simvp(
                SimVP(64, 256, blocks=3), 12, 32
            ),
        }

    def in_order(self, works: list[str]) -> Iterator[Row]:
        if not self.on_gpu:  # The contenders share a heap. Grown now, it costs none page faults.
            np.ones(min(psutil.virtual_memory().available // 2, 11 * 10**9), np.uint8)
        for work in works:
            yield from self.rows()[work](work)

    def together(self, works: list[str], after: list[psutil.Process]) -> Iterator[Row]:
        """Each work compiles in a process of its own. Most of a GPU's benchmark is compiling."""
        self.season  # noqa: B018 (It is made once, for all.)
        spawn, alike = multiprocessing.get_context("spawn"), replace(self)
        turns = Turns(spawn.Barrier(len(works) + 1), spawn.Lock())
        with ProcessPoolExecutor(len(works), spawn, _join, (turns,)) as pool:
            futures = [pool.submit(alike._in_turn, work) for work in works]
            psutil.wait_procs(after)
            while turns.compiled.n_waiting < len(works) and not wait(futures, timeout=1).done:
                pass  # None is done before the rest have compiled, unless it has crashed.
            turns.compiled.wait(timeout=1)
            for done in as_completed(futures):
                yield from [] if done.exception() else done.result()
        for future in futures:
            future.result()

    def _in_turn(self, work: str) -> list[Row]:
        assert _turns
        try:
            return list(self.rows()[work](work))
        finally:
            torch.compiler.reset()
            torch.cuda.empty_cache()
            _turns.end()


def _join(turns: Turns) -> None:
    global _turns
    _turns = turns


def _wait_for_turn() -> None:
    if _turns:
        torch.cuda.empty_cache()
        _turns.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a CSV file")
    parser.add_argument("--only", default="", help="a pattern for the names of the rows to time")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--compile-all", action="store_true", help="torch.compile on a CPU too")
    parser.add_argument("--together", action="store_true", help="compile all the rows at once")
    parser.add_argument("--after", type=int, help="with --together, a process that must end first")
    args = parser.parse_args()
    after = [psutil.Process(args.after)] if args.after and psutil.pid_exists(args.after) else []
    machine = {
        "device": jax.devices()[0].device_kind,
        "jax": jax.__version__,
        "torch": torch.__version__,
    }

    table = []
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(Path(scratch), args.rounds, args.compile_all)
        works = [work for work in benchmark.rows() if re.search(args.only, work, re.IGNORECASE)]
        for row in benchmark.together(works, after) if args.together else benchmark.in_order(works):
            verdict = f"{row.ratio:.2f} times the twin, {row.twin}" if row.ratio else row.limit
            print(f"{row.work:<58}{row.ours_s:9.4g} s  {verdict}", flush=True)
            table.append({"work": row.work, "ratio": row.ratio} | asdict(row) | machine)
            pd.DataFrame(table).to_csv(args.out, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
