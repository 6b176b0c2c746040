local json = require("neap").json
local script = require "spec.support.script"
local run, mentions, failure = script.run, script.mentions, script.failure

describe("a store that holds entries", function()
  local job

  local function job_with(stores)
    return script.modules { job = ("return neap.application(neap.json.decode(%q))"):format(json.encode {
      name = "spec", task = "task", inputs = { commands = { value = "string" } }, stores = stores,
    }) }
  end

  local function restart(totals, config)
    job:restart { modules = job_with { totals = totals, other = {} }, config = config }
  end

  local function count() return run(job, "task:store('totals'):get 'k'") end

  before_each(function()
    job = script.start {
      job = { stores = { totals = { value = "json" }, other = {} }, outputs = {} },
      modules = { reader = "return neap.json", renamed = "return neap.json" },
    }
    run(job, "task:store('totals'):put('k', 3)")
  end)
  after_each(script.close_all)

  it("is refused another serde for its values, and is whole once that is changed back", function()
    mentions(failure(restart, { value = "msgpack" }), "values of store 'totals'", "'json'", "'msgpack'", "new name")
    restart { value = "json" }
    assert.are.equal(3, count())
  end)

  it("is refused another serde for its keys", function()
    mentions(failure(restart, { key = "integer", value = "json" }), "keys of store 'totals'", "'string'", "'integer'")
  end)

  it("is refused it after runs without the store, too", function()
    restart(nil)
    run(job, "task:store('other'):put('k', 1)")
    for _ = 1, 2 do mentions(failure(restart, {}), "'json'", "'msgpack'") end
    restart { value = "json" }
    assert.are.equal(3, count())
  end)

  it("takes a module only when the config vouches for it, and then remembers that", function()
    mentions(failure(restart, { value = "reader" }), "stores.totals.value.was=json")
    mentions(failure(restart, { value = "reader" }, { ["stores.totals.value.was"] = "jso" }), "'json'", "'reader'")
    restart({ value = "reader" }, { ["stores.totals.value.was"] = { "older", "json" } })
    assert.are.equal(3, count())
    mentions(failure(restart, { value = "renamed" }), "stores.totals.value.was=reader")
  end)

  it("takes any serde once it is empty", function()
    run(job, "task:store('totals'):delete 'k'")
    restart { key = "integer" }
    assert.are.equal(4, run(job, "task:store('totals'):put(1, 4); return task:store('totals'):get(1)"))
  end)

  it("is refused them by a reload, which names both", function()
    local _, reason = job:reload(job_with { totals = { value = "msgpack" }, other = { key = "integer" } })
    mentions(reason, "'totals' changed its value from 'json' to 'msgpack'",
      "'other' changed its key from 'string' to 'integer'")
  end)
end)
