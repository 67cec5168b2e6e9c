"""What `train --raw` gains from recordings that have no text.

python benchmarks/raw_audio.py kichwa path/to/kichwa --output_dir runs/raw-kichwa
python benchmarks/raw_audio.py malayalam path/to/malayalam --output_dir runs/raw-malayalam

Kichwa: chapters 1 to 3 are transcribed. Chapters 4 to 10 are raw, with quiet noise mixed in because their pauses are
digital silence. Chapter 18 is the dev set, and 19 and 20 the test set. Exits 1 unless the raw audio closes a third of
the gap in test CER to training on its true text.
Malayalam: one speaker is taken out of training. Two thirds of their clips are raw, and the other third is the test set.

Other flags go to `train`. Run it again to resume.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from measured import measure_once
from noises import RATE, noise

import deepspeech2
from deepspeech2.base.run_folder import RunFolder
from deepspeech2.data_utils.audio.reading import read_audio
from deepspeech2.data_utils.manifest import read_manifest, write_manifest
from deepspeech2.recipe.ledger import Ledger

GAP_TARGET = 1 / 3
TRANSCRIBED, RAW = range(1, 4), range(4, 11)
NOISE_DECIBELS = -55


def prepare_kichwa(corpus: Path, folder: Path) -> None:
    held_out = "--dev", corpus / "chapter18.eaf", "--test", corpus / "chapter19.eaf", corpus / "chapter20.eaf"
    for name, chapters in (("few", TRANSCRIBED), ("all", [*TRANSCRIBED, *RAW])):
        files = [corpus / f"chapter{chapter:02}.eaf" for chapter in chapters]
        flags = "--tier", "default", "--output_dir", folder / f"data-{name}"
        measure_once(folder / f"data-{name}.json", "prepare", "elan", *files, *held_out, *flags)
    (folder / "raw").mkdir(exist_ok=True)
    for chapter in RAW:
        if not (path := folder / "raw" / f"chapter{chapter:02}.flac").exists():
            samples = read_audio(str(corpus / f"chapter{chapter:02}.opus"), RATE)
            hiss = noise("fan", len(samples) / RATE, NOISE_DECIBELS, np.random.default_rng(chapter))
            soundfile.write(path, (samples + hiss).clip(-1, 1), RATE)


def prepare_malayalam(corpus: Path, folder: Path) -> None:
    """The speaker with the second most clips leaves, so that there is enough both to train on and to adapt to."""
    tables = corpus / "train.tsv", "--dev", corpus / "dev.tsv", "--test", corpus / "test.tsv"
    measure_once(folder / "data.json", "prepare", "table", *tables, "--output_dir", folder / "data")
    clips = list(read_manifest(folder / "data" / "manifest.train"))
    speaker = Counter(clip.speaker for clip in clips).most_common(2)[1][0]
    theirs = [clip for clip in clips if clip.speaker == speaker]
    raw = [clip for index, clip in enumerate(theirs) if index % 3]
    others = [clip for clip in clips if clip.speaker != speaker]
    for name, train in (("data-few", others), ("data-all", others + raw)):
        write_manifest(folder / name / "manifest.train", train)
        write_manifest(folder / name / "manifest.dev", read_manifest(folder / "data" / "manifest.dev"))
        write_manifest(folder / name / "manifest.test", theirs[::3])
    (folder / "raw").mkdir(exist_ok=True)
    for index, clip in enumerate(raw):
        soundfile.write(folder / "raw" / f"{index}.flac", read_audio(clip, RATE), RATE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("language", choices=("kichwa", "malayalam"))
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--without_true_text", action="store_true", help="skip the run that shows the gap")
    arguments, train_flags = parser.parse_known_args()
    folder = arguments.output_dir.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    (prepare_kichwa if arguments.language == "kichwa" else prepare_malayalam)(arguments.corpus, folder)

    def train(step: str, data: str, *flags: object) -> float:
        """CPU minutes. The raw audio joins the run on the few transcripts, which is then not trained again."""
        manifests = folder / f"data-{data}" / "manifest"
        places = "--train_manifest", f"{manifests}.train", "--dev_manifest", f"{manifests}.dev"
        words = "--config", "pretrained", *places, "--output_model_dir", folder / data, *flags, *train_flags
        return measure_once(folder / f"{step}.json", "train", *words).cpu_seconds / 60

    minutes = train("few", "few"), train("raw", "few", "--raw", folder / "raw")
    ledger = Ledger.open(RunFolder(folder / "few"))
    for round_ in ledger.record.rounds:
        used = f"{(round_.used_seconds or 0) / 60:.1f} of {round_.speech_seconds / 60:.1f} minutes"
        print(f"Round {round_.number}, {round_.outcome}: {used}; dev {round_.before}, then {round_.after}", flush=True)
    before = ledger.folder / "before"
    models = [("Transcripts alone", before if before.exists() else folder / "few", minutes[0])]
    models.append(("With --raw", folder / "few", sum(minutes)))
    if not arguments.without_true_text:
        models.append(("With the true text", folder / "all", train("all", "all")))

    print("| Model | Test CER | WER | CPU minutes |\n|---|---|---|---|")
    rates = []
    for name, model, cpu_minutes in models:
        scores = deepspeech2.evaluate(model, folder / "data-few" / "manifest.test")
        assert scores.heard_in_training == 0
        print(f"| {name} | {scores.cer:.2%} | {scores.wer:.2%} | {cpu_minutes:.1f} |", flush=True)
        rates.append(scores.cer)
    if arguments.without_true_text:
        return 0
    closed = (rates[0] - rates[1]) / (rates[0] - rates[2])
    print(f"The raw audio closes {closed:.0%} of the gap.")
    return 0 if closed >= GAP_TARGET or arguments.language != "kichwa" else 1


if __name__ == "__main__":
    sys.exit(main())
