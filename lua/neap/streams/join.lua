-- The stream-stream join. Each side keeps a key's latest message as { timestamp, expiry, value }, until the
-- watermark reaches the expiry. The agenda is not moved when a message is replaced, but when its entry falls due.
local Agenda = require "neap.streams.agenda"
local functions = require "neap.streams.functions"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

local join = {}

---Equal keys meet in one task only if all sides are spread over equally many partitions.
---@param node neap.streams.Node
---@param run neap.streams.Run
local function expect_copartitioned(node, run)
  local first, first_count
  for _, source in ipairs(node.sources) do
    local count = run.context.container.model:partition_count(source.id)
    if count > 0 and not first then first, first_count = source.id, count end
    if count > 0 and count ~= first_count then
      node:refuse(("its streams must have equal partition counts, but '%s' has %d and '%s' has %d; "
        .. "put partition_by before the join, on the side with fewer"):format(first, first_count, source.id, count))
    end
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function join.open(node, run)
  expect_copartitioned(node, run)
  local ttl_ms, idle_ms = node.settings.ttl_ms, node.settings.idle_ms
  local keep_ms = ttl_ms + node.settings.grace_ms
  local state, prefix = run.state, State.prefix(node.id, "J")
  local upstream = watermark.upstream(run, node)
  local agenda = Agenda.open(run, node.id, "X")
  local saved = run:keep(State.prefix(node.id, "V"), { reached = watermark.NONE })
  local fn, meta = functions.adapt(node.functions[1], 4)
  local report_keyless = run:reporter(node, "neap_streams_keyless_messages_total")

  local function expire(_, name)
    local kept = state:get(prefix .. name)
    if kept and kept[2] > saved.reached then
      agenda:add(kept[2], name)
    elseif kept then
      state:set(prefix .. name, nil)
    end
  end

  -- Nothing expires at the end of the stream, as a later run may bring the other side.
  run:follow(function()
    local mark = upstream(idle_ms)
    if mark < watermark.IDLE and mark > saved.reached then run:set(saved, "reached", mark) end
    if agenda.due <= saved.reached and not agenda:drain(saved.reached, Agenda.BUDGET, expire) then
      run.must_advance = true
    end
  end)

  ---@param own "l"|"r"
  ---@param opposite "l"|"r"
  ---@param push neap.streams.Push
  ---@return neap.streams.Push
  local function side(own, opposite, push)
    return function(value, key, timestamp, headers)
      if key == nil then
        return report_keyless "a message with no key can match nothing; give it one with partition_by"
      end
      local name = State.pack_key(key)
      local entry = prefix .. own .. name
      if value == nil then return state:set(entry, nil) end

      local replaced, expiry = state:get(entry), math.max(timestamp, saved.reached) + keep_ms
      state:set(entry, { timestamp, replaced and math.max(replaced[2], expiry) or expiry, value })
      if not replaced then agenda:add(expiry, own .. name) end

      local other = state:get(prefix .. opposite .. name)
      if not other or other[2] <= saved.reached or math.abs(timestamp - other[1]) >= ttl_ms then return end
      local left, right = value, other[3]
      if own == "r" then left, right = right, left end
      timestamp = math.max(timestamp, other[1])
      local joined = fn(left, right, key, meta and meta(timestamp, headers))
      if joined ~= nil then return push(joined, key, timestamp, headers) end
    end
  end

  return {
    read = upstream,
    connect = function(push) return side("l", "r", push), side("r", "l", push) end,
  }
end

return join
