local neap = require "neap"
local graph = require "spec.support.graph"

describe("a calendar window", function()
  after_each(graph.clean_up)

  local HOUR = 3600 * 1000

  -- Midnight in New York, in UTC, and the length of that day.
  for midnight, hours in pairs {
    ["2024-01-15T05:00:00Z"] = 24, ["2024-03-10T05:00:00Z"] = 23, ["2024-11-03T04:00:00Z"] = 25,
  } do
    it(("gives one pane for a day of %d hours in New York"):format(hours), function()
      local job = graph.start([[graph:input "a":window("w", neap.calendar("day", { zone = "America/New_York" }))
        :count():send_to "out"]])
      local start = neap.time.parse(midnight)
      local finish = start + hours * HOUR
      graph.send_at(job, "k", { start, finish - 2 * HOUR, finish - 1 })
      assert.are.same({}, graph.values(job))
      graph.send_at(job, "k", { finish })

      assert.are.same({ { start_ms = start, end_ms = finish, value = 3 } }, graph.values(job))
    end)
  end

  it("refuses a zone that does not exist", function()
    local body = 'graph:input "a":window("w", neap.calendar("day", { zone = "Berlin" }))'
    assert.error_matches(function() graph.start(body) end, "build.lua:1: neap.calendar: .*Berlin")
  end)
end)

describe("a window", function()
  after_each(graph.clean_up)

  it("with emit = updates sends its pane after each message, and then as final", function()
    local job = graph.start [[graph:input "a":window("w", neap.tumbling(10, { emit = "updates" })):reduce(add)
      :map(function(pane) return ("%d %d %s"):format(pane.start_ms, pane.value, pane.final) end):send_to "out"]]
    graph.send_at(job, "k", { 1, 2, 10 })

    assert.are.same({ "0 1 false", "0 2 false", "0 2 true", "10 1 false" }, graph.values(job))
  end)

  for spec, expected in pairs {
    ["tumbling(100)"] = { { 9, 7 } }, ["session(15)"] = { { 9, 7 } },
    ["sliding(20)"] = { { 7 }, { 7, 3 }, { 9, 7 }, { 9, 3 }, { 9 } },
  } do
    it("gives the top of each pane of " .. spec, function()
      local job = graph.start(([[graph:input "a":window("w", neap.%s, { grace_ms = 50 })):top(2, same)
        :map(function(pane) return pane.value end):send_to "out"]]):format(spec:sub(1, -2)))
      for _, sent in ipairs { { 7, 10 }, { 9, 30 }, { 3, 20 } } do
        job:send("a", "k", sent[1], { timestamp = sent[2] })
      end
      job:finish()

      assert.are.same(expected, graph.values(job))
    end)
  end

  it("that slides gives a bad message to the error policy, and keeps its panes", function()
    local job = graph.start(
      'graph:input "a":window("w", neap.sliding(5)):aggregate(zero, add):map(brief):send_to "out"',
      { config = { ["task.on.error"] = "skip", ["log.level"] = "error" } })
    job:send("a", "k", 1, { timestamp = 10 })
    job:send("a", "k", {}, { timestamp = 10 })
    job:finish()

    assert.are.same({ "k 5-10 1" }, graph.values(job))
  end)

  for _, spec in ipairs { "tumbling(10)", "sliding(10)", "session(10)", 'calendar "day"' } do
    it(("of %s keeps a message with the greatest timestamp"):format(spec), function()
      local job = graph.start(('graph:input "a":window("w", neap.%s):count():send_to "out"'):format(spec),
        { config = { ["log.level"] = "error" } })
      graph.send_at(job, "k", { math.maxinteger })
      job:finish()

      assert.are.equal(1, graph.values(job)[1].value)
    end)
  end

  it("that slides cannot change its difference while it holds messages", function()
    local SLIDING = 'graph:input "a":window("w", neap.sliding(%d)):count():send_to "out"'
    local job = graph.start(SLIDING:format(5))
    graph.send_at(job, "k", { 10 })

    assert.matches("still holds sliding windows of 5 ms", select(2, graph.reload(job, SLIDING:format(6))))
  end)
end)
