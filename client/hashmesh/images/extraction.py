"""From files to vectors and previews, on all cores.

The decoders, OpenCV and the FFT release the GIL, so threads do. Unlike forks, they are safe beside gRPC.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from hashmesh.images.changes import Metadata, metadata_of
from hashmesh.images.decoding import decode, preview
from hashmesh.images.extractors import Extractor
from hashmesh.images.folders import Listing, Photo
from hashmesh_core.arrays import Array
from hashmesh_core.errors import InvalidInputError

_BATCH = 16


@dataclass
class Extracted:
    id: str
    labels: list[str]
    metadata: Metadata
    preview: bytes
    values: Array


def extracted(
    photos: Iterable[tuple[str, Photo]],
    listing: Listing,
    card: str,
    extractor: Extractor,
    threads: int,
    on_unreadable: Callable[[Photo, str], None],
) -> Generator[Extracted, None, None]:
    """In the order of `photos`, which are pairs of an id and a file."""

    def read(item_id: str, photo: Photo) -> Extracted:
        # First, so that a file rewritten meanwhile counts as changed.
        metadata = metadata_of(photo, listing, card)
        picture = decode(photo.path)
        return Extracted(item_id, photo.labels, metadata, preview(picture), extractor.prepare(picture))

    waiting = iter(photos)
    running: deque[tuple[Photo, Future[Extracted]]] = deque()
    pool = ThreadPoolExecutor(threads, "hashmesh-photos")
    try:
        while True:
            for item_id, photo in islice(waiting, 4 * (_BATCH + threads) - len(running)):
                running.append((photo, pool.submit(read, item_id, photo)))
            if not running:
                return
            batch = []
            for photo, future in [running.popleft() for _ in range(min(_BATCH, len(running)))]:
                try:
                    batch.append(future.result())
                except (InvalidInputError, OSError) as error:
                    on_unreadable(photo, getattr(error, "strerror", None) or str(error))
            if batch:
                for one, vector in zip(batch, extractor.finish([one.values for one in batch]), strict=True):
                    one.values = vector
                yield from batch
    finally:
        pool.shutdown(cancel_futures=True)
