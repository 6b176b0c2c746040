"""Python's protobuf as the peer of protobuf_peer_spec.lua.

    peer.py FOLDER FIRST_SEED SEEDS

For each seed it prints one line, a Lua table of schemas and records. It then reads a line for each record, with
what Neap encoded, and prints "ok" or what is wrong.
"""

import base64
import sys
from importlib.resources import files
from pathlib import Path
from random import Random
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc
from schemas import evolve, random_schema, schema_text
from values import fill, lua_message, lua_string

RECORDS = 6
DECIMAL = "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"


def compile_schema(folder: Path, text: str) -> tuple[Any, Any]:
    """The class of its first message, and its FileDescriptorSet."""
    (folder / "schema.proto").write_text(text)
    includes = [folder, files("grpc_tools") / "_proto", Path(descriptor_pb2.__file__).parents[2]]
    arguments = [f"-I{path}" for path in includes] + ["--include_imports", f"-o{folder}/set", "schema.proto"]
    assert protoc.main(["protoc", *arguments]) == 0, text
    described = descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes())
    pool = descriptor_pool.DescriptorPool()
    for file in described.file:
        pool.Add(file)
    first = pool.FindMessageTypeByName(f"{described.file[-1].package}.M0")
    return message_factory.GetMessageClass(first), described


def canonical(message_class: Any, data: bytes) -> Any:
    return message_class.FromString(data).SerializeToString(deterministic=True)


def try_seed(folder: Path, seed: int) -> None:
    rng = Random(seed)
    schema = random_schema(rng, f"seed{seed}.shop")
    writer_text, reader_text = schema_text(schema), schema_text(evolve(rng, schema))
    (writer, described), (reader, _) = compile_schema(folder, writer_text), compile_schema(folder, reader_text)
    records = []
    for _ in range(RECORDS):
        message = writer()
        fill(rng, message)
        records.append(message.SerializeToString(deterministic=True))

    def case(data: bytes) -> str:
        written, read = lua_message(writer.FromString(data)), lua_message(reader.FromString(data))
        return f"{{bytes={lua_string(data)},written={written},read={read}}}"

    sources = {
        "writer.proto": writer_text.encode(),
        "reader.proto": reader_text.encode(),
        "writer.base64": base64.b64encode(described.file[-1].SerializeToString()),
        "writer.binpb": described.SerializeToString(),
    }
    listed = ",".join(f'["{name}"]={lua_string(text)}' for name, text in sources.items())
    print(
        f"return {{files={{{listed}}},records={{{','.join(map(case, records))}}},merged={case(b''.join(records[:3]))}}}"
    )

    problems = []
    for data in records:
        fresh, resent, through_reader = (bytes.fromhex(part) for part in input().split(","))
        if lua_message(writer.FromString(fresh)) != lua_message(writer.FromString(data)):
            problems.append(f"the value of {data.hex()} was encoded as {fresh.hex()}")
        if canonical(writer, resent) != canonical(writer, data) or len(resent) != len(data):
            problems.append(f"{data.hex()} was sent on as {resent.hex()}")
        if canonical(writer, through_reader) != canonical(writer, canonical(reader, data)):
            problems.append(f"{data.hex()} was sent on by the reader as {through_reader.hex()}")
    print(problems[0] if problems else "ok")


def main() -> None:
    folder, first, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    (folder / "confluent/type").mkdir(parents=True)
    (folder / "confluent/type/decimal.proto").write_text(f'syntax = "proto3"; package confluent.type; {DECIMAL}')
    for seed in range(first, first + count):
        try_seed(folder, seed)


main()
