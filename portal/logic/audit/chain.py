"""A tenant's audit chain. Each entry's seal is an HMAC of its columns and the seal before it."""

import hmac
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import msgspec

#: How far an entry's time may be from its commit, through waits for locks and differing clocks.
GRACE_SECONDS = 300
MAX_FAULTS = 20
#: A seal starts with this many digits of its entry's id, which give the entry's age.
_TIME_DIGITS = 9
SEAL_LENGTH = _TIME_DIGITS + 32
FIRST_SEAL = "0" * SEAL_LENGTH
_CHECK_DIGITS = 100_000
_encode = msgspec.msgpack.Encoder().encode


class Chain(msgspec.Struct):
    """Stored encrypted, so that no one without the keys can read or forge any of it."""

    #: Random, and not derived from the key ring, so that seals outlive a rotation.
    key: str
    slug: str
    started_at: float
    #: The newest entry's place and seal.
    seq: int = 0
    seal: str = FIRST_SEAL
    #: When every committed entry was last seen to be sealed.
    complete_at: float = 0
    #: What retention deleted, in order: each run's first place, last place and last seal.
    expired: list[tuple[int, int, str]] = []
    #: The greatest of their seals, and so that of the youngest.
    expired_until: str = FIRST_SEAL
    verified_at: float | None = None
    late: int = 0
    faults: list[str] = []

    def seal_of(self, previous: str, entry: Sequence[Any], backdated: bool = False) -> str:
        """`entry` is its place, the time of sealing, its id, and then its other columns."""
        message = _encode((previous, backdated, entry))
        mac = hmac.digest(self.key.encode(), message, "sha256")[:16].hex()
        age = str(entry[2])[:_TIME_DIGITS]
        # A forged id of other characters could be old to the database, and young as a seal.
        return ("" if age.strip("0123456789abcdef") else age).zfill(_TIME_DIGITS) + mac

    def expired_from(self, seq: int) -> tuple[int, int, str] | None:
        """The run of deleted entries that has this place, or else the next one."""
        index = bisect_left(self.expired, seq, key=lambda run: run[1])
        return self.expired[index] if index < len(self.expired) else None

    def kept_seal(self, seq: int) -> str | None:
        """The seal at a place, if the chain still knows it after the entry has gone."""
        run = self.expired_from(seq)
        return FIRST_SEAL if seq == 0 else run[2] if run and run[1] == seq else None

    def expire(self, seals: dict[int, str]) -> None:
        runs: list[tuple[int, int, str]] = []
        for run in sorted([*self.expired, *((seq, seq, seal) for seq, seal in seals.items())]):
            if not runs or run[0] > runs[-1][1] + 1:
                runs.append(run)
            elif run[1] > runs[-1][1]:
                runs[-1] = (runs[-1][0], run[1], run[2])
        self.expired = runs
        self.expired_until = max([self.expired_until, *seals.values()])


def published(seq: int, seal: str) -> str:
    return f"{seq}-{seal}"


def cursor_at(seq: int, seal: str) -> int:
    """A feed's cursor ends in digits of the seal, which differ if a restored log has regrown."""
    return seq * _CHECK_DIGITS + int.from_bytes(seal.encode()) % (_CHECK_DIGITS - 1) if seq else 0


def place_of(cursor: int) -> int:
    return cursor // _CHECK_DIGITS


class Walk:
    """Checks a chain's entries in the order of their places. It goes on after a fault."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self.entries = 0
        #: How many were sealed long after their time, as before the upgrade or with no worker.
        self.late = 0
        self.seq = 0
        #: The seals at `seq` and before it. None is that of a removed entry.
        self.seal: str | None = FIRST_SEAL
        self._previous: str | None = None

    def check(self, chain: Chain, seal: str, is_late: bool, entry: Sequence[Any]) -> None:
        seq, _, entry_id = entry[:3]
        in_chain = isinstance(seq, int) and 0 < seq <= chain.seq
        run = chain.expired_from(seq) if in_chain else None
        if not in_chain or (run and run[0] <= seq):
            self.fault(f"Entry {entry_id} was inserted.")
            return
        is_first_at_place = seq > self.seq
        if is_first_at_place:
            self._pass_absent(chain, seq - 1)
            self._previous, self.seq, self.seal = self.seal, seq, seal
        self.entries += 1
        self.late += bool(is_late)
        if self._previous is None:
            return
        if seal == chain.seal_of(self._previous, entry):
            self.seal = seal
        elif seal == chain.seal_of(self._previous, entry, backdated=True):
            self.fault(f"Entry {entry_id} (number {seq}) was inserted with a date in the past.")
        else:
            how = "changed or inserted" if is_first_at_place else "inserted"
            self.fault(f"Entry {entry_id} (number {seq}) was {how}.")

    def finish(self, chain: Chain) -> None:
        self._pass_absent(chain, chain.seq)
        if not self.faults and self.seal != chain.seal:
            self.fault(f"Entry number {chain.seq} is from another copy of the log.")

    def fault(self, text: str) -> None:
        if len(self.faults) < MAX_FAULTS:
            self.faults.append(text)

    def _pass_absent(self, chain: Chain, last: int) -> None:
        while (first := self.seq + 1) <= last:
            run = chain.expired_from(first)
            if run and run[0] <= first:
                _, self.seq, self.seal = run
                continue
            self.seq, self.seal = min(last, run[0] - 1) if run else last, None
            others = f", and all up to number {self.seq}" if self.seq > first else ""
            self.fault(f"Entry number {first} was removed{others}.")
