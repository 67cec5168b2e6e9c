import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepspeech2.data_utils.manifest import Utterance
from deepspeech2.tools.corpora.delimited import read_rows
from tests.data.making import SAVINGS, clips_in, record, write

CLEAN = 'path,text,start,end,speaker\na.wav,"Oui, été",0.5,1.25,007\nb.wav,null,0,1,nan\n'
TABLES = {
    "clean": CLEAN,
    "semicolons-decimal-commas": "path;text;start;end;speaker\na.wav;Oui, été;0,5;1,25;007\nb.wav;null;0;1;nan\n",
    "tabs": "path\ttext\tstart\tend\tspeaker\na.wav\tOui, été\t0.5\t1.25\t007\nb.wav\tnull\t0\t1\tnan\n",
    "quoted-decimal-commas": CLEAN.replace("0.5,1.25", '"0,5","1,25"'),
    "title": "My recordings, text and audio (2024),,,,\n,,,,\n" + CLEAN,
    "sep-line": "sep=,\n" + CLEAN,
    "headers": CLEAN.replace("path,text,start,end,speaker", " File Name ,TRANSCRIPT,Start (s),End_Time,Speaker ID"),
    "empty-rows-and-columns": "".join(f",{line},,\n,,,,,,,\n" for line in CLEAN.splitlines()),
    "spaces-after-commas": CLEAN.replace(',"', ', "').replace(",null", ", null"),
    "line-break-in-a-cell": CLEAN.replace("Oui, été", "Oui,\nété"),
    "tab-in-a-cell": 'path\ttext\tstart\tend\tspk\na.wav\t"Oui,\tété"\t0.5\t1.25\t007\nb.wav\tnull\t0\t1\tnan\n',
    "repeated-header": CLEAN.replace("b.wav", "path,text,start,end,speaker\nb.wav"),
    "clock-times": CLEAN.replace("0.5,1.25", "0:00:00.5,00:01.25"),
    "durations": CLEAN.replace("start,end", "offset,duration").replace("1.25", "0.75"),
    "windows-paths": CLEAN.replace("a.wav", r"C:\Users\me\a.wav").replace("b.wav", r".\B.WAV"),
    **{name: save(CLEAN) for name, save in SAVINGS.items()},
}


@pytest.fixture
def read(prepare, tmp_path):
    for name in "abc":
        record(tmp_path / f"{name}.wav", 2)

    def read_table(content, *flags, expect=0):
        prepare("table", write(tmp_path / "table.csv", content), *flags, expect=expect)
        return clips_in(tmp_path / "out")

    return read_table


def texts(clips):
    return [clip.text for clip in clips]


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_spelling_gives_the_clean_manifest(read, tmp_path, table):
    assert read(table) == [
        Utterance(f"{tmp_path}/a.wav", "Oui, été", 0.75, 0.5, "007"),
        Utterance(f"{tmp_path}/b.wav", "null", 1, 0, "nan"),
    ]


@pytest.mark.parametrize("delimiter", "\t,;|")
@pytest.mark.parametrize("written", [('"one', "two", "three"), ('"one', "two", 'three"'), ('"a" b', 'c "d"', '5"')])
def test_stray_quotes_swallow_no_rows(read, delimiter, written):
    rows = zip(("path", "a.wav", "b.wav", "c.wav"), ("sentence", *written), strict=True)
    assert texts(read("".join(delimiter.join(row) + "\n" for row in rows))) == list(written)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.lists(st.text('a,;"\n', max_size=5).map("x{}".format), min_size=2, max_size=3)), st.sampled_from(",;\t")
)
def test_rows_that_csv_writes_are_read_back(rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    assert [cells for _, cells in read_rows(enumerate(text.getvalue().split("\n")), delimiter)] == rows


def test_text_stays_text_and_an_empty_one_is_reported(read, tmp_path):
    assert texts(read("path,text\na.wav,nan\nb.wav,007\nc.wav,\n", expect=1)) == ["nan", "007"]
    assert "table.csv:4: the transcript of" in (tmp_path / "out/left_out.txt").read_text()


def test_each_bad_row_is_listed_and_the_rest_is_kept(read, tmp_path):
    rows = ["path,start,end,text", "a.wav,0,1,fine", "x.wav,0,1,a", "b.wav,soon,1,a", "b.wav,1,1,a", "b.wav,5,6,a"]
    assert texts(read("\n".join([*rows, "c.wav,0,5,1,5,a", ",0,1,a"]), expect=1)) == ["fine"]
    problems = (tmp_path / "out/left_out.txt").read_text().splitlines()
    assert [problem.split(":")[1] for problem in problems] == list("345678")


def test_mozilla_deepspeech_tables_keep_their_splits(prepare, tmp_path):
    for split in ("train", "dev", "test"):
        record(tmp_path / f"corpus/{split}.wav")
        write(tmp_path / f"corpus/my-{split}.csv", f"wav_filename,wav_filesize,transcript\n{split}.wav,9,so, {split}\n")
    for sources in ([tmp_path / "corpus"], sorted(tmp_path.glob("corpus/*.csv"))):
        prepare("table", *sources, split=True)
        assert [texts(clips_in(tmp_path / "out", split)) for split in ("train", "dev", "test")] == [
            ["so, train"],
            ["so, dev"],
            ["so, test"],
        ]


def test_ljspeech_uses_the_spelled_out_text(prepare, tmp_path):
    paths = [record(tmp_path / f"lj/wavs/LJ001-000{number}.wav") for number in (1, 2)]
    write(tmp_path / "lj/metadata.csv", 'LJ001-0001|"In 1455, text|"In fourteen, text\nLJ001-0002|a; b|a; b\n')
    prepare("table", tmp_path / "lj")
    assert clips_in(tmp_path / "out") == [
        Utterance(str(paths[0]), '"In fourteen, text', 1),
        Utterance(str(paths[1]), "a; b", 1),
    ]


def test_two_columns_need_no_header(read):
    assert texts(read('a.wav,"one, two"\nb,"three, four"\n')) == ["one, two", "three, four"]


def test_other_columns_are_named_by_header_or_number(read, prepare, tmp_path):
    table = "wer,satz,datei\nanna,ja,a.wav\n"
    assert "--audio_column" in prepare("table", write(tmp_path / "t.csv", table), expect=2).err
    assert not (tmp_path / "out").exists()
    expected = [Utterance(f"{tmp_path}/a.wav", "ja", 2, speaker="anna")]
    assert read(table, "--audio_column=Datei", "--text_column=satz", "--speaker_column=wer") == expected
    assert read("anna,ja,a.wav\n", "--audio_column=3", "--text_column=2", "--speaker_column=1") == expected


def test_milliseconds_are_never_read_as_seconds(prepare, tmp_path):
    table = write(tmp_path / "t.csv", "path,text,start_ms,end_ms\na.wav,a,0,500\n")
    assert "t.csv:1: gives times in milliseconds" in prepare("table", table, expect=2).err
