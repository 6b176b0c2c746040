local fixture = require "spec.waits.fixture"
local script = require "spec.support.script"

local start, distinct, upto = fixture.start, fixture.distinct, fixture.upto
local sent, notes, mentions = script.sent, script.notes, script.mentions

local function process(body)
  return "function Task:process(e, collector) " .. body .. " end "
end

describe("a script's own coroutine", function()
  after_each(script.close_all)

  for name, expression in pairs {
    ["that is wrapped"] = "coroutine.wrap(function() return get(e.value) end)()",
    ["that is resumed"] = "select(2, coroutine.resume(coroutine.create(get), e.value))",
    ["inside another, and inside pcall"] = [[coroutine.wrap(function()
      return select(2, pcall(coroutine.wrap(function() neap.sleep(0); coroutine.yield(get(e.value)) end)))
    end)()]],
  } do
    it("can wait, " .. name, function()
      local job = start(process("collector:send('out', nil, tonumber((" .. expression .. ")))"))
      job:send_all("a", distinct(8))
      job:advance(50)
      assert.are.same(upto(8), sent(job))
    end)
  end

  it("yields to its own resumer between waits", function()
    local job = start(process [[
      for page in coroutine.wrap(function() for i = 1, 3 do coroutine.yield(get("page" .. i)) end end) do
        collector:send("out", nil, page)
      end]])
    job:send("a", nil, 1)
    job:advance(150)
    assert.are.same({ "page1", "page2", "page3" }, sent(job))
  end)

  it("cannot be resumed by another call while it waits", function()
    local job = start(process [[
      self.next = self.next or coroutine.wrap(function() while true do coroutine.yield(get "x") end end)
      note(select(2, pcall(self.next)))]])
    job:send_all("a", distinct(2))
    mentions(notes(job)[1], "this coroutine waits in another call")
    job:advance(50)
    assert.are.same({ "x" }, notes(job))
  end)

  it("goes on where it was when its call is retried", function()
    local job = start(process [[
      self.next = self.next or coroutine.wrap(function() for i = 1, 9 do coroutine.yield(get("page" .. i)) end end)
      collector:send("out", nil, self.next())]], {
      concurrency = 1,
      answer = function(_, _, count) return count == 2 and { status = 503 } or nil end,
    })
    job:send_all("a", distinct(3))
    job:advance(1000)
    assert.are.same({ "page1", "page2", "page3" }, sent(job))
  end)

  it("finds its call in the main one", function()
    local job = start(process [[
      local main, is_main = coroutine.running(); get "x"
      note { is_main, coroutine.isyieldable(), coroutine.status(main), coroutine.wrap(coroutine.status)(main),
        select(2, pcall(coroutine.yield)), select(2, coroutine.resume(main)) }]])
    job:send("a", nil, 1)
    job:advance(50)
    assert.are.same({ true, false, "running", "normal", "attempt to yield from outside a coroutine",
      "cannot resume non-suspended coroutine" }, notes(job)[1])
  end)
end)

describe("a debugger's hook", function()
  after_each(script.close_all)

  it("that a module sets sees every call", function()
    local job = start([[function Task:process(e) get "x"
      return e end
      LINES = 0; debug.sethook(function(_, line)
        if line == 2 and debug.getinfo(2, "S").short_src:find "task.lua$" then LINES = LINES + 1 end
      end, "l")]])
    job:send_all("a", distinct(5))
    job:advance(50)
    assert.are.equal(5, job:eval "LINES")
  end)
end)

describe("a wait where Lua cannot yield", function()
  after_each(script.close_all)

  for name, body in pairs {
    ["a comparison"] = "table.sort({ 1, 2 }, WAIT)",
    ["a replacement"] = "('a'):gsub('a', WAIT)",
    ["a coroutine inside a comparison"] = "table.sort({ 1, 2 }, function() coroutine.wrap(WAIT)() end)",
    ["a module that is being required"] = "require 'slow'",
  } do
    it("raises in " .. name .. ", before any request", function()
      local job = start(process((body:gsub("WAIT", "function() get 'x' end"))),
        { modules = { slow = "neap.http.get 'http://api/x'" } })
      mentions(script.failure(job.send, job, "a", nil, 1), ".lua:1: neap.http cannot wait here", "Lua cannot yield")
      assert.are.same({}, job.requests)
    end)
  end

  it("names the script's line to a script that catches it", function()
    local job = start(process "note(select(2, pcall(table.sort, { 1, 2 }, function() get 'x' end)))")
    job:send("a", nil, 1)
    assert.matches("^[^ ]*task.lua:1: neap.http cannot wait", notes(job)[1])
  end)

  it("says which of the task's methods cannot", function()
    for method, place in pairs { flush = "in flush or pre_commit", close = "while a task stops" } do
      local job = start(process "" .. ("function Task:%s() neap.sleep(1) end"):format(method))
      mentions(script.failure(job.stop, job), "task.lua:1: neap.sleep cannot wait " .. place)
    end
    mentions(script.failure(start, process "" .. "neap.sleep(1)"), "cannot wait outside a task's call")
    mentions(script.failure(require("neap").sleep, 1), "cannot wait outside a task's call")
  end)
end)
