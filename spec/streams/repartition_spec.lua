local graph = require "spec.support.graph"

local send_at, records_at, sorted = graph.send_at, graph.records_at, graph.sorted

local ONCE = ':partition_by("p", by_key)'
local TWICE = ':partition_by("p", function(_, key) return key .. "!" end)'
  .. ':partition_by("q", function(_, key) return key:sub(1, -2) end)'

local function counting(route, spec)
  return ('graph:input "a"%s:window("w", neap.%s):aggregate(zero, count, add):map(brief):send_to "out"')
    :format(route, spec or 'tumbling(10, { late = "late" })')
end

describe("partition_by", function()
  after_each(graph.clean_up)

  it("brings equal keys to one task, with their timestamps and headers", function()
    local job = graph.start([[
      graph:input("a", { timestamp = function(value) return value.time end })
        :partition_by("p", function(value) return value.id end, { key = "integer", value = "msgpack" })
        :map {
          init = function(self, context) self.task = context.task.model.name end,
          apply = function(self, value, key, meta) return { self.task, key, value.time, meta } end,
        }:sink(function(value, _, collector) collector:send("out", nil, value, { partition = 0 }) end)
    ]], { partitions = 3 })
    local headers = { { name = "tag", value = "x" }, { name = "__neap.streams", value = "a script's own" } }
    for partition = 0, 2 do
      job:send("a", "k", { id = 7, time = partition }, { partition = partition, headers = { headers[partition] } })
    end

    local seen = graph.values(job)
    assert.are.equal(3, #seen)
    for time = 0, 2 do
      assert.are.same({ seen[1][1], 7, time, { timestamp = time, headers = { headers[time] } } }, seen[time + 1])
    end
  end)

  it("takes a number as a string key, as a send does", function()
    local job = graph.start 'graph:input "a":partition_by("p", same):map(function(_, key) return key end):send_to "out"'
    job:send("a", "k", 42)

    assert.are.same({ "42" }, graph.values(job))
  end)

  it("keeps tombstones, and brings messages with no key together", function()
    local job = graph.start(counting ':partition_by("p", function() end):map(function(n) return n == nil or nil end)',
      { partitions = 3 })
    for partition = 0, 2 do job:send("a", "k", nil, { partition = partition }) end
    job:finish()

    assert.are.same({ "nil 0-10 3" }, sorted(job))
  end)

  it("ends when the inputs do, with no window after it", function()
    local job = graph.start('graph:input "a"' .. TWICE .. ':send_to "out"',
      { partitions = 2, run_until = "end", records = { a = records_at("k", { 1, 2, 3 }) } })

    assert.is_false(job:is_running())
    assert.are.same({ 1, 1, 1 }, sorted(job))
  end)

  it("needs a restart to be added", function()
    local job = graph.start(counting "")

    assert.matches("restart needed", select(2, graph.reload(job, counting(ONCE))))
  end)

  it("announces a watermark only when a window can close", function()
    local job = graph.start(counting(ONCE, "tumbling(1000)"))
    for time = 1, 200 do send_at(job, "k", { time * 10 }) end
    job:stop()

    assert.are.equal(200 + 3, job:checkpoint "p")
  end)

  it("announces few watermarks under a backlog, though each message closes a window", function()
    local times = {}
    for i = 1, 1000 do times[i] = i * 10 end
    local job = graph.start(counting(ONCE))
    job:send_all("a", records_at("k", times))
    assert.are.equal(999, #job:output "out")

    job:stop()
    assert.is_true(job:checkpoint "p" < 1000 + 30)
  end)

  it("rations the watermarks for sessions in a live run, but sends the last one", function()
    local job = graph.start(counting(ONCE, "session(5)"), { partitions = { a = 1 } })
    for time = 1, 2500 do send_at(job, "k", { time }) end
    send_at(job, "other", { 2505 })
    job:advance(100)
    assert.are.same({ "k 1-2505 2500" }, sorted(job))

    job:stop()
    assert.is_true(job:checkpoint "p" < 2501 + 2100)
  end)

  it("refuses a note of a newer format", function()
    local job = graph.start(counting(ONCE))

    assert.error_matches(function() job:send("p", nil, nil, { headers = { ["__neap.streams"] = '{"version":2}' } }) end,
      "partition_by 'p': its topic holds a record of format 2")
  end)
end)

for name, route in pairs { ["a partition_by"] = ONCE, ["two partition_bys"] = TWICE } do
  describe("a window after " .. name, function()
    after_each(graph.clean_up)

    it("waits for the slowest task upstream, and then closes at once", function()
      local job = graph.start(counting(route), { partitions = 3 })
      send_at(job, "k", { 1, 500 }, 0)
      send_at(job, "k", { 2, 10 }, 1)
      send_at(job, "k", { 3 }, 2)
      assert.are.same({}, sorted(job))

      send_at(job, "other", { 10 }, 2)
      assert.are.same({ "k 0-10 3" }, sorted(job))
      assert.are.same({}, job:output "late")
    end)

    it("finds the same messages late in a backfill as in a live run", function()
      local job = graph.start(counting(route))
      job:send_all("a", records_at("k", { 1, 2, 25, 3, 26, 27 }))

      assert.are.same({ "k 0-10 2" }, sorted(job))
      assert.are.same({ { key = "k", value = 1, timestamp = 3, partition = 0, headers = {} } }, job:output "late")
    end)

    it("does not wait for a task that has no partition upstream", function()
      local job = graph.start(counting(route) .. '; graph:input "b"',
        { inputs = graph.TWO_INPUTS, partitions = { a = 1, b = 3 } })
      send_at(job, "k", { 1, 10 })
      assert.are.same({ "k 0-10 1" }, sorted(job))

      job:finish()
      assert.is_false(job:is_running())
    end)

    it("closes at the end of the stream, though a partition is empty", function()
      local job = graph.start(counting(route), { partitions = 2 })
      send_at(job, "k", { 1, 15 }, 0)
      job:finish()

      assert.is_false(job:is_running())
      assert.are.same({ "k 0-10 1", "k 10-20 1" }, sorted(job))
    end)

    it("with idle_ms stops waiting for a silent partition, and closes when all are", function()
      local job = graph.start(counting(route, "tumbling(10, { idle_ms = 500 })"), { partitions = 2 })
      job:advance(300)
      send_at(job, "k", { 1, 15 }, 0)
      job:advance(200)
      assert.are.same({ "k 0-10 1" }, sorted(job))

      job:advance(299)
      assert.are.same({}, sorted(job))
      job:advance(1)
      assert.are.same({ "k 10-20 1" }, sorted(job))
    end)

    it("with idle_ms waits again for a partition that wakes", function()
      local job = graph.start(counting(route, "tumbling(10, { idle_ms = 500 })"), { partitions = 2 })
      job:advance(500)
      send_at(job, "k", { 1 }, 1)
      send_at(job, "k", { 50 }, 0)
      send_at(job, "k", { 2, 10 }, 1)

      assert.are.same({ "k 0-10 2" }, sorted(job))
    end)

    it("with idle_ms does not take a task that is not running for idle", function()
      local job = graph.start(counting(route, "tumbling(10, { idle_ms = 500 })"), { partitions = 2 })
      for _, key in ipairs { "w", "x", "y", "z" } do send_at(job, key, { 1 }, 0) end
      job:assign { 0 }
      job:advance(60000)
      assert.are.same({}, sorted(job))

      job:assign { 0, 1 }
      job:advance(30000)
      assert.are.same({ "w 0-10 1", "x 0-10 1", "y 0-10 1", "z 0-10 1" }, sorted(job))
    end)

    it("with idle_ms makes nothing late in a backlog that grew while the job was down", function()
      local job = graph.start(counting(route, "tumbling(10, { idle_ms = 500 })"), { partitions = 2 })
      job:advance(5000)
      job:stop()
      job:restart { records = { a = records_at("k", { 1, 500, 900 }, 0) } }
      send_at(job, "k", { 2, 10 }, 1)

      assert.are.same({ "k 0-10 2" }, sorted(job))
    end)

    it("is not closed by the end of an earlier run", function()
      local job = graph.start(counting(route), { partitions = 2 })
      send_at(job, "k", { 1 }, 0)
      job:finish()
      assert.are.same({ "k 0-10 1" }, sorted(job))

      job:restart()
      send_at(job, "k", { 11, 99 }, 0)
      send_at(job, "k", { 12 }, 1)
      assert.are.same({}, sorted(job))
      job:finish()
      assert.are.same({ "k 10-20 2", "k 90-100 1" }, sorted(job))
    end)

    it("gets all of a later bounded run, in which only one partition has grown", function()
      local job = graph.start(counting(route), { partitions = 3, run_until = "end" })
      local records, expected = {}, {}
      for i = 1, 600 do records[i] = { key = "k" .. i % 6, value = 1, timestamp = 1, partition = 2 } end
      for i = 0, 5 do expected[i + 1] = "k" .. i .. " 0-10 100" end
      job:restart { run_until = "end", records = { a = records } }

      assert.are.same(expected, sorted(job))
    end)

    it("stays open when a run only catches up, and closes in a run to the end with nothing new", function()
      local records = records_at("k", { 1, 12 }, 0)
      records[3] = records_at("k", { 13 }, 1)[1]
      local job = graph.start(counting(route), { partitions = 2, run_until = "caught-up", records = { a = records } })
      assert.is_false(job:is_running())
      assert.are.same({ "k 0-10 1" }, sorted(job))

      job:restart { run_until = "end" }
      assert.is_false(job:is_running())
      assert.are.same({ "k 10-20 2" }, sorted(job))
    end)
  end)
end
