local command = require "spec.support.command"
local json = require("neap").json
local kafka = require "spec.support.kafka"

local EDITS = "../shared/data/wikipedia-edits.jsonl"

local function with_edits(name, test)
  if command.exists(EDITS) then it(name, test) else pending(name .. " (needs " .. EDITS .. ")") end
end

local function numbers(count)
  local lines = {}
  for i = 1, count do lines[i] = tostring(i) end
  return lines
end

describe("a job on Kafka", function()
  after_each(command.clean_up)

  with_edits("filters real events as it does from a file, and leaves no lag in Kafka's own tool", function()
    local job = kafka.job { partitions = 3, task = [[
      return { process = function(self, envelope, collector)
        if envelope.value.bytes then collector:send("output", envelope.value.editor, envelope.value) end
      end }]] }
    job:produce("input", command.lines(command.read(EDITS)))
    job:finish()

    local from_file = command.run { "run", job.folder, "--input", "input=" .. EDITS, "--output-format", "values" }
    for _, lines in ipairs { job:values "output", command.lines(from_file.stdout) } do
      local bytes = 0
      for _, line in ipairs(lines) do bytes = bytes + json.decode(line).bytes end
      assert.are.same({ 930, 116751 }, { #lines, bytes })
    end

    local lags = {}
    local report = job.broker:tool("consumer-groups", { "--describe", "--group", job.group })
    for lag in report:gmatch "%-input +%d+ +%d+ +%d+ +(%S+)" do lags[#lags + 1] = lag end
    assert.are.same({ "0", "0", "0" }, lags)
  end)

  with_edits("sums bytes by editor, also after its state folder is deleted", function()
    local job = kafka.job { partitions = 3, stores = { totals = {} }, task = [[
      return {
        init = function(self, context) self.totals = context.task:store "totals" end,
        process = function(self, envelope)
          local bytes = envelope.value.bytes
          if bytes then self.totals:put(envelope.key, (self.totals:get(envelope.key) or 0) + bytes) end
        end,
        close = function(self)
          for editor, bytes in self.totals:all() do print(("total %s %d"):format(editor, bytes)) end
        end,
      }]] }
    local lines = command.lines(command.read(EDITS))
    for i, line in ipairs(lines) do lines[i] = tostring(json.decode(line).editor) .. "\t" .. line end
    job:produce("input", table.move(lines, 1, 500, 1, {}))
    job:finish()
    command.remove(job.state)
    job:produce("input", table.move(lines, 501, #lines, 1, {}))

    local editors, bytes = 0, 0
    for total in job:finish().stderr:gmatch "total %S+ (%-?%d+)" do editors, bytes = editors + 1, bytes + total end
    assert.are.same({ 348, 116751 }, { editors, bytes })
  end)

  it("goes on from its checkpoint", function()
    local job = kafka.job { task = kafka.FORWARD }
    job:produce("input", { "1", "2" })
    job:finish()
    job:produce("input", { "3" })
    job:finish()
    assert.are.same({ "1", "2", "3" }, job:values "output")
  end)

  it("forwards nil, empty and null apart, with timestamps and repeated headers", function()
    local job = kafka.job { task = kafka.FORWARD }
    job:produce("input", { "a\t" }, { "-Z" })
    job:produce("input", { "b\t", "\tnull", "{}" }, { "-H", "tag=1", "-H", "tag=2", "-H", "other=3", "-H", "bare" })
    job:finish()
    assert.are.same({ "1 -1 ", "1 0 tag=1,tag=2,other=3,bare=NULL", "0 4 tag=1,tag=2,other=3,bare=NULL",
      "-1 2 tag=1,tag=2,other=3,bare=NULL" }, job:values("output", "%K %S %h"))
    assert.are.same(job:values("input", "%T %k %s"), job:values("output", "%T %k %s"))
  end)

  it("places a key where Java's producer does", function()
    local job = kafka.job { task = kafka.FORWARD, outputs = { output = { partitions = 15 } } }
    job:produce("input", { "TT0124\t1" })
    job:finish()
    assert.are.same({ "10" }, job:values("output", "%p"))
  end)

  it("reads only committed records, and checkpoints past the markers", function()
    local job = kafka.job { task = kafka.FORWARD, config = { ["task.commit.ms"] = 50 } }
    local process = job:spawn()
    job.broker:open_transaction(job.topics.input, 0).abort()
    job:produce("input", { "1", "2" }, { "-X", "transactional.id=" .. job.name, "-X", "enable.idempotence=true" })
    job:await_checkpoint(process)
    assert.are.same({ "1", "2" }, job:values "output")
  end)

  it("ends a bounded run at the offsets seen at its start", function()
    local job = kafka.job { task = [[
      return { process = function(self, envelope, collector) collector:send("output", nil, envelope.value + 1) end }]] }
    job.descriptor.outputs.output.topic = job.topics.input
    job:save()
    job:produce("input", { "1", "10" })
    job:finish()
    assert.are.same({ "1", "10", "2", "11" }, job:values "input")
    assert.are.same({ [0] = 2 }, job:committed "input")
  end)

  it("sends to a topic that the send names, and raises for one that does not exist", function()
    local job = kafka.job { outputs = { output = { topic = false } }, config = { ["task.on.error"] = "skip" }, task = [[
      return { process = function(self, envelope, collector)
        collector:forward("output", envelope, { topic = envelope.key })
      end }]] }
    local topic = kafka.unique "named"
    job.admin:create_topic(topic, 1)
    job:produce("input", { topic .. "\t1", "no-such-topic\t2", "not a name\t3", topic .. "\t4" })
    assert.matches("the topic 'no-such-topic' does not exist", job:finish().stderr, 1, true)
    assert.are.same({ "1", "4" }, job.broker:consume(topic))
  end)

  it("reads tables from topics, of its own partition or of all", function()
    local job = kafka.job { partitions = 2, tables = { own = {}, all = { global = true } }, task = [[
      return {
        init = function(self, context) self.own, self.all = context.task:table "own", context.task:table "all" end,
        process = function(self, envelope, collector)
          collector:send("output", nil, self.own:get(envelope.key) + self.all:get "k0" + self.all:get "k2")
        end,
      }]] }
    job.descriptor.tables.own.topic = job.topics.input
    job:save()
    for _, id in ipairs { "input", "all" } do job:produce(id, { "k0\t100", "k1\t20", "k2\t3" }) end
    job:finish()
    local sums = job:values "output"
    table.sort(sums)
    assert.are.same({ "106", "123", "203" }, sums)
  end)

  it("runs on beside a task that waits, without holding that task's backlog in memory", function()
    local job = kafka.job { partitions = 2, inputs = { input = { value = "string" } }, task = [[
      local neap = require "neap"
      return {
        init = function(self, context) self.gate, self.next = context.job.config:get "app.gate", 0 end,
        process = function(self, envelope, collector)
          if envelope.partition == 1 then return collector:forward("output", envelope) end
          self.open = self.open or io.open(self.gate)
          if not self.open then error(neap.retry(20)) end
          assert(envelope.offset == self.next, "out of order")
          self.next = self.next + 1
        end,
      }]] }
    local backlog, line = {}, ("x"):rep(10000)
    for i = 1, 6000 do backlog[i] = line end
    job:produce("input", backlog, { "-p", 0 })
    local process = job:spawn { ["app.gate"] = job.folder .. "/gate", ["task.commit.ms"] = 50,
      ["kafka.consumer.debug"] = "fetch" }
    for count = 1, 5 do
      job:produce("input", { "1" }, { "-p", 1 })
      job:await_values(process, "output", count)
    end
    -- A sanitizer holds on to freed memory, so what counts is how much was fetched.
    local fetched = 0
    for bytes in process:stderr():gmatch "Enqueue %d+ message%(s%) %((%d+) bytes" do fetched = fetched + bytes end
    assert.is_true(fetched > 0 and fetched < 20e6, fetched .. " of 60 million bytes")

    command.write(job.folder .. "/gate", "")
    job:await_checkpoint(process)
  end)
end)

describe("a job that lingers for a minute and never commits", function()
  after_each(command.clean_up)

  local function lingering(task)
    return kafka.job { task = task or kafka.FORWARD,
      config = { ["kafka.producer.linger.ms"] = 60000, ["task.commit.ms"] = -1 } }
  end

  it("flushes a lone message when it goes idle, and commits no offset", function()
    local job = lingering()
    local process = job:spawn()
    for count = 1, 3 do
      job:produce("input", { "1" })
      kafka.await(process, function() return job:ends "output"[0] == count end, "the output", 30000)
    end
    assert.are.equal(0, process:stop().status)
    assert.are.same({}, job:committed "input")
  end)

  it("holds the message back without task.flush.on.idle, until it stops", function()
    local job = lingering [[
      return { process = function(self, envelope, collector)
        collector:forward("output", envelope)
        print "processed"
      end }]]
    job:produce("input", { "1" })
    local process = job:spawn { ["task.flush.on.idle"] = false }
    process:wait_for_log "processed"
    command.sleep(1000)
    assert.are.same({ [0] = 0 }, job:ends "output")
    assert.are.equal(0, process:stop().status)
    assert.are.same({ "1" }, job:values "output")
  end)

  it("sends a backlog in large batches", function()
    local job = lingering()
    job:produce("input", numbers(100000))
    local log = job:finish { ["kafka.producer.debug"] = "msg" }.stderr
    local batches, records = 0, 0
    for count in log:gmatch "Produce MessageSet with (%d+) message" do
      batches, records = batches + 1, records + count
    end
    assert.are.equal(100000, records)
    assert.is_true(batches <= 50, batches .. " batches")
    assert.are.same(numbers(100000), job:values "output")
  end)
end)

describe("a job that never flushes and never commits", function()
  after_each(command.clean_up)

  it("sends at linger.ms, also after a quiet spell", function()
    local job = kafka.job { task = kafka.FORWARD,
      config = { ["task.commit.ms"] = -1, ["task.flush.on.idle"] = false, ["kafka.producer.linger.ms"] = 20 } }
    local process = job:spawn()
    -- Left to librdkafka's own linger of five seconds, these would take a minute.
    local sent = 0
    kafka.await(process, function()
      if job:ends "output"[0] < sent then return false end
      command.sleep(60)
      sent = sent + 1
      job:produce("input", { "1" })
      return sent > 12
    end, "twelve lone messages", 40000)
    assert.are.equal(0, process:stop().status)
  end)
end)

describe("an idle container", function()
  after_each(command.clean_up)

  it("sleeps", function()
    local job = kafka.job { task = kafka.COUNT, partitions = 4, stores = { totals = {} } }
    job:produce("input", kafka.keyed_lines(100, 10))
    local process = job:spawn { ["job.guarantee"] = "exactly_once", ["kafka.consumer.heartbeat.interval.ms"] = 1000 }
    job:await_checkpoint(process)

    -- Wake-ups, unlike CPU time, do not depend on the machine or the build. A thread that spins never sleeps, so
    -- it shows in the time alone.
    local function usage()
      local wakeups, threads = 0, "/proc/" .. process.pid .. "/task/"
      for _, thread in ipairs(command.lines(command.shell("ls " .. threads).stdout)) do
        wakeups = wakeups + (command.read(threads .. thread .. "/status") or ""):match "\nvoluntary_%S+%s+(%d+)"
      end
      local stat = command.read("/proc/" .. process.pid .. "/stat")
      local user, system = stat:match("%) " .. ("%S+ "):rep(11) .. "(%d+) (%d+)")
      return wakeups, (user + system) * 10, command.now_ms()
    end
    local wakeups, cpu_ms, began_ms = usage()
    command.sleep(2000)
    local later_wakeups, later_cpu_ms, ended_ms = usage()
    local rate = (later_wakeups - wakeups) * 1000 / (ended_ms - began_ms)
    assert.is_true(rate < 150, rate .. " wake-ups a second")
    assert.is_true(later_cpu_ms - cpu_ms < (ended_ms - began_ms) / 10, later_cpu_ms - cpu_ms .. " ms of CPU")
  end)
end)
