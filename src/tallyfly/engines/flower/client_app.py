"""The Flower ClientApp. Its SuperNode's node config names the operator's file: tallyfly="/path/node.toml"."""

from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from tallyfly.engines.flower import log, node
from tallyfly.engines.flower.records import from_records, to_records

app = ClientApp()


@app.query()
def query(message: Message, context: Context) -> Message:
    config_path = Path(str(context.node_config.get("tallyfly", "")))  # never run_config, which the coordinator sets
    return Message(to_records(node.answer(config_path, from_records(message.content), log.say)), reply_to=message)
