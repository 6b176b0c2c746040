-- What a graph should send, by brute force: its own source runs on the model's operators, one record at a time.
local Stream = require "spec.streams.model.stream"
local neap = require "neap"
local windows = require "spec.streams.model.windows"
require "spec.streams.model.joins"
require "spec.streams.model.process"
require "spec.streams.model.tables"

local model = {}

local MOST_ALLOWANCE_MS = 60000

local function new_input(world)
  local highest, disorder, mark = {}, {}, {}
  for task = 0, world.partitions - 1 do highest[task], disorder[task], mark[task] = -math.huge, 0, -math.huge end
  local input = Stream.new(world, function(task)
    if world.has_ended then return math.huge, math.huge end
    return highest[task], mark[task]
  end)
  function input.see(task, time)
    highest[task] = math.max(highest[task], time)
    disorder[task] = math.max(disorder[task], highest[task] - time)
    mark[task] = math.max(mark[task], highest[task] - math.min(2 * disorder[task], MOST_ALLOWANCE_MS))
  end
  return input
end

-- `source` is a graph's module. `count(feature)` is told of what happens, so that a spec can see what it has covered.
-- The result has `read(record)`, `set_clock(ms)`, `finish()`, and `sent`, a list of { output, key, value, timestamp }.
-- Its `entries` maps an operator's id to { count, expire }, where `count()` gives the least and most it stores.
-- A record is { stream, partition, key, value, timestamp }, and the stream "rows" is a table of the job.
function model.start(source, partitions, count)
  local run, inputs = { sent = {}, entries = {} }, {}
  local world = { partitions = partitions, count = count or function() end, advances = {}, null = neap.json.null }
  world.tables, world.entries = { rows = Stream.new(world) }, run.entries
  function world.send(output, message)
    table.insert(run.sent, { output = output, key = message.key, value = message.value, timestamp = message.time })
  end

  local stand_in = setmetatable({ TOMBSTONE = Stream.TOMBSTONE, now_ms = function() return world.clock_ms end },
    { __index = function(_, name) return windows[name] or neap[name] end })
  local env = setmetatable({ require = function() return stand_in end }, { __index = _G })
  assert(load(source, "=graph", "t", env))() { input = function(_, id)
    inputs[id] = inputs[id] or new_input(world)
    return inputs[id]
  end }

  local function advance()
    for _, operator in ipairs(world.advances) do operator() end
  end
  function run.read(record)
    local input = inputs[record.stream]
    if input and record.value ~= nil then
      input.see(record.partition, record.timestamp)
      advance()
    end
    local stream = input or world.tables[record.stream]
    stream:push { task = record.partition, key = record.key, value = record.value, time = record.timestamp }
  end
  function run.set_clock(ms)
    world.clock_ms = ms
    advance()
  end
  function run.finish()
    world.has_ended = true
    advance()
  end
  return run
end

return model
