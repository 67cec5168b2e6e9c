"""Peak memory of `deepspeech2 cloud upload` for 5,000 and for 50,000 clips. Exits 1 if it grows over 1.5 times.

python benchmarks/upload_memory.py [--cloud_data_dir s3://bucket/scratch]

The clips are synthetic: 0.1 s of noise each, all different.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

COUNTS = (5_000, 50_000)
LIMIT = 1.5


def write_corpus(folder: Path) -> None:
    """With the standard library only: a child's peak memory starts at that of the process that forked it."""
    noise = random.Random(0)
    manifests = {count: (folder / f"manifest.{count}").open("w") for count in COUNTS}
    for number in range(max(COUNTS)):
        path = folder / f"speaker-{number // 100}/clip-{number % 100}.wav"
        path.parent.mkdir(exist_ok=True)
        with wave.open(str(path), "wb") as clip:
            clip.setparams((1, 2, 16000, 0, "NONE", ""))
            clip.writeframes(noise.randbytes(3200))
        line = json.dumps({"audio_filepath": str(path), "duration": 0.1, "text": "a", "note": "x" * 160}) + "\n"
        for count, manifest in manifests.items():
            if number < count:
                manifest.write(line)
    for manifest in manifests.values():
        manifest.close()


def measure(manifest: Path, location: str) -> tuple[float, float]:
    """Peak resident megabytes, and CPU seconds."""
    words = ["cloud", "upload", f"--train_manifest={manifest}", f"--cloud_data_dir={location}"]
    process = subprocess.Popen([sys.executable, "-m", "deepspeech2", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The upload failed.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cloud_data_dir", help="an empty place in a store (default: a temporary folder)")
    location = parser.parse_args().cloud_data_dir
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(Path(folder))
        for count in COUNTS:
            peak, seconds = measure(Path(folder, f"manifest.{count}"), f"{location or folder}/store-{count}")
            peaks.append(peak)
            print(f"{count:>6,} clips: {peak:.0f} MB at the peak, {seconds:.1f} CPU seconds", flush=True)
    print(f"Ratio: {peaks[1] / peaks[0]:.2f} (limit {LIMIT})")
    return int(peaks[1] > LIMIT * peaks[0])


if __name__ == "__main__":
    sys.exit(main())
