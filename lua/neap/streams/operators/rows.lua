-- A table of a graph, as the operator that made it keeps it. Its maps and filters keep no rows: see view.lua.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local failures = require "neap.streams.failures"
local gate = require "neap.streams.gate"
local Held = require "neap.streams.held"
local letters = require "neap.streams.letters"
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

---Tells lookups apart by the nearest operators with ids, before and after them.
---@param node neap.streams.Node
---@return string
local function describe_lookup(node)
  local before, after = node.parents[1], node.children[1] and node.children[1].node
  while not before.id do before = before.parents[1] end
  while after and not after.id do after = after.children[1] and after.children[1].node end
  return ("%s > %s"):format(before.id, after and after.id)
end

---@param saved { lookups: string[] }
function Rows:compare_lookups(saved)
  local node, lookups = self.node, {}
  for place, lookup in ipairs(node.lookups) do lookups[place] = describe_lookup(lookup) end
  for place, former in ipairs(saved.lookups) do
    node:refuse(former ~= lookups[place] and (#lookups ~= 1 or #saved.lookups ~= 1)
      and Held.agenda_of(self.run, Rows.lookup_id(node.id, place)).due ~= Agenda.NEVER
      and "messages still wait for this table, so a join_table on it cannot be moved or removed yet; "
      .. "let the code before catch up first")
  end
  self.run:set(saved, "lookups", lookups)
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Rows
function Rows.open(node, run)
  local prefix, beyond = State.bounds(node.id, letters.ROWS)
  local saved = run:keep(State.prefix(node.id, letters.TABLE),
    { kind = node.kind, operator = node.operator, readers = {}, generation = 0, lookups = {} })
  if saved.operator ~= node.operator then
    node:refuse(run.state:range(prefix, beyond)()
      and ("it still holds the rows of a %s; give it a new id"):format(saved.kind))
    run:set(saved, "operator", node.operator)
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
  if self.versions.are_needed then self.versions:add(name, self:get(name), value, time) end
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

---The same for a running total. If it is looked up as of a time, it must be made in order of time.
---@param entry neap.streams.Push
---@return neap.streams.Part
function Rows:ordered_part(entry)
  local part = self:part()
  local enter = gate.open(self.node, self.run, part, self.node.id, entry, function(time) return time + 1 end)
  part.connect = self:part(enter).connect
  return part
end

---The same after a repartition of the operator's own. The table before that has changed for good, so this one must
---too, whatever becomes of the change in the operators that follow.
---@param entry neap.streams.Push
---@return neap.streams.Part
function Rows:guarded_part(entry)
  local guard = failures.guard(self.run, self.node, function(_, _, _, value, key)
    return ("a change of key %s"):format(native.private(key)), key, value
  end)
  local function pass_on(time, _, push, value, key, headers, existed) push(value, key, time, headers, existed) end
  return {
    rows = self,
    connect = function(push)
      function self.push(value, key, time, headers, existed)
        guard(pass_on, time, "", push, value, key, headers, existed)
      end
      return entry
    end,
  }
end

return Rows
