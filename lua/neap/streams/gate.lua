-- Holds an operator's messages until the parent that it awaits has come as far, and lets them in by time.
local Agenda = require "neap.streams.agenda"
local Held = require "neap.streams.held"
local OperatorTime = require "neap.streams.operator_time"

local gate = {}

local NEVER = Agenda.NEVER

---Gives `part` the watermark of what is held. An operator that awaits nothing has no gate, once that is empty.
---@param node neap.streams.Node
---@param run neap.streams.Run
---@param part neap.streams.Part
---@param id string # under which the messages are stored
---@param deliver neap.streams.Push
---@param adjust fun(time: integer): integer # from how far the parent has come, to the first time that must wait
---@return neap.streams.Push
function gate.open(node, run, part, id, deliver, adjust)
  if not node.awaits and Held.agenda_of(run, id).due == NEVER then return deliver end
  local held, own_time = Held.open(run, node, id, deliver), OperatorTime.open(run, node)
  local agenda, awaited = held.agenda, own_time:awaited()

  local function first_to_wait()
    local time = awaited()
    return time == NEVER and NEVER or adjust(time)
  end

  function part.first_held() return agenda.due end
  function part.earliest() return own_time:earliest(agenda.due) end
  function part.read(idle_ms) return own_time:read(idle_ms, agenda.due) end
  run:follow(function()
    own_time:look(agenda.due ~= NEVER)
    local limit = agenda.due ~= NEVER and first_to_wait() or math.mininteger
    while agenda.due < limit and run:spend() do held:release_first() end
  end)

  return function(value, key, time, headers)
    local place = held:place_of(value, key, time)
    if agenda.due <= place or place ~= math.mininteger and first_to_wait() <= place then
      return held:add(place, value, key, time, headers)
    end
    return deliver(value, key, time, headers)
  end
end

return gate
