local neap = require "neap"
local script = require "spec.support.script"
local mentions, failure = script.mentions, script.failure

local ORDER = [[{"type": "record", "name": "Order", "namespace": "shop", "fields": [
  {"name": "id", "type": "long"},
  {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2}},
  {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}, "default": "NEW"},
  {"name": "note", "type": ["null", "string"], "default": null},
  {"name": "photo", "type": ["null", "bytes"], "default": null}]}]]
local ID = '{"type": "record", "name": "Id", "fields": [{"name": "id", "type": "long"}, '
  .. '{"name": "shop", "type": "string", "default": "main"}]}'
local TOTAL = 'syntax = "proto3"; package shop; message Other {} '
  .. "message Total { int32 count = 1; map<int32, string> names = 2; }"
local FILES = { ["schemas/order.avsc"] = ORDER, ["id.avsc"] = ID, ["total.proto"] = TOTAL }

local ECHO = "return { process = function(_, e, collector) collector:send('out', e.key, e.value) end }"
local order = neap.avro { schema = "schemas/order.avsc" }
local total = neap.protobuf { schema = "total.proto", message = "shop.Total" }

local function start(job, options)
  options = options or {}
  options.job, options.files = job, FILES
  return script.start(options)
end

local function echo(input, output, options)
  options = options or {}
  options.modules = { task = ECHO }
  return start({ inputs = { orders = input }, outputs = { out = output } }, options)
end

describe("a stream with a schema, in a spec", function()
  after_each(script.close_all)

  it("gives a script the defaults and the types that it would get on Kafka", function()
    local job = echo({ value = order }, { value = neap.avro() })
    job:send("orders", nil, { id = 7.0, price = 1.5, note = neap.json.null, photo = "\xff" })
    local sent = script.sent(job)[1]
    assert.are.same({ id = 7, price = neap.decimal "1.50", state = "NEW", photo = "\xff" }, sent)
    assert.are.same({ "integer", "1.50" }, { math.type(sent.id), tostring(sent.price) })
  end)

  it("refuses what a spec sends that the schema could not hold, naming the field", function()
    local job = echo({ value = order }, {})
    mentions(failure(job.send, job, "orders", nil, { id = 1, price = 1, colour = "red" }), "'orders'", "colour")
    mentions(failure(job.send, job, "orders", nil, { id = 1, price = 1, state = "LOST" }), "value.state", "NEW or PAID")
  end)

  it("makes a bad record of bytes that do not fit", function()
    local job = echo({ value = order }, {}, { config = { ["task.on.error"] = "skip" } })
    job:send("orders", nil, nil, { raw_value = '{"id": "seven", "price": 1}' })
    assert.are.equal(1, job:metric("neap_errors_total", { stage = "decode" }))
    mentions(script.log(job), "cannot decode the value as avro", "id")
  end)

  it("checks what a script sends", function()
    local job = start { outputs = { out = { value = total } } }
    mentions(script.refusal(job, "collector:send('out', nil, { cuont = 1 })"), "'out'", "protobuf", "cuont")
    mentions(script.refusal(job, "collector:send('out', nil, { count = 1 << 31 })"), "count")
    script.run(job, "collector:send('out', nil, { names = { [5] = 'five' } }); collector:send('out', 'k', nil)")
    local sent = job:output "out"
    assert.are.same({ count = 0, names = { [5] = "five" } }, sent[1].value)
    assert.is_nil(sent[2].raw_value)
  end)

  it("has nil for null where there is no schema to go by", function()
    local job = echo({ value = neap.avro() }, {})
    job:send("orders", nil, nil, { raw_value = '{"a": null, "b": {"c": null}, "list": [null, 1]}' })
    assert.are.same({ '{"b":{},"list":[null,1]}' }, script.sent(job, "out", "raw_value"))
  end)

  it("needs no registry, nor the variable that names one", function()
    local job = echo({ value = order }, {}, { config = { ["schema.registry.url"] = "${NEAP_SPEC_UNSET}" } })
    assert.is_true(job:is_running())
  end)

  it("drops the headers that name the schemas of bytes which it has replaced", function()
    local job = start { outputs = { out = { value = total } } }
    script.run(job, [[collector:send("out", "k", {}, { headers = {
      { name = "__value_schema_id", value = "old" }, { name = "__key_schema_id", value = "kept" } } })]])
    assert.are.same({ { { name = "__key_schema_id", value = "kept" } } }, script.sent(job, "out", "headers"))
  end)

  it("takes a changed schema at a reload", function()
    local job = echo({ value = order }, {})
    assert(job:reload { ["schemas/order.avsc"] = ORDER:gsub('"default": "NEW"', '"default": "PAID"') .. "" })
    job:send("orders", nil, nil, { raw_value = '{"id": 1, "price": 2}' })
    assert.are.equal("PAID", script.sent(job)[1].state)
    mentions(select(2, job:reload { ["schemas/order.avsc"] = '{"type": "recrod"}' }), "schemas/order.avsc", "recrod")
  end)

  it("unwraps Debezium's change events, and finds their time", function()
    local job = echo({ value = neap.avro(), unwrap = "debezium", time = "source.ts_ms" }, {})
    job:send("orders", "1", { op = "c", after = { id = 1 }, source = { ts_ms = 1700000000000 } })
    job:send("orders", "1", { op = "d", before = { id = 1 }, source = { ts_ms = 1700000000001 } })
    local sent = job:output "out"
    assert.are.same({ { id = 1 }, 1700000000000, 2 }, { sent[1].value, sent[1].timestamp, #sent })
    assert.is_nil(sent[2].value)
  end)
end)

describe("a table whose keys have a schema", function()
  after_each(script.close_all)
  local id = neap.avro { schema = "id.avsc" }

  it("finds a row by a key that leaves out a default, and gives its keys decoded", function()
    local job = start { tables = { rows = { topic = "rows", key = id, value = order } } }
    job:send("rows", nil, { id = 1, price = 3 }, { raw_key = '{"shop": "main", "id": 1}' })
    assert.are.equal("3.00", script.run(job, "tostring(task:table('rows'):get { id = 1.0 }.price)"))
    assert.is_nil(script.run(job, "task:table('rows'):get { id = 1, shop = 'other' }"))
    assert.are.same({ id = 1, shop = "main" }, script.run(job, "(task:table('rows'):all()())"))
    mentions(script.refusal(job, "task:table('rows'):get(1)"), "table 'rows'", "cannot encode the key as avro")
  end)

  it("takes a key that does not decode for a bad row", function()
    local job = start({ tables = { rows = { topic = "rows", key = id } } }, { config = { ["task.on.error"] = "skip" } })
    job:send("rows", nil, 1, { raw_key = '{"id": "one"}' })
    mentions(script.log(job), "loading a table failed", "cannot decode the key as avro", "id")
  end)

  it("needs a restart for another schema of its keys, but not of its values", function()
    local job = start { tables = { rows = { topic = "rows", key = id, value = order } } }
    assert(job:reload { ["schemas/order.avsc"] = ORDER .. " " })
    mentions(select(2, job:reload { ["id.avsc"] = ID:gsub("main", "first") .. "" }), "restart needed", "key's schema")
  end)

  local function look_up(input_key)
    local job = start({ inputs = { orders = { key = input_key } }, tables = { rows = { topic = "rows", key = id } } }, {
      partitions = 4,
      modules = { task = [[return {
        init = function(self, context) self.rows = context.task:table "rows" end,
        process = function(self, e, collector) collector:send("out", nil, self.rows:get(e.key) or "miss") end }]] },
    })
    for n = 1, 100 do job:send("rows", { id = n }, n) end
    return job
  end

  it("is looked up by the keys of an input with the same serde", function()
    local job = look_up(id)
    for _, n in ipairs { 1, 2, 3, 101, 102 } do job:send("orders", { id = n }, true) end
    assert.are.same({ 1, 2, 3, "miss", "miss" }, script.sent(job))
  end)

  it("refuses to call it a miss when equal keys are in other partitions", function()
    local job = look_up "msgpack"
    mentions(failure(function()
      for n = 1, 20 do job:send("orders", { id = n, shop = "main" }, true) end
    end), "another schema or serde than those of 'orders'", "global = true")
  end)
end)

describe("a job's schemas are refused", function()
  after_each(script.close_all)

  local function output(value, topic) return { outputs = { out = { value = value, topic = topic } } } end
  for _, case in ipairs {
    { output(neap.avro { shema = "id.avsc" }), "the value of output 'out'", "did you mean 'schema'?" },
    { output(neap.avro { schema = "id.avsc", message = "Id" }), "unknown field 'message'" },
    { output(neap.avro { schema = "none.avsc" }), "none.avsc" },
    { output(neap.avro { schema = ID }), "names a file" },
    { output(neap.protobuf { schema = "total.proto", message = "shop.Totl" }), "shop.Totl" },
    { output(neap.avro { registry = false }), "give it as `schema`" },
    { output(neap.avro { schema = "id.avsc", registry = false, subject = "s" }), "there is no subject" },
    { output(neap.avro { register = true }), "nothing to register" },
    { output(neap.avro { subject = "record" }), "named after the record" },
    { output(neap.avro(), false), "not known at the start" },
    { output { schema = "id.avsc" }, "or come from neap.avro" },
    { { inputs = { a = { key = neap.avro { schema = "id.avsc", register = true } } } }, "key of input 'a'", "only an output" },
    { { stores = { s = { value = order } } }, "store 's' cannot have a schema" },
  } do
    it("with " .. case[#case], function() mentions(failure(start, case[1]), table.unpack(case, 2)) end)
  end

  it("when the options are no table", function()
    mentions(failure(neap.avro, "order.avsc"), "neap.avro takes a table of options")
  end)
end)
