local null = require("neap").json.null
local script = require "spec.support.script"

local T = 1700000000000

local function change(op, after, wrapped)
  local event = { op = op, before = { name = "before" }, after = after or null, ts_ms = T }
  return wrapped and { schema = { type = "struct" }, payload = event } or event
end

describe('unwrap = "debezium"', function()
  after_each(script.close_all)

  local function start()
    return script.start {
      job = { inputs = { rows = { unwrap = "debezium", time = "at" } } },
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
    for value, problem in pairs { [{ at = T }] = "it has no 'op'", [change "t"] = "as for a truncate" } do
      local job = start()
      script.mentions(script.failure(job.send, job, "rows", "k", value), "'rows', partition 0, offset 0", problem)
    end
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
