import shutil
import tarfile

import pytest

from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.tools.corpora.splits import SplitPlan, complete_splits
from tests.data.making import SAVINGS, clips_in, record, write

SPLITS = ("train", "dev", "test")


def speakers(clips):
    return {clip.speaker for clip in clips}


def test_an4(prepare, speech_data, tmp_path):
    prepare("an4", speech_data / "an4", split=True)
    train, dev, test = (clips_in(tmp_path / "out", split) for split in SPLITS)
    assert (len(train) + len(dev), len(test), sum(len(clip.text.split()) for clip in test)) == (948, 130, 773)
    assert len(speakers(dev)) == 5
    assert not speakers(dev) & speakers(train)
    assert train[0].text == "yes"


def test_librispeech_with_chosen_test_speakers_and_any_number_of_workers(run, speech_data, tmp_path):
    for workers in (0, 2):
        flags = ["--test_speakers", "422", "777", "--num_proc_data", workers, "--output_dir", tmp_path / str(workers)]
        run("prepare", "librispeech", speech_data / "LibriSpeech/dev-clean", *flags)
    dev, test = clips_in(tmp_path / "0", "dev"), clips_in(tmp_path / "0", "test")
    assert (len(dev) + len(test), speakers(test), len(speakers(dev))) == (245, {"422", "777"}, 8)
    assert (dev[0].text, dev[0].duration) == ("a man said to the universe sir i exist", 4.65)
    assert clips_in(tmp_path / "2", "dev") == dev


def test_common_voice_keeps_official_splits_and_refuses_two_languages(prepare, tmp_path):
    for split in (*SPLITS, "validated"):
        record(tmp_path / f"cv/de/clips/{split}.mp3")
        write(tmp_path / f"cv/de/{split}.tsv", f'client_id\tpath\tsentence\tage\n{split}\t{split}.mp3\t"Ja\t\n')
    prepare("commonvoice", tmp_path / "cv", split=True)
    for split in SPLITS:
        assert clips_in(tmp_path / "out", split) == [
            Utterance(f"{tmp_path}/cv/de/clips/{split}.mp3", '"Ja', 1, speaker=split)
        ]
    shutil.copytree(tmp_path / "cv/de", tmp_path / "cv/fr")
    assert "2 languages" in prepare("commonvoice", tmp_path / "cv", expect=2).err


def test_aishell_as_it_ships(prepare, tmp_path):
    write(tmp_path / "data/transcript/aishell_transcript_v0.8.txt", "S1W1 你好  世界\nS2W1 再 见\n")
    (tmp_path / "data/wav").mkdir()
    for split, speaker in (("train", "S1"), ("dev", "S2")):
        with tarfile.open(tmp_path / f"data/wav/{speaker}.tar.gz", "w:gz") as archive:
            for clip in ("W1", "W2"):
                archive.add(record(tmp_path / "a.wav"), f"{split}/{speaker}/{speaker}{clip}.wav")
    assert "2 recordings that have no transcript" in prepare("aishell", tmp_path / "data", split=True).err
    found = [[(clip.text, clip.speaker) for clip in clips_in(tmp_path / "out", split)] for split in SPLITS]
    assert found == [[("你好世界", "S1")], [("再见", "S2")], []]


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_kaldi_with_segments(prepare, tmp_path, save):
    audio = str(record(tmp_path / "audio/long one.wav", 3))
    files = {
        "wav.scp": "rec audio/long one.wav\n",
        "segments": "u1 rec 0.5 1.25\nu2\trec 2 -1\n",
        "text": "u1 ÇA VA\nu2 null\n",
        "utt2spk": "u1 a\nu2 b\n",
    }
    for name, content in files.items():
        write(tmp_path / "data/train" / name, save(content))
    prepare("kaldi", tmp_path / "data/train")
    assert clips_in(tmp_path / "out") == [
        Utterance(audio, "ÇA VA", 0.75, 0.5, "a"),
        Utterance(audio, "null", 1, 2, "b"),
    ]


def test_a_piped_entry_is_never_run(prepare, tmp_path):
    audio, marker = record(tmp_path / "a.flac"), tmp_path / "ran"
    entries = [f"flac -c -d -s {audio} |", f"touch {marker}; cat {audio} |", f"sox {audio} -t wav - speed 0.9 |"]
    write(tmp_path / "data/wav.scp", "".join(f"u{index} {entry}\n" for index, entry in enumerate(entries)))
    write(tmp_path / "data/text", "u0 a\nu1 b\nu2 c\nu3 d\n")
    errors = prepare("kaldi", tmp_path / "data", expect=1).err
    assert clips_in(tmp_path / "out") == [Utterance(str(audio), "a", 1)]
    assert all(part in errors for part in ("wav.scp:2: is a command", "wav.scp:3: is a command", "text:4: u3 has no"))
    assert not marker.exists()


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_a_folder_of_clips(prepare, tmp_path, save):
    first, second = record(tmp_path / "in/train/anna/1.WAV"), record(tmp_path / "in/test/ben/v1.2.flac")
    write(first.with_suffix(".TXT"), save("Grüß\ndich\n"))
    write(second.with_name("v1.2.flac.txt"), save("007\n"))
    write(first.with_name("._1.WAV"), "macOS")
    write(tmp_path / "in/README.txt", "Not a transcript")
    prepare("folder", tmp_path / "in")
    assert clips_in(tmp_path / "out") == [Utterance(str(first), "Grüß dich", 1, speaker="anna")]
    assert clips_in(tmp_path / "out", "test") == [Utterance(str(second), "007", 1, speaker="ben")]


def test_a_folder_names_what_has_no_partner(prepare, tmp_path):
    for name in ("a.wav", "b.wav"):
        record(tmp_path / "in" / name)
    for name in ("a.txt", "c.txt"):
        write(tmp_path / "in" / name, "yes")
    errors = prepare("folder", tmp_path / "in", expect=1).err
    assert "b.wav: has no transcript" in errors
    assert "c.txt: has no recording" in errors


SRT = "1\n00:00:00,500 --> 00:00:01,250\n<i>- Tom &amp;\n- Zoë</i>\n\n2\n00:00:01,300 --> 00:00:01,900\n[music]\n\n"
SRT += "3\n00:00:02,000 --> 00:00:03,000\n{\\an8}42\n"
VTT = "WEBVTT\n\nNOTE not spoken\n\nintro\n00:00.500 --> 00:01.250 align:start\nTom &amp; <00:00.9><c>Zoë</c>\n\n"
VTT += "NOTE nor this\n\n00:02.000 --> 00:03.000\n42\n"


@pytest.mark.parametrize("saving", ["crlf", "utf-16", "no-last-newline", "blank-lines"])
@pytest.mark.parametrize(("name", "content"), [("talk.srt", SRT), ("talk.en.vtt", VTT)], ids=["srt", "vtt"])
def test_subtitles_become_segments(prepare, tmp_path, name, content, saving):
    audio = str(record(tmp_path / "in/talk.wav", 3))
    write(tmp_path / "in" / name, SAVINGS[saving](content))
    prepare("folder", tmp_path / "in")
    assert clips_in(tmp_path / "out") == [Utterance(audio, "Tom & Zoë", 0.75, 0.5), Utterance(audio, "42", 1, 2)]


def split_up(sizes, **plan):
    clips = [Utterance(f"/{who}/{n}.wav", speaker=who) for who, size in sizes.items() for n in range(size)]
    splits = complete_splits({"train": clips, "dev": [], "test": []}, SplitPlan(**plan))
    assert sorted(clip.audio_filepath for part in splits.values() for clip in part) == sorted(
        clip.audio_filepath for clip in clips
    )
    return [splits[name] for name in SPLITS]


@pytest.mark.parametrize("sizes", [[10] * 30, [1000, 5, 5], [7, 7, 7], list(range(1, 40))])
def test_splits_keep_speakers_apart(sizes):
    parts = [speakers(part) for part in split_up({f"s{index}": size for index, size in enumerate(sizes)})]
    assert all(parts)
    assert sum(map(len, parts)) == len(sizes)


def test_splits_follow_the_shares_and_the_seed():
    sizes = {f"s{index}": 10 for index in range(50)}
    assert [len(part) for part in split_up(sizes, dev_share=0.2)] == [350, 100, 50]
    assert split_up(sizes, seed=1) == split_up(sizes, seed=1) != split_up(sizes, seed=2)
    assert [len(part) for part in split_up({"only": 100})] == [80, 10, 10]


def test_mistakes_are_refused_before_anything_is_written(prepare, tmp_path):
    write(record(tmp_path / "in/anna/a.wav").with_suffix(".txt"), "a")
    assert "no speaker 'ben'" in prepare("folder", tmp_path / "in", "--test_speakers=ben", expect=2).err
    assert "no such file" in prepare("folder", tmp_path / "absent", expect=2).err
    assert "needs a SOURCE" in prepare("kaldi", expect=2).err
    for corpus_format in ("an4", "librispeech", "aishell", "commonvoice", "kaldi", "table"):
        assert f"{tmp_path}/in: holds no" in prepare(corpus_format, tmp_path / "in", expect=2).err
    assert not (tmp_path / "out").exists()
