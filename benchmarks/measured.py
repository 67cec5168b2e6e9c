"""Runs a command, and measures what it used."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Measured:
    output: str
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.1f} CPU s, {self.peak_megabytes:.0f} MB"


def measure(*words: object) -> Measured:
    """`output` is its standard output and standard error. Peak memory is never less than the caller's own."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, words)), stdout=output, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        if process.returncode:
            sys.exit(output.read())
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Measured(output.read(), usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def measure_deepspeech2(*words: object) -> Measured:
    return measure(sys.executable, "-m", "deepspeech2", *words)


def measure_once(record: Path, *words: object) -> Measured:
    """Run a `deepspeech2` command, unless `record` has its figures from an earlier call."""
    if not record.exists():
        print("deepspeech2", *words, file=sys.stderr, flush=True)
        used = measure_deepspeech2(*words)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(asdict(used)))
    return Measured(**json.loads(record.read_text()))
