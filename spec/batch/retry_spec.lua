local batch = require "spec.support.batch"

local notes, records = batch.notes, batch.records

local UNTIL_100 = 'if neap.now_ms() < 100 then error(neap.retry(100, "busy")) end'

describe("neap.retry", function()
  after_each(batch.clean_up)

  it("undoes put and makes it again with the same batch, which the checkpoint then covers", function()
    local job = batch.start([[
      function Task:put(records, collector)
        note(show(records))
        local calls = self.context.task:store "calls"
        calls:put("n", (calls:get "n" or 0) + 1)
        collector:send("out", nil, #records)
        ]] .. UNTIL_100 .. " end", { declare = "stores = { calls = {} }", config = { ["task.commit.ms"] = 10 } })
    job:send_all("a", records { 1, 2 })
    job:send("a", nil, 3)
    job:advance(99)
    assert.are.same({ "1 2" }, notes(job))
    assert.are.equal(0, job:checkpoint "a" or 0)

    job:advance(11)
    assert.are.same({ "1 2", "3" }, notes(job))
    assert.are.same({ 2, 2, 3 }, { #job:output "out", job:store "calls":get "n", job:checkpoint "a" })
    assert.matches("busy", table.concat(job:log(), "\n"))
  end)

  it("is no error to the policy", function()
    local job = batch.start("function Task:put(records) note(show(records)); " .. UNTIL_100 .. " end",
      { config = { ["task.on.error"] = "skip" } })
    job:send_all("a", records { 1, 2 })
    job:advance(100)

    assert.are.same({ "1 2", "1 2" }, notes(job))
    assert.are.equal(0, job:metric "neap_errors_total")
  end)

  local STUCK = [[
    function Task:put(records)
      if records[1].partition == 0 and not FREE then error(neap.retry(3600000)) end
      note(show(records))
    end]]

  it("leaves the other tasks running and checkpointing", function()
    local job = batch.start(STUCK, { partitions = 2 })
    job:send_all("a", records({ "stuck" }, 0))
    job:send_all("a", records({ "free" }, 1))
    job:advance(5000)

    assert.are.same({ "free" }, notes(job))
    assert.are.equal(1, job:checkpoint("a", 1))
  end)

  it("is ended by a stop, and the records stay unread", function()
    local job = batch.start(STUCK)
    job:send("a", nil, 1)
    job:stop()

    assert.is_false(job:is_running())
    assert.are.same({ 0, 0 }, { job:now_ms(), job:checkpoint "a" or 0 })
  end)

  it("is ended by a rebalance, and the next owner starts at once", function()
    local job = batch.start(STUCK)
    job:send("a", nil, 1)
    job:assign {}
    job:eval "FREE = true"
    job:assign { 0 }

    assert.are.same({ "1" }, notes(job))
  end)

  local DONE = UNTIL_100 .. '; note "done"'
  local PUT = "function Task:put() end "
  local function module(text) return { helper = 'local neap = require "neap"; return { ' .. text .. " }" } end

  for from, case in pairs {
    init = { PUT .. "function Task:start() " .. DONE .. " end" },
    process = { "function Task:process() " .. DONE .. " end" },
    window = {
      PUT .. "function Task:window() if not self.done then " .. DONE .. "; self.done = true end end",
      { config = { ["task.window.ms"] = 10 } },
    },
    on_timer = {
      'function Task:put() self.context.task.scheduler:schedule("t", 0) end '
        .. "function Task:on_timer() " .. DONE .. " end",
    },
    flush = {
      PUT .. "function Task:flush() if not self.done then " .. DONE .. "; self.done = true end end",
      { config = { ["task.commit.ms"] = 10 } },
    },
    pre_commit = {
      PUT .. "function Task:pre_commit() if not self.done then " .. DONE .. "; self.done = true end end",
      { config = { ["task.commit.ms"] = 10 } },
    },
    on_end_of_stream = { PUT .. "function Task:on_end_of_stream() " .. DONE .. " end", ends = true },
    ["a task context factory"] = {
      'function Task:put() note "done" end',
      {
        declare = 'task_context = "helper"',
        modules = module("create = function() " .. UNTIL_100 .. " return {} end"),
      },
    },
    ["a serde"] = {
      "function Task:put(records) note(show(records)) end",
      {
        inputs = '{ a = { value = "helper" } }',
        modules = module("encode = tostring, decode = function() " .. UNTIL_100 .. ' return "done" end'),
      },
    },
    ["a remote table"] = {
      'function Task:put() note(self.context.task:table "remote":get "k") end',
      {
        declare = 'tables = { remote = { module = "helper" } }',
        modules = module("get = function() " .. UNTIL_100 .. ' return "done" end'),
      },
    },
  } do
    it("works from " .. from, function()
      local job = batch.start(case[1], case[2])
      job:send("a", nil, "1", { raw_value = true })
      if case.ends then job:finish() end
      job:advance(99)
      assert.are.same({}, notes(job))

      job:advance(11)
      assert.are.same({ "done" }, notes(job))
      assert.are.equal(1, job:metric "neap_retries_total")
    end)
  end

  it("is an error from close", function()
    local job = batch.start(PUT .. "function Task:close() error(neap.retry(100)) end")

    assert.error_matches(function() job:stop() end, "close")
    assert.is_false(job:is_running())
  end)
end)
