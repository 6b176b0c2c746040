-- The model's windows. A window is { from, to, messages }, where `to` is just past its last millisecond. A kind's
-- `add(group, message, limit)` gives the open windows that the message changes, in order; a group lists a key's.
local Stream = require "spec.streams.model.stream"

local windows = {}

local function window_at(group, from, to)
  for _, window in ipairs(group) do
    if window.from == from then return window end
  end
  group[#group + 1] = { from = from, to = to, messages = {} }
  return group[#group]
end

-- `bounds_of(time)` lists the { from, to } that hold a time.
local function aligned(options, bounds_of)
  return { options = options or {}, add = function(group, message, limit, count)
    local changed, all = {}, bounds_of(message.time, count)
    for _, bounds in ipairs(all) do
      if bounds[2] > limit then table.insert(changed, window_at(group, bounds[1], bounds[2])) end
    end
    if changed[1] and #changed < #all then count "messages that miss some windows" end
    for _, window in ipairs(changed) do table.insert(window.messages, message) end
    return changed
  end }
end

function windows.hopping(length, step, options)
  return aligned(options, function(time)
    local all = {}
    for from = time - length + 1, time do
      if from % step == 0 then all[#all + 1] = { from, from + length } end
    end
    return all
  end)
end

function windows.tumbling(length, options)
  return windows.hopping(length, length, options)
end

local HOUR_MS, QUARTER_MS = 3600000, 900000

-- A change of the clocks in each zone: when it was, and the hours ahead of UTC before and after.
windows.CLOCK_CHANGES = {
  { zone = "Europe/Berlin", at_ms = 1711846800000, 1, 2 }, -- 31 March 2024, the last day of a week and of a month.
  { zone = "America/New_York", at_ms = 1730613600000, -4, -5 }, -- 3 November 2024.
  { zone = "America/Sao_Paulo", at_ms = 1541300400000, -3, -2 }, -- 4 November 2018, which had no midnight.
  { zone = "America/St_Johns", at_ms = 1710048600000, -3.5, -2.5 }, -- 10 March 2024.
}

-- A window is the run of quarters of an hour over which a wall calendar shows the same.
function windows.calendar(unit, options)
  local change = { at_ms = 0, 0, 0 }
  for _, known in ipairs(windows.CLOCK_CHANGES) do change = known.zone == options.zone and known or change end
  local function shown(time)
    local hours = change[time < change.at_ms and 1 or 2]
    local format = ({ hour = "!%F %H " .. hours, day = "!%F", week = "!%G %V", month = "!%Y %m" })[unit]
    return os.date(format, (time + hours * HOUR_MS) // 1000)
  end

  local known = {}
  return aligned(options, function(time, count)
    local label, from = shown(time), time - time % QUARTER_MS
    if not known[label] then
      local to = from
      while shown(from - QUARTER_MS) == label do from = from - QUARTER_MS end
      while shown(to) == label do to = to + QUARTER_MS end
      if from <= change.at_ms and change.at_ms < to then count(unit .. "s in which the clocks change") end
      known[label] = { from, to }
    end
    return { known[label] }
  end)
end

function windows.session(gap, options)
  return { options = options or {}, add = function(group, message, limit, count)
    local session = { from = message.time, to = message.time + gap, messages = { message } }
    local touched, is_inside = {}, false
    for place, other in ipairs(group) do
      if other.is_sent and message.time < other.to then return {} end
      if other.from < session.to and session.from < other.to then table.insert(touched, 1, place) end
      is_inside = is_inside or other.from <= message.time and message.time < other.to
    end
    if session.to <= limit and not is_inside then return {} end
    if #touched > 1 then count "sessions that merge" end
    for _, place in ipairs(touched) do
      local other = table.remove(group, place)
      session.from, session.to = math.min(session.from, other.from), math.max(session.to, other.to)
      table.move(other.messages, 1, #other.messages, #session.messages + 1, session.messages)
    end
    group[#group + 1] = session
    return { session }
  end }
end

function windows.sliding(difference, options)
  return { options = options or {}, is_inclusive = true, add = function(group, message, limit, count)
    group.messages = group.messages or {}
    local all, is_start, starts, changed = table.move(group.messages, 1, #group.messages, 1, {}), {}, {}, {}
    Stream.insert_by_time(all, message)
    for _, other in ipairs(all) do is_start[other.time - difference], is_start[other.time + 1] = true, true end
    for from in pairs(is_start) do
      local is_near = message.time - difference <= from and from <= message.time + 1
      if is_near and from + difference >= limit then starts[#starts + 1] = from end
    end
    table.sort(starts)
    if not starts[1] or starts[1] > message.time then return {} end
    if message.time < limit then count "messages that miss some windows" end

    group.messages = all
    for _, from in ipairs(starts) do
      local held = {}
      for _, other in ipairs(all) do
        if from <= other.time and other.time <= from + difference then held[#held + 1] = other end
      end
      local window = held[1] and window_at(group, from, from + difference + 1)
      if window then
        if from > message.time then count "windows that start after their message" end
        window.messages, changed[#changed + 1] = held, window
      end
    end
    return changed
  end }
end

-- `total(messages)` gives a pane's value.
local function panes_of(stream, kind, total)
  local options, count, groups, panes = kind.options, stream.world.count, Stream.by_key(), stream:behind()
  local function emit(group, window, is_final)
    local pane = { start_ms = window.from, end_ms = window.to - (kind.is_inclusive and 1 or 0) }
    pane.value = total(window.messages)
    if options.emit == "updates" then pane.final = is_final end
    count(options.emit and "updates" or "panes with no updates")
    panes:push(Stream.with(group, pane, window.to - 1))
  end

  local limit = stream:on_limit(options.grace_ms, 0, function(task, limit)
    for _, group in ipairs(groups) do
      local due = {}
      for _, window in ipairs(group.task == task and group or {}) do
        if not window.is_sent and window.to <= limit then due[#due + 1], window.is_sent = window, true end
      end
      table.sort(due, function(a, b) return a.to < b.to end)
      for _, window in ipairs(due) do
        count(limit == math.huge and "panes at the end" or "panes by the watermark")
        emit(group, window, true)
      end
    end
  end)

  stream:listen(function(message)
    if message.value == nil then return count "tombstones" end
    if message.key == nil then count "null keys" end
    local changed = kind.add(groups(message), message, limit(message.task), count)
    if not changed[1] then return panes:set_aside(message, options) end
    for _, window in ipairs(options.emit == "updates" and changed or {}) do emit(groups(message), window, false) end
  end)
  return panes
end

function Stream:window(_, kind)
  local function folded(initial, fold)
    return panes_of(self, kind, function(messages)
      local total = initial and initial()
      for _, message in ipairs(messages) do
        total = total and fold(total, message.value, message.key) or message.value
      end
      return total
    end)
  end
  return {
    aggregate = function(_, initial, fold) return folded(initial, fold) end,
    reduce = function(_, fn) return folded(nil, fn) end,
    top = function(_, n, score_of, options)
      return panes_of(self, kind, function(messages)
        return Stream.best(messages, n, score_of, options, self.world.count)
      end)
    end,
    count = function() return panes_of(self, kind, function(messages) return #messages end) end,
  }
end

return windows
