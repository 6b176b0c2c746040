local graph = require "spec.support.graph"

local IN, OUT = "neap_streams_messages_in_total", "neap_streams_messages_out_total"
local ENTRIES = "neap_streams_stored_entries"

local function operator(job, name)
  for _, found in ipairs(job:status().operators) do
    if found.name == name then return found end
  end
  error("no operator is named " .. name)
end

-- A line for each operator. The metrics must agree with the status.
local function flow(job)
  local lines = {}
  for i, found in ipairs(job:status().operators) do
    local labels = { operator = found.name }
    assert.are.same({ found["in"], found.out }, { job:metric(IN, labels), job:metric(OUT, labels) })
    lines[i] = ("%s (%s) %d > %d"):format(found.name, table.concat(found.parents, ", "), found["in"], found.out)
  end
  return lines
end

local function send_values(job, values)
  for _, value in ipairs(values) do job:send("a", "k", value) end
end

describe("an operator's metrics", function()
  after_each(graph.clean_up)

  it("count what comes in and goes out, through forks and merges", function()
    local job = graph.start [[
      local numbers = graph:input "a"
      local odd = numbers:filter(function(n) return n % 2 == 1 end)
      local large = numbers:map(function(n) if n > 3 then return n end end)
      odd:flat_map(function(n) return { n, n, n } end):merge(large, large):send_to "out"
      odd:sink(function() end)]]
    send_values(job, { 1, 2, 3, 4, 5 })
    assert.are.same({
      "input:a () 5 > 5", "filter-1 (input:a) 5 > 3", "map-1 (input:a) 5 > 2", "flat_map-1 (filter-1) 3 > 9",
      "merge-1 (flat_map-1, map-1, map-1) 13 > 13", "send_to:out (merge-1) 13 > 13", "sink-1 (filter-1) 3 > 3",
    }, flow(job))
    assert.are.equal(13, #job:output "out")
    local filter = operator(job, "filter-1")
    assert.are.same({ "filter" }, { filter.kind, filter.late, filter.entries })
    assert.matches("build.*:2$", filter.where)
  end)

  it("count an input's messages whichever of their parts the graph reads", function()
    for _, names in ipairs { "value", "value, key", "value, key, meta" } do
      local job = graph.start("graph:input 'a':filter(function(" .. names .. ") return value > 1 end):send_to 'out'")
      send_values(job, { 1, 2, 3 })
      assert.are.same({ "input:a () 3 > 3", "filter-1 (input:a) 3 > 2", "send_to:out (filter-1) 2 > 2" }, flow(job))
    end
  end)

  it("add up all tasks, leave out what tasks tell each other, and count late messages", function()
    local job = graph.start([[
      graph:input "a":partition_by("by-key", by_key)
        :window("w", neap.tumbling(10, { grace_ms = 0 })):aggregate(zero, count):send_to "out"]], { partitions = 2 })
    for _, time in ipairs { 1, 25, 2 } do
      for partition, key in ipairs { "x", "y" } do graph.send_at(job, key, { time }, partition - 1) end
      job:advance(1000)
    end
    assert.are.same({ "input:a () 6 > 6", "by-key (input:a) 6 > 6", "w (by-key) 6 > 2", "send_to:out (w) 2 > 2" },
      flow(job))
    assert.are.same({ 2, 2, 2 }, { operator(job, "w").late, #job:output "__late", #job:output "out" })
    job:finish()
    assert.are.equal(4, job:metric(OUT, { operator = "w" }))
  end)

  it("show where a message that raised got to", function()
    local job = graph.start([[graph:input "a":map(function(n) return 6 // n end):send_to "out"]],
      { config = { ["task.on.error"] = "hold" } })
    job:send_all("a", { { value = 1 }, { value = 0 }, { value = 2 } })
    assert.are.same({ "input:a () 2 > 2", "map-1 (input:a) 2 > 1", "send_to:out (map-1) 1 > 1" }, flow(job))
  end)

  it("go on by name through a reload that changes the graph, and through one that fails", function()
    local job = graph.start [[graph:input "a":map(same):send_to "out"]]
    send_values(job, { 1, 2 })
    assert(graph.reload(job, [[graph:input "a":filter(function(n) return n > 3 end):send_to "out"]]))
    send_values(job, { 3, 4 })
    assert.is_nil(graph.reload(job, [[graph:input "a":sink { apply = same, init = function() error "no" end }]]))
    send_values(job, { 5 })
    assert.are.same({ "input:a () 5 > 5", "filter-1 (input:a) 3 > 2", "send_to:out (filter-1) 4 > 4" }, flow(job))
  end)

  it("show a foreign-key join or a group_by as the one operator that was written", function()
    local job = graph.start([[
      local orders, users = graph:input "a":to_table "orders", graph:input "b":to_table "users"
      orders:join("named", users, function(_, name) return name end, { key = same })
        :group_by("by-name", same):count():to_stream():send_to "out"]], { inputs = graph.TWO_INPUTS, partitions = 2 })
    job:send("b", "u1", "Ann")
    for order, user in ipairs { "u1", "u1", "u2" } do job:send("a", "o" .. order, user) end
    assert.are.same({
      "input:a () 3 > 3", "orders (input:a) 3 > 3", "input:b () 1 > 1", "users (input:b) 1 > 1",
      "named (orders, users) 4 > 2", "by-name (named) 2 > 2", "send_to:out (by-name) 2 > 2",
    }, flow(job))
    assert.are.same({ 1, 2 }, graph.values(job))
    assert.are.same({ "join", "group_by" }, { operator(job, "named").kind, operator(job, "by-name").kind })
  end)

  it("give the entries of the tasks that are here, and of the operators that still are", function()
    local COUNT = [[graph:input "a":count "out":send_to "out"]]
    local job = graph.start(COUNT, { partitions = 2 })
    local function assert_entries(expected)
      assert.are.same({ expected, expected or 0 }, { operator(job, "out").entries, job:metric(ENTRIES) })
    end
    assert_entries(0)
    for key, partition in pairs { x = 0, y = 0, z = 1 } do graph.send_at(job, key, { 1, 2 }, partition) end
    assert_entries(3)
    assert.is_nil(operator(job, "send_to:out").entries)
    job:assign { 1 }
    assert_entries(1)
    job:assign {}
    assert_entries(nil)
    job:assign { 0, 1 }
    assert_entries(3)
    assert(graph.reload(job, COUNT))
    assert_entries(3)
    assert(graph.reload(job, [[graph:input "a":count "other":send_to "out"]]))
    assert.are.equal(0, job:metric(ENTRIES))
    assert(graph.reload(job, COUNT))
    job:crash()
    job:restart()
    assert_entries(3)
  end)

  it("leave out the entries of a call that was undone", function()
    local job = graph.start([[graph:input "a":to_table "t":map(function(n) return 6 // n end):send_to "out"]],
      { config = { ["task.on.error"] = "hold" } })
    job:send_all("a", { { key = "x", value = 1 }, { key = "y", value = 0 } })
    assert.are.equal(1, operator(job, "t").entries)
  end)

  it("have a name of their own for each operator, whatever the ids are", function()
    local job = graph.start [[
      graph:input "a":map(same):send_to "out"
      for _, id in ipairs { "map-1", "out", "input:a", "\255\0" } do
        graph:input "a":window(id, neap.tumbling(10)):aggregate(zero, count):send_to "out"
      end]]
    local names = {}
    for i, found in ipairs(job:status().operators) do names[i] = found.name end
    assert.are.same({
      "input:a-2", "map-2", "send_to:out", "input:a-3", "map-1", "send_to:out-2", "input:a-4", "out", "send_to:out-3",
      "input:a-5", "input:a", "send_to:out-4", "input:a-6", "\\xFF\\x00", "send_to:out-5",
    }, names)
    assert.are.equal(0, operator(job, "\\xFF\\x00").late)
  end)

  it("leave room for scripts' own in a container with many tasks", function()
    local job = graph.start([[
      local stream = graph:input "a"
      for _ = 1, 170 do stream = stream:map(same) end
      stream:sink { apply = same, init = function(_, context) context.task.metrics:counter("own"):inc() end }]],
      { partitions = 300 })
    job:send("a", "k", 1)
    assert.are.same({ 300, 172 }, { job:metric "own", job:metric(OUT) })
  end)
end)
