"""Finds a call's result among those of earlier runs, if nothing that it read has changed."""

import hashlib
import os
from concurrent.futures import Future
from typing import Any

from mwpy.flow import first_format, generators, reads
from mwpy.flow.call import Call, Identity
from mwpy.flow.fingerprint import fingerprint
from mwpy.flow.parts import Fingerprint, Shared
from mwpy.flow.result_cache import ResultCache, Stored
from mwpy.flow.results import pack_result
from mwpy.protocol import codec
from mwpy.shipping.digest import files_digest

_UNPACKED_BYTES = 2**16  # A larger result is unpacked only if it may hold a path or a class.


def recall(call: Call, cache: ResultCache) -> bytes | None:
    """Sets the call's key. Files are read only now, as the calls it waited for may write them."""
    assert call.identity is not None and call.head is not None
    identity, snapshot = call.identity, call.head.snapshot
    key = hashlib.sha256(identity.digest)
    try:
        found = [_fingerprint_of(future) for future in call.futures.values()]
    except Exception:  # The call meets it too, and fails.
        return None
    for digest, paths, words in found:
        key.update(digest)
        identity.paths += paths
        identity.words += words
    key.update(b"".join(generators.digest_of(pickled) for _, _, pickled in call.drawn))
    identity.paths_digest = files_digest(identity.paths)
    identity.key = cache.nth(hashlib.sha256(key.digest() + identity.paths_digest).digest())
    former = _recall_first_format(call, identity, cache)
    stored = cache.get(identity.key)
    if stored is None or not _can_load(call, stored.result):
        return former
    around = snapshot.surroundings
    environment = reads.with_seeds(around.environment, call.seeds)
    if reads.are_unchanged(codec.decode(stored.reads), around.folder, environment):
        return stored.result
    identity.stored = stored  # It may have read the files of another machine, which a worker has.
    return None


def request(call: Call) -> list[Any] | None:
    """What a worker needs to record the call's reads, or to compare them."""
    identity = call.identity
    if identity is None or not identity.key:
        return None
    expected = identity.stored and codec.decode(identity.stored.reads)
    return [[*map(os.fsencode, identity.words)], expected, call.options.reads is not None]


def to_store(call: Call, packed: bytes, listed_reads: Any) -> Stored | None:
    """None if there is no telling what the call saw."""
    identity = call.identity
    if identity is None or not identity.key or listed_reads is None:
        return None
    if files_digest(identity.paths) != identity.paths_digest:
        return None
    return Stored(packed, codec.encode(listed_reads))


def _can_load(call: Call, packed: bytes) -> bool:
    try:
        if b"mwpy" in packed:
            call.unpack(packed)
    except Exception:
        return False
    return True


def _fingerprint_of(future: Future[Any]) -> Fingerprint:
    if not isinstance(future, Call):
        return fingerprint(future.result())
    packed = future.packed_result()
    if len(packed) < _UNPACKED_BYTES or b"pathlib" in packed or b"mwpy" in packed:
        try:
            return fingerprint(future.unpack(packed))
        except Exception:  # Only workers have its library.
            pass
    return Fingerprint(hashlib.sha256(packed).digest())


def _recall_first_format(call: Call, identity: Identity, cache: ResultCache) -> bytes | None:
    if identity.first_format is None or cache.first_format_date is None or call.seeds:
        return None
    try:
        inputs = [_first_fingerprint_of(each) for each in identity.references]
    except Exception:  # Only workers can load one of them.
        return None
    key = first_format.key_of(identity.first_format, inputs, cache.first_format_date)
    stored = key and cache.get(cache.nth(key))
    if not stored or not _can_load(call, stored.result):
        return None
    call.first_format_result = packed = stored.result
    # An earlier run's copy of a class would be another class to a worker that has this run's.
    return (
        pack_result(call.unpack(packed), call.homes.classes) if b"own_class" in packed else packed
    )


def _first_fingerprint_of(reference: Any) -> Fingerprint:
    if isinstance(reference, Shared):
        return reference._first_format or Fingerprint(b"")
    if not isinstance(reference, Call):
        return first_format.fingerprint(reference.result())
    packed = reference.first_format_result or reference.packed_result()
    if any(word in packed for word in (b"pathlib", b"own_class", b"user_class")):
        return first_format.fingerprint(reference.unpack(packed))
    return Fingerprint(hashlib.sha256(packed).digest())
