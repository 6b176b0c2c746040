local fixture = require "spec.waits.fixture"
local script = require "spec.support.script"

local function start(spec, options)
  spec.module, options = "users", options or {}
  options.job = { tables = { users = spec } }
  options.modules = { users = [[return { get = function(_, key)
    return { name = neap.http.get("http://api/" .. key).json } end }]] }
  return fixture.start([[function Task:process(e, collector)
    local row = self.context.task:table "users":get(e.value)
    collector:send("out", nil, row.name); row.name = "changed"
  end]], options)
end

describe("a remote table that waits", function()
  after_each(script.close_all)

  it("makes one request for the lookups of a key that are in progress, and another later", function()
    local job = start {}
    job:send_all("a", script.records { "ann", "bob", "ann", "ann", "bob" })
    job:advance(50)
    assert.are.same({ "ann", "bob", "ann", "ann", "bob" }, script.sent(job))
    job:send("a", nil, "ann")
    assert.are.same({ "ann", "bob", "ann" }, job.requests)
  end)

  it("shares a reply that has come, until its cache has the row", function()
    local job = start({ cache = { size = 10 } }, { answer = function(path)
      return { json = path, delay_ms = path == "slow" and 1000 or 50 }
    end })
    for _, key in ipairs { "slow", "ann", "ann", "ann" } do
      job:send("a", nil, key)
      job:advance(400)
    end
    assert.are.same({ "slow", "ann", "ann", "ann" }, script.sent(job))
    assert.are.same({ "slow", "ann" }, job.requests)
  end)

  it("does not share a reply that has grown old", function()
    local job = start({}, { answer = function(path)
      return { json = path, delay_ms = path == "slow" and 9000 or 0 }
    end })
    job:send_all("a", script.records { "slow", "ann" })
    job:advance(5000)
    job:send("a", nil, "ann")
    assert.are.same({ "slow", "ann", "ann" }, job.requests)
  end)

  it("has all its callers retry when the request that they share fails", function()
    local job = start({}, { answer = function(_, _, count)
      return count == 1 and { status = 503, delay_ms = 5 } or nil
    end })
    job:send_all("a", script.records { "ann", "ann", "ann" })
    job:advance(300)
    assert.are.same({ "ann", "ann", "ann" }, script.sent(job))
  end)

  it("is alone in that: equal requests from process are all made", function()
    local job = fixture.start [[function Task:process() get "same" end]]
    job:send_all("a", fixture.distinct(3))
    assert.are.equal(3, #job.requests)
  end)
end)
