import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import deepspeech2
from deepspeech2.bundle import ModelBundle
from deepspeech2.data_utils.manifest import read_manifest
from deepspeech2.errors import DeepSpeech2Error, InputError
from deepspeech2.models import onnx_graph
from deepspeech2.tools.export import export
from tests.support import cli


@pytest.mark.parametrize("bidirectional", [True, False])
@pytest.mark.parametrize(
    "settings",
    [
        {"rnn_type": "lstm"},
        {"rnn_type": "gru", "norm": "batch", "merge": "concat", "lookahead_frames": 0},
        {"rnn_type": "simple", "residual": False, "num_conv_layers": 3},
    ],
    ids=lambda settings: settings["rnn_type"],
)
def test_onnx_equals_paddle(random_model, sample, tmp_path, settings, bidirectional):
    model = random_model(bidirectional=bidirectional, **settings)
    export(model, tmp_path / "onnx")
    exported, original = (
        deepspeech2.load(folder).log_probs(sample / "test0.wav") for folder in (tmp_path / "onnx", model)
    )
    np.testing.assert_allclose(exported, original, atol=1e-3)


def test_all_of_an4s_test_set_has_the_same_transcripts(an4_model, an4_manifests, tmp_path):
    export(an4_model, tmp_path / "onnx")
    clips = list(read_manifest(an4_manifests / "manifest.test"))
    exported, original = (
        [result.text for result in deepspeech2.load(folder).transcribe_many(clips)]
        for folder in (tmp_path / "onnx", an4_model)
    )
    assert exported == original and len(set(original)) > 100


def test_an_export_moves_with_its_language_model_and_needs_no_paddle(streaming_model, recognizer, sample, tmp_path):
    tuned = ModelBundle.open(shutil.copytree(streaming_model / "latest", tmp_path / "tuned"))
    replace(tuned, decoding=recognizer.bundle.decoding).write_description()
    assert cli("export", "--model_path", tuned.folder, "--output", tmp_path / "onnx", "--int8").stderr == ""
    moved = (tmp_path / "onnx").rename(tmp_path / "moved")
    assert ModelBundle.open(moved).decoding.lang_model_path == str(moved / "lm.arpa")
    assert (moved / "model.onnx").stat().st_size < tuned.weights_path.stat().st_size / 2.5
    program = "import sys; sys.modules['paddle'] = None; from deepspeech2.cli.main import main; sys.exit(main())"
    words = [sys.executable, "-c", program, "infer", "--model_path", moved, sample / "train0.wav"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    assert result.stdout.strip().endswith(recognizer.transcribe(sample / "train0.wav").text)


def test_an_export_that_differs_is_not_kept(random_model, tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_graph._CELLS, "lstm", ("LSTM", [0, 1, 2, 3]))
    with pytest.raises(DeepSpeech2Error, match="not kept"):
        export(random_model(), tmp_path / "onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["random"]


def test_only_an_earlier_export_is_replaced(random_model, tmp_path):
    model = random_model()
    export(model, tmp_path / "onnx")
    export(model, tmp_path / "onnx")
    (tmp_path / "onnx/notes.txt").touch()
    for taken in (model, tmp_path / "onnx"):
        with pytest.raises(InputError, match="Choose a new --output"):
            export(model, taken)


@pytest.mark.parametrize("name", ["model.safetensors", "model.json", "mean_std.npz", "mel_filters.npy"])
def test_a_damaged_model_file_is_named(random_model, name):
    file = random_model() / name
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(InputError, match=name):
        deepspeech2.load(file.parent)
