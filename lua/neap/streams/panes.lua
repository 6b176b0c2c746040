-- How open windows are laid out in the store: one layout for tumbling and hopping windows, and one for sessions.
local functions = require "neap.streams.functions"
local State = require "neap.streams.state"

local pack_key, pack_time, unpack_time = State.pack_key, State.pack_time, State.unpack_time
local KEY_LIMIT, type = State.KEY_LIMIT, type

local panes = {}

---@class neap.streams.Layout
---Folds a message into its windows that end after `closed`, and says if it missed any.
---@field add fun(value: any, key: any, time: integer, headers: neap.streams.Headers, closed: integer): "some"|"all"|nil
---Gives the pane and key for an entry of the agenda that is due by `limit`, or nothing if no window ends then.
---@field take fun(time: integer, name: string, value: any, limit: integer): neap.Pane?, any

---@param node neap.streams.Node
---@return fun(total: any, value: any, key: any, time: integer, headers: neap.streams.Headers): any
local function folder(node)
  local initial = functions.adapt(node.functions[1])
  local fold, meta = functions.adapt(node.functions[2], 4)
  return function(total, value, key, time, headers)
    if total == nil then total = initial() end
    total = fold(total, value, key, meta and meta(time, headers))
    if total == nil then node:refuse "fold returned nil; it must return the accumulator, even one changed in place" end
    return total
  end
end

---A pane is itself the agenda's entry, named by its start and key. So a message costs one read and one write.
---@param node neap.streams.Node
---@param state neap.streams.State
---@param agenda neap.streams.Agenda
---@return neap.streams.Layout
function panes.aligned(node, state, agenda)
  local length_ms, step_ms = node.settings.length_ms, node.settings.step_ms
  local fold = folder(node)
  local store, last_start, prefix = state.store, nil, ""
  local store_get, store_put = store.get, store.put
  local layout = {}

  function layout.add(value, key, time, headers, closed)
    local start, taken = time - time % step_ms, false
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
      if total == nil then agenda:expect(start + length_ms) end
      put(target, entry, fold(total, value, key, time, headers))
      start, taken = start - step_ms, true
    end
    if start + length_ms > time then return taken and "some" or "all" end
  end

  function layout.take(time, name, total)
    return { start_ms = unpack_time(name, 1), end_ms = time, value = total }, State.unpack_key(name, 9)
  end

  return layout
end

-- Longer keys are grouped by their hash, to keep a session's start within the ordered part of its entry's key.
local GROUP_LIMIT = 254

---A key's sessions lie together, latest start first, each as { end, accumulator }. The agenda is not moved as a
---session grows: when its entry falls due, it is put back at the session's real end. One that has closed stays as
---{ end } for another gap, so that no later session overlaps it.
---@param node neap.streams.Node
---@param state neap.streams.State
---@param agenda neap.streams.Agenda
---@param saved neap.streams.Closed
---@return neap.streams.Layout
function panes.sessions(node, state, agenda, saved)
  local gap_ms, prefix = node.settings.length_ms, State.prefix(node.id, "S")
  local fold, merge = folder(node), functions.adapt(node.functions[3])
  local layout = {}

  ---An entry's key is the group, the negated start and the tail.
  ---@param name string
  ---@return string group
  ---@return string tail
  local function locate(name)
    if #name <= GROUP_LIMIT then return prefix .. string.pack("s1", name), "" end
    return prefix .. "\255" .. State.hash(name), name
  end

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
    local group, tail = locate(name)
    local found = overlapping(group, tail, time)
    local earliest = found[#found]
    if earliest and (earliest[1] <= closed or earliest[2] == nil) then return "all" end
    local starts_one = not earliest or earliest.start > time
    if starts_one and time < closed and (time + gap_ms <= closed or time < saved.flushed) then return "all" end

    local total = fold(earliest and earliest[2], value, key, time, headers)
    for i = #found - 1, 1, -1 do
      total = merge(total, found[i][2], key)
      if total == nil then node:refuse "merge returned nil; it must return the merged accumulator" end
      state:set(found[i].entry, nil)
    end
    local finish = math.max(time + gap_ms, earliest and found[1][1] or time)
    if not starts_one then
      state:set(earliest.entry, { finish, total })
    else
      if earliest then state:set(earliest.entry, nil) end
      state:set(group .. pack_time(-time) .. tail, { finish, total })
      agenda:add(finish, pack_time(time) .. name)
    end
  end

  function layout.take(time, name, _, limit)
    local start = unpack_time(name, 1)
    local group, tail = locate(name:sub(9))
    local entry = group .. pack_time(-start) .. tail
    local session = state:get(entry)
    if not session then return end
    if session[1] > time then return agenda:add(session[1], name) end
    local lingers = session[2] ~= nil and time + gap_ms > limit
    state:set(entry, lingers and { time } or nil)
    if lingers then agenda:add(time + gap_ms, name) end
    if session[2] == nil then return end
    return { start_ms = start, end_ms = session[1], value = session[2] }, State.unpack_key(name, 9)
  end

  return layout
end

return panes
