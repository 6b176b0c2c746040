-- The relay holds the Metadata request for a topic that the job has not heard of.
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local relay = require "spec.support.kafka_relay"

-- A message's value names the topic for it, or is "-" for the output's own.
local ROUTER = [[
  return { process = function(self, envelope, collector)
    print(("call %d@%d"):format(envelope.partition, envelope.offset))
    collector:send("output", nil, envelope.value, { partition = 0 })
    if envelope.value ~= "-" then collector:send("output", nil, envelope.offset, { topic = envelope.value }) end
  end }]]

describe("a topic that must be looked up", function()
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

  local function new_topic()
    local topic = kafka.unique "routed"
    broker.admin:create_topic(topic, 1)
    return topic
  end

  -- Returns once it has processed one message.
  local function start(description, settings)
    description.broker, description.partitions = broker, 2
    description.inputs = description.inputs or { input = { value = "string" } }
    description.outputs = description.outputs or { output = { value = "string" }, dead = {} }
    local job = kafka.job(description)
    job.address = network.address
    settings = settings or {}
    settings["task.commit.ms"], settings["kafka.consumer.session.timeout.ms"] = 100, 120000
    job:produce("input", { description.first or "-" }, { "-p", 1 })
    local process = job:spawn(settings)
    job:await_checkpoint(process)
    return job, process
  end

  local function await_request(process)
    process:wait_until(function() return network.sprung end, "the lookup")
  end

  for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
    it("keeps only its own task waiting, and no call is made twice, under " .. guarantee, function()
      local job, process = start({ task = ROUTER }, { ["job.guarantee"] = guarantee })
      local topic = new_topic()
      network:hold(relay.METADATA, topic)
      job:produce("input", { topic, "-" }, { "-p", 0 })
      await_request(process)
      job:produce("input", { "-" }, { "-p", 1 })
      process:wait_for_log "call 1@1"
      assert.are.equal(0, process:count_log "call 0@1")

      network:release()
      job:await_checkpoint(process)
      local result = process:stop()
      assert.are.equal(0, result.status, result.stderr)
      assert.are.equal(1, process:count_log "call 0@0")
      assert.are.same({ "-", "-", topic, "-" }, job:values "output")
      assert.are.same({ "0" }, broker:consume(topic))
    end)
  end

  it("makes its send raise if it is missing, and no other output is repeated", function()
    local job, process = start({ task = ROUTER },
      { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" })
    local topic = new_topic()
    job:produce("input", { "-", "missing-a", topic, "missing-b", "missing-a", "-" }, { "-p", 0 })
    job:await_checkpoint(process)
    assert.are.same({ "-", "-", topic, "-" }, job:values "output")
    local letters = job:values("dead", "%h")
    assert.are.equal(3, #letters)
    for _, letter in ipairs(letters) do assert.matches("task.lua:4: .*'missing%-%a' does not exist", letter) end
  end)

  it("costs no pane, however long the answer takes", function()
    local topic = new_topic()
    local job, process = start({ inputs = { input = {} }, first = "k\t1000", streams = ([[
      return function(graph)
        graph:input("input", { timestamp = function(time) return time end })
          :window("w", require("neap").tumbling(1000))
          :aggregate(function() return 0 end, function(n) return n + 1 end)
          :sink(function(pane, key, collector) collector:send("output", key, pane.start_ms, { topic = %q }) end)
      end]]):format(topic) }, { ["task.on.error"] = "skip" })
    network:hold(relay.METADATA, topic)
    job:produce("input", { "k\t2000", "k\t3000" }, { "-p", 1 })
    await_request(process)
    command.sleep(2500) -- Longer than one attempt at the lookup.
    network:release()
    job:await_checkpoint(process)
    assert.are.same({ "1000", "2000" }, broker:consume(topic))
  end)

  it("lets the old code run on while a reload waits for it, and refuses the reload if it is missing", function()
    local job, process = start { task = ROUTER }
    job.descriptor.outputs.added = { topic = "missing-c" }
    job:save()
    process:signal "HUP"
    process:wait_for_log "'missing-c' does not exist"
    assert.matches("reload failed", process:stderr())

    local topic = new_topic()
    job.descriptor.outputs.added = { topic = topic }
    job:save()
    command.replace(job.folder .. "/task.lua",
      'return { process = function(_, envelope, collector) collector:forward("added", envelope) end }')
    network:hold(relay.METADATA, topic)
    process:signal "HUP"
    await_request(process)
    job:produce("input", { "-" }, { "-p", 1 })
    process:wait_for_log "call 1@1"
    network:release()
    process:wait_for_log "reloaded"
    job:produce("input", { "new" })
    job:await_checkpoint(process)
    assert.are.same({ "new" }, broker:consume(topic))
  end)
end)
