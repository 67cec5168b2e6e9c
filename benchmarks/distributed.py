"""Throughput of one-thread trainers under each strategy, and a projection to larger jobs.

    python benchmarks/distributed.py data/an4/manifest.train

Every trainer gets the same seconds of audio a step, so the global batch grows with their number.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

# Trainers in a job, copies of the job, and flags. Two unconnected copies show the most that two cores can give.
JOBS = {
    "one trainer": (1, 1, []),
    "two apart": (1, 2, []),
    "all-reduce": (2, 1, []),
    "parameter server": (2, 1, ["--is_local=False"]),
}
LINK_BYTES_PER_SECOND = 10e9 / 8


def measure(arguments: argparse.Namespace, trainers: int, copies: int, flags: list[str]) -> dict[str, float]:
    """The second half of the steps; the first half warms up."""
    settings = {
        "training.threads": trainers,
        "data.batch_seconds": arguments.seconds * trainers,
        "data.sortagrad": False,
    }
    words = ["train", "--train_manifest", arguments.manifest, "--trainer_count", trainers, "--num_proc_data", 0, *flags]
    words += ["--max_steps", arguments.steps, "--num_iter_print", 1]
    words += [f"--set={key}={value}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as parent:
        folders = [Path(parent, str(copy)) for copy in range(copies)]
        command = [sys.executable, "-m", "deepspeech2", *map(str, words), "--output_model_dir"]
        for process in [subprocess.Popen([*command, folder], stderr=subprocess.PIPE) for folder in folders]:
            said = process.communicate()[1]
            if process.returncode:
                sys.exit(said.decode())
        logs = [(folder / "metrics.jsonl").read_text().splitlines()[arguments.steps // 2 :] for folder in folders]
    rows = [json.loads(line) for log in logs for line in log]
    speed = copies * statistics.harmonic_mean([row["audio_seconds_per_second"] for row in rows])
    return {key: statistics.mean(row[key] for row in rows) for key in rows[0]} | {"audio_seconds_per_second": speed}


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
    parser.add_argument("--steps", type=int, default=14)
    parser.add_argument("--rounds", type=int, default=3, help="the jobs take turns, and the median round counts")
    arguments = parser.parse_args()
    rounds = [{name: measure(arguments, *job) for name, job in JOBS.items()} for _ in range(arguments.rounds)]
    rows = {}
    for name in JOBS:
        ranked = sorted((one[name] for one in rounds), key=lambda row: row["audio_seconds_per_second"])
        print(f"{name:17}rounds:", *(f"{row['audio_seconds_per_second']:.0f}" for row in ranked))
        rows[name] = ranked[len(ranked) // 2]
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
