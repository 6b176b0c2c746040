-- What steps.lua needs, from Neap, for one task. Each request tells the service whose it is.
local life = require "life"
local neap = require "neap"
local plan = require "plan"

local world = {}

local starts, retried, retries_left = 0, {}, 8

local function retry_once(name)
  if not life.is_flaky or retried[name] or retries_left == 0 then return nil end
  retried[name], retries_left = true, retries_left - 1
  return neap.retry(#name % 3 * 20)
end

local function request(options)
  while options.retry == false do
    local reply = neap.http.request(options)
    if reply and reply.status == 200 then return reply end
    neap.sleep(150)
  end
  return neap.http.request(options)
end

function world.new(context)
  starts = starts + 1
  local task = context.task.model.changelog_partition
  local self = { task = task, stores = {}, tables = {}, sleep = neap.sleep, retry_once = retry_once,
    scheduler = context.task.scheduler, CURRENT_TASK = neap.CURRENT_TASK }
  for name in pairs(plan.descriptor.stores) do self.stores[name] = context.task:store(name) end
  for id in pairs(plan.descriptor.tables) do self.tables[id] = context.task:table(id) end
  local start = starts

  function self.ask(call, step, argument)
    local question = { call = call.id, step = step.label, argument = argument, may_refuse = step.refusal }
    local caller = { task = task, life = life.number, start = start, message = call.message }
    -- A call that runs again after a conflict must get the same uuid and time, or it would ask twice.
    call.nonce = call.nonce or step.has_nonce and neap.uuid() .. neap.now_ms() or nil
    local options = {
      method = step.method,
      url = ("http://%s.invalid/ask"):format(step.host),
      headers = { caller = neap.json.encode(caller), nonce = step.has_nonce and call.nonce or nil },
      timeout_ms = plan.timeout_ms,
      accept = step.refusal == "accepted" and { 404 } or nil,
      retry = not step.retries_itself,
    }
    options[step.method == "GET" and "query" or "json"] = question
    local reply = request(options)
    return reply.status == 200 and reply.json.answer or reply.status
  end

  return self
end

return world
