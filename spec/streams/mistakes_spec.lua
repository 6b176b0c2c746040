local graph = require "spec.support.graph"

describe("a mistake in a graph", function()
  after_each(graph.clean_up)

  local function expect_error(action, line, text)
    local ok, message = pcall(action)
    assert.is_false(ok)
    assert.matches("build[%w.]*:" .. line .. ": " .. text:gsub("%p", "%%%0"), message)
  end

  local WINDOW = ':window("w", neap.tumbling(10)):aggregate(zero, count)'

  -- Each is the third line of a chain, where Lua's own errors would name the first.
  for _, case in ipairs {
    { ':send_to "typo"', "send_to 'typo': unknown output 'typo'; the job's outputs are: dead, late, other, out" },
    { ':merge(graph:input "typo")', "input 'typo': unknown input 'typo'; the job's inputs are: a" },
    { ':join_table("typo", same)', "join_table 'typo': unknown table 'typo'; the job's tables are: none" },
    { WINDOW .. WINDOW, "window 'w': this id is already used by the window at " },
    { WINDOW .. ':partition_by("w", same)', "partition_by 'w': this id is already used by the window" },
    { ':window("w", neap.session(5))\n:aggregate(zero, count)', "window 'w': a session needs a merge function" },
    { ':window("w", neap.tumbling(5))', "window 'w': it needs :aggregate(initial, fold)" },
    { ':window("w", neap.tumbling(5)):map(same)', "a window has no method 'map'; it has: aggregate" },
    { ':window("w", 5)', "window 'w': the second argument must come from neap.tumbling" },
    { ":window(neap.tumbling(5))", "window: the first argument must be an id of 1 to 100 bytes, not a table" },
    { ':window("w", neap.tumbling(5, { late = "typo" }))', "window 'w': unknown output 'typo'" },
    { ':window("w", neap.tumbling(0))', "neap.tumbling: the length must be a whole number of milliseconds" },
    { ':window("w", neap.session(5, { grace = 1 }))', "neap.session: unknown option 'grace' (known: emit, grace_ms," },
    { ':window("w", neap.tumbling(5, { time = "wall" }))', "neap.tumbling: time must be 'event' or 'processing'" },
    { ':window("w", neap.tumbling(5, { grace_ms = -1 }))', "neap.tumbling: grace_ms must be a whole number" },
    { ':window("w", neap.hopping(5, 10))', "neap.hopping: a step of 10 ms is longer than the window" },
    { ':window("w", neap.hopping(86400000, 1))', "neap.hopping: each message would be in 86400000 windows" },
    { ':join("j", graph:input "a", add)', "join 'j': it needs a bound on how far apart a pair may be" },
    { ':join("j", graph:input "a", add, { ttl_ms = 0 })', "join 'j': the option ttl_ms must be a whole number" },
    { ':join("j", graph:input "a", add, { after_ms = 1 })', "join 'j': the option before_ms must be a whole number" },
    { ':left_join("j", graph:input "a", add, { before_ms = -1, after_ms = 1 })',
      "left_join 'j': the option before_ms must be a whole number of milliseconds, at least 0, not -1" },
    { ':join("j", graph:input "a", add, { ttl_ms = 1, after_ms = 1 })', "join 'j': give ttl_ms, or before_ms and" },
    { ':left_join("j", graph:input "a", add, { before_ms = 0, after_ms = math.huge })',
      "left_join 'j': with no end to after_ms, it could never tell that a message has no partner" },
    { ':join("j", graph:input "a":count "n", add, { ttl_ms = 1 })',
      "join 'j': expected another stream of this graph, not this table; use join_table" },
    { ':count "n":join("j", graph:input "a", add)', "join 'j': expected another table of this graph, not this stream" },
    { ':count "n":outer_join("j", graph:input "a":count "m", add, { key = same })',
      "outer_join 'j': a foreign-key join is keyed by its left side, so it cannot be outer" },
    { ':partition_by("j-results", same):count "n":join("j", graph:input "a":count "m", add, { key = same })',
      "join 'j': the id 'j-results', which it needs, is already used by the partition_by" },
    { ':count "n":group_by("g", same)', "group_by 'g': it needs :aggregate(initial, add, subtract) or :count()" },
    { ':count "n":group_by("g", same):aggregate(zero, add)', "group_by 'g': subtract must be a function" },
    { ':count "n":window("w", neap.tumbling(5))', "a table has no method 'window'; it has: filter, group_by," },
    { ':join_table(graph:input "a":count "n", add, { key = same })', "join_table 'n': the option key needs a global" },
    { ':join_table(graph:input "a":count "n", add, { as_of = 5 })', "join_table 'n': the option as_of can only be" },
    { ':top("t", 0, same)', "top 't': n must be a whole number from 1 to 10000, not 0" },
    { ':deduplicate("d", same)', "deduplicate 'd': the option within_ms must be a whole number" },
    { ':window("w", neap.sliding(-1))', "neap.sliding: the difference must be a whole number" },
    { ':window("w", neap.calendar "year")', "neap.calendar: the unit must be 'hour', 'day', 'week' or 'month'" },
    { ':window("w", neap.tumbling(5, { emit = "update" }))', "neap.tumbling: emit must be 'final' or 'updates'" },
    { ':process("p", same):map(same):count "n"', "count 'n': the process 'p' at build.lua:3 can change keys" },
    { ':process("p", same)' .. WINDOW, "window 'w': the process 'p' at build.lua:3 can change keys" },
    { ':join("j", graph:input "a":process("p", same), add, { ttl_ms = 1 })', "join 'j': the process 'p' at" },
    { ':join("j", "a", add, { ttl_ms = 1 })', "join 'j': expected another stream of this graph, not 'a'" },
    { ':partition_by("a b", same)', "partition_by 'a b': the id is part of a topic's name" },
    { ':partition_by("out", same)', "partition_by 'out': this id is already one of the job's outputs" },
    { ":map()", "map: the argument must be a function or an object with an apply method, not nil" },
    { ".map(same)", "map: call it with a colon" },
    { ":fliter(same)", "a stream has no method 'fliter'; it has: aggregate, count, deduplicate, filter," },
  } do
    it("is refused with its line: " .. case[2], function()
      expect_error(function() graph.start('graph:input "a"\n:map(same)\n' .. case[1]) end, 3, case[2])
    end)
  end

  it("is refused if the graph is empty, or the module is no function", function()
    expect_error(function() graph.start "" end, 1, "the graph is empty")

    local job = graph.start 'graph:input "a"'
    assert.matches("must return a function", select(2, job:reload { build = "return {}" }))
  end)

  for name, body in pairs {
    ["map: the graph differs between runs: operator 2 was absent"] = "if RUNS > 1 then a:map(same) end",
    ["map: the graph differs between runs: operator 2 was map"] = "if RUNS == 1 then a:map(same) end",
    ["window 'w': the graph differs between runs"] = 'a:window("w", neap.tumbling(RUNS)):aggregate(zero, count)',
  } do
    it("is found when a task builds another graph than was planned: " .. body, function()
      expect_error(function() graph.start('RUNS = (RUNS or 0) + 1; local a = graph:input "a"\n' .. body) end, 2, name)
    end)
  end

  it("is found when a graph is extended while it runs", function()
    local job = graph.start 'local a = graph:input "a"\na:map(function() a:filter(same) end)'

    expect_error(function() job:send("a", "k", 1) end, 2, "filter: the graph cannot change")
  end)

  for text, problem in pairs {
    ['"noon"'] = ", 'noon', is not RFC 3339 text", ["nil"] = " is missing", ["1e300"] = ", 1e+300, is too far",
    ["{}"] = " is a table, not a number or RFC 3339 text",
  } do
    it("is found when a timestamp is " .. text, function()
      local job = graph.start('\ngraph:input("a", { timestamp = function() return ' .. text .. " end })")

      expect_error(function() job:send("a", "k", 1) end, 2, "input 'a': the timestamp" .. problem)
    end)
  end

  for _, case in ipairs {
    { ':window("w", neap.tumbling(5)):aggregate(zero, function() end)', "window 'w': fold returned nil" },
    { ':aggregate("t", zero, function() end)', "aggregate 't': fold returned nil" },
    { ':top("t", 3, function() end)', "top 't': a score must be a number, a string or a list of those, not nil" },
    { ':process("p", function(_, _, emit) emit(1, "x") end, { keeps_key = true })', "process 'p': it has keeps_key" },
    { ":flat_map(same)", "flat_map: the function must return a list, not 1" },
    { ":flat_map(function(n) return { n = n } end)", "flat_map: the function must return a list, not a table of" },
    { ':partition_by("p", function(n) return { n } end)', "partition_by 'p': the key is a table, not a string" },
  } do
    it("is found at the first message: " .. case[2], function()
      local job = graph.start('graph:input "a"\n' .. case[1])

      expect_error(function() job:send("a", "k", 1) end, 2, case[2])
    end)
  end

  for name, call in pairs {
    ["join 'j'"] = ':join("j", graph:input "b", add, { ttl_ms = 1 })',
    ["left_join 'j'"] = ':to_table "l":left_join("j", graph:input "b":to_table "r", add)',
    ["join_table 'r'"] = ':join_table(graph:input "b":to_table "r", add)',
    ["count 'n'"] = ':merge(graph:input "b"):count "n"',
    ["deduplicate 'd'"] = ':merge(graph:input "b"):deduplicate("d", same, { within_ms = 1 })',
  } do
    it("is found at start when the streams of " .. name .. " have unequal partition counts", function()
      expect_error(function()
        graph.start('graph:input "a"\n' .. call, { inputs = graph.TWO_INPUTS, partitions = { a = 2, b = 3 } })
      end, 2, name .. ": its streams must have equal partition counts, but 'a' has 2 and 'b' has 3")
    end)
  end

  it("is refused when a foreign key is looked up in a table that is not global", function()
    expect_error(function()
      graph.start('graph:input "a"\n:join_table("t", add, { key = same })', { declare = "tables = { t = {} }" })
    end, 2, "join_table 't': with the option key, the row may be in another task; declare the table with global = true")
  end)

  it("is found when the state is of a newer format", function()
    local job = graph.start('graph:input "a"' .. WINDOW .. [[:map {
      init = function(_, context) context.task:store "__operators":put("\3", true) end, apply = same }]])
    graph.send_at(job, "k", { 1 })

    assert.error_matches(function() job:restart() end, "state has format 3, and this Neap reads up to 2")
  end)
end)
