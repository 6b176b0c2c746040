local graph = require "spec.support.graph"

local send_at, values = graph.send_at, graph.values

local function counting(spec)
  return ('graph:input "a":window("w", neap.%s):aggregate(zero, count, add):map(brief):send_to "out"'):format(spec)
end

describe("event-time windows", function()
  after_each(graph.clean_up)

  it("tumble from the epoch, and close exactly when the watermark reaches their end", function()
    local job = graph.start(counting "tumbling(1000)")
    send_at(job, "y", { 1000 })
    send_at(job, "x", { 1500, 1999 })
    assert.are.same({}, values(job))

    send_at(job, "z", { 2000 })
    assert.are.same({ "x 1000-2000 2", "y 1000-2000 1" }, values(job))
  end)

  it("send a pane with its key, stamped with its last millisecond", function()
    local job = graph.start 'graph:input "a":window("w", neap.tumbling(10)):aggregate(zero, count):send_to "out"'
    send_at(job, "k", { 3, 10 })

    assert.are.same({
      { key = "k", value = { start_ms = 0, end_ms = 10, value = 1 }, timestamp = 9, partition = 0, headers = {} },
    }, job:output "out")
  end)

  it("do not stamp a record with the far future, which Kafka would refuse", function()
    local job = graph.start(counting "tumbling(86400000)", { now_ms = 5000 })
    send_at(job, "k", { 4000 })
    job:finish()

    local pane = job:output("out")[1]
    assert.are.equal(5000, pane.timestamp)
    assert.are.same({ { name = "__neap.timestamp", value = "86399999" } }, pane.headers)
  end)

  it("stay open for the grace", function()
    local job = graph.start(counting "tumbling(10, { grace_ms = 5 })")
    send_at(job, "k", { 1, 14, 2 })
    assert.are.same({}, values(job))

    send_at(job, "k", { 15 })
    assert.are.same({ "k 0-10 2" }, values(job))
  end)

  it("count, log and set aside a late message", function()
    local job = graph.start(counting 'tumbling(10000, { late = "late" })')
    send_at(job, "k", { 1000, 25000 })
    job:send("a", "k", "third", { timestamp = 2000, headers = { tag = "x" } })
    job:finish()

    assert.are.same({ "k 0-10000 1", "k 20000-30000 1" }, values(job))
    assert.are.same({
      { key = "k", value = "third", timestamp = 2000, partition = 0, headers = { { name = "tag", value = "x" } } },
    }, job:output "late")
    assert.are.equal(1, job:metric("neap_streams_late_messages_total", { operator = "w" }))
    assert.matches("warn: [^\n]*window 'w': a message of time 2000 is late", table.concat(job:log(), "\n"))
  end)

  it("do not log every late message", function()
    local job = graph.start(counting "tumbling(10)")
    send_at(job, "k", { 50, 1, 2, 3 })
    job:advance(10000)
    send_at(job, "k", { 4 })

    local log = table.concat(job:log(), "\n")
    assert.are.equal(2, select(2, log:gsub("is late", "")))
    assert.matches("and 2 more", log)
    assert.are.equal(4, job:metric "neap_streams_late_messages_total")
  end)

  it("hop, and call a message late only when all its windows have closed", function()
    local job = graph.start(counting 'hopping(20, 10, { late = "late" })')
    send_at(job, "k", { 15, 22, 16, 5 })
    job:finish()

    assert.are.same({ "k 0-20 1", "k 10-30 3", "k 20-40 1" }, values(job))
    assert.are.equal(1, #job:output "late")
  end)

  it("align times before 1970 too", function()
    local job = graph.start [[
      graph:input("a", { timestamp = same }):partition_by("p", by_key)
        :window("w", neap.tumbling(10)):aggregate(zero, count):map(brief):send_to "out"]]
    for _, time in ipairs { -11, -10, -1, 0 } do job:send("a", "k", time) end

    assert.are.same({ "k -20--10 1", "k -10-0 2" }, values(job))
  end)

  it("make one pane of four messages in a session, at the end of the stream", function()
    local job = graph.start(counting "session(100)")
    send_at(job, "k", { 1, 2, 50, 149 })
    assert.are.same({}, values(job))

    job:finish()
    assert.are.same({ "k 1-249 4" }, values(job))
  end)

  it("start a new session after exactly the gap", function()
    local job = graph.start(counting "session(100)")
    send_at(job, "k", { 0, 100 })

    assert.are.same({ "k 0-100 1" }, values(job))
  end)

  it("merge the sessions that a message bridges, earlier first", function()
    local job = graph.start [[
      graph:input "a":window("w", neap.session(10, { grace_ms = 100 }))
        :aggregate(function() return "" end, function(text, value, key) return text .. key .. value end,
          function(earlier, later, key) return earlier .. key:upper() .. later end)
        :map(brief):send_to "out"]]
    for _, time in ipairs { 18, 2, 10 } do job:send("a", "k", time, { timestamp = time }) end
    job:finish()

    assert.are.same({ "k 2-28 k2k10Kk18" }, values(job))
  end)

  it("wait for the slowest input that feeds them, and for no other", function()
    local job = graph.start([[
      graph:input "a":merge(graph:input "b")
        :window("w", neap.tumbling(10)):aggregate(zero, count):map(brief):send_to "out"
      graph:input "c":send_to "other"]], { inputs = "{ a = {}, b = {}, c = {} }" })
    send_at(job, "k", { 1, 50 })
    job:send("b", "k", 1, { timestamp = 2 })
    assert.are.same({}, values(job))

    job:send("b", "k", 1, { timestamp = 10 })
    assert.are.same({ "k 0-10 2" }, values(job))
  end)

  it("are closed by messages that a filter drops, but not by a tombstone's other clock", function()
    local job = graph.start [[
      graph:input("a", { timestamp = same }):filter(function(time) return time == 1 end)
        :window("w", neap.tumbling(10)):aggregate(zero, count):map(brief):send_to "out"]]
    job:send("a", "k", 1)
    job:send("a", "k", nil, { timestamp = 99999 })
    assert.are.same({}, values(job))

    job:send("a", "k", 10)
    assert.are.same({ "k 0-10 1" }, values(job))
  end)

  it("feed later windows, which their panes are never late for", function()
    local job = graph.start [[
      graph:input "a":window("w", neap.tumbling(10, { grace_ms = 15 })):aggregate(zero, count)
        :window("sum", neap.tumbling(20)):aggregate(zero, function(n, pane) return n + pane.value end)
        :map(brief):send_to "out"]]
    send_at(job, "k", { 1, 34, 12 })
    assert.are.same({}, values(job))

    send_at(job, "k", { 35 })
    assert.are.same({ "k 0-20 2" }, values(job))
    job:finish()
    assert.are.same({ "k 20-40 2" }, values(job))
    assert.are.equal(0, job:metric "neap_streams_late_messages_total")
  end)

  for _, spec in ipairs { "tumbling(10)", "session(9)" } do
    it("keep keys of every type and length apart: " .. spec, function()
      local job = graph.start(([[
        graph:input "a":window("w", neap.%s):aggregate(zero, count, add)
          :sink(function(pane, key, collector) collector:send("out", nil, { key = key, n = pane.value }) end)
      ]]):format(spec), { inputs = '{ a = { key = "json" } }' })
      local long = ("x"):rep(2000)
      local keys = { "", "1", 1, -1, 1.5, false, { id = 1 }, long, long .. "y" }
      for length = 250, 256 do keys[#keys + 1] = long:sub(1, length) end
      for length = 478, 490 do keys[#keys + 1] = long:sub(1, length) end
      local expected = { { n = 1 } }
      send_at(job, nil, { 1 })
      for i, key in ipairs(keys) do
        for _ = 0, i do send_at(job, key, { 1 }) end
        expected[i + 1] = { key = key, n = i + 1 }
      end
      job:finish()

      local panes = values(job)
      table.sort(panes, function(a, b) return a.n < b.n end)
      assert.are.same(expected, panes)
    end)

    it("leave nothing in the store once they have closed: " .. spec, function()
      local job = graph.start(counting(spec))
      send_at(job, "first", { 1 })
      job:advance(5000)
      local with_one_open = graph.count_state(job)
      for i = 1, 50 do send_at(job, "k" .. i, { i, i + 1 }) end
      send_at(job, "last", { 1000 })

      assert.are.equal(with_one_open, graph.count_state(job))
    end)
  end

  it("send more panes than one call may, each once, before the windows after them close", function()
    local job = graph.start [[
      graph:input "a":window("w", neap.tumbling(10)):aggregate(zero, count)
        :partition_by("all", function() return "all" end)
        :window("keys", neap.tumbling(10)):aggregate(zero, count):map(brief):send_to "out"]]
    local records = {}
    for i = 1, 10050 do records[i] = { key = "k" .. i, value = 1, timestamp = 1 } end
    job:send_all("a", records)
    send_at(job, "k", { 10 })

    assert.are.same({ "all 0-10 10050" }, values(job))
  end)
end)

describe("a window with idle_ms", function()
  after_each(graph.clean_up)

  local IDLE = counting 'tumbling(10000, { idle_ms = 500, late = "late" })'

  it("closes after that much silence", function()
    local job = graph.start(IDLE)
    send_at(job, "k", { 1000, 2000 })
    job:advance(499)
    send_at(job, "k", { 3000 })
    job:advance(499)
    assert.are.same({}, values(job))

    job:advance(1)
    assert.are.same({ "k 0-10000 3" }, values(job))
  end)

  it("stays closed then, while later windows open", function()
    local job = graph.start(IDLE)
    send_at(job, "k", { 1000 })
    job:advance(500)
    send_at(job, "k", { 2000, 10000, 10001 })
    job:advance(500)

    assert.are.same({ "k 0-10000 1", "k 10000-20000 2" }, values(job))
    assert.are.equal(1, #job:output "late")
  end)

  it("never closes while there is a backlog", function()
    local job = graph.start([[
      graph:input "a":window("w", neap.tumbling(10000, { idle_ms = 500 })):aggregate(zero, count)
        :map(brief):send_to "out"
      graph:input "b":map(function()
        TRIED = not TRIED
        if TRIED then error(neap.retry(400)) end
      end)]], { inputs = "{ a = {}, b = { priority = 1 } }" })
    send_at(job, "k", { 1000, 2000 })
    job:send_all("b", graph.records_at("k", { 1, 2, 3, 4, 5 }))
    send_at(job, "k", { 3000 })
    job:advance(2499)
    assert.are.same({}, values(job))

    job:advance(1)
    assert.are.same({ "k 0-10000 3" }, values(job))
  end)

  it("closes after a restart too", function()
    local job = graph.start(IDLE)
    send_at(job, "k", { 1000 })
    job:restart()
    job:advance(500)

    assert.are.same({ "k 0-10000 1" }, values(job))
  end)

  it("stops waiting for one silent input while another is busy", function()
    local job = graph.start([[
      graph:input "a":merge(graph:input "b")
        :window("w", neap.tumbling(10, { idle_ms = 500 })):aggregate(zero, count):map(brief):send_to "out"
    ]], { inputs = graph.TWO_INPUTS })
    job:advance(400)
    send_at(job, "k", { 1, 15 })
    assert.are.same({}, values(job))

    job:advance(100)
    assert.are.same({ "k 0-10 1" }, values(job))
  end)
end)

describe("processing-time windows", function()
  after_each(graph.clean_up)

  it("follow the clock, whatever the messages' times, and close with no message", function()
    local job = graph.start(counting 'tumbling(1000, { time = "processing" })', { now_ms = 5200 })
    send_at(job, "k", { 99999, 1 })
    job:advance(799)
    assert.are.same({}, values(job))

    job:advance(1)
    assert.are.same({ "k 5000-6000 2" }, values(job))
  end)

  it("close on time after a reload and a restart", function()
    local job = graph.start(counting 'session(1000, { time = "processing" })')
    send_at(job, "k", { 1 })
    assert.is_true(job:reload {})
    job:advance(600)
    send_at(job, "k", { 1 })
    job:restart()
    job:advance(999)
    assert.are.same({}, values(job))

    job:advance(1)
    assert.are.same({ "k 0-1600 2" }, values(job))
  end)

  it("close at the end of the stream", function()
    local job = graph.start(counting 'hopping(20, 10, { time = "processing" })', { now_ms = 25 })
    send_at(job, "k", { 1 })
    job:finish()

    assert.are.same({ "k 10-30 1", "k 20-40 1" }, values(job))
  end)
end)
