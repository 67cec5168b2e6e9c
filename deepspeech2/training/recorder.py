"""What the chief writes and says while training: metrics, the progress line, checkpoints, models and the report."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from deepspeech2.data_utils.features import STATISTICS_FILE
from deepspeech2.models.cpu_kernels import Array
from deepspeech2.progress import log
from deepspeech2.reporting.page import write_report
from deepspeech2.training.checkpoint import Saver
from deepspeech2.training.experiment import Experiment
from deepspeech2.training.run_folder import Progress, RunFolder
from deepspeech2.training.strategy import LABELS, LOSS, SECONDS, StepResult, Strategy
from deepspeech2.training.validation import DevScore

_REPORT_SECONDS = 120


@dataclass
class _Window:
    """The steps since the last row of metrics."""

    seconds: float = 0.0
    audio_seconds: float = 0.0
    loss: float = 0.0
    labels: float = 0.0
    shares: dict[str, float] = field(default_factory=dict)
    latest: dict[str, float] = field(default_factory=dict)


class Recorder:
    def __init__(self, run: RunFolder, experiment: Experiment, saver: Saver, strategy: Strategy, progress: Progress):
        self._run, self._experiment, self._saver, self._strategy = run, experiment, saver, strategy
        self._progress, self._config = progress, experiment.config.training
        self._window = _Window()
        self._score: DevScore | None = None
        self._loss, self._speed = 0.0, 0.0
        self._saved_at = self._reported_at = time.monotonic()
        self.advance: Callable[..., None] = lambda *_: None

    def begin(self) -> None:
        run, experiment, progress = self._run, self._experiment, self._progress
        run.begin(experiment.config, progress)
        # For use with other tools. A file that the user keeps there is left alone.
        if not (run.path / "vocab.txt").exists():
            experiment.vocabulary.save(run.path / "vocab.txt")
        if not (run.path / STATISTICS_FILE).exists() and experiment.featurizer.statistics:
            experiment.featurizer.statistics.save(run.path / STATISTICS_FILE)
        if progress.step and (run.path / ".publishing").exists():
            self._publish()

    @property
    def checkpoint_is_due(self) -> bool:
        return time.monotonic() - self._saved_at > 60 * self._config.checkpoint_minutes

    def step_done(
        self, result: StepResult, rate: float, seconds: float, spent: dict[str, float], passes: float
    ) -> None:
        window = self._window
        window.seconds += seconds
        window.audio_seconds += result.tally[SECONDS]
        window.shares = {name: window.shares.get(name, 0) + value for name, value in spent.items()}
        if result.changes_weights:
            window.loss, window.labels = window.loss + result.tally[LOSS], window.labels + result.tally[LABELS]
            window.latest = {"learning_rate": rate, "gradient_norm": result.gradient_norm}
            self._loss, self._speed = window.loss / window.labels, window.audio_seconds / window.seconds
        if self._progress.step % self._config.log_every_steps == 0:
            self._write_window()
        self.advance(passes, self._status())

    def _status(self) -> str:
        status = f"pass {self._progress.pass_index + 1}/{self._config.num_passes}  loss {self._loss:.3f}"
        if self._score:
            status += f"  dev WER {self._score.words.rate:.1%} CER {self._score.characters.rate:.1%}"
        return f"{status}  {self._speed:.0f}x real time"

    def _write_window(self) -> None:
        window, self._window = self._window, _Window()
        if window.labels:
            row = {"loss": self._loss, **window.latest, "audio_seconds_per_second": self._speed}
            row |= {f"{name}_share": value / window.seconds for name, value in window.shares.items()}
            self._record(
                row | ({"bytes_per_step": self._strategy.bytes_per_step} if self._strategy.trainers > 1 else {})
            )

    def _record(self, values: dict[str, float]) -> None:
        rounded = {name: float(f"{value:.6g}") for name, value in values.items()}
        self._run.record({"step": self._progress.step, "pass": self._progress.pass_index + 1, **rounded})
        self._progress.metric_rows = len(self._run.rows)

    def pass_done(self, score: DevScore | None) -> None:
        self._write_window()
        self._score = score
        if score:
            self._record({"dev_loss": score.loss, "dev_wer": score.words.rate, "dev_cer": score.characters.rate})
        log.info("%s%s", self._status(), "  (best so far)" if self._progress.best_step == self._progress.step else "")

    def save(self, optimizer_state: dict[str, Array], last: bool) -> None:
        if last:
            self._write_window()
        # Marks that best/ and latest/ lag behind the checkpoint, in case we are killed in between.
        (self._run.path / ".publishing").touch()
        self._saver.save(self._run.checkpoint_path(self._progress.step), self._progress, optimizer_state)
        self._publish()
        self._run.prune(self._progress.step, self._config.keep_checkpoints)
        self._saved_at = time.monotonic()
        if last or self._saved_at - self._reported_at > _REPORT_SECONDS:
            self._write_report()

    def _publish(self) -> None:
        if self._progress.best_step == self._progress.step:
            self._saver.publish(self._run.path / "best")
        self._saver.publish(self._run.path / "latest")
        (self._run.path / ".publishing").unlink(missing_ok=True)

    def _write_report(self) -> None:
        dev, hypotheses = self._experiment.dev, self._score.hypotheses if self._score else {}
        clips = [(clip := dev[index], clip.text or "", text) for index, text in hypotheses.items()] if dev else []
        by_characters = self._config.error_rate_type == "cer"
        title = self._run.path.resolve().name
        write_report(
            self._run.path / "report.html", clips, title=title, metrics=self._run.rows, by_characters=by_characters
        )
        self._reported_at = time.monotonic()
