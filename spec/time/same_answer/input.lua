-- Draws a case's inputs and tables, with their records. A lane is one partition of an input, or all of a table:
-- { stream, partition, records }. A record is { key, value, time, timestamp }, and in an input also has `watermark`,
-- which is where its partition's stands once it has been seen.
local testing = require "neap.testing"

local input = {}

local random = math.random

input.START_MS = 1700000100000 -- Every window starts here, as steps divide five minutes.
input.KEYS = 8
input.MOST_DISORDER_MS = 8000

local SPAN_MS = 120000
local MESSAGES = 90
-- Less than any step, gap or timer's delay, so nothing has closed when a partition shows its first disorder.
local FIRST_DISORDER_MS = 2000

function input.pick(list)
  return list[random(#list)]
end

local pick = input.pick

local function rfc3339(ms)
  local zone = pick { { "Z", 0 }, { "+05:30", 19800 }, { "-08:00", -28800 } }
  return ("%s.%03d%s"):format(os.date("!%Y-%m-%dT%H:%M:%S", ms // 1000 + zone[2]), ms % 1000, zone[1])
end

local function same(ms) return ms end

-- The ways to give a time. `declare` goes into the descriptor, and `options` to graph:input.
local CLOCKS = {
  { name = "record timestamps" },
  { name = "times in ms", declare = 'time = "at.time"', write = same },
  { name = "times in s", declare = 'time = "at.time", time_unit = "s"', grid = 1000,
    write = function(ms) return ms // 1000 end },
  { name = "times in us", declare = 'time = "at.time", time_unit = "us"',
    write = function(ms) return ms * 1000 + random(0, 999) end },
  { name = "times in ns", declare = 'time = "at.time", time_unit = "ns"',
    write = function(ms) return ms * 1000000 + random(0, 999999) end },
  { name = "times in RFC 3339", declare = 'time = "at.time"', write = rfc3339 },
  { name = "timestamp functions", options = "{ timestamp = function(v) return v.at.time end }", write = same },
  { name = "timestamp functions", options = "{ timestamp = function(v) return v.at.time end }", write = rfc3339 },
}
local DECLARED_CLOCKS = 6

local FORWARD = {
  job = 'return require("neap").application { name = "k", task = "task", inputs = { a = {} }, outputs = { b = {} } }',
  task = 'return { process = function(_, envelope, collector) collector:forward("b", envelope) end }',
}

local placements = {}

-- Maps each key to the partition that a producer gives it.
local function placement(partitions)
  if not placements[partitions] then
    local job <close> = testing.start("job.lua", { modules = FORWARD, partitions = partitions })
    for number = 1, input.KEYS do job:send("a", "k" .. number, 0) end
    placements[partitions] = {}
    for _, record in ipairs(job:output "b") do placements[partitions][record.key] = record.partition end
  end
  return placements[partitions]
end

-- Half are on a whole second or just before it, where windows end and timers are due.
local function draw_time(from, to, clock)
  local time = random(from, to)
  if random(2) == 1 then time = math.max(from, time - time % 1000 - random(0, 3) // 3) end
  return time + -time % (clock.grid or 1)
end

-- Beside a time in the value, the record's own timestamp is missing or misleading.
local function new_record(clock, key, time, is_tombstone)
  local record = { key = key, time = time, timestamp = time }
  if is_tombstone then return record end
  record.value = { n = random(1000000) }
  if clock.write then
    record.value.at = { time = clock.write(time) }
    record.timestamp = random(3) > 1 and time + random(0, 10 * SPAN_MS) or nil
  end
  return record
end

-- `disorder` is "none"; "graced", for any up to the most; or "growing", within twice the greatest seen so far.
local function draw_messages(clock, keys, count, disorder)
  local from = input.START_MS + FIRST_DISORDER_MS + random(0, 1) * random(0, SPAN_MS // 2)
  local to = random(3) == 1 and random(from, input.START_MS + SPAN_MS) or input.START_MS + SPAN_MS
  local times, first = {}, 1
  for i = 1, count do times[i] = draw_time(from, to, clock) end
  table.sort(times)
  if disorder == "growing" then
    table.insert(times, 1, input.START_MS + FIRST_DISORDER_MS)
    table.insert(times, 2, input.START_MS)
    first = 3
  end

  local records, highest, greatest, watermark = {}, -math.huge, 0, -math.huge
  for i, time in ipairs(times) do
    if i >= first and i > 1 and highest > 0 and disorder ~= "none" and random(3) == 1 then
      local earliest = math.max(highest - input.MOST_DISORDER_MS, disorder == "growing" and watermark or 0)
      time = random(4) == 1 and earliest + -earliest % (clock.grid or 1) or draw_time(earliest, highest, clock)
    end
    local record = new_record(clock, pick(keys), time, i >= first and random(12) == 1)
    if record.value then
      record.is_out_of_order = time < highest
      highest = math.max(highest, time)
      greatest = math.max(greatest, highest - time)
      watermark = math.max(watermark, highest - 2 * greatest)
    end
    record.watermark, records[i] = watermark, record
  end
  return records
end

local function add_input(case, id, partitions, share)
  local clock = CLOCKS[random(case.kind == "graph" and #CLOCKS or DECLARED_CLOCKS)]
  table.insert(case.inputs, { id = id, partitions = partitions, clock = clock })
  local never_empty = placement(partitions).k1
  for partition = 0, partitions - 1 do
    local keys = {}
    for number = 1, input.KEYS do
      if placement(partitions)["k" .. number] == partition then keys[#keys + 1] = "k" .. number end
    end
    local is_empty = not keys[1] or partition ~= never_empty and random(4) == 1
    local records = is_empty and {} or draw_messages(clock, keys, share // partitions, case.disorder)
    table.insert(case.lanes, { stream = id, partition = partition, records = records })
  end
end

-- Many rows change at the very time of a message with their key, or just after it.
local function draw_change(case, clock, from)
  local lane, grid = pick(case.lanes), clock.grid or 1
  local message = lane.records[1] and pick(lane.records)
  if message and message.time >= from and message.key ~= "k" .. input.KEYS and random(2) == 1 then
    return { key = message.key, time = message.time + -message.time % grid + random(0, 1) * grid }
  end
  return { key = "k" .. random(input.KEYS - 1), time = draw_time(from, input.START_MS + SPAN_MS + 20000, clock) }
end

-- Each key's earliest row comes first, since it also stands for the time before it. The last key has no row. A table
-- has either deletes or rows out of order: around a delete, the log's order decides and not the times.
local function add_table(case, id, global)
  local clock = CLOCKS[random(DECLARED_CLOCKS)]
  local rows, changes, latest_first = {}, {}, input.START_MS + 10000
  for number = 1, input.KEYS - 1 do
    rows[number] = new_record(clock, "k" .. number, draw_time(input.START_MS - 10000, latest_first, clock))
    rows[number].is_first = true
  end
  for i = 1, 30 do changes[i] = draw_change(case, clock, latest_first + 1) end
  table.sort(changes, function(a, b) return a.time < b.time or a.time == b.time and a.key < b.key end)
  local is_in_order = random(3) > 1
  for _ = 1, is_in_order and 0 or 6 do
    local i = random(#changes - 5)
    changes[i], changes[i + 5] = changes[i + 5], changes[i]
  end
  for _, change in ipairs(changes) do
    rows[#rows + 1] = new_record(clock, change.key, change.time, is_in_order and random(8) == 1)
  end
  table.insert(case.tables, { id = id, stream = id, global = global, clock = clock, records = rows,
    partitions = global and random(4) or case.tasks })
end

-- `kind` is "task" or "graph".
function input.draw(kind)
  local case = { kind = kind, inputs = {}, tables = {}, lanes = {}, tasks = random(4) }
  case.disorder = pick(kind == "graph" and { "none", "growing", "graced" } or { "none", "growing" })
  local count, is_even = random(3), true
  for number = 1, count do
    local partitions = number > 1 and random(5) == 1 and random(case.tasks) or case.tasks
    is_even = is_even and partitions == case.tasks
    add_input(case, ("abc"):sub(number, number), partitions, MESSAGES // count)
  end
  if is_even and random(3) > 1 then add_table(case, "own", false) end
  if random(2) == 1 then add_table(case, "shared", true) end
  return case
end

return input
