"""Run as a script: queries a KenLM binary, whose words come on standard input, and exits 0 if it is sound.

The format has no checksum, and KenLM follows the offsets in it blindly. A damaged file takes this process down
instead of the user's.
"""

import math
import random
import sys

_RANDOM_QUERIES = 100_000


def main(path: str) -> None:
    import kenlm

    config = kenlm.Config()
    config.load_method = kenlm.LoadMethod.LAZY
    model = kenlm.Model(path, config)
    words = sys.stdin.buffer.read().split(b"\0")
    if not all(word in model for word in words):
        sys.exit("its word list does not match its tables")
    unigrams = [10 ** model.score(word, bos=False, eos=False) for word in words]
    # Drawn by frequency, so that many of the longer n-grams are really there.
    likely = random.Random(0).choices(words, unigrams, k=min(_RANDOM_QUERIES, 100 * len(words)))
    if not math.isfinite(model.score(b" ".join([*words, *likely]))) or max(unigrams) > 1:
        sys.exit("it holds impossible probabilities")


if __name__ == "__main__":
    main(sys.argv[1])
