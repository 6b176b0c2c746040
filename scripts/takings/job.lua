-- Reads sales in Avro, and writes each shop's takings for the day in Protobuf. On files both are JSON lines, checked
-- against their schemas, so the sample needs no registry:
--
--   neap run scripts/takings --input sales=scripts/takings/sales.jsonl
--
-- On Kafka, name the registry. With --create-topics the job also registers takings.proto:
--
--   neap run scripts/takings --brokers localhost:9092 --set schema.registry.url=http://localhost:8081 --create-topics 4
local neap = require "neap"

local WEEK_MS = 7 * 24 * 60 * 60 * 1000

return neap.application {
  name = "takings",
  task = "till",
  -- Whichever version of the schema a sale was written with, the task sees it as sale.avsc has it.
  inputs = { sales = { value = neap.avro { schema = "sale.avsc" }, time = "sold_at" } },
  outputs = { takings = { value = neap.protobuf { schema = "takings.proto", message = "shop.Takings" } } },
  stores = { days = { ttl_ms = WEEK_MS, ttl_time = "event" } },
  config = { ["app.zone"] = "Europe/Berlin" },
}
