-- join_table with a table of the graph. Where a message could overtake an older change of the table, it is held
-- until the table's watermark has passed it, or the table has been silent for a second.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local analysis = require "neap.streams.analysis"
local functions = require "neap.streams.functions"
local Held = require "neap.streams.held"
local OperatorTime = require "neap.streams.operator_time"
local partitioning = require "neap.streams.partitioning"
local Rows = require "neap.streams.operators.rows"
local State = require "neap.streams.state"
local view = require "neap.streams.operators.view"
local watermark = require "neap.streams.watermark"

local NEVER, NONE, PAUSE_MS, TOMBSTONE = Agenda.NEVER, watermark.NONE, watermark.PAUSE_MS, native.TOMBSTONE
local VERSIONS_MS = 24 * 3600 * 1000 -- As for a table on a topic.

---@class neap.streams.Lookup: neap.streams.Part
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field time neap.streams.OperatorTime
---@field table_time neap.streams.Read
---@field held neap.streams.Held?
---@field deliver neap.streams.Push
local Lookup = {}
Lookup.__index = Lookup

---Whether the times on either side are made up, and so cannot be compared.
---@return boolean
function Lookup:is_timeless()
  local _, _, _, real, furthest = self.time.upstream(PAUSE_MS)
  local _, _, _, table_real, table_furthest = self.table_time(PAUSE_MS)
  return not real and furthest ~= NONE or not table_real and table_furthest ~= NONE
end

---@return integer # the table has had its changes that are earlier than this
function Lookup:known_until()
  local _, mark, silent_ms = self.table_time(PAUSE_MS)
  if silent_ms >= PAUSE_MS or self:is_timeless() then return NEVER end
  for _, source in ipairs(analysis.sources_of(self.node.parents[2])) do
    if not self.run.parts[source].ended then return mark end
  end
  return NEVER
end

function Lookup:advance()
  local held = self.held --[[@as neap.streams.Held]]
  self.time:look(held.agenda.due ~= NEVER)
  if held.agenda.due == NEVER then return end
  local known_until = self:known_until()
  while held.agenda.due < known_until and self.run:spend() do held:release_first() end
end

---@param push neap.streams.Push
---@return neap.streams.Push
function Lookup:entry(push)
  local node, held = self.node, self.held
  local rows, read = self.run.parts[node.table].rows --[[@as neap.streams.Rows]], view.reader(node.parents[2])
  local fn, meta = functions.adapt(node.functions[1], 4)
  local keyless = partitioning.keyless_problem(node, self.run, 1, "it can have no row")

  function self.deliver(value, key, time, headers)
    local name = State.pack_key(key)
    local row = rows:get(name)
    if not (node.settings.as_of or row and row[2] <= time or self:is_timeless()) then
      -- Unless the message is behind its table, whether a later row has come is a matter of chance.
      row = rows.versions:as_of(name, row, time, not held and select(2, self.table_time(watermark.PATIENCE_MS)) > time)
    end
    local joined = fn(value, (read(row, key)), key, meta and meta(time, headers))
    if joined == TOMBSTONE then return push(nil, key, time, headers) end
    if joined ~= nil or value == nil then return push(joined, key, time, headers) end
  end

  return function(value, key, time, headers)
    if key == nil then node:refuse(keyless) end
    local place = held and held:place_of(value, key, time)
    if held and (held.agenda.due <= place or place ~= NONE and self:known_until() <= place) then
      return held:add(place --[[@as integer]], value, key, time, headers)
    end
    return self.deliver(value, key, time, headers)
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Lookup
function Lookup.open(node, run)
  local self = setmetatable({
    node = node,
    run = run,
    time = OperatorTime.open(run, node),
    table_time = watermark.of(run, analysis.time_sources_of(node.parents[2])),
  }, Lookup)
  function self.connect(push) return self:entry(push) end

  for place, lookup in ipairs(node.table.lookups) do
    local id = Rows.lookup_id(node.id, place)
    if lookup == node and (node.holds or Held.agenda_of(run, id).due ~= NEVER) then
      self.held = Held.open(run, node, id, function(...) return self.deliver(...) end)
      function self.earliest() return self.held.agenda.due end
      function self.read(idle_ms) return self.time:read(idle_ms, self.held.agenda.due) end
      run:follow(function() self:advance() end)
    end
  end
  if not node.settings.as_of then
    table.insert(run.parts[node.table].rows.versions.limits, function()
      local highest, mark, _, _, furthest = self.time.upstream(watermark.PATIENCE_MS)
      mark = math.min(highest == watermark.ENDED and furthest or mark, self.held and self.held.agenda.due or NEVER)
      return mark == NONE and NONE or mark - (node.settings.grace_ms or VERSIONS_MS)
    end)
  end
  return self
end

return Lookup
