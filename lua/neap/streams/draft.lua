-- A graph while its function runs, and the checks of arguments that its methods share.
local checks = require "neap.streams.checks"
local Node = require "neap.streams.node"

-- An id is part of every key of its operator's state.
local ID_LIMIT = 100

---@alias neap.streams.HandleKind "graph"|"stream"|"table"|"window"|"grouped table"

---Fills in `node` from the script's arguments, and says which kind of handle the script gets back.
---@alias neap.streams.Method fun(draft: neap.streams.Draft, node: neap.streams.Node, ...: any): string?

---@class neap.streams.Draft
---@field descriptor table
---@field nodes neap.streams.Node[]
---@field owners table<string, neap.streams.Node> # by operator id
---@field handles table<table, { what: neap.streams.HandleKind, node: neap.streams.Node? }> # by empty table
---@field is_built boolean
local Draft = {}
Draft.__index = Draft

---@param descriptor table
---@return neap.streams.Draft
function Draft.new(descriptor)
  return setmetatable({ descriptor = descriptor, nodes = {}, owners = {}, handles = {}, is_built = false }, Draft)
end

---@param node neap.streams.Node
function Draft:add(node)
  node.index = #self.nodes + 1
  self.nodes[node.index] = node
  if node.traits.has_rows then node.table = node end
  for side, parent in ipairs(node.parents) do
    table.insert(parent.children, { node = node, side = side })
    node.has_value_times = node.has_value_times or parent.has_value_times
    if node.operator ~= "partition_by" then node.rekeyed_by = node.rekeyed_by or parent.rekeyed_by end
  end
  if node.traits.keyed then self.expect_partitioned(node) end
end

---Adds an operator that does part of the work of `owner`.
---@param owner neap.streams.Node
---@param operator string
---@param ... neap.streams.Node # its parents
---@return neap.streams.Node
function Draft:add_part(owner, operator, ...)
  local node = Node.new(owner.kind, owner.where)
  node.id, node.owner, node.parents = owner.id, owner, { ... }
  node:set_operator(operator)
  self:add(node)
  return node
end

---@param node neap.streams.Node
function Draft.expect_partitioned(node)
  for _, parent in ipairs(node.parents) do
    local process = parent.rekeyed_by
    node:refuse(process and ("the %s at %s can change keys, and then equal keys are in different tasks; put "
      .. "partition_by between them, or if it keeps each message's key, give it { keeps_key = true }")
      :format(process:name(), process.where))
  end
end

---@param node neap.streams.Node
---@param role string
---@param given any
function Draft.take_function(node, role, given)
  if type(given) ~= "function" and not (type(given) == "table" and type(given.apply) == "function") then
    node:refuse(("%s must be a function or an object with an apply method, not %s"):format(role, checks.show(given)))
  end
  table.insert(node.functions, given)
end

---@param section "inputs"|"outputs"|"tables"
---@param id any
---@return any
function Draft:declaration(section, id)
  local declared = self.descriptor[section]
  if type(id) == "string" and type(declared) == "table" then return declared[id] end
end

---@param node neap.streams.Node
---@param section "inputs"|"outputs"|"tables"
---@param id any
function Draft:expect_declared(node, section, id)
  if self:declaration(section, id) == nil then
    node:refuse(("unknown %s %s; the job's %s are: %s")
      :format(section:sub(1, -2), checks.show(id), section, checks.names(self.descriptor[section])))
  end
end

---@param node neap.streams.Node
---@param id any
function Draft:take_id(node, id)
  if type(id) ~= "string" or id == "" or #id > ID_LIMIT then
    node:refuse(("the first argument must be an id of 1 to %d bytes, not %s"):format(ID_LIMIT, checks.show(id)))
  end
  node.id = id
  self:reserve(node, id)
end

---@param node neap.streams.Node
---@param id string
function Draft:reserve(node, id)
  local owner, name = self.owners[id], id == node.id and "this id" or ("the id '%s', which it needs,"):format(id)
  node:refuse(owner and ("%s is already used by the %s at %s; give each its own"):format(name, owner.kind, owner.where))
  self.owners[id] = node
end

---@param node neap.streams.Node
---@param id string # of a repartition that it needs
function Draft:expect_topic_name(node, id)
  node:refuse(id:find "[^%w._-]" and "the id is part of a topic's name, so use only letters, digits, '.', '_' and '-'")
  for _, section in ipairs { "inputs", "outputs", "tables" } do
    node:refuse(self:declaration(section, id) ~= nil
      and ("%s is already one of the job's %s"):format(id == node.id and "this id" or checks.show(id), section))
  end
end

---@param node neap.streams.Node
---@param serdes any
---@return { key: string, value: string }
function Draft.take_serdes(node, serdes)
  node:refuse(checks.options(serdes, { key = true, value = true }))
  local settings = {}
  for part, default in pairs { key = "string", value = "__plain" } do
    settings[part] = serdes and serdes[part] or default
    node:refuse(type(settings[part]) == "table" and (settings[part] --[[@as table]]).format
      and ('%s cannot have a schema, since only this job reads it; a record as a key needs { key = "json" }')
        :format(part))
    node:refuse(type(settings[part]) ~= "string"
      and ("%s must name a serde, not %s"):format(part, checks.show(settings[part])))
  end
  return settings
end

---Makes `other` the node's next parent.
---@param node neap.streams.Node
---@param what "stream"|"table"
---@param other any
---@param remedy string? # if it is the other of the two
function Draft:take_other(node, what, other, remedy)
  local handle = self.handles[other]
  if not handle or handle.what ~= what then
    local is_other_kind = handle and (handle.what == "stream" or handle.what == "table")
    node:refuse(("expected another %s of this graph, not %s%s"):format(what,
      handle and "this " .. handle.what or checks.show(other), is_other_kind and remedy and "; " .. remedy or ""))
  end
  table.insert(node.parents, handle.node)
end

---Takes the options that say how long to wait, and where late messages go.
---@param node neap.streams.Node
---@param options table
function Draft:take_patience(node, options)
  node:refuse(checks.patience(options))
  if options.late then self:expect_declared(node, "outputs", options.late) end
  node.settings.grace_ms = options.grace_ms and math.tointeger(options.grace_ms)
  node.settings.idle_ms = options.idle_ms and math.tointeger(options.idle_ms)
  node.settings.late = options.late
end

return Draft
