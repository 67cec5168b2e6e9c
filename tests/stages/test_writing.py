"""What becomes of a decoder's text: its author, digits, replacements and sentences as they were typed."""

import numpy as np
import pytest
import soundfile

from deepspeech2.base.errors import InputError
from deepspeech2.data_utils.audio.reading import read_audio
from deepspeech2.data_utils.manifest import Utterance, read_manifest, write_manifest
from deepspeech2.stages.written_form import read_replacements
from tests.decoding.making import misheard, spoken
from tests.support import SAMPLE

CLIP = read_audio(next(read_manifest(SAMPLE / "manifest.test")), 16000)


def heard(scripted, log_probs, **options):
    return scripted([log_probs], speech_threshold=0, **options).transcribe(np.ones(64000) / 2, 16000)


def frames(transcript, seconds):
    return [(word.word, round(word.start / seconds), round(word.end / seconds)) for word in transcript.words]


@pytest.fixture
def frame(scripted):
    return scripted([]).bundle.frame_seconds


def test_segments_name_the_model_that_wrote_them(scripted):
    (segment,) = heard(scripted, spoken("yes")).segments
    assert segment.labelled_by == scripted([]).bundle.name != ""


def test_digits_and_replacements_keep_the_times(scripted, frame):
    found = heard(scripted, spoken("ann is forty two"), digits="en", replacements={"ann": "Anne"})
    assert (found.text, frames(found, frame)) == ("Anne is 42", [("Anne", 0, 5), ("is", 8, 11), ("42", 14, 31)])
    with pytest.raises(InputError, match="--digits en"):
        scripted([], digits=True)


def test_a_hot_word_comes_back_as_typed(scripted, frame):
    slip = misheard("now open lesson twelve", "now open lessen twelve")
    found = heard(scripted, slip, hotwords=["Open Lesson 12"], numbers="en", as_typed=True)
    assert frames(found, frame) == [("now", 0, 5), ("Open Lesson 12", 8, 43)]
    later = scripted([slip], speech_threshold=0, numbers="en", as_typed=True).with_hotwords(["Open Lesson 12"])
    assert later.transcribe(np.ones(64000) / 2, 16000).text == "now Open Lesson 12"


def test_a_grammars_sentences_as_typed_keep_their_word_times(scripted, frame):
    options = {"grammar": ["Set BBC <1..50> on, please"], "numbers": "en", "as_typed": True, "nbest": 2}
    found = heard(scripted, spoken("set bbc forty two on please"), **options)
    assert found.text == found.alternatives[0].text == "Set BBC 42 on, please"
    assert frames(found, frame) == [("Set", 0, 5), ("BBC", 8, 13), ("42", 16, 33), ("on,", 36, 39), ("please", 42, 53)]


def test_no_number_runs_across_a_pause_even_in_the_alternatives(scripted):
    recognizer = scripted([misheard("a twenty", "i twenty"), spoken("two")], digits="en", nbest=2)
    found = recognizer.transcribe(np.concatenate([CLIP, np.zeros(16000), CLIP]), 16000)
    assert [other.text for other in found.alternatives] == ["i 20 2", "a 20 2"]


@pytest.mark.parametrize(
    ("said", "sentences"), [(["turn it", "off"], ["turn it off"]), (["stop", "turn it off"], ["stop", "turn it off"])]
)
def test_with_a_grammar_a_pause_may_lie_in_a_sentence_or_between_two(scripted, said, sentences):
    recognizer = scripted(list(map(spoken, said)), grammar=["stop", "turn it off"])
    found = recognizer.transcribe(np.concatenate([CLIP, np.zeros(20000), CLIP]), 16000)
    assert [segment.text for segment in found.segments if segment.match] == sentences


@pytest.mark.parametrize("name", ["list.txt", "list.csv"])
@pytest.mark.parametrize(
    ("text", "complaint"), [("a\n" + "b" * 301, ":2: .*300"), ("a\n" * 100_001, "100,000 lines")], ids=["line", "lines"]
)
def test_an_absurd_replacement_list_is_refused(tmp_path, name, text, complaint):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=complaint):
        read_replacements(path)


def test_a_hesitation_cuts_a_recording_but_not_a_manifests_clip(scripted, tmp_path):
    soundfile.write(path := tmp_path / "hesitant.wav", np.concatenate([CLIP, np.zeros(16000), CLIP]), 16000)
    write_manifest(tmp_path / "manifest", [Utterance(str(path), "yes yes")])
    (clip,) = read_manifest(tmp_path / "manifest")
    for audio, passages in ((path, 2), (Utterance(str(path)), 2), (clip, 1)):
        assert len(next(scripted([spoken("yes")] * 2).segment_log_probs([audio]))) == passages
        assert scripted([spoken("yes")] * 2).transcribe(audio).text.split() == ["yes"] * passages
