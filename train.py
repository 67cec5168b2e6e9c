"""The same as `deepspeech2 train`."""

import sys

from deepspeech2.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))
