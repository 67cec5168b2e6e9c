"""`train --raw`: the model labels recordings that have no text, learns from the sure parts, and does so again.

RUN/recipe/round-N/   the round's labels.jsonl, and its training runs while those are under way
RUN/recipe/before/    the model as it was before it learned from raw audio
"""

import gc
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from deepspeech2.base.files import atomic_folder, link_or_copy, remove_folder
from deepspeech2.base.progress import log
from deepspeech2.base.run_folder import RunFolder
from deepspeech2.bundle import CARD_FILE, ModelBundle
from deepspeech2.recipe.finishing import Finisher
from deepspeech2.recipe.ledger import Ledger, Round, digest_of
from deepspeech2.recipe.raw_labels import RawLabeller
from deepspeech2.recipe.student import LABELS_FILE, LAST_JOB_FOLDER, StudentPlan, train_student
from deepspeech2.text.normalizer import counted, printable
from deepspeech2.tools.labelling.guess import REASONS
from deepspeech2.tools.recordings import recordings_in

_LEAST_USEFUL_SHARE = 0.01  # Of the transcribed audio. Fewer labels than that are not worth a round.
_LABELLING_SHARE = 0.45  # Of the time that is left.
_SHORTEST_JOB_SECONDS = 10


def learn_from_raw(run: RunFolder, finisher: Finisher, ledger: Ledger) -> list[str]:
    """Run the rounds that are due, and leave the best model in best/. Returns the summary of all rounds, as lines."""
    recordings = [os.path.abspath(path) for path in recordings_in(ledger.record.raw)]
    lesson = digest_of([max(run.checkpoints())], [*recordings, finisher.dev_manifest])
    if lesson != ledger.record.lesson:
        for abandoned in ledger.record.rounds:
            _remove_weights(_folder_of(abandoned, ledger))
        has_run_before = bool(ledger.record.lesson)
        ledger.update(lesson=lesson, rounds=(), **({"seconds_spent": 0.0} if has_run_before else {}))
    labeller = RawLabeller(recordings, finisher)
    place = digest_of([run.path.absolute(), *recordings, *finisher.train_manifests, finisher.dev_manifest], [])
    while round_ := _next_round(run, finisher, ledger):
        folder = _folder_of(round_, ledger)
        if round_.place != place:  # It is new, or its files have moved since it was labelled.
            _remove_weights(folder)
            log.info(f"Round {len(ledger.record.rounds)}: labelling {counted(len(recordings), 'raw recording')}.")
            round_ = labeller.label(run.best, folder / LABELS_FILE, round_, ledger.deadline(_LABELLING_SHARE))
            minutes = _minutes_for(round_, finisher, ledger)
            is_fresh = len(ledger.record.rounds) == 1 and _plan(round_, run, finisher).suits_a_fresh_start(minutes)
            round_ = round_.model_copy(update={"place": place, "minutes": minutes, "is_fresh": is_fresh})
            ledger.note_round(round_)
            gc.collect()  # The teacher's memory is needed for training.
        ledger.note_round(_learn(round_, folder, run, finisher, ledger))
        _remove_weights(folder)
    return list(_summary(run, finisher, ledger))


def _next_round(run: RunFolder, finisher: Finisher, ledger: Ledger) -> Round | None:
    """After a round that is not kept, the same model would only write the same labels again."""
    rounds = ledger.record.rounds
    if rounds and not rounds[-1].outcome:
        return rounds[-1]
    if len(rounds) >= finisher.config.training.raw_rounds or (rounds and rounds[-1].outcome != "kept"):
        return None
    if ledger.seconds_left < 2 * (_SHORTEST_JOB_SECONDS + ledger.record.longest_tuning_seconds):
        return None
    before = (rounds[-1].after if rounds else None) or finisher.score(run.best)
    ledger.note_round(round_ := Round(number=ledger.record.rounds_begun + 1, before=before))
    return round_


def _minutes_for(round_: Round, finisher: Finisher, ledger: Ledger) -> float | None:
    """Of the round's training. Where there was no time to label everything, one round takes all that is left."""
    if ledger.record.minutes is None:
        return None
    rounds_left = finisher.config.training.raw_rounds - len(ledger.record.rounds) + 1
    share = 1 if round_.unfinished_recordings else 1 / max(rounds_left, 1)
    return max(share * ledger.seconds_left - ledger.record.longest_tuning_seconds, _SHORTEST_JOB_SECONDS) / 60


def _plan(round_: Round, run: RunFolder, finisher: Finisher) -> StudentPlan:
    learned = ModelBundle.open(run.best).provenance
    true_seconds = 3600 * ((learned.train_hours or 0) - (learned.raw_hours or 0))
    return StudentPlan(finisher.config, max(true_seconds, 1), round_.used_seconds or 0)


def _learn(round_: Round, folder: Path, run: RunFolder, finisher: Finisher, ledger: Ledger) -> Round:
    """Train on the round's labels, and keep the result unless it is worse on the dev set."""
    teacher, plan = ModelBundle.open(run.best), _plan(round_, run, finisher)
    if plan.raw_seconds <= _LEAST_USEFUL_SHARE * plan.true_seconds:
        return round_.model_copy(update={"outcome": "nothing_sure"})
    student = train_student(plan, run.best, folder, round_.is_fresh, round_.minutes)
    after = ledger.timed(finisher.finish, student, ledger.deadline(1))
    if not after.is_no_worse_than(round_.before):
        return round_.model_copy(update={"after": after, "outcome": "worse"})
    if not teacher.provenance.raw_hours:
        _publish(teacher, ledger.folder / "before")
    origin = teacher.provenance.model_dump(include={"started_from", "starting_licence"})
    model = ModelBundle.open(student)
    amounts = ModelBundle.open(RunFolder(folder).latest).provenance.model_dump(include={"train_clips", "train_hours"})
    amounts["raw_hours"] = round(plan.raw_seconds / 3600, 4)
    provenance = model.provenance.model_copy(update=origin | amounts)
    _publish(replace(model, provenance=provenance), run.best)
    ledger.note_tuned(ModelBundle.open(run.best))
    return round_.model_copy(update={"after": after, "outcome": "kept"})


def _publish(model: ModelBundle, target: Path) -> None:
    """Put `model` in the place of `target` in one step. Whatever else people keep there stays."""
    replaced = set(ModelBundle.open(target).files()) if target.exists() else set()
    with atomic_folder(target) as new:
        if target.exists():
            shutil.copytree(target, new, symlinks=True, copy_function=link_or_copy, dirs_exist_ok=True)
        for name in {*replaced, *model.files()} - {Path(CARD_FILE)}:
            (new / name).unlink(missing_ok=True)
        for name in set(model.files()) - {Path(CARD_FILE)}:
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(model.folder / name, new / name)
        replace(model.moved_to(new), decoding=model.decoding_in(new)).write_description()


def _folder_of(round_: Round, ledger: Ledger) -> Path:
    return ledger.folder / f"round-{round_.number}"


def _remove_weights(folder: Path) -> None:
    """A round's labels, settings and report stay."""
    for run in (RunFolder(folder / LAST_JOB_FOLDER), RunFolder(folder)):
        for path in (*run.model_folders, run.checkpoints_folder):
            if path.is_dir():
                remove_folder(path)


def _summary(run: RunFolder, finisher: Finisher, ledger: Ledger) -> Iterator[str]:
    rounds = ledger.record.rounds
    for number, round_ in enumerate(rounds, 1):
        used, found = (round_.used_seconds or 0) / 60, round_.speech_seconds / 60
        result = {
            "kept": f"Kept, with a dev {round_.after}, from a {round_.before}.",
            "worse": f"Not kept, since its dev {round_.after} is worse than the {round_.before} before it.",
            "nothing_sure": "That is too little to learn from.",
        }[str(round_.outcome)]
        yield f"Round {number} used {used:,.1f} of the {found:,.1f} minutes of speech in the raw recordings. {result}"
    if rounds:
        last = rounds[-1]
        yield from (f"Left out {counted(count, 'clip')} {REASONS[reason]}." for reason, count in last.dropped.items())
        yield from (f"Passed over {printable(error)}" for error in last.unreadable)
        if last.unfinished_recordings:
            yield f"There was no time to finish {counted(last.unfinished_recordings, 'recording')}."
    if len(rounds) < finisher.config.training.raw_rounds and all(round_.outcome == "kept" for round_ in rounds):
        yield f"No time was left for round {len(rounds) + 1} on the raw recordings. To go on, raise --minutes."
    if any(round_.outcome == "kept" for round_ in rounds):
        yield f"The model is in {run.best}. The one from before the raw audio is in {ledger.folder / 'before'}."
    else:
        yield f"The model in {run.best} has learned nothing from these raw recordings."
