-- What a script can call on a table of a graph, with the checks of each call.
local checks = require "neap.streams.checks"
local Draft = require "neap.streams.draft"
local stream_methods = require "neap.streams.stream_methods"

local take_function = Draft.take_function

---@type table<string, neap.streams.Method>, table<string, neap.streams.Method>
local rows, grouped = { send_to = stream_methods.stream.send_to }, {}

-- A table's changes are messages already, so this adds no operator.
function rows.to_stream()
  return "stream"
end

for _, kind in ipairs { "map", "filter" } do
  rows[kind] = function(_, node, fn)
    node:set_operator "view"
    take_function(node, "the argument", fn)
    node.table = node.parents[1].table
    table.insert(node.table.views, node)
    return "table"
  end
end

---Adds a repartition by the key that its messages have.
---@param draft neap.streams.Draft
---@param owner neap.streams.Node
---@param suffix string # after the owner's id
---@param settings table
---@param ... neap.streams.Node
---@return neap.streams.Node
local function add_repartition(draft, owner, suffix, settings, ...)
  local node = draft:add_part(owner, "partition_by", ...)
  node.id, node.settings = owner.id .. suffix, settings
  if suffix ~= "" then draft:reserve(owner, node.id) end
  draft:expect_topic_name(owner, node.id)
  return node
end

---operators/foreign_key/subscribe.lua says how these work together.
---@param draft neap.streams.Draft
---@param node neap.streams.Node
---@param key_fn any
local function add_foreign_key_join(draft, node, key_fn)
  node:refuse(node.kind == "outer_join" and "a foreign-key join is keyed by its left side, so it cannot be outer")
  take_function(node, "the option key", key_fn)
  local subscribe = draft:add_part(node, "subscribe", node.parents[1])
  local publish = draft:add_part(node, "publish", node.parents[2])
  local requests = add_repartition(draft, node, "-subscriptions", Draft.take_serdes(node), subscribe, publish)
  local match = draft:add_part(node, "match", requests)
  local results = add_repartition(draft, node, "-results", Draft.take_serdes(node), match)
  results.settings.returns_to = subscribe.index
  subscribe.functions, match.functions = { key_fn }, { node.functions[1] }
  node.parents, node.functions = { results }, {}
  node:set_operator "collect"
end

for _, kind in ipairs { "join", "left_join", "outer_join" } do
  rows[kind] = function(draft, node, id, other, fn, options)
    node:set_operator "table_join"
    draft:take_id(node, id)
    draft:take_other(node, "table", other, "its :to_table(ID) gives one")
    take_function(node, "the join function", fn)
    node:refuse(checks.options(options, { key = true }))
    if options and options.key ~= nil then add_foreign_key_join(draft, node, options.key) end
    return "table"
  end
end

function rows.group_by(draft, node, id, key_fn, serdes)
  node:set_operator "group"
  draft:take_id(node, id)
  node:refuse(checks.options(serdes, { key = true }))
  local group_by = draft:add_part(node, "group_by", node.parents[1])
  take_function(group_by, "the key function", key_fn)
  node.parents = { add_repartition(draft, node, "", Draft.take_serdes(node, serdes), group_by) }
  return "grouped table"
end

---@param node neap.streams.Node
---@param name string
local function set_fold(node, name)
  node:refuse(node.settings.fold and "it is aggregated twice; add a second group_by with an id of its own")
  node.settings.fold = name
end

function grouped.aggregate(_, node, initial, add, subtract)
  set_fold(node, "aggregate")
  take_function(node, "initial", initial)
  take_function(node, "add", add)
  take_function(node, "subtract", subtract)
  return "table"
end

function grouped.count(_, node)
  set_fold(node, "count")
  return "table"
end

return { table = rows, ["grouped table"] = grouped }
