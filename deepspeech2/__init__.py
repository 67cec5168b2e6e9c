"""Train and run DeepSpeech2 speech recognisers. docs/reference/python.md lists what is public."""

import importlib
import os
from typing import Any

__version__ = "0.2.0"

# ONNX Runtime stores a device id and reports to Microsoft as soon as it is imported, before its API can turn that off.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that importing the package costs nothing.
_PUBLIC = {
    "learn": "deepspeech2.project.learn",
    "load": "deepspeech2.inference.recognizer",
    "evaluate": "deepspeech2.tools.evaluate",
    "compare": "deepspeech2.tools.compare",
    "prepare": "deepspeech2.tools.corpora.prepare",
    "tune": "deepspeech2.tools.tune",
    "tune_grammar": "deepspeech2.tools.tune",
    "build_lm": "deepspeech2.tools.build_lm",
    "export": "deepspeech2.tools.export",
    "doctor": "deepspeech2.diagnosis.checks",
    "review_manifest": "deepspeech2.review.server",
    "review_folder": "deepspeech2.review.server",
    "segment": "deepspeech2.tools.segment",
    "label": "deepspeech2.tools.labelling.label",
    "train": "deepspeech2.recipe.train",
    "distill": "deepspeech2.recipe.distill",
    "infer": "deepspeech2.tools.transcribing.infer",
    "draft": "deepspeech2.tools.transcribing.infer",
    "fill": "deepspeech2.tools.transcribing.fill",
    "search": "deepspeech2.tools.search.command",
    "check": "deepspeech2.tools.check.command",
    "build_vocab": "deepspeech2.tools.build_vocab",
    "compute_mean_std": "deepspeech2.tools.compute_mean_std",
    "DeepSpeech2Error": "deepspeech2.base.errors",
    "InputError": "deepspeech2.base.errors",
    "AudioError": "deepspeech2.base.errors",
}
_NEEDS_FULL_PRODUCT = {
    "learn": "Learning",
    "train": "Training",
    "distill": "Training",
    "export": "Exporting",
    "compute_mean_std": "This",
}

__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'deepspeech2' has no attribute {name!r}")
    extras = importlib.import_module("deepspeech2.base.extras")
    extras.refuse_both_products()
    if name in _NEEDS_FULL_PRODUCT:
        extras.require_full_product(_NEEDS_FULL_PRODUCT[name])
    return getattr(importlib.import_module(_PUBLIC[name]), name)
