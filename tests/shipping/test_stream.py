from dataclasses import replace

import numpy as np
import pytest

import deepspeech2
from benchmarks.noises import KINDS, noise
from deepspeech2.base.errors import InputError
from deepspeech2.config import load_config
from deepspeech2.data_utils.audio.reading import read_audio, resample
from deepspeech2.inference.network_stream import NetworkStream
from deepspeech2.speech.passages import find_passages
from deepspeech2.stages.pipeline import Writing


def streamed(recognizer, samples, piece, **options):
    stream = recognizer.stream(**options)
    finals = [final for at in range(0, len(samples), piece) for final in stream.feed(samples[at : at + piece])]
    return finals, stream.finish()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"rnn_type": "gru", "norm": "batch", "lookahead_frames": 0},
        {"rnn_type": "simple", "convolutions": [{"channels": 4, "kernel": [1, 3], "stride": [3, 2]}]},
    ],
)
def test_pieces_of_features_give_the_whole_clips_output(random_model, settings):
    recognizer, random = deepspeech2.load(random_model(**settings)), np.random.default_rng(0)
    for frames in (1, 5, 24, 211):
        features = random.standard_normal((frames, 40), np.float32)
        stream = NetworkStream(recognizer.acoustic.backend, recognizer.bundle.model)
        parts = [stream.feed(piece) for piece in np.split(features, np.sort(random.integers(frames, size=30)))]
        parts = [part for part in (*parts, stream.feed(features[:0], last=True)) if part is not None]
        np.testing.assert_allclose(
            np.concatenate(parts), recognizer.acoustic.backend.log_probs([features])[0], atol=1e-4
        )


@pytest.mark.parametrize("milliseconds", [20, 137, 1000])
def test_pieces_of_audio_give_the_whole_clips_words(recognizer, sample, milliseconds):
    for index in range(6):
        samples = read_audio(str(sample / f"test{index}.wav"), 16000)
        whole, (early, (final,)) = (
            recognizer.transcribe(samples, 16000),
            streamed(recognizer, samples, 16 * milliseconds),
        )
        assert whole.text and not early
        assert [(word.word, word.start, word.end) for word in final.words] == [
            (word.word, word.start, word.end) for word in whole.words
        ]


def test_integers_at_another_rate_give_the_same_text(recognizer, sample):
    samples = (resample(read_audio(str(sample / "test0.wav"), 16000), 16000, 44100) * 32767).astype(np.int16)
    assert (
        streamed(recognizer, samples, 4410, sample_rate=44100)[1][0].text == recognizer.transcribe(samples, 44100).text
    )


def test_a_pause_ends_an_utterance_wherever_the_pieces_are_cut(recognizer, sample):
    clips = [read_audio(str(sample / f"test{index}.wav"), 16000) for index in range(3)]
    gaps = [np.zeros(16000 * seconds, np.float32) for seconds in (3, 25)]
    samples = np.concatenate([clips[0], gaps[0], clips[1], gaps[1], clips[2]])
    results = [streamed(recognizer, samples, piece) for piece in (777, len(samples))]
    assert (
        len(
            {
                tuple((word.word, word.start) for final in early + late for word in final.words)
                for early, late in results
            }
        )
        == 1
    )
    early, late = results[0]
    assert (len(early), len(late)) == (2, 1)
    assert 0 <= late[0].words[0].start - (len(samples) - len(clips[2])) / 16000 + 0.3 < 1


@pytest.mark.parametrize("kind", KINDS)
def test_noise_gives_no_words(recognizer, kind):
    stream = recognizer.stream()
    assert stream.feed(noise(kind, 5, -40, np.random.default_rng(0))) == [] and not stream.partial
    assert stream.finish() == []


def test_silence_before_a_command_costs_no_sound(recognizer, sample):
    for index in range(6):
        samples = np.pad(read_audio(str(sample / f"test{index}.wav"), 16000), (8000, 0))
        ((stretch,),) = (passage.stretches for passage in find_passages([samples], 16000) if passage.stretches)
        assert stretch.start <= np.flatnonzero(np.abs(samples) > 1e-3)[0] - 800
        (_, (final,)) = streamed(recognizer, samples, 1600)
        assert (final.text, final.duration) == (
            recognizer.transcribe(samples, 16000).text,
            len(stretch.samples) / 16000,
        )


@pytest.mark.parametrize(("pause_seconds", "utterances"), [(None, 1), (5, 2), (1.5, 3)])
def test_only_a_pause_of_the_chosen_length_ends_an_utterance(streaming_model, sample, pause_seconds, utterances):
    # With a language model, the words after a pause would depend on whether the utterance went on.
    recognizer = deepspeech2.load(streaming_model, decoding_method="ctc_greedy", threads=1)
    clip = read_audio(str(sample / "test0.wav"), 16000)
    # The VAD holds nothing back while it waits to end an utterance. After 12 s, it cuts as it does for a file.
    samples = np.concatenate([np.pad(clip, (0, 16000 * seconds)) for seconds in (3, 12, 0)])
    early, late = streamed(recognizer, samples, 1600, pause_seconds=pause_seconds)
    words, whole = [word for final in early + late for word in final.words], recognizer.transcribe(samples, 16000).words
    assert len(early + late) == utterances and [word.word for word in words] == [word.word for word in whole]
    assert [word.start for word in words] == pytest.approx([word.start for word in whole], abs=0.1)


def test_partial_results_come_before_the_end(recognizer, sample):
    stream = recognizer.stream()
    assert stream.feed(read_audio(str(sample / "test0.wav"), 16000)) == [] and stream.partial
    assert stream.finish()[0].text.split()[0] == recognizer.transcribe(sample / "test0.wav").text.split()[0]
    with pytest.raises(InputError, match="has finished"):
        stream.feed(np.zeros(100))
    assert recognizer.stream().finish() == []


def test_the_streaming_preset_hears_at_most_400_ms_ahead(random_model):
    recognizer, random = deepspeech2.load(random_model()), np.random.default_rng(0)
    assert recognizer.bundle.model.lookahead_frames == load_config("streaming").model.lookahead_frames
    samples = random.normal(0, 0.05, 48000).astype(np.float32)
    changed = np.concatenate([samples[:32000], samples[32000:] * 10])
    differs = np.abs(recognizer.log_probs(samples, 16000) - recognizer.log_probs(changed, 16000)).max(axis=1) > 1e-5
    assert 1.6 <= differs.argmax() * recognizer.bundle.frame_seconds < 2


def test_a_bidirectional_model_is_refused_with_the_remedy(random_model):
    with pytest.raises(InputError, match=r"bidirectional.*--config streaming"):
        deepspeech2.load(random_model(bidirectional=True)).stream()


def test_partials_and_finals_are_rewritten_and_name_their_model(recognizer, sample):
    samples = read_audio(str(sample / "test0.wav"), 16000)
    plain = recognizer.stream()
    plain.feed(samples)
    first = plain.partial.split()[0]
    stream = replace(recognizer, writing=Writing(replacements={first: "Rewritten"})).stream()
    stream.feed(samples)
    assert stream.partial.split()[0] == "Rewritten"
    (final,) = stream.finish()
    assert (final.words[0].word, final.segments[0].labelled_by) == ("Rewritten", recognizer.bundle.name)
