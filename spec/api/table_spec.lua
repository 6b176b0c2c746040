local script = require "spec.support.script"
local run, refusal, mentions = script.run, script.refusal, script.mentions

local ROWS = [[
  local rows = {}
  for key, value in task:table("rows"):all() do rows[#rows + 1] = { key, value } end
  return rows
]]

describe("a table", function()
  after_each(script.close_all)

  it("is listed when an id is unknown", function()
    local job = script.start { job = { tables = { rows = { topic = "rows" } } } }
    mentions(refusal(job, "task:table 'row'"), "unknown table 'row'; the job declares 'rows'")
  end)

  describe("that a topic feeds", function()
    local function start(spec, records)
      spec.topic = "rows"
      return script.start {
        job = { tables = { rows = spec } },
        partitions = 2,
        records = { rows = records },
        methods = records and [[
          function Task:init(context) self.context = context; note(context.task:table("rows"):get "ann") end
        ]],
      }
    end

    it("has caught up before init, with its task's partition only", function()
      local job = start({}, { { key = "ann", value = 1, partition = 1 }, { key = "ann", value = 2, partition = 1 } })
      assert.are.same({ 2 }, script.notes(job))
      assert.are.same({}, run(job, ROWS, 0))
      assert.are.same({ { "ann", 2 } }, run(job, ROWS, 1))
    end)

    it("has every partition in every task if it is global", function()
      local job = start({ global = true }, {
        { key = "bob", value = 2, partition = 0 }, { key = "ann", value = 1, partition = 1 },
      })
      assert.are.same({ 1, 1 }, script.notes(job))
      job:assign { 0 }
      job:send("rows", "cy", 3, { partition = 1 })
      assert.are.same({ { "ann", 1 }, { "bob", 2 }, { "cy", 3 } }, run(job, ROWS, 0))
    end)

    it("keeps following, and takes a tombstone for a delete", function()
      local job = start {}
      job:send("rows", "ann", { age = 30 }, { partition = 0 })
      assert.are.same({ age = 30 }, run(job, "task:table('rows'):get 'ann'"))
      job:send("rows", "ann", nil, { partition = 0 })
      assert.are.same({}, run(job, ROWS))
    end)

    it("uses its serdes, and orders integer keys by value", function()
      local job = start { key = "integer", value = "string" }
      for _, key in ipairs { 3, -1 } do job:send("rows", key, "row " .. key, { partition = 0 }) end
      assert.are.same({ { -1, "row -1" }, { 3, "row 3" } }, run(job, ROWS))

      job = start { key = "json" }
      job:send("rows", { id = 1, region = "eu" }, "found", { partition = 0 })
      assert.are.equal("found", run(job, "task:table('rows'):get { region = 'eu', id = 1 }"))
      assert.are.same({ { { id = 1, region = "eu" }, "found" } }, run(job, ROWS))
    end)

    it("names itself when a row cannot be decoded", function()
      local job = start {}
      job:send("rows", "ann", nil, { raw_value = "{", partition = 0 })
      mentions(refusal(job, "task:table('rows'):get 'ann'"), "table 'rows': cannot decode a value as json")
    end)

    it("is read-only", function()
      local job = start {}
      mentions(refusal(job, "task:table('rows'):put('a', 1)"), "table 'rows'", "read-only")
      mentions(refusal(job, "task:table('rows'):delete 'a'"), "table 'rows'", "read-only")
    end)
  end)

  it("that stands for a store reads and writes that store", function()
    local job = script.start { job = { stores = { totals = {} }, tables = { rows = { store = "totals" } } } }
    run(job, "task:store('totals'):put('a', 1); task:store('totals'):put('b', 2)")
    run(job, "task:table('rows'):put('c', 3); task:table('rows'):delete 'a'")
    assert.are.same({ { "b", 2 }, { "c", 3 } }, run(job, ROWS))
    assert.are.equal(3, job:store("totals"):get "c")
  end)

  describe("that is remote", function()
    local CRM = [[
      local Crm = {}
      function Crm:init(context) self.task = context.task.model.name end
      function Crm:get(key)
        note(key)
        if key == "busy" and neap.now_ms() == 0 then error(neap.retry(50)) end
        assert(key ~= "broken", "the lookup failed")
        if key ~= "missing" then return { key = key, task = self.task, tags = neap.json.array {} } end
      end
      return Crm
    ]]
    local function start(cache)
      return script.start {
        job = { tables = { rows = { module = "crm", cache = cache } } }, modules = { crm = CRM }, partitions = 2,
      }
    end
    -- Gets each key, and returns those that reached the module.
    local function fetched(job, keys)
      run(job, ("for key in (%q):gmatch '%%S+' do task:table('rows'):get(key) end"):format(keys))
      return table.concat(script.notes(job), " ")
    end

    it("asks its module each time, with a self for each task", function()
      local job = start()
      assert.are.equal("a a", fetched(job, "a a"))
      assert.are.equal("Partition 0", run(job, "task:table('rows'):get('a').task", 0))
      assert.are.equal("Partition 1", run(job, "task:table('rows'):get('a').task", 1))
      assert.is_true(run(job, "task:table('rows').put == nil and task:table('rows').all == nil"))
      mentions(refusal(job, "task:table('rows'):get(nil)"), "a key cannot be nil")
    end)

    it("drops the row that was used longest ago from a full cache", function()
      local job = start { size = 2 }
      assert.are.equal("a b c", fetched(job, "a b a c a"))
      assert.are.equal("b c", fetched(job, "b a c"))
    end)

    it("asks again once a row is ttl_ms old, even if it was read meanwhile", function()
      local job = start { size = 2, ttl_ms = 100 }
      fetched(job, "a")
      job:advance(99)
      assert.are.equal("b", fetched(job, "a b"))
      job:advance(1)
      assert.are.equal("a", fetched(job, "a b a"))
    end)

    it("does not remember that a row was missing", function()
      assert.are.equal("missing missing", fetched(start { size = 2 }, "missing missing"))
    end)

    it("gives copies of cached rows", function()
      assert.are.equal('{"key":"a","tags":[],"task":"Partition 0"}', run(start { size = 2 }, [[
        local rows = task:table "rows"
        for _ = 1, 2 do table.insert(rows:get("a").tags, "changed") end
        return neap.json.encode(rows:get "a")
      ]]))
    end)

    it("can ask for a retry, or fail the message", function()
      local job = start { size = 2 }
      assert.is_nil(run(job, "task:table('rows'):get('busy').key"))
      job:advance(50)
      assert.are.equal("busy", job:eval "RESULT")
      mentions(script.failure(run, job, "task:table('rows'):get 'broken'"), "crm.lua:6: the lookup failed")
    end)

    local function start_two(second_init, close)
      local module = [[
        return { get = print, init = function() note "init %s"; %s end, close = function() note "close %s"; %s end }
      ]]
      return script.start {
        job = { tables = { a = { module = "a" }, b = { module = "b" } } },
        modules = { a = module:format("a", "", "a", close), b = module:format("b", second_init, "b", close) },
        methods = [[
          function Task:init() note "init task" end
          function Task:close() note "close task" end
        ]],
      }
    end

    it("starts before its task and closes after it, even if another's close raises", function()
      local job = start_two("", "error 'cannot close'")
      mentions(script.failure(job.stop, job), "b.lua:1: cannot close")
      assert.are.same({ "init a", "init b", "init task", "close task", "close b", "close a" }, script.notes(job))
    end)

    it("is started once though a later one retries, and closed when that one fails", function()
      local job = start_two("error(neap.now_ms() == 0 and neap.retry(10) or 'no database')", "")
      mentions(script.failure(job.advance, job, 10), "no database")
      assert.are.same({ "init a", "init b", "init b", "close a" }, script.notes(job))
    end)
  end)
end)
