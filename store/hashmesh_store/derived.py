"""What a searcher builds from a shard's rows, in mapped files, so that it may exceed memory.

    derived/<segment>-<model>/<name>/arrays      the arrays, one after another
    derived/<segment>-<model>/<name>/contents    their places as JSON, then a checksum of both files

All of it can be built again, so none of it is synced or backed up, and what is damaged is discarded.
"""

import hashlib
import json
import mmap
import shutil
from collections.abc import Iterable

import numpy as np
from zlib_ng.zlib_ng import crc32

from hashmesh_core.arrays import Arrays
from hashmesh_core.partitions import Workspace
from hashmesh_store.files import private_opener, refused_when_full
from hashmesh_store.segment import Segment

_FOLDER = "derived"
_ARRAYS, _CONTENTS = "arrays", "contents"
_ALIGNMENT = 64


class MappedWorkspace(Workspace):
    def __init__(self, segment: Segment, model_id: str) -> None:
        model = hashlib.sha256(model_id.encode()).hexdigest()[:16]
        self.folder = segment.path.parent / _FOLDER / f"{segment.path.stem}-{model}"

    def names(self) -> list[str]:
        return [path.name for path in self.folder.glob("*")]

    def load(self, name: str) -> Arrays | None:
        try:
            text, checksum = (self.folder / name / _CONTENTS).read_bytes().rsplit(maxsplit=1)
            block = self._mapped(name)
            return _unpacked(block, text) if int(checksum) == crc32(block, crc32(text)) else None
        except (OSError, ValueError):
            return None

    def keep(self, name: str, arrays: Arrays) -> Arrays:
        self.discard(name)
        with refused_when_full(self.folder):
            for folder in (self.folder.parent, self.folder, self.folder / name):
                folder.mkdir(mode=0o700, exist_ok=True)
            try:
                with open(folder / _ARRAYS, "xb", opener=private_opener) as file:
                    places = {}
                    for key, array in arrays.items():
                        places[key] = array.shape, array.dtype.str, file.tell()
                        file.write(array.ravel().data)
                        file.write(bytes(_ALIGNMENT - array.nbytes % _ALIGNMENT))
                block, text = self._mapped(name), json.dumps(places).encode()
                with open(folder / _CONTENTS, "xb", opener=private_opener) as file:
                    file.write(b"%s\n%d" % (text, crc32(block, crc32(text))))
            except OSError:
                self.discard(name)
                raise
        return _unpacked(block, text)

    def _mapped(self, name: str) -> mmap.mmap:
        with open(self.folder / name / _ARRAYS, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def discard(self, name: str) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)


def _unpacked(block: mmap.mmap, places: bytes) -> Arrays:
    return {
        key: np.ndarray(shape, dtype, block, start)
        for key, (shape, dtype, start) in json.loads(places).items()
    }


def discard_others(segment: Segment, model_ids: Iterable[str]) -> None:
    """Remove what was built for other segments and models."""
    wanted = {MappedWorkspace(segment, model_id).folder for model_id in model_ids}
    for folder in set((segment.path.parent / _FOLDER).glob("*")) - wanted:
        shutil.rmtree(folder, ignore_errors=True)
