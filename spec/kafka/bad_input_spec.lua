local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local socket = require "socket"

local assert_ends = kafka.assert_ends

describe("starting on Kafka", function()
  after_each(command.clean_up)

  it("names a missing input or output topic", function()
    for kind, id in pairs { inputs = "input", outputs = "output" } do
      local job = kafka.job { task = kafka.FORWARD, [kind] = { [id] = { topic = "misspelt" } } }
      assert_ends(1, job:run(), ("the topic 'misspelt' of %s '%s' does not exist"):format(id, id), "--create-topics")
    end
  end)

  it("creates missing topics on request, and its own as they must be", function()
    local input, output = kafka.unique "in", kafka.unique "out"
    local job = kafka.job { inputs = { input = { topic = input } }, outputs = { output = { topic = output } },
      stores = { totals = {} }, streams = [[
        return function(graph) graph:input("input"):partition_by("again", tostring):send_to "output" end]] }
    job:finish { "--create-topics", 3 }
    for _, topic in ipairs { input, output, job:changelog "totals", job.group .. "-again" } do
      assert.matches('" with 3 partitions', job.broker:kcat { "-L", "-t", topic }, 1, true)
    end
    assert.are.equal("compact", job.admin:config(job:changelog "totals")["cleanup.policy"])
    assert.are.equal("-1", job.admin:config(job.group .. "-again")["retention.ms"])
  end)

  it("refuses a changelog that deletes old records", function()
    local job = kafka.job { task = kafka.COUNT, stores = { totals = {} } }
    job.admin:create_topic(job:changelog "totals", 1)
    assert_ends(1, job:run(), job:changelog "totals", "cleanup.policy")
  end)

  it("gives up on a broker that cannot be reached, and can be stopped meanwhile", function()
    -- Bound but not listening: the port is ours, and refuses connections.
    local closed = assert(socket.tcp4())
    finally(function() closed:close() end)
    assert(closed:bind("127.0.0.1", 0))
    local address = "127.0.0.1:" .. select(2, closed:getsockname())
    local job = kafka.job { task = kafka.FORWARD }
    local patient = command.spawn { "run", job.folder, "--brokers", address }
    local stopped = command.spawn { "run", job.folder, "--brokers", address, "--set", "log.level=debug" }
    stopped:wait_for_log "refused"
    assert_ends(0, stopped:stop())
    assert_ends(1, patient:wait(30000), "cannot reach Kafka at " .. address, "refused")
  end)

  it("stops cleanly at any moment of its first join", function()
    local job = kafka.job { task = kafka.FORWARD }
    for _, moment in ipairs { "subscribe to new", "JoinGroup response", "SyncGroup" } do
      local process = job:spawn { ["kafka.consumer.debug"] = "cgrp", ["job.id"] = kafka.unique "id" }
      process:wait_for_log(moment)
      assert_ends(0, process:stop())
    end

    -- An older librdkafka aborts if it is closed while it waits for its first assignment.
    local leader = job.admin:join(job.group)
    local waiting = job:spawn { ["kafka.consumer.debug"] = "cgrp" }
    kafka.await(waiting, function() return select(2, job.admin:group(job.group)) == 2 end, "its request to join")
    job.admin:join(job.group, leader)
    waiting:wait_for_log "-> wait-sync"
    assert_ends(0, waiting:stop())
  end)
end)

describe("kafka.* keys", function()
  after_each(command.clean_up)

  local function check(...)
    local folder = command.folder { ["task.lua"] = kafka.FORWARD, ["job.lua"] = [[
      return require("neap").application { name = "keys", task = "task", inputs = { input = {} },
        outputs = { output = {} } }]] }
    local arguments = { "check", folder }
    for _, setting in ipairs { ... } do arguments[#arguments + 1] = { "--set", setting } end
    return command.run(arguments)
  end

  it("are named when unknown, with the nearest known one", function()
    assert_ends(2, check "kafka.producer.lingr.ms=5", "'kafka.producer.lingr.ms'", "'kafka.producer.linger.ms'")
  end)

  it("are named when their value is wrong, but not judged while it is unexpanded", function()
    assert_ends(2, check "kafka.compression.type=tar", "kafka.compression.type")
    assert_ends(0, check "kafka.compression.type=${CODEC}")
  end)

  it("are refused when they would undo a guarantee", function()
    for _, setting in ipairs { "kafka.consumer.enable.auto.commit=true", "kafka.acks=1", "kafka.topic.acks=0",
      "kafka.producer.enable.idempotence=false", "kafka.isolation.level=read_uncommitted", "kafka.group.id=other" } do
      assert_ends(2, check(setting), "'" .. setting:match "[^=]+" .. "' cannot be changed")
    end
    assert_ends(0, check("kafka.acks=all", "kafka.enable.idempotence=true"))
  end)

  it("must leave a transaction time for the longest call, under exactly_once", function()
    assert_ends(2, check("job.guarantee=exactly_once", "kafka.producer.transaction.timeout.ms=60000"),
      "must exceed task.callback.timeout.ms plus task.commit.ms")
  end)
end)

describe("a bad record on Kafka", function()
  after_each(command.clean_up)

  local DOUBLE = [[
    return { process = function(self, envelope, collector)
      collector:send("output", nil, envelope.value.n * 2)
    end }]]

  for cause, line in pairs { ["a script error"] = "{}", ["undecodable data"] = '{"n": 004}' } do
    for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
      it(("fails with the place of %s under %s, after checkpointing what came before"):format(cause, guarantee),
        function()
          local job = kafka.job { task = DOUBLE, partitions = 2 }
          job:produce("input", { '{"n":1}', line, '{"n":3}' }, { "-p", 1 })
          assert_ends(1, job:run { ["job.guarantee"] = guarantee }, "'input'", "partition 1", "offset 1")
          assert.are.equal(1, job:committed "input"[1])
          assert.are.same({ "2" }, job:values "output")
        end)
    end
  end

  it("goes to the dead letters with its own bytes", function()
    local job = kafka.job { task = DOUBLE, outputs = { output = {}, dead = {} },
      config = { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" } }
    job:produce("input", { '{"n":1}', '{"n": 004}', '{"n":3}' })
    job:finish()
    assert.are.same({ "2", "6" }, job:values "output")
    assert.are.same({ '{"n": 004}' }, job:values "dead")
    assert.matches("__neap.errors.offset=1", table.concat(job:values("dead", "%h")), 1, true)
  end)
end)

describe("a topic's size limit", function()
  after_each(command.clean_up)

  local function sizes_sent(limit, sizes)
    local job = kafka.job { config = { ["task.on.error"] = "skip" },
      outputs = { output = { value = "string", topic_config = { ["max.message.bytes"] = limit } } }, task = [[
        return { process = function(self, envelope, collector)
          collector:send("output", nil, ("x"):rep(envelope.value))
        end }]] }
    job:produce("input", sizes)
    job:finish()
    return job:values("output", "%S")
  end

  it("makes only the call that passes it raise", function()
    assert.are.same({ "1", "3" }, sizes_sent(1000000, { "1", "2000000", "3" }))
  end)

  it("holds for whole batches, and for records up to it, when it is small", function()
    local sizes = {}
    for size = 4700, 5100 do sizes[#sizes + 1] = tostring(size) end
    local sent = sizes_sent(5000, sizes)
    assert.is_true(#sent > 100 and #sent < 300)
    assert.are.same(table.move(sizes, 1, #sent, 1, {}), sent)
  end)

  it("may be far above the client's default", function()
    assert.are.same({ "12000000" }, sizes_sent(20000000, { "12000000" }))
  end)
end)

describe("a checkpoint that is no longer in the log", function()
  after_each(command.clean_up)

  it("fails the job and names the gap, unless on_offset_gap says otherwise", function()
    local job = kafka.job { task = kafka.FORWARD }
    job:produce("input", { "1" })
    job:finish()
    job:produce("input", { "2", "3", "4" })
    job.admin:delete_records(job.topics.input, 0, 3)

    assert_ends(1, job:run(), "a gap of 2 records", "on_offset_gap")
    assert_ends(0, job:run { ["streams.input.on_offset_gap"] = "oldest" }, "a gap of 2 records")
    assert.are.same({ "1", "4" }, job:values "output")
  end)

  it("is noticed by a running job too", function()
    local job = kafka.job { task = kafka.FORWARD, config = { ["task.commit.ms"] = 50 } }
    job:produce("input", { "1" })
    local process = job:spawn()
    job:await_checkpoint(process)
    process:signal "STOP"
    command.sleep(300) -- Its last long poll ends empty.
    job:produce("input", { "2", "3", "4" })
    job.admin:delete_records(job.topics.input, 0, 3)
    process:signal "CONT"
    assert_ends(1, process:wait(), "a gap of 2 records")
  end)
end)
