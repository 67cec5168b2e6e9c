"""The peak memory of `train --raw` with many hours of raw audio.

    python -m benchmarks.raw_memory RUN RAW_FOLDER --hours 10 [FLAGS OF TRAIN]

A copy of the finished RUN learns from copies of the recordings. Each copy ends in another length of silence, so it
counts as a new recording, but the encoder's cache knows its clips: that saves time, and no memory that would grow.
"""

import argparse
import shutil
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.measured import measure_deepspeech2


def write_copies(recordings: list[Path], folder: Path, hours: float) -> None:
    folder.mkdir()
    seconds = 0.0
    for index, recording in enumerate(cycle(recordings)):
        if seconds >= 3600 * hours:
            return
        samples, rate = soundfile.read(recording, dtype="int16")
        soundfile.write(folder / f"{index}.flac", np.pad(samples, (0, index)), rate)
        seconds += len(samples) / rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("run", type=Path)
    parser.add_argument("raw", type=Path, help="a folder of mono FLAC files")
    parser.add_argument("--hours", type=float, default=10)
    arguments, train_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        run, raw = shutil.copytree(arguments.run, Path(folder, "run")), Path(folder, "raw")
        write_copies(sorted(arguments.raw.glob("*.flac")), raw, arguments.hours)
        used = measure_deepspeech2("train", "--output_model_dir", run, "--raw", raw, *train_flags)
    print(*(line for line in used.output.splitlines() if line.startswith(("Round", "There was"))), sep="\n")
    print(f"{used.peak_megabytes / 1000:.1f} GB at most, and {used.cpu_seconds / 60:.0f} CPU minutes")


if __name__ == "__main__":
    main()
