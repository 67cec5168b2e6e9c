"""What silence and noise do to a model: alone, on each side of test clips, and in a stream if the model can.

python benchmarks/silence.py data/an4/manifest.test --model_path runs/an4

Exits 1 if noise gives a word, or if 3 s of it on each side moves the WER by over 1.5 points.
"""

import argparse
import sys
from collections.abc import Sequence

import numpy as np
from noises import KINDS, RATE, noise

import deepspeech2
from deepspeech2.data_utils.audio.reading import Samples, read_audio
from deepspeech2.data_utils.manifest import read_manifest
from deepspeech2.inference.recognizer import Recognizer
from deepspeech2.scoring.metrics import ErrorCounts, word_errors

PADDING_SECONDS, WER_GAP_TARGET = 3, 1.5


def streamed(recognizer: Recognizer, samples: Samples) -> str:
    stream = recognizer.stream(RATE)
    finals = [final for at in range(0, len(samples), RATE) for final in stream.feed(samples[at : at + RATE])]
    return " ".join(final.text for final in finals + stream.finish())


def invented_words(recognizer: Recognizer, kind: str, longest_seconds: float, random: np.random.Generator) -> int:
    words = 0
    for seconds, decibels in [*((s, db) for s in (3, 10, 40) for db in (-60, -40, -20)), (longest_seconds, -40)]:
        sound = noise(kind, seconds, decibels, random)
        words += len(recognizer.transcribe(sound, RATE).words)
        if not recognizer.bundle.streaming_problem:
            words += len(streamed(recognizer, sound).split())
    return words


def wer(recognizer: Recognizer, references: Sequence[str], clips: Sequence[Samples]) -> float:
    texts = (result.text for result in recognizer.transcribe_many(clips, RATE))
    return 100 * sum(map(word_errors, references, texts), ErrorCounts()).rate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--model_path", required=True)
    parser.add_argument("--lang_model_path")
    parser.add_argument("--minutes", type=float, default=10, help="the longest noise")
    parser.add_argument("--decibels", type=float, default=-50, help="of the noise beside the clips, in dBFS")
    arguments = parser.parse_args()
    recognizer = deepspeech2.load(arguments.model_path, lang_model_path=arguments.lang_model_path, plain=True)
    rows, random = list(read_manifest(arguments.manifest)), np.random.default_rng(0)
    references, clips = [recognizer.bundle.text(row.text) for row in rows], [read_audio(row, RATE) for row in rows]
    plain, is_met = wer(recognizer, references, clips), True
    print(f"plain clips: WER {plain:.2f}", flush=True)
    for kind in KINDS:
        words = invented_words(recognizer, kind, 60 * arguments.minutes, random)
        sides = ([noise(kind, PADDING_SECONDS, arguments.decibels, random) for _ in range(2)] for _ in clips)
        padded = [np.concatenate([before, clip, after]) for clip, (before, after) in zip(clips, sides, strict=True)]
        rate = wer(recognizer, references, padded)
        print(f"{kind}: {words} words from it alone; WER {rate:.2f} with it on each side", flush=True)
        is_met &= not words and rate - plain <= WER_GAP_TARGET
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
