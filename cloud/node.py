"""What each node of a job runs: stage the data, train, and send the run to its store.

Private to the back ends, which write its command line (see `JobSpec.node_command`).
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import yaml

from deepspeech2.cloud.mirror import LAG_MARK, Mirror, list_checkpoints
from deepspeech2.cloud.scheduler import UNSENT_PREFIX
from deepspeech2.cloud.staging import stage
from deepspeech2.cloud.store import StoreError, is_folder, open_store
from deepspeech2.errors import DeepSpeech2Error
from deepspeech2.files import write_text
from deepspeech2.progress import log, show_notices
from deepspeech2.topology import scheduler_placement

_WATCH_SECONDS = 0.5
_MIRROR_SECONDS = 60  # Between checkpoints, this keeps metrics.jsonl and the report fresh.
_RETRY_SECONDS = (1, 5, 15, 30)


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="deepspeech2.cloud.node")
    for name in ("job", "data_dir", "upload", "model_dir", "settings"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--scratch_dir")
    parser.add_argument("--num_nodes", type=int, required=True)
    parser.add_argument("--server_nodes", type=int, default=0)
    parser.add_argument("train_flags", nargs="*")
    return parser.parse_args(words)


class _Node:
    def __init__(self, job: argparse.Namespace) -> None:
        _, rank, self._master = scheduler_placement(os.environ)
        self._job, self.rank = job, rank or 0
        self._parent = os.getppid()
        self._staging, self._stopping = True, False

    def _on_signal(self, number: int, _: object) -> None:
        if self._staging and not self._stopping:
            self._stopping = True
            raise SystemExit(128 + number)
        self._stopping = True

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        if self._job.scratch_dir:
            os.makedirs(self._job.scratch_dir, exist_ok=True)
        # mkdtemp's folder is new and closed to other users, even where nodes share a disk and a host name.
        private = Path(tempfile.mkdtemp(prefix=f"{self._job.job[-32:]}.node{self.rank}.", dir=self._job.scratch_dir))
        try:
            tempfile.tempdir = str(private.absolute())
            return self._work(private.absolute())
        finally:
            self._staging = False
            shutil.rmtree(private, ignore_errors=True)

    def _work(self, private: Path) -> int:
        job, mirror = self._job, None
        is_chief, trains = self.rank == job.server_nodes, self.rank >= job.server_nodes
        log.info(f"Node {self.rank} of {job.num_nodes}: staging {job.data_dir} in {private}")
        stage(open_store(job.data_dir), job.upload, private / "data", with_shards=trains)
        # The stored names in it are relative, and so resolve against this file's folder.
        write_text(private / "data/config.yaml", yaml.safe_dump(json.loads(job.settings)))
        run = Path(job.model_dir) if is_folder(job.model_dir) else private / "run"
        if is_chief and not is_folder(job.model_dir):
            mirror = Mirror(run, open_store(job.model_dir))
            mirror.restore()
        elif is_chief and not run.is_dir():  # `submit` made it, so a new one would be on a disk that nobody sees.
            raise StoreError(f"{run}: is not there. The nodes must share CLOUD_MODEL_DIR with the submitting machine.")
        self._staging = False
        if not mirror:
            return self._train(private, run)
        with _Sender(mirror, run) as sender:
            code = self._train(private, run)
        try:
            sender.finish()
        except (StoreError, OSError) as error:
            kept = run.rename(private.with_name(UNSENT_PREFIX + private.name))
            where = f"on {socket.gethostname()}, in {kept}"
            raise StoreError(f"{error}\nThe newest state of the run is only {where}.") from error
        log.info(f"The run is stored in {job.model_dir}.")
        return code

    def _train(self, private: Path, run: Path) -> int:
        job = self._job
        command = [sys.executable, "-m", "deepspeech2", "train", f"--config={private}/data/config.yaml"]
        command += [f"--output_model_dir={run}", f"--num_nodes={job.num_nodes}", f"--node_rank={self.rank}"]
        if job.num_nodes > 1:
            command += [f"--master={self._master}", f"--server_nodes={job.server_nodes}"]
        environment = {**os.environ, "TMPDIR": str(private), "PYTHONUNBUFFERED": "1"}
        trainer = subprocess.Popen([*command, *job.train_flags], env=environment, stdin=subprocess.DEVNULL)
        while trainer.poll() is None and not self._stopping and os.getppid() == self._parent:
            time.sleep(_WATCH_SECONDS / 5)
        trainer.terminate()
        code = trainer.wait()
        return code if code >= 0 else 128 - code


class _Sender:
    """Mirrors the run in the background. Training goes on while the store is down."""

    def __init__(self, mirror: Mirror, run: Path) -> None:
        self._mirror, self._run = mirror, run
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending)

    def __enter__(self) -> "_Sender":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._thread.join()

    def _keep_sending(self) -> None:
        sent: list[Path] = []
        due = time.monotonic() + _MIRROR_SECONDS
        while not self._over.wait(_WATCH_SECONDS):
            checkpoints = list_checkpoints(self._run)
            is_saved = checkpoints != sent and not (self._run / LAG_MARK).exists()
            if is_saved or time.monotonic() > due:
                try:
                    self._mirror.sync()
                except (StoreError, OSError) as error:
                    log.warning(f"{error} Training goes on, and the run will be sent again.")
                sent, due = checkpoints, time.monotonic() + _MIRROR_SECONDS

    def finish(self) -> None:
        for pause in _RETRY_SECONDS:
            try:
                return self._mirror.sync()
            except (StoreError, OSError) as error:
                log.warning(f"{error} Trying again in {pause} s.")
                time.sleep(pause)
        return self._mirror.sync()


def main(words: Sequence[str]) -> int:
    show_notices()
    node = _Node(_parse(words))
    try:
        return node.run()
    except (DeepSpeech2Error, OSError) as error:
        log.error(f"error: node {node.rank}: {error}")
        return error.exit_code if isinstance(error, DeepSpeech2Error) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
