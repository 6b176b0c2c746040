-- A small graph around each operator. harness/scenarios.py has their inputs, and the results that they must give.
local neap = require "neap"
local gaps = require "gaps"

-- A join's bound, a window's length, a timer's delay or the n of a top-n.
local SIZE = tonumber(os.getenv "BENCH_SIZE" or "1") --[[@as integer]]

local function pair(left, right) return { left.id, right and right.id or -1 } end
local function start_and_value(pane) return { pane.start_ms, pane.value } end
local function parent(row) return row.parent end

local graphs = {}

function graphs.join(left, right)
  return left:join("pairs", right, pair, { before_ms = 0, after_ms = SIZE })
end

function graphs.left_join(left, right)
  return left:left_join("pairs", right, pair, { before_ms = 0, after_ms = SIZE })
end

function graphs.count(events)
  return events:count "counts"
end

function graphs.table_join(left, right)
  return left:to_table("left-rows"):join("joined", right:to_table "right-rows", pair)
end

function graphs.foreign_key_join(left, right)
  return left:to_table("left-rows"):join("joined", right:to_table "right-rows", pair, { key = parent })
end

function graphs.group_by(rows)
  return rows:to_table("rows"):group_by("by-parent", parent):aggregate(
    function() return 0 end,
    function(sum, row) return sum + row.id end,
    function(sum, row) return sum - row.id end)
end

function graphs.top(events)
  return events:top("best", SIZE, function(event) return event.id end)
    :to_stream()
    :map(function(list) return { #list, list[1].id, list[#list].id } end)
end

function graphs.sliding(events)
  return events:window("sliding", neap.sliding(SIZE)):count():map(start_and_value)
end

function graphs.tumbling(events)
  return events:window("tumbling", neap.tumbling(SIZE))
    :aggregate(function() return 0 end, function(count) return count + 1 end)
    :map(start_and_value)
end

function graphs.timers(events)
  return events:process("reminders", {
    init = function(self, context) self.scheduler = context.task.scheduler end,
    apply = function(self, event)
      if event then self.scheduler:schedule(tostring(event.id), event.time + SIZE, { time = "event" }) end
    end,
    on_timer = function(_, key, emit) emit(tonumber(key)) end,
  })
end

return function(graph)
  local name = os.getenv "BENCH_GRAPH" or "count"
  local left = graph:input "left"
  if os.getenv "BENCH_GAPS" then left = left:filter(gaps()) end
  graphs[name](left, name:find "join" and graph:input "right" or nil):send_to "results"
end
