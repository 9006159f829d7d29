"""Pairwise masks that cancel in the total, so that no partial sum on the tree can be read.

Two partners agree on a key (X25519) and stretch it (ChaCha20). One adds the stream and the other
subtracts it, modulo 2^64, where a masked value is uniform whatever lies beneath. Floats enter that
ring as two fixed-point limbs.
"""

from collections.abc import Mapping

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from hashmesh_core.arrays import Arrays, spans
from hashmesh_core.errors import InvalidInputError

_LIMB_BITS = 48  # leaves room to add 2^15 vertices
_EXPONENTS = np.arange(-896, 1028, 4)
_WORDS_AT_ONCE = 1 << 16


class Masks:
    def __init__(self, added: list[bytes], subtracted: list[bytes]) -> None:
        self._keys = [(key, np.add) for key in added] + [(key, np.subtract) for key in subtracted]

    def applied(self, arrays: Arrays, round_number: int) -> Arrays:
        """Masks uint64 `arrays` in place. No round may be used twice."""
        nonce = bytes(8) + round_number.to_bytes(8)
        for key, combine in self._keys:
            stream = Cipher(algorithms.ChaCha20(key, nonce), None).encryptor()
            for name in sorted(arrays):
                words = arrays[name].reshape(-1)
                for span in spans(len(words), _WORDS_AT_ONCE):
                    mask = np.frombuffer(stream.update(bytes(words[span].nbytes)), "<u8")
                    combine(words[span], mask, out=words[span])
        return arrays


class KeyPair:
    """Made anew for each job."""

    def __init__(self) -> None:
        self._private = X25519PrivateKey.generate()
        self.public = self._private.public_key().public_bytes_raw()

    def masks(self, name: str, job: str, partners: Mapping[str, bytes]) -> Masks:
        def key(other: str) -> bytes:
            secret = self._private.exchange(X25519PublicKey.from_public_bytes(partners[other]))
            return HKDF(hashes.SHA256(), 32, None, f"hashmesh masks {job}".encode()).derive(secret)

        return Masks(
            [key(other) for other in partners if other > name],
            [key(other) for other in partners if other < name],
        )


def scale_votes(arrays: Arrays) -> Arrays:
    """A random word for each scale that an array overflows. The total shows the largest, but not whose."""
    votes = {}
    for name, array in arrays.items():
        largest = np.abs(array).max(initial=0)
        if not np.isfinite(largest):
            raise InvalidInputError(f"the sum {name!r} overflowed; scale the vectors down")
        words = np.random.default_rng().integers(1, 2**64, len(_EXPONENTS), np.uint64)
        votes[name] = words * ((np.frexp(largest)[1] > _EXPONENTS) & (largest > 0))
    return votes


def scales_from_votes(votes: Arrays) -> Arrays:
    return {
        name: np.array(_EXPONENTS[np.flatnonzero(words).max(initial=-1) + 1]) for name, words in votes.items()
    }


def to_fixed_point(arrays: Arrays, scales: Arrays) -> Arrays:
    limbs = {}
    for name, array in arrays.items():
        scaled, both = np.ldexp(array, _LIMB_BITS - int(scales[name])), np.empty((2, *array.shape), np.int64)
        both[0] = np.rint(scaled)
        both[1] = np.rint(np.ldexp(scaled - both[0], _LIMB_BITS))
        limbs[name] = both.view(np.uint64)
    return limbs


def from_fixed_point(limbs: Arrays, scales: Arrays) -> Arrays:
    signed = {name: words.view(np.int64) for name, words in limbs.items()}
    return {
        name: np.asarray(np.ldexp(high + low * 2.0**-_LIMB_BITS, int(scales[name]) - _LIMB_BITS))
        for name, (high, low) in signed.items()
    }
