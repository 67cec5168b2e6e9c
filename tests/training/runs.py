"""Short training runs, and ways to look at their folders."""

import json
import time

import numpy as np
from safetensors.numpy import load_file

import deepspeech2

QUICK = {
    "model.rnn_layer_size": 24,
    "data.batch_size": 9,
    "data.num_proc_data": 0,
    "training.num_passes": 2,
    "training.threads": 1,
    "training.log_every_steps": 1,
}


def train(data, folder, config="tiny", **settings):
    """In this process. Settings are spelled section__key."""
    overrides = QUICK | {key.replace("__", "."): value for key, value in settings.items()}
    manifests = {"data.train_manifest": data / "manifest.train", "data.dev_manifest": data / "manifest.dev"}
    return deepspeech2.train(config, output_model_dir=folder, overrides=manifests | overrides)


def train_words(data, folder, *more, **settings):
    """The same run, as a command line."""
    overrides = QUICK | {key.replace("__", "."): value for key, value in settings.items()}
    manifests = "--train_manifest", data / "manifest.train", "--dev_manifest", data / "manifest.dev"
    assignments = [word for key, value in overrides.items() for word in ("--set", f"{key}={value}")]
    return ["train", "--config", "tiny", *manifests, "--output_model_dir", folder, *assignments, *more]


def weights(folder, which="latest"):
    return load_file(folder / which / "model.safetensors")


def distance(first, second):
    first, second = weights(first), weights(second)
    assert first.keys() == second.keys()
    return max(float(np.abs(first[name] - second[name]).max()) for name in first)


def metrics(folder, key="loss"):
    path = folder / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [row for row in map(json.loads, lines) if key in row]


def wait_until(condition, *processes, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        assert all(process.poll() is None for process in processes), [process.communicate() for process in processes]
        time.sleep(0.005)


def wait_for_step(folder, step, *processes):
    wait_until(lambda: any(row["step"] >= step for row in metrics(folder)), *processes)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}
