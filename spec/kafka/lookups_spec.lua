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

  -- Returns once it has processed one message, which `description.first` may give.
  local function start(description, settings)
    description.broker, description.partitions = broker, 2
    description.inputs = description.inputs or { input = { value = "string" } }
    description.outputs = description.outputs or { output = { value = "string" }, dead = {} }
    local first = description.first or "-"
    description.first = nil
    local job = kafka.job(description)
    job.address = network.address
    settings = settings or {}
    settings["task.commit.ms"], settings["kafka.consumer.session.timeout.ms"] = 100, 120000
    job:produce("input", { first }, { "-p", 1 })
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

  it("raises where the script can catch it, in a timer's call too, and the call's writes count once", function()
    local topic = new_topic()
    local job, process = start { stores = { totals = {} }, task = ([[
      local function route(self, name, collector)
        local total = (self.totals:get "calls" or 0) + 1
        self.totals:put("calls", total)
        if not pcall(collector.send, collector, "output", nil, total, { topic = name }) then
          collector:send("output", nil, total, { topic = %q })
        end
      end
      return {
        init = function(self, context)
          self.totals, self.timers = context.task:store "totals", context.task.scheduler
        end,
        process = function(self, envelope, collector)
          if envelope.value == "-" then return end
          route(self, envelope.value, collector)
          self.timers:schedule(envelope.value .. "-later", 0)
        end,
        on_timer = route,
      }]]):format(topic) }
    job:produce("input", { "missing-d", "missing-e" }, { "-p", 0 })
    kafka.await(process, function() return #broker:consume(topic) >= 4 end, "four records")
    job:await_checkpoint(process)
    assert.are.same({ "1", "2", "3", "4" }, broker:consume(topic))
  end)

  it("does not lose what the refused call took out of `self`", function()
    local job, process = start { task = [[
      return {
        init = function(self) self.waiting = {} end,
        process = function(self, envelope, collector)
          if envelope.value ~= "-" then table.insert(self.waiting, envelope.value) end
          if #self.waiting < 2 then return end
          for _, topic in ipairs(self.waiting) do collector:send("output", nil, "x", { topic = topic }) end
          self.waiting = {}
        end,
        pre_commit = function(self, offsets)
          offsets[1].offset = offsets[1].offset - #self.waiting
          return offsets
        end,
      }]] }
    job:produce("input", { "missing-f", "missing-f" }, { "-p", 0 })
    local result = process:wait()
    assert.are.equal(1, result.status)
    assert.matches("goes back to its last checkpoint.*offset 1: .*'missing%-f' does not exist", result.stderr)
    assert.are.equal(0, job:committed "input"[0] or 0)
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
    command.sleep(2500) -- Longer than the time-out of a lookup's first attempt.
    network:release()
    job:await_checkpoint(process)
    assert.are.same({ "1000", "2000" }, broker:consume(topic))
  end)

  it("costs a graph no pane if it is missing, and the script catches that", function()
    local topic = new_topic()
    local job, process = start { inputs = { input = {} }, first = "k\t1000", streams = ([[
      return function(graph)
        graph:input("input", { timestamp = function(time) return time end })
          :window("w", require("neap").tumbling(1000))
          :aggregate(function() return 0 end, function(n) return n + 1 end)
          :sink(function(pane, key, collector)
            pcall(collector.send, collector, "output", key, "lost", { topic = "missing-" .. pane.start_ms })
            collector:send("output", key, pane.start_ms, { topic = %q })
          end)
      end]]):format(topic) }
    job:produce("input", { "k\t2000", "k\t3000" }, { "-p", 1 })
    job:await_checkpoint(process)
    assert.are.same({ "1000", "2000" }, broker:consume(topic))
    assert.are.equal(0, process:count_log "goes back to its last checkpoint")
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
