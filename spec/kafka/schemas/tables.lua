-- Tables whose keys and rows have schemas.
local registry = ...
local kafka = require "spec.support.kafka"
local shop = require "spec.kafka.schemas.shop"

local declare, item = shop.declare, shop.item

local LOOK_UP = [[return {
  init = function(self, context) self.rows = context.task:table "rows" end,
  process = function(self, envelope, collector)
    collector:send("output", nil, self.rows:get(envelope.key) or "miss")
  end,
}]]
local KEY = { format = "avro", schema = "order_key.avsc" }

local function key(number) return { shop = "north", number = number } end

for kind, global in pairs { ["partitioned like the input"] = false, ["that is global"] = true } do
  describe(("a table of Avro keys and rows, %s,"):format(kind), function()
    it("gives rows of any version, follows its topic, and goes on from its copy after a restart", function()
      local job = shop.job(registry.url, { task = LOOK_UP, inputs = { input = { key = declare "avro" } },
        tables = { rows = { key = declare "avro", value = declare(item("avro", 2)), global = global or nil } } })
      local function put(version, rows)
        registry:write(job, "rows", { key = KEY, value = item("avro", version) }, rows)
      end
      local process, asked = nil, 0
      local function look_up(number)
        asked = asked + 1
        registry:write(job, "input", { key = KEY }, { { key = key(number), value = "0" } })
        return shop.await_json(job, process, asked)[asked]
      end
      local old, new = { n = 10, colour = "grey" }, { n = 30, colour = "red" }

      put(1, { { key = key(1), value = { n = 10 } }, { key = key(2), value = { n = 20 } } })
      process = job:spawn()
      assert.are.same({ old, "miss" }, { look_up(1), look_up(3) })
      put(3, { { key = key(2) }, { key = key(3), value = { n = 30, colour = "red", size = 9 } } })
      kafka.await(process, function() return look_up(3) ~= "miss" end, "the new row")
      assert.are.same({ "miss", new }, { look_up(2), look_up(3) })
      kafka.assert_ends(0, process:stop())

      process = job:spawn()
      assert.are.same({ old, "miss", new }, { look_up(1), look_up(2), look_up(3) })
      assert.are.equal(0, process:count_log "is read again", process:stderr())
    end)

    it("has no message skipped when it starts from its copy with the registry away", function()
      local relay = registry:relay()
      finally(function() relay:close() end)
      local job = shop.job(relay.url, { task = LOOK_UP, partitions = 2, config = { ["task.on.error"] = "skip" },
        inputs = { input = { key = declare "avro" } }, outputs = { output = { partitions = 1 } },
        tables = { rows = { key = declare "avro", value = declare "avro", global = global or nil } } })
      local rows, questions = {}, {}
      for n = 1, 6 do rows[n], questions[n] = { key = key(n), value = { n = n } }, { key = key(n), value = "0" } end
      registry:write(job, "rows", { key = KEY, value = item("avro", 1) }, rows)
      relay:mend()
      job:finish()

      relay:cut()
      registry:write(job, "input", { key = KEY }, questions)
      local process = job:watch { "--until", "end" }
      kafka.await_wait(process, "schema_registry", 0)
      relay:mend()
      kafka.assert_ends(0, process:wait())
      local found = job:values "output"
      table.sort(found)
      assert.are.same({ '{"n":1}', '{"n":2}', '{"n":3}', '{"n":4}', '{"n":5}', '{"n":6}' }, found)
    end)
  end)
end
