"""The photos in a folder, with their ids and labels."""

import hashlib
import os
import socket
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from hashmesh.suffixes import PHOTO_SUFFIXES
from hashmesh_core.errors import InvalidInputError


@dataclass(frozen=True)
class Photo:
    path: str
    name: str  # the path inside the folder
    size: int
    modified: int  # nanoseconds

    @property
    def labels(self) -> list[str]:
        return self.name.split("/")[:-1]

    def digest(self) -> str:
        with open(self.path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@dataclass
class Listing:
    name: str
    source: str  # tells this folder from all others, without giving away its path
    photos: list[Photo] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)  # by suffix
    unreadable: dict[str, str] = field(default_factory=dict)  # a name, and why

    def fingerprint(self) -> str:
        """Of the photos that are here now."""
        facts = [(photo.name, photo.size, photo.modified) for photo in self.photos]
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def list_photos(folder: Path) -> Listing:
    """Hidden files and folders are left out. Links to folders are not followed, as they may lead anywhere."""
    if not folder.is_dir():
        raise InvalidInputError(f"{folder} is not a folder")
    root = folder.resolve()
    source = hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{root}")).hexdigest()[:12]
    listing, waiting = Listing(_text(root.name), source), [(str(root), "")]
    while waiting:
        path, prefix = waiting.pop()
        try:
            entries = [entry for entry in os.scandir(path) if not entry.name.startswith(".")]
        except OSError as error:
            listing.unreadable[prefix or "./"] = str(error.strerror)
            continue
        for entry in entries:
            name, suffix = prefix + _text(entry.name), _text(Path(entry.name).suffix.lower())
            try:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append((entry.path, f"{name}/"))
                elif entry.is_dir():
                    listing.ignored["link to a folder"] += 1
                elif suffix in PHOTO_SUFFIXES and (status := entry.stat()) and entry.is_file():
                    listing.photos.append(Photo(entry.path, name, status.st_size, status.st_mtime_ns))
                else:
                    listing.ignored[suffix or "no suffix"] += 1
            except OSError as error:
                listing.unreadable[name] = str(error.strerror)
    listing.photos.sort(key=lambda photo: photo.name)
    return listing


def _text(name: str) -> str:
    """A file's name need not be UTF-8, and an id must."""
    return os.fsencode(name).decode(errors="backslashreplace")
