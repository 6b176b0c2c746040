-- Jobs on a real Kafka, for specs. Names are unique, so spec files can share a broker. Put
-- `after_each(command.clean_up)` in each file.
--
--   local job = kafka.job { task = source, partitions = 2, stores = { totals = {} } }
--   job:produce("input", { "key\tvalue" })
--   job:finish()
--   job:values "output"
local admin = require "spec.support.kafka_admin"
local command = require "spec.support.command"
local http = require "socket.http"
local uv = require "luv"

local kafka = {}

local SCRIPT = "scripts/dev/kafka"
local LOOK_EVERY_MS = 40 -- Each look is a connection, or a process.

function kafka.unique(stem)
  return ("%s-%x"):format(stem, ("I6"):unpack(uv.random(6)))
end

-- Brokers

local Broker = {}
Broker.__index = Broker

-- `folder` is its NEAP_KAFKA_DIR, if that is known.
function kafka.attach(address, folder)
  return setmetatable({ address = address, folder = folder, admin = admin(address) }, Broker)
end

local shared

-- The broker in $NEAP_BROKERS.
function kafka.broker()
  shared = shared or kafka.attach(assert(os.getenv "NEAP_BROKERS", "set NEAP_BROKERS, or run scripts/dev/test"),
    os.getenv "NEAP_KAFKA_DIR")
  return shared
end

local function control(folder, arguments, properties)
  local env = { NEAP_KAFKA_DIR = folder or false, NEAP_KAFKA_PROPERTIES = properties or false }
  local result = command.run(arguments, { program = SCRIPT, env = env, timeout_ms = 600000 })
  assert(result.status == 0, result.stdout .. result.stderr)
  return result.stdout
end

-- A broker of the caller's own, who must `destroy` it. See scripts/dev/kafka for what `properties` may hold.
function kafka.start_broker(properties)
  local folder = assert(uv.fs_mkdtemp(uv.os_tmpdir() .. "/neap-broker-XXXXXX"))
  local file = properties and command.write(command.folder() .. "/broker.properties", properties)
  return kafka.attach(control(folder, "start", file):match "(%S+)%s*$", folder)
end

function Broker:stop() control(self.folder, { "stop", "--keep" }) end
function Broker:start() control(self.folder, "start") end
function Broker:destroy() control(self.folder, "stop") end

-- Such as "STOP" and "CONT", which take the broker away and bring it back at once.
function Broker:signal(name)
  assert(uv.kill(tonumber(command.read(self.folder .. "/pid")), "sig" .. name:lower()))
end

-- Its ports, as @PORT@, @CONTROLLER_PORT@, @PORT2@ and @PORT3@.
function Broker:ports()
  return command.read(self.folder .. "/ports"):match "(%d+) (%d+) (%d+) (%d+)"
end

-- The output of one of Kafka's own tools.
function Broker:tool(name, arguments)
  return control(self.folder, { "tool", name, "--bootstrap-server", self.address, arguments })
end

-- `stdin` is as for `command.spawn`.
function Broker:spawn_kcat(arguments, stdin)
  return command.spawn({ "-b", self.address, "-X", "fetch.wait.max.ms=10", "-X", "fetch.error.backoff.ms=10",
    "-X", "reconnect.backoff.ms=20", "-X", "partitioner=murmur2_random", "-X", "enable.idempotence=false",
    "-X", "max.in.flight=1", "-X", "queued.min.messages=10000000", "-X", "queued.max.messages.kbytes=1000000",
    arguments }, { program = "kcat", stdin = stdin })
end

function Broker:kcat(arguments, stdin)
  local result = self:spawn_kcat(arguments, stdin):wait(600000)
  assert(result.status == 0, result.stderr)
  return result.stdout
end

-- Each line is "KEY<tab>VALUE", or a value alone. `arguments` are more for kcat, such as { "-p", 1 }.
function Broker:produce(topic, lines, arguments)
  self:kcat({ "-P", "-t", topic, "-K", "\t", arguments or {} }, table.concat(lines, "\n") .. "\n")
end

-- One line for each committed record, in kcat's `format`; by default, its value.
function Broker:consume(topic, format, arguments)
  return command.lines(self:kcat { "-C", "-e", "-q", "-t", topic, "-f", (format or "%s") .. "\n", arguments or {} })
end

-- Writes to a topic in a transaction, and leaves it open. The result's `abort` and `commit` end it. `count` (1)
-- is how many of its 1,000 records to wait for, and `arguments` are more for kcat.
function Broker:open_transaction(topic, partition, count, arguments)
  local id = kafka.unique "transaction"
  local function start()
    return self:spawn_kcat({ "-P", "-t", topic, "-p", partition, "-K", "\t", "-X", "transactional.id=" .. id,
      "-X", "enable.idempotence=true", "-X", "transaction.timeout.ms=600000", "-m", 60, arguments or {} }, true)
  end
  local function finish(process)
    process:close_stdin()
    assert(process:wait().status == 0, process:stderr())
  end
  local function last() return self.admin:ends(topic, partition + 1)[partition] end

  local before, process = last(), start()
  process:write(("uncommitted\t0\n"):rep(1000)) -- kcat reads whole blocks.
  kafka.await(process, function() return last() >= before + (count or 1) end, "an open transaction")
  return {
    commit = function() finish(process) end,
    abort = function()
      process:kill()
      finish(start())
    end,
  }
end

-- How often the group has rebalanced, by the broker's own log since it last started.
function Broker:generation(group)
  local log = assert(command.read(assert(self.folder, "set NEAP_KAFKA_DIR") .. "/broker.log"))
  local latest
  for generation in log:gmatch("Stabilized group " .. group:gsub("%p", "%%%0") .. " generation (%d+)") do
    latest = generation
  end
  return assert(tonumber(latest), "the group has never formed")
end

-- Jobs

local Job = {}
Job.__index = Job

local function source_of(value)
  if type(value) ~= "table" then return ("%q"):format(value) end
  local fields = {}
  for name, inner in pairs(value) do fields[#fields + 1] = ("[%q] = %s"):format(name, source_of(inner)) end
  return "{ " .. table.concat(fields, ", ") .. " }"
end

-- Writes a job and creates its topics. `description` is a descriptor without a name, except that:
--   task, streams  are source text, saved as task.lua; `files` maps further file names to their contents
--   inputs         defaults to { input = {} }, and `outputs` to { output = {} }
--   partitions     (1) sizes all topics; a stream or table may have `partitions` of its own, and a `topic_config`
--   broker         defaults to the shared one
-- A stream or table that names its `topic` is left alone, and so are tables of a store or a module.
function kafka.job(description)
  local job = setmetatable({ name = kafka.unique "job", broker = description.broker or kafka.broker(), topics = {},
    partitions = {}, folder = command.folder(description.files) }, Job)
  job.group, job.admin, job.state = job.name .. "-1", job.broker.admin, job.folder .. "/state"
  job.address = job.broker.address

  local descriptor = { name = job.name, inputs = { input = {} }, outputs = { output = {} } }
  for name, value in pairs(description) do descriptor[name] = value end
  descriptor.partitions, descriptor.broker, descriptor.files = nil, nil, nil
  local code = description.streams and "streams" or "task"
  command.write(job.folder .. "/task.lua", description[code])
  descriptor[code] = "task"

  for _, kind in ipairs { "inputs", "outputs", "tables" } do
    local streams = descriptor[kind] and {}
    for id, given in pairs(descriptor[kind] or {}) do
      local stream = {}
      for name, value in pairs(given) do stream[name] = value end
      job.partitions[id] = stream.partitions or description.partitions or 1
      if stream.topic == nil and not stream.store and not stream.module then
        stream.topic = job.name .. "-" .. id
        job.admin:create_topic(stream.topic, job.partitions[id], stream.topic_config)
      end
      job.topics[id], streams[id] = stream.topic, stream
      stream.partitions, stream.topic_config = nil, nil
    end
    descriptor[kind] = streams
  end
  job.descriptor = descriptor
  job:save()
  return job
end

-- Writes job.lua again, after a change to `job.descriptor`.
function Job:save()
  command.replace(self.folder .. "/job.lua", 'return require("neap").application ' .. source_of(self.descriptor))
end

function Job:changelog(store)
  return ("%s-%s-changelog"):format(self.group, store)
end

-- Its later containers call the functions of this C file in place of their libraries'.
function Job:preload(source)
  local library = self.folder .. "/preloaded.so"
  kafka.assert_ends(0, command.run({ "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library, source }, { program = "cc" }))
  self.env = { LD_PRELOAD = library, ASAN_OPTIONS = "verify_asan_link_order=0" }
end

-- Starts a container. `settings` maps config keys to values, and its list part holds further arguments. Sessions are
-- short, so that a killed container is soon missed.
function Job:spawn(settings)
  local arguments = { "run", self.folder, "--brokers", self.address, "--state-dir", self.state,
    "--set", "kafka.consumer.session.timeout.ms=3000", "--set", "kafka.consumer.heartbeat.interval.ms=100" }
  table.move(settings or {}, 1, #(settings or {}), #arguments + 1, arguments)
  for key, value in pairs(settings or {}) do
    if type(key) == "string" then arguments[#arguments + 1] = { "--set", key .. "=" .. tostring(value) } end
  end
  return command.spawn(arguments, { env = self.env })
end

local function with(arguments, settings)
  local all = { arguments }
  for key, value in pairs(settings or {}) do all[type(key) == "string" and key or key + 1] = value end
  return all
end

-- Starts a container with an admin port. The process gains `get(path)`, which gives the body and the HTTP status,
-- `report()` for /status, and `metric(name)`, the sum of a metric's series.
function Job:watch(settings)
  local process = self:spawn(with({ "--admin", "0" }, settings))
  local url = process:wait_until(function() return process:stderr():match "http://127%.0%.0%.1:%d+" end, "the port")
  function process.get(path) return http.request(url .. path) end
  function process.report() return require("neap").json.decode((process.get "/status")) end
  function process.metric(name)
    local sum
    for value in process.get("/metrics"):gmatch("\n" .. name .. "%f[{ ]%S* (%S+)") do sum = (sum or 0) + value end
    return sum
  end
  return process
end

-- Waits until some task of such a process, or the container, has waited `seconds` for `cause`. Returns that wait.
function kafka.await_wait(process, cause, seconds)
  return kafka.await(process, function()
    local report = process.report()
    for _, waiter in ipairs { report, table.unpack(report.tasks) } do
      local wait = waiter.waiting_for
      if type(wait) == "table" and wait.cause == cause and wait.seconds >= seconds then return wait end
    end
  end, ("a wait of %d s for %s"):format(seconds, cause), 60000 + seconds * 1000)
end

-- Expects all that shows a stall: /status, the metric, /readyz, and a warning with `text` in it.
function kafka.assert_stall(process, cause, text)
  local wait = kafka.await_wait(process, cause, 30)
  assert(wait.detail:find(text, 1, true), wait.detail)
  assert(process.metric "neap_stalled_seconds" >= 30, "the metric shows no stall")
  assert(select(2, process.get "/readyz") == 503, "it is ready")
  assert(process:stderr():find("WARN +stalled: [^\n]*" .. text:gsub("%p", "%%%0")), process:stderr())
end

function kafka.await_lag(process, lag)
  kafka.await(process, function() return process.metric "neap_lag_messages" == lag and process.report().lag == lag end,
    "a lag of " .. lag, 15000) -- The promise is 10 s.
end

function kafka.await_ready(process)
  kafka.await(process, function() return select(2, process.get "/readyz") == 200 end, "readiness")
end

-- Runs it with `--until end`, and returns { status = , stdout = , stderr = }.
function Job:run(settings)
  return self:spawn(with({ "--until", "end" }, settings)):wait()
end

-- The same, and it must succeed.
function Job:finish(settings)
  local result = self:run(settings)
  assert(result.status == 0, ("the job ended with status %d:\n%s"):format(result.status, result.stderr))
  return result
end

function Job:produce(id, lines, arguments) self.broker:produce(self.topics[id], lines, arguments) end
function Job:values(id, format, arguments) return self.broker:consume(self.topics[id], format, arguments) end

-- These map partitions to offsets.
function Job:ends(id) return self.admin:ends(self.topics[id], self.partitions[id]) end
function Job:committed(id) return self.admin:committed(self.group, self.topics[id], self.partitions[id]) end

function kafka.sum(offsets)
  local sum = 0
  for _, offset in pairs(offsets) do sum = sum + offset end
  return sum
end

-- How far the checkpoints are behind the ends of all inputs.
function Job:lag()
  local lag = 0
  for id in pairs(self.descriptor.inputs) do lag = lag + kafka.sum(self:ends(id)) - kafka.sum(self:committed(id)) end
  return lag
end

-- Like `process:wait_until`, for a condition that asks the broker.
function kafka.await(process, condition, what, timeout_ms)
  return process:wait_until(function() return condition() or command.sleep(LOOK_EVERY_MS) end, what, timeout_ms)
end

-- Each of these fails at once if `process` ends first.
function Job:await_checkpoint(process, timeout_ms)
  kafka.await(process, function() return self:lag() == 0 end, "a checkpoint at the inputs' ends", timeout_ms)
end

function Job:await_members(process, count)
  kafka.await(process, function()
    local state, members = self.admin:group(self.group)
    return state == "Stable" and members == count
  end, ("a stable group of %d"):format(count))
end

function Job:await_values(process, id, count, format)
  return kafka.await(process, function()
    local values = self:values(id, format)
    return #values >= count and values
  end, ("%d records in %s"):format(count, id))
end

-- Expects a run's exit status, and each further text in its log.
function kafka.assert_ends(status, result, ...)
  assert(result.status == status, ("it ended with status %d, not %d:\n%s"):format(result.status, status, result.stderr))
  for _, text in ipairs { ... } do
    assert(result.stderr:find(text, 1, true), ("the log lacks '%s':\n%s"):format(text, result.stderr))
  end
end

-- Tasks

kafka.FORWARD = [[
return { process = function(self, envelope, collector) collector:forward("output", envelope) end }
]]

-- Needs the store `totals`. It sends each key's count so far, and logs all that it holds when it closes.
kafka.COUNT = [[
local Count = {}
function Count:init(context)
  self.totals = context.task:store "totals"
  print("started " .. context.task.model.name)
end
function Count:process(envelope, collector)
  if envelope.raw_value == nil then return self.totals:delete(envelope.key) end
  local total = (self.totals:get(envelope.key) or 0) + 1
  self.totals:put(envelope.key, total)
  collector:send("output", envelope.key, total)
end
function Count:close()
  for key, total in self.totals:all() do print(("total %s %d"):format(key, total)) end
end
return Count
]]

-- What COUNT's stores held when its tasks last closed, from the log of a run.
function kafka.totals(log)
  local totals = {}
  for key, total in log:gmatch "total (%S+) (%d+)" do totals[key] = tonumber(total) end
  return totals
end

-- Lines for `produce` that spread `count` records over `keys` keys, and adds them to the counts in `expected`.
function kafka.keyed_lines(count, keys, expected)
  local lines = {}
  for i = 1, count do
    local key = "k" .. i % keys
    lines[i] = key .. "\t" .. i
    if expected then expected[key] = (expected[key] or 0) + 1 end
  end
  return lines
end

return kafka
