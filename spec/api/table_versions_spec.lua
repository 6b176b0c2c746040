local script = require "spec.support.script"
local refusal, mentions = script.refusal, script.mentions

local DAY = 24 * 3600 * 1000
local T0 = 1700000000000

local function start(spec, options)
  spec.topic = "rows"
  options = options or {}
  options.job = { tables = { rows = spec }, stores = { kept = {} }, outputs = { out = {}, dead = {} } }
  options.now_ms = T0 + 30 * DAY
  return script.start(options)
end

-- Runs code for a message of that time, with the table as `rows`.
local function at(job, time, source, partition)
  job:eval "RESULT = nil"
  job:send("commands", nil, "(function(rows) " .. source .. " end)(task:table 'rows')",
    { timestamp = time, partition = partition })
  return job:eval "RESULT"
end

local function put(job, key, value, time) job:send("rows", key, value, { timestamp = time, partition = 0 }) end

-- Looks a key up as of each time, in a message that moves no watermark.
local function history(job, key, times)
  return at(job, nil, ([[
    local found = {}
    for i, time in ipairs { %s } do found[i] = rows:get(%q, { as_of = time }) or "-" end
    return table.concat(found, " ")
  ]]):format(table.concat(times, ", "), key))
end

describe("a lookup in a table that is read from a topic", function()
  after_each(script.close_all)

  local function prices(spec)
    local job = start(spec or {})
    for i, price in ipairs { "low", "mid", "high" } do put(job, "tea", price, T0 + i * 100) end
    return job
  end

  for name, spec in pairs { ["a task's"] = {}, ["a global"] = { global = true } } do
    it(("gives %s row as of the message, or the earliest to an older message"):format(name), function()
      local job = prices(spec)
      for _, case in ipairs { { 0, "low" }, { 199, "low" }, { 200, "mid" }, { 299, "mid" }, { 300, "high" } } do
        assert.are.equal(case[2], at(job, T0 + case[1], "return rows:get 'tea'"))
      end
    end)
  end

  it("gives the newest row when asked to, or when either time was made up", function()
    local job = prices()
    assert.are.equal("high", at(job, T0, "return rows:get('tea', { as_of = 'now' })"))
    put(job, "tea", "future", T0 + 60 * DAY)
    assert.are.equal("future", at(job, nil, "return rows:get 'tea'"))
    put(job, "tea", "timeless")
    assert.are.equal("timeless", at(job, T0, "return rows:get 'tea'"))
    put(job, "tea", nil)
    assert.is_nil(at(job, T0, "return rows:get 'tea'"))
    put(job, "tea", "back", T0 + 250)
    assert.are.equal("low mid back back", history(job, "tea", { T0, T0 + 249, T0 + 250, T0 + 90 * DAY }))
  end)

  it("takes a row's time from its `time` field, and a tombstone's order from the log", function()
    local job = start { time = "at.s", time_unit = "s" }
    local function name_at(seconds)
      return at(job, nil, ("return (rows:get('a', { as_of = %d }) or {}).name"):format(seconds * 1000))
    end
    put(job, "a", { name = "first", at = { s = 10 } }, T0)
    put(job, "a", nil, T0)
    put(job, "a", { name = "again", at = { s = 30 } }, T0)
    assert.are.same({ "first", "again", "again" }, { name_at(29), name_at(30), name_at(T0) })
    put(job, "a", { name = "planned", at = { s = T0 } }, T0)
    put(job, "a", nil, T0)
    assert.are.same({ "again" }, { name_at(30), name_at(T0 // 1000), (name_at(T0)) })
  end)

  it("agrees with a list of versions, for rows and deletes in any order of time", function()
    local KEYS = { "", "a", "a\0", "ab", ("\255"):rep(479), ("\255"):rep(480) }
    for seed = 1, 12 do
      math.randomseed(seed)
      local job, records, model = start {}, {}, {}
      for offset = 1, seed * 12 do
        local key, time = KEYS[math.random(#KEYS)], math.random(20)
        local value = math.random(5) > 1 and offset or nil
        records[offset] = { key = key, value = value, timestamp = time }
        local versions = model[key] or {}
        local newest = 0
        for each in pairs(versions) do newest = math.max(newest, each) end
        local deleted = versions[newest] == "-"
        if value or not (deleted and time >= newest) then
          for later = time, (deleted or not value) and 20 or 0 do versions[later] = nil end
          versions[time] = value or "-"
        end
        model[key] = versions
      end
      job:send_all("rows", records)

      for time = 0, 21 do
        local expected = {}
        for _, key in ipairs(KEYS) do
          local versions, found = model[key] or {}, nil
          for each = 1, time do found = versions[each] or found end
          for each = time, 20 do found = found or versions[each] ~= "-" and versions[each] or nil end
          expected[#expected + 1] = found and found ~= "-" and { key, found } or nil
        end
        assert.are.same(expected, at(job, time, [[
          local listed = {}
          for key, value in rows:all() do
            assert(rows:get(key) == value)
            listed[#listed + 1] = { key, value }
          end
          return listed
        ]]), ("seed %d, time %d"):format(seed, time))
      end
    end
  end)

  it("shows iterators the same view, and takes as_of there too", function()
    local job = prices()
    put(job, "teak", "wood", T0)
    put(job, "teak", nil, T0 + 250)
    put(job, "tin", "metal", T0)
    local function listed(iterator)
      return at(job, T0 + 200, "local all = {}; for _, value in rows:" .. iterator ..
        " do all[#all + 1] = value end; return table.concat(all, ' ')")
    end
    assert.are.equal("mid wood", listed "prefix 'tea'")
    assert.are.equal("high", listed "prefix('tea', { as_of = 'now' })")
    assert.are.equal("wood", listed "range('teak', 'tin')")
    assert.are.equal("metal", listed "range('teak', nil, { as_of = 'now' })")
    assert.are.equal("low wood metal", listed "all { as_of = 0 }")
  end)

  it("finds each of a key's many versions, from a cache that is too small for them", function()
    local job, records = start({}, { config = { ["state.cache.mb"] = 1 } }), {}
    for i = 1, 30000 do
      local time = i * 7919 % 30000
      records[i] = { key = "hot", value = time, timestamp = T0 + 2 * time }
    end
    job:send_all("rows", records)
    assert.are.equal(30000, at(job, nil, ([[
      local right = 0
      for i = 0, 29999 do right = right + (rows:get("hot", { as_of = %d + 2 * i + 1 }) == i and 1 or 0) end
      return right
    ]]):format(T0)))
  end)

  it("refuses options that it does not know, and a time where there are no versions", function()
    local job = script.start { modules = { crm = "return { get = function(_, key) return key end }" }, job = {
      stores = { kept = {} },
      tables = { rows = { topic = "rows" }, own = { store = "kept" }, far = { module = "crm" } },
    } }
    mentions(refusal(job, "task:table('rows'):get('a', { asof = 'now' })"), "unknown option 'asof'")
    mentions(refusal(job, "task:table('rows'):get('a', { as_of = 'then' })"), 'must be "now" or a time')
    mentions(refusal(job, "task:table('rows'):get('a', 'now')"), 'write { as_of = "now" }')
    script.run(job, "task:store('kept'):put('a', 'a')")
    for _, id in ipairs { "own", "far" } do
      assert.are.equal("a", script.run(job, ("task:table(%q):get('a', { as_of = 'now' })"):format(id)))
      assert.are.equal("a", script.run(job, ("task:table(%q):get(('A'):gsub('A', 'a'))"):format(id)))
      mentions(refusal(job, ("task:table(%q):get('a', { as_of = 5 })"):format(id)), 'as_of can only be "now"')
    end
  end)

  it("meets task.on.error at a row with no time, and names the place and the field", function()
    local job = start { time = "at" }
    mentions(script.failure(put, job, "a", { name = "x" }), "'rows'", "offset 0", "field 'at' is missing")

    job = start({ time = "at" },
      { config = { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" } })
    put(job, "a", { name = "good", at = T0 })
    put(job, "a", { name = "bad", at = T0 // 1000 })
    assert.are.equal("good", at(job, nil, "return rows:get('a').name"))
    assert.are.same({ { name = "bad", at = T0 // 1000 } }, script.sent(job, "dead"))
  end)

  describe("as the watermark moves on", function()
    local TIMES = { T0 + 100, T0 + 200, T0 + 300 }

    it("loses the versions that ended a day ago, and keys that were deleted then", function()
      local job = prices()
      put(job, "gone", "once", T0)
      put(job, "gone", nil, T0 + 200)
      at(job, T0 + DAY + 199, "")
      assert.are.equal("low mid high", history(job, "tea", TIMES))
      assert.are.equal("once - -", history(job, "gone", TIMES))
      at(job, T0 + DAY + 299, "")
      assert.are.equal("mid mid high", history(job, "tea", TIMES))
      put(job, "gone", "back", T0 + DAY)
      assert.are.equal("back back back", history(job, "gone", TIMES))
      at(job, T0 + 9 * DAY, "")
      assert.are.equal("high high high", history(job, "tea", TIMES))
    end)

    it("keeps in a global table what the task that is furthest behind needs", function()
      local job = start({ global = true }, { partitions = 2 })
      for i, price in ipairs { "low", "mid", "high" } do put(job, "tea", price, T0 + i * 100) end
      at(job, T0 + 9 * DAY, "", 0)
      at(job, T0 + DAY + 200, "", 1)
      assert.are.equal("mid mid high", history(job, "tea", TIMES))
    end)

    it("is read again for a task that arrives from further back", function()
      local job = start({ global = true }, { partitions = 2 })
      job:assign { 0 }
      for i, price in ipairs { "low", "mid", "high" } do put(job, "tea", price, T0 + i * 100) end
      at(job, T0 + 9 * DAY, "", 0)
      assert.are.equal("high high high", history(job, "tea", TIMES))
      job:assign { 0, 1 }
      assert.are.equal("mid", at(job, T0 + 200, "return rows:get 'tea'", 1))
    end)

    it("goes by the clock in a job that has no watermark", function()
      local job = prices()
      assert.are.equal("low mid high", history(job, "tea", TIMES))
      job:advance(11 * 60000)
      assert.are.equal("high high high", history(job, "tea", TIMES))
      assert.are.equal("low", at(job, T0, "return rows:get 'tea'"))
    end)

    it("keeps what an event timer needs, though the watermark leaps past it", function()
      local job = start({}, { methods = [[
        function Task:on_timer()
          self.seen = self.seen or {}
          self.seen[self.context.task:table("rows"):get "tea"] = 1
        end
      ]] })
      for i, price in ipairs { "low", "mid", "high" } do put(job, "tea", price, T0 + i * 100) end
      at(job, T0, ("for i = 1, 3000 do task.scheduler:schedule('t' .. i, %d, { time = 'event' }) end"):format(T0 + 200))
      assert.are.same({ mid = 1 }, at(job, T0 + 9 * DAY, "return self.seen"))
    end)
  end)
end)

describe("a message whose table has rows to read", function()
  after_each(script.close_all)

  local function start_writer(methods)
    return script.start { methods = methods, job = {
      tables = { rows = { topic = "rows" } },
      outputs = { rows_out = { topic = "rows" }, again = { topic = "commands", value = "string" } },
    } }
  end

  it("waits for them", function()
    assert.are.equal(20000, script.run(start_writer(), [[
      for i = 1, 20000 do collector:send("rows_out", "n", i) end
      collector:send("again", nil, "task:table('rows'):get 'n'")
    ]]))
  end)

  it("does not wait for ever while more are written than can be read", function()
    local job = start_writer [[
      function Task:on_timer(key, collector)
        for _ = 1, 10 do WRITTEN = WRITTEN + 1; collector:send("rows_out", "n", WRITTEN) end
        if WRITTEN == 10000 then collector:send("again", nil, "SEEN = task:table('rows'):get 'n'; THEN = WRITTEN") end
        if not SEEN and WRITTEN < 200000 then self.context.task.scheduler:schedule(key, 0) end
      end
    ]]
    script.run(job, "WRITTEN = 0; task.scheduler:schedule('write', 0)")
    assert.is_true(job:eval "SEEN" >= 10000)
    assert.is_true(job:eval "THEN" < 200000)
  end)
end)

describe("orders that are joined to a table of customers which changed meanwhile", function()
  after_each(script.close_all)

  local function start_shop(records)
    return script.start {
      partitions = 3, now_ms = T0 + DAY, records = records,
      job = { inputs = { orders = {} }, tables = { customers = { topic = "customers" } } },
      modules = { task = [[return {
        init = function(self, context) self.customers = context.task:table "customers" end,
        process = function(self, envelope, collector)
          collector:send("out", nil, envelope.value * (100 - self.customers:get(envelope.key).discount))
        end,
      }]] },
    }
  end

  local function revenue(job)
    local sum = 0
    for _, amount in ipairs(script.sent(job)) do sum = sum + amount end
    return sum
  end

  it("give the same revenue live and replayed", function()
    math.randomseed(7)
    local live, logs, discounts, expected = start_shop(), { orders = {}, customers = {} }, {}, 0
    for i = 1, 600 do
      local key = "c" .. math.random(20)
      local stream, value = "orders", math.random(500)
      if discounts[key] and math.random(4) > 1 then
        expected = expected + value * (100 - discounts[key])
      else
        discounts[key] = i // 20
        stream, value = "customers", { discount = discounts[key] }
      end
      live:send(stream, key, value, { timestamp = T0 + i * 1000 })
      table.insert(logs[stream], { key = key, value = value, timestamp = T0 + i * 1000 })
    end
    assert.are.equal(expected, revenue(live))
    assert.are.equal(expected, revenue(start_shop(logs)))
  end)
end)
