-- Draws a case's records, and the rounds in which they and the faults come.
local Stream = require "spec.streams.model.stream"

local input = {}

local random = math.random

local MESSAGES = 100

input.START_MS = 1000
input.MOST_DISORDER_MS = 70

-- Two of the keys are too long for a store's key, and one begins with the other. Graphs have the same as `key_of`.
input.LONG = ("long"):rep(150)

local function key_of(n)
  return (n == 4 or n == 5) and input.LONG .. ("+"):rep(n - 4) or tostring(n)
end

function input.pick(list)
  return list[random(#list)]
end

-- A direct input's keys lie where a producer puts them. Others lie elsewhere, or if their order is of no account
-- anywhere, so that partition_by has to move them.
function input.place(case, record)
  local partitions = case.shape.partitions
  if record.key == nil then return random(partitions) - 1 end
  if not case.shape[record.stream] then return Stream.place(record.key, partitions) end
  return case.keeps_order and Stream.place("~" .. record.key, partitions) or random(partitions) - 1
end

-- Each partition shows the greatest disorder at once, so that the default allowance covers all that follows.
local function primers(case)
  local records = {}
  for _, stream in ipairs(case.streams) do
    for partition = 0, case.shape.partitions - 1 do
      for _, time in ipairs { 1 + input.MOST_DISORDER_MS, 1 } do
        table.insert(records, { stream = stream, partition = partition, key = "primer", timestamp = time,
          value = { id = 0, n = 0 }, is_needed = true })
      end
    end
  end
  return records
end

-- A value is { id, n }, where no two have the same id and n is a digit. The case may have:
--   keys            how many there are (5), or a map from stream to that
--   has_short_keys  none is too long for a table of the job
--   in_order        the streams that have no disorder, as a set
--   has_primers     see above
--   deletes         how many in 20 records are tombstones (2)
--   time_of         a function that turns the times, which are a few hundred ms from START_MS, into others
function input.records(case)
  local records, clock, stream = case.has_primers and primers(case) or {}, input.START_MS, case.streams[1]
  for id = 1, MESSAGES do
    clock = clock + random(0, 5)
    if random(3) == 1 then stream = input.pick(case.streams) end
    local keys = type(case.keys) == "table" and case.keys[stream] or case.keys or 5
    local key = (case.has_short_keys and tostring or key_of)(random(keys))
    local record = { stream = stream, key = key, value = { id = id, n = random(0, 9) } }
    local roll, is_behind = random(20), random(4) == 1 and not (case.in_order or {})[stream]
    if roll <= (case.deletes or 2) then record.value = nil end
    if roll == 20 and stream ~= "rows" then record.key = nil end
    record.timestamp = clock - (is_behind and random(0, input.MOST_DISORDER_MS) or 0)
    if case.time_of then record.timestamp = case.time_of(record.timestamp) end
    record.partition = input.place(case, record)
    records[#records + 1] = record
  end
  return records
end

local FAULTS = { "crashes", "crashes", "reloads", "rebalances", "stops" }

local function some_tasks(case)
  local tasks = {}
  for task = 0, case.shape.partitions - 1 do
    if random(3) > 1 then tasks[#tasks + 1] = task end
  end
  return tasks
end

-- A round is a list of records, which come at once, and may have:
--   tasks        the records pile up while no task runs, and then these tasks start
--   stall_after  the graph's functions stall after this many more calls
--   commits      the clock moves on to a checkpoint before the fault
--   fault        what then befalls the job
--   clock_ms     it has no records, and moves the clock to this, the next multiple of 5 s
--   is_checked   the outputs so far are compared after it
--
-- Only one partition's records come at once, so that their order is known, unless the case has `backlogs`. Where
-- they take different ways, they come singly.
function input.rounds(case, records)
  local rounds, longest = {}, case.backlogs and 25 or case.shape.reorders and 1 or 6
  for i, record in ipairs(records) do
    local last = records[i - 1]
    local may_join = last and (case.backlogs or last.stream == record.stream and last.partition == record.partition)
    if not may_join or random(longest) == 1 then
      if case.has_clock and #rounds % 3 == 0 then table.insert(rounds, { clock_ms = (#rounds // 3 + 1) * 5000 }) end
      table.insert(rounds, {})
    end
    table.insert(rounds[#rounds], record)
  end
  for i, round in ipairs(rounds) do
    if case.backlogs and random(4) > 1 then round.tasks = some_tasks(case) end
    if random(#rounds) <= 7 then
      round.fault, round.commits = input.pick(FAULTS), random(2) == 1
      round.stall_after = random(4) > 1 and random(0, math.max(2 * #round, 30)) or nil
    end
    round.is_checked = i == #rounds or random(#rounds) <= 3
  end
  return rounds
end

-- For a hot key. `bursts` are lists of records. One that has `results`, which are more than Neap sends in a step, is
-- stalled amid them by each fault in turn.
function input.hot_rounds(case, bursts)
  for _, burst in ipairs(bursts) do
    for i, record in ipairs(burst) do
      local is_dealt = case.shape[record.stream] and not case.keeps_order
      record.partition = is_dealt and i % case.shape.partitions or input.place(case, record)
    end
    if burst.results then
      burst.stall_after, burst.commits, burst.is_checked = random(1100, 1500), random(3) > 1, true
      burst.fault, case.turn = FAULTS[2 + case.turn % 3], case.turn + 1
    end
  end
  return bursts
end

return input
