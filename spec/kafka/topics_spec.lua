local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local relay = require "spec.support.kafka_relay"

local QUICK = { ["task.commit.ms"] = 50, ["kafka.topic.metadata.refresh.interval.ms"] = 100 }

-- Sends each value to the topic that its key names, or else to the output's own.
local ROUTE = [[
  return { process = function(self, envelope, collector)
    collector:send("output", nil, envelope.value, { topic = envelope.key })
  end }]]

local function delete_and_outlast(job, topic)
  job.admin:delete_topic(topic)
  command.sleep(1000) -- A topic counts as deleted after three refreshes.
end

describe("a topic that is deleted under a running job", function()
  after_each(command.clean_up)

  it("does not matter if a send once named it, until another does", function()
    local job, other = kafka.job { task = ROUTE, config = QUICK }, kafka.unique "other"
    job.admin:create_topic(other, 2)
    job:produce("input", { other .. "\t1" })
    local process = job:spawn { ["task.on.error"] = "skip" }
    job:await_checkpoint(process)
    delete_and_outlast(job, other)
    job:produce("input", { "2", other .. "\t3", "4" })
    assert.are.same({ "2", "4" }, job:await_values(process, "output", 2))
    process:wait_for_log("offset 2: ")
    process:wait_for_log("the topic '" .. other .. "' does not exist")

    job.admin:create_topic(other, 1)
    command.sleep(1000) -- So long is a topic remembered as missing.
    job:produce("input", { other .. "\t5" })
    job:await_checkpoint(process)
    assert.are.same({ "5" }, job.broker:consume(other))
  end)

  it("does not matter if its output was reloaded away", function()
    local job = kafka.job { task = kafka.FORWARD, outputs = { output = {}, old = {} }, config = QUICK }
    local process = job:spawn()
    process:wait_for_log "assigned"
    job.descriptor.outputs.old = nil
    job:save()
    process:signal "HUP"
    process:wait_for_log "reloaded"
    delete_and_outlast(job, job.topics.old)
    job:produce("input", { "1" })
    job:await_values(process, "output", 1)
    kafka.assert_ends(0, process:stop())
  end)

  for _, id in ipairs { "input", "output" } do
    it(("fails the job if it is its %s, whatever task.on.error says"):format(id), function()
      local job = kafka.job { task = kafka.FORWARD, config = QUICK }
      local process = job:spawn { ["task.on.error"] = "skip" }
      process:wait_for_log "assigned"
      job.admin:delete_topic(job.topics[id])
      kafka.assert_ends(1, process:wait(), job.topics[id], "was deleted while the job ran")
    end)
  end
end)

describe("a topic whose limits tighten under a running job", function()
  after_each(command.clean_up)

  for name, value in pairs { ["cleanup.policy"] = "compact", ["max.message.bytes"] = 1000 } do
    it("makes the send raise that its new " .. name .. " refuses", function()
      local job = kafka.job { task = kafka.FORWARD, config = { ["task.on.error"] = "skip", ["task.commit.ms"] = 50,
        ["job.guarantee"] = "exactly_once" } }
      job:produce("input", { "a\t1" })
      local process = job:spawn()
      job:await_checkpoint(process)
      job.admin:configure(job.topics.output, { [name] = value })
      job:produce("input", { "a\t2", ("9"):rep(2000), "a\t3" })
      job:await_checkpoint(process)
      assert.are.same({ "1", "2", "3" }, job:values "output")
      assert.matches("offset 2: [^\n]*skipped", process:stderr())
    end)
  end
end)

describe("a topic that a send names", function()
  after_each(command.clean_up)

  it("may take smaller batches than the others", function()
    local job, small, lines = kafka.job { task = ROUTE }, kafka.unique "small", {}
    job.admin:create_topic(small, 1, { ["max.message.bytes"] = 2000 })
    for i = 1, 1000 do lines[i] = small .. "\t" .. i end
    job:produce("input", lines)
    job:finish()
    assert.are.equal(1000, #job.broker:consume(small))
  end)
end)

describe("topic.* keys", function()
  after_each(command.clean_up)

  local function counter() return kafka.job { task = kafka.COUNT, stores = { totals = {} } } end

  it("stop the job at its start if they leave a changelog no room for a checkpoint", function()
    for _, bytes in ipairs { 10, 200 } do
      local job = counter()
      job:produce("input", { "a\t1" })
      kafka.assert_ends(1, job:run { ["topic.max.message.bytes"] = bytes }, job:changelog "totals",
        "raise its max.message.bytes")
    end
  end)

  it("are settings of the topics that Neap creates, but cannot make a changelog lose state", function()
    local job = counter()
    job:finish { ["topic.segment.bytes"] = 2000000, ["topic.compression.type"] = "lz4",
      ["topic.cleanup.policy"] = "delete" }
    local config = job.admin:config(job:changelog "totals")
    assert.are.same({ "2000000", "lz4", "compact" },
      { config["segment.bytes"], config["compression.type"], config["cleanup.policy"] })
  end)

  it("are named when the brokers refuse them", function()
    kafka.assert_ends(1, counter():run { ["topic.segmnt.bytes"] = 1 }, "segmnt.bytes", "topic.* keys")
    kafka.assert_ends(1, counter():run { ["topic.replication.factor"] = 2 }, "set topic.replication.factor")
  end)
end)

-- Apache Kafka does neither by itself, so the relay edits its answers.
describe("a broker of another kind", function()
  local broker, network
  lazy_setup(function() broker = kafka.start_broker(relay.PROPERTIES) end)
  lazy_teardown(function()
    broker:destroy()
    command.clean_up()
  end)
  before_each(function() network = relay.start(broker) end)
  after_each(function()
    command.clean_up()
    network:close()
  end)

  local function count()
    local job = kafka.job { broker = broker, task = kafka.COUNT, stores = { totals = {} } }
    job.address = network.address
    job:produce("input", { "a\t1" })
    local log = job:finish().stderr
    assert.are.same({ a = 1 }, kafka.totals(log))
    return log, job
  end

  it("may not know DescribeConfigs", function()
    network:edit(relay.API_VERSIONS, function(request)
      return request, function(answer) return (answer:gsub("\0\32\0[\0\1]\0\4\0", "\0\32\0\99\0\99\0")) end
    end)
    assert.matches("Kafka's defaults are assumed", count(), 1, true)
  end)

  it("may hang up on DescribeConfigs", function()
    network:edit(relay.DESCRIBE_CONFIGS, function() return nil end)
    assert.matches("Kafka's defaults are assumed", count(), 1, true)
  end)

  it("may have a policy against one of a changelog's settings", function()
    network:edit(relay.CREATE_TOPICS, function(request)
      if not request:find("segment.bytes", 1, true) then return request end
      local only_validating, POLICY_VIOLATION = request:sub(1, -2) .. "\1", 44
      return only_validating, function(answer)
        return answer:sub(1, select(2, (">s2"):unpack(answer, 9)) - 1) .. (">i2s2"):pack(POLICY_VIOLATION, "not here")
      end
    end)
    local log, job = count()
    assert.matches("without segment.bytes", log, 1, true)
    assert.are.equal("compact", broker.admin:config(job:changelog "totals")["cleanup.policy"])
  end)
end)
