"""Keeps a draft for each recording that has no transcript. A draft that a person has changed is never rewritten."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from deepspeech2.base.errors import AudioError, InputError
from deepspeech2.base.files import PathLike
from deepspeech2.base.outputs import ChangedMeanwhile, Outputs, is_untouched
from deepspeech2.base.progress import log, progress_bar
from deepspeech2.config.schema import DataConfig
from deepspeech2.data_utils.audio.blocks import audio_blocks
from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.project.layout import Project
from deepspeech2.project.settings import Settings
from deepspeech2.speech.gate import SpeechGate
from deepspeech2.speech.passages import passages_through
from deepspeech2.text.normalizer import printable
from deepspeech2.tools.corpora.corpus import walk_files
from deepspeech2.tools.corpora.mixed import Recording
from deepspeech2.tools.transcribing.infer import draft
from deepspeech2.transcript.annotations import Annotation
from deepspeech2.transcript.formats import open_document, write_transcripts
from deepspeech2.transcript.segments import Segment, Transcript

_SAMPLE_RATE = 16_000
_PAUSE_SECONDS, _LONGEST_SECONDS = 0.3, 12.0  # Of an empty annotation: about what a person can hold in mind.


@dataclass
class Drafts:
    """Each raw recording's draft, whether it exists yet or not, and what `renew` or `leave_blanks` did."""

    files: dict[Recording, Path]
    written: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, project: Project, raw: Sequence[Recording], settings: Settings) -> "Drafts":
        """A changed draft stays its recording's draft, whatever its name and format."""
        files = {}
        for recording in raw:
            is_changed = recording.draft and not is_untouched(recording.draft)
            usual = (project.drafts / project.name_of(recording.audio)).with_suffix(settings.draft_ending)
            files[recording] = recording.draft if recording.draft and is_changed else usual
        return cls(files)

    @property
    def renewable(self) -> dict[Recording, Path]:
        """Those that are missing, or that nobody has touched."""
        return {recording: path for recording, path in self.files.items() if Outputs().may_write(path)}

    @property
    def missing(self) -> dict[Recording, Path]:
        return {recording: path for recording, path in self.files.items() if not path.exists()}

    def renew(self, project: Project, settings: Settings, store: DataConfig, deadline: float | None) -> None:
        """Draft with the folder's model, missing drafts first.

        None is begun after `deadline`, a `time.monotonic`, except the first: every call leaves something to correct.
        """
        begun = count()
        files: dict[PathLike, PathLike] = {one.audio: path for one, path in (self.missing | self.renewable).items()}
        done = draft(
            project.model,
            files,
            speakers=settings.speakers,
            keep_changed=True,
            stop=lambda: next(begun) > 0 and deadline is not None and time.monotonic() > deadline,
            threads=settings.threads,
            store=store,
        )
        self.written += done.written
        self.failures += done.failures

    def leave_blanks(self) -> None:
        """With no model yet: cut the speech of each recording that has no draft into annotations to fill in."""
        missing = self.missing
        with progress_bar("Finding the speech", sum(recording.duration for recording in missing)) as advance:
            for recording, path in missing.items():
                try:
                    blanks = _blanks(recording)
                    if not path.exists():  # Someone may have begun it on the page meanwhile.
                        write_transcripts(Outputs(), path, [(Utterance(str(recording.audio)), blanks)])
                        self.written.append(path)
                except (AudioError, ChangedMeanwhile) as error:
                    self.failures.append(str(error))
                    log.warning("%s", printable(str(error)))
                advance(recording.duration)

    def clear_away_others(self, project: Project) -> None:
        """Delete untouched drafts whose recording is gone, is transcribed by now, or has a draft of another name."""
        if not self.missing:  # Until then, an old draft may be the only one.
            for path in set(walk_files(project.drafts)).difference(self.files.values()):
                Outputs().remove(path)

    def annotations(self, project: Project) -> dict[str, list[Annotation]]:
        """Those of each draft, by its recording's name."""
        found = {}
        for recording, path in self.files.items():
            with suppress(InputError):  # Missing or damaged, which has been reported.
                found[project.name_of(recording.audio)] = list(open_document(path, str(recording.audio)).annotations())
        return found


def _blanks(recording: Recording) -> Transcript:
    gate = SpeechGate(_SAMPLE_RATE, _PAUSE_SECONDS, _LONGEST_SECONDS)
    passages = passages_through(gate, audio_blocks(recording.audio, _SAMPLE_RATE, None, None))
    spans = [(part.start / _SAMPLE_RATE, part.end / _SAMPLE_RATE) for passage in passages for part in passage.stretches]
    return Transcript("", recording.duration, tuple(Segment("", start, end, 0.0, ()) for start, end in spans))
