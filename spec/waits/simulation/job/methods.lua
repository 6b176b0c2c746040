-- A task's methods, given its plan and what makes its world. The model runs them too.
local steps = require "steps"

return function(plan, new_world)
  local Task = {}

  local function run(self, call, program, collector, coordinator)
    call.world, call.coordinator = self.world, coordinator
    function call.send(step)
      local headers = { { name = "task", value = tostring(self.world.task) }, { name = "call", value = call.id } }
      local value = ("%s %d: %d"):format(call.id, step.label, call.sum)
      local is_timed = step.how == "timed" or plan.method == "put" -- A batch's default is the clock.
      if step.how == "forward" and call.envelope then return collector:forward("out", call.envelope) end
      collector:send(step.how == "spread" and "spread" or "out", call.key, step.how ~= "tombstone" and value or nil, {
        headers = headers,
        partition = step.how == "spread" and call.sum % 3 or nil,
        timestamp = is_timed and call.time + call.sum % 10 or nil,
      })
    end
    return steps.run(call, program)
  end

  local function process(self, envelope, collector, coordinator)
    local id = ("%s%d.%d"):format(envelope.stream, envelope.partition, envelope.offset)
    local call = { id = id, key = envelope.key, time = envelope.time, envelope = envelope, sum = self.salt }
    if plan.method == "process" then
      call.message = ("%s %s %d %s"):format(id, envelope.stream, envelope.offset, envelope.key or "")
    end
    run(self, call, plan.programs[envelope.value and envelope.value.program or 1], collector, coordinator)
  end

  function Task:init(context)
    self.world = new_world(context)
    self.salt = run(self, { id = "init" .. self.world.task }, plan.init)
  end

  if plan.method == "process" then
    Task.process = process
  else
    function Task:put(records, collector, coordinator)
      for _, envelope in ipairs(records) do process(self, envelope, collector, coordinator) end
    end
  end

  if plan.timer then
    function Task:on_timer(key, collector, coordinator)
      local time = self.world.stores.due:get(key).sum
      self.world.stores.due:delete(key)
      -- A key's timer can fire twice for one time.
      local fired = (self.world.stores.due:get "fired" or { sum = 0 }).sum + 1
      self.world.stores.due:put("fired", { sum = fired })
      local call = { id = ("%s@%d.%d.%d"):format(key, time, self.world.task, fired), key = key, time = time,
        is_timer = true }
      run(self, call, plan.timer, collector, coordinator)
    end
  end

  -- How often it comes is up to the clock, so it leaves no trace. But it takes its turn among the messages.
  if plan.window then
    function Task:window()
      self.windows = (self.windows or 0) + 1
      run(self, { id = ("window%d.%d"):format(self.world.task, self.windows) }, plan.window)
    end
  end

  return Task
end
