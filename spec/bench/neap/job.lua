-- One descriptor for every workload. The harness chooses the module and the topics.
local neap = require "neap"

local module = os.getenv "BENCH_TASK" or "forward"
local is_graph = module == "window" or module == "filter_graph" or module == "repartition"
local has_store = module == "count" or module == "count_audited" or module == "one_entry"
local value = (module == "repartition" or module == "lookup") and "string" or nil

return neap.application {
  name = os.getenv "BENCH_NAME" or "bench",
  task = not is_graph and module or nil,
  streams = is_graph and module or nil,
  inputs = { events = { topic = os.getenv "BENCH_INPUT", value = value } },
  outputs = { results = { topic = os.getenv "BENCH_OUTPUT", value = value } },
  stores = has_store and { counts = { value = "integer" } } or nil,
  tables = module == "lookup" and { users = { topic = os.getenv "BENCH_TABLE", value = value } } or nil,
  -- An audit reads all state in `close`, perhaps from a cold disk.
  config = os.getenv "BENCH_AUDIT" and { ["task.shutdown.ms"] = 300000 } or nil,
}
