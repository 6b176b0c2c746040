-- deduplicate: it keeps the time of each message that it has passed, by id, until no copy can come.
local neap = require "neap"
local Agenda = require "neap.streams.agenda"
local functions = require "neap.streams.functions"
local late = require "neap.streams.late"
local letters = require "neap.streams.letters"
local OperatorTime = require "neap.streams.operator_time"
local partitioning = require "neap.streams.partitioning"
local State = require "neap.streams.state"
local Timeline = require "neap.streams.timeline"

local deduplicate = {}

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function deduplicate.open(node, run)
  local state, within_ms, own_time = run.state, node.settings.bound_ms, OperatorTime.open(run, node)
  local passed = Timeline.open(state, State.prefix(node.id, letters.IDS))
  local agenda = Agenda.open(run, node.id, letters.IDS_BY_TIME)
  local id_of, meta = functions.adapt(node.functions[1], 3)
  local keyless = partitioning.keyless_problem(node, run, 2, "its copies may be in other tasks")
  local set_aside, count_late = late.open(node, run)
  local report_missing = run:reporter(node, "neap_streams_keyless_messages_total")
  run:start_count(node.id)

  local function expire(time, name)
    state:set(passed:entry(name, time, 0), nil)
    run:count(node.id, -1)
  end
  run:follow(function()
    own_time:advance(false)
    agenda:drain(own_time:limit() - within_ms - 1, expire)
  end)

  local function connect(push)
    return function(value, key, time, headers)
      if value == nil then return push(value, key, time, headers) end
      if key == nil then node:refuse(keyless) end
      local id = id_of(value, key, meta and meta(time, headers))
      if id == nil or id == neap.json.null then
        report_missing "the function gave no id, so the message goes on, and so will its copies"
        return push(value, key, time, headers)
      end
      local name, limit = State.pack_key(id), own_time:limit()
      if passed:scan(name, math.max(time, limit) - within_ms, 0, time + within_ms)() then return end
      if time < limit then
        local why = ("it no longer waits for those before %d"):format(limit)
        if time + within_ms < limit then return set_aside(value, key, time, headers, why) end
        count_late(time, why .. ", and has forgotten some earlier ids")
      end
      state:set(passed:entry(name, time, 0), true)
      agenda:add(time, name)
      run:count(node.id, 1)
      return push(value, key, time, headers)
    end
  end
  return { connect = connect }
end

return deduplicate
