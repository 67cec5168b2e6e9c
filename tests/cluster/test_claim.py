"""One writer for a run folder, on stores that have no locks."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from deepspeech2.base.errors import InputError
from deepspeech2.cloud import claim as claim_module
from deepspeech2.cloud.claim import Claim, ClaimLost
from deepspeech2.cloud.mirror import Mirror
from deepspeech2.cloud.store import open_store
from tests.cluster.servers import S3, Sshd, eventually
from tests.cluster.support import node_with_trainer

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("stores")]

QUICK_RENEWALS = "from deepspeech2.cloud import claim; claim.RENEWAL_SECONDS = 0.2"


@pytest.fixture(autouse=True)
def quick_renewals(monkeypatch):
    monkeypatch.setattr(claim_module, "RENEWAL_SECONDS", 0.2)


@pytest.fixture(params=[S3, Sshd])
def location(request, use, tmp_path):
    return use(request.param).location(tmp_path / "run")


def test_another_persons_job_is_refused_until_the_first_has_died(location, submit, cloud, tmp_path, monkeypatch):
    waits_the_first_time = node_with_trainer(
        tmp_path,
        f"if not os.path.exists('{tmp_path}/second'): print('node', os.getppid(), flush=True); time.sleep(600)",
        setup=QUICK_RENEWALS,
    )
    flags = [waits_the_first_time, "--cloud_model_dir", location]
    submit(*flags, "--job_name=first")
    lines = eventually(lambda: cloud("logs", "first").out.split("\nnode ")[1:], "the first job to train")
    (tmp_path / "second").touch()

    with monkeypatch.context() as colleague:
        colleague.setenv("XDG_STATE_HOME", str(tmp_path / "colleague"))
        assert "the job 'first' of" in submit(*flags, "--set=training.seed=2", expect=2).err
        os.kill(int(lines[0]), signal.SIGKILL)
        colleague.setattr(claim_module, "SILENCE_SECONDS", 0)
        submit(*flags, "--wait")
    assert not [name for name in open_store(location).names(".writers") if name.endswith(".json")]


def test_of_jobs_that_start_together_one_wins(location):
    claims = [Claim(location, f"job {number}") for number in range(3)]
    with ThreadPoolExecutor(3) as pool:
        refusals = [future.exception() for future in [pool.submit(claim.take) for claim in claims]]
    for claim in claims:
        claim.release()
    assert sorted(type(refusal).__name__ for refusal in refusals) == [InputError.__name__] * 2 + ["NoneType"]
    assert [name for name in open_store(location).names() if name.endswith(".json")] == []


def test_jobs_that_make_the_same_folder_together_all_write_to_it(use, tmp_path):
    location = use(Sshd).location(tmp_path / "a/b/c/d/e/f")
    names = ["0", "1", "2", "3"]
    all_connected = threading.Barrier(len(names), timeout=60)

    def write(name):
        store = open_store(location)
        store.stamp(name)
        all_connected.wait()
        store.write(name, b"text")

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(write, names))
    assert open_store(location).names() == names


def test_a_job_writes_to_a_bucket_that_another_made_a_moment_earlier(use, tmp_path):
    location = use(S3).location(tmp_path)
    store = open_store(location)

    def too_early(*_):  # The test server never says so, since it makes a bucket for any upload.
        del store._upload
        open_store(location).write("first", b"text")
        raise FileNotFoundError("The specified bucket does not exist")

    store._upload = too_early
    store.write("second", b"text")
    assert store.names() == ["first", "second"]


def test_a_job_that_was_cut_off_writes_nothing_over_its_successor(tmp_path, monkeypatch):
    store = open_store(str(tmp_path / "remote"))
    monkeypatch.setattr(claim_module, "SILENCE_SECONDS", 0)
    monkeypatch.setattr(Claim, "_keep_renewing", lambda claim: None)
    mirrors = []
    for name in ("cut off", "successor"):
        claim = Claim(store.location, name)
        claim.take()
        mirrors.append(Mirror(tmp_path / name, store, claim.check))
        mirrors[-1].restore()
        (tmp_path / name / "config.yaml").write_text(name)
    mirrors[1].sync()
    with pytest.raises(ClaimLost):
        mirrors[0].sync()
    assert store.read("config.yaml") == b"successor"
