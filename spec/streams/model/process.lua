-- The model's `process`. With event timers it has all messages at hand, and takes them and the timers in order of time.
local Stream = require "spec.streams.model.stream"

local function new_store()
  local entries = {}
  return {
    get = function(_, key) return entries[key] end,
    put = function(_, key, value) entries[key] = value end,
    delete = function(_, key) entries[key] = nil end,
  }
end

local function open(object, task, results)
  local count, self, store, timers = results.world.count, setmetatable({}, { __index = object }), new_store(), {}
  self:init { task = {
    store = function() return store end,
    scheduler = {
      schedule = function(_, key, at_ms)
        if timers[key] then count "timers replaced" end
        timers[key] = at_ms
      end,
      delete = function(_, key)
        if timers[key] then count "timers deleted" end
        timers[key] = nil
      end,
    },
  } }

  local function emitter(key, time)
    return function(value, new_key) results:push(Stream.with({ task = task, key = new_key or key }, value, time)) end
  end
  local function fire_up_to(time)
    local due, is_any = {}, false
    for key, at_ms in pairs(timers) do
      if at_ms <= time then due[#due + 1], is_any = key, true end
    end
    table.sort(due, function(a, b) return timers[a] < timers[b] or timers[a] == timers[b] and a < b end)
    local first_ms = timers[due[1]]
    for _, key in ipairs(due) do
      if timers[key] == first_ms then
        timers[key] = nil
        self:on_timer(key, emitter(key, first_ms), { timestamp = first_ms })
        count(timers[key] and "timers set by timers" or "timers fired")
      end
    end
    if is_any then return fire_up_to(time) end
  end
  local function apply(message)
    self:apply(message.value, message.key, emitter(message.key, message.time), Stream.meta(message))
  end
  return { apply = apply, fire_up_to = fire_up_to }
end

function Stream:process(_, object)
  local world, results, tasks, messages = self.world, self:behind(), {}, {}
  for task = 0, world.partitions - 1 do tasks[task] = open(object, task, results) end

  self:listen(function(message)
    if world.clock_ms then return tasks[message.task].apply(message) end
    Stream.insert_by_time(messages, message)
  end)
  table.insert(world.advances, function()
    for i, message in ipairs(world.has_ended and messages or {}) do
      if i == 1 or message.time > messages[i - 1].time then
        for task = 0, world.partitions - 1 do tasks[task].fire_up_to(message.time) end
      end
      tasks[message.task].apply(message)
    end
    for task = 0, world.partitions - 1 do
      if world.clock_ms or world.has_ended then tasks[task].fire_up_to(world.clock_ms or math.huge) end
    end
  end)
  return results
end
