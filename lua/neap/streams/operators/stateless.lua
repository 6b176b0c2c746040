-- The operators that keep nothing. Each becomes one closure, which calls the next.
local neap = require "neap"
local native = require "neap.native"
local checks = require "neap.streams.checks"
local functions = require "neap.streams.functions"
local partitioning = require "neap.streams.partitioning"

local UNREAD_KEY, TOMBSTONE = functions.UNREAD_KEY, native.TOMBSTONE

-- Brokers refuse a record whose timestamp is more than an hour ahead.
local FUTURE_LIMIT_MS = 30 * 60 * 1000
local TIME_HEADER = "__neap.timestamp"

---@type table<string, fun(node: neap.streams.Node, run: neap.streams.Run, push: neap.streams.Push): neap.streams.Push>
local stateless = {}

function stateless.merge(_, _, push)
  return push
end

function stateless.filter(node, run, push)
  local fn, meta = functions.adapt(node.functions[1], 3)
  local passed = 0
  run.tallies[node] = function() return passed end
  return function(value, key, timestamp, headers)
    if not fn(value, key, meta and meta(timestamp, headers)) then return end
    passed = passed + 1
    return push(value, key, timestamp, headers)
  end
end

function stateless.map(node, run, push)
  local fn, meta = functions.adapt(node.functions[1], 3)
  local passed = 0
  run.tallies[node] = function() return passed end
  return function(value, key, timestamp, headers)
    local mapped = fn(value, key, meta and meta(timestamp, headers))
    if mapped == nil and value ~= nil then return end
    passed = passed + 1
    if mapped == TOMBSTONE then return push(nil, key, timestamp, headers) end
    return push(mapped, key, timestamp, headers)
  end
end

function stateless.flat_map(node, _, push)
  local fn, meta = functions.adapt(node.functions[1], 3)
  return function(value, key, timestamp, headers)
    local list = fn(value, key, meta and meta(timestamp, headers))
    if list == nil then return end
    if list == TOMBSTONE then return push(nil, key, timestamp, headers) end
    if type(list) ~= "table" then
      node:refuse("the function must return a list, not " .. checks.show_private(list))
    elseif list[1] == nil and next(list) ~= nil then
      node:refuse "the function must return a list, not a table of fields; wrap a single value as { value }"
    end
    for i = 1, #list do
      if list[i] == TOMBSTONE then
        push(nil, key, timestamp, headers)
      elseif list[i] ~= nil then
        push(list[i], key, timestamp, headers)
      end
    end
  end
end

function stateless.join_table(node, run, push)
  local fn, meta = functions.adapt(node.functions[1], 4)
  local rows = run.context.task:table(node.id)
  local options = node.settings.as_of and node.settings.is_versioned and { as_of = node.settings.as_of } or nil
  local key_of, key_meta, keyless = nil, nil, nil
  if node.functions[2] then
    key_of, key_meta = functions.adapt(node.functions[2], 3)
  else
    keyless = partitioning.keyless_problem(node, run, 1, "it can have no row")
  end
  local wants_text = node.settings.has_text_keys
  return function(value, key, timestamp, headers)
    local wanted, row = key, nil
    if key_of then
      wanted = nil
      if value ~= nil then wanted = key_of(value, key, key_meta and key_meta(timestamp, headers)) end
      if wanted == neap.json.null then wanted = nil end
      if wants_text and math.type(wanted) then wanted = tostring(math.tointeger(wanted) or wanted) end
    end
    if wanted == nil then node:refuse(keyless) else row = rows:get(wanted, options) end
    local joined = fn(value, row, key, meta and meta(timestamp, headers))
    return functions.pass_on(push, joined, value, key, timestamp, headers)
  end
end

function stateless.sink(node, run)
  local fn, meta = functions.adapt(node.functions[1], 5)
  return function(value, key, timestamp, headers)
    fn(value, key, run.collector, run.coordinator, meta and meta(timestamp, headers))
  end
end

function stateless.send_to(node, run)
  local output, lead_ms, options = node.id --[[@as string]], node.lead_ms, {}
  if lead_ms <= FUTURE_LIMIT_MS then
    return function(value, key, _, headers)
      if key == UNREAD_KEY then key = (headers --[[@as neap.Envelope]]).key end
      options.headers = headers
      run.collector:send(output, key, value, options)
    end
  end
  return function(value, key, timestamp, headers)
    -- The pane of a long window that closed early has the time of the window's end, which is yet to come.
    local now_ms = native.wall_ms()
    local ahead_ms = timestamp - now_ms - FUTURE_LIMIT_MS
    options.timestamp, options.headers = nil, headers
    if ahead_ms > 0 and ahead_ms <= lead_ms then
      options.timestamp = now_ms
      options.headers = functions.with_header(headers, { name = TIME_HEADER, value = tostring(timestamp) })
    end
    run.collector:send(output, key, value, options)
  end
end

return stateless
