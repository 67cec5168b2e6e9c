import psutil

from tests.training.runs import train, train_words, wait_until

# Layer norm and no dropout, with augmentation on: the settings under which all strategies compute the same thing.
COMPARABLE = {
    "model__dropout": 0,
    "training__num_passes": 12,
    "training__average_decay": 0.9,
    "optimizer__clip_norm": 1,
}
SERVED = "--is_local=False", "--num_pservers", 2, "--trainer_count", 2


def job_words(data, folder, *more, **settings):
    return train_words(data, folder, *more, **COMPARABLE | settings)


def one_process(data, folder, **settings):
    return train(data, folder, **COMPARABLE | settings)


def node(rank, nodes=2):
    return "--master", "10.77.0.1:7164", "--num_nodes", nodes, "--node_rank", rank


def ended(job, code, seconds=240):
    """Its standard error. Nothing goes to standard output."""
    output, said = job.communicate(timeout=seconds)
    assert (job.returncode, output) == (code, ""), said
    assert "Traceback" not in said, said
    return said


def rank_process(job, rank):
    (process,) = (child for child in psutil.Process(job.pid).children() if child.cmdline()[-3] == str(rank))
    return process


def assert_nothing_left(*hosts):
    wait_until(lambda: not any(host.processes() for host in hosts), seconds=10)
