"""Whether the stretches that `learn` says to correct teach a model more than random ones do.

    python -m benchmarks.what_to_correct RUN POOL_MANIFEST TEST_MANIFEST --output_dir runs/choosing

The run's model drafts the pool's clips. Their true text stands in for the person who corrects 15 minutes of them, and
the model is fine-tuned as in a later round. Random stretches are as long as the chosen ones. Run it again to resume.
"""

import argparse
import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import mean

import deepspeech2
from deepspeech2.config import Config, load_config
from deepspeech2.data_utils.audio.blocks import audio_blocks
from deepspeech2.data_utils.manifest import Utterance, read_manifest, write_manifest
from deepspeech2.project.choosing import choose_stretches
from deepspeech2.project.history import Stretch
from deepspeech2.speech.diariser import Diariser
from deepspeech2.transcript.annotations import Annotation
from deepspeech2.transcript.segments import Turn

_ALL_MINUTES, _RATE = 10**6, 16000


def ranked_stretches(run: Path, config: Config, pool: list[Utterance]) -> list[Stretch]:
    """All of the pool, the most useful first."""
    recognizer, drafts = deepspeech2.load(run, store=config.data), defaultdict(list)
    turns = {path: turns_in(path) for path in {clip.audio_filepath for clip in pool}}
    for clip, draft in zip(pool, recognizer.transcribe_many(pool), strict=True):
        line = Annotation(clip.offset, clip.offset + clip.duration, draft.text, labelled_by=recognizer.bundle.name)
        turn = max(turns[clip.audio_filepath], key=lambda turn: line.overlap(turn.start, turn.end))
        drafts[clip.audio_filepath].append(replace(line, speaker=turn.speaker))
    return choose_stretches(drafts, _ALL_MINUTES)


def turns_in(path: str) -> list[Turn]:
    diariser = Diariser(_RATE)
    for _ in diariser.overhearing(audio_blocks(path, _RATE, None, None)):
        pass
    return diariser.turns(path)


def clips_of(stretches: list[Stretch], pool: list[Utterance], minutes: float) -> list[Utterance]:
    """What a person corrects who goes through them in order, for so many minutes of recording."""
    clips, seconds_left = [], 60 * minutes
    for stretch in stretches:
        end = min(stretch.end, stretch.start + seconds_left)
        in_recording = (clip for clip in pool if clip.audio_filepath == stretch.recording)
        clips += [clip for clip in in_recording if stretch.start <= clip.offset + clip.duration / 2 < end]
        seconds_left -= end - stretch.start
    return clips


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("pool")
    parser.add_argument("test")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    config, pool = load_config(arguments.run / "config.yaml"), list(read_manifest(arguments.pool))
    ranked = ranked_stretches(arguments.run, config, pool)

    def cer(model: Path) -> float:
        """Greedy. Each run tunes its own language model, and the luck of that choice outweighs what is measured."""
        return deepspeech2.evaluate(model, arguments.test, store=config.data, decoding_method="ctc_greedy").cer

    def after_correcting(name: str, stretches: list[Stretch], seed: int) -> float:
        corrected = arguments.output_dir / f"{name}-{seed}.jsonl"
        write_manifest(corrected, clips_of(stretches, pool, arguments.minutes))
        local = {"training.threads": config.training.threads, "data.store_dir": config.data.store_dir}
        run = deepspeech2.train(
            config.preset,
            train_manifest=[*(manifest.path for manifest in config.data.train_manifest), corrected],
            dev_manifest=config.data.dev_manifest,
            init_model_path=arguments.run,
            output_model_dir=corrected.with_suffix(""),
            overrides=local | {"training.seed": seed},
        )
        return cer(run)

    print(f"| Corrected | CER with each seed | Mean |\n|---|---|---|\n| Nothing | | {cer(arguments.run):.2%} |")
    for name in ("chosen", "random"):
        rates = [
            after_correcting(
                name, ranked if name == "chosen" else random.Random(seed).sample(ranked, len(ranked)), seed
            )
            for seed in range(arguments.seeds)
        ]
        print(f"| {name} | {', '.join(f'{rate:.2%}' for rate in rates)} | {mean(rates):.2%} |", flush=True)


if __name__ == "__main__":
    main()
