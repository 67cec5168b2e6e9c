"""`learn`, round after round, with the tiny network and no download."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import deepspeech2
from deepspeech2.base.errors import DeepSpeech2Error, InputError
from deepspeech2.base.locks import exclusive
from deepspeech2.cli.main import main
from deepspeech2.project import rounds
from deepspeech2.project.estimate import Estimate
from deepspeech2.project.layout import Project
from deepspeech2.project.status import read_status
from deepspeech2.transcript.formats import open_document
from tests.project.folders import BRIEF, digests, learn, record, rows, transcribe, type_into

pytestmark = pytest.mark.slow

RAW = "field trip/día 2.wav"
DRAFT = "deepspeech2/drafts/field trip/día 2.eaf"


def fill(folder):
    """Transcripts in three formats, and a raw recording in a subfolder. Returns that one's true turns."""
    record(folder / "story.wav", 0, 14, ".eaf")
    record(folder / "film/talk.flac", 14, 8, ".srt")
    record(folder / "word.wav", 22, 1, ".txt")
    return record(folder / RAW, 30, 6)


@pytest.fixture(scope="module")
def first_round(made_once):
    def make(folder):
        fill(folder)
        learn(folder)

    return made_once("learned-folder", make)


@pytest.fixture
def folder(first_round, tmp_path):
    """After its first round, and copied elsewhere with new times on its files."""
    return shutil.copytree(first_round, tmp_path / "moved", copy_function=shutil.copyfile)


@pytest.fixture
def turns(tmp_path):
    return record(tmp_path / "same.wav", 30, 6)


def test_the_first_round_writes_only_its_own_folder_and_a_moved_one_has_nothing_to_do(folder, tmp_path, capsys):
    fill(tmp_path / "fresh")
    assert digests(folder).keys() == digests(tmp_path / "fresh").keys()
    before = digests(folder, ours=True)
    assert main(["learn", str(folder), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    changed = {name for name, digest in digests(folder, ours=True).items() if before.get(name) != digest}
    assert not [name for name in changed if "/model/" in name or "/drafts/" in name or "manifest" in name]
    assert result["trained"] is False and result["drafts"] == [str(folder / DRAFT)]
    assert [len(rows(folder, split)) for split in ("train", "dev", "test")] == [19, 2, 2]
    scored = deepspeech2.evaluate(folder, folder / "deepspeech2/manifest.test")
    assert (result["test"]["cer"], result["test"]["clips"], scored.heard_in_training) == (scored.cer, 2, 0)


def test_corrections_are_learned_and_never_rewritten_and_the_test_set_stays(folder, turns):
    test_set = rows(folder, "test")
    record(folder / "more.wav", 40, 3)
    for number, corrected in enumerate((turns[:2], turns[2:]), 2):
        type_into(folder / DRAFT, corrected)
        saved = (folder / DRAFT).read_bytes()
        learned = learn(folder)
        assert learned.trained and learned.history.rounds[-1].number == number
        assert (folder / DRAFT).read_bytes() == saved and rows(folder, "test") == test_set
        from_the_draft = [row["text"] for row in rows(folder, "train") if "día" in row["audio_filepath"]]
        assert from_the_draft == [f"{text.capitalize()}!" for *_, text in turns[: len(from_the_draft)]]
        assert len(from_the_draft) == (2, 6)[number - 2]
    assert not any("labelled_by" in row for split in ("train", "dev", "test") for row in rows(folder, split))
    assert set(learned.drafts) == {folder / RAW, folder / "more.wav"} and not learn(folder).trained


@pytest.mark.parametrize("is_better", [True, False])
def test_a_model_replaces_the_last_only_if_it_is_no_worse_on_dev(folder, sample_model, is_better, monkeypatch):
    """The sample's model has trained on these sentences for a minute, so it is far better than the folder's."""
    model, brief = folder / "deepspeech2/model", shutil.copytree(folder / "deepspeech2/model", folder.parent / "brief")
    for number, made in enumerate([sample_model] if is_better else [sample_model, brief]):
        monkeypatch.setattr(
            rounds, "train", lambda *_, output_model_dir, made=made, **__: shutil.copytree(made, output_model_dir)
        )
        record(folder / f"new{number}.wav", 50 + number, 1, ".txt")
        learned = learn(folder)
    assert learned.history.rounds[-1].kept == is_better and learned.test.cer == learned.history.rounds[1].test.cer
    assert (
        deepspeech2.load(model).transcribe(folder / RAW).text
        == deepspeech2.load(sample_model).transcribe(folder / RAW).text
    )
    annotations = open_document(folder / DRAFT).annotations()
    assert {annotation.labelled_by for annotation in annotations} == {deepspeech2.load(model).bundle.name}
    assert [(stretch.recording, stretch.start) for stretch in learned.next] == [(RAW, annotations[0].start)]


def test_a_time_limit_leaves_room_for_scores_and_drafts(folder, sample_model, monkeypatch):
    allowed = []

    def train(*_, output_model_dir, minutes, **__):
        allowed.append(minutes)
        return shutil.copytree(sample_model, output_model_dir)

    monkeypatch.setattr(rounds, "train", train)
    monkeypatch.setattr(rounds, "estimate", lambda *_: Estimate(learning=9e4, scoring=100 * 60, drafting=200 * 60))
    record(folder / "new.wav", 50, 1, ".txt")
    learn(folder, minutes=1000)
    assert allowed == [pytest.approx(700, abs=5)]


def test_a_call_that_has_run_out_of_time_still_writes_one_draft(folder):
    for number in range(2):
        record(folder / f"raw{number}.wav", 50 + number, 1)
    calls = [learn(folder, minutes=1e-9) for _ in range(2)]
    assert [(learned.drafted, learned.undrafted) for learned in calls] == [(1, 1), (1, 0)]


def test_a_long_recording_with_a_plain_text_is_cut_once(folder, sample_model, monkeypatch):
    monkeypatch.setattr(
        rounds, "train", lambda *_, output_model_dir, **__: shutil.copytree(sample_model, output_model_dir)
    )
    record(folder / "new.wav", 50, 1, ".txt")
    learn(folder)
    said = record(folder / "reading.wav", 60, 16, ".txt")
    assert learn(folder).trained and not learn(folder).trained
    cut = [row for row in rows(folder, "train") if "reading" in row["audio_filepath"]]
    assert len(cut) >= 12
    for row in cut:
        (text,) = (text for start, end, text in said if start < row["offset"] + row["duration"] / 2 < end)
        assert row["text"] == f"{text}."


def test_a_renamed_recording_keeps_its_corrections_and_a_removed_one_loses_none(folder, turns, notices):
    type_into(folder / DRAFT, turns)
    saved, test_set = (folder / DRAFT).read_bytes(), [row["text"] for row in rows(folder, "test")]
    (folder / RAW).rename(folder / "renamed.wav")
    for ending in (".wav", ".eaf"):
        (folder / f"story{ending}").rename(folder / f"tale{ending}")
    learn(folder)
    assert sum("renamed" in row["audio_filepath"] for row in rows(folder, "train")) == len(turns)
    assert sorted(row["text"] for row in rows(folder, "test")) == sorted(test_set)
    assert any(f"{RAW} has been renamed to renamed.wav" in notice for notice in notices)
    (folder / "renamed.wav").unlink()
    assert "its recording is gone" in learn(folder).problems[0]
    assert (folder / DRAFT).read_bytes() == saved and any("renamed.wav has been removed" in one for one in notices)


def test_a_draft_that_is_half_saved_is_named_and_left_alone(folder, turns):
    half = (folder / DRAFT).read_bytes()[:500]
    (folder / DRAFT).write_bytes(half)
    learned = learn(folder)
    assert not learned.trained and "día 2.eaf" in learned.problems[0] and (folder / DRAFT).read_bytes() == half


def test_another_format_takes_the_place_of_an_untouched_draft(folder):
    settings = folder / "deepspeech2/settings.yaml"
    settings.write_text(settings.read_text().replace("drafts: elan", "drafts: Praat"))
    assert not learn(folder).trained
    assert [path.name for path in (folder / DRAFT).parent.glob("[!.]*")] == ["día 2.TextGrid"]


def test_with_no_transcripts_the_speech_is_cut_into_empty_annotations(tmp_path):
    turns = record(tmp_path / "all.wav", 0, 12)
    learned = deepspeech2.learn(tmp_path)
    draft = tmp_path / "deepspeech2/drafts/all.eaf"
    blanks = open_document(draft).annotations()
    assert (learned.trained, learned.test, [blank.text for blank in blanks]) == (False, None, [""] * 12)
    assert all(
        blank.start < (start + end) / 2 < blank.end for blank, (start, end, _) in zip(blanks, turns, strict=True)
    )
    assert [(stretch.start, stretch.end) for stretch in learned.next] == [(blanks[0].start, blanks[-1].end)]
    type_into(draft, turns)
    assert learn(tmp_path).trained


def test_the_tier_is_asked_for_once(tmp_path):
    transcribe(tmp_path / "a.eaf", record(tmp_path / "a.wav", 0, 4), tiers=("one", "two"))
    with pytest.raises(InputError, match="--tier"):
        learn(tmp_path)
    assert read_status(Project(tmp_path)).question.keys() == {"one", "two"}
    minutes = learn(tmp_path, ask_tier=lambda path, samples: ["one"]).transcribed_minutes
    assert learn(tmp_path).transcribed_minutes == minutes > 0
    assert "tier: [one]" in (tmp_path / "deepspeech2/settings.yaml").read_text()


def test_what_cannot_work_is_refused_and_leaves_nothing(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    before = digests(folder, ours=True)
    with pytest.raises(InputError, match="holds no recordings"):
        learn(tmp_path / "empty")
    with exclusive(Project(folder).lock, ""), pytest.raises(InputError, match="another `learn`"):
        learn(folder)
    for options in ({"config": "tinny"}, {"overrides": {"training.pases": 1}}, {"text": "no such.txt"}):
        with pytest.raises(InputError):
            learn(folder, **options)
    after = digests(folder, ours=True)
    assert {name for name in after if after[name] != before.get(name)} <= {
        "deepspeech2/status.json",
        "deepspeech2/.lock",
    }
    assert os.listdir(tmp_path / "empty") == []


def test_a_full_disk_loses_nothing(folder, turns, monkeypatch):
    type_into(folder / DRAFT, turns)
    before = digests(folder, ours=True)

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(DeepSpeech2Error, match="No space left"):
        patch.setattr(os, "fsync", full)
        learn(folder)
    assert digests(folder, ours=True) == before and learn(folder).trained


def test_with_no_network_the_first_run_says_what_to_do(tmp_path):
    fill(tmp_path / "mine")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    words = [sys.executable, "-m", "deepspeech2", "learn", tmp_path / "mine"]
    refused = subprocess.run(words, env=offline, capture_output=True, text=True, check=False)
    assert refused.returncode == 2 and "whisper-small" in refused.stderr and "--config tiny" in refused.stderr


# Each step of a round, as a function that the process dies in, before or after it has run.
STEPS = [
    ("deepspeech2.tools.corpora.splits", "write_rows"),
    ("deepspeech2.training.loop", "Loop.run"),
    ("deepspeech2.project.rounds", "train"),
    ("deepspeech2.project.rounds", "Rounds.close_the_last"),
    ("deepspeech2.bundle", "ModelBundle.copied_to"),
    ("deepspeech2.project.drafts", "Drafts.renew"),
]
KILLED_AFTER = """
import importlib, json, os, signal, sys
import deepspeech2
folder, module, name, settings = sys.argv[1:]
*owners, name = name.split(".")
owner = importlib.import_module(module)
for part in owners:
    owner = getattr(owner, part)
step = getattr(owner, name)
def killed(*arguments, **options):
    if name != "close_the_last" or not arguments[0].history.rounds:
        result = step(*arguments, **options)
        if name == "close_the_last":
            return result
    os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, killed)
deepspeech2.learn(folder, config="tiny", overrides=json.loads(settings), threads=1)
"""


def test_after_a_kill_at_each_step_and_a_move_the_same_command_ends_with_the_same_result(first_round, tmp_path):
    folder = tmp_path / "0"
    fill(folder)
    for number, step in enumerate(STEPS, 1):
        killed = subprocess.run([sys.executable, "-c", KILLED_AFTER, folder, *step, json.dumps(BRIEF)], check=False)
        assert killed.returncode == -signal.SIGKILL, step
        assert read_status(Project(folder)).state == "stopped"
        folder = folder.rename(tmp_path / str(number))
    learned = learn(folder)
    ours, unbroken = digests(folder, ours=True), digests(first_round, ours=True)
    for name in ("model/model.safetensors", "manifest.train", "manifest.test"):
        assert ours[f"deepspeech2/{name}"] == unbroken[f"deepspeech2/{name}"]
    assert len(learned.history.rounds) == 1 and list(learned.drafts.values()) == [folder / DRAFT]
    assert not [name for name in ours if "partial" in name or "round-" in name]
