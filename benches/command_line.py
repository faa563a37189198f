"""Benchmarks the `subspace` command against Python libraries on generated files.

usage: command_line.py SUBSPACE DIRECTORY JOB... [--network DIR]

It needs numpy, pillow, opencv-python-headless, pandas and, for `bench_onnx`, onnxruntime, timm and a directory from
export_onnx.py. Inputs are written to DIRECTORY once and reused. The command's time is that of a whole process,
which also loads a model and writes its result. A peer runs inside this process, after its imports, with the
same thread count.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]
THREADS = os.cpu_count() or 1
FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
RNG = np.random.default_rng(0)
MSM_OPTIONS = ("--method", "msm", "--no-thresholds")


def run_subspace(*arguments: object) -> None:
    subprocess.run([ARGUMENTS.subspace, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def measure_min_time(job: Callable[[], object]) -> float:
    """Repeat `job` for one second (at least once), and return its minimum time in seconds."""
    first_start, min_seconds = time.perf_counter(), float("inf")
    while time.perf_counter() - first_start < 1:
        start = time.perf_counter()
        job()
        min_seconds = min(min_seconds, time.perf_counter() - start)
    return min_seconds


def compare_times(name: str, arguments: Iterable[object], **peers: Callable[[], object]) -> None:
    own_seconds = measure_min_time(lambda: run_subspace(*arguments))
    peer_seconds = {peer: measure_min_time(job) for peer, job in peers.items()}
    ratios = (
        f"{peer} {1e3 * seconds:.0f} ms ({seconds / own_seconds:.2f}x)"
        for peer, seconds in peer_seconds.items()
    )
    print(f"{name:48} {1e3 * own_seconds:8.1f} ms  ", ", ".join(ratios), flush=True)


def map_in_threads(read: Callable[[Path], Array], files: list[Path]) -> list[Array]:
    with ThreadPoolExecutor(THREADS) as pool:
        partitions = pool.map(lambda offset: [read(file) for file in files[offset::THREADS]], range(THREADS))
        results = list(partitions)
    return [results[index % THREADS][index // THREADS] for index in range(len(files))]


def write_dataset(name: str, count: int, write: Callable[[Path], object]) -> tuple[Path, list[Path]]:
    """Write a two-class directory. Only 16 files are distinct, since writing is slower than reading."""
    directory = Path(name.replace(".", "-"))
    files = [directory / "ab"[2 * index // count] / f"{index}{Path(name).suffix}" for index in range(count)]
    for index, file in enumerate(files):
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            if index < 16:
                write(file)
            else:
                file.hardlink_to(files[index % 16])
    return directory, files


def write_synthetic_photo(width: int, height: int, file: Path) -> None:
    """Write smooth shapes plus noise, which compress about as well as a photograph."""
    shapes = cv2.resize(RNG.uniform(30, 225, (height // 24 + 2, width // 24 + 2, 3)), (width, height))
    noise = RNG.uniform(-8, 8, (height, width, 1))
    Image.fromarray((shapes + noise).astype(np.uint8)).save(file, quality=90)


def bench_start_up() -> None:
    vowels, fashion = FIXTURES / "japanese-vowels", FIXTURES / "fashion-mnist"
    if not Path("fashion.model").exists():
        run_subspace("fit", "sets", vowels / "train.csv", "-o", "speakers.model")
        run_subspace("fit", "images", fashion / "train.csv", "-o", "fashion.model")
    compare_times("predict one set", ["predict", "speakers.model", vowels / "speaker1-take1.csv"])
    compare_times("predict one image", ["predict", "fashion.model", fashion / "bag.png"])


def bench_images(extension: str, count: int, width: int, height: int) -> None:
    def read_with_opencv(file: Path, flags: int = cv2.IMREAD_COLOR) -> Array:
        image = np.asarray(cv2.imread(str(file), flags))
        return cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA)

    def read_with_pillow(file: Path) -> Array:
        return np.asarray(Image.open(file).resize((32, 32), Image.Resampling.BOX))

    cv2.setNumThreads(1)
    directory, files = write_dataset(
        f"{width}.{extension}", count, partial(write_synthetic_photo, width, height)
    )
    run_subspace(
        "fit", "sets", directory, "-o", "pixels.model", *MSM_OPTIONS, "--size", 32, "--colour", "rgb"
    )
    peers = {
        "OpenCV": lambda: map_in_threads(read_with_opencv, files),
        "Pillow": lambda: map_in_threads(read_with_pillow, files),
    }
    if extension == "jpg":
        reduced = cv2.IMREAD_REDUCED_COLOR_8 if width > 1000 else cv2.IMREAD_REDUCED_COLOR_4
        peers["OpenCV, reduced"] = lambda: map_in_threads(lambda file: read_with_opencv(file, reduced), files)
    name = f"decode and resize {count} {extension} of {width} x {height}"
    compare_times(name, ["extract", "pixels.model", directory, "-o", "out.npy"], **peers)


def bench_tables(count: int, shape: tuple[int, int]) -> None:
    directory, files = write_dataset(
        f"{count}.csv", count, lambda file: np.savetxt(file, RNG.normal(size=shape), "%.6f", ",")
    )
    run_subspace("fit", "sets", directory, "-o", "vectors.model", *MSM_OPTIONS)
    compare_times(
        f"read {count} tables of {shape[0]} x {shape[1]}",
        ["extract", "vectors.model", directory, "-o", "out.npy"],
        NumPy=lambda: map_in_threads(lambda file: np.loadtxt(file, np.float32, delimiter=","), files),
        pandas=lambda: map_in_threads(lambda file: pd.read_csv(file, header=None, dtype="f4").values, files),
    )


def bench_onnx() -> None:
    import onnxruntime
    import timm.data
    import torch

    torch.set_num_threads(1)
    config = json.loads((ARGUMENTS.network / "config.json").read_text())["pretrained_cfg"]
    data: Any = timm.data
    prepare = data.create_transform(**data.resolve_data_config(pretrained_cfg=config))
    network = ARGUMENTS.network / "model.onnx"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def extract_with_onnxruntime(files: list[Path]) -> Array:
        session = onnxruntime.InferenceSession(network, options)

        def run(file: Path) -> Array:
            return np.asarray(session.run(None, {"images": prepare(Image.open(file)).numpy()[None]})[0])

        return np.concatenate(map_in_threads(run, files))

    write = partial(write_synthetic_photo, 320, 240)
    run_subspace(
        "fit",
        "sets",
        write_dataset("two.png", 2, write)[0],
        "-o",
        "onnx.model",
        *MSM_OPTIONS,
        "--onnx",
        network,
    )
    directory, files = write_dataset("onnx.png", 128, write)
    for source, subset in [(files[0], files[:1]), (directory, files)]:
        arguments = ["extract", "onnx.model", source, "-o", "out.npy"]
        compare_times(
            f"ONNX features of {len(subset)}",
            arguments,
            onnxruntime=partial(extract_with_onnxruntime, subset),
        )
    difference = np.abs(np.load("out.npy")[:16] - extract_with_onnxruntime(files[:16])).max()
    print(f"largest difference from onnxruntime: {difference:.1e}")


def bench_gallery(count: int) -> None:
    """Benchmark `count` classes, each with one set of five frames of 128 features."""
    data, model = Path(f"{count}.npz"), Path(f"{count}.model")
    if not data.exists():
        frames = RNG.standard_normal((count, 5, 128), np.float32)
        np.savez(data, frames=frames, labels=np.arange(count))
        queries = frames[:100] + 0.3 * RNG.standard_normal((100, 5, 128), np.float32)
        np.save(f"{count}-one.npy", queries[0])
        np.save(f"{count}-many.npy", queries)
    compare_times(f"{count} classes: fit and save", ["fit", "sets", data, "-o", model, *MSM_OPTIONS])
    compare_times(f"{count} classes: open", ["inspect", model])
    compare_times(f"{count} classes: top 5 of one set", ["predict", model, f"{count}-one.npy", "--top", 5])
    compare_times(f"{count} classes: top 5 of 100 sets", ["predict", model, f"{count}-many.npy", "--top", 5])
    copy = partial(
        subprocess.check_call, ["dd", f"if={model}", "of=copy", "bs=1M", "conv=fsync", "status=none"]
    )
    compare_times(f"{count} classes: enroll and save", ["enroll", model, "new", f"{count}-one.npy"], dd=copy)


JOBS: dict[str, list[Callable[[], None]]] = {
    "start-up": [bench_start_up],
    "images": [
        partial(bench_images, "png", 10_000, 64, 64),
        partial(bench_images, "png", 64, 1000, 1000),
        partial(bench_images, "jpg", 2000, 320, 240),
        partial(bench_images, "jpg", 16, 4000, 3000),
    ],
    "tables": [partial(bench_tables, 2000, (40, 60)), partial(bench_tables, 2, (50_000, 128))],
    "onnx": [bench_onnx],
    "gallery": [partial(bench_gallery, 100_000)],
    "million": [partial(bench_gallery, 1_000_000)],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("subspace", type=os.path.abspath)
    parser.add_argument("directory", type=Path)
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument("--network", type=lambda path: Path(path).resolve())
    ARGUMENTS = parser.parse_args()
    ARGUMENTS.directory.mkdir(parents=True, exist_ok=True)
    os.chdir(ARGUMENTS.directory)
    for name in ARGUMENTS.jobs:
        for job in JOBS[name]:
            job()
