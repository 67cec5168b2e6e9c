"""Sets one trainer up and runs its loop. `_train` is the whole of it, from top to bottom."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from threadpoolctl import threadpool_limits

from deepspeech2.base.errors import DeepSpeech2Error
from deepspeech2.base.progress import log, progress_bar
from deepspeech2.config import Config
from deepspeech2.config.request import TrainingRequest, with_keys
from deepspeech2.data_utils.loader import Batch, BatchLoader, Request
from deepspeech2.data_utils.workers import WorkerPool
from deepspeech2.models.cpu_kernels import Array
from deepspeech2.models.factory import choose_ops
from deepspeech2.models.runtime import is_out_of_memory, keep_freed_memory
from deepspeech2.models.weights import assign, start_from
from deepspeech2.training import memory
from deepspeech2.training.checkpoint import Checkpointer, restore
from deepspeech2.training.clock import Clock
from deepspeech2.training.console import Console, conclude, describe_start, share_done
from deepspeech2.training.experiment import Experiment, prepare_experiment
from deepspeech2.training.frozen_layers import fill_store, standardize_mix, through_frozen_layers
from deepspeech2.training.learner import Learner
from deepspeech2.training.loop import Loop, Outputs
from deepspeech2.training.metrics_log import MetricsLog
from deepspeech2.training.progress import Progress
from deepspeech2.training.resources import Resources
from deepspeech2.training.resume import progress_at, review_best
from deepspeech2.training.run_writer import RunWriter
from deepspeech2.training.signals import StopRequest
from deepspeech2.training.starting_point import StartingPoint, find_starting_point
from deepspeech2.training.strategy import Strategy
from deepspeech2.training.validation import LoadBatches


def run_trainer(request: TrainingRequest, strategy: Strategy, resources: Resources) -> None:
    """Train as one of `strategy`'s trainers, until the run ends."""
    try:
        with ExitStack() as stack:
            stack.enter_context(threadpool_limits({"blas": 1, "openmp": resources.threads}))
            _train(request, strategy, resources, stack)
    except (MemoryError, OSError) as error:
        if not is_out_of_memory(error):
            raise
        raise DeepSpeech2Error(
            "Memory ran out. Lower --batch_size or data.batch_seconds, and run the same command again to resume."
        ) from error


def _train(request: TrainingRequest, strategy: Strategy, resources: Resources, stack: ExitStack) -> None:
    # 1. Resolve the config. Only the main trainer opens the run folder, so the others take the result from it.
    run, start = None, None
    if strategy.is_main:
        run = stack.enter_context(closing(RunWriter(str(request.config.training.output_model_dir))))
        start = find_starting_point(request, run)
    strategy.require_same_device(resources.on_gpu)
    config = _share_config(start.plan.config if start else None, request, strategy)

    # 2. Prepare the data and the network. Workers are forked before the network takes its memory.
    with _quiet(not strategy.is_main):
        experiment = prepare_experiment(config, start, strategy, resources, stack)
        if start:
            describe_start(request, start, experiment)
        needs = memory.Needs.of(experiment, resources, strategy.trainers)
        if config.training.check_memory:
            memory.check_estimate(needs)
        load = _start_loading(experiment, resources.workers, needs.prefetched_batches, stack)
        learner = _make_learner(experiment, resources)
        load = through_frozen_layers(load, learner, config)

    # 3. Take up the starting point.
    progress, rescored_best, optimizer_state = Progress(), None, {}
    if run and start:
        progress = progress_at(start, experiment)
        rescored_best = review_best(run, start, progress, experiment, learner, load)
        optimizer_state = _load_weights(learner, start, progress, experiment, load)

    # 4. Agree across ranks: the main trainer's progress, weights and optimiser state become everyone's.
    progress = Progress.from_record(strategy.broadcast(asdict(progress)))
    strategy.start(config.optimizer, learner.flat, learner.kernels, learner.shared_tensors(), optimizer_state)
    del optimizer_state
    has_work = progress.has_work(config.training)
    if config.training.check_memory and has_work:
        memory.try_worst_batch(needs, learner)

    # 5. Train. Every check has passed, and only now does the run folder change.
    stop = stack.enter_context(StopRequest())
    checkpoints, outputs, clock = None, None, None
    if run and start:
        run.begin()
        _store_config(run, start, config, has_work, dev_has_changed=bool(rescored_best) or not experiment.dev)
        checkpoints = Checkpointer(run, experiment, learner, progress, start)
        checkpoints.begin(best_has_changed=rescored_best is not None)
    if has_work and not progress.updates:
        fill_store(learner, load, experiment, strategy, lambda: bool(stop.signal_number))
    if run and checkpoints:
        if has_work or rescored_best:
            outputs = _open_outputs(run, checkpoints, experiment, progress, strategy, resources, stack)
        if outputs and rescored_best:
            outputs.metrics.note_best(rescored_best)
            outputs.metrics.write_report()
        if outputs and has_work:
            outputs.console.announce(learner.flat.layout.size, strategy)
        if minutes := config.training.minutes:
            dev_seconds = float(experiment.dev.durations.sum()) if experiment.dev else 0.0
            clock = Clock(minutes, request.started_at, dev_seconds, progress)
    Loop(experiment, learner, strategy, load, progress, outputs, stop, clock).run()
    if run:
        conclude(run.folder, experiment, progress, has_work)


def _share_config(resolved: Config | None, request: TrainingRequest, strategy: Strategy) -> Config:
    shared = strategy.broadcast(resolved.model_dump(mode="json") if resolved else None)
    return resolved or request.for_this_node(Config.model_validate(shared))


@contextmanager
def _quiet(silent: bool) -> Iterator[None]:
    """Every trainer finds the same faults in the data, so only the main one names them."""
    level = log.level
    log.setLevel(logging.ERROR if silent else level)
    try:
        yield
    finally:
        log.setLevel(level)


def _start_loading(experiment: Experiment, workers: int, prefetch: int, stack: ExitStack) -> LoadBatches:
    """Starts the data workers. The function that it returns names each clip that it skips, once."""
    config = experiment.config
    cache_bytes = config.data.cache_gb * (1 << 30) / config.distributed.trainer_count
    loader = BatchLoader(experiment.train, experiment.dev, config, experiment.featurizer, cache_bytes)
    stack.enter_context(closing(loader))
    keep_freed_memory()
    pool = stack.enter_context(WorkerPool(loader, workers, prefetch))
    named: set[str] = set()

    def load(requests: Iterable[Request]) -> Iterator[Batch]:
        for batch in pool.map(requests):
            for skip in batch.skipped.values():
                if skip.message not in named:
                    named.add(skip.message)
                    log.warning("skipping %s", skip.message)
            yield batch

    return load


def _make_learner(experiment: Experiment, resources: Resources) -> Learner:
    training = experiment.config.training
    ops = choose_ops(resources.on_gpu, resources.threads, training.fast_kernels, training.mixed_precision)
    return Learner(experiment.config, len(experiment.vocabulary) + 1, ops)


def _load_weights(
    learner: Learner, start: StartingPoint, progress: Progress, experiment: Experiment, load: LoadBatches
) -> dict[str, Array]:
    """Returns the optimiser's state, which is empty unless the run goes on with its schedule."""
    if start.model and progress.updates:
        return restore(learner, start.model, experiment.config.optimizer)

    def start_from_encoder(weights: dict[str, Array], folder: Path) -> None:
        assign(learner.network, weights, folder, keep=learner.network.state_dict().keys() - weights)
        standardize_mix(learner, load, len(experiment.train))

    if start.model and experiment.config.training.init_only_encoder:
        weights = start.model.read_weights()
        start_from_encoder({name: weights[name] for name in weights if name.startswith("encoder.")}, start.model.folder)
    elif start.model:
        start_from(learner.network, experiment.vocabulary, start.model)
    elif (source := start.plan.encoder) and experiment.config.model.encoder:
        start_from_encoder(source.read_encoder(experiment.config.model.encoder), source.folder)
    learner.restart_average()
    return {}


def _store_config(run: RunWriter, start: StartingPoint, config: Config, has_work: bool, dev_has_changed: bool) -> None:
    """config.yaml says how the model was made. So a start that takes no step changes only how best/ was chosen."""
    if has_work or not start.stored_config:
        run.store_config(config)
    elif dev_has_changed and (config.data.dev_manifest or start.stored_config.data.dev_manifest):
        run.store_config(with_keys(start.stored_config, config, ["data.dev_manifest", "training.error_rate_type"]))


def _open_outputs(
    run: RunWriter,
    checkpoints: Checkpointer,
    experiment: Experiment,
    progress: Progress,
    strategy: Strategy,
    resources: Resources,
    stack: ExitStack,
) -> Outputs:
    metrics = stack.enter_context(closing(MetricsLog(run.folder, progress, strategy, experiment)))
    advance = stack.enter_context(progress_bar("training", 1.0, share_done(progress, experiment, progress.passes_done)))
    return Outputs(checkpoints, metrics, Console(experiment, progress, resources, advance))
