-- The service that a job asks. Its answer is a pure function of the question; its delays and failures are not. It also
-- checks the promises that only the outside world can see.
local json = require("neap").json
local mix = require("spec.waits.simulation.job.steps").mix

local Service = {}
Service.__index = Service

local function name_of(question)
  return ("%s %s(%s)"):format(question.call, question.step or "", question.argument or "")
end

-- Gives the status and the answer.
function Service.answer(question)
  local answer = mix(7, name_of(question))
  if not question.may_refuse or answer % 4 > 0 then return 200, answer end
  return question.may_refuse == "accepted" and 404 or 500
end

-- `weather` has seed, delay_ms, failure_rate, slow_rate and timeout_ms. `clock()` gives the time, and
-- `checkpoint(stream, task)` the committed offset.
function Service.new(weather, clock, checkpoint, count)
  return setmetatable({
    weather = weather, clock = clock, checkpoint = checkpoint, count = count,
    concurrency = {}, -- By life.
    away_until = {}, -- By host.
    attempts = {}, -- By question.
    repeats = {},
    starts = {}, -- By task: what is known of the code that last asked.
  }, Service)
end

-- An error would only reach the job, so the first is kept for `check`.
function Service:object(format, ...)
  self.objection = self.objection or ("at %d ms, " .. format):format(self.clock(), ...)
end

-- A request is cancelled when its task's code stops, which the service learns from the next that starts.
function Service:start_of(caller)
  local start, order = self.starts[caller.task], caller.life * 1000000 + caller.start
  if start and order < start.order then self:object("task %d asks from code that has stopped", caller.task) end
  if not start or order > start.order then
    start = { order = order, life = caller.life, flying = {}, last_in_lane = {}, passed = {}, posts = {},
      posts_before = {} }
    self.starts[caller.task] = start
  end
  return start
end

-- A key's order is promised within one input. After a repartition offsets are unknown, but no message may come back.
function Service:check_key(start, message)
  for id, flight in pairs(start.flying) do
    if flight.message and flight.message.key == message.key then
      self:object("%s overlaps %s, which has its key", message.id, id)
    end
  end
  local lane = message.stream .. " " .. message.key
  local last = start.last_in_lane[lane] or message
  if start.passed[message.id] or message.offset < last.offset then
    self:object("%s asks after %s, a later message with its key", message.id, last.id)
  end
  start.passed[last.id], start.last_in_lane[lane] = last.id ~= message.id, message
end

function Service:check_checkpoints(task, start)
  local offsets = {}
  for _, flight in pairs(start.flying) do
    local message = flight.message
    if message and message.offset >= 0 then
      offsets[message.stream] = offsets[message.stream] or self.checkpoint(message.stream, task) or 0
      if message.offset < offsets[message.stream] then
        self:object("a checkpoint covers %s, which is not done", message.id)
      end
    end
  end
end

-- Forgets the requests that have ended. Gives the number left, and how many of those are messages'.
local function land(start, now_ms)
  local flying, messages = 0, 0
  for name, flight in pairs(start.flying) do
    if flight.until_ms <= now_ms then
      start.flying[name] = nil
    else
      flying, messages = flying + 1, messages + (flight.message and 1 or 0)
    end
  end
  return flying, messages
end

local function parse_message(text)
  local id, stream, offset, key = text:match "(%S+) (%S+) (%S+) (%S*)"
  return { id = id, stream = stream, offset = tonumber(offset), key = key }
end

function Service:watch(caller, name, delay_ms)
  local start, now_ms = self:start_of(caller), self.clock()
  local message = caller.message and parse_message(caller.message)
  local id, until_ms = message and message.id or name, now_ms + math.min(delay_ms, self.weather.timeout_ms)
  -- A message counts once, though a request of its discarded run may still be in flight.
  if message and start.flying[id] then
    until_ms, start.flying[id] = math.max(until_ms, start.flying[id].until_ms), nil
  end

  local limit, flying, messages = self.concurrency[caller.life], land(start, now_ms)
  -- A timer is no message, and may fire while as many as are allowed run ahead.
  if flying >= (limit > 1 and limit + 1 or 1) or message and messages >= limit then
    self:object("%s is request %d in flight for task %d", name, flying + 1, caller.task)
  end
  if flying > 0 then self.count "requests in flight together" end
  if message and message.key ~= "" then self:check_key(start, message) end
  start.flying[id] = { until_ms = until_ms, message = message }
  self:check_checkpoints(caller.task, start)
end

-- A GET that followed a POST is made again if its call runs again, and sends another POST to that host.
function Service:note_repeat(caller, name, request)
  local start = self:start_of(caller)
  local before, posts = start.posts_before[name], start.posts[request.host] or 0
  if before and not (request.method == "GET" and before > 0 and posts > before) then
    table.insert(self.repeats, { name = name, is_of_message = caller.message ~= nil })
  end
  start.posts_before[name], start.posts[request.host] = posts, posts + (request.method == "POST" and 1 or 0)
end

local FAILURES = { "no connection", "time-out", 429, 502, 503, 504 }

-- The same attempt meets the same fate whatever came before it, so a case can be cut down by hand.
function Service:fate(name, attempt, host)
  local weather = self.weather
  math.randomseed(weather.seed * 1000 + attempt, mix(0, name))
  local delay_ms = math.random(0, weather.delay_ms)
  if math.random() < weather.slow_rate then delay_ms = math.random(weather.timeout_ms - 1) end
  if self.clock() < (self.away_until[host] or 0) then return delay_ms, "outage" end
  local failure = math.random() < weather.failure_rate and FAILURES[math.random(#FAILURES)] or nil
  return failure == "time-out" and weather.timeout_ms + 1 or delay_ms, failure
end

-- The stand-in for testing.start.
function Service:serve(request)
  local question = request.json or request.query
  local name = name_of(question)
  self.attempts[name] = (self.attempts[name] or 0) + 1
  local delay_ms, failure = self:fate(name, self.attempts[name], request.host)
  local is_unreachable = failure == "no connection" or failure == "outage"

  -- A remote table's requests are nobody's, since calls share them.
  if request.headers.caller then
    local caller = json.decode(request.headers.caller)
    self:note_repeat(caller, name, request)
    self:watch(caller, name, is_unreachable and 0 or delay_ms)
  end

  if failure then self.count(failure) end
  if is_unreachable then return nil, "connection refused" end
  if math.type(failure) then
    local seconds = math.random(2) == 1 and tostring(math.random(0, 2)) or nil
    if seconds then self.count "Retry-After" end
    return { status = failure, headers = { ["Retry-After"] = seconds }, delay_ms = delay_ms }
  end
  local status, answer = Service.answer(question)
  return { status = status, json = { answer = answer }, delay_ms = delay_ms }
end

function Service:in_flight()
  local flying = 0
  for _, start in pairs(self.starts) do flying = flying + land(start, self.clock()) end
  return flying
end

-- Forgets the requests that a fault has cancelled: those of lives up to this one, but for some tasks that were kept.
function Service:cancel(life, kept)
  local is_kept = {}
  for _, task in ipairs(kept or {}) do is_kept[task] = true end
  for task, start in pairs(self.starts) do
    if start.life <= life and not is_kept[task] then start.flying = {} end
  end
end

function Service:check()
  for task, start in pairs(self.starts) do
    land(start, self.clock())
    self:check_checkpoints(task, start)
  end
  if self.objection then error(self.objection, 0) end
end

return Service
