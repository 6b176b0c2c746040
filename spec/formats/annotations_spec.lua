-- A spec's values cross into a job with their annotations, so real bytes can be decoded here and compared later.
local core = require "neap.core"
local neap = require "neap"
local script = require "spec.support.script"

local FILES = {
  ["event.proto"] = [[syntax = "proto3"; import "google/protobuf/timestamp.proto";
    message Event { string id = 1; google.protobuf.Timestamp at = 2; repeated google.protobuf.Timestamp seen = 3;
      Event inner = 4; }]],
  ["event.avsc"] = [[{"type": "record", "name": "Event", "fields": [
    {"name": "change", "type": [{"type": "record", "name": "Created", "fields": [{"name": "id", "type": "int"}]},
                                {"type": "record", "name": "Deleted", "fields": [{"name": "id", "type": "int"}]}]},
    {"name": "body", "type": ["string", "bytes"]}]}]],
}
local CASES = {
  -- Two times with 7 ns, an inner message with the unknown field 9, and the unknown field 10.
  protobuf = { "event.proto", "\x0a\x01x\x12\x04\x08\x01\x10\x07\x1a\x04\x08\x02\x10\x07\x22\x02\x48\x05\x52\x02hi" },
  -- The second branch of each union.
  avro = { "event.avsc", "\x02\x0e\x02\x04hi" },
}

local GRAPH = [[return function(graph)
  graph:input("events"):partition_by("again", function() return "k" end)
    :window("all", neap.tumbling(10)):reduce(function(_, value) return value end)
    :map(function(pane) return pane.value end):send_to "out"
end]]
local KEEP = [[return {
  init = function(self, context) self.kept = context.task:store "kept" end,
  process = function(self, envelope, collector)
    if envelope.value then return self.kept:put("k", envelope.value) end
    collector:send("out", nil, self.kept:get "k")
    collector:send("plain", nil, self.kept:get "k")
  end,
}]]

for format, case in pairs(CASES) do
  describe(("what a table of %s cannot show"):format(format), function()
    after_each(script.close_all)
    local path, bytes = table.unpack(case)
    local codec, serde = core.new_codec(format, FILES, path), neap[format] { schema = path }

    local function start(job, modules)
      job.inputs = { events = { value = serde } }
      job.outputs = { out = { value = serde }, plain = { value = "msgpack" } }
      return script.start { job = job, modules = modules, files = FILES }
    end

    it("is lost by a copy, so these bytes need it", function()
      local copy = neap.json.decode(neap.json.encode(codec:decode(bytes)))
      if format == "avro" then return script.mentions(script.failure(codec.encode, codec, copy), "fits both") end
      assert.are_not.equal(bytes, codec:encode(copy))
    end)

    it("outlasts a store and a restart, and stays out of an output's MessagePack", function()
      local job = start({ stores = { kept = {} } }, { task = KEEP })
      job:send("events", nil, codec:decode(bytes))
      job:restart()
      job:send("events", nil, nil)
      assert.are.equal(bytes, codec:encode(script.sent(job)[1]))
      assert.are.equal("table", type(script.sent(job, "plain")[1]))
    end)

    it("crosses partition_by and a window", function()
      local job = start({}, { graph = GRAPH, job = ([[return neap.application { name = "kept", streams = "graph",
        inputs = { events = { value = neap.%s { schema = %q } } },
        outputs = { out = { value = neap.%s { schema = %q } } } }]]):format(format, path, format, path) })
      job:send("events", nil, codec:decode(bytes), { timestamp = 1700000000000 })
      job:finish()
      assert.are.equal(bytes, codec:encode(script.sent(job)[1]))
    end)
  end)
end

describe("a damaged annotation", function()
  after_each(script.close_all)

  it("is left out, or makes a bad record", function()
    local serde = neap.protobuf { schema = "event.proto" }
    local job = script.start { job = { inputs = { events = { value = serde } } }, files = FILES,
      config = { ["task.on.error"] = "skip" },
      modules = { task = "return { process = function(_, e, collector) collector:send('out', nil, e.value.id) end }" } }
    local ANNOTATION, EVENT = "\xC1\x94\xC7\x00\x4F", "\x81\xa2id\xa1x"
    for _, rest in ipairs {
      "\xa1p\xa5Event" .. EVENT,
      "\xa1p\xb2Event\0" .. ("<I4I4I2I2"):pack(9, 1 << 30, 0, 0) .. EVENT,
      "\xa1p\x07" .. EVENT,
      "\x01\x01" .. EVENT,
      "\xa1p\x01\x01",
    } do
      job:send("events", nil, nil, { raw_value = ANNOTATION .. rest })
    end
    assert.are.same({ "x", "x", "x" }, script.sent(job))
    script.mentions(script.log(job), "an annotation with no name", "an annotation with no table")
  end)
end)
