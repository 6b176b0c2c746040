-- A registry that is away. NEAP_OUTAGE_SECONDS=60 makes the first outage long enough to be a stall.
local registry = ...
local kafka = require "spec.support.kafka"
local shop = require "spec.kafka.schemas.shop"

local declare, item = shop.declare, shop.item

local SECONDS = tonumber(os.getenv "NEAP_OUTAGE_SECONDS") or 6
local CAUSE = "schema_registry"

describe("a registry that refuses connections, and then answers nothing,", function()
  local relay

  before_each(function() relay = registry:relay() end)
  after_each(function() relay:close() end)

  it("makes only the task that needs a new schema wait, says so, and has nothing skipped", function()
    local job = shop.job(relay.url, { partitions = 2, inputs = { input = { value = declare "avro" } },
      outputs = { output = { partitions = 1 } }, config = { ["task.on.error"] = "skip", ["task.commit.ms"] = 200 } })
    local expected = {}
    local function write(version, partition, value)
      registry:write(job, "input", { value = item("avro", version) }, { { partition = partition, value = value } })
    end
    local function task(process, partition)
      for _, one in ipairs(process.report().tasks) do
        if one.partition == partition then return one end
      end
    end

    relay:mend()
    local process = job:watch()
    local function pass_other_task()
      expected[#expected + 1] = { n = #expected }
      write(1, 1, expected[#expected])
      assert.are.same(expected, shop.await_json(job, process, #expected))
    end
    pass_other_task()
    local generation = job.broker:generation(job.group)

    relay:cut()
    write(2, 0, { n = 100, colour = "red" })
    write(1, 0, { n = 101 })
    local id = registry:get(("/subjects/%s-value/versions/2"):format(job.topics.input)).id
    registry:freeze()
    finally(registry.thaw)
    local wait = kafka.await_wait(process, CAUSE, SECONDS // 2)
    assert.matches("schema " .. id, wait.detail, 1, true)
    assert.matches("127.0.0.1:" .. relay.port, wait.detail, 1, true)
    pass_other_task()

    relay:mend()
    kafka.await_wait(process, CAUSE, SECONDS)
    pass_other_task()
    assert.are.equal(CAUSE, task(process, 0).waiting_for.cause)
    assert.are.equal(require("neap").json.null, task(process, 1).waiting_for)
    assert.is_true(process.metric "neap_stalled_seconds" >= SECONDS - 1)
    assert.matches("schema " .. id, process:stderr(), 1, true)
    if SECONDS >= 30 then kafka.assert_stall(process, CAUSE, "schema " .. id) end
    kafka.await(process, function() return job:committed "input"[1] == #expected end, "the other task's checkpoint")
    assert.is_true((job:committed "input"[0] or 0) <= 0)

    registry:thaw()
    table.move({ { n = 100, colour = "red" }, { n = 101 } }, 1, 2, #expected + 1, expected)
    assert.are.same(expected, shop.await_json(job, process, #expected))
    kafka.await_ready(process)
    assert.are.equal(0, process.metric "neap_skipped_total" or 0)
    assert.are.equal(0, process.metric "neap_task_restarts_total" or 0)
    assert.are.equal(generation, job.broker:generation(job.group))
  end)

  it("delays a start that needs an output's schema, which can be stopped meanwhile", function()
    local job = shop.job(relay.url, { config = { ["task.on.error"] = "skip" },
      outputs = { output = { value = declare(item("protobuf", 1), { register = true }) } } })
    job:produce("input", { '{"n": 1}' })
    local stopped = job:watch()
    assert.matches(job.topics.output .. "-value", kafka.await_wait(stopped, CAUSE, 0).detail, 1, true)
    kafka.assert_ends(0, stopped:stop())

    local process = job:watch { "--until", "end" }
    kafka.await_wait(process, CAUSE, 0)
    relay:mend()
    kafka.assert_ends(0, process:wait())
    assert.are.same({ { value = shop.as_read("protobuf", { n = 1 }) } },
      registry:read(job, "output", { value = "protobuf" }))
  end)
end)
