-- What a script can call on a graph, a stream and a window, with the checks of each call.
local checks = require "neap.streams.checks"
local Draft = require "neap.streams.draft"
local windows = require "neap.streams.windows"

local take_function = Draft.take_function

-- A row is one record of a changelog.
local TOP_LIMIT = 10000

---@type table<string, neap.streams.Method>, table<string, neap.streams.Method>, table<string, neap.streams.Method>
local graph, stream, window = {}, {}, {}

function graph.input(draft, node, id, options)
  node.id = id
  draft:expect_declared(node, "inputs", id)
  node:refuse(checks.options(options, { timestamp = true, time_unit = true }))
  node:refuse(options and options.time_unit and not options.timestamp and "time_unit needs a timestamp function")
  if options and options.timestamp ~= nil then
    take_function(node, "timestamp", options.timestamp)
    node.settings.timestamp, node.settings.time_unit = true, options.time_unit
  end
  local declared = draft:declaration("inputs", id)
  node.has_value_times = node.settings.timestamp or type(declared) == "table" and declared.time ~= nil
  return "stream"
end

for _, kind in ipairs { "map", "flat_map", "filter", "sink" } do
  stream[kind] = function(_, node, fn)
    take_function(node, "the argument", fn)
    return kind ~= "sink" and "stream" or nil
  end
end

function stream.merge(draft, node, ...)
  for i = 1, select("#", ...) do
    draft:take_other(node, "stream", (select(i, ...)), "its :to_stream() gives one")
  end
  return "stream"
end

function stream.send_to(draft, node, output)
  node.id = output
  draft:expect_declared(node, "outputs", output)
end

function stream.partition_by(draft, node, id, key_fn, serdes)
  draft:take_id(node, id)
  draft:expect_topic_name(node, id)
  take_function(node, "the key function", key_fn)
  node.settings = Draft.take_serdes(node, serdes)
  return "stream"
end

---@param node neap.streams.Node
---@param options table
local function take_bounds(node, options)
  local settings = node.settings
  if options.ttl_ms ~= nil then
    node:refuse((options.before_ms or options.after_ms) and "give ttl_ms, or before_ms and after_ms, not both")
    node:refuse(checks.duration("the option ttl_ms", options.ttl_ms, 1))
    settings.bound_ms = math.tointeger(options.ttl_ms)
    settings.before_ms, settings.after_ms = settings.bound_ms - 1, settings.bound_ms - 1
    return
  end
  node:refuse(options.before_ms == nil and options.after_ms == nil
    and "it needs a bound on how far apart a pair may be: the options before_ms and after_ms, or ttl_ms")
  settings.bound_ms = 0
  for _, name in ipairs { "before_ms", "after_ms" } do
    if options[name] == math.huge then
      node:refuse((node.kind == "outer_join" or node.kind == "left_join" and name == "after_ms")
        and ("with no end to %s, it could never tell that a message has no partner"):format(name))
      settings[name] = 2 * checks.TIME_LIMIT_MS
    else
      node:refuse(checks.duration("the option " .. name, options[name], 0))
      settings[name] = math.tointeger(options[name])
      settings.bound_ms = math.max(settings.bound_ms, settings[name])
    end
  end
end

for _, kind in ipairs { "join", "left_join", "outer_join" } do
  stream[kind] = function(draft, node, id, other, fn, options)
    node:set_operator "join"
    draft:take_id(node, id)
    draft:take_other(node, "stream", other, "use join_table to look up its rows")
    take_function(node, "the join function", fn)
    node:refuse(checks.options(options,
      { before_ms = true, after_ms = true, ttl_ms = true, grace_ms = true, idle_ms = true, late = true }))
    take_bounds(node, options or {})
    draft:take_patience(node, options)
    return "stream"
  end
end

---@param draft neap.streams.Draft
---@param node neap.streams.Node
---@param id any
---@param options table
local function take_declared_table(draft, node, id, options)
  node.id = id
  draft:expect_declared(node, "tables", id)
  local declared = draft:declaration("tables", id)
  local is_everywhere = type(declared) == "table" and (declared.global or declared.module)
  node:refuse(options.grace_ms ~= nil and "grace_ms is only for a table of the graph")
  node:refuse(options.key ~= nil and not is_everywhere and "with the option key, the row may be in another task; "
    .. "declare the table with global = true, or put partition_by before the join_table")
  if not is_everywhere then Draft.expect_partitioned(node) end
  if type(declared) ~= "table" or declared.module or declared.store then return end
  node.settings.is_versioned, node.settings.has_text_keys = true, (declared.key or "string") == "string"
end

function stream.join_table(draft, node, rows, fn, options)
  local is_graphs = draft.handles[rows] ~= nil
  if is_graphs then
    node:set_operator "lookup"
    draft:take_other(node, "table", rows, "its :to_table(ID) gives one")
    node.table = node.parents[2].table
    node.id = node.table.id
  end
  node:refuse(checks.options(options, { key = true, as_of = true, grace_ms = true }))
  options = options or {}
  if not is_graphs then take_declared_table(draft, node, rows, options) end
  take_function(node, "the join function", fn)
  node:refuse(options.as_of ~= nil and options.as_of ~= "now"
    and "the option as_of can only be 'now', not " .. checks.show(options.as_of))
  node:refuse(is_graphs and options.key ~= nil
    and "the option key needs a global table; for a table of the graph, put partition_by before the join_table")
  if options.key ~= nil then take_function(node, "the option key", options.key) end
  draft:take_patience(node, options)
  node.settings.as_of = options.as_of
  if is_graphs and not options.as_of then table.insert(node.table.lookups, node) end
  return "stream"
end

function stream.deduplicate(draft, node, id, id_fn, options)
  draft:take_id(node, id)
  take_function(node, "the id function", id_fn)
  node:refuse(checks.options(options, { within_ms = true, grace_ms = true, idle_ms = true, late = true }))
  node:refuse(checks.duration("the option within_ms", options and options.within_ms, 0))
  node.settings.bound_ms = math.tointeger(options.within_ms)
  draft:take_patience(node, options)
  return "stream"
end

function stream.process(draft, node, id, object, options)
  draft:take_id(node, id)
  take_function(node, "the second argument", object)
  for _, other in ipairs(draft.nodes) do
    node:refuse(type(object) == "table" and other.functions[1] == object
      and ("its object serves the %s at %s too, and its timers must be its own"):format(other:name(), other.where))
  end
  node:refuse(checks.options(options, { keeps_key = true }))
  node.settings.keeps_key = options and options.keeps_key and true or nil
  if not node.settings.keeps_key then node.rekeyed_by = node end
  return "stream"
end

function stream.to_table(draft, node, id)
  draft:take_id(node, id)
  return "table"
end

function stream.window(draft, node, id, spec)
  draft:take_id(node, id)
  if not windows.is_spec(spec) then
    node:refuse("the second argument must come from neap.tumbling, neap.hopping, neap.sliding, neap.session or "
      .. "neap.calendar, and is " .. checks.show(spec))
  end
  if spec.late then draft:expect_declared(node, "outputs", spec.late) end
  for name, value in pairs(spec) do
    node.settings[name] = value
  end
  return "window"
end

---The ways to fold, which streams and windows share. operators/folds.lua makes them into functions.
---@type table<string, fun(node: neap.streams.Node, ...: any)>
local folds = {}

function folds.aggregate(node, initial, fold, merge)
  take_function(node, "initial", initial)
  take_function(node, "fold", fold)
  if merge ~= nil then take_function(node, "merge", merge) end
  node:refuse(merge == nil and node.settings.kind == "session"
    and "a session needs a merge function: aggregate(initial, fold, merge)")
end

function folds.count(node, extra)
  node:refuse(extra ~= nil and "count takes no function; filter before it, or use aggregate")
end

function folds.reduce(node, fn)
  take_function(node, "the function", fn)
end

function folds.top(node, n, score_fn, options)
  node.settings.n = type(n) == "number" and math.tointeger(n) or 0
  node:refuse((node.settings.n < 1 or node.settings.n > TOP_LIMIT)
    and ("n must be a whole number from 1 to %d, not %s"):format(TOP_LIMIT, checks.show(n)))
  take_function(node, "the score function", score_fn)
  node:refuse(checks.options(options, { ties = true }))
  node.settings.ties = options and options.ties and true or nil
end

for name, take_fold in pairs(folds) do
  stream[name] = function(draft, node, id, ...)
    node:set_operator(name == "top" and "top" or "aggregate")
    draft:take_id(node, id)
    node.settings.fold = name
    take_fold(node, ...)
    return "table"
  end
  window[name] = function(_, node, ...)
    node:refuse(node.settings.fold and "it is aggregated twice; add a second window with an id of its own")
    node.settings.fold = name
    take_fold(node, ...)
    return "stream"
  end
end

return { graph = graph, stream = stream, window = window }
