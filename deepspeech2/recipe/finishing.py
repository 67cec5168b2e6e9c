"""Gives a freshly trained model its language model, and scores it on the dev set as it will be used."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deepspeech2.base.progress import log
from deepspeech2.config import Config
from deepspeech2.config.section import Section
from deepspeech2.inference.recognizer import Recognizer, load
from deepspeech2.scoring.metrics import ErrorRateType
from deepspeech2.scoring.scores import Evaluation
from deepspeech2.tools.evaluate import evaluate
from deepspeech2.tools.tune import tune


class DevRates(Section):
    """As fractions. `main` is of the `kind` that suits the script."""

    kind: ErrorRateType
    main: float
    cer: float

    @classmethod
    def of(cls, evaluation: Evaluation) -> "DevRates":
        return cls(kind=evaluation.error_rate_type, main=evaluation.rate, cer=evaluation.cer)

    def is_no_worse_than(self, other: "DevRates") -> bool:
        """By both rates together, as `tune` judges. On a small dev set, either alone moves a little by luck."""
        return (self.main * self.cer, self.main + self.cer) <= (other.main * other.cer, other.main + other.cer)

    def __str__(self) -> str:
        return f"{self.kind.upper()} of {self.main:.2%}" + f" (CER {self.cer:.2%})" * (self.kind != "cer")


@dataclass(frozen=True)
class Finisher:
    """`config` is the run's, with this start's local settings. `text` is more text for the language model."""

    config: Config
    text: Sequence[str]
    tunes: bool

    @property
    def dev_manifest(self) -> str:
        return str(self.config.data.dev_manifest)

    @property
    def train_manifests(self) -> list[str]:
        return [manifest.path for manifest in self.config.data.train_manifest]

    def load(self, folder: Path) -> Recognizer:
        """Its frozen layers use training's store, so they run only once on each clip."""
        use_gpu, threads = self.config.training.use_gpu, self.config.training.threads
        return load(folder, use_gpu=use_gpu, threads=threads, num_proc_bsearch=threads, store=self.config.data)

    def finish(self, folder: Path, stop_at: float = math.inf) -> DevRates:
        """Tune the model in `folder` if the run does so, and score it. `stop_at` is a `time.monotonic()`."""
        if not self.tunes:
            return self.score(folder)
        log.info("Choosing a language model on the dev set.")
        tuning = tune(
            self.load(folder),
            self.dev_manifest,
            train_manifest=self.train_manifests,
            text=self.text,
            held_out=self.config.data.held_out,
            quick=True,
            stop_at=stop_at,
        )
        kind = tuning.surface.error_rate_type
        return DevRates.model_validate({"kind": kind, "main": tuning.error_rate, "cer": tuning.after.characters.rate})

    def score(self, folder: Path) -> DevRates:
        """With the decoder that the model holds."""
        return DevRates.of(evaluate(self.load(folder), self.dev_manifest))
