"""Feature statistics of a sample of a manifest. As a script, this is `deepspeech2 compute-mean-std`."""

from collections.abc import Iterator
from functools import partial

from deepspeech2.config import FeatureConfig
from deepspeech2.data_utils.audio import read_audio
from deepspeech2.data_utils.features import Featurizer, Frames
from deepspeech2.data_utils.manifest import Utterance, read_manifest
from deepspeech2.data_utils.normalizer import Statistics, sample_indices
from deepspeech2.data_utils.workers import parallel_map
from deepspeech2.errors import AudioError
from deepspeech2.files import PathLike
from deepspeech2.progress import log, progress_bar


def _features(featurizer: Featurizer, clip: Utterance) -> Frames | str:
    try:
        return featurizer.raw(read_audio(clip, featurizer.config.sample_rate))
    except AudioError as error:
        return f"{clip.place}: {error}"


def compute_mean_std(manifest: PathLike, features: FeatureConfig, num_samples: int, workers: int) -> Statistics:
    chosen = set(sample_indices(sum(1 for _ in read_manifest(manifest, need_text=False)), num_samples))
    clips = (clip for index, clip in enumerate(read_manifest(manifest, need_text=False)) if index in chosen)

    def readable() -> Iterator[Frames]:
        with progress_bar("measuring", len(chosen)) as advance:
            for result in parallel_map(partial(_features, Featurizer(features)), clips, workers, chunk_size=4):
                advance()
                if isinstance(result, str):
                    log.warning("skipping %s", result)
                else:
                    yield result

    return Statistics.measure(readable())


if __name__ == "__main__":
    import runpy
    import sys

    sys.argv.insert(1, "compute-mean-std")
    runpy.run_module("deepspeech2", run_name="__main__")
