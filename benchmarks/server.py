"""A bounded load on a server that this script starts on loopback: live streams, then many mixed requests.

python benchmarks/server.py runs/streaming data/an4/manifest.test
"""

import argparse
import asyncio
import http.client
import io
import itertools
import json
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import soundfile
from websockets.asyncio.client import connect

from deepspeech2.data_utils.audio import read_audio
from deepspeech2.data_utils.manifest import read_manifest

RATE, PIECE_SECONDS = 16000, 0.1
ROUTE, FORM = "/v1/audio/transcriptions", {"Content-Type": "multipart/form-data; boundary=edge"}


async def speak(port: int, clips: list[np.ndarray], seconds: float, chance: random.Random) -> list[float]:
    """One speaker, in real time. Returns the delays from the end of each clip to its final result."""
    delays, deadline, piece = [], time.monotonic() + seconds, int(RATE * PIECE_SECONDS)
    await asyncio.sleep(chance.random())
    while time.monotonic() < deadline:
        samples = chance.choice(clips)
        async with connect(f"ws://127.0.0.1:{port}/v1/stream", proxy=None, max_queue=None) as connection:
            started = time.monotonic()
            for at in range(0, len(samples), piece):
                await asyncio.sleep(started + min(at + piece, len(samples)) / RATE - time.monotonic())
                await connection.send(samples[at : at + piece].tobytes())
            await connection.send('{"type": "end"}')
            while json.loads(await connection.recv())["type"] != "done":
                pass
            delays.append(time.monotonic() - started - len(samples) / RATE)
    return delays


async def hold_streams(port: int, clips: list[np.ndarray], count: int, seconds: float) -> list[float]:
    speakers = (speak(port, clips, seconds, random.Random(seed)) for seed in range(count))
    return list(itertools.chain(*await asyncio.gather(*speakers)))


def upload(port: int, samples: np.ndarray, number: int) -> None:
    """Of every ten: one is not audio, one is dropped half way, and one is dropped before its answer."""
    soundfile.write(file := io.BytesIO(), samples, RATE, format="WAV")
    content = b"<html>" * 5000 if number % 10 == 0 else file.getvalue()
    body = (
        b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + content + b"\r\n--edge--\r\n"
    )
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        sent = body[: len(body) // 2] if number % 10 == 1 else body
        connection.request("POST", ROUTE, sent, FORM | {"Content-Length": str(len(body))})
        if number % 10 in (1, 2):
            connection.sock.shutdown(socket.SHUT_RDWR)
        elif (status := connection.getresponse().status) != (400 if number % 10 == 0 else 200):
            raise RuntimeError(f"request {number} got {status}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_path")
    parser.add_argument("manifest")
    parser.add_argument("--streams", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=25)
    arguments = parser.parse_args()
    clips = [(read_audio(clip, RATE) * 32767).astype("<i2") for clip in read_manifest(arguments.manifest)]
    words = [sys.executable, "-m", "deepspeech2", "serve", "--model_path", arguments.model_path, "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            port, server = int(process.stderr.readline().rpartition(":")[2]), psutil.Process(process.pid)
            server.cpu_percent()
            delays = 1000 * np.array(asyncio.run(hold_streams(port, clips, arguments.streams, arguments.seconds)))
            print(f"{arguments.streams} streams, {len(delays)} utterances: delay to the final result, median ", end="")
            print(f"{np.median(delays):.0f} ms, 95th percentile {np.percentile(delays, 95):.0f} ms; ", end="")
            print(f"the server used {server.cpu_percent():.0f}% of a core")
            with ThreadPoolExecutor(4) as clients:
                for first in range(0, 1000, 200):
                    list(clients.map(lambda at: upload(port, clips[at % len(clips)], at), range(first, first + 200)))
                    megabytes = server.memory_info().rss / 1e6
                    print(f"after {first + 200:4} requests: {megabytes:.0f} MB, {server.num_fds()} open files")
        finally:
            process.terminate()
        print(process.stderr.read(), end="")


if __name__ == "__main__":
    main()
