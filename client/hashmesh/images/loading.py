"""Loads a folder of photos into a collection."""

import random
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from hashmesh.client import Client
from hashmesh.images import changes, spreads
from hashmesh.images.extraction import Extracted, extracted
from hashmesh.images.extractors import CLASSIC, extractor_for
from hashmesh.images.folders import Photo, list_photos
from hashmesh.results import Collection
from hashmesh.threads import cpu_quota
from hashmesh_core import limits
from hashmesh_core.errors import InvalidInputError, NotFoundError, shown

_SAMPLE = 1000
_PHOTOS_A_WRITE = 256


@dataclass
class Loaded:
    collection: str
    extractor: str
    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    renamed: list[str] = field(default_factory=list)  # the ids of those added whose path was taken
    gone: list[str] = field(default_factory=list)  # the ids whose files have left the folder
    pruned: bool = False
    ignored: dict[str, int] = field(default_factory=dict)  # other files, by suffix
    unreadable: dict[str, str] = field(default_factory=dict)  # a path, and why it was skipped


def load_folder(
    client: Client,
    folder: str | Path,
    features: str | None = None,
    model: str | None = None,
    *,
    vertex: str | None = None,
    prune: bool = False,
    like: Collection | None = None,
    threads: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Loaded:
    """Store the folder's new and changed photos. `prune` deletes the items whose files have left it.

    `features` is "classic" or "deep", and `model` a DINOv2 model's name or folder; the first load fixes both.
    A site that joins late takes them and the scale from `like`, the collection as the other sites have it.
    `on_progress` gets the photos that are done and the number to do.
    """
    threads = cpu_quota() if threads is None else limits.count_up_to(threads, 4096, "threads")
    listing = list_photos(Path(folder))
    if not listing.photos and not listing.unreadable:
        others = f", only {', '.join(sorted(listing.ignored))}" * bool(listing.ignored)
        raise InvalidInputError(f"{folder} has no photos{others}")
    status = client.status()
    if vertex is not None and vertex not in status.vertices:
        raise NotFoundError(f"no vertex is named {shown(vertex)}; there are {', '.join(status.vertices)}")
    collection = status.collections.get(client.collection)
    extractor = extractor_for(like or collection, features, model)
    found = changes.compare(client, collection, listing, vertex, prune)
    loaded = Loaded(client.collection, extractor.text, unchanged=len(found.unchanged))
    loaded.ignored, loaded.unreadable = dict(listing.ignored), listing.unreadable | found.unreadable

    to_do = found.new | found.changed
    scale = like.scale if like else ()
    needs_scale = collection is None and not scale and extractor.text == CLASSIC
    sampled = needs_scale and vertex is None and spreads.has_one_owner(status)
    # The first write then holds a fair sample of the whole folder.
    first = random.Random(0).sample(list(to_do), min(_SAMPLE, len(to_do))) if sampled else []
    order = {item_id: to_do[item_id] for item_id in first} | to_do

    def skip(photo: Photo, reason: str) -> None:
        loaded.unreadable[photo.name] = found.unreadable[photo.name] = reason

    def counted(results: Iterator[Extracted]) -> Iterator[Extracted]:
        for done, result in enumerate(results, 1):
            if on_progress:
                on_progress(done, len(to_do))
            yield result

    with closing(extracted(order.items(), listing, found.card, extractor, threads, skip)) as results:
        stream = counted(results)
        while batch := list(islice(stream, _SAMPLE if sampled and needs_scale else _PHOTOS_A_WRITE)):
            vectors, ids = np.stack([one.values for one in batch]), [one.id for one in batch]
            client.upsert(
                *(vectors, ids, [one.labels for one in batch], [one.metadata for one in batch]),
                vertex=vertex,
                metric=extractor.metric,
                extractor=extractor.text,
                scale=spreads.scale_for(vectors if sampled else None) if needs_scale else scale,
                previews=[one.preview for one in batch],
            )
            needs_scale = False
            loaded.added += sum(item_id in found.new for item_id in ids)
            loaded.replaced += sum(item_id in found.changed for item_id in ids)
            loaded.renamed += [one for one in ids if one in found.new and one != to_do[one].name]
    if found.touched:
        client.update(list(found.touched), metadata=list(found.touched.values()), vertex=vertex)
    for holder, ids in changes.gone(listing, found).items():
        if prune:
            client.delete(ids, vertex=holder)
        loaded.gone, loaded.pruned = sorted(loaded.gone + ids), prune
    return loaded
