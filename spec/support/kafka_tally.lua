-- The job that scripts/dev/chaos runs, its input, and the independent count that judges it.
--
-- Each record's value is its number among its key's records. So an output "KEY COUNT NUMBER" shows by itself whether
-- the store was exact at that moment.
local kafka = require "spec.support.kafka"

local tally = { WRITER = "tally-writer" } -- The client id that writes the input.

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

-- The same count in a graph. Each partition_by moves a key's records to some other task, where they stay in order.
local GRAPH = [[
local Count = require "count"
return function(graph)
  local stream = graph:input "input"
  for hop = 1, %d do
    stream = stream:partition_by("hop-" .. hop, function(_, key) return key .. "!" end)
  end
  stream:sink {
    init = Count.init,
    close = Count.close,
    apply = function(self, value, key, collector)
      Count.process(self, { key = key:match "^[^!]*", value = value }, collector)
    end,
  }
end
]]

local Tally = {}
Tally.__index = Tally

-- An input topic, which any number of jobs may count, after so many `repartitions` if that is given.
function tally.create(broker, partitions, repartitions)
  local topic = kafka.unique "input"
  broker.admin:create_topic(topic, partitions)
  return setmetatable({ broker = broker, topic = topic, partitions = partitions, repartitions = repartitions or 0,
    expected = {}, fed = 0 }, Tally)
end

function Tally:job(config)
  local job = { broker = self.broker, partitions = self.partitions, stores = { totals = {} },
    inputs = { input = { topic = self.topic } }, outputs = { output = { value = "string" } }, config = config }
  if self.repartitions > 0 then
    job.streams, job.files = GRAPH:format(self.repartitions), { ["count.lua"] = tally.task(0) }
  else
    job.task = tally.task(0)
  end
  return kafka.job(job)
end

-- The writer must outlast every fault, and get round a frozen broker sooner than the jobs do.
local WRITER = { "enable.idempotence=true", "client.id=" .. tally.WRITER, "message.timeout.ms=0",
  "socket.timeout.ms=2000", "request.timeout.ms=2000", "topic.metadata.refresh.interval.ms=1000",
  "metadata.max.age.ms=900000", "reconnect.backoff.max.ms=500", "queue.buffering.max.messages=10000000" }

-- Writes the next `count` records. The last few may be held back until more come, or `flush`.
function Tally:feed(count)
  if count <= 0 then return end
  if not self.writer then
    local arguments = { "-P", "-E", "-t", self.topic, "-K", "\t" }
    for _, setting in ipairs(WRITER) do arguments[#arguments + 1] = { "-X", setting } end
    self.writer = self.broker:spawn_kcat(arguments, true)
  end
  local lines, expected = {}, self.expected
  for i = 1, count do
    local key = "k" .. math.random(KEYS)
    expected[key] = (expected[key] or 0) + 1
    lines[i] = key .. "\t" .. expected[key] .. "\n"
  end
  self.fed = self.fed + count
  if self.writer.status then error("the input's writer ended:\n" .. self.writer:stderr(), 0) end
  self.writer:write(table.concat(lines))
end

function Tally:ends() return self.broker.admin:ends(self.topic, self.partitions) end

-- Waits until the topic has just what was fed, so that no job is blamed for the writer's fault.
function Tally:flush()
  if not self.writer then return end
  self.writer:close_stdin()
  assert(self.writer:wait().status == 0, self.writer:stderr())
  self.writer = nil
  local written = kafka.sum(self:ends())
  if written ~= self.fed then error(("the input has %d records, not %d"):format(written, self.fed), 0) end
end

local function assert_same_counts(what, expected, found)
  for key, count in pairs(expected) do
    if found[key] ~= count then error(("%s has %s for %s, not %d"):format(what, found[key], key, count), 0) end
  end
  for key in pairs(found) do
    if not expected[key] then error(("%s has %s, which was never sent"):format(what, key), 0) end
  end
end

-- `log` is that of a container that had every task, and `app.report=true`.
function Tally:check_state(log)
  assert_same_counts("the state", self.expected, kafka.totals(log))
end

-- Reads the committed output. It must be exact and in order, with no gap; returns how many records were repeats.
function Tally:check_output(job)
  local reached, repeats = {}, 0
  local output = self.broker:kcat { "-C", "-e", "-q", "-t", job.topics.output, "-f", "%k %s\n" }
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
