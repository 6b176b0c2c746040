local fixture = require "spec.waits.fixture"
local script = require "spec.support.script"

local function start(chain, options)
  options = options or {}
  options.modules = {
    job = [[return { name = "spec", streams = "graph", inputs = { a = {} }, outputs = { out = {} },
      stores = ]] .. (options.stores or "{}") .. "}",
    graph = [[local function enrich(value) note(value); return tonumber(neap.http.get("http://api/" .. value).json) end
      local function sum(total, value) return total + value end
      local function Stored(fn) return { init = function(self, context) self.store = context.task:store "s" end,
        apply = function(self, value) return fn(self.store, value) end } end
      return function(graph) graph:input "a"]] .. chain .. ":send_to 'out' end",
  }
  return fixture.start(nil, options)
end

local SUMS = ":window('w', neap.tumbling(10000)):reduce(sum):map(function(pane) return pane.value end)"

local function records()
  local list = {}
  for i = 1, 8 do list[i] = { key = "k" .. i, value = i, timestamp = i * 4000 } end
  return list
end

describe("a graph whose function waits", function()
  after_each(script.close_all)

  for name, case in pairs {
    ["with no state"] = { ":map(enrich)", fixture.upto(8) },
    ["before a window"] = { ":map(enrich)" .. SUMS, fixture.upto(7) },
    ["after a partition_by"] = { ":partition_by('p', tostring):map(enrich):reduce('r', sum)", fixture.upto(8) },
  } do
    it("has messages in progress together " .. name .. ", and calls it once for each", function()
      local job = start(case[1])
      job:send_all("a", records())
      job:advance(50)
      assert.are.same(case[2], script.sent(job))
      assert.are.same(fixture.upto(8), script.notes(job))
    end)
  end

  it("takes them one at a time after an operator with state", function()
    local job = start ":reduce('r', sum):to_stream():map(enrich)"
    job:send_all("a", records())
    job:advance(100)
    assert.are.same({ 1, 2 }, script.sent(job))
  end)

  it("repeats no request when it must close windows before a function that may use a store", function()
    local job = start(":map(function(value) enrich(value .. neap.uuid() .. neap.now_ms()); return value end)" .. SUMS,
      { stores = "{ s = {} }" })
    job:send_all("a", records())
    job:advance(50)
    assert.are.same(fixture.upto(7), script.sent(job))
    assert.is_true(#script.notes(job) > 8)
    assert.are.equal(8, #job.requests)
  end)

  it("does not judge an error whose cause the pane before its message takes away", function()
    local job = start([[:map(Stored(function(store, value)
        if value == 3 then assert(store:get "closed") end; return enrich(value) end))]]
      .. SUMS .. [[:map(Stored(function(store, sum) store:put("closed", true); return sum end))]],
      { stores = "{ s = {} }", config = { ["task.on.error"] = "skip" } })
    job:send_all("a", records())
    job:advance(200)
    assert.are.same(fixture.upto(7), script.sent(job))
  end)

  for ending, close in pairs {
    ["a message"] = function(job) job:send("a", "k1", 0, { timestamp = 20000 }) end,
    ["the end of the stream"] = function(job) job:finish() end,
  } do
    it("repeats no request when it leaves out a bad pane at " .. ending, function()
      local job = start(SUMS .. ":map(function(sum) return assert(enrich(sum) ~= 2) and sum end)",
        { config = { ["task.on.error"] = "skip" } })
      job:send_all("a", { { key = "k1", value = 1, timestamp = 1 }, { key = "k2", value = 2, timestamp = 2 },
        { key = "k3", value = 3, timestamp = 3 } })
      close(job)
      job:advance(150)
      assert.are.same({ 1, 3 }, script.sent(job))
      assert.are.same({ "1", "2", "3" }, job.requests)
    end)
  end

  it("repeats no request of a call that a checkpoint could not wait for", function()
    local job = start(":partition_by('p', function() return 'k' end)" .. SUMS .. ":map(enrich)", {
      config = { ["job.guarantee"] = "exactly_once" },
      answer = function(path) return { json = path, delay_ms = 3000 } end,
    })
    job:send_all("a", records())
    job:finish()
    assert.are.same({ 3, 7, 18, 8 }, script.sent(job))
    assert.are.equal(4, #job.requests)
  end)

  it("stores nothing of a call that is half done", function()
    local job = start(SUMS .. ":map(enrich)", {
      config = { ["job.guarantee"] = "exactly_once" },
      answer = function(path, _, count) return { json = path, delay_ms = count == 3 and 9000 or 50 } end,
    })
    job:send_all("a", records())
    job:advance(5000)
    job:crash()
    job:restart()
    job:finish()
    assert.are.same(fixture.upto(8), script.sent(job))
  end)
end)
