"""The same as `deepspeech2 infer`."""

import sys

from deepspeech2.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["infer", *sys.argv[1:]]))
