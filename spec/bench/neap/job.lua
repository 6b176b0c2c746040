-- One descriptor for every workload. The harness chooses the module and the topics.
local neap = require "neap"

local module = os.getenv "BENCH_TASK" or "forward"
local is_graph = module == "window" or module == "filter_graph" or module == "repartition"
local has_store = module == "count" or module == "count_audited" or module == "one_entry" or module == "enrich"
local value = (module == "repartition" or module == "lookup") and "string" or nil
local format = os.getenv "BENCH_FORMAT" or "json"
local input, output = value, value
local config = {}

if format ~= "json" then
  input, output = neap[format](), neap[format] { schema = os.getenv "BENCH_OUTPUT_SCHEMA" }
  config["schema.registry.url"] = os.getenv "BENCH_REGISTRY"
end
-- An audit reads all state in `close`, perhaps from a cold disk.
config["task.shutdown.ms"] = os.getenv "BENCH_AUDIT" and 300000
config["task.max.concurrency"] = os.getenv "BENCH_CONCURRENCY"

return neap.application {
  name = os.getenv "BENCH_NAME" or "bench",
  task = not is_graph and module or nil,
  streams = is_graph and module or nil,
  inputs = { events = { topic = os.getenv "BENCH_INPUT", value = input } },
  outputs = { results = { topic = os.getenv "BENCH_OUTPUT", value = output } },
  stores = has_store and { counts = { value = "integer" } } or nil,
  tables = module == "lookup" and { users = { topic = os.getenv "BENCH_TABLE", value = value } } or nil,
  config = config,
}
