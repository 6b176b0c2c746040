-- The answer to a basic case, with no Neap: one input in order of time, a message at a time, and waits that take none.
local Service = require "spec.waits.simulation.service"
local answers = require "spec.waits.simulation.answers"
local steps = require "spec.waits.simulation.job.steps"

local methods = assert(loadfile("spec/waits/simulation/job/methods.lua", "t",
  setmetatable({ require = function() return steps end }, { __index = _G })))()

local model = {}

local function nothing() end

-- Every change goes through here, so that a call that raises can be undone.
local function set(task, map, key, value)
  table.insert(task.undo, { map = map, key = key, value = map[key] })
  map[key] = value
end

local function new_store(task, ttl_ms)
  local store, entries = {}, {}
  function store:get(key)
    local entry = entries[key]
    return entry and (not ttl_ms or task.now < entry.time + ttl_ms) and entry.value or nil
  end
  function store:put(key, value) set(task, entries, key, { value = value, time = task.now }) end
  function store:delete(key) set(task, entries, key, nil) end
  function store:range(from, to)
    local last
    return function()
      local least
      for key in pairs(entries) do
        local is_inside = (not from or key >= from) and (not to or key < to) and (not last or key > last)
        if is_inside and self:get(key) and (not least or key < least) then least = key end
      end
      last = least
      return least, least and self:get(least)
    end
  end
  function store:prefix(prefix) return self:range(prefix, prefix .. "~") end
  function store:all() return self:range() end
  return store
end

local function ask(call, step, argument)
  local status, answer = Service.answer { call = call.id, step = step.label, argument = argument,
    may_refuse = step.refusal }
  assert(status ~= 500)
  return answer or status
end

local function new_world(task, descriptor)
  local world = { task = task.number, stores = {}, ask = ask, sleep = nothing, retry_once = nothing }
  for name, store in pairs(descriptor.stores) do world.stores[name] = new_store(task, store.ttl_ms) end
  world.tables = { remote = {
    get = function(_, key) return key ~= "row3" and { sum = select(2, Service.answer { call = key }) } or nil end,
  } }
  world.scheduler = {
    schedule = function(_, key, at_ms) set(task, task.timers, key, at_ms) end,
    delete = function(_, key) set(task, task.timers, key, nil) end,
  }
  return world
end

local function new_collector(task)
  local collector = {}
  function collector:send(output, key, value, options)
    set(task, task.sent, #task.sent + 1, { output = output, key = key, value = value, headers = options.headers,
      partition = options.partition or 0, timestamp = options.timestamp or task.time })
  end
  function collector:forward(output, envelope)
    self:send(output, envelope.key, envelope.value, { headers = envelope.headers, timestamp = envelope.timestamp })
  end
  return collector
end

local function next_timer(timers, watermark)
  local first
  for key, at_ms in pairs(timers) do
    if at_ms <= watermark and (not first or at_ms < timers[first] or at_ms == timers[first] and key < first) then
      first = key
    end
  end
  return first
end

local function run_task(case, number, answer)
  local task = { number = number, timers = {}, sent = {}, undo = {}, now = 0 }
  local world, collector = new_world(task, case.plan.descriptor), new_collector(task)
  local coordinator = { commit = nothing, flush_state = nothing, flush_producers = nothing,
    watermark = function() return task.watermark end }
  local instance = setmetatable({}, { __index = methods(case.plan, function() return world end) })

  local function call(method, argument, time, name)
    task.undo, task.time, task.now = {}, time, time
    if pcall(instance[method], instance, argument, collector, coordinator) then return end
    for i = #task.undo, 1, -1 do task.undo[i].map[task.undo[i].key] = task.undo[i].value end
    if case.plan.descriptor.config["task.dead.letter.stream"] then table.insert(answer.letters[number + 1], name) end
  end
  local function fire_timers(watermark)
    for key in function() return next_timer(task.timers, watermark) end do
      local at_ms = task.timers[key]
      task.timers[key] = nil
      call("on_timer", key, at_ms, key)
    end
  end

  instance:init()
  for _, record in ipairs(case.records.a) do
    if record.partition == number then
      task.watermark = record.value.at
      fire_timers(task.watermark)
      call("process", { stream = "a", partition = number, offset = record.value.offset, key = record.key,
        value = record.value, time = record.value.at, timestamp = record.timestamp, headers = record.headers,
      }, record.value.at, record.value.id)
    end
  end
  fire_timers(math.maxinteger)

  for _, record in ipairs(task.sent) do answers.add_record(answer, record.output, record) end
  for name, store in pairs(case.plan.descriptor.stores) do
    for key, value in world.stores[name]:all() do
      if not store.ttl_ms then answers.add_entry(answer, name, number, key, value) end
    end
  end
end

-- Raises unless the answer is the model's. Of a dead letter, the model knows only which message or timer it is for.
function model.check(case, actual)
  local expected, found = { letters = {} }, {}
  for number = 0, case.tasks - 1 do
    expected.letters[number + 1] = {}
    run_task(case, number, expected)
    expected["output dead/0 from " .. number] = expected.letters[number + 1]
  end
  expected.letters = nil
  for name, lines in pairs(actual) do
    found[name] = name:find "^output dead" and {} or lines
    for i, line in ipairs(lines ~= found[name] and lines or {}) do
      found[name][i] = line:match " id=(%S+)" or line:match "^[^:]*"
    end
  end
  answers.compare(expected, found)
end

return model
