"""The parts of `learn` that need no model: its settings, and what to correct next."""

import pytest

from deepspeech2.base.errors import InputError
from deepspeech2.project.choosing import STRETCH_SECONDS, choose_stretches
from deepspeech2.project.layout import Project
from deepspeech2.project.settings import Settings, change_settings, read_settings
from deepspeech2.transcript.annotations import Annotation


@pytest.fixture
def project(tmp_path):
    (tmp_path / "deepspeech2").mkdir()
    return Project(tmp_path)


def test_the_template_holds_the_defaults(project):
    assert change_settings(project, {}) == read_settings(project) == Settings()


@pytest.mark.parametrize("old", ["tier:", "tier: old", "tier: [a,\n  b]", "tier:\n  - a\n  - b", "tier: |\n  a", ""])
@pytest.mark.parametrize("tiers", [["007", "no", "a: b", "[x]", "ñ # y"], []])
def test_a_change_leaves_the_rest_of_the_file_as_it_was(project, old, tiers):
    project.settings.write_text(f"\ufeff# Mine.\n{old}\n# Also mine.\ndrafts: SRT  # Why.\n", newline="\r\n")
    assert change_settings(project, {"tier": tiers}) == read_settings(project) == Settings(tier=tiers, drafts="srt")
    assert all(line in project.settings.read_text() for line in ("# Mine.\n", "\n# Also mine.\ndrafts: SRT  # Why.\n"))


@pytest.mark.parametrize("line", ["draft: srt", "drafts: word", "threads: 0", "format_version: 2"])
def test_a_mistake_is_named_with_its_line(project, line):
    project.settings.write_text(f"tier: a\n{line}\n")
    with pytest.raises(InputError, match=r"settings\.yaml:2"):
        read_settings(project)


def speech(start, seconds, text="some syllables", speaker=None, labelled_by="model"):
    times = range(start, start + seconds, 2)
    return [Annotation(time, time + 2, text, speaker=speaker, labelled_by=labelled_by) for time in times]


def places(drafts, minutes):
    return [(one.recording, one.start, one.end) for one in choose_stretches(drafts, minutes)]


def test_speech_comes_before_music():
    assert places({"music": speech(0, 180, "a"), "talk": speech(600, 180)}, 3) == [("talk", 600, 780)]


def test_a_voice_that_nobody_has_corrected_comes_first():
    corrected = speech(0, 180, speaker="Ana", labelled_by=None)
    talk = corrected + speech(180, 180, speaker="Ana") + speech(360, 180, "fewer letters", speaker="Luis")
    assert places({"talk": talk}, 60) == [("talk", 360, 540), ("talk", 180, 360)]


def test_stretches_are_short_apart_and_spread_over_recordings():
    chosen = places({"a": speech(0, 3600), "b": speech(0, 3600)}, 15)
    assert [end - start for _, start, end in chosen] == [STRETCH_SECONDS] * 5
    assert len(set(chosen)) == 5 and [name for name, _, _ in chosen] == ["a", "b", "a", "b", "a"]
