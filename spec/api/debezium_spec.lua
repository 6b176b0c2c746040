local debezium = require "spec.support.debezium"
local null = require("neap").json.null
local script = require "spec.support.script"

local T, change = debezium.T, debezium.change

describe('unwrap = "debezium"', function()
  after_each(script.close_all)

  local function start(input)
    return script.start {
      job = { inputs = { rows = input or { unwrap = "debezium", time = "at" } }, outputs = { out = { key = "json" } } },
      modules = { task = [[return { process = function(_, envelope, collector, coordinator)
        note(coordinator:watermark())
        collector:send("out", envelope.key, envelope.value)
      end }]] },
    }
  end

  for _, wrapped in ipairs { false, true } do
    it(("gives an input's rows and deletes, %s the schema"):format(wrapped and "with" or "without"), function()
      local job = start()
      job:send("rows", "k", change("c", { at = T }, wrapped))
      job:send("rows", "k", change("u", { at = T + 1 }, wrapped))
      job:send("rows", "k", change("d", nil, wrapped), { timestamp = T + 9000 })
      job:send("rows", "k", wrapped and { schema = null, payload = null } or nil)

      local output = job:output "out"
      assert.are.same({ 4, { at = T }, { at = T + 1 } },
        { #output, output[1].value, output[2].value, output[3].value, output[4].value })
      assert.are.same({ T, T + 1, T + 1, T + 1 }, script.notes(job))
    end)
  end

  it("makes a bad record of what is no change of a row", function()
    local cases = { [{ at = T }] = "it has no 'op'", [change "t"] = "skipped.operations", [change "u"] = "no row" }
    for value, problem in pairs(cases) do
      local job = start()
      script.mentions(script.failure(job.send, job, "rows", "k", value), "'rows', partition 0, offset 0", problem)
    end
  end)

  it("takes a time that the row lacks from the change event", function()
    for path, times in pairs { ["source.ts_ms"] = { T + 7, T + 8 }, ts_ms = { T + 1, T + 508 } } do
      local job = start { unwrap = "debezium", time = path }
      job:send("rows", "k", change("r", { source = "web", ts_ms = T + 1 }, true, T + 7))
      job:send("rows", "k", change("u", { source = "shop" }, false, T + 8))
      local output = job:output "out"
      assert.are.same(times, { output[1].timestamp, output[2].timestamp })
      assert.are.same({ source = "shop" }, output[2].value)
    end
    local job = start()
    script.mentions(script.failure(job.send, job, "rows", "k", change("c", {})), "the field 'at' is missing")
  end)

  it("gives the primary key, with or without the schema: as text, or as a table under the json serde", function()
    for payload, keys in pairs {
      ['{"id":42}'] = { string = "42", json = { id = 42 } },
      ['{ "code": "\\u00e9\\"" }'] = { string = 'é"', json = { code = 'é"' } },
      ['{"code":""}'] = { string = "", json = { code = "" } },
      ['{"order":7,"n":1}'] = { string = '{"n":1,"order":7}', json = { order = 7, n = 1 } },
      ['{"schema":"a","payload":1}'] = { string = '{"payload":1,"schema":"a"}', json = { schema = "a", payload = 1 } },
      ["42"] = { string = "42", json = 42 },
    } do
      for serde, key in pairs(keys) do
        local job = start { unwrap = "debezium", key = serde }
        job:send("rows", debezium.key(payload), change("c", {}), { raw_key = true })
        job:send("rows", debezium.key(payload, "orders"), nil, { raw_key = true })
        assert.are.same({ key, key }, script.sent(job, "out", "key"))
      end
    end
  end)

  it("leaves a key that is no JSON object as it is, and takes a wrapped null for none", function()
    local job, keys = start { unwrap = "debezium" }, { "Struct{id=1}", '{"id":1', '{"id":1}x', "{}", "", "007" }
    for _, key in ipairs(keys) do job:send("rows", key, change("c", {})) end
    job:send("rows", '{"schema":null,"payload":null}', change("c", {}))
    assert.are.same(keys, script.sent(job, "out", "key"))
  end)

  it("finds a table's row by its primary key, and follows a change of that key", function()
    for serde, get in pairs { string = 'people:get "%d"', json = "people:get { id = %d }" } do
      local people = { topic = "people", unwrap = "debezium", key = serde, time = "source.ts_ms" }
      local job = script.start { job = { tables = { people = people } } }
      local function send(id, event) job:send("people", debezium.key(id, "people"), event, { raw_key = true }) end
      local lookups = ("local people = task:table 'people'; return { old = %s, new = %s }")
        :format(get:format(1), get:format(2))

      send('{"id":1}', change("r", { name = "Ann" }, true))
      assert.are.same({ old = { name = "Ann" } }, script.run(job, lookups))
      send('{"id":1}', change("d", nil, true))
      send('{"id":1}', nil)
      send('{"id":2}', change("c", { name = "Ann" }, true, T + 1))
      assert.are.same({ new = { name = "Ann" } }, script.run(job, lookups))
    end
  end)

  describe("on a table of several partitions,", function()
    -- The container has one task, so it cannot see that a row is in another.
    local function look_up(input, table_name, key_of)
      local job = script.start {
        partitions = 2,
        job = { inputs = { rows = input }, tables = { people = { topic = "people", unwrap = "debezium" } } },
        modules = { task = [[return {
          init = function(self, context) self.people = context.task:table "people" end,
          process = function(self, envelope) note(self.people:get(envelope.key) ~= nil) end }]] },
      }
      job:assign { 0 }
      for id = 1, 60 do job:send("people", debezium.key(('{"id":%d}'):format(id), table_name), change("c", {})) end
      for id = 1, 70 do job:send("rows", key_of(id), change("c", {})) end
      return script.notes(job)
    end

    it("finds the rows of messages whose keys are spelt alike", function()
      local found = look_up({ unwrap = "debezium" }, nil, function(id) return ('{"id":%d}'):format(id) end)
      assert.are.same({ true, false }, { found[1], found[#found] })
    end)

    it("raises, rather than miss, for keys that are spelt otherwise", function()
      local function wrapped(id) return debezium.key(('{"id":%d}'):format(id), "rows") end
      script.mentions(script.failure(look_up, {}, nil, tostring), "Debezium has partitioned", "global = true")
      script.mentions(script.failure(look_up, { unwrap = "debezium" }, "people", wrapped), "Debezium has partitioned")
    end)
  end)

  it("gives a table's rows, with their versions and deletes", function()
    local job = script.start { job = { tables = { people = { topic = "people", unwrap = "debezium" } } } }
    job:send("people", "ann", change("r", { name = "Ann" }, true), { timestamp = T })
    job:send("people", "bob", change("c", { name = "Bob" }), { timestamp = T })
    job:send("people", "ann", change "d", { timestamp = T + 10 })

    assert.are.same({ { bob = { name = "Bob" } }, { name = "Ann" } }, script.run(job, [[
      local people, rows = task:table "people", {}
      for key, row in people:all() do rows[key] = row or false end
      return { rows, people:get("ann", { as_of = 1700000000005 }) }]]))
  end)
end)
