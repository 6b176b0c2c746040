"""The benchmark's workloads in Quix Streams. Its JSON serde is orjson, and its state is RocksDB."""

import os
from typing import Any

from quixstreams import Application, State
from quixstreams.dataframe.windows import Count

View = dict[str, Any]


def setting(name: str) -> str:
    return os.environ[f"BENCH_{name}"]


def project(view: View) -> View:
    return {"id": view["id"], "user": view["user"], "page": view["page"], "bytes": view["bytes"]}


def count(view: View, state: State) -> View:
    total = state.get("count", 0) + 1
    state.set("count", total)
    return {"id": view["id"], "user": view["user"], "count": total}


def describe_pane(pane: View, user: bytes, timestamp: int, headers: object) -> View:
    return {"user": user.decode(), "start": pane["start"], "count": pane["count"]}


def event_time(view: View, headers: object, timestamp: float, timestamp_type: object) -> int:
    time: int = view["time"]
    return time


def main() -> None:
    task = setting("TASK")
    application = Application(
        broker_address=setting("BROKERS"),
        consumer_group=setting("NAME"),
        auto_offset_reset="earliest",
        state_dir=setting("STATE_DIR"),
        commit_interval=int(setting("COMMIT_MS")) / 1000,
        processing_guarantee=setting("GUARANTEE").replace("_", "-"),
        producer_extra_config={"linger.ms": setting("LINGER_MS"), "socket.nagle.disable": True},
        consumer_extra_config={"socket.nagle.disable": True, "fetch.queue.backoff.ms": 10},
        loglevel="WARNING",
    )
    serde = "bytes" if task == "forward" else "json"
    extractor = event_time if task == "window" else None
    frame = application.dataframe(
        application.topic(setting("INPUT"), value_deserializer=serde, timestamp_extractor=extractor)
    )
    if task == "filter":
        frame = frame.filter(lambda view: not view["bot"] and view["bytes"] >= 1000).apply(project)
    elif task == "count":
        frame = frame.apply(count, stateful=True)
    elif task == "window":
        frame = frame.tumbling_window(60_000).agg(count=Count()).final().apply(describe_pane, metadata=True)
    frame.to_topic(application.topic(setting("OUTPUT"), value_serializer=serde))
    application.run()


if __name__ == "__main__":
    main()
