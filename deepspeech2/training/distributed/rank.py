"""The process of one rank. Its node's supervisor starts it, and reads its outcome from a file."""

import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

import psutil

from deepspeech2 import __version__
from deepspeech2.config import Config
from deepspeech2.config.loader import flatten
from deepspeech2.errors import DeepSpeech2Error, Interrupted
from deepspeech2.launch import exit_with_parent
from deepspeech2.machine import usable_cores
from deepspeech2.progress import log, show_notices
from deepspeech2.topology import Topology
from deepspeech2.training.distributed.outcome import JobEnded, Outcome
from deepspeech2.training.job import topology_of

# Settings that may differ from node to node. The data behind the paths is compared once it has been read.
_LOCAL_PREFIXES = ("cloud.", "distributed.", "data.num_proc_data", "data.cache_gb", "training.output_model_dir")
_LOCAL_SUFFIXES = ("_manifest", "_path", ".use_gpu", ".threads", ".fast_kernels", ".check_memory", ".steps")
_ending = threading.Lock()


def _facts(config: Config, topology: Topology) -> dict[str, Any]:
    settings = flatten(config.model_dump(mode="json"))
    facts = {
        key: value
        for key, value in settings.items()
        if not key.startswith(_LOCAL_PREFIXES) and not key.endswith(_LOCAL_SUFFIXES)
    }
    facts["augment.steps"] = [
        step | {"params": {key: value for key, value in step["params"].items() if not key.endswith("_path")}}
        for step in settings["augment.steps"]
    ]
    return facts | asdict(topology) | {"deepspeech2 version": __version__}


def _end(outcome_file: Path, outcome: Outcome) -> NoReturn:
    """Skips the interpreter's clean-up, in which gloo's threads hang or complain about peers that have left."""
    with _ending:
        with suppress(OSError, psutil.Error):
            outcome_file.write_text(outcome.to_json())
            for child in psutil.Process().children():
                child.kill()
            sys.stderr.flush()
        os._exit(outcome.exit_code)


def _stop_before_training(number: int, _: object) -> NoReturn:
    raise JobEnded(Outcome("failed", 128 + number, "Stopped before training began."))


def _play_role(config: Config, topology: Topology, rank: int, membership: Any) -> None:
    from deepspeech2.models.factory import choose_ops
    from deepspeech2.models.runtime import select_device
    from deepspeech2.training.distributed.group import Group
    from deepspeech2.training.distributed.mirrored import Mirrored
    from deepspeech2.training.distributed.parameter_server import ServedTrainer, Server
    from deepspeech2.training.signals import StopRequest
    from deepspeech2.training.strategy import Strategy

    if topology.world_size > 1:
        membership.join(_facts(config, topology))
    if topology.is_server(rank):
        select_device(False)
        threads = min(max(usable_cores() // len(topology.ranks_on(topology.node_of(rank))), 1), 4)
        kernels = getattr(choose_ops(False, threads, config.training.fast_kernels), "kernels", None)
        with StopRequest() as stop:
            Server(Group(membership), config.optimizer, kernels, stop).serve()
        return
    from deepspeech2.training.trainer import Resources, run_trainer

    resources = Resources.claim(config, (rank - topology.num_servers) % topology.trainers_per_node)
    kind = ServedTrainer if topology.num_servers else Mirrored
    run_trainer(config, kind(Group(membership)) if topology.world_size > 1 else Strategy(), resources)


def main() -> None:
    folder, rank, parent, log_level = Path(sys.argv[1]), *map(int, sys.argv[2:5])
    exit_with_parent(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The supervisor passes it on as SIGTERM.
    show_notices()
    log.setLevel(log_level)
    config = Config.model_validate_json((folder / "config.json").read_text())
    topology, outcome_file = topology_of(config), folder / f"outcome-{rank}.json"
    if topology.is_server(rank):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from deepspeech2.training.distributed.membership import Membership

    membership = Membership(topology, rank, config.distributed, lambda outcome: _end(outcome_file, outcome))
    signal.signal(signal.SIGTERM, _stop_before_training)
    try:
        _play_role(config, topology, rank, membership)
        _end(outcome_file, Outcome("done"))
    except Interrupted as error:
        _end(outcome_file, Outcome("saved", error.exit_code, str(error)))
    except JobEnded as error:
        outcome = error.outcome
    except DeepSpeech2Error as error:
        outcome = Outcome("failed", error.exit_code, str(error))
    except Exception as error:
        time.sleep(2)  # If a peer's death caused this, the heartbeat thread is about to say whose.
        if os.environ.get("DEEPSPEECH2_DEBUG"):
            traceback.print_exc()
        message = f"{topology.describe(rank)} failed with {type(error).__name__}: {error}"
        outcome = membership.verdict or Outcome("lost", 1, message)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    membership.announce(outcome)
    _end(outcome_file, outcome)
