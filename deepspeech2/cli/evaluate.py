"""`deepspeech2 evaluate`: measure word and character error rates."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from deepspeech2.cli.decoding_flags import add_channel_flag, add_decoding_flags, load_recognizer
from deepspeech2.cli.parser import Parser, non_negative_int
from deepspeech2.files import refuse_to_overwrite, write_json, write_text
from deepspeech2.text import counted, printable

if TYPE_CHECKING:
    from deepspeech2.inference.scores import Evaluation


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("--test_manifest", required=True, metavar="FILE", help="clips with their true transcripts")
    add_decoding_flags(parser)
    add_channel_flag(parser)
    add("--error_rate_type", choices=("wer", "cer"), help="the main rate (default: cer for text without spaces)")
    add("--worst", type=non_negative_int, default=0, metavar="N", help="also print the N worst clips")
    add(
        "--output", type=Path, metavar="FILE", help="each clip's errors as .tsv, .csv or .jsonl, or the totals as .json"
    )
    add("--report", type=Path, metavar="FILE", help="a page with speakers, confusions and the worst clips to play")
    parser.add_boolean("--json", "print the result as JSON")


def run(args: argparse.Namespace) -> int:
    from deepspeech2.inference.evaluation import evaluate

    for output in (args.output, args.report):
        refuse_to_overwrite(output, [args.test_manifest, args.lang_model_path, args.hotwords])
    recognizer = load_recognizer(args)
    evaluation = evaluate(recognizer, args.test_manifest, channel=args.channel, error_rate_type=args.error_rate_type)
    # Printed first, so that a file that cannot be written does not lose the result.
    print(
        json.dumps(evaluation.to_record()) if args.json else "\n".join(map(printable, _lines(evaluation, args.worst)))
    )
    _write_files(evaluation, args)
    return 1 if evaluation.failures else 0


def _write_files(evaluation: "Evaluation", args: argparse.Namespace) -> None:
    from deepspeech2.reporting.clip_table import write_clip_table
    from deepspeech2.reporting.page import render_report

    for path in filter(None, (args.output, args.report)):
        if path is args.report or path.suffix.lower() == ".html":
            write_text(path, render_report(evaluation, f"{args.model_path} on {args.test_manifest}"))
        elif path.suffix.lower() == ".json":
            write_json(path, evaluation.to_record())
        else:
            write_clip_table(path, evaluation)


def _lines(evaluation: "Evaluation", worst: int) -> Iterator[str]:
    for clip in evaluation.worst(worst):
        yield f"{clip.utterance.place}: CER {clip.characters.rate:.0%}: {clip.utterance.audio_filepath}"
        yield f"  text:  {clip.reference}"
        yield f"  heard: {clip.hypothesis}"
    for kind in evaluation.meaningful_rates:
        counts, interval = evaluation.counts(kind), evaluation.interval(kind)
        spread = f" (95% interval {100 * interval[0]:.2f} to {100 * interval[1]:.2f})" if interval else ""
        length = counted(counts.reference_length, "word" if kind == "wer" else "character")
        edits = f"{counts.substitutions:,} replaced, {counts.deletions:,} missed and {counts.insertions:,} added"
        yield f"{kind.upper()} {counts.rate:.2%}{spread}: {edits}, in {length}"
    unread = f"; {len(evaluation.failures):,} more could not be read" if evaluation.failures else ""
    yield f"Scored {counted(len(evaluation.clips), 'clip')}{unread}."
