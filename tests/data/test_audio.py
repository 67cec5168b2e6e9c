import io
import os
import struct
import tarfile
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from deepspeech2.data_utils.audio import probe_audio, read_audio, stream_audio
from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.errors import AudioError
from tests.data.making import ffmpeg, record, sweep, write

FORMATS = [
    *(("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "FLOAT", "ULAW")),
    *((container, "PCM_16") for container in ("NIST", "FLAC", "AIFF", "AU", "RF64", "W64")),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", "MPEG_LAYER_III"),
]


def difference(samples, expected):
    assert len(samples) == len(expected)
    return np.std(samples - expected) / np.std(expected)


def failure(path, read=lambda path: read_audio(path, 16000)):
    with pytest.raises(AudioError) as caught:
        read(str(path))
    assert str(path) in str(caught.value)
    return caught.value


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
def test_every_rate_gives_the_same_samples(tmp_path, rate):
    assert difference(read_audio(str(record(tmp_path / "a.wav", rate=rate)), 16000), sweep()) < 0.001


@pytest.mark.parametrize(("container", "subtype"), FORMATS)
@pytest.mark.parametrize("name", ["a.wav", "a.raw"])
def test_formats_are_read_by_content(tmp_path, container, subtype, name):
    path = str(record(tmp_path / name, 2, format=container, subtype=subtype))
    whole = read_audio(path, 16000)
    assert difference(whole, sweep(2)) < 0.15
    assert probe_audio(path).duration == 2
    assert difference(read_audio(Utterance(path, offset=1, duration=0.5), 16000), whole[16000:24000]) < 0.05


@pytest.mark.parametrize(("container", "subtype"), FORMATS)
def test_a_file_cut_short_is_named_and_the_decoder_prints_nothing(tmp_path, capfd, container, subtype):
    content = record(tmp_path / "a", 8, format=container, subtype=subtype).read_bytes()
    path = write(tmp_path / "cut.wav", content[: len(content) * 4 // 5])
    assert failure(path).kind == failure(path, probe_audio).kind == "truncated"
    assert capfd.readouterr().err == ""


def test_stereo_with_speech_on_one_side(tmp_path):
    soundfile.write(path := str(tmp_path / "a.wav"), np.stack([0 * sweep(), sweep()], axis=1), 16000, "FLOAT")
    assert np.array_equal(read_audio(path, 16000), sweep() / 2)
    assert np.array_equal(read_audio(path, 16000, channel=1), sweep())
    assert not read_audio(path, 16000, channel=0).any()
    assert failure(path, lambda path: read_audio(path, 16000, channel=2)).kind == "channel"


def test_what_is_not_audio_is_named(tmp_path):
    soundfile.write(tmp_path / "nan.wav", np.array([0, np.nan] * 100), 16000, "FLOAT")
    soundfile.write(tmp_path / "header.wav", np.zeros(0), 16000)
    os.mkfifo(tmp_path / "pipe.wav")
    assert failure(tmp_path / "absent.wav").kind == "missing"
    assert failure(write(tmp_path / "empty.wav", "")).kind == failure(tmp_path / "header.wav").kind == "empty"
    assert failure(tmp_path / "nan.wav").kind == "not_finite"
    assert "web page" in str(failure(write(tmp_path / "page.wav", "<!DOCTYPE html><title>404</title>")))
    assert "git lfs pull" in str(failure(write(tmp_path / "lfs.wav", "version https://git-lfs.github.com/spec/v1")))
    assert "pipe" in str(failure(tmp_path / "pipe.wav"))
    assert "folder" in str(failure(tmp_path))


@pytest.mark.parametrize("stated", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_header_with_a_placeholder_length(tmp_path, stated):
    good = record(tmp_path / "good.wav")
    content, size = good.read_bytes(), struct.pack("<I", stated)
    path = str(write(tmp_path / "a.wav", content[:4] + size + content[8:40] + size + content[44:]))
    assert np.array_equal(read_audio(path, 16000), read_audio(str(good), 16000))
    assert probe_audio(path).duration == 1


def test_a_stated_duration_cuts_only_with_an_offset(tmp_path):
    path = str(record(tmp_path / "a.wav"))
    assert len(read_audio(Utterance(path, duration=0.25), 16000)) == 16000
    assert len(read_audio(Utterance(path, duration=9, offset=0.75), 16000)) == 4000
    assert "offset" in str(failure(path, lambda path: read_audio(Utterance(path, offset=2), 16000)))


def test_a_segment_of_a_format_that_cannot_seek(tmp_path):
    path = str(record(tmp_path / "a.wav", 2, 8000, subtype="GSM610"))
    assert np.array_equal(read_audio(Utterance(path, offset=1, duration=0.5), 8000), read_audio(path, 8000)[8000:12000])


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (22050, 2), (44100, 1), (48000, 2)])
def test_a_variable_rate_mp3_with_no_length_is_read_to_its_end(tmp_path, rate, channels):
    loud_then_silent = np.append(np.random.default_rng(0).uniform(-0.5, 0.5, rate), np.zeros(4 * rate))
    soundfile.write(tmp_path / "a.wav", loud_then_silent, rate)
    path = ffmpeg(tmp_path / "a.wav", tmp_path / "a.mp3", "-q:a", "2", "-write_xing", "0", "-ac", str(channels))
    assert 5 <= probe_audio(str(path)).duration < 5.2


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg"])
def test_files_joined_with_cat_are_read_whole(tmp_path, name):
    parts = [ffmpeg(record(tmp_path / "a.wav", 2), tmp_path / f"{number}{name}").read_bytes() for number in "12"]
    assert probe_audio(str(write(tmp_path / name, b"".join(parts)))).duration == pytest.approx(4, abs=0.2)


def test_a_voice_note_with_no_end_mark_is_whole(tmp_path):
    content = record(tmp_path / "a.opus", 4, format="OGG", subtype="OPUS").read_bytes()
    path = write(tmp_path / "note.opus", content[: content.rindex(b"OggS")])
    assert len(read_audio(str(path), 16000)) > 2 * 16000


@pytest.mark.parametrize("name", ["a.m4a", "a.webm"])
def test_ffmpeg_reads_the_rest(tmp_path, monkeypatch, name):
    path = ffmpeg(record(tmp_path / "a.wav", 6), tmp_path / name)
    whole = read_audio(str(path), 16000)
    assert len(whole) == pytest.approx(6 * 16000, abs=1024)
    segment = read_audio(Utterance(str(path), offset=3.5, duration=0.5), 16000)
    assert len(segment) == 8000
    assert np.correlate(whole, segment).argmax() / 16000 == pytest.approx(3.5, abs=0.02)
    failure(write(tmp_path / "cut", path.read_bytes()[: path.stat().st_size // 2]))
    monkeypatch.setenv("PATH", "")
    assert "Install ffmpeg" in str(failure(path))


def test_a_tar_member_reads_like_the_file(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(path := record(tmp_path / "a.mp3"), "x/a#1.mp3")
    assert np.array_equal(read_audio(f"tar:{tmp_path}/a.tar#x/a#1.mp3", 16000), read_audio(str(path), 16000))


def test_long_audio_streams_in_bounded_memory(tmp_path):
    with soundfile.SoundFile(path := str(tmp_path / "a.wav"), "w", 8000, 1, "PCM_U8") as sound:
        for _ in range(30):
            sound.write(np.zeros(60 * 8000, np.int16))
    tracemalloc.start()
    samples = sum(map(len, stream_audio(path, 16000)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == 30 * 60 * 16000
    assert peak_bytes < 4 * samples / 3


@pytest.mark.parametrize("container", ["WAV", "FLAC", "OGG", "MP3", "NIST", "AIFF"])
def test_damaged_headers_give_samples_or_an_audio_error(monkeypatch, capfd, container):
    monkeypatch.setenv("PATH", "")  # Starting ffmpeg for each example would take most of the time.
    soundfile.write(good := io.BytesIO(), sweep(0.3), 16000, format=container)

    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(st.dictionaries(st.integers(0, 120), st.integers(0, 255), max_size=4), st.none() | st.integers(0, 400))
    def damage(changes, end):
        content = bytes(changes.get(index, byte) for index, byte in enumerate(good.getvalue()[:end]))
        try:
            assert all(np.isfinite(block).all() for block in stream_audio(io.BytesIO(content), 16000, name="a.wav"))
        except AudioError as error:
            assert str(error).startswith("a.wav: ")

    damage()
    assert capfd.readouterr() == ("", "")
