local command = require "spec.support.command"
local expect = require("spec.files.fixture").expect

local JOB = [[local neap = require "neap"
  return neap.application { name = "sample", task = "task", config = { ["schema.registry.url"] = "${NEAP_SPEC_UNSET}" },
    inputs = { orders = { value = neap.avro { schema = "schemas/order.avsc" } } },
    outputs = { out = { key = neap.avro(), value = neap.protobuf { schema = "total.proto" } } } }]]
local TASK = [[return { process = function(_, envelope, collector)
  local order = envelope.value
  collector:send("out", { id = order.id }, { price = tostring(order.price), names = { [order.id] = order.note } })
end }]]
local ORDER = [[{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"},
  {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2}},
  {"name": "note", "type": "string", "default": "none"}]}]]
local TOTAL = 'syntax = "proto3"; message Total { string price = 1; map<int32, string> names = 2; bool paid = 3; }'

describe("streams with schemas, on files", function()
  local folder
  before_each(function()
    folder = command.folder { ["job/job.lua"] = JOB, ["job/task.lua"] = TASK, ["job/schemas/order.avsc"] = ORDER,
      ["job/total.proto"] = TOTAL, ["in.jsonl"] = '{"id": 7, "price": 1.5}\n' }
  end)
  after_each(command.clean_up)

  local function run(job, ...)
    return command.run({ "run", job, "--input", "orders=in.jsonl", ... }, { cwd = folder })
  end
  local EXPECTED = '{"stream":"out","key":{"id":7},"value":{"names":{"7":"none"},"paid":false,"price":"1.50"}}\n'

  it("are JSON lines, as a consumer would decode them", function()
    assert.are.equal(EXPECTED, expect(run "job", 0))
  end)

  it("name the line and the field that do not fit", function()
    command.append(folder .. "/in.jsonl", '{"id": 8, "price": 1.505}\n')
    assert.are.equal(EXPECTED, expect(run "job", 1, "offset 1", "cannot decode the value as avro", "price"))
  end)

  it("are found where a described job was", function()
    command.write(folder .. "/elsewhere/job.json", expect(command.run({ "describe", "job" }, { cwd = folder }), 0))
    assert.are.equal(EXPECTED, expect(run "elsewhere/job.json", 0))
  end)

  it("are read again when their file is saved under --watch", function()
    command.write(folder .. "/in.jsonl", '{"id": 7, "price": 1.5, "colour": "red"}\n')
    local job = command.spawn({ "run", "job", "--input", "orders=in.jsonl", "--watch" }, { cwd = folder })
    job:wait_for_log "is held here"
    command.replace(folder .. "/job/schemas/order.avsc",
      (ORDER:gsub('"fields": %[', '%0{"name": "colour", "type": "string"},')))
    assert.are.equal(EXPECTED, expect(job:wait(), 0, "colour", "reloaded"))
  end)
end)
