"""One round of learning: hold out, train from the last model, and keep the better of the two."""

import time
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from deepspeech2.base.errors import InputError
from deepspeech2.base.files import remove_folder
from deepspeech2.base.output_folder import OutputFolder
from deepspeech2.bundle import ModelBundle
from deepspeech2.data_utils.heard import Heard
from deepspeech2.planning.settings import final_config
from deepspeech2.project.choices import request_of
from deepspeech2.project.estimate import Estimate, estimate
from deepspeech2.project.history import Example, History, Round, Score, write_history
from deepspeech2.project.layout import Project
from deepspeech2.project.looking import Findings
from deepspeech2.project.material import Material
from deepspeech2.project.settings import Settings
from deepspeech2.recipe.finishing import DevRates
from deepspeech2.recipe.train import train
from deepspeech2.scoring.scores import Evaluation
from deepspeech2.tools.corpora.splits import SplitPlan, write_splits
from deepspeech2.tools.evaluate import evaluate
from deepspeech2.training.job import training_request

FEWEST_CLIPS = 10  # To train on eight, choose on one and test on one.

_EXAMPLES = 5
# Held-out sets that were chosen from a few minutes measure little. They are enlarged when there is far more.
_FEW_MINUTES, _FAR_MORE = 10, 5
_RAW_GROWTH = 1.25  # A recording or two more is only drafted. This much more audio in all is worth a round.


@dataclass
class Rounds:
    """The folder's rounds so far, and the next one. `history` is on the disk after each change."""

    project: Project
    settings: Settings
    history: History
    overwrite: bool = False

    @property
    def last(self) -> Round | None:
        return self.history.rounds[-1] if self.history.rounds else None

    @property
    def model_minutes(self) -> float:
        """How much transcribed speech the model in use has learned from."""
        kept = [one.transcribed_minutes for one in self.history.rounds if one.kept]
        return kept[-1] if kept and self.project.has_model else 0.0

    def save(self, **changes: object) -> None:
        if (history := self.history.updated(**changes)) != self.history:
            write_history(self.project, history)
            self.history = history

    def hold_out(self, findings: Findings) -> Material:
        """Write the manifests. The dev and test sets keep the clips that they were first given."""
        minutes, chosen_at = findings.transcribed_seconds / 60, self.history.held_out_at_minutes
        is_outgrown = chosen_at is not None and minutes > _FAR_MORE * chosen_at and chosen_at < _FEW_MINUTES
        plan = SplitPlan(fixed=not is_outgrown)
        manifests = write_splits(findings.clips, self.project.home, plan, overwrite=self.overwrite)
        splits = {split: manifests[self.project.manifest(split)] for split in ("train", "dev", "test")}
        if empty := [split for split, clips in splits.items() if not clips]:
            raise InputError(
                f"{self.project.folder}: no clip of the {empty[0]} set is left. Put its recordings and transcripts "
                f"back. Or, to start afresh, delete all in {self.project.home} but drafts/ and settings.yaml."
            )
        if chosen_at is None or is_outgrown:
            self.save(held_out_at_minutes=minutes)
        return Material(self.project, self.settings, findings, **splits)

    def is_due(self, material: Material) -> bool:
        """Whether there is anything new to learn from."""
        if not (self.last and self.project.has_model):
            return True
        before = self.last.transcribed_minutes + self.last.raw_minutes
        now = (material.findings.transcribed_seconds + material.findings.raw_seconds) / 60
        has_new_test = material.test_digest != self.last.test_digest
        return material.lesson != self.last.lesson or has_new_test or now > _RAW_GROWTH * before

    def starts_from_the_last(self, material: Material) -> bool:
        """Not after a change of preset or encoder, nor once the held-out sets have gained audio that it heard raw."""
        kept = [one for one in self.history.rounds if one.kept]
        if not self.project.has_model or (kept and kept[-1].lesson.recipe != material.lesson.recipe):
            return False
        heard = Heard.of_model(ModelBundle.open(self.project.model))
        return not (heard and any(heard.trained.holds(clip, False) for clip in (*material.dev, *material.test)))

    def estimate(self, material: Material, draft_seconds: float) -> Estimate:
        """For the next round, and drafts of so much audio. The first call downloads the encoder."""
        arguments = self._arguments(material)
        try:
            config = final_config(training_request(**arguments)).config
        except InputError as error:
            if arguments["init_model_path"] or not request_of(self.project, self.settings).config.model.encoder:
                raise
            raise InputError(f"{error} Or learn with no download, and far less accuracy: --config tiny.") from error
        return estimate(config, material, draft_seconds, self.last if arguments["init_model_path"] else None)

    def learn(self, material: Material, minutes: float | None) -> None:
        """Run the next round, or go on with it, in at most `minutes` of training."""
        project, started = self.project, time.monotonic()
        self._model_output()  # Refused now, if it is going to be.
        run = self._train(material, minutes)
        dev = self._score(run, "dev")
        dev_before = self._score(project.model, "dev") if project.has_model else None
        kept = dev_before is None or DevRates.of(dev).is_no_worse_than(DevRates.of(dev_before))
        test = self._score(run if kept else project.model, "test")
        finished = Round(
            number=len(self.history.rounds) + 1,
            finished=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            lesson=material.lesson,
            transcribed_minutes=round(material.findings.transcribed_seconds / 60, 2),
            raw_minutes=round(material.findings.raw_seconds / 60, 2),
            kept=kept,
            dev=Score.of(dev),
            test=Score.of(test),
            test_digest=material.test_digest,
            seconds=round(time.monotonic() - started, 1),
        )
        self.save(rounds=(*self.history.rounds, finished), examples=_examples(test))
        self.close_the_last()

    def close_the_last(self) -> None:
        """Put the last round's model into use, and clear its run away. After a kill, this is simply done again."""
        for run in self.project.work.glob(f"round-{len(self.history.rounds)}-*"):
            if self.last and self.last.kept and run.name.endswith(self.last.lesson.run_name):
                with self._model_output().open() as folder:
                    ModelBundle.open(run).copied_to(folder)
            remove_folder(run)

    def _model_output(self) -> OutputFolder:
        return OutputFolder(self.project.model, "model", overwrite=self.overwrite)

    def _train(self, material: Material, minutes: float | None) -> Path:
        arguments = self._arguments(material)
        uses_raw = training_request(**arguments).config.training.raw_rounds
        raw = [recording.audio for recording in material.findings.raw] if uses_raw else []
        return train(**arguments, raw=raw, text=self.settings.text_in(self.project), minutes=minutes)

    def _arguments(self, material: Material) -> dict[str, Any]:
        """For `train`. A later round's model has learned from the raw audio already, so one more go is enough."""
        project, settings, is_later = self.project, self.settings, self.starts_from_the_last(material)
        return {
            "config": settings.config_in(project),
            "encoder": settings.encoder_in(project),
            "train_manifest": project.manifest("train"),
            "dev_manifest": project.manifest("dev"),
            "output_model_dir": self._run_folder(material),
            "init_model_path": project.model if is_later else None,
            "threads": settings.threads,
            "overrides": {"training.tune": True} | ({"training.raw_rounds": 1} if is_later else {}) | settings.set,
        }

    def _run_folder(self, material: Material) -> Path:
        return self.project.work / f"round-{len(self.history.rounds) + 1}-{material.lesson.run_name}"

    def _score(self, model: Path, split: str) -> Evaluation:
        store = request_of(self.project, self.settings).config.data
        return evaluate(model, self.project.manifest(split), threads=self.settings.threads, store=store)


def _examples(test: Evaluation) -> tuple[Example, ...]:
    """Evenly from the best clip to the worst, so that they show the model as it is."""
    clips = sorted(test.clips, key=lambda clip: clip.characters.rate)
    places = sorted({int(len(clips) * (index + 0.5) / _EXAMPLES) for index in range(_EXAMPLES)})
    return tuple(Example(reference=clips[place].reference, hypothesis=clips[place].hypothesis) for place in places)
