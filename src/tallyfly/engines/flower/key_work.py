"""What a node that holds a key does: check a list of envelopes, or answer for it."""

from collections.abc import Callable

from tallyfly.base import container
from tallyfly.engines.flower.messages import Content, Refusal, Refused
from tallyfly.engines.flower.node_config import NodeConfig
from tallyfly.engines.flower.permission import plan_to_open
from tallyfly.errors import MergeError
from tallyfly.sharing.sealing.envelopes import envelopes_in


def unseal(config: NodeConfig, request: Content, say: Callable[[str], None]) -> Content:
    """It names the party whose envelope it refuses, which depends on no one's rows."""
    plan = plan_to_open(config, request.get("plan", b""))
    envelopes = envelopes_in(container.unwrap(request.get("envelopes", b"")), "")
    if envelopes.conditions.request:  # which could be of any size
        raise Refused(Refusal.WILL_NOT_OPEN, "these are not shares of counts")
    if envelopes.conditions.experiment and not config.open_experiments:
        raise Refused(Refusal.WILL_NOT_OPEN, "it is an experiment, which needs open_experiments = true")
    try:
        unsealing = config.keyholder().unsealing(plan, envelopes)
        if "check" in request:
            unsealing.check()
            return {}
        answer = unsealing.answer()
    except MergeError as error:
        if error.party is None:
            raise Refused(Refusal.WILL_NOT_OPEN, str(error)) from None
        say(f"refused: {error}")
        return {"unopened": error.party.encode()}
    say(f"answered for {answer.n_parties:,} sealed share(s), list {answer.list_digest[:12]}")
    return {"answer": answer.to_bytes()}
