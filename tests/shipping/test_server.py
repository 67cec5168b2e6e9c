import contextlib
import http.client
import io
import json
import socket

import numpy as np
import openai
import pytest
import soundfile
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from deepspeech2.cli.main import main
from deepspeech2.inference.formats import to_srt, to_vtt
from deepspeech2.tools.export import export
from tests.shipping.conftest import running_server
from tests.training.runs import wait_until

pytestmark = pytest.mark.xdist_group("server")
TOKEN = "open sesame"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
FORM = {"Content-Type": "multipart/form-data; boundary=b", **AUTHORIZED}


@pytest.fixture(scope="module")
def strict(streaming_model, tmp_path_factory):
    """An ONNX model behind a token and tight limits."""
    model = export(streaming_model, tmp_path_factory.mktemp("strict") / "onnx").folder
    limits = "--max_upload_mb", 1, "--max_audio_seconds", 10, "--max_queue", 2, "--max_streams", 1, "--idle_seconds", 3
    with running_server("--model_path", model, "--token", TOKEN, *limits) as address:
        yield address


def transcribe(address, file, key=TOKEN, **options):
    with openai.OpenAI(base_url=f"{address}/v1", api_key=key, max_retries=0) as client:
        return client.audio.transcriptions.create(model="whisper-1", file=file, **options)


def call(address, method, path, body=None, headers=AUTHORIZED):
    with contextlib.closing(http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def stream(address, query="", headers=AUTHORIZED):
    return connect(f"{address.replace('http', 'ws')}/v1/stream?{query}", additional_headers=headers, proxy=None)


def begin_upload(address):
    connection = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), timeout=60)
    head = "".join(
        f"{name}: {value}\r\n" for name, value in (FORM | {"Host": "localhost", "Content-Length": 9999}).items()
    )
    connection.sendall(f"POST /v1/audio/transcriptions HTTP/1.1\r\n{head}\r\n--b\r\n".encode())
    return connection


def wait_for(address, **counts):
    wait_until(lambda: counts.items() <= call(address, "GET", "/health")[1].items(), seconds=30)


def silence(seconds):
    soundfile.write(file := io.BytesIO(), np.zeros(16000 * seconds), 16000, format="FLAC")
    return file.getvalue()


def test_openais_client_gets_every_format(server, recognizer, sample):
    clip = sample / "test0.wav"
    expected = recognizer.transcribe(clip)
    assert transcribe(server, clip).text == expected.text != ""
    for name, text in {"text": expected.text + "\n", "srt": to_srt(expected), "vtt": to_vtt(expected)}.items():
        assert transcribe(server, clip, response_format=name) == text
    verbose = transcribe(server, clip, response_format="verbose_json", timestamp_granularities=["word"])
    type(verbose).model_validate(verbose.model_dump())
    assert [(word.word, word.start, word.end) for word in verbose.words] == [
        (word.word, word.start, word.end) for word in expected.words
    ]
    assert " ".join(segment.text for segment in verbose.segments) == expected.text


def test_a_stream_gives_partials_then_the_whole_clips_text(server, recognizer, sample):
    data = soundfile.read(sample / "test1.wav", dtype="int16")[0].tobytes()
    with stream(server, "sample_rate=16000") as connection:
        for at in range(0, len(data), 3201):  # Odd, so that messages end inside a sample.
            connection.send(data[at : at + 3201])
        connection.send('{"type": "end"}')
        *partials, final, done = map(json.loads, connection)
    assert {event["type"] for event in partials} == {"partial"} and done == {"type": "done"}
    assert (final["type"], final["text"]) == ("final", recognizer.transcribe(sample / "test1.wav").text)


@pytest.mark.parametrize(
    ("content", "options", "status", "cause"),
    [
        (b"<html>", {}, 400, "not audio"),
        (b"", {}, 400, "empty"),
        (silence(3)[:150], {}, 400, "cut short"),
        (silence(11), {}, 413, "limit of 10 s"),
        (bytes(1_100_000), {}, 413, "limit of 1 MB"),
        (silence(1), {"response_format": "xml"}, 400, "must be one of"),
        (silence(1), {"key": "wrong"}, 401, "token"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_uploads_get_their_cause(strict, content, options, status, cause):
    with pytest.raises(openai.APIStatusError, match=cause) as refusal:
        transcribe(strict, ("clip.wav", content), **options)
    assert refusal.value.status_code == status


def test_bodies_that_are_no_form_or_have_no_length(strict):
    assert call(strict, "POST", "/v1/audio/transcriptions", b"{}")[1]["error"]["code"] == "missing_file"
    assert call(strict, "POST", "/v1/audio/transcriptions", b"rubbish", FORM)[1]["error"]["code"] == "invalid_form"
    chunks = iter([b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n', bytes(1_010_000)])
    assert call(strict, "POST", "/v1/audio/transcriptions", chunks, FORM)[0] == 413


def test_a_full_queue_answers_at_once_and_recovers(strict, sample):
    with begin_upload(strict) as dropped, begin_upload(strict) as stalled:
        wait_for(strict, uploads=2)
        with pytest.raises(openai.InternalServerError, match="already has 2 uploads") as refusal:
            transcribe(strict, sample / "test0.wav")
        assert refusal.value.status_code == 503
        dropped.close()
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")
    wait_for(strict, uploads=0)
    assert transcribe(strict, sample / "test0.wav").text


def refusal_of(address, *arguments):
    with pytest.raises(InvalidStatus) as refusal:
        stream(address, *arguments)
    return refusal.value.response.status_code, json.loads(refusal.value.response.body)["error"]["code"]


def test_streams_are_limited_and_checked(strict):
    assert refusal_of(strict, "token=wrong", {}) == (401, "invalid_api_key")
    assert refusal_of(strict, "sample_rate=7") == (400, "invalid_parameter")
    with stream(strict, "token=open%20sesame", {}) as idle:
        assert refusal_of(strict) == (503, "server_busy")
        assert json.loads(idle.recv())["code"] == "stream_idle"
    for message, code in (("hello", "invalid_message"), (bytes(2 * 16000 * 11), "audio_too_long")):
        wait_for(strict, streams=0)
        with stream(strict) as connection:
            connection.send(message)
            assert json.loads(connection.recv())["code"] == code
    wait_for(strict, streams=0)
    with stream(strict) as dropped:
        dropped.send(bytes(64000))
        dropped.socket.shutdown(socket.SHUT_RDWR)
    wait_for(strict, streams=0)


@pytest.mark.parametrize("header", [{"Origin": "https://example.org"}, {"Host": "example.org"}])
def test_without_a_token_other_sites_pages_are_refused(server, header):
    assert call(server, "GET", "/v1/models", headers={})[0] == 200
    assert call(server, "GET", "/v1/models", headers=header)[0] == 403


def test_another_address_needs_a_token(capsys, monkeypatch):
    monkeypatch.delenv("DEEPSPEECH2_TOKEN", raising=False)
    assert main(["serve", "--model_path", "unread", "--host", "0.0.0.0"]) == 2
    assert "needs a token" in capsys.readouterr().err
