"""The training loop. Every trainer runs it and takes the same decisions, from values that all of them share."""

import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from deepspeech2.base.errors import DeepSpeech2Error, Interrupted
from deepspeech2.base.progress import log
from deepspeech2.data_utils.loader import Batch, Request
from deepspeech2.training.checkpoint import Checkpointer
from deepspeech2.training.clock import Clock
from deepspeech2.training.console import Console
from deepspeech2.training.experiment import Experiment
from deepspeech2.training.learner import Learner
from deepspeech2.training.metrics_log import MetricsLog, StepTime
from deepspeech2.training.optimizer import Update, learning_rate
from deepspeech2.training.progress import Progress
from deepspeech2.training.signals import StopRequest
from deepspeech2.training.strategy import (
    LABELS,
    LOSS,
    SAVE_REQUESTS,
    SECONDS,
    SKIPPED,
    STOP_SIGNALS,
    TIME_SHARE,
    TOTALS_SIZE,
    StepResult,
    Strategy,
    Totals,
)
from deepspeech2.training.validation import DevScore, LoadBatches, validate

# With a time limit, no more than this share of it goes to epochs that run an encoder's frozen layers anew.
_MOST_ENCODING_SHARE = 0.5


@dataclass(frozen=True)
class Outputs:
    """What the main trainer alone writes to."""

    checkpoints: Checkpointer
    metrics: MetricsLog
    console: Console


@dataclass
class Loop:
    """Trains from `progress` to the end, and keeps `progress` up to date."""

    experiment: Experiment
    learner: Learner
    strategy: Strategy
    load: LoadBatches
    progress: Progress
    outputs: Outputs | None
    stop: StopRequest
    clock: Clock | None  # The main trainer's, with `training.minutes`.
    _stopping: bool = False

    @property
    def _has_work(self) -> bool:
        return self.progress.has_work(self.experiment.config.training)

    @property
    def _is_over(self) -> bool:
        return self._stopping or not self._has_work

    def run(self) -> None:
        """Raises `Interrupted`, after saving, if a signal asked any rank to stop."""
        experiment, training = self.experiment, self.experiment.config.training
        # On a dev set that it has heard, the starting model would win unfairly. --max_steps may end before any epoch.
        is_fair = experiment.dev and not experiment.heard_dev_clips and not training.max_steps
        is_fine_tuning = training.init_model_path and not training.init_only_encoder
        if is_fine_tuning and is_fair and not (self.progress.step or self.progress.best_score):
            self._score_the_start()
        while not self._is_over:
            if self._train_pass():
                self._close_pass()
            self._save()
        interrupted = self._stopping and self._has_work
        self.strategy.finish(interrupted)
        if interrupted:
            message = f"Stopped and saved at step {self.progress.step}. Run the same command again to resume."
            raise Interrupted(message, self.stop.signal_number or signal.SIGTERM)

    def _save(self) -> None:
        optimizer_state = self.strategy.optimizer_state()
        if not self.outputs:
            return
        if self._is_over:
            self.outputs.metrics.close_window()
        started = time.monotonic()
        self.outputs.checkpoints.save(optimizer_state)
        if self.clock:
            self.clock.note_saving(time.monotonic() - started)
        if self._is_over or self.outputs.metrics.report_is_due:
            self.outputs.metrics.write_report()

    def _train_pass(self) -> bool:
        """Whether the epoch reached its end, or the end of the time."""
        progress, strategy, sampler = self.progress, self.strategy, self.experiment.sampler
        plan, share_before = sampler.rest_of_pass(progress.pass_index, progress.earlier_batchings)
        shares = (sampler.share(batch, strategy.trainer, strategy.trainers) for batch in plan[progress.batch_index :])
        batches = self.load(Request(share, self._pass_to_augment_as()) for share in shares)
        while progress.batch_index < len(plan):
            if self._is_over:
                return False
            count = min(self.experiment.config.optimizer.accumulate_batches, len(plan) - progress.batch_index)
            share_done = share_before + (1 - share_before) * (progress.batch_index / len(plan))
            update = self._next_update(progress.passes_done + share_done)
            result, took = self._step(batches, count, update)
            if self.outputs:
                self.outputs.metrics.step_done(result, update.learning_rate, took)
                passes_done = progress.passes_done + share_done + (1 - share_before) * count / len(plan)
                self.outputs.console.step_done(result, took, passes_done)
            if self.clock:
                self.clock.note_step(took.total, result.totals[SECONDS])
            self._stopping = bool(result.totals[STOP_SIGNALS])
            if progress.time_share >= 1:
                break
            if result.totals[SAVE_REQUESTS] and progress.batch_index < len(plan) and not self._is_over:
                self._save()
        return not self._stopping

    def _pass_to_augment_as(self) -> int:
        progress = self.progress
        copies = progress.copies_made
        return progress.first_pass + progress.passes_done % copies if copies else progress.pass_index

    def _next_update(self, passes_done: float) -> Update:
        config, number = self.experiment.config, self.progress.updates + 1
        share_done = max(passes_done / (config.training.num_passes or 1), self.progress.time_share)
        scheduled = learning_rate(config.optimizer, number, share_done)
        final = config.optimizer.learning_rate * config.optimizer.final_rate_share
        return Update(number, self.progress.plateau.annealed(scheduled, final, passes_done))

    def _step(self, batches: Iterator[Batch], count: int, update: Update) -> tuple[StepResult, StepTime]:
        """One update of the weights, from the next `count` batches."""
        progress, strategy = self.progress, self.strategy
        started, data_seconds = time.perf_counter(), 0.0
        communicating, waiting = strategy.seconds_communicating, strategy.seconds_waiting
        dropout_random = np.random.default_rng(
            [self.experiment.config.training.seed, progress.step, strategy.trainer, 1]
        )
        totals = np.zeros(TOTALS_SIZE)
        self.learner.begin_step()
        for _ in range(count):
            asked = time.perf_counter()
            batch = next(batches)
            data_seconds += time.perf_counter() - asked
            self._add_batch(batch, totals, dropout_random)
        totals[STOP_SIGNALS] = bool(self.stop.signal_number)
        totals[SAVE_REQUESTS] = bool(self.outputs and self.outputs.checkpoints.is_due)
        totals[TIME_SHARE] = self.clock.share() if self.clock else 0.0
        result = strategy.step(np.concatenate([totals, self.learner.moment_sums]), update)
        progress.step, progress.batch_index = progress.step + 1, progress.batch_index + count
        progress.time_share = max(progress.time_share, float(result.totals[TIME_SHARE]))
        self._account_for(result)
        parts = {
            "data": data_seconds,
            "communication": strategy.seconds_communicating - communicating,
            "waiting": strategy.seconds_waiting - waiting,
        }
        return result, StepTime(time.perf_counter() - started, parts)

    def _add_batch(self, batch: Batch, totals: Totals, random: np.random.Generator) -> None:
        totals[SKIPPED] += sum(skip.kind == "audio" for skip in batch.skipped.values())
        if batch.features:
            labels = [self.experiment.vocabulary.encode(text) for text in batch.texts]
            totals[LOSS] += self.learner.add_gradient(batch.features, labels, random)
            totals[LABELS] += sum(map(len, labels))
            totals[SECONDS] += sum(batch.seconds)

    def _account_for(self, result: StepResult) -> None:
        config, progress = self.experiment.config, self.progress
        if result.changes_weights:
            progress.updates, progress.bad_steps_in_a_row = progress.updates + 1, 0
            progress.loss_in_pass += float(result.totals[LOSS])
            progress.labels_in_pass += float(result.totals[LABELS])
            self.learner.finish_step(result.totals[TOTALS_SIZE:], progress.updates)
        elif not result.is_finite:
            progress.bad_steps_in_a_row += 1
            if self.outputs:
                log.warning("step %d is skipped: its loss or gradient is not finite.", progress.step)
            if progress.bad_steps_in_a_row >= config.training.max_bad_steps:
                raise DeepSpeech2Error(
                    f"{progress.bad_steps_in_a_row} steps in a row had a loss or gradient that is not finite. Nothing "
                    "from them was saved. Lower --learning_rate, and run `deepspeech2 check` on the data."
                )
        progress.skipped_in_pass += int(result.totals[SKIPPED])
        if problem := self.experiment.train.too_many_skipped(progress.skipped_in_pass, config):
            raise DeepSpeech2Error(problem)

    def _close_pass(self) -> None:
        """Score the dev set and move on to the next epoch, unless a signal cuts the scoring short."""
        score = None
        if self.experiment.dev:
            if (score := self._score_dev()) is None:
                return
            self._judge(score)
        if self.outputs:
            self.outputs.metrics.pass_done(score)
            self.outputs.console.pass_done(score)
        self.progress.pass_index += 1
        self.progress.restart_pass()
        if minutes := self.experiment.config.training.minutes:
            self._mind_the_time(minutes)

    def _mind_the_time(self, minutes: float) -> None:
        """Between two epochs: end the run, or stop making new augmented copies, if the time calls for it."""
        config, progress = self.experiment.config, self.progress
        progress.time_share = max(progress.time_share, self.strategy.broadcast(self.clock and self.clock.share()))
        if progress.time_share >= 1:
            progress.minutes_used_up = minutes
        passes, encoder = progress.passes_done, config.model.encoder
        stores_copies = encoder and not encoder.train_convolutions and passes < (config.data.augmented_copies or 0)
        if stores_copies and not progress.copies_made:
            share_after_another = progress.time_share * (passes + 1) / passes
            progress.copies_made = passes if share_after_another > _MOST_ENCODING_SHARE else None

    def _score_the_start(self) -> None:
        """The starting model is best/ until an epoch beats it, so that fine-tuning never makes things worse."""
        if score := self._score_dev():
            self.progress.best_score, self.progress.best_step = score.summary, 0
            if self.outputs:
                self.outputs.metrics.note_best(score)
                self.outputs.console.start_scored(score)
            self._save()

    def _score_dev(self) -> DevScore | None:
        """None if a signal cut the scoring short."""
        started = time.monotonic()
        with self.learner.averaged() as network:
            score = validate(network, self.experiment, self.load, self.strategy, lambda: bool(self.stop.signal_number))
        if score is None:
            self._stopping = True
            return None
        self._require_comparable(score)
        if self.clock:
            self.clock.note_scoring(time.monotonic() - started)
        return score

    def _require_comparable(self, score: DevScore) -> None:
        """A score on fewer clips could beat a better model's. So the run saves and stops."""
        dev, scored, earlier = self.experiment.dev, len(score.evaluation.clips), self.progress.dev_clips
        assert dev is not None
        problem = dev.too_many_skipped(len(dev) - scored, self.experiment.config)
        if not scored or (not problem and earlier not in (0, scored)):
            problem = f"{dev.name}: {scored} of its {len(dev)} clips could be read, so this epoch cannot be judged."
        if problem:
            self._stopping = True
            self._save()
            self.strategy.gather(None)  # No rank may end the job while the main trainer is still saving.
            raise DeepSpeech2Error(
                f"{problem} The run is saved at step {self.progress.step}. Restore the recordings or take them out of "
                "the manifest, and run the same command again."
            )
        self.progress.dev_clips = scored

    def _judge(self, score: DevScore) -> None:
        config, progress = self.experiment.config.training, self.progress
        progress.passes_since_best += 1
        if score.beats(progress.best_score):
            progress.best_score, progress.best_step, progress.passes_since_best = score.summary, progress.step, 0
            progress.best_is_another = False
        if config.plateau_passes and config.num_passes:
            cer, passes_done = score.evaluation.cer, progress.passes_done + 1
            progress.plateau.observe(cer, score.loss, passes_done, config.plateau_passes, config.num_passes)
