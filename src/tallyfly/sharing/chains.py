"""Which of one party's files lead, one after another, to its latest version."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tallyfly.errors import MergeError
from tallyfly.sharing.contribution import Contribution


class Link(NamedTuple):
    """One party's part in one file."""

    part: Contribution
    title: str
    at: int  # the file's position among all
    is_in_sum: bool  # with other parties, so that it cannot be left out

    @property
    def is_fixed(self) -> bool:
        return self.is_in_sum and not self.part.is_taken_out


class _Chain(NamedTuple):
    merit: tuple[int, int, int]
    last: Link
    before: "_Chain | None"

    def links(self) -> list[Link]:
        links = []
        chain: _Chain | None = self
        while chain:
            links.append(chain.last)
            chain = chain.before
        return links[::-1]


def chain_among(links: Sequence[Link], may_be_change: bool) -> list[Link]:
    """It starts with a whole share, unless it `may_be_change`. Refuses gaps and forks."""
    if len(links) == 1 and (may_be_change or not links[0].part.follows):
        return list(links)
    links = sorted(links, key=lambda link: link.part.version)
    _require_no_rival(links[-1], links)
    chains = _chains_by_version(links, may_be_change)
    ends = chains[links[-1].part.version]
    if not ends:
        raise _gap(links, [chain.last for own in chains.values() for chain in own])
    chain = max(ends, key=lambda end: end.merit).links()
    _require_one_kind(chain)
    _require_rest_can_go(chain, links)
    return chain


def _chains_by_version(links: Sequence[Link], may_be_change: bool) -> dict[int, list[_Chain]]:
    """The best that ends in each link: with most sums, then with most taken out, then with fewest files."""
    is_change = may_be_change and all(link.part.follows for link in links)
    start = min(link.part.follows.version for link in links if link.part.follows) if is_change else None
    chains: dict[int, list[_Chain]] = defaultdict(list)
    for link in links:
        follows = link.part.follows
        before = None
        if follows and follows.version != start:
            fitting = [chain for chain in chains[follows.version] if chain.last.part.leads_to(follows)]
            if not fitting:
                continue
            before = max(fitting, key=lambda chain: chain.merit)
        n_fixed, n_taken_out, fewness = before.merit if before else (0, 0, 0)
        n_taken_out += sum(step.is_taken_out for step in link.part.history)
        chains[link.part.version].append(_Chain((n_fixed + link.is_fixed, n_taken_out, fewness - 1), link, before))
    return chains


def _require_no_rival(link: Link, links: Sequence[Link]) -> None:
    part = link.part
    for other in links:
        if other is not link and other.part.version == part.version and not _are_alike(part, other.part):
            raise _overlap(other, link)


def _are_alike(first: Contribution, second: Contribution) -> bool:
    """Whether two parts of one version lead to the same sums."""
    if first.follows and first.follows == second.follows and not (first.history or second.history):
        return (first.digest, first.privacy, first.state) == (second.digest, second.privacy, second.state)
    is_update = first.follows or second.follows or first.history or second.history
    return bool(is_update) and first.last_state == second.last_state


def _require_one_kind(chain: Sequence[Link]) -> None:
    kinds = [(bool(link.part.privacy), bool(link.part.opened)) for link in chain]
    for link, kind in zip(chain, kinds, strict=True):
        if kind != kinds[0]:
            raise MergeError(
                f"{link.title} follows {chain[0].title}, but only one of them is private", party=link.part.party
            )


def _require_rest_can_go(chain: Sequence[Link], links: Sequence[Link]) -> None:
    used = {link.at for link in chain}
    passed = {step.version: (step.state, link) for link in chain for step in link.part.steps}
    for link in links:
        if link.at in used:
            continue
        state, holder = passed.get(link.part.version, (link.part.last_state, chain[-1]))
        if link.is_fixed:
            raise _overlap(link, holder)
        if state != link.part.last_state:
            raise _two_versions(link, holder)


def _overlap(first: Link, second: Link) -> MergeError:
    if not (first.is_in_sum or second.is_in_sum):
        return _two_versions(first, second)
    update, whole = (second, first) if first.is_in_sum else (first, second)
    if update.part.follows and not update.is_in_sum:
        return MergeError(
            f"{update.title} is of another history than {whole.title} has for that party, and rows might count twice; "
            f"leave it out, and have the party send its change since version {whole.part.version} as it was merged",
            party=update.part.party,
        )
    return MergeError(
        f"party {second.part.party!r} is in both {first.title} and {second.title}, and would count twice; a sum cannot "
        "be taken apart, so merge the parties' own shares, or have the party send only its change, with `since=`",
        party=second.part.party,
    )


def _two_versions(first: Link, second: Link) -> MergeError:
    part = first.part
    return MergeError(
        f"party {part.party!r} has two different shares of version {part.version}: {first.title} and "
        f"{second.title}; give the newer a higher version, or each party a name of its own",
        party=part.party,
    )


def _gap(links: Sequence[Link], reached: Sequence[Link]) -> MergeError:
    """Goes back from the latest link to the one that follows nothing here."""
    link = links[-1]
    while earlier := [other for other in links if link.part.follows and other.part.leads_to(link.part.follows)]:
        link = earlier[0]
    assert link.part.follows
    wanted = link.part.follows.version
    party = link.part.party
    what = f"{link.title} follows version {wanted} of party {party!r}"
    if not reached:
        return MergeError(f"{what}, which is not here; give all its earlier files, or their model", party=party)
    held = max(reached, key=lambda each: each.part.version)
    version = held.part.version
    if version < wanted:
        fault = f"{held.title} reaches only version {version}; give the updates between them"
    elif version == wanted or version >= link.part.version:
        fault = f"{held.title} went another way, so the party has two histories; give the files of only one"
    else:
        fault = f"{held.title} is already at version {version}; give the files that it follows instead"
    return MergeError(f"{what}, but {fault}, or have the party send its change since version {version}", party=party)
