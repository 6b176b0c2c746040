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

  it("is suggested when JSON meets a schema's id", function()
    local job = echo({}, {})
    mentions(failure(job.send, job, "orders", nil, nil, { raw_value = "\0\0\0\0\7\2" }), "may need neap.avro()")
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

describe("Debezium's keys with a schema", function()
  after_each(script.close_all)
  local CHANGES = { value = neap.avro(), unwrap = "debezium" }
  local function change(row) return { op = "c", after = row } end

  it("are in the value's format unless they name a serde, and one column stands for itself", function()
    local job = echo(CHANGES, { key = "json" })
    job:send("orders", { id = 6 }, change { id = 6 })
    job:send("orders", { id = 6, line = 2 }, change { id = 6 })
    assert.are.same({ 6, { id = 6, line = 2 } }, script.sent(job, "out", "key"))
  end)

  it("find a table's row by that column, or by the whole key", function()
    local job = start { tables = { rows = { topic = "rows", value = CHANGES.value, unwrap = "debezium" } } }
    job:send("rows", { id = 6 }, change { name = "Ann" })
    assert.are.same({ "Ann", "Ann" },
      script.run(job, "{ task:table('rows'):get(6).name, task:table('rows'):get { id = 6 }.name }"))
  end)

  it("are joined by a foreign key", function()
    local job = script.start { modules = {
      job = [[local changes = { value = neap.avro(), unwrap = "debezium" }
        return neap.application { name = "cdc", streams = "graph", inputs = { orders = changes, customers = changes },
          outputs = { out = {} } }]],
      graph = [[return function(graph)
        graph:input("orders"):to_table("o"):join("j", graph:input("customers"):to_table "c",
          function(_, customer) return customer.name end, { key = function(o) return o.customer end })
          :send_to "out"
      end]],
    }, partitions = 3 }
    job:send("customers", { id = 6 }, change { name = "Ann" })
    job:send("orders", { id = 1 }, change { customer = 6 })
    job:finish()
    assert.are.same({ "Ann" }, script.sent(job))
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
    mentions(script.refusal(job, "task:table('rows'):range { id = 1 }"), "have no order")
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

  local function look_up(input_key, method)
    local job = start({ inputs = { orders = { key = input_key } }, tables = { rows = { topic = "rows", key = id } } }, {
      partitions = 4,
      modules = { task = ([[return {
        init = function(self, context) self.rows = context.task:table "rows" end,
        %s = function(self, given, collector)
          for _, e in ipairs(type(given) == "table" and given or { given }) do
            collector:send("out", nil, self.rows:get(e.key) or "miss")
          end
        end }]]):format(method) },
    })
    for n = 1, 100 do job:send("rows", { id = n }, n) end
    return job
  end

  for _, method in ipairs { "process", "put" } do
    it(("is looked up in %s by the keys of an input with the same serde"):format(method), function()
      local job = look_up(id, method)
      for _, n in ipairs { 1, 2, 3, 101, 102 } do job:send("orders", { id = n }, true) end
      assert.are.same({ 1, 2, 3, "miss", "miss" }, script.sent(job))
    end)

    it(("refuses to call it a miss in %s when equal keys are in other partitions"):format(method), function()
      local job = look_up("msgpack", method)
      mentions(failure(job.send, job, "orders", { id = 101, shop = "main" }, true),
        "another schema or serde than those of 'orders'", "global = true")
    end)
  end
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
    { output(neap.avro { subject = "RecordNameStrategy" }), '"topic", "record" and "topic-record"' },
    { output(neap.avro(), false), "not known at the start" },
    { output { schema = "id.avsc" }, "or come from neap.avro" },
    { { inputs = { a = { key = neap.avro { schema = "id.avsc", register = true } } } },
      "key of input 'a'", "only an output" },
    { { stores = { s = { value = order } } }, "store 's' cannot have a schema" },
  } do
    it("with " .. case[#case], function() mentions(failure(start, case[1]), table.unpack(case, 2)) end)
  end

  it("when the function is not called", function()
    local job = "return neap.application { inputs = { a = { value = neap.avro } } }"
    mentions(failure(script.start, { modules = { job = job } }), "a serde of 'a' is a function; call it")
  end)

  it("when the options are no table", function()
    mentions(failure(neap.avro, "order.avsc"), "neap.avro takes a table of options")
  end)
end)
