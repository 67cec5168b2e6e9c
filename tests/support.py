"""Helpers that many tests share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = ROOT / "deepspeech2" / "sample"


def unavailable(reason):
    """Skip a test that needs data or a program, except where everything must run."""
    if os.environ.get("DEEPSPEECH2_TEST_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def command(*words):
    return [sys.executable, "-m", "deepspeech2", *map(str, words)]


def cli(*words, expect=0, **options):
    """Run `deepspeech2 ...` as a user would, and check its exit code."""
    result = subprocess.run(command(*words), capture_output=True, text=True, check=False, **options)
    assert result.returncode == expect, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    assert "Traceback" not in result.stderr, result.stderr
    return result
