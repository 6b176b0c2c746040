local script = require "spec.support.script"
local run, refusal, mentions = script.run, script.refusal, script.mentions

local HEADERS = { { name = "tag", value = "1" }, { name = "tag", value = "2" }, { name = "other", value = "3" } }

describe("a collector", function()
  after_each(script.close_all)

  it("encodes at once, so later changes to the value do not count", function()
    local job = script.start()
    run(job, "local v = { n = 1 }; collector:send('out', 'k', v); v.n = 2; collector:send('out', 'k', v)")
    assert.are.same({ '{"n":1}', '{"n":2}' }, script.sent(job, "out", "raw_value"))
  end)

  it("sends nil as a tombstone, and refuses a call that leaves the value out", function()
    local job = script.start()
    run(job, "collector:send('out', 'gone', nil)")
    local record = job:output("out")[1]
    assert.are.same({ "gone" }, { record.key, record.raw_value })
    mentions(refusal(job, "collector:send('out', 'meant as the value')"), "a stream, a key and a value")
  end)

  it("takes neap.TOMBSTONE for a whole value, and nowhere else", function()
    local job = script.start { job = { stores = { kept = {} } } }
    run(job, "collector:send('out', 'gone', neap.TOMBSTONE)")
    local record = job:output("out")[1]
    assert.are.same({ "gone" }, { record.key, record.raw_value })
    mentions(refusal(job, "collector:send('out', 'k', { row = neap.TOMBSTONE })"), "value.row", "neap.TOMBSTONE is not")
    mentions(refusal(job, "task:store('kept'):put('k', neap.TOMBSTONE)"), "neap.TOMBSTONE is not plain data")
  end)

  it("stamps a record with the message's time, or else with now", function()
    local job = script.start { now_ms = 9000 }
    job:send("commands", nil, [[
      collector:send("out", nil, 1)
      collector:send("out", nil, 2, { timestamp = 77 })
      task.scheduler:schedule("later", 9500, function(later) later:send("out", nil, 3) end)
    ]], { timestamp = 1234 })
    job:advance(500)
    assert.are.same({ 1234, 77, 9500 }, script.sent(job, "out", "timestamp"))
  end)

  it("partitions keys as Java's producer does, unless told where", function()
    local job = script.start { partitions = { out = 15 } }
    run(job, "collector:send('out', 'TT0124', 1); collector:send('out', 'TT0124', 1, { partition = 3 })")
    assert.are.same({ 10, 3 }, script.sent(job, "out", "partition"))
  end)

  it("sends headers from a list, or from an envelope", function()
    local job = script.start()
    job:send("commands", nil, [[
      collector:send("out", nil, 1)
      collector:send("out", nil, 2, { headers = envelope.headers })
      collector:send("out", nil, 3, { headers = envelope })
      collector:send("out", nil, 4, { headers = { { name = "n", value = 5 }, { name = "flag" } } })
    ]], { headers = HEADERS })
    assert.are.same({ {}, HEADERS, HEADERS, { { name = "n", value = "5" }, { name = "flag" } } },
      script.sent(job, "out", "headers"))
  end)

  it("sends to the topic that a call names, which a stream without one requires", function()
    local job = script.start { job = { outputs = { routed = { topic = false } } } }
    run(job, "collector:send('routed', nil, 1, { topic = 'audit' })")
    assert.are.same({ "audit" }, script.sent(job, "routed", "topic"))
    mentions(refusal(job, "collector:send('routed', nil, 1)"), "routed", "topic")
  end)

  it("finds a stream whose name is too long for Lua to intern", function()
    local name = ("long"):rep(20)
    local job = script.start { job = { outputs = { [name] = {} } } }
    run(job, "collector:send(('long'):rep(20), nil, 1)")
    assert.are.same({ 1 }, script.sent(job, name))
  end)

  it("says what is wrong with a send, and sends nothing", function()
    local job = script.start { job = { outputs = { out = {}, audit = {} } } }
    for arguments, expected in pairs {
      ["'uot', nil, 1"] = "unknown output stream 'uot'; the job declares 'audit', 'out'",
      ["nil, nil, 1"] = "string expected",
      ["'out', nil, ('a'):gsub('a', 'b')"] = "needs parentheses",
      ["'out', {}, 1"] = "cannot encode the key as string: it is a table",
      ["'out', nil, { name = '\\x80' }"] = "name",
      ["'out', nil, { callback = print }"] = "callback",
      ["'out', nil, 1, { partition = 1 }"] = "partition",
      ["'out', nil, 1, { partition = -1 }"] = "unknown partition -1",
      ["'out', nil, 1, { timestamp = 1.5 }"] = "whole number",
      ["'out', nil, 1, { topic = 5 }"] = "the topic must be a string",
      ["'out', nil, 1, { header = {} }"] = "unknown option 'header'; did you mean 'headers'",
      ["'out', nil, 1, { headers = { trace = 'abc' } }"] = "headers must be a list",
      ["'out', nil, 1, { headers = { { name = 'a', value = {} } } }"] = "header 'a' must be a string",
    } do
      mentions(refusal(job, ("collector:send(%s)"):format(arguments)), "command.lua:1:", expected)
    end
    assert.are.same({}, job:output "out")
  end)

  it("raises for a record that is too large, and goes on", function()
    local job = script.start { config = { ["task.on.error"] = "skip" } }
    job:send_all("commands", script.records {
      "collector:send('out', nil, 'a')", "collector:send('out', nil, ('x'):rep(2e6))",
      "collector:send('out', nil, 'b')",
    })
    assert.are.same({ "a", "b" }, script.sent(job))
    mentions(script.log(job), "offset 1", "command.lua:1:", "bytes")
  end)

  describe("that forwards", function()
    local function start(options)
      local task = "return { process = function(_, e, collector) collector:forward('out', e, %s) end }"
      return script.start { modules = { task = task:format(options or "nil") }, partitions = { out = 15 } }
    end

    it("sends the original bytes, headers and timestamp, without decoding", function()
      local job = start()
      job:send("commands", "TT0124", "{ not  JSON", { headers = HEADERS, timestamp = 55 })
      local record = job:output("out")[1]
      assert.are.same({ "TT0124", "{ not  JSON", HEADERS, 55, 10 },
        { record.raw_key, record.raw_value, record.headers, record.timestamp, record.partition })
    end)

    it("keeps nil, empty and null apart", function()
      local job = start()
      job:send_all("commands", { {}, { key = "", value = "" }, { value = "null" } })
      local seen = {}
      for i, record in ipairs(job:output "out") do seen[i] = { key = record.raw_key, value = record.raw_value } end
      assert.are.same({ {}, { key = "", value = "" }, { value = "null" } }, seen)
    end)

    it("lets options replace the original's", function()
      local job = start "{ partition = 2, timestamp = 9, headers = {} }"
      job:send("commands", "TT0124", "1", { headers = HEADERS, timestamp = 55 })
      local record = job:output("out")[1]
      assert.are.same({ {}, 9, 2 }, { record.headers, record.timestamp, record.partition })
    end)

    it("takes only an envelope", function()
      mentions(refusal(script.start(), "collector:forward('out', { value = 1 })"), "envelope expected")
    end)
  end)
end)
