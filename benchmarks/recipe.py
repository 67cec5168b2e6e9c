"""Trains a recipe on about half an hour each of Kichwa, Malayalam and Tusom, and prints its errors and CPU time.

    python -m benchmarks.recipe DATA runs/recipe
    python -m benchmarks.recipe DATA runs/recipe --name wider --store runs/store --set model.rnn_layer_size=256
    python -m benchmarks.recipe DATA runs/recipe --name earlier --product path/to/an/earlier/checkout

DATA holds kichwa/, malayalam/ and tusom/. Every run has one thread and an empty store, so its time includes the
encoder and the language model. `--store` shares one between runs, for a quicker search. No finished step is repeated.
Choose on the dev sets, which are the default, and use `--split test` once, for a recipe that is final.
"""

import argparse
import json
import os
from pathlib import Path
from statistics import mean

from benchmarks.measured import measure_once

CORPORA = ("kichwa", "malayalam", "tusom")
JUDGED_GREEDILY = ("tusom",)  # Its splits share words, which a language model would know.


def sources(corpus: Path) -> list[object]:
    if corpus.name != "kichwa":
        return ["table", corpus / "train.tsv", "--dev", corpus / "dev.tsv", "--test", corpus / "test.tsv"]
    *train, dev, test, more_test = (corpus / f"chapter{chapter:02}.eaf" for chapter in (1, 2, 3, 18, 19, 20))
    return ["elan", *train, "--dev", dev, "--test", test, more_test, "--tier", "default"]


def trial(corpus: str, seed: int, arguments: argparse.Namespace) -> tuple[float, float, float]:
    """The greedy CER, the CER by which the corpus is judged, and the CPU minutes of training and tuning."""
    data = arguments.output / arguments.name / corpus / "data"
    folder = data.with_name(f"seed{seed}")
    measure_once(data.with_suffix(".json"), "prepare", *sources(arguments.data / corpus), "--output_dir", data)
    settings = [f"training.seed={seed}", "training.threads=1", f"data.store_dir={arguments.store or folder / 'store'}"]
    manifests = "--train_manifest", data / "manifest.train", "--dev_manifest", data / "manifest.dev"
    run, flags = folder / "run", [f"--set={setting}" for setting in (*settings, *arguments.set)]
    train = "train", "--config", arguments.config, *manifests, "--output_model_dir", run, *flags
    minutes = measure_once(folder / "train.json", *train).cpu_seconds / 60

    def cer(name: str, *decoder: str) -> float:
        clips = "--test_manifest", data / f"manifest.{arguments.split}"
        command = "evaluate", "--model_path", run, *clips, "--json", *decoder
        output = measure_once(folder / f"{arguments.split}-{name}.json", *command).output
        return json.JSONDecoder().raw_decode(output[f"\n{output}".index("\n{") :])[0]["cer"]  # Among its notices.

    greedy = cer("greedy", "--decoding_method", "ctc_greedy")
    if corpus in JUDGED_GREEDILY:
        return greedy, greedy, minutes
    is_tuned = json.loads((run / "best" / "model.json").read_text())["decoding"].get("lang_model_path")
    if not is_tuned or (folder / "tune.json").exists():  # An earlier release's `train` does not end with `tune`.
        minutes += measure_once(folder / "tune.json", "tune", "--model_path", run).cpu_seconds / 60
    return greedy, cer("tuned"), minutes


def main() -> None:
    def absolute(path: str) -> Path:
        return Path(path).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=absolute)
    parser.add_argument("output", type=absolute)
    parser.add_argument("--name", default="default", help="of this recipe's folder in the output")
    parser.add_argument("--config", default="pretrained")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--product", type=absolute, default=Path(__file__).resolve().parents[1])
    parser.add_argument("--store", type=absolute)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    arguments = parser.parse_args()

    os.chdir(arguments.product)  # `python -m` imports from the working folder first.
    rows = {}
    for corpus in arguments.corpora:
        trials = [trial(corpus, seed, arguments) for seed in range(arguments.seeds)]
        rows[corpus] = list(map(mean, zip(*trials, strict=True)))
    rows["mean"] = list(map(mean, zip(*rows.values(), strict=True)))
    print(f"| {arguments.name}, {arguments.split} | Greedy CER | Tuned CER (Tusom: greedy) | CPU minutes |")
    print("|---|---|---|---|")
    for name, (greedy, judged, minutes) in rows.items():
        print(f"| {name} | {100 * greedy:.1f} | {100 * judged:.1f} | {minutes:.1f} |")


if __name__ == "__main__":
    main()
