"""`learn`: looks at a folder of recordings, and does whatever is due. `_Visit.run` is the whole of it."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

from deepspeech2.base.errors import InputError
from deepspeech2.base.files import PathLike, remove_partials
from deepspeech2.base.locks import exclusive
from deepspeech2.base.outputs import Outputs
from deepspeech2.base.progress import in_words, log
from deepspeech2.project import long_texts
from deepspeech2.project.choices import remember, request_of
from deepspeech2.project.choosing import choose_stretches
from deepspeech2.project.drafts import Drafts
from deepspeech2.project.history import read_history
from deepspeech2.project.layout import Project
from deepspeech2.project.looking import AskTier, Findings, announce, look
from deepspeech2.project.material import Material
from deepspeech2.project.report import Learned
from deepspeech2.project.rounds import FEWEST_CLIPS, Rounds
from deepspeech2.project.settings import Settings, read_settings
from deepspeech2.project.status import StatusWriter, keeping_status
from deepspeech2.tools.corpora.corpus import AUDIO_ENDINGS, walk_files
from deepspeech2.transcript.tiers import DoubtfulTier

MINUTES_TO_TRANSCRIBE_FIRST, MINUTES_TO_CORRECT_NEXT = 10, 15

# Of a time limit. A later call finishes the drafts, but cannot make up for short training.
_MOST_TIME_AFTER_TRAINING = 0.4


def learn(
    folder: PathLike,
    *,
    minutes: float | None = None,
    text: PathLike | Sequence[PathLike] = (),
    tiers: str | Sequence[str] = (),
    config: PathLike | None = None,
    encoder: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    ask_tier: AskTier | None = None,
) -> Learned:
    """Learn from the transcripts and corrections in `folder`, draft its other recordings, and say what to correct next.

    It writes only under `folder/deepspeech2`. Called again, it goes on where it was stopped, or does the next round.
    `text`, `tiers`, `config`, `encoder` and `overrides` are kept in `settings.yaml` there, for later calls.

    Args:
        minutes: The most wall time that this call may take.
        text: Files with more text in the language, for the language model.
        tiers: The ELAN or Praat tiers that hold the transcript.
        config, encoder, overrides: How to train, as for `train`. The default is the `pretrained` preset.
        threads: The most cores to use.
        overwrite: Replace the manifests, the model or the report even if someone has changed them. Never a draft.
        ask_tier: Where the tier is in doubt, it is given the file and samples of each tier, and returns tiers' names.
    """
    started, project = time.monotonic(), Project.at(folder)
    _check_folder(project)
    if (minutes is not None and not 0 < minutes < float("inf")) or (threads is not None and threads < 1):
        raise InputError("--minutes and --threads must be above 0. Raise them, or leave them out.")
    busy = f"{project.folder}: another `learn` is at work in it. Wait for that one to end, or stop it."
    with exclusive(project.lock, busy), keeping_status(project) as status:
        texts = [text] if isinstance(text, str | os.PathLike) else text
        remember(project, texts, [tiers] if isinstance(tiers, str) else tiers, config, encoder, overrides or {})
        limits = {key: value for key, value in (("minutes", minutes), ("threads", threads)) if value}
        visit = _Visit(project, read_settings(project, limits), status, started, overwrite)
        try:
            learned = visit.run(ask_tier)
        except DoubtfulTier as doubt:
            status.status.question = doubt.samples
            raise
        status.status.message = "\n".join(learned.standing())
        return learned


def _check_folder(project: Project) -> None:
    """Before anything is written, so that a mistyped folder is left as it was."""
    folder = project.folder
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give `learn` the folder that holds your recordings.")
    if Project(folder.parent).settings.is_file() and Project(folder.parent).home == folder:
        raise InputError(f"{folder}: is where `learn` writes. Give it the folder of recordings, {folder.parent}.")
    if not any(path.suffix.lower() in AUDIO_ENDINGS for path in walk_files(folder)):
        raise InputError(f"{folder}: holds no recordings. Put them into it, each transcript beside its recording.")
    try:
        project.work.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{project.home}: cannot be written ({error.strerror}). Free some space, or copy the folder to a place "
            "that you can write to."
        ) from error


class _Visit:
    """One call of `learn`. Each step finds out from the disk whether it is due, so a kill loses only work in hand."""

    def __init__(
        self, project: Project, settings: Settings, status: StatusWriter, started: float, overwrite: bool
    ) -> None:
        self._project, self._settings, self._status, self._overwrite = project, settings, status, overwrite
        self._deadline = started + settings.minutes * 60 if settings.minutes else None
        self._config = request_of(project, settings).config
        self._rounds = Rounds(project, settings, read_history(project), overwrite)

    def run(self, ask_tier: AskTier | None) -> Learned:
        project, rounds = self._project, self._rounds
        for folder in (project.home, project.work):
            remove_partials(folder)
        rounds.close_the_last()
        rounds_before = len(rounds.history.rounds)

        self._status.step("Looking at the folder")
        found = look(project, self._settings, ask_tier)
        announce(project, found, rounds.history.recordings)
        drafts = Drafts.of(project, found.raw, self._settings)

        # A model that learns from the short clips may then cut the long texts, and learn from those too.
        findings = self._with_long_texts(found)
        while len(findings.clips) >= FEWEST_CLIPS and rounds.is_due(material := rounds.hold_out(findings)):
            self._learn(material, drafts)
            if self._seconds_left == 0 or not long_texts.waiting(project, found.long_texts, rounds.model_minutes):
                break
            findings = self._with_long_texts(found)
        rounds.save(recordings=found.digests)

        self._draft(drafts)
        minutes = MINUTES_TO_CORRECT_NEXT if project.has_model else MINUTES_TO_TRANSCRIBE_FIRST
        rounds.save(next=tuple(choose_stretches(drafts.annotations(project), minutes)))
        return self._report(findings, drafts, trained=len(rounds.history.rounds) > rounds_before)

    @property
    def _seconds_left(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - time.monotonic(), 0)

    def _with_long_texts(self, found: Findings) -> Findings:
        project, aligner_minutes = self._project, self._rounds.model_minutes
        has_little = found.transcribed_seconds < long_texts.FIRST_ALIGNER_MINUTES * 60
        # Whoever trains with no pretrained encoder may be offline, so they get a download only as the last resort.
        borrows = (
            not project.has_model and has_little and (self._config.model.encoder or len(found.clips) < FEWEST_CLIPS)
        )
        aligner_minutes = long_texts.FIRST_ALIGNER_MINUTES if borrows else aligner_minutes
        if waiting := long_texts.waiting(project, found.long_texts, aligner_minutes):
            self._status.step("Cutting the long recordings by their text")
            model = long_texts.FIRST_ALIGNER if borrows else project.model
            long_texts.cut(project, waiting, model, aligner_minutes, self._settings.threads)
        return found.with_clips(long_texts.clips_of(project, found.long_texts))

    def _learn(self, material: Material, drafts: Drafts) -> None:
        rounds = self._rounds
        learning, scoring, drafting = astuple(rounds.estimate(material, sum(one.duration for one in drafts.renewable)))
        total, minutes = learning + drafting, None
        if (left := self._seconds_left) is not None:
            set_aside = min(scoring + drafting, _MOST_TIME_AFTER_TRAINING * left)
            total, minutes = min(total, left), max(left - set_aside, 1) / 60
        log.info(f"This will take about {in_words(total)}. You can stop with Ctrl-C, and the same command goes on.")
        self._status.step(f"Learning, round {len(rounds.history.rounds) + 1}", total)
        rounds.learn(material, minutes)

    def _draft(self, drafts: Drafts) -> None:
        if not self._project.has_model:
            if drafts.missing:
                self._status.step("Cutting the speech into empty annotations")
                drafts.leave_blanks()
        elif drafts.renewable:
            self._status.step("Bringing the drafts up to date")
            drafts.renew(self._project, self._settings, self._config.data, self._deadline)
        drafts.clear_away_others(self._project)

    def _report(self, findings: Findings, drafts: Drafts, trained: bool) -> Learned:
        learned = Learned(
            self._project,
            self._rounds.history,
            trained,
            transcribed_minutes=round(findings.transcribed_seconds / 60, 2),
            raw_minutes=round(findings.raw_seconds / 60, 2),
            drafts={recording.audio: path for recording, path in drafts.files.items() if path.exists()},
            drafted=len(drafts.written),
            undrafted=len(drafts.missing),
            problems=tuple(map(str, findings.problems)),
            failures=tuple(drafts.failures),
        )
        try:
            Outputs(overwrite=self._overwrite).write_text(self._project.report, learned.to_html())
        except InputError as error:
            log.warning("The report is not renewed. %s", error)
        return learned
