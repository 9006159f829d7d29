"""Compares a folder with what a collection has of it. All that this needs is in the items' metadata."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from hashmesh.client import Client
from hashmesh.images.decoding import shot
from hashmesh.images.folders import Listing, Photo
from hashmesh.results import Collection
from hashmesh_core import limits
from hashmesh_core.arrays import spans
from hashmesh_core.errors import InvalidInputError
from hashmesh_store.items import Scalar, as_name

Metadata = dict[str, Scalar]
_IDS_AT_ONCE = 4096  # bounds the memory of the vectors that come with them
_NO_CARD = "0" * 12  # of items that were stored without one; it may end an id, so it looks like any other


@dataclass
class Changes:
    """By id."""

    card: str  # see `_cards_here`
    new: dict[str, Photo] = field(default_factory=dict)
    changed: dict[str, Photo] = field(default_factory=dict)
    unchanged: set[str] = field(default_factory=set)
    touched: dict[str, Metadata] = field(default_factory=dict)  # unchanged but for the file's time
    unreadable: dict[str, str] = field(default_factory=dict)
    earlier: list[tuple[str, str]] = field(default_factory=list)  # vertex and id of the source's items


def metadata_of(photo: Photo, listing: Listing, card: str) -> Metadata:
    facts: Metadata = {
        "folder": listing.name,
        "source": listing.source,
        "card": card,
        "bytes": photo.size,
        "modified_ns": photo.modified,
        "digest": photo.digest(),
    }
    return facts | {"shot": taken} if (taken := shot(photo.path)) else facts


def compare(
    client: Client, collection: Collection | None, listing: Listing, vertex: str | None, prune: bool
) -> Changes:
    changes, photos = Changes(listing.fingerprint()), []
    for photo in listing.photos:
        try:
            as_name(f"{photo.name}@{listing.source}", "an id")
            photos.append(photo)
        except InvalidInputError:
            changes.unreadable[photo.name] = f"the path is too long for an id of {limits.NAME_BYTES} bytes"
    if collection is None:
        changes.new = {photo.name: photo for photo in photos}
        return changes

    own: dict[str, dict[str, Metadata]] = defaultdict(dict)  # by path, then by id
    for holder, item_id, known in _stored_from(client, collection, listing.source, ""):
        if vertex in (None, holder):
            changes.earlier.append((holder, item_id))
            own[_path_of(item_id)][item_id] = known
    unsettled = []
    for photo in photos:
        if same := [one for one, known in own[photo.name].items() if _untouched(photo, known)]:
            changes.unchanged.add(same[0])
        else:
            unsettled.append(photo)
    cards = _cards_here(own, changes.unchanged)
    changes.card = cards[0] if cards else changes.card

    for span in spans(len(unsettled), _IDS_AT_ONCE):
        shots, ids = {photo: shot(photo.path) for photo in unsettled[span]}, {}
        for photo, taken in shots.items():
            with _reading(photo, changes):
                # Beside another source's photo; beside another card's; and if an edited copy has that id.
                marks = listing.source, taken or photo.digest()[:12], changes.card
                ids[photo] = [photo.name, *(f"{photo.name}@{mark}" for mark in marks)]
        items = client.get([one for each in ids.values() for one in each], vertex=vertex)
        stored = {item.id: item.metadata or {} for item in items}
        for photo, each in ids.items():
            ours = own[photo.name]
            namesakes = ours | {one: stored[one] for one in each if one in stored}
            with _reading(photo, changes):
                if equal := _with_its_content(photo, namesakes):
                    changes.unchanged.add(equal)
                    if equal in ours:
                        changes.touched[equal] = ours[equal] | {"modified_ns": photo.modified}
                elif edited := _original(shots[photo], ours, cards, prune):
                    changes.changed[edited] = photo
                else:
                    choices = [each[0], *each[2:]] if ours else each
                    changes.new[next((one for one in choices if one not in namesakes), each[-1])] = photo
    return changes


@contextmanager
def _reading(photo: Photo, changes: Changes) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        changes.unreadable[photo.name] = str(error.strerror)


def _with_its_content(photo: Photo, items: dict[str, Metadata]) -> str | None:
    digests = {known.get("digest"): one for one, known in items.items() if known.get("bytes") == photo.size}
    return digests.get(photo.digest()) if digests else None


def _path_of(item_id: str) -> str:
    return re.sub(r"@[0-9a-f]{12}$", "", item_id)


def _untouched(photo: Photo, known: Metadata) -> bool:
    return (known.get("bytes"), known.get("modified_ns")) == (photo.size, photo.modified)


def _card_of(known: Metadata) -> str:
    return str(known.get("card") or _NO_CARD)


def _cards_here(own: dict[str, dict[str, Metadata]], untouched: set[str]) -> list[str]:
    """Memory cards take turns at one path, and no file system tells them apart. Their files do.

    So photos that were in the folder together share a `card`, and it is here if most of them are.
    """
    votes = Counter[str]()
    for namesakes in own.values():
        for item_id, known in namesakes.items():
            votes[_card_of(known)] += 1 if item_id in untouched else -1
    return [card for card, lead in votes.most_common() if lead > 0]


def _original(taken: str, ours: dict[str, Metadata], cards: list[str], prune: bool) -> str | None:
    """The item of which a file is a new version. In doubt none, unless `prune` would delete it anyway."""
    same_shot = [one for one, known in ours.items() if taken and known.get("shot") == taken]
    undated = [one for one, known in ours.items() if not (taken and known.get("shot"))]
    same_card = [one for one in undated if _card_of(ours[one]) in cards]
    return next(iter(same_shot or same_card or (undated if prune else [])), None)


def gone(listing: Listing, changes: Changes) -> dict[str, list[str]]:
    """Each vertex's ids that came from this folder, and whose files are no longer in it."""
    present = {*changes.new, *changes.changed, *changes.unchanged}
    unknown = {*listing.unreadable, *changes.unreadable}
    unlisted = tuple(name.removeprefix("./") for name in listing.unreadable if name.endswith("/"))
    found: dict[str, list[str]] = {}
    for holder, item_id in changes.earlier:
        name = _path_of(item_id)
        if not (item_id in present or name in unknown or name.startswith(unlisted)):
            found.setdefault(holder, []).append(item_id)
    return found


def _stored_from(
    client: Client, collection: Collection, source: str, prefix: str
) -> Iterator[tuple[str, str, Metadata]]:
    """No call lists items, and a search gives at most k, so a large folder is read in slices."""
    where = {"source": source, "digest": {"gte": prefix, "lt": f"{prefix}g"}}
    query = np.ones(collection.dimension)
    found = client.search(query, limits.K, "exact", where, allow_partial=True, include_metadata=True)
    if len(found.ids[0]) < limits.K or len(prefix) == 4:
        assert found.metadata is not None
        yield from zip(found.vertices[0], found.ids[0], found.metadata[0], strict=True)
    else:
        for digit in "0123456789abcdef":
            yield from _stored_from(client, collection, source, prefix + digit)
