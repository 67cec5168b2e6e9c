"""What hot words gain and cost, and how well confidence tells right words from wrong ones.

python benchmarks/decoder_words.py

The hot words are the words of the transcripts that the language model lacks. Exits 1 if a target is missed.
"""

import sys

import numpy as np
from decoder_data import SYMBOLS, Clip, add_clip_flags, books_model, parser_with_data, read_clips, wer_percent
from scipy.stats import mannwhitneyu

from deepspeech2.decoders import BeamSearchDecoder, Decoder, GreedyDecoder
from deepspeech2.decoders.arpa import read_arpa
from deepspeech2.decoders.hotwords import DEFAULT_HOTWORD_WEIGHT
from deepspeech2.scoring.metrics import align_tokens

WER_RISE_TARGET, AUC_TARGET = 0.5, 0.8


def score_hotwords(name: str, decoder: Decoder, clips: list[Clip], hotwords: set[str]) -> tuple[int, float]:
    texts = [decoder.decode(clip.log_probs)[0].text for clip in clips]
    pairs = [
        pair for clip, text in zip(clips, texts, strict=True) for pair in align_tokens(clip.text.split(), text.split())
    ]
    spoken = sum(said in hotwords for said, _ in pairs)
    found = sum(said in hotwords and said == written for said, written in pairs)
    false = sum(written in hotwords and said != written for said, written in pairs)
    others = [index for index, clip in enumerate(clips) if hotwords.isdisjoint(clip.text.split())]
    wer = wer_percent([clips[index] for index in others], [texts[index] for index in others])
    print(
        f"{name:<12}found {found:2} of {spoken}, {false:2} false; WER {wer:.2f} on the {len(others)} clips without any"
    )
    return found, wer


def score_confidence(name: str, decoder: Decoder, clips: list[Clip]) -> float:
    confidences, right = [], []
    for clip in clips:
        words = decoder.decode(clip.log_probs)[0].words
        pairs = align_tokens(clip.text.split(), [word.word for word in words])
        right += [said == written for said, written in pairs if written is not None]
        confidences += [word.confidence for word in words]
    values, is_right = np.array(confidences), np.array(right)
    auc = float(mannwhitneyu(values[is_right], values[~is_right]).statistic / (is_right.sum() * (~is_right).sum()))
    print(f"{name:<22}AUC {auc:.3f}; mean confidence {values.mean():.2f}, share right {is_right.mean():.2f}")
    return auc


def main() -> int:
    parser = parser_with_data(__doc__)
    add_clip_flags(parser)
    arguments = parser.parse_args()
    clips = read_clips(arguments.data, arguments.clips)
    with books_model(arguments) as lang_model_path:
        decoder = BeamSearchDecoder(SYMBOLS, lang_model_path, nbest=1)
        hotwords = {word for clip in clips for word in clip.text.split()}.difference(read_arpa(lang_model_path)[1])

    print(f"{len(hotwords)} hot words")
    plain_found, plain_wer = score_hotwords("no boost", decoder, clips, hotwords)
    boosted = {
        weight: score_hotwords(
            f"weight {weight:g}", decoder.with_settings(hotwords=hotwords, hotword_weight=weight), clips, hotwords
        )
        for weight in (4, DEFAULT_HOTWORD_WEIGHT, 100)
    }
    found, wer = boosted[DEFAULT_HOTWORD_WEIGHT]
    decoders = {
        "greedy": GreedyDecoder(SYMBOLS),
        "beam search": BeamSearchDecoder(SYMBOLS),
        "beam search with LM": decoder,
    }
    lowest_auc = min(score_confidence(name, each, clips) for name, each in decoders.items())
    return 0 if found > plain_found and wer - plain_wer < WER_RISE_TARGET and lowest_auc >= AUC_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
