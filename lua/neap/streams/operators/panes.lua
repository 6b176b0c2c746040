-- How open windows are laid out in the store: one layout for those with fixed bounds, and one for sessions.
local native = require "neap.native"
local folds = require "neap.streams.operators.folds"
local letters = require "neap.streams.letters"
local State = require "neap.streams.state"
local Timeline = require "neap.streams.timeline"

local pack_key, pack_time, unpack_time = State.pack_key, State.pack_time, State.unpack_time
local KEY_LIMIT, type = State.KEY_LIMIT, type

local panes = {}

---@class neap.streams.Layout
---Folds a message into its windows that end after `closed`, and says if it missed any.
---@field add fun(value: any, key: any, time: integer, headers: neap.streams.Headers, closed: integer): "some"|"all"|nil
---Sends the panes that the message which was just added has changed.
---@field update fun(key: any, time: integer, closed: integer)
---Acts on an entry of the agenda that is due by `limit`, and says if a window ends then. A name begins with a start.
---@field take fun(time: integer, name: string, value: any, limit: integer): boolean?

---For a time, the start and length of the last window that holds it, and the step to the one before.
---@param spec table
---@return fun(time: integer): integer, integer, integer
local function bounds_of(spec)
  if spec.kind ~= "calendar" then
    return function(time) return time - time % spec.step_ms, spec.length_ms, spec.step_ms end
  end
  local period_of, start, finish = native.calendar(spec.unit, spec.zone), 0, 0
  return function(time)
    if time < start or time >= finish then start, finish = period_of(time) end
    return start, finish - start, finish - start
  end
end

---A pane is itself the agenda's entry, named by its start and key. So a message costs one read and one write.
---@param node neap.streams.Node
---@param run neap.streams.Run
---@param window neap.streams.Window
---@return neap.streams.Layout
function panes.aligned(node, run, window)
  local state, agenda, fold, bounds = run.state, window.agenda, folds.fold(node), bounds_of(node.settings)
  local length_ms, step_ms = node.settings.length_ms, node.settings.step_ms
  local is_calendar = node.settings.kind == "calendar"
  local store, last_start, prefix = state.store, nil, ""
  local store_get, store_put = store.get, store.put
  local layout = {}
  run:start_count(node.id, letters.PANES)

  function layout.add(value, key, time, headers, closed)
    local start, taken = time - time % step_ms, false
    if is_calendar then start, length_ms, step_ms = bounds(time) end
    if closed < time then closed = time end
    while start + length_ms > closed do
      if start ~= last_start then
        last_start, prefix = start, agenda:prefix_at(start + length_ms) .. pack_time(start)
      end
      -- This is the hottest path of all, so the usual key skips pack_key and the layer for long keys.
      local entry = type(key) == "string" and prefix .. "s" .. key or prefix .. pack_key(key)
      local target, get, put = store, store_get, store_put
      if #entry >= KEY_LIMIT then target, get, put = state --[[@as any]], State.get, State.set end
      local total = get(target, entry)
      if total == nil then
        agenda:expect(start + length_ms)
        run:count(node.id, 1)
      end
      put(target, entry, fold(total, value, key, time, headers))
      start, taken = start - step_ms, true
    end
    if start + length_ms > time then return taken and "some" or "all" end
  end

  function layout.update(key, time, closed)
    local last, length, step = bounds(time)
    for start = last - (last + length - 1 - math.max(time, closed)) // step * step, last, step do
      local total = state:get(agenda:prefix_at(start + length) .. pack_time(start) .. pack_key(key))
      window.send({ start_ms = start, end_ms = start + length, value = total }, key, start + length - 1, false)
    end
  end

  function layout.take(time, name, total)
    run:count(node.id, -1)
    window:close(time, name, total)
    return true
  end

  return layout
end

---A key's sessions lie together, latest start first, each as { end, accumulator }. The agenda is not moved as a
---session grows: when its entry falls due, it is put back at the session's real end. One that has closed stays as
---{ end } for another gap, so that no later session overlaps it.
---@param node neap.streams.Node
---@param run neap.streams.Run
---@param window neap.streams.Window
---@return neap.streams.Layout
function panes.sessions(node, run, window)
  local state, agenda, saved = run.state, window.agenda, window.saved
  local gap_ms, prefix = node.settings.length_ms, State.prefix(node.id, letters.SESSIONS)
  local fold, merge = folds.fold(node), folds.merge(node) --[[@as function]]
  local layout = {}
  run:start_count(node.id, letters.SESSIONS)

  ---The sessions that a message at `time` touches, latest first.
  ---@param group string
  ---@param tail string
  ---@param time integer
  ---@return { [1]: integer, [2]: any, start: integer, entry: string }[]
  local function overlapping(group, tail, time)
    local found = {}
    for entry, session in state:range(group .. pack_time(1 - time - gap_ms), group .. "\255") do
      if tail == "" or entry:sub(#group + 9) == tail then
        if session[1] <= time then break end
        session.start, session.entry = -unpack_time(entry, #group + 1), entry
        found[#found + 1] = session
        if session.start <= time then break end
      end
    end
    return found
  end

  function layout.add(value, key, time, headers, closed)
    local name = pack_key(key)
    local group, tail = Timeline.locate(prefix, name)
    local found = overlapping(group, tail, time)
    local earliest = found[#found]
    if earliest and (earliest[1] <= closed or earliest[2] == nil) then return "all" end
    local starts_one = not earliest or earliest.start > time
    if starts_one and time < closed and (time + gap_ms <= closed or time < saved.flushed) then return "all" end

    local total = fold(earliest and earliest[2], value, key, time, headers)
    for i = #found - 1, 1, -1 do
      total = merge(total, found[i][2], key)
      state:set(found[i].entry, nil)
    end
    if #found ~= 1 then run:count(node.id, 1 - #found) end
    local finish = math.max(time + gap_ms, earliest and found[1][1] or time)
    if not starts_one then
      state:set(earliest.entry, { finish, total })
    else
      if earliest then state:set(earliest.entry, nil) end
      state:set(group .. pack_time(-time) .. tail, { finish, total })
      agenda:add(finish, pack_time(time) .. name)
    end
  end

  function layout.update(key, time)
    local group, tail = Timeline.locate(prefix, pack_key(key))
    local session = overlapping(group, tail, time)[1]
    window.send({ start_ms = session.start, end_ms = session[1], value = session[2] }, key, session[1] - 1, false)
  end

  function layout.take(time, name, _, limit)
    local start = unpack_time(name, 1)
    local group, tail = Timeline.locate(prefix, name:sub(9))
    local entry = group .. pack_time(-start) .. tail
    local session = state:get(entry)
    if not session then return end
    if session[1] > time then return agenda:add(session[1], name) end
    local lingers = session[2] ~= nil and time + gap_ms > limit
    state:set(entry, lingers and { time } or nil)
    if lingers then agenda:add(time + gap_ms, name) else run:count(node.id, -1) end
    if session[2] == nil then return end
    window:close(session[1], name, session[2])
    return true
  end

  return layout
end

return panes
