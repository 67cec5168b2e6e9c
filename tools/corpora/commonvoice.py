"""Mozilla Common Voice: one language's `clips/` beside `train.tsv`, `dev.tsv` and `test.tsv`, or `validated.tsv`."""

from pathlib import Path

from deepspeech2.errors import InputError
from deepspeech2.tools.corpora.corpus import SPLITS, Entries, in_split, walk_files
from deepspeech2.tools.corpora.table import TableLayout, read_table


def read(source: Path) -> Entries:
    if source.is_file():
        yield from read_table(source, TableLayout())
        return
    folders = sorted({path.parent for path in walk_files(source) if path.name in ("train.tsv", "validated.tsv")})
    if not folders:
        raise InputError(f"{source}: holds no train.tsv or validated.tsv. Give the folder of one language.")
    if len(folders) > 1:
        raise InputError(f"{source}: holds {len(folders)} languages. Give the folder of one, such as {folders[0]}.")
    folder = folders[0]
    tables = {split: folder / f"{split}.tsv" for split in SPLITS}
    if not tables["train"].is_file():
        tables = {"train": folder / "validated.tsv"}
    for split, table in tables.items():
        if table.is_file():
            yield from in_split(read_table(table, TableLayout()), split)
