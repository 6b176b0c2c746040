local command = require "spec.support.command"
local fixture = require "spec.files.fixture"
local uv = require "luv"

after_each(command.clean_up)

local KILLS, PARTITIONS = 30, 8
local RECORDS = tonumber(os.getenv "NEAP_KILL_RECORDS") or 40000

-- The spec kills the job at whatever it is doing. Should the spec be late, the job does it by itself, so that
-- every run but the last is cut short.
local GUARD = [[
  local limit = tonumber(os.getenv "LIMIT")
  return function(event) if event.n == limit then os.execute "kill -9 $PPID" end return event end]]

local COUNT = [[
  local totals, event = self.context.task:store "totals", require "guard"(envelope.value)
  totals:put(event.page, (totals:get(event.page) or 0) + 1)
  collector:send("out", event.page, { n = event.n, total = totals:get(event.page) })
  if event.n % 997 == 0 then coordinator:commit(require("neap").CURRENT_TASK) end]]

local BATCHES = [[
  local process = Task.process
  Task.process = nil
  function Task:put(records, ...) for _, record in ipairs(records) do process(self, record, ...) end end]]

local GRAPH = [[
  return function(graph)
    graph:input("events", { timestamp = function(event) return event.n end })
      :map(require "guard")
      :partition_by("by-page", function(event) return event.page end)
      :window("counts", require("neap").tumbling(2000))
      :aggregate(function() return 0 end, function(count) return count + 1 end)
      :map(function(pane) return { from = pane.start_ms, total = pane.value } end)
      :send_to "out"
  end]]

local function write_inputs(folder)
  local flags = ""
  for partition = 0, PARTITIONS - 1 do
    local events = {}
    for n = partition, RECORDS - 1, PARTITIONS do
      events[#events + 1] = ('{"n":%d,"page":"p%d-%d"}'):format(n, partition, n * n % 101)
    end
    command.write(folder .. "/in" .. partition, fixture.lines(events))
    flags = flags .. " --input events=in" .. partition
  end
  return flags
end

-- Returns the records of the output.
local function compare_with_clean_run(folder)
  local function size(name) return (uv.fs_stat(folder .. "/" .. name) or { size = 0 }).size end
  local inputs = write_inputs(folder)
  fixture.expect(fixture.run(folder, inputs .. " --output out=clean"), 0)

  local flags = inputs .. " --output out=out --state-dir state --set task.commit.ms=5"
  for kill = 1, KILLS do
    local process = fixture.spawn(folder, flags, { env = { LIMIT = RECORDS - 1 } })
    local goal = math.max(size "clean" * kill // (KILLS + 10), kill % 3 > 0 and size "out" + 1 or 0)
    command.wait_until(function() return process.status or size "out" >= goal end)
    fixture.expect(process:kill(), 128 + 9)
  end
  assert.is_true(size "out" > 0)
  fixture.expect(fixture.run(folder, flags), 0)
  local clean, resumed = command.read(folder .. "/clean"), command.read(folder .. "/out")
  assert.are.equal(#clean, #resumed)
  assert.is_true(clean == resumed, "the output differs from a clean run's")
  return command.records(resumed)
end

describe("thirty kills on eight partitions leave output identical to a clean run's", function()
  for name, more in pairs { ["for a task that counts"] = "", ["for a batch task"] = BATCHES } do
    it(name, function()
      local folder = fixture.job(COUNT, { fields = fixture.STORES, more = more, files = { ["guard.lua"] = GUARD } })
      local records, totals = compare_with_clean_run(folder), {}
      assert.are.equal(RECORDS, #records)
      for _, record in ipairs(records) do
        totals[record.key] = (totals[record.key] or 0) + 1
        if record.value.total ~= totals[record.key] then assert.are.equal(totals[record.key], record.value.total) end
      end
    end)
  end

  it("for windows after partition_by", function()
    local files = { ["guard.lua"] = GUARD, ["graph.lua"] = GRAPH }
    local folder = fixture.job("", { fields = 'task = nil, streams = "graph"', files = files })
    local total = 0
    for _, record in ipairs(compare_with_clean_run(folder)) do total = total + record.value.total end
    assert.are.equal(RECORDS, total)
  end)
end)
