local script = require "spec.support.script"

local T = 1700000000000

local NOTE_TIMES = [[
  local Task = {}
  function Task:process(envelope, collector)
    note(envelope.time)
    collector:send("out", envelope.key, envelope.stream)
  end
  return Task]]

local function start(inputs, options)
  options = options or {}
  options.job = { inputs = inputs, outputs = { out = {}, dead = {} } }
  options.modules = options.modules or { task = NOTE_TIMES }
  return script.start(options)
end

describe("a message's time", function()
  after_each(script.close_all)

  it("is its record's timestamp, unless the input names a field", function()
    local job = start { a = {}, b = { time = "placed.at" }, c = { time = "steps.2" } }
    job:send("a", "k", { placed = { at = 5 } }, { timestamp = T })
    job:send("b", "k", { placed = { at = T + 1 } }, { timestamp = T })
    job:send("c", "k", { steps = { 0, T + 2 } }, { timestamp = T })
    job:send("b", "k", nil, { timestamp = T + 3 })

    assert.are.same({ T, T + 1, T + 2, T + 3 }, script.notes(job))
    assert.are.same({ T, T + 1, T + 2, T + 3 }, script.sent(job, "out", "timestamp"))
  end)

  for _, case in ipairs {
    { "s", "1700000000", T }, { "s", "1700000000.123", T + 123 }, { "s", "1700000000.123456789", T + 123 },
    { "ms", "1700000000", 1700000000 }, { "us", "1700000000000999", T }, { "ns", "1700000000001999999", T + 1 },
    { "us", "-1", -1 }, { false, "1700000000000.9", T }, { false, '"2023-11-14T22:13:20Z"', T },
    { "s", '"2023-11-14T23:43:20.0129+01:30"', T + 12 },
  } do
    local unit, text, expected = table.unpack(case)
    it(("is read from %s with the unit %s"):format(text, unit), function()
      local job = start { a = { time = "at", time_unit = unit or nil } }
      job:send("a", "k", nil, { raw_value = '{"at":' .. text .. "}" })

      assert.are.same({ expected }, script.notes(job))
    end)
  end

  for text, problem in pairs {
    ["{}"] = "the time in the field 'at' is missing",
    ["7"] = "the time in the field 'at' is missing",
    ['{"at":null}'] = "the time in the field 'at' is null",
    ['{"at":true}'] = "is a boolean, not a number or RFC 3339 text",
    ['{"at":"yesterday"}'] = "the time in the field 'at', 'yesterday', is not RFC 3339 text",
    ['{"at":"2023-11-14T22:13:20"}'] = "has no offset from UTC",
    ['{"at":"2023-02-29T00:00:00Z"}'] = "names a day that its month does not have",
    ['{"at":1700000000}'] = 'looks like seconds, since as milliseconds it is in early 1970; set time_unit = "s"',
    ['{"at":1700000000000000}'] = 'looks like microseconds',
    ['{"at":1700000000000000000}'] = 'looks like nanoseconds',
    ['{"at":9000000000000}'] = "is more than a year from now",
    ['{"at":1e999}'] = "is too far from 1970",
  } do
    it("makes a bad record of " .. text, function()
      local job = start { a = { time = "at" } }
      job:send("a", "k", { at = T })

      script.mentions(script.failure(job.send, job, "a", "k", nil, { raw_value = text }),
        "stream 'a', partition 0, offset 1", problem)
    end)
  end

  for name, task in pairs {
    process = NOTE_TIMES,
    put = "return { put = function(_, records) for _, record in ipairs(records) do note(record.time) end end }",
  } do
    it("merges the inputs of a backfill, whatever the records' timestamps, for " .. name, function()
      local function records(times, timestamp)
        local list = {}
        for i, at in ipairs(times) do list[i] = { value = at and { at = T + at } or {}, timestamp = timestamp } end
        return list
      end
      local job = start({ a = { time = "at" }, b = { time = "at" } }, {
        modules = { task = task },
        config = { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" },
        records = { a = records({ 1, 4, false, 5 }, T + 10), b = records({ 2, 3, 6 }, T + 20) },
      })

      assert.are.same({ T + 1, T + 2, T + 3, T + 4, T + 5, T + 6 }, script.notes(job))
      local letters = job:output "dead"
      assert.are.same({ 1, { name = "__neap.errors.stage", value = "decode" } }, { #letters, letters[1].headers[4] })
    end)
  end

  it("does not let a tombstone or a wrong clock hold up its input in the merge", function()
    local job = start({ a = { time = "at" }, b = { time = "at" } }, { records = {
      a = { { timestamp = T + 9000 }, { value = { at = T + 99999999 }, timestamp = T }, { value = { at = T + 1 } } },
      b = { { value = { at = T + 2 } } },
    } })

    assert.are.same({ "a", "a", "a", "b" }, script.sent(job))
  end)

  it("picks the row for each record of a batch", function()
    local job = script.start {
      job = { inputs = { a = {} }, tables = { rates = { topic = "rates" } } },
      modules = { task = [[return {
        init = function(self, context) self.rates = context.task:table "rates" end,
        put = function(self, records)
          for _, record in ipairs(records) do note(#records .. " " .. self.rates:get(record.key)) end
        end }]] },
      records = {
        rates = { { key = "k", value = "old", timestamp = T }, { key = "k", value = "new", timestamp = T + 20 } },
        a = { { key = "k", value = 1, timestamp = T + 10 }, { key = "k", value = 1, timestamp = T + 30 } },
      },
    }

    assert.are.same({ "2 old", "2 new" }, script.notes(job))
  end)

  it("is found with one decoding of each value", function()
    local serde = 'return { decode = function(bytes) note "decoded"; return neap.json.decode(bytes) end }'
    local records = { { raw_value = '{"at":1}' }, { raw_value = '{"at":2}' } }
    local job = start({ a = { time = "at", value = "counted" }, b = { time = "at", value = "counted" } }, {
      modules = { counted = serde, task = "return { process = function(_, envelope) assert(envelope.value.at) end }" },
      records = { a = records, b = records },
    })

    assert.are.equal(4, #script.notes(job))
  end)

  it("can be mended by a reload, for a task that is held at it", function()
    local job = start({ a = { time = "at" } }, { config = { ["task.on.error"] = "hold" } })
    job:send("a", "k", { at = 1700000000 })
    assert.is_true(job:reload { job = [[return require("neap").application {
      name = "spec", task = "task", inputs = { a = { time = "at", time_unit = "s" } }, outputs = { out = {} } }]] })

    assert.are.same({ T }, script.notes(job))
  end)

  for _, case in ipairs {
    { { time = "a..b" }, "time must be names with dots between them" },
    { { time = "at", value = "string" }, "values of the serde 'string' have none" },
    { { time_unit = "s" }, "time_unit needs a time" },
    { { time = "at", time_unit = "seconds" }, "time_unit" },
  } do
    it("is refused at the start: " .. case[2], function()
      script.mentions(script.failure(start, { a = case[1] }), "input 'a'", case[2])
    end)
  end
end)
