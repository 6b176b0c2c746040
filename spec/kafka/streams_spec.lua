local command = require "spec.support.command"
local edits = require "spec.support.edits"
local kafka = require "spec.support.kafka"

local OUTPUTS = { output = { value = "string" }, late = {} }

local TWO_HOPS = [[
  return function(graph)
    graph:input "input":partition_by("first", function() return "a" end)
      :partition_by("second", function() return "b" end):send_to "output"
  end]]

local function produce(job, lines)
  for i, hand in ipairs(edits.deal(lines, job.partitions.input)) do job:produce("input", hand, { "-p", i - 1 }) end
end

local function sorted_output(job)
  local values = job:values "output"
  table.sort(values)
  return values
end

local function expect_success(process)
  local result = process:wait()
  assert.are.equal(0, result.status, result.stderr)
  return result
end

-- Wraps a graph so that no message passes until the file `go` exists, and each task says when it takes its first.
local function gated(source)
  return {
    files = { ["inner.lua"] = source },
    streams = [[
      local neap = require "neap"
      return function(graph)
        graph:input "input":map {
          init = function(self, context)
            self.task, self.gate = context.task.model.name, context.job.config:get "app.gate"
          end,
          apply = function(self)
            if not self.gate then return end
            local file <close> = io.open(self.gate)
            if not file then error(neap.retry(20)) end
            self.gate = nil
            print("reading in " .. self.task)
          end,
        }
        require "inner"(graph)
      end]],
    partitions = 4,
    outputs = OUTPUTS,
  }
end

describe("a graph on Kafka", function()
  after_each(command.clean_up)

  local function backfill_in_two_containers(source, lines, guarantee)
    local job = kafka.job(gated(source))
    produce(job, lines)
    local settings = { "--until", "end", ["app.gate"] = job.folder .. "/go", ["job.guarantee"] = guarantee }
    local first, second = job:spawn(settings), job:spawn(settings)
    job:await_members(first, 2)
    -- A retry shows that a container has a task.
    first:wait_for_log "asked for a retry"
    second:wait_for_log "asked for a retry"
    command.write(job.folder .. "/go", "")

    assert.matches("reading in", expect_success(first).stderr)
    assert.matches("reading in", expect_success(second).stderr)
    assert.are.same({}, job:values "late")
    assert.are.same(edits.by_editor(lines), sorted_output(job))
    assert.are.equal(0, job:lag())
  end

  local sample = edits.lines()
  local with_sample = sample and it or pending

  with_sample("backfills the Wikipedia sample over 4 partitions and 2 containers, with nothing late", function()
    backfill_in_two_containers(edits.BY_EDITOR, sample, "at_least_once")
  end)

  it("does so across two partition_bys, under exactly_once", function()
    local twice = edits.BY_EDITOR:gsub(":partition_by",
      ':partition_by("by-size", function(edit) return tostring(edit.bytes) end):partition_by')
    backfill_in_two_containers(twice, edits.invent(20000), "exactly_once")
  end)

  it("sends each pane once through kill -9, under exactly_once", function()
    local job = kafka.job { streams = edits.BY_EDITOR, partitions = 4, outputs = OUTPUTS }
    local lines, settings = edits.invent(30000), { ["job.guarantee"] = "exactly_once", ["processor.id"] = "only" }
    for third = 0, 1 do
      local process = job:spawn(settings)
      produce(job, { table.unpack(lines, third * 10000 + 1, third * 10000 + 10000) })
      kafka.await(process, function() return kafka.sum(job:committed "input") > third * 10000 end, "a checkpoint")
      process:kill()
    end
    produce(job, { table.unpack(lines, 20001) })
    job:finish(settings)

    assert.are.same({}, job:values "late")
    assert.are.same(edits.by_editor(lines), sorted_output(job))
  end)

  it("counts each of 300,000 records once through partition_by and kill -9, with default settings", function()
    local job = kafka.job { partitions = 2, streams = [[
      local neap = require "neap"
      return function(graph)
        graph:input("input", { timestamp = function() return 1700000000000 end })
          :partition_by("by-digit", function(number) return tostring(number % 10) end)
          :window("count", neap.tumbling(60000))
          :aggregate(function() return 0 end, function(count) return count + 1 end)
          :map(function(pane) return pane.value end)
          :send_to "output"
      end]] }
    job:produce("input", kafka.keyed_lines(300000, 100))
    local process = job:spawn()
    -- Well before the first task.commit.ms has passed.
    kafka.await(process, function()
      local listed, ends = pcall(job.admin.ends, job.admin, job.group .. "-by-digit", 2)
      return listed and kafka.sum(ends) > 1000
    end, "records in the repartition topic")
    process:kill()
    job:finish()

    assert.are.same(command.lines(("30000\n"):rep(10)), job:values "output")
  end)

  it("passes records through two partition_bys with task.commit.ms=-1 and no idle flushes", function()
    local job = kafka.job { partitions = 2, streams = TWO_HOPS }
    local process = job:spawn { ["task.commit.ms"] = -1, ["task.flush.on.idle"] = false }
    job:produce("input", { "1" })
    assert.are.same({ "1" }, job:await_values(process, "output", 1))
    assert.are.equal(0, process:stop().status)
  end)

  it("reads past its own transaction markers, and then takes no more checkpoints", function()
    local job = kafka.job { partitions = 2, streams = TWO_HOPS }
    local process = job:watch { ["task.commit.ms"] = 50 }
    job:produce("input", { "1" })
    job:await_values(process, "output", 1)
    kafka.await(process, function()
      local checkpoints = process.metric "neap_checkpoints_total"
      command.sleep(500)
      return checkpoints == process.metric "neap_checkpoints_total"
    end, "an end to the checkpoints")
    local topic = job.group .. "-second"
    kafka.await(process, function()
      return kafka.sum(job.admin:committed(job.group, topic, 2)) == kafka.sum(job.admin:ends(topic, 2))
    end, "a checkpoint past the last marker")
    assert.are.equal(0, process:stop().status)
  end)

  it("trims what it has read of a partition_by topic, even in runs that are short", function()
    local job = kafka.job { streams = [[
      return function(graph)
        graph:input "input":partition_by("all", function() return "all" end):send_to "output"
      end]] }
    local topic, trimmed = job.group .. "-all", 0
    for run = 1, 2 do
      job:produce("input", { tostring(run) })
      job:finish()
      local committed = job.admin:committed(job.group, topic, 1)[0]
      command.wait_until(function() return job.admin:starts(topic, 1)[0] > trimmed end, "a trim")
      trimmed = job.admin:starts(topic, 1)[0]
      assert.is_true(trimmed <= committed)
    end
    assert.are.same({ "1", "2" }, job:values "output")
  end)

  it("stamps output with its event time, unless retention would then delete it", function()
    local job = kafka.job {
      outputs = { output = {}, archive = { topic_config = { ["retention.ms"] = "-1" } } },
      streams = [[
        return function(graph)
          local times = graph:input("input", { timestamp = function(time) return time end })
          times:send_to "output"
          times:send_to "archive"
        end]],
    }
    local now_ms = os.time() * 1000
    local times = { "1000", "2000", tostring(now_ms - 86400000) }
    job:produce("input", times)

    assert.are.equal(1, select(2, job:finish().stderr:gsub("stamped with the present", "")))
    assert.are.same(times, job:values("archive", "%T"))
    local stamps = job:values("output", "%T")
    assert.is_true(tonumber(stamps[1]) >= now_ms and tonumber(stamps[2]) >= now_ms)
    assert.are.equal(times[3], stamps[3])
  end)

  it("closes windows live: by the watermark, and after idle_ms when a partition is empty", function()
    local job = kafka.job {
      partitions = 2,
      outputs = OUTPUTS,
      streams = [[
        local neap = require "neap"
        return function(graph)
          local times = graph:input("input", { timestamp = function(time) return time end })
            :partition_by("all", function() return "all" end)
          for id, options in ipairs { { idle_ms = 300 }, {} } do
            times:window("w" .. id, neap.tumbling(1000, options))
              :aggregate(function() return 0 end, function(count) return count + 1 end)
              :map(function(pane) return ("w%d %d %d"):format(id, pane.start_ms, pane.value) end)
              :send_to "output"
          end
        end]],
    }
    job:produce("input", { "0", "500", "1000" }, { "-p", 0 })
    local process = job:spawn()
    job:await_values(process, "output", 2)
    assert.are.same({ "w1 0 2", "w1 1000 1" }, sorted_output(job))

    job:produce("input", { "1000" }, { "-p", 1 })
    job:await_values(process, "output", 3)
    assert.are.same({ "w1 0 2", "w1 1000 1", "w2 0 2" }, sorted_output(job))
    assert.are.equal(0, process:stop().status)
  end)
end)
