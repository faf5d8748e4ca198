"""Named byte strings as Flower's records, and back. Flower sends arrays in chunks, so each is an array."""

from flwr.app import Array, ArrayRecord, RecordDict

from tallyfly.engines.flower.messages import Content

_RECORD = "tallyfly"


def to_records(fields: Content) -> RecordDict:
    arrays = {name: Array(dtype="uint8", shape=(len(data),), stype="bytes", data=data) for name, data in fields.items()}
    return RecordDict({_RECORD: ArrayRecord(arrays)})


def from_records(records: RecordDict) -> Content:
    return {name: bytes(array.data) for name, array in records.array_records.get(_RECORD, ArrayRecord()).items()}
