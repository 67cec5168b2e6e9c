"""Runs that start from a pretrained encoder."""

import json
import shutil

import numpy as np
import pytest

import deepspeech2
from deepspeech2 import InputError
from deepspeech2.bundle import ModelBundle
from deepspeech2.config import load_config
from deepspeech2.config.schema import DataConfig
from deepspeech2.data_utils.audio.reading import read_audio
from deepspeech2.data_utils.features import Featurizer
from deepspeech2.data_utils.manifest import read_manifest
from deepspeech2.hub import PretrainedModel
from deepspeech2.inference.acoustic import AcousticModel
from deepspeech2.models.frozen import FrozenLayers, onnx_engine
from deepspeech2.models.plain_ops import PlainOps
from deepspeech2.planning import duration
from deepspeech2.planning.encoder_recipe import with_decay_for
from deepspeech2.training.learner import Learner
from deepspeech2.training.memory import Footprint
from tests.pretrained.making import ENGLISH, wav2vec2_folder, whisper_folder

pytestmark = pytest.mark.slow


def weights(run):
    return ModelBundle.open(run / "latest").read_weights()


def changed_modules(run, source):
    """The encoder's parts whose weights are no longer the pretrained ones."""
    start, now = PretrainedModel.open(source).read_encoder(ModelBundle.open(run).model.encoder), weights(run)
    names = (name.split(".") for name in start if not np.array_equal(start[name], now[name]))
    return {".".join(parts[1:3]) if parts[1] == "layers" else parts[1] for parts in names}


def test_a_stopped_run_resumes_exactly_without_its_encoder_or_its_store(train, tmp_path):
    whole = train("whole", data__store_gb=0)
    assert not (tmp_path / "store").exists()
    train("parts", training__max_steps=2)
    train("parts", training__max_steps=7)
    shutil.rmtree(tmp_path / "store")
    shutil.rmtree(tmp_path / "encoder")
    np.testing.assert_equal(weights(deepspeech2.train(output_model_dir=tmp_path / "parts")), weights(whole))


def test_frozen_layers_run_once_for_all_passes_runs_and_rounds(train, sample, tmp_path, monkeypatch):
    calls, compute = [], FrozenLayers.__call__
    monkeypatch.setattr(FrozenLayers, "__call__", lambda *arguments: calls.append(1) or compute(*arguments))
    first = train("first")
    assert len(calls) == 45 + 6 + 1  # The training and dev clips, and one dev clip that the VAD trims for `tune`.
    calls.clear()
    train("other settings", training__seed=5, model__rnn_layer_size=8, training__max_steps=3)
    train("next round", model__encoder__name=..., training__init_model_path=first, training__max_steps=3)
    clips = [read_audio(clip, 16000) for clip in read_manifest(sample / "manifest.dev")]
    model = ModelBundle.open(first)
    stored = AcousticModel.open(model, store=DataConfig(store_dir=str(tmp_path / "store"))).log_probs(clips)
    assert not calls
    np.testing.assert_equal(stored, AcousticModel.open(model).log_probs(clips))


def test_a_new_mix_is_standardised_on_the_training_clips(train, sample):
    bundle = ModelBundle.open(train("run", training__max_steps=1, model__encoder__time_stretch=0))
    arrays, featurizer = bundle.read_weights(), Featurizer.for_bundle(bundle)
    frozen = onnx_engine(bundle.model.encoder, 80, 1, arrays)
    clips = [frozen(featurizer(read_audio(clip, 16000))) for clip in read_manifest(sample / "manifest.train")]
    frames = np.concatenate(clips, dtype=np.float64)
    np.testing.assert_allclose(arrays["mix.moments"].reshape(2, -1), [frames.mean(0), frames.std(0)], atol=1e-4)


def test_other_weights_under_the_same_name_never_meet_the_old_store(train, tmp_path):
    train("first", training__num_passes=1)
    whisper_folder(tmp_path / "encoder", seed=1)
    stored, computed = train("second", training__num_passes=1), train("third", training__num_passes=1, data__store_gb=0)
    np.testing.assert_equal(weights(stored), weights(computed))


def test_frozen_weights_lie_on_disk_once_and_a_moved_model_is_whole(train, sample, tmp_path):
    train("run", training__max_steps=4)
    run = train("run", training__keep_checkpoints=1)
    files = list(run.rglob("frozen.safetensors"))
    assert len(files) == 3 and len({file.stat().st_ino for file in files}) == 1
    assert not any(b"encoder.conv" in file.read_bytes() for file in run.rglob("*.safetensors") if file not in files)
    expected = deepspeech2.load(run).log_probs(sample / "dev0.wav")
    moved = shutil.copytree(run / "best", tmp_path / "moved")
    for folder in (run, tmp_path / "encoder"):
        shutil.rmtree(folder)
    np.testing.assert_array_equal(deepspeech2.load(moved).log_probs(sample / "dev0.wav"), expected)
    model = ModelBundle.open(moved)
    assert (model.model.encoder.name, model.model.encoder.licence) == ("encoder", "cc-by-nc-4.0")
    assert (model.provenance.train_clips, model.provenance.dev_clips) == (45, 6)
    (moved / "frozen.safetensors").unlink()
    with pytest.raises(InputError, match=r"frozen\.safetensors: is missing"):
        deepspeech2.load(moved)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, set()),
        ({"model__encoder__mixed_layers": []}, {"layers.2", "norm"}),
        ({"model__encoder__trained_layers": 2}, {"layers.1", "layers.2"}),
        (
            {"model__encoder__trained_layers": 2, "training__frozen_modules": ["encoder.layers.0", "encoder.layers.2"]},
            {"layers.1"},
        ),
        ({"model__encoder__trained_layers": 2, "optimizer__encoder_first_step": 4}, set()),
        (
            {"model__encoder__train_convolutions": True},
            {"conv", "positions", "layers.0", "layers.1", "layers.2", "norm"},
        ),
    ],
)
def test_only_the_chosen_layers_are_trained(train, tmp_path, settings, expected):
    run = train("run", model__encoder__layers=3, training__max_steps=3, **settings)
    assert changed_modules(run, tmp_path / "encoder") == expected


def test_the_encoder_learns_at_its_own_rate(train, tmp_path):
    """Adam's first step moves each weight by the rate."""
    rates = {"optimizer__encoder_learning_rate": 1e-4, "optimizer__learning_rate": 1e-2, "optimizer__epsilon": 1e-12}
    rates |= {"optimizer__warmup_steps": 0, "optimizer__weight_decay": 0}
    run = train("run", training__max_steps=1, model__encoder__trained_layers=2, **rates)
    name, encoder = "encoder.layers.1.feed_forward_in.weight", ModelBundle.open(run).model.encoder
    step = weights(run)[name] - PretrainedModel.open(tmp_path / "encoder").read_encoder(encoder)[name]
    assert np.abs(step).max() == pytest.approx(1e-4, rel=0.01)
    assert np.abs(weights(run)["output.bias"]).max() == pytest.approx(1e-2, rel=0.01)


def test_a_ctc_layer_is_kept_only_if_it_can_spell_the_corpus(train, tmp_path, notices):
    english = wav2vec2_folder(tmp_path / "english", [token for token in ENGLISH if token != "B"])
    slow = {"training__max_steps": 1, "optimizer__learning_rate": 1e-9, "optimizer__encoder_learning_rate": 1e-9}
    own, source = ModelBundle.open(train("own", model__encoder__name=english, **slow)), ModelBundle.open(english)
    assert own.model.num_rnn_layers == 0 and own.vocabulary.symbols == (*source.vocabulary, "b")
    rows = np.delete(own.read_weights()["output.weight"], -2, axis=0)
    np.testing.assert_allclose(rows, source.read_weights()["output.weight"], atol=1e-6)
    assert any("its own CTC layer" in notice for notice in notices)

    russian = wav2vec2_folder(tmp_path / "russian", ["<pad>", "|", *"абвгд"])
    new = ModelBundle.open(train("new", model__encoder__name=russian, **slow))
    assert new.model.num_rnn_layers > 0 and "а" not in new.vocabulary


def test_a_kept_ctc_layer_learns_slowly_unless_a_rate_is_given(train, tmp_path):
    english = {"model__encoder__name": wav2vec2_folder(tmp_path / "english", ENGLISH), "training__max_steps": 1}

    def rates(run):
        optimizer = load_config(run / "config.yaml").optimizer
        return optimizer.learning_rate, optimizer.encoder_learning_rate

    assert rates(train("own", **english)) == (5e-4, 6e-5)
    assert rates(train("given", optimizer__learning_rate=0.01, **english)) == (0.01, 6e-5)
    assert rates(train("given", **english | {"training__max_steps": 2})) == (0.01, 6e-5)
    assert rates(train("new", training__max_steps=1)) == (4e-3, 3e-4)


def test_without_a_mix_the_audio_is_augmented_unless_the_user_says_otherwise(train, tmp_path):
    english = {"model__encoder__name": wav2vec2_folder(tmp_path / "english", ENGLISH), "training__max_steps": 1}
    config = load_config(train("own", model__encoder__time_mask_share=0.2, **english) / "config.yaml")
    assert [step.type for step in config.augment.steps] == ["speed", "colored_noise", "frequency_warp", "specaug"]
    encoder = config.model.encoder
    assert (config.data.augmented_copies, encoder.time_stretch, encoder.time_mask_share) == (6, 0, 0.2)
    assert not (encoder.mixed_layers or encoder.int8_layers or config.training.average_decay)


def test_fine_tuning_keeps_what_was_learned_and_adds_new_letters(train, sample, tmp_path):
    first = train("first", training__max_steps=2)
    clips = read_manifest(sample / "manifest.train")
    rows = [
        {"audio_filepath": str(clip.audio_filepath), "offset": clip.offset, "duration": clip.duration, "text": "ñá"}
        for clip in clips
    ]
    (tmp_path / "more").write_text("".join(json.dumps(row) + "\n" for row in rows))
    second = deepspeech2.train(
        train_manifest=tmp_path / "more",
        output_model_dir=tmp_path / "second",
        overrides={"training.init_model_path": first, "training.max_steps": 1, "optimizer.learning_rate": 1e-9}
        | {"data.store_dir": tmp_path / "store", "data.num_proc_data": 0, "training.threads": 1},
    )
    old, new = (ModelBundle.open(run / "latest") for run in (first, second))
    assert set(new.vocabulary) == {*old.vocabulary, "ñ", "á"}
    kept = [new.vocabulary.symbols.index(symbol) for symbol in old.vocabulary] + [-1]
    log_probs = deepspeech2.load(new.folder).log_probs(next(read_manifest(sample / "manifest.dev")))
    for letter in "ñá":  # No frame favours it, so the model still writes what it wrote.
        assert (log_probs[:, new.vocabulary.symbols.index(letter)] <= log_probs[:, kept].mean(axis=1) + 1e-4).all()
    for name, values in old.read_weights().items():
        found = weights(second)[name]
        np.testing.assert_allclose(
            found[kept] if name in ("output.weight", "output.bias") else found, values, atol=1e-6
        )


def test_fine_tuning_again_starts_from_the_model_with_the_pretrained_recipe(train, tmp_path):
    first = train("first", training__num_passes=1)
    shutil.rmtree(tmp_path / "encoder")
    slow = {"optimizer__learning_rate": 1e-9, "optimizer__encoder_learning_rate": 1e-9, "training__max_steps": 1}
    second = train("second", model__encoder__name=..., training__init_model_path=first, **slow)
    for name, values in weights(first).items():
        np.testing.assert_allclose(weights(second)[name], values, atol=1e-6)
    assert load_config(second / "config.yaml").augment == load_config("pretrained").augment
    train("second", model__encoder__name=..., training__init_model_path=first, training__max_steps=2)


def test_clips_longer_than_the_encoders_window_are_trained_on_and_transcribed(train, sample, tmp_path, notices):
    run = train(
        "run", model__encoder__name=whisper_folder(tmp_path / "short", window_frames=40), training__num_passes=1
    )
    assert not any("skipping" in notice for notice in notices)
    exported = deepspeech2.export(run, tmp_path / "export").folder
    results = [deepspeech2.load(model).transcribe(sample / "dev0.wav") for model in (run, exported)]
    assert results[0].duration > 0.8 and results[0].text == results[1].text


def test_what_cannot_be_meant_is_refused(train, tmp_path):
    train("run", training__max_steps=1)
    with pytest.raises(InputError, match="cannot resume with"):
        train("run", model__encoder__name=whisper_folder(tmp_path / "other", seed=1))
    with pytest.raises(InputError, match=r"model\.encoder\.trained_layers is 1, but was"):
        train("run", model__encoder__trained_layers=1)
    with pytest.raises(InputError, match="layers is 9, but"):
        train("new", model__encoder__layers=9)
    with pytest.raises(InputError, match="Fine-tune it with --init_model_path"):
        train("new", model__encoder__name=tmp_path / "run")
    with pytest.raises(InputError, match="write hf://openai/whisper-small"):
        train("new", model__encoder__name="openai/whisper-small")
    assert not (tmp_path / "new").exists()


def test_little_data_and_no_preset_gets_the_suggestion(train, notices):
    for name, config in (("chosen", "small"), ("default", None)):
        train(name, config, model__encoder__name=..., training__max_steps=1)
        assert any("--config pretrained" in notice for notice in notices) == (config is None)


def test_the_memory_estimate_counts_trained_and_frozen_weights(train):
    config = load_config(train("run", training__max_steps=1) / "config.yaml")
    footprint, learner = Footprint.of(config, 29), Learner(config, 29, PlainOps())
    assert footprint.weights == sum(values.size for values in learner.arrays().values())
    assert footprint.frozen_weights == sum(values.size for values in learner.frozen_arrays().values())


def test_the_estimate_of_time_follows_the_audio_and_the_passes(train, monkeypatch):
    monkeypatch.setattr(duration, "_operations_per_second", lambda: 1e9)
    config = load_config(train("run", training__max_steps=1) / "config.yaml")
    start, stored, new = (duration.estimated_seconds(config, *audio) for audio in [(0,), (600,), (600, 0, 600)])
    longer = duration.estimated_seconds(config.updated("training", num_passes=6), 600)
    assert start < stored < new
    assert longer - start == pytest.approx(2 * (stored - start))


def test_two_views_that_agree_train_as_one_does(train):
    """With no masks and no dropout the views are equal, so only the doubled work may differ."""
    unmasked = {f"model__encoder__{kind}_mask_share": 0 for kind in ("time", "channel")}
    steps = {"training__max_steps": 3, "optimizer__name": "sgd"}

    def weights_after(name, consistency, **settings):
        run = train(name, training__consistency_weight=consistency, **steps, **settings)
        return ModelBundle.open(run / "latest").read_weights()["output.weight"]

    one, two = (weights_after(f"plain{weight}", weight, model__dropout=0, **unmasked) for weight in (0, 5))
    np.testing.assert_allclose(one, two, atol=1e-6)
    assert np.abs(weights_after("weak", 0.01) - weights_after("strong", 5)).max() > 1e-5


def test_a_larger_corpus_gets_less_weight_decay():
    preset = load_config("pretrained")
    mixed = preset.updated("model", encoder=preset.model.encoder.model_copy(update={"mixed_layers": (1, 2)}))
    assert [with_decay_for(mixed, 60 * minutes).optimizer.weight_decay for minutes in (5, 40, 160)] == [0.6, 0.6, 0.3]
