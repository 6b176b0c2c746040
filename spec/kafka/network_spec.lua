local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local relay = require "spec.support.kafka_relay"
local uv = require "luv"

local RECORDS, KEYS = 100, 7
local SESSION = "kafka.consumer.session.timeout.ms"

describe("when the network fails", function()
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

  -- Sessions are long by default, so that the container stays in its group.
  local function start(guarantee, settings)
    local job = kafka.job { broker = broker, task = kafka.COUNT, stores = { totals = {} },
      config = { ["task.commit.ms"] = 100, ["job.guarantee"] = guarantee } }
    job.address = network.address
    settings = settings or {}
    settings[SESSION] = settings[SESSION] or 120000
    local run = { job = job, expected = {}, count = 0, process = job:spawn(settings) }
    function run.feed()
      job:produce("input", kafka.keyed_lines(RECORDS, KEYS, run.expected))
      run.count = run.count + RECORDS
    end
    run.feed()
    job:await_checkpoint(run.process)
    return run
  end

  local function feed_into_trap(run)
    run.feed()
    run.process:wait_until(function() return network.sprung end, "the chosen request")
  end

  local function assert_exact(run, guarantee)
    run.job:await_checkpoint(run.process)
    local result = run.process:stop()
    assert.are.equal(0, result.status, result.stderr)
    assert.are.same(run.expected, kafka.totals(result.stderr))
    command.remove(run.job.state)
    assert.are.same(run.expected, kafka.totals(run.job:finish().stderr))
    if guarantee == "exactly_once" then assert.are.equal(run.count, #run.job:values "output") end
  end

  for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
    it("a stop in the middle of a commit does not wait for the brokers to return, under " .. guarantee, function()
      local run = start(guarantee, { ["task.shutdown.ms"] = 1000 })
      network:hold(relay.TXN_OFFSET_COMMIT)
      feed_into_trap(run)
      network:cut()
      local result = run.process:stop()
      assert.are.equal(1, result.status)
      assert.matches("did not complete within task.shutdown.ms", result.stderr, 1, true)
      assert.not_matches("exits without", result.stderr, 1, true)
      assert.are.same({ [0] = RECORDS }, run.job:committed "input")
    end)

    it("offsets that get no answer are given up, and do no harm when they arrive, under " .. guarantee, function()
      local run = start(guarantee)
      network:hold(relay.TXN_OFFSET_COMMIT)
      feed_into_trap(run)
      run.process:wait_for_log "the group's coordinator did not answer"
      run.feed()
      run.job:await_checkpoint(run.process)
      network:release()
      run.feed()
      assert_exact(run, guarantee)
    end)

    it("a commit whose answer is lost counts once, under " .. guarantee, function()
      local run = start(guarantee)
      network:lose_answer(relay.END_TXN)
      feed_into_trap(run)
      run.feed()
      assert_exact(run, guarantee)
    end)

    it("a commit that arrives again, late, does not end the next transaction, under " .. guarantee, function()
      local run = start(guarantee)
      local let_arrive = network:delay(relay.END_TXN)
      feed_into_trap(run)
      run.job:await_checkpoint(run.process)
      network:hold(relay.PRODUCE, run.job:changelog "totals")
      feed_into_trap(run)
      let_arrive()
      network:release()
      run.feed()
      assert_exact(run, guarantee)
    end)
  end

  -- The batch that is made again has as many records as the aborted one, so only its sequence tells them apart.
  for _, case in ipairs { { "at_least_once", "changelog" }, { "exactly_once", "changelog" },
    { "exactly_once", "output" } } do
    local guarantee, topic = table.unpack(case)
    it(("%s written again after an abort is not taken for a repeat, under %s"):format(topic, guarantee), function()
      -- Output must leave before its commit begins.
      local run = start(guarantee, { [SESSION] = 2000, ["task.flush.on.idle"] = false,
        ["task.commit.ms"] = topic == "output" and 4000 or 100 })
      local losses = run.process:count_log "lost partition"
      network:cut_before_answer(relay.PRODUCE, run.job.topics[topic] or run.job:changelog "totals")
      feed_into_trap(run)
      run.process:wait_for_log("lost partition", losses + 1)
      command.sleep(500) -- For the abort to begin.
      network:mend()
      assert_exact(run, guarantee)
    end)
  end

  it("a send outlasts a lookup of its topic that times out, and its call is made once", function()
    local topic = kafka.unique "named"
    local job = kafka.job { broker = broker, outputs = { output = { topic = false } }, task = [[
      return { process = function(self, envelope, collector)
        print "sending"
        collector:forward("output", envelope, { topic = envelope.key })
      end }]] }
    job.admin:create_topic(topic, 1)
    job:produce("input", { topic .. "\t1" })
    job.address = network.address
    network:hold(relay.METADATA, topic)
    local process = job:spawn { "--until", "end" }
    assert.are.equal(0, process:wait().status)
    assert.are.equal(1, process:count_log(("for a broker to describe the topic '%s'"):format(topic)))
    assert.are.equal(1, process:count_log "sending")
    assert.are.same({ "1" }, broker:consume(topic))
  end)

  it("an aborted transaction that takes many seconds to fetch is got through", function()
    local job = kafka.job { broker = broker, task = kafka.FORWARD }
    job:produce("input", { "1" })
    broker:open_transaction(job.topics.input, 0, 600, { "-X", "batch.num.messages=3" }).abort()
    job:produce("input", { "2" })
    job.address = network.address
    network:edit(relay.FETCH, function(request)
      uv.sleep(30)
      return request
    end)
    job:finish { ["kafka.consumer.fetch.message.max.bytes"] = 1 }
    assert.are.same({ "1", "2" }, job:values "output")
  end)

  it("a task whose flush keeps being retried holds up no other, once checkpoints are kept small", function()
    local job = kafka.job { broker = broker, partitions = 2, stores = { blobs = {} }, task = [[
      return { init = function(self, context) self.blobs = context.task:store "blobs" end,
        process = function(self, envelope, collector)
          self.blobs:put(envelope.key, ("x"):rep(100000))
          self.stuck = envelope.key == "stuck"
          collector:forward("output", envelope)
        end,
        flush = function(self) if self.stuck then error(require("neap").retry(100, "the sink is away")) end end }]] }
    job.address = network.address
    -- A task's first checkpoint may come before its first record, and so be too small to be held to blame.
    for partition = 0, 1 do job:produce("input", { "first\t0" }, { "-p", partition }) end
    local process = job:spawn { [SESSION] = 120000, ["task.commit.ms"] = 100 }
    job:await_checkpoint(process)
    network:hold(relay.END_TXN)
    job:produce("input", { "slow\t1" }, { "-p", 0 })
    process:wait_until(function() return network.sprung end, "a commit")
    command.sleep(5200)
    network:release()
    process:wait_for_log "kept smaller"
    job:produce("input", { "stuck\t2" }, { "-p", 0 })
    process:wait_for_log "the sink is away"
    job:produce("input", { "a\t3", "b\t4" }, { "-p", 1 })
    kafka.await(process, function() return job:committed "input"[1] == 3 end, "the other task's checkpoint", 20000)
  end)
end)
