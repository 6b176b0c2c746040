-- The stream-stream join. Each side keeps a key's latest message as { timestamp, expiry, value }, until the
-- watermark reaches the expiry. The agenda is not moved when a message is replaced, but when its entry falls due.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local functions = require "neap.streams.functions"
local late = require "neap.streams.late"
local partitioning = require "neap.streams.partitioning"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

local join = {}

local NONE, ENDED, TOMBSTONE = watermark.NONE, watermark.ENDED, native.TOMBSTONE

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function join.open(node, run)
  partitioning.expect_equal_counts(node, run)
  partitioning.expect_equal_serdes(node, run)
  local ttl_ms, idle_ms = node.settings.ttl_ms, node.settings.idle_ms or watermark.PATIENCE_MS
  local grace_ms = node.settings.grace_ms or ttl_ms
  local keep_ms = ttl_ms + grace_ms
  local state, prefix = run.state, State.prefix(node.id, "J")
  local upstream = watermark.of(run, node.time_sources)
  local agenda = Agenda.open(run, node.id, "X")
  local saved = run:keep(State.prefix(node.id, "V"), { reached = NONE })
  if saved.reached > native.real_ms() + watermark.PATIENCE_MS + node.lead_ms then saved.reached = NONE end
  local set_aside, count_late = late.open(node, run)
  local fn, meta = functions.adapt(node.functions[1], 4)
  local report_keyless = run:reporter(node, "neap_streams_keyless_messages_total")

  local function expire(_, name)
    local kept = state:get(prefix .. name)
    if kept and kept[2] > saved.reached then
      agenda:add(kept[2], name)
    elseif kept then
      state:set(prefix .. name, nil)
    end
  end

  -- Nothing expires at the end of the stream, as a later run may bring the other side.
  run:follow(function()
    local highest, mark, _, real = upstream(idle_ms)
    if saved.made_up and real then
      run:set(saved, "reached", NONE)
      run:set(saved, "made_up", nil)
    end
    if highest ~= ENDED and highest ~= NONE then
      -- With no grace_ms, it waits for disorder where that is greater than its bound.
      if not node.settings.grace_ms then highest = math.min(highest, mark + ttl_ms) end
      if saved.reached == NONE and not real then run:set(saved, "made_up", true) end
      if highest > saved.reached then run:set(saved, "reached", highest) end
    end
    if agenda.due <= saved.reached and not agenda:drain(saved.reached, Agenda.BUDGET, expire) then
      run.must_advance = true
    end
  end)

  ---@param own "l"|"r"
  ---@param opposite "l"|"r"
  ---@param push neap.streams.Push
  ---@return neap.streams.Push
  local function side(own, opposite, push)
    return function(value, key, timestamp, headers)
      if key == nil then
        return report_keyless "a message with no key can match nothing; give it one with partition_by"
      end
      local name = State.pack_key(key)
      local entry = prefix .. own .. name
      if value == nil then return state:set(entry, nil) end
      if timestamp + keep_ms <= saved.reached then
        return set_aside(value, key, timestamp, headers, ("the join has come to %d"):format(saved.reached))
      elseif timestamp + grace_ms < saved.reached then
        count_late(timestamp, ("the join has come to %d, and has let some partners go"):format(saved.reached))
      end

      local replaced, expiry = state:get(entry), math.max(timestamp, saved.reached) + keep_ms
      state:set(entry, { timestamp, replaced and math.max(replaced[2], expiry) or expiry, value })
      if not replaced then agenda:add(expiry, own .. name) end

      local other = state:get(prefix .. opposite .. name)
      if not other or other[2] <= saved.reached or math.abs(timestamp - other[1]) >= ttl_ms then return end
      local left, right = value, other[3]
      if own == "r" then left, right = right, left end
      timestamp = math.max(timestamp, other[1])
      local in_hand = native.set_time(run.context, timestamp)
      local joined = fn(left, right, key, meta and meta(timestamp, headers))
      if joined == TOMBSTONE then
        push(nil, key, timestamp, headers)
      elseif joined ~= nil then
        push(joined, key, timestamp, headers)
      end
      native.set_time(run.context, in_hand)
    end
  end

  return { connect = function(push) return side("l", "r", push), side("r", "l", push) end }
end

return join
