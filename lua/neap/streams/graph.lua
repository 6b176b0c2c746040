-- Runs a script's build function, and checks each operator as it is added.
local checks = require "neap.streams.checks"
local windows = require "neap.streams.windows"
local Node = require "neap.streams.node"

local graph = {}

-- An id is part of every key of its operator's state.
local ID_LIMIT = 100

---@class neap.streams.Draft
---@field descriptor table
---@field nodes neap.streams.Node[]
---@field owners table<string, neap.streams.Node> # by operator id
---@field is_built boolean

---What the script holds are empty tables. This is what each stands for.
---@type table<table, { draft: neap.streams.Draft, node: neap.streams.Node?, what: string }>
local handles = setmetatable({}, { __mode = "k" })

-- Each method fills in `node` from its arguments.
---@type table<string, table<string, fun(draft: neap.streams.Draft, node: neap.streams.Node, ...: any)>>
local methods = { graph = {}, stream = {}, window = {} }

---@param node neap.streams.Node
---@param role string
---@param given any
local function take_function(node, role, given)
  if type(given) ~= "function" and not (type(given) == "table" and type(given.apply) == "function") then
    node:refuse(("%s must be a function or an object with an apply method, not %s"):format(role, checks.show(given)))
  end
  table.insert(node.functions, given)
end

---@param draft neap.streams.Draft
---@param section "inputs"|"outputs"|"tables"
---@param id any
---@return boolean
local function is_declared(draft, section, id)
  local declared = draft.descriptor[section]
  return type(id) == "string" and type(declared) == "table" and declared[id] ~= nil
end

---@param draft neap.streams.Draft
---@param node neap.streams.Node
---@param section "inputs"|"outputs"|"tables"
---@param id any
local function expect_declared(draft, node, section, id)
  if not is_declared(draft, section, id) then
    node:refuse(("unknown %s %s; the job's %s are: %s")
      :format(section:sub(1, -2), checks.show(id), section, checks.names(draft.descriptor[section])))
  end
end

---@param draft neap.streams.Draft
---@param node neap.streams.Node
---@param id any
local function take_id(draft, node, id)
  if type(id) ~= "string" or id == "" or #id > ID_LIMIT then
    node:refuse(("the first argument must be an id of 1 to %d bytes, not %s"):format(ID_LIMIT, checks.show(id)))
  end
  node.id = id
  local owner = draft.owners[id]
  node:refuse(owner and ("this id is already used by the %s at %s; give each its own"):format(owner.kind, owner.where))
  draft.owners[id] = node
end

---@param draft neap.streams.Draft
---@param node neap.streams.Node
---@param other any
local function take_stream(draft, node, other)
  local handle = handles[other]
  if not handle or handle.what ~= "stream" or handle.draft ~= draft then
    local given = handle and "this " .. handle.what or checks.show(other)
    node:refuse("expected another stream of this graph, not " .. given)
  end
  table.insert(node.parents, handle.node)
end

function methods.graph.input(draft, node, id, options)
  node.id = id
  expect_declared(draft, node, "inputs", id)
  node:refuse(checks.options(options, { timestamp = true, time_unit = true }))
  node:refuse(options and options.time_unit and not options.timestamp and "time_unit needs a timestamp function")
  if options and options.timestamp ~= nil then
    take_function(node, "timestamp", options.timestamp)
    node.settings.timestamp, node.settings.time_unit = true, options.time_unit
  end
end

for _, kind in ipairs { "map", "flat_map", "filter", "sink" } do
  methods.stream[kind] = function(_, node, fn) take_function(node, "the argument", fn) end
end

function methods.stream.merge(draft, node, ...)
  for i = 1, select("#", ...) do
    take_stream(draft, node, (select(i, ...)))
  end
end

function methods.stream.send_to(draft, node, output)
  node.id = output
  expect_declared(draft, node, "outputs", output)
end

function methods.stream.partition_by(draft, node, id, key_fn, serdes)
  take_id(draft, node, id)
  node:refuse(id:find "[^%w._-]" and "the id is part of a topic's name, so use only letters, digits, '.', '_' and '-'")
  for _, section in ipairs { "inputs", "outputs", "tables" } do
    node:refuse(is_declared(draft, section, id) and "this id is already one of the job's " .. section)
  end
  take_function(node, "the key function", key_fn)
  node:refuse(checks.options(serdes, { key = true, value = true }))
  for part, default in pairs { key = "string", value = "__plain" } do
    local serde = serdes and serdes[part] or default
    node:refuse(type(serde) ~= "string" and ("%s must name a serde, not %s"):format(part, checks.show(serde)))
    node.settings[part] = serde
  end
end

function methods.stream.join(draft, node, id, other, fn, options)
  take_id(draft, node, id)
  take_stream(draft, node, other)
  take_function(node, "the join function", fn)
  node:refuse(checks.options(options, { ttl_ms = true, grace_ms = true, idle_ms = true, late = true }))
  node:refuse(checks.duration("the option ttl_ms", options and options.ttl_ms, 1) or checks.patience(options))
  if options.late then expect_declared(draft, node, "outputs", options.late) end
  node.settings = {
    ttl_ms = math.tointeger(options.ttl_ms),
    grace_ms = options.grace_ms and math.tointeger(options.grace_ms),
    idle_ms = options.idle_ms and math.tointeger(options.idle_ms),
    late = options.late,
  }
end

function methods.stream.join_table(draft, node, table_id, fn)
  node.id = table_id
  expect_declared(draft, node, "tables", table_id)
  take_function(node, "the join function", fn)
end

function methods.stream.window(draft, node, id, spec)
  take_id(draft, node, id)
  if not windows.is_spec(spec) then
    node:refuse("the second argument must come from neap.tumbling, neap.hopping or neap.session, and is "
      .. checks.show(spec))
  end
  if spec.late then expect_declared(draft, node, "outputs", spec.late) end
  node.settings = spec
end

function methods.window.aggregate(_, node, initial, fold, merge)
  node:refuse(#node.functions > 0 and "it is aggregated twice; add a second window with an id of its own")
  take_function(node, "initial", initial)
  take_function(node, "fold", fold)
  if merge == nil and node.settings.kind == "session" then
    node:refuse "a session needs a merge function: aggregate(initial, fold, merge)"
  elseif merge ~= nil then
    take_function(node, "merge", merge)
  end
end

local Handle = {}

---@param draft neap.streams.Draft
---@param what string
---@param node neap.streams.Node?
---@return any
local function new_handle(draft, what, node)
  local handle = setmetatable({}, Handle)
  handles[handle] = { draft = draft, what = what, node = node }
  return handle
end

-- The line is taken when a method is looked up. By the time it is called, Lua may report the first line of a
-- chain of calls, or nothing at all for a tail call.
function Handle.__index(handle, name)
  local caller = debug.getinfo(2, "Sl")
  local where = ("%s:%d"):format(caller.short_src, caller.currentline)
  local draft, what, parent = handles[handle].draft, handles[handle].what, handles[handle].node
  local method = methods[what][name]
  if not method then
    local known = checks.names(methods[what])
    error(("%s: a %s has no method %s; it has: %s"):format(where, what, checks.show(name), known), 0)
  end
  return function(self, ...)
    local node = what == "window" and parent or Node.new(name, where)
    node:refuse(self ~= handle and ("call it with a colon, as in %s:%s(...)"):format(what, name))
    node:refuse(draft.is_built and "the graph cannot change once the function that builds it has returned")
    if node ~= parent then node.parents[1] = parent end
    method(draft, node, ...)
    if node ~= parent then
      node.index = #draft.nodes + 1
      draft.nodes[node.index] = node
      for side, upstream in ipairs(node.parents) do
        table.insert(upstream.children, { node = node, side = side })
      end
    end
    if name == "send_to" or name == "sink" then return end
    return new_handle(draft, name == "window" and "window" or "stream", node)
  end
end

---@param build fun(graph: neap.Graph)
---@param descriptor table
---@return neap.streams.Node[] # in the order built, so each comes after all its parents
function graph.build(build, descriptor)
  local draft = { descriptor = descriptor, nodes = {}, owners = {}, is_built = false }
  build(new_handle(draft, "graph"))
  draft.is_built = true
  for _, node in ipairs(draft.nodes) do
    node:refuse(node.kind == "window" and #node.functions == 0 and "it needs :aggregate(initial, fold)")
  end
  return draft.nodes
end

---Raises at the first operator in which a task's graph is not the planned one.
---@param nodes neap.streams.Node[]
---@param planned neap.streams.Node[]
function graph.expect_same(nodes, planned)
  for i = 1, math.max(#nodes, #planned) do
    local now, before = nodes[i] and nodes[i]:signature(), planned[i] and planned[i]:signature()
    if now ~= before then
      (nodes[i] or planned[i]):refuse(
        ("the graph differs between runs: operator %d was %s in the plan, and is %s in this task. "
          .. "The function must build the same graph each time"):format(i, before or "absent", now or "absent"))
    end
  end
end

return graph
