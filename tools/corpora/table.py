"""Tables with one clip a row: any CSV or TSV with a header, Mozilla DeepSpeech's, and LJSpeech's, which has none."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from deepspeech2.data_utils.manifest import BadLine, Utterance
from deepspeech2.errors import InputError
from deepspeech2.files import read_lines
from deepspeech2.tools.corpora.corpus import AudioFinder, Clip, Entries, in_split, split_named, walk_files
from deepspeech2.tools.corpora.delimited import DELIMITERS, read_rows
from deepspeech2.tools.corpora.times import parse_span

# Headers without case, spaces or punctuation. Where a table has several, the earliest here is used.
HEADERS = {
    "audio": "audiofilepath wavfilename audiopath audiofile audiofilename wavpath wavfile path filepath filename "
    "audio wav file recording clip id",
    "text": "normalizedtext normalizedtranscription text transcript transcription sentence wrd words",
    "speaker": "speaker speakerid clientid spkid spk speakername",
    "start": "offset start starttime begin",
    "end": "end endtime stop",
    "duration": "duration",
    "split": "split subset set",
}
_AUDIO_FOLDERS = ("", "clips", "wavs", "wav", "audio")
_LINES_BEFORE_THE_HEADER = 50
_UNIT = re.compile(r"[\s_(\[]+(s|sec|secs|seconds|ms)[)\]]?$")


@dataclass(frozen=True)
class TableLayout:
    """What the user says of a table. `columns` maps a role in HEADERS to a header, or to a number from 1."""

    columns: Mapping[str, str] = field(default_factory=dict)
    audio_dir: Path | None = None


@dataclass(frozen=True)
class _Shape:
    delimiter: str
    columns: dict[str, int]
    width: int
    first_line: int
    header: tuple[str, ...] = ()


def read(source: Path, layout: TableLayout) -> Entries:
    if source.is_file():
        yield from read_table(source, layout)
        return
    tables = [path for path in walk_files(source) if re.search(r"\.[ct]sv(\.gz)?$", path.name, re.IGNORECASE)]
    if len(tables) == 1:
        yield from read_table(tables[0], layout)
        return
    splits = {path: split_named(path.name) or split_named(path.parent.relative_to(source).name) for path in tables}
    if not tables or not all(splits.values()):
        found = ", ".join(str(path.relative_to(source)) for path in tables[:10]) or "no .csv or .tsv file"
        raise InputError(f"{source}: holds {found}. Name the tables that you want.")
    for path, split in splits.items():
        yield from in_split(read_table(path, layout), split)


def read_table(path: Path, layout: TableLayout) -> Entries:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: is a spreadsheet. Save it as CSV in UTF-8, and give that file.")
    lines = read_lines(path)
    head = list(islice(lines, _LINES_BEFORE_THE_HEADER))
    locator = _Locator(layout.audio_dir or path.parent)
    shape = _shape_with_header(head, layout) or _shape_without_header(head, layout, locator)
    if shape is None:
        first = next((line for _, line in head if line.strip()), "")
        raise InputError(
            f"{path}: found no audio and text columns; it begins {first[:120]!r}. "
            "Name them with --audio_column and --text_column, by header or by number."
        )
    if any(f"{name}ms" in shape.header for name in f"{HEADERS['start']} {HEADERS['end']}".split()):
        raise InputError(f"{path}:{shape.first_line}: gives times in milliseconds. Convert them to seconds.")
    for number, cells in read_rows(chain(head[shape.first_line - 1 :], lines), shape.delimiter, shape.width):
        if tuple(map(_plain, cells)) == shape.header:  # Tables joined with `cat` repeat it.
            continue
        try:
            yield _to_clip(_by_role(cells, shape), locator, str(path), number)
        except InputError as error:
            yield BadLine(str(path), number, str(error))


def _plain(header: str) -> str:
    """Of units, only milliseconds are kept, so that such a column is never read as seconds."""
    return re.sub(r"[\W_]", "", _UNIT.sub(lambda unit: unit[1] * (unit[1] == "ms"), header.strip().casefold()))


def _shape_with_header(head: list[tuple[int, str]], layout: TableLayout) -> _Shape | None:
    for entry in head:
        for delimiter in DELIMITERS:
            header = tuple(_plain(cell) for _, cells in read_rows([entry], delimiter) for cell in cells)
            columns = {}
            for role, usual in HEADERS.items():
                names = [_plain(layout.columns[role])] if role in layout.columns else usual.split()
                if found := [header.index(name) for name in names if name in header]:
                    columns[role] = found[0]
            named = bool(columns.keys() & {"audio", "text"})
            columns |= _numbered_columns(layout)
            if named and columns.keys() >= {"audio", "text", *layout.columns}:
                return _Shape(delimiter, columns, len(header), entry[0], header)
    return None


def _numbered_columns(layout: TableLayout) -> dict[str, int]:
    return {role: int(name) - 1 for role, name in layout.columns.items() if name.isdecimal() and int(name)}


def _shape_without_header(head: list[tuple[int, str]], layout: TableLayout, locator: "_Locator") -> _Shape | None:
    """`audio, text`, or LJSpeech's `name|text|text with numbers spelled out`, or the columns that the user numbered."""
    numbered = _numbered_columns(layout)
    if len(numbered) < len(layout.columns):
        return None
    for delimiter in DELIMITERS:
        rows = list(read_rows(head, delimiter))
        audio = numbered.get("audio", 0)
        if not any(len(cells) > max(audio, 1) and locator.find(cells[audio].strip()) for _, cells in rows):
            continue
        rows = [(number, cells) for number, cells in rows if _filled_width(cells) > 1]
        width = min((_filled_width(cells) for _, cells in rows), default=0)
        if "text" in numbered or width == 2 or (width == 3 and delimiter == "|"):
            columns = {"audio": 0, "text": width - 1} | numbered
            return _Shape(delimiter, columns, max(width, *(index + 1 for index in columns.values())), rows[0][0])
    return None


def _filled_width(cells: list[str]) -> int:
    return max((index for index, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _by_role(cells: list[str], shape: _Shape) -> dict[str, str]:
    if _filled_width(cells) > shape.width:
        # Only a transcript in the last column can take the surplus: a decimal comma could have caused it too.
        if shape.columns["text"] != shape.width - 1 or shape.columns.keys() & {"start", "duration"}:
            raise InputError(f"has {len(cells)} cells, not {shape.width}. Quote cells that hold {shape.delimiter!r}.")
        cells = [*cells[: shape.width - 1], shape.delimiter.join(cells[shape.width - 1 :])]
    return {role: cells[index].strip() for role, index in shape.columns.items() if index < len(cells)}


def _to_clip(row: dict[str, str], locator: "_Locator", table: str, line: int) -> Clip:
    if not (name := row.get("audio")):
        raise InputError("names no recording. Fill in the audio column, or delete the row.")
    split = split_named(row["split"]) if row.get("split") else "train"
    if split is None:
        raise InputError(f"its split is {row['split'][:40]!r}. Write train, dev or test.")
    offset, duration = None, None
    if row.get("start") or row.get("end"):
        offset, duration = parse_span(row.get("start", "0"), row.get("end", ""), row.get("duration", ""))
    audio = locator.find(name) or os.path.join(locator.folder, name)
    text = " ".join(row.get("text", "").split())
    return Clip(Utterance(audio, text, duration, offset, row.get("speaker") or None, {}, table, line), split)


class _Locator:
    """Finds what a row names: beside the table, in its usual audio folders, or in the working folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = os.path.abspath(folder)
        self._bases = [base for name in _AUDIO_FOLDERS if os.path.isdir(base := os.path.join(folder, name))]
        self._finder = AudioFinder()

    def find(self, name: str) -> str | None:
        name = os.path.expanduser(name.replace("\\", "/"))
        spellings = [name]
        if re.match(r"/|[A-Za-z]:/", name):  # Written on another machine: try ever shorter ends of the path.
            parts = name.split("/")[-20:]
            spellings += ["/".join(parts[start:]) for start in range(1, len(parts))]
        candidates = (os.path.join(base, spelling) for spelling in spellings for base in (*self._bases, "."))
        found = next(filter(None, map(self._finder.find, candidates)), None)
        return found and (os.path.realpath(found) if ".." in found else os.path.abspath(found))
