local graph = require "spec.support.graph"

local INPUTS = 'local a, b = graph:input "a", graph:input "b"; '

local SKIP = { ["task.on.error"] = "skip", ["log.level"] = "error" }

local function changes(job, output)
  local list = {}
  for i, record in ipairs(job:output(output or "out")) do
    local value = type(record.value) == "table" and table.concat(record.value, ",") or record.value
    list[i] = ("%s=%s"):format(record.key, value)
  end
  return list
end

local function final(job, output)
  local rows = {}
  for _, record in ipairs(job:output(output or "out")) do rows[record.key] = record.value end
  return rows
end

local function start(body, options)
  options = options or {}
  options.inputs = graph.TWO_INPUTS
  return graph.start(INPUTS .. body, options)
end

local function reload(job, body)
  return graph.reload(job, INPUTS .. body)
end

describe("a table of a graph", function()
  after_each(graph.clean_up)

  it("gives a running total for each message, ignores tombstones, and goes on after a crash", function()
    local job = start 'a:reduce("sum", add):send_to "out"; a:count "n":send_to "other"'
    job:send("a", "k", 2)
    job:send("a", "k", nil)
    job:send("a", "k", 3)
    assert.are.same({ "k=2", "k=5" }, changes(job))
    job:advance(5000)
    job:crash()
    job:restart()
    job:send("a", "k", 4)

    assert.are.same({ "k=9" }, changes(job))
    assert.are.same({ "k=1", "k=2", "k=3" }, changes(job, "other"))
  end)

  it("deletes a row that stops passing a filter once, and none that never passed", function()
    local job = start 'a:to_table "t":filter(function(n) return n > 10 end):send_to "out"'
    for _, n in ipairs { 1, 2, 11, 3, 4, 12 } do job:send("a", "k", n) end
    job:send("a", "k", nil)

    assert.are.same({ "k=11", "k=nil", "k=12", "k=nil" }, changes(job))
  end)

  it("deletes a row that passed the filter as it was before a reload", function()
    local FILTER = 'a:to_table "t":filter(function(n) return n > %d end):send_to "out"'
    local job = start(FILTER:format(10))
    job:send("a", "k", 11)
    assert.is_true(reload(job, FILTER:format(100)))
    job:send("a", "k", 12)

    assert.are.same({ "k=11", "k=nil" }, changes(job))
  end)

  it("deletes a row that was shown while its filter was away", function()
    local FILTER = 'a:to_table "t":filter(function(n) return n > 10 end):send_to "out"'
    local job = start(FILTER)
    job:send("a", "k", 1)
    assert.is_true(reload(job, 'a:to_table "t":send_to "out"'))
    job:send("a", "k", 2)
    assert.is_true(reload(job, FILTER))
    job:send("a", "k", 3)

    assert.are.same({ "k=2", "k=nil" }, changes(job))
  end)

  it("deletes a joined row that its filter hid before a reload", function()
    local JOIN = 'a:to_table "l":filter(function(n) return n > %d end):join("j", b:to_table "r", add):send_to "out"'
    local job = start(JOIN:format(10))
    job:send("a", "k", 5)
    assert.is_true(reload(job, JOIN:format(0)))
    job:send("b", "k", 1)
    job:send("a", "k", nil)

    assert.are.same({ "k=6", "k=nil" }, changes(job))
  end)

  it("under skip does not subtract a value that it could not add, nor lose one whose change fails later", function()
    local job = start([[a:to_table "t":group_by("g", function() return "all" end)
      :aggregate(zero, add, function(total, n) return total - n end)
      :map(function(total) return assert(total ~= 8) and total end):send_to "out"]], { config = SKIP })
    job:send("a", "m", 1)
    for _, value in ipairs { 5, "bad", 7, 9 } do job:send("a", "k", value) end
    job:send("a", "k", nil)

    assert.are.same({ "all=1", "all=6", "all=1", "all=10", "all=1" }, changes(job))
  end)

  it("follows a join to another table and back", function()
    local JOIN = 'local r, s = b:to_table "r", b:filter(function(n) return n > 5 end):to_table "s"; '
      .. 'a:to_table "l":join("j", %s, function(_, n) return n end, %s):send_to "out"'
    for _, options in ipairs { "nil", "{ key = by_key }" } do
      local job = start(JOIN:format("r", options))
      job:send("a", "k", 1)
      job:send("b", "k", 2)
      assert.is_true(reload(job, JOIN:format("s", options)))
      assert.is_true(reload(job, JOIN:format("r", options)))

      assert.are.same({ "k=2", "k=nil", "k=2" }, changes(job))
    end
  end)

  it("takes out of a group what it put in, even after a reload of the functions before it", function()
    local SUM = [[a:to_table "t":map(function(n) return n * %d end):group_by("g", function() return "all" end)
      :aggregate(zero, add, function(total, n) return total - n end):send_to "out"]]
    local job = start(SUM:format(1))
    job:send("a", "k", 5)
    assert.is_true(reload(job, SUM:format(10)))
    job:send("a", "k", 2)
    job:send("a", "k", nil)

    assert.are.same({ "all=5", "all=20", "all=0" }, changes(job))
  end)

  it("gives a join that is added, or comes back, all the changes that it has missed", function()
    local TABLES = 'local l, r = a:to_table "l", b:to_table "r"; '
    local JOIN = TABLES .. 'l:join("j", r, add):send_to "out"'
    local job, expected = start(TABLES), {}
    for _, input in ipairs { "a", "b" } do
      local records = {}
      for n = 1, 1500 do records[n], expected["k" .. n] = { key = "k" .. n, value = n }, 2 * n end
      job:send_all(input, records)
    end
    assert.is_true(reload(job, JOIN))
    assert.are.same(expected, final(job))

    assert.is_true(reload(job, JOIN))
    assert.are.same({}, changes(job))

    assert.is_true(reload(job, TABLES))
    job:send("a", "k1", nil)
    job:send("b", "k1", nil)
    assert.is_true(reload(job, JOIN))
    assert.matches("k1=nil", table.concat(changes(job), " "))
  end)

  it("gives a foreign-key join and a group_by that a restart adds the rows that are there", function()
    local TABLES = 'local l, r = a:to_table "l", b:to_table "r"; '
    local job = start(TABLES, { partitions = 2 })
    for n = 1, 4 do job:send("a", "order" .. n, n % 2) end
    job:send("b", "0", "even")
    job:send("b", "1", "odd")
    local modules = graph.modules(INPUTS .. TABLES .. [[
      l:join("j", r, function(_, name) return name end, { key = same })
      :group_by("g", same):count():send_to "out"]])
    job:restart { modules = { build = modules.build } }

    assert.are.same({ even = 2, odd = 2 }, final(job))
  end)

  it("refuses to go on from the rows of another kind of operator", function()
    local job = start 'a:count "t":send_to "out"'
    job:send("a", "k", 1)

    assert.matches("top 't': it still holds the rows of a count; give it a new id",
      select(2, reload(job, 'a:top("t", 3, same):send_to "out"')), nil, true)
  end)

  it("keeps the best of each key, the earlier of equals, and sends only changes", function()
    local job = start 'a:top("t", 2, function(text) return { #text } end):send_to "out"'
    for text, time in ("bb5 a6 cc7 d8 ee9 ff1 ggg9"):gmatch "(%a+)(%d)" do
      job:send("a", "k", text, { timestamp = tonumber(time) })
    end

    assert.are.same({ "k=bb", "k=bb,a", "k=bb,cc", "k=ff,bb", "k=ggg,ff" }, changes(job))
  end)

  it("ranks a string below any number, so that one does not make the others fail", function()
    local job = start 'a:top("t", 2, same):send_to "out"'
    for _, score in ipairs { "7", 1, 2 } do job:send("a", "k", score) end

    assert.are.same({ "k=7", "k=1,7", "k=2,1" }, changes(job))
  end)

  it("keeps those that tie with the last, if asked to", function()
    local job = start 'a:top("t", 1, function(text) return #text end, { ties = true }):send_to "out"'
    for _, text in ipairs { "a", "b", "cc", "d", "ee" } do job:send("a", "k", text) end

    assert.are.same({ "k=a", "k=a,b", "k=cc", "k=cc,ee" }, changes(job))
  end)
end)

describe("a foreign-key join", function()
  after_each(graph.clean_up)

  local JOIN = [[a:to_table "l":left_join("j", b:to_table "r", function(order, name)
    return ("%s for %s"):format(order.item, name) end, { key = function(order) return order.customer end })
    :send_to "out"]]

  it("follows both sides over other partition counts, and takes a number for its text", function()
    local job = start(JOIN, { partitions = { a = 2, b = 3 } })
    job:send("a", "o1", { item = "tea", customer = 42 })
    job:send("b", "42", "Ann")
    job:send("b", "7", "Bob")
    job:send("a", "o1", { item = "tea", customer = 7.0 })
    job:send("b", "42", "Anna")
    job:send("b", "7", nil)
    job:send("a", "o1", { item = "jam" })
    job:send("a", "o1", nil)
    job:send("b", "7", "Bob")

    assert.are.same(
      { "o1=tea for nil", "o1=tea for Ann", "o1=tea for Bob", "o1=tea for nil", "o1=jam for nil", "o1=nil" },
      changes(job))
  end)

  it("under skip keeps the subscription of a row whose result fails", function()
    local job = start('a:to_table "l":join("j", b:to_table "r", add, { key = by_key }):send_to "out"',
      { config = SKIP })
    job:send("b", "k", "bad")
    job:send("a", "k", 1)
    job:send("b", "k", 2)

    assert.are.same({ "k=3" }, changes(job))
  end)

  it("under dead_letter leaves out only the result that fails when the right row changes", function()
    local job = start([[a:to_table "l":join("j", b:to_table "r", function(n, m) return m // n end,
      { key = function() return "r" end }):send_to "out"]],
      { config = { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead", ["log.level"] = "error" } })
    for n = 0, 2 do job:send("a", "k" .. n, n) end
    job:send("b", "r", 10)

    assert.are.same({ k1 = 10, k2 = 5 }, final(job))
    assert.are.same({ k0 = { left = 0, right = 10 } }, final(job, "dead"))
  end)
end)

describe("join_table", function()
  after_each(graph.clean_up)

  local PAIR = 'function(value, row) return ("%s+%s"):format(value, row) end'
  local ROWS = {
    { key = "k", value = "v10", timestamp = 10 }, { key = "k", value = "v20", timestamp = 20 },
    { key = "k", timestamp = 30 }, { key = "k", value = "v40", timestamp = 40 },
  }

  it("gives a graph's row as of the message's time, or the present one", function()
    local job = start(('local t = b:to_table "t"; a:join_table(t, %s):send_to "out"; '
      .. 'a:join_table(t:map(function(row) return row:upper() end), %s, { as_of = "now" }):send_to "other"')
      :format(PAIR, PAIR))
    job:send_all("b", ROWS)
    for _, time in ipairs { 5, 19, 20, 35, 40 } do job:send("a", "k", time, { timestamp = time }) end

    assert.are.same({ "5+v10", "19+v10", "20+v20", "35+nil", "40+v40" }, graph.values(job))
    assert.are.equal("5+V40", graph.values(job, "other")[1])
  end)

  for name, rows in pairs { ["an input"] = "b", ["a repartition"] = 'b:partition_by("p", by_key)' } do
    it("gives in a replay what it gives live, with a table from " .. name, function()
      local messages = {}
      for i, time in ipairs { 5, 10, 20, 35, 40 } do messages[i] = { key = "k", value = time, timestamp = time } end
      local job = start(('a:join_table(%s:to_table "t", %s):send_to "out"'):format(rows, PAIR),
        { records = { a = messages, b = ROWS } })
      job:advance(1100)

      assert.are.same({ "5+nil", "10+v10", "20+v20", "35+nil", "40+v40" }, graph.values(job))
    end)
  end

  it("drops the versions that time has passed by grace_ms, although its stream is silent", function()
    local job = start(('a:join_table(b:to_table "t", %s, { grace_ms = 100 }):send_to "out"'):format(PAIR))
    job:send("b", "k", "first", { timestamp = 1 })
    job:advance(61000)
    local function state_after(time)
      job:send("b", "other", "row", { timestamp = time })
      job:advance(5000)
      return graph.count_state(job)
    end
    job:send("b", "other", "row", { timestamp = 1 })
    job:send("b", "k", "row", { timestamp = 1 })
    local before = state_after(60000)
    for time = 60001, 60010 do job:send("b", "k", time, { timestamp = time }) end
    assert.is_true(graph.count_state(job) > before)

    assert.are.equal(before, state_after(120000))
  end)

  for name, options in pairs { ["its messages' are too"] = {}, ["its messages' are not"] = { timestamp = 5 } } do
    it("reads a table whose times are made up first, where " .. name, function()
      local records = { a = {}, b = {} }
      for n = 1, 3 do
        records.a[n] = { key = "k" .. 4 - n, value = n, timestamp = options.timestamp }
        records.b[n] = { key = "k" .. n, value = n }
      end
      local job = start(('a:join_table(b:to_table "t", %s):send_to "out"'):format(PAIR),
        { records = records, now_ms = 9 })

      assert.are.same({ "1+3", "2+2", "3+1" }, graph.values(job))
    end)
  end

  it("does not find a row whose delete has a made-up time", function()
    local job = start(('a:join_table(b:to_table "t", %s):send_to "out"'):format(PAIR), { now_ms = 5000 })
    job:send("b", "k", "row", { timestamp = 100 })
    job:send("b", "k", nil)
    job:send("a", "k", 1, { timestamp = 200 })

    assert.are.same({ "1+nil" }, graph.values(job))
  end)

  for _, order in ipairs { { 100, 150, 200, 160 }, { 100, 200, 160, 150 } } do
    it("gives a count as of its time, if the partitions come as " .. table.concat(order, ", "), function()
      local job = start([[local all = a:partition_by("p", function() return "k" end)
        all:filter(function(time) return time == 160 end)
          :join_table(all:count "n", function(_, n) return n end):send_to "out"]], { partitions = 3 })
      local partitions = { [100] = 0, [200] = 0, [150] = 1, [160] = 2 }
      for _, time in ipairs(order) do job:send("a", nil, time, { timestamp = time, partition = partitions[time] }) end
      job:finish()

      assert.are.same({ 3 }, graph.values(job))
    end)
  end

  it("does not give held messages to another lookup, when a reload moves them", function()
    local TABLE = 'local t = b:partition_by("p", by_key):to_table "t"; '
    local OUT, OTHER = 'a:join_table(t, same):send_to "out"; ', 'a:join_table(t, same):send_to "other"; '
    local job = start(TABLE .. OUT .. OTHER)
    job:send("b", "k", 1, { timestamp = 100 })
    job:send("a", "k", 1, { timestamp = 200 })
    assert.matches("messages still wait for this table", select(2, reload(job, TABLE .. OTHER .. OUT)))
    job:advance(1100)

    assert.is_true(reload(job, TABLE .. OTHER .. OUT))
  end)

  it("looks up a global table by a foreign key", function()
    local job = start(('a:join_table("t", %s, { key = function(n) return n > 0 and n or nil end }):send_to "out"')
      :format(PAIR), { declare = "tables = { t = { global = true } }", partitions = 3 })
    job:send("t", "7", "seven")
    for _, n in ipairs { 7, 8, 0 } do job:send("a", nil, n) end

    assert.are.same({ "7+seven", "8+nil", "0+nil" }, graph.values(job))
  end)
end)
