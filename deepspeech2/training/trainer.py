"""Sets one trainer up, runs the loop, and says how it ended."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass

from threadpoolctl import threadpool_limits

from deepspeech2.config import Config
from deepspeech2.data_utils.augment import greatest_stretch
from deepspeech2.data_utils.loader import BatchLoader
from deepspeech2.data_utils.workers import WorkerPool
from deepspeech2.errors import DeepSpeech2Error
from deepspeech2.machine import usable_cores
from deepspeech2.models.factory import choose_ops
from deepspeech2.models.runtime import keep_freed_memory, select_device
from deepspeech2.models.weights import start_from
from deepspeech2.progress import log, progress_bar
from deepspeech2.training import memory
from deepspeech2.training.checkpoint import Saver
from deepspeech2.training.experiment import Experiment, prepare
from deepspeech2.training.learner import Learner
from deepspeech2.training.loop import Loop
from deepspeech2.training.origin import Origin, find_origin
from deepspeech2.training.recorder import Recorder
from deepspeech2.training.run_folder import Progress, RunFolder
from deepspeech2.training.signals import StopRequest
from deepspeech2.training.strategy import Strategy


@dataclass(frozen=True)
class Resources:
    """One trainer's share of its machine."""

    on_gpu: bool
    threads: int
    workers: int

    @classmethod
    def claim(cls, config: Config, local_index: int) -> "Resources":
        on_gpu = select_device(config.training.use_gpu, local_index)
        cores = max(usable_cores() // config.distributed.trainer_count, 1)
        workers = config.data.num_proc_data
        if workers is None:
            workers = max(cores - 1, 1) if on_gpu else 0 if cores == 1 else -(-cores // 6)
        return cls(on_gpu, config.training.threads or min(cores, 16), workers)


@contextmanager
def _quiet(silent: bool) -> Iterator[None]:
    """Every trainer finds the same faults in the data; the chief speaks for all."""
    level = log.level
    log.setLevel(logging.ERROR if silent else level)
    try:
        yield
    finally:
        log.setLevel(level)


def run_trainer(config: Config, strategy: Strategy, resources: Resources) -> None:
    try:
        _run(config, strategy, resources)
    except MemoryError as error:
        raise DeepSpeech2Error(
            "Memory ran out. Lower --batch_size or data.batch_seconds, and run the same command again to resume."
        ) from error


def _run(config: Config, strategy: Strategy, resources: Resources) -> None:
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, "blas"))
        run = (
            stack.enter_context(closing(RunFolder(str(config.training.output_model_dir))))
            if strategy.is_chief
            else None
        )
        origin = find_origin(config, run) if run else None
        with _quiet(not strategy.is_chief):
            experiment = prepare(config, origin, strategy, resources.workers, stack)
            loop = _build_loop(experiment, origin, run, strategy, resources, stack)
        progress, had_work = loop.progress, not (loop.is_complete or loop.at_step_limit)
        if loop.recorder:
            loop.recorder.begin()
            if had_work:
                _announce(loop, resources)
            bar = progress_bar("training", experiment.config.training.num_passes, progress.pass_index)
            loop.recorder.advance = stack.enter_context(bar)
        loop.run()
    if run:
        _conclude(loop, run, had_work)


def _build_loop(
    experiment: Experiment,
    origin: Origin | None,
    run: RunFolder | None,
    strategy: Strategy,
    resources: Resources,
    stack: ExitStack,
) -> Loop:
    config, classes, trainers_here = (
        experiment.config,
        len(experiment.vocabulary) + 1,
        experiment.config.distributed.trainer_count,
    )
    worst = experiment.sampler.worst_batch(strategy.trainers) * greatest_stretch(config.augment)
    if config.training.check_memory and not resources.on_gpu:
        memory.check_estimate(config, classes, worst, resources.workers, trainers_here)
    cache_bytes = config.data.cache_gb * (1 << 30) / trainers_here
    loader = stack.enter_context(
        closing(BatchLoader(experiment.train, experiment.dev, config, experiment.featurizer, cache_bytes))
    )
    keep_freed_memory()
    pool = stack.enter_context(WorkerPool(loader, resources.workers))
    ops = choose_ops(resources.on_gpu, resources.threads, config.training.fast_kernels, config.training.mixed_precision)
    learner = Learner(config, classes, ops)
    saver, state = Saver(config, experiment.vocabulary, experiment.featurizer, learner), {}
    if origin and origin.model and origin.progress:
        state = saver.restore(origin.model)
    elif origin and origin.model:
        start_from(learner.network, experiment.vocabulary, origin.model)
        learner.restart_average()
    progress = Progress(**strategy.from_chief(lambda: asdict((origin and origin.progress) or Progress())))
    if progress.data_digest not in ("", experiment.train.digest):
        log.warning("the training data has changed since the checkpoint, so its pass starts again.")
        progress.batch_index = progress.skipped_in_pass = 0
    progress.data_digest, progress.bad_steps_in_a_row = experiment.train.digest, 0
    strategy.start(config.optimizer, learner.flat, learner.kernels, learner.shared_tensors(), state)
    del state
    if config.training.check_memory:
        memory.try_worst_batch(config, learner, worst)
    recorder = Recorder(run, experiment, saver, strategy, progress) if run else None
    return Loop(experiment, learner, strategy, pool, progress, recorder, stack.enter_context(StopRequest()))


def _announce(loop: Loop, resources: Resources) -> None:
    experiment, progress = loop.experiment, loop.progress
    device = "a GPU" if resources.on_gpu else f"{resources.threads} CPU thread{'s' * (resources.threads > 1)}"
    log.info(
        "Training %.1f million weights on %d clips (%.2f hours, %d symbols) for %d passes, on %s.",
        *(loop.learner.flat.layout.size / 1e6, len(experiment.train), experiment.train.durations.sum() / 3600),
        *(len(experiment.vocabulary), experiment.config.training.num_passes),
        device if loop.strategy.trainers == 1 else f"{loop.strategy.trainers} trainers with {device} each",
    )
    if progress.step:
        log.info(
            "Resuming at step %d: pass %d, batch %d.", progress.step, progress.pass_index + 1, progress.batch_index + 1
        )


def _conclude(loop: Loop, run: RunFolder, had_work: bool) -> None:
    config, progress = loop.experiment.config.training, loop.progress
    if not had_work:
        limit = "--max_steps" if not loop.is_complete else "--num_passes"
        log.info("%s is already at step %d. Raise %s to train further.", run.path, progress.step, limit)
    elif loop.is_complete and progress.pass_index < (config.num_passes or 0):
        log.info("Stopped early: the dev error has not improved for %d passes.", progress.passes_since_best)
    if progress.best_score:
        name = str(config.error_rate_type).upper()
        log.info(
            "Best dev %s: %.2f%%, at step %d, in %s",
            name,
            100 * progress.best_score[0],
            progress.best_step,
            run.path / "best",
        )
    else:
        log.info("The model at step %d is in %s", progress.step, run.path / "latest")
