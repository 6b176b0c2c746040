-- A table's map and filter. They keep no rows, but work each out from the table's own when it changes or is looked up.
-- They do mark the rows that they hide, so that one which stays hidden is not deleted again at each change, and one
-- that was shown is deleted even if the function has changed since. A join may have worked a row out that is marked
-- as hidden, so it gets every delete.
local native = require "neap.native"
local functions = require "neap.streams.functions"
local letters = require "neap.streams.letters"
local State = require "neap.streams.state"

local view = {}

local TOMBSTONE = native.TOMBSTONE

---@param node neap.streams.Node
---@return fun(value: any, key: any, time: integer): any
local function function_of(node)
  local fn, meta = functions.adapt(node.functions[1], 3)
  local is_filter = node.kind == "filter"
  return function(value, key, time)
    local result = fn(value, key, meta and meta(time, nil)) -- A row has no headers.
    if result == TOMBSTONE or is_filter and not result then return nil end
    if is_filter then return value end
    return result
  end
end

---A function that gives a table's value and time for a row of the operator that keeps it.
---@param node neap.streams.Node # any table
---@return fun(row: neap.streams.Row?, key: any): any, integer?
function view.reader(node)
  if node.operator ~= "view" then
    return function(row)
      if row then return row[1], row[2] end
    end
  end
  local read, apply = view.reader(node.parents[1]), function_of(node)
  return function(row, key)
    local value, time = read(row, key)
    if value ~= nil then value = apply(value, key, time --[[@as integer]]) end
    return value, value ~= nil and time or nil
  end
end

---@param node neap.streams.Node
---@return boolean
local function leads_to_join(node)
  for _, child in ipairs(node.children) do
    local operator = child.node.operator
    if operator == "table_join" or operator == "view" and leads_to_join(child.node) then return true end
  end
  return false
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function view.open(node, run)
  local state, apply, generation = run.state, function_of(node), run.parts[node.table].rows.generation
  local sends_all, prefix = leads_to_join(node), nil
  for place, other in ipairs(node.table.views) do
    if other == node then prefix = State.prefix(node.table.id, letters.HIDDEN) .. string.pack(">I2", place) end
  end

  local function connect(push)
    return function(value, key, time, headers, existed)
      local entry, result = prefix .. State.pack_key(key), nil
      local mark = existed and state:get(entry)
      local was_hidden = mark == generation
      if value ~= nil then result = apply(value, key, time) end
      local hides = value ~= nil and result == nil
      if hides and not was_hidden then state:set(entry, generation) end
      if mark and not hides then state:set(entry, nil) end
      if result == nil and not sends_all and (was_hidden or hides and not existed) then return end
      return push(result, key, time, headers, existed and not was_hidden)
    end
  end
  return { connect = connect }
end

return view
