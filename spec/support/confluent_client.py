"""Confluent's Python client, as a peer for specs: each line of input is a request in JSON, and gets a line in answer.

    confluent_client.py BROKERS REGISTRY_URL

A writer is given its schema as files. A reader is given only the format, and so depends on what the registry has.
"""

import json
import sys
import tempfile
import traceback
from base64 import b64decode
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc

Serde = Callable[[Any, SerializationContext], Any]

BROKERS, URL = sys.argv[1:]
FIELDS = ("key", "value")
SCHEMA_TYPES = {"avro": "AVRO", "json_schema": "JSON"}
TIMEOUT_S = 60

registry = SchemaRegistryClient({"url": URL})
producer = Producer({"bootstrap.servers": BROKERS, "partitioner": "murmur2_random", "linger.ms": 0, "max.in.flight": 1})
consumer = Consumer(
    {"bootstrap.servers": BROKERS, "group.id": "peer", "enable.auto.commit": False, "enable.partition.eof": True}
    | {"fetch.wait.max.ms": 10}
)


def compile_proto(folder: str, name: str, *more: str) -> Any:
    """The descriptor of a .proto file, in a pool of its own."""
    with tempfile.NamedTemporaryFile() as output:
        options = [f"-I{folder}", f"-I{files('grpc_tools')}/_proto", "--include_imports", f"-o{output.name}"]
        if protoc.main(["protoc", *options, *more, name]) != 0:
            raise ValueError(f"protoc refused {name}")
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(output.read()).file:
            pool.Add(file)
    return pool.FindFileByName(name)


def load_schema(folder: str, given: dict[str, Any]) -> Schema:
    """Registers the files in `references`, each under the name by which the schema knows it."""
    references = []
    for name, file in given.get("references", {}).items():
        schema = load_schema(folder, {"format": given["format"], "schema": file})
        registry.register_schema(name, schema)
        references.append(SchemaReference(name, name, registry.lookup_schema(name, schema).version))
    return Schema(Path(folder, given["schema"]).read_text(), SCHEMA_TYPES[given["format"]], references)


@cache
def serializer(folder: str, topic: str, field: str, description: str) -> Serde:
    """A serializer keeps one id, so each topic and field has its own."""
    given = json.loads(description)
    conf = {"subject.name.strategy.type": given.get("subject", "topic").replace("-", "_")}
    if given["format"] != "protobuf":
        create: Callable[..., Serde] = AvroSerializer if given["format"] == "avro" else JSONSerializer
        return create(schema_registry_client=registry, schema_str=load_schema(folder, given), conf=conf)
    file = compile_proto(folder, given["schema"])
    message = message_factory.GetMessageClass(file.pool.FindMessageTypeByName(given["message"]))
    serialize = ProtobufSerializer(message, registry, conf)
    return lambda value, context: serialize(json_format.ParseDict(value, message()), context)


def save_proto(folder: str, name: str, schema: Schema, compiled: Any) -> None:
    """This registry gives a schema as it was registered: as text, or as a descriptor in base64."""
    if ";" in schema.schema_str:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(schema.schema_str)
    else:
        file = compiled.file.add()
        file.ParseFromString(b64decode(schema.schema_str))
        file.name = name
    for reference in schema.references or []:
        save_proto(folder, reference.name, registry.get_version(reference.subject, reference.version).schema, compiled)


@cache
def registered_proto(schema_id: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        compiled = descriptor_pb2.FileDescriptorSet()
        save_proto(folder, "registered.proto", registry.get_schema(schema_id), compiled)
        Path(folder, "compiled").write_bytes(compiled.SerializeToString())
        return compile_proto(folder, "registered.proto", f"--descriptor_set_in={folder}/compiled")


def read_protobuf(data: bytes, context: SerializationContext) -> Any:
    """The client's own look-up needs descriptors, and this registry may give text. The result has `@type`."""
    file = registered_proto(int.from_bytes(data[1:5]))
    first, *nested = [byte // 2 for byte in data[6 : 6 + data[5] // 2]] or [0]
    descriptor = list(file.message_types_by_name.values())[first]
    for index in nested:
        descriptor = descriptor.nested_types[index]
    deserialize = ProtobufDeserializer(message_factory.GetMessageClass(descriptor), BY_TOPIC)
    value = json_format.MessageToDict(deserialize(data, context), preserving_proto_field_name=True)
    return value | {"@type": descriptor.full_name}


BY_TOPIC = {"subject.name.strategy.type": "topic"}
DESERIALIZERS: dict[str | None, Serde] = {
    "avro": AvroDeserializer(registry, conf=BY_TOPIC),
    "json_schema": JSONDeserializer(None, schema_registry_client=registry, conf=BY_TOPIC),
    "protobuf": read_protobuf,
    None: lambda data, _: data.decode(),
}


def encode(request: dict[str, Any], field: str, value: Any) -> bytes | None:
    if value is None or field not in request:
        return None if value is None else str(value).encode()
    serialize = serializer(request["folder"], request["topic"], field, json.dumps(request[field], sort_keys=True))
    return bytes(serialize(value, SerializationContext(request["topic"], field)))


def write(request: dict[str, Any]) -> None:
    failures = []
    for record in request["records"]:
        key, value = (encode(request, field, record.get(field)) for field in FIELDS)
        partition = record.get("partition", -1)
        producer.produce(request["topic"], value, key, partition, lambda failure, _: failures.append(failure))
    if producer.flush(TIMEOUT_S) or any(failures):
        raise OSError(f"the records were not written: {failures}")


def read(request: dict[str, Any]) -> list[dict[str, Any]]:
    topic, records = request["topic"], []
    for partition in range(request["partitions"]):
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
        while (message := consumer.poll(TIMEOUT_S)) is not None and not message.error():
            record = {}
            for field, data in zip(FIELDS, (message.key(), message.value()), strict=True):
                if data is not None:
                    record[field] = DESERIALIZERS[request.get(field)](data, SerializationContext(topic, field))
            records.append(record)
        if message is None or message.error().code() != KafkaError._PARTITION_EOF:
            raise OSError(f"{topic} was not read: {message and message.error()}")
    consumer.unassign()
    return records


ACTIONS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "encode": lambda request: (encode(request, "value", request["record"]) or b"").hex(),
    "write": write,
    "read": read,
}

for line in sys.stdin:
    asked = json.loads(line, parse_float=Decimal)
    try:
        answer = {"result": ACTIONS[asked["action"]](asked)}
    except Exception:
        answer = {"error": traceback.format_exc()}
    # A decimal or a time is shown as text, with its type.
    print(json.dumps(answer, default=lambda value: f"{type(value).__name__} {value}"), flush=True)
