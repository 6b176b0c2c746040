-- What a case should give, by brute force: its code runs on plain lists and tables, with all of the input at hand.
-- `count(feature)` is told of each thing that happens, so that the spec can see what its cases cover.
local model = {}

local function nothing() end

local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do keys[#keys + 1] = key end
  table.sort(keys)
  return keys
end

local function look_up(rows, key, time, count)
  local earliest, found, newest
  for _, row in ipairs(rows.records) do
    if row.key == key then
      earliest = earliest or row
      if row.time <= time and (not found or row.time >= found.time) then found = row end
      if not newest or row.time >= newest.time then newest = row end
    end
  end
  if found and found ~= earliest and found ~= newest then
    count(rows.global and "past rows of a global table" or "past rows of a task's table")
    if not found.value then count "deleted rows" end
  end
  if found and found.time == time then count "rows of the same time as their message" end
  if earliest and not found then count "rows later than their message" end
  return (found or earliest or {}).value
end

local function table_named(case, id)
  for _, rows in ipairs(case.tables) do
    if rows.id == id then return rows end
  end
end

-- `now` has the `time` in hand, and the stores' `clock`: that time, or its partition's watermark if that is later.
local function new_store(ttl_ms, now, count)
  local store = { entries = {}, expiries = {} }
  function store.put(_, key, value) store.entries[key], store.expiries[key] = value, ttl_ms and now.clock + ttl_ms end
  function store.delete(_, key) store.entries[key], store.expiries[key] = nil, nil end
  function store.get(_, key)
    local expiry = store.expiries[key]
    if expiry then count(expiry <= now.clock and "expired entries" or "entries still alive") end
    if not expiry or expiry > now.clock then return store.entries[key] end
  end
  function store.prefix(_, prefix)
    local found = {}
    for key, value in pairs(store.entries) do found[key] = key:sub(1, #prefix) == prefix and value or nil end
    return pairs(found)
  end
  return store
end

local function load_code(case, neap)
  local modules = { neap = neap, trap = { step = nothing } }
  local env = setmetatable({ require = function(name) return modules[name] end }, { __index = _G })
  return assert(load(case.code, "=code", "t", env))()
end

-- Tasks

-- In the order of their own partitions' watermarks, which is how messages take turns with timers.
local function messages_of_task(case, partition)
  local messages = {}
  for _, lane in ipairs(case.lanes) do
    for _, record in ipairs(lane.partition == partition and lane.records or {}) do
      messages[#messages + 1] = setmetatable({ stream = lane.stream, place = #messages }, { __index = record })
    end
  end
  table.sort(messages, function(a, b)
    return a.watermark < b.watermark or a.watermark == b.watermark and a.place < b.place
  end)
  return messages
end

local function run_task(case, partition, answer, count)
  local now, timers, stores, in_timer = {}, {}, {}, false
  for id, store in pairs(case.stores) do stores[id] = new_store(store.ttl_ms, now, count) end
  local collector = { send = function(_, _, _, text) table.insert(answer.outputs, text) end }
  local task = setmetatable({}, { __index = load_code(case, {}) })
  task:init { task = {
    model = { changelog_partition = partition },
    store = function(_, id) return stores[id] end,
    table = function(_, id)
      return { get = function(_, key) return look_up(table_named(case, id), key, now.time, count) end }
    end,
    scheduler = {
      schedule = function(_, key, at_ms)
        count(in_timer and "timers set by timers" or timers[key] and "timers replaced" or "timers set")
        timers[key] = at_ms
      end,
      delete = function(_, key)
        if timers[key] then count "timers deleted" end
        timers[key] = nil
      end,
    },
  } }

  local function fire_up_to(watermark, feature)
    while true do
      local first
      for _, key in ipairs(sorted_keys(timers)) do
        if timers[key] <= watermark and (not first or timers[key] < timers[first]) then first = key end
      end
      if not first then return end
      count(feature)
      now.time, now.clock, in_timer = timers[first], timers[first], true
      timers[first] = nil
      task:on_timer(first, collector)
    end
  end

  for _, message in ipairs(messages_of_task(case, partition)) do
    fire_up_to(message.watermark, "timers fired by the watermark")
    now.time, now.clock, in_timer = message.time, math.max(message.time, message.watermark), false
    task:process(message, collector)
  end
  -- The generated timers write to a store whenever they set another, so the end fires them all.
  fire_up_to(math.huge, "timers fired by the end")
  return stores
end

-- Graphs. A stream holds all of its messages, as { key, value, time }, so no window ever has to close.

local WINDOWS = {
  tumbling = function(length) return { kind = "tumbling", length = length, step = length } end,
  hopping = function(length, step) return { kind = "hopping", length = length, step = step } end,
  session = function(gap) return { kind = "session", gap = gap } end,
}

-- The windows of one key's messages, as { start_ms, end_ms, values }.
local function windows_of(messages, spec)
  table.sort(messages, function(a, b) return a.time < b.time end)
  local windows, by_start = {}, {}
  local function open(start_ms, end_ms)
    windows[#windows + 1] = { start_ms = start_ms, end_ms = end_ms, values = {} }
    return windows[#windows]
  end
  for _, message in ipairs(messages) do
    local time, last = message.time, windows[#windows]
    if spec.gap then
      local session = last and time < last.end_ms and last or open(time)
      session.end_ms = time + spec.gap
      table.insert(session.values, message.value)
    else
      for start_ms = time - time % spec.step, time - spec.length + 1, -spec.step do
        by_start[start_ms] = by_start[start_ms] or open(start_ms, start_ms + spec.length)
        table.insert(by_start[start_ms].values, message.value)
      end
    end
  end
  return windows
end

local function run_graph(case, answer, count)
  local totals, Stream = new_store(nil, nil, count), {}
  Stream.__index = Stream

  -- `visit(message, emit)` makes the new stream's messages. `emit` takes the fields that change.
  local function derive(stream, visit)
    local derived = setmetatable({ messages = {} }, Stream)
    for _, message in ipairs(stream.messages) do
      visit(message, function(changes) table.insert(derived.messages, setmetatable(changes, { __index = message })) end)
    end
    return derived
  end
  local function replace(stream, fn)
    return derive(stream, function(message, emit)
      local value = fn(message)
      if value == nil and message.value == nil then count "tombstones that survive" end
      if value ~= nil or message.value == nil then emit { value = value } end
    end)
  end

  function Stream:filter(fn)
    local passes = fn
    if type(fn) == "table" then
      fn:init { task = { store = function() return totals end } }
      passes = function(value, key) return fn:apply(value, key) end
    end
    return derive(self, function(m, emit)
      if passes(m.value, m.key) then emit {} end
    end)
  end
  function Stream:map(fn)
    return replace(self, function(m) return fn(m.value, m.key, { timestamp = m.time }) end)
  end
  function Stream:join_table(id, fn)
    return replace(self, function(m) return fn(m.value, look_up(table_named(case, id), m.key, m.time, count)) end)
  end
  function Stream:flat_map(fn)
    return derive(self, function(m, emit)
      for _, value in ipairs(fn(m.value)) do emit { value = value } end
    end)
  end
  function Stream:partition_by(_, fn)
    return derive(self, function(m, emit)
      count(m.is_moved and "messages repartitioned twice" or "messages repartitioned")
      if m.is_pane then count "panes repartitioned" end
      emit { key = fn(m.value, m.key), is_moved = true }
    end)
  end
  function Stream:merge(other)
    count "merges"
    local merged = derive(self, function(_, emit) emit {} end)
    table.move(other.messages, 1, #other.messages, #merged.messages + 1, merged.messages)
    return merged
  end
  local function join(keeps_left, keeps_right)
    return function(left, _, right, fn, bounds)
      local joined, has_met = setmetatable({ messages = {} }, Stream), { {}, {} }
      local function add(feature, key, time, value)
        count(feature)
        table.insert(joined.messages, { key = key, time = time, value = value, is_joined = true })
      end
      for _, l in ipairs(left.messages) do
        for _, r in ipairs(l.value and right.messages or {}) do
          local is_near = l.time - bounds.before_ms <= r.time and r.time <= l.time + bounds.after_ms
          if r.value and l.key == r.key and is_near then
            has_met[1][l], has_met[2][r] = true, true
            add(l.is_pane and "panes joined" or "pairs", l.key, math.max(l.time, r.time), fn(l.value, r.value))
          end
        end
      end
      for _, l in ipairs(keeps_left and left.messages or {}) do
        if l.value and not has_met[1][l] then add("lone left messages", l.key, l.time, fn(l.value, nil)) end
      end
      for _, r in ipairs(keeps_right and right.messages or {}) do
        if r.value and not has_met[2][r] then add("lone right messages", r.key, r.time, fn(nil, r.value)) end
      end
      return joined
    end
  end
  Stream.join, Stream.left_join, Stream.outer_join = join(false, false), join(true, false), join(true, true)
  function Stream:send_to()
    for _, message in ipairs(self.messages) do table.insert(answer.outputs, message.value) end
  end
  function Stream:window(_, spec)
    local by_key = {}
    for _, message in ipairs(self.messages) do
      if message.is_pane then count "panes in further windows" end
      if message.is_joined then count "joins' results in windows" end
      by_key[message.key] = by_key[message.key] or {}
      if message.value ~= nil then table.insert(by_key[message.key], message) end
    end
    return { aggregate = function(_, initial, fold)
      local panes = setmetatable({ messages = {} }, Stream)
      for key, messages in pairs(by_key) do
        for _, pane in ipairs(windows_of(messages, spec)) do
          count(spec.kind .. " panes")
          pane.value = initial()
          for _, value in ipairs(pane.values) do pane.value = fold(pane.value, value) end
          table.insert(panes.messages, { key = key, value = pane, time = pane.end_ms - 1, is_pane = true })
        end
      end
      return panes
    end }
  end

  load_code(case, WINDOWS) { input = function(_, id)
    local stream = setmetatable({ messages = {} }, Stream)
    for _, lane in ipairs(case.lanes) do
      if lane.stream == id then table.move(lane.records, 1, #lane.records, #stream.messages + 1, stream.messages) end
    end
    return stream
  end }
  return { totals = totals }
end

-- A store's entry as a line of text. Only in a task does the model know which task holds it.
function model.entry(case, store, partition, key, value)
  if type(value) == "table" then
    local fields = sorted_keys(value)
    for i, name in ipairs(fields) do fields[i] = name .. "=" .. value[name] end
    value = table.concat(fields, ",")
  end
  return ("%s%s: %s = %s"):format(store, case.kind == "task" and " " .. partition or "", key, value)
end

-- Gives { outputs, state }, which are lists of text. The state leaves out stores whose entries expire.
function model.answer(case, count)
  local answer = { outputs = {}, state = {} }
  for partition = 0, case.kind == "task" and case.tasks - 1 or 0 do
    local stores = case.kind == "task" and run_task(case, partition, answer, count) or run_graph(case, answer, count)
    for id, store in pairs(stores) do
      for key, value in pairs(case.stores[id].ttl_ms and {} or store.entries) do
        table.insert(answer.state, model.entry(case, id, partition, key, value))
      end
    end
  end
  return answer
end

return model
