"""Throughput of one-thread trainers under each strategy, and a projection to larger jobs.

    python benchmarks/distributed.py data/libri/manifest.train

Every trainer gets the same seconds of audio a step, so the global batch grows with their number.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

JOBS = {"one trainer": (1, []), "all-reduce": (2, []), "parameter server": (2, ["--is_local=False"])}
LINK_BYTES_PER_SECOND = 10e9 / 8


def measure(arguments: argparse.Namespace, trainers: int, flags: list[str]) -> dict[str, float]:
    settings = {"training.threads": 1, "data.batch_seconds": arguments.seconds * trainers, "data.sortagrad": False}
    with tempfile.TemporaryDirectory() as folder:
        words = ["--train_manifest", arguments.manifest, "--output_model_dir", folder, "--trainer_count", trainers]
        words += ["--max_steps", arguments.steps, "--num_iter_print", arguments.steps, "--num_proc_data", 0, *flags]
        words += [f"--set={key}={value}" for key, value in settings.items()]
        subprocess.run(
            [sys.executable, "-m", "deepspeech2", "train", *map(str, words)], check=True, capture_output=True
        )
        return json.loads(Path(folder, "metrics.jsonl").read_text().splitlines()[0])


def project(rows: dict[str, dict[str, float]], seconds: float) -> None:
    compute = seconds / rows["one trainer"]["audio_seconds_per_second"]
    print("\nProjection, not a measurement: a machine for each rank, 10 Gbit/s links, a server for every 4 trainers.")
    for name in ("all-reduce", "parameter server"):
        row = rows[name]
        step = 2 * seconds / row["audio_seconds_per_second"]
        for trainers in (8, 64):
            # A ring sends the gradient nearly twice. A server's link carries its shard to and from every trainer.
            sent = row["bytes_per_step"] * (2 * (trainers - 1) / trainers if name == "all-reduce" else 4)
            speed_up = trainers * compute / (step + sent / LINK_BYTES_PER_SECOND)
            print(f"  {name:17}{trainers:3} trainers: {speed_up:5.1f}x one trainer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--seconds", type=float, default=120, help="of audio, for each trainer and step")
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()
    rows = {name: measure(arguments, *job) for name, job in JOBS.items()}
    for name, row in rows.items():
        speed = row["audio_seconds_per_second"]
        print(
            f"{name:17}{speed:6.0f} audio s/s ({speed / rows['one trainer']['audio_seconds_per_second']:.2f}x)", end=""
        )
        print(
            f"  communicating {row['communication_share']:5.1%}  waiting for others {row['waiting_share']:5.1%}", end=""
        )
        print(f"  {row.get('bytes_per_step', 0) / 1e6:.1f} MB a step")
    project(rows, arguments.seconds)


if __name__ == "__main__":
    main()
