-- Windows over Wikipedia edits, for the specs on files and on Kafka.
local command = require "spec.support.command"
local json = require("neap").json

local edits = { PATH = "../shared/data/wikipedia-edits.jsonl" }

-- Each editor's events and bytes in each minute. The sample has one event that is 1 ms out of order.
edits.BY_EDITOR = [[
local neap = require "neap"
return function(graph)
  graph:input("input", { timestamp = function(edit) return edit.time end })
    :partition_by("by-editor", function(edit) return edit.editor end)
    :window("per-minute", neap.tumbling(60000, { grace_ms = 1, late = "late" }))
    :aggregate(function() return { 0, 0 } end,
      function(sum, edit) return { sum[1] + 1, sum[2] + (edit.bytes or 0) } end)
    :map(function(pane, editor) return ("%s %d %d %d"):format(editor, pane.start_ms, pane.value[1], pane.value[2]) end)
    :send_to "output"
end
]]

-- The sample's lines, or nil where it is absent.
function edits.lines()
  return command.exists(edits.PATH) and command.lines(command.read(edits.PATH)) or nil
end

-- Made-up edits in order of time, by a few hundred editors.
function edits.invent(count)
  local lines = {}
  for i = 1, count do
    lines[i] = ('{"time":%d,"editor":"editor-%d","bytes":%d}'):format(1398926280000 + i * 70, i * i % 701, i % 100 - 30)
  end
  return lines
end

-- Deals lines out to `count` partitions, in unequal shares.
function edits.deal(lines, count)
  local hands = {}
  for partition = 1, count do hands[partition] = {} end
  for i, line in ipairs(lines) do table.insert(hands[math.min(i % (count + 2) + 1, count)], line) end
  return hands
end

-- What BY_EDITOR should send, sorted.
function edits.by_editor(lines)
  local counts, bytes, expected = {}, {}, {}
  for _, line in ipairs(lines) do
    local edit = json.decode(line)
    local name = edit.editor .. " " .. edit.time // 60000 * 60000
    counts[name], bytes[name] = (counts[name] or 0) + 1, (bytes[name] or 0) + (edit.bytes or 0)
  end
  for name, count in pairs(counts) do expected[#expected + 1] = ("%s %d %d"):format(name, count, bytes[name]) end
  table.sort(expected)
  return expected
end

return edits
