"""Best-path decoding: the likeliest symbol of each frame."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from deepspeech2.decoders.alphabet import Alphabet
from deepspeech2.decoders.decoder import Decoder, Search
from deepspeech2.decoders.hypothesis import Hypothesis, Token, hypothesis_from, spell


class _BestPath:
    def __init__(self, alphabet: Alphabet) -> None:
        self._alphabet = alphabet
        self._tokens: list[Token] = []
        self._frame = 0
        self._score = 0.0

    def feed(self, log_probs: ArrayLike) -> None:
        scores, tokens = self._alphabet.log_probs(log_probs), self._tokens
        for column, log_prob in zip(np.argmax(scores, axis=1).tolist(), scores.max(axis=1).tolist(), strict=True):
            if tokens and tokens[-1][0] == column and tokens[-1][2] == self._frame:
                tokens[-1] = (column, tokens[-1][1], self._frame + 1, max(tokens[-1][3], log_prob))
            elif column != self._alphabet.blank:
                tokens.append((column, self._frame, self._frame + 1, log_prob))
            self._frame += 1
            self._score += log_prob

    def partial(self) -> str:
        return spell(self._alphabet, [token[0] for token in self._tokens])

    def finish(self) -> list[Hypothesis]:
        return [hypothesis_from(self._alphabet, self._tokens, self._score)]


class GreedyDecoder(Decoder):
    """Its one hypothesis is scored with the log-probability of the best path."""

    def __init__(self, symbols: Iterable[str]) -> None:
        self._alphabet = Alphabet(symbols)

    def start(self) -> Search:
        return _BestPath(self._alphabet)
