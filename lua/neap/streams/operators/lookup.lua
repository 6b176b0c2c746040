-- join_table with a table of the graph. Where a message could overtake an older change of the table, it is held
-- until the table's watermark has passed it, or the table has been silent for a second.
local analysis = require "neap.streams.analysis"
local functions = require "neap.streams.functions"
local gate = require "neap.streams.gate"
local partitioning = require "neap.streams.partitioning"
local Rows = require "neap.streams.operators.rows"
local State = require "neap.streams.state"
local view = require "neap.streams.operators.view"
local watermark = require "neap.streams.watermark"

local lookup = {}

local NONE, ENDED, PATIENCE_MS = watermark.NONE, watermark.ENDED, watermark.PATIENCE_MS
local VERSIONS_MS = 24 * 3600 * 1000 -- As for a table on a topic.

---@param read neap.streams.Read
---@return boolean
local function is_made_up(read)
  local _, _, _, real, furthest = read(PATIENCE_MS)
  return not real and furthest ~= NONE
end

---A function that gives the earliest time that the lookup may yet ask for. A silent side does not hold that back.
---@param node neap.streams.Node
---@param run neap.streams.Run
---@param part neap.streams.Part
---@return fun(): integer
local function limit_of(node, run, part)
  local both = watermark.of(run, analysis.both_time_sources(node))
  return function()
    local highest, mark, _, _, furthest = both(PATIENCE_MS)
    mark = math.min(highest == ENDED and furthest or mark, part.first_held and part.first_held() or ENDED)
    return mark == NONE and NONE or mark - (node.settings.grace_ms or VERSIONS_MS)
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function lookup.open(node, run)
  local rows, read = run.parts[node.table].rows --[[@as neap.streams.Rows]], view.reader(node.parents[2])
  local stream_time = watermark.of(run, node.time_sources)
  local table_time = watermark.of(run, analysis.time_sources_of(node.parents[2]))
  local fn, meta = functions.adapt(node.functions[1], 4)
  local keyless = partitioning.keyless_problem(node, run, 1, "it can have no row")
  local part, push = {}, nil

  local function deliver(value, key, time, headers)
    local name = State.pack_key(key)
    local row = rows:get(name)
    if not (node.settings.as_of or is_made_up(stream_time) or is_made_up(table_time)) then
      row = rows.versions:as_of(name, row, time)
      -- Unless the message is behind its table, whether a later row has come is a matter of chance.
      if row and row[2] > time and (node.awaits or select(2, table_time(PATIENCE_MS)) <= time) then row = nil end
    end
    local joined = fn(value, (read(row, key)), key, meta and meta(time, headers))
    return functions.pass_on(push --[[@as neap.streams.Push]], joined, value, key, time, headers)
  end

  local enter = deliver ---@type neap.streams.Push
  for place, other in ipairs(node.table.lookups) do
    if other == node then
      enter = gate.open(node, run, part, Rows.lookup_id(node.id, place), deliver, function(time)
        return is_made_up(stream_time) and ENDED or time
      end)
      table.insert(rows.versions.limits, limit_of(node, run, part))
    end
  end

  function part.connect(next_operator)
    push = next_operator
    return function(value, key, time, headers)
      if key == nil then node:refuse(keyless) end
      return enter(value, key, time, headers)
    end
  end
  return part
end

return lookup
