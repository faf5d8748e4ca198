"""The private shares that a model has drawn, which go with it so that asking again draws no new noise."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tallyfly.base import container
from tallyfly.sharing.share import Share
from tallyfly.sharing.spending import Release

_PREFIX = "released."
_MOST_KEPT = 16


@dataclass(frozen=True)
class Released:
    shares: dict[Release, Share] = field(default_factory=dict)  # the latest last

    def find(self, wanted: Release, is_experiment: bool) -> Share | None:
        share = self.shares.get(wanted)
        return share if share and share.contributions[0].experiment == is_experiment else None

    def including(self, release: Release, share: Share) -> "Released":
        return Released(dict([*self.shares.items(), (release, share)][-_MOST_KEPT:]))

    def to_arrays(self, digest_of_sums: Callable[[], str]) -> container.Arrays:
        """Those drawn from the sums as they now stand."""
        digest = digest_of_sums() if self.shares else ""
        current = [share for release, share in self.shares.items() if release.counts == digest and not release.follows]
        return {f"{_PREFIX}{i}": np.frombuffer(share.to_bytes(), np.uint8) for i, share in enumerate(current)}

    @classmethod
    def from_arrays(cls, arrays: container.Arrays, digest_of_sums: Callable[[], str]) -> "Released":
        shares = [Share.open(array.tobytes()) for name, array in arrays.items() if is_released(name)]
        digest = digest_of_sums() if shares else ""
        found = {}
        for share in shares:
            part = share.contributions[0]
            if part.privacy:
                found[Release(part.party, share.fingerprint, part.version, part.privacy, digest)] = share
        return cls(found)


def is_released(array_name: str) -> bool:
    return array_name.startswith(_PREFIX)
