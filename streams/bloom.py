"""A set of fixed size that never forgets a key, and grows less sure of the keys that it has not had."""

import msgspec

_BYTES = 65_536
_PROBES = 8


class BloomFilter(msgspec.Struct, gc=False):
    """Keys are eight bytes of a hash.

    It takes a new key for a known one less than once in a million times when it holds 10,000 keys, once in 3,000 times
    at 30,000, and once in 7 at 100,000.
    """

    bits: bytearray = msgspec.field(default_factory=lambda: bytearray(_BYTES))
    count: int = 0

    def add(self, key: bytes) -> None:
        self.count += 1
        for bit in self._probes(key):
            self.bits[bit >> 3] |= 1 << (bit & 7)

    def __contains__(self, key: bytes) -> bool:
        return all(self.bits[bit >> 3] >> (bit & 7) & 1 for bit in self._probes(key))

    def _probes(self, key: bytes) -> list[int]:
        first, step, size = int.from_bytes(key[:4]), int.from_bytes(key[4:]) | 1, 8 * len(self.bits)
        return [(first + n * step) % size for n in range(_PROBES)]
