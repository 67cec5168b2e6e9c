"""Speed and WER of the beam search beside flashlight and pyctcdecode, on the same clips and language model.

python -m venv /tmp/peers && /tmp/peers/bin/pip install -r benchmarks/decoder_peers.txt
python benchmarks/decoder.py --peer_python /tmp/peers/bin/python --plot decoder.png

Times are CPU seconds on one thread, without loading. Exits 1 if a target is missed.
"""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from decoder_data import (
    FRAME_SECONDS,
    SYMBOLS,
    Clip,
    add_clip_flags,
    books_model,
    parser_with_data,
    read_clips,
    wer_percent,
)
from matplotlib.figure import Figure

from deepspeech2.base.machine import usable_cores
from deepspeech2.decoders import BeamSearchDecoder
from deepspeech2.decoders.arpa import read_arpa

OURS, COMPARED_BEAM_SIZE, WER_ALLOWANCE = "deepspeech2", 100, 0.5
BEAM_SIZES = {OURS: (10, 25, 100, 400), "flashlight": (10, 25, 100), "pyctcdecode": (10, 25, 100)}
# Chosen on the tuning speakers. Ours are the defaults.
PEER_WEIGHTS = {"flashlight": {"lm_weight": 1.5, "word_score": 0.0}, "pyctcdecode": {"alpha": 0.6, "beta": 1.0}}
SPEED_TARGETS = {"flashlight": 2, "pyctcdecode": 10}


@dataclass(frozen=True)
class Run:
    decoder: str
    beam_size: int
    seconds: float
    wer: float


def run_ours(decoder: BeamSearchDecoder, clips: list[Clip], beam_size: int) -> Run:
    decoder = decoder.with_settings(beam_size=beam_size)
    started = time.process_time()
    texts = [decoder.decode(clip.log_probs)[0].text for clip in clips]
    return Run(OURS, beam_size, time.process_time() - started, wer_percent(clips, texts))


def run_peer(python: str, peer: str, clips: list[Clip], lang_model_path: str) -> list[Run]:
    with tempfile.NamedTemporaryFile(suffix=".npz") as saved:
        np.savez(saved.name, *(clip.log_probs for clip in clips))
        job = {
            "peer": peer,
            "clips": saved.name,
            "symbols": SYMBOLS,
            "lang_model_path": lang_model_path,
            "words": [word for word in read_arpa(lang_model_path)[1] if set(word) <= set(SYMBOLS)],
            "weights": PEER_WEIGHTS[peer],
            "beam_sizes": BEAM_SIZES[peer],
        }
        script = Path(__file__).with_name("decoder_peers.py")
        result = subprocess.run([python, script], input=json.dumps(job), capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    runs = json.loads(result.stdout)
    return [Run(peer, run["beam_size"], run["seconds"], wer_percent(clips, run["texts"])) for run in runs]


def wall_seconds(decoder: BeamSearchDecoder, clips: list[Clip], threads: int) -> float:
    started = time.perf_counter()
    decoder.decode_many([clip.log_probs for clip in clips], threads)
    return time.perf_counter() - started


def draw(runs: list[Run], audio_seconds: float, path: str) -> None:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(run.decoder for run in runs):
        own = [run for run in runs if run.decoder == name]
        axes.plot([run.seconds for run in own], [run.wer for run in own], "o-", label=name)
        for run in own:
            axes.annotate(str(run.beam_size), (run.seconds, run.wer), xytext=(4, 4), textcoords="offset points")
    axes.set(xscale="log", xlabel=f"CPU seconds for {audio_seconds / 60:.0f} minutes of speech", ylabel="WER, percent")
    axes.margins(0.08)
    axes.legend(title="points show the beam size")
    figure.savefig(path, dpi=100)


def meets_targets(runs: list[Run]) -> bool:
    ours, *peers = (run for run in runs if run.beam_size == COMPARED_BEAM_SIZE)
    for peer in peers:
        print(f"{peer.seconds / ours.seconds:.1f} times {peer.decoder}'s speed; WER {ours.wer - peer.wer:+.1f}")
    return all(
        peer.seconds >= SPEED_TARGETS[peer.decoder] * ours.seconds and ours.wer <= peer.wer + WER_ALLOWANCE
        for peer in peers
    )


def main() -> int:
    parser = parser_with_data(__doc__)
    add_clip_flags(parser)
    parser.add_argument("--peer_python", help="a Python that has decoder_peers.txt; without it, only ours runs")
    parser.add_argument("--plot", help="the picture of WER against time")
    arguments = parser.parse_args()
    clips = read_clips(arguments.data, arguments.clips)
    audio_seconds = FRAME_SECONDS * sum(len(clip.log_probs) for clip in clips)
    with books_model(arguments) as lang_model_path:
        decoder = BeamSearchDecoder(SYMBOLS, lang_model_path, nbest=1)
        runs = [run_ours(decoder, clips, beam_size) for beam_size in BEAM_SIZES[OURS]]
        for peer in PEER_WEIGHTS if arguments.peer_python else ():
            runs += run_peer(arguments.peer_python, peer, clips, lang_model_path)

    print(f"{len(clips)} clips, {audio_seconds:.0f} s\n{'decoder':<14}beam    WER  CPU s  times real time")
    for run in runs:
        print(f"{run.decoder:<14}{run.beam_size:4}{run.wer:7.1f}{run.seconds:7.2f}{audio_seconds / run.seconds:17.0f}")
    one, two = (min(wall_seconds(decoder, clips, threads) for _ in range(2)) for threads in (1, 2))
    print(f"Wall time, with {usable_cores()} core(s): {one:.2f} s on one thread, {two:.2f} s on two")
    if arguments.plot:
        draw(runs, audio_seconds, arguments.plot)
    return 0 if meets_targets(runs) else 1


if __name__ == "__main__":
    sys.exit(main())
