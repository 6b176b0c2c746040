"""The events, and the comparison of a job's records with the rows of its query in SQL."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import duckdb

HERE = Path(__file__).parent
TOPICS = ("people", "auctions", "bids", "side")
SHOWN_DIFFERENCES = 4
# A key and a JSON value to a line, which is what kcat reads and writes.
TSV = "delim '\t', quote '', escape '', header false"


def final_table(also_by: str = "NULL") -> str:
    """Each key's last value. A key that was sent to two partitions gives a row too many."""
    return f"""SELECT value FROM records SEMI JOIN (
        SELECT part, max(position) AS position FROM records GROUP BY part, key, {also_by}
    ) USING (part, position) WHERE value IS NOT NULL"""


# How a job's records become rows, for those whose records are not simply the rows.
ROWS = {
    **dict.fromkeys(("q3", "q4", "q6", "q9", "q15", "q16", "q18"), final_table()),
    "q17": final_table("value ->> 'day'"),
    "q19": f"""SELECT json_merge_patch(unnest(bids), json_object('place', generate_subscripts(bids, 1))) AS value
        FROM (SELECT value::JSON -> '$[*]' AS bids FROM ({final_table()}))""",
    # A window that is repeated, or is not one of the clock's 10 s, drops out and leaves its bidder's total short.
    "q12": """SELECT json_object('bidder', bidder, 'bid_count', sum(bid_count)) AS value FROM (
        SELECT DISTINCT ON (bidder, start_ms) * FROM (SELECT unnest(from_json(value,
            '{"bidder": "BIGINT", "bid_count": "BIGINT", "start_ms": "BIGINT", "end_ms": "BIGINT"}')) FROM records)
        WHERE start_ms % 10000 = 0 AND end_ms = start_ms + 10000
    ) GROUP BY bidder""",
}


class Verdict(NamedTuple):
    rows: int
    problems: list[str]


class Oracle:
    def __init__(self, work: Path, events: int, source: int | Path) -> None:
        """`source` is the nexmark crate's command, or a seed for generator.sql."""
        self.db = duckdb.connect(config={"temp_directory": str(work / "duckdb"), "autoinstall_known_extensions": False})
        self.db.execute("SET enable_progress_bar = false")
        if isinstance(source, Path):
            lines = work / "generated.jsonl"
            with lines.open("w") as file:
                subprocess.run([source, "--no-wait", "--number", str(events)], stdout=file, check=True)
            self.db.execute("CREATE TABLE generated AS FROM read_json(?)", [str(lines)])
            lines.unlink()
        else:
            self.db.execute(f"SET VARIABLE seed = {source}; SET VARIABLE events = {events}")
            self.db.execute((HERE / "generator.sql").read_text())
        for script in ("events.sql", "queries.sql"):
            self.db.execute((HERE / script).read_text())

    def export(self, topic: str, path: Path) -> None:
        self.db.execute(f"COPY {topic}_records TO ? ({TSV})", [str(path)])

    def compare(self, query: str, records: Path) -> Verdict:
        """Each line of `records` has a partition, an offset, a key and a value, with tabs between."""
        with self.db.cursor() as db:
            db.read_csv(
                str(records),
                columns={"part": "INTEGER", "position": "BIGINT", "key": "VARCHAR", "value": "VARCHAR"},
                auto_detect=False,
                header=False,
                sep="\t",
                quotechar="",
                escapechar="",
            ).create_view(f"{query}_records")
            db.execute(f"CREATE TEMP VIEW records AS FROM {query}_records")
            names, types = db.table(query).columns, db.table(query).types
            # As JSON, 1 differs from 1.0 and from "1". The number of fields shows up one that is not expected.
            expected = ", ".join(
                f"to_json({name})" + (" -> '$'" if kind.id == "decimal" else "")  # That drops its trailing zeros.
                for name, kind in zip(names, types, strict=True)
            )
            db.execute(
                f"""CREATE TEMP TABLE tally AS SELECT fields, width, sum(wanted) AS wanted, sum(got) AS got FROM (
                    SELECT [{expected}] AS fields, {len(names)} AS width, 1 AS wanted, 0 AS got FROM {query}
                    UNION ALL
                    SELECT json_extract(value, {[f"$.{name}" for name in names]}), len(json_keys(value)), 0, 1
                    FROM ({ROWS.get(query, "FROM records")})
                ) GROUP BY ALL"""
            )
            [(rows, missing, extra)] = db.sql(
                "SELECT sum(wanted), sum(greatest(wanted - got, 0)), sum(greatest(got - wanted, 0)) FROM tally"
            ).fetchall()
            if not rows:
                return Verdict(0, ["SQL gives no rows, which proves nothing; use more events"])
            problems = [f"{missing} rows are missing, and {extra} are not expected"] if missing or extra else []
            for fields, width, wanted, got in db.sql(
                f"FROM tally WHERE wanted <> got ORDER BY fields LIMIT {SHOWN_DIFFERENCES}"
            ).fetchall():
                row = " ".join(f"{name}={field}" for name, field in zip(names, fields or [], strict=False))
                problems.append(f"SQL has {wanted} and Neap {got} of: {row} ({width} fields)")
            return Verdict(rows, problems)
