"""How many swapped transcripts `check --model_path` finds.

python benchmarks/swapped_transcripts.py data/an4/manifest.train --model_path runs/an4
python benchmarks/swapped_transcripts.py data/an4/manifest.train --dev_manifest data/an4/manifest.dev

The second form first trains a `tiny` model on the swapped transcripts, as a user with faulty data would.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from deepspeech2.data_utils.manifest import read_manifest, write_manifest

SWAPPED, TOP = 20, 25


def write_swapped(source: Path, target: Path, seed: int) -> set[int]:
    """Swap the texts of random pairs of clips whose texts differ, and return their line numbers."""
    clips, chance, lines = list(read_manifest(source)), random.Random(seed), set()
    while len(lines) < SWAPPED:
        first, second = chance.sample(range(len(clips)), 2)
        if clips[first].text != clips[second].text and not lines & {first + 1, second + 1}:
            texts = clips[second].text, clips[first].text
            clips[first], clips[second] = replace(clips[first], text=texts[0]), replace(clips[second], text=texts[1])
            lines |= {first + 1, second + 1}
    write_manifest(target, clips)
    return lines


def deepspeech2(*words: object) -> str:
    result = subprocess.run([sys.executable, "-m", "deepspeech2", *map(str, words)], capture_output=True, text=True)
    if result.returncode and not result.stdout:
        sys.exit(result.stderr)
    return result.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--model_path")
    model.add_argument("--dev_manifest")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as folder:
            manifest, run = Path(folder, "manifest"), args.model_path or Path(folder, "run")
            swapped = write_swapped(args.manifest, manifest, seed)
            if args.dev_manifest:
                data = ["--train_manifest", manifest, "--dev_manifest", args.dev_manifest]
                deepspeech2("train", "--config", "tiny", *data, "--output_model_dir", run)
            result = json.loads(deepspeech2("check", manifest, "--model_path", run, "--top", TOP, "--json"))
        found = swapped & {suspect["line"] for suspect in result["suspects"]}
        print(f"seed {seed}: {len(found)} of {SWAPPED} swapped transcripts are in the top {TOP}")


if __name__ == "__main__":
    main()
