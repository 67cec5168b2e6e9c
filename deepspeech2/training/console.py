"""What the main trainer tells the user: what will run, a line for each epoch, and how the run ended."""

from collections.abc import Callable

from deepspeech2.base.progress import log
from deepspeech2.base.run_folder import RunFolder
from deepspeech2.config.request import TrainingRequest
from deepspeech2.text.normalizer import counted
from deepspeech2.training.experiment import Experiment
from deepspeech2.training.metrics_log import StepTime
from deepspeech2.training.progress import Progress
from deepspeech2.training.resources import Resources
from deepspeech2.training.starting_point import StartingPoint
from deepspeech2.training.strategy import SECONDS, StepResult, Strategy
from deepspeech2.training.validation import DevScore

# The trainer is starved if it waits for data for this share of a stretch of so many seconds.
_STARVED_SHARE, _STARVED_SECONDS = 0.3, 60
_KEYS_NAMED = 8
_LITTLE_DATA_HOURS = 10


def describe_start(request: TrainingRequest, start: StartingPoint, experiment: Experiment) -> None:
    """Say what the run starts from, where that is not what the config alone would suggest."""
    config, hours = experiment.config, float(experiment.train.durations.sum()) / 3600
    for notice in start.plan.notices:
        log.info("%s", notice)
    for doubt in start.plan.doubts:
        log.warning("%s", doubt)
    if start.progress:
        asked, kept = request.shared_settings(), TrainingRequest(config=config).shared_settings()
        keys = [key for key, value in asked.items() if value not in (None, kept.get(key))]
        if keys and request.gives("preset") and not config.training.init_model_path:
            named = ", ".join(keys[:_KEYS_NAMED]) + (" and more" if len(keys) > _KEYS_NAMED else "")
            log.info("Resuming with the run's own %s, where a new run would differ. --set changes a key.", named)
    elif start.plan.encoder and (encoder := config.model.encoder):
        log.info(
            "Starting from %s (licence: %s): %d of its %d layers are kept, and %d of those trained, under %s.",
            *(encoder.name, encoder.licence or "not stated", encoder.kept_layers, encoder.shape.layers),
            encoder.trained_layers,
            "its own CTC layer" if encoder.own_ctc_layer else "a new CTC layer",
        )
    elif start.model and config.training.init_only_encoder:
        log.info("Starting from the encoder of %s, under new layers.", start.model.folder)
    elif start.model:
        log.info("Starting from %s, with its layers, features and text normaliser.", start.model.folder)
    elif not request.gives("preset") and hours < _LITTLE_DATA_HOURS:
        log.info(
            "With %.1f hours of speech, --config pretrained usually makes far fewer errors. It starts from a model "
            "that it downloads once, and gives a larger model that cannot stream.",
            hours,
        )


def share_done(progress: Progress, experiment: Experiment, passes_done: float) -> float:
    """How much of the run lies behind it after `passes_done` epochs of its schedule, from 0 to 1."""
    return max(passes_done / progress.last_pass(experiment.config.training), progress.time_share)


class Console:
    """`advance(share, status)` moves the progress bar, whose total is 1."""

    def __init__(
        self, experiment: Experiment, progress: Progress, resources: Resources, advance: Callable[[float, str], None]
    ) -> None:
        self._experiment, self._progress, self._resources, self._advance = experiment, progress, resources, advance
        self._dev_rates = ""
        self._share = share_done(progress, experiment, progress.passes_done)
        self._seconds = self._audio_seconds = 0.0  # Of this epoch.
        self._watches_data = resources.on_gpu or resources.workers > 0
        self._stretch_seconds = self._data_seconds = 0.0

    def announce(self, weights: int, strategy: Strategy) -> None:
        """Say what is about to be trained, with how many `weights`, and how."""
        experiment, progress, config = self._experiment, self._progress, self._experiment.config.training
        device = "a GPU" if self._resources.on_gpu else counted(self._resources.threads, "CPU thread")
        may_end_early = config.minutes or (experiment.dev and (config.plateau_passes or config.patience_passes))
        log.info(
            "Training %.1f million weights on %d clips (%.2f hours, %d symbols) for %s%d epochs%s, on %s. "
            "Strategy: %s.",
            *(weights / 1e6, len(experiment.train), experiment.train.durations.sum() / 3600),
            *(len(experiment.vocabulary), "up to " if may_end_early else "", config.num_passes),
            f" within {config.minutes:.3g} min" if config.minutes else "",
            device if strategy.trainers == 1 else f"{strategy.trainers} trainers with {device} each",
            strategy.description,
        )
        if progress.step:
            batch = progress.batch_index + sum(done for _, done in progress.earlier_batchings)
            log.info("Resuming at step %d: epoch %d, batch %d.", progress.step, progress.passes_done + 1, batch + 1)

    def step_done(self, result: StepResult, took: StepTime, passes_done: float) -> None:
        """Move the bar on. `passes_done` has the fraction of the present epoch."""
        self._seconds += took.total
        self._audio_seconds += result.totals[SECONDS]
        before, self._share = self._share, share_done(self._progress, self._experiment, passes_done)
        self._advance(self._share - before, self._status())
        if self._watches_data:
            self._watch_data(took)

    def start_scored(self, score: DevScore) -> None:
        log.info("The starting model has a %s. It stays the best until an epoch beats it.", _dev_rates(score))

    def pass_done(self, score: DevScore | None) -> None:
        """Print the epoch's line. Its loss is the mean over the whole epoch."""
        progress = self._progress
        if score:
            self._dev_rates = _dev_rates(score)
        log.info("%s%s", self._status(), "  (best so far)" if progress.is_best else "")
        self._seconds = self._audio_seconds = 0.0
        if progress.plateau.annealing and progress.plateau.annealing[0] == progress.passes_done + 1:
            log.info(
                "The dev error has stopped falling. Lowering the learning rate, to end after epoch %d.",
                progress.plateau.annealing[1],
            )

    def _status(self) -> str:
        loss = self._progress.pass_loss
        parts = (
            f"epoch {self._progress.passes_done + 1}/{self._experiment.config.training.num_passes}",
            "" if loss is None else f"loss {loss:.3f}",
            self._dev_rates,
            f"{self._audio_seconds / self._seconds:.0f}x real time" if self._seconds else "",
        )
        return "  ".join(filter(None, parts))

    def _watch_data(self, took: StepTime) -> None:
        self._stretch_seconds += took.total
        self._data_seconds += took.parts["data"]
        if self._stretch_seconds < _STARVED_SECONDS:
            return
        if (share := self._data_seconds / self._stretch_seconds) > _STARVED_SHARE:
            self._watches_data = False
            log.warning(
                "the trainer waits for data %.0f%% of the time, with %s. One CPU core prepares about 800 seconds of "
                "audio a second. Give the job more cores and raise --num_proc_data (on a cluster: NUM_CPU above "
                "NUM_GPU, with cloud.allow_unmatched), keep the audio on a local disk, or use fewer augment.steps.",
                *(100 * share, counted(self._resources.workers, "data worker")),
            )
        self._stretch_seconds = self._data_seconds = 0.0


def _dev_rates(score: DevScore) -> str:
    evaluation = score.evaluation
    return "dev " + " ".join(
        f"{kind.upper()} {evaluation.counts(kind).rate:.1%}" for kind in evaluation.meaningful_rates
    )


def conclude(folder: RunFolder, experiment: Experiment, progress: Progress, had_work: bool) -> None:
    """Say why the run ended, and where its model is. `had_work` is False if it had ended before this start."""
    config = experiment.config.training
    passes_left = progress.passes_done < (config.num_passes or 0)
    annealing = progress.plateau.annealing
    if annealing and progress.passes_done >= annealing[1]:
        log.info(
            "Stopped early, after %d of %d epochs, since the dev error had stopped falling. To train further, raise "
            "--num_passes, or --set training.plateau_passes=null.",
            *(progress.passes_done, config.num_passes),
        )
    elif passes_left and progress.is_out_of_time(config):
        log.info(
            "The time ran out in epoch %d of %d, after %s. To train further, raise --minutes.",
            *(progress.passes_done, config.num_passes, counted(progress.updates, "update")),
        )
    elif passes_left and progress.is_out_of_patience(config):
        log.info("Stopped early: the dev error has not improved for %d epochs.", progress.passes_since_best)
    elif not had_work:
        limit = "--max_steps" if passes_left else "--num_passes"
        log.info("%s is already at step %d. Raise %s to train further.", folder.path, progress.step, limit)
    if not progress.best_score:
        log.info("The model at step %d is in %s", progress.step, folder.latest)
        return
    rates = f"{str(config.error_rate_type).upper()}: {progress.best_score[0]:.2%}"
    if config.error_rate_type != "cer":
        rates += f" (CER {progress.best_score[1]:.2%})"
    remark = ""
    if experiment.dev and experiment.heard_dev_clips:
        remark = (
            f". The model has trained on {experiment.heard_dev_clips} of the {len(experiment.dev)} dev clips, so "
            "expect more errors on speech that it has not heard."
        )
    elif progress.best_step == 0:
        remark = f". That is the starting model: no epoch beat it. The newest weights are in {folder.latest}"
    log.info("Best dev %s, at step %d, in %s%s", rates, progress.best_step, folder.best, remark)
