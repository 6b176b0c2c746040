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
      local function ask(...)
        for _, number in ipairs { ... } do
          registry:write(job, "input", { key = KEY }, { { key = key(number), value = "0" } })
        end
      end

      put(1, { { key = key(1), value = { n = 10 } }, { key = key(2), value = { n = 20 } } })
      ask(1, 3)
      local process = job:spawn()
      shop.await_json(job, process, 2)
      put(3, { { key = key(3), value = { n = 30, colour = "red", size = 9 } }, { key = key(2) } })
      ask(2, 3)
      shop.await_json(job, process, 4)
      kafka.assert_ends(0, process:stop())

      ask(1, 2, 3)
      process = job:spawn()
      local old, new = { n = 10, colour = "grey" }, { n = 30, colour = "red" }
      assert.are.same({ old, "miss", "miss", new, old, "miss", new }, shop.await_json(job, process, 7))
      assert.are.equal(0, process:count_log "is read again", process:stderr())
    end)
  end)
end
