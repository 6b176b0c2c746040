local command = require "spec.support.command"
local kafka = require "spec.support.kafka"

describe("lag", function()
  after_each(command.clean_up)

  -- Too much for the fetches that a task which does not read is given.
  local function backlog(count)
    local lines = {}
    for i = 1, count do lines[i] = ('"%s"'):format(("x"):rep(500)) end
    return lines
  end

  it("is all that waits for a held task", function()
    local job = kafka.job { task = "return { process = function() error 'stuck' end }" }
    job:produce("input", backlog(20000))
    local process = job:watch { ["task.on.error"] = "hold" }
    kafka.await_lag(process, 20000)
    job:produce("input", backlog(9383))
    kafka.await_lag(process, 29383)
    kafka.await_wait(process, "reload", 1)
  end)

  it("is all that waits for a slow task", function()
    local job = kafka.job { task = "return { process = function() require('socket').sleep(0.05) end }" }
    job:produce("input", backlog(20000))
    local process = job:watch()
    kafka.await(process, function() return process.report().messages_in > 0 end, "a message")
    job:produce("input", backlog(9383))
    kafka.await(process, function()
      local report = process.report()
      return report.lag + report.messages_in == 29383
    end, "the whole lag", 15000)
  end)

  it("is not shown as 0 by a container that gave the partition up", function()
    local job = kafka.job { task = kafka.FORWARD, partitions = 2 }
    local function series(process) return select(2, process.get("/metrics"):gsub("\nneap_lag_messages{", "")) end
    local first = job:watch()
    kafka.await(first, function() return series(first) == 2 end, "the lag of both partitions")
    local second = job:watch { "--state-dir", command.folder() }
    kafka.await(second, function() return series(first) == 1 and series(second) == 1 end, "one lag each")
  end)

  it("goes on growing while a script blocks the loop", function()
    local job = kafka.job { task = "return { process = function() print 'blocks' require('socket').sleep(600) end }" }
    local process = job:watch()
    kafka.await_ready(process)
    job:produce("input", { "1" })
    process:wait_for_log "blocks"
    job:produce("input", backlog(100))
    kafka.await_lag(process, 101)
    kafka.await_wait(process, "script", 1)
  end)

  it("goes on growing while the disk blocks the loop, and no script is blamed", function()
    local job = kafka.job { task = kafka.COUNT, stores = { totals = {} }, config = { ["task.commit.ms"] = 50 } }
    job:produce("input", { "a\t1" })
    job:preload "spec/support/stuck_disk.c"
    local process = job:watch()
    job:await_checkpoint(process)
    process:signal "TERM" -- A stop saves the local copy.
    kafka.await_wait(process, "disk", 1)
    job:produce("input", backlog(100))
    kafka.await_lag(process, 100)
  end)
end)

-- A stall takes 30 s, so these all begin together.
describe("a job that cannot get on", function()
  local SIGN_IN = [[
listeners=PLAINTEXT://127.0.0.1:@PORT@,CONTROLLER://127.0.0.1:@CONTROLLER_PORT@,SASL_PLAINTEXT://127.0.0.1:@PORT2@
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=\
  org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="first-secret";
]]
  local guarded, input, loading, rotated, throttled, one_call = nil, {}, {}, {}, {}, {}

  local function rotate(from, to)
    guarded:stop()
    local path = guarded.folder .. "/server.properties"
    command.write(path, (command.read(path):gsub(from, to)))
    guarded:start()
  end

  -- Each message stores `entries` values of 10,000 bytes.
  local function start_throttled(run, messages, entries)
    run.job = kafka.job { stores = { blobs = {} }, config = { ["processor.id"] = "one" }, task = ([[
      return { init = function(self, context) self.blobs = context.task:store "blobs" end,
        process = function(self, envelope)
          for i = 1, %d do self.blobs:put(envelope.offset .. "/" .. i, ("x"):rep(10000)) end
        end }]]):format(entries) }
    run.job.admin:set_quotas({ producer_byte_rate = 512 * 1024 }, { client_id = run.job.group .. "-one" })
    run.job:produce("input", kafka.keyed_lines(messages, 1))
    run.process = run.job:watch { ["kafka.consumer.session.timeout.ms"] = 10000 }
  end

  lazy_setup(function()
    input.job = kafka.job { task = kafka.FORWARD, config = { ["task.commit.ms"] = 50 } }
    input.process = input.job:watch()
    input.open = input.job.broker:open_transaction(input.job.topics.input, 0)
    input.job:produce("input", { "1", "2" })

    loading.job = kafka.job { task = kafka.FORWARD, tables = { names = {} }, config = { ["task.commit.ms"] = 50 } }
    loading.open = loading.job.broker:open_transaction(loading.job.topics.names, 0)
    loading.job:produce("input", { "1", "2", "3" })
    loading.process = loading.job:watch()

    guarded = kafka.start_broker(SIGN_IN)
    rotated.job = kafka.job { broker = guarded, task = kafka.FORWARD, config = { ["task.commit.ms"] = 50,
      ["kafka.security.protocol"] = "sasl_plaintext", ["kafka.sasl.mechanism"] = "PLAIN",
      ["kafka.sasl.username"] = "ann", ["kafka.sasl.password"] = "first-secret" } }
    rotated.job.address = "127.0.0.1:" .. select(3, guarded:ports())
    rotated.process = rotated.job:watch()
    kafka.await_ready(rotated.process)
    rotate("first%-secret", "second-secret")

    start_throttled(throttled, 1500, 1)
    start_throttled(one_call, 1, 1500)
  end)

  lazy_teardown(function()
    if guarded then guarded:destroy() end
    command.clean_up()
  end)

  it("says that a quota holds it up", function()
    assert.matches("quota", kafka.await_wait(one_call.process, "quota", 5).detail, 1, true)
    one_call.process:wait_for_log "for a quota"
  end)

  it("says that someone's open transaction blocks its input, and goes on when that ends", function()
    local job, process = input.job, input.process
    kafka.await_lag(process, job:ends "input"[0])
    kafka.assert_stall(process, "transaction",
      "open transaction, at offset 0 in partition 0 of the topic '" .. job.topics.input)
    input.open.abort()
    job:await_checkpoint(process)
    kafka.await_ready(process)
    kafka.await_lag(process, 0)
    process:wait_for_log "the stall is over"
    assert.are.equal(0, process.metric "neap_stalled_seconds")
    assert.are.same({ "1", "2" }, job:values "output")
  end)

  it("says that one blocks a table's load", function()
    kafka.await_lag(loading.process, 3)
    kafka.assert_stall(loading.process, "transaction", loading.job.topics.names)
    loading.open.abort()
    loading.job:await_values(loading.process, "output", 3)
  end)

  it("says that sign-in fails since its password was changed, and goes on when that is undone", function()
    kafka.assert_stall(rotated.process, "sign_in", "sign-in")
    assert.not_matches("first-secret", rotated.process:stderr() .. rotated.process.get "/status", 1, true)
    rotate("second%-secret", "first-secret")
    rotated.job:produce("input", { "1" })
    rotated.job:await_values(rotated.process, "output", 1)
    kafka.await_ready(rotated.process)
  end)

  it("gets 15 MB of changes through a quota of 512 KiB/s, in smaller checkpoints", function()
    throttled.job:await_checkpoint(throttled.process, 120000)
    assert.is_true(throttled.process.metric "neap_checkpoints_total" > 2)
  end)

  it("gets them through in a longer transaction when one call made them all", function()
    one_call.job:await_checkpoint(one_call.process, 180000)
  end)
end)
