-- How sliding windows are laid out in the store. They overlap too much for each to have an accumulator, so a window
-- is only an entry in the agenda, and its pane is worked out from its key's timeline when it is sent.
--
-- With no way to merge, the timeline has the messages. With one it has an accumulator for each millisecond, another
-- timeline has one for each 32, and so on; a pane then takes a few from each, however many messages it holds.
local folds = require "neap.streams.operators.folds"
local functions = require "neap.streams.functions"
local letters = require "neap.streams.letters"
local Pending = require "neap.streams.pending"
local State = require "neap.streams.state"
local Timeline = require "neap.streams.timeline"

local pack_time, NEVER = State.pack_time, math.maxinteger
local RADIX = 32

---@class neap.streams.Sliding
---@field id string
---@field run neap.streams.Run
---@field difference_ms integer
---@field fold neap.streams.Fold
---@field merge function?
---@field levels { width_ms: integer, timeline: neap.streams.Timeline }[]
---@field send neap.streams.SendPane
local Sliding = {}
Sliding.__index = Sliding

---A reduce's function need not be one that can merge.
---@param node neap.streams.Node
---@return function?
function Sliding.merge_of(node)
  return node.settings.fold ~= "reduce" and folds.merge(node) or nil
end

---The first start from `from` on at which a message enters the window or has just left it.
---@param name string
---@param from integer
---@return integer
function Sliding:next_start(name, from)
  local timeline, difference_ms = self.levels[1].timeline, self.difference_ms
  local enters, leaves = timeline:scan(name, from + difference_ms, 0)(), timeline:scan(name, from - 1, 0)()
  return math.min(enters and enters - difference_ms or NEVER, leaves and leaves + 1 or NEVER)
end

---@param name string
---@param value any
---@param key any
---@param time integer
---@param headers neap.streams.Headers
function Sliding:keep(name, value, key, time, headers)
  local run, state = self.run, self.run.state
  if not self.merge then
    local entry = self.levels[1].timeline:entry(name, time, run:next_serial())
    state:set(entry, { value, functions.headers_to_keep(headers) })
    run:count(self.id, 1)
    -- A bad message is to meet the error policy itself, and not spoil each pane that holds it.
    return self.fold(nil, state:get(entry)[1], key, time, headers)
  end
  for i, level in ipairs(self.levels) do
    local entry = level.timeline:entry(name, time - time % level.width_ms, 0)
    local total = state:get(entry)
    if i == 1 and total == nil then run:count(self.id, 1) end
    state:set(entry, self.fold(total, value, key, time, headers))
  end
end

---Deletes what lies before a window that closes. Any wider accumulator that holds it starts before the window too.
---@param work neap.streams.Work
---@return boolean finished
function Sliding:forget(work)
  local run, levels = self.run, self.levels
  for time, _, _, entry in levels[1].timeline:scan(work.name, math.mininteger, 0, work.start - 1) do
    if not run:spend() then return false end
    run.state:set(entry, nil)
    run:count(self.id, -1)
    for i = 2, #levels do
      run.state:set(levels[i].timeline:entry(work.name, time - time % levels[i].width_ms, 0), nil)
    end
  end
  return true
end

---The widest level that fits from `from` to `last`, and how far it serves before a wider one does.
---@param from integer
---@param last integer
---@return neap.streams.Timeline
---@return integer
function Sliding:stretch(from, last)
  local level, wider = self.levels[1], nil
  for i = 2, #self.levels do
    wider = self.levels[i]
    if from % wider.width_ms ~= 0 or from + wider.width_ms - 1 > last then break end
    level, wider = wider, nil
  end
  local stop = last - (last + 1 - from) % level.width_ms
  return level.timeline, wider and math.min(stop, from - from % wider.width_ms + wider.width_ms - 1) or stop
end

---Goes on folding the window at `work.start` into `work.total`, and sends its pane unless it is empty.
---@param work neap.streams.Work
---@return boolean finished
function Sliding:send_pane(work)
  local last, key = work.start + self.difference_ms, State.unpack_key(work.name, 1)
  while work.from <= last do
    local timeline, stop = self:stretch(work.from, last)
    for time, serial, kept in timeline:scan(work.name, work.from, work.serial, stop) do
      if not self.run:spend() then
        work.from, work.serial = time, serial
        return false
      end
      if not self.merge then
        work.total = self.fold(work.total, kept[1], key, time, kept[2])
      elseif work.total == nil then
        work.total = kept
      else
        work.total = self.merge(work.total, kept, key)
      end
    end
    work.from, work.serial = stop + 1, 0
  end
  local pane = { start_ms = work.start, end_ms = last, value = work.total }
  if pane.value ~= nil then self.send(pane, key, last, not work.last_start) end
  return true
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@param window neap.streams.Window
---@return neap.streams.Layout
function Sliding.open(node, run, window)
  local difference_ms, agenda = node.settings.length_ms - 1, window.agenda
  local self = setmetatable({
    id = node.id, run = run, difference_ms = difference_ms, fold = folds.fold(node), merge = Sliding.merge_of(node),
    levels = {}, send = function(...) return window.send(...) end,
  }, Sliding)
  local width_ms = 1
  repeat
    local prefix = State.prefix(node.id, letters.SLIDING) .. string.char(#self.levels)
    table.insert(self.levels, { width_ms = width_ms, timeline = Timeline.open(run.state, prefix) })
    width_ms = width_ms * RADIX
  until not self.merge or width_ms > difference_ms // 2 or width_ms > 1 << 40
  run:start_count(node.id)

  local function send_pane(_, _, work) return self:send_pane(work) end

  -- The work is the window that closes, or with `last_start` all those that a message has changed.
  local pending = Pending.open(run, node.id, letters.SLIDING_WORK, function(work)
    if not work.last_start and not self:forget(work) then return false end
    while work.start <= (work.last_start or work.start) do
      local is_finished = window.guard(send_pane, work.start + difference_ms, pack_time(work.start) .. work.name, work)
      if is_finished == false then return false end -- It is nil for a pane that is left out.
      if not work.last_start then break end
      work.start, work.total = self:next_start(work.name, work.start + 1), nil
      work.from, work.serial = work.start, 0
    end
    return true
  end)

  local layout = {}

  function layout.add(value, key, time, headers, closed)
    local name, is_open = State.pack_key(key), time >= closed
    if not is_open and self:next_start(name, closed - difference_ms) > time then return "all" end
    self:keep(name, value, key, time, headers)
    if is_open then agenda:add(time + 1, pack_time(time - difference_ms) .. name) end
    agenda:add(time + difference_ms + 2, pack_time(time + 1) .. name)
    return not is_open and "some" or nil
  end

  function layout.update(key, time, closed)
    local name = State.pack_key(key)
    local start = self:next_start(name, math.max(time, closed) - difference_ms)
    pending:start { name = name, start = start, last_start = time + 1, from = start, serial = 0, time = time }
  end

  function layout.take(time, name)
    local start = State.unpack_time(name, 1)
    local work = { name = name:sub(9), start = start, from = start, serial = 0, time = time - 1 }
    run:at(work.time, pending.start, pending, work)
    return true
  end

  return layout
end

return Sliding
