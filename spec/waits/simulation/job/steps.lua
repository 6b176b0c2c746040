-- Runs a program, which is a list of steps. All that a call reads is folded into one number, `call.sum`, on which all
-- that it asks, writes and sends depends. So a single stale read shows in the result.
--
-- It reaches the world only through `call.world`, so the model runs the same programs without Neap. A call has:
--   world        stores, tables, scheduler, ask(call, step, argument), sleep(ms) and retry_once(name)
--   id           a name that no other call has
--   key, time    those of the message or timer
--   send(step)   sends the sum
--   coordinator
local steps = {}

local STEPS = {}

local function text_of(value)
  if type(value) ~= "table" then return tostring(value) end
  return tostring(value.sum)
end

function steps.mix(sum, value)
  for _, byte in ipairs { text_of(value):byte(1, -1) } do sum = (sum * 31 + byte) % 1000003 end
  return sum
end

local function note(call, value)
  call.sum = steps.mix(call.sum, value)
end

local function run(call, program)
  for _, step in ipairs(program or {}) do STEPS[step.kind](call, step) end
end

-- The call's own key, or one of `step.among` shared ones, which the sum may choose.
local function key_of(call, step)
  local number = step.among and (step.is_chosen and call.sum or step.label) % step.among
  if step.store == "numbers" then return number or 100 + steps.mix(0, call.key) % 50 end
  return number and "shared" .. number or "own" .. (call.key or "")
end

function STEPS.ask(call, step)
  note(call, call.world.ask(call, step, step.is_dependent and call.sum % 5 or 0))
end

function STEPS.sleep(call, step)
  call.world.sleep(step.ms)
end

function STEPS.get(call, step)
  note(call, call.world.stores[step.store]:get(key_of(call, step)))
end

function STEPS.put(call, step)
  call.world.stores[step.store]:put(key_of(call, step), { sum = step.constant or call.sum })
end

function STEPS.add(call, step)
  local store, key = call.world.stores[step.store], key_of(call, step)
  local before = store:get(key)
  run(call, step.body)
  store:put(key, { sum = (before and before.sum or 0) + 1 })
end

function STEPS.delete(call, step)
  call.world.stores[step.store]:delete(key_of(call, step))
end

-- The body runs once, while the iterator is open.
function STEPS.scan(call, step)
  local store, seen = call.world.stores[step.store], 0
  for key, value in store[step.method](store, step.from, step.to) do
    note(call, key)
    note(call, value)
    seen = seen + 1
    if seen == 1 then run(call, step.body) end
    if seen == step.limit then break end
  end
end

function STEPS.lookup(call, step)
  note(call, call.world.tables[step.table]:get("row" .. (step.is_chosen and call.sum or step.label) % 4))
end

function STEPS.send(call, step)
  call.send(step)
end

function STEPS.branch(call, step)
  if call.sum % 2 == 0 then run(call, step.body) end
end

function STEPS.raise(call, step)
  if call.sum % step.one_in == 0 then error("the sum is " .. call.sum, 0) end
end

function STEPS.retry(call, step)
  steps.retry = call.world.retry_once(call.id .. " " .. step.label)
  if steps.retry then error(steps.retry) end
end

-- Swallows any error but the script's own request for a retry.
local function note_outcome(call, has_succeeded, problem)
  if not has_succeeded and problem == steps.retry then error(problem) end
  note(call, has_succeeded)
end

function STEPS.pcall(call, step)
  note_outcome(call, pcall(run, call, step.body))
end

-- A generator, whose own yields alternate with the waits inside it.
function STEPS.coroutine(call, step)
  local thread = coroutine.create(function()
    for _, inner in ipairs(step.body) do
      run(call, { inner })
      note(call, coroutine.yield(inner.label))
    end
  end)
  repeat
    local has_succeeded, label = coroutine.resume(thread, call.sum)
    note_outcome(call, has_succeeded, label)
    if has_succeeded then note(call, label) end
  until coroutine.status(thread) == "dead"
end

function STEPS.wrap(call, step)
  note_outcome(call, pcall(coroutine.wrap(run), call, step.body))
end

-- A timer sets at most one more, so that the stream can end.
function STEPS.schedule(call, step)
  local key = call.is_timer and call.key .. "+" or key_of(call, step)
  if key:find "%+%+" then return end
  local at_ms = call.time + step.after_ms
  call.world.stores[step.due]:put(key, { sum = at_ms })
  call.world.scheduler:schedule(key, at_ms, { time = "event" })
end

function STEPS.unschedule(call, step)
  call.world.scheduler:delete(key_of(call, step))
end

function STEPS.watermark(call)
  note(call, call.coordinator:watermark())
end

function STEPS.commit(call)
  call.coordinator:commit(call.world.CURRENT_TASK)
end

function STEPS.flush(call, step)
  call.coordinator[step.method](call.coordinator)
end

-- Gives the sum.
function steps.run(call, program)
  call.sum = steps.mix(call.sum or 0, call.id)
  run(call, program)
  return call.sum
end

return steps
