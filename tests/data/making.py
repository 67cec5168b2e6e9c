"""Small recordings and files, made as the tests need them."""

import codecs
import json
import shutil
import subprocess

import numpy as np
import soundfile

from deepspeech2.data_utils.manifest import read_manifest
from tests.support import unavailable

# The ordinary ways in which one text gets saved.
SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank-lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no-last-newline": lambda text: text.removesuffix("\n").encode(),
    "utf-16": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
}


def sweep(seconds=1.0, rate=16000, pitch=300):
    """A rising tone that fades in and out: no two moments of it are alike, and it is the same at any rate."""
    time = np.arange(round(seconds * rate)) / rate
    tone = np.sin(2 * np.pi * (pitch + 400 * time / seconds) * time)
    return (0.4 * np.sin(np.pi * time / seconds) * tone).astype(np.float32)


def record(path, seconds=1.0, rate=16000, pitch=300, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sweep(seconds, rate, pitch), rate, **options)
    return path


def ffmpeg(source, target, *options):
    if not shutil.which("ffmpeg"):
        unavailable("needs ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, *options, target], check=True)
    return target


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def json_lines(*rows):
    return "".join((row if isinstance(row, str) else json.dumps(row, ensure_ascii=False)) + "\n" for row in rows)


def manifest(path, *rows):
    """Each row is a line as text, or (audio, text), or (audio, text, other keys)."""
    records = (
        row if isinstance(row, str) else {"audio_filepath": str(row[0]), "text": row[1], **dict(*row[2:])}
        for row in rows
    )
    return write(path, json_lines(*records))


def clips_in(folder, split="train"):
    return list(read_manifest(folder / f"manifest.{split}"))
