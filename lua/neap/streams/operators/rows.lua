-- A table of a graph, as the operator that made it keeps it. Its maps and filters keep no rows: see view.lua.
local Agenda = require "neap.streams.agenda"
local Held = require "neap.streams.held"
local State = require "neap.streams.state"
local Versions = require "neap.streams.operators.versions"

---@alias neap.streams.Row { [1]: any, [2]: integer } # the value, and the time of its last change

---@class neap.streams.Rows
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field prefix string
---@field versions neap.streams.Versions
---@field generation integer # rises when the operators on it change
---@field new_readers table<neap.streams.Node, table<integer, true>> # by side, those that have missed changes
---@field push neap.streams.Push
local Rows = {}
Rows.__index = Rows

-- The rows of one of these can go on as those of the other.
local FAMILIES = { to_table = "aggregate" }

---Names each operator that gets the table's changes by the way to it.
---@param node neap.streams.Node
---@param path string
---@param readers table<string, { node: neap.streams.Node, side: integer }>
---@return table<string, { node: neap.streams.Node, side: integer }>
local function list_readers(node, path, readers)
  for _, child in ipairs(node.children) do
    local name = ("%s/%s %s %d"):format(path, child.node.operator, child.node:name(), child.side)
    while readers[name] do name = name .. "'" end
    readers[name] = child
    if child.node.operator == "view" then list_readers(child.node, name, readers) end
  end
  return readers
end

---@param saved { readers: table<string, true>, generation: integer }
function Rows:compare_readers(saved)
  local names, has_changed = {}, false
  for name, reader in pairs(list_readers(self.node, "", {})) do
    names[name] = true
    if not saved.readers[name] then
      self.new_readers[reader.node] = self.new_readers[reader.node] or {}
      self.new_readers[reader.node][reader.side], has_changed = true, true
    end
  end
  for name in pairs(saved.readers) do has_changed = has_changed or not names[name] end
  if has_changed then
    self.run:set(saved, "readers", names)
    self.run:set(saved, "generation", saved.generation + 1)
  end
  self.generation = saved.generation
end

---A join_table has no id, so the messages that it holds are stored under its table's, and its place among the lookups.
---@param id string
---@param place integer
---@return string
function Rows.lookup_id(id, place)
  return id .. "\0" .. place
end

---@param saved { lookups: integer }
function Rows:compare_lookups(saved)
  local node = self.node
  if saved.lookups == #node.lookups then return end
  for place = 1, saved.lookups do
    node:refuse(Held.agenda_of(self.run, Rows.lookup_id(node.id, place)).due ~= Agenda.NEVER
      and "messages still wait for this table, so a join_table on it cannot be added or removed yet; "
      .. "let the code before catch up first")
  end
  self.run:set(saved, "lookups", #node.lookups)
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Rows
function Rows.open(node, run)
  local prefix, beyond = State.bounds(node.id, "T")
  local family = FAMILIES[node.operator] or node.operator
  local saved = run:keep(State.prefix(node.id, "K"),
    { kind = node.kind, family = family, readers = {}, generation = 0, lookups = 0 })
  if saved.family ~= family then
    node:refuse(run.state:range(prefix, beyond)()
      and ("it still holds the rows of a %s; give it a new id"):format(saved.kind))
    run:set(saved, "family", family)
    run:set(saved, "kind", node.kind)
  end
  run:start_count(node.id)
  local self = setmetatable({ node = node, run = run, prefix = prefix, new_readers = {} }, Rows)
  self.versions = Versions.open(node, run)
  self:compare_readers(saved)
  self:compare_lookups(saved)
  return self
end

---@param name string # a packed key
---@return neap.streams.Row?
function Rows:get(name)
  return self.run.state:get(self.prefix .. name)
end

---Stores a row, or with nil deletes it, and tells the next operators.
---@param name string
---@param existed boolean
---@param value any
---@param key any
---@param time integer
---@param headers neap.streams.Headers
function Rows:change(name, existed, value, key, time, headers)
  local run, exists = self.run, value ~= nil
  if self.versions.are_needed then self.versions:add(name, self:get(name), time) end
  run.state:set(self.prefix .. name, exists and { value, time } or nil)
  if exists ~= existed then run:count(self.node.id, exists and 1 or -1) end
  return self.push(value, key, time, headers, existed)
end

---The part of an operator whose results are these rows.
---@param ... neap.streams.Push # its entries
---@return neap.streams.Part
function Rows:part(...)
  local entries = { ... }
  return {
    rows = self,
    connect = function(push)
      self.push = push
      return table.unpack(entries)
    end,
  }
end

return Rows
