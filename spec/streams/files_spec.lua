local command = require "spec.support.command"
local edits = require "spec.support.edits"

local JOB = [[
return require("neap").application {
  name = "edits", streams = "graph", inputs = { input = {} }, outputs = { output = {}, late = {} },
}]]

local function text_of(lines)
  return table.concat(lines, "\n") .. "\n"
end

-- The arguments that run a graph over these partitions, and the job's folder.
local function prepare(source, partitions)
  local folder = command.folder { ["job.lua"] = JOB, ["graph.lua"] = source }
  local arguments = { "run", folder }
  for i, lines in ipairs(partitions) do
    arguments[#arguments + 1] = { "--input", "input=" .. command.write(folder .. "/" .. i, text_of(lines)) }
  end
  return arguments, folder
end

local function values_from(arguments)
  local result = command.run(arguments)
  assert.are.equal(0, result.status, result.stderr)
  local values = {}
  for i, record in ipairs(command.records(result.stdout)) do
    assert.are_not.equal("late", record.stream)
    values[i] = record.value
  end
  return values
end

local function sorted(list)
  table.sort(list)
  return list
end

describe("a graph on files", function()
  after_each(command.clean_up)

  it("reads a table's file first where lines have no times, also across repartitions", function()
    local folder = command.folder {
      ["job.lua"] = (JOB:gsub("input = {}", "input = {}, names = {}")),
      ["graph.lua"] = [[return function(graph)
        local function by_id(value) return value.id end
        local names = graph:input "names":partition_by("names-by-id", by_id):to_table "latest"
        graph:input "input":partition_by("by-id", by_id)
          :join_table(names, function(_, row) return row and row.name or "nobody" end):send_to "output"
      end]],
      ["input"] = text_of { '{"id":2}', '{"id":1}' },
      ["names"] = text_of { '{"id":1,"name":"Ann"}', '{"id":2,"name":"Bob"}' },
    }

    assert.are.same({ "Bob", "Ann" }, values_from {
      "run", folder, { "--input", "input=" .. folder .. "/input" }, { "--input", "names=" .. folder .. "/names" },
    })
  end)

  local sample = edits.lines()
  local with_sample = sample and it or pending

  with_sample("counts the Wikipedia sample's events per minute", function()
    local panes = values_from((prepare([[
      return function(graph)
        graph:input("input", { timestamp = function(edit) return edit.time end })
          :window("per-minute", require("neap").tumbling(60000, { late = "late" }))
          :aggregate(function() return 0 end, function(count) return count + 1 end)
          :send_to "output"
      end]], { sample })))

    local expected = {}
    for i, count in ipairs { 52, 87, 83, 97, 80, 91, 102, 96, 78, 95, 97, 42 } do
      expected[i] = { start_ms = 1398926280000 + (i - 1) * 60000, end_ms = 1398926280000 + i * 60000, value = count }
    end
    assert.are.same(expected, panes)
  end)

  for _, partitions in ipairs { 1, 4 } do
    with_sample(("windows the sample by editor, from %d files"):format(partitions), function()
      local arguments = prepare(edits.BY_EDITOR, edits.deal(sample, partitions))

      assert.are.same(edits.by_editor(sample), sorted(values_from(arguments)))
    end)
  end

  it("gives the same windows over several runs that catch up as in one", function()
    local lines = edits.invent(3000)
    local arguments, folder = prepare(edits.BY_EDITOR, edits.deal({ table.unpack(lines, 1, 1500) }, 2))
    local first = values_from { arguments, "--state-dir", folder .. "/state", "--until", "caught-up" }
    for i, hand in ipairs(edits.deal({ table.unpack(lines, 1501) }, 2)) do
      command.append(folder .. "/" .. i, text_of(hand))
    end
    local second = values_from { arguments, "--state-dir", folder .. "/state" }

    assert.is_true(#first > 0)
    assert.are.same(edits.by_editor(lines), sorted(table.move(second, 1, #second, #first + 1, first)))
  end)

  it("writes the very same files when it is killed again and again", function()
    -- It kills itself, so that each run dies at a known message. The sessions' panes cross a second partition_by.
    local source = [[
      local neap, seen, fatal = require "neap", 0, tonumber(os.getenv "FATAL_MESSAGE")
      local function zero() return 0 end
      local function count(n) return n + 1 end
      return function(graph)
        local sessions = graph:input("input", { timestamp = function(edit) return edit.time - edit.bytes * 2500 end })
          :partition_by("by-editor", function(edit) return edit.editor end)
          :window("sessions", neap.session(3000, { idle_ms = 60000, late = "late" }))
          :aggregate(zero, count, function(a, b) return a + b end)
        sessions:send_to "output"
        sessions:partition_by("by-size", function(pane) return tostring(pane.value) end)
          :window("sizes", neap.tumbling(10000)):aggregate(zero, count):send_to "output"
        graph:input "input":sink(function(_, _, _, coordinator)
          seen = seen + 1
          if fatal and seen % 211 == 0 then coordinator:commit(neap.ALL_TASKS_IN_CONTAINER) end
          if seen == fatal then os.execute "kill -KILL $PPID" end
        end)
      end]]
    local lines = edits.invent(6000)
    local partitions = edits.deal(lines, 3)
    partitions[1] = { table.unpack(partitions[1], 1, 200) } -- So that one task ends long before the others.
    local arguments, folder = prepare(source, partitions)
    local function run(name, fatal)
      return command.run({ arguments, "--state-dir", folder .. "/" .. name,
        "--output", ("output=%s/%s.output"):format(folder, name), "--output", ("late=%s/%s.late"):format(folder, name),
      }, { env = { FATAL_MESSAGE = fatal and tostring(fatal) } })
    end
    assert.are.equal(0, run("clean").status)

    local kills = 0
    repeat
      local result = run("killed", 300 + kills * 57)
      assert(result.status == 0 or result.status == 137, result.stderr)
      kills = kills + 1
    until result.status == 0
    assert.is_true(kills > 5)
    for _, output in ipairs { ".output", ".late" } do
      local clean = command.lines(command.read(folder .. "/clean" .. output))
      assert.is_true(#clean > 0)
      assert.are.same(clean, command.lines(command.read(folder .. "/killed" .. output)))
    end
  end)
end)

describe("the example", function()
  after_each(command.clean_up)

  local function run(name, ...)
    local arguments = { "run", "scripts/" .. name, "--input-format", "records" }
    for _, id in ipairs { ... } do
      arguments[#arguments + 1] = { "--input", ("%s=scripts/%s/%s.jsonl"):format(id, name, id) }
    end
    local result = command.run(arguments)
    assert.are.equal(0, result.status, result.stderr)
    local summary = {}
    for i, record in ipairs(command.records(result.stdout)) do summary[i] = record.stream .. " " .. record.key end
    return summary
  end

  it("sessions runs on its samples", function()
    assert.are.same({ "visits bob", "visits ann", "late_views bob", "visits cho", "visits ann" },
      run("sessions", "views", "profiles"))
  end)

  it("ad-clicks runs on its samples", function()
    assert.are.same({ "attributed i-1", "attributed i-4" }, run("ad-clicks", "impressions", "clicks"))
  end)
end)
