"""About how long a round and its drafts will take on this machine."""

from collections.abc import Iterable
from dataclasses import dataclass

from deepspeech2.config import Config
from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.planning.duration import estimated_seconds
from deepspeech2.project.history import Round
from deepspeech2.project.material import Material
from deepspeech2.recipe.student import StudentPlan

# Seconds of work for each second of audio, beside the network's. Measured on a laptop-class processor.
_READING_AND_DECODING = 0.008
_TELLING_SPEAKERS = 0.02
_TUNING = 0.15  # Of the dev set, which is decoded many times.


@dataclass(frozen=True)
class Estimate:
    """In seconds of wall time. `scoring` is the part of `learning` that comes after training has ended."""

    learning: float
    scoring: float
    drafting: float


def estimate(config: Config, material: Material, draft_seconds: float, last: Round | None) -> Estimate:
    """For a round with the final `config`, and drafts of `draft_seconds` of audio.

    `last` is the round whose model it starts from. The audio that was there then is in the encoder's cache.
    """
    train, dev, test = map(_seconds, (material.train, material.dev, material.test))
    raw, raw_rounds = material.findings.raw_seconds, config.training.raw_rounds
    new_clips = max(train + dev + test - 60 * (last.transcribed_minutes if last else 0), 0)
    new_raw = max(raw + new_clips - 60 * last.raw_minutes, 0) if last else raw
    idle = estimated_seconds(config, 0)

    learning = estimated_seconds(config, train, dev, new_clips) + _TUNING * dev
    if raw and raw_rounds:
        plan = StudentPlan(config, max(train, 1), raw)
        learning += estimated_seconds(config, 0, 0, new_raw) - idle
        learning += plan.estimated_seconds(plan.suits_a_fresh_start(None), dev)
        learning += (raw_rounds - 1) * plan.estimated_seconds(False, dev)
        learning += raw_rounds * (_READING_AND_DECODING * raw + _TUNING * dev)
    unheard = min(new_raw, draft_seconds) if config.model.encoder else draft_seconds
    per_second = _READING_AND_DECODING + _TELLING_SPEAKERS * bool(material.settings.speakers)
    drafting = estimated_seconds(config, 0, 0, unheard) - idle + per_second * draft_seconds
    scoring = estimated_seconds(config, 0, 0, test) + _READING_AND_DECODING * (dev + test)
    return Estimate(learning, scoring, drafting)


def _seconds(clips: Iterable[Utterance]) -> float:
    return sum(clip.duration or 0 for clip in clips)
