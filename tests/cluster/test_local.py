import json
import os
import re
from pathlib import Path

import pytest

from tests.cluster.servers import S3, Sshd, eventually
from tests.cluster.support import AWKWARD, make_clips, processes_of_test, stand_in

pytestmark = pytest.mark.xdist_group("local")


def state(cloud, job):
    return json.loads(cloud("status", job, "--json").out)["state"]


def test_a_parameter_server_job_with_its_data_and_model_on_s3(experiment, use, network, tmp_path):
    s3, noise = use(S3, network), make_clips(tmp_path / "noise", 2, seconds=1)
    step = {"type": "noise", "params": {"min_snr_dB": 40, "max_snr_dB": 50, "noise_manifest_path": str(noise)}}
    (tmp_path / "augment.json").write_text(json.dumps([step]))

    submitted = experiment.pcloud_submit(
        steps=4,
        train_flags=["--augment_conf_path=augment.json"],
        CLOUD_DATA_DIR=s3.location(f"/{AWKWARD}/data"),
        CLOUD_MODEL_DIR=s3.location(f"/{AWKWARD}/model"),
    )
    for name in ("train", "dev", "augment.json", noise):  # The job has its own copies.
        (tmp_path / name).unlink()
    job = submitted.stdout.strip()
    log = experiment.cloud("logs", job, "--follow")

    assert "succeeded" in experiment.cloud("status", job), log
    assert S3.secret not in log + submitted.stderr
    config = (experiment.check_fetched_model(job, steps=4) / "config.yaml").read_text()
    assert "is_local: false" in config and "manifest.noise-" in config
    assert processes_of_test(tmp_path) == [] and os.listdir(tmp_path / "scratch") == []


def test_a_node_refuses_a_shard_that_was_damaged_after_the_upload(submit, tmp_path):
    damage_then_start = stand_in(
        tmp_path / "python",
        f"next(pathlib.Path({str(tmp_path)!r}).glob('store/data/shards/*')).write_text('rot')\n"
        "os.execv(sys.executable, [sys.executable, *sys.argv[1:]])",
    )
    assert ".tar: is damaged" in submit(damage_then_start, "--wait", expect=1).err
    assert os.listdir(tmp_path / "store/model") == [] and os.listdir(tmp_path / "scratch") == []


def test_a_checkpoint_is_sent_at_once_and_a_run_that_cannot_be_sent_is_kept(use, submit, tmp_path):
    remote = tmp_path / "remote"
    stand_in(
        tmp_path / "trainer",
        "run = next(word.partition('=')[2] for word in sys.argv if word.startswith('--output_model_dir'))\n"
        "os.makedirs(run + '/.new'); os.mkdir(run + '/checkpoints'); open(run + '/.new/weights', 'w')\n"
        "os.rename(run + '/.new', run + '/checkpoints/step-1')\n"
        f"listing = pathlib.Path('{remote}/.checksums.json')\n"
        "while not (listing.exists() and 'step-1/weights' in listing.read_text()): time.sleep(0.1)\n"
        f"os.rename('{remote}', '{remote}.gone'); open('{remote}', 'w')\n"
        "pathlib.Path(run, 'config.yaml').write_text('precious')",
    )
    hasty_node = stand_in(
        tmp_path / "python",
        f"from deepspeech2.cloud import node; node._RETRY_SECONDS = (0,); sys.executable = '{tmp_path}/trainer'\n"
        "sys.exit(node.main(sys.argv[3:]))",
    )
    log = submit(
        hasty_node, "--time_limit=50s", "--cloud_model_dir", use(Sshd).location(remote), "--wait", expect=1
    ).err
    kept = re.search(r"Trying again.*the run is only on \S+, in (\S+)\.\n", log, re.DOTALL)[1]
    assert Path(kept, "config.yaml").read_text() == "precious"


@pytest.mark.parametrize(("code", "retries", "starts", "outcome"), [(1, 2, 3, 0), (1, 1, 2, 1), (2, 5, 1, 1)])
def test_a_failed_node_ends_its_peers_and_the_job_is_retried(code, retries, starts, outcome, submit, tmp_path):
    fails_twice = stand_in(
        tmp_path / "python",
        "count = pathlib.Path('job.log').read_text().count('Starting the job again')\n"
        f"if count < 2: sys.exit({code}) if os.environ['PET_NODE_RANK'] == '1' else time.sleep(600)",
    )
    log = submit(fails_twice, "--num_nodes=2", "--retries", retries, "--wait", expect=outcome).err
    assert log.count("Starting the job again") == starts - 1
    assert log.endswith(f"failed (exit code {code})\n" if outcome else "succeeded\n")
    assert processes_of_test(tmp_path) == []


def test_status_logs_and_cancel(submit, cloud, tmp_path):
    leaves_a_child = stand_in(tmp_path / "python", "os.fork(); print(os.environ['NOTE'], flush=True); time.sleep(600)")
    flags = [leaves_a_child, "--job_name", AWKWARD, f"--env=NOTE={AWKWARD}"]
    assert submit(*flags).out == AWKWARD + "\n"
    eventually(lambda: cloud("logs", AWKWARD).out.count(AWKWARD) == 2, "the log")
    assert state(cloud, AWKWARD) == "running" and cloud("status").out.startswith(AWKWARD)
    assert "has that name" in submit(*flags, "--cloud_model_dir", tmp_path / "other", expect=2).err
    assert "writes to" in submit(*flags, "--job_name=second", expect=2).err
    assert "Did you mean" in cloud("cancel", AWKWARD[1:], expect=2).err

    cloud("cancel", AWKWARD)

    assert state(cloud, AWKWARD) == "cancelled"
    assert processes_of_test(tmp_path) == [] and os.listdir(tmp_path / "scratch") == []
    assert "time limit" in submit(*flags, "--time_limit=1s", "--wait", expect=1).err
    assert not list(Path(tmp_path).rglob("expanded"))
