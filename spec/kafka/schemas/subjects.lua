-- Which schema an output writes with.
local registry = ...
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local shop = require "spec.kafka.schemas.shop"

local as_read, declare, item = shop.as_read, shop.declare, shop.item

local function writer(value)
  return shop.job(registry.url, { outputs = { output = { value = value } } })
end

local function versions(subject) return #(registry:get(("/subjects/%s/versions"):format(subject)) or {}) end

local function values(job, format)
  local records = registry:read(job, "output", { value = format })
  for i, record in ipairs(records) do records[i] = record.value end
  return records
end

describe("a subject's name", function()
  -- A record's subject is the whole registry's, so each case has a record of its own.
  for format, strategies in pairs { avro = { "topic", "record", "topic-record" },
    protobuf = { "record", "topic-record" }, json_schema = { "record" } } do
    for _, strategy in ipairs(strategies) do
      it(("is the client's, for %s by %s"):format(format, strategy), function()
        local name = kafka.unique("Item"):gsub("-", "_")
        local serde = item(format, 1, { subject = strategy, message = format == "protobuf" and "shop." .. name or nil })
        local job = writer(declare(serde))
        command.write(job.folder .. "/" .. serde.schema, (shop.FILES[serde.schema]:gsub("Item", name)))
        registry:write(job, "output", { value = serde }, { { value = { n = 1 } } })
        job:produce("input", { '{"n": 2}' })
        job:finish()

        local read = values(job, format)
        assert.are.same({ 1, 2 }, { read[1].n, read[2].n })
        assert.are.equal(strategy == "topic" and 1 or 0, versions(job.topics.output .. "-value"))
      end)
    end
  end

  it("may be given, and is text to the registry", function()
    local subject = kafka.unique "items of a&b?#"
    local job = writer(declare(item("avro", 1), { subject = subject, register = true }))
    job:produce("input", { '{"n": 1}' })
    job:finish()
    assert.are.same({ { n = 1 } }, values(job, "avro"))
    assert.are.equal(1, versions(require("socket.url").escape(subject)))
  end)
end)

for _, format in ipairs { "avro", "protobuf" } do
  describe(("an output's %s schema"):format(format), function()
    it("is not registered unless the job says so, or under --create-topics, and then once", function()
      local job = writer(declare(item(format, 1)))
      local subject = job.topics.output .. "-value"
      job:produce("input", { '{"n": 1}' })
      kafka.assert_ends(1, job:run { ["task.on.error"] = "skip" }, subject, "register")
      assert.are.equal(0, versions(subject))

      job:finish { "--create-topics", 1 }
      job:produce("input", { '{"n": 2}' })
      job:finish { "--create-topics", 1 }
      assert.are.equal(1, versions(subject))
      assert.are.same({ as_read(format, { n = 1 }), as_read(format, { n = 2 }) }, values(job, format))
    end)

    it("is the subject's latest as of the start, if the job has none", function()
      local job = writer(declare(format))
      for version = 1, 2 do registry:encode(job, "output", item(format, version), { n = 0 }) end
      local process = job:spawn()
      job:produce("input", { '{"n": 1, "colour": "red"}' })
      kafka.await(process, function() return job:ends "output"[0] == 1 end, "a record")
      registry:encode(job, "output", item(format, 3), { n = 0 })
      job:produce("input", { '{"n": 2, "colour": "blue"}', '{"n": 3, "colour": "blue", "size": 9}' })
      kafka.assert_ends(1, process:wait(), "no such field", "offset 2")

      job:finish()
      assert.are.same({ as_read(format, { n = 1, colour = "red" }), as_read(format, { n = 2, colour = "blue" }),
        as_read(format, { n = 3, colour = "blue", size = 9 }) }, values(job, format))
    end)

    it("changes with a reload, as does an input's, with no rebalance", function()
      local first = item(format, 2)
      local job = shop.job(registry.url, { inputs = { input = { value = declare(first) } },
        outputs = { output = { value = declare(first, { register = true }) } } })
      local process = job:spawn()
      local function pass(count)
        registry:write(job, "input", { value = item(format, 3) },
          { { value = { n = count, colour = "red", size = 9 } } })
        kafka.await(process, function() return job:ends "output"[0] == count end, "a record")
      end
      pass(1)
      local generation = job.broker:generation(job.group)
      command.replace(job.folder .. "/" .. first.schema, shop.FILES[item(format, 3).schema])
      process:signal "HUP"
      process:wait_for_log "reloaded"
      pass(2)

      assert.are.same({ as_read(format, { n = 1, colour = "red" }),
        as_read(format, { n = 2, colour = "red", size = 9 }) }, values(job, format))
      assert.are.equal(2, versions(job.topics.output .. "-value"))
      assert.are.equal(generation, job.broker:generation(job.group))
    end)
  end)
end

describe("containers that start together", function()
  it("all register the same schemas, and the subjects get one version each", function()
    local job = shop.job(registry.url, { partitions = 3, inputs = { input = { key = "json" } },
      outputs = { output = { key = declare(item("protobuf", 1), { register = true }),
        value = declare(item("avro", 1), { register = true }) } } })
    local processes = {}
    for i = 1, 3 do processes[i] = job:spawn() end
    job:await_members(processes[1], 3)
    for partition = 0, 2 do job:produce("input", { '{"n": 1}\t{"n": 2}' }, { "-p", partition }) end
    kafka.await(processes[1], function() return kafka.sum(job:ends "output") >= 3 end, "the records")
    for _, process in ipairs(processes) do kafka.assert_ends(0, process:stop()) end
    assert.are.same({ 1, 1 }, { versions(job.topics.output .. "-key"), versions(job.topics.output .. "-value") })
  end)
end)

describe("a reload whose schema the subject lacks", function()
  it("is refused, and the old code runs on", function()
    local job = writer(declare(item("avro", 1)))
    registry:encode(job, "output", item("avro", 1), { n = 0 })
    local process = job:watch()
    kafka.await_ready(process)
    command.replace(job.folder .. "/item_1.avsc", shop.FILES["item_2.avsc"])
    process:signal "HUP"
    kafka.await(process, function() return process.metric "neap_reloads_total" == 1 end, "the reload's end")
    assert.matches(job.topics.output .. "-value", process:stderr(), 1, true)

    job:produce("input", { '{"n": 1}' })
    kafka.await(process, function() return job:ends "output"[0] == 1 end, "a record")
    assert.are.same({ { n = 1 } }, values(job, "avro"))
  end)
end)
