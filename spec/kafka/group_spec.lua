local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

-- Sends each record's value, with the task that saw it.
local WITNESS = [[
  return {
    init = function(self, context)
      self.name = context.task.model.name
      print("started " .. self.name)
    end,
    process = function(self, envelope, collector)
      collector:send("output", nil, ("%s/%d/%s by %s"):format(envelope.stream, envelope.partition, envelope.raw_value,
        self.name))
    end,
  }]]

local function witnessed(inputs)
  return kafka.job { task = WITNESS, inputs = inputs, outputs = { output = { value = "string" } },
    config = { ["task.commit.ms"] = 100, ["kafka.topic.metadata.refresh.interval.ms"] = 200 } }
end

local function set_of(lines)
  local set = {}
  for _, line in ipairs(lines) do set[line] = true end
  return set
end

-- Writes `value` to every partition of every input, and notes what its witness must say.
local function feed(job, value, expected)
  local writers = {}
  for id in pairs(job.descriptor.inputs) do
    for partition = 0, job.partitions[id] - 1 do
      writers[#writers + 1] = job.broker:spawn_kcat({ "-P", "-t", job.topics[id], "-p", partition }, value .. "\n")
      expected[("%s/%d/%s by Partition %d"):format(id, partition, value, partition)] = true
    end
  end
  for _, writer in ipairs(writers) do assert.are.equal(0, writer:wait().status) end
end

describe("containers that share a job", function()
  after_each(command.clean_up)

  it("keep partition N of both inputs in one task, and lose nothing, as they join, leave and die", function()
    local job, expected = witnessed { left = { partitions = 4 }, right = { partitions = 6 } }, {}
    local first = job:spawn()
    feed(job, "alone", expected)
    local second, third = job:spawn(), job:spawn()
    feed(job, "joining", expected)
    second:wait_for_log "started"
    third:wait_for_log "started"
    feed(job, "three", expected)
    job:await_checkpoint(first)

    second:signal "TERM"
    feed(job, "leaving", expected)
    assert.are.equal(0, second:wait().status)
    feed(job, "dying", expected)
    first:kill()
    feed(job, "dead", expected)
    job:await_checkpoint(third)
    assert.are.same(expected, set_of(job:values "output"))
  end)

  it("hand tasks over without repeating or losing a record, while they commit all the time", function()
    local job = kafka.job { task = kafka.FORWARD, partitions = 4, config = { ["task.commit.ms"] = 1 } }
    local steady = job:spawn()
    local writer = job.broker:spawn_kcat({ "-P", "-t", job.topics.input, "-K", "\t" }, true)
    steady:wait_for_log "assigned"
    local sent = 0
    local function while_writing(condition)
      steady:wait_until(function()
        writer:write(table.concat(kafka.keyed_lines(200, 20), "\n") .. "\n")
        sent = sent + 200
        return condition()
      end)
    end
    for round = 1, 3 do
      local passing = job:spawn()
      while_writing(function() return passing:count_log "assigned" > 0 end)
      passing:signal "TERM"
      while_writing(function() return steady:count_log "assigned" > round end)
      assert.are.equal(0, passing:wait().status)
    end
    writer:close_stdin()
    writer:wait()
    job:await_checkpoint(steady)
    assert.are.equal(0, steady:count_log "lost partition", steady:stderr())
    assert.are.equal(sent, kafka.sum(job:ends "output"))
  end)

  it("stay in the group through a call that blocks for longer than max.poll.interval.ms", function()
    local job = kafka.job { config = { ["task.commit.ms"] = 50 }, task = [[
      return { process = function(self, envelope, collector)
        require("socket").sleep(envelope.value)
        collector:forward("output", envelope)
      end }]] }
    local process = job:spawn { ["kafka.consumer.max.poll.interval.ms"] = 3000 }
    job:await_members(process, 1)
    local generation = job.broker:generation(job.group)
    job:produce("input", { "4.5", "0" })
    job:await_checkpoint(process)
    assert.are.same({ "4.5", "0" }, job:values "output")
    assert.are.equal(generation, job.broker:generation(job.group))
  end)

  it("restart without a rebalance when they have a processor.id, and refuse to share one", function()
    local job = kafka.job { task = kafka.FORWARD, config = { ["task.commit.ms"] = 50, ["processor.id"] = "one" } }
    local settings = { ["kafka.consumer.session.timeout.ms"] = 60000 }
    local first = job:spawn(settings)
    first:wait_for_log "assigned"
    local generation = job.broker:generation(job.group)
    first:kill()
    local second = job:spawn(settings)
    job:produce("input", { "1" })
    job:await_checkpoint(second, 30000)
    assert.are.equal(generation, job.broker:generation(job.group))

    job:spawn(settings)
    local result = second:wait()
    assert.are.equal(1, result.status)
    assert.matches("another container has taken this processor.id", result.stderr, 1, true)
  end)

  it("wait for a container that takes its tasks from another input", function()
    local job = witnessed { input = { partitions = 1 } }
    local old = job:spawn()
    old:wait_for_log "started"
    job.descriptor.inputs.wider = { topic = kafka.unique "wider" }
    job.admin:create_topic(job.descriptor.inputs.wider.topic, 2)
    job:save()

    local new = job:spawn()
    new:wait_for_log "for its group: the member"
    assert.are.equal(0, new:count_log "started")
    old:stop()
    new:wait_for_log("started", 2)
  end)
end)

describe("topics that grow under a job without state", function()
  after_each(command.clean_up)

  it("give it new tasks, whichever input becomes the widest", function()
    local job, expected = witnessed { left = { partitions = 2 }, right = { partitions = 1 } }, {}
    local process = job:spawn()
    for _, growth in ipairs { { "left", 2 }, { "left", 3 }, { "right", 5 } } do
      local id, count = table.unpack(growth)
      if count > job.partitions[id] then job.admin:grow_topic(job.topics[id], count) end
      job.partitions[id] = count
      feed(job, id .. count, expected)
      job:await_checkpoint(process)
    end
    assert.are.same(expected, set_of(job:values "output"))
  end)

  it("get its output in their new partitions, headers and all", function()
    local job = kafka.job { task = kafka.FORWARD, config = { ["kafka.topic.metadata.refresh.interval.ms"] = 200,
      ["kafka.producer.topic.metadata.refresh.interval.ms"] = 600000 } }
    local process = job:spawn()
    job:produce("input", { "TT0124\t1" })
    job:await_values(process, "output", 1)
    job.admin:grow_topic(job.topics.output, 15)
    job.partitions.output = 15
    kafka.await(process, function()
      job:produce("input", { "TT0124\t1" }, { "-H", "tag=1" })
      return job:ends "output"[10] > 0
    end, "output in a new partition")
    assert.are.equal("tag=1", job:values("output", "%h", { "-p", 10 })[1])
  end)
end)
