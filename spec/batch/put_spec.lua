local batch = require "spec.support.batch"

local notes, records = batch.notes, batch.records

local NOTE = "function Task:put(records) note(show(records)) end"

local function values(job, output)
  local list = {}
  for i, record in ipairs(job:output(output)) do list[i] = record.value end
  return list
end

describe("a batch", function()
  after_each(batch.clean_up)

  it("is a real sequence of envelopes, which a task may sort and keep", function()
    local job = batch.start [[
      function Task:put(records, collector)
        assert(type(records) == "table" and getmetatable(records) == nil and rawlen(records) == #records)
        table.sort(records, function(a, b) return a.value < b.value end)
        self.first = self.first or records
        note(show(self.first) .. " | " .. records[#records].offset)
        collector:forward("out", self.first[1])
      end]]
    job:send_all("a", records { 30, 10, 20 })
    job:send_all("a", records { 5, 4 })

    assert.are.same({ "10 20 30 | 0", "10 20 30 | 3" }, notes(job))
    assert.are.same({ 10, 10 }, values(job, "out"))
  end)

  it("is never empty, and does not wait once the input runs dry", function()
    local job = batch.start(NOTE)
    job:advance(60000)
    job:send("a", nil, 1)
    assert.are.same({ "1" }, notes(job))

    job:finish()
    assert.are.same({}, notes(job))
  end)

  it("is in the order consumed, across inputs", function()
    local job = batch.start(NOTE, {
      inputs = "{ a = {}, b = {} }",
      records = {
        a = { { value = 1, timestamp = 1 }, { value = 3, timestamp = 3 } },
        b = { { value = 2, timestamp = 2 }, { value = 4, timestamp = 4 } },
      },
    })

    assert.are.same({ "1 2 3 4" }, notes(job))
  end)

  it("holds at most task.batch.size records, 500 by default", function()
    local backlog = {}
    for i = 1, 1001 do backlog[i] = { value = i } end
    local job = batch.start("function Task:put(records) note(#records) end", { records = { a = backlog } })
    assert.are.same({ "500", "500", "1" }, notes(job))

    job:restart { config = { ["task.batch.size"] = 2 }, records = { a = records { 1, 2, 3 } } }
    assert.are.same({ "2", "1" }, notes(job))
  end)

  it("holds at most task.batch.bytes bytes, unless one record is larger", function()
    local job = batch.start(NOTE, { config = { ["task.batch.bytes"] = 6 } })
    job:send_all("a", records { 111, 222, 333, 4444, 55555555, 6 })

    assert.are.same({ "111 222", "333", "4444", "55555555", "6" }, notes(job))
  end)

  it("waits task.batch.linger.ms from its first record, unless it fills", function()
    local job = batch.start(NOTE, { config = { ["task.batch.linger.ms"] = 100, ["task.batch.size"] = 3 } })
    job:send("a", nil, 1)
    job:advance(99)
    job:send("a", nil, 2)
    assert.are.same({}, notes(job))

    job:advance(1)
    job:send_all("a", records { 3, 4, 5, 6 })
    assert.are.same({ "1 2", "3 4 5" }, notes(job))
    job:finish()
    assert.are.same({ "6" }, notes(job))
  end)

  it("that still lingers is not covered by a checkpoint", function()
    local job = batch.start(NOTE, { config = { ["task.batch.linger.ms"] = 60000, ["task.commit.ms"] = 10 } })
    job:send("a", nil, 1)
    job:advance(100)
    job:crash()
    job:restart()
    job:finish()

    assert.are.same({ "1" }, notes(job))
  end)

  it("cannot go to a task that also has process", function()
    assert.error_matches(function() batch.start(NOTE .. " function Task:process() end") end, "process.*put")
  end)
end)

describe("a bad record in a batch", function()
  after_each(batch.clean_up)

  local PICKY = [[
    function Task:put(records, collector)
      note(show(records))
      for _, record in ipairs(records) do
        collector:forward("out", record)
        assert(record.value ~= 13, "unlucky")
      end
    end]]
  local DEAD_LETTER = { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" }

  local function header(record, name)
    for _, found in ipairs(record.headers) do
      if found.name == "__neap.errors." .. name then return found.value end
    end
  end

  it("that cannot be decoded is set aside before the batch is built", function()
    local job = batch.start(PICKY, { config = DEAD_LETTER })
    job:send_all("a", records { 1, "?", 3 })
    job:send_all("a", records { "?" })

    assert.are.same({ "1 3" }, notes(job))
    local letters = job:output "dead"
    assert.are.equal(2, #letters)
    assert.are.same({ "?", "1", "decode" },
      { letters[1].raw_value, header(letters[1], "offset"), header(letters[1], "stage") })
  end)

  it("that cannot be decoded fails the job after the records before it", function()
    local job = batch.start(PICKY)

    assert.error_matches(function() job:send_all("a", records { 1, 2, "?", 4 }) end, "offset 2")
    assert.are.same({ "1 2" }, notes(job))
    assert.are.equal(2, job:checkpoint "a")
  end)

  for policy, config in pairs { skip = { ["task.on.error"] = "skip" }, dead_letter = DEAD_LETTER } do
    it("that makes put raise is found one record at a time, under " .. policy, function()
      local job = batch.start(PICKY, { config = config })
      job:send_all("a", records { 1, 13, 3 })
      job:send_all("a", records { 4, 5 })
      job:stop()

      assert.are.same({ "1 13 3", "1", "13", "3", "4 5" }, notes(job))
      assert.are.same({ 1, 3, 4, 5 }, values(job, "out"))
      assert.are.same(policy == "skip" and {} or { 13 }, values(job, "dead"))
      assert.are.same({ 1, 5 }, { job:metric "neap_errors_total", job:checkpoint "a" })
    end)
  end

  it("under fail undoes the whole batch, and checkpoints what came before", function()
    local job = batch.start(PICKY)
    job:send("a", nil, 1)

    assert.error_matches(function() job:send_all("a", records { 2, 13 }) end, "unlucky")
    assert.are.same({ 1 }, values(job, "out"))
    assert.are.equal(1, job:checkpoint "a")
  end)

  it("under hold waits for a reload, and the whole batch comes again", function()
    local job = batch.start(PICKY, { config = { ["task.on.error"] = "hold" } })
    job:send_all("a", records { 1, 13 })
    assert.is_true(job:reload { task = batch.source(NOTE) })

    assert.are.same({ "1 13", "1 13" }, notes(job))
  end)

  it("is the error reported, though close raises too", function()
    local job = batch.start(PICKY .. ' function Task:close() note "close"; error "second" end')

    assert.error_matches(function() job:send("a", nil, 13) end, "unlucky")
    assert.are.same({ "13", "close" }, notes(job))
  end)
end)
