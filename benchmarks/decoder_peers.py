"""Times pyctcdecode or flashlight for decoder.py, in the peers' own environment: a job in, JSON out."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Decode = Callable[[np.ndarray, int], str]


def pyctcdecode(job: dict[str, Any]) -> Decode:
    from pyctcdecode import build_ctcdecoder

    decoder = build_ctcdecoder([*job["symbols"], ""], job["lang_model_path"], job["words"], **job["weights"])
    return lambda log_probs, beam_size: decoder.decode(log_probs, beam_width=beam_size)


def flashlight(job: dict[str, Any]) -> Decode:
    from flashlight.lib.text import decoder as text
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    symbols, words = job["symbols"], [*job["words"], "<unk>"]
    space, blank = symbols.index(" "), len(symbols)
    model = KenLM(job["lang_model_path"], Dictionary(words))
    lexicon, start = text.Trie(blank + 1, space), model.start(False)
    for index, word in enumerate(words[:-1]):
        lexicon.insert([*map(symbols.index, word), space], index, model.score(start, index)[1])
    lexicon.smear(text.SmearingMode.MAX)
    searches = {}
    for beam_size in job["beam_sizes"]:
        options = text.LexiconDecoderOptions(
            beam_size=beam_size,
            beam_size_token=blank + 1,
            beam_threshold=25,
            unk_score=-np.inf,
            sil_score=0,
            log_add=False,
            criterion_type=text.CriterionType.CTC,
            **job["weights"],
        )
        searches[beam_size] = text.LexiconDecoder(options, lexicon, model, space, blank, len(words) - 1, [], False)

    def decode(log_probs: np.ndarray, beam_size: int) -> str:
        best = searches[beam_size].decode(log_probs.ctypes.data, *log_probs.shape)[0]
        return " ".join(words[index] for index in best.words if index >= 0)

    return decode


def main() -> None:
    job = json.load(sys.stdin)
    decode = {"pyctcdecode": pyctcdecode, "flashlight": flashlight}[job["peer"]](job)
    saved = np.load(job["clips"])
    clips, runs = [saved[name] for name in saved.files], []
    for beam_size in job["beam_sizes"]:
        started = time.process_time()
        texts = [decode(clip, beam_size) for clip in clips]
        runs.append({"beam_size": beam_size, "seconds": time.process_time() - started, "texts": texts})
    json.dump(runs, sys.stdout)


if __name__ == "__main__":
    main()
