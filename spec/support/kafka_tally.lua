-- The job that scripts/dev/chaos runs, its input, and the independent count that judges it.
--
-- Each record's value is its number among its key's records. So an output "KEY COUNT NUMBER" shows by itself whether
-- the store was exact at that moment.
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

local tally = {}

local KEYS = 10007

local TASK = [[
-- Edition %d
local Count = {}
local started = 0
function Count:init(context)
  started = started + 1
  assert(started ~= %d, "this edition is broken")
  self.totals = context.task:store "totals"
  self.report = context.job.config:get_boolean("app.report", false)
end
function Count:process(envelope, collector)
  local total = (self.totals:get(envelope.key) or 0) + 1
  self.totals:put(envelope.key, total)
  collector:send("output", envelope.key, total .. " " .. envelope.value)
end
function Count:close()
  if not self.report then return end
  for key, total in self.totals:all() do print(("total %%s %%d"):format(key, total)) end
end
return Count
]]

-- The task's source. Its `init` raises for the container's `failing_task`th task, if that is given.
function tally.task(edition, failing_task)
  return TASK:format(edition, failing_task or 0)
end

local Tally = {}
Tally.__index = Tally

function tally.create(broker, partitions, config)
  local job = kafka.job { broker = broker, partitions = partitions, task = tally.task(0), stores = { totals = {} },
    outputs = { output = { value = "string" } }, config = config }
  return setmetatable({ job = job, expected = {}, fed = 0 }, Tally)
end

-- The next `count` lines of input, which the caller must produce.
function Tally:lines(count)
  local lines, expected = {}, self.expected
  for i = 1, count do
    local key = "k" .. math.random(KEYS)
    expected[key] = (expected[key] or 0) + 1
    lines[i] = key .. "\t" .. expected[key]
  end
  self.fed = self.fed + count
  return lines
end

local function assert_same_counts(what, expected, found)
  for key, count in pairs(expected) do
    if found[key] ~= count then error(("%s has %s for %s, not %d"):format(what, found[key], key, count), 0) end
  end
  for key in pairs(found) do
    if not expected[key] then error(("%s has %s, which was never sent"):format(what, key), 0) end
  end
end

-- Restores the state from the changelog alone, and compares it. No container may be running.
function Tally:check_state()
  local log = self.job:finish { "--state-dir", command.folder(), ["app.report"] = true }.stderr
  assert_same_counts("the state", self.expected, kafka.totals(log))
end

-- Reads the committed output. It must be exact and in order, with no gap; returns how many records were repeats.
function Tally:check_output()
  local reached, repeats = {}, 0
  local output = self.job.broker:kcat { "-C", "-e", "-q", "-t", self.job.topics.output, "-f", "%k %s\n" }
  for key, total, number in output:gmatch "(%S+) (%d+) (%d+)\n" do
    if total ~= number then error(("record %s of %s was counted as %s"):format(number, key, total), 0) end
    local ahead = tonumber(number) - (reached[key] or 0)
    if ahead > 1 then error(("the output for %s jumps from %d to %s"):format(key, reached[key] or 0, number), 0) end
    if ahead == 1 then reached[key] = tonumber(number) else repeats = repeats + 1 end
  end
  assert_same_counts("the output", self.expected, reached)
  return repeats
end

return tally
