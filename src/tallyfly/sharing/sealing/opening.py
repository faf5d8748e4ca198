"""Sorts what is given to a merge into sealed sums, each with its answers, and opens them."""

from collections.abc import Callable, Sequence

import numpy as np

from tallyfly.base import container, files
from tallyfly.base.matching import listed
from tallyfly.errors import InvalidFileError, InvalidTypeError, MergeError
from tallyfly.plans.plan import Plan
from tallyfly.sharing.leaving_out import LeftOut
from tallyfly.sharing.sealing import answer as answer_file
from tallyfly.sharing.sealing.answer import Answer, answer_in, require_genuine
from tallyfly.sharing.sealing.roll import as_marks
from tallyfly.sharing.sealing.seal import Seal
from tallyfly.sharing.sealing.sealed_share import KIND, SealedShare, sealed_share_in
from tallyfly.sharing.sealing.sealed_sum import SealedSum
from tallyfly.sharing.share import Share

SENT_KINDS = ("share", KIND, answer_file.KIND)
AnyShare = Share | SealedShare
Sent = AnyShare | Answer
SentSource = Sent | files.Source


def open_sent(source: SentSource) -> Sent:
    if isinstance(source, Sent):
        return source
    if not files.is_source(source):
        raise InvalidTypeError(f"expected a share, or its path or bytes, not {source!r:.80}")
    with container.opening(source) as opened:
        return sent_in(opened, source)


def open_share(source: SentSource) -> AnyShare:
    held = open_sent(source)
    if isinstance(held, Answer):
        raise InvalidFileError(f"{held.title} is not a share")
    return held


def sent_in(opened: container.Container, source: files.Source) -> Sent:
    name = files.name_of(source, unnamed="")
    if opened.kind == KIND:
        return sealed_share_in(opened, name)
    if opened.kind == answer_file.KIND:
        return answer_in(opened, name)
    return Share.from_container(opened, source)


def opened_sums(
    plan: Plan,
    sources: Sequence[SentSource],
    max_rows: int | None,
    left_out: LeftOut,
    require_wanted: Callable[[Seal, Plan], None] = Seal.require_counts_under,
) -> list[Share]:
    """One for each list that the keyholders answered, and any sum opened earlier. One share at a time is in memory."""
    answers = _Answers(plan)
    others = []
    for source in sources:
        if _is_answer(source):
            answers.add(open_sent(source))
        else:
            others.append(source)
    sums = {marks: SealedSum(plan) for marks in answers.by_list}
    earlier = []
    for source in others:
        held = open_sent(source)
        if isinstance(held, Share):
            earlier.append(_opened_earlier(held, plan))
        elif isinstance(held, SealedShare):
            if left_out.names(held.seal.origin.party) and not answers.lists_with(held.seal):
                continue
            held.seal.require_under(plan)
            require_wanted(held.seal, plan)
            sums[answers.list_with(held.seal)].add(held)
        else:
            raise MergeError(f"{held.title} changed while it was being merged")
    for marks, total in sums.items():
        if not total:
            raise MergeError(f"{answers.by_list[marks][0].title} is for a different set of shares: none is here")
    return earlier + [total.opened(answers.by_list[marks], max_rows) for marks, total in sums.items()]


def _is_answer(source: SentSource) -> bool:
    return container.kind_of(source) == answer_file.KIND if files.is_source(source) else isinstance(source, Answer)


def _opened_earlier(share: Share, plan: Plan) -> Share:
    if not all(part.opened for part in share.contributions):
        raise MergeError(f"{share.title} is not sealed, as this plan's shares must be", party=share.sole_party)
    if plan.protection.parties:
        raise MergeError(f"{share.title} is a sum, which no party can have signed; give its sealed shares and answers")
    return share


class _Answers:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.by_list: dict[bytes, list[Answer]] = {}

    def add(self, answer: Sent) -> None:
        assert isinstance(answer, Answer)
        require_genuine(answer, self._plan)
        self.by_list.setdefault(answer.marks, []).append(answer)

    def lists_with(self, seal: Seal) -> list[bytes]:
        return [marks for marks in self.by_list if _has(marks, seal.mark)]

    def list_with(self, seal: Seal) -> bytes:
        if not self.by_list:
            names = listed([keyholder.name for keyholder in self._plan.protection.keyholders])
            raise MergeError(f"the shares are sealed, and the answers of their keyholders are missing: {names}")
        lists = self.lists_with(seal)
        if not lists:
            raise seal.refusal(
                "is in no keyholder's answer: they opened a different set of shares; leave it out, or have them "
                "unseal it in a second sum"
            )
        if len(lists) > 1:
            first, second = (self.by_list[marks][0] for marks in lists[:2])
            raise MergeError(
                f"{first.title} and {second.title} are for different sets of shares, and no sum opens unless every "
                "keyholder was given the same; if they were not, the parties must seal again, and pay again"
            )
        return lists[0]


def _has(marks_in_order: bytes, mark: bytes) -> bool:
    at = int(np.searchsorted(as_marks(marks_in_order), as_marks(mark)[0]))
    return marks_in_order[at * len(mark) : (at + 1) * len(mark)] == mark
