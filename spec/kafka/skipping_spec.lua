local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local uv = require "luv"

local function numbers(from, to)
  local lines = {}
  for number = from, to do lines[#lines + 1] = tostring(number) end
  return lines
end

local function sorted_output(job)
  local values = job:values "output"
  table.sort(values, function(a, b) return tonumber(a) < tonumber(b) end)
  return values
end

describe("reading from Kafka", function()
  after_each(command.clean_up)

  -- From 2.1.0 to 2.13.0, reaching the end of a partition moves librdkafka's position past the record that comes next.
  it("skips nothing while a busy task keeps meeting the ends of its partitions", function()
    local job = kafka.job { partitions = 8, config = { ["task.commit.ms"] = 200 }, task = [[
      return { process = function(self, envelope, collector)
        require("socket").sleep(0.002)
        collector:forward("output", envelope)
      end }]] }
    local writer = kafka.job { outputs = { output = { topic = job.topics.input } }, config = { ["task.window.ms"] = 6 },
      task = [[
        return { process = function() end, window = function(self, collector, coordinator)
          self.sent = (self.sent or 0) + 1
          collector:send("output", tostring(self.sent), self.sent)
          if self.sent == 600 then coordinator:shutdown(require("neap").ALL_TASKS_IN_CONTAINER) end
        end }]] }
    local process = job:spawn()
    process:wait_for_log "assigned"
    kafka.assert_ends(0, writer:spawn():wait())
    job:await_checkpoint(process)
    assert.are.same(numbers(1, 600), sorted_output(job))
  end)

  it("stops, and loses nothing, if the library takes a record for a transaction marker", function()
    local job = kafka.job { task = kafka.FORWARD, config = { ["task.commit.ms"] = 20 } }
    job:produce("input", { "1", "2" })
    job:preload "spec/support/lying_position.c"
    local process = job:spawn()
    kafka.await(process, function() return job:committed "input"[0] == 3 end, "a checkpoint past the next record")
    job:produce("input", { "3", "4" })
    kafka.assert_ends(1, process:wait(20000), "passed over offset 2 in partition 0 of the topic '" .. job.topics.input)

    job.env = nil
    job:finish()
    assert.are.same({ "1", "2", "3", "4" }, job:values "output")
  end)

  it("stops at a batch that was damaged on the broker, and names its offset", function()
    local job = kafka.job { task = kafka.FORWARD }
    for _, value in ipairs { '"first"', '"second"', '"third"' } do job:produce("input", { value }) end
    local path = ("%s/data/%s-0/%020d.log"):format(job.broker.folder, job.topics.input, 0)
    local segment = assert(uv.fs_open(path, "r+", 0))
    assert(uv.fs_write(segment, "S", command.read(path):find("second", 1, true) - 1))
    uv.fs_close(segment)

    kafka.assert_ends(1, job:run(), ("partition 0 of the topic '%s' at offset 1"):format(job.topics.input), "CRC")
    assert.is_true(kafka.sum(job:committed "input") <= 1)
    assert.not_matches("econd", table.concat(job:values "output"), 1, true)
  end)

  it("reads on through the empty batches that compaction leaves of idempotent producers", function()
    -- Each batch has a segment to itself, and a fetch never crosses segments. With an index of one entry, the cleaner
    -- cannot merge them.
    local job = kafka.job { task = kafka.FORWARD, inputs = { input = { topic_config = { ["cleanup.policy"] = "compact",
      ["segment.ms"] = 1, ["segment.index.bytes"] = 12, ["min.cleanable.dirty.ratio"] = "0.0" } } } }
    for number = 1, 16 do job:produce("input", { "key\t" .. number }, { "-X", "enable.idempotence=true" }) end
    job:produce("input", { "last\t17" })
    command.wait_until(function()
      return job:values("input", "%s", { "-o", 14 })[1] == "16" or command.sleep(200)
    end, "compaction")
    job:finish()
    assert.are.same({ "16", "17" }, job:values "output")
  end)

  it("holds little of a backlog that unpacks to a thousand times its size", function()
    local job = kafka.job { inputs = { input = { value = "string" } }, task = [[
      return { process = function(self, envelope)
        self.bytes = (self.bytes or 0) + #envelope.value
        if envelope.offset == 499 then print("read " .. self.bytes) end
      end }]] }
    local writer = kafka.job { outputs = { output = { topic = job.topics.input, value = "string" } },
      config = { ["kafka.compression.type"] = "zstd" }, task = [[
        return { process = function(self, envelope, collector)
          collector:send("output", nil, ("again "):rep(146000))
        end }]] }
    writer:produce("input", numbers(1, 500))
    writer:finish()

    job.env = { ASAN_OPTIONS = "quarantine_size_mb=1" }
    local process = job:spawn()
    process:wait_for_log("read " .. 500 * 876000)
    assert.is_true(command.read("/proc/" .. process.pid .. "/status"):match "VmHWM:%s*(%d+)" / 1024 < 200)
  end)
end)

describe("an input that starts at \"upcoming\", and gains a partition", function()
  after_each(command.clean_up)

  local function started()
    local job = kafka.job { task = kafka.FORWARD, partitions = 2, inputs = { input = { offset_default = "upcoming" } },
      config = { ["task.commit.ms"] = 50 } }
    for partition = 0, 1 do job:produce("input", { "0" }, { "-p", partition }) end
    local process = job:spawn()
    job:await_checkpoint(process)
    return job, process
  end

  local function grow(job)
    job.admin:grow_topic(job.topics.input, 3)
    job.partitions.input = 3
    job:produce("input", numbers(1, 1000), { "-p", 2 })
  end

  it("gives all of that partition's records to a running job", function()
    local job, process = started()
    grow(job)
    job:await_checkpoint(process)
    assert.are.same(numbers(1, 1000), sorted_output(job))
  end)

  it("gives them to a job that was stopped meanwhile, and none from before its first start", function()
    local job, process = started()
    job:produce("input", { "1001" }, { "-p", 0 })
    job:await_checkpoint(process)
    process:stop()
    grow(job)
    job:finish()
    assert.are.same(numbers(1, 1001), sorted_output(job))
  end)
end)
