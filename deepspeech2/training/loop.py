"""The training loop. Every trainer runs it and takes the same decisions, from values that all of them share."""

import signal
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from deepspeech2.data_utils.loader import Batch, Request
from deepspeech2.data_utils.workers import WorkerPool
from deepspeech2.errors import DeepSpeech2Error, Interrupted
from deepspeech2.progress import log
from deepspeech2.training import strategy as tallies
from deepspeech2.training.experiment import Experiment
from deepspeech2.training.learner import Learner
from deepspeech2.training.optimizer import Update, learning_rate
from deepspeech2.training.recorder import Recorder
from deepspeech2.training.run_folder import Progress
from deepspeech2.training.signals import StopRequest
from deepspeech2.training.strategy import StepResult, Strategy
from deepspeech2.training.validation import validate


@dataclass
class Loop:
    experiment: Experiment
    learner: Learner
    strategy: Strategy
    pool: WorkerPool[Request, Batch]
    progress: Progress
    recorder: Recorder | None  # On the chief only.
    stop: StopRequest
    _stopping: bool = False
    _named: set[str] = field(default_factory=set)

    @property
    def is_complete(self) -> bool:
        config, progress = self.experiment.config.training, self.progress
        out_of_patience = config.patience_passes is not None and progress.passes_since_best >= config.patience_passes
        return out_of_patience or progress.pass_index >= (config.num_passes or 0)

    @property
    def at_step_limit(self) -> bool:
        limit = self.experiment.config.training.max_steps
        return limit is not None and self.progress.step >= limit

    @property
    def _is_over(self) -> bool:
        return self._stopping or self.is_complete or self.at_step_limit

    def run(self) -> None:
        while not self._is_over:
            if self._train_pass():
                self._close_pass()
            self._save()
        interrupted = self._stopping and not (self.is_complete or self.at_step_limit)
        self.strategy.finish(interrupted)
        if interrupted:
            message = f"Stopped and saved at step {self.progress.step}. Run the same command again to resume."
            raise Interrupted(message, self.stop.signal_number or signal.SIGTERM)

    def _save(self) -> None:
        state = self.strategy.optimizer_state()
        if self.recorder:
            self.recorder.save(state, last=self._is_over)

    def _load(self, requests: Iterable[Request]) -> Iterator[Batch]:
        for batch in self.pool.map(requests):
            for skip in batch.skipped.values():
                if skip.message not in self._named:
                    self._named.add(skip.message)
                    log.warning("skipping %s", skip.message)
            yield batch

    def _train_pass(self) -> bool:
        """Whether the pass reached its end."""
        progress, strategy, sampler = self.progress, self.strategy, self.experiment.sampler
        plan, together = sampler.plan(progress.pass_index), self.experiment.config.optimizer.accumulate_batches
        shares = (sampler.share(batch, strategy.trainer, strategy.trainers) for batch in plan[progress.batch_index :])
        batches = self._load(Request(share, progress.pass_index) for share in shares)
        while progress.batch_index < len(plan):
            if self._is_over:
                return False
            result = self._step(batches, min(together, len(plan) - progress.batch_index), len(plan))
            self._stopping = bool(result.tally[tallies.STOP_SIGNALS])
            if result.tally[tallies.SAVE_REQUESTS] and progress.batch_index < len(plan) and not self._is_over:
                self._save()
        return not self._stopping

    def _step(self, batches: Iterator[Batch], count: int, batches_in_pass: int) -> StepResult:
        config, progress, strategy, learner = self.experiment.config, self.progress, self.strategy, self.learner
        started = time.perf_counter()
        spent = {"data": 0.0, "communication": -strategy.seconds_communicating, "waiting": -strategy.seconds_waiting}
        random = np.random.default_rng([config.training.seed, progress.step, strategy.trainer, 1])
        tally = np.zeros(tallies.TALLY_SIZE)
        learner.begin_step()
        for _ in range(count):
            asked = time.perf_counter()
            batch = next(batches)
            spent["data"] += time.perf_counter() - asked
            self._add_batch(batch, tally, random)
        tally[tallies.STOP_SIGNALS] = bool(self.stop.signal_number)
        tally[tallies.SAVE_REQUESTS] = bool(self.recorder and self.recorder.checkpoint_is_due)
        share_done = (progress.pass_index + progress.batch_index / batches_in_pass) / (config.training.num_passes or 1)
        update = Update(progress.updates + 1, learning_rate(config.optimizer, progress.updates + 1, share_done))
        result = strategy.step(np.concatenate([tally, learner.moment_sums]), update)
        progress.step, progress.batch_index = progress.step + 1, progress.batch_index + count
        self._account_for(result)
        if self.recorder:
            spent["communication"] += strategy.seconds_communicating
            spent["waiting"] += strategy.seconds_waiting
            seconds = time.perf_counter() - started
            self.recorder.step_done(result, update.learning_rate, seconds, spent, count / batches_in_pass)
        return result

    def _add_batch(self, batch: Batch, tally: tallies.Tally, random: np.random.Generator) -> None:
        tally[tallies.SKIPPED] += sum(skip.kind == "audio" for skip in batch.skipped.values())
        if batch.features:
            labels = [self.experiment.vocabulary.encode(text) for text in batch.texts]
            tally[tallies.LOSS] += self.learner.add_gradient(batch.features, labels, random)
            tally[tallies.LABELS] += sum(map(len, labels))
            tally[tallies.SECONDS] += sum(batch.seconds)

    def _account_for(self, result: StepResult) -> None:
        config, progress = self.experiment.config, self.progress
        if result.changes_weights:
            progress.updates, progress.bad_steps_in_a_row = progress.updates + 1, 0
            self.learner.finish_step(result.tally[tallies.TALLY_SIZE :], progress.updates)
        elif not result.is_finite:
            progress.bad_steps_in_a_row += 1
            if self.recorder:
                log.warning("step %d is skipped: its loss or gradient is not finite.", progress.step)
            if progress.bad_steps_in_a_row >= config.training.max_bad_steps:
                raise DeepSpeech2Error(
                    f"{progress.bad_steps_in_a_row} steps in a row had a loss or gradient that is not finite. Nothing "
                    "from them was saved. Lower --learning_rate, and run `deepspeech2 check` on the data."
                )
        progress.skipped_in_pass += int(result.tally[tallies.SKIPPED])
        if problem := self.experiment.train.too_many_skipped(progress.skipped_in_pass, config):
            raise DeepSpeech2Error(problem)

    def _close_pass(self) -> None:
        progress, dev, score = self.progress, self.experiment.dev, None
        if dev:
            with self.learner.published() as network:
                score = validate(network, self.experiment, dev, self._load, self.strategy, self.stop)
            if score is None:
                self._stopping = True
                return
            ranking = score.ranking(self.experiment.config.training.error_rate_type)
            progress.passes_since_best += 1
            if progress.best_score is None or ranking < progress.best_score:
                progress.best_score, progress.best_step, progress.passes_since_best = ranking, progress.step, 0
        if self.recorder:
            self.recorder.pass_done(score)
        progress.pass_index, progress.batch_index, progress.skipped_in_pass = progress.pass_index + 1, 0, 0
