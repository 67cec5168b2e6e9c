"""`train --raw`, and the language model with which a recipe ends."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import deepspeech2
from benchmarks.noises import noise
from deepspeech2.bundle import ModelBundle
from deepspeech2.config import load_config
from deepspeech2.data_utils.audio.reading import read_audio
from deepspeech2.data_utils.heard import Heard
from deepspeech2.data_utils.manifest import Utterance, read_manifest, write_manifest
from deepspeech2.recipe import rounds, student
from deepspeech2.recipe.finishing import DevRates, Finisher
from deepspeech2.tools.labelling.guess import Guess
from tests.pretrained.making import whisper_folder
from tests.support import SAMPLE

RATE = 16000
BRIEF = (
    "--num_passes=1",
    "--threads=1",
    "--num_proc_data=0",
    "--learning_rate=0.0005",
    "--set=training.check_memory=false",
)


def joined(path, sounds):
    soundfile.write(path, np.concatenate([np.pad(samples, RATE // 2) for samples in sounds]), RATE)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """manifest.train, .dev and .test of a few clips, and raw/ with a talk and all that must teach nothing."""
    (raw := (folder := tmp_path_factory.mktemp("corpus")) / "raw").mkdir()
    clips = {}
    for split, count in (("train", 8), ("dev", 6), ("test", 1)):
        clips[split] = list(read_manifest(SAMPLE / f"manifest.{split}"))[:count]
        write_manifest(folder / f"manifest.{split}", clips[split])
    others = [read_audio(clip, RATE) for clip in list(read_manifest(SAMPLE / "manifest.train"))[100:108]]
    joined(raw / "talk.wav", others)
    joined(raw / "known.flac", [read_audio(clips[split][0], RATE) for split in clips])
    joined(raw / "silence.wav", [np.zeros(RATE)])
    joined(raw / "fan.wav", [noise("fan", 4, -30, np.random.default_rng(0))])
    (raw / "bad.wav").write_text("<html>")
    return folder


@pytest.fixture(scope="module")
def trained(corpus, sample_model):
    """A finished run with no raw audio."""
    deepspeech2.train(
        "tiny",
        train_manifest=corpus / "manifest.train",
        dev_manifest=corpus / "manifest.dev",
        init_model_path=sample_model,
        output_model_dir=corpus / "run",
        threads=1,
        overrides={"training.num_passes": 1, "data.num_proc_data": 0, "training.check_memory": False},
    )
    return corpus / "run"


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture
def dev_rates(monkeypatch):
    """`dev_rates(before, after round 1, ...)` decides the dev scores, so that no test rests on a round's luck."""

    def script(*rates):
        remaining = iter(DevRates(kind="wer", main=rate, cer=rate) for rate in rates)
        monkeypatch.setattr(Finisher, "score", lambda *_: next(remaining))
        monkeypatch.setattr("deepspeech2.recipe.raw_labels.calibrated_confidence", lambda *_: 0.0)

    return script


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def weights(model):
    return ModelBundle.open(model).weights_path.read_bytes()


def test_a_better_round_is_kept_and_a_worse_one_is_not(run, corpus, folder, trained, dev_rates, monkeypatch):
    (folder / "best" / "notes.txt").write_text("mine")
    students, publish = [], rounds._publish
    monkeypatch.setattr(
        rounds, "_publish", lambda model, to: students.append(weights(model.folder)) or publish(model, to)
    )
    dev_rates(0.5, 0.4, 0.45)
    words = "train", "--output_model_dir", folder, "--set=training.tune=false", "--set=training.raw_rounds=3"
    summary = run(*words, "--raw", corpus / "raw").out
    assert "Round 1 used 0." in summary and "Kept, with a dev WER of 40.00%" in summary
    assert "Not kept" in summary and "Round 3" not in summary
    for fact in (
        "2 clips that a dev or test set holds",
        "1 clip that a person has transcribed",
        "bad.wav: is a web page",
    ):
        assert fact in summary
    labels = list(read_manifest(folder / "recipe/round-1/labels.jsonl"))
    assert {clip.audio_filepath for clip in labels} == {str(corpus / "raw/talk.wav")}
    assert all(clip.is_machine_labelled for clip in labels)
    again = read_manifest(folder / "recipe/round-2/labels.jsonl")
    assert [(clip.offset, clip.duration) for clip in again] == [(clip.offset, clip.duration) for clip in labels]
    assert students == [weights(trained), weights(folder)] and weights(folder / "recipe/before") == weights(trained)
    assert weights(folder) != weights(trained) and (folder / "best/notes.txt").read_text() == "mine"
    assert Heard.of_model(ModelBundle.open(folder)).trained.holds(Utterance(str(corpus / "raw/talk.wav")))

    before = contents(folder)
    assert run(*words).out == summary and contents(folder) == before


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_resumed_round_equals_an_unbroken_one(corpus, folder, tmp_path, dev_rates, monkeypatch, is_moved):
    unbroken = shutil.copytree(folder, tmp_path / "unbroken")
    settings = {"training.tune": False, "training.raw_rounds": 1}
    dev_rates(0.5, 0.4, 0.5, 0.4)
    deepspeech2.train(output_model_dir=unbroken, raw=corpus / "raw/talk.wav", overrides=settings)

    def stop_after_a_step(request, run_job=student.run_job):
        run_job(request.updated("training", max_steps=1))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(student, "run_job", stop_after_a_step)
        deepspeech2.train(output_model_dir=folder, raw=corpus / "raw/talk.wav", overrides=settings)
    folder = folder.rename(tmp_path / "moved") if is_moved else folder
    deepspeech2.train(output_model_dir=folder, overrides=settings)
    assert weights(folder) == weights(unbroken) != weights(folder / "recipe/before")


def test_with_real_scores_the_model_is_never_worse_on_dev(run, corpus, folder):
    run("train", "--output_model_dir", folder, "--raw", corpus / "raw/talk.wav", "--set=training.raw_rounds=1")
    (round_,) = json.loads((folder / "recipe/ledger.json").read_text())["rounds"]
    final = deepspeech2.evaluate(folder, corpus / "manifest.dev", threads=1)
    assert final.cer == round_["after" if round_["outcome"] == "kept" else "before"]["cer"] <= round_["before"]["cer"]


def test_a_recording_that_is_mostly_unsure_teaches_nothing(run, corpus, folder, trained, dev_rates, monkeypatch):
    dev_rates(0.5)
    confidences = iter([0.9, *[0.1] * 20])
    monkeypatch.setattr("deepspeech2.recipe.raw_labels.calibrated_confidence", lambda *_: 0.5)
    monkeypatch.setattr(
        "deepspeech2.tools.labelling.teachers.guess_of", lambda transcript: Guess(transcript.text, next(confidences))
    )
    summary = run(
        "train", "--output_model_dir", folder, "--raw", corpus / "raw/talk.wav", "--set=training.tune=false"
    ).out
    assert "Round 1 used 0.0 of" in summary and "8 clips from recordings that the teacher can hardly" in summary
    assert weights(folder) == weights(trained)


def test_no_round_begins_once_the_minutes_are_used_up(run, corpus, folder, trained):
    words = "train", "--output_model_dir", folder, "--raw", corpus / "raw", "--set=training.tune=false"
    assert "No time was left for round 1" in run(*words, "--minutes", 0.01).out
    assert weights(folder) == weights(trained)


def test_what_cannot_work_is_refused_before_training(run, corpus, tmp_path):
    words = "train", "--train_manifest", corpus / "manifest.train", "--output_model_dir", tmp_path / "run", "--raw"
    assert "--dev_manifest" in run(*words, corpus / "raw", expect=2).err
    words = "train", "--dev_manifest", corpus / "manifest.dev", *words[1:]
    assert "no such file" in run(*words, tmp_path / "typo", expect=2).err
    run(*words, corpus / "raw", "--vocab_path", tmp_path / "missing", expect=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_pretrained_recipe_ends_by_tuning_once(run, corpus, tmp_path):
    data = "--train_manifest", corpus / "manifest.train", "--dev_manifest", corpus / "manifest.dev"
    words = "train", *data, *BRIEF, "--rnn_layer_size=8", "--encoder", whisper_folder(tmp_path / "encoder")
    words += f"--set=data.store_dir={tmp_path / 'store'}", "--output_model_dir", tmp_path / "run"
    printed = run(*words)
    assert "a character 6-gram of the transcripts" in printed.err
    assert ("With its language model" in printed.out) == bool(
        ModelBundle.open(tmp_path / "run").decoding.lang_model_path
    )
    assert "6-gram" not in run(*words).err


@pytest.mark.slow
def test_a_fresh_student_needs_only_its_teacher_and_resumes_exactly(run, corpus, tmp_path, dev_rates, monkeypatch):
    data = "--train_manifest", corpus / "manifest.train", "--dev_manifest", corpus / "manifest.dev"
    words = "train", *data, *BRIEF, "--rnn_layer_size=8", "--encoder", whisper_folder(tmp_path / "encoder")
    folder, settings = tmp_path / "run", {"training.tune": False, "training.raw_rounds": 1}
    run(*words, f"--set=data.store_dir={tmp_path / 'store'}", "--set=training.tune=false", "--output_model_dir", folder)
    shutil.rmtree(tmp_path / "encoder")
    unbroken, teacher = shutil.copytree(folder, tmp_path / "unbroken"), ModelBundle.open(folder).read_weights()
    monkeypatch.setattr("deepspeech2.tools.labelling.teachers.guess_of", lambda _: Guess("one two", 0.9))
    dev_rates(0.5, 0.4, 0.5, 0.4)
    deepspeech2.train(output_model_dir=unbroken, raw=corpus / "raw/talk.wav", overrides=settings)

    def stop_in_the_last_job(request, run_job=student.run_job):
        if request.config.training.init_only_encoder:
            return run_job(request)
        run_job(request.updated("training", max_steps=1))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(student, "run_job", stop_in_the_last_job)
        deepspeech2.train(output_model_dir=folder, raw=corpus / "raw/talk.wav", overrides=settings)
    deepspeech2.train(output_model_dir=folder, overrides=settings)
    assert weights(folder) == weights(unbroken) != weights(folder / "recipe/before")

    first, last = (load_config(folder / "recipe/round-1" / job / "config.yaml") for job in (".", "on-transcripts"))
    assert first.training.init_only_encoder and len(first.data.train_manifest) == 2
    assert [manifest.path for manifest in last.data.train_manifest] == [str(corpus / "manifest.train")]
    assert not list((folder / "recipe/round-1").rglob("*.safetensors"))
    model, before = ModelBundle.open(folder), ModelBundle.open(folder / "recipe/before").provenance
    assert model.provenance.train_hours == pytest.approx(before.train_hours + model.provenance.raw_hours, abs=2e-4)
    learned = model.read_weights()
    assert all(np.array_equal(learned[name], teacher[name]) for name in teacher if name.startswith("encoder."))
    assert not np.array_equal(learned["mix.moments"], teacher["mix.moments"])  # Measured anew, on the labels too.
