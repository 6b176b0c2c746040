local batch = require "spec.support.batch"

local notes, records = batch.notes, batch.records

local function seen(job)
  return table.concat(notes(job), " ")
end

-- Time would favour the input "a" throughout.
local function late(values)
  local list = records(values)
  for _, record in ipairs(list) do record.timestamp = 1000 end
  return list
end

for method, source in pairs {
  process = "function Task:process(envelope) STALL(); note(envelope.value) end",
  put = "function Task:put(records) STALL(); note(show(records)) end",
} do
  -- While the clock is under 100 ms, the task gets no further than its first call.
  source = "local function STALL() if SLOW and neap.now_ms() < 100 then error(neap.retry(100)) end end\n" .. source

  describe("a task with " .. method, function()
    after_each(batch.clean_up)

    local function start(b, backlog, config)
      return batch.start(source, { inputs = "{ a = {}, b = { " .. b .. " } }", records = backlog, config = config })
    end

    it("serves inputs of equal priority in order of time", function()
      local early = { { value = "a1", timestamp = 0 }, { value = "a2", timestamp = 0 } }
      local job = start("", { a = early, b = late { "b1", "b2" } })

      assert.are.equal("a1 a2 b1 b2", seen(job))
    end)

    it("serves a higher priority first", function()
      local job = start("priority = 1", { a = records { "a1", "a2" }, b = late { "b1", "b2" } })

      assert.are.equal("b1 b2 a1 a2", seen(job))
    end)

    it("takes a priority from config", function()
      local job = start("", { a = records { "a1" }, b = late { "b1" } }, { ["streams.a.priority"] = -1 })

      assert.are.equal("b1 a1", seen(job))
    end)

    it("lets a higher priority overtake a backlog", function()
      local job = start("priority = 1", nil, { ["task.batch.size"] = 1 })
      job:eval "SLOW = true"
      job:send_all("a", records { "a1", "a2", "a3" })
      job:send_all("b", late { "b1" })
      job:advance(100)

      -- A batch that was offered comes again as it was.
      assert.are.equal(method == "put" and "a1 b1 a2 a3" or "b1 a1 a2 a3", seen(job))
    end)

    it("reads a bootstrap input's backlog before all else, even a higher priority", function()
      local job = start("bootstrap = true, priority = -1", { a = records { "a1" }, b = late { "b1", "b2" } })

      assert.are.equal("b1 b2 a1", seen(job))
    end)

    it("bootstraps only to the head seen at start", function()
      local job = batch.start("SLOW = true; " .. source, {
        inputs = "{ a = {}, b = { bootstrap = true } }",
        records = { a = records { "a1" }, b = late { "b1", "b2" } },
        config = { ["task.batch.size"] = 1 },
      })
      job:send_all("b", late { "b3" })
      job:advance(100)

      assert.are.equal("b1 b2 a1 b3", seen(job))
    end)

    it("bootstraps from the checkpoint at each start, and not at all if there is nothing", function()
      local job = start("bootstrap = true", { a = records { "a1" } })
      job:send_all("b", late { "b1" })
      job:restart { records = { a = records { "a2" }, b = late { "b2" } } }

      assert.are.equal("a1 b1 b2 a2", seen(job))
    end)
  end)
end
