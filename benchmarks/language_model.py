"""`build-lm` beside KenLM's lmplz, on 5.9 million words of books: counts, discounts, perplexity, time and memory.

python benchmarks/language_model.py --lmplz PATH/TO/lmplz

Exits 1 if a target is missed. Without --lmplz, only `build-lm` is measured.
"""

import lzma
import math
import re
import shutil
import sys
import tempfile
from pathlib import Path

import kenlm
from decoder_data import parser_with_data, transcripts
from measured import measure, measure_deepspeech2

TIME_RATIO_TARGET, MEGABYTES_TARGET, PERPLEXITY_TOLERANCE = 5, 1500, 0.01


def perplexities(path: Path, sentences: list[str]) -> list[float]:
    """Without the unknown words, and with them."""
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    model = kenlm.Model(str(path), config)
    scores = [(log10, unknown) for sentence in sentences for log10, _, unknown in model.full_scores(sentence)]
    known, every = [log10 for log10, unknown in scores if not unknown], [log10 for log10, _ in scores]
    return [10 ** (-sum(logs) / len(logs)) for logs in (known, every)]


def describe(name: str, path: Path, discounts: list[tuple[str, ...]], sentences: list[str]) -> list[list[float]]:
    with open(path) as stream:
        counts = [int(count) for count in re.findall(r"ngram \d=(\d+)", stream.read(200))]
    figures = [counts, [float(value) for order in discounts for value in order], perplexities(path, sentences)]
    print(f"{name}\n  counts {figures[0]}\n  discounts {figures[1]}")
    print(f"  perplexity {figures[2][0]:.2f} without unknown words, {figures[2][1]:.2f} with them")
    return figures


def agree(ours: list[float], theirs: list[float], tolerance: float) -> bool:
    return all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(ours, theirs, strict=True))


def main() -> int:
    parser = parser_with_data(__doc__)
    parser.add_argument("--lmplz", default=shutil.which("lmplz"))
    parser.add_argument("--order", type=int, default=3)
    parser.add_argument("--prune", nargs="+")
    arguments = parser.parse_args()
    flags = ["--order", arguments.order, *(["--prune", *arguments.prune] if arguments.prune else [])]
    sentences = list(transcripts(arguments.data).values())
    with tempfile.TemporaryDirectory() as folder:
        text, ours, theirs = (Path(folder, name) for name in ("books.txt", "ours.arpa", "lmplz.arpa"))
        with lzma.open(arguments.data / "text/books.txt.xz") as packed, open(text, "wb") as plain:
            shutil.copyfileobj(packed, plain)
        our_run = measure_deepspeech2("build-lm", text, "--output", ours, *flags)
        their_run = arguments.lmplz and measure(
            arguments.lmplz, "--text", text, "--arpa", theirs, "-S", "1G", "-T", folder, *flags
        )
        discounts = re.findall(r"grams, discounts (\S+) (\S+) (\S+)", our_run.output)
        our_figures = describe(f"build-lm: {our_run}", ours, discounts, sentences)
        if not their_run:
            return 0 if our_run.peak_megabytes < MEGABYTES_TARGET else 1
        discounts = re.findall(r"D1=(\S+) D2=(\S+) D3\+=(\S+)", their_run.output)
        their_figures = describe(f"lmplz: {their_run}", theirs, discounts, sentences)
    ratio = our_run.cpu_seconds / their_run.cpu_seconds
    print(f"{ratio:.2f} times lmplz's CPU time")
    same = all(map(agree, our_figures, their_figures, (0, 1e-4, PERPLEXITY_TOLERANCE)))
    return 0 if same and ratio <= TIME_RATIO_TARGET and our_run.peak_megabytes < MEGABYTES_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
