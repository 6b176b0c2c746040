-- What each kind of operator needs, for those who plan and wire a graph.

---@class neap.streams.Traits
---@field module string? # in operators/, with an `open`; the others are in operators/stateless.lua
---@field stateful boolean?
---@field keyed boolean? # each key must come to one task
---@field sided boolean? # it has an entry for each parent
---@field has_rows boolean? # it keeps a table
---@field runs_ahead boolean? # a message can pass it before its turn; see turns.lua
---@field sets_aside boolean? # a message can be late for it

---@type table<string, neap.streams.Traits>
return {
  input = { module = "input", runs_ahead = true },
  merge = { runs_ahead = true },
  filter = { runs_ahead = true },
  map = { runs_ahead = true },
  flat_map = { runs_ahead = true },
  join_table = { runs_ahead = true },
  sink = { runs_ahead = true },
  send_to = {},
  partition_by = { module = "repartition", stateful = true },
  window = { module = "window", stateful = true, keyed = true, sets_aside = true },
  join = { module = "join", stateful = true, keyed = true, sided = true, sets_aside = true },
  deduplicate = { module = "deduplicate", stateful = true, keyed = true, sets_aside = true },
  process = { module = "process", stateful = true },
  lookup = { module = "lookup", keyed = true, sided = true },
  to_table = { module = "to_table", stateful = true, keyed = true, has_rows = true },
  aggregate = { module = "aggregate", stateful = true, keyed = true, has_rows = true },
  top = { module = "top", stateful = true, keyed = true, has_rows = true },
  view = { module = "view" },
  table_join = { module = "table_join", stateful = true, keyed = true, sided = true, has_rows = true },
  group_by = { module = "group_by.send", stateful = true },
  group = { module = "group_by.total", stateful = true, has_rows = true },
  subscribe = { module = "foreign_key.subscribe", stateful = true },
  publish = { module = "foreign_key.publish", stateful = true },
  match = { module = "foreign_key.match", stateful = true },
  collect = { module = "foreign_key.collect", stateful = true, has_rows = true },
}
