-- What Confluent's client writes, Neap reads, and the reverse.
local registry = ...
local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local neap = require "neap"
local shop = require "spec.kafka.schemas.shop"

local declare, item = shop.declare, shop.item

local ORDERS = {
  avro = {
    key = { format = "avro", schema = "order_key.avsc" },
    value = { format = "avro", schema = "order.avsc", references = { ["shop.Money"] = "shop.Money.avsc" } },
    written = { total = { currency = "EUR", amount = -1234.56 }, placed = 1700000000123, state = "PAID", note = "née",
      items = { "tea", "jam" }, counts = { tea = 2 } },
    in_lua = '{ currency = "EUR", amount = require("neap").decimal "-1234.56" }',
    key_read = { shop = "north", number = 9007199254740993 },
    read = { total = { currency = "EUR", amount = "Decimal -1234.56" },
      placed = "datetime 2023-11-14 22:13:20.123000+00:00", state = "PAID", note = "née", items = { "tea", "jam" },
      counts = { tea = 2 } },
  },
  protobuf = {
    key = { format = "protobuf", schema = "order.proto", message = "shop.Shelf.Key" },
    value = { format = "protobuf", schema = "order.proto", message = "shop.Order" },
    written = { total = { currency = "EUR", cents = -123456 }, placed = "2023-11-14T22:13:20.123Z", state = "PAID",
      note = "née", items = { "tea", "jam" }, counts = { tea = 2 } },
    in_lua = '{ currency = "EUR", cents = -123456 }',
    key_read = { ["@type"] = "shop.Shelf.Key", shop = "north", number = "9007199254740993" },
    read = { ["@type"] = "shop.Order", total = { currency = "EUR", cents = "-123456" },
      placed = "2023-11-14T22:13:20.123Z", state = "PAID", note = "née", items = { "tea", "jam" },
      counts = { tea = 2 } },
  },
}
local KEY = { shop = "north", number = 9007199254740993 }

for format, order in pairs(ORDERS) do
  local formats = { key = format, value = format }

  describe(format .. " with references", function()
    for how, streams in pairs {
      ["the writer's schemas"] = { key = declare(format), value = declare(format) },
      ["the job's own schemas"] = { key = declare(order.key), value = declare(order.value) },
    } do
      it("is read as the client wrote it, keys, values and tombstones, by " .. how, function()
        local job = shop.job(registry.url, { inputs = { input = streams }, outputs = { output = { key = "json" } } })
        registry:write(job, "input", order, { { key = KEY, value = order.written }, { key = KEY } })
        job:finish()

        local expected = { placed = 1700000000123 }
        for name, value in pairs(order.written) do expected[name] = expected[name] or value end
        local records = registry:read(job, "output", {})
        assert.are.equal(2, #records)
        assert.are.same(KEY, neap.json.decode(records[1].key))
        assert.are.same(expected, neap.json.decode(records[1].value))
        assert.are.same({ key = records[1].key }, records[2])
      end)
    end

    it("is written and registered so that the client reads it, keys, values and tombstones", function()
      local job = shop.job(registry.url, { outputs = { output = { key = declare(order.key, { register = true }),
        value = declare(order.value, { register = true }) } }, task = ([[
          return { process = function(self, envelope, collector)
            local key = { shop = "north", number = 9007199254740993 }
            collector:send("output", key, { total = %s, placed = 1700000000123, state = "PAID", note = "née",
              items = { "tea", "jam" }, counts = { tea = 2 } })
            collector:send("output", key, nil)
          end }]]):format(order.in_lua) })
      job:produce("input", { "1" })
      job:finish()

      assert.are.same({ { key = order.key_read, value = order.read }, { key = order.key_read } },
        registry:read(job, "output", formats))
      assert.are.equal(1, #registry:get(("/subjects/%s-value/versions/latest"):format(job.topics.output)).references)
    end)

    it("is written with the schemas that the client registered, and to the client's partitions", function()
      local job = shop.job(registry.url, { partitions = 4,
        inputs = { input = { key = declare(format), value = declare(format) } },
        outputs = { output = { key = declare(order.key), value = declare(order.value) } } })
      local records = {}
      for number = 1, 12 do records[number] = { key = { shop = "north", number = number }, value = order.written } end
      registry:write(job, "input", order, records)
      registry:write(job, "output", order, records)
      local by_client = job:ends "output"
      job:finish()

      local ends = job:ends "output"
      for partition, count in pairs(by_client) do assert.are.equal(2 * count, ends[partition]) end
      local read = registry:read(job, "output", formats)
      assert.are.equal(24, #read)
      for _, record in ipairs(read) do assert.are.same(order.read, record.value) end
      assert.are.equal(1, #registry:get(("/subjects/%s-value/versions"):format(job.topics.output)))
    end)
  end)

  describe(format .. " that evolves while the job runs", function()
    local function read_as_json(value)
      local job = shop.job(registry.url, { inputs = { input = { value = value } } })
      local process = job:spawn()
      for count, case in ipairs { { 1, { n = 1 } }, { 2, { n = 2, colour = "red" } },
        { 3, { n = 3, colour = "blue", size = 9 } }, { 1, { n = 4 } } } do
        registry:write(job, "input", { value = item(format, case[1]) }, { { value = case[2] } })
        kafka.await(process, function() return job:ends "output"[0] == count end, "the record")
      end
      return shop.await_json(job, process, 4)
    end

    it("gives each record as it was written, with no schema of the job's", function()
      assert.are.same({ { n = 1 }, { n = 2, colour = "red" }, { n = 3, colour = "blue", size = 9 }, { n = 4 } },
        read_as_json(declare(format)))
    end)

    it("gives older and newer records in the shape of the job's schema", function()
      local default = format == "avro" and "grey" or ""
      assert.are.same({ { n = 1, colour = default }, { n = 2, colour = "red" }, { n = 3, colour = "blue" },
        { n = 4, colour = default } }, read_as_json(declare(item(format, 2))))
    end)
  end)
end

describe("a Protobuf message that is changed and sent on", function()
  it("keeps the fields that the job's schema lacks", function()
    local job = shop.job(registry.url, { inputs = { input = { value = declare(item("protobuf", 1)) } },
      outputs = { output = { value = declare(item("protobuf", 1), { register = true }) } }, task = [[
        return { process = function(self, envelope, collector)
          envelope.value.n = envelope.value.n + 1
          collector:send("output", nil, envelope.value)
        end }]] })
    local newer = item("protobuf", 3)
    registry:write(job, "input", { value = newer }, { { value = { n = 1, colour = "red", size = 9 } } })
    job:finish()
    assert.are.equal(registry:encode(job, "input", newer, { n = 2, colour = "red", size = 9 }):sub(6),
      job.broker:kcat { "-C", "-e", "-q", "-t", job.topics.output, "-f", "%s" }:sub(6))
  end)
end)

describe("JSON Schema", function()
  it("is framed as the client does, in both directions", function()
    local job = shop.job(registry.url, {
      inputs = { input = { key = declare "json_schema", value = declare "json_schema" } },
      outputs = { output = { key = declare(item("json_schema", 1), { register = true }),
        value = declare(item("json_schema", 2), { register = true }) } } })
    local records = { { key = { n = 1 }, value = { n = 2, colour = "red" } }, { key = { n = 1 } } }
    registry:write(job, "input", { key = item("json_schema", 1), value = item("json_schema", 2) }, records)
    job:finish()
    assert.are.same(records, registry:read(job, "output", { key = "json_schema", value = "json_schema" }))
  end)

  it("has references, in both directions", function()
    local box = { format = "json_schema", schema = "box.json", references = { ["item_1.json"] = "item_1.json" } }
    local job = shop.job(registry.url, { inputs = { input = { value = declare "json_schema" } },
      outputs = { output = { value = declare(box, { register = true }) } } })
    local records = { { value = { item = { n = 1 } } } }
    registry:write(job, "input", { value = box }, records)
    job:finish()
    assert.are.same(records, registry:read(job, "output", { value = "json_schema" }))
  end)
end)

describe("a graph under exactly_once", function()
  it("counts by an Avro key that is a plain string, through a repartition", function()
    local text = { format = "avro", schema = "text.avsc" }
    local job = shop.job(registry.url, { partitions = 2, config = { ["job.guarantee"] = "exactly_once" },
      inputs = { input = { key = declare "avro", value = declare "protobuf" } },
      outputs = { output = { key = declare(text), value = declare(item("avro", 2)), partitions = 1 } }, streams = [[
        return function(graph)
          graph:input("input"):partition_by("by-colour", function(item, key) return key .. "/" .. item.colour end)
            :count("counts"):map(function(n) return { n = n } end):send_to "output"
        end]] })
    local records = {}
    for n = 1, 5 do records[n] = { key = n % 2 == 0 and "even" or "odd", value = { n = n, colour = "red" } } end
    registry:write(job, "input", { key = text, value = item("protobuf", 2) }, records)
    job:finish { "--create-topics", 2 }

    local counts = {}
    for _, record in ipairs(registry:read(job, "output", { key = "avro", value = "avro" })) do
      counts[record.key] = record.value.n
    end
    assert.are.same({ ["even/red"] = 2, ["odd/red"] = 3 }, counts)
  end)
end)

describe("the example scripts/takings", function()
  it("reads the client's sales, and writes takings that the client reads", function()
    local job = { folder = "scripts/takings", topics = { sales = "sales", takings = "takings" },
      partitions = { takings = 1 } }
    local broker, records = kafka.broker(), {}
    broker.admin:create_topic("sales", 1)
    for i, sale in ipairs(command.records(command.read "scripts/takings/sales.jsonl")) do
      records[i] = { key = sale.shop, value = sale }
    end
    registry:write(job, "sales", { value = { format = "avro", schema = "sale.avsc" } }, records)
    kafka.assert_ends(0, command.run { "run", job.folder, "--brokers", broker.address, "--until", "end",
      "--set", "schema.registry.url=" .. registry.url, "--create-topics", 1 })

    assert.are.same({ key = "north", value = { ["@type"] = "shop.Takings", shop = "north",
      day = "2025-12-31T23:00:00Z", total = "4.55", sales = 2, refunds = 1 } },
      registry:read(job, "takings", { value = "protobuf" })[4])
  end)
end)
