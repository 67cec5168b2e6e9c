"""`deepspeech2 align`: find the word times of a known transcript."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from deepspeech2.cli.decoding_flags import add_channel_flag, add_model_flags, add_output_flags, load_recognizer
from deepspeech2.cli.parser import Parser
from deepspeech2.errors import AudioError, InputError
from deepspeech2.files import read_text
from deepspeech2.progress import progress_bar

if TYPE_CHECKING:
    from deepspeech2.data_utils.manifest import Utterance
    from deepspeech2.inference.transcript import Transcript


def add_arguments(parser: Parser) -> None:
    parser.add_argument("audio", nargs="?", metavar="AUDIO", help="one recording, with --text or --text_path")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--text", help="what is said in AUDIO")
    source.add_argument("--text_path", metavar="FILE", help="a file with what is said in AUDIO")
    source.add_argument("--align_manifest", "--manifest", metavar="MANIFEST", help="align each clip with its text")
    add_output_flags(parser, "jsonl")
    add_channel_flag(parser)
    add_model_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from deepspeech2.cli.transcript_output import TranscriptOutput

    clips = _clips(arguments)
    output = TranscriptOutput(arguments, clips, [arguments.align_manifest, arguments.text_path], "jsonl")
    recognizer = load_recognizer(argparse.Namespace(**vars(arguments), decoding_method="ctc_greedy"))

    def results() -> "Iterator[Transcript | InputError]":
        for clip in clips:
            try:
                yield recognizer.align(clip, clip.text or "", channel=arguments.channel)
            except InputError as error:
                yield error if isinstance(error, AudioError) else InputError(f"{clip.audio_filepath}: {error}")
            advance()

    with progress_bar("Aligning", len(clips)) as advance:
        return output.write(results())


def _clips(arguments: argparse.Namespace) -> "list[Utterance]":
    from deepspeech2.data_utils.manifest import Utterance, read_manifest

    if bool(arguments.audio) == bool(arguments.align_manifest):
        raise InputError("name either a recording with its text, or --align_manifest. See `deepspeech2 align --help`.")
    if arguments.audio:
        return [Utterance(arguments.audio, read_text(arguments.text_path) if arguments.text_path else arguments.text)]
    if clips := list(read_manifest(arguments.align_manifest)):
        return clips
    raise InputError(f"{arguments.align_manifest}: lists no recordings. Check that it is the right file.")
