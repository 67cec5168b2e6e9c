"""Puts a job's files where one node's trainer can read them, and checks each against its checksum."""

import hashlib
from pathlib import Path

from deepspeech2.cloud.index import SHARD_FOLDER, decode_index
from deepspeech2.cloud.store import Store, StoreError, is_folder
from deepspeech2.files import sha256_of


def _damaged(store: Store, name: str) -> StoreError:
    return StoreError(
        f"{store.address(name)}: is damaged (its checksum differs). Delete it and submit again, which sends it anew."
    )


def stage(store: Store, index_name: str, folder: Path, with_shards: bool) -> None:
    """Shards on a shared folder are linked, and so read in place. Everything else is the node's own copy."""
    if (index := store.read(index_name)) is None:
        raise StoreError(f"{store.address(index_name)}: is not there. Every node must be able to read CLOUD_DATA_DIR.")
    if not hashlib.sha256(index).hexdigest().startswith(Path(index_name).stem.partition("-")[2]):
        raise _damaged(store, index_name)
    for file in decode_index(index, store.address(index_name)):
        is_shard, target = file.name.startswith(f"{SHARD_FOLDER}/"), folder / file.name
        if is_shard and not with_shards:
            continue
        if is_shard and is_folder(store.location):
            sha256 = store.sha256(file.name)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(store.address(file.name))
        else:
            store.get(file.name, target)
            sha256 = sha256_of(target)
        if sha256 != file.sha256:
            raise _damaged(store, file.name)
