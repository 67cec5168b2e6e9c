"""Archives, and downloads from a server on loopback."""

import hashlib
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from deepspeech2.tools.corpora import download, sources
from tests.data.making import clips_in, record, write


@pytest.fixture
def corpus(tmp_path):
    chapter = tmp_path / "source/LibriSpeech/train-clean-5/19/198"
    record(chapter / "19-198-0000.flac")
    write(chapter / "19-198.trans.txt", "19-198-0000 CHAPTER ONE\n")
    return tmp_path / "source"


def pack(corpus, kind="gztar"):
    return Path(shutil.make_archive(str(corpus.with_name("corpus")), kind, corpus))


def assert_imported(tmp_path):
    assert [(clip.text, clip.speaker, clip.duration) for clip in clips_in(tmp_path / "out")] == [
        ("chapter one", "19", 1)
    ]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers["Range"]
        start = int(asked[6:-1]) if asked and server.honours_ranges else 0
        server.starts.append(start)
        size = len(server.content)
        self.send_response(416 if start >= size else 206 if start else 200)
        if start:
            self.send_header(
                "Content-Range", f"bytes */{size}" if start >= size else f"bytes {start}-{size - 1}/{size}"
            )
        self.send_header("Content-Length", str(len(server.content[start:])))
        self.end_headers()
        self.wfile.write(server.content[start : server.stops.pop(0) if server.stops else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(corpus, monkeypatch):
    """Stands in for the official address. It hangs up at each position in `stops`."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.stops, server.starts, server.honours_ranges = pack(corpus).read_bytes(), [], [], True
        server.address = f"http://127.0.0.1:{server.server_port}/train-clean-5.tar.gz"
        official = {"train-clean-5": (server.address, hashlib.md5(server.content).hexdigest())}
        monkeypatch.setattr(sources, "OFFICIAL_ARCHIVES", {"librispeech": official})
        monkeypatch.setattr(download, "RETRY_SECONDS", 0)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


OFFICIAL = ("librispeech", "--subsets", "train-clean-5")


def test_a_download_resumes_within_a_run_and_in_the_next(prepare, server, tmp_path):
    server.stops = [1000, 2000, 2000, 2000, 2000]
    assert "Run the command again" in prepare(*OFFICIAL, expect=1).err
    for _ in range(2):
        prepare(*OFFICIAL)
    assert server.starts == [0, 1000, 2000, 2000, 2000, 2000]
    assert_imported(tmp_path)


def test_a_server_that_ignores_ranges(prepare, server, tmp_path):
    server.stops, server.honours_ranges = [1000], False
    prepare("librispeech", server.address)
    assert_imported(tmp_path)


def test_a_download_that_was_whole_but_not_yet_renamed(prepare, server, tmp_path):
    prepare(*OFFICIAL)
    (archive,) = tmp_path.glob("out/downloads/*/*")
    archive.rename(f"{archive}.part")
    prepare(*OFFICIAL)
    assert server.starts == [0, len(server.content)]


def test_a_wrong_checksum_is_not_kept(prepare, server, tmp_path):
    server.content = server.content[::-1]
    assert "wrong checksum" in prepare(*OFFICIAL, expect=1).err
    assert not list(tmp_path.glob("out/downloads/*/*"))


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "zip"])
def test_an_archive_is_unpacked_once_and_never_in_part(prepare, corpus, tmp_path, kind):
    archive = pack(corpus, kind)
    assert "Unpacking" in prepare("librispeech", archive).err
    assert "Unpacking" not in prepare("librispeech", archive).err
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    assert "cut short" in prepare("librispeech", archive, expect=2).err
    assert_imported(tmp_path)
    assert Path(clips_in(tmp_path / "out")[0].audio_filepath).is_file()


def test_an_archive_writes_nothing_outside_its_folder(prepare, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(record(tmp_path / "a.wav"), "../../../../escaped.wav")
    assert "points outside" in prepare("folder", tmp_path / "a.tar", expect=2).err
    assert not list(tmp_path.rglob("escaped.wav"))
