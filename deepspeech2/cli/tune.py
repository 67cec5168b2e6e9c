"""`deepspeech2 tune`: find and store the best language model weights."""

import argparse
import json
import math
import os
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepspeech2.cli.decoding_flags import add_channel_flag, add_model_flags, add_search_flags, load_recognizer
from deepspeech2.cli.parser import Parser, positive_int
from deepspeech2.errors import InputError
from deepspeech2.progress import log

if TYPE_CHECKING:
    from deepspeech2.tools.tune import ErrorSurface

_GRIDS = {"alpha": (0.0, 2.5, 11), "beta": (-2.0, 5.0, 8)}
_ORIGINAL_BATCH_SIZE = 256
_PLOT_ENDINGS = (".png", ".svg", ".pdf")


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("--tune_manifest", required=True, metavar="MANIFEST", help="dev data, which the model did not train on")
    add_model_flags(parser)
    add_search_flags(parser)
    add_channel_flag(parser)
    for name, (first, last, count) in _GRIDS.items():
        add(f"--{name}_from", type=float, default=first, help="default: %(default)s")
        add(f"--{name}_to", type=float, default=last, help="default: %(default)s")
        add(f"--num_{name}s", type=positive_int, default=count, metavar="N", help="default: %(default)s")
    add("--num_batches", type=int, default=-1, metavar="N", help="use only N times --batch_size (256) clips")
    add("--error_rate_type", choices=("wer", "cer"), help="default: cer for scripts without spaces, otherwise wer")
    add("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf (default: tuning.png in the model folder)")
    parser.add_boolean("--dry_run", "report the weights, and leave the model folder as it is")
    parser.add_boolean("--json", "print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    from deepspeech2.data_utils.manifest import read_manifest
    from deepspeech2.tools.tune import draw_surface, measure_surface, store_weights

    alphas, betas = _grid(arguments, "alpha"), _grid(arguments, "beta")
    _check_model(arguments)
    limit = (
        arguments.num_batches * (arguments.batch_size or _ORIGINAL_BATCH_SIZE) if arguments.num_batches > 0 else None
    )
    utterances = list(islice(read_manifest(arguments.tune_manifest), limit))
    if not any(utterance.text for utterance in utterances):
        raise InputError(f"{arguments.tune_manifest}: holds no transcripts. Check that it is the right file.")
    recognizer = load_recognizer(argparse.Namespace(**vars(arguments), decoding_method="ctc_beam_search"))
    surface = measure_surface(recognizer, utterances, alphas, betas, arguments.error_rate_type, arguments.channel)
    result = _result(surface)
    print(json.dumps(result) if arguments.json else _table(surface, result))
    for name, values in (("alpha", alphas), ("beta", betas)):
        if len(values) > 2 and result[name] in (values[0], values[-1]) and result[name]:
            log.warning(f"the best {name} is at the edge of the grid. Widen it with --{name}_from and --{name}_to.")
    if not arguments.dry_run:
        store_weights(recognizer.bundle, result["alpha"], result["beta"])
        log.info(f"Stored the weights and the language model in {recognizer.bundle.folder}")
    if plot := arguments.plot or (None if arguments.dry_run else recognizer.bundle.folder / "tuning.png"):
        draw_surface(surface, plot)
        log.info(f"Drew the error surface in {plot}")
    return 1 if surface.unreadable else 0


def _grid(arguments: argparse.Namespace, name: str) -> list[float]:
    first, last, count = (getattr(arguments, key) for key in (f"{name}_from", f"{name}_to", f"num_{name}s"))
    if not (first >= 0 if name == "alpha" else -math.inf < first) or not first <= last < math.inf:
        raise InputError(f"{name} cannot run from {first:g} to {last:g}. Put the lower first; alpha starts at 0.")
    return sorted({round(first + (last - first) * step / max(count - 1, 1), 4) for step in range(count)})


def _check_model(arguments: argparse.Namespace) -> None:
    from deepspeech2.bundle import ModelBundle

    bundle = ModelBundle.open(arguments.model_path)
    if not (bundle.decoding.lang_model_path if arguments.lang_model_path is None else arguments.lang_model_path):
        raise InputError("there is no language model to tune. Give --lang_model_path; `build-lm` makes one.")
    if not arguments.dry_run and not os.access(bundle.folder, os.W_OK):
        raise InputError(f"{bundle.folder}: is read-only, so nothing can be stored. Copy it, or use --dry_run.")
    if arguments.plot and arguments.plot.suffix.lower() not in _PLOT_ENDINGS:
        raise InputError(f"{arguments.plot}: end the name of the plot with one of {', '.join(_PLOT_ENDINGS)}.")


def _result(surface: "ErrorSurface") -> dict[str, Any]:
    row, column = surface.choose()
    return {
        "format_version": 1,
        "alpha": surface.alphas[row],
        "beta": surface.betas[column],
        "error_rate_type": surface.error_rate_type,
        "error_rate": float(surface.rates[row, column]),
        "error_rate_before": surface.present_errors / surface.reference_length,
        "alphas": surface.alphas,
        "betas": surface.betas,
        "error_rates": surface.rates.tolist(),
    }


def _table(surface: "ErrorSurface", result: dict[str, Any]) -> str:
    rows = ["alpha \\ beta" + "".join(f"{beta:>8g}" for beta in surface.betas)]
    for alpha, rates in zip(surface.alphas, surface.rates, strict=True):
        rows.append(f"{alpha:<12g}" + "".join(f"{100 * rate:8.2f}" for rate in rates))
    rows.append(
        f"\nalpha {result['alpha']:g}, beta {result['beta']:g}: {surface.error_rate_type.upper()} "
        f"{result['error_rate']:.2%} ({result['error_rate_before']:.2%} with the weights before)"
    )
    return "\n".join(rows)
