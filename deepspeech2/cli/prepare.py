import argparse
from pathlib import Path


def add_arguments(parser):
    parser.add_argument("format")
    parser.add_argument("source")
    parser.add_argument("--output_dir")
    parser.add_argument("--test_speakers", nargs="+", default=())


def run(args):
    import importlib
    from deepspeech2.tools.corpora.prepare import prepare
    from deepspeech2.tools.corpora.splits import SplitPlan
    read = importlib.import_module(f"deepspeech2.tools.corpora.{args.format}").read
    done = prepare(read(Path(args.source)), Path(args.output_dir), SplitPlan(0.065 if args.format == "an4" else None, test_speakers=args.test_speakers))
    for p, c in done.manifests.items(): print(p, len(c), sum(u.duration for u in c)/60, len({u.speaker for u in c}))
    print(done.left_out[:5])
    return 0
