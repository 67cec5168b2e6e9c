"""`deepspeech2 export`: write a model as ONNX."""

import argparse

from deepspeech2.cli.parser import Parser


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--model_path", required=True, metavar="FOLDER", help="a run folder, or a model folder")
    parser.add_argument("--output", required=True, metavar="FOLDER", help="the ONNX model folder to write")
    parser.add_boolean("--int8", "store LSTM weights as 8-bit integers: smaller and faster")


def run(arguments: argparse.Namespace) -> int:
    from deepspeech2.tools.export import export

    result = export(arguments.model_path, arguments.output, arguments.int8)
    print(
        f"{result.folder}: {result.network_bytes / 1e6:.1f} MB; probabilities are {result.difference:.1g} from Paddle's"
    )
    return 0
