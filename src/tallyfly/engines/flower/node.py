"""A node's answers. Its operator's configuration decides each; a request only chooses among what that allows."""

import warnings
from collections.abc import Callable
from pathlib import Path

from tallyfly.engines.flower import key_work
from tallyfly.engines.flower.messages import Content, Refusal, Refused
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.errors import TallyflyError, TallyflyWarning, require
from tallyfly.sharing.sealing.opening import open_share


def answer(config_path: Path, request: Content, say: Callable[[str], None]) -> Content:
    """Never raises, since Flower would send the exception's text on. What goes wrong is said to the operator."""
    reply: Content = {}
    with warnings.catch_warnings():
        warnings.simplefilter("always", TallyflyWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"note: {message}")
        try:
            config = NodeConfig.load(config_path)
            reply["party"] = config.party.encode()
            reply |= _answer(config, request, say)
            if "share" in reply or "survey" in reply:
                say(f"sent its {'share' if 'share' in reply else 'survey'}")
        except Exception as error:
            fallback = Refusal.FAILED if reply else Refusal.CONFIG
            reply["refused"] = (error.refusal if isinstance(error, Refused) else fallback).name.encode()
            say(f"refused: {error}" if isinstance(error, Refused | TallyflyError) else f"failed: {error!r}")
    return reply


def _answer(config: NodeConfig, request: Content, say: Callable[[str], None]) -> Content:
    if config.table and not (config.privacy or config.no_privacy):
        raise Refused(Refusal.NO_CONSENT, "set epsilon and budget, or no_privacy = true")
    kind = request.get("ask")
    if kind == b"hello":
        return {"refines": b"yes"} if config.allow_refinement else {}
    if kind == b"unseal":
        return key_work.unseal(config, request, say)
    if config.only_holds_a_key:
        raise Refused(Refusal.ONLY_A_KEY)
    if kind == b"survey" and not (config.table and config.no_privacy and config.columns and not config.trust):
        raise Refused(Refusal.NO_SURVEYS, "a survey needs table, columns and no_privacy = true, and is never sealed")
    if kind == b"refine" and not config.allow_refinement:
        raise Refused(Refusal.NO_REFINEMENT)
    if kind not in (b"survey", b"share", b"refine"):
        raise Refused(Refusal.BAD_REQUEST)
    if config.share:
        return {"share": _finished_share(config, request.get("fingerprint"))}
    from tallyfly.engines.flower import table_work  # it imports Arrow, and each message starts a process

    if kind == b"survey":
        return {"survey": table_work.survey(config, labelled="labelled" in request)}
    if kind == b"share":
        return {"share": table_work.share(config, request)}
    return {"slopes": table_work.slopes(config, request)}


def _finished_share(config: NodeConfig, fingerprint: bytes | None) -> bytes:
    share = open_share(str(config.share))
    require(share.parties == (config.party,), f"{config.share} is not the share of {config.party!r} alone")
    if not (share.is_private or config.no_privacy):
        raise Refused(Refusal.NO_CONSENT, "the share is not private, so it needs no_privacy = true")
    if config.plans and share.fingerprint not in config.plans:
        raise Refused(Refusal.PLAN)
    if share.fingerprint.encode() != fingerprint:
        raise Refused(Refusal.OTHER_PLAN)
    return share.to_bytes()
