"""The training of one round on raw audio: on transcripts and machine labels together, then on the transcripts alone."""

import gc
import math
from dataclasses import dataclass
from pathlib import Path

from deepspeech2.base.run_folder import RunFolder
from deepspeech2.bundle import ModelBundle
from deepspeech2.config import Config
from deepspeech2.config.request import TrainingRequest
from deepspeech2.config.schema import WeightedManifest
from deepspeech2.planning.duration import estimated_seconds
from deepspeech2.planning.encoder_recipe import resized
from deepspeech2.training.job import run_job

LABELS_FILE, LAST_JOB_FOLDER = "labels.jsonl", "on-transcripts"

# Of the run's own epochs and learning rate: for a student that goes on from its teacher, and for the last job.
_PASS_SHARE, _RATE_SHARE = 0.3, 0.5
_LAST_PASS_SHARE, _LAST_RATE_SHARE, _LAST_TIME_SHARE = 0.25, 0.15, 0.15
_LEAST_TRUE_SHARE = 0.25  # Of each epoch. Among much raw audio, the transcribed clips are drawn more often.
_LEAST_RAW_FOR_A_FRESH_START = 0.5  # Of the transcribed audio.


@dataclass(frozen=True)
class StudentPlan:
    """`config` is the run's own. The seconds are those of its transcripts, and of the labels."""

    config: Config
    true_seconds: float
    raw_seconds: float

    def suits_a_fresh_start(self, minutes: float | None) -> bool:
        """A teacher learns little from its own labels, since it agrees with them. New layers learn more, but slowly.

        A fine-tuned model knows things that its transcripts do not hold, so it is never given up.
        """
        if not self.config.model.has_mix or self.config.training.init_model_path:
            return False
        if self.raw_seconds < _LEAST_RAW_FOR_A_FRESH_START * self.true_seconds:
            return False
        return minutes is None or self.estimated_seconds(is_fresh=True) <= 60 * minutes

    def estimated_seconds(self, is_fresh: bool, dev_seconds: float = 0) -> float:
        """The wall time of `train_student`, once the frozen layers have heard all the audio."""
        seconds = estimated_seconds(self.first_job(is_fresh), self._epoch_seconds, dev_seconds)
        last_job = self.last_job()
        return seconds + (estimated_seconds(last_job, self.true_seconds, dev_seconds) if last_job else 0)

    def first_job(self, is_fresh: bool) -> Config:
        """The settings for transcripts and labels together. Its manifests are the transcripts alone, so far."""
        manifests = tuple(
            WeightedManifest(path=manifest.path, weight=min(round(self._true_weight * manifest.weight, 2), 1000))
            for manifest in self.config.data.train_manifest
        )
        config = self.config.updated("data", train_manifest=manifests)
        if not is_fresh:
            return _shortened(config, _PASS_SHARE, _RATE_SHARE)
        return resized(config, self.true_seconds, self._epoch_seconds).updated("training", init_only_encoder=True)

    def last_job(self) -> Config | None:
        """It undoes some of what the labels' errors taught. That is measured only above a mix of frozen layers."""
        return _shortened(self.config, _LAST_PASS_SHARE, _LAST_RATE_SHARE) if self.config.model.has_mix else None

    @property
    def _true_weight(self) -> float:
        return max(self.raw_seconds / self.true_seconds * _LEAST_TRUE_SHARE / (1 - _LEAST_TRUE_SHARE), 1)

    @property
    def _epoch_seconds(self) -> float:
        return self._true_weight * self.true_seconds + self.raw_seconds


def train_student(plan: StudentPlan, teacher: Path, folder: Path, is_fresh: bool, minutes: float | None) -> Path:
    """Train or resume in `folder`, which holds the labels. Returns the student's model folder."""
    config, last_job = plan.first_job(is_fresh), plan.last_job()
    labels = WeightedManifest(path=str(folder.absolute() / LABELS_FILE))
    config = config.updated("data", train_manifest=(*config.data.train_manifest, labels))
    run = _train(config, teacher, folder, minutes and minutes * (1 - _LAST_TIME_SHARE if last_job else 1))
    # If no epoch beat the teacher greedily, the last one still may with a language model.
    student = run.best if _has_learned(run) else run.latest
    if not last_job:
        return student
    run = _train(last_job, student, folder / LAST_JOB_FOLDER, minutes and minutes * _LAST_TIME_SHARE)
    return run.best if _has_learned(run) else student


def _shortened(config: Config, pass_share: float, rate_share: float) -> Config:
    rates = config.optimizer.model_dump(include={"learning_rate", "encoder_learning_rate"}, exclude_none=True)
    config = config.updated("optimizer", **{key: rate_share * rate for key, rate in rates.items()})
    passes = math.ceil(pass_share * (config.training.num_passes or 1))
    return config.updated("training", num_passes=passes, init_only_encoder=False)


def _train(config: Config, start: Path, folder: Path, minutes: float | None) -> RunFolder:
    config = config.updated("data", vocab_path=None, mean_std_path=None)
    places = {"output_model_dir": str(folder), "init_model_path": str(start.absolute())}
    config = config.updated("training", **places, minutes=minutes, keep_checkpoints=1)
    run_job(TrainingRequest(config=config, given_keys=("preset", "augment", "optimizer", "training")))
    gc.collect()
    return RunFolder(folder)


def _has_learned(run: RunFolder) -> bool:
    """Otherwise best/ is still the model that the run started from."""
    return bool(ModelBundle.open(run.best).provenance.step)
