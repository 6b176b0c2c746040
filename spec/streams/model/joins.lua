-- The model's joins of a stream, and `deduplicate`.
local Stream = require "spec.streams.model.stream"

local with = Stream.with

local function join(left, id, right, fn, options, is_outer)
  local count, both, groups = left.world.count, left:follower(right), Stream.by_key()
  local before, after = options.before_ms or options.ttl_ms - 1, options.after_ms or options.ttl_ms - 1
  local joined = is_outer[1] and both:behind() or both
  local reach = { after, before }
  left:count_entries(id, groups, true, function(group) return #group[1] + #group[2], group.spent end)

  local function emit(side, message, partner)
    local time = math.max(message.time, (partner or message).time)
    local values = { [side] = message.value, [3 - side] = partner and partner.value }
    local result = fn(values[1], values[2], message.key, { timestamp = time })
    if result ~= nil then joined:push(with(message, result, time)) end
  end

  local limit = both:on_limit(options.grace_ms, options.ttl_ms or math.max(before, after), function(task, limit)
    for _, group in ipairs(groups) do
      if group.task == task then group.spent = nil end
      for side = 1, group.task == task and 2 or 0 do
        while group[side][1] and group[side][1].time + reach[side] < limit do
          local message = table.remove(group[side], 1)
          if is_outer[side] and not message.has_met then
            count(("lone %s messages %s"):format(side == 1 and "left" or "right",
              limit == math.huge and "at the end" or "that expire"))
            emit(side, message)
          end
        end
      end
    end
  end)

  local function take(side, message)
    if message.value == nil then return count "tombstones" end
    if message.key == nil then
      count "null keys"
      return is_outer[side] and emit(side, message)
    end
    local group, own, partners = groups(message), with(message, message.value), 0
    group[1], group[2] = group[1] or {}, group[2] or {}
    for _, partner in ipairs(group[3 - side]) do
      local lead = side == 1 and partner.time - own.time or own.time - partner.time
      if lead == -before or lead == after then count "pairs at a bound" end
      if lead == -before - 1 or lead == after + 1 then count "misses by a millisecond" end
      if -before <= lead and lead <= after then
        own.has_met, partner.has_met, partners = true, true, partners + 1
        emit(side, own, partner)
      end
    end
    if partners > 1 then count "several partners" end
    if own.time + reach[side] >= limit(own.task) then return Stream.insert_by_time(group[side], own) end
    if not own.has_met then return joined:set_aside(message, options) end
    count "expired messages with a partner"
    group.spent = (group.spent or 0) + 1
  end

  left:listen(function(message) take(1, message) end)
  right:listen(function(message) take(2, message) end)
  return joined
end

function Stream:join(id, other, fn, options) return join(self, id, other, fn, options, {}) end
function Stream:left_join(id, other, fn, options) return join(self, id, other, fn, options, { true }) end
function Stream:outer_join(id, other, fn, options) return join(self, id, other, fn, options, { true, true }) end

-- `versions` are a key's changes, in order of time unless `time` is math.huge.
local function row_at(versions, time, takes_earliest, count)
  local found
  if versions[1] and versions[1].time > time then
    count "messages older than all rows"
    for i, version in ipairs(takes_earliest and versions or {}) do
      local is_replaced = versions[i + 1] and versions[i + 1].time == version.time
      if version.value and not is_replaced then return version.value end
    end
  end
  for _, version in ipairs(versions) do
    if version.time <= time then found = version end
  end
  if found and found ~= versions[#versions] then count "past rows" end
  if found and found.value == nil then count "deleted rows" end
  return found and found.value
end

function Stream:join_table(rows, fn, options)
  options = options or {}
  local world, versions, waiting = self.world, Stream.by_key(), {}
  local is_jobs, is_now = type(rows) == "string", options.as_of == "now"
  local changes = is_jobs and world.tables[rows] or (rows.source or rows):to_stream()
  local waits = not is_jobs and not is_now and (self.is_delayed or changes.is_delayed)
  local joined = waits and self:behind() or self:follower()

  local function versions_of(task, key)
    return versions { task = is_jobs and 0 or task, key = key and tostring(key) }
  end
  local function look_up(message)
    local key = message.key
    if options.key then key = options.key(message.value, message.key) end
    local row = row_at(versions_of(message.task, key), is_now and math.huge or message.time, not waits, world.count)
    if row and not is_jobs and rows.view then row = rows.view(row, key) end
    joined:push_mapped(message, fn(message.value, row, message.key))
  end

  changes:listen(function(change)
    local own = versions_of(change.task, change.key)
    -- A job's table is a topic, whose earlier rows may have been compacted away. A graph's knows that it had none.
    if own[1] or change.value or is_jobs then table.insert(own, change) end
  end)
  self:listen(waits and function(message) table.insert(waiting, message) end or look_up)
  table.insert(world.advances, function()
    for _, message in ipairs(world.has_ended and waiting or {}) do look_up(message) end
  end)
  return joined
end

function Stream:deduplicate(operator_id, id_of, options)
  local count, within, seen = self.world.count, options.within_ms, Stream.by_key()
  local limit = self:on_limit(options.grace_ms, within, function(task, limit)
    for _, times in ipairs(seen) do
      for i = times.task == task and #times or 0, 1, -1 do
        if times[i] + within < limit then table.remove(times, i) end
      end
    end
  end)
  self:count_entries(operator_id, seen, true, function(times) return #times end)
  return self:derive(function(message, unique)
    local id = message.value ~= nil and id_of(message.value, message.key) or nil
    if id == nil then
      count(message.value == nil and "tombstones" or "null ids")
      return unique:push(message)
    end
    local times = seen { task = message.task, key = id }
    for _, time in ipairs(times) do
      if math.abs(time - message.time) <= within then
        return count(math.abs(time - message.time) == within and "duplicates at the bound" or "duplicates")
      end
    end
    if message.time + within < limit(message.task) then return self:set_aside(message, options) end
    if times.has_passed then count "ids that pass again" end
    times.has_passed = true
    table.insert(times, message.time)
    unique:push(message)
  end)
end
