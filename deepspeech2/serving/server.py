"""Binds the address and runs the app on uvicorn."""

import contextlib
import logging
import signal
import socket

import numpy as np
import uvicorn
from threadpoolctl import threadpool_limits

from deepspeech2.errors import InputError
from deepspeech2.inference.recognizer import Recognizer
from deepspeech2.inference.stream import streaming_problem
from deepspeech2.progress import log
from deepspeech2.serving.access import is_loopback
from deepspeech2.serving.app import create_app
from deepspeech2.serving.limits import Limits
from deepspeech2.serving.streams import MAX_MESSAGE_BYTES


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Done before the model loads, so that a refusal is immediate."""
    if not token and not is_loopback(host):
        raise InputError(
            f"--host {host} lets other machines in, so it needs a token. Set DEEPSPEECH2_TOKEN or --token."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Choose another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or small replies wait 40 ms for an ACK.
    return listener


def _warm_up(recognizer: Recognizer) -> None:
    rate = recognizer.bundle.features.sample_rate
    hiss = np.random.default_rng(0).normal(0, 0.01, rate)
    recognizer.transcribe(hiss, rate)
    if not streaming_problem(recognizer.bundle):
        recognizer.stream().feed(hiss)


def serve(recognizer: Recognizer, listener: socket.socket, limits: Limits, token: str | None) -> None:
    _warm_up(recognizer)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # The client is told of its bad form.
    config = uvicorn.Config(
        create_app(recognizer, limits, token),
        log_level="error",  # Lower levels print each URL, and a stream's URL can hold the token.
        access_log=False,
        server_header=False,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=10,
    )
    host, port = listener.getsockname()[:2]
    log.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    # uvicorn finishes its requests and then raises the signal again; being asked to stop is a normal end.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), threadpool_limits(1, "blas"):
        uvicorn.Server(config).run([listener])
