local command = require "spec.support.command"
local expect = require("spec.files.fixture").expect
local neap = require "neap"
local script = require "spec.support.script"

local SHIPPED = '{"type": "record", "name": "s.Shipped", "fields": [{"name": "id", "type": "int"}]}'
local FILES = {
  ["shipped.avsc"] = SHIPPED,
  ["event.avsc"] = ([[[{"type": "record", "name": "s.Cancelled", "fields": [{"name": "id", "type": "int"}]}, %s,
    {"type": "record", "name": "s.Paid", "fields": [{"name": "cents", "type": "int"}]},
    {"type": "map", "values": "int"}] ]]):format(SHIPPED),
  ["price.avsc"] = [[{"type": "record", "name": "Price", "fields": [
    {"name": "currency", "type": ["string", "null"], "default": "EUR"},
    {"name": "remark", "type": ["null", "string"], "default": null}]}]],
  ["maps.proto"] = [[syntax = "proto3"; package s;
    message Maps { map<int32, string> m = 1; map<bool, int32> b = 2; map<uint64, int32> u = 3; }]],
}
local ECHO = [[return { process = function(_, envelope, collector)
  collector:send("out", require("neap").type_of(envelope.value), envelope.value)
end }]]

describe("a value with a schema, in a spec", function()
  after_each(script.close_all)

  local function echo(input, output)
    return script.start { job = { inputs = { events = { value = input } }, outputs = { out = { value = output } } },
      files = FILES, modules = { task = ECHO } }
  end

  local event = neap.avro { schema = "event.avsc" }
  for name, input in pairs {
    ["a union"] = event,
    ["a subject by record"] = neap.avro { subject = "record" },
    ["a subject by topic and record"] = neap.avro { schema = "shipped.avsc", subject = "topic-record" },
  } do
    it(("has its type from %s, and takes that branch of an output"):format(name), function()
      local job = echo(input, event)
      job:send("events", nil, { ["s.Shipped"] = { id = 2 } })
      local sent = job:output("out")[1]
      assert.are.same({ "s.Shipped", "s.Shipped", { id = 2 } }, { sent.key, neap.type_of(sent.value), sent.value })
    end)
  end

  it("has a message's name only if the subject goes by it", function()
    for subject, name in pairs { record = "s.Maps", topic = false } do
      local job = echo(neap.protobuf { schema = "maps.proto", subject = subject })
      job:send("events", nil, {})
      assert.are.equal(name or nil, job:output("out")[1].key)
    end
  end)

  it("has no type where there was no choice, so a union cannot guess it", function()
    local job = echo(neap.avro { schema = "shipped.avsc" }, event)
    script.mentions(script.failure(job.send, job, "events", nil, { id = 2 }), "fits both s.Cancelled and s.Shipped")
    assert.are.same({}, { neap.type_of(nil), neap.type_of "text", neap.type_of {} })
  end)

  it("gets the default of a field that an input lacks, and keeps a null", function()
    local price = neap.avro { schema = "price.avsc" }
    local job = echo(price, price)
    job:send_all("events", script.records { {}, { currency = neap.json.null } })
    assert.are.same({ { currency = "EUR" }, {} }, script.sent(job))
  end)
end)

describe("a value with a schema, on files", function()
  after_each(command.clean_up)

  local function run(path, lines)
    local serde = ("neap.%s { schema = %q }"):format(path:find "avsc" and "avro" or "protobuf", path)
    local folder = command.folder { ["task.lua"] = ECHO, [path] = FILES[path], ["in.jsonl"] = lines .. "\n",
      ["job.lua"] = ([[local neap = require "neap" return neap.application { name = "echo", task = "task",
        inputs = { events = { value = %s } }, outputs = { out = { value = %s } } }]]):format(serde, serde) }
    return function(...) return command.run({ "run", ".", "--input", "events=in.jsonl", ... }, { cwd = folder }) end
  end

  local function values(path, lines)
    local found = {}
    for value in expect(run(path, table.concat(lines, "\n"))(), 0):gmatch '"value":([^\n]*)}\n' do
      found[#found + 1] = value
    end
    return found
  end

  for path, lines in pairs {
    ["event.avsc"] = { '{"s.Shipped":{"id":2}}', '{"s.Cancelled":{"id":2}}', '{"cents":1}', '{"map":{"cents":1}}' },
    ["price.avsc"] = { '{"currency":null}', '{"currency":"EUR","remark":"x"}' },
    ["maps.proto"] = { '{"b":{"true":1},"m":{"1":"a","2":"b"},"u":{"18446744073709551615":1}}' },
  } do
    it("is written as it reads back, with " .. path, function() assert.are.same(lines, values(path, lines)) end)
  end

  it("may be as Avro's JSON encoding has it, or lack a field", function()
    assert.are.same({ '{"currency":"EUR","remark":"x"}' }, values("price.avsc", { '{"remark":{"string":"x"}}' }))
  end)

  it("is refused with the field's path", function()
    expect(run("price.avsc", '{"remark":1}')(), 1, "cannot decode the value as avro: the schema refuses value.remark:")
  end)

  it("is refused with the cause if it is a topic's own bytes", function()
    local dump = [[{"topic":"t","partition":0,"offset":0,"key":null,"payload":"\u0000\u0000\u0000\u0000\u0001\u0002"}]]
    expect(run("price.avsc", dump)("--input-format", "kcat"), 1, "it has a schema's id", "kafka-avro-console-consumer")
  end)
end)
