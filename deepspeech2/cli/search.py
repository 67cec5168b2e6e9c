"""`deepspeech2 search`: find a word or phrase in recordings by its sound."""

import argparse
import json
from dataclasses import asdict

from deepspeech2.base.progress import log
from deepspeech2.cli.decoding_flags import add_channel_flag, add_model_flags
from deepspeech2.cli.parser import Parser, positive_int


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "query",
        metavar="QUERY",
        help="A word, or a phrase in quotation marks, of up to 200 characters. Write numbers as they are said.",
    )
    parser.add_argument(
        "audio",
        nargs="+",
        metavar="AUDIO",
        help="Recordings, or folders of them. Each is indexed at its first search, in ~/.cache/deepspeech2/search.",
    )
    parser.add_argument(
        "--top",
        type=positive_int,
        metavar="N",
        help="Give the N best hits, even unlikely ones. Default: all with a score of 0.6 or more.",
    )
    add_model_flags(parser)
    add_channel_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    from deepspeech2.tools.search.command import search

    names = ("channel", "speech_threshold", "use_gpu", "threads", "batch_size")
    options = {name: getattr(arguments, name) for name in names}
    hits = search(arguments.model_path, arguments.query, arguments.audio, arguments.top, **options)
    for hit in hits:
        print(json.dumps(asdict(hit), ensure_ascii=False))
    if not hits and not hits.failures:
        log.info(
            f"Nothing sounds like {arguments.query!r}." + " --top 10 shows what comes nearest." * (not arguments.top)
        )
    return 1 if hits.failures else 0
