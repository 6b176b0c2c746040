-- The descriptor for each graph of graphs.lua. The harness chooses the graph and the topics.
local neap = require "neap"

local prefix = os.getenv "BENCH_INPUT" or "input"
local graph = os.getenv "BENCH_GRAPH" or "count"

return neap.application {
  name = os.getenv "BENCH_NAME" or "bench",
  streams = "graphs",
  inputs = {
    left = { topic = prefix, time = "time" },
    right = graph:find "join" and { topic = prefix .. "-right", time = "time" } or nil,
  },
  outputs = { results = { topic = os.getenv "BENCH_OUTPUT" } },
}
