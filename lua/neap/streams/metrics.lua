-- The graph as its author wrote it, and what passes through each of its operators.
--
-- Only outputs are counted. The host reads those counts whenever it leaves Lua, and works out the inputs.
local native = require "neap.native"

local metrics = {}

-- The id of these is one of the job's inputs, outputs or tables, which several operators may use.
local BORROWS_ID = { input = true, send_to = true, join_table = true }
-- All that comes in goes out, so these need no count of their own.
local PASSES_ALL = { merge = true, send_to = true, sink = true }
-- These do so little that a call to count would show, so each sets its own tally.
local COUNTS_ITSELF = { input = true, filter = true, map = true }

---The host reads its only upvalue, as adding to a local takes half the instructions that adding to a field does.
---@alias neap.streams.Tally fun(): integer # how many messages an operator has passed on in this task

---@class neap.streams.Run
---@field tallies table<neap.streams.Node, neap.streams.Tally>

---An id or a path may hold any bytes, and JSON may not.
---@param text string
---@return string
function metrics.printable(text)
  local unfit = utf8.len(text) and "\0" or "[\0\128-\255]"
  return (text:gsub(unfit, function(byte) return ("\\x%02X"):format(byte:byte()) end))
end

---@param nodes neap.streams.Node[]
---@return neap.streams.Node[] # the last node of each call, in order
local function operators_of(nodes)
  local operators = {}
  for _, node in ipairs(nodes) do
    if not node.owner then operators[#operators + 1] = node end
  end
  return operators
end

---@param operators neap.streams.Node[]
---@return string[] # unique
local function names_of(operators)
  local names, taken, numbers = {}, {}, {}
  local function give(i, stem, is_numbered)
    repeat
      numbers[stem] = (numbers[stem] or 0) + 1
      names[i] = (is_numbered or numbers[stem] > 1) and ("%s-%d"):format(stem, numbers[stem]) or stem
    until not taken[names[i]]
    taken[names[i]] = true
  end
  -- These go first, so that no made-up name takes an operator's id.
  for i, node in ipairs(operators) do
    if node.id and not BORROWS_ID[node.kind] then give(i, metrics.printable(node.id), false) end
  end
  for i, node in ipairs(operators) do
    local stem = node.id and node.kind .. ":" .. metrics.printable(node.id) or node.kind
    if not names[i] then give(i, stem, not node.id) end
  end
  return names
end

---@param nodes neap.streams.Node[]
---@return { name: string, kind: string, where: string, parents: integer[]? }[] # parents are counted from 0
function metrics.describe(nodes)
  local operators, described, places = operators_of(nodes), {}, {}
  for i, name in ipairs(names_of(operators)) do
    described[i] = { name = name, kind = operators[i].kind, where = metrics.printable(operators[i].where) }
    places[operators[i]] = i
  end
  for _, node in ipairs(nodes) do
    local place = places[node.owner or node]
    for _, parent in ipairs(node.parents) do
      if not parent.owner then
        described[place].parents = described[place].parents or {}
        table.insert(described[place].parents, places[parent] - 1)
      end
    end
  end
  return described
end

---Has the host report a task's counts.
---@param nodes neap.streams.Node[]
---@param run neap.streams.Run
---@return fun(node: neap.streams.Node, push: neap.streams.Push): neap.streams.Push # counts what `node` passes on
function metrics.open(nodes, run)
  local operators, ids = operators_of(nodes), {}
  for i, node in ipairs(operators) do
    ids[i] = not BORROWS_ID[node.kind] and node.id or false
  end
  run.tallies = {}
  native.set_tallies(run.context, operators, run.tallies, ids, run.entries or {})

  return function(node, push)
    if node.owner or PASSES_ALL[node.operator] or COUNTS_ITSELF[node.operator] then return push end
    local passed = 0
    run.tallies[node] = function() return passed end
    return function(value, key, time, headers, existed)
      passed = passed + 1
      return push(value, key, time, headers, existed)
    end
  end
end

return metrics
