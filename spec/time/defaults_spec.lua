-- What a graph with no options makes of the times, keys and values that real topics have. These specs use the command
-- on files where they can, so that any build can be put to them.
local command = require "spec.support.command"
local graph = require "spec.support.graph"
local json = require("neap").json
local script = require "spec.support.script"

local T, MINUTE = 1700000000000, 60000

local BY_FIELD = 'graph:input("a", { timestamp = function(value) return value.at end })'
local send_at, sorted = graph.send_at, graph.sorted

local function counting(source, spec)
  return ('%s:window("w", neap.%s):aggregate(zero, count, add):map(brief):send_to "out"'):format(source, spec)
end

local function pane(key, from, length, count)
  return ("%s %d-%d %d"):format(key, from, from + length, count)
end

local function timed(times)
  local records = {}
  for i, time in ipairs(times) do records[i] = { key = "k", value = { at = time } } end
  return records
end

-- Runs a graph on a file of records, and gives the result with its outputs' sorted values.
local function on_files(body, records, flags, options)
  local modules, lines = graph.modules(body), {}
  for i, record in ipairs(records) do lines[i] = json.encode(record) .. "\n" end
  options = options or {}
  local folder = options.folder or command.folder { ["job.lua"] = modules.job, ["build.lua"] = modules.build }
  command.append(folder .. "/in", table.concat(lines))
  local result = command.run({ "run", ".", "--input", "a=in", "--input-format", "records", flags or {} },
    { cwd = folder, program = options.program })
  result.folder, result.values = folder, {}
  for i, record in ipairs(command.records(result.stdout)) do result.values[i] = record.value end
  table.sort(result.values)
  return result
end

describe("a window with no options", function()
  after_each(graph.clean_up)
  after_each(command.clean_up)

  for name, route in pairs { [""] = "", [" across a partition_by"] = ':partition_by("p", by_key)' } do
    it("counts all messages that are up to two seconds out of order" .. name, function()
      math.randomseed(1)
      local records, counts, expected = {}, {}, {}
      for i = 1, 3000 do
        local time = T + 3000 + i * 100 - math.random(0, 2000)
        records[i] = { key = "k", value = 1, timestamp = time }
        counts[time // 10000] = (counts[time // 10000] or 0) + 1
      end
      for number, count in pairs(counts) do table.insert(expected, pane("k", number * 10000, 10000, count)) end
      table.sort(expected)

      assert.are.same(expected, on_files(counting('graph:input "a"' .. route, "tumbling(10000)"), records).values)
    end)
  end

  it("keeps a late message in __late", function()
    local job = graph.start(counting('graph:input "a"', "tumbling(10000)"))
    send_at(job, "k", { 1000, 25000 })
    job:send("a", "k", { third = true }, { timestamp = 2000, headers = { tag = "x" } })

    local headers = { { name = "tag", value = "x" } }
    assert.are.same({ { key = "k", value = { third = true }, timestamp = 2000, partition = 0, headers = headers } },
      job:output "__late")
  end)

  it("takes one time in microseconds for a bad record, and goes on with the others", function()
    local times, expected = {}, {}
    for i = 1, 19000 do times[i] = T + (i - 1) * 10 end
    for i = 0, 18 do expected[i + 1] = pane("k", T + i * 10000, 10000, 1000) end
    table.insert(times, 5000, times[5000] * 1000)
    local result = on_files(counting(BY_FIELD, "tumbling(10000)"), timed(times), { "--set", "task.on.error=skip" })

    assert.are.same(expected, result.values)
    script.mentions(result.stderr, "stream 'a', partition 0, offset 4999", "looks like microseconds")
  end)

  it("refuses times in seconds, and takes them once the unit is named", function()
    local body, records = counting(BY_FIELD, "tumbling(60000)"), timed { 1700000000, 1700000070, 1700000140 }
    local refused = on_files(body, records)
    assert.are.equal(1, refused.status)
    script.mentions(refused.stderr, "offset 0", "looks like seconds", 'time_unit = "s"')

    local expected = {}
    for i = 0, 2 do expected[i + 1] = pane("k", T - T % MINUTE + i * MINUTE, MINUTE, 1) end
    assert.are.same(expected, on_files(body, records, { "--set", "streams.a.time_unit=s" }).values)
  end)

  it("lets no wrong clock make others late, even in the next run, and puts it in its own window", function()
    local job = graph.start(counting(BY_FIELD, "tumbling(10000)"))
    for _, at in ipairs { 0, 3600000, 1 } do job:send("a", "k", { at = T + at }, { timestamp = T }) end
    job:finish()
    job:restart { run_until = "end", records = { a = timed { T + 10000 } } }

    assert.are.same({ pane("k", T, 10000, 2), pane("k", T + 10000, 10000, 1), pane("k", T + 3600000, 10000, 1) },
      sorted(job))
    script.mentions(script.log(job), "offset 1: the message's time is over a minute past")
  end)

  it("sends its panes a minute later at most, when one partition of six before a partition_by is empty", function()
    local job = graph.start(counting('graph:input "a":partition_by("p", by_key)', "tumbling(3600000)"),
      { partitions = 6 })
    local first, records, expected = T - T % 3600000, {}, {}
    for i = 0, 6 * 60 - 1 do
      records[i + 1] = { key = "k", value = 1, timestamp = first + i * MINUTE, partition = i % 5 }
    end
    for hour = 0, 4 do expected[hour + 1] = pane("k", first + hour * 3600000, 3600000, 60) end
    job:send_all("a", records)
    job:advance(MINUTE - 1)
    assert.are.same({}, sorted(job))
    local holder = job:status().watermark_held_by

    job:advance(1)
    assert.are.same(expected, sorted(job))
    assert.are.same({ stream = "a", partition = 5 }, holder)
  end)

  for name, route in pairs { [""] = "", [" across a partition_by"] = ':partition_by("p", by_key)' } do
    it("counts two records from 2023 after one with no timestamp" .. name, function()
      local result = on_files(counting('graph:input "a"' .. route, "tumbling(10000)"), { { key = "now", value = 1 },
        { key = "k", value = 1, timestamp = T }, { key = "k", value = 1, timestamp = T + 1 } })

      assert.are.same({ 2, pane("k", T, 10000, 2) }, { #result.values, result.values[1] })
    end)
  end

  it("stays open across a partition_by while all partitions are silent, until one moves", function()
    local job = graph.start(counting('graph:input "a":partition_by("p", by_key)', "tumbling(10)"), { partitions = 2 })
    send_at(job, "k", { 1 }, 0)
    send_at(job, "k", { 500000 }, 1)
    job:advance(10 * MINUTE)
    assert.are.same({}, sorted(job))

    send_at(job, "k", { 500010 }, 1)
    assert.are.same({ "k 0-10 1", "k 500000-500010 1" }, sorted(job))
  end)

  it("finds nothing late in a backlog that all partitions get after a quiet minute", function()
    local job = graph.start(counting('graph:input "a":partition_by("p", by_key)', "tumbling(10000)"),
      { partitions = 3 })
    local records, expected = {}, {}
    for i = 0, 5999 do records[i + 1] = { key = "k", value = 1, timestamp = T + i * 100, partition = i % 3 } end
    for i = 0, 59 do expected[i + 1] = pane("k", T + i * 10000, 10000, 100) end
    job:advance(2 * MINUTE)
    job:send_all("a", records)
    job:finish()

    assert.are.same(expected, sorted(job))
  end)

  it("closes in a run that only catches up, once a partition has been empty for a minute of such runs", function()
    local job = graph.start(counting('graph:input "a":partition_by("p", by_key)', "tumbling(10)"),
      { partitions = 2, run_until = "caught-up", records = { a = graph.records_at("k", { 1, 12 }, 0) } })
    job:advance(MINUTE)
    assert.are.same({}, sorted(job))
    job:restart { run_until = "caught-up", records = { a = graph.records_at("k", { 23 }, 0) } }

    assert.are.same({ "k 0-10 1", "k 10-20 1" }, sorted(job))
  end)

  it("keeps an entry with a TTL in event time for the pane that can still see it", function()
    local job = graph.start([[
      local function with_store(apply)
        return { init = function(self, context) self.store = context.task:store "seen" end, apply = apply }
      end
      graph:input "a":filter(with_store(function(self, _, key) self.store:put(key, "there") return true end))
        :window("w", neap.tumbling(1000, { grace_ms = 5000 })):aggregate(zero, count)
        :map(with_store(function(self, _, key) return self.store:get(key) or "gone" end)):send_to "out"
    ]], { declare = 'stores = { seen = { ttl_ms = 2000, ttl_time = "event" } }' })
    for time, key in ipairs { "k", "other", "other", "other", "other", "other", "other" } do
      send_at(job, key, { time * 1000 - 1 })
      job:advance(2000)
    end

    assert.are.same({ "there" }, graph.values(job))
  end)

  it("is not held open by a silent task while that works off what the others sent it", function()
    local job = graph.start([[
      graph:input "a":partition_by("p", by_key):map(function(ready_ms)
        if neap.now_ms() < ready_ms then error(neap.retry(ready_ms - neap.now_ms())) end
        return ready_ms
      end):window("w", neap.tumbling(1000)):aggregate(zero, count):map(brief):send_to "out"
    ]], { partitions = 2 })
    job:send("a", "d", 0, { timestamp = T, partition = 1 })
    -- "b" goes to task 0, whose own input is empty, and takes it ten seconds each.
    for i = 1, 20 do job:send("a", "b", i * 10000, { timestamp = T + i * 1000, partition = 1 }) end
    job:advance(2 * MINUTE)

    assert.are.same({ pane("d", T, 1000, 1) }, sorted(job))
  end)

  it("waits for a task that was silent and no longer runs", function()
    local job = graph.start(counting('graph:input "a":partition_by("p", function() end)', "tumbling(10)"),
      { partitions = 2 })
    job:advance(2 * MINUTE)
    job:assign { 0 }
    send_at(job, "k", { 1, 50 }, 0)
    send_at(job, "k", { 2, 50 }, 1)
    job:assign { 0, 1 }

    assert.are.same({ "nil 0-10 2" }, sorted(job))
  end)

  it("is not held open by a silent side's partition_by, nor by a partition that has only tombstones", function()
    local job = graph.start(counting('graph:input "a":partition_by("p", by_key):merge(graph:input("b", '
      .. '{ timestamp = same }):partition_by("q", by_key))', "tumbling(10)"),
      { inputs = graph.TWO_INPUTS, partitions = 2 })
    for second = 1, 7 do
      job:advance(10000)
      job:send("b", "k", nil)
      send_at(job, "k", { second == 7 and 10 or 1 })
    end

    assert.are.same({ "k 0-10 6" }, sorted(job))
  end)

  it("makes no pane of a tombstone in a backfill", function()
    local records = timed { T, T + 1 }
    table.insert(records, 2, { key = "k", timestamp = os.time() * 1000 })

    assert.are.same({ pane("k", T, 10000, 2) }, on_files(counting(BY_FIELD, "tumbling(10000)"), records).values)
  end)

  it("finds a message late that would make two sessions overlap", function()
    local job = graph.start(counting('graph:input "a"', 'session(5000, { late = "late" })'))
    send_at(job, "k", { 0, 5000, 1000 })
    send_at(job, "new", { 1000 })
    job:finish()

    assert.are.same({ "k 0-5000 1", "k 5000-10000 1", "new 1000-6000 1" }, sorted(job))
    assert.are.equal(1000, job:output("late")[1].timestamp)
  end)

  it("is refused after a merge of inputs with four and three partitions", function()
    script.mentions(script.failure(graph.start, counting('graph:input "a":merge(graph:input "b")', "tumbling(10)"),
      { inputs = graph.TWO_INPUTS, partitions = { a = 4, b = 3 } }), "window 'w'", "'a' has 4 and 'b' has 3")
  end)

  it("raises for a message with no key, if there are two tasks", function()
    local job = graph.start(counting('graph:input "a"', "tumbling(10)"), { partitions = 2 })

    script.mentions(script.failure(job.send, job, "a", nil, 1), "offset 0", "window 'w'", "has no key", "partition_by")
  end)

  it("closes a silent partition's panes as the others move on, in time for the window after it", function()
    local job = graph.start([[
      graph:input "a":window("each", neap.tumbling(10)):aggregate(zero, count)
        :partition_by("p", function() return "all" end)
        :window("w", neap.tumbling(10)):aggregate(zero, count):map(brief):send_to "out"]], { partitions = 2 })
    send_at(job, "quiet", { 1 }, 0)
    send_at(job, "busy", { 2, 25 }, 1)
    job:advance(MINUTE)
    assert.are.same({}, sorted(job))

    send_at(job, "busy", { 35 }, 1)
    assert.are.same({ "all 0-10 2", "all 20-30 1" }, sorted(job))
    assert.are.same({}, job:output "__late")
  end)

  for name, route in pairs { [""] = "", [" across a partition_by"] = ':partition_by("p", by_key)' } do
    it("closes by the clock, where the input's idle_ms allows" .. name, function()
      local job = graph.start(counting('graph:input "a"' .. route, "tumbling(10000)"),
        { inputs = "{ a = { idle_ms = 2000 } }", now_ms = T, partitions = 2 })
      send_at(job, "k", { T }, 0)
      job:advance(11999)
      assert.are.same({}, sorted(job))

      job:advance(1)
      assert.are.same({ pane("k", T, 10000, 1) }, sorted(job))
    end)
  end

  it("drops a watermark that the release took from a time in microseconds", function()
    local built = command.run({}, { program = "scripts/dev/lib/build-release", timeout_ms = 600000 })
    local body = counting(BY_FIELD .. ':partition_by("p", by_key)', "tumbling(10000)")
    local flags = { "--state-dir", "state", "--until", "caught-up" }
    local before = on_files(body, timed { T, T * 1000, T + 10000 }, flags, { program = command.lines(built.stdout)[1] })
    script.mentions(before.stderr, "is late")

    local after = on_files(body, timed { T + 20000, T + 20001, T + 30000 }, flags, { folder = before.folder })
    assert.are.same({ pane("k", T + 20000, 10000, 2) }, after.values)
  end)
end)

describe("a late message", function()
  after_each(graph.clean_up)

  it("is dropped under late = false, and still counted", function()
    local job = graph.start(counting('graph:input "a"', "tumbling(10, { late = false })"))
    send_at(job, "k", { 50, 1 })

    assert.are.same({ {}, 1 }, { job:output "__late", job:metric "neap_streams_late_messages_total" })
  end)

  it("is counted if it misses only some of its windows", function()
    local job = graph.start(counting('graph:input "a"', "hopping(20, 10)"))
    send_at(job, "k", { 22, 16 })

    assert.are.same({ {}, 1 }, { job:output "__late", job:metric "neap_streams_late_messages_total" })
  end)

  it("is kept in __late whatever its key and value are", function()
    local job = graph.start(counting('graph:input "a":map(function() return { [7] = "\\255" } end)', "tumbling(10)"),
      { inputs = '{ a = { key = "json" } }' })
    send_at(job, { id = 1 }, { 50, 1 })

    local late = job:output("__late")[1]
    assert.are.same({ '{"id":1}', { [7] = "\255" } }, { late.key, late.value })
  end)

  it("of a join is set aside too, and names its operator where there are several", function()
    local job = graph.start([[
      graph:input "a":join("j", graph:input "b", add, { ttl_ms = 10 })
        :window("w", neap.tumbling(10)):aggregate(zero, count)]], { inputs = graph.TWO_INPUTS })
    job:send("b", "k", 1, { timestamp = 100 })
    send_at(job, "k", { 100, 80 })

    assert.are.same({
      { key = "k", value = 1, timestamp = 80, partition = 0, headers = { { name = "__neap.late", value = "j" } } },
    }, job:output "__late")
  end)
end)

describe("keys, values and deletes in a graph", function()
  after_each(graph.clean_up)

  local TABLE = { declare = 'tables = { names = { topic = "names" } }' }

  it("raise at join_table for an input with no keys", function()
    local job = graph.start('graph:input "a":join_table("names", same):send_to "out"', TABLE)

    script.mentions(script.failure(job.send, job, "a", nil, 1), "join_table 'names'", "has no key", "partition_by")
  end)

  local JOIN = 'graph:input "a":join("j", graph:input "b"%s, add, { ttl_ms = 10 }):send_to "out"'

  it("are refused at a join whose sides spell their keys differently", function()
    script.mentions(script.failure(graph.start, JOIN:format "", { inputs = '{ a = {}, b = { key = "integer" } }' }),
      "join 'j'", "'a' has the key serde string and 'b' has integer")
  end)

  -- FNV-1a, as Sarama places keys.
  local function by_sarama(from, to)
    local records = {}
    for n = from, to do
      local key, hash = "key" .. n, 0x811c9dc5
      for i = 1, #key do hash = (hash ~ key:byte(i)) * 0x01000193 & 0xffffffff end
      local signed = hash >= 1 << 31 and hash - (1 << 32) or hash
      table.insert(records, { key = key, value = 1, partition = math.abs(signed) % 4 })
    end
    return records
  end

  for name, route in pairs { ["an input"] = "", ["a partition_by"] = ':partition_by("p", by_key)' } do
    it("raise at a join of a stream from another partitioner with " .. name, function()
      local job = graph.start(JOIN:format(route), { inputs = graph.TWO_INPUTS, partitions = 4 })
      for n = 1, 20 do job:send("b", "key" .. n, 1) end

      script.mentions(script.failure(job.send_all, job, "a", by_sarama(1, 20)), "join 'j'",
        "'a' was partitioned by FNV-1a", "by murmur2", "partition_by")
    end)
  end

  it("meet in a join of two streams from the same other partitioner", function()
    local job = graph.start(JOIN:format "", { inputs = graph.TWO_INPUTS, partitions = 4 })
    for _, stream in ipairs { "a", "b" } do job:send_all(stream, by_sarama(1, 40)) end

    assert.are.equal(40, #job:output "out")
  end)

  it("give partition_by a nil key for null, and a whole number's digits for 42.0", function()
    local job = graph.start 'graph:input "a":partition_by("p", function(value) return value.id end):send_to "out"'
    for _, text in ipairs { '{"id":null}', '{"id":42.0}' } do job:send("a", "k", nil, { raw_value = text }) end

    local output = job:output "out"
    assert.are.same({ 2, nil, "42" }, { #output, output[1].key, output[2].key })
  end)

  it("cross a partition_by unchanged", function()
    local job = graph.start [[
      graph:input "a":map(function(n) return n == 1 and { [1001] = 2 } or { bytes = "\255\0" } end)
        :partition_by("p", by_key):map(function(value) return value[1001] == 2 or value.bytes == "\255\0" end)
        :send_to "out"]]
    for n = 1, 2 do job:send("a", "k", n) end

    assert.are.same({ true, true }, graph.values(job))
  end)

  for name, operator in pairs { map = ":map(redact)", join_table = ':join_table("names", redact)' } do
    it("let a tombstone go on through " .. name, function()
      local job = graph.start(([[
        local function redact(row) return row and (row.gone and neap.TOMBSTONE or row.name) end
        graph:input "a"%s:send_to "out"]]):format(operator), TABLE)
      job:send_all("a", { { key = "a", value = { name = "Ann" } }, { key = "a" }, { key = "b", value = {} },
        { key = "c", value = { gone = true } } })

      local seen = {}
      for i, record in ipairs(job:output "out") do seen[i] = ("%s %s"):format(record.key, record.value) end
      assert.are.same({ "a Ann", "a nil", "c nil" }, seen)
    end)
  end
end)
