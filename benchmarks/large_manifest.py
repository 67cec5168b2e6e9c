"""Time and memory of `build-vocab` and `train` on manifests of 25 MB and 250 MB. Exits 1 past a limit.

python benchmarks/large_manifest.py

The lines are synthetic, with texts that all differ, and share 100 clips of noise. The manifest's weight makes each pass
a fresh draw of about 64 lines, so that several passes fit into the run while the whole manifest stays indexed.
"""

import argparse
import json
import random
import resource
import string
import subprocess
import sys
import tempfile
import time
import wave
from contextlib import suppress
from pathlib import Path

import psutil

MEMORY_LIMIT_MB, GROWTH_LIMIT, TIME_RATIO_LIMIT = 1500, 1.05, 13
PASSES, CLIPS_A_PASS, SECONDS = 6, 64, 12  # Clips and texts as long as those of LibriSpeech.


def write_manifest(folder: Path, megabytes: int) -> tuple[Path, int]:
    chance = random.Random(0)
    for number in range(100):
        with wave.open(str(folder / f"{number}.wav"), "wb") as clip:
            clip.setparams((1, 2, 16000, 0, "NONE", ""))
            clip.writeframes(chance.randbytes(2 * 16000 * SECONDS))
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 8))) for _ in range(5000)]
    path, size, lines = folder / "manifest", 0, 0
    with open(path, "w") as manifest:
        while size < megabytes * 1e6:
            record = {
                "audio_filepath": f"{folder}/{lines % 100}.wav",
                "duration": SECONDS,
                "speaker": f"s{lines % 997}",
            }
            size += manifest.write(json.dumps(record | {"text": " ".join(chance.choices(words, k=33))}) + "\n")
            lines += 1
    return path, lines


def megabytes_held(process: psutil.Process) -> float:
    """All that a process holds, and what its workers do not share with it."""
    total = 0
    with suppress(psutil.Error):
        total += process.memory_info().rss
        total += sum(worker.memory_full_info().uss for worker in process.children(recursive=True))
    return total / 1e6


def measure(*words: object, metrics: Path | None = None) -> tuple[float, dict[int, float]]:
    """CPU seconds, and the peak memory by the number of passes logged so far."""
    before, peaks = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), {}
    process = psutil.Popen([sys.executable, "-m", "deepspeech2", *map(str, words)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        rows = metrics.read_text().splitlines(keepends=True) if metrics and metrics.exists() else []
        current = json.loads(rows[-1])["pass"] if rows and rows[-1].endswith("\n") else 0
        peaks[current] = max(peaks.get(current, 0), megabytes_held(process))
        time.sleep(0.2)
    if process.returncode:
        sys.exit(f"{words[0]} failed")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peaks


def run_size(megabytes: int) -> tuple[float, float, bool]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        manifest, lines = write_manifest(folder, megabytes)
        vocab, run = folder / "vocab.txt", folder / "run"
        vocab_seconds, vocab_peaks = measure("build-vocab", "--manifest_paths", manifest, "--vocab_path", vocab)
        data = json.dumps([{"path": str(manifest), "weight": round(CLIPS_A_PASS / lines, 6)}])
        settings = [f"--set=data.train_manifest={data}", "--set=training.log_every_steps=1", "--batch_size=8"]
        flags = ["--config=tiny", f"--vocab_path={vocab}", f"--num_passes={PASSES}", f"--output_model_dir={run}"]
        train_seconds, peaks = measure("train", *settings, *flags, metrics=run / "metrics.jsonl")
    by_pass = [peak for number, peak in sorted(peaks.items()) if number]
    print(f"{megabytes} MB, {lines:,} lines")
    print(f"  build-vocab: {vocab_seconds:.1f} CPU s, {vocab_peaks[0]:.0f} MB")
    print(f"  train: {train_seconds:.1f} CPU s, {max(peaks.values()):.0f} MB; by pass", *map(round, by_pass))
    small = max(*peaks.values(), vocab_peaks[0]) < MEMORY_LIMIT_MB
    return vocab_seconds, train_seconds, small and by_pass[-1] < GROWTH_LIMIT * by_pass[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=250)
    megabytes = parser.parse_args().megabytes
    tenth, whole = run_size(megabytes // 10), run_size(megabytes)
    ratios = whole[0] / tenth[0], whole[1] / tenth[1]
    print(f"Ten times the manifest takes {ratios[0]:.1f} times as long in build-vocab, and {ratios[1]:.1f} in train.")
    return 0 if tenth[2] and whole[2] and max(ratios) < TIME_RATIO_LIMIT else 1


if __name__ == "__main__":
    raise SystemExit(main())
