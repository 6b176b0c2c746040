-- A job that asks a loopback service about each message, 256 at a time, and a serial model that judges it.
--
--   local run = enrichment.start { partitions = 2, config = { ["job.guarantee"] = "exactly_once" } }
--   run:feed(1000)
--   local process = run.job:spawn()
--   run:assert_exact(process)
local command = require "spec.support.command"
local compare = require "spec.support.compare_lines"
local http_service = require "spec.support.http_service"
local kafka = require "spec.support.kafka"

local enrichment = { CONCURRENCY = 256 }

local KEYS = 5000 -- Most windows hold some key twice.

-- Every tenth message also reads and writes an entry that all keys share, so calls that ran ahead conflict.
local TASK = [[
local http = require("neap").http
local Enrich = { close = require("count").close }
local trace = assert(io.open(os.getenv "TRACES" .. "/" .. io.lines("/proc/self/stat", "n")(), "a")) -- Named by its pid.
trace:setvbuf "line"
function Enrich:init(context)
  self.totals = context.task:store "totals"
  self.url, self.timeout_ms = context.job.config:get "app.url", tonumber(context.job.config:get "app.timeout.ms")
end
function Enrich:process(envelope, collector)
  local number, shared = envelope.value, envelope.partition .. "/shared"
  local total, tenths = self.totals:get(envelope.key) or 0, number % 10 == 0 and (self.totals:get(shared) or 0)
  trace:write("asks ", number, "\n")
  local reply = http.get(self.url .. "/" .. number, { timeout_ms = self.timeout_ms })
  trace:write("has ", number, "\n")
  total = total + tonumber(reply.json.path:sub(2))
  self.totals:put(envelope.key, total)
  if tenths then self.totals:put(shared, tenths + 1) end
  collector:send("output", envelope.key, ("%d %d %s"):format(number, total, tenths))
end
return Enrich
]]

local Run = {}
Run.__index = Run

function enrichment.start(options)
  local service = http_service.start { delay_ms = 50 }
  local config = { ["task.max.concurrency"] = enrichment.CONCURRENCY, ["task.commit.ms"] = 100,
    ["app.url"] = service.url, ["app.timeout.ms"] = 120000 }
  for key, value in pairs(options.config) do config[key] = value end
  local job = kafka.job { task = TASK, files = { ["count.lua"] = kafka.COUNT }, stores = { totals = {} },
    partitions = options.partitions, outputs = { output = { value = "string", partitions = 1 } }, config = config }
  job.env = { TRACES = command.folder() }
  return setmetatable({ job = job, service = service, fed = 0, totals = {}, outputs = {} }, Run)
end

-- Writes `count` messages to each partition, and works out what they give when they run one by one.
function Run:feed(count)
  local totals = self.totals
  for partition = 0, self.job.partitions.input - 1 do
    local lines, shared = {}, partition .. "/shared"
    for i = 1, count do
      local key, number = ("%d/k%d"):format(partition, math.random(KEYS)), self.fed + i
      local tenths = number % 10 == 0 and (totals[shared] or 0)
      totals[key] = (totals[key] or 0) + number
      if tenths then totals[shared] = tenths + 1 end
      lines[i], self.outputs[number] = key .. "\t" .. number, ("%s %d %d %s"):format(key, number, totals[key], tenths)
    end
    self.job:produce("input", lines, { "-p", partition })
    self.fed = self.fed + count
  end
end

function Run:committed() return kafka.sum(self.job:committed "input") end

-- How many of a container's calls have asked the service and had no reply, by their own account.
function Run:waiting(process)
  local trace, latest, count = command.read(self.job.env.TRACES .. "/" .. process.pid), {}, 0
  for event, number in trace:gmatch "(%a+) (%d+)\n" do latest[number] = event end
  for _, event in pairs(latest) do count = count + (event == "asks" and 1 or 0) end
  return count
end

local function assert_serial_order(lines)
  local latest = {}
  for _, line in ipairs(lines) do
    local partition, number = line:match "^(%d+)/%S+ (%d+)"
    if tonumber(number) <= (latest[partition] or 0) then error(("'%s' follows %d"):format(line, latest[partition])) end
    latest[partition] = tonumber(number)
  end
end

-- Lets these containers finish, and stops them. Then it judges the output, and the state that the changelog holds.
function Run:assert_exact(...)
  local job, may_repeat = self.job, self.job.descriptor.config["job.guarantee"] ~= "exactly_once"
  job:await_checkpoint((...))
  for _, process in ipairs { ... } do process:signal "TERM" end
  for _, process in ipairs { ... } do kafka.assert_ends(0, process:wait()) end
  local outputs = job:values("output", "%k %s")
  compare("the output", self.outputs, outputs, may_repeat)
  if not may_repeat then assert_serial_order(outputs) end

  local function entries(totals)
    local lines = {}
    for key, total in pairs(totals) do lines[#lines + 1] = key .. " " .. total end
    return lines
  end
  command.remove(job.state)
  compare("the state", entries(self.totals), entries(kafka.totals(job:finish().stderr)))
end

return enrichment
