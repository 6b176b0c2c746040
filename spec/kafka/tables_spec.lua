local command = require "spec.support.command"
local kafka = require "spec.support.kafka"
local local_copy = require "spec.support.local_copy"
local mentions = require("spec.support.script").mentions
local uv = require "luv"

local LOOK_UP = [[return {
  init = function(self, context) self.rows = context.task:table "rows" end,
  process = function(self, envelope, collector)
    local _, row = pcall(self.rows.get, self.rows, envelope.key)
    collector:send("output", nil, row or "miss")
  end,
}]]

local CRC32 = { "-X", "partitioner=consistent_random" }
local READ_AGAIN = "table 'rows' is read again, because "

local function lines(form, count)
  local all = {}
  for i = 1, count do all[i] = form:format(i, i) end
  return all
end

describe("a table on Kafka", function()
  teardown(command.clean_up)

  local function create(rows, more)
    rows.value = rows.value or "string"
    local description = { tables = { rows = rows }, outputs = { output = { value = "string" }, dead = {} },
      task = LOOK_UP }
    for name, value in pairs(more or {}) do description[name] = value end
    return kafka.job(description)
  end

  -- Runs the job for one more message. Returns the row that it found, and the log.
  local function look_up(job, key)
    job:produce("input", { key .. "\t0" })
    local log = job:finish().stderr
    local found = job:values "output"
    return found[#found], log
  end

  local function copies(job)
    local paths, folder = {}, ("%s/%s/0"):format(job.state, job.group)
    for name in uv.fs_scandir_next, assert(uv.fs_scandir(folder)) do
      paths[#paths + 1] = name:find "^table%-.*%.mdb$" and folder .. "/" .. name or nil
    end
    return paths
  end

  -- A record with no key is reported each time that it is read.
  local CONFIG = { ["task.on.error"] = "skip", ["processor.id"] = "only" }
  local function was_read_from_start(log) return log:find("a table's records need keys", 1, true) ~= nil end

  it("goes on from its copy after a stop or a kill, until the job changes or drops it", function()
    local job = create({ global = true, partitions = 2 }, { config = CONFIG })
    job:produce("rows", { "keyless", "a\t1", "b\t2" })
    local process = job:spawn()
    kafka.await(process, function() return process:count_log "need keys" > 0 end, "the load")
    job:produce("input", { "a\t0" })
    job:await_checkpoint(process)
    process:kill()

    job:produce("rows", { "a\t", "b\t3" }, { "-Z" })
    for _, case in ipairs { { "a", "miss" }, { "b", "3" } } do
      local row, log = look_up(job, case[1])
      assert.are.equal(case[2], row)
      assert.is_false(was_read_from_start(log), log)
    end

    job.descriptor.tables.rows.key = "json"
    job:save()
    local log = job:finish().stderr
    mentions(log, READ_AGAIN .. "its topic, its partition count, a serde or its `time` has changed")
    assert.is_true(was_read_from_start(log))

    job.descriptor.tables.rows = { store = "rows" }
    job.descriptor.stores = { rows = {} }
    job:save()
    assert.are.equal(1, #copies(job))
    job:finish()
    assert.are.same({}, copies(job))
  end)

  it("has every version once, after kills while it was loaded and saved", function()
    local KEYS, config = 60000, { ["state.cache.mb"] = 1, ["processor.id"] = "only" }
    local job = create({ value = "json", time = "at" }, { config = config, task = [[return {
      init = function(self, context) self.rows = context.task:table "rows"; print "loaded" end,
      process = function(self, envelope, collector)
        local right = 0
        for key, row in self.rows:all { as_of = envelope.value } do
          if row.at == envelope.value and row.key == key then right = right + 1 end
        end
        collector:send("output", nil, tostring(right))
      end,
    }]] })
    local now = os.time() * 1000
    for _, at in ipairs { now - 3000, now - 1000, now - 2000 } do
      job:produce("rows", lines('k%d\t{"key":"k%d","at":' .. at .. "}", KEYS))
    end

    local function size()
      local found, paths = pcall(copies, job)
      return found and paths[1] and (uv.fs_stat(paths[1]) or {}).size or 0
    end
    local cut_short = 0
    for _ = 1, 4 do
      local before, process = size(), job:spawn()
      process:wait_until(function() return size() > before + 1000000 or process:count_log "loaded" > 0 end, "a save")
      process:kill()
      if process:count_log "loaded" == 0 then cut_short = cut_short + 1 end
    end
    assert.is_true(cut_short > 0)

    job:produce("input", { "k\t" .. now - 3000, "k\t" .. now - 2000, "k\t" .. now - 1000 })
    job:finish()
    assert.are.same({ tostring(KEYS), tostring(KEYS), tostring(KEYS) }, job:values "output")
  end)

  it("is right after its topic was compacted while the job was away", function()
    local job = create { topic_config = { ["cleanup.policy"] = "compact", ["segment.ms"] = "100",
      ["min.cleanable.dirty.ratio"] = "0" } }
    job:produce("rows", { "a\told", "b\told" })
    assert.are.equal("old", (look_up(job, "a")))
    job:produce("rows", { "a\t", "b\tnew" }, { "-Z" })
    command.wait_until(function()
      job:produce("rows", { "filler\t0" }) -- The broker compacts only segments that it has finished.
      return not table.concat(job:values "rows"):find "old"
    end, "compaction")

    assert.are.same({ "miss", "new" }, { (look_up(job, "a")), (look_up(job, "b")) })
  end)

  it("is read again when its topic was made again, or has lost its oldest records", function()
    local compacted = { ["cleanup.policy"] = "compact,delete" }
    local job = create { topic_config = compacted }
    job:produce("rows", { "a\told", "b\told" })
    assert.are.equal("old", (look_up(job, "a")))
    job.admin:delete_topic(job.topics.rows)
    job.admin:create_topic(job.topics.rows, 1, compacted)
    job:produce("rows", { "c\tnew", "b\told", "d\tnew" })
    local row, log = look_up(job, "a")
    assert.are.equal("miss", row)
    mentions(log, READ_AGAIN .. "its topic no longer has the last record")

    job.admin:delete_records(job.topics.rows, 0, 1)
    assert.are.equal("miss", (look_up(job, "c")))
  end)

  it("is read again if compaction may have removed a tombstone that it missed", function()
    local job = create { topic_config = { ["cleanup.policy"] = "compact", ["delete.retention.ms"] = "0" } }
    job:produce("rows", { "a\t1" })
    job:finish()
    assert.not_matches(READ_AGAIN, job:finish().stderr, 1, true)
    job:produce("rows", { "b\t2" })
    mentions(job:finish().stderr, READ_AGAIN .. "deletes that it missed may have left its topic")
  end)

  it("is rebuilt when a lookup finds damage, though the script catches the error", function()
    local job = create {}
    job:produce("rows", { "a\tthe true row", "b\tanother" })
    job:finish()
    local_copy.corrupt(copies(job)[1], "the true row", "a wrong row!")
    local _, log = look_up(job, "a")
    assert.are.same({ "the true row" }, job:values "output")
    mentions(log, READ_AGAIN .. "the local state", "is damaged")

    assert(uv.fs_utime(copies(job)[1], 1, 1))
    local row
    row, log = look_up(job, "b")
    assert.are.equal("another", row)
    mentions(log, "checking and rewriting")
    assert.not_matches(READ_AGAIN, log, 1, true)
  end)

  it("does not go on past a bad row until its dead letter is committed", function()
    local job = create({}, { config = { ["task.on.error"] = "dead_letter", ["task.dead.letter.stream"] = "dead" } })
    job:produce("rows", { "1", "a\t2" })
    command.write(job.folder .. "/task.lua", "return { init = function() error 'not yet' end, process = print }")
    kafka.assert_ends(1, job:run(), "not yet")
    command.write(job.folder .. "/task.lua", LOOK_UP)
    local process = job:spawn { ["task.commit.ms"] = 50 }
    job:await_values(process, "dead", 1)
    for _ = 1, 2 do -- The second checkpoint begins after the first was answered.
      job:produce("input", { "a\t0" })
      job:await_checkpoint(process)
    end
    process:stop()
    job:finish()
    assert.are.same({ "1" }, job:values "dead")
  end)

  it("shows that a message waits for its rows", function()
    local job = create({ value = "slow", time = "at" }, { files = { ["slow.lua"] = [[
      local gate
      return { decode = function(bytes)
        gate = gate or io.open(os.getenv "GATE")
        local busy_until = not gate and os.clock() + 0.0001
        while busy_until and os.clock() < busy_until do end
        return { at = 0, bytes }
      end }]] }, outputs = { output = {} } })
    job.env = { GATE = job.folder .. "/gate" }
    local process = job:watch()
    kafka.await_ready(process)
    job:produce("rows", lines("a\t%d", 300000))
    kafka.await(process, function()
      job:produce("input", { "a\t0" })
      local wait = process.report().tasks[1].waiting_for
      return type(wait) == "table" and wait.detail:find("the rows of table 'rows'", 1, true)
    end, "a wait for the table")
    command.write(job.env.GATE, "")
    job:await_checkpoint(process)
    mentions(table.remove(job:values "output"), "300000")
    process:stop()
  end)

  it("lets a job go on whose own open transaction writes to it", function()
    local job = kafka.job { tables = { rows = {} },
      config = { ["job.guarantee"] = "exactly_once", ["task.commit.ms"] = 600000 },
      task = [[return { process = function(_, envelope, collector, coordinator)
        for i = 1, 200 do collector:send("output", envelope.key, i) end
        coordinator:flush_producers()
        local busy_until = os.clock() + 0.005
        repeat until os.clock() >= busy_until
      end }]] }
    job.descriptor.outputs.output.topic = job.topics.rows
    job:save()
    job:produce("input", lines("k%d\t%d", 40))
    job:finish()
    assert.are.equal(8000, #job:values "rows")
  end)

  describe("that kcat wrote on four partitions", function()
    local function create_join(source)
      local job = kafka.job { partitions = 4, tables = { rows = {} }, streams = ([[
        return function(graph)
          graph:input("input")%s
            :join_table("rows", function(_, row) return row and "hit" or "miss" end):send_to "output"
        end]]):format(source) }
      job:produce("rows", lines("customer-%d\t%d", 40), CRC32)
      job:produce("input", lines('customer-%d\t"customer-%d"', 50), CRC32)
      return job
    end

    local function assert_joined(job)
      job:finish()
      local results = table.concat(job:values "output")
      assert.are.same({ 40, 10 }, { select(2, results:gsub("hit", "")), (select(2, results:gsub("miss", ""))) })
    end

    it("is refused after partition_by, with the partitioner and a remedy that works", function()
      local job = create_join ':partition_by("by-customer", function(customer) return customer end)'
      kafka.assert_ends(1, job:run(), "table 'rows'", "CRC32", "global = true", "kcat -X partitioner=murmur2_random")
      job:produce("rows", lines("customer-%d\t%d", 40), { "-X", "partitioner=murmur2_random" })
      job:finish()
      local hits = {}
      for _, line in ipairs(job:values("output", "%k %s")) do hits[line:match "%d+" + 0] = line:find "hit" ~= nil end
      for i = 1, 50 do assert.are.equal(i <= 40, hits[i]) end
    end)

    it("serves an input that kcat wrote too", function() assert_joined(create_join "") end)
  end)
end)
