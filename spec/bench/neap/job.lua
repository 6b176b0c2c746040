-- One descriptor for every workload. The harness chooses the module and the topics.
local neap = require "neap"

local module = os.getenv "BENCH_TASK" or "forward"
local is_graph = module == "window" or module == "filter_graph"
local has_store = module == "count" or module == "count_audited" or module == "one_entry"

return neap.application {
  name = os.getenv "BENCH_NAME" or "bench",
  task = not is_graph and module or nil,
  streams = is_graph and module or nil,
  inputs = { events = { topic = os.getenv "BENCH_INPUT" } },
  outputs = { results = { topic = os.getenv "BENCH_OUTPUT" } },
  stores = has_store and { counts = { value = "integer" } } or nil,
}
